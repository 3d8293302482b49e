"""From a guess to the clocks' exact relation and its error bound: least squares on ever finer bins."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from powermemo_gui.analysis.alignment.least_squares import (
    DRIFT_PRIOR_DEVIATION,
    DRIFT_VARIANCE_PER_S,
    Fit,
    Model,
    fit_model,
)
from powermemo_gui.analysis.alignment.load import Load
from powermemo_gui.analysis.alignment.search import Guess
from powermemo_gui.analysis.alignment.validation import is_blurred, is_partial, is_significant
from powermemo_gui.analysis.alignment.windows import Shift, Windows, read_windows
from powermemo_gui.core.arrays import Floats
from powermemo_gui.runfile.signal import Signal

_KNOT_SPACING_S = 15
_MAX_KNOTS = 128
_MIN_FIRST_BIN_S = 0.0003
_MIN_BIN_S = 4e-6
_BIN_RATIO = 8
_MAX_LEVELS = 9
_MAX_WEIGHT_WINDOWS = 48
_DECISIVE_Z = 3
# On the one real recording with sync pulses, the error reaches the bound that has no such margin.
_MISFIT_MARGIN = 1.5
# Traces give their times to the microsecond.
_TIMESTAMP_RESOLUTION_S = 1e-6
# The drift's prior is an even mixture of these: one crystal for both clocks, two ordinary ones, a poor one.
_DRIFT_DEVIATIONS = np.array([0, 30e-6, DRIFT_PRIOR_DEVIATION])


@dataclass(frozen=True, eq=False)
class Match:
    """`lag_s` is the supply filter's time constant, which is not in `shift`.

    `delay_bound_s` is the part of `error_s` that allows for a response of another shape than that filter's.
    """

    shift: Shift
    error_s: float
    lag_s: float
    delay_bound_s: float


class Rejection(Enum):
    """`PARTIAL` is a significant match that fails in part of the run, or whose edges are scattered."""

    INSIGNIFICANT = auto()
    PARTIAL = auto()


def refine_guess(load: Load, signal: Signal, guess: Guess) -> Match | Rejection:
    """Return the match of `load` with `signal` near `guess`, or why there is none."""
    shift = _place_knots(load, signal, guess)
    if shift is None:
        return Rejection.INSIGNIFICANT
    period_s = signal.samples.stream.period_s
    result = _fit_levels(signal, Model(load, shift), max(guess.within_s, _MIN_FIRST_BIN_S))
    if result is None:
        return Rejection.INSIGNIFICANT
    windows, fit = result
    fit, shift, aperture_error_s = _choose_aperture(windows, fit, period_s)
    if not is_significant(windows, fit, 5):
        return Rejection.INSIGNIFICANT
    if is_partial(windows, fit) or is_blurred(signal, windows, fit):
        return Rejection.PARTIAL
    correction_s = _shrink_drift(shift, fit)
    knot_errors_s = 3 * np.sqrt(fit.covariance_s2.diagonal()) + np.abs(correction_s)
    wander_s = 2 * math.sqrt(DRIFT_VARIANCE_PER_S * (shift.knots_s[1] - shift.knots_s[0]) ** 3 / 48)
    sampling_s = signal.samples.resolution_s / 2 + aperture_error_s + _TIMESTAMP_RESOLUTION_S
    delay_s = fit.model.lag_s + _MISFIT_MARGIN * _bound_misfit_delay(windows, fit)
    error_s = float(knot_errors_s.max()) + wander_s + sampling_s + delay_s
    return Match(shift.add_offset(correction_s), error_s, fit.model.lag_s, delay_s)


def _place_knots(load: Load, signal: Signal, guess: Guess) -> Shift | None:
    """Return the line of `guess`, with knots across the time that both files cover."""
    ends_s = guess.load_s + (signal.get_local_extent_s() - guess.shift_s - guess.load_s) / (1 + guess.drift)
    start_s, end_s = ends_s.clip(0, load.length_s)
    if end_s - start_s < 8 * signal.samples.stream.period_s or not len(load.time_s):
        return None
    knot_count = min(math.ceil((end_s - start_s) / _KNOT_SPACING_S) + 1, _MAX_KNOTS)
    knots_s = np.linspace(start_s, end_s, knot_count)
    return Shift(knots_s, guess.shift_s + guess.drift * (knots_s - guess.load_s))


def _fit_levels(signal: Signal, model: Model, first_bin_s: float) -> tuple[Windows, Fit] | None:
    """Fit on ever finer bins, until the filter, the noise or the sample rate sets a limit."""
    period_s = signal.samples.stream.period_s
    rows_per_bin = max(round(first_bin_s / period_s), 1)
    for level in range(_MAX_LEVELS):
        windows = read_windows(signal, model.load, model.shift, rows_per_bin)
        fit = fit_model(windows, model)
        if not (fit and is_significant(windows, fit, 3)):
            return None
        if level == 0:
            fit = _fit_weights(windows, fit.model)
        if not fit:
            return None
        model = fit.model
        next_bin_s = max(windows.bin_s / _BIN_RATIO, model.lag_s / 4, 4 * fit.edge_error_s, _MIN_BIN_S)
        next_rows = max(round(next_bin_s / period_s), 1)
        if next_rows / rows_per_bin > 2 / 3 and model.lag_s < 6 * windows.bin_s:
            break
        rows_per_bin = next_rows
    assert fit
    return windows, fit


def _fit_weights(windows: Windows, model: Model) -> Fit | None:
    """Fit the load's weights together with the clocks. Of many windows, a sample fixes the weights."""
    if not len(model.load.coefficients):
        return fit_model(windows, model)
    if len(windows.measured) <= _MAX_WEIGHT_WINDOWS:
        return fit_model(windows, model, fits_weights=True)
    fit = fit_model(windows.select_subset(_MAX_WEIGHT_WINDOWS), model, fits_weights=True)
    return fit_model(windows, replace(model, load=fit.model.load) if fit else model)


