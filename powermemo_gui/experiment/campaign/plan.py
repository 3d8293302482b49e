"""Writes a campaign's plan, and checks it against earlier runs in the same directory."""

import hashlib
import logging
from datetime import datetime
from pathlib import Path

from powermemo_gui.analysis.campaign.directory import (
    EXPERIMENT_FILE,
    PLAN_FILE,
    WARM_UP_DIRECTORY,
    CampaignPlan,
    is_campaign,
)
from powermemo_gui.analysis.campaign.status import CampaignStatus
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.files import prepare_output, save_text
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.experiment.events import Note, RunObserver
from powermemo_gui.experiment.job import Job
from powermemo_gui.runfile.index import read_details

logger = logging.getLogger(__name__)

# Settings that were added after fingerprints were first stored. They are hashed only if they differ from
# their defaults, so that older campaigns can be resumed.
_ADDED_VIRTUAL_KEYS = {"little_cpus", "frequency_scaling", "filter_s", "averaging"}


class FileBackups:
    """Backups of the files that --force replaces, kept until a new run has data: the bench may not start."""

    def __init__(self) -> None:
        self._paths: list[Path] = []
        self._backups: dict[Path, Path] = {}

    def back_up(self, path: Path) -> None:
        if path.exists():
            self._backups[path] = path.replace(path.with_name(f"{path.name}.replaced"))
        # Appended last, or an old run that could not be moved would be mistaken for a new one.
        self._paths.append(path)

    def delete_if_superseded(self) -> None:
        if self._backups and any(map(_holds_data, self._paths)):
            while self._backups:
                self._backups.popitem()[1].unlink(missing_ok=True)

    def commit_or_roll_back(self) -> None:
        """Delete the backups if a new run has recorded data, and otherwise restore them."""
        self.delete_if_superseded()
        if self._backups:
            for path in self._paths:
                path.unlink(missing_ok=True)
        for path, backup in self._backups.items():
            backup.replace(path)


def _holds_data(path: Path) -> bool:
    if path.suffix != ".h5" or not path.exists():
        return False
    details = read_details(path)
    return details.status != "failed" or bool(details.duration_s)


def write_plan(
    experiment: Experiment,
    jobs: dict[str, Job],
    directory: Path,
    observer: RunObserver,
    backups: FileBackups | None,
    resume: bool,
) -> CampaignPlan:
    """Store the plan and the experiment in `directory`, and return the plan.

    `jobs` has one job per variant. With `backups` the campaign restarts; `resume` is as for `Campaign`.
    Raises `InputError` if the directory holds a different or finished campaign.
    """
    plan = CampaignPlan(
        name=experiment.name,
        created=datetime.now().astimezone().isoformat(timespec="seconds"),
        repeat=experiment.repeat or 1,
        warm_up=experiment.warm_up,
        variants={name: compute_fingerprint(job) for name, job in jobs.items()},
    )
    previous = CampaignStatus.read(directory) if is_campaign(directory) or resume else None
    previous_outcomes = [*previous.outcomes, *previous.earlier_attempts] if previous else []
    previous_files = {outcome.slot.file for outcome in previous_outcomes} | (
        {EXPERIMENT_FILE} if previous else set()
    )
    if previous and not backups:
        plan = _merge_with_previous(plan, previous, directory, observer, resume)
    files = {EXPERIMENT_FILE, *(slot.file for slot in plan.list_planned_runs())}
    for file in files - previous_files:
        prepare_output(directory / file, bool(backups))
    if backups:
        for file in files | previous_files | {PLAN_FILE}:
            backups.back_up(directory / file)
    save_text(directory / EXPERIMENT_FILE, experiment.with_paths_from(Path.cwd()).to_toml())
    plan.write(directory)
    return plan


def remove_plan(directory: Path) -> None:
    """Remove the files of a campaign that recorded nothing, and its directories if they are then empty."""
    for name in (PLAN_FILE, EXPERIMENT_FILE):
        (directory / name).unlink(missing_ok=True)
    for path in (directory / WARM_UP_DIRECTORY, directory):
        try:
            path.rmdir()
        except OSError as error:
            logger.debug("Not removing %s: %s", path, error)


def compute_fingerprint(job: Job) -> str:
    """Return a hash of everything that determines a run's result, which excludes names and paths."""
    assert job.bench
    settings = job.experiment.model_dump_json(exclude={"name", "bench", "files", "scenario_folder", "target"})
    access_keys = {"identity", "host_key", "module", "sysroot", "model"}
    changed_virtual_keys = job.bench.virtual.model_dump(exclude_defaults=True) if job.bench.virtual else {}
    omitted_virtual_keys = _ADDED_VIRTUAL_KEYS - set(changed_virtual_keys)
    bench = job.bench.model_dump_json(
        exclude={"name": True, "target": access_keys, "virtual": omitted_virtual_keys}
    )
    model = job.bench.target.power_model
    digest = hashlib.sha256(f"{settings}{bench}{model.to_json() if model else ''}".encode())
    scenario = job.experiment.compile_scenario()
    if scenario:  # this covers the logs that it replays
        digest.update(scenario.walk.segments.tobytes())
    for path in job.experiment.files:
        if not path.is_file():
            raise InputError(f"The experiment lists {path}, which is not a file. Correct it or remove it.")
        with path.open("rb") as file:
            digest.update(path.name.encode(errors="replace") + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:24]


def _merge_with_previous(
    plan: CampaignPlan, previous: CampaignStatus, directory: Path, observer: RunObserver, resume: bool
) -> CampaignPlan:
    completed_slots = [outcome.slot for outcome in previous.outcomes if outcome.is_counted]
    previous_slots = previous.plan.list_planned_runs()
    last_repeat = max((slot.repeat for slot in completed_slots), default=1)
    plan = plan.model_copy(update={"created": previous.plan.created, "repeat": max(plan.repeat, last_repeat)})
    planned = set(plan.list_planned_runs())
    for slot in completed_slots:
        if slot not in planned or plan.variants[slot.variant] != previous.plan.variants[slot.variant]:
            runs = f"runs of {slot.variant!r}" if slot.variant else "runs"
            raise InputError(
                f"{directory} holds {runs} with another "
                "script, file, setting or bench. Choose another folder, or replace them with --force."
            )
    adds_runs = any(not slot.warm_up for slot in planned - set(previous_slots))
    if completed_slots and previous.finished and not (adds_runs or resume):
        resume_advice = "--resume records its failed runs again, " if previous.failed else ""
        raise InputError(
            f"{directory} holds a finished campaign. Choose another folder; or else a higher --repeat "
            f"adds runs, {resume_advice}and --force replaces it."
        )
    if completed_slots:
        observer.emit_event(
            Note(f"Carrying on the campaign in {directory}, which has {previous.describe_progress()}.")
        )
    return plan
