"""The meter's response against SciPy's filter on a fine grid, and its adjoint against the response."""

import numpy as np
import pytest
from scipy.signal import lfilter

from powermemo_gui.analysis.attribution.response import MeterResponse, StepSignals

TICK_S = 1e-6


@pytest.mark.parametrize("time_constant_s", [0, 3e-4, 5e-3])
@pytest.mark.parametrize(("delay_s", "aperture"), [(0, 1), (2e-4, 0.5), (-3e-4, 0.1)])
def test_predicted_samples_match_a_filter_on_a_fine_grid(time_constant_s, delay_s, aperture):
    random = np.random.default_rng(1)
    event_ticks = np.sort(random.choice(30_000, 80, replace=False))
    channel = random.integers(0, 3, 80).astype(np.int32)
    column = random.integers(0, 4, (80, 1)).astype(np.int32)
    level = random.uniform(0, 2, (80, 1))
    grid = np.zeros((3, 30_000, 4))
    for tick, channel_index, (column_index,), (height,) in zip(
        event_ticks, channel, column, level, strict=True
    ):
        grid[channel_index, tick:] = np.eye(4)[column_index] * height
    decay = np.exp(-TICK_S / time_constant_s) if time_constant_s else 0
    filtered = lfilter([1 - decay], [1, -decay], grid.sum(0), axis=0)
    first_tick = round(500 - 500 * aperture - delay_s / TICK_S)
    expected = [
        filtered[start + first_tick :][: round(1000 * aperture)].mean(0)
        for start in range(1000, 28_000, 1000)
    ]

    signals = StepSignals(event_ticks * TICK_S, channel, column, level, 4)
    response = MeterResponse(time_constant_s, delay_s, aperture)
    assert response.predict_samples(signals, np.arange(1, 29) * 1e-3) == pytest.approx(
        np.array(expected), abs=5e-3
    )


@pytest.mark.parametrize("seed", range(10))
def test_back_projection_is_the_adjoint_of_integration(seed):
    random = np.random.default_rng(seed)
    cuts_s = np.sort(random.uniform(0, 1, 40))
    edges_s = np.sort(random.uniform(0, 1, 25))
    power_w = random.uniform(0, 3, 39)
    factors = random.normal(size=24)
    response = MeterResponse(random.choice([0, 0.01, 0.3]), random.uniform(-0.1, 0.1))
    measured_j = response.integrate_signals(StepSignals.from_levels(cuts_s, np.r_[power_w, 0]), edges_s)[:, 0]
    assert power_w @ response.back_project(edges_s, factors, cuts_s) == pytest.approx(factors @ measured_j)
