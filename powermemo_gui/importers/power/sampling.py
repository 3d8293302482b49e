"""When each sample of a table starts to hold, and for how long."""

from collections.abc import Iterator

import numpy as np

from powermemo_gui.core.arrays import Floats, Ints
from powermemo_gui.importers.power.spool import WINDOW_ROWS, Spool

_GAP_IN_STEPS = 5
_MEDIAN_WINDOW_COUNT = 200
_MEDIAN_WINDOW_ROWS = 5000


class HoldTimes:
    """For stamps of which at least two differ.

    Repeated stamps are spread evenly up to the next distinct one. The samples before a gap, and the
    last ones, hold for one median step each. A counter loses nothing in a long step, so it has no gaps.
    """

    def __init__(self, spool: Spool, max_gap_s: float | None) -> None:
        self._spool = spool
        self._max_gap_s = max_gap_s
        self.gap_count = 0
        self.step_s = abs(spool.step_s)
        if not spool.is_uniform:  # the median of a long file is estimated from evenly spaced windows
            first_rows = np.linspace(0, spool.rows, _MEDIAN_WINDOW_COUNT, endpoint=False, dtype=int).tolist()
            is_long = spool.rows > _MEDIAN_WINDOW_COUNT * _MEDIAN_WINDOW_ROWS
            parts = (
                (next(self._group_timestamps(low, _MEDIAN_WINDOW_ROWS)) for low in first_rows)
                if is_long
                else self._group_timestamps()
            )
            steps_s = [
                np.repeat(distances_s / repeats, repeats * np.isfinite(distances_s))
                for *_, repeats, distances_s in parts
            ]
            self.step_s = float(np.median(np.concatenate(steps_s)))

    def iterate_windows(self, cumulative: bool) -> Iterator[tuple[int, Floats, Floats]]:
        """Yield (first row, times, hold times) for each window. `gap_count` counts the gaps so far."""
        self.gap_count = 0
        tolerance = 1 + 1e-9  # a step of exactly the limit is no gap, however its stamps round
        for low, timestamps_s, repeats, distances_s in self._group_timestamps():
            steps_s = distances_s / repeats if len(repeats) < len(timestamps_s) else distances_s
            gap_indexes = np.flatnonzero(
                steps_s > _GAP_IN_STEPS * self.step_s * tolerance
                if self._max_gap_s is None
                else distances_s > self._max_gap_s * tolerance
            )
            self.gap_count += int(np.count_nonzero(np.isfinite(steps_s[gap_indexes])))
            hold_s = steps_s.copy() if len(repeats) < len(timestamps_s) else steps_s
            hold_s[gap_indexes] = np.minimum(self.step_s, steps_s[gap_indexes])
            if len(repeats) < len(timestamps_s):
                spacing_s = np.where(cumulative & np.isfinite(steps_s), steps_s, hold_s)
                index_in_group = np.arange(len(timestamps_s)) - np.repeat(
                    np.cumsum(repeats) - repeats, repeats
                )
                timestamps_s = timestamps_s + np.repeat(spacing_s, repeats) * index_in_group
                hold_s = np.repeat(hold_s, repeats)
            yield low, timestamps_s, hold_s

    def _group_timestamps(
        self, low: int = 0, size: int = WINDOW_ROWS
    ) -> Iterator[tuple[int, Floats, Ints, Floats]]:
        """Yield windows of complete groups of equal timestamps.

        Each is (first row, timestamps, size of each group, distance from each group to the next).
        """
        while low < self._spool.rows:
            timestamps_s = self._spool.read_time_s(low, low + size)
            if low + size >= self._spool.rows:
                timestamps_s = np.r_[timestamps_s, np.inf]
            distances_s = np.diff(timestamps_s)
            if distances_s.all():
                rows = len(distances_s)
                repeats = np.broadcast_to(1, rows)
            else:
                first_rows = np.flatnonzero(np.r_[True, distances_s > 0])
                rows = int(first_rows[-1])
                repeats = np.diff(first_rows)
                distances_s = np.diff(timestamps_s[first_rows])
            if rows:
                yield low, timestamps_s[:rows], repeats, distances_s
            low = low + rows
            size = WINDOW_ROWS if rows else 2 * size
