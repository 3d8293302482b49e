"""Where a stream's rows lie in time. Times are seconds since the stream's origin, on its own clock.

A *position* is a fractional row: 2.25 is a quarter of the way through the hold of row 2. It stands
still during a gap, so a gap holds no energy and no measured time.
"""

from dataclasses import dataclass

import numpy as np

from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.runfile.stored import StoredArray


@dataclass(frozen=True)
class UniformTimebase:
    """Rows at a constant rate, except for the missing samples listed in `gaps`."""

    rate_hz: float
    gaps: StoredArray

    def find_positions(self, time_s: Floats, rows: int) -> Floats:
        """Return the fractional row at each of `time_s`, given the stream's row count `rows`."""
        ticks = time_s * self.rate_hz
        if self.gaps.row_count:
            gaps = self.gaps.read()
            resumed = gaps["row"] + np.cumsum(gaps["missing"])
            gaps_before = np.searchsorted(resumed, ticks, side="right")
            skipped = np.r_[0, np.cumsum(gaps["missing"])][gaps_before]
            ticks = np.minimum(ticks - skipped, np.r_[gaps["row"], rows][gaps_before])
        return np.clip(ticks, 0, rows, out=ticks)

    def get_bounds_s(self, rows: Ints) -> tuple[Floats, Floats]:
        """Return the start and end time of each of the ascending `rows`."""
        ticks = self._to_sample_indexes(rows)
        return ticks / self.rate_hz, (ticks + 1) / self.rate_hz

    def get_starts_s(self, rows: Ints) -> Floats:
        return self._to_sample_indexes(rows) / self.rate_hz

    def _to_sample_indexes(self, rows: Ints) -> Array:
        if not self.gaps.row_count:
            return rows
        gaps = self.gaps.read()
        return rows + np.r_[0, np.cumsum(gaps["missing"])][np.searchsorted(gaps["row"], rows, side="right")]

    def get_holds_s(self, low: int, high: int) -> Floats:
        return np.full(high - low, 1 / self.rate_hz)


@dataclass(frozen=True)
class TimestampedTimebase:
    """With no `hold_s` every row holds until the next, as the steps of a counter do."""

    time_s: StoredArray
    hold_s: StoredArray | None

    def find_positions(self, time_s: Floats, rows: int) -> Floats:
        if not rows:
            return np.zeros(len(time_s))
        row = np.clip(self.time_s.count_up_to(time_s) - 1, 0, rows - 1)
        start_s, hold_s = self._read_starts_and_holds(row)
        return np.add(row, np.clip((time_s - start_s) / hold_s, 0, 1))

    def get_bounds_s(self, rows: Ints) -> tuple[Floats, Floats]:
        start_s, hold_s = self._read_starts_and_holds(rows)
        return start_s, start_s + hold_s

    def get_starts_s(self, rows: Ints) -> Floats:
        return self.time_s.take(rows)

    def get_holds_s(self, low: int, high: int) -> Floats:
        return (
            np.diff(self.time_s.read(low, high + 1)) if self.hold_s is None else self.hold_s.read(low, high)
        )

    def _read_starts_and_holds(self, rows: Ints) -> tuple[Floats, Floats]:
        start_s = self.time_s.take(rows)
        if self.hold_s is None:
            return start_s, self.time_s.take(rows + 1) - start_s
        return start_s, self.hold_s.take(rows)
