"""A run's name, and the headline figures of the range."""

from PySide6.QtWidgets import QWidget

from powermemo_gui.analysis.run import Run
from powermemo_gui.analysis.tables.fit import summarize_fit_table
from powermemo_gui.core.table import Table
from powermemo_gui.ui.widgets.controls import ClippedBadge, ElidedLabel, Readout, SourceBadge
from powermemo_gui.ui.widgets.layout import STRETCH, create_column, create_row

# By the name of the summary's column, less its unit, which the user chooses.
_CAPTIONS = {
    "energy": "Energy",
    "charge": "Charge",
    "mean_power": "Mean power",
    "peak_power": "Peak power",
    "duration": "Duration",
    "battery_life": "Battery life",
}
_SINGLE_RAIL_CAPTIONS = ("Charge", "Peak power")


class RunHeading(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._name = ElidedLabel(role="title")
        self._subtitle = ElidedLabel(role="muted")
        self.badge = SourceBadge()
        self.clipped = ClippedBadge()
        self._has_several_rails = False
        self._run_metadata: list[str] = []
        self.readouts = {caption: Readout(caption) for caption in _CAPTIONS.values()}
        names = create_column(
            create_row(self._name, self.badge, self.clipped, STRETCH), self._subtitle, spacing=0
        )
        self.setLayout(create_row(names, *self.readouts.values(), grow=names))

    def show_run(self, run: Run) -> None:
        details = run.details
        self._has_several_rails = len(run.file.rails) > 1
        self._name.setText(details.name)
        self._run_metadata = [details.created[:16].replace("T", " "), details.status, run.file.path.name]
        self.show_fit(None)
        self.badge.show_source(run.get_source())
        self.clear_readouts()

    def show_fit(self, table: Table | None) -> None:
        """Show how much of the power the model explains, given the table `fit`."""
        score = summarize_fit_table(table) if table else ""
        self._subtitle.setText(
            " · ".join(filter(None, [*self._run_metadata[:2], score, *self._run_metadata[2:]]))
        )

    def clear_readouts(self) -> None:
        """Blank the readouts, so that values of the last valid range are not shown beside other limits."""
        for readout in self.readouts.values():
            readout.show_text("")

    def show_summary(self, summary: Table) -> None:
        self.badge.show_source(summary.source)
        self.clipped.setVisible(summary.clipped)
        rail = summary.column("rail")[0]
        for table_column, cell in zip(summary.columns, summary.rows[0], strict=True):
            if caption := _CAPTIONS.get(table_column.name.rpartition("_")[0]):
                readout = self.readouts[caption]
                readout.show_text(table_column.format_cell(cell))
                readout.setVisible(cell is not None or (caption == "Energy" and bool(summary.source)))
                is_single_rail = caption in _SINGLE_RAIL_CAPTIONS and self._has_several_rails
                readout.caption.setText(
                    f"{caption.split()[0]}, {rail[:9]}" if is_single_rail and rail else caption
                )
