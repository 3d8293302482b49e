"""The `Shell` protocol that every transport implements, and running commands through it.

Commands are logged at debug level. Their input and output never are: the input carries sudo's password
and the user's script, and the output may repeat the script.
"""

import logging
import reprlib
import shlex
import socket
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import BinaryIO, Protocol

from powermemo_gui.core.errors import Cancelled, DeviceError

logger = logging.getLogger(__name__)

# Delimits a command's output, since the login's start-up files may print before the command does.
_DELIMITER = "<powermemo>"
_OUTPUT_POLL_S = 0.005
_CANCEL_POLL_S = 0.1
_IO_BLOCK_BYTES = 1 << 18
_MAX_OUTPUT_BYTES = 256 << 20

_COMMAND_REPR = reprlib.Repr()
_COMMAND_REPR.maxstring = 600


class LinkLost(DeviceError):
    """The target is unreachable at the moment, and a retry may succeed.

    The message may quote the command's output, so it is not written to the transcript.
    """


class ShellChannel(Protocol):
    """A command's input and output. A socket satisfies this protocol."""

    @property
    def sendall(self) -> Callable[[bytes], None]: ...

    @property
    def recv(self) -> Callable[[int], bytes]: ...

    @property
    def settimeout(self) -> Callable[[float], None]: ...

    def shutdown(self, how: int, /) -> None: ...

    def close(self) -> None: ...


class Shell(Protocol):
    """A connection to a target. `factory.py` selects the implementation."""

    @property
    def login_password(self) -> str | None:
        """The password of the login, if one is known. It is tried for sudo before the user is prompted."""

    def open_channel(self, command: str) -> ShellChannel:
        """Start `command` in the login shell, connecting first if needed. Raises `LinkLost`."""

    def probe_server(self) -> bool:
        """Return whether the target accepts connections, without logging in to it."""

    def close(self) -> None:
        """Disconnect. `open_channel` may reconnect, and must not prompt the user then."""


class RunningCommand:
    """A running `sh` script whose standard error is merged into its output.

    A read raises `LinkLost` after `timeout_s` without data or at the end of the output, and `Cancelled`
    once `is_cancelled` returns true.
    """

    def __init__(
        self, shell: Shell, script: str, timeout_s: float = 30, is_cancelled: Callable[[], bool] = bool
    ) -> None:
        self.timeout_s = timeout_s
        self._is_cancelled = is_cancelled
        self._buffer = bytearray()
        delimited_script = f"exec 2>&1; echo '{_DELIMITER}'; {script}"
        self._channel = shell.open_channel("exec sh -c " + shlex.quote(delimited_script))
        try:
            while not self.read_line().endswith(_DELIMITER):
                pass
        except BaseException:
            self.close()
            raise

    def send_input(self, data: bytes) -> None:
        try:
            self._channel.settimeout(self.timeout_s)
            self._channel.sendall(data)
        except (OSError, EOFError) as error:
            logger.debug("Sending %d bytes failed: %r", len(data), error)
            raise LinkLost("The link to the target broke.") from error

    def close_input(self) -> None:
        self._channel.shutdown(socket.SHUT_WR)

    def has_output(self) -> bool:
        """Wait a few milliseconds for output. Also returns true at the end of the output."""
        return bool(self._buffer) or self._receive_data(_OUTPUT_POLL_S) is not None

    def read_line(self) -> str:
        return self.read_until(b"\n").decode(errors="replace")

    def read_until(self, delimiter: bytes) -> bytes:
        """Consume the output through `delimiter`, and return what precedes it."""
        search_start = 0
        while (index := self._buffer.find(delimiter, search_start)) < 0:
            search_start = max(len(self._buffer) - len(delimiter), 0)
            self._fill_buffer()
        return self.read_bytes(index + len(delimiter))[:index]

    def read_bytes(self, size: int) -> bytes:
        while len(self._buffer) < size:
            self._fill_buffer()
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    def close(self) -> None:
        self._channel.close()

    def _fill_buffer(self) -> None:
        deadline_s = time.monotonic() + self.timeout_s
        while (size := self._receive_data(_CANCEL_POLL_S)) is None:
            if self._is_cancelled():
                raise Cancelled
            if time.monotonic() > deadline_s:
                logger.debug("No output within %g s", self.timeout_s)
                raise LinkLost(f"The target sent no output for {self.timeout_s:g} s.")
        if not size or len(self._buffer) > _MAX_OUTPUT_BYTES:
            output_tail = self._buffer[-300:].decode(errors="replace").strip()
            raise LinkLost(f"The target ended the command early. {output_tail}".strip())

    def _receive_data(self, timeout_s: float) -> int | None:
        """Append to the buffer. Return the byte count: 0 at the end of the output, None on timeout."""
        try:
            self._channel.settimeout(timeout_s)
            data = self._channel.recv(_IO_BLOCK_BYTES)
        except TimeoutError:
            return None
        except OSError as error:
            logger.debug("Receiving failed: %r", error)
            return 0
        self._buffer += data
        return len(data)


@dataclass(frozen=True)
class CommandResult:
    """`ok` is true if the exit status was 0."""

    ok: bool
    output: bytes

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace").strip()


def run_command(
    shell: Shell,
    script: str,
    stdin: BinaryIO | None = None,
    timeout_s: float = 30,
    is_cancelled: Callable[[], bool] = bool,
) -> CommandResult:
    """Run `script` to completion. The part of `stdin` that it does not read is discarded.

    `script` is logged, so secrets must go in `stdin`. Raises `LinkLost` after `timeout_s` without output,
    and `Cancelled` once `is_cancelled` returns true.
    """
    start_s = time.monotonic()
    wrapped_script = f'( {script} ); ended=$?; cat > /dev/null; echo "{_DELIMITER}$ended"'
    try:
        with closing(RunningCommand(shell, wrapped_script, timeout_s, is_cancelled)) as command:
            while stdin and (data := stdin.read(_IO_BLOCK_BYTES)):
                if is_cancelled():
                    raise Cancelled
                command.send_input(data)
            command.close_input()
            output = command.read_until(_DELIMITER.encode())
            exit_status = command.read_line()
            with suppress(LinkLost):  # expected: this waits for the channel to close
                command.read_line()
    except BaseException as error:
        log_command(script, f"failed with {type(error).__name__}", start_s)
        raise
    # The output may itself contain the delimiter, and then this line is not a status.
    logged_status = exit_status if exit_status.isdecimal() else "unknown"
    log_command(script, f"exit status {logged_status}, {len(output)} bytes of output", start_s)
    return CommandResult(exit_status == "0", output)


def log_command(command: str, outcome: str, start_s: float) -> None:
    """Write one transcript line. `start_s` is the `time.monotonic()` at which the command began."""
    duration_ms = 1000 * (time.monotonic() - start_s)
    logger.debug("%s: %s (%.1f ms)", _COMMAND_REPR.repr(command.strip()), outcome, duration_ms)
