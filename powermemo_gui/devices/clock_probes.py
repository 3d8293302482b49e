"""Mapping a device clock to the host clock from two-way probes."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.clocks import HOST, ClockMap
from powermemo_gui.core.records import SpanKind

# Crystals differ by less, and NTP slews by no more. Probes close together must not invent a larger drift.
MAX_DRIFT = 500e-6
# Between two knots the drift may change by 10 ppm, so interpolation errs by this fraction of their gap.
_WANDER = 2.5e-6
_WINDOW_NS = 2_000_000_000
_MAX_KNOTS = 2000


class _Knot(NamedTuple):
    device_ns: int
    host_ns: int
    error_ns: float


def fit_clocks(probes: Mapping[str, Array], spans: Mapping[str, Array]) -> list[ClockMap]:
    """Return a map for each probed clock, smallest error first. Both arguments are keyed by clock name."""
    clock_maps = [
        fit_probes(clock, clock_probes, spans.get(clock))
        for clock, clock_probes in probes.items()
        if len(clock_probes)
    ]
    return sorted(clock_maps, key=lambda fitted: math.inf if fitted.error_s is None else fitted.error_s)


def fit_probes(clock: str, probes: Array, spans: Array | None = None) -> ClockMap:
    """Return a piecewise linear map from `clock` to the host clock, extended over the logged `spans`.

    Each knot is the probe with the shortest round trip in a window of a few seconds, and its error is at
    most half that round trip. A board may count a suspend to the nearest second only, so each awake
    interval is fitted separately, and the suspends absorb the difference.
    """
    knots: list[_Knot] = []
    error_ns = 0.0
    follows_unprobed_interval = False
    for start_ns, end_ns in find_awake_intervals(probes["device_ns"], spans):
        interval_probes = probes[(probes["device_ns"] >= start_ns) & (probes["device_ns"] <= end_ns)]
        if not len(interval_probes):
            follows_unprobed_interval = True
            continue
        fitted = _extrapolate_knots(_select_knots(interval_probes), start_ns, end_ns)
        max_gap_ns = max((right.device_ns - left.device_ns for left, right in pairwise(fitted)), default=0)
        knot_error_ns = max(knot.error_ns for knot in fitted)
        residual_ns = _compute_max_residual_ns(fitted, interval_probes)
        error_ns = max(error_ns, knot_error_ns + _WANDER * max_gap_ns + residual_ns)
        if follows_unprobed_interval:  # it shares the offset that the suspends around it leave
            before = (knots or fitted)[-1]
            after = fitted[0]
            drift_ns = after.host_ns - before.host_ns - (after.device_ns - before.device_ns)
            error_ns = max(error_ns, before.error_ns + after.error_ns + abs(drift_ns))
        for knot in fitted:
            if not knots or (knot.device_ns > knots[-1].device_ns and knot.host_ns > knots[-1].host_ns):
                knots.append(knot)
        follows_unprobed_interval = False
    if not knots:
        return fit_probes(clock, probes)
    device_ns, host_ns, _ = zip(*knots, strict=True)
    # With no probe after the last suspend, only the board's count of it is known, so the error is unbounded.
    error_s = None if follows_unprobed_interval else error_ns / 1e9
    return ClockMap(clock, HOST, device_ns, host_ns, "two-way probes", error_s)


def find_awake_intervals(probed_ns: Ints, spans: Array | None) -> list[tuple[int, int]]:
    """Return the intervals between suspends, in device time, over the range of `probed_ns` and `spans`."""
    start_ns = int(probed_ns.min())
    end_ns = int(probed_ns.max())
    if spans is None:
        return [(start_ns, end_ns)]
    logged = spans[spans["kind"] == SpanKind.LOGGED]
    if not len(logged):
        return [(start_ns, end_ns)]
    start_ns = min(start_ns, int(logged["start_ns"].min()))
    end_ns = max(end_ns, int(logged["end_ns"].max()))
    suspends = spans[spans["kind"] == SpanKind.SUSPENDED]
    intervals = []
    for suspend_ns, resume_ns in sorted(suspends[["start_ns", "end_ns"]].tolist()):
        if start_ns < suspend_ns:
            intervals.append((start_ns, suspend_ns))
        start_ns = max(start_ns, resume_ns)
    return [*intervals, (start_ns, end_ns)]


def _select_knots(probes: Array) -> list[_Knot]:
    """Return a knot for the probe with the shortest round trip in each window."""
    probes = probes[np.argsort(probes["device_ns"], kind="stable")]
    error_ns = (probes["after_host_ns"] - probes["before_host_ns"]) / 2
    elapsed_ns = probes["device_ns"] - probes["device_ns"][0]
    length_ns = int(elapsed_ns[-1])
    window_ns = max(min(_WINDOW_NS, length_ns // 4), length_ns // _MAX_KNOTS, 1)
    # The first and last windows are short, which puts knots close to both ends.
    window = np.rint(elapsed_ns / window_ns) * 2
    window[elapsed_ns < window_ns / 16] = -1
    window[elapsed_ns > length_ns - window_ns / 16] = window[-1] + 1
    order = np.lexsort((error_ns, window))
    best = order[np.unique(window[order], return_index=True)[1]]
    best = best[_find_informative_probes(elapsed_ns[best], error_ns[best])]
    host_ns = probes["before_host_ns"][best] + error_ns[best].astype(np.int64)
    return list(map(_Knot, probes["device_ns"][best].tolist(), host_ns.tolist(), error_ns[best].tolist()))


def _find_informative_probes(time_ns: Ints, error_ns: Floats) -> Array:
    """Return a mask that is False where a probe's neighbours bound its time more tightly than it does."""
    slope_ns = time_ns * MAX_DRIFT
    forward_bound_ns = np.minimum.accumulate(error_ns - slope_ns) + slope_ns
    backward_bound_ns = np.minimum.accumulate((error_ns + slope_ns)[::-1])[::-1] - slope_ns
    is_informative = error_ns <= np.minimum(forward_bound_ns, backward_bound_ns) + 1
    fast = np.flatnonzero(is_informative & (error_ns <= 2 * np.median(error_ns[is_informative])))
    slow = np.setdiff1d(np.arange(fast[0], fast[-1]), fast)
    right = np.searchsorted(fast, slow)
    before = fast[right - 1]
    after = fast[right]
    interpolation_error_ns = (
        np.maximum(error_ns[before], error_ns[after]) + (time_ns[after] - time_ns[before]) * _WANDER
    )
    is_informative[slow] &= error_ns[slow] < interpolation_error_ns
    return is_informative


