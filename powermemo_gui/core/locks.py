"""Machine-wide locks on instruments, targets and run files. The OS frees them when their holder dies."""

import hashlib
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from powermemo_gui.core.errors import DeviceError

logger = logging.getLogger(__name__)


@contextmanager
def acquire_lock(resource: str) -> Iterator[None]:
    """Lock `resource`, such as `attenuator 192.0.2.7`. Raises DeviceError if another run holds it."""
    from filelock import FileLock, Timeout

    name = f"powermemo-{hashlib.sha256(resource.encode(errors='replace')).hexdigest()[:24]}.lock"
    lock = FileLock(Path(tempfile.gettempdir()) / name, mode=0o666, thread_local=False)
    try:
        lock.acquire(timeout=0.2)  # outlasts another process's `is_locked`
    except Timeout:
        raise DeviceError(
            f"Another PowerMemo run is using {resource}. Stop it, or wait for it to end."
        ) from None
    try:
        yield
    finally:
        try:
            Path(lock.lock_file).unlink()  # otherwise every run would leave a lock file behind
        except OSError as error:
            logger.debug("Cannot remove lock file %s: %s", lock.lock_file, error)
        lock.release()


def is_locked(resource: str) -> bool:
    """Return whether any process, including this one, holds the lock on `resource`."""
    try:
        with acquire_lock(resource):
            return False
    except DeviceError:
        return True
