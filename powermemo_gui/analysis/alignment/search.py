"""The rough alignment: where a segment of one signal matches the other, and nowhere else does."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from powermemo_gui.analysis.alignment.load import Load
from powermemo_gui.core.arrays import Floats
from powermemo_gui.devices.clock_probes import MAX_DRIFT
from powermemo_gui.runfile.envelope import compute_envelope
from powermemo_gui.runfile.reduction import BIN_ROWS
from powermemo_gui.runfile.signal import Signal

_SEGMENT_BINS = 1 << 14
_SEGMENT_COUNT = 5
_MIN_BINS = 48
_MAX_BINS = (1 << 19) - 2 * _SEGMENT_BINS
_MIN_BIN_S = 0.0003
_MAX_SCANNED_ROWS = 30_000_000
# Signals are compared by their slopes, smoothed until a shift of half a bin lowers a correlation under 8%.
_SMOOTHING_BINS = 1.6
_RIVAL_MARGIN = 0.12
_MIN_DEVIANCE = 30
_TAPS = np.arange(-5, 6)
_SLOPE_FILTER = -_TAPS * np.exp(-0.5 * (_TAPS / _SMOOTHING_BINS) ** 2)
_BINS_PER_EDGE = _SMOOTHING_BINS * math.sqrt(2 * math.pi)
_DRIFT_BLOCK_BINS = 512
_MAX_LAG_CHANGE = 3


@dataclass(frozen=True)
class Guess:
    """The meter's clock reads `load_s + shift_s` when the log's reads `load_s`, to about `within_s`."""

    load_s: float
    shift_s: float
    drift: float
    within_s: float


class Search:
    """It guesses only matches that have no rival. `rivals` holds the best match that had some, and those."""

    def __init__(self, load: Load, signal: Signal) -> None:
        self.rivals: list[Guess] = []
        self._rivals_z_score = 0.0
        self._start_s, end_s = signal.get_local_extent_s()
        shorter_s, longer_s = sorted([load.length_s, end_s - self._start_s])
        period_s = signal.samples.stream.period_s
        bin_s = max(period_s / 3, longer_s / _MAX_BINS, min(_MIN_BIN_S, shorter_s / 4000))
        if signal.samples.row_count > _MAX_SCANNED_ROWS:  # read only the summaries
            bin_s = max(bin_s, 1.001 * BIN_ROWS * period_s)
        self._bin_s = bin_s
        # A slow meter's samples hold for several bins, so the load is smoothed as much.
        self._hold_offsets_s = np.array([-1, 0, 1]) * period_s / 3 if bin_s < period_s else np.zeros(1)
        edges_s = np.arange(self._start_s, end_s + bin_s, bin_s)
        cuts_s, pieces = compute_envelope(signal, edges_s)
        self._energy = np.interp(edges_s, cuts_s, np.r_[0, np.cumsum(pieces.integral)])
        self._measured_s = np.interp(edges_s, cuts_s, np.r_[0, np.cumsum(pieces.measured_s)])

    def generate_guesses(self, load: Load, min_z_score: float) -> Iterator[Guess]:
        """Yield guesses from fine bins to coarse, since noise may hide the one and regularity the other.

        A periodic load could be matched a whole period out, so it is matched by what does not repeat.
        """
        time_s = np.arange(0, load.length_s, self._bin_s)
        integral = np.mean([load.integrate_level(time_s + offset_s) for offset_s in self._hold_offsets_s], 0)
        stride = 1
        period_bins = None
        while min(len(integral), len(self._energy)) > stride * _MIN_BINS:
            coverage = np.diff(self._measured_s[::stride]) / (stride * self._bin_s)
            power = np.diff(self._energy[::stride]) / np.where(coverage > 0.5, coverage, np.nan)
            load_slopes = _compute_slopes(np.diff(integral[::stride]))
            power_slopes = _compute_slopes(power)
            if stride == 1:
                period_bins = _find_period(load_slopes)
            is_periodic = period_bins is not None
            if stride == 1 or not is_periodic:
                yield from self._match_segments(load_slopes, power_slopes, stride, min_z_score, is_periodic)
            if period_bins:
                load_slopes = _subtract_delayed(load_slopes, period_bins / stride)
                power_slopes = _subtract_delayed(power_slopes, period_bins / stride)
                yield from self._match_segments(
                    load_slopes, power_slopes, stride, max(min_z_score, 3), is_periodic
                )
            is_long = max(len(load_slopes), len(power_slopes)) > _SEGMENT_BINS
            stride *= 4 if is_long and not period_bins else 2
            if period_bins and 6 * stride >= period_bins:
                break

    def _match_segments(
        self, load_slopes: Floats, power_slopes: Floats, stride: int, min_z_score: float, is_periodic: bool
    ) -> Iterator[Guess]:
        """Look for segments of the shorter signal in the longer one."""
        bin_s = stride * self._bin_s
        is_load_shorter = len(load_slopes) <= len(power_slopes)
        shorter, longer = (load_slopes, power_slopes) if is_load_shorter else (power_slopes, load_slopes)
        if not longer.any():
            return
        for first_bin, segment in _select_segments(shorter):
            positions, z_score = _locate_segment(segment, longer, is_periodic)
            lags = [index - first_bin if is_load_shorter else first_bin - index for index in positions]
            if len(lags) == 1 and z_score > min_z_score:
                centre_bin = first_bin + np.average(np.arange(len(segment)), weights=segment**2)
                if not is_load_shorter:
                    centre_bin -= lags[0]
                lag, drift = _estimate_drift(load_slopes, power_slopes, lags[0], centre_bin)
                yield Guess(centre_bin * bin_s, self._start_s + lag * bin_s, drift, 3 * bin_s)
            elif len(lags) > 1 and z_score > self._rivals_z_score:
                self._rivals_z_score = z_score
                self.rivals = [Guess(0, self._start_s + lag * bin_s, 0, 3 * bin_s) for lag in lags]


def _find_period(slopes: Floats) -> float | None:
    """Return the period in bins, if most of the signal repeats."""
    middle = slopes[max(len(slopes) // 2 - 2 * _SEGMENT_BINS, 0) :][: 4 * _SEGMENT_BINS]
    autocorrelation = np.fft.irfft(np.abs(np.fft.rfft(middle, 2 * len(middle))) ** 2)[: len(middle) // 3]
    inner = autocorrelation[1:-1]
    is_peak = (inner > autocorrelation[:-2]) & (inner >= autocorrelation[2:])
    peaks = 1 + np.flatnonzero(is_peak & (inner > 0.7 * autocorrelation[0]))
    if not len(peaks):
        return None
    index = int(peaks[autocorrelation[peaks] > 0.9 * autocorrelation[peaks].max()][0])
    before, peak, after = autocorrelation[index - 1 : index + 2]
    return float(index + (before - after) / (2 * (before - 2 * peak + after)))


def _subtract_delayed(slopes: Floats, delay_bins: float) -> Floats:
    indices = np.arange(len(slopes))
    return np.nan_to_num(slopes - np.interp(indices - delay_bins, indices, slopes, np.nan))


def _compute_slopes(means: Floats) -> Floats:
    """Return smoothed slopes. They are 0 near a gap or an end, and where only rounding changes `means`."""
    padded = np.pad(means, len(_TAPS) // 2, constant_values=np.nan)
    slopes = np.nan_to_num(np.convolve(padded, _SLOPE_FILTER, "valid"))
    return slopes * (np.abs(slopes) > 1e-7 * np.abs(np.nan_to_num(means)).max())


def _select_segments(slopes: Floats) -> Iterator[tuple[int, Floats]]:
    """Yield the first bin and values of each part's most active segment. Drift does not smear one."""
    last_start = max(len(slopes) - _SEGMENT_BINS, 0)
    starts = np.linspace(0, last_start, math.ceil(len(slopes) / _SEGMENT_BINS)).astype(int)
    variation = np.array([np.abs(slopes[start : start + _SEGMENT_BINS]).sum() for start in starts])
    parts = np.array_split(np.arange(len(starts)), min(_SEGMENT_COUNT, len(starts)))
    selected = [part[variation[part].argmax()] for part in parts]
    for index in sorted(selected, key=lambda index: -variation[index]):
        if variation[index]:
            yield int(starts[index]), slopes[starts[index] : starts[index] + _SEGMENT_BINS]