def _choose_aperture(windows: Windows, averaging: Fit, period_s: float) -> tuple[Fit, Shift, float]:
    """Decide whether the meter averages over its period or reads one instant.

    Return the better fit, the shift without the delays of filter and meter, and the error that remains if
    the data do not decide. A reading of one instant holds for a period, so it is half a period late.
    """
    model = averaging.model
    averaging_shift = model.shift.add_offset(-model.lag_s)
    instant = None
    if windows.rows_per_bin == 1:
        start = replace(model, shift=model.shift.add_offset(-period_s / 2), is_instant=True)
        is_short = len(windows.measured) <= _MAX_WEIGHT_WINDOWS
        instant = _fit_weights(windows, start) if is_short else fit_model(windows, start)
    if instant is None:
        return averaging, averaging_shift.add_offset(-period_s / 4), period_s / 4
    instant_shift = instant.model.shift.add_offset(-instant.model.lag_s)
    correlation = min(averaging.correlation, instant.correlation)
    residuals = windows.whiten_values(
        windows.measured - np.array([averaging.expected, instant.expected]), correlation
    )
    improvement = (residuals[0] ** 2 - residuals[1] ** 2)[windows.valid_pairs]
    z_score = improvement.mean() * math.sqrt(len(improvement)) / (improvement.std() + 1e-300)
    # An instant behind a filter of about one period imitates a mean, and such a coincidence is unlikely.
    needs_extra_filter = instant.model.lag_s > model.lag_s + 0.4 * period_s
    score = z_score - _DECISIVE_Z * needs_extra_filter
    instant_share = float(np.clip(0.5 + score / (2 * _DECISIVE_Z), 0, 1))
    difference_s = instant_shift.shift_s - averaging_shift.shift_s
    error_s = 0.0
    if z_score > -_DECISIVE_Z and score < _DECISIVE_Z:
        error_s = max(instant_share, 1 - instant_share) * abs(difference_s.mean())
    better = instant if instant_share > 0.5 else averaging
    return better, averaging_shift.add_offset(instant_share * difference_s), error_s


def _bound_misfit_delay(windows: Windows, fit: Fit) -> float:
    """Return the largest shift that the model's misfit could cause: |correlated residual| / |slope|.

    White noise averages out, but loads that follow the CPUs, such as memory and regulators, do not. At worst
    all of the correlated residual is a delay.
    """
    residual = windows.whiten_values(windows.measured - fit.expected, 0)
    slope = windows.whiten_values(fit.gain * fit.model.compute_slope(windows, windows.bin_s / 2), 0)
    has_edges = slope.any(1)
    variance = (residual[has_edges] ** 2).sum(1, keepdims=True)
    weights = 1 / (variance + np.median(variance) + 1e-300)
    products = weights * residual[has_edges, 1:] * residual[has_edges, :-1]
    autocovariance = products.sum() - 3 * math.sqrt((products**2).sum())
    return math.sqrt(max(autocovariance, 0) / (weights * slope[has_edges] ** 2).sum())


def _shrink_drift(shift: Shift, fit: Fit) -> Floats:
    """Return the change of `shift` that moves its drift to the posterior mean under `_DRIFT_DEVIATIONS`.

    The fit has the widest of those priors, under which a slow meter's noise would pass for drift.
    """
    length_s = np.ptp(shift.knots_s)
    drift = (shift.shift_s[-1] - shift.shift_s[0]) / length_s
    covariances = (fit.covariance_s2[-1] - fit.covariance_s2[0]) / length_s
    variance = (covariances[-1] - covariances[0]) / length_s
    # The estimate and its variance from the data alone.
    data_share = max(1 - variance / DRIFT_PRIOR_DEVIATION**2, 1e-6)
    data_drift = drift / data_share
    total_variances = variance / data_share + _DRIFT_DEVIATIONS**2
    log_likelihoods = -0.5 * (data_drift**2 / total_variances + np.log(total_variances))
    probabilities = np.exp(log_likelihoods - log_likelihoods.max())
    mean_drift = np.average(data_drift * _DRIFT_DEVIATIONS**2 / total_variances, weights=probabilities)
    return covariances * (mean_drift - drift) / variance
