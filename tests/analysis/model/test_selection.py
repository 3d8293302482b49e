"""The default fit against plain least squares, and the limits that its choice of forms must respect."""

import numpy as np
import pytest

from powermemo_gui.analysis.model.fitting import fit_power_model
from powermemo_gui.analysis.model.search import FitOptions, search_models
from powermemo_gui.importers.model_tables.jobs import fit_model
from tests.support.counter_boards import BOARDS
from tests.support.counter_samples import ARMPM
from tests.support.model_baseline import compute_baseline_error_percent, simulate_baseline_board


@pytest.mark.parametrize("seed", [10, 11])
def test_default_matches_baseline_where_the_baseline_is_the_true_model(seed):
    data = simulate_baseline_board(seed)
    assert fit_power_model(data).held_out.mean_error_percent < 1.02 * compute_baseline_error_percent(data)


def test_default_beats_baseline_on_a_nonlinear_board():
    data = BOARDS["saturating"].record(12, 80, 15)[0]
    assert fit_power_model(data).held_out.mean_error_percent < compute_baseline_error_percent(data)


def test_default_beats_baseline_on_armpm(samples):
    fitted = fit_model(samples / "counters/armpm-xu3-a15-parsec.tsv", **ARMPM)
    assert fitted.held_out.mean_error_percent < compute_baseline_error_percent(fitted.data)


def test_least_squares_candidate_has_the_baseline_error():
    data = simulate_baseline_board(12, workload_count=8)
    candidates = {
        candidate.form.name: candidate for candidate in search_models(data, FitOptions()).candidates
    }
    error_percent = 100 * candidates["V², full, least squares"].error
    assert error_percent == pytest.approx(compute_baseline_error_percent(data), rel=1e-4)


@pytest.mark.parametrize("max_counters", [2, 3, 4])
def test_averaged_model_respects_the_counter_limit(max_counters):
    for seed in range(5):
        data = BOARDS["hidden"].record(12, seed, 10)[0]
        assert len(search_models(data, FitOptions(most_counters=max_counters)).model.counters) <= max_counters


def test_two_training_workloads_give_finite_estimates():
    data = simulate_baseline_board(13, workload_count=3, cheap_counter_count=8)
    assert np.isfinite(fit_power_model(data).held_out.predicted_w).all()