def _locate_segment(segment: Floats, signal: Floats, is_periodic: bool) -> tuple[list[int], float]:
    """Return the indices in `signal` at which `segment` may start (0 to 3), and the best one's z-score."""
    bin_count = len(segment)
    lag_count = len(signal) + bin_count
    padded = np.pad(signal, bin_count)
    fft_size = 1 << lag_count.bit_length()
    spectrum = np.fft.rfft(padded[:lag_count], fft_size) * np.fft.rfft(segment, fft_size).conj()
    cumulative_squares = np.r_[0, np.cumsum(padded**2)]
    squares = (cumulative_squares[bin_count:] - cumulative_squares[:-bin_count])[:lag_count]
    norms = np.sqrt(squares + 1e-6 * squares.max())
    correlation = np.fft.irfft(spectrum, fft_size)[:lag_count] / (norms * math.sqrt(segment @ segment))

    def compute_products(lag: int) -> Floats:
        return segment * padded[lag : lag + bin_count] / norms[lag]

    best_lag = int(correlation.argmax())
    peak = float(correlation[best_lag])
    z_score = _compute_z_score(compute_products(best_lag))
    # A match is many edges that agree somewhat, or a few that leave little else to explain.
    is_contained = 0.9 * bin_count < best_lag < len(signal) + 0.1 * bin_count
    min_peak = 0.6 if z_score > 3 else 0.65 if is_contained else 0.9
    peak_deviance = _compute_deviance(peak, bin_count)
    is_close = peak > min_peak and peak_deviance > _MIN_DEVIANCE and z_score > 1.3
    chance_z_score = math.sqrt(2 * math.log(lag_count / _BINS_PER_EDGE))  # the largest among so many lags
    if not (z_score > min(chance_z_score + 1.4, 6) or is_close):
        return [], z_score
    lags = [best_lag]
    while len(lags) < 3:
        low_lags = np.r_[-1, np.flatnonzero(correlation < correlation[lags[-1]] / 3), lag_count]
        index = low_lags.searchsorted(lags[-1])
        correlation[low_lags[index - 1] + 1 : low_lags[index]] = -1
        rival = int(correlation.argmax())
        if correlation[rival] < 0.7 * peak:
            break
        lead_z_score = _compute_z_score(compute_products(best_lag) - compute_products(rival))
        # A few large bursts limit any z-score, but a rival may still leave far more unexplained.
        lead_deviance = peak_deviance - _compute_deviance(correlation[rival], bin_count)
        explains_more = is_contained and not is_periodic and peak > 0.9 and lead_deviance > _MIN_DEVIANCE
        if correlation[rival] < (1 - _RIVAL_MARGIN) * peak and (lead_z_score > 4 or explains_more):
            break
        lags.append(rival)
    return [lag - bin_count for lag in lags], z_score


