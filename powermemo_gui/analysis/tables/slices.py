"""The tables `slices` and `calls`: individual time slices on a CPU, and individual calls of a block."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from powermemo_gui.analysis.activity.log import ActivityLog
from powermemo_gui.analysis.attribution.slices import SLICE
from powermemo_gui.analysis.flags import Flag, format_flag_column
from powermemo_gui.analysis.tables.common_columns import (
    COVERAGE,
    FLAGS,
    METHOD,
    SOURCE,
    CellColumns,
    convert_to_cells,
    zip_rows,
)
from powermemo_gui.analysis.tables.definition import QueryOption, TableDefinition
from powermemo_gui.analysis.tables.query import TableData, TableQuery
from powermemo_gui.analysis.waveform.rails import (
    ExclusiveRail,
    get_min_resolved_duration_s,
    integrate_layers,
    merge_clipped_spans,
)
from powermemo_gui.analysis.wifi.owners import find_neighbours
from powermemo_gui.core.arrays import Array, Floats, Ints, divide_or_nan, sum_by_group
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.spans import compute_cumulative_overlap_s, overlaps_intervals
from powermemo_gui.core.table import Cell, Column
from powermemo_gui.core.time_range import TimeRange
from powermemo_gui.core.units import format_si

MAX_SLICES = 1000
MAX_CALLS = 200_000
_TASK_COLUMNS = Column("pid", "PID", int), Column("tid", "TID", int), Column("name", "Name", str)
_TIME_COLUMNS = Column("start_s", "Start (s)"), Column("duration_s", "Duration", unit="s")
_ENERGY_COLUMNS = Column("energy_j", "Energy", unit="J"), COVERAGE, METHOD, FLAGS, SOURCE
_FILTERS = QueryOption.PROCESS, QueryOption.THREAD, QueryOption.BLOCK


@dataclass(frozen=True, eq=False)
class _BlockCalls:
    """One entry for each call of a block. A call from an imported blocks table has the task -1."""

    task: Ints
    start_s: Floats
    end_s: Floats
    is_open: Array
    cpu_time_s: Floats
    energy_j: Floats
    coverage: Floats


def build_slices(query: TableQuery) -> TableData:
    """Return the `MAX_SLICES` costliest slices, or with no meter the longest."""
    log = query.context.log
    attribution = query.attribution
    layers = attribution.layers
    costliest = np.empty(0, SLICE)
    for batch, batch_end_s in attribution.iterate_slices(
        query.span, query.task_filter.select_owners(log), query.progress
    ):
        batch["owner"] = attribution.schedule.task_of_owner[batch["owner"]]
        candidates = _merge_adjacent_slices(np.concatenate([costliest, batch]))
        may_continue = np.flatnonzero(candidates["end_s"] == batch_end_s)
        costliest = candidates[np.union1d(_rank_slices(candidates)[:MAX_SLICES], may_continue)]
    slices = costliest[_rank_slices(costliest)[:MAX_SLICES]]
    columns = _build_common_columns(
        log, slices["owner"], slices["start_s"], slices["end_s"], layers, query.span, {}
    )
    columns |= {
        "name": [log.get_task_name(task) for task in slices["owner"].tolist()],
        "cpu": convert_to_cells(slices["cpu"]),
        "power_w": convert_to_cells(divide_or_nan(slices["energy_j"], slices["measured_s"])),
        "coverage": _round_coverage(
            divide_or_nan(slices["measured_s"], slices["end_s"] - slices["start_s"]), layers
        ),
        "energy_j": convert_to_cells(slices["energy_j"]),
        "method": [attribution.method if layers else None] * len(slices),
    }
    notes = [f"These are the costliest {MAX_SLICES:,} slices."] if len(slices) == MAX_SLICES else []
    return TableData(zip_rows(columns), notes)


def build_calls(query: TableQuery) -> TableData:
    """Return the block's calls that lie completely in the range, the costliest first.

    Raises InputError if the query names no block.
    """
    if query.task_filter.block is None:
        raise InputError("The table 'calls' is about one block. Name it, with --block.")
    log = query.context.log
    span = query.span
    calls = _measure_calls(query)
    complete = np.flatnonzero((calls.start_s >= span.start_s) & (calls.end_s <= span.end_s) & ~calls.is_open)
    complete = complete[np.lexsort(((calls.start_s - calls.end_s)[complete], -calls.energy_j[complete]))]
    overlapping_count = int(np.count_nonzero((calls.start_s < span.end_s) & (calls.end_s > span.start_s)))
    notes = list(_describe_calls(calls.energy_j[complete], calls.coverage[complete], overlapping_count))

    selected = complete[:MAX_CALLS]
    task = calls.task[selected]
    start_s = calls.start_s[selected]
    end_s = calls.end_s[selected]
    flag_masks = {Flag.LOST_RECORDS: overlaps_intervals(log.lost_s, start_s, end_s) & (task >= 0)}
    columns = _build_common_columns(log, task, start_s, end_s, query.layers, span, flag_masks)
    methods = np.where((task >= 0) & log.has_switches, query.attribution.method, "interval")
    columns |= {
        "name": [query.task_filter.block] * len(task),
        "cpu_time_s": convert_to_cells(calls.cpu_time_s[selected]),
        "energy_j": convert_to_cells(calls.energy_j[selected]),
        "coverage": _round_coverage(calls.coverage[selected], query.layers),
        "method": methods.tolist() if query.layers else [None] * len(task),
    }
    return TableData(zip_rows(columns), notes)


def _merge_adjacent_slices(slices: Array) -> Array:
    """Rejoin the segments into which markers and chunk boundaries cut a slice."""
    slices = slices[np.lexsort((slices["start_s"], slices["cpu"]))]
    previous = slices[:-1]
    following = slices[1:]
    is_continued = (
        (previous["end_s"] == following["start_s"])
        & (previous["owner"] == following["owner"])
        & (previous["cpu"] == following["cpu"])
    )
    if not is_continued.any():
        return slices
    first_segments = np.flatnonzero(np.r_[True, ~is_continued])
    merged = slices[first_segments]
    merged["end_s"] = slices["end_s"][np.r_[~is_continued, True]]
    merged["measured_s"] = np.add.reduceat(slices["measured_s"], first_segments)
    energy_j = np.add.reduceat(np.nan_to_num(slices["energy_j"]), first_segments)
    merged["energy_j"] = _mask_unmeasured(energy_j, merged["measured_s"])
    return merged


def _rank_slices(slices: Array) -> Ints:
    """Return the indices in descending order of energy, and then of duration."""
    return np.lexsort((slices["start_s"] - slices["end_s"], -slices["energy_j"]))


def _measure_calls(query: TableQuery) -> _BlockCalls:
    """Return the block's marked calls and then its imported ones. Energies hold for those in the range.

    A recursive call counts with its outermost call, and a command with the shell's call that started it.
    """
    log = query.context.log
    paths = log.nesting.paths
    marked = log.nesting.calls
    matches = np.flatnonzero((query.task_filter.select_paths(log) & paths.mark_outermost())[marked.path])
    match_task = paths.task[marked.path[matches]]
    match_origin = log.path_origin[marked.path[matches]]
    match_start_s = marked.start_s[matches]
    match_end_s = marked.end_s[matches]
    is_original = match_task == match_origin
    originals = matches[is_original]
    imported = query.task_filter.select_intervals(log)
    task = np.r_[match_task[is_original], np.full(len(imported), -1)]
    start_s = np.r_[marked.start_s[originals], log.intervals.start_s[imported]]
    end_s = np.r_[marked.end_s[originals], log.intervals.end_s[imported]]
    energy_j, coverage = _integrate_intervals(query.layers, start_s, end_s)
    cpu_time_s = np.full(len(task), np.nan)

    head = slice(len(originals))  # the marked calls
    if log.has_switches:
        schedule = query.attribution.schedule
        call_of_match, _ = find_neighbours(match_origin, match_start_s, task[head], start_s[head])
        # Energy, measured time and CPU time. Column 0 collects the slices of no call.
        sums = np.zeros((3, len(originals) + 1))
        for slices, _ in query.attribution.iterate_slices(
            query.span, query.task_filter.select_owners(log), query.progress
        ):
            nearby = np.flatnonzero(
                (match_start_s <= slices["end_s"].max()) & (match_end_s >= slices["start_s"].min())
            )
            slice_task = schedule.task_of_owner[slices["owner"]]
            match, _ = find_neighbours(
                slice_task, slices["start_s"], match_task[nearby], match_start_s[nearby]
            )
            call = np.r_[call_of_match[nearby], -1][match]
            amounts = (
                np.nan_to_num(slices["energy_j"]),
                slices["measured_s"],
                slices["end_s"] - slices["start_s"],
            )
            sums += [sum_by_group(call + 1, amount, len(originals) + 1) for amount in amounts]
        unknown_s = schedule.unknown_s
        has_unknown_cpu = compute_cumulative_overlap_s(unknown_s, end_s[head]) > compute_cumulative_overlap_s(
            unknown_s, start_s[head]
        )
        attributed_j, measured_s, running_s = np.where(has_unknown_cpu, np.nan, sums[:, 1:])
        cpu_time_s[head] = running_s
        coverage[head] = np.where(running_s == 0, coverage[head], divide_or_nan(measured_s, running_s))
        energy_j[head] = _mask_unmeasured(attributed_j, coverage[head])

    # Across a loss, one call's begin may have been paired with another's end.
    unreliable = np.flatnonzero(overlaps_intervals(log.lost_s, start_s[head], end_s[head]))
    for values in (energy_j, coverage, cpu_time_s):
        values[unreliable] = np.nan
    is_open = np.r_[marked.is_open[originals], np.zeros(len(imported), bool)]
    return _BlockCalls(task, start_s, end_s, is_open, cpu_time_s, energy_j, coverage)


def _integrate_intervals(
    layers: list[ExclusiveRail], start_s: Floats, end_s: Floats
) -> tuple[Floats, Floats]:
    """Return the rails' energy and coverage in each interval. Intervals may overlap."""
    if not (layers and len(start_s)):
        return np.full(len(start_s), np.nan), np.full(len(start_s), np.nan)
    cuts_s = np.sort(np.r_[start_s, end_s])
    cumulative = np.pad(np.cumsum(integrate_layers(layers, cuts_s), 1), ((0, 0), (1, 0)))
    energy_j, measured_s = (
        cumulative[:, cuts_s.searchsorted(end_s)] - cumulative[:, cuts_s.searchsorted(start_s)]
    )
    coverage = np.where(end_s > start_s, divide_or_nan(measured_s, end_s - start_s), 1)
    return _mask_unmeasured(energy_j, coverage), coverage


