"""The Results page's tabs, which come from the table registry, and the side panels of some tables."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QComboBox, QStackedWidget, QTabBar

from powermemo_gui.analysis.activity.grouping import GROUPINGS
from powermemo_gui.analysis.activity.task_filter import TaskFilter
from powermemo_gui.analysis.description import describe_run
from powermemo_gui.analysis.run import Run
from powermemo_gui.analysis.tables.registry import find_definition, list_tab_tables
from powermemo_gui.charts.flame import FlameGraph
from powermemo_gui.charts.small import draw_histogram
from powermemo_gui.core.calltree import CallTree
from powermemo_gui.core.table import Column, Table
from powermemo_gui.ui.pages.results.inspector import SliceInspector
from powermemo_gui.ui.scene_view import SceneView
from powermemo_gui.ui.widgets.commands import Command, CommandButton
from powermemo_gui.ui.widgets.controls import FilterField, Label, create_tool_button
from powermemo_gui.ui.widgets.layout import Card, Splitter, create_column, create_row, wrap_layout
from powermemo_gui.ui.widgets.profile.view import ProfileView
from powermemo_gui.ui.widgets.table_view import TableView, format_copied_message
from powermemo_gui.ui.widgets.text_views import OutputView

DETAILS = "details"
OUTPUT = "output"
FUNCTIONS = "functions"
# The Functions tab is not a table. This is its position among the `ResultsTab.order` of those that are.
_FUNCTIONS_TAB_ORDER = 30
_GROUPING_TITLES = {
    "processes": "By process",
    "threads": "By thread",
    "names": "By name",
    "tree": "As a tree",
}


class TablesPanel(Card):
    status_message = Signal(str)
    tab_changed = Signal()
    selected = Signal(object)
    named_range_selected = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.tabs = QTabBar(drawBase=False, expanding=False)
        self.grouping = QComboBox()
        for name, text in _GROUPING_TITLES.items():
            self.grouping.addItem(text, name)
        self.grouping.setAccessibleName("Group by")
        self.filter = FilterField()
        self.table = TableView()
        self.idle = TableView()
        self.inspector = SliceInspector()
        self.idle.empty_text = "No idle states were recorded."
        self.histogram = SceneView("Power histogram")
        self._output = OutputView("This run has no output.")
        self.functions = ProfileView()
        self.functions.total_suffix = " in threads"
        self.functions.total.setToolTip("Idle time, the radio and what is unattributed belong to no function")
        self.notes = Label(role="muted", wrap=True)
        self._main = QStackedWidget()
        self._side = QStackedWidget()
        for stack, parts in (
            (self._main, (self.table, self._output, self.functions)),
            (self._side, (self.inspector, self.idle, self.histogram)),
        ):
            for part in parts:
                stack.addWidget(part)
        self._sides = Splitter("tables")
        self._sides.addWidget(self._main)
        self._sides.addWidget(self._side)
        self._sides.setSizes([690, 570])
        self.edit_range = create_tool_button("Edit…", lambda: None)
        self.remove_range = create_tool_button("Remove", lambda: None)
        self._range_tools = wrap_layout(create_row(self.edit_range, self.remove_range, spacing=2))
        self.copy_button = CommandButton(
            Command.COPY,
            lambda: self.status_message.emit(format_copied_message(self.table.copy_rows())),
            "Copy the selected rows, or all of them",
        )
        self.export_button = CommandButton(
            Command.EXPORT, lambda: None, "Tables, samples, plots, a report or a trace"
        )
        buttons = self.grouping, self._range_tools, self.filter, self.copy_button, self.export_button
        tools = create_row(self.tabs, None, *buttons, spacing=4)
        self.set_content(create_column(tools, self._sides, self.notes, spacing=2, grow=self._sides), margin=6)
        self.tabs.currentChanged.connect(self.tab_changed)
        self.functions.status_message.connect(self.status_message)
        self.filter.textChanged.connect(self.table.rows.set_filter)
        self.table.selectionModel().currentRowChanged.connect(
            lambda index, _: self._on_row_selected(index.row())
        )
        self.table.clicked.connect(lambda index: self._on_row_selected(index.row()))

    @property
    def tab(self) -> str:
        return str(self.tabs.tabData(self.tabs.currentIndex()))

    def show_run(self, run: Run) -> None:
        with QSignalBlocker(self.tabs):
            while self.tabs.count():
                self.tabs.removeTab(0)
            for name, title in _list_tabs(run):
                self.tabs.setTabData(self.tabs.addTab(title), name)
        self.filter.clear()
        self.functions.name = run.file.path.name
        self._output.clear()
        self._output.append_text(run.file.read_output())
        self.show_table(Table("", (), ()), "Analysing…", False)

    def select_tab(self, name: str) -> None:
        self.tabs.setCurrentIndex(
            [self.tabs.tabData(index) for index in range(self.tabs.count())].index(name)
        )

    def show_analysed(self, run: Run, table: Table, notes: tuple[str, ...], inspecting: bool) -> None:
        """Show `table` with `notes`, which apply to every table of the range."""
        if self.tab == DETAILS:
            columns = Column("item", "Item", str), Column("value", "Value", str)
            table = Table(DETAILS, columns, tuple(describe_run(run.file)))
        table = replace(table, notes=tuple(dict.fromkeys(table.notes + notes)))
        self.show_table(table, _get_empty_text(run, table.name), inspecting)

    def show_table(self, table: Table, empty_text: str, inspecting: bool) -> None:
        self.table.empty_text = empty_text
        tab = self.tab
        self.table.show_table(table)
        self._main.setCurrentWidget(self._output if tab == OUTPUT else self.table)
        self.grouping.setVisible(tab == "processes")
        for widget in (self.filter, self.copy_button):
            widget.setVisible(tab != OUTPUT)
        self.export_button.show()
        self._range_tools.setVisible(tab == "ranges")
        self._range_tools.setEnabled(False)
        self.notes.setText(" ".join(table.notes))
        self.notes.setVisible(bool(table.notes) and tab != OUTPUT)
        if table.name == "histogram":
            self.histogram.show_drawing(partial(draw_histogram, table))
        self.show_side(inspecting)

    def show_functions(self, tree: CallTree, flame: FlameGraph) -> None:
        self.functions.show_tree(tree, "No thread ran in this range.", flame)
        self._main.setCurrentWidget(self.functions)
        for widget in (
            self.grouping,
            self._range_tools,
            self.filter,
            self.copy_button,
            self.export_button,
            self.notes,
            self._side,
        ):
            widget.hide()

    def show_side(self, inspecting: bool) -> None:
        companion = {"wakeups": self.idle, "histogram": self.histogram}.get(self.table.rows.table.name)
        self._side.setCurrentWidget(companion or self.inspector)
        self._side.setVisible((bool(companion) or inspecting) and self.tab != FUNCTIONS)

    def get_selected_range_name(self) -> str | None:
        index = self.table.currentIndex().row()
        return (
            self.table.rows.get_record(index)["name"]
            if index >= 0 and self.table.rows.table.name == "ranges"
            else None
        )

    def _on_row_selected(self, index: int) -> None:
        if index < 0:
            return
        name = self.table.rows.table.name
        record = self.table.rows.get_record(index)
        if name == "ranges":
            self._range_tools.setEnabled(True)
            self.named_range_selected.emit(record["name"])
        elif name == "blocks":
            self.selected.emit(TaskFilter(record["pid"], block=record["name"]))
        elif name in GROUPINGS:
            process_name = record["name"] if record.get("processes") else None
            self.selected.emit(TaskFilter(record.get("pid", process_name), record.get("tid")))


def _list_tabs(run: Run) -> list[tuple[str, str]]:
    """Return the name and title of each tab for `run`, in display order."""
    ordered_tabs = [
        (table.tab.order, table.name, table.title) for table in list_tab_tables(run.context) if table.tab
    ]
    if run.has_records("samples"):
        ordered_tabs.append((_FUNCTIONS_TAB_ORDER, FUNCTIONS, "Functions"))
    ordered_tabs.sort(key=lambda tab: tab[0])
    return [*((name, title) for _, name, title in ordered_tabs), (DETAILS, "Details"), (OUTPUT, "Output")]


def _get_empty_text(run: Run, table_name: str) -> str:
    definition = find_definition(table_name)
    if definition and definition.tab and definition.tab.empty_text:
        return definition.tab.empty_text
    return "Nothing in this range." if run.file.rails else "Nothing was recorded for this table."
