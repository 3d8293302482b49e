"""The application state: the only object through which pages share data."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from powermemo_gui.experiment.config.bench import Bench, load_bench
from powermemo_gui.ui.forms.experiment_form import ExperimentForm
from powermemo_gui.ui.services.preferences import Preferences
from powermemo_gui.ui.services.prompts import PromptService
from powermemo_gui.ui.services.recording_session import RecordingSession
from powermemo_gui.ui.services.tasks import TaskRunner

if TYPE_CHECKING:
    from powermemo_gui.analysis.run import Run


class PageId(Enum):
    """The pages in display order. A value is the page's title and, in lower case, its icon's name."""

    MEASURE = "Measure"
    SCENARIO = "Scenario"
    BENCH = "Bench"
    TARGET = "Target"
    RESULTS = "Results"
    COUNTERS = "Counters"
    COMPARE = "Compare"
    PROFILES = "Profiles"
    RUNS = "Runs"


class ApplicationState(QObject):
    """The experiment, its bench, the open run, the selected range and the recording.

    Pages read the attributes, connect to the change signals and emit the `*_requested` signals, which the
    shell serves. A page that is built late reads the current values first.

    The experiment is held as its form, since half-typed fields are not a valid `Experiment` yet.
    """

    bench_saved = Signal()
    run_opened = Signal(object)  # Run
    range_changed = Signal(object, object)  # start_s, end_s; None is that end of the run
    counter_options_changed = Signal()  # formulas, preset or budgets in the preferences
    recording_changed = Signal(bool)

    status_message = Signal(str)
    error_message = Signal(str)
    notice_message = Signal(str)
    banner_reset = Signal()

    open_run_requested = Signal(object)  # Path of a run file or a campaign directory
    compare_runs_requested = Signal(object, object)  # paths before, paths after; None keeps that side
    compare_campaign_requested = Signal(object)  # CampaignStatus
    built_in_run_requested = Signal(object)  # function that derives an Experiment from the form's

    def __init__(self, window: QWidget, preferences: Preferences) -> None:
        super().__init__(window)
        self.preferences = preferences
        self.tasks = TaskRunner(window)
        self.prompts = PromptService(window)
        self.session = RecordingSession(self)
        self.experiment_form = ExperimentForm()
        self.run: Run | None = None
        self.range_s: tuple[float | None, float | None] = (None, None)
        # Set by the page that can hold the instruments. It returns False if the user cancels.
        self.release_bench: Callable[[], bool] = lambda: True
        self.tasks.failed.connect(self.error_message)

    @property
    def is_recording(self) -> bool:
        return self.session.recorder is not None

    def load_bench(self) -> Bench:
        """Return the experiment's bench, without connecting to it. Raises PowerMemoError or OSError."""
        form = self.experiment_form
        return load_bench(form.bench.path(), form.target.build_settings())

    def set_run(self, run: Run) -> None:
        """Make `run` the open run, with its whole span selected."""
        self.run = run
        self.range_s = (None, None)
        self.run_opened.emit(run)

    def set_range(self, start_s: float | None, end_s: float | None) -> None:
        """Select a range of the open run."""
        self.range_s = (start_s, end_s)
        self.range_changed.emit(start_s, end_s)

    def observe_recording(self, observer: Callable[[bool], None]) -> None:
        """Call `observer` when a recording starts or ends, and immediately if one is in progress."""
        self.recording_changed.connect(observer)
        if self.is_recording:
            observer(True)