def _compute_deviance(correlation: float, bin_count: int) -> float:
    """Return twice the log-likelihood ratio of a match with `correlation` to no match."""
    return -bin_count / _BINS_PER_EDGE * math.log(max(1 - correlation**2, 1e-3))


def _compute_z_score(products: Floats) -> float:
    """Return the sum of `products` in standard deviations of a sum whose terms have random signs."""
    return float(products.sum() / math.sqrt(_BINS_PER_EDGE * (products @ products) + 1e-300))


def _estimate_drift(
    load_slopes: Floats, power_slopes: Floats, lag: int, centre_bin: float
) -> tuple[int, float]:
    """Return the lag at `centre_bin` and the slope of the line along which the whole overlap agrees best."""
    first_bin = max(-lag, 0)
    block_count = math.ceil((min(len(load_slopes), len(power_slopes) - lag) - first_bin) / _DRIFT_BLOCK_BINS)
    distances = first_bin + (np.arange(block_count) + 0.5) * _DRIFT_BLOCK_BINS - centre_bin
    max_distance = np.abs(distances).max() + 1
    max_drift_bins = math.ceil(MAX_DRIFT * max_distance)
    margin = max_drift_bins + _MAX_LAG_CHANGE
    blocks = np.pad(load_slopes, (0, _DRIFT_BLOCK_BINS))[first_bin:][: block_count * _DRIFT_BLOCK_BINS]
    blocks = blocks.reshape(block_count, -1)
    padded = np.pad(power_slopes, (margin, margin + 2 * _DRIFT_BLOCK_BINS))[first_bin + lag :]
    products = np.array(  # [lag, block]
        [
            np.einsum("ij,ij->i", blocks, padded[start : start + blocks.size].reshape(blocks.shape))
            for start in range(2 * margin + 1)
        ]
    )
    drifts = np.arange(-2 * max_drift_bins, 2 * max_drift_bins + 1) / 2 / max_distance
    drifts = drifts[np.abs(drifts) <= MAX_DRIFT]
    lag_changes = np.arange(-_MAX_LAG_CHANGE, _MAX_LAG_CHANGE + 1)
    lines = np.rint(drifts[:, None] * distances).astype(int) + (margin + lag_changes)[:, None, None]
    scores = products[lines, np.arange(block_count)].sum(-1) * (1 - 0.01 * (drifts / MAX_DRIFT) ** 2)
    lag_index, drift_index = np.unravel_index(scores.argmax(), scores.shape)
    return lag + int(lag_changes[lag_index]), float(drifts[drift_index])
