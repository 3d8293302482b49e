"""The power that a log predicts: a level that steps at each switch and frequency change, on its own clock."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.records import (
    END_OF_BLOCK,
    EVERY_CPU,
    IDLE_TASK,
    SWITCH,
    Activity,
    PowerKind,
    SpanKind,
)
from powermemo_gui.core.spans import contains_times, merge_spans

IDLE_STATE = -1
# A busy CPU's state is an index on each of these axes: process name, CPU, cluster and frequency level.
_NAME_COUNT = 32
_CPU_COUNT = 8
_CLUSTER_COUNT = 4
_LEVEL_COUNT = 64
_STATE_SHAPE = (_NAME_COUNT, _CPU_COUNT, _CLUSTER_COUNT, _LEVEL_COUNT)
_OTHER_NAMES = _NAME_COUNT - 1
# Level n is the frequency highest * exp(-n * _LEVEL_STEP).
_LEVEL_STEP = 0.05
_UNKNOWN_LEVEL = _LEVEL_COUNT - 1
_FREQUENCY_BAND_COUNT = 4
# The logarithm of the weight of a state that an alternative load leaves out.
_EXCLUDED = -4.0


@dataclass(frozen=True, eq=False)
class Load:
    """At `time_s[i]` after `origin_ns` a CPU leaves state `falling[i]` and enters state `rising[i]`.

    The level is the sum of the CPUs' `weights`, up to a constant, from 0 to `length_s`. A CPU whose records
    were lost adds no edges, so it counts as an unrelated load. With `features` of shape [state, feature],

        weights = sign * exp(prior_log_weights + features @ coefficients)

    The features are scaled so that each coefficient has a standard normal prior. `subsets` has masks
    [subset, state] of the states that may alone explain a rail.
    """

    origin_ns: int
    length_s: float
    time_s: Floats
    falling: Ints
    rising: Ints
    prior_log_weights: Floats
    features: Floats
    coefficients: Floats
    subsets: Array
    sign: int = 1

    @cached_property
    def weights(self) -> Floats:
        return self.sign * np.exp(self.prior_log_weights + self.features @ self.coefficients)

    @cached_property
    def steps(self) -> Floats:
        weights = np.r_[self.weights, 0]
        return weights[self.rising] - weights[self.falling]

    @cached_property
    def _cumulative(self) -> tuple[Floats, Floats]:
        margin_s = 10 * self.length_s + 1e4
        time_s = np.r_[-margin_s, self.time_s, margin_s]
        return time_s, np.r_[0, 0, np.cumsum(np.cumsum(self.steps) * np.diff(time_s[1:]))]

    def integrate_level(self, time_s: Floats) -> Floats:
        """Return the integral of the level up to each of `time_s`."""
        return np.interp(time_s, *self._cumulative)

    def generate_alternatives(self) -> Iterator[Load]:
        """Yield other weightings to search with.

        They are for swapped leads, power that ignores frequency, one cluster's rail, and a board that is
        never idle, where a process may draw more or less than the rest.
        """
        yield replace(self, sign=-1)
        if np.ptp(self.prior_log_weights):
            yield replace(self, prior_log_weights=np.zeros(len(self.features)))
        for sign in (1, -1):
            for subset in self.subsets:
                log_weights = self.prior_log_weights + np.where(subset, 0, _EXCLUDED)
                yield replace(self, prior_log_weights=log_weights, sign=sign)


def build_cpu_load(activity: Activity, span_ns: tuple[int, int], cpus: tuple[int, ...] | None) -> Load:
    """Return the load of `cpus` (None for all) in `span_ns`. With no switches it counts open code blocks."""
    switches = activity.switches
    if not len(switches):
        return _build_block_load(activity, span_ns)
    frequencies = activity.power[activity.power["kind"] == PowerKind.FREQUENCY]
    frequencies = frequencies[frequencies["value"] > 0]
    lost = activity.get_spans(SpanKind.LOST)
    if cpus is not None:
        switches = switches[np.isin(switches["cpu"], cpus)]
        frequencies = frequencies[np.isin(frequencies["cpu"], cpus)]
    edges, old_point, new_point = _merge_frequency_changes(switches, frequencies, lost)
    name_of_task = _rank_names(activity.tasks, switches)
    cpu = edges["cpu"] % _CPU_COUNT
    keys = np.empty((2, len(edges)), np.int32)
    for side, (task, point) in enumerate([(edges["prev"], old_point), (edges["next"], new_point)]):
        key = (name_of_task[task] * _CPU_COUNT + cpu) * (_CLUSTER_COUNT * _LEVEL_COUNT) + point
        keys[side] = np.where(task == IDLE_TASK, IDLE_STATE, key)
    # Number the states that occur. The last entry serves IDLE_STATE.
    is_used = np.zeros(np.prod(_STATE_SHAPE) + 1, bool)
    is_used[keys] = True
    state_keys = np.flatnonzero(is_used[:-1])
    state_of_key = np.full(len(is_used), IDLE_STATE, np.int32)
    state_of_key[state_keys] = np.arange(len(state_keys))
    falling, rising = state_of_key[keys]
    log_weights, features, subsets = _describe_states(state_keys)
    return Load(
        *_select_edges(edges["time_ns"], falling, rising, span_ns),
        prior_log_weights=log_weights,
        features=features,
        coefficients=np.zeros(features.shape[1]),
        subsets=subsets,
    )


def build_pin_load(activity: Activity, span_ns: tuple[int, int]) -> Load:
    """Return the level of the sync pin in `span_ns`."""
    return _build_binary_load(activity.pins["time_ns"], activity.pins["level"], span_ns)


def _build_block_load(activity: Activity, span_ns: tuple[int, int]) -> Load:
    markers = activity.markers
    blocks = activity.intervals
    time_ns = np.r_[markers["time_ns"], blocks["start_ns"], blocks["end_ns"]]
    is_rising = np.r_[markers["name"] != END_OF_BLOCK, np.repeat([True, False], len(blocks))]
    return _build_binary_load(time_ns, is_rising, span_ns)


def _build_binary_load(time_ns: Ints, is_rising: Array, span_ns: tuple[int, int]) -> Load:
    falling = np.where(is_rising, IDLE_STATE, 0).astype(np.int32)
    rising = np.where(is_rising, 0, IDLE_STATE).astype(np.int32)
    return Load(
        *_select_edges(time_ns, falling, rising, span_ns),
        prior_log_weights=np.zeros(1),
        features=np.empty((1, 0)),
        coefficients=np.empty(0),
        subsets=np.empty((0, 1), bool),
    )


def _select_edges(
    time_ns: Ints, falling: Ints, rising: Ints, span_ns: tuple[int, int]
) -> tuple[int, float, Floats, Ints, Ints]:
    """Return the first five fields of a `Load`, for the changes of state within `span_ns`."""
    start_ns, end_ns = span_ns
    selected = np.flatnonzero((time_ns >= start_ns) & (time_ns <= end_ns) & (falling != rising))
    selected = selected[np.argsort(time_ns[selected], kind="stable")]
    time_s = (time_ns[selected] - start_ns) / 1e9
    return start_ns, (end_ns - start_ns) / 1e9, time_s, falling[selected], rising[selected]


def _rank_names(tasks: Array, switches: Array) -> Ints:
    """Return, by task index, the rank of its name by number of switches, up to `_OTHER_NAMES`."""
    name_of_task = np.zeros(tasks["task"].max(initial=0) + 2, np.int64)
    name_of_task[tasks["task"]] = np.unique(tasks["name"], return_inverse=True)[1]
    incoming = switches["next"][switches["next"] != IDLE_TASK]
    switch_counts = np.bincount(name_of_task[incoming], minlength=name_of_task.max() + 1)
    rank = np.argsort(np.argsort(-switch_counts, kind="stable"))
    return np.minimum(rank, _OTHER_NAMES)[name_of_task]


def _merge_frequency_changes(switches: Array, frequencies: Array, lost: Array) -> tuple[Array, Ints, Ints]:
    """Return `switches`, then a switch from the running task to itself at each change of frequency.

    With them come the operating points before and after each, as cluster * _LEVEL_COUNT + level. CPUs that
    reach the same highest frequency are a cluster, and cluster 0 is the fastest.
    """
    frequencies = frequencies[np.argsort(frequencies["time_ns"], kind="stable")]
    ratios = frequencies["value"].max(initial=1) / frequencies["value"]
    levels = np.minimum(np.rint(np.log(ratios) / _LEVEL_STEP).astype(int), _UNKNOWN_LEVEL - 1)
    top_levels = {cpu: levels[frequencies["cpu"] == cpu].min() for cpu in np.unique(frequencies["cpu"])}
    cluster_levels = sorted(set(top_levels.values()))
    switch_points = np.full(len(switches), _UNKNOWN_LEVEL)
    edges = [switches]
    old_points = [switch_points]
    new_points = [switch_points]
    for cpu, top_level in top_levels.items():
        indices = np.flatnonzero(switches["cpu"] == cpu)
        if not len(indices):
            continue
        indices = indices[np.argsort(switches["time_ns"][indices], kind="stable")]
        switch_ns = switches["time_ns"][indices]
        change_ns = frequencies["time_ns"][frequencies["cpu"] == cpu]
        cluster = min(cluster_levels.index(top_level), _CLUSTER_COUNT - 1)
        points = cluster * _LEVEL_COUNT + np.r_[_UNKNOWN_LEVEL, levels[frequencies["cpu"] == cpu]]
        switch_points[indices] = points[change_ns.searchsorted(switch_ns, "right")]
        running = np.r_[switches["prev"][indices[0]], switches["next"][indices]]
        changes = np.empty(len(change_ns), SWITCH)
        changes["time_ns"] = change_ns
        changes["cpu"] = cpu
        changes["prev"] = changes["next"] = running[switch_ns.searchsorted(change_ns)]
        own_lost = lost[(lost["cpu"] == cpu) | (lost["cpu"] == EVERY_CPU)]
        lost_ns = merge_spans([np.column_stack([own_lost["start_ns"], own_lost["end_ns"]])])
        is_known = ~contains_times(lost_ns, change_ns)
        edges.append(changes[is_known])
        old_points.append(points[:-1][is_known])
        new_points.append(points[1:][is_known])
    return np.concatenate(edges), np.concatenate(old_points), np.concatenate(new_points)


def _describe_states(state_keys: Ints) -> tuple[Floats, Floats, Array]:
    """Return a `Load`'s `prior_log_weights`, `features` and `subsets`.

    The prior weight is f² times the cluster's highest f: voltage rises with f, and faster cores are wider.
    """
    name, cpu, cluster, level = np.unravel_index(state_keys, _STATE_SHAPE)
    is_known = level != _UNKNOWN_LEVEL
    log_frequency = np.zeros(len(state_keys))
    top_log_frequency = np.zeros(len(state_keys))
    band = np.full(len(state_keys), -1)
    for index in np.unique(cluster[is_known]):
        is_member = cluster == index
        is_logged = is_member & is_known
        logged = -_LEVEL_STEP * level[is_logged]
        log_frequency[is_member] = logged.mean()
        log_frequency[is_logged] = logged
        top_log_frequency[is_member] = logged.max()
        rank = np.unique(logged, return_inverse=True)[1]
        band[is_logged] = index * _FREQUENCY_BAND_COUNT + rank * _FREQUENCY_BAND_COUNT // (rank.max() + 1)
    # Each factor is the prior standard deviation of that effect on the logarithm of a weight.
    features = np.column_stack(
        [
            0.6 * _encode_one_hot(name),
            (0.3 if is_known.any() else 0.7) * _encode_one_hot(cpu),
            1.0 * _encode_one_hot(cluster),
            0.25 * _encode_one_hot(band),
            0.7 * log_frequency,
        ]
    )
    is_varying = (features != features[:1]).any(0)
    subsets = [*_encode_one_hot(cluster).T, *_encode_one_hot(name).T[:3]]
    if not is_known.any():  # the usual layout of two clusters
        is_first_half = cpu <= cpu.max(initial=0) // 2
        subsets += [is_first_half, ~is_first_half]
    proper_subsets = [subset for subset in subsets if subset.any() and not subset.all()]
    return 2 * log_frequency + top_log_frequency, features[:, is_varying], np.array(proper_subsets)


def _encode_one_hot(values: Ints) -> Array:
    return np.equal.outer(values, np.unique(values))
