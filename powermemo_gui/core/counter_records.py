"""Performance counters as records. docs/run-file.md describes the same for readers."""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum

import numpy as np

from powermemo_gui.core.arrays import Array, Ints

NO_SET = -1
UNKNOWN_TASK = -2
OUTSIDE_CORES = -1

# Each requested event has a row with `NO_SET`. A set's other rows give its events, in order.
EVENT = np.dtype([("name", "<i4"), ("set", "<i4")])
# One reading of an event set over an interval. The set was counting for the fraction `on` of it, and its
# `counts` follow those of the previous reading. A reading that ends in a context switch names the outgoing
# `task`; a `mixed` one may span other tasks.
COUNTER_READING = np.dtype(
    [
        ("start_ns", "<i8"),
        ("end_ns", "<i8"),
        ("on", "<f4"),
        ("cpu", "<i2"),
        ("mixed", "<i2"),
        ("set", "<i4"),
        ("task", "<i4"),
    ]
)
COUNT = np.dtype("<i8")
# The intervals that the user requested. There is none while a marker pauses the counters.
PERIOD = np.dtype([("start_ns", "<i8"), ("end_ns", "<i8")])
GAUGE = np.dtype([("time_ns", "<i8"), ("value", "<f8"), ("kind", "<i4"), ("name", "<i4")])


class GaugeKind(IntEnum):
    """In °C, Hz and V. A frequency's name is its list of CPUs."""

    TEMPERATURE = 0
    FREQUENCY = 1
    VOLTAGE = 2


def group_counts_by_set(
    sets: Mapping[int, Sequence[str]], readings: Array, counts: Array
) -> Iterator[tuple[Ints, list[tuple[str, Array]]]]:
    """Yield, for each event set that was read, its row indexes in `readings` and each event's counts.

    `sets` maps a set index to its event names, in order.
    """
    set_indexes = readings["set"]
    if not len(set_indexes):
        return
    sizes = np.array([len(sets.get(set_index, ())) for set_index in range(set_indexes.max() + 1)])[
        set_indexes
    ]
    count_offsets = np.cumsum(sizes) - sizes
    order = np.argsort(set_indexes, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(set_indexes[order])) + 1):
        names = sets.get(int(set_indexes[rows[0]]), ())
        yield (
            rows,
            [(name, counts[count_offsets[rows] + event_index]) for event_index, name in enumerate(names)],
        )
