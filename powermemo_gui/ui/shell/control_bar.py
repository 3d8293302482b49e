"""The START button, the device states and the run's progress, shown above every page."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QProgressBar, QPushButton, QWidget

from powermemo_gui.core.units import format_elapsed_time
from powermemo_gui.devices.protocols import BenchDevices
from powermemo_gui.experiment.campaign.runner import CampaignRunStarted, CampaignUpdate, CoolDownProgress
from powermemo_gui.experiment.events import (
    PHASE_TITLES,
    Attenuation,
    DeviceKind,
    DeviceState,
    RailsResolved,
    RunEvent,
    RunProgress,
)
from powermemo_gui.ui.widgets.controls import ElidedLabel, Label, SourceBadge, set_role
from powermemo_gui.ui.widgets.layout import STRETCH, create_column, create_row, wrap_layout


class _DeviceChip(QWidget):
    def __init__(self, kind: DeviceKind) -> None:
        super().__init__()
        self._has_device = False
        self.name = ElidedLabel(role="heading")
        self.state = ElidedLabel(role="muted")
        self.setLayout(create_column(Label(kind.capitalize(), "muted"), self.name, self.state, spacing=0))
        self.setFixedWidth(164 if kind == "attenuator" else 196)

    def show_device(self, label: str) -> None:
        self._has_device = bool(label)
        self.name.setText(label or "None")
        self.state.setText("")
        self.show_state("idle", active=False)

    def show_state(self, state: str, active: bool) -> None:
        if self._has_device:
            self.state.setText(f"{'●' if active else '○'} {state}")
            set_role(self.state, "good" if active else "muted")


class ControlBar(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("bar")
        self.start = QPushButton()
        self.start.setObjectName("start")
        self.name = ElidedLabel(role="title")
        self.badge = SourceBadge()
        self._bench_label = ElidedLabel(role="muted")
        kinds: tuple[DeviceKind, ...] = ("meter", "target", "attenuator")
        self.chips = {kind: _DeviceChip(kind) for kind in kinds}
        self.clock = Label(format_elapsed_time(0), "title")
        self.phase = Label("Ready", "muted")
        self.clock.setAlignment(Qt.AlignmentFlag.AlignRight)
        self._progress = QProgressBar(textVisible=False, maximum=1000)
        self._progress.setAccessibleName("Progress of the run")
        timing = wrap_layout(
            create_column(create_row(self.phase, self.clock, grow=self.clock), self._progress, spacing=4)
        )
        timing.setFixedWidth(270)
        titles = create_column(self.name, create_row(self._bench_label, self.badge, STRETCH), spacing=2)
        layout = create_row(self.start, titles, *self.chips.values(), timing, spacing=14, grow=titles)
        layout.setAlignment(timing, Qt.AlignmentFlag.AlignVCenter)
        layout.setContentsMargins(12, 7, 14, 7)
        self.setLayout(layout)
        self.show_idle("Ready")

    def show_bench(self, name: str, devices: BenchDevices | None, source: str | None) -> None:
        self._bench_label.setText(name)
        self.badge.show_source(source)
        self.chips["meter"].show_device(", ".join(meter.label for meter in devices.meters) if devices else "")
        self.chips["target"].show_device(devices.target.label if devices else "")
        self.chips["attenuator"].show_device(
            ", ".join(dict.fromkeys(attenuator.label for attenuator in devices.attenuators.values()))
            if devices
            else ""
        )

    def show_idle(self, outcome: str) -> None:
        self._show_button("START", "Record the experiment (F5)")
        self.phase.setText(outcome)
        if not self._progress.maximum():
            self._progress.setMaximum(1000)
            self._progress.setValue(0)
        for chip in self.chips.values():
            chip.show_state("idle", active=False)

    def show_running(self) -> None:
        self._show_button("STOP", "End the run and keep its data (F5)")
        self.handle_event(RunProgress("prepare", 0.0, None))

    def show_stopping(self) -> None:
        self.start.setEnabled(False)
        self.phase.setText("Stopping")

    def handle_event(self, event: RunEvent | CampaignUpdate) -> None:
        match event:
            case RunProgress(phase, elapsed_s, total_s):
                self._show_time(PHASE_TITLES[phase], elapsed_s, total_s)
            case CoolDownProgress(elapsed_s, total_s):
                self._show_time("Cooling down", elapsed_s, total_s)
            case CampaignRunStarted(_, _, number, total):
                self.name.setText(f"{number}/{total} {event.job.experiment.name}")
            case RailsResolved(_, source):
                self.badge.show_source(source)
            case Attenuation(_, attenuation_db):
                self.chips["attenuator"].show_state(f"{attenuation_db:g} dB", active=True)
            case DeviceState(kind, state, active):
                self.chips[kind].show_state(state, active)

    def _show_time(self, phase: str, elapsed_s: float, total_s: float | None) -> None:
        self.phase.setText(phase if self.start.isEnabled() else "Stopping")
        self.clock.setText(
            format_elapsed_time(elapsed_s) + (f" / {format_elapsed_time(total_s)}" if total_s else "")
        )
        self._progress.setMaximum(1000 if total_s else 0)
        self._progress.setValue(min(round(1000 * elapsed_s / total_s), 1000) if total_s else 0)

    def _show_button(self, text: str, tip: str) -> None:
        self.start.setText(text)
        self.start.setToolTip(tip)
        self.start.setEnabled(True)
        set_role(self.start, text.lower())
