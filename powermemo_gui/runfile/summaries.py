"""Minimum, maximum, integral and measured time per bin, at several levels. Only full bins are stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from powermemo_gui.core.arrays import Floats
from powermemo_gui.runfile.reduction import merge_totals
from powermemo_gui.runfile.stored import StoredArray

LEVELS = 5
FAN_OUT = 32


@dataclass(frozen=True)
class Summaries:
    """A bin of level 0 covers `BIN_ROWS` rows, and one of each further level `FAN_OUT` bins below."""

    levels: Sequence[StoredArray]
    _cache: dict[int, Floats] = field(default_factory=dict)

    def get_level(self, level: int) -> Floats:
        """Return all bins of `level`, cached for plots. Level 0 takes 31 MB for a billion samples."""
        if level not in self._cache or len(self._cache[level]) != self.levels[level].row_count:
            self._cache[level] = self.read_bins(level, 0, self.levels[level].row_count)
        return self._cache[level]

    def read_bins(self, level: int, low: int, high: int) -> Floats:
        """Return the bins from `low` to `high` of `level`, with shape (bins, 4)."""
        return self.levels[level].read(low, high).view(np.float64).reshape(-1, 4)

    def merge_bins(self, low: int, high: int, level: int = 0) -> Floats:
        """Return the bins from `low` to `high` merged into one, reading the coarsest levels that fit."""
        above_low = -(-low // FAN_OUT)
        above_high = min(high // FAN_OUT, self.levels[level + 1].row_count) if level + 1 < LEVELS else 0
        if above_low >= above_high:
            return merge_totals(self.read_bins(level, low, high))
        head = self.read_bins(level, low, above_low * FAN_OUT)
        tail = self.read_bins(level, above_high * FAN_OUT, high)
        return merge_totals(np.vstack([head, self.merge_bins(above_low, above_high, level + 1), tail]))

    def compute_pending_bins(self, level: int) -> Floats:
        """Return the bins of `level` (above 0) that the level below has completed but that are not yet
        stored.
        """
        low = self.levels[level].row_count
        high = self.levels[level - 1].row_count // FAN_OUT
        if low >= high:
            return np.empty((0, 4))
        return merge_totals(self.read_bins(level - 1, low * FAN_OUT, high * FAN_OUT).reshape(-1, FAN_OUT, 4))
