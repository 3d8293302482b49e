"""One profile: its flame graph and its tables."""

from PySide6.QtCore import QModelIndex, Signal
from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget

from powermemo_gui.analysis.profiles.tables import (
    build_callers_table,
    build_function_table,
    format_for_display,
    format_weight,
)
from powermemo_gui.charts.flame import FlameGraph
from powermemo_gui.core.arrays import Array
from powermemo_gui.core.calltree import CallTree, Frame
from powermemo_gui.core.errors import PowerMemoError, format_error
from powermemo_gui.core.table import Table
from powermemo_gui.ui.widgets.commands import Command, CommandButton
from powermemo_gui.ui.widgets.controls import ElidedLabel, FilterField, Label, SourceBadge
from powermemo_gui.ui.widgets.layout import Splitter, create_column, create_row
from powermemo_gui.ui.widgets.profile.export import choose_export_path
from powermemo_gui.ui.widgets.profile.flame_view import FlameView
from powermemo_gui.ui.widgets.profile.top_down import TopDownView
from powermemo_gui.ui.widgets.table_view import TableView

FLAME, TOP_DOWN, BOTTOM_UP = range(3)
_MAX_FUNCTIONS = 2000
_EMPTY_TABLE = Table("", (), ())


class ProfileView(QWidget):
    """`name` is the title of an export, and `total_suffix` follows the total.

    Only the visible table is computed.
    """

    status_message = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.tree: CallTree | None = None
        self.name = "Profile"
        self.total_suffix = ""
        self._listed_frames: list[Frame] = []
        self._selected_frame: Frame | None = None
        self._notes: tuple[str, ...] = ()
        self.tabs = QTabBar(drawBase=False, expanding=False)
        self.search = FilterField("Search functions and modules", 230)
        self.flame = FlameView()
        self.top_down = TopDownView()
        self.bottom_up = TableView()
        self.callers = TableView()
        self.callers.empty_text = "Choose a function to see who calls it."
        sides = Splitter("callers")
        self._stack = QStackedWidget()
        sides.addWidget(self.bottom_up)
        sides.addWidget(self.callers)
        sides.setSizes([760, 490])
        for title, part in (("Flame graph", self.flame), ("Top-down", self.top_down), ("Bottom-up", sides)):
            self.tabs.addTab(title)
            self._stack.addWidget(part)
        self.total = Label(role="heading")
        self.source = SourceBadge()
        self.match_summary = ElidedLabel(role="muted")
        self.notes = Label(role="caution", wrap=True)
        self.export_button = CommandButton(
            Command.EXPORT, self._export_profile, "A flame graph, a report, a table or folded stacks"
        )
        tools = create_row(
            self.tabs, self.total, self.source, None, self.match_summary, self.search, self.export_button
        )
        self.setLayout(create_column(tools, self._stack, self.notes, spacing=2, grow=self._stack))
        self.tabs.currentChanged.connect(self._refresh_view)
        self.search.textChanged.connect(self._refresh_view)
        self.bottom_up.selectionModel().currentRowChanged.connect(self._on_function_selected)
        self.show_tree(None)

    def show_tree(self, tree: CallTree | None, empty_text: str = "", flame: FlameGraph | None = None) -> None:
        """Show `tree`, keeping the zoom and the search, or `empty_text` if it is None or has no weight.

        For a large tree, pass a `flame` that was built on another thread.
        """
        self.tree = tree if tree and tree.self_weight.any() else None
        self.flame.empty_text = self.bottom_up.empty_text = empty_text or "There are no call stacks here."
        self.flame.show_flame(flame or FlameGraph(self.tree) if self.tree else None)
        self.total.setText(
            format_weight(self.tree.total[0], self.tree.unit) + self.total_suffix if self.tree else ""
        )
        self.source.show_source(self.tree.source if self.tree else None)
        self.export_button.setEnabled(bool(self.tree))
        self._notes = tree.notes if tree else ()
        self._refresh_view()

    def _refresh_view(self) -> None:
        flame = self.flame.flame
        tab = self.tabs.currentIndex()
        notes = self._notes
        matches = flame.find_matches(self.search.text()) if flame else None
        self.flame.show_found(matches)
        self.match_summary.setText(
            f"Found {flame.describe_matches(matches)}" if flame and matches is not None else ""
        )
        self._stack.setCurrentIndex(tab if flame else FLAME)
        self.top_down.show_tree(self.tree if tab == TOP_DOWN else None, matches)
        if tab == BOTTOM_UP and self.tree:
            notes = self._list_functions(self.tree, matches)
        self._show_note(" ".join(notes))

    def _list_functions(self, tree: CallTree, matches: Array | None) -> tuple[str, ...]:
        table, frames = build_function_table(tree, _MAX_FUNCTIONS, matches)
        self._listed_frames = [tree.frames[frame_index] for frame_index in frames]
        self.bottom_up.empty_text = "No function is found."
        self.bottom_up.show_table(format_for_display(table))
        self.callers.show_table(_EMPTY_TABLE)
        if self._selected_frame in self._listed_frames:
            rows = [self.bottom_up.rows.get_source_row(index) for index in range(len(table))]
            self.bottom_up.selectRow(rows.index(self._listed_frames.index(self._selected_frame)))
        return table.notes

    def _on_function_selected(self, index: QModelIndex) -> None:
        if self.tree and index.isValid():
            self._selected_frame = self._listed_frames[self.bottom_up.rows.get_source_row(index.row())]
            self.callers.show_table(
                format_for_display(
                    build_callers_table(self.tree, self._selected_frame), ("self_share", "module")
                )
            )

    def _show_note(self, text: str) -> None:
        self.notes.setText(text)
        self.notes.setVisible(bool(text))

    def _export_profile(self) -> None:
        from powermemo_gui.export.profiles import PROFILE_SUFFIXES, save_profile

        tree = self.tree
        if tree and (path := choose_export_path(self, self.name.partition(".")[0], PROFILE_SUFFIXES)):
            table = "top-down" if self.tabs.currentIndex() == TOP_DOWN else "bottom-up"
            try:
                save_profile(tree, path, table, title=self.name, overwrite=True)
            except (PowerMemoError, OSError) as error:
                self._show_note(format_error(error))
            else:
                self.status_message.emit(f"Saved {path}.")
