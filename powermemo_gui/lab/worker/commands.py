"""The commands that the runner process executes for its worker."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from powermemo_gui.analysis.campaign.directory import PlannedRunOutcome
from powermemo_gui.core.errors import Cancelled, DeviceError, PowerMemoError
from powermemo_gui.devices.protocols import UserPrompt, lock_devices
from powermemo_gui.experiment.bench_tools.manual_control import restore_default_attenuation
from powermemo_gui.experiment.campaign.runner import (
    Campaign,
    CampaignRunStarted,
    CampaignUpdate,
    CoolDownProgress,
)
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.experiment.events import RunObserver
from powermemo_gui.experiment.job import Job
from powermemo_gui.experiment.recovery import recover_run
from powermemo_gui.experiment.sequence.hooks import Hooks
from powermemo_gui.experiment.sequence.power_up import PowerSequencer
from powermemo_gui.lab.records import BenchInfo, FinalState
from powermemo_gui.lab.spec import JobSpec
from powermemo_gui.lab.worker.bench import SharedBench, connect_to_target, load_shared_bench
from powermemo_gui.lab.worker.connection import (
    RunnerCommand,
    RunnerConnection,
    RunnerMessage,
    StopReason,
    report_error,
)
from powermemo_gui.lab.worker.job_observer import JobObserver
from powermemo_gui.lab.worker.plan import plan_campaign
from powermemo_gui.lab.worker.results import list_unpublished_runs, publish_run
from powermemo_gui.lab.worker.spool import SpooledJob
from powermemo_gui.runfile.recovery import is_sealed, seal_run
from powermemo_gui.runfile.reduction import load_compiled
from powermemo_gui.target.deploy.compiler import build_daemon

logger = logging.getLogger(__name__)


_EXPORT_TIMEOUT_S = 900
_PROBE_ATTEMPTS = 3
_WAITING_STATUS = "Waiting for someone who is using the bench at its own computer"


def probe_bench(connection: RunnerConnection) -> tuple[BenchInfo, str]:
    """Return the bench's description, and why its board is unknown if it is.

    This also loads compiled code and builds the daemon, so that the first job starts sooner.
    """
    bench = load_shared_bench(connection.config.bench_path)
    load_compiled()
    if bench.virtual:
        return bench.get_info(), ""
    try:
        with (
            bench.reserve_devices(lambda: True),
            connect_to_target(bench.target, connection.config.forbidden_boot_ids, UserPrompt()) as board,
        ):
            survey = board.survey
    except Cancelled:
        return bench.get_info(), "Someone is using it."
    except DeviceError as error:
        return bench.get_info(), report_error(error)
    try:
        build_daemon(survey.architecture, lambda _: None)
    except DeviceError as error:  # the first job reports it to its user
        logger.warning("Cannot build the daemon in advance: %s", error)
    return bench.get_info(survey), ""


def execute_job(connection: RunnerConnection, job: SpooledJob, spec: JobSpec) -> None:
    """Record the job, and store its final outcome in its spool directory."""

    def should_abort() -> StopReason | None:
        connection.set_watchdog_timeout(60)
        connection.send_message(RunnerMessage.STATUS, _WAITING_STATUS)
        return connection.poll_stop_reason()

    try:
        bench = load_shared_bench(connection.config.bench_path, spec.target)
        campaign, note = plan_campaign(job, spec, bench, connection.config.forbidden_boot_ids)
        job.update_outcome(notes=[note] if note else [])
        connection.send_message(RunnerMessage.OUTCOME_UPDATED)
        with bench.reserve_devices(should_abort):
            state, message = _record_campaign(connection, job, spec, campaign, bench)
            message = f"{message} {_restore_board(connection, bench, state)}".strip()
    except Cancelled:
        state, message = connection.poll_stop_reason() or ("cancelled", "")
    except (PowerMemoError, OSError) as error:
        state = "failed"
        message = report_error(error)
    job.update_outcome(state=state, message=message)


def recover_job(connection: RunnerConnection, job: SpooledJob, state: FinalState, message: str) -> None:
    """Finish a job whose runner was killed: seal its run files, stop its script and restore the board."""
    connection.send_message(RunnerMessage.STATUS, "Saving what was recorded")
    paths = list_unpublished_runs(job)
    for path in paths:
        with _log_recovery_errors(PowerMemoError, OSError, KeyError):
            if not is_sealed(path):
                seal_run(path)
    with _log_recovery_errors(PowerMemoError, OSError):
        bench = load_shared_bench(connection.config.bench_path)
        with bench.reserve_devices(lambda: True):
            for path in (*paths, *job.results_directory.glob("*/run-*.h5")):
                with _log_recovery_errors(PowerMemoError, OSError):
                    recover_run(path, UserPrompt())
            message = f"{message} {_restore_board(connection, bench, state)}".strip()
        for path in paths[-1:]:
            restore_default_attenuation(Job(Experiment(scenario="wait 1"), path, bench=bench))
    for path in paths:
        connection.set_watchdog_timeout(_EXPORT_TIMEOUT_S)
        publish_run(job, path)
    job.update_outcome(state=state, message=message)


HANDLERS: dict[RunnerCommand, Callable[..., object]] = {
    RunnerCommand.PROBE_BENCH: probe_bench,
    RunnerCommand.EXECUTE_JOB: execute_job,
    RunnerCommand.RECOVER_JOB: recover_job,
}


@contextmanager
def _log_recovery_errors(*error_types: type[Exception]) -> Iterator[None]:
    """Recovery is best effort: one step's failure must not prevent the next."""
    try:
        yield
    except error_types as error:
        logger.warning("A recovery step failed: %r", error)


