"""A signal's minimum, maximum and mean per pixel, from the coarsest summary level that resolves a pixel."""

import math
from functools import partial

import numpy as np

from powermemo_gui.core.arrays import Array, Floats
from powermemo_gui.core.jit import LazyJitFunction
from powermemo_gui.runfile.reduction import BIN_ROWS, HUGE, MAX, MIN, SUM, VALID
from powermemo_gui.runfile.signal import SegmentStatistics, Signal
from powermemo_gui.runfile.summaries import FAN_OUT, LEVELS


def compute_envelope(signal: Signal, edges_s: Floats) -> tuple[Floats, SegmentStatistics]:
    """Return bin edges and the exact statistics between them.

    Each returned edge is less than one bin from the corresponding one of the evenly spaced `edges_s`.
    """
    samples = signal.samples
    local_s = signal.transform.to_local_time(edges_s)
    rows = samples.timebase.find_positions(local_s, samples.row_count)
    step = (rows[1:] - rows[:-1]).max()
    if step < BIN_ROWS:
        return edges_s, signal.compute_statistics(edges_s)
    level = min(int(math.log(step / BIN_ROWS, FAN_OUT)), LEVELS - 1)
    bin_rows = BIN_ROWS * FAN_OUT**level
    bins = signal.summaries.get_level(level)
    first_rows = np.minimum(
        rows.astype(np.int64) // bin_rows * bin_rows, min(len(bins) * bin_rows, samples.row_count - 1)
    )
    totals = np.empty((4, len(rows) - 1))
    exact = np.empty(len(rows) - 1, bool)
    snapping = first_rows, samples.timebase.get_starts_s(first_rows), edges_s[1] - edges_s[0]
    _merge_bins.select_implementation(samples.row_count)(
        bins, bin_rows, *snapping, rows, local_s, totals, exact
    )
    for segment in np.flatnonzero(~exact).tolist():
        totals[:, segment] = signal.compute_row_totals(rows[segment : segment + 2], True)[0]
    cuts_s = signal.transform.to_run_time(local_s)
    return cuts_s, SegmentStatistics.from_totals(signal.scale_to_run_time(totals.T, cuts_s, local_s))


@partial(LazyJitFunction, fastmath=True)
def _merge_bins(
    bins: Floats,
    bin_rows: int,
    first_rows: Array,
    first_row_times_s: Floats,
    segment_s: float,
    rows: Floats,
    cuts_s: Floats,
    totals: Floats,
    exact: Array,
) -> None:
    """Snap each cut back to the first row of its summary bin, and merge the bins between snapped cuts.

    Beside a gap or an end that row may be far away. The cut then stays, and `exact` is false on both sides of
    it.
    """
    previous_snapped = False
    for cut in range(len(rows)):
        near = 0 <= cuts_s[cut] - first_row_times_s[cut] < segment_s and (
            cut == 0 or first_rows[cut] >= rows[cut - 1]
        )
        snapped = near and first_rows[cut] % bin_rows == 0
        if snapped:
            rows[cut] = first_rows[cut]
            cuts_s[cut] = first_row_times_s[cut]
        if cut:
            lowest = HUGE
            highest = -HUGE
            total = 0.0
            valid_s = 0.0
            segment_bins = bins[first_rows[cut - 1] // bin_rows : first_rows[cut] // bin_rows]
            for bin_index in range(len(segment_bins) * (snapped and previous_snapped)):
                lowest = min(lowest, segment_bins[bin_index, MIN])
                highest = max(highest, segment_bins[bin_index, MAX])
                total += segment_bins[bin_index, SUM]
                valid_s += segment_bins[bin_index, VALID]
            totals[MIN, cut - 1] = lowest
            totals[MAX, cut - 1] = highest
            totals[SUM, cut - 1] = total
            totals[VALID, cut - 1] = valid_s
            exact[cut - 1] = (snapped and previous_snapped) or rows[cut] == rows[cut - 1]
        previous_snapped = snapped