def _describe_calls(energy_j: Floats, coverage: Floats, overlapping_count: int) -> Iterator[str]:
    """Yield the distribution of the complete calls' energy, and how many calls are omitted."""
    measured_j = energy_j[coverage > 0.9999]
    if len(measured_j) > 1:
        statistics = [*np.percentile(measured_j, [0, 50, 95, 100]), measured_j.mean()]
        minimum, median, percentile_95, maximum, mean = (format_si(value, "J") for value in statistics)
        yield (
            f"Energy of {len(measured_j):,} whole calls: least {minimum}, median {median}, mean {mean}, "
            f"95% under {percentile_95}, most {maximum}."
        )
    omitted_count = overlapping_count - len(energy_j)
    if omitted_count > 0:
        yield f"Calls that the range cuts, or that never end, are left out: {omitted_count:,}."
    if len(energy_j) > MAX_CALLS:
        yield f"Only the costliest {MAX_CALLS:,} are listed."


def _mask_unmeasured(energy_j: Floats, measured: Floats) -> Floats:
    return np.where(measured > 1e-12, energy_j, np.nan)


def _round_coverage(coverage: Floats, layers: list[ExclusiveRail]) -> list[Cell]:
    return convert_to_cells(coverage.round(4).clip(max=1)) if layers else [None] * len(coverage)


