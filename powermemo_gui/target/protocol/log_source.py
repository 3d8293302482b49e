"""Fetches one daemon's log in segments, and probes its clock."""

import logging
from collections.abc import Callable
from dataclasses import replace

from powermemo_gui.core.errors import DeviceError
from powermemo_gui.devices.protocols import LogSegment, TargetUpdate
from powermemo_gui.target.deploy.daemon import Daemon, DaemonGone, Reply
from powermemo_gui.target.deploy.survey import BOOT_ID
from powermemo_gui.target.protocol.decoder import LogDecoder
from powermemo_gui.target.protocol.stacks import KERNEL

logger = logging.getLogger(__name__)


REBOOTED = "The target rebooted"
_PROBE_COUNT = 4
_THOROUGH_PROBE_COUNT = 30


class LogSource:
    """Passes everything that it receives to `emit_update`.

    The target keeps the log from `stored_bytes` on. `termination_cause` is None while the daemon runs.
    """

    def __init__(
        self, daemon: Daemon, clock: str, boot_id: str, emit_update: Callable[[TargetUpdate], None]
    ) -> None:
        self.daemon = daemon
        self.decoder = LogDecoder(clock)
        self.boot_id = boot_id
        self._emit_update = emit_update
        self.fetched_bytes = self.stored_bytes = 0
        self.termination_cause: str | None = None
        self.exit_status: int | None = None
        self.finished = False
        self.has_directory = False
        self.cpu_s = 0.0
        self._same_boot = True

    @property
    def is_fully_stored(self) -> bool:
        """Whether the log has ended and the run file holds all of it."""
        return self.finished and self.stored_bytes == self.fetched_bytes

    def handle_reply(self, reply: Reply) -> Reply:
        if reply.exit_status is not None and self.exit_status is None:
            self.exit_status = reply.exit_status
            self._emit_update(TargetUpdate(exit_status=reply.exit_status))
        if not self.termination_cause:
            self.cpu_s = reply.cpu_s
        return reply

    def probe_clock(self, thorough: bool = False) -> None:
        """Emit clock probes, unless a reboot has reset the target's clock."""
        if self._same_boot:
            probes = [
                self.handle_reply(self.daemon.send_request()).probe
                for _ in range(_THOROUGH_PROBE_COUNT if thorough else _PROBE_COUNT)
            ]
            self._emit_update(TargetUpdate(probes=[(self.decoder.clock, probe) for probe in probes]))

    def fetch_log(self, is_interrupted: Callable[[], bool] = bool) -> None:
        """Fetch up to the log's length at the first request. Raises `DeviceError` if a part was deleted."""
        log_end = None
        while (log_end is None or self.fetched_bytes < log_end) and not is_interrupted():
            reply = self.handle_reply(
                self.daemon.send_request(f"read {self.fetched_bytes} {self.stored_bytes}")
            )
            log_end = reply.log_end if log_end is None else log_end
            if reply.data:
                self.decode_segment(reply.data)
            elif self.fetched_bytes < log_end:
                raise DeviceError(
                    f"Part of the log was deleted on the target. Leave {self.daemon.directory.path} alone."
                )

    def decode_segment(self, data: bytes) -> None:
        """Decode and emit the next segment of the log."""
        update = self.decoder.decode_segment(data)
        if update.exit_status is not None:
            self.exit_status = update.exit_status
        self._emit_update(replace(update, log=[LogSegment(self.decoder.clock, self.fetched_bytes, data)]))
        self.fetched_bytes += len(data)

    def finish_log(self) -> None:
        """Stop recording and fetch the rest, from a dead daemon's files if needed. Safe to retry."""
        try:
            self._stop_and_fetch()
        except DaemonGone:
            directory = self.daemon.directory
            self._same_boot = directory.board.run_script(BOOT_ID).text == self.boot_id
            self.termination_cause = "The daemon on the target ended" if self._same_boot else REBOOTED
            logger.info("%s; trying to salvage the log in %s", self.termination_cause, directory.path)
            if directory.exists():
                self.daemon.start_salvage()
                self._stop_and_fetch()
            elif self._same_boot:
                self.termination_cause = "The run's directory on the target was deleted"
        if sites := self.decoder.stacks.sites:
            from powermemo_gui.target.symbols.symbolizer import resolve_function_names  # slow to load

            if not self._same_boot:  # the kernel's addresses have changed
                sites = {
                    (module, offset): site for (module, offset), site in sites.items() if module != KERNEL
                }
            functions, notes = resolve_function_names(self.daemon.directory.board, sites)
            self._emit_update(TargetUpdate([self.decoder.build_symbol_batch(functions)], notes=notes))
        self.finished = True

    def _stop_and_fetch(self) -> None:
        self.handle_reply(self.daemon.send_request("stop"))
        self.has_directory = True
        self.probe_clock(thorough=True)
        self.fetch_log()
