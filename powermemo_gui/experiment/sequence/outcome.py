"""A run's outcome: its status, errors, notes, phases and time span."""

import errno
import logging
from dataclasses import dataclass, field
from typing import Literal

from powermemo_gui.core.clocks import HOST
from powermemo_gui.core.errors import Cancelled, PowerMemoError, format_error
from powermemo_gui.core.units import format_si
from powermemo_gui.runfile.time_mapping import RunTimeMapping

logger = logging.getLogger(__name__)

DISK_FULL_MESSAGE = "The disk became full, which ended the run. Free some space before the next one."
_EDGE_TOLERANCE_S = 0.002
_MAX_UNREPORTED_FRACTION = 0.02


@dataclass
class RunOutcome:
    """What a recording accumulates for the run's details."""

    start_host_ns: int
    end_host_ns: int
    notes: list[str]
    errors: list[str] = field(default_factory=list)
    # The clock name and start time of each phase that the run file stores.
    phase_starts: dict[str, tuple[str, int]] = field(default_factory=dict)
    exit_status: int | None = None
    is_script_lost: bool = False  # the target reported an error instead of an exit status
    is_stopped: bool = False  # by the user
    reached_end: bool = False  # the workload and post-roll ended with no exception or stop request
    is_aligned: bool = False  # the clock maps have been refined from the data
    is_stored: bool = False  # the run file has been finalized

    @property
    def status(self) -> Literal["failed", "stopped", "complete"]:
        if self.errors:
            return "failed"
        return "stopped" if self.is_stopped else "complete"

    def has_script_failed(self) -> bool:
        return bool(self.exit_status)

    def has_script_ended(self) -> bool:
        return self.exit_status is not None or self.is_script_lost

    def add_error(self, message: str) -> None:
        logger.info("Run error: %s", message)
        self.errors.append(message)

    def add_exception(self, error: PowerMemoError | OSError) -> None:
        """Record `Cancelled` as a stop request, and any other exception as an error."""
        logger.debug("A recording step raised an exception", exc_info=error)
        if isinstance(error, Cancelled):
            self.is_stopped = True
        elif getattr(error, "errno", None) == errno.ENOSPC:
            self.add_error(DISK_FULL_MESSAGE)
        else:
            self.add_error(format_error(error))


def describe_script_failure(exit_status: int | None) -> str:
    """Return the message for a non-zero `exit_status`, and otherwise an empty string."""
    return f"The run script ended with exit status {exit_status}. See its output." if exit_status else ""


def compute_run_span(
    mapping: RunTimeMapping, start_host_ns: int, end_host_ns: int
) -> tuple[tuple[float, float] | None, list[str]]:
    """Return the span in run time, or None for all data, and a note if the meters missed part of it.

    Meters and logs start earlier and end later than the run, by the latency of their links.
    """
    start_s = mapping.to_run_time_s(HOST, start_host_ns)
    end_s = mapping.to_run_time_s(HOST, end_host_ns)
    if start_s is None or end_s is None:
        return None, []
    data_end_s = mapping.extent_s[1]
    span_start_s = start_s if start_s > _EDGE_TOLERANCE_S else 0.0
    span_end_s = end_s if end_s < data_end_s - _EDGE_TOLERANCE_S else data_end_s
    covered_s = span_end_s - span_start_s
    duration_s = end_s - start_s
    notes = []
    if mapping.signals and 0 < covered_s < duration_s * (1 - _MAX_UNREPORTED_FRACTION) - 0.1:
        notes.append(
            f"Power was recorded for only {format_si(covered_s, 's', 3)} of the run's "
            f"{format_si(duration_s, 's', 3)}."
        )
    span_s = (span_start_s, span_end_s)
    is_partial = covered_s > 0 and span_s != mapping.extent_s
    return (span_s if is_partial else None), notes
