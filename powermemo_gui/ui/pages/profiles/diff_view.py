"""The difference between two profiles: ranked tasks, the selected task's details and a flame graph."""

from functools import partial

import numpy as np
from PySide6.QtCore import QModelIndex, Signal
from PySide6.QtWidgets import QComboBox, QHeaderView, QWidget

from powermemo_gui.analysis.profiles.difference import BOTH, ONLY_A, ONLY_B, Difference
from powermemo_gui.analysis.profiles.reshaping import find_nearest_ancestors
from powermemo_gui.analysis.profiles.tables import format_for_display
from powermemo_gui.charts.flame import WIDTH_MODES, DifferentialFlameGraph
from powermemo_gui.core.table import Table
from powermemo_gui.export.profiles import DETAIL_COLUMNS, DIFFERENCE_SUFFIXES, save_difference
from powermemo_gui.ui.services.tasks import TaskRunner
from powermemo_gui.ui.widgets.commands import Command, CommandButton
from powermemo_gui.ui.widgets.controls import ElidedLabel, FilterField, Label, SourceBadge
from powermemo_gui.ui.widgets.layout import Splitter, create_card, create_column, create_row
from powermemo_gui.ui.widgets.profile.export import choose_export_path
from powermemo_gui.ui.widgets.profile.flame_view import FlameView
from powermemo_gui.ui.widgets.table_view import TableView

_TASK_FILTERS = {"All tasks": None, "On both sides": BOTH, "Only in A": ONLY_A, "Only in B": ONLY_B}
_MAX_TASKS = 1000
_MAX_CALLS = 500
_MAX_PROCESS_WIDTH_PX = 140
_EMPTY_TABLE = Table("", (), ())


class DiffView(QWidget):
    status_message = Signal(str)

    def __init__(self, tasks: TaskRunner) -> None:
        super().__init__()
        self._tasks = tasks
        self._names = ["A", "B"]
        self.difference: Difference | None = None
        self.summary = ElidedLabel(role="heading")
        self.source = SourceBadge()
        self.notes = Label(role="caution", wrap=True)
        self.match_summary = ElidedLabel(role="muted")
        self.task_filter = QComboBox()
        self.widths = QComboBox()
        self.task_filter.addItems(list(_TASK_FILTERS))
        self.widths.addItems([f"As wide as {width_mode}" for width_mode in WIDTH_MODES])
        self.search = FilterField("Search", 170)
        self.ranking = TableView()
        self.paths = TableView()
        self.subtree = TableView()
        self.flame = FlameView()
        self.ranking.empty_text = "There is no such task."
        self.paths.setSortingEnabled(False)
        self.subtree.setSortingEnabled(False)
        for name, part in (("Tasks shown", self.task_filter), ("Widths", self.widths)):
            part.setAccessibleName(name)
        self.export_button = CommandButton(
            Command.EXPORT, self._export_difference, "The flame graph, a report or the tasks"
        )
        self._build_layout()
        self.task_filter.currentIndexChanged.connect(self._list_tasks)
        self.search.textChanged.connect(self._list_tasks)
        self.widths.currentIndexChanged.connect(lambda _: self._show_flame(None))
        self.ranking.selectionModel().currentRowChanged.connect(self._on_task_selected)
        self.flame.zoomed.connect(self._select_task_of_node)

    def show_difference(
        self, difference: Difference, flame: DifferentialFlameGraph, names: list[str]
    ) -> None:
        """Show `difference`. `flame` must use the default widths, which are those of both sides."""
        self.difference = difference
        self._names = names
        self.summary.setText(difference.summary())
        self.source.show_source(difference.source)
        self._show_flame(None if self.widths.currentIndex() else flame)

    def _build_layout(self) -> None:
        self._heading = ElidedLabel(role="heading")
        panes = (
            (create_row(Label("Tasks, by difference", "heading"), None, self.task_filter), self.ranking),
            (create_row(Label("Flame graph", "heading"), None, self.match_summary, self.widths), self.flame),
            (create_row(self._heading), self.paths),
            (create_row(Label("Its subtrees, side by side", "heading")), self.subtree),
        )
        splitter = Splitter("diff", vertical=True)
        for row_index, sizes in enumerate(([740, 520], [540, 720])):
            pane_row = Splitter(f"diff{row_index}")
            splitter.addWidget(pane_row)
            for tools, part in panes[2 * row_index : 2 * row_index + 2]:
                pane_row.addWidget(create_card(create_column(tools, part, spacing=2, grow=part), margin=6))
            pane_row.setSizes(sizes)
        splitter.setSizes([290, 240])
        tools = create_row(self.summary, self.source, None, self.search, self.export_button)
        self.setLayout(create_column(tools, splitter, self.notes, spacing=4, grow=splitter))

    def _show_flame(self, flame: DifferentialFlameGraph | None) -> None:
        if self.difference:
            self.flame.show_flame(
                flame or DifferentialFlameGraph(self.difference, WIDTH_MODES[self.widths.currentIndex()])
            )
            self._list_tasks()

    def _list_tasks(self) -> None:
        flame = self.flame.flame
        if not (self.difference and (flame)):
            return
        matches = flame.find_matches(self.search.text())
        self.flame.show_found(matches)
        self.match_summary.setText("" if matches is None else f"Found {flame.describe_matches(matches)}")
        table = self.difference.table(_MAX_TASKS, _TASK_FILTERS[self.task_filter.currentText()], matches)
        self.ranking.show_table(format_for_display(table, DETAIL_COLUMNS, 40))
        header = self.ranking.horizontalHeader()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(1, QHeaderView.ResizeMode.Stretch)  # shrink names first
        self.ranking.setColumnWidth(2, min(self.ranking.columnWidth(2), _MAX_PROCESS_WIDTH_PX))
        self.notes.setText(" ".join(table.notes))
        self.notes.setVisible(bool(table.notes))
        self._heading.setText("Call paths")
        self.paths.show_table(_EMPTY_TABLE)
        self.subtree.show_table(_EMPTY_TABLE)
        self.ranking.selectRow(0)

    def _on_task_selected(self, index: QModelIndex) -> None:
        if self.difference and index.isValid():
            task = self.ranking.rows.get_record(index.row())["rank"] - 1
            node = int(self.difference.nodes[task])
            self._heading.setText(f"Costliest call paths to {self.difference.name(node)}")
            self.paths.show_table(self.difference.paths(task))
            self.paths.scrollToBottom()
            self.subtree.show_table(format_for_display(self.difference.subtree(task, _MAX_CALLS)))
            if not self.flame.hasFocus():
                self.flame.mark_node(node)

    def _select_task_of_node(self, node: int) -> None:
        """Select the task that contains the flame graph's `node`."""
        if self.difference:
            union = self.difference.union
            rows = self.ranking.rows
            top = find_nearest_ancestors(union.a, union.includes_subtree)[node] or node
            ranks = [rows.get_record(index)["rank"] - 1 for index in range(rows.rowCount())]
            for index in np.flatnonzero(self.difference.nodes[ranks] == top).tolist():
                self.ranking.selectRow(index)

    def _export_difference(self) -> None:
        if self.difference and (path := choose_export_path(self, "difference", DIFFERENCE_SUFFIXES)):
            save = partial(save_difference, self.difference, path, names=self._names, overwrite=True)
            self._tasks.start(
                (self, path),
                "Exporting",
                lambda _: save(),
                lambda _: self.status_message.emit(f"Saved {path}."),
            )