def _extrapolate_knots(knots: list[_Knot], start_ns: int, end_ns: int) -> list[_Knot]:
    """Add knots at `start_ns` and `end_ns`, along the measured drift if the probes resolve it."""
    first = knots[0]
    last = knots[-1]
    length_ns = last.device_ns - first.device_ns
    rate_error = MAX_DRIFT
    if length_ns:
        rate_error = (first.error_ns + last.error_ns) / length_ns + 4 * _WANDER
    rate = (last.host_ns - first.host_ns) / length_ns if rate_error < MAX_DRIFT else 1.0

    def extrapolate(knot: _Knot, device_ns: int) -> list[_Knot]:
        step_ns = device_ns - knot.device_ns
        error_ns = knot.error_ns + abs(step_ns) * min(rate_error, MAX_DRIFT)
        return [_Knot(device_ns, knot.host_ns + round(step_ns * rate), error_ns)] if step_ns else []

    return [*extrapolate(first, start_ns), *knots, *extrapolate(last, end_ns)]


def _compute_max_residual_ns(knots: Sequence[_Knot], probes: Array) -> float:
    """Return how far the map puts any probe outside its round trip, as it may when NTP slews the clock."""
    origin = knots[0]
    device_ns = np.array([knot.device_ns - origin.device_ns for knot in knots])
    host_ns = np.array([knot.host_ns - origin.host_ns for knot in knots])
    mapped_ns = np.interp(probes["device_ns"] - origin.device_ns, device_ns, host_ns)
    before_ns = probes["before_host_ns"] - origin.host_ns
    after_ns = probes["after_host_ns"] - origin.host_ns
    return float(np.maximum(before_ns - mapped_ns, mapped_ns - after_ns).max(initial=0))
