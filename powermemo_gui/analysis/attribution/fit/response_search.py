"""A direct search for the meter's response, where the fit's derivatives could lead to a local optimum."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from powermemo_gui.analysis.attribution.fit.parameters import MAX_DELAY_BINS, MAX_TIME_CONSTANT_BINS
from powermemo_gui.analysis.attribution.response import MeterResponse
from powermemo_gui.core.arrays import Floats

# A response is preferred to a simpler one only if it lowers -2 log(likelihood) by this much.
SIGNIFICANCE = 16.0
_TIME_CONSTANT_BINS = (0, 0.3, 1, 3, 10)
_DELAY_BINS = (-1, -0.5, 0.5, 1)
_APERTURES = (1 / 2, 1 / 5, 1 / 15, 1 / 50, 1 / 200)

Predict = Callable[[MeterResponse], Floats]


class ResponseSearch:
    """`predict` gives the model's mean power in the bins of `measured_w`, which last `bin_s` each."""

    def __init__(self, predict: Predict, measured_w: Floats, bin_s: float) -> None:
        self._predict = predict
        # Differences are blind to slow loads, such as a backlight.
        self._measured_change_w = np.diff(measured_w)
        self._bin_s = bin_s
        self._get_deviance = cache(self._compute_deviance)

    def find_lag(self) -> MeterResponse:
        """Return a rough time constant and delay of an averaging meter."""
        filters = [MeterResponse(bins * self._bin_s) for bins in _TIME_CONSTANT_BINS]
        best = min(filters, key=self._get_deviance)
        delays = [MeterResponse(best.time_constant_s, bins * self._bin_s) for bins in _DELAY_BINS]
        return self._select_response(MeterResponse(), min([best, *delays], key=self._get_deviance))

    def find_aperture(self, start: MeterResponse) -> MeterResponse:
        """Return a response with a shorter aperture than `start` if that is clearly better, or `start`."""
        best = start
        for aperture in (aperture for aperture in _APERTURES if aperture < start.aperture):
            # Most meters with a short aperture sample at their timestamp.
            delays_s = best.delay_s, self._bin_s / 2
            candidates = [
                MeterResponse(time_constant_s, delay_s, aperture)
                for time_constant_s in (best.time_constant_s, 0)
                for delay_s in delays_s
            ]
            narrower = min(candidates, key=self._get_deviance)
            if self._get_deviance(narrower) > self._get_deviance(best) + SIGNIFICANCE:
                break
            best = self._select_response(best, self._minimize_deviance(narrower, aperture * self._bin_s / 2))
        return best

    def refine_response(self, current: MeterResponse) -> MeterResponse:
        """Return the result of a new search from a full aperture, if it clearly beats `current`."""
        averaging = self._minimize_deviance(replace(current, aperture=1.0), self._bin_s / 4)
        return self._select_response(current, self.find_aperture(averaging))

    def _select_response(self, simple: MeterResponse, candidate: MeterResponse) -> MeterResponse:
        return (
            candidate if self._get_deviance(candidate) < self._get_deviance(simple) - SIGNIFICANCE else simple
        )

    def _minimize_deviance(self, response: MeterResponse, step_s: float) -> MeterResponse:
        """Move by `step_s` or a quarter of it, along the delay or at a constant lag, while that helps."""
        for size_s in (step_s, step_s / 4):
            for _ in range(6):
                moves = [(0, size_s), (0, -size_s), (size_s, -size_s), (-size_s, size_s)]
                best = min(
                    [response, *(self._shift_response(response, *move) for move in moves)],
                    key=self._get_deviance,
                )
                if best is response:
                    break
                response = best
        return response

    def _shift_response(
        self, response: MeterResponse, time_constant_s: float, delay_s: float
    ) -> MeterResponse:
        max_delay_s = MAX_DELAY_BINS * self._bin_s
        return MeterResponse(
            min(max(response.time_constant_s + time_constant_s, 0), MAX_TIME_CONSTANT_BINS * self._bin_s),
            min(max(response.delay_s + delay_s, -max_delay_s), max_delay_s),
            response.aperture,
        )

    def _compute_deviance(self, response: MeterResponse) -> float:
        """Return -2 log(likelihood) of the best positive multiple of the prediction, less a constant."""
        predicted_change_w = np.diff(self._predict(response))
        norms = np.linalg.norm(predicted_change_w) * np.linalg.norm(self._measured_change_w)
        correlation = max(float(predicted_change_w @ self._measured_change_w / norms), 0.0) if norms else 0.0
        return len(predicted_change_w) * math.log(max(1 - correlation**2, 1e-12))
