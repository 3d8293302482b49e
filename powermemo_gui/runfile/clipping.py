"""Finding the samples at which an input ran out of range."""

import numpy as np

from powermemo_gui.core.arrays import Array
from powermemo_gui.core.streams import Block, Stream
from powermemo_gui.runfile import layout

# Noise at the limit would otherwise make an entry of every other sample.
_MERGE_DISTANCE_S = 0.001


def find_clipped_rows(stream: Stream, block: Block, first_row: int) -> Array:
    """Return the `layout.CLIPPED` entries of `block`, whose first sample is row `first_row` of `stream`."""
    entries = []
    for channel_index, (channel, samples) in enumerate(zip(stream.channels, block.samples, strict=True)):
        if not (channel.limits and len(samples)):
            continue
        low, high = channel.limits
        if not (np.fmin.reduce(samples) <= low or np.fmax.reduce(samples) >= high):
            continue
        edges = np.flatnonzero(np.diff((samples <= low) | (samples >= high), prepend=False, append=False))
        starts = edges[::2] + first_row
        ends = edges[1::2] + first_row
        has_gap = (starts[1:] - ends[:-1]) * stream.period_s > _MERGE_DISTANCE_S
        channel_entries = np.full(has_gap.sum() + 1, channel_index, layout.CLIPPED)
        channel_entries["start"] = starts[np.r_[True, has_gap]]
        channel_entries["end"] = ends[np.r_[has_gap, True]]
        entries.append(channel_entries)
    return np.concatenate(entries) if entries else np.empty(0, layout.CLIPPED)
