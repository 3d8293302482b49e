"""The tables `bandwidth` and `overruns`: memory traffic, and the intervals in which it exceeded a budget."""

from collections.abc import Callable, Sequence

import numpy as np

from powermemo_gui.analysis.counters.interval_analysis import NO_ESTIMATE_MESSAGE, IntervalAnalysis
from powermemo_gui.analysis.counters.metrics import BANDWIDTH
from powermemo_gui.analysis.counters.readings import EventCounts
from powermemo_gui.analysis.counters.totals import compute_min_coverage, count_by_row
from powermemo_gui.analysis.tables.counters.columns import COUNTED, CPU, NAME, PID, transpose_rows
from powermemo_gui.analysis.tables.counters.notes import describe_budgets, describe_estimates, describe_events
from powermemo_gui.analysis.tables.definition import DefaultExport, TableDefinition
from powermemo_gui.analysis.tables.query import ColumnarTableData, Row, TableQuery
from powermemo_gui.core.arrays import Array, Floats, divide_or_nan
from powermemo_gui.core.table import Cell, Column
from powermemo_gui.counters.bandwidth import Preset, is_traffic_event

_BUDGET = Column("budget_bytes_per_s", "Budget", unit="B/s")
_METHOD = Column("method", "Preset", str, meaning="Which events stand for memory traffic")
_BANDWIDTH_COLUMNS = (
    Column("scope", "Scope", str, meaning="controller: counted at the memory. The rest: at the cores"),
    CPU,
    PID,
    NAME,
    Column(BANDWIDTH, "Mean", unit="B/s", meaning="Over the time that was counted in this range"),
    Column("peak_bytes_per_s", "Peak", unit="B/s", meaning="In its busiest interval"),
    Column("running_bytes_per_s", "While running", unit="B/s", meaning="Over its CPU time"),
    Column("read_bytes", "Read", int, "B"),
    Column("written_bytes", "Written", int, "B"),
    _BUDGET,
    Column("overruns", "Overruns", int, meaning="The intervals in which it broke its budget"),
    COUNTED,
    _METHOD,
)
_OVERRUN_COLUMNS = (
    Column("interval", "Interval", int),
    Column("start_s", "From (s)"),
    Column("end_s", "To (s)"),
    PID,
    NAME,
    Column(BANDWIDTH, "Bandwidth", unit="B/s"),
    _BUDGET,
    _METHOD,
)


def build_bandwidth(query: TableQuery) -> ColumnarTableData:
    """Return the rows of the memory controller, all CPUs, each CPU and each process, where they are known."""
    analysis = query.interval_analysis
    preset = analysis.metrics.core_preset
    notes = [*describe_events(analysis), *describe_estimates(analysis), *describe_budgets(analysis)]
    rows = []
    if analysis.metrics.controller_preset:
        rows.append(
            _build_scope_row(analysis, analysis.metrics.controller_preset, "controller", "Memory controller")
        )
    if preset:
        cpus = [cpu for cpu in analysis.readings.list_cpus(preset.reads[0]) if cpu >= 0]
        system_row = _build_scope_row(
            analysis, preset, "system", "All CPUs" if cpus else "All that was counted"
        )
        rows.append(system_row)
        rows += [_build_scope_row(analysis, preset, "cpu", f"CPU {cpu}", cpu) for cpu in cpus]
        if analysis.has_process_counts:
            rows += _build_process_rows(analysis, preset, system_row["time_s"])
    elif not any(map(is_traffic_event, analysis.readings.missing)):
        notes.append(NO_ESTIMATE_MESSAGE)
    return ColumnarTableData(transpose_rows(_BANDWIDTH_COLUMNS, rows), notes, is_estimated=True)