def _record_campaign(
    connection: RunnerConnection, job: SpooledJob, spec: JobSpec, campaign: Campaign, bench: SharedBench
) -> StopReason:
    experiment = campaign.experiment
    is_timed = bool(
        experiment.duration_s or ((scenario := experiment.compile_scenario()) and scenario.duration_s)
    )
    observer = JobObserver(connection, job, spec, bench, is_timed)
    problem = ""
    try:
        campaign_status = campaign.run(observer, partial(_handle_campaign_update, connection, job, observer))
        if len(campaign_status.paths()) == spec.repeats:
            return "complete", ""
    except Exception as error:  # noqa: BLE001 - the job must still end, and the board be restored
        problem = report_error(error)
    for path in list_unpublished_runs(job):
        publish_run(job, path)
    return observer.stop_reason or ("failed", problem)


def _handle_campaign_update(
    connection: RunnerConnection, job: SpooledJob, observer: JobObserver, update: CampaignUpdate
) -> None:
    match update:
        case CampaignRunStarted():
            observer.start_run(update)
        case CoolDownProgress():
            observer.report_cooling(update)
        case PlannedRunOutcome():
            if update.status == "failed":  # a failing job gets no more time on a shared bench
                observer.stop_reason = observer.stop_reason or ("failed", update.problem)
            connection.set_watchdog_timeout(_EXPORT_TIMEOUT_S)
            observer.set_status("Writing the report")
            for path in list_unpublished_runs(job):
                publish_run(job, path)
            connection.send_message(RunnerMessage.OUTCOME_UPDATED)


def _restore_board(connection: RunnerConnection, bench: SharedBench, state: FinalState) -> str:
    """Power-cycle a board that needs it, and return a message about what was done.

    After a timeout it is cycled even if it responds, because it may be partly hung.
    """
    if state == "complete" or bench.virtual:
        return ""
    rig = bench.build_devices()
    observer = RunObserver()
    connection.set_watchdog_timeout(
        bench.hooks.timeout_s
        + (rig.supply_config.boot_s + rig.supply_config.off_s if rig.supply_config else 0)
    )
    try:
        with lock_devices(rig.devices):
            must_cycle = rig.supply_config and state == "timed-out"
            if not must_cycle and any(rig.target.is_reachable(observer) for _ in range(_PROBE_ATTEMPTS)):
                return ""
            if not rig.supply_config:
                return "The board does not answer, and the bench has no supply to power-cycle it."
            connection.send_message(RunnerMessage.STATUS, "Power-cycling the board")
            boot_hooks = {name: hook for name, hook in rig.hooks.items() if name == "boot"}
            power = PowerSequencer(
                rig,
                Hooks(boot_hooks, observer, rig.target.label, connection.config.spool_directory),
                observer,
            )
            try:
                power.prepare("before")
            finally:
                power.restore()
    except (PowerMemoError, OSError) as error:
        return f"The board could not be brought back. {report_error(error)}"
    return "The board was power-cycled, and answers again."
