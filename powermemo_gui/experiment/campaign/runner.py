"""Records an experiment's repeats and variants into one directory."""

import hashlib
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from powermemo_gui.analysis.campaign.directory import (
    EXCLUDED_DIRECTORY,
    EXPERIMENT_FILE,
    CampaignPlan,
    PlannedRun,
    PlannedRunOutcome,
    is_finished,
)
from powermemo_gui.analysis.campaign.status import CampaignStatus
from powermemo_gui.core.errors import Cancelled, DeviceError, InputError
from powermemo_gui.core.locks import acquire_lock
from powermemo_gui.experiment.campaign.plan import FileBackups, compute_fingerprint, remove_plan, write_plan
from powermemo_gui.experiment.config.bench import Bench, load_bench
from powermemo_gui.experiment.config.experiment import Experiment, load_experiment
from powermemo_gui.experiment.events import Attenuation, Note, RunEvent, RunObserver
from powermemo_gui.experiment.job import Job

logger = logging.getLogger(__name__)

_MAX_CONSECUTIVE_FAILURES = 3
_FILES_CHANGED_MESSAGE = (
    "One of the experiment's files has changed since the campaign began, so further runs would measure "
    "something else. Put it back and resume, or start afresh with --force."
)


@dataclass(frozen=True)
class CampaignRunStarted:
    """`job` is starting. It is run `number`, counted from 1, of the `total` in this session."""

    slot: PlannedRun
    job: Job
    number: int
    total: int
    remaining_s: float | None

    def format_caption(self) -> str:
        """Return a progress line, with the remaining time if there is an estimate."""
        text = f"{self.number} of {self.total}: {self.slot.title}"
        if not self.remaining_s:
            return text
        remaining = (
            f"{self.remaining_s:.0f} s" if self.remaining_s < 100 else f"{self.remaining_s / 60:.0f} min"
        )
        return f"{text} (about {remaining} left)"


@dataclass(frozen=True)
class CoolDownProgress:
    elapsed_s: float
    total_s: float


CampaignUpdate = CampaignStatus | CampaignRunStarted | CoolDownProgress | PlannedRunOutcome


@dataclass(frozen=True)
class Campaign:
    """`path` is a directory. If it holds the same campaign unfinished, that is resumed.

    `resume` also resumes a finished one, which records its failed runs again; `overwrite` restarts it.
    `fast` and `bench` are as for `Job`.
    """

    experiment: Experiment
    path: Path
    fast: bool = False
    overwrite: bool = False
    bench: Bench | None = None
    resume: bool = False

    def run(
        self, observer: RunObserver, report: Callable[[CampaignUpdate], object] = lambda _: None
    ) -> CampaignStatus:
        """Record the missing runs. `report` is called before and after each, and must not block.

        Raises on invalid input, or if the bench cannot start at all. Any other error fails only its run.
        """
        jobs = {}
        for name, experiment in self.experiment.expand_variants().items():
            with _prefix_errors_with_variant(name):
                jobs[name] = self._create_job(experiment)
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, and a campaign needs a folder. Choose another name.")
        with acquire_lock(f"the folder {self.path.resolve()}"):
            is_new_directory = not self.path.exists()
            backups = FileBackups()

            def handle_update(update: CampaignUpdate) -> None:
                if isinstance(update, PlannedRunOutcome):
                    backups.delete_if_superseded()
                report(update)

            try:
                restart_backups = backups if self.overwrite else None
                plan = write_plan(self.experiment, jobs, self.path, observer, restart_backups, self.resume)
                for note in _describe_ineffective_variants(self.experiment, jobs):
                    observer.emit_event(Note(note))
                return _CampaignSession(self, plan, jobs, observer, handle_update).run()
            finally:
                backups.commit_or_roll_back()
                if is_new_directory and not any(self.path.rglob("*.h5")):
                    remove_plan(self.path)

    def _create_job(self, experiment: Experiment) -> Job:
        """Return a variant's job, after every check that needs no device access."""
        bench = self.bench or load_bench(experiment.bench, experiment.target)
        if self.bench:
            cpu_settings = experiment.target.model_dump(
                include={"frequency_mhz", "governor"}, exclude_none=True
            )
            bench = bench.model_copy(update={"target": bench.target.copy_with_changes(**cpu_settings)})
        bench = bench.with_model_read()  # runs under two models could not be compared
        bench.build_devices(self.fast, experiment.compile_scenario())
        return Job(experiment, self.path, self.fast, bench=bench)


