"""Starts pmemo_client on the board and sends it requests. docs/target-protocol.md lists them."""

import logging
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from shlex import quote

from powermemo_gui.core.clocks import Probe, RealClock
from powermemo_gui.core.errors import DeviceError
from powermemo_gui.target.deploy.module import KernelModule
from powermemo_gui.target.deploy.remote_directory import RemoteDirectory
from powermemo_gui.target.transport.shell import LinkLost, RunningCommand, log_command

logger = logging.getLogger(__name__)


_RECORDER_STATUS = re.compile(r"^(module|perf|tracefs): (.*)\n?", re.MULTILINE)
_REPLY = re.compile(r"(\d{1,18}) (\d{1,18}) (\d{1,18}) (-1|\d{1,3}) (\d{1,7})")
# Sent many times a second, so they are left out of the transcript unless they fail.
_POLLING_REQUESTS = ("probe", "read")
_REPLY_TIMEOUT_S = 5
_SHUTDOWN_TIMEOUT_S = 20
_BUFFER_KB = 512
_QUIET_BUFFER_KB = 8192


class DaemonGone(DeviceError):
    """The board is reachable, but the daemon no longer runs on it."""


@dataclass(frozen=True)
class Reply:
    """`log_end` is the log's length so far, and `cpu_s` the daemon's own CPU time."""

    probe: Probe
    log_end: int
    cpu_s: float
    exit_status: int | None
    data: bytes


class Daemon:
    """The daemon of one run directory. Requests raise `LinkLost` or `DaemonGone`."""

    def __init__(self, directory: RemoteDirectory) -> None:
        self.directory = directory
        self._link: RunningCommand | None = None

    def start(self, module: KernelModule, arguments: Sequence[str]) -> dict[str, str]:
        """Start recording, and return the error of each recorder that was tried and failed.

        `arguments` are options followed by sysfs writes. Raises `DeviceError` if the daemon does not start.
        """
        ok, statuses, output = self._run_daemon("start", module, arguments)
        errors = {
            name: recorder_status for name, recorder_status in statuses.items() if recorder_status != "ok"
        }
        if not ok:
            causes = "".join(f"The {name} recorder failed: {error}. " for name, error in errors.items())
            raise DeviceError(
                causes + (output or "The daemon crashed as it started. Check the target's dmesg.")
            )
        return errors

    def check_recorders(self, module: KernelModule) -> dict[str, str]:
        """Try every recorder, and return "ok" or the error for each."""
        _, statuses, output = self._run_daemon("check", module)
        if not statuses:
            raise DeviceError(f"The daemon does not run on this target: {output or 'it crashed'}")
        return statuses

    def start_salvage(self) -> None:
        """Start a daemon that only cleans up after a dead one and serves its log."""
        ok, _, output = self._run_daemon("salvage", KernelModule())
        if not ok:
            raise DeviceError(f"The target's log cannot be fetched: {output}")

    def send_request(self, request: str = "probe") -> Reply:
        start_s = time.monotonic()
        try:
            link = self._get_link()
            link.timeout_s = _SHUTDOWN_TIMEOUT_S if request in ("kill", "stop") else _REPLY_TIMEOUT_S
            before_ns = RealClock().now_ns()
            link.send_input(f"{request}\n".encode())
            reply = _read_reply(link, before_ns)
        except LinkLost:
            log_command(request, "the link to the daemon was lost", start_s)
            self.disconnect()
            raise
        if not request.startswith(_POLLING_REQUESTS):
            log_command(request, f"the daemon's log has {reply.log_end} bytes", start_s)
        return reply

    def wait_for_exit(self, timeout_s: float, is_interrupted: Callable[[], bool]) -> Reply:
        """Wait until the script exits, `timeout_s` passes or `is_interrupted`. The link is idle meanwhile."""
        try:
            link = self._get_link()
            before_ns = RealClock().now_ns()
            deadline_s = time.monotonic() + timeout_s
            link.send_input(b"wait\n")
            while not link.has_output():
                if is_interrupted() or time.monotonic() > deadline_s:
                    link.send_input(b"\n")
                    break
            return _read_reply(link, before_ns)
        except LinkLost:
            logger.debug("The link to the daemon was lost while waiting for the script")
            self.disconnect()
            raise

    def quit(self) -> None:
        """End the daemon, which deletes the run directory with the log in it."""
        start_s = time.monotonic()
        link = self._get_link()
        link.timeout_s = _SHUTDOWN_TIMEOUT_S
        link.send_input(b"quit\n")
        with suppress(LinkLost):  # expected: the daemon closes the channel when it is done
            link.read_line()
        log_command("quit", "the daemon ended", start_s)
        self.disconnect()

    def disconnect(self) -> None:
        if self._link:
            self._link.close()
        self._link = None
        self.directory.board.shell.close()

    def _get_link(self) -> RunningCommand:
        if not self._link:
            directory = self.directory
            start_s = time.monotonic()
            script = f"{directory.program} attach {directory.quote_path()} || echo dead"
            link = RunningCommand(directory.board.shell, script)
            if link.read_line() != "attached":
                log_command(script, "the daemon is gone", start_s)
                link.close()
                raise DaemonGone("The daemon on the target is gone.")
            log_command(script, "attached", start_s)
            self._link = link
        return self._link

    def _run_daemon(
        self, command: str, module: KernelModule, arguments: Sequence[str] = ()
    ) -> tuple[bool, dict[str, str], str]:
        """Run the daemon. Return whether it succeeded, each recorder's status, and its other output."""
        board = self.directory.board
        settings = board.settings
        survey = board.survey
        max_buffer_kb = max(survey.memory_kb // (8 * survey.cpus), 64)
        buffer_kb = settings.buffer_kb or min(
            _QUIET_BUFFER_KB if settings.quiet and board.is_privileged else _BUFFER_KB, max_buffer_kb
        )
        options = {
            "user": ",".join(survey.ids),
            "recorder": None if settings.recorder == "auto" else settings.recorder,
            "module": module.path,
            "flush_ns": 0 if settings.quiet else round(settings.flush_s * 1e9),
            "patience_ns": round(settings.patience_s * 1e9),
            "log_bytes": settings.log_mb << 20,
            "buffer_bytes": 1024 << (buffer_kb.bit_length() - 1),
        }
        all_arguments = [
            *(f"{key}={value}" for key, value in options.items() if value is not None),
            *arguments,
        ]
        result = board.run_as_root(
            f"{self.directory.program} {command} {self.directory.quote_path()} "
            f"{' '.join(map(quote, all_arguments))}"
        )
        statuses = dict(_RECORDER_STATUS.findall(result.text))
        logger.debug("Recorder statuses: %s", statuses)
        if module.error and "module" in statuses:
            statuses["module"] = module.error
        return result.ok, statuses, _RECORDER_STATUS.sub("", result.text)


def _read_reply(link: RunningCommand, before_ns: int) -> Reply:
    header = _REPLY.fullmatch(link.read_line())
    after_ns = RealClock().now_ns()
    if not header:
        raise LinkLost("The daemon's reply header is malformed: expected five integers.")
    time_ns, log_end, cpu_ns, status, size = map(int, header.groups())
    probe = Probe(before_ns, time_ns, after_ns)
    return Reply(probe, log_end, cpu_ns / 1e9, None if status < 0 else status, link.read_bytes(size))
