"""The live plots' data, read back from the run file by the same code as the tables."""

import math

import numpy as np

from powermemo_gui.core.spans import compute_overlap_s, merge_spans
from powermemo_gui.experiment.events import LivePlotUpdate
from powermemo_gui.runfile.signal import Signal

BIN_S = 0.01
WINDOW_BINS = 1000


class LivePlotFeed:
    """Bins one rail's power incrementally, omitting the first `skipped_s` of the signal."""

    def __init__(self, rail: str, skipped_s: float = 0.0) -> None:
        self.rail = rail
        self._skipped_s = skipped_s
        self._bin_count = 0
        self._clipped_row_count = 0
        self._energy_j = 0.0
        self._measured_s = 0.0
        self._peak_w = math.nan
        self._pending_clipped_s = merge_spans([])  # clipped intervals that extend beyond the last bin

    def read_update(self, signal: Signal, is_final: bool) -> LivePlotUpdate | None:
        """Return the bins completed since the last call, if any, and the partial one if `is_final`."""
        start_s, end_s = np.add(signal.get_extent_s(), [self._skipped_s, 0])
        duration_bins = (end_s - start_s) / BIN_S
        bin_count = math.ceil(duration_bins) if is_final else math.floor(duration_bins)
        if bin_count <= self._bin_count:
            return None
        # Hours of samples may arrive at once. All but the newest window are then merged into one bin.
        window_start = max(self._bin_count + 1, bin_count - WINDOW_BINS)
        edges_s = np.r_[self._bin_count, window_start : bin_count + 1] * BIN_S
        bins = signal.compute_statistics(start_s + edges_s)
        self._bin_count = bin_count
        self._energy_j += float(bins.integral.sum())
        self._measured_s += float(bins.measured_s.sum())
        self._peak_w = float(np.fmax.reduce(bins.maximum, initial=self._peak_w))
        clipped_s = merge_spans(
            [self._pending_clipped_s, signal.find_clipped_s(self._clipped_row_count) - start_s]
        )
        self._pending_clipped_s = clipped_s[clipped_s[:, 1] > edges_s[-1]]
        self._clipped_row_count = signal.samples.clipped.row_count
        return LivePlotUpdate(
            rail=self.rail,
            source=signal.samples.stream.source,
            time_s=edges_s[:-1],
            min_w=bins.minimum,
            mean_w=bins.mean,
            max_w=bins.maximum,
            clipped=compute_overlap_s(clipped_s, edges_s) > 1e-12,
            energy_j=self._energy_j,
            measured_s=self._measured_s,
            peak_w=self._peak_w,
        )
