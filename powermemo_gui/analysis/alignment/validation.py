"""Checks that a fit is a real match: significant, present throughout, and as sharp as the signal."""

import math
from itertools import combinations

import numpy as np

from powermemo_gui.analysis.alignment.least_squares import Fit, sum_blocks
from powermemo_gui.analysis.alignment.windows import Windows, read_windows
from powermemo_gui.core.arrays import Floats
from powermemo_gui.runfile.signal import Signal

_SECTION_COUNT = 8
# A section with less of the expected variance than this may merely have the wrong weights.
_MIN_SECTION_SHARE = 0.01
# In a section with less than this, a board is likely to run at a lower frequency, which a log may not show.
_QUIET_SECTION_SHARE = 0.06


def is_significant(windows: Windows, fit: Fit, standard_errors: float) -> bool:
    """Return whether the gain from load to signal is that many `standard_errors` above 0."""
    gain, error = _estimate_gain(*_whiten_signals(windows, fit))
    return gain > standard_errors * error


def is_partial(windows: Windows, fit: Fit) -> bool:
    """Return whether the signal fails to follow the load in some run of consecutive sections."""
    measured, expected = _whiten_signals(windows, fit)
    variances = (expected**2).sum(1)
    total_gain = _estimate_gain(measured, expected)[0]
    bounds = np.unique(np.linspace(0, len(measured), _SECTION_COUNT + 1).astype(int))
    for start, end in combinations(bounds, 2):
        share = variances[start:end].sum() / variances.sum()
        if not _MIN_SECTION_SHARE < share < 1 - _MIN_SECTION_SHARE:
            continue
        gain, error = _estimate_gain(measured[start:end], expected[start:end])
        other_gain = (total_gain - share * gain) / (1 - share)
        reference_gain = other_gain if share < 0.6 else total_gain
        max_gain = 0.2 if share < _QUIET_SECTION_SHARE else 0.55
        if gain < 0.35 * reference_gain and gain + 2 * error < max_gain * reference_gain:
            return True
    return False


def is_blurred(signal: Signal, windows: Windows, fit: Fit) -> bool:
    """Return whether the fitted slopes are only a mean over sharp edges that lie at scattered times.

    That is so for another run of one script. Behind a real filter the signal moves wherever the model does,
    whatever sharp edges other loads add, so the median of measured step / expected step is about 1.
    """
    if _lacks_steps(windows, fit.expected):
        return True
    if windows.rows_per_bin == 1:
        return False
    # The fit's own bins may be as wide as the scatter.
    model = fit.model
    narrow_windows = read_windows(signal, model.load, model.shift, math.ceil(windows.rows_per_bin / 4))
    return _lacks_steps(narrow_windows, fit.gain * model.predict_readings(narrow_windows, 0)[0])


def _lacks_steps(windows: Windows, expected: Floats) -> bool:
    """Return whether most expected steps are measured at under a quarter, by a weighted sign test."""
    measured_steps = np.diff(windows.measured)[windows.valid_pairs]
    expected_steps = np.diff(expected)[windows.valid_pairs]
    weights = expected_steps**2
    is_missing = measured_steps * expected_steps < 0.25 * weights
    return bool(weights @ np.where(is_missing, 1, -1) > 3 * math.sqrt(weights @ weights))


def _whiten_signals(windows: Windows, fit: Fit) -> tuple[Floats, Floats]:
    return windows.whiten_values(windows.measured, fit.correlation), windows.whiten_values(
        fit.expected, fit.correlation
    )


def _estimate_gain(measured: Floats, expected: Floats) -> tuple[float, float]:
    """Return the regression slope of `measured` on `expected`, and its standard error."""
    sum_of_squares = float(np.vdot(expected, expected))
    if not sum_of_squares:
        return 1.0, math.inf
    gain = float(np.vdot(measured, expected)) / sum_of_squares
    scores = (measured - gain * expected) * expected
    score_variance = max((scores**2).sum(), (sum_blocks(scores) ** 2).sum())
    return gain, math.sqrt(score_variance) / sum_of_squares
