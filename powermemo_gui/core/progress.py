"""The progress callback of long jobs."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with what is being done and the fraction finished. It raises `Cancelled` to stop the job."""


def ignore_progress(stage: str, fraction: float) -> None:
    """Discard a progress report. This is the default `Progress`."""
