"""Finds the peak of the total power."""

import numpy as np

from powermemo_gui.analysis.waveform.rails import ExclusiveRail, get_outer_signals
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.time_range import TimeRange

_SUBDIVISIONS = 32
_MAX_CANDIDATES = 1024
# The result extends this far on both sides of the peak, or this many samples if that is longer.
_MARGIN_S = 0.002
_MARGIN_SAMPLES = 2


def find_peak_range(layers: list[ExclusiveRail], span: TimeRange) -> tuple[float, float]:
    """Return the start and end of a short range centred on the peak of the outermost rails' total power.

    This is a beam search. The sum of the rails' own peaks bounds the total in a segment, and the stored
    summaries give it without a scan. The segments with the highest bounds are subdivided until they are
    shorter than half a sample. Raises InputError if nothing was measured in `span`.
    """
    signals = [rail.signal for rail in get_outer_signals(layers)]
    periods_s = [signal.samples.stream.period_s for signal in signals]
    starts_s = np.array([span.start_s])
    ends_s = np.array([span.end_s])
    while signals:
        # A row of cuts for each candidate.
        cuts_s = np.linspace(starts_s, ends_s, _SUBDIVISIONS + 1, axis=1)
        segment_s = cuts_s[0, 1] - cuts_s[0, 0]
        is_final_round = segment_s < min(periods_s) / 2
        summaries = [signal.compute_statistics(cuts_s.ravel()) for signal in signals]
        # Even a short segment may touch two samples, and a different rail may peak in each.
        peaks_w = np.array([summary.mean if is_final_round else summary.maximum for summary in summaries])
        gaps_between_candidates = np.s_[_SUBDIVISIONS :: _SUBDIVISIONS + 1]
        peaks_w = np.delete(peaks_w, gaps_between_candidates, axis=1)
        measured = np.flatnonzero(np.isfinite(peaks_w).any(0))
        if not len(measured):
            break
        bounds_w = np.nansum(peaks_w[:, measured], 0)
        best = measured[np.argsort(-bounds_w, kind="stable")[:_MAX_CANDIDATES]]
        if is_final_round:
            peak_s = float(cuts_s[:, :-1].flat[best[0]] + segment_s / 2)
            margin_s = max(_MARGIN_S, _MARGIN_SAMPLES * max(periods_s))
            return round(peak_s - margin_s, 5), round(peak_s + margin_s, 5)
        candidates = np.sort(best)
        starts_s = cuts_s[:, :-1].ravel()[candidates]
        ends_s = cuts_s[:, 1:].ravel()[candidates]
    raise InputError("No power was measured in this range, so it has no peak.")
