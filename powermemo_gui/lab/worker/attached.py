"""A worker process that the server starts, and that exits with it."""

import logging
import multiprocessing
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from powermemo_gui.core.errors import PowerMemoError, format_error
from powermemo_gui.core.logs import LogSettings, configure_child_logging, get_log_settings
from powermemo_gui.experiment.stopping import stop_on_signals
from powermemo_gui.lab.link import LabLogin
from powermemo_gui.lab.worker.service import Worker

logger = logging.getLogger(__name__)


class AttachedWorker:
    """The server's handle on a worker process. A `bench_path` of None is the virtual one."""

    def __init__(self, login: LabLogin, bench_path: Path | None, directory: Path, redis: str | None) -> None:
        self._worker_arguments = login, bench_path, directory, redis
        self._start_process()

    def restart_if_killed(self) -> None:
        """Restart a worker that a signal killed. One that exited by itself has reported why."""
        if (self._process.exitcode or 0) < 0:
            logger.warning("Restarting a worker that exited with code %s", self._process.exitcode)
            self._start_process()

    def close(self) -> None:
        self._pipe.close()
        self._process.join()

    def _start_process(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, child_pipe = context.Pipe()
        self._process = context.Process(
            target=_run_worker,
            args=(child_pipe, get_log_settings(), *self._worker_arguments),
            name="PowerMemo worker",
        )
        self._process.start()
        child_pipe.close()


def _run_worker(
    parent_pipe: Any,
    log_settings: LogSettings | None,
    login: LabLogin,
    bench_path: Path | None,
    directory: Path,
    redis: str | None,
) -> None:
    """Run a worker until the server closes `parent_pipe` or a signal arrives."""
    configure_child_logging(log_settings)

    def print_message(text: str) -> None:
        try:
            print(text, file=sys.stderr, flush=True)
        except OSError as error:
            logger.debug("Cannot write to standard error: %s", error)

    def stop_with_parent() -> None:
        with suppress(OSError):  # a broken pipe also means that the server has exited
            parent_pipe.poll(None)
        stop.set()

    with stop_on_signals() as stop:
        threading.Thread(target=stop_with_parent, daemon=True).start()
        try:
            Worker(login, bench_path, directory, redis, stop, print_message, wait_for_spool=True).run()
        except (PowerMemoError, OSError) as error:
            logger.error("The worker has stopped: %s", error)
            print_message(
                f"error: The worker for {bench_path or 'the virtual bench'} has stopped. "
                f"{format_error(error)}"
            )
