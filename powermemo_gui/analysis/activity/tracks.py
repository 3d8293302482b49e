"""A step function of time, such as the owner of a CPU, with queries that take logarithmic time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from powermemo_gui.core.arrays import Array, Floats, Ints

NO_VALUE = -1


@dataclass(frozen=True, eq=False)
class Track:
    """Entry i has `value[i]` from `time_s[i]` to `time_s[i + 1]`. The track is busy where that is >= 0."""

    # The first and last times are infinite.
    time_s: Floats
    value: Ints
    # The total busy time before each entry.
    cumulative_busy_s: Floats

    @classmethod
    def from_changes(cls, time_s: Floats, value: Ints, before: int = NO_VALUE) -> Track:
        """Return the track that starts as `before` and takes each `value` at its `time_s`.

        The last value must be negative.
        """
        cumulative_busy_s = np.zeros(len(time_s) + 1)
        np.cumsum(np.diff(time_s) * (value[:-1] >= 0), out=cumulative_busy_s[2:])
        return cls(np.r_[-np.inf, time_s, np.inf], np.r_[np.int32(before), value], cumulative_busy_s)

    @classmethod
    def from_spans(cls, start_s: Floats, end_s: Floats, value: Ints) -> Track:
        """Return the track that is busy during the given spans, which must ascend and not overlap."""
        time_s = np.maximum.accumulate(np.column_stack([start_s, end_s]).ravel())
        values = np.column_stack([value, np.full_like(value, NO_VALUE)]).ravel()
        return cls.from_changes(time_s, values)

    def find_entries(self, time_s: Floats) -> Ints:
        """Return the index of the entry that contains each time."""
        return self.time_s.searchsorted(time_s, "right") - 1

    def get_values_at(self, time_s: Floats) -> Ints:
        """Return the value at each time."""
        return self.value[self.find_entries(time_s)]

    def get_spans(self, mask: Array) -> tuple[Floats, Floats, Ints]:
        """Return the start, end and value of each entry for which `mask` is True."""
        entries = np.flatnonzero(mask)
        return self.time_s[entries], self.time_s[entries + 1], self.value[entries]

    def select_values(self, is_selected: Array) -> Track:
        """Return a track that is busy only where `is_selected[value]` is True."""
        mask = np.r_[is_selected, False][np.maximum(self.value, NO_VALUE)]
        return Track.from_spans(*self.get_spans(mask))

    def get_entries_between(self, start_s: float, end_s: float) -> tuple[Floats, Ints]:
        """Return views of the edges and values of the entries that overlap the range."""
        first, last = self.find_entries(np.array([start_s, end_s]))
        return self.time_s[first : last + 2], self.value[first : last + 1]

    def compute_bin_occupancy(self, edges_s: Floats) -> tuple[Floats, Ints]:
        """Return each bin's busy time, and the value halfway through that busy time."""
        entries = self.find_entries(edges_s)
        partial_s = np.where(self.value[entries] >= 0, edges_s - self.time_s[entries], 0)
        cumulative_s = self.cumulative_busy_s[entries] + partial_s
        middle_entries = (
            self.cumulative_busy_s.searchsorted((cumulative_s[:-1] + cumulative_s[1:]) / 2, "right") - 1
        )
        return np.diff(cumulative_s), self.value[middle_entries]