def build_overruns(query: TableQuery) -> ColumnarTableData:
    """Return a row for each interval and process that exceeded its budget."""
    analysis = query.interval_analysis
    preset = analysis.metrics.core_preset
    notes = [*describe_events(analysis), *describe_estimates(analysis), *describe_budgets(analysis)]
    if not (query.counter_options.budgets and preset):
        notes.append("No process has a budget.")
        return ColumnarTableData(transpose_rows(_OVERRUN_COLUMNS, []), notes, is_estimated=True)
    log = query.context.log
    usage = analysis.usage
    intervals = analysis.interval_indices[usage.interval[usage.is_over_budget]]
    processes = usage.process[usage.is_over_budget]
    start_s, end_s = analysis.readings.periods_s[intervals].T
    values: list[Array | Sequence[Cell]] = [
        intervals + 1,
        start_s,
        end_s,
        log.tid[processes],
        [log.get_task_name(process) for process in processes.tolist()],
        usage.bytes_per_s[usage.is_over_budget],
        usage.budget_bytes_per_s[usage.is_over_budget],
        [preset.name] * len(processes),
    ]
    return ColumnarTableData(list(zip(_OVERRUN_COLUMNS, values, strict=True)), notes, is_estimated=True)


def _compute_traffic(preset: Preset, count_event: Callable[[str], EventCounts]) -> dict[str, Floats]:
    """Return the bytes, time and coverage of each row that `count_event` returns."""
    counts = {event: count_event(event) for event in preset.events}
    time_s = counts[preset.reads[0]].time_s

    def sum_bytes(events: tuple[str, ...]) -> Floats:
        cache_lines = [counts[event].count for event in events] or [time_s * np.nan]
        return preset.line_bytes * np.sum(cache_lines, 0)

    return {
        "bytes": sum_bytes(preset.events),
        "read_bytes": sum_bytes(preset.reads),
        "written_bytes": sum_bytes(preset.writes),
        "time_s": time_s,
        "counted": compute_min_coverage(counts.values(), len(time_s)),
    }


def _build_scope_row(
    analysis: IntervalAnalysis, preset: Preset, scope: str, name: str, cpu: int | None = None
) -> Row:
    traffic = _compute_traffic(
        preset, lambda event: analysis.readings.count_in_bins(event, analysis.span.cuts_s, cpu)
    )
    traffic[BANDWIDTH] = divide_or_nan(traffic["bytes"], traffic["time_s"])
    return {column: values[0] for column, values in traffic.items()} | {
        "scope": scope,
        "cpu": cpu,
        "name": name,
        "method": preset.name,
        "peak_bytes_per_s": analysis.compute_peak_bytes_per_s(preset, cpu),
    }


def _build_process_rows(analysis: IntervalAnalysis, preset: Preset, counted_s: float) -> list[Row]:
    """Return the processes that ran, in descending order of traffic, and then idle."""
    log = analysis.context.log
    usage = analysis.usage
    idle_row = len(log.tid)
    traffic = _compute_traffic(preset, lambda event: count_by_row(analysis, event, log.process))
    peak_bytes_per_s = np.full(idle_row + 1, np.nan)
    np.fmax.at(peak_bytes_per_s, usage.process, usage.bytes_per_s)
    budgets = np.r_[analysis.budget_bytes_per_s, np.nan]
    overrun_counts = np.bincount(usage.process[usage.is_over_budget], minlength=idle_row + 1)
    traffic |= {
        BANDWIDTH: traffic["bytes"] / (counted_s or np.nan),
        "peak_bytes_per_s": peak_bytes_per_s,
        "running_bytes_per_s": np.r_[divide_or_nan(traffic["bytes"], traffic["time_s"])[:idle_row], np.nan],
        _BUDGET.name: budgets,
        "overruns": np.where(np.isnan(budgets), np.nan, overrun_counts),
    }
    active = np.flatnonzero(traffic["time_s"][:idle_row])
    active = active[np.argsort(-traffic["bytes"][active], kind="stable")]
    labels: dict[int, Row] = {
        task: {"name": log.get_task_name(task), "pid": log.tid[task]} for task in active.tolist()
    }
    labels[idle_row] = {"name": "[idle]"}
    return [
        {column: values[row] for column, values in traffic.items()}
        | label
        | {"scope": "process", "method": preset.name}
        for row, label in labels.items()
    ]


BANDWIDTH_TABLE = TableDefinition(
    name="bandwidth",
    title="Bandwidth",
    columns=_BANDWIDTH_COLUMNS,
    build=build_bandwidth,
    order=250,
    requires_counters=True,
    export=DefaultExport(order=250),
)
OVERRUNS_TABLE = TableDefinition(
    name="overruns",
    title="Overruns",
    columns=_OVERRUN_COLUMNS,
    build=build_overruns,
    order=260,
    requires_counters=True,
    export=DefaultExport(order=260),
)
