"""A rail's formula, applied to a stream's stored rows."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.polynomial.polynomial import polyval

from powermemo_gui.core.arrays import Array, Floats
from powermemo_gui.core.streams import Formula, Stream, Tap
from powermemo_gui.runfile.reduction import BIN_ROWS, HUGE
from powermemo_gui.runfile.stored import StoredArray
from powermemo_gui.runfile.timebase import TimestampedTimebase, UniformTimebase

_NO_HOLDS = np.empty(0)
_MAX_VALID_MAGNITUDE = 1e100
_IDENTITY_CUBICS = np.array([[0.0, 1.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0]])


def find_restarts(counts: Floats) -> Array:
    """Return whether a counter wrapped or was reset in each step, whose increase is then unknown.

    Noise can lower a counter slightly, but only a restart halves it.
    """
    return (counts[:-1] > 0) & (counts[1:] < counts[:-1] / 2)


class QuantitySamples:
    """One quantity, such as a rail's power, row by row."""

    def __init__(
        self,
        stream: Stream,
        formula: Formula,
        channels: Sequence[StoredArray],
        timebase: UniformTimebase | TimestampedTimebase,
        clipped: StoredArray,
    ) -> None:
        self.stream = stream
        self.clipped = clipped
        self._formula = formula
        self._channels = channels
        self._channel_indexes = [stream.index(tap.channel) for tap in formula.taps]
        specs = [stream.channels[index] for index in self._channel_indexes]
        self.cumulative = specs[0].cumulative
        self._wrap = specs[0].wrap
        # A voltage changes too slowly for its own lag to matter.
        self.origin_ns = stream.origin_ns + round(specs[0].lag_s * 1e9)
        self.resolution_s = max(stream.period_s, specs[0].update_s)
        is_integer = np.dtype(specs[0].dtype).kind in "iu"
        self.count_size = abs(float(self._compute_polynomial(formula.value)[1])) if is_integer else 0.0
        if self.cumulative:
            if not isinstance(timebase, TimestampedTimebase):
                raise ValueError("a cumulative channel needs timestamps")
            timebase = TimestampedTimebase(timebase.time_s, None)
        self.timebase = timebase
        # A DAQ's codes go to the loop untouched. They cannot be missing, and its cubic scales them.
        self.raw = (
            isinstance(timebase, UniformTimebase)
            and formula.over is None
            and all(np.dtype(spec.dtype) == np.int16 and len(spec.scale) <= 4 for spec in specs)
        )
        # So do other values, wherever none is missing.
        self._is_direct = self.raw or (
            not self.cumulative
            and formula.over is None
            and all(spec.dtype == "<f8" and len(spec.scale) <= 2 for spec in specs)
        )
        self.window_rows = BIN_ROWS * (1024 if self.raw else 128 if self._is_direct else 32)

    @property
    def row_count(self) -> int:
        return max(min(channel.row_count for channel in self._channels) - self.cumulative, 0)

    def read_operands(self, low: int, high: int) -> tuple[Array, Array, Floats, Floats]:
        """Return the first four arguments of `add_window` for the rows from `low` to `high`."""
        if self._is_direct:
            left = self._read_tap(self._formula.value, low, high)
            right = self._read_tap(self._formula.times, low, high) if self._formula.times else left
            if self.raw or all(
                operand.min(initial=0) > -_MAX_VALID_MAGNITUDE
                and operand.max(initial=0) < _MAX_VALID_MAGNITUDE
                for operand in (left, right)[: len(self._channel_indexes)]
            ):
                return (
                    left,
                    right,
                    self._cubics,
                    _NO_HOLDS
                    if isinstance(self.timebase, UniformTimebase)
                    else self.timebase.get_holds_s(low, high),
                )
        values, hold_s = self.read_values(low, high)
        return values, values, _IDENTITY_CUBICS, hold_s

    def read_values(self, low: int, high: int) -> tuple[Floats, Floats]:
        """Return the value and hold time of the rows from `low` to `high`. Both are 0 for a missing value."""
        formula = self._formula
        hold_s = self.timebase.get_holds_s(low, high)
        with np.errstate(all="ignore"):
            if self.cumulative:
                values = self._read_increments(formula.value, low, high) / hold_s
            else:
                values = self._read_scaled(formula.value, low, high)
            if formula.times:
                values *= self._read_scaled(formula.times, low, high)
            if formula.over:
                values /= self._read_scaled(formula.over, low, high)
        is_valid = np.abs(values) < HUGE
        return np.where(is_valid, values, 0.0), np.where(is_valid, hold_s, 0.0)

    def read_clipped_rows(self, first: int) -> tuple[Array, Array]:
        """Return the first and last row of each interval in which an input clipped, from entry `first` on."""
        spans = self.clipped.read(first)
        spans = spans[np.isin(spans["channel"], self._channel_indexes) & (spans["start"] < self.row_count)]
        return np.sort(spans["start"]), np.sort(np.minimum(spans["end"], self.row_count)) - 1

    def _read_tap(self, tap: Tap, low: int, high: int) -> Array:
        return self._channels[self.stream.index(tap.channel)].read(low, high)

    def _compute_polynomial(self, tap: Tap) -> Floats:
        scale = np.array(self.stream.channels[self.stream.index(tap.channel)].scale, float)
        scale[0] -= tap.offset
        return scale * tap.gain

    def _read_scaled(self, tap: Tap, low: int, high: int) -> Floats:
        return polyval(
            self._read_tap(tap, low, high).astype(float, copy=False), self._compute_polynomial(tap)
        )

    def _read_increments(self, tap: Tap, low: int, high: int) -> Floats:
        counts = self._read_tap(tap, low, high + 1).astype(float, copy=False)
        if self._wrap:
            increments = np.diff(counts) % self._wrap
            restarted = increments > self._wrap / 2
        else:
            increments = np.diff(counts)
            restarted = find_restarts(counts)
        return np.where(restarted, np.nan, increments * self._compute_polynomial(tap)[1])

    @cached_property
    def _cubics(self) -> Floats:
        cubics = np.zeros((2, 4))
        cubics[1, 0] = 1.0
        for cubic, tap in zip(cubics, (self._formula.value, self._formula.times), strict=True):
            if tap:
                polynomial = self._compute_polynomial(tap)
                cubic[: len(polynomial)] = polynomial
        return cubics
