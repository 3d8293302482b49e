"""Each thread's energy, spread over its stack samples. docs/profiles.md describes the method."""

import numpy as np

from powermemo_gui.analysis.activity.log import ActivityLog
from powermemo_gui.analysis.activity.schedule import FIRST_TASK
from powermemo_gui.analysis.attribution.checkpoints import SparseCheckpoints
from powermemo_gui.analysis.attribution.shares import ENERGY, EXPOSURE
from powermemo_gui.analysis.attribution.slices import compute_event_totals
from powermemo_gui.analysis.attribution.split import Attribution, get_min_exposure_s
from powermemo_gui.analysis.profiles.samples import StackSamples
from powermemo_gui.core.arrays import Floats, Ints, sum_by_group
from powermemo_gui.core.progress import Progress, ignore_progress
from powermemo_gui.core.time_range import TimeRange

# No sample stands for a segment of more than this many periods, and one more for each CPU.
_MAX_PERIODS = 8


class StackEnergy:
    """A thread's n samples cut its life into n + 1 *segments*, each shared by the samples at its ends.

    The weights are joules, or with no meter seconds of CPU time.
    """

    def __init__(
        self,
        log: ActivityLog,
        samples: StackSamples,
        attribution: Attribution,
        extent: TimeRange,
        progress: Progress,
    ) -> None:
        self._samples = samples
        self._attribution = attribution
        self.unit = "J" if attribution.layers else "s"
        self._task_count = len(log.tid)
        sample_count = len(samples.task)
        by_task = np.argsort(samples.task, kind="stable")
        self._keys = samples.task[by_task] * np.int64(sample_count + 1) + by_task
        segment_counts = np.bincount(samples.task, minlength=self._task_count) + 1
        self._task = np.repeat(np.arange(self._task_count), segment_counts)
        # The sample at each segment's start and end; `sample_count` stands for none.
        self._first, self._last = np.full((2, len(self._task)), sample_count)
        ends = np.arange(sample_count) + samples.task[by_task]
        self._last[ends] = self._first[ends + 1] = by_task

        # The CPU on which each sample was taken, or -1 if its thread had none.
        self._cpu = np.full(sample_count, -1, np.int32)
        task_of = np.r_[attribution.schedule.task_of_owner, -1]
        for cpu, lane in enumerate(attribution.schedule.lanes):
            self._cpu[task_of[lane.get_values_at(samples.time_s).clip(-1)] == samples.task] = cpu
        self._checkpoints = SparseCheckpoints(attribution.chunks, (3, len(self._task)), self._measure_chunk)
        time_s = self._checkpoints.get_sums(extent, progress, "Weighing stacks")[0]

        sides = (self._first < sample_count).astype(int) + (self._last < sample_count)
        between_s = time_s[(sides == 2) & (time_s > 0)]
        period_s = float(np.median(between_s)) if len(between_s) else np.inf
        is_silent = time_s > (_MAX_PERIODS + attribution.schedule.cpu_count) * period_s
        self._sample_share = np.where(sides > 0, 1 / sides.clip(1), 0.0)
        self._sample_share[is_silent] = period_s / 2 / time_s[is_silent]
        self._unsampled_share = np.where(is_silent | (sides == 0), 1 - sides * self._sample_share, 0)

    def compute_weights(self, span: TimeRange) -> tuple[Floats, Floats]:
        """Return the weight in `span` of each sample, and of what each task did with no sample near."""
        time_s, energy_j, exposure_s = self._checkpoints.get_sums(span, ignore_progress, "")
        present = np.flatnonzero((time_s > 0) | (exposure_s > 1e-3 * get_min_exposure_s(span)))
        weight = (energy_j if self.unit == "J" else time_s)[present]
        share = weight * self._sample_share[present]
        slot_count = len(self._samples.task) + 1
        sampled = sum_by_group(self._first[present], share, slot_count) + sum_by_group(
            self._last[present], share, slot_count
        )
        unsampled = sum_by_group(
            self._task[present], weight * self._unsampled_share[present], self._task_count
        )
        return sampled[:-1], unsampled

    def _measure_chunk(self, chunk: TimeRange, span: TimeRange) -> tuple[Ints, Floats]:
        """Return each slice's segment, and its CPU time, energy and exposure in `span`."""
        sample_s = self._samples.time_s
        window = self._attribution.chunks.get_window(chunk)
        nearby = np.arange(*sample_s.searchsorted(window.cuts_s[[0, -1]]))
        nearby = nearby[self._cpu[nearby] >= 0]
        window = window.split_at(sample_s[nearby], self._cpu[nearby])
        running = np.flatnonzero(window.owner >= FIRST_TASK)
        totals = compute_event_totals(self._attribution.accounts, window, chunk, span)[running]
        cuts_s = window.cuts_s.clip(span.start_s, span.end_s)
        time_s = cuts_s[window.next_event[running]] - cuts_s[running]
        task = self._attribution.schedule.task_of_owner[window.owner[running] - FIRST_TASK]
        passed_count = sample_s.searchsorted(window.cuts_s[running], "right")
        segment = self._keys.searchsorted(task * np.int64(len(sample_s) + 1) + passed_count) + task
        return segment, np.array([time_s, totals[:, ENERGY], totals[:, EXPOSURE]])
