"""A log of `perf stat -I` as a run's counters."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from powermemo_gui.analysis.counters.readings import SCALED
from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.counter_records import (
    COUNT,
    COUNTER_READING,
    EVENT,
    NO_SET,
    OUTSIDE_CORES,
    PERIOD,
    UNKNOWN_TASK,
)
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.records import MAX_CPUS, Activity
from powermemo_gui.importers.perf.stat_lines import read_lines

logger = logging.getLogger(__name__)


MAX_EVENTS = 256
_KEYS_PER_EVENT = MAX_CPUS + 1
# Counts are integers. A memory controller's MiB were lines of 64 B before perf scaled them.
_UNITS = {"msec": (1e6, "ns"), "MiB": (2**20 / 64, "lines of 64 B"), "Joules": (1e6, "µJ")}
# The scripts of the ARMPM project put these two above perf's lines.
_START = re.compile(r"^Start:\W*(\d{16,19})\b", re.MULTILINE)
_LABEL = re.compile(r"^Event \d+ Label:\W*([\w.-]+)\W+RAW Identifier:\W*([\w.-]+)", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class CounterLog:
    """Times are from perf's start. `start_ns` is that moment on the wall clock, if the log gives it."""

    names: list[str]
    events: Array
    stretches: Array
    counts: Array
    periods: Array
    start_ns: int | None
    notes: list[str]

    def get_bounds_ns(self, start_ns: int) -> tuple[int, int]:
        """Return the start of the first interval and the end of the last, if perf began at `start_ns`."""
        return start_ns + int(self.periods["start_ns"][0]), start_ns + int(self.periods["end_ns"][-1])

    def add_to_activity(self, activity: Activity, start_ns: int) -> Activity:
        """Return `activity` with these counters. `start_ns` is when perf began, on the activity's clock."""
        events = self.events.copy()
        readings = self.stretches.copy()
        periods = self.periods.copy()
        events["name"] += len(activity.names)
        for rows in (readings, periods):
            rows["start_ns"] += start_ns
            rows["end_ns"] += start_ns
        parts = {"events": events, "stretches": readings, "counts": self.counts, "periods": periods}
        return replace(activity, names=(*activity.names, *self.names), **parts)  # type: ignore[arg-type]


def read_perf_stat(path: Path, progress: Progress) -> CounterLog:
    """Read the log of `perf stat -I` at `path`. Raises InputError, naming the line, if it is invalid."""
    lines, head, ended = read_lines(path, progress)
    notes: list[str] = []
    rows = _drop_truncated_interval(_validate_lines(path, lines), ended, notes)
    grouped = bool((rows["group"] != "").any())
    if grouped:
        notes.append(
            "The log's cores, sockets or threads are added up. For each CPU's own, use perf stat -A."
        )
    # An event that is listed twice, as for two groups, is counted twice.
    first_interval = rows if grouped else rows[: rows["time_ns"].search_sorted(rows["time_ns"][0], "right")]
    has_duplicates = first_interval.select("time_ns", "cpu", "group", "event").is_duplicated().any()
    occurrence = (
        pl.int_range(pl.len()).over("time_ns", "cpu", "group", "event") if has_duplicates else pl.lit(0)
    )
    rows = rows.with_columns(
        key=pl.col("event").to_physical().cast(pl.Int64) + occurrence.cast(pl.Int64) * 2**32
    )
    events = rows.select("key", "event", "unit").unique("key", keep="first", maintain_order=True)
    if len(events) > MAX_EVENTS:
        raise InputError(
            f"{path.name} has {len(events)} events, and the limit is {MAX_EVENTS}. Leave some out."
        )
    labels = {code: label for label, code in _LABEL.findall(head)}
    names = []
    for key, event, unit in events.iter_rows():
        name = re.sub(r"^(\S+) \[(\w+)\]$", r"\2/\1/", labels.get(event, event))
        repeat_index = key >> 32
        if repeat_index:
            name += f" #{repeat_index + 1}"
        names.append(name)
        if unit:
            stored_unit = _UNITS[unit][1] if unit in _UNITS else f"whole {unit}"
            notes.append(f"{name} is counted in {stored_unit}.")
    factors = [float(_UNITS.get(unit, (1,))[0]) for unit in events["unit"]]
    rows = rows.with_columns(name=pl.col("key").replace_strict(events["key"], range(len(names))))
    rows = rows.with_columns(count=pl.col("value") * pl.lit(pl.Series(factors)).gather(pl.col("name")))
    _reject_rows(path, rows, pl.col("count") >= 2**62, "has an impossible count. Correct it")
    periods = _build_periods(path, rows["time_ns"].unique().sort().to_numpy())
    start = _START.search(head)
    logger.debug("Read %d events in %d intervals from %s", len(names), len(periods), path.name)
    records = _infer_event_sets(len(names), periods, *_build_count_matrices(path, rows, periods, grouped))
    return CounterLog(names, *records, periods, int(start[1]) if start else None, notes)


def _reject_rows(path: Path, rows: pl.DataFrame, is_invalid: pl.Expr, problem: str) -> None:
    invalid_rows = rows.select(pl.col("line").filter(is_invalid))
    if len(invalid_rows):
        raise InputError(f"Line {invalid_rows['line'][0]} of {path.name} {problem}.")


