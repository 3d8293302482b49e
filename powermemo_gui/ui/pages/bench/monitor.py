"""A live preview of the bench's rails, and the results of instrument tests."""

from collections.abc import Callable

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QStackedWidget

from powermemo_gui.core.errors import PowerMemoError, format_error
from powermemo_gui.experiment.bench_tools.checks import TablePath, check_instruments
from powermemo_gui.experiment.bench_tools.sampling import create_preview_job
from powermemo_gui.experiment.config.bench import Bench
from powermemo_gui.experiment.events import LivePlotUpdate, Note, RailsResolved, RunEvent
from powermemo_gui.experiment.job import Job
from powermemo_gui.experiment.recorder import PromptRequest, RecordingEnded
from powermemo_gui.ui.services.prompts import PromptService, TaskPrompt
from powermemo_gui.ui.services.recording_session import RecordingSession
from powermemo_gui.ui.services.tasks import TaskRunner
from powermemo_gui.ui.widgets.checklist_view import ChecklistView
from powermemo_gui.ui.widgets.controls import Label, create_button
from powermemo_gui.ui.widgets.layout import STRETCH, Card, create_column, create_row
from powermemo_gui.ui.widgets.plots.live_view import LiveView

_UNTESTED = (
    "Preview plots the rails live, and Test all asks every instrument.\n"
    "Neither changes an output or runs a hook."
)
_RESTART_DELAY_MS = 700


class BenchMonitor(Card):
    status_message = Signal(str)

    def __init__(self, bench: Callable[[], Bench], tasks: TaskRunner, prompts: PromptService) -> None:
        super().__init__()
        self._get_bench = bench
        self._tasks = tasks
        self._prompts = prompts
        self._previous_prompts: set[str] = set()
        self.session = RecordingSession(self)
        self.checklist = ChecklistView(_UNTESTED)
        self.live = LiveView(("Power", "Peak"))
        self._stack = QStackedWidget()
        self._stack.addWidget(self.checklist)
        self._stack.addWidget(self.live)
        self.preview_button = create_button("Preview", self.toggle_preview, "Nothing is kept")
        self.test_button = create_button("Test all", self.test_instruments)
        heading = create_row(Label("Instruments", "title"), STRETCH, self.preview_button, self.test_button)
        self.set_content(create_column(heading, self._stack, grow=self._stack))
        self._restart_timer = QTimer(self, singleShot=True, interval=_RESTART_DELAY_MS)
        self._restart_timer.timeout.connect(self._start_preview)
        self.session.event_received.connect(self._handle_event)
        self.session.events_drained.connect(self.live.redraw)
        self.session.question_received.connect(self._answer_question)
        self.session.ended.connect(self._on_preview_ended)

    def toggle_preview(self) -> None:
        if self.session.recorder or self._restart_timer.isActive():
            self.stop_preview()
        else:
            self._start_preview()

    def stop_preview(self) -> None:
        """Stop the preview, and block until the instruments are released."""
        self._restart_timer.stop()
        self.session.stop_and_wait()
        self.preview_button.setText("Preview")

    def invalidate_results(self) -> None:
        """Restart the preview or clear the test results, which describe the bench before an edit."""
        if self.session.recorder or self._restart_timer.isActive():
            self.session.stop()
            self._restart_timer.start()
        else:
            self.show_text(_UNTESTED)

    def test_instruments(self, only: TablePath = ()) -> None:
        self.stop_preview()
        try:
            bench = self._get_bench()
        except PowerMemoError as error:
            self.show_text(str(error), "bad")
            return
        self.show_text("Testing…")
        self._tasks.start(
            self,
            "Testing",
            lambda progress: check_instruments(bench, TaskPrompt(self._prompts, progress), only),
            lambda checks: (
                self.checklist.show_checks(checks)
                if len(checks)
                else self.show_text("Add an instrument first.")
            ),
            lambda problem: self.show_text(problem, "bad"),
        )

    def show_text(self, text: str, role: str = "muted") -> None:
        self.checklist.show_text(text, role)
        self._stack.setCurrentWidget(self.checklist)

    def _start_preview(self) -> None:
        self.stop_preview()
        try:
            self.session.start(create_preview_job(self._get_bench()))
        except (PowerMemoError, OSError) as error:
            self.show_text(format_error(error), "bad")
            return
        self._previous_prompts = set()
        self.show_text("Opening the meters…")
        self.preview_button.setText("Stop preview")

    def _handle_event(self, event: RunEvent) -> None:
        match event:
            case RailsResolved(names, source):
                self.live.show_rails(names, source)
                self._stack.setCurrentWidget(self.live)
            case LivePlotUpdate():
                self.live.append_data(event)
            case Note(text):
                self.status_message.emit(text)

    def _answer_question(self, question: PromptRequest) -> None:
        self.session.send_reply(self._prompts.answer_question(question, self._previous_prompts))

    def _on_preview_ended(self, job: Job, ended: RecordingEnded) -> None:
        if ended.recorded or not ended.error_message:
            job.path.unlink(missing_ok=True)
        if not self._restart_timer.isActive():
            self.preview_button.setText("Preview")
        if ended.error_message or self._stack.currentWidget() is self.checklist:
            self.show_text(ended.error_message or _UNTESTED, "bad" if ended.error_message else "muted")
