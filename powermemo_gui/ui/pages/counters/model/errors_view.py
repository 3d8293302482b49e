"""The error of each workload, and a plot that highlights the selected workloads."""

from dataclasses import replace
from functools import partial

from powermemo_gui.analysis.model.checking import ModelCheck
from powermemo_gui.charts.model_plots import draw_predictions
from powermemo_gui.core.table import Table
from powermemo_gui.ui.scene_view import SceneView
from powermemo_gui.ui.widgets.table_view import TableView


class ErrorsView(TableView):
    """The parent adds `plot` to its own layout."""

    def __init__(self) -> None:
        super().__init__()
        self._check: ModelCheck | None = None
        self.plot = SceneView("Predicted against measured")
        self.selectionModel().selectionChanged.connect(self._update_plot)

    def show_check(self, check: ModelCheck | None) -> None:
        """Show the errors of `check`, with the overall row moved to the top."""
        self._check = check
        table = check.errors() if check else Table("errors", (), ())
        self.show_table(replace(table, rows=(*table.rows[-1:], *table.rows[:-1])))
        self._update_plot()

    def _update_plot(self) -> None:
        highlighted = {self.rows.get_record(row_index)["workload"] for row_index in self.get_selected_rows()}
        self.plot.show_drawing(
            partial(draw_predictions, self._check, highlighted) if self._check else lambda _: None
        )
