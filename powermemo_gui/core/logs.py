"""Log handlers for the command, the window and their child processes. The Python API installs none.

Only the `powermemo_gui` logger is handled, because libraries log URLs, headers and packets that may hold
secrets. Callers must not log passwords, tokens or hook text; `redact_secrets` is a second line of defence.
"""

import logging
import os
import re
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

LOG_FILE_NAME = "powermemo.log"
MAX_LOG_FILE_BYTES = 5_000_000
BACKUP_COUNT = 3
REDACTED = "***"

_FORMAT = "%(asctime)s %(process)d %(levelname)s %(name)s: %(message)s"
_LOCK_TIMEOUT_S = 0.1  # a recording must not wait for the log
_SECRET_VARIABLES = ("POWERMEMO_PASSWORD", "POWERMEMO_LAB_TOKEN", "POWERMEMO_WORKER_TOKEN")
# Group 1 of each pattern is kept, and the rest of the match is the secret.
_SECRET_PATTERNS = (
    r"(://[^\s/:@]*:)\S+(?=@)",  # a URL's password
    r"(?i)(\bBearer )[\w.~+/=-]+",
    r"(?i)((?<![a-z])(?:pwd|password|token)=)[^\s;&]+",
    r"(\bpm_)[\w-]{32,}",  # a lab token
    r"('[\w.]*(?:password|hooks)[\w.]*' cannot be ).*",  # core/settings.py quotes rejected values
    r"(input_value=).*(?=, input_type=)",  # and so does pydantic
)

_package_logger = logging.getLogger("powermemo_gui")


@dataclass(frozen=True)
class LogSettings:
    """What a child process needs to log as its parent does. `verbose` copies the log to standard error."""

    directory: Path
    verbose: bool = False


_active_settings: LogSettings | None = None
_handlers: list[logging.Handler] = []
_secrets: set[str] = set()


def get_log_directory() -> Path:
    """Return the directory that this process logs to, or else the platform's. It may not exist yet."""
    from platformdirs import user_log_path

    if _active_settings:
        return _active_settings.directory
    return user_log_path("powermemo", appauthor=False)


def get_log_settings() -> LogSettings | None:
    """Return the argument for a child's `configure_child_logging`: None if this process does not log."""
    return _active_settings


def configure_logging(verbose: bool = False) -> None:
    """Write all records to the log file and, if `verbose`, to standard error."""
    _install_handlers(LogSettings(get_log_directory(), verbose))


def configure_child_logging(settings: LogSettings | None) -> None:
    """Log as the parent process does, given its `get_log_settings()`. A spawned process calls this first."""
    if settings:
        _install_handlers(settings)


def reset_logging() -> None:
    """Remove the handlers that this module installed, and the registered secrets."""
    global _active_settings
    _remove_handlers()
    _package_logger.setLevel(logging.NOTSET)
    _active_settings = None
    _secrets.clear()


def register_secret(secret: str | None) -> None:
    """Redact `secret` from every later record of this process. None and blank text are ignored."""
    if secret and secret.strip():
        _secrets.add(secret)


def redact_secrets(text: str, extra_secrets: Iterable[str] = ()) -> str:
    """Return `text` without registered secrets, `extra_secrets` and anything shaped like a credential."""
    secrets = {secret for secret in _secrets.union(extra_secrets) if secret.strip()}
    escaped_secrets = {repr(secret)[1:-1] for secret in secrets}  # as `%r` logs them
    for secret in sorted(secrets | escaped_secrets, key=len, reverse=True):
        text = text.replace(secret, REDACTED)
    for pattern in _SECRET_PATTERNS:
        text = re.sub(pattern, rf"\g<1>{REDACTED}", text)
    return text


def read_recent_logs(max_bytes: int) -> str:
    """Return the newest whole lines of the log and its backups, oldest first, up to `max_bytes`.

    Raises OSError if a log file exists and cannot be read.
    """
    content = b""
    for path in _list_log_paths(get_log_directory()):
        with suppress(FileNotFoundError):
            content = path.read_bytes() + content
        if len(content) > max_bytes:
            content = content[-max_bytes - 1 :].partition(b"\n")[2]
            break
    return content.decode("utf-8", errors="replace")


class SharedRotatingFileHandler(logging.Handler):
    """Appends to a rotating file that several processes share, which `RotatingFileHandler` cannot do.

    The file is open only during a write, so no process writes on to a renamed file or, on Windows, prevents
    the rename. A record that cannot be written is dropped: a full or read-only disk must not end a run.
    """

    def __init__(self, directory: Path, max_bytes: int = MAX_LOG_FILE_BYTES) -> None:
        super().__init__()
        self._directory = directory
        self._paths = _list_log_paths(directory)
        self._max_bytes = max_bytes

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = f"{self.format(record)}\n".encode(errors="backslashreplace")
            if self._append_line(line) >= self._max_bytes:
                self._rotate_files()
        except OSError:  # includes a lock's timeout; the log is where this would be recorded
            return
        except Exception:  # noqa: BLE001 - a handler reports a malformed record and does not raise
            self.handleError(record)

    def _append_line(self, line: bytes) -> int:
        """Return the file's new size in bytes."""
        self._directory.mkdir(parents=True, exist_ok=True)
        # An append is atomic on POSIX, but a seek and then a write on Windows.
        lock = self._create_lock() if sys.platform == "win32" else nullcontext()
        with lock, open(self._paths[0], "ab", buffering=0, opener=_open_private_file) as file:
            file.write(line)
            return file.tell()

    def _rotate_files(self) -> None:
        with self._create_lock():
            if self._paths[0].stat().st_size < self._max_bytes:  # another process has rotated them
                return
            for index in reversed(range(BACKUP_COUNT)):
                with suppress(FileNotFoundError):
                    self._paths[index].replace(self._paths[index + 1])

    def _create_lock(self) -> AbstractContextManager[object]:
        from filelock import FileLock

        return FileLock(self._directory / f"{LOG_FILE_NAME}.lock", timeout=_LOCK_TIMEOUT_S)


class _RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact_secrets(super().format(record))


def _install_handlers(settings: LogSettings) -> None:
    global _active_settings
    _remove_handlers()
    for variable in _SECRET_VARIABLES:
        register_secret(os.environ.get(variable))
    _handlers.append(SharedRotatingFileHandler(settings.directory))
    if settings.verbose and sys.stderr:  # a windowed program on Windows has no standard error
        _handlers.append(logging.StreamHandler(sys.stderr))
    for handler in _handlers:
        handler.setFormatter(_RedactingFormatter(_FORMAT))
        _package_logger.addHandler(handler)
    _package_logger.setLevel(logging.DEBUG)
    _active_settings = settings


def _remove_handlers() -> None:
    while _handlers:
        handler = _handlers.pop()
        _package_logger.removeHandler(handler)
        handler.close()


def _list_log_paths(directory: Path) -> list[Path]:
    """Return the log file and then its backups, newest first."""
    backups = [directory / f"{LOG_FILE_NAME}.{index}" for index in range(1, BACKUP_COUNT + 1)]
    return [directory / LOG_FILE_NAME, *backups]


def _open_private_file(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
