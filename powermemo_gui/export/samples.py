"""The rails' samples as CSV. If they exceed a spreadsheet's rows, they are binned with energy conserved."""

import math
from pathlib import Path

import numpy as np
import polars as pl

from powermemo_gui.analysis.run import Run
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.spans import overlaps_bins
from powermemo_gui.core.time_range import TimeRange
from powermemo_gui.export.plain import to_delimited
from powermemo_gui.runfile.signal import Signal

MAX_ROWS = 1_048_575
_BATCH_ROWS = 1 << 16


def write_samples(run: Run, span: TimeRange, rail: str | None, path: Path, progress: Progress) -> list[str]:
    """Write a row for each sample of the fastest rail and each gap, and return notes for the reader.

    Raises InputError if the run has no meter.
    """
    signals = {
        (candidate.name, quantity): signal
        for candidate in run.file.rails
        for quantity in ("power", "current")
        if rail in (None, candidate.name) and (signal := run.file.get_signal(candidate.name, quantity))
    }
    if not signals:
        raise InputError("This run has no meter, so it has no samples. Export a table instead.")
    fastest = min(signals.values(), key=lambda signal: signal.samples.stream.period_s)
    cuts_s, samples_per_bin = _compute_bin_edges(fastest, span)
    with path.open("wb") as file:
        for first_row in range(0, len(cuts_s) - 1, _BATCH_ROWS):
            progress("Writing samples", first_row / len(cuts_s))
            frame = _build_frame(
                signals, cuts_s[first_row : first_row + _BATCH_ROWS + 1], samples_per_bin > 1
            )
            frame = frame.with_columns(source=pl.lit(run.get_source(rail)))
            if first_row == 0:
                file.write(to_delimited(frame.columns, (), ",").encode())
            frame.write_csv(file, include_header=False)
    if samples_per_bin == 1:
        return []
    return [f"Each row is the mean of {samples_per_bin:,} samples, so that a spreadsheet holds them."]


def _compute_bin_edges(signal: Signal, span: TimeRange) -> tuple[Floats, int]:
    """Return the bins' edges in run time, and the number of samples per bin."""
    first, last = signal.find_row_range(span.start_s, span.end_s)
    gaps_s = signal.find_gaps_s().ravel()
    gaps_s = gaps_s[(gaps_s > span.start_s) & (gaps_s < span.end_s)]
    if len(gaps_s) >= MAX_ROWS // 2:
        gaps_s = gaps_s[:0]  # the `coverage` columns still show them
    step = max(math.ceil((last - first + 1) / (MAX_ROWS - len(gaps_s) - 2)), 1)
    rows = np.arange(math.ceil(first), math.ceil(last), step)
    starts_s = (
        signal.transform.to_run_time(signal.samples.timebase.get_bounds_s(rows)[0])
        if len(rows)
        else np.empty(0)
    )
    cuts_s = np.unique(np.r_[starts_s, gaps_s, span.cuts_s].clip(span.start_s, span.end_s))
    return cuts_s[np.r_[True, np.diff(cuts_s) > 100 * span.epsilon_s]], step


def _build_frame(signals: dict[tuple[str, str], Signal], cuts_s: Floats, binned: bool) -> pl.DataFrame:
    columns: dict[str, object] = {"time_s": cuts_s[:-1], "duration_s": np.diff(cuts_s)}
    for (name, quantity), signal in signals.items():
        segments = signal.compute_statistics(cuts_s)
        unit, integral_name = ("w", "energy_j") if quantity == "power" else ("a", "charge_c")
        columns[f"{name}_{quantity}_{unit}"] = segments.mean
        columns[f"{name}_{integral_name}"] = np.where(np.isnan(segments.mean), np.nan, segments.integral)
        if binned:
            columns |= {f"{name}_min_{unit}": segments.minimum, f"{name}_max_{unit}": segments.maximum}
            columns[f"{name}_coverage"] = np.round(segments.measured_s / np.diff(cuts_s), 6)
        clipped_s = signal.find_clipped_s()
        if len(clipped_s):
            columns[f"{name}_clipped"] = overlaps_bins(clipped_s, cuts_s).astype(np.int8)
    return pl.DataFrame(columns, nan_to_null=True)
