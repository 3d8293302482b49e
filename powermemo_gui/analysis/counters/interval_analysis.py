"""The counting intervals in a range of a run, as arrays for the tables, the lanes and the scatter plots."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from powermemo_gui.analysis.activity.task_filter import TaskFilter
from powermemo_gui.analysis.context import AnalysisContext
from powermemo_gui.analysis.counters.budgets import resolve_budgets
from powermemo_gui.analysis.counters.gauges import GaugeColumns
from powermemo_gui.analysis.counters.metrics import ColumnSeries, CounterMetrics
from powermemo_gui.analysis.counters.readings import EventCounts
from powermemo_gui.analysis.counters.settings import read_counter_setup
from powermemo_gui.analysis.waveform.rails import (
    get_min_resolved_duration_s,
    integrate_outer_rails,
    merge_clipped_spans,
)
from powermemo_gui.core.arrays import Array, Floats, Ints, divide_or_nan, sum_by_group
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.spans import compute_overlap_s
from powermemo_gui.core.time_range import TimeRange
from powermemo_gui.counters.bandwidth import Preset

# No clock map is precise enough to separate a range's end from an interval's that is this near.
_EPSILON_S = 1e-6
NO_PROCESS_COUNTS_MESSAGE = (
    "This run cannot tell whose its counts are. That takes a scheduler log, and counts by CPU."
)
NO_ESTIMATE_MESSAGE = (
    "This run did not count the events of any preset, so its cores' memory traffic is not known. Record it "
    "with the counters 'bandwidth', or choose a preset for the events that it has."
)


@dataclass(frozen=True)
class CounterOptions:
    """`task_filter` or `cpu` restricts the intervals' counts. With `grouping` tree, descendants count too."""

    formulas: tuple[str, ...] = ()
    preset: str = ""
    budgets: tuple[str, ...] = ()
    cpu: int | None = None
    task_filter: TaskFilter = TaskFilter()  # noqa: RUF009 - it is frozen
    grouping: str = "processes"


class BandwidthUsage(NamedTuple):
    """One entry for each interval and process that ran in it. A process is its leading task."""

    interval: Ints
    process: Ints
    bytes_per_s: Floats
    # The process's budget in bytes per second, or NaN.
    budget_bytes_per_s: Floats

    @property
    def is_over_budget(self) -> Array:
        """True where the budget was exceeded."""
        return self.bytes_per_s > self.budget_bytes_per_s


