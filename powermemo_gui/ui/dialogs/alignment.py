"""Inspecting and adjusting a run's clock alignment."""

from functools import partial

from PySide6.QtWidgets import QComboBox, QDialog, QDoubleSpinBox, QWidget

from powermemo_gui.analysis.alignment.choices import AUTO, PROBES, SAME_CLOCK, select_maps, store_maps
from powermemo_gui.analysis.alignment.maps import describe_alignment, nudge_maps
from powermemo_gui.charts.overlay import AlignmentOverlay
from powermemo_gui.core.clocks import ClockMap
from powermemo_gui.core.errors import PowerMemoError, format_error
from powermemo_gui.core.units import format_si
from powermemo_gui.runfile.reader import RunFile
from powermemo_gui.ui.scene_view import SceneView
from powermemo_gui.ui.services.tasks import TaskProgress, TaskRunner
from powermemo_gui.ui.widgets.controls import Banner, Label, create_button, create_field_label
from powermemo_gui.ui.widgets.keyboard import assign_mnemonics
from powermemo_gui.ui.widgets.layout import STRETCH, create_card, create_column, create_row


class AlignmentDialog(QDialog):
    """The run file is not modified until the user presses Save."""

    def __init__(self, parent: QWidget, run: RunFile, overlay: AlignmentOverlay) -> None:
        super().__init__(parent)
        self.setWindowTitle("Alignment")
        self._run = run
        self._overlay = overlay
        self._tasks = TaskRunner(self)
        self._base_maps = self._maps = list(run.clock_maps)
        self.plot = SceneView("Power and activity")
        self.description = Label(wrap=True)
        self.problem = Banner()
        self.plot.setMinimumSize(820, 320)
        self.nudge = QDoubleSpinBox(minimum=-1e9, maximum=1e9, decimals=3, suffix=" ms")
        self.drift = QDoubleSpinBox(minimum=-5e4, maximum=5e4, decimals=1, suffix=" ppm")
        for box in (self.nudge, self.drift):
            box.setKeyboardTracking(False)
        self.zoom = QComboBox()
        for length_s in (overlay.close_s * 10.0**power for power in range(-1, 4)):
            self.zoom.addItem(format_si(length_s, "s", 2), length_s)
        self.zoom.setCurrentIndex(1)
        fields = {"Move the activity by": self.nudge, "Drift": self.drift, "Close-ups of": self.zoom}
        for name, field in fields.items():
            field.setAccessibleName(name)
        for changed in (self.nudge.valueChanged, self.drift.valueChanged, self.zoom.currentIndexChanged):
            changed.connect(self._refresh_plot)
        self.auto_align_button = create_button("Find it from the data", partial(self._compute_maps, AUTO))
        direct_option = ("Use the probes", PROBES) if run.fit_clock_maps() else ("One clock", SAME_CLOCK)
        self.direct_align_button = create_button(
            direct_option[0], partial(self._compute_maps, direct_option[1])
        )
        self.save_button = create_button("Save", self.accept)
        cancel = create_button("Cancel", self.reject)
        for action_button in (
            self.auto_align_button,
            self.direct_align_button,
            self.save_button,
            cancel,
        ):
            action_button.setAutoDefault(False)
        tools = create_row(
            *(
                widget
                for name, field in fields.items()
                for widget in (create_field_label(field, name), field)
            ),
            STRETCH,
            self.auto_align_button,
            self.direct_align_button,
        )
        hint = Label("The edges of both lines should meet. No raw data changes.", "muted")
        plots = create_card(create_column(self.description, self.plot, grow=self.plot))
        layout = create_column(
            plots,
            tools,
            self.problem,
            create_row(hint, TaskProgress(self._tasks), cancel, self.save_button),
            grow=plots,
        )
        layout.setContentsMargins(12, 12, 12, 12)
        self.setLayout(layout)
        assign_mnemonics(self)
        self.resize(1100, 600)
        self._refresh_plot()

    def accept(self) -> None:
        try:
            if self._maps != self._run.clock_maps:
                store_maps(self._run.path, self._maps)
        except (PowerMemoError, OSError) as error:
            self.problem.show_error(format_error(error))
        else:
            super().accept()

    def done(self, result: int) -> None:
        self._tasks.close()
        super().done(result)

    def _compute_maps(self, align: str) -> None:
        self.problem.hide()
        self._tasks.start(
            self, "Aligning", lambda _: select_maps(self._run, align), self._set_base_maps, self._show_error
        )

    def _set_base_maps(self, maps: list[ClockMap]) -> None:
        self._base_maps = maps
        self.nudge.setValue(0)
        self.drift.setValue(0)
        self._refresh_plot()

    def _show_error(self, problem: str) -> None:
        self.problem.show_error(problem.partition(" Use --align")[0])

    def _refresh_plot(self) -> None:
        offset_s = self.nudge.value() / 1e3
        drift = self.drift.value() / 1e6
        zoom_s = self.zoom.currentData()
        self._maps = (
            nudge_maps(self._run, self._base_maps, offset_s, drift) if offset_s or drift else self._base_maps
        )
        self.nudge.setSingleStep(zoom_s * 1e3 / 100)
        self.description.setText(describe_alignment(self._run, self._maps))
        self.plot.show_drawing(partial(self._overlay.draw, self._maps, zoom_s))
