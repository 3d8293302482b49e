"""Range checks of the indexes in activity records. Compiled loops use them without bounds checks."""

from pathlib import Path
from types import EllipsisType

import numpy as np

from powermemo_gui.core.arrays import Array
from powermemo_gui.core.counter_records import NO_SET, OUTSIDE_CORES, UNKNOWN_TASK, GaugeKind
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.records import MAX_CPUS, Activity, PowerKind, SpanKind
from powermemo_gui.core.stack_records import SiteKind

_CHUNK_ROWS = 1 << 15  # small enough to stay in the CPU cache across three passes


def make_damage_error(path: Path, problem: object) -> InputError:
    """Return the InputError for a run file that has `problem`."""
    return InputError(f"{path.name} is damaged or incomplete ({problem}). If it is a copy, copy it again.")


def check_activity(path: Path, log: Activity) -> None:
    """Raise InputError if a record in `log` refers to a task, name, CPU or stack that does not exist."""
    task_count = int(log.tasks["task"].max(initial=-1)) + 1
    name_count = len(log.names)
    ranges: list[tuple[Array, str | EllipsisType, int, int]] = [
        (log.tasks, "task", 0, len(log.tasks)),
        (log.tasks, "process", 0, task_count),
        (log.tasks, "parent", -1, task_count),
        (log.markers, "task", 0, task_count),
        (log.markers, "name", -1, name_count),
        (log.sockets, "task", -1, task_count),
        *((log.inherited, field, 0, task_count) for field in ("task", "origin")),
        *((array, "name", 0, name_count) for array in (log.tasks, log.inherited, log.intervals, log.labels)),
        *((array, "name", 0, name_count) for array in (log.events, log.gauges, log.symbols)),
        (log.events, "set", NO_SET, len(log.events)),
        (log.stretches, "set", 0, int(log.events["set"].max(initial=-1)) + 1),
        (log.stretches, "cpu", OUTSIDE_CORES, MAX_CPUS),
        (log.stretches, "task", UNKNOWN_TASK, task_count),
        (log.gauges, "kind", 0, len(GaugeKind)),
        (log.sites, "module", 0, name_count),
        (log.sites, "kind", 0, len(SiteKind)),
        (log.symbols, "site", 0, len(log.sites)),
        (log.stack_sites, ..., 0, len(log.sites)),
        (log.stack_depths, ..., 0, len(log.stack_sites) + 1),
        (log.samples, "task", 0, task_count),
        (log.samples, "stack", 0, len(log.stack_depths)),
        (log.spans, "kind", 0, len(SpanKind)),
        (log.spans, "cpu", -1, MAX_CPUS),
        (log.power, "kind", 0, len(PowerKind)),
        (log.power, "cpu", 0, MAX_CPUS),
    ]
    if not 0 <= log.boot.cpus <= MAX_CPUS:
        raise make_damage_error(path, f"it has {log.boot.cpus} CPUs; the limit is {MAX_CPUS}")
    for records, field, low, high in ranges:
        if not _is_in_range(records, field, low, high):
            label = "stack" if field is ... else field
            raise make_damage_error(path, f"an activity record's {label} is outside {low} to {high - 1}")
    sizes = np.bincount(log.events["set"] + 1, minlength=1)[1:]
    if log.stack_depths.sum() > len(log.stack_sites) or sizes[log.stretches["set"]].sum() > len(log.counts):
        raise make_damage_error(path, "some of its stacks or counts are missing")
    check_switches(path, log.switches, log)


def check_switches(path: Path, switches: Array, log: Activity) -> None:
    """Raise InputError if one of `switches` refers to a task or CPU that `log` does not have."""
    task_count = int(log.tasks["task"].max(initial=-1)) + 1
    ranges = ("cpu", 0, log.boot.cpus), ("prev", -1, task_count), ("next", -1, task_count)
    for start in range(0, len(switches), _CHUNK_ROWS):
        chunk = switches[start : start + _CHUNK_ROWS]
        for field, low, high in ranges:
            if not _is_in_range(chunk, field, low, high):
                raise make_damage_error(path, f"a context switch's {field} is outside {low} to {high - 1}")


def _is_in_range(records: Array, field: str | EllipsisType, low: int, high: int) -> bool:
    return not len(records) or bool(low <= records[field].min() and records[field].max() < high)
