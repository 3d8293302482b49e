"""The table `blocks`: the energy of each code block, from markers or from an imported blocks table."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from powermemo_gui.analysis.activity.log import BlockIntervals
from powermemo_gui.analysis.activity.nesting import MAX_DEPTH, NO_INDEX
from powermemo_gui.analysis.activity.schedule import UNKNOWN
from powermemo_gui.analysis.attribution.fit.uncertainty import ErrorLevel
from powermemo_gui.analysis.attribution.shares import ENERGY, TIME
from powermemo_gui.analysis.attribution.split import sum_rows
from powermemo_gui.analysis.flags import Flag, format_flag_column, has_flag
from powermemo_gui.analysis.tables.common_columns import (
    COVERAGE,
    FLAGS,
    METHOD,
    SOURCE,
    UNCERTAINTY,
    CellColumns,
    convert_to_cells,
    zip_rows,
)
from powermemo_gui.analysis.tables.definition import DefaultExport, ResultsTab, TableDefinition
from powermemo_gui.analysis.tables.fit import describe_fits
from powermemo_gui.analysis.tables.query import Row, TableData, TableQuery
from powermemo_gui.analysis.waveform.quality import mark_near_noise
from powermemo_gui.analysis.waveform.rails import (
    ExclusiveRail,
    get_min_resolved_duration_s,
    get_noise_floor_w,
    integrate_layers,
    merge_clipped_spans,
)
from powermemo_gui.core.arrays import Array, Floats, Ints, divide_or_nan, sum_by_group
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.records import SpanKind
from powermemo_gui.core.spans import compute_overlap_s, merge_spans, overlaps_intervals
from powermemo_gui.core.table import Column
from powermemo_gui.core.time_range import TimeRange

COLUMNS = (
    Column("name", "Block", str),
    Column("pid", "PID", int),
    Column("process", "Process", str),
    Column("calls", "Calls", int),
    Column("wall_time_s", "Wall time", unit="s"),
    Column("cpu_time_s", "CPU time", unit="s"),
    Column("energy_j", "Energy", unit="J", meaning="With the blocks inside it"),
    Column("self_energy_j", "Self energy", unit="J", meaning="Without the blocks inside it"),
    UNCERTAINTY,
    COVERAGE,
    METHOD,
    FLAGS,
    SOURCE,
)


@dataclass(frozen=True, eq=False)
class _GroupedCalls:
    """Calls, each with its table row and the call that directly contains it."""

    row_count: int
    row: Ints
    parent: Ints
    start_s: Floats
    end_s: Floats

    def mark_overlapping(self, span: TimeRange) -> Array:
        starts_inside = (self.start_s >= span.start_s) & (self.start_s < span.end_s)
        spans_start = (self.start_s < span.start_s) & (self.end_s > span.start_s)
        return starts_inside | spans_start

    def count_by_row(self, mask: Array) -> Ints:
        return np.bincount(self.row[mask], minlength=self.row_count)

    def mark_mostly_shorter(self, limit_s: float) -> Array:
        short_counts = self.count_by_row(self.end_s - self.start_s < limit_s)
        return 2 * short_counts > np.bincount(self.row, minlength=self.row_count)


def build_blocks(query: TableQuery) -> TableData:
    """Return a row for each block, the costliest first. Raises InputError if blocks nest too deep."""
    if query.context.log.is_nesting_too_deep:
        raise InputError(
            f"Code blocks nest more than {MAX_DEPTH} deep, so end markers must be missing. "
            "Give every begin marker its end, and record again."
        )
    attribution = query.attribution
    rows = [*zip_rows(_build_marked_columns(query)), *zip_rows(_build_imported_columns(query))]
    rows = [row for row in rows if row["calls"] or row.get("cpu_time_s") or row["energy_j"]]
    rows.sort(key=lambda row: (row["energy_j"] is None, -(row["energy_j"] or 0), -(row["wall_time_s"] or 0)))
    return TableData(rows, [*describe_fits(attribution.fits if rows else {}), *_describe_blocks(query, rows)])


def _build_marked_columns(query: TableQuery) -> CellColumns:
    """Return a row for each marker name in each process."""
    log = query.context.log
    span = query.span
    paths = log.nesting.paths
    marked = log.nesting.calls
    path_keys = np.column_stack([log.process[log.path_origin], paths.name])
    row_keys, row_of_path = np.unique(path_keys, axis=0, return_inverse=True)
    row_process, row_name = row_keys.T

    # An inherited call adds its energy to the shell's block, but does not count as another call.
    is_original = log.path_origin[marked.path] == paths.task[marked.path]
    path = marked.path[is_original]
    parent = np.r_[np.cumsum(is_original) - 1, NO_INDEX][marked.parent[is_original]]
    parent[~np.r_[is_original, False][marked.parent[is_original]]] = NO_INDEX
    calls = _GroupedCalls(
        len(row_keys), row_of_path[path], parent, marked.start_s[is_original], marked.end_s[is_original]
    )
    overlaps = calls.mark_overlapping(span)
    overlap_s = calls.end_s.clip(span.start_s, span.end_s) - calls.start_s.clip(span.start_s, span.end_s)

    unknown_s = log.lost_s
    if log.has_switches:
        energy_columns, flag_masks = _attribute_by_schedule(query, calls, row_of_path)
        # Where switches disagree, a CPU is unknown with no record of a loss.
        unknown_s = merge_spans([unknown_s, query.attribution.schedule.unknown_s])
    else:
        energy_columns, flag_masks = _attribute_by_interval(calls, query.layers, span, span)
    flag_masks[Flag.OPEN] = calls.count_by_row(overlaps & marked.is_open[is_original]) > 0
    flag_masks[Flag.LOST_RECORDS] = (
        calls.count_by_row(overlaps & overlaps_intervals(unknown_s, calls.start_s, calls.end_s)) > 0
    )
    return energy_columns | {
        "name": [log.names[name] for name in row_name],
        "pid": convert_to_cells(log.tid[row_process]),
        "process": [log.get_task_name(process) for process in row_process],
        "calls": convert_to_cells(calls.count_by_row(overlaps)),
        "wall_time_s": convert_to_cells(
            np.bincount(calls.row, overlap_s * paths.mark_outermost()[path], calls.row_count)
        ),
        "flags": format_flag_column(flag_masks),
    }


def _build_imported_columns(query: TableQuery) -> CellColumns:
    """Return a row for each name in an imported blocks table."""
    log = query.context.log
    span = query.span
    # A range that reaches an end of the power trace includes the imported blocks beyond that end.
    first_s, last_s = query.context.file.extent_s
    extended_span = TimeRange(
        -math.inf if span.start_s <= first_s else span.start_s,
        math.inf if span.end_s >= last_s else span.end_s,
    )
    intervals = log.intervals
    names, row = np.unique(intervals.name, return_inverse=True)
    calls = _GroupedCalls(len(names), row, _find_parents(intervals), intervals.start_s, intervals.end_s)
    segment_row, start_s, end_s = _find_covered_segments(
        row, calls.start_s, calls.end_s, np.ones(len(row), int), extended_span
    )
    energy_columns, flag_masks = _attribute_by_interval(calls, query.layers, span, extended_span)
    return energy_columns | {
        "name": [log.names[name] for name in names],
        "calls": convert_to_cells(calls.count_by_row(calls.mark_overlapping(extended_span))),
        "wall_time_s": convert_to_cells(np.bincount(segment_row, end_s - start_s, calls.row_count)),
        "flags": format_flag_column(flag_masks),
    }


def _attribute_by_schedule(
    query: TableQuery, calls: _GroupedCalls, row_of_path: Ints
) -> tuple[CellColumns, dict[Flag, Array]]:
    """Return the columns and flags of each row's share of the CPU energy while its threads ran in it."""
    attribution = query.attribution
    log = query.context.log
    span = query.span
    paths = log.nesting.paths
    totals = attribution.get_totals(span)
    path_totals = totals[attribution.schedule.first_path :]
    is_outermost = paths.mark_outermost()
    inclusive = sum_rows(
        paths.sum_subtrees(path_totals)[is_outermost], row_of_path[is_outermost], calls.row_count
    )
    attributed = attribution.compute_columns(inclusive, span, ErrorLevel.BLOCK)
    self_j = sum_rows(path_totals, row_of_path, calls.row_count)[:, : len(attribution.layers), ENERGY].sum(1)
    # If every CPU's state is known over `span`, a block whose thread never ran gets 0 J instead of NaN.
    is_schedule_known = bool(attribution.layers) and totals[UNKNOWN, :, TIME].max() <= span.epsilon_s
    energy_j = np.where(~attributed.is_present & is_schedule_known, 0.0, attributed.energy_j)
    columns: CellColumns = {
        "cpu_time_s": convert_to_cells(attributed.cpu_time_s),
        "energy_j": convert_to_cells(energy_j),
        "self_energy_j": convert_to_cells(np.where(np.isnan(energy_j), np.nan, self_j)),
        "uncertainty_j": convert_to_cells(attributed.uncertainty_j),
        "coverage": convert_to_cells(attributed.coverage),
        "method": [attribution.method if query.layers else None] * calls.row_count,
    }

    # A block is unresolved if most of its CPU time is in unresolved threads, or most of its calls are short.
    task_count = len(log.tid)
    path_sign = np.where(attribution.mark_unresolved(np.arange(task_count), task_count)[paths.task], 1, -1)
    path_time_s = paths.sum_subtrees(path_totals[:, :, TIME].max(1))
    has_short_slices = np.bincount(row_of_path, path_sign * path_time_s, calls.row_count) > 0
    return columns, {
        Flag.CLIPPED: attribution.mark_clipped(inclusive, span),
        Flag.NEAR_NOISE: mark_near_noise(attributed.power_w, get_noise_floor_w(attribution.layers)),
        Flag.UNRESOLVED: has_short_slices
        | calls.mark_mostly_shorter(get_min_resolved_duration_s(attribution.layers)),
        Flag.AMBIGUOUS: attributed.ambiguous,
    }


