"""Gauss-Newton on one set of windows, for the clocks, the supply filter and the load's weights.

    measured = gain * meter(filter(load(t - shift(t) + lag_s); lag_s)) + AR(1) noise

The shift includes the filter's delay, and the filter's parameter is lag_s². The two are then nearly
independent, whereas a change of lag_s alone is mostly a delay.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from powermemo_gui.analysis.alignment.load import Load
from powermemo_gui.analysis.alignment.windows import Shift, Windows, compute_response
from powermemo_gui.core.arrays import Floats
from powermemo_gui.devices.clock_probes import MAX_DRIFT

# The variance that drift gains in a second: 2 ppm in 100 s, as when a board warms up.
DRIFT_VARIANCE_PER_S = 2e-6**2 / 100
DRIFT_PRIOR_DEVIATION = MAX_DRIFT / 3
# Residuals are taken to be independent between blocks of this many bins.
BLOCK_BINS = 8
_MAX_ITERATIONS = 14
_MAX_CORRELATION = 0.9
# The step of numerical derivatives, in bins.
_MAX_STEP = 1 / 4
_MIN_STEP = 1 / 32
# The parameters are the knots, then these.
_LAG = 0
_GAIN = 1
_COEFFICIENTS = 2


@dataclass(frozen=True, eq=False)
class Model:
    """`shift` includes the delay `lag_s`. A meter that `is_instant` reads the start of each bin."""

    load: Load
    shift: Shift
    lag_s: float = 0.0
    is_instant: bool = False

    def predict_readings(self, windows: Windows, step_s: float, weights: Floats | None = None) -> Floats:
        """Return `compute_response` for `weights`, by default the load's. An instant lasts `step_s`."""
        weights = self.load.weights[:, None] if weights is None else weights
        edges_s = self.shift.to_load(windows.edges_s) + self.lag_s
        return compute_response(self.load, weights, edges_s, self.lag_s, step_s if self.is_instant else None)

    def compute_slope(self, windows: Windows, step_s: float) -> Floats:
        """Return the derivative [window, bin] of the prediction by the shift, over `step_s` to each side."""
        later = replace(self, shift=self.shift.add_offset(step_s)).predict_readings(windows, step_s)
        earlier = replace(self, shift=self.shift.add_offset(-step_s)).predict_readings(windows, step_s)
        return (later[0] - earlier[0]) / (2 * step_s)


@dataclass(frozen=True, eq=False)
class Fit:
    """`expected` is [window, bin], and the residual has the autocorrelation `correlation`.

    `covariance_s2` is that of the knots, and `edge_error_s` their standard error where the edges are.
    """

    model: Model
    gain: float
    expected: Floats
    correlation: float
    covariance_s2: Floats
    edge_error_s: float


def fit_model(windows: Windows, model: Model, fits_weights: bool = False) -> Fit | None:
    """Return the fit nearest to `model`, or None if the signal does not rise with the load there."""
    knot_count = len(model.shift.knots_s)
    bin_s = windows.bin_s
    step_s = _MAX_STEP * bin_s
    correlation = 0.0
    for iteration in range(_MAX_ITERATIONS):
        response = model.predict_readings(windows, step_s)[0]
        measured = windows.whiten_values(windows.measured, correlation)
        expected = windows.whiten_values(response, correlation)
        gain = np.vdot(measured, expected) / (np.vdot(expected, expected) + 1e-300)
        if not gain > 0:
            return None
        lag_step_s2 = max(0.6 * model.lag_s, step_s) ** 2
        jacobian = _compute_jacobian(windows, model, response, step_s, lag_step_s2, fits_weights)
        jacobian = gain * windows.whiten_values(jacobian, correlation)
        if not jacobian[0].any():
            return None
        residual = measured - gain * expected
        change, covariance, edge_error_s = _solve_step(windows, model, jacobian, residual, step_s)

        lag_index = knot_count + _LAG
        lag_s2 = model.lag_s**2 + lag_step_s2 * change[lag_index]
        lag_error_s2 = lag_step_s2 * math.sqrt(covariance[lag_index, lag_index])
        if lag_s2 < 2 * lag_error_s2:  # no filter is significant, so solve with lag_s = 0
            change -= covariance[lag_index] * (lag_s2 / lag_step_s2) / covariance[lag_index, lag_index]
            lag_s2 = 0
        lag_s = min(math.sqrt(lag_s2), 3 * max(model.lag_s, bin_s))
        shift_change_s = _limit_magnitude(change[:knot_count], 2 * bin_s)
        moved_s = max(np.abs(shift_change_s).max(), abs(lag_s - model.lag_s))
        load = model.load
        weight_change = 0.0
        if fits_weights:
            coefficient_change = change[knot_count + _COEFFICIENTS :]
            weight_change = np.abs(load.features @ coefficient_change).max()
            load = replace(load, coefficients=load.coefficients + coefficient_change / max(weight_change, 1))
        model = Model(load, model.shift.add_offset(shift_change_s), lag_s, model.is_instant)
        correlation = _estimate_correlation(windows, windows.measured - gain * response)

        # Single samples resolve far less than a bin, so their derivatives narrow as the fit converges.
        previous_step_s = step_s
        tolerance_s = bin_s / 25
        if windows.rows_per_bin == 1:
            step_s = float(np.clip(max(4 * edge_error_s, moved_s, step_s / 3), _MIN_STEP * bin_s, step_s))
            tolerance_s = min(tolerance_s, max(edge_error_s, bin_s / 200))
        if iteration and moved_s < tolerance_s and weight_change < 0.15 and step_s > 0.7 * previous_step_s:
            break
    knot_covariance_s2 = covariance[:knot_count, :knot_count]
    return Fit(model, gain, gain * response, correlation, knot_covariance_s2, edge_error_s)


