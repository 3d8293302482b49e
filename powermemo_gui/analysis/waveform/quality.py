"""Where a meter is unreliable: at the limit of its range, and near its noise floor."""

from dataclasses import dataclass

import numpy as np

from powermemo_gui.core.arrays import Array, Floats
from powermemo_gui.core.spans import compute_overlap_s
from powermemo_gui.core.streams import Rail
from powermemo_gui.runfile.reader import RunFile

# A mean below this multiple of the noise floor is flagged.
NEAR_NOISE_FACTOR = 3


@dataclass(frozen=True, eq=False)
class Clipping:
    """A rail's clipped spans with a layer's interface, so that they are attributed like measured time."""

    rail: Rail
    spans_s: Floats

    def integrate(self, cuts_s: Floats) -> tuple[Floats, Floats]:
        """Return zero energy and the clipped time between consecutive cuts."""
        return np.zeros(len(cuts_s) - 1), compute_overlap_s(self.spans_s, cuts_s)


def get_noise_floor_a(run: RunFile, rail: Rail) -> float:
    """Return the noise that Zero measured, but at least one ADC count; 0 if neither is known."""
    current = run.get_signal(rail.name, "current")
    return max(rail.noise_a or 0.0, current.samples.count_size if current else 0.0)


def compute_noise_floor_w(run: RunFile, rail: Rail) -> float:
    """Return the current's noise floor times the rail's charge-weighted mean voltage; 0 if not known."""
    power = run.get_signal(rail.name)
    current = run.get_signal(rail.name, "current")
    floor_a = get_noise_floor_a(run, rail)
    if not (power and current and floor_a):
        return 0.0
    extent_s = np.array(run.extent_s)
    energy_j = float(power.integrate(extent_s)[0][0])
    charge_c = float(current.integrate(extent_s)[0][0])
    return floor_a * abs(energy_j / charge_c) if charge_c else np.inf


def mark_near_noise(mean: Floats, noise_floor: float) -> Array:
    """Return True for each mean within `NEAR_NOISE_FACTOR` noise floors of zero."""
    return np.abs(mean) < NEAR_NOISE_FACTOR * noise_floor