def _build_common_columns(
    log: ActivityLog,
    task: Ints,
    start_s: Floats,
    end_s: Floats,
    layers: list[ExclusiveRail],
    span: TimeRange,
    extra_flag_masks: Mapping[Flag, Array],
) -> CellColumns:
    clipped_spans_s = merge_clipped_spans(layers)
    clipped_s = compute_cumulative_overlap_s(clipped_spans_s, end_s) - compute_cumulative_overlap_s(
        clipped_spans_s, start_s
    )
    flag_masks = {
        Flag.CLIPPED: clipped_s > span.epsilon_s,
        Flag.UNRESOLVED: end_s - start_s < get_min_resolved_duration_s(layers),
        **extra_flag_masks,
    }
    return {
        "pid": convert_to_cells(np.r_[log.tid[log.process].astype(object), None][task]),
        "tid": convert_to_cells(np.r_[log.tid.astype(object), None][task]),
        "start_s": convert_to_cells(start_s),
        "duration_s": convert_to_cells(end_s - start_s),
        "flags": format_flag_column(flag_masks),
    }


SLICES = TableDefinition(
    name="slices",
    title="Slices",
    columns=(
        *_TASK_COLUMNS,
        Column("cpu", "CPU", int),
        *_TIME_COLUMNS,
        Column("power_w", "Power", unit="W"),
        *_ENERGY_COLUMNS,
    ),
    build=build_slices,
    order=110,
    options=_FILTERS,
)
CALLS = TableDefinition(
    name="calls",
    title="Calls",
    columns=(*_TASK_COLUMNS, *_TIME_COLUMNS, Column("cpu_time_s", "CPU time", unit="s"), *_ENERGY_COLUMNS),
    build=build_calls,
    order=120,
    options=_FILTERS,
)
