"""`powermemo worker`: take the bench's jobs from its queue, one at a time."""

import logging
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TypeVar

from platformdirs import user_data_path

from powermemo_gui.core.errors import Cancelled, DeviceError, InputError, PowerMemoError
from powermemo_gui.core.files import save_text
from powermemo_gui.core.locks import acquire_lock
from powermemo_gui.lab.link import HttpSession, LabLogin, RequestRefusedError, ServerUnreachableError
from powermemo_gui.lab.machine import read_boot_id
from powermemo_gui.lab.queues import Broker, JobQueue, check_redis
from powermemo_gui.lab.records import FinalState, Welcome
from powermemo_gui.lab.spec import JobSpec
from powermemo_gui.lab.worker.connection import (
    ORPHANED,
    RunnerCommand,
    RunnerConfig,
    StopReason,
    report_error,
    wait_for_lock,
)
from powermemo_gui.lab.worker.heartbeat import ActiveJobState, HeartbeatSender
from powermemo_gui.lab.worker.runner import RunnerLostError, RunnerProcess
from powermemo_gui.lab.worker.spool import HTTP_GONE, SpooledJob, list_spooled_jobs

logger = logging.getLogger(__name__)


Result = TypeVar("Result")
DEFAULT_GRACE_S = 180
_RETRY_INTERVAL_S = 0.5
_HTTP_CONFLICT = 409
_STOPPED: StopReason = "interrupted", "Its worker was stopped."


def get_default_worker_directory() -> Path:
    """Return the default parent of the spool directories."""
    return user_data_path("powermemo", appauthor=False) / "worker"


