"""Divides a run into wake-ups, each lasting until every CPU is idle again, and finds their causes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from powermemo_gui.analysis.activity.log import ActivityLog
from powermemo_gui.analysis.activity.power_states import PowerStates
from powermemo_gui.analysis.activity.schedule import FIRST_TASK, IDLE, SUSPENDED, UNKNOWN, Schedule
from powermemo_gui.analysis.attribution.intervals import LagCorrection
from powermemo_gui.analysis.cache import get_or_compute
from powermemo_gui.analysis.waveform.rails import (
    ExclusiveRail,
    get_min_resolved_duration_s,
    integrate_layers,
    merge_clipped_spans,
)
from powermemo_gui.core.arrays import Array, Floats, Ints, sum_by_group
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.records import AWAKE, PowerKind
from powermemo_gui.core.spans import compute_overlap_s, contains_times, merge_spans, subtract_spans
from powermemo_gui.core.time_range import TimeRange
from powermemo_gui.runfile.reader import RunFile

# A CPU that goes offline never reports idle, so none counts as awake for longer without a task.
_MAX_AWAKE_WITHOUT_TASK_S = 0.01
# With no idle records, an interrupt precedes the context switch that it causes by at most this.
_MAX_INTERRUPT_LEAD_S = 0.0003
# Causes that are not indices into the labels of `PowerStates`.
_ALREADY_AWAKE, _RESUMED, _NOT_SEEN = range(-3, 0)


class WakeupTotals(NamedTuple):
    """Each row's sums over a range. A *complete* segment lies inside the range and was fully measured."""

    time_s: Floats
    energy_j: Floats
    measured_s: Floats
    wakeup_count: Floats
    clipped_s: Floats
    complete_energy_j: Floats
    complete_count: Floats
    exposure_s: Floats