def _attribute_by_interval(
    calls: _GroupedCalls, layers: list[ExclusiveRail], span: TimeRange, bounds: TimeRange
) -> tuple[CellColumns, dict[Flag, Array]]:
    """Return the columns and flags of all the energy during each row's calls, counting overlaps once."""
    call_count = len(calls.row)
    inclusive = _find_covered_segments(
        calls.row, calls.start_s, calls.end_s, np.ones(call_count, int), bounds
    )
    # For self energy, each nested call is also subtracted from its parent's row.
    nested = np.flatnonzero(calls.parent != NO_INDEX)
    indices = np.r_[np.arange(call_count), nested]
    exclusive = _find_covered_segments(
        np.r_[calls.row, calls.row[calls.parent[nested]]],
        calls.start_s[indices],
        calls.end_s[indices],
        np.r_[np.ones(call_count, int), -np.ones(len(nested), int)],
        bounds,
    )
    cuts_s = np.unique(np.concatenate([*inclusive[1:], *exclusive[1:], span.cuts_s]))
    energy_j, measured_s = integrate_layers(layers, cuts_s)

    def sum_by_row(values: Floats, row: Ints, start_s: Floats, end_s: Floats) -> Floats:
        cumulative = np.r_[0, np.cumsum(values)]
        segment_sums = cumulative[cuts_s.searchsorted(end_s)] - cumulative[cuts_s.searchsorted(start_s)]
        return sum_by_group(row, segment_sums, calls.row_count)

    row_measured_s = sum_by_row(measured_s, *inclusive)
    row_energy_j = sum_by_row(energy_j, *inclusive)
    columns: CellColumns = {
        "energy_j": convert_to_cells(span.mask_unmeasured(row_energy_j, row_measured_s)),
        "self_energy_j": convert_to_cells(
            span.mask_unmeasured(sum_by_row(energy_j, *exclusive), row_measured_s)
        ),
        "coverage": convert_to_cells(
            span.compute_coverage(row_measured_s, sum_by_row(np.diff(cuts_s), *inclusive))
        ),
        "method": ["interval"] * calls.row_count,
    }
    return columns, {
        Flag.CLIPPED: sum_by_row(compute_overlap_s(merge_clipped_spans(layers), cuts_s), *inclusive)
        > span.epsilon_s,
        Flag.NEAR_NOISE: mark_near_noise(
            divide_or_nan(row_energy_j, row_measured_s), get_noise_floor_w(layers)
        ),
        Flag.UNRESOLVED: calls.mark_mostly_shorter(get_min_resolved_duration_s(layers)),
    }


