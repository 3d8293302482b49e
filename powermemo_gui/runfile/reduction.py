"""The one loop that turns samples into minimum, maximum, integral and measured time between cuts."""

from functools import partial

import numpy as np

from powermemo_gui.core.arrays import Array, Floats
from powermemo_gui.core.jit import LazyJitFunction

BIN_ROWS = 1024
_STRIDE = 32
MIN, MAX, SUM, VALID = range(4)
SUMMARY = np.dtype([("min", "<f8"), ("max", "<f8"), ("sum", "<f8"), ("valid_s", "<f8")])
# Finite, because the compiler is told that there are no infinities; it could not vectorise otherwise.
HUGE = 1e300


def make_empty_totals(segment_count: int) -> Floats:
    """Return `segment_count` rows of totals that contain no sample: the identity of `merge_totals`."""
    totals = np.zeros((segment_count, 4))
    totals[:, MIN] = HUGE
    totals[:, MAX] = -HUGE
    return totals


def merge_totals(totals: Floats) -> Floats:
    """Combine totals along their last but one axis."""
    lowest = totals[..., MIN].min(-1, initial=HUGE)
    highest = totals[..., MAX].max(-1, initial=-HUGE)
    return np.stack([lowest, highest, totals[..., SUM].sum(-1), totals[..., VALID].sum(-1)], axis=-1)


@partial(LazyJitFunction, fastmath=True)
def add_window(
    left: Array,
    right: Array,
    cubics: Floats,
    hold_s: Floats,
    period_s: float,
    first_row: int,
    bins: Floats,
    cuts: Floats,
    extremes: bool,
    totals: Floats,
) -> None:
    """Add the rows from `first_row`, a bin's first, to the `totals` of the segments between `cuts`.

    A row's value is cubics[0](left) * cubics[1](right). It holds for `hold_s`, which is 0 for a row
    without a value, or for `period_s` if `hold_s` is empty. `bins` are the window's summaries as far
    as they exist; a bin that lies within one segment is taken from there.
    """
    a0 = cubics[0, 0]
    a1 = cubics[0, 1]
    a2 = cubics[0, 2]
    a3 = cubics[0, 3]
    b0 = cubics[1, 0]
    b1 = cubics[1, 1]
    b2 = cubics[1, 2]
    b3 = cubics[1, 3]
    values = np.zeros(BIN_ROWS + _STRIDE)
    uniform = len(hold_s) == 0
    first_segment = 0
    segment_count = len(cuts) - 1
    for bin_start in range(0, len(left), BIN_ROWS):
        count = min(BIN_ROWS, len(left) - bin_start)
        base = float(first_row + bin_start)
        while first_segment < segment_count and cuts[first_segment + 1] <= base:
            first_segment += 1
        if first_segment == segment_count:
            return
        bin_index = bin_start // BIN_ROWS
        if bin_index < len(bins) and cuts[first_segment] <= base and cuts[first_segment + 1] >= base + count:
            totals[first_segment, MIN] = min(totals[first_segment, MIN], bins[bin_index, MIN])
            totals[first_segment, MAX] = max(totals[first_segment, MAX], bins[bin_index, MAX])
            totals[first_segment, SUM] += bins[bin_index, SUM]
            totals[first_segment, VALID] += bins[bin_index, VALID]
            continue

        xs = left[bin_start : bin_start + count]
        ys = right[bin_start : bin_start + count]
        holds = hold_s[bin_start : bin_start + count]
        if a2 == 0 and a3 == 0 and b2 == 0 and b3 == 0:
            for row in range(count):
                values[row] = (a0 + float(xs[row]) * a1) * (b0 + float(ys[row]) * b1)
        else:
            for row in range(count):
                x = float(xs[row])
                y = float(ys[row])
                values[row] = (a0 + x * (a1 + x * (a2 + x * a3))) * (b0 + y * (b1 + y * (b2 + y * b3)))

        for segment in range(first_segment, segment_count):
            start = max(cuts[segment] - base, 0.0)
            end = min(cuts[segment + 1] - base, float(count))
            if start >= count:
                break
            if end <= start:
                continue
            first = int(start)
            last = int(np.ceil(end))
            total = 0.0
            valid_s = 0.0
            if uniform:
                # Whole strides, masked: a loop that stops at the very row is mispredicted every time.
                padded = values[first : first + (last - first + _STRIDE - 1) // _STRIDE * _STRIDE]
                for row in range(len(padded)):
                    total += padded[row] * (row < last - first)
                total -= values[first] * (start - first) + values[last - 1] * (last - end)
                total = total * period_s
                valid_s = (end - start) * period_s
            else:
                for row in range(first, last):
                    part_s = (min(end, row + 1.0) - max(start, float(row))) * holds[row]
                    total += values[row] * part_s
                    valid_s += part_s
            totals[segment, SUM] += total
            totals[segment, VALID] += valid_s
            if extremes:
                epsilon = 1e-9 + 1e-15 * base  # rounding must not pull a neighbour's peak in
                first = int(start + epsilon)
                last = int(end + 1.0 - epsilon)
                covered = values[first:last]
                covered_hold_s = holds[first:last]
                lowest = totals[segment, MIN]
                highest = totals[segment, MAX]
                if uniform:
                    for row in range(len(covered)):
                        lowest = min(lowest, covered[row])
                        highest = max(highest, covered[row])
                else:
                    for row in range(len(covered)):
                        lowest = min(lowest, covered[row] if covered_hold_s[row] > 0 else HUGE)
                        highest = max(highest, covered[row] if covered_hold_s[row] > 0 else -HUGE)
                totals[segment, MIN] = lowest
                totals[segment, MAX] = highest


def load_compiled() -> None:
    """Loading the first compiled loop takes most of a second, which is better spent before it is needed."""
    codes = np.frombuffer(b"", np.int16)
    no_holds = np.empty(0)
    add_window.select_implementation(np.inf)(
        codes,
        codes,
        np.zeros((2, 4)),
        no_holds,
        0.0,
        0,
        make_empty_totals(0),
        np.zeros(2),
        True,
        make_empty_totals(1),
    )
