"""Welch intervals, Holm-corrected verdicts and sample sizes, against scipy and simulation."""

import numpy as np
import pytest
from scipy import stats

from powermemo_gui.analysis.comparison.welch import compute_changes


def compute_change(before, after):
    return compute_changes(np.array([before], float), np.array([after], float))[0]


def test_welch_interval_matches_scipy():
    random = np.random.default_rng(1)
    for _ in range(200):
        before, after = (random.normal(10, random.uniform(0.01, 3), random.integers(2, 12)) for _ in "ab")
        change = compute_change(before, after)
        expected = stats.ttest_ind(after, before, equal_var=False)
        assert (change.low, change.high) == pytest.approx(tuple(expected.confidence_interval()))
        assert change.p_value == pytest.approx(expected.pvalue)
        assert bool(change.direction) == (change.low > 0 or change.high < 0)


@pytest.mark.parametrize(("runs", "other_runs", "other_spread"), [(5, 5, 1), (10, 10, 1), (12, 5, 3)])
def test_false_positive_rate_is_5_percent(runs, other_runs, other_spread):
    random = np.random.default_rng(2)
    false_positives = [
        bool(
            compute_change(
                random.normal(20, 0.5, runs), random.normal(20, 0.5 * other_spread, other_runs)
            ).direction
        )
        for _ in range(4000)
    ]
    assert 0.035 < np.mean(false_positives) < 0.065


def test_holm_correction_bounds_family_wise_error_rate():
    random = np.random.default_rng(3)
    tables = [compute_changes(*random.normal(5, 1, (2, 40, 6))) for _ in range(1000)]
    assert np.mean([any(row.low > 0 or row.high < 0 for row in rows) for rows in tables]) > 0.7
    assert 0.01 < np.mean([any(row.direction for row in rows) for rows in tables]) < 0.06


def test_suggested_sample_size_has_80_percent_power():
    """Against the exact power of Student's test."""
    before = np.array([9, 10, 11.0])
    for effect in (0.3, 0.5, 1.0):
        change = compute_change(before, before + effect)
        assert change.verdict == f"cannot tell; about {change.more_runs} more runs needed"
        runs = 3 + change.more_runs
        power = stats.nct.sf(stats.t.ppf(0.975, 2 * runs - 2), 2 * runs - 2, effect * (runs / 2) ** 0.5)
        assert power == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ([10], [20], "cannot tell from one run"),
        ([10, 10.1, 9.9], [20], "cannot tell from one run"),
        ([10, 10.01, 9.99], [10.01, 10, 10], "same within 1%"),
        ([10, 10], [10, 10], "same within 1%"),
        ([10, 10], [11, 11], "higher"),
        ([5, 10, 15], [5, 10, 15], "cannot tell; over 1000 more runs needed"),
        ([np.nan, np.nan], [1, 2], "not known"),
    ],
)
def test_verdict_text(before, after, verdict):
    assert compute_change(before, after).verdict == verdict
