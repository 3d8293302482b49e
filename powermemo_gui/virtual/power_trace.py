"""A rail's true power: a step function of the host's time, and a filter between it and the meter."""

from bisect import bisect_right

import numpy as np

from powermemo_gui.core.arrays import Floats


class TruePowerTrace:
    """A piecewise constant power against host time."""

    def __init__(self, power_w: float) -> None:
        self._times_ns = [0]
        self._powers_w = [power_w]

    def set_power(self, host_ns: int, power_w: float) -> None:
        """Set the power from `host_ns` on, replacing any steps at or after that time."""
        while self._times_ns and self._times_ns[-1] >= host_ns:
            del self._times_ns[-1], self._powers_w[-1]
        self._times_ns.append(host_ns)
        self._powers_w.append(power_w)

    def take_steps(self, start_host_ns: float) -> tuple[list[int], list[float]]:
        """Return step times and powers from the step active at `start_host_ns`. Discard earlier steps."""
        first = bisect_right(self._times_ns, start_host_ns) - 1
        del self._times_ns[:first], self._powers_w[:first]
        return self._times_ns, self._powers_w


class SummedPowerTrace(TruePowerTrace):
    """One rail that feeds two loads."""

    def __init__(self, *parts: TruePowerTrace) -> None:
        self._parts = parts

    def take_steps(self, start_host_ns: float) -> tuple[list[int], list[float]]:
        steps = [part.take_steps(start_host_ns) for part in self._parts]
        times_ns = np.unique(
            np.concatenate([times for times, _ in steps]).clip(min=max(times[0] for times, _ in steps))
        )
        levels_w = (
            np.array(powers)[np.searchsorted(times, times_ns, "right") - 1] for times, powers in steps
        )
        return times_ns.tolist(), np.sum(list(levels_w), 0).tolist()


class SupplyFilter:
    """A first-order filter between `power_trace` and the meter. It is read at ascending times."""

    def __init__(self, power_trace: TruePowerTrace, time_constant_s: float) -> None:
        self._power_trace = power_trace
        # A nanosecond is as good as no filter.
        self._time_constant_ns = max(time_constant_s * 1e9, 1.0)
        # The input less the output, just after the step that was in force at the last time read.
        self._deficit_w = 0.0

    def read(self, origin_host_ns: int, edges_ns: Floats, is_averaging: bool) -> Floats:
        """Return the output at each of `edges_ns` but the last, or its mean from each to the next.

        `edges_ns` count from `origin_host_ns`, and start where those of the previous call ended.
        """
        times_ns, powers_w = self._power_trace.take_steps(origin_host_ns + edges_ns[0])
        step_ns = (np.array(times_ns, np.int64) - origin_host_ns).astype(float)
        step = np.maximum(step_ns.searchsorted(edges_ns, "right") - 1, 0)
        step_ns = step_ns[: step[-1] + 1]
        level_w = np.array(powers_w[: step[-1] + 1])
        deficits_w = [self._deficit_w]
        decays = np.exp(-np.diff(step_ns) / self._time_constant_ns)
        for decay, rise_w in zip(decays.tolist(), np.diff(level_w).tolist(), strict=True):
            deficits_w.append(deficits_w[-1] * decay + rise_w)
        self._deficit_w = deficits_w[-1]
        age_ns = np.maximum(edges_ns - step_ns[step], 0)
        output_w = level_w[step] - np.array(deficits_w)[step] * np.exp(-age_ns / self._time_constant_ns)
        if not is_averaging:
            return output_w[:-1]
        # The output energy is the input energy less what the filter stores, in watt-nanoseconds.
        step_ns[0] = edges_ns[0]
        input_energy = np.r_[0, np.cumsum(level_w[:-1] * np.diff(step_ns))][step] + level_w[step] * (
            edges_ns - step_ns[step]
        )
        return np.diff(input_energy - self._time_constant_ns * output_w) / np.diff(edges_ns)
