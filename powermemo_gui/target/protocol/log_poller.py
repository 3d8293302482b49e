"""A thread that sends commands to the daemon and fetches its log, so a bad link never blocks the run."""

import logging
import threading
import time
from collections.abc import Callable

from powermemo_gui.core.errors import DeviceError, PowerMemoError
from powermemo_gui.devices.protocols import TargetUpdate, UserPrompt
from powermemo_gui.target.board import Board
from powermemo_gui.target.deploy.daemon import DaemonGone
from powermemo_gui.target.protocol.log_source import REBOOTED, LogSource
from powermemo_gui.target.settings import TargetSettings
from powermemo_gui.target.transport.shell import LinkLost

logger = logging.getLogger(__name__)


UNREACHABLE_MESSAGE = (
    "The target could not be reached at the end, and still holds some of its log. "
    "Fetch that with 'powermemo recover' once it is back."
)
_RETRY_INTERVAL_S = 0.5
_COMMAND_TIMEOUT_S = 10
_KEEPALIVE_INTERVAL_S = 60


class LogPoller:
    """Polls the last of `sources`. `restart_daemon` appends the source of a new daemon."""

    def __init__(
        self,
        settings: TargetSettings,
        sources: list[LogSource],
        emit_update: Callable[[TargetUpdate], None],
        restart_daemon: Callable[[Board], None],
    ) -> None:
        self._settings = settings
        self._sources = sources
        self._emit_update = emit_update
        self._restart_daemon = restart_daemon
        self.commands: list[str] = []
        self._acknowledged_count = 0
        self._stop_requested = threading.Event()
        self._wakeup = threading.Event()
        self._thread = threading.Thread(target=self._poll_until_stopped, daemon=True)

    def start(self, is_live: bool, is_timed: bool) -> None:
        """Start the thread.

        Unless `is_live`, the log is fetched only at the end. A run that `is_timed` continues after the loss
        of its link or its daemon.
        """
        self._is_live = is_live
        self._is_timed = is_timed
        self._thread.start()

    def queue_command(self, command: str) -> None:
        self.commands.append(command)
        self._wakeup.set()

    def send_and_wait(self, command: str) -> None:
        """Return once the daemon has acknowledged `command`. Raises `DeviceError` on timeout."""
        self.queue_command(command)
        deadline_s = time.monotonic() + _COMMAND_TIMEOUT_S
        while self._acknowledged_count < len(self.commands):
            if time.monotonic() > deadline_s:
                raise DeviceError("The link to the target broke before the run began. Check it.")
            time.sleep(0.001)

    def stop(self) -> None:
        """Stop the thread and wait for it."""
        self._stop_requested.set()
        self._wakeup.set()
        if self._thread.is_alive():
            self._thread.join()

    def finish_log(self, prompt: UserPrompt) -> None:
        """Stop the thread and fetch the rest of the log. A failure is emitted as an update's `error`."""
        self.stop()
        if not self._sources:
            return
        source = self._sources[-1]
        last_progress_s = time.monotonic()
        while not source.finished:
            fetched_before = source.fetched_bytes
            try:
                self._finish_source(source)
            except LinkLost:
                if source.fetched_bytes > fetched_before:
                    last_progress_s = time.monotonic()
                prompt.report_state("waiting for the link")
                timeout_s = _COMMAND_TIMEOUT_S if prompt.is_stop_requested() else self._settings.patience_s
                if time.monotonic() - last_progress_s > timeout_s:
                    logger.info("Gave up fetching the log after %g s without progress", timeout_s)
                    self._emit_update(TargetUpdate(error=UNREACHABLE_MESSAGE))
                    break
                time.sleep(_RETRY_INTERVAL_S)
            except PowerMemoError as error:
                logger.info("Fetching the log failed: %s", error)
                self._emit_update(TargetUpdate(error=str(error)))
                break

    def _poll_until_stopped(self) -> None:
        lost_since_s = None
        while not self._stop_requested.is_set():
            try:
                self._poll_once(self._sources[-1])
                if lost_since_s is not None:
                    note = (
                        f"The link to the target was down for about {time.monotonic() - lost_since_s:.0f} s."
                    )
                    logger.info("%s", note)
                    self._emit_update(TargetUpdate(notes=[note], state="connected again"))
                lost_since_s = None
            except LinkLost:
                if lost_since_s is None:
                    logger.info("The link to %s was lost; retrying", self._settings.host)
                lost_since_s = lost_since_s or time.monotonic()
                self._emit_update(TargetUpdate(state="no link; retrying"))
                if not self._is_timed and time.monotonic() - lost_since_s > self._settings.patience_s:
                    message = (
                        f"No response from {self._settings.host} within {self._settings.patience_s:g} s. "
                        "If the target suspends, set duration_s or increase patience_s."
                    )
                    self._emit_update(TargetUpdate(error=message))
                    return
                self._stop_requested.wait(_RETRY_INTERVAL_S)
            except (PowerMemoError, OSError) as error:
                logger.info("Fetching the log failed: %s", error)
                self._emit_update(TargetUpdate(error=str(error)))
                return

    def _poll_once(self, source: LogSource) -> None:
        """Send the queued commands, wait, and fetch the log, once."""
        if source.termination_cause:
            return self._resume_recording(source)

        def is_interrupted() -> bool:
            return self._stop_requested.is_set() or self._acknowledged_count < len(self.commands)

        self._wakeup.clear()
        try:
            while self._acknowledged_count < len(self.commands):
                source.handle_reply(source.daemon.send_request(self.commands[self._acknowledged_count]))
                self._acknowledged_count += 1
            poll_interval_s = (
                min(max(self._settings.flush_s, 0.1), 1) if self._is_live else _KEEPALIVE_INTERVAL_S
            )
            poll_interval_s = min(poll_interval_s, self._settings.patience_s / 3)
            if source.exit_status is None:
                source.handle_reply(source.daemon.wait_for_exit(poll_interval_s, is_interrupted))
            elif not (is_interrupted() or self._wakeup.wait(poll_interval_s) or self._is_live):
                source.daemon.send_request()
            if self._is_live and not is_interrupted():
                source.probe_clock()
                source.fetch_log(is_interrupted)
        except DaemonGone:
            self._finish_source(source)

    def _finish_source(self, source: LogSource) -> None:
        source.finish_log()
        message = f"{source.termination_cause} during the run, so its activity has a gap."
        if source.termination_cause == REBOOTED and source.exit_status == 0:
            self._emit_update(TargetUpdate(notes=[message]))  # the script probably requested the reboot
        elif source.termination_cause:
            self._emit_update(TargetUpdate(error=message))

    def _resume_recording(self, dead_source: LogSource) -> None:
        """Record the rest of the planned time with a new daemon, and no script."""
        if not dead_source.finished:
            return self._finish_source(dead_source)
        if not self._is_timed or dead_source.stored_bytes < dead_source.fetched_bytes:
            self._stop_requested.wait(_RETRY_INTERVAL_S)
            return
        if dead_source.has_directory:
            dead_source.daemon.quit()
            dead_source.has_directory = False
        self._restart_daemon(dead_source.daemon.directory.board)
        self._acknowledged_count = len(self.commands)
        self._sources[-1].fetch_log()
        self._sources[-1].probe_clock(thorough=True)
        self._emit_update(TargetUpdate(state="recording again"))
