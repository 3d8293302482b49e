"""Checks that an energy or charge column is a running total that agrees with the other columns."""

from collections.abc import Mapping

import numpy as np

from powermemo_gui.core.arrays import Floats
from powermemo_gui.importers.power.columns import CURRENT, ENERGY, POWER, VOLTAGE
from powermemo_gui.runfile.samples import find_restarts


class RunningTotalCheck:
    """Statistics of a running total in `unit`, compared with the integral of the rail's power or current."""

    def __init__(self, unit: str, step_s: float, voltage_v: float | None) -> None:
        self._unit = unit
        self._step_s = step_s
        self._voltage_v = voltage_v
        self._last_count = np.empty(0)
        self._min_increment = np.inf
        self._min_count = np.inf
        self._step_count = self._restart_count = self._change_count = self._rate_count = (
            self._nonzero_rate_count
        ) = 0
        self._net_change = self._total_variation = self._rate_sum = 0.0
        self._compared_change = self._compared_integral = self._max_step_integral = 0.0

    def add(self, si_values: Mapping[str, Floats], time_s: Floats, hold_s: Floats) -> None:
        """Accumulate the next rows. `si_values` holds the rail's columns in SI units, by unit."""
        total = si_values[self._unit]
        rate = self._compute_rate(si_values)
        counts = np.r_[self._last_count, total[~np.isnan(total)]]
        restarted = find_restarts(counts)
        steps = np.diff(counts)[~restarted]
        self._last_count = counts[-1:]
        sizes = np.abs(steps[steps != 0])
        rate_magnitudes = np.abs(rate[np.isfinite(rate)])
        self._min_increment = sizes.min(initial=self._min_increment)
        self._min_count = counts.min(initial=self._min_count)
        self._step_count = self._step_count + len(steps)
        self._restart_count = self._restart_count + int(restarted.sum())
        self._change_count = self._change_count + len(sizes)
        self._rate_count = self._rate_count + len(rate_magnitudes)
        self._nonzero_rate_count += int(np.count_nonzero(rate_magnitudes))
        self._net_change = self._net_change + steps.sum()
        self._total_variation = self._total_variation + sizes.sum()
        self._rate_sum += rate_magnitudes.sum()

        # The two are compared where both cover a step: not across a gap, an empty cell or a restart.
        increments = np.diff(total)
        sums = (rate * hold_s)[:-1]
        is_comparable = (
            np.isfinite(increments + sums) & ~find_restarts(total) & (np.diff(time_s) < 1.01 * hold_s[:-1])
        )
        self._compared_change = self._compared_change + increments[is_comparable].sum()
        self._compared_integral = self._compared_integral + sums[is_comparable].sum()
        self._max_step_integral = np.abs(sums[is_comparable]).max(initial=self._max_step_integral)

    @property
    def defect(self) -> str | None:
        """Why the column is unusable as a running total, or None."""
        if not self._change_count:
            return "never changes"
        if (
            self._restart_count > max((self._step_count + self._restart_count) / 4, 1)
            or abs(self._net_change) < self._total_variation / 3
        ):
            return "rises and falls, unlike a running total"
        # A total that is constant while energy flows is coarser than a sample, unless its steps are small.
        has_stalls = (
            self._nonzero_rate_count > self._change_count + 1 and self._change_count < self._step_count
        )
        if has_stalls and self._min_increment > self._rate_sum / self._rate_count * self._step_s:
            return "counts in steps coarser than one sample's worth"
        return None

    @property
    def is_remaining_capacity(self) -> bool:
        """Whether it falls towards zero like a battery gauge. With swapped leads it would fall below zero."""
        return self._net_change < 0 <= self._min_count

    @property
    def totals(self) -> tuple[float, float]:
        """The magnitudes of the column's change, and of the integral of the other columns."""
        return abs(self._compared_change), abs(self._compared_integral)

    def exceeds_tolerance(self, tolerance: float) -> bool:
        """Return whether the totals differ by more than the fraction `tolerance`, plus one sample's worth.

        A logger may timestamp either end of a step, so they can be one sample apart.
        """
        counted, summed = self.totals
        return (
            summed > 0 and abs(counted - summed) > tolerance * max(counted, summed) + self._max_step_integral
        )

    def _compute_rate(self, si_values: Mapping[str, Floats]) -> Floats:
        unknown = np.full(len(si_values[self._unit]), np.nan)
        power_w = si_values.get(POWER, unknown)
        current_a = si_values.get(CURRENT, unknown)
        volts = self._voltage_v or si_values.get(VOLTAGE, unknown)
        with np.errstate(all="ignore"):
            if self._unit == ENERGY:
                return si_values.get(POWER, current_a * volts)
            return si_values.get(CURRENT, power_w / volts)
