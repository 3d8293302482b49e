"""Two folds of a fit's bins, and scores of a prediction."""

import numpy as np

from powermemo_gui.analysis.attribution.fit.observations import Observations
from powermemo_gui.core.arrays import Floats, Ints

# Folds take turns this long, so that a held-out bin is no close neighbour of a fitted one.
_FOLD_TURN_S = 0.25
_MIN_FOLD_TURNS = 8
_SCORE_BIN_S = 0.01
_MIN_SCORE_BINS = 50


def split_folds(observations: Observations) -> tuple[Ints, Ints]:
    """Return the bins of each fold."""
    bin_count = len(observations.interval)
    turn_bins = max(min(round(_FOLD_TURN_S / observations.bin_s), bin_count // _MIN_FOLD_TURNS), 1)
    fold = np.arange(bin_count) // turn_bins % 2
    return np.flatnonzero(fold == 0), np.flatnonzero(fold == 1)


def choose_score_bins(observations: Observations) -> int:
    """Return how many bins are averaged for a score, so that a fast meter's noise does not dominate it."""
    bin_count = len(observations.interval)
    return max(min(round(_SCORE_BIN_S / observations.bin_s), bin_count // _MIN_SCORE_BINS), 1)


def average_bins(values: Floats, count: int) -> Floats:
    """Return the means of each `count` consecutive `values`."""
    return values[: len(values) // count * count].reshape(-1, count).mean(1)


def compute_r_squared(measured_w: Floats, residual_w: Floats) -> float:
    """Return the explained fraction of the variance, or NaN if `measured_w` is constant."""
    variance = float(measured_w.var())
    if variance <= 1e-20 * float(measured_w @ measured_w) / len(measured_w):
        return np.nan
    return 1 - float(np.mean(residual_w**2)) / variance
