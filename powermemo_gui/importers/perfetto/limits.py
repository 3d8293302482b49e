"""Range checks for the values in a trace. Compiled loops index with them unchecked."""

from powermemo_gui.core.arrays import Ints
from powermemo_gui.core.records import MAX_CPUS
from powermemo_gui.importers.perfetto.wire import DecodeError

# Twice the kernel's PID_MAX_LIMIT, which leaves room for the pseudo threads of an exported run.
MAX_TID = 2**23 - 1
MAX_TIME_NS = 2**61
MAX_DURATION_DAYS = 366


def check_range(description: str, values: Ints, maximum: int) -> Ints:
    """Return `values`. Raise `DecodeError` unless all are from 0 to `maximum`."""
    for value in (values.min(initial=0), values.max(initial=0)):
        if not 0 <= value <= maximum:
            raise DecodeError(f"it has the {description} {value}; the valid range is 0 to {maximum}")
    return values


def check_cpus(cpu: Ints) -> Ints:
    return check_range("CPU number", cpu, MAX_CPUS - 1)


def check_tids(tid: Ints) -> Ints:
    return check_range("thread id", tid, MAX_TID)


def check_times(time_ns: Ints) -> Ints:
    return check_range("timestamp", time_ns, MAX_TIME_NS)


def check_duration(first_ns: int, last_ns: int) -> None:
    duration_days = (last_ns - first_ns) / 86_400e9
    if duration_days > MAX_DURATION_DAYS:
        raise DecodeError(f"its timestamps span {duration_days:,.0f} days; the limit is {MAX_DURATION_DAYS}")
