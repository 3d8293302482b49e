"""How a supply filter and a meter turn the board's power into samples, and the adjoint of that map."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from powermemo_gui.core.arrays import Floats, Ints
from powermemo_gui.core.jit import LazyJitFunction

# A step's tail is below 3e-9 of its height after this many time constants.
TAIL_TIME_CONSTANTS = 20
# After this many it is below the resolution of a float64, and its decay need not be computed.
_SETTLING_TIME_CONSTANTS = 40


@dataclass(frozen=True, eq=False)
class StepSignals:
    """Piecewise-constant signals, one a column, as sums over independent channels such as CPUs.

    From `time_s[event]` until its next event, `channel[event]` adds `level[event, term]` to the signal
    `column[event, term]`. Times ascend, and every signal is 0 before the first event.
    """

    time_s: Floats
    channel: Ints
    column: Ints
    level: Floats
    column_count: int

    @classmethod
    def from_levels(cls, time_s: Floats, level: Floats) -> StepSignals:
        """Return signals that take the values `level[event]` or `level[event, column]` at `time_s[event]`."""
        level = level.reshape(len(time_s), -1)
        column = np.zeros(level.shape, np.int32)
        for index in range(1, level.shape[1]):
            column[:, index] = index
        return cls(time_s, np.zeros(len(time_s), np.int32), column, level, level.shape[1])


@dataclass(frozen=True)
class MeterResponse:
    """A first-order filter, then a delay, then a mean over the central part `aperture` of each sample.

    A meter that samples an instant at its timestamp has an `aperture` near 0 and a delay of half a period.
    """

    time_constant_s: float = 0.0
    delay_s: float = 0.0
    aperture: float = 1.0

    @property
    def tail_s(self) -> float:
        return TAIL_TIME_CONSTANTS * self.time_constant_s

    def predict_samples(self, signals: StepSignals, edges_s: Floats) -> Floats:
        """Return what the meter reads between ascending, distinct `edges_s`, indexed [interval, column]."""
        length_s = np.diff(edges_s)
        if self.aperture == 1:
            integrals = self.integrate_signals(signals, edges_s)
        else:
            dead_time_s = length_s * (1 - self.aperture) / 2
            gates_s = np.column_stack([edges_s[:-1] + dead_time_s, edges_s[1:] - dead_time_s])
            integrals = self.integrate_signals(signals, gates_s.ravel())[::2]
        integrals *= 1 / (length_s[:, None] * self.aperture)
        return integrals

    def integrate_signals(self, signals: StepSignals, edges_s: Floats) -> Floats:
        """Return the filtered, delayed signals' integrals between `edges_s`, indexed [interval, column]."""
        integrals = np.empty((len(edges_s), signals.column_count))
        loop = _integrate_filtered.select_implementation(signals.level.size + integrals.size)
        loop(
            signals.time_s,
            signals.channel,
            int(signals.channel.max(initial=0)) + 1,
            signals.column,
            signals.level,
            edges_s - self.delay_s,
            float(self.time_constant_s),
            integrals,
        )
        return integrals[1:]

    def back_project(self, edges_s: Floats, factors: Floats, cuts_s: Floats) -> Floats:
        """Apply the adjoint of `integrate_signals`, which is the same filter with time reversed.

        Each of `factors` belongs to an interval between the meter's `edges_s`. For each piece between
        `cuts_s`, the result is the sum over those intervals of factor times the joules that 1 W puts there.
        """
        reversed_signal = StepSignals.from_levels(-edges_s[::-1], np.append(factors[::-1], 0))
        return self.integrate_signals(reversed_signal, -cuts_s[::-1])[::-1, 0].copy()


@LazyJitFunction
def _integrate_filtered(
    time_s: Floats,
    channel: Ints,
    channel_count: int,
    column: Ints,
    level: Floats,
    edges_s: Floats,
    time_constant_s: float,
    integrals: Floats,
) -> None:
    """Set `integrals[k]` to the integral of z from `edges_s[k - 1]` to `edges_s[k]`, where τ z' = u - z.

    It tracks each signal u and the deficit u - z, which decays exponentially between steps. `integrals[0]`
    has no meaning.
    """
    column_count = integrals.shape[1]
    signal = np.zeros(column_count)
    deficit = np.zeros(column_count)
    latest_event = np.full(channel_count, -1, np.int64)
    rate_per_s = 1 / time_constant_s if time_constant_s > 0 else 0.0
    settling_s = _SETTLING_TIME_CONSTANTS * time_constant_s
    event = 0
    for edge in range(len(edges_s)):
        length_s = edges_s[edge] - edges_s[max(edge - 1, 0)]
        has_tail = event > 0 and edges_s[max(edge - 1, 0)] - time_s[event - 1] < settling_s
        decay = math.exp(-length_s * rate_per_s) if has_tail else 0.0
        lag_s = time_constant_s * (1 - decay)
        for index in range(column_count):
            integrals[edge, index] = signal[index] * length_s - deficit[index] * lag_s
            deficit[index] *= decay
        while event < len(time_s) and time_s[event] < edges_s[edge]:
            age_s = edges_s[edge] - time_s[event]
            decay = math.exp(-age_s * rate_per_s) if time_constant_s > 0 else 0.0
            step_integral_s = age_s - time_constant_s * (1 - decay)
            replaced = latest_event[channel[event]]
            latest_event[channel[event]] = event
            for term in range(level.shape[1]):
                index = column[event, term]
                height = level[event, term]
                if replaced >= 0:
                    old_index = column[replaced, term]
                    old_level = level[replaced, term]
                    if old_index == index:
                        height -= old_level
                    else:
                        integrals[edge, old_index] -= old_level * step_integral_s
                        signal[old_index] -= old_level
                        deficit[old_index] -= old_level * decay
                integrals[edge, index] += height * step_integral_s
                signal[index] += height
                deficit[index] += height * decay
            event += 1
