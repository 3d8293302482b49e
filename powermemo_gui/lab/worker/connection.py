"""What a worker and its runner process exchange, and the runner's end of their pipe."""

import logging
import queue
import threading
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

from powermemo_gui.core.errors import DeviceError, PowerMemoError, format_error
from powermemo_gui.core.locks import acquire_lock
from powermemo_gui.lab.link import HttpSession, LabLogin
from powermemo_gui.lab.records import FinalState

logger = logging.getLogger(__name__)

# The state in which a job ends, and its message.
StopReason = tuple[FinalState, str]
ORPHANED: StopReason = "interrupted", "Its worker died."


class RunnerCommand(Enum):
    """A worker's request. All but STOP call the function of that name in `commands`."""

    PROBE_BENCH = auto()
    EXECUTE_JOB = auto()
    RECOVER_JOB = auto()
    STOP = auto()


class RunnerMessage(Enum):
    """The kind of a `(kind, value)` message from the runner."""

    STATUS = auto()
    WATCHDOG_TIMEOUT = auto()
    OUTCOME_UPDATED = auto()
    RETURNED = auto()
    RAISED = auto()


@dataclass(frozen=True)
class RunnerConfig:
    """A runner's settings.

    `bench_path` is None for the virtual bench. `forbidden_boot_ids` identify this computer and the server,
    which must never be targets. A run has `grace_s` to finish after a stop request.
    """

    login: LabLogin
    worker_id: str
    spool_directory: Path
    bench_path: Path | None
    forbidden_boot_ids: frozenset[str]
    grace_s: float

    def create_session(self) -> HttpSession:
        """Return a new session that identifies this worker to the server."""
        return HttpSession(self.login, {"Worker": self.worker_id})


class RunnerConnection:
    """The runner's end of the pipe. Sending never blocks, because a recording may be in progress."""

    def __init__(self, config: RunnerConfig, pipe: Any) -> None:
        self.config = config
        self._pipe = pipe
        self._stop_reason: StopReason | None = None
        self._outbox: queue.SimpleQueue[tuple[RunnerMessage, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._drain_outbox, daemon=True).start()

    def send_message(self, kind: RunnerMessage, value: object = None) -> None:
        self._outbox.put((kind, value))

    def set_watchdog_timeout(self, timeout_s: float) -> None:
        """Have the worker kill this process after `timeout_s + grace_s`.

        Setting the timeout again replaces it, and returning from the command cancels it.
        """
        self.send_message(RunnerMessage.WATCHDOG_TIMEOUT, timeout_s)

    def poll_stop_reason(self) -> StopReason | None:
        """Return why the job must stop, or None if it may continue."""
        try:
            while not self._stop_reason and self._pipe.poll():
                _, self._stop_reason = self._pipe.recv()
        except (EOFError, OSError) as error:
            logger.warning("Lost the pipe to the worker: %r", error)
            self._stop_reason = ORPHANED
        return self._stop_reason

    def receive_command(self) -> tuple[RunnerCommand, tuple[Any, ...]] | None:
        """Wait for a command and its arguments. Return None once the worker has closed the pipe."""
        self._stop_reason = None
        try:
            while True:
                command, arguments = self._pipe.recv()
                if command is not RunnerCommand.STOP:  # a STOP here was for the previous command
                    return command, arguments
        except (EOFError, OSError):
            logger.debug("The worker has closed the pipe")
            return None

    def _drain_outbox(self) -> None:
        try:
            while True:
                self._pipe.send(self._outbox.get())
        except OSError as error:
            logger.debug("Cannot send to the worker: %r", error)


def wait_for_lock(stack: ExitStack, resource: str, should_abort: Callable[[], object]) -> bool:
    """Lock `resource` on `stack` once it is free. Return False if `should_abort` returns true first."""
    while not should_abort():
        with suppress(DeviceError):  # the lock is still held
            stack.enter_context(acquire_lock(resource))
            return True
    return False


def report_error(error: Exception) -> str:
    """Log `error` and return its message for the user. An internal error's traceback is also printed."""
    if isinstance(error, PowerMemoError | OSError):
        logger.warning("%s: %s", type(error).__name__, format_error(error))
        return format_error(error)
    logger.error("Internal error in the worker", exc_info=error)
    traceback.print_exception(error)
    return f"The worker hit an internal error in PowerMemo: {error!r}. Please report it."
