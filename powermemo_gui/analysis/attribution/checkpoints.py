"""Totals per owner for any range, from stored totals of chunks of the run and its two ends computed anew."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from powermemo_gui.analysis.activity.schedule import IDLE
from powermemo_gui.analysis.attribution.accounts import Account
from powermemo_gui.analysis.attribution.events import CpuEvents, EventWindow
from powermemo_gui.analysis.attribution.shares import ENERGY, FIELD_COUNT, add_shares
from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.time_range import TimeRange

CHUNK_PIECES = 1 << 15
_MAX_THREADS = 8

GetOrCompute = Callable[[Callable[[], Sequence[Array]]], Sequence[Array]]


class Chunks:
    """The run's time on the meter, divided into ranges with about equally many events."""

    def __init__(self, events: CpuEvents, accounts: Sequence[Account], extent_s: tuple[float, float]) -> None:
        self.events = events
        self._accounts = accounts
        # Longer chunks for more owners keep the checkpoints smaller than the schedule.
        chunk_size = max(CHUNK_PIECES, 4 * events.schedule.owner_count)
        self.edges_s = np.unique(np.r_[events.time_s[::chunk_size], np.inf].clip(*extent_s))

    def __len__(self) -> int:
        return len(self.edges_s) - 1

    def get_range(self, index: int) -> TimeRange:
        return TimeRange(float(self.edges_s[index]), float(self.edges_s[index + 1]))

    def find_overlaps(self, span: TimeRange) -> Iterator[tuple[int, TimeRange]]:
        """Yield the index of each chunk that `span` overlaps, and that overlap."""
        overlaps = (self.edges_s[:-1] < span.end_s) & (self.edges_s[1:] > span.start_s)
        for index in np.flatnonzero(overlaps).tolist():
            chunk = self.get_range(index)
            yield index, TimeRange(max(chunk.start_s, span.start_s), min(chunk.end_s, span.end_s))

    def get_window(self, chunk: TimeRange) -> EventWindow:
        """Return the events that can affect what any account's meter read in `chunk`."""
        ranges = [account.get_activity_range(chunk) for account in self._accounts]
        return self.events.get_window(
            min(activity.start_s for activity in ranges), max(activity.end_s for activity in ranges)
        )


class EnergyCheckpoints:
    """Totals are indexed [account, owner, field]. `get_or_compute` may store those of the chunks."""

    def __init__(
        self, chunks: Chunks, accounts: Sequence[Account], progress: Progress, get_or_compute: GetOrCompute
    ) -> None:
        self._chunks = chunks
        self._accounts = accounts
        self._shape = len(accounts), chunks.events.schedule.owner_count, FIELD_COUNT
        (self._checkpoints,) = get_or_compute(lambda: [self._compute_checkpoints(progress)])

    def get_totals(self, span: TimeRange) -> Floats:
        totals = np.zeros(self._shape)
        for index, overlap in self._chunks.find_overlaps(span):
            chunk = self._chunks.get_range(index)
            totals += self._checkpoints[index] if overlap == chunk else self._compute_totals(chunk, overlap)
        totals[:, IDLE, ENERGY] += [account.compute_remainder_j(span) for account in self._accounts]
        return totals

    def _compute_checkpoints(self, progress: Progress) -> Floats:
        ranges = [self._chunks.get_range(index) for index in range(len(self._chunks))]
        checkpoints = np.empty((len(ranges), *self._shape))
        pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS))
        try:
            for index, totals in enumerate(pool.map(self._compute_totals, ranges, ranges)):
                checkpoints[index] = totals
                progress("Attributing energy", (index + 1) / len(ranges))
        finally:
            pool.shutdown(cancel_futures=True)
        return checkpoints

    def _compute_totals(self, chunk: TimeRange, span: TimeRange) -> Floats:
        window = self._chunks.get_window(chunk)
        totals = np.zeros(self._shape)
        for account, account_totals in zip(self._accounts, totals, strict=True):
            power = account.compute_power(window)
            add_shares(
                window, window.owner, power, account.assign_energy(window, power, chunk, span), account_totals
            )
        return totals


class SparseCheckpoints:
    """Sums over any range for many items, such as wake-ups, of which each chunk touches only a few.

    `compute(chunk, span)` returns the indexes of items, and amounts for them indexed [quantity, entry].
    """

    def __init__(
        self,
        chunks: Chunks,
        shape: tuple[int, int],
        compute: Callable[[TimeRange, TimeRange], tuple[Ints, Floats]],
    ) -> None:
        self._chunks = chunks
        self._shape = shape
        self._compute = compute
        self._checkpoints: dict[int, tuple[Ints, Floats]] = {}

    def get_sums(self, span: TimeRange, progress: Progress, label: str) -> Floats:
        """Return the amounts in `span`, indexed [quantity, item]. `label` names the work for `progress`."""
        sums = np.zeros(self._shape)
        for index, overlap in self._chunks.find_overlaps(span):
            is_complete = overlap == self._chunks.get_range(index)
            if is_complete and index in self._checkpoints:
                items, amounts = self._checkpoints[index]
            else:
                progress(label, (overlap.start_s - span.start_s) / span.length_s)
                items, amounts = self._sum_entries(*self._compute(self._chunks.get_range(index), overlap))
                if is_complete:
                    self._checkpoints[index] = items, amounts
            sums[:, items] += amounts
        return sums

    @staticmethod
    def _sum_entries(items: Ints, amounts: Floats) -> tuple[Ints, Floats]:
        distinct, position = np.unique(items, return_inverse=True)
        return distinct, np.array([np.bincount(position, row, len(distinct)) for row in amounts])
