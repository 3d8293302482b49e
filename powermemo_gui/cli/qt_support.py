"""Importing Qt from commands that must also start without its system libraries."""

from collections.abc import Iterator
from contextlib import contextmanager

from powermemo_gui.core.errors import InputError


@contextmanager
def require_qt(failure_message: str) -> Iterator[None]:
    """Turn an ImportError in the block into an InputError that starts with `failure_message`."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{failure_message}: {error}. Install the system libraries that docs/install.md lists."
        ) from error
