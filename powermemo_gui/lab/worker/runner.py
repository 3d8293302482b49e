"""The runner: the worker's child process that controls the bench.

It is reused between jobs, so that none waits for imports, and it can be killed when a driver hangs.
Unlike the window's recorder, it stops its run when its parent dies.
"""

import logging
import multiprocessing
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from powermemo_gui.core.errors import DeviceError, InputError, PowerMemoError
from powermemo_gui.core.logs import LogSettings, configure_child_logging, get_log_settings
from powermemo_gui.experiment.stopping import stop_on_signals
from powermemo_gui.lab.worker.connection import (
    RunnerCommand,
    RunnerConfig,
    RunnerConnection,
    RunnerMessage,
    StopReason,
    report_error,
    wait_for_lock,
)
from powermemo_gui.lab.worker.spool import list_spooled_jobs

logger = logging.getLogger(__name__)

_INITIAL_WATCHDOG_TIMEOUT_S = 600
_POLL_INTERVAL_S = 0.05


class RunnerLostError(PowerMemoError):
    """The runner died, or `timed_out` and was killed."""

    def __init__(self, timed_out: bool) -> None:
        cause = "stopped responding, and was killed" if timed_out else "died"
        super().__init__(f"The process that works the bench {cause}.")
        self.timed_out = timed_out


class RunnerProcess:
    """The worker's handle on its runner. A runner that is lost is replaced at the next command."""

    def __init__(self, config: RunnerConfig) -> None:
        self._config = config
        self.status = ""
        self._start_process()

    def execute_command(
        self,
        command: RunnerCommand,
        *arguments: Any,
        get_stop_reason: Callable[[], StopReason | None],
        on_outcome_updated: Callable[[], object] = lambda: None,
    ) -> Any:
        """Execute `command` in the runner, and return its result or raise its error.

        Raises RunnerLostError if the runner dies, exceeds its watchdog timeout, or does not return within
        `grace_s` after `get_stop_reason` gives a reason.
        """
        if not self._process.is_alive():
            self._start_process()
        grace_s = self._config.grace_s
        deadline_s = time.monotonic() + _INITIAL_WATCHDOG_TIMEOUT_S + grace_s
        stop_sent = False
        try:
            self._pipe.send((command, arguments))
            while time.monotonic() < deadline_s:
                if not stop_sent and (stop_reason := get_stop_reason()):
                    self._pipe.send((RunnerCommand.STOP, stop_reason))
                    deadline_s = min(deadline_s, time.monotonic() + grace_s)
                    stop_sent = True
                if not self._pipe.poll(_POLL_INTERVAL_S):
                    continue
                match self._pipe.recv():
                    case RunnerMessage.STATUS, status:
                        self.status = status
                    case RunnerMessage.WATCHDOG_TIMEOUT, timeout_s:
                        deadline_s = time.monotonic() + timeout_s + grace_s
                    case RunnerMessage.OUTCOME_UPDATED, _:
                        on_outcome_updated()
                    case RunnerMessage.RETURNED, result:
                        return result
                    case RunnerMessage.RAISED, (error_type, message):
                        raise error_type(message)
        except (EOFError, OSError) as error:
            logger.warning("Lost the pipe to the runner: %r", error)
        logger.warning("Killing runner %s during %s", self._process.pid, command.name)
        self._process.kill()
        self._process.join()
        raise RunnerLostError(timed_out=time.monotonic() >= deadline_s)

    def close(self) -> None:
        self._pipe.close()
        self._process.join(self._config.grace_s)
        self._process.kill()

    def _start_process(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, child_pipe = context.Pipe()
        self._process = context.Process(
            target=_serve_commands,
            args=(self._config, child_pipe, get_log_settings()),
            name="PowerMemo runner",
        )
        self._process.start()
        child_pipe.close()


def _serve_commands(config: RunnerConfig, pipe: Any, log_settings: LogSettings | None) -> None:
    configure_child_logging(log_settings)
    logger.info("Runner started for %s", config.spool_directory)
    parent: Any = multiprocessing.parent_process()
    threading.Thread(target=_exit_after_parent, args=(parent, config.grace_s), daemon=True).start()
    connection = RunnerConnection(config, pipe)
    # Ctrl-C also reaches the worker, which decides what to stop.
    with stop_on_signals(), ExitStack() as stack:
        from powermemo_gui.lab.worker.commands import HANDLERS  # only the runner loads drivers and analysis

        # A previous runner may still be finishing its job.
        if not wait_for_lock(stack, f"the runner of {config.spool_directory}", lambda: not parent.is_alive()):
            return
        while request := connection.receive_command():
            command, arguments = request
            try:
                connection.send_message(RunnerMessage.RETURNED, HANDLERS[command](connection, *arguments))
            except Exception as error:  # noqa: BLE001 - every error is forwarded to the worker
                error_type = InputError if isinstance(error, InputError) else DeviceError
                connection.send_message(RunnerMessage.RAISED, (error_type, report_error(error)))
        _upload_orphaned_results(config)


def _upload_orphaned_results(config: RunnerConfig) -> None:
    """Upload the finished jobs of a worker that died. If this fails too, the next worker uploads them."""
    for job in list_spooled_jobs(config.spool_directory):
        if job.read_outcome().state:
            try:
                job.upload_results(config.create_session())
            except (PowerMemoError, OSError) as error:
                logger.warning("Cannot upload the results of job %d: %s", job.number, error)


def _exit_after_parent(parent: Any, grace_s: float) -> None:
    parent.join()
    time.sleep(grace_s)
    os._exit(1)
