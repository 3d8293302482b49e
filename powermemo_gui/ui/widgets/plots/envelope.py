"""A rail's power in bins, as its live plot takes it."""

from dataclasses import dataclass

from powermemo_gui.core.arrays import Array, Floats


@dataclass(frozen=True, eq=False)
class PowerBins:
    """Bin i lies from `edges_s[i]` to `edges_s[i + 1]`. Its values are NaN if nothing was measured.

    `complete` is False for a bin with a gap anywhere in it, and `clipped` True for one with a clipped sample.
    """

    edges_s: Floats
    lowest: Floats
    mean: Floats
    highest: Floats
    complete: Array
    clipped: Array