def _compute_jacobian(
    windows: Windows, model: Model, response: Floats, step_s: float, lag_step_s2: float, fits_weights: bool
) -> Floats:
    """Return derivatives [parameter, window, bin]: by the shift, then by the parameters after the knots."""
    smoother = replace(model, lag_s=math.sqrt(model.lag_s**2 + lag_step_s2)).predict_readings(windows, step_s)
    derivatives = [model.compute_slope(windows, step_s)[None], smoother - response, response[None]]
    if fits_weights:
        derivatives.append(
            model.predict_readings(windows, step_s, model.load.weights[:, None] * model.load.features)
        )
    return np.concatenate(derivatives)


def _solve_step(
    windows: Windows, model: Model, jacobian: Floats, residual: Floats, step_s: float
) -> tuple[Floats, Floats, float]:
    """Return the parameters' change, their covariance, and the shift's standard error at the edges."""
    knots_s = model.shift.knots_s
    knot_count = len(knots_s)
    slope = jacobian[0]
    resolution_s = 2 * step_s if model.is_instant else 0.0
    weights = _compute_window_weights(windows, residual, jacobian[1 + _GAIN], slope, resolution_s)
    # The knots are far apart, so the shift is taken to be constant within a block of bins.
    block_starts = np.arange(0, slope.shape[1], BLOCK_BINS)
    block_middles = np.minimum(block_starts + 1 + BLOCK_BINS // 2, slope.shape[1])
    block_s = model.shift.to_load(windows.edges_s[:, block_middles]).ravel()
    position = np.interp(block_s, knots_s, np.arange(knot_count))
    basis = np.maximum(1 - np.abs(position - np.arange(knot_count)[:, None]), 0)

    columns = np.concatenate([jacobian, residual[None]])
    slope_products = np.add.reduceat(columns * (weights * slope), block_starts, axis=-1)
    slope_products = slope_products.reshape(len(columns), -1)
    others = (columns[1:] * np.sqrt(weights)).reshape(len(columns) - 1, -1)
    knot_information = (basis * slope_products[0]) @ basis.T
    cross_terms = basis @ slope_products[1:].T
    augmented = np.block([[knot_information, cross_terms], [cross_terms.T, others @ others.T]])
    normal_matrix = augmented[:-1, :-1]
    moments = augmented[:-1, -1]

    clock_precision = _build_clock_prior(knots_s)
    normal_matrix[:knot_count, :knot_count] += clock_precision
    moments[:knot_count] -= clock_precision @ (model.shift.shift_s - model.shift.shift_s.mean())
    # The prior of the coefficients is standard normal. The other terms only keep the matrix regular.
    diagonal = np.ones(len(moments))
    diagonal[:knot_count] = (30 * windows.bin_s) ** -2
    diagonal[knot_count + _LAG] = 1e-4
    diagonal[knot_count + _GAIN] = 1e-6
    normal_matrix += np.diag(diagonal)
    if len(moments) > knot_count + _COEFFICIENTS:
        moments[knot_count + _COEFFICIENTS :] -= model.load.coefficients
    covariance = np.linalg.inv(normal_matrix)
    edge_variance_s2 = (
        np.vdot(covariance[:knot_count, :knot_count], knot_information) / knot_information.sum()
    )
    return covariance @ moments, covariance, math.sqrt(max(edge_variance_s2, 0))


def _build_clock_prior(knots_s: Floats) -> Floats:
    """Return the inverse covariance of the shifts of two crystals: little drift, which changes slowly."""
    identity = np.eye(len(knots_s))
    curvature = np.diff(identity, 2, axis=0)
    drift = (identity[-1] - identity[0]) / np.ptp(knots_s)
    curvature_variance_s2 = 2 / 3 * DRIFT_VARIANCE_PER_S * (knots_s[1] - knots_s[0]) ** 3
    return curvature.T @ curvature / curvature_variance_s2 + np.outer(drift, drift) / DRIFT_PRIOR_DEVIATION**2


def _compute_window_weights(
    windows: Windows, residual: Floats, expected: Floats, slope: Floats, resolution_s: float
) -> Floats:
    """Return [window, 1]: the inverse variance at the edges. A window with other loads in it counts less."""
    variance = (residual**2).sum(1) / np.maximum(windows.valid_pairs.sum(1), 1)
    has_edges = slope.any(1)
    weights = 1 / (variance + np.median(variance[has_edges]) + 1e-12 * (expected**2).mean())[:, None]
    scores = weights * slope * residual
    information = weights * slope**2
    # The score's variance is at least that of independent bins, of blocks, and of rounding each edge's time.
    score_variance = max(
        (scores**2).sum(),
        (sum_blocks(scores) ** 2).sum(),
        (information**2).sum() * (resolution_s**2 + (1e-3 * windows.bin_s) ** 2) / 12,
    )
    return weights * information.sum() / score_variance


def sum_blocks(values: Floats) -> Floats:
    """Return the sums over blocks of `BLOCK_BINS` along the last axis."""
    return np.add.reduceat(values, np.arange(0, values.shape[-1], BLOCK_BINS), axis=-1)


def _estimate_correlation(windows: Windows, residual: Floats) -> float:
    centred = windows.whiten_values(residual, 0)
    correlation = np.vdot(centred[:, 1:], centred[:, :-1]) / (np.vdot(centred, centred) + 1e-300)
    return float(np.clip(correlation, 0, _MAX_CORRELATION))


def _limit_magnitude(values: Floats, limit: float) -> Floats:
    return values * (limit / max(np.abs(values).max(), limit))