def _find_covered_segments(
    row: Ints, start_s: Floats, end_s: Floats, sign: Ints, bounds: TimeRange
) -> tuple[Ints, Floats, Floats]:
    """Return the row, start and end of each segment in which the signs of a row's intervals sum above 0."""
    edge_row = np.r_[row, row]
    edge_s = np.r_[start_s, end_s].clip(bounds.start_s, bounds.end_s)
    order = np.lexsort((edge_s, edge_row))
    covered = np.flatnonzero(np.cumsum(np.r_[sign, -sign][order]) > 0)
    return edge_row[order][covered], edge_s[order][covered], edge_s[order][covered + 1]


def _find_parents(intervals: BlockIntervals) -> Ints:
    """Return, for each interval, the innermost one that contains it, or `NO_INDEX`."""
    parent = np.full(len(intervals.name), NO_INDEX)
    end_s: list[float] = intervals.end_s.tolist()
    stack: list[int] = []
    for index in np.lexsort((-intervals.end_s, intervals.start_s)).tolist():
        while stack and end_s[stack[-1]] < end_s[index]:
            stack.pop()
        parent[index] = stack[-1] if stack else NO_INDEX
        stack.append(index)
    return parent


def _describe_blocks(query: TableQuery, rows: list[Row]) -> Iterator[str]:
    log = query.context.log
    if any(len(boot.activity.get_spans(SpanKind.MARKS_LOST)) for boot in log.boots):
        yield "Markers came faster than the target could keep them, so calls are missing. Mark longer blocks."
    elif any(has_flag(row, Flag.LOST_RECORDS) for row in rows):
        yield "Blocks flagged lost-records ran while the log has a hole, so their figures are uncertain."
    if not rows:
        yield "There are no code blocks in this range. They come from markers or a blocks table."
    elif len(log.nesting.calls.path) and query.layers and not log.has_switches:
        yield "The log has no sched_switch events, so each block gets all the energy spent while it lasted."
    elif log.has_switches and query.context.get_wifi_rails(query.rail):
        yield "A block's energy is the CPU's alone. The radio's is told by process and by packet."


TABLE = TableDefinition(
    name="blocks",
    title="Blocks",
    columns=COLUMNS,
    build=build_blocks,
    order=50,
    share_column="energy_j",
    tab=ResultsTab(
        order=20, empty_text="No code block is marked here. The Target page says how to mark one."
    ),
    export=DefaultExport(
        order=40, keep_empty=True, applies_to=lambda context: not context.log.is_nesting_too_deep
    ),
)