def _validate_lines(path: Path, lines: pl.DataFrame) -> pl.DataFrame:
    running_fraction = pl.col("on").fill_null(100) / 100
    _reject_rows(path, lines, pl.col("time").diff() < 0, "goes back in time. If it holds two runs, split it")
    _reject_rows(
        path,
        lines,
        (pl.col("cpu") >= MAX_CPUS) | (running_fraction > 1),
        "has an impossible CPU or share. Correct it",
    )
    return lines.with_columns(
        time_ns=pl.col("time").round().cast(pl.Int64),
        cpu=pl.col("cpu").fill_null(OUTSIDE_CORES).cast(pl.Int64),
        # With no share of the time beside it, <not counted> is a command that slept: there is no reading.
        on=pl.when(pl.col("value").is_not_null())
        .then(running_fraction.clip(1e-5))
        .when(running_fraction < 1)
        .then(0.0),
    )


def _drop_truncated_interval(rows: pl.DataFrame, ended: bool, notes: list[str]) -> pl.DataFrame:
    """Return `rows` without a truncated last interval, which lacks events or ends within a name."""
    sizes = rows["time_ns"].rle().struct.field("len")
    if len(sizes) > 1:
        is_name_truncated = not ended and not (rows["event"][: -sizes[-1]] == rows["event"][-1]).any()
        if is_name_truncated or (sizes[-1] < sizes[-2] and not rows["group"][-1]):
            notes.append("The last interval of the counters is cut short, and was left out.")
            return rows[: -sizes[-1]]
    return rows


def _build_periods(path: Path, ends_ns: Array) -> Array:
    """Return the intervals that end at `ends_ns`. The first starts at 0 unless the log's head is missing."""
    if ends_ns[0] <= 0:
        raise InputError(f"{path.name} has counts at 0 s, before any interval had ended. Remove those lines.")
    periods = np.zeros(len(ends_ns), PERIOD)
    periods["end_ns"] = ends_ns
    periods["start_ns"][1:] = ends_ns[:-1]
    if len(ends_ns) > 2 and ends_ns[0] > 5 * (median_ns := int(np.median(np.diff(ends_ns)))):
        periods["start_ns"][0] = ends_ns[0] - median_ns
    return periods


def _build_count_matrices(
    path: Path, rows: pl.DataFrame, periods: Array, grouped: bool
) -> tuple[Ints, Floats, Array]:
    """Return a key for each (event, CPU), and its running fraction and count, of shape (keys, periods).

    The fraction is NaN where there is no reading.
    """
    key = pl.col("name") * _KEYS_PER_EVENT + pl.col("cpu") + 1
    readings = rows.with_columns(key=key).select("line", "time_ns", "count", "on", "key").drop_nulls("on")
    if grouped:
        mean = pl.when(pl.col("on").min() > 0).then(pl.col("on").mean()).otherwise(0.0)
        sums = pl.col("line").first(), pl.col("count").sum(), mean.alias("on")
        readings = readings.group_by("key", "time_ns", maintain_order=True).agg(*sums)
    seen = np.bincount(readings["key"].to_numpy()) > 0
    keys = np.flatnonzero(seen)
    if len(keys) * len(periods) > 8 * len(rows) + 1_000_000:
        raise InputError(
            f"{path.name} changes its events from interval to interval. Import one log of one run."
        )
    cells = (np.cumsum(seen) - 1)[readings["key"].to_numpy()] * len(periods)
    cells += periods["end_ns"].searchsorted(readings["time_ns"].to_numpy())
    running_fraction = np.full((len(keys), len(periods)), np.nan)
    counts = np.zeros((len(keys), len(periods)), COUNT)
    running_fraction.put(cells, readings["on"].to_numpy())
    if np.isfinite(running_fraction).sum() < len(readings):
        _reject_rows(
            path,
            readings,
            ~pl.lit(cells).is_first_distinct(),
            "repeats an event of its interval. Remove it",
        )
    counts.put(cells, np.where(readings["on"] > 0, readings["count"].round(), 0).astype(COUNT))
    return keys, running_fraction, counts


def _infer_event_sets(
    event_count: int, periods: Array, keys: Ints, running_fraction: Floats, counts: Array
) -> tuple[Array, Array, Array]:
    """Return the event, reading and count records.

    perf does not report which events were scheduled together, so the events of one CPU whose running
    fractions are always equal form a set.
    """
    sets: dict[tuple[int, bytes], list[int]] = {}
    for index, key in enumerate(keys.tolist()):
        sets.setdefault((key % _KEYS_PER_EVENT - 1, running_fraction[index].tobytes()), []).append(index)
    events = [(name, NO_SET) for name in range(event_count)]
    readings = [np.empty(0, COUNTER_READING)]
    count_arrays = [np.empty(0, COUNT)]
    for set_index, ((cpu, _), members) in enumerate(sets.items()):
        has_reading = np.isfinite(running_fraction[members[0]])
        set_readings = np.full(
            has_reading.sum(), np.array((0, 0, 0, cpu, SCALED, set_index, UNKNOWN_TASK), COUNTER_READING)
        )
        set_readings["start_ns"] = periods["start_ns"][has_reading]
        set_readings["end_ns"] = periods["end_ns"][has_reading]
        set_readings["on"] = running_fraction[members[0], has_reading]
        events += [(name, set_index) for name in keys[members] // _KEYS_PER_EVENT]
        readings.append(set_readings)
        count_arrays.append(counts[members].T[has_reading].ravel())
    return np.array(events, EVENT), np.concatenate(readings), np.concatenate(count_arrays)
