"""The power signals found in a trace, on the trace's own clock."""

from dataclasses import dataclass

import numpy as np

from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.streams import Block, Channel, Rail, Source, Stream
from powermemo_gui.importers.ftrace import reader as ftrace
from powermemo_gui.importers.perfetto.limits import check_duration
from powermemo_gui.importers.perfetto.wire import DecodeError

MAX_RAILS = 256
MAX_READINGS = 20_000_000


@dataclass(frozen=True, eq=False)
class TraceMeter:
    """One stream with all its samples, and the rails that are computed from it."""

    stream: Stream
    block: Block
    rails: list[Rail]

    def get_end_ns(self) -> int:
        """Return when the last sample stops holding. A cumulative channel ends at its last reading."""
        assert self.block.time_s is not None and self.block.hold_s is not None
        hold_s = 0 if self.stream.channels[0].cumulative else self.block.hold_s[-1]
        return self.stream.origin_ns + round((self.block.time_s[-1] + hold_s) * 1e9)


class ReadingStore:
    """Rows of integers by key, such as a rail's name. The first column is a time in ns."""

    def __init__(self) -> None:
        self._parts: dict[str, list[Ints]] = {}
        self._row_count = 0

    def add_rows(self, key: str, rows: Ints) -> None:
        """Store `rows` under `key`. Raise `DecodeError` past `MAX_RAILS` keys or `MAX_READINGS` rows."""
        self._parts.setdefault(key, []).append(rows)
        self._row_count += len(rows)
        check_rail_count(len(self._parts))
        if self._row_count > MAX_READINGS:
            raise DecodeError(f"its power readings exceed the limit of {MAX_READINGS:,}")

    def get_keys(self) -> list[str]:
        return list(self._parts)

    def get_rows(self, key: str) -> Ints:
        """Return the rows of `key` in order of time. Of those with one time, only the last remains."""
        rows = np.concatenate(self._parts[key])[::-1]
        time_ns, indexes = np.unique(rows[:, 0], return_index=True)
        check_duration(int(time_ns[0]), int(time_ns[-1]))
        return rows[indexes]


def check_rail_count(rail_count: int) -> None:
    if rail_count > MAX_RAILS:
        raise DecodeError(f"it has over {MAX_RAILS} rails, which is the limit")


def build_stream(
    name: str,
    time_ns: Ints,
    columns: dict[Channel, Array],
    hold_s: Floats | None,
    source: Source = "measured",
) -> tuple[Stream, Block]:
    """Return a stream and its samples, at two or more ascending times.

    With no `hold_s`, a sample holds until the next, and the last for the median step.
    """
    time_s = (time_ns - time_ns[0]) / 1e9
    steps_s = np.diff(time_s)
    step_s = float(np.median(steps_s))
    stream = Stream(name, ftrace.CLOCK, source, tuple(columns), step_s=step_s, origin_ns=int(time_ns[0]))
    return stream, Block(
        list(columns.values()), 0, time_s, np.r_[steps_s, step_s] if hold_s is None else hold_s
    )
