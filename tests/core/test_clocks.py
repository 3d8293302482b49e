from random import Random

import numpy as np
import pytest

from powermemo_gui.core.clocks import HOST, PROBE, ClockGraph, ClockMap
from powermemo_gui.core.records import SPAN, SpanKind
from powermemo_gui.devices.clock_probes import fit_probes


@pytest.mark.parametrize("seed", range(20))
def test_probes_recover_offset_and_drift_within_their_bound(seed):
    random = Random(seed)
    drift = random.uniform(-200e-6, 200e-6)
    offset_ns = random.randrange(10**18)
    length_ns = random.choice([1, 20, 900]) * 10**9

    def device_ns(host_ns):
        return offset_ns + host_ns + round(host_ns * drift)

    def draw_latency_ns():
        return round(50_000 + random.expovariate(1 / 300_000))

    host_times_ns = range(0, length_ns, length_ns // 400)
    probes = np.array(
        [(ns - draw_latency_ns(), device_ns(ns), ns + draw_latency_ns()) for ns in host_times_ns], PROBE
    )
    fitted = fit_probes("board", probes)
    actual_s = (
        ClockGraph(HOST, 0, [fitted]).get_transform("board").timestamps_to_run_time(probes["device_ns"])
    )
    assert np.abs(actual_s - np.array(host_times_ns) / 1e9).max() <= fitted.error_s
    assert fitted.error_s < 500e-6 + length_ns / 1e9 * 30e-6


def test_chained_maps_preserve_nanoseconds_of_epoch_times():
    epoch_ns = 1_700_000_000_000_000_000
    maps = [
        ClockMap("board", HOST, (epoch_ns, epoch_ns + 10**10), (0, 2 * 10**10), "test"),
        ClockMap("meter", HOST, (0,), (10**9,), "test"),
    ]
    clock_graph = ClockGraph("meter", 0, maps)
    actual_s = clock_graph.get_transform("board").timestamps_to_run_time(
        np.array([epoch_ns + 10**9, epoch_ns + 10**9 + 1])
    )
    assert actual_s == pytest.approx([1, 1 + 2e-9], abs=1e-12)
    assert not clock_graph.is_connected("another board")


def compute_fit_error_and_bound_s(probe_times_s, device_ns, round_trips_s, checked_s, suspends_s=()):
    probes = [
        (round((s - trip) * 1e9), device_ns(s), round((s + trip / 9) * 1e9))
        for s, trip in zip(probe_times_s, round_trips_s, strict=True)
    ]
    spans = [(device_ns(min(checked_s)), device_ns(max(checked_s)), SpanKind.LOGGED, -1)]
    spans += [(device_ns(start), device_ns(end), SpanKind.SUSPENDED, -1) for start, end in suspends_s]
    fitted = fit_probes("board", np.array(probes, PROBE), np.array(spans, SPAN))
    actual_s = (
        ClockGraph(HOST, 0, [fitted])
        .get_transform("board")
        .timestamps_to_run_time(np.array([device_ns(s) for s in checked_s]))
    )
    return np.abs(actual_s - checked_s).max(), fitted.error_s


def test_map_has_a_discontinuity_at_a_mistimed_suspend():
    probe_times_s = [*np.arange(0, 10, 0.5), *np.arange(43, 50, 0.5)]
    error_s, bound_s = compute_fit_error_and_bound_s(
        probe_times_s,
        lambda s: round((s * 1.0001 + 0.8 * (s > 11)) * 1e9),
        [2e-4] * 34,
        [0, 10.9, 40.1, 50],
        [(11, 40)],
    )
    assert error_s <= bound_s < 1e-3


def test_probe_delayed_by_a_link_outage_is_not_a_knot():
    probe_times_s, round_trips_s = [*range(10), 40, *range(70, 80)], [2e-4] * 10 + [4] + [2e-4] * 10
    error_s, bound_s = compute_fit_error_and_bound_s(
        probe_times_s, lambda s: round(s * 0.9999e9), round_trips_s, [0, 20, 40, 79]
    )
    assert error_s <= bound_s < 1e-3


def test_error_bound_covers_extrapolation_after_the_last_probe():
    error_s, bound_s = compute_fit_error_and_bound_s(
        [0, 0.01, 0.02], lambda s: round(s * 1.0002e9), [2e-4] * 3, [0, 100]
    )
    assert 0.01 < error_s <= bound_s