def _describe_ineffective_variants(experiment: Experiment, jobs: dict[str, Job]) -> Iterator[str]:
    """Yield a note for each variant setting that probably has no effect."""
    for name, variant in experiment.variants.items():
        job = jobs[name]
        shared_names = {path.name for path in experiment.files}
        for file_name in (path.name for path in variant.files):
            if file_name not in shared_names and file_name not in job.experiment.script:
                yield (
                    f"The file {file_name} of variant '{name}' replaces none of the experiment's, and the "
                    "script does not name it. To replace one, give it that file's name."
                )
    targets = [job.bench.target for job in jobs.values() if job.bench]
    frequencies_mhz = {target.frequency_mhz for target in targets}
    if len({target.governor for target in targets}) > 1 and None not in frequencies_mhz:
        yield "A frequency is held in every variant, so their governors have nothing to choose. Leave it out."


def load_campaign(directory: Path) -> Campaign:
    """Return the campaign that was started in `directory`, set to resume."""
    CampaignPlan.read(directory)
    return Campaign(load_experiment(directory / EXPERIMENT_FILE), directory, resume=True)


class _CampaignSession(RunObserver):
    """One pass over the missing runs. It wraps the observer, so that a password is typed only once."""

    def __init__(
        self,
        campaign: Campaign,
        plan: CampaignPlan,
        jobs: dict[str, Job],
        observer: RunObserver,
        report: Callable[[CampaignUpdate], object],
    ) -> None:
        self._campaign = campaign
        self._directory = campaign.path
        self._plan = plan
        self._jobs = jobs
        self._observer = observer
        self._report = report
        self.needs_live_plots = observer.needs_live_plots
        self.needs_live_tables = observer.needs_live_tables
        self._outcomes = {outcome.slot: outcome for outcome in plan.read_outcomes(campaign.path)}
        self._passwords: dict[str, str | None] = {}
        self._prompts_of_run: set[str] = set()
        self._reported_settings: set[str] = set()

    def run(self) -> CampaignStatus:
        incomplete_variants = {
            slot.variant
            for slot, outcome in self._outcomes.items()
            if not (outcome.is_counted or slot.warm_up)
        }
        # After a pause the board is cold again, so the warm-ups are repeated.
        slots = [
            slot
            for slot, outcome in self._outcomes.items()
            if slot.variant in incomplete_variants and not outcome.is_counted
        ]
        for slot in slots:
            self._clear_slot(slot)
        self._report(self._build_status())
        failure_count = 0
        start_s = time.monotonic()
        cool_down_s = self._campaign.experiment.cool_down_s
        for index, slot in enumerate(slots):
            if index and not self._campaign.fast:
                self._cool_down(cool_down_s)
            if self.is_stop_requested():
                break
            if index and self._have_files_changed(slot.variant):
                return self._build_status(_FILES_CHANGED_MESSAGE)
            job = self._create_job(slot)
            mean_run_s = (time.monotonic() - start_s) / index if index else None
            remaining_s = mean_run_s and mean_run_s * (len(slots) - index)
            logger.info("Campaign run %d of %d: %s", index + 1, len(slots), slot.file)
            self._report(CampaignRunStarted(slot, job, index + 1, len(slots), remaining_s))
            outcome = self._record_slot(slot, job, is_first=index == 0)
            self._outcomes[slot] = outcome
            if outcome.status != "waiting":
                self._report(outcome)
            self._report(self._build_status())
            if outcome.status not in ("complete", "failed"):
                break
            failure_count = failure_count + 1 if outcome.status == "failed" else 0
            if failure_count >= _MAX_CONSECUTIVE_FAILURES and not is_finished(list(self._outcomes.values())):
                return self._build_status(
                    f"The campaign gave up after {failure_count} failed runs in a row. {outcome.problem}"
                )
        return self._build_status()

    def emit_event(self, event: RunEvent) -> None:
        self._observer.emit_event(event)

    def report_state(self, state: str) -> None:
        self._observer.report_state(state)

    def confirm(self, question: str) -> bool:
        return self._observer.confirm(question)

    def request_password(self, prompt: str) -> str | None:
        """Return the cached password, unless this run has already tried it, which means that it was wrong."""
        if prompt in self._prompts_of_run or prompt not in self._passwords:
            self._passwords[prompt] = self._observer.request_password(prompt)
        self._prompts_of_run.add(prompt)
        return self._passwords[prompt]

    def is_stop_requested(self) -> bool:
        return self._observer.is_stop_requested()

    def take_commands(self) -> Sequence[Attenuation]:
        return self._observer.take_commands()

    def _build_status(self, problem: str = "") -> CampaignStatus:
        outcomes = list(self._outcomes.values())
        tries = self._plan.read_earlier_attempts(self._directory)
        return CampaignStatus(self._directory, self._plan, outcomes, tries, problem)

    def _have_files_changed(self, variant: str) -> bool:
        """Each run reads the files again. A prepare hook may regenerate them, so it disables this check."""
        job = self._jobs[variant]
        return (
            not (job.bench and job.bench.hooks.prepare)
            and compute_fingerprint(job) != self._plan.variants[variant]
        )

    def _clear_slot(self, slot: PlannedRun) -> None:
        """Delete an earlier warm-up run, or move any other earlier attempt to `EXCLUDED_DIRECTORY`."""
        path = self._directory / slot.file
        if slot.warm_up:
            path.unlink(missing_ok=True)
        elif path.exists():
            (self._directory / EXCLUDED_DIRECTORY).mkdir(exist_ok=True)
            candidates = (
                self._directory / EXCLUDED_DIRECTORY / f"{path.stem}.{number}.h5" for number in count(1)
            )
            path.rename(next(candidate for candidate in candidates if not candidate.exists()))
        self._outcomes[slot] = PlannedRunOutcome(slot, "waiting")

    def _cool_down(self, total_s: float) -> None:
        start_s = time.monotonic()
        while (elapsed_s := time.monotonic() - start_s) < total_s and not self.is_stop_requested():
            self._report(CoolDownProgress(elapsed_s, total_s))
            time.sleep(min(total_s - elapsed_s, 0.1))

    def _create_job(self, slot: PlannedRun) -> Job:
        job = self._jobs[slot.variant]
        bench = job.bench
        if bench and bench.virtual:
            # Real runs are independent, so the seed differs between repeats, variants and scripts.
            seed_inputs = bench.virtual.seed, slot.file, job.experiment.script, job.experiment.scenario
            seed = int(hashlib.sha256(repr(seed_inputs).encode()).hexdigest()[:12], 16)
            bench = bench.model_copy(update={"virtual": bench.virtual.model_copy(update={"seed": seed})})
        return replace(job, path=self._directory / slot.file, bench=bench)

    def _record_slot(self, slot: PlannedRun, job: Job, is_first: bool) -> PlannedRunOutcome:
        self._prompts_of_run.clear()
        try:
            with _prefix_errors_with_variant(slot.variant):
                details = job.run(self)
        except Cancelled:
            logger.info("Run %s was cancelled before recording began", slot.file)
            return PlannedRunOutcome(slot, "waiting")
        except DeviceError as error:
            if is_first and not job.path.exists():
                raise
            logger.info("Run %s failed: %s", slot.file, error)
            self._plan = self._plan.model_copy(
                update={"problems": self._plan.problems | {slot.file: str(error)}}
            )
            self._plan.write(self._directory)
            return replace(
                self._plan.read_outcome(self._directory, slot), status="failed", problem=str(error)
            )
        for name, label in (("frequency_mhz", "CPU frequency"), ("governor", "governor")):
            ignored = getattr(job.experiment.target, name) and name not in details.facts.get("target", {})
            if ignored and details.status == "complete" and name not in self._reported_settings:
                self._reported_settings.add(name)
                self.emit_event(Note(f"This target has no {label} to set, so it runs alike with each."))
        return PlannedRunOutcome(slot, details.status, details.message, details)


@contextmanager
def _prefix_errors_with_variant(variant: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Variant '{variant}': {error}" if variant else str(error)) from None
