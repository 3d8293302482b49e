"""A growing one-dimensional array inside a run file, read without HDF5 and so without its global lock."""

import mmap
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np

from powermemo_gui.core.arrays import Array, Ints


@dataclass(eq=False)
class StoredArray:
    """Segment k holds the rows from `starts[k]` to `starts[k + 1]`, at byte `offsets[k]` of the file."""

    file: BinaryIO
    dtype: np.dtype[Any]
    row_count: int = 0
    counter_offset: int = 0
    offsets: list[int] = field(default_factory=list)
    starts: list[int] = field(default_factory=lambda: [0])

    @property
    def capacity(self) -> int:
        return self.starts[-1]

    def locate_rows(self, low: int, high: int) -> list[tuple[int, int, int]]:
        """Return (byte offset, first row, row count) in each segment of the rows from `low` to `high`."""
        parts = []
        while low < high:
            segment = bisect_right(self.starts, low) - 1
            count = min(high, self.starts[segment + 1]) - low
            parts.append(
                (self.offsets[segment] + (low - self.starts[segment]) * self.dtype.itemsize, low, count)
            )
            low += count
        return parts

    def read(self, low: int = 0, high: int | None = None) -> Array:
        """Return read-only rows.

        They are memory-mapped, so only accessed pages use memory, until released.
        """
        high = self.row_count if high is None else min(high, self.row_count)
        views = [self._map_rows(offset, count) for offset, _, count in self.locate_rows(low, high)]
        if len(views) == 1:
            return views[0]
        # Joined as bytes: numpy copies records field by field, ten times slower.
        joined = np.concatenate([np.empty(0, np.uint8), *(view.view(np.uint8) for view in views)])
        joined.flags.writeable = False
        return joined.view(self.dtype)

    def take(self, rows: Ints) -> Array:
        """Return the values at the ascending `rows`."""
        values = np.empty(len(rows), self.dtype)
        for offset, first, count in self.locate_rows(int(rows[0]), int(rows[-1]) + 1):
            low, high = np.searchsorted(rows, (first, first + count))
            if low < high:
                values[low:high] = self._map_rows(offset, count)[rows[low:high] - first]
        return values

    def count_up_to(self, values: Array) -> Ints:
        """Return how many rows of this ascending array are at most each of the ascending `values`."""
        counts = np.zeros(len(values), np.int64)
        for offset, _, count in self.locate_rows(0, self.row_count):
            segment = self._map_rows(offset, count)
            low, high = np.searchsorted(values, (segment[0], segment[-1]))
            counts[low:high] += np.searchsorted(segment, values[low:high], side="right")
            counts[high:] += count
        return counts

    def _map_rows(self, offset: int, count: int) -> Array:
        padding = offset % mmap.ALLOCATIONGRANULARITY
        length = padding + count * self.dtype.itemsize
        mapped = mmap.mmap(self.file.fileno(), length, access=mmap.ACCESS_READ, offset=offset - padding)
        return np.frombuffer(mapped, self.dtype, count, padding)
