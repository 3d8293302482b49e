"""Starting and stopping a recording, and showing its state in the control bar and on the Measure page."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from powermemo_gui.analysis.campaign.directory import CampaignPlan, is_campaign
from powermemo_gui.analysis.campaign.status import CampaignStatus
from powermemo_gui.core.errors import PowerMemoError, format_error
from powermemo_gui.devices.protocols import get_meter_rails
from powermemo_gui.experiment.bench_tools.manual_control import restore_default_attenuation
from powermemo_gui.experiment.campaign.runner import Campaign, CampaignRunStarted, load_campaign
from powermemo_gui.experiment.config.experiment import Experiment, select_demo
from powermemo_gui.experiment.job import Job
from powermemo_gui.experiment.library import generate_run_path
from powermemo_gui.experiment.recorder import PromptRequest, RecordingEnded
from powermemo_gui.runfile.reduction import load_compiled
from powermemo_gui.ui.pages.measure.page import MeasurePage
from powermemo_gui.ui.shell.control_bar import ControlBar
from powermemo_gui.ui.shell.state import ApplicationState
from powermemo_gui.ui.widgets.controls import commit_pending_edit
from powermemo_gui.virtual.shell import USAGE

logger = logging.getLogger(__name__)

_REAL_USAGE = (
    "It runs on the target, in a private folder. pmemo-mark begin NAME and pmemo-mark end mark a block."
)
_NO_TARGET = "There is no target to run a script on, so a run records power alone, for its duration."


class RunControl(QObject):
    """`ended` carries the path of the run file or campaign directory, or None if nothing was recorded."""

    started = Signal()

    ended = Signal(object)

    def __init__(self, bar: ControlBar, page: MeasurePage, state: ApplicationState) -> None:
        super().__init__(bar)
        self._bar = bar
        self._page = page
        self._state = state
        self._form = state.experiment_form
        self._session = state.session
        self._tasks = state.tasks
        self._is_stopping = False
        self._previous_prompts: set[str] = set()
        self.campaign: Campaign | None = None

        self._session.event_received.connect(self._on_event)
        self._session.event_received.connect(bar.handle_event)
        self._session.question_received.connect(self._answer_question)
        self._session.ended.connect(self._on_ended)
        page.campaign.resume_requested.connect(self.resume_campaign)
        state.built_in_run_requested.connect(self.start_built_in)
        state.bench_saved.connect(self.show_bench)
        bar.start.clicked.connect(lambda: self.stop() if state.is_recording else self.start())

        debounce_timer = QTimer(self, singleShot=True, interval=250)
        debounce_timer.timeout.connect(self.show_bench)
        self._form.name.textChanged.connect(self._show_name)
        self._form.bench.changed.connect(debounce_timer.start)
        self._form.target.edited.connect(debounce_timer.start)
        self._form.experiment_replaced.connect(self._clear_live_data)
        self._form.experiment_replaced.connect(debounce_timer.start)
        self._show_name()

    def start(self) -> None:
        self._start_job(self._create_job_from_form)

    def start_built_in(self, derive_experiment: Callable[[Experiment], Experiment]) -> None:
        """Record a built-in experiment, which `derive_experiment` creates for the form's bench and target."""

        def create_job() -> Job:
            experiment = derive_experiment(self._form.build_experiment())
            return Job(experiment, generate_run_path(experiment.name))

        if job := self._start_job(create_job):
            self._page.show_built_in(job.experiment)

    def show_campaign(self, status: CampaignStatus) -> None:
        """Show an opened campaign, clearing live data that belongs to another run.

        Ignored while recording.
        """
        if self._state.is_recording:
            return
        if not (self.campaign and self.campaign.path.resolve() == status.directory.resolve()):
            self._page.clear_live_data()
            self.show_bench()
        self._page.show_campaign(status)

    def resume_campaign(self, directory: Path, extra_repeats: int = 0) -> None:
        """Record the missing runs of the campaign in `directory`, and `extra_repeats` further repeats."""

        def load_extended_campaign() -> Campaign:
            campaign = load_campaign(directory)
            repeat = CampaignPlan.read(directory).repeat + extra_repeats
            return replace(campaign, experiment=campaign.experiment.changed(repeat=repeat))

        self._start_job(load_extended_campaign)

    def _create_job_from_form(self) -> Job | Campaign:
        experiment = self._form.build_experiment()
        if experiment.is_campaign:
            return Campaign(experiment, generate_run_path(experiment.name, suffix=""))
        return Job(experiment, generate_run_path(experiment.name))

    def _start_job(self, create_job: Callable[[], Job | Campaign]) -> Job | Campaign | None:
        commit_pending_edit()
        if self._state.is_recording or not self._state.release_bench():
            return None
        try:
            self.show_bench()
            job = create_job()
            self._session.start(job)
        except (PowerMemoError, OSError) as error:
            self._state.error_message.emit(format_error(error))
            return None
        self.campaign = job if isinstance(job, Campaign) else None
        self._bar.name.setText(job.experiment.name)
        self._page.show_experiment()
        self._page.campaign.set_running(bool(self.campaign))
        self._is_stopping = False
        self._previous_prompts = set()
        self._tasks.start("loops", "Loading compiled code", lambda _: load_compiled(), lambda _: None)
        self._page.clear_live_data()
        self._bar.show_running()
        self._state.recording_changed.emit(True)
        logger.info("Recording started; output: %s", job.path)
        self.started.emit()
        return job

    def stop(self) -> None:
        self._is_stopping = True
        self._bar.show_stopping()
        self._session.stop()

    def show_bench(self) -> None:
        """Show the form's bench and its devices, without connecting to them."""
        if self._state.is_recording:
            return
        try:
            bench = self._state.load_bench()
            devices = bench.build_devices()
        except (PowerMemoError, OSError) as error:
            self._bar.show_bench("The bench is not ready", None, None)
            self._form.hint.setText(format_error(error))
            self._page.show_rails([], None)
            return
        self._bar.show_bench(bench.name, devices, bench.source)
        self._form.hint.setText(USAGE if bench.virtual else _REAL_USAGE if bench.target.host else _NO_TARGET)
        self._form.replace_demo(select_demo(bench))
        self._page.show_rails(
            [*bench.rails, *(rail.name for rail in get_meter_rails(devices.meters) if not bench.rails)],
            bench.source,
        )

    def _on_event(self, event: object) -> None:
        """Show each campaign run's bench, which can differ from the form's in a resumed campaign."""
        if isinstance(event, CampaignRunStarted) and (bench := event.job.bench):
            self._bar.show_bench(bench.name, bench.build_devices(), bench.source)

    def _clear_live_data(self) -> None:
        """Clear the last run's data, so that it is not shown under another experiment's name."""
        if not self._state.is_recording:
            self._page.clear_live_data()

    def _show_name(self) -> None:
        if not self._state.is_recording:
            self._bar.name.setText(self._form.name.text() or "Experiment")

    def _answer_question(self, question: PromptRequest) -> None:
        reply = self._state.prompts.answer_question(question, self._previous_prompts)
        self._is_stopping |= reply is None
        self._session.send_reply(reply)

    def _on_ended(self, job: Job | Campaign, ended: RecordingEnded) -> None:
        self._page.campaign.set_running(False)
        self._page.live.redraw(last=True)
        self._bar.show_idle(
            "Failed" if ended.error_message else "Stopped" if self._is_stopping else "Finished"
        )
        self._show_name()
        if ended.error_message:
            self._state.error_message.emit(ended.error_message)
        if ended.killed and ended.recorded and isinstance(job, Job):
            self._tasks.start(
                self, "Resetting the attenuators", lambda _: restore_default_attenuation(job), lambda _: None
            )
        self._state.recording_changed.emit(False)
        if self.campaign and is_campaign(self.campaign.path):
            self.ended.emit(self.campaign.path)
        else:
            self._page.show_experiment()
            self.ended.emit(job.path if ended.recorded else None)
