"""The idle level over time, from a fit's residuals: a backlight or a warming chip moves it slowly."""

from dataclasses import dataclass, replace

import numpy as np

from powermemo_gui.core.arrays import Floats, Ints

_MAX_WINDOWS = 192
_MIN_WINDOW_S = 0.05
_MIN_WINDOW_BINS = 3
_MIN_BINS = 30
_REWEIGHTING_ROUNDS = 8
# A bin is quiet if its modelled activity is below this fraction of the mean.
_QUIET_FRACTION = 0.05
_MIN_QUIET_BINS = 10
# The running threads may all draw more or less than their weights by about this fraction, and
# do so for about this long.
_ACTIVITY_SPREAD = 0.3
_PHASE_S = 3.0
# An offset or a drift is accepted only if it lowers -2 log(likelihood) by this much.
_SIGNIFICANCE = 12.0


@dataclass(frozen=True, eq=False)
class BaselineCorrection:
    """What to add to the fitted idle level at each of `time_s`, and the typical standard error of that."""

    time_s: Floats
    offset_w: Floats
    error_w: float

    def interpolate_offset(self, time_s: Floats) -> Floats:
        return np.interp(time_s, self.time_s, self.offset_w)


def estimate_baseline(
    time_s: Floats, residual_w: Floats, active_w: Floats, bin_s: float
) -> BaselineCorrection:
    """Return the correction that the residuals call for, which is 0 unless it is significant.

    The arrays have an entry for each bin, and `active_w` is the modelled power above idle. In each window of
    bins, residual = offset + slope * `active_w`. Only the offset belongs to the baseline, so a process that
    changes its power is not mistaken for it. The offsets are then smoothed as a random walk, and
    shifted to agree with the bins in which nothing ran.
    """
    if len(time_s) < _MIN_BINS:
        return BaselineCorrection(np.zeros(1), np.zeros(1), 0.0)
    window_bins = max(_MIN_WINDOW_BINS, round(_MIN_WINDOW_S / bin_s), -(-len(time_s) // _MAX_WINDOWS))
    window_count = max(len(time_s) // window_bins, 2)
    window = np.arange(len(time_s)) * window_count // len(time_s)
    # The windows of one phase share their deviation, so they must not average it away.
    slope_prior = _ACTIVITY_SPREAD**2 * max(_PHASE_S * window_count / (time_s[-1] - time_s[0]), 1)
    offset_w, variance = _regress_windows(window, residual_w, active_w, slope_prior)
    mean_variance = 1 / np.sum(1 / variance)
    mean_weights = mean_variance / variance
    mean_offset_w = float(mean_weights @ offset_w)

    # With the mean taken out and the noise scaled to 1, the walk's covariance is diagonal in these modes.
    centre_s = np.bincount(window, time_s) / np.bincount(window)
    deviation_w = np.sqrt(variance)
    walk = -np.abs(centre_s[:, None] - centre_s)
    walk -= mean_weights @ walk
    walk -= (walk @ mean_weights)[:, None]
    eigenvalues, modes = np.linalg.eigh(walk / np.outer(deviation_w, deviation_w))
    amplitudes = modes.T @ ((offset_w - mean_offset_w) / deviation_w)
    signal_variance = np.geomspace(0.1, 1e12, 66)[:, None] * eigenvalues.clip(0) / eigenvalues[-1]
    deviance = (amplitudes**2 / (1 + signal_variance) + np.log1p(signal_variance)).sum(1)
    if deviance.min() < amplitudes @ amplitudes - _SIGNIFICANCE:
        walk_rate = 2 * signal_variance[deviance.argmin(), -1] / eigenvalues[-1]
        correction = _smooth_offsets(centre_s, offset_w, variance, walk_rate)
    else:
        is_significant = mean_offset_w**2 > _SIGNIFICANCE * mean_variance
        correction = BaselineCorrection(np.zeros(1), np.array([mean_offset_w * is_significant]), 0.0)
    shift_w = _measure_quiet_offset(residual_w - correction.interpolate_offset(time_s), active_w)
    return replace(correction, offset_w=correction.offset_w + shift_w)


def _smooth_offsets(
    time_s: Floats, offset_w: Floats, variance: Floats, walk_rate: float
) -> BaselineCorrection:
    """Return the posterior mean of a random walk whose steps are heavy-tailed, so that jumps stay sharp.

    Its steps start with a variance of `walk_rate` per second, and are reweighted as those of a Student's t.
    """
    difference = np.diff(np.eye(len(time_s)), axis=0)
    step_s = np.diff(time_s)
    rates = np.full(len(step_s), walk_rate)
    for _ in range(_REWEIGHTING_ROUNDS):
        covariance = np.linalg.inv(np.diag(1 / variance) + (difference.T / (rates * step_s)) @ difference)
        smooth_w = covariance @ (offset_w / variance)
        step_variance = np.diag(covariance)[1:] + np.diag(covariance)[:-1] - 2 * np.diag(covariance, 1)
        observed_rates = (np.diff(smooth_w) ** 2 + step_variance) / step_s
        rates = (np.median(observed_rates) + observed_rates) / 2
    return BaselineCorrection(time_s, smooth_w, float(np.sqrt(np.diag(covariance).mean())))


def _measure_quiet_offset(residual_w: Floats, active_w: Floats) -> float:
    """Return the mean residual of the bins with next to no activity, or 0 if it is not significant."""
    quiet_w = residual_w[active_w < _QUIET_FRACTION * active_w.mean()]
    if len(quiet_w) < _MIN_QUIET_BINS:
        return 0.0
    batch_means_w = np.array([batch.mean() for batch in np.array_split(quiet_w, _MIN_QUIET_BINS)])
    mean_w = float(quiet_w.mean())
    return mean_w if mean_w**2 > _SIGNIFICANCE * batch_means_w.var(ddof=1) / _MIN_QUIET_BINS else 0.0


def _regress_windows(
    window: Ints, residual_w: Floats, active_w: Floats, slope_prior: float
) -> tuple[Floats, Floats]:
    """Return each window's offset and its variance, given the prior variance `slope_prior` of its slope."""
    precision = 1 / _estimate_bin_variance(window, residual_w, active_w)
    total_precision = np.bincount(window, precision)
    mean_residual_w = np.bincount(window, precision * residual_w) / total_precision
    mean_active_w = np.bincount(window, precision * active_w) / total_precision
    centred_w = active_w - mean_active_w[window]
    slope_variance = 1 / (np.bincount(window, precision * centred_w**2) + 1 / slope_prior)
    slope = np.bincount(window, precision * centred_w * residual_w) * slope_variance
    # A thread that runs all through a window may have changed its power, whatever the others' slope is.
    persistent_w = np.minimum.reduceat(active_w, np.cumsum(np.bincount(window)) - np.bincount(window)).clip(0)
    variance = 1 / total_precision + slope_variance * mean_active_w**2 + slope_prior * persistent_w**2
    return mean_residual_w - slope * mean_active_w, variance


def _estimate_bin_variance(window: Ints, residual_w: Floats, active_w: Floats) -> Floats:
    """Return a constant plus a multiple of `active_w`², so that quiet bins count most for the idle level."""
    count = np.bincount(window)
    scatter_w = residual_w - (np.bincount(window, residual_w) / count)[window]
    squares = scatter_w**2 * len(window) / (len(window) - len(count)) + 1e-30
    # Neighbouring residuals are correlated, which counts as fewer independent bins.
    correlation = np.clip(scatter_w[1:] @ scatter_w[:-1] / squares.sum(), 0, 0.9)
    is_quiet = active_w <= np.quantile(active_w, 0.1)
    constant = np.clip(squares[is_quiet].mean(), 0.01 * squares.mean(), squares.mean())
    growth = (squares.mean() - constant) / max(np.mean(active_w**2), 1e-300)
    return (constant + growth * active_w**2) * (1 + correlation) / (1 - correlation)
