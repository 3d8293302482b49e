"""Synchronizes the floor plan, the script and the playback panel."""

import logging
import time

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QKeySequence, QShortcut, QShowEvent

from powermemo_gui.core.errors import InputError, PowerMemoError, format_error
from powermemo_gui.core.units import parse_number
from powermemo_gui.devices.protocols import Calibration
from powermemo_gui.experiment.campaign.runner import CampaignRunStarted, CampaignUpdate
from powermemo_gui.experiment.config.bench import Bench
from powermemo_gui.experiment.events import RunEvent
from powermemo_gui.mobility.draft import ScenarioDraft
from powermemo_gui.mobility.reach import list_range_warnings
from powermemo_gui.ui.pages.scenario.background import get_floor_image
from powermemo_gui.ui.pages.scenario.file_bar import ScenarioFileBar
from powermemo_gui.ui.pages.scenario.plan_panel import PlanPanel
from powermemo_gui.ui.pages.scenario.playback import PlaybackPanel
from powermemo_gui.ui.shell.state import ApplicationState
from powermemo_gui.ui.widgets.controls import Label, set_role
from powermemo_gui.ui.widgets.layout import Splitter, create_card, create_column

logger = logging.getLogger(__name__)

_PLOT_POINT_COUNT = 800
_MAX_DEBOUNCE_MS = 600


