"""Gauss-Newton iteration for a forward model's parameters, with a search for the meter's aperture."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from powermemo_gui.analysis.attribution.fit.design import ForwardModel
from powermemo_gui.analysis.attribution.fit.parameters import ParameterBlock
from powermemo_gui.analysis.attribution.fit.regression import (
    ScaleMoments,
    invert_covariance,
    solve_parameters,
    solve_posterior,
)
from powermemo_gui.analysis.attribution.fit.response_search import SIGNIFICANCE, ResponseSearch
from powermemo_gui.analysis.attribution.fit.validation import split_folds
from powermemo_gui.analysis.attribution.response import MeterResponse
from powermemo_gui.core.arrays import Floats

# With fewer bins the meter is taken to average over its period, with no lag.
_MIN_RESPONSE_BINS = 30
_MAX_ITERATIONS = 10
# The first step's limits: for the logarithm of a gain, and for the response as a fraction of its width.
_MAX_LOG_GAIN_STEP = 0.8
_MAX_RESPONSE_STEP = 0.7
_STEP_DECAY = 0.7
# Iteration ends once a step changes gains and the response by less than this, or by less than their noise.
_TOLERANCE = 0.02


class GaussNewtonSolver:
    """After `solve`, `parameters` and `posterior` are the result. `rows` is the last linearization."""

    def __init__(self, forward: ForwardModel) -> None:
        self.forward = forward
        self.folds = split_folds(forward.observations)
        layout = forward.layout
        power_w = forward.observations.power_w
        self._aperture = 1.0
        self._response = layout.get_slice(ParameterBlock.RESPONSE)
        self._timing = layout.get_slice(ParameterBlock.TIMING)
        self._gains = layout.get_indexes(ParameterBlock.POINT_GAIN, ParameterBlock.CPU_GAIN)
        self._fits_response = len(power_w) >= _MIN_RESPONSE_BINS
        self._sees_single_samples = forward.observations.sample_count == 1
        self._scale_count = max(int(math.log2(len(power_w) / 4)), 1)
        self._noise_guess = (0.1 * power_w.std()) ** 2 + (1e-4 * power_w.mean()) ** 2

        # The start: every thread draws the same, and gains follow the frequency as they usually do.
        self.parameters = np.zeros(layout.size)
        self.parameters[layout.get_slice(ParameterBlock.WEIGHT)] = 1
        if self._fits_response:
            search = self._create_search()
            lag = search.find_lag()
            self._set_response(search.find_aperture(lag) if self._sees_single_samples else lag)
        load = forward.predict_power(forward.get_signals(self.parameters), self.response)
        typical_w = _estimate_typical_power(load, power_w)
        self.parameters[layout.get_slice(ParameterBlock.WEIGHT)] = typical_w
        self.parameters[layout.get_slice(ParameterBlock.BASELINE)] = max(
            power_w.mean() - typical_w * load.mean(), 0
        )
        self._prior = layout.build_prior(typical_w, power_w.mean(), forward.observations.bin_s)
        self._prior_factors = np.ones(len(self._prior.components))

    @property
    def response(self) -> MeterResponse:
        return self.forward.layout.get_response(self.parameters, self._aperture)

    def solve(self) -> None:
        """Fit the response with the board, and then hold it while the threads' timing is fitted."""
        self._iterate_to_convergence()
        if self._fits_response and self._sees_single_samples:
            found = self._create_search().refine_response(self.response)
            if found != self.response:
                self._set_response(found)
                self._iterate_to_convergence()
        is_dropped = self._fits_response and self._aperture == 1 and not self._is_lag_significant()
        if is_dropped:
            self._set_response(MeterResponse())
        if is_dropped or len(self.forward.layout.timed_columns):
            self._fits_response = False
            self._iterate_to_convergence(fits_timing=True)

    def compute_fold_residuals(self) -> Floats:
        """Return every bin's residual under the board model of each fold alone, indexed [fold, bin]."""
        residuals_w = []
        for moments in self._moments:
            precision = self.posterior.prior_precision
            variance = self.posterior.noise_variance
            parameters, _ = solve_parameters(moments, self._origin, self._bounded_prior, precision, variance)
            parameters[self._timing] = 0
            residuals_w.append(self.rows @ np.r_[self._origin - parameters, 1])
        return np.array(residuals_w)

    def _iterate_to_convergence(self, fits_timing: bool = False) -> None:
        used = np.arange(len(self.parameters) + 1)
        if not fits_timing:
            used = np.delete(used, self._timing)
        for iteration in range(_MAX_ITERATIONS):
            self._origin = self.parameters
            self.rows = self.forward.linearize(self._origin, self._aperture, self._fits_response, fits_timing)
            self._moments = [
                ScaleMoments.from_rows(self.rows, fold, used, self._scale_count) for fold in self.folds
            ]
            self._take_step(_STEP_DECAY**iteration)
            standard_error = np.sqrt(np.diag(self.posterior.covariance))
            tolerance = np.maximum(self._scale_nonlinear(_TOLERANCE, _TOLERANCE), standard_error)
            if (np.abs(self.parameters - self._origin) <= tolerance).all():
                break

    def _take_step(self, step_scale: float) -> None:
        """Solve within the region in which the linearization can be trusted."""
        radius = step_scale * self._scale_nonlinear(
            _MAX_LOG_GAIN_STEP, _MAX_RESPONSE_STEP * self._fits_response
        )
        self._bounded_prior = replace(
            self._prior,
            lower=np.maximum(self._prior.lower, self._origin - radius),
            upper=np.minimum(self._prior.upper, self._origin + radius),
        )
        moments = self._moments[0] + self._moments[1]
        self.posterior = solve_posterior(
            moments, self._origin, self._bounded_prior, self._prior_factors, self._noise_guess
        )
        self._prior_factors = self.posterior.prior_factors
        self.parameters = self.posterior.parameters

    def _scale_nonlinear(self, log_gain: float, response_fraction: float) -> Floats:
        """Return these limits for the gains and the response, and infinity for the linear parameters."""
        limits = np.full(len(self._origin), np.inf)
        limits[self._gains] = log_gain
        width_s = max(self._aperture * self.forward.observations.bin_s, self._origin[self._response][0])
        limits[self._response] = response_fraction * width_s
        return limits

    def _is_lag_significant(self) -> bool:
        lag_s = self.parameters[self._response]
        precision = invert_covariance(self.posterior.covariance[self._response, self._response])
        is_negligible = np.abs(lag_s).sum() < 1e-3 * self.forward.observations.bin_s
        return bool(not is_negligible and lag_s @ precision @ lag_s >= SIGNIFICANCE)

    def _create_search(self) -> ResponseSearch:
        observations = self.forward.observations
        predict = partial(self.forward.predict_power, self.forward.get_signals(self.parameters))
        return ResponseSearch(predict, observations.power_w, observations.bin_s)

    def _set_response(self, response: MeterResponse) -> None:
        self.parameters = self.parameters.copy()
        self.parameters[self._response] = response.time_constant_s, response.delay_s
        self._aperture = response.aperture


def _estimate_typical_power(load: Floats, power_w: Floats) -> float:
    """Return the slope of `power_w` against `load`. A constant load is taken to draw half of the power."""
    mean_load = max(float(load.mean()), 1e-9)
    guess_w = 0.5 * power_w.mean() / max(mean_load, 0.1)
    ridge = (0.02 * mean_load) ** 2
    covariance = np.mean((load - mean_load) * (power_w - power_w.mean()))
    slope_w = (covariance + ridge * guess_w) / (load.var() + ridge)
    min_slope_w = max(0.02 * power_w.mean(), 0.1 * power_w.std()) / max(load.max(), 1)
    return float(max(slope_w, min_slope_w))
