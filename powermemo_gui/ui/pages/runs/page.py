"""Past runs: those in the runs directory, and recently opened ones from elsewhere."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QModelIndex, QUrl
from PySide6.QtGui import QDesktopServices, QShowEvent

from powermemo_gui.core.table import Table
from powermemo_gui.experiment.library import get_runs_directory, list_runs
from powermemo_gui.ui.shell.state import ApplicationState
from powermemo_gui.ui.widgets.controls import ElidedLabel, FilterField, Label, create_button
from powermemo_gui.ui.widgets.layout import Card, create_column, create_row
from powermemo_gui.ui.widgets.table_view import TableView

_SIDE_TOOLTIP = "Put the selected runs on this side of a comparison"


class RunsPage(Card):
    def __init__(self, state: ApplicationState) -> None:
        super().__init__()
        self._state = state
        self.table = TableView()
        self.table.setSelectionMode(TableView.SelectionMode.ExtendedSelection)
        self.table.activated.connect(self._open_run)
        search = FilterField(width=170)
        search.textChanged.connect(self.table.rows.set_filter)
        directory_label = ElidedLabel(str(get_runs_directory()), "muted")
        self._open_button = create_button("Open", lambda: self._open_run(self.table.currentIndex()))
        self.table.selectionModel().selectionChanged.connect(self._update_enabled)
        self.table.rows.modelReset.connect(self._update_enabled)
        self.compare_button = create_button(
            "Compare", self._compare_selected, "Two rows, of which the older is before"
        )
        self.before_button = create_button(
            "As before",
            lambda: self._state.compare_runs_requested.emit(self._list_selected_paths(), None),
            _SIDE_TOOLTIP,
        )
        self.after_button = create_button(
            "As after",
            lambda: self._state.compare_runs_requested.emit(None, self._list_selected_paths()),
            _SIDE_TOOLTIP,
        )
        sides = self.before_button, self.after_button, self.compare_button
        tools = search, create_button("Show folder", self._show_runs_directory), *sides, self._open_button
        self.set_content(
            create_column(
                create_row(Label("Past runs", "title"), directory_label, *tools, grow=directory_label),
                self.table,
            )
        )

    def reload_runs(self) -> None:
        recent = [path for path in self._state.preferences.list_recent() if path.suffix.lower() != ".toml"]
        self._state.tasks.start(self, "Listing runs", partial(list_runs, recent), self._show_runs)

    def showEvent(self, event: QShowEvent) -> None:
        self.reload_runs()
        super().showEvent(event)

    def _show_runs(self, table: Table) -> None:
        self.table.empty_text = "No runs yet. Press START, or import another tool's files with File > Import."
        self.table.show_table(table)

    def _update_enabled(self) -> None:
        count = len(self.table.get_selected_rows())
        self._open_button.setEnabled(count == 1)
        self.compare_button.setEnabled(count == 2)
        for side_button in (self.before_button, self.after_button):
            side_button.setEnabled(count > 0)

    def _list_selected_paths(self) -> list[Path]:
        """Return the paths of the selected runs, oldest first."""
        records = sorted(
            map(self.table.rows.get_record, self.table.get_selected_rows()),
            key=lambda record: (record["created"] or "", record["file"]),
        )
        return [Path(record["file"]) for record in records]

    def _compare_selected(self) -> None:
        self._state.compare_runs_requested.emit(*([path] for path in self._list_selected_paths()))

    def _open_run(self, index: QModelIndex) -> None:
        if index.isValid():
            rows = self.table.rows
            self._state.open_run_requested.emit(
                Path(rows.table.column("file")[rows.get_source_row(index.row())])
            )

    def _show_runs_directory(self) -> None:
        get_runs_directory().mkdir(parents=True, exist_ok=True)
        QDesktopServices.openUrl(QUrl.fromLocalFile(get_runs_directory()))