class Worker:
    """Serves the bench whose token is in `login`, until `stop` is set.

    A `bench_path` of None is the virtual bench. With `wait_for_spool` it waits for an earlier worker to
    release the spool directory, instead of failing.
    """

    def __init__(
        self,
        login: LabLogin,
        bench_path: Path | None,
        directory: Path,
        redis: str | None,
        stop: threading.Event,
        print_message: Callable[[str], object],
        grace_s: float = DEFAULT_GRACE_S,
        wait_for_spool: bool = False,
    ) -> None:
        self._login = login
        self._bench_path = bench_path and bench_path.absolute()
        self._directory = directory
        self._redis = redis
        self._stop = stop
        self._print_message = print_message
        self._grace_s = grace_s
        self._wait_for_spool = wait_for_spool
        self._name = "worker"
        self._fatal_error: PowerMemoError | None = None

    def run(self) -> None:
        """Upload what an earlier worker left, then execute jobs. Raises the error that stopped the worker."""
        with suppress(Cancelled), ExitStack() as stack:
            welcome = self._fetch_welcome()
            self._name = welcome.bench
            broker = self._select_broker(welcome)
            self._config = self._prepare_spool(welcome, stack)
            self._session = self._config.create_session()
            self._runner = stack.enter_context(closing(RunnerProcess(self._config)))
            heartbeat = HeartbeatSender(
                self._config.create_session(), welcome.patience_s, self._stop_with_error, self._report_status
            )
            self._heartbeat = stack.enter_context(closing(heartbeat))
            self._probe_bench()
            for job in list_spooled_jobs(self._config.spool_directory):
                self._upload_results(job)
            self._consume_queue(JobQueue(broker, welcome.lab, welcome.bench, self._handle_job))
        if self._fatal_error:
            raise self._fatal_error

    def _fetch_welcome(self) -> Welcome:
        session = HttpSession(self._login)
        response = self._retry_until_stopped(lambda: session.send_request("GET", "/worker/welcome"))
        return Welcome(**response.json())

    def _select_broker(self, welcome: Welcome) -> Broker:
        if not welcome.queue_file:
            if not self._redis:
                raise InputError("The server's queue is on Redis. Give --redis, or set POWERMEMO_LAB_REDIS.")
            check_redis(self._redis)
            return self._redis
        if self._redis or welcome.boot_id != read_boot_id() or not Path(welcome.queue_file).is_file():
            raise InputError(
                "The server's queue is a file, which only its own user on its own computer can use. Start "
                "both the server and the workers with --redis, or neither."
            )
        return Path(welcome.queue_file)

    def _prepare_spool(self, welcome: Welcome, stack: ExitStack) -> RunnerConfig:
        spool_directory = self._directory.resolve() / f"{welcome.bench}-{welcome.lab}"
        spool_directory.mkdir(0o700, parents=True, exist_ok=True)
        self._lock_spool(spool_directory, stack)
        id_path = spool_directory / "worker-id"
        if not id_path.exists() or not id_path.stat().st_size:
            save_text(id_path, uuid.uuid4().hex)
        forbidden_boot_ids = frozenset(filter(None, [read_boot_id(), welcome.boot_id]))
        return RunnerConfig(
            self._login,
            id_path.read_text(),
            spool_directory,
            self._bench_path,
            forbidden_boot_ids,
            self._grace_s,
        )

    def _lock_spool(self, spool_directory: Path, stack: ExitStack) -> None:
        resource = f"the worker of {spool_directory}"
        if self._wait_for_spool:
            if not wait_for_lock(stack, resource, self._stop.is_set):
                raise Cancelled
            return
        try:
            stack.enter_context(acquire_lock(resource))
        except DeviceError:
            raise DeviceError(f"A worker for '{self._name}' runs here already.") from None

    def _consume_queue(self, queue: JobQueue) -> None:
        if self._stop.is_set():
            return
        consumer = queue.create_consumer()
        consumer.start()
        self._report_status("Ready for jobs.")
        was_reachable = True
        while not self._stop.wait(1):
            is_reachable = queue.is_reachable()
            if is_reachable != was_reachable:
                self._report_status(
                    "The queue answers again." if is_reachable else "The queue does not answer."
                )
            was_reachable = is_reachable
        consumer.stop(graceful=True)

    def _probe_bench(self) -> None:
        self._heartbeat.info, problem = self._runner.execute_command(
            RunnerCommand.PROBE_BENCH, get_stop_reason=self._get_stop_reason
        )
        if problem:
            self._report_status(f"The board cannot be looked at just now. {problem}")

    def _handle_job(self, number: int) -> None:
        """Runs on the consumer's only thread. If the message is dropped, the server enqueues it again."""
        if self._stop.is_set():
            return
        try:
            # The directory is created before the claim, so that every claimed job is in the spool.
            job = SpooledJob(self._config.spool_directory / str(number))
            job.directory.mkdir()
            if spec := self._claim_job(job):
                self._execute_job(job, spec)
                self._upload_results(job)
                info = self._heartbeat.info
                if info and not (info.virtual or info.board or self._stop.is_set()):
                    self._probe_bench()
        except Cancelled:
            logger.info("The worker was stopped during job %d", number)
        except Exception as error:  # noqa: BLE001 - Huey would swallow it, and take the next job
            self._stop_with_error(DeviceError(report_error(error)))

    def _claim_job(self, job: SpooledJob) -> JobSpec | None:
        claim = {"claim": uuid.uuid4().hex}
        try:
            response = self._retry_until_stopped(
                lambda: self._session.send_request("POST", f"{job.route}/claim", params=claim)
            )
            return JobSpec(**response.json())
        except RequestRefusedError as refusal:
            if refusal.status != HTTP_GONE:
                raise
        logger.info("Job %d is no longer queued", job.number)
        job.remove_directory()
        return None

    def _execute_job(self, job: SpooledJob, spec: JobSpec) -> None:
        self._report_status(f"Job {job.number} starts.")
        self._runner.status = "Fetching the upload"
        active_job = ActiveJobState(job, lambda: self._runner.status)
        self._heartbeat.active_job = active_job

        def upload_partial_results() -> None:
            try:
                storage_error = job.upload_results(self._session, is_final=False)
            except (PowerMemoError, OSError) as error:  # the final upload sends it again
                logger.warning("Cannot upload partial results of job %d: %s", job.number, error)
                return
            if storage_error:
                active_job.stop_reason = active_job.stop_reason or ("failed", storage_error)

        try:
            self._retry_until_stopped(
                lambda: self._session.download_file(f"{job.route}/upload", job.upload_path)
            )
            with ThreadPoolExecutor(1) as uploader:
                self._runner.execute_command(
                    RunnerCommand.EXECUTE_JOB,
                    job,
                    spec,
                    get_stop_reason=lambda: active_job.stop_reason or self._get_stop_reason(),
                    on_outcome_updated=lambda: uploader.submit(upload_partial_results),
                )
        except RunnerLostError as error:
            state: FinalState = "timed-out" if error.timed_out else "interrupted"
            if active_job.stop_reason:
                state, _ = active_job.stop_reason
            self._recover_job(job, (state, str(error)))
        except Cancelled:
            job.update_outcome(state=_STOPPED[0], message=_STOPPED[1])
        except (PowerMemoError, OSError) as error:
            job.update_outcome(state="failed", message=report_error(error))

    def _recover_job(self, job: SpooledJob, stop_reason: StopReason) -> None:
        if job.read_outcome().state:
            return
        state, message = stop_reason
        try:
            self._runner.execute_command(
                RunnerCommand.RECOVER_JOB, job, state, message, get_stop_reason=lambda: None
            )
        except PowerMemoError as error:
            job.update_outcome(state=state, message=f"{message} {report_error(error)}")

    def _upload_results(self, job: SpooledJob) -> None:
        """A job that an earlier worker started is recovered and uploaded, never executed again."""
        if not self._heartbeat.active_job:
            self._heartbeat.active_job = ActiveJobState(job, lambda: self._runner.status)
        self._recover_job(job, ORPHANED)
        self._runner.status = "Sending the results"
        state = job.read_outcome().state
        self._retry_until_stopped(lambda: job.upload_results(self._session))
        self._heartbeat.active_job = None
        self._report_status(f"Job {job.number} is handed in ({state}).")

    def _retry_until_stopped(self, attempt: Callable[[], Result]) -> Result:
        """Call `attempt` at least once, and until the server accepts it. Raises Cancelled if stopped."""
        last_message = ""
        while True:
            try:
                return attempt()
            except (ServerUnreachableError, RequestRefusedError) as error:
                if isinstance(error, RequestRefusedError) and error.status != _HTTP_CONFLICT:
                    raise
                if str(error) != last_message:
                    last_message = str(error)
                    self._report_status(f"{last_message} The worker keeps trying.")
            if self._stop.wait(_RETRY_INTERVAL_S):
                raise Cancelled

    def _get_stop_reason(self) -> StopReason | None:
        return _STOPPED if self._stop.is_set() else None

    def _stop_with_error(self, error: PowerMemoError) -> None:
        logger.error("Stopping the worker: %s", error)
        self._fatal_error = self._fatal_error or error
        self._stop.set()

    def _report_status(self, text: str) -> None:
        logger.info("%s: %s", self._name, text)
        self._print_message(f"{self._name}: {text}")
