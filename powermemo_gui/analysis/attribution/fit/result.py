"""The outcome of fitting one rail, and its form as arrays for the cache."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from powermemo_gui.analysis.attribution.board_model import BoardModel
from powermemo_gui.analysis.attribution.response import MeterResponse
from powermemo_gui.core.arrays import Array, Floats


@dataclass(frozen=True, eq=False)
class FitErrors:
    """Standard errors of attributed energy. The arrays are indexed by owner, and are per second of exposure.

    `weight_w[level, owner]` adds up over the owners of one process, one thread or one block, as `ErrorLevel`
    numbers them. `pooled_w` adds in quadrature: it is for owners that share a weight.
    `ambiguous[level, owner]` is 1 where the run cannot tell that group's power from that of others.

    Its power also deviates at random by `scatter_w`, for `correlation_s` at a time.
    """

    weight_w: Floats
    pooled_w: Floats
    ambiguous: Floats
    scatter_w: Floats
    correlation_s: float


@dataclass(frozen=True)
class FitQuality:
    """How well the model predicts the meter, over `observed_s`. The scores are for bins of `score_bin_s`.

    `activity_r_squared` is the held-out score with a constant idle level.

    `idle_w` is NaN if the run cannot tell the idle level, and `idle_drift_w` is its standard deviation over
    time. `point_count` counts the operating points at which threads ran.
    """

    r_squared: float
    held_out_r_squared: float
    activity_r_squared: float
    residual_rms_w: float
    score_bin_s: float
    score_bin_count: int
    observed_s: float
    idle_w: float
    idle_drift_w: float
    weight_count: int
    point_count: int


@dataclass(frozen=True, eq=False)
class RailFit:
    """`radio_w` has the power of each of the radio's states, and is empty if they were not fitted."""

    model: BoardModel
    response: MeterResponse
    errors: FitErrors
    quality: FitQuality
    radio_w: Floats

    def to_arrays(self) -> list[Array]:
        parts = self.model, self.response, self.errors, self.quality
        return [*(np.asarray(value) for part in parts for value in vars(part).values()), self.radio_w]

    @classmethod
    def from_arrays(cls, arrays: Sequence[Array]) -> RailFit:
        values: Iterator[Any] = (array if array.ndim else array.item() for array in arrays)

        def take_fields(kind: type) -> list[Any]:
            return [next(values) for _ in fields(kind)]

        return cls(
            BoardModel(*take_fields(BoardModel)),
            MeterResponse(*take_fields(MeterResponse)),
            FitErrors(*take_fields(FitErrors)),
            FitQuality(*take_fields(FitQuality)),
            next(values),
        )