class ScenarioPage(Splitter):
    def __init__(self, state: ApplicationState) -> None:
        super().__init__("scenario", vertical=True)
        self._state = state
        self.script = state.experiment_form.scenario
        self.draft = ScenarioDraft()
        self._bench: Bench | str = ""
        self._image_errors: list[str] = []
        self._playing_line: int | None = None
        self._follows_run = True
        self.panel = PlanPanel()
        self.files = ScenarioFileBar(self.script)
        self.timeline = PlaybackPanel()
        self.plan = self.panel.view
        self.problem = Label(wrap=True)
        sides = Splitter("scenario sides")
        sides.addWidget(self.panel)
        sides.addWidget(
            create_card(
                create_column(self.files, self.script, self.problem, spacing=6, grow=self.script), margin=8
            )
        )
        sides.setStretchFactor(0, 1)
        sides.setSizes([780, 490])
        self.addWidget(sides)
        self.addWidget(self.timeline)
        self.setStretchFactor(0, 1)
        self.setSizes([420, 205])

        self._parse_timer = QTimer(self, singleShot=True, interval=0)
        self._parse_timer.timeout.connect(self._parse_script)
        self._plot_timer = QTimer(self, singleShot=True)
        self._plot_timer.timeout.connect(self._show_signal)
        self.script.textChanged.connect(lambda: self.isVisible() and self._parse_timer.start())
        self.script.cursorPositionChanged.connect(self._follow_cursor)
        self.plan.edited.connect(self._apply_edit)
        self.plan.selected.connect(self._select_line)
        self.panel.properties.edited.connect(
            lambda text: self._apply_edit(text, False, None, keep_selection=True)
        )
        self.files.opened.connect(self._reset_view)
        state.experiment_form.experiment_replaced.connect(self._clear_draft)
        self.timeline.moved.connect(self._show_moment)
        for part, failed in ((self.panel, self.panel.input_rejected), (self.files, self.files.failed)):
            part.status_message.connect(state.status_message)
            failed.connect(state.error_message)
        keys = QKeySequence.StandardKey
        for sequences, step in (
            ([keys.Undo], self.files.undo),
            (["Ctrl+Y", "Ctrl+Shift+Z"], self.files.redo),
        ):
            for sequence in sequences:
                QShortcut(QKeySequence(sequence), self, step.click, context=Qt.ShortcutContext.WindowShortcut)
        state.session.event_received.connect(self.handle_event)
        state.observe_recording(self.set_recording)

    def showEvent(self, event: QShowEvent) -> None:
        if not (event.spontaneous() or self.plan.locked):
            self._reload_bench_and_script()
        super().showEvent(event)

    def set_recording(self, recording: bool) -> None:
        """Lock editing while recording, so that the displayed script is the one that plays."""
        if recording:
            self._reload_bench_and_script()
        self.plan.locked = recording
        self._follows_run = True
        self.script.setReadOnly(recording)
        self.files.setEnabled(not recording)
        self.timeline.set_running(recording)
        self._select_line(None)

    def handle_event(self, event: RunEvent | CampaignUpdate) -> None:
        """Pass `event` to the playback panel, unless the campaign's variant plays another scenario."""
        if isinstance(event, CampaignRunStarted):
            self.set_recording(True)
            self._follows_run = event.job.experiment.scenario == self.draft.text
        elif self._follows_run and not isinstance(event, CampaignUpdate):
            self.timeline.handle_event(event)

    def _clear_draft(self) -> None:
        """Remove the previous experiment's plan from the view."""
        if not self.plan.locked:
            self._show_draft(ScenarioDraft())
            if self.isVisible():
                self._reload_bench_and_script()

    def _reload_bench_and_script(self) -> None:
        """Read the bench and the script again, since other pages may have changed them."""
        try:
            self._bench = self._state.load_bench()
        except (PowerMemoError, OSError) as error:
            self._bench = format_error(error)
        if self.script.get_text() != self.draft.text:
            self._reset_view()
        else:
            self._parse_script()

    def _reset_view(self) -> None:
        self.timeline.time_s = 0
        self._parse_script()
        self._select_line(None)
        self.plan.fit_view()

    def _parse_script(self) -> None:
        started_s = time.perf_counter()
        self._show_draft(ScenarioDraft(self.script.get_text(), self.script.directory))
        if self.plan.selected_line or self.script.hasFocus():
            self._follow_cursor()
        else:
            self._select_line(None)
        self._parse_timer.setInterval(min(round(2000 * (time.perf_counter() - started_s)), _MAX_DEBOUNCE_MS))

    def _apply_edit(
        self, text: str, merge_undo: bool, line: int | None, keep_selection: bool = False
    ) -> None:
        """Replace the script with `text` and select `line`.

        An edit that makes a statement invalid is rejected.
        """
        line = self.plan.selected_line if keep_selection else line
        draft = ScenarioDraft(text, self.script.directory)
        if not draft.drawable and draft.error:
            self._state.error_message.emit(f"That was not changed: {draft.error.problem}")
            line = self.plan.selected_line
        elif text != self.draft.text:
            self.script.replace_text(text, merge_undo)
            self._show_draft(draft, dragged=merge_undo)
        self._select_line(line)

    def _show_draft(self, draft: ScenarioDraft, dragged: bool = False) -> None:
        self._parse_timer.stop()
        self.draft = draft
        self.panel.directory = self.script.directory
        picture = None
        self._image_errors = []
        try:
            picture = get_floor_image(draft)
        except InputError as error:
            self._image_errors = [str(error)]
        self.plan.show_draft(draft, picture)
        self.script.aps = [access_point.name for access_point in self.plan.draft.site.aps]
        if not dragged:
            self._show_signal()
        elif not self._plot_timer.isActive():
            self._plot_timer.start()

    def _show_signal(self) -> None:
        """Plot the planned signal and show its warnings. During a drag, a slow plot is redrawn less often."""
        self._plot_timer.stop()
        draft = self.draft
        messages = list(self._image_errors)
        started_s = time.perf_counter()
        scenario = draft.scenario
        if scenario and scenario.walk.sets_signal:
            moments = scenario.sample_overview(_PLOT_POINT_COUNT)
            calibrations: list[Calibration | None] = [None] * len(scenario.names)
            try:
                if isinstance(self._bench, str):
                    raise InputError(self._bench)
                calibrations = self._bench.get_calibrations(scenario)
            except InputError as error:
                messages.append(str(error))
            messages += list_range_warnings(scenario, calibrations, moments)
            try:
                duration_s = parse_number(self._state.experiment_form.duration.text(), "Duration")
                if duration_s and duration_s < scenario.duration_s:
                    messages.append(
                        f"The run ends after {duration_s:g} s. Clear its Duration to play all of this."
                    )
            except InputError as error:  # START reports it
                logger.debug("Duration was not compared with the scenario: %s", error)
            self.timeline.show_scenario(scenario, moments, calibrations)
        elif draft.drawable:
            self.timeline.show_scenario(None, None, ())
        self.problem.setText(str(draft.error or " ".join(messages))[:600])
        self.problem.setVisible(bool(self.problem.text()))
        set_role(self.problem, "bad" if draft.error else "caution")
        self._plot_timer.setInterval(min(round(12_000 * (time.perf_counter() - started_s)), _MAX_DEBOUNCE_MS))

    def _follow_cursor(self) -> None:
        if self.script.get_text() == self.draft.text and not self.plan.locked:
            self._select_line(self.script.line)

    def _select_line(self, line: int | None) -> None:
        if not (self.draft.drawable and any(handle.line == line for handle in self.draft.handles)):
            line = None
        self.panel.show_selection(line)
        self.script.show_marks(self.draft.error, line, self._playing_line)
        if line:
            self.script.go_to_line(line)

    def _show_moment(self, x_m: float, y_m: float, line: int | None) -> None:
        self._playing_line = line
        self.plan.show_marker(x_m, y_m)
        self.script.show_marks(self.draft.error, self.plan.selected_line, line)