class WakeupAnalysis:
    """Segment i lasts from `cuts_s[i]` to the next cut, and belongs to `row[i]`.

    A row below `FIRST_TASK` is a state of the schedule. The others follow `causes`, which has the label of
    each cause and the name of the first process that ran.
    """

    def __init__(
        self,
        file: RunFile,
        log: ActivityLog,
        schedule: Schedule,
        states: PowerStates,
        layers: list[ExclusiveRail],
        run_span: TimeRange,
    ) -> None:
        self._layers = layers
        self._run_span = run_span
        self._idle_power_w: dict[LagCorrection | None, float] = {}

        def compute_arrays() -> Sequence[Array]:
            cuts_s, row, row_keys = _find_segments(log, schedule, states, file.extent_s)
            return cuts_s, row, row_keys, *integrate_layers(layers, cuts_s)

        cache_key = "wakeups", [layer.rail.name for layer in layers]
        self.cuts_s, self.row, row_keys, self._energy_j, self._measured_s = get_or_compute(
            file, cache_key, compute_arrays
        )
        special_labels = {
            _ALREADY_AWAKE: "[already awake]",
            _RESUMED: "resume from suspend",
            _NOT_SEEN: "[not seen]" if states.has_causes else "[not recorded]",
        }
        self.causes = [
            (special_labels.get(cause) or states.labels[cause], log.names[name] if name >= 0 else None)
            for cause, name in row_keys.tolist()
        ]
        # True for each row whose segments begin with a wake-up.
        self.is_wakeup = np.r_[[False] * FIRST_TASK, row_keys[:, 0] != _ALREADY_AWAKE]

    def get_idle_power_w(self, correction: LagCorrection | None, progress: Progress) -> float:
        """Return the whole run's mean power while idle, or NaN with under ten samples of it."""
        if correction not in self._idle_power_w:
            totals = self.compute_totals(self._run_span, correction, progress)
            is_known = totals.measured_s[IDLE] >= 5 * get_min_resolved_duration_s(self._layers) > 0
            self._idle_power_w[correction] = (
                totals.energy_j[IDLE] / totals.exposure_s[IDLE] if is_known else np.nan
            )
        return self._idle_power_w[correction]

    def compute_totals(
        self, span: TimeRange, correction: LagCorrection | None, progress: Progress
    ) -> WakeupTotals:
        """Return each row's sums in `span`. A `correction` moves energy to the wake-up that caused it."""
        start = self.cuts_s.searchsorted(span.start_s, "right")
        stop = self.cuts_s.searchsorted(span.end_s)
        cuts_s = np.r_[span.start_s, self.cuts_s[start:stop], span.end_s]
        segments = slice(start - 1, max(stop, start))
        energy_j = self._energy_j[segments].copy()
        measured_s = self._measured_s[segments].copy()
        # The range may cut the first and the last segment.
        energy_j[:1], measured_s[:1] = integrate_layers(self._layers, cuts_s[:2])
        energy_j[-1:], measured_s[-1:] = integrate_layers(self._layers, cuts_s[-2:])
        time_s = np.diff(cuts_s)
        starts_inside = self.cuts_s[segments] >= span.start_s
        ends_inside = self.cuts_s[1:][segments] <= span.end_s
        is_complete = starts_inside & ends_inside & (measured_s > time_s * (1 - 1e-4))
        row_count = len(self.is_wakeup)

        def sum_by_row(values: Array) -> Floats:
            return sum_by_group(self.row[segments], values, row_count)

        row_energy_j = sum_by_row(energy_j)
        complete_energy_j = sum_by_row(energy_j * is_complete)
        exposure_s = sum_by_row(measured_s)
        if correction:
            change_j, change_s = correction.get_changes(span, progress)
            row_energy_j += sum_by_group(self.row, change_j, row_count)
            complete_energy_j += sum_by_row(change_j[segments] * is_complete)
            exposure_s += sum_by_group(self.row, change_s, row_count) / len(self._layers)
            row_energy_j[exposure_s.argmax()] += correction.compute_remainder_j(span)
        return WakeupTotals(
            time_s=sum_by_row(time_s),
            energy_j=row_energy_j,
            measured_s=sum_by_row(measured_s),
            wakeup_count=sum_by_row(starts_inside),
            clipped_s=sum_by_row(compute_overlap_s(merge_clipped_spans(self._layers), cuts_s)),
            complete_energy_j=complete_energy_j,
            complete_count=sum_by_row(is_complete),
            exposure_s=exposure_s,
        )


def _find_segments(
    log: ActivityLog, schedule: Schedule, states: PowerStates, extent_s: tuple[float, float]
) -> tuple[Floats, Ints, Ints]:
    """Return the cuts, each segment's row, and for each row from `FIRST_TASK` on its cause and name."""
    suspended_s = schedule.get_state_spans_s(SUSPENDED)
    unknown_s = merge_spans([schedule.get_state_spans_s(UNKNOWN), states.lost_s])
    slices_by_cpu = [lane.get_spans(lane.value >= 0) for lane in schedule.lanes]
    busy_spans_s = []
    for cpu, (slice_start_s, slice_end_s, _) in enumerate(slices_by_cpu):
        busy_spans_s.append(np.column_stack([slice_start_s, slice_end_s]))
        if cpu in states.idle:
            busy_spans_s.append(_find_non_idle_spans(states, cpu, slice_end_s))
    awake_s = subtract_spans(merge_spans(busy_spans_s), merge_spans([suspended_s, unknown_s]))
    start_s, end_s = np.ascontiguousarray(awake_s.T)

    first_slice_s = end_s.copy()
    first_name = np.full(len(start_s), -1)
    name_of_owner = log.canonical_task_name[log.process[schedule.task_of_owner]]
    for slice_start_s, _, owner in slices_by_cpu:
        next_slice = slice_start_s.searchsorted(start_s)
        next_slice_s = np.r_[slice_start_s, np.inf][next_slice]
        is_earlier = next_slice_s < first_slice_s
        first_slice_s[is_earlier] = next_slice_s[is_earlier]
        first_name[is_earlier] = name_of_owner[owner[next_slice[is_earlier]]]
    cause = _find_causes(states, start_s, first_slice_s, end_s, suspended_s)
    after_loss = np.flatnonzero(np.isin(start_s, unknown_s[:, 1]))
    after_resume = start_s.searchsorted(suspended_s[:, 1])
    cause[np.setdiff1d(after_loss, after_resume)] = _ALREADY_AWAKE
    # Each pair of cause and name is packed into one non-negative integer.
    packed_keys, row_of_wakeup = np.unique(
        ((cause - _ALREADY_AWAKE) << 32) + first_name + 1, return_inverse=True
    )
    row_keys = np.column_stack([(packed_keys >> 32) + _ALREADY_AWAKE, (packed_keys & 0xFFFFFFFF) - 1])

    cuts_s = np.unique(
        np.r_[awake_s.ravel(), suspended_s.ravel(), unknown_s.ravel(), extent_s].clip(*extent_s)
    )
    cuts_s = np.r_[cuts_s, cuts_s[-1] + 1]
    conditions = [contains_times(spans_s, cuts_s[:-1]) for spans_s in (suspended_s, unknown_s, awake_s)]
    wakeup_row = FIRST_TASK + np.r_[row_of_wakeup, 0][start_s.searchsorted(cuts_s[:-1], "right") - 1]
    return cuts_s, np.select(conditions, [SUSPENDED, UNKNOWN, wakeup_row], IDLE), row_keys