class IntervalAnalysis:
    """The intervals that overlap `span`. `start_s` and `end_s` are clipped to it.

    The constructor raises InputError for options that are malformed or do not suit the run.
    """

    def __init__(
        self, context: AnalysisContext, span: TimeRange, rail: str | None, options: CounterOptions
    ) -> None:
        self.context = context
        self.span = span
        self.options = options
        self.layers = context.get_layers(rail)
        self.readings = context.counters
        self._gauges = GaugeColumns(self.readings.gauges)
        self.metrics = CounterMetrics(
            self.readings.events, self._gauges.names, options.formulas, options.preset
        )
        self._check_options()
        # Each task's budget in bytes per second, or NaN.
        self.budget_bytes_per_s = resolve_budgets(context.log, options.budgets)
        self.setup = read_counter_setup(context.file)

        periods_s = self.readings.periods_s
        if span.length_s > 10 * _EPSILON_S:
            for limit_s in span.cuts_s:
                periods_s = np.where(np.abs(periods_s - limit_s) < _EPSILON_S, limit_s, periods_s)
        start_s, end_s = periods_s.T
        # The intervals' indices among all those of the run.
        self.interval_indices = np.flatnonzero(
            (end_s > span.start_s) & (start_s < span.end_s) & (end_s > start_s)
        )
        self._unclipped_s = periods_s[self.interval_indices]
        self.start_s, self.end_s = self._unclipped_s.clip(span.start_s, span.end_s).T
        self.duration_s = self.end_s - self.start_s
        self._edges_s, self._bins = _convert_to_bins(np.column_stack([self.start_s, self.end_s]), span)

        lengths_s = end_s - start_s
        median_s = float(np.median(lengths_s)) if len(lengths_s) else 0.0
        is_regular = np.sum(np.abs(lengths_s - median_s) < median_s / 5) > len(lengths_s) * 0.7
        self.is_periodic = bool(is_regular and not self.setup.is_event_triggered)
        unclipped_length_s = lengths_s[self.interval_indices]
        # Periodic counting may begin and end with a truncated interval.
        is_truncated = (unclipped_length_s < median_s / 2) & self.is_periodic
        self.is_complete = (self.duration_s == unclipped_length_s) & ~is_truncated
        # A burst must not exceed a budget only because its interval was truncated.
        self._budget_period_s = np.where(is_truncated, median_s, unclipped_length_s)

    @property
    def has_process_counts(self) -> bool:
        """Whether counts can be attributed to processes."""
        return bool(self.context.log.has_switches and self.readings.counted_cpus)

    @cached_property
    def counts_by_event(self) -> dict[str, EventCounts]:
        """Each event's counts in each interval, restricted by the options."""
        if self.options.task_filter:
            binned = self._count_filtered_tasks()
        else:
            binned = {
                event: self.readings.count_in_bins(event, self._edges_s, self.options.cpu)
                for event in self.readings.events
            }
        return {
            event: EventCounts(*(values[self._bins] for values in counts)) for event, counts in binned.items()
        }

    @cached_property
    def power(self) -> dict[str, Floats]:
        """Each interval's duration, energy, power and coverage. The options do not restrict these."""
        energy_j, power_w, measured_s = integrate_outer_rails(self.layers, self._edges_s, self.span)
        return {
            "duration_s": self.duration_s,
            "energy_j": energy_j[self._bins],
            "power_w": power_w[self._bins],
            "coverage": self.span.compute_coverage(measured_s[self._bins], self.duration_s),
        }

    @cached_property
    def is_clipped(self) -> Array:
        """True for each interval in which a rail clipped."""
        return (
            compute_overlap_s(merge_clipped_spans(self.layers), self._edges_s)[self._bins]
            > self.span.epsilon_s
        )

    @property
    def is_unresolved(self) -> Array:
        """True for each complete interval that is too short for the meter."""
        return self.is_complete & (self.duration_s < get_min_resolved_duration_s(self.layers))

    @cached_property
    def counts(self) -> list[ColumnSeries]:
        """Each event's column and counts."""
        return [
            ColumnSeries(column, self.counts_by_event[event].count)
            for event, column in self.metrics.event_columns.items()
        ]

    @cached_property
    def rates(self) -> list[Floats]:
        """Each of `counts`, per second."""
        return [divide_or_nan(counts.count, counts.time_s) for counts in self.counts_by_event.values()]

    @cached_property
    def gauges(self) -> list[ColumnSeries]:
        """Each sensor's mean in each interval."""
        return [
            ColumnSeries(column, means[self._bins])
            for column, means in self._gauges.compute_means(self._edges_s)
        ]

    @cached_property
    def derived(self) -> list[ColumnSeries]:
        """The ratios, bandwidths and formulas in each interval."""
        return self.metrics.compute_metrics(
            {event: counts.count for event, counts in self.counts_by_event.items()},
            {event: counts.time_s for event, counts in self.counts_by_event.items()},
            self.power | {column.name: means for column, means in self.gauges},
        )

    @cached_property
    def usage(self) -> BandwidthUsage:
        """Each process's memory bandwidth in each unclipped interval. It requires a core preset."""
        log = self.context.log
        preset = self.metrics.core_preset
        assert preset
        task_count = max(len(log.tid), 1)
        edges_s, bins = _convert_to_bins(self._unclipped_s, self.span)
        interval_of_bin = np.full(len(edges_s), -1)
        interval_of_bin[bins] = np.arange(len(bins))
        event_shares = [
            self.readings.count_by_task(event, edges_s, log.process, -1) for event in preset.events
        ]
        keys = np.concatenate(
            [interval_of_bin[shares.bin] * task_count + shares.row for shares in event_shares]
        )
        cache_lines = np.concatenate([shares.counts.count for shares in event_shares])[keys >= 0]
        unique_keys, key_indices = np.unique(keys[keys >= 0], return_inverse=True)
        interval, process = np.divmod(unique_keys, task_count)
        size_bytes = sum_by_group(key_indices, cache_lines, len(unique_keys)) * preset.line_bytes
        return BandwidthUsage(
            interval, process, size_bytes / self._budget_period_s[interval], self.budget_bytes_per_s[process]
        )

    def compute_gauge_means(self) -> dict[str, Floats]:
        """Return each sensor's mean over the whole range, by column name."""
        return {column.name: means for column, means in self._gauges.compute_means(self.span.cuts_s)}

    def compute_peak_bytes_per_s(self, preset: Preset, cpu: int | None = None) -> float:
        """Return the highest bandwidth of `cpu`, or of all, over the same intervals as `usage`."""
        edges_s, bins = _convert_to_bins(self._unclipped_s, self.span)
        cache_lines = np.sum(
            [self.readings.count_in_bins(event, edges_s, cpu).count[bins] for event in preset.events], 0
        )
        return float(np.fmax.reduce(cache_lines * preset.line_bytes / self._budget_period_s, initial=np.nan))

    def _count_filtered_tasks(self) -> dict[str, EventCounts]:
        log = self.context.log
        is_selected = self.options.task_filter.select_tasks(log)
        if self.options.grouping == "tree":
            for task, parent in enumerate(log.parent.tolist()):
                is_selected[task] |= 0 <= parent < task and is_selected[parent]
        row_of_task = np.where(is_selected, 0, -1)
        has_loss = (
            compute_overlap_s(self.context.schedule.unknown_s, self._edges_s) > np.diff(self._edges_s) / 100
        )
        counts_by_event = {}
        for event in self.readings.events:
            time_s = self.readings.count_in_bins(event, self._edges_s).time_s
            # The count is 0 where the tasks are known not to have run.
            is_known = (time_s > 0) & ~has_loss & (max(self.readings.list_cpus(event)) >= 0)
            count = np.where(is_known, 0.0, np.nan)
            coverage = is_known.astype(float)
            bins, _, task_counts = self.readings.count_by_task(event, self._edges_s, row_of_task, -1)
            count[bins] = task_counts.count
            coverage[bins] = task_counts.coverage
            counts_by_event[event] = EventCounts(count, coverage, time_s)
        return counts_by_event

    def _check_options(self) -> None:
        options = self.options
        cpus = self.readings.counted_cpus
        if options.task_filter.block is not None or (options.task_filter and options.cpu is not None):
            raise InputError("Intervals are narrowed to one process, one thread or one CPU. Choose one.")
        if options.cpu is not None and options.cpu not in cpus:
            advice = f"Choose from: {', '.join(map(str, cpus))}" if cpus else "Its log is not by CPU"
            raise InputError(f"This run has no counts for CPU {options.cpu}. {advice}.")
        if options.budgets and not self.metrics.core_preset:
            raise InputError(f"No budget can be checked. {NO_ESTIMATE_MESSAGE}")
        if (options.task_filter or options.budgets) and not self.has_process_counts:
            raise InputError(NO_PROCESS_COUNTS_MESSAGE)
        if options.task_filter:
            options.task_filter.select_tasks(self.context.log)  # raises for an unknown process or thread


def split_entries(texts: str | Sequence[str]) -> tuple[str, ...]:
    """Return the non-empty entries of `texts`, which are separated by newlines or semicolons."""
    joined = texts if isinstance(texts, str) else "\n".join(texts)
    return tuple(filter(None, map(str.strip, joined.replace(";", "\n").splitlines())))


def _convert_to_bins(periods_s: Floats, span: TimeRange) -> tuple[Floats, Ints]:
    """Return edges that have each period as a bin, and each period's bin. The other bins are pauses."""
    edges_s = np.unique(periods_s) if len(periods_s) else span.cuts_s
    return edges_s, edges_s.searchsorted(periods_s[:, 0]).clip(max=len(edges_s) - 2)
