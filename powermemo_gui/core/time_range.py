"""A range of run time."""

from dataclasses import dataclass

import numpy as np

from powermemo_gui.core.arrays import Floats, divide_or_nan


@dataclass(frozen=True)
class TimeRange:
    start_s: float
    end_s: float

    @property
    def cuts_s(self) -> Floats:
        return np.array([self.start_s, self.end_s])

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def epsilon_s(self) -> float:
        """The rounding error of a time in this range. A shorter duration counts as zero."""
        return 1e-14 * abs(self.end_s)

    def mask_unmeasured(self, value: Floats, measured_s: Floats) -> Floats:
        """Return `value`, with NaN where `measured_s` is within rounding error of zero."""
        return np.where(measured_s > self.epsilon_s, value, np.nan)

    def compute_coverage(self, measured_s: Floats, time_s: Floats) -> Floats:
        """Return the fraction `measured_s / time_s`, rounded to 1 within 1e-6; NaN where `time_s` is zero."""
        fraction = divide_or_nan(
            np.where(measured_s > self.epsilon_s, measured_s, 0.0), self.mask_unmeasured(time_s, time_s)
        )
        return np.where(fraction > 1 - 1e-6, 1.0, fraction)