def _find_non_idle_spans(states: PowerStates, cpu: int, slice_end_s: Floats) -> Floats:
    """Return when `cpu` was awake with no task. Some boards handle an interrupt before the idle exit."""
    events = states.events
    events = events[
        (events["cpu"] == cpu) & ~np.isin(events["kind"], (PowerKind.FREQUENCY, PowerKind.RESUME))
    ]
    time_s = np.r_[slice_end_s, events["time_s"]]
    is_idle_entry = (events["kind"] == PowerKind.IDLE) & (events["value"] != AWAKE)
    order = np.argsort(time_s, kind="stable")
    time_s = time_s[order]
    enters_idle = np.r_[np.zeros(len(slice_end_s), bool), is_idle_entry][order]
    end_s = np.minimum(np.r_[time_s[1:], np.inf], time_s + _MAX_AWAKE_WITHOUT_TASK_S)
    return np.column_stack([time_s, end_s])[~enters_idle & (end_s > time_s)]


def _find_causes(
    states: PowerStates, start_s: Floats, first_slice_s: Floats, end_s: Floats, suspended_s: Floats
) -> Ints:
    """Return each wake-up's cause: the earliest event of the lowest rank before its first process ran."""
    events = states.events[states.events["kind"] > PowerKind.FREQUENCY]
    cause = np.full(len(start_s), _NOT_SEEN)
    resumes = start_s.searchsorted(suspended_s[:, 1])
    cause[resumes[resumes < len(cause)]] = _RESUMED
    wakeup = end_s.searchsorted(events["time_s"])
    is_candidate = events["time_s"] >= np.r_[start_s, np.inf][wakeup] - _MAX_INTERRUPT_LEAD_S
    is_candidate &= events["time_s"] <= np.r_[first_slice_s, 0][wakeup]
    is_candidate &= (np.r_[cause, 0][wakeup] != _RESUMED) | (events["kind"] == PowerKind.SOURCE)
    # The interrupt that ended a suspend is read only afterwards.
    is_resume = events["kind"] == PowerKind.RESUME
    last_suspend = suspended_s[:, 1].searchsorted(events["time_s"][is_resume], "right") - 1
    wakeup[is_resume] = np.r_[resumes, len(cause)][last_suspend]
    is_candidate = np.where(is_resume, wakeup < len(cause), is_candidate)
    wakeup = wakeup[is_candidate]
    label = events["value"][is_candidate]
    # Of repeated indices, the last assignment takes effect.
    worst_first = np.lexsort((-np.arange(len(label)), -states.ranks[label]))
    cause[wakeup[worst_first]] = label[worst_first]
    return cause
