"""The tables `processes`, `threads`, `names` and `tree`: energy by group of tasks."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from powermemo_gui.analysis.activity.grouping import arrange_as_tree, find_group_leaders
from powermemo_gui.analysis.activity.schedule import FIRST_TASK, IDLE, SUSPENDED, UNKNOWN
from powermemo_gui.analysis.attribution.fit.uncertainty import ErrorLevel
from powermemo_gui.analysis.attribution.radio import MAX_RESOLVED_PERIOD_S
from powermemo_gui.analysis.attribution.shares import ENERGY, EXPOSURE, MEASURED, TIME
from powermemo_gui.analysis.attribution.split import get_min_exposure_s, sum_rows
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
from powermemo_gui.analysis.tables.notes import NOTABLE_FRACTION, describe_wifi
from powermemo_gui.analysis.tables.query import Row, TableData, TableQuery
from powermemo_gui.analysis.waveform.quality import mark_near_noise
from powermemo_gui.analysis.waveform.rails import (
    ExclusiveRail,
    get_noise_floor_w,
    integrate_layers,
    merge_clipped_spans,
)
from powermemo_gui.analysis.wifi.energy import (
    IDLE_SHARE,
    SUSPENDED_SHARE,
    TAIL_CAP_S,
    UNKNOWN_SHARE,
    WifiShares,
    compute_wifi_shares,
)
from powermemo_gui.analysis.wifi.traffic import Traffic
from powermemo_gui.core.arrays import Floats, Ints, divide_or_nan
from powermemo_gui.core.records import SpanKind
from powermemo_gui.core.spans import compute_overlap_s, subtract_spans
from powermemo_gui.core.table import Column
from powermemo_gui.core.time_range import TimeRange
from powermemo_gui.core.units import format_si

UNATTRIBUTED = "[unattributed]"
# Below this fraction of the CPU time with a measured energy, a note explains the column `coverage`.
_MIN_COVERAGE = 0.9
_PID = Column("pid", "PID", int)
_TID = Column("tid", "TID", int)
_NAME = Column("name", "Name", str)
_VALUE_COLUMNS = (
    Column("cpu_time_s", "CPU time", unit="s"),
    Column("cpu_energy_j", "CPU energy", unit="J", meaning="Its share of the CPU and whole-system rails"),
    UNCERTAINTY,
    Column("cpu_power_w", "CPU power", unit="W", meaning="CPU energy over measured CPU time"),
    Column("above_idle_j", "Above idle", unit="J", meaning="CPU energy less its share of the idle level"),
    Column("wifi_energy_j", "Wi-Fi energy", unit="J", meaning="Its frames' airtime, and their tail"),
    Column(
        "wifi_tail_j", "Wi-Fi tail", unit="J", meaning="Spent after its frames, until the radio was quiet"
    ),
    Column("tx_bytes", "Sent", int, "B"),
    Column("rx_bytes", "Received", int, "B"),
    Column("other_energy_j", "Other rails", unit="J"),
    Column("total_energy_j", "Total energy", unit="J"),
    COVERAGE,
    METHOD,
    FLAGS,
    SOURCE,
)
_TREE_COLUMNS = (
    Column("parent_pid", "Parent", int),
    Column("depth", "Depth", int),
    Column("tree_energy_j", "With children", unit="J", meaning="Its total energy and that of all it started"),
    Column("tree_cpu_time_s", "Their CPU time", unit="s"),
)


def build_tasks(grouping: str, query: TableQuery) -> TableData:
    """Return a row for each group, the costliest first, and then the rows of the CPUs' states."""
    context = query.context
    attribution = query.attribution
    row_of_task = find_group_leaders(context.log, grouping)
    wifi = compute_wifi_shares(context.get_wifi_rails(query.rail), context.traffic, row_of_task, query.span)
    totals = attribution.get_totals(query.span)
    byte_counts = _count_bytes(context.traffic, row_of_task, query.span)
    rows = [
        *_build_group_rows(query, grouping, row_of_task, totals, wifi, byte_counts),
        *_build_state_rows(query, totals, wifi, byte_counts),
    ]
    notes = [*describe_fits(attribution.fits), *_describe_tasks(query, rows), *describe_wifi(query)]
    return TableData(rows, notes, [row for row in rows if has_flag(row, Flag.WIFI_ESTIMATED)])


def _build_group_rows(
    query: TableQuery, grouping: str, row_of_task: Ints, totals: Floats, wifi: WifiShares, byte_counts: Ints
) -> list[Row]:
    """Return the rows of the groups that were active. Each group's arrays are at its leading task's index."""
    context = query.context
    log = context.log
    span = query.span
    attribution = query.attribution
    task_count = len(log.tid)
    group_totals = sum_rows(totals[FIRST_TASK:], row_of_task[attribution.schedule.task_of_owner], task_count)
    error_level = ErrorLevel.THREAD if grouping == "threads" else ErrorLevel.PROCESS
    cpu = attribution.compute_columns(group_totals, span, error_level)
    # If every CPU's state is known over `span`, a task with packets but no CPU time gets 0 J instead of NaN.
    is_schedule_known = bool(attribution.layers) and totals[UNKNOWN, :, TIME].max() <= span.epsilon_s
    cpu_j = np.where(~cpu.is_present & is_schedule_known, 0.0, cpu.energy_j)

    wifi_rails = context.get_wifi_rails(query.rail)
    used_radio = wifi.length_s[:task_count] > span.epsilon_s
    wifi_j = wifi.energy_j[:task_count] if wifi_rails else np.full(task_count, np.nan)
    tail_j = wifi.tail_j[:task_count] if wifi_rails else np.full(task_count, np.nan)
    is_wifi_estimated = context.is_wifi_estimated(query.rail)
    max_period_s = MAX_RESOLVED_PERIOD_S if is_wifi_estimated else TAIL_CAP_S / 10
    is_wifi_unresolved = any(rail.layer.period_s > max_period_s for rail in wifi_rails)

    total_j = _sum_known(cpu_j, np.where(used_radio, wifi_j, np.nan))
    coverage = np.fmin(cpu.coverage, span.compute_coverage(wifi.measured_s, wifi.length_s)[:task_count])
    active = np.flatnonzero(cpu.is_present | used_radio | byte_counts[:, :task_count].any(0))
    active = active[np.lexsort((-cpu.cpu_time_s[active], -total_j[active]))]
    is_cpu_clipped = attribution.mark_clipped(group_totals[active], span)
    is_cpu_unresolved = attribution.mark_unresolved(row_of_task, task_count)[active]
    flag_masks = {
        Flag.CLIPPED: is_cpu_clipped | (wifi.clipped_s[active] > span.epsilon_s),
        Flag.NEAR_NOISE: mark_near_noise(cpu.power_w[active], get_noise_floor_w(attribution.layers)),
        Flag.UNRESOLVED: is_cpu_unresolved | (used_radio[active] & is_wifi_unresolved),
        Flag.AMBIGUOUS: cpu.ambiguous[active],
        Flag.WIFI_ESTIMATED: used_radio[active] & is_wifi_estimated,
    }
    columns: CellColumns = {
        "pid": convert_to_cells(log.tid[log.process[active]]),
        "tid": convert_to_cells(log.tid[active]),
        "name": [log.get_task_name(task) for task in active.tolist()],
        "cpu_time_s": convert_to_cells(cpu.cpu_time_s[active]) if log.has_switches else [None] * len(active),
        "cpu_energy_j": convert_to_cells(cpu_j[active]),
        "uncertainty_j": convert_to_cells(cpu.uncertainty_j[active]),
        "cpu_power_w": convert_to_cells(cpu.power_w[active]),
        "above_idle_j": convert_to_cells(cpu.above_idle_j[active]),
        "wifi_energy_j": convert_to_cells(wifi_j[active]),
        "wifi_tail_j": convert_to_cells(tail_j[active]),
        "total_energy_j": convert_to_cells(total_j[active]),
        "coverage": convert_to_cells(coverage[active]),
        "method": [attribution.method if query.layers else None] * len(active),
        "flags": format_flag_column(flag_masks),
    }
    if context.traffic.is_recorded:
        columns["rx_bytes"] = convert_to_cells(byte_counts[0, active])
        columns["tx_bytes"] = convert_to_cells(byte_counts[1, active])
    if grouping == "names":
        owner_has_run = totals[FIRST_TASK:, :, TIME].max(1) > span.epsilon_s
        processes = np.unique(log.process[attribution.schedule.task_of_owner[owner_has_run]])
        columns["processes"] = convert_to_cells(
            np.bincount(row_of_task[processes], minlength=task_count)[active].clip(1)
        )
    rows = zip_rows(columns)
    if grouping == "tree":
        return arrange_as_tree(log, dict(zip(active.tolist(), rows, strict=True)))
    return rows


def _build_state_rows(query: TableQuery, totals: Floats, wifi: WifiShares, byte_counts: Ints) -> list[Row]:
    """Return `[idle]` and `[suspended]` where they apply, and always last `[unattributed]`."""
    context = query.context
    span = query.span
    attribution = query.attribution
    wifi_layers = [rail.layer for rail in context.get_wifi_rails(query.rail)]
    unsplit_layers = [
        layer
        for layer in context.get_split_layers(query.rail)
        if not (layer.follows_cpus or layer in wifi_layers)
    ]
    states = []
    if context.log.has_switches or wifi_layers:
        states.append(("[idle]", IDLE, IDLE_SHARE))
    suspended_s = max(totals[SUSPENDED, :, TIME].max(), wifi.length_s[SUSPENDED_SHARE])
    if suspended_s > span.epsilon_s or totals[SUSPENDED, :, EXPOSURE].max() > get_min_exposure_s(span):
        states.append(("[suspended]", SUSPENDED, SUSPENDED_SHARE))
    states.append((UNATTRIBUTED, UNKNOWN, UNKNOWN_SHARE))

    rows = []
    for name, state, share in states:
        extra_layers = unsplit_layers if state == UNKNOWN else []
        radio = (wifi.energy_j[share], wifi.measured_s[share], wifi.length_s[share]) if wifi_layers else None
        row = _compute_state_cells(totals[state, : len(attribution.layers)], radio, extra_layers, span)
        if state == UNKNOWN:
            row["cpu_power_w"] = None  # a mean over unrelated intervals would be meaningless
            if context.traffic.is_recorded:
                row["rx_bytes"], row["tx_bytes"] = byte_counts[:, -1].tolist()
        clipped_s = compute_overlap_s(merge_clipped_spans(extra_layers), span.cuts_s) + wifi.clipped_s[share]
        power_w = np.array([row["cpu_power_w"]], float)
        flag_masks = {
            Flag.CLIPPED: attribution.mark_clipped(totals[[state]], span) | (clipped_s > span.epsilon_s),
            Flag.NEAR_NOISE: mark_near_noise(power_w, get_noise_floor_w(attribution.layers)),
        }
        row["name"] = name
        row["tree_energy_j"] = row["total_energy_j"]
        row["method"] = attribution.method if query.layers else None
        row["flags"] = format_flag_column(flag_masks)[0]
        rows.append(row)
    return rows


def _compute_state_cells(
    cpu: Floats, radio: tuple[float, float, float] | None, extra_layers: list[ExclusiveRail], span: TimeRange
) -> Row:
    """Return a state's energies, power and coverage. All the energy of `extra_layers` is added.

    `cpu` holds the state's totals on each CPU layer, and `radio` its Wi-Fi energy, measured time and time.
    """
    measured_s = cpu[:, MEASURED].sum(keepdims=True)
    time_s = cpu[:, TIME].sum(keepdims=True)
    cpu_j = cpu[:, ENERGY].sum(keepdims=True)
    never_occurred = len(cpu) and time_s[0] <= span.epsilon_s < span.length_s
    is_exposed = cpu[:, EXPOSURE].sum() > get_min_exposure_s(span) or measured_s[0] > span.epsilon_s
    # A fitted radio's lag may leave a little for the idle row even if the board was never idle.
    if not (is_exposed or abs(cpu_j[0]) > 1e-12):
        cpu_j = np.full(1, 0.0 if never_occurred else np.nan)
    energies_j = {"cpu_energy_j": cpu_j}
    if radio:
        wifi_j, wifi_measured_s, wifi_time_s = radio
        energies_j["wifi_energy_j"] = np.array([wifi_j])
        measured_s += wifi_measured_s
        time_s += wifi_time_s
    for role in ("wifi", "other"):
        role_layers = [layer for layer in extra_layers if layer.rail.role == role]
        if role_layers:
            role_j, role_measured_s = integrate_layers(role_layers, span.cuts_s)
            energies_j[f"{role}_energy_j"] = span.mask_unmeasured(role_j, role_measured_s)
            measured_s += role_measured_s * len(role_layers)
            time_s += span.length_s * len(role_layers)
    power_w = divide_or_nan(cpu[:, ENERGY], span.mask_unmeasured(cpu[:, EXPOSURE], cpu[:, MEASURED]))
    values = energies_j | {
        "total_energy_j": _sum_known(*energies_j.values()),
        "cpu_power_w": power_w.sum(keepdims=True) if len(cpu) else np.full(1, np.nan),
        "coverage": span.compute_coverage(measured_s, time_s),
    }
    return {name: convert_to_cells(value)[0] for name, value in values.items()}


def _count_bytes(traffic: Traffic, row_of_task: Ints, span: TimeRange) -> Ints:
    """Return the bytes received and sent, shape (2, tasks + 1). The last column is for no task."""
    row_count = len(row_of_task) + 1
    time_s = traffic.packets["time_s"]
    packets = traffic.packets[(time_s >= span.start_s) & (time_s < span.end_s)]
    row = np.r_[row_of_task, row_count - 1][packets["task"]]
    byte_counts = np.bincount(row + row_count * packets["sent"], packets["bytes"], 2 * row_count)
    return byte_counts.astype(np.int64).reshape(2, row_count)


def _sum_known(*terms: Floats) -> Floats:
    """Return the elementwise sum ignoring NaN, or NaN where every term is NaN."""
    return np.where(np.isnan(terms).all(0), np.nan, np.nansum(terms, 0))


def _describe_tasks(query: TableQuery, rows: list[Row]) -> Iterator[str]:
    log = query.context.log
    if any(boot.activity.boot.recorder == "none" for boot in log.boots):
        yield "The target did not record who ran, so no process can be told."
        return
    if not log.has_switches:
        cause = (
            "The activity log has no sched_switch events" if len(log.tid) else "This run has no scheduler log"
        )
        yield f"{cause}, so no process can be told. Record the sched/sched_switch event to get processes."
        return

    total_j = sum(abs(row.get("cpu_energy_j") or 0) for row in rows)
    unattributed_j = abs(rows[-1].get("cpu_energy_j") or 0)
    if unattributed_j > NOTABLE_FRACTION * total_j:
        yield (
            f"{format_si(unattributed_j, 'J')} ({unattributed_j / total_j:.0%}) of the CPU energy is "
            "unattributed: it was spent outside the activity log, or while a CPU's records were lost."
        )
    elif not query.layers and any(len(boot.activity.get_spans(SpanKind.LOST)) for boot in log.boots):
        yield "A CPU's records were lost for some of the time, so CPU times may be too low."

    yield from _describe_partial_coverage(query, rows)
    other_j = rows[-1].get("other_energy_j") or 0
    if other_j > NOTABLE_FRACTION * total_j:
        yield f"{UNATTRIBUTED} includes {format_si(other_j, 'J')} from rails that feed no CPU or radio."

    # The CPU time beyond one thread's, on the rails that were split equally.
    shared_s = query.attribution.compute_shared_s(query.span)
    cpu_time_s = sum(row.get("cpu_time_s") or 0 for row in rows)
    if query.attribution.method != "model" and shared_s > NOTABLE_FRACTION * cpu_time_s:
        note = "Threads that ran at the same moment got equal shares, whatever each of them really drew."
        if query.split == "fitted":
            note += (
                " This run has too few samples to fit their power. Each sample is spread evenly over its "
                "period, so a slow meter gives much of the threads' energy to [idle]."
            )
        yield note


def _describe_partial_coverage(query: TableQuery, rows: list[Row]) -> Iterator[str]:
    """Yield a note if much of the rows' CPU time has no energy, with a range in which all of it may have."""
    measured_rows = [row for row in rows if row.get("cpu_time_s") and row.get("coverage") is not None]
    cpu_time_s = sum(row["cpu_time_s"] for row in measured_rows)
    covered_time_s = sum(row["cpu_time_s"] * row["coverage"] for row in measured_rows)
    if not query.attribution.layers or covered_time_s >= _MIN_COVERAGE * cpu_time_s:
        return
    note = (
        f"Energy covers {covered_time_s / cpu_time_s:.0%} of the CPU time, as the column Coverage shows. "
        "The rest ran in a gap, beside an unknown CPU, or on a CPU that these rails do not feed."
    )
    known_s = subtract_spans(query.span.cuts_s.reshape(1, 2), query.attribution.schedule.unknown_s)
    length_s = known_s[:, 1] - known_s[:, 0]
    if 0 < length_s.sum() < _MIN_COVERAGE * query.span.length_s:
        start_s, end_s = known_s[length_s.argmax()]
        note += f" Every CPU is known from {start_s:.4g} s to {end_s:.4g} s."
    yield note


PROCESSES = TableDefinition(
    name="processes",
    title="Processes",
    columns=(_PID, _NAME, *_VALUE_COLUMNS),
    build=partial(build_tasks, "processes"),
    order=10,
    share_column="total_energy_j",
    tab=ResultsTab(order=10),
    export=DefaultExport(order=20, keep_empty=True),
)
THREADS = TableDefinition(
    name="threads",
    title="Threads",
    columns=(_PID, _TID, _NAME, *_VALUE_COLUMNS),
    build=partial(build_tasks, "threads"),
    order=20,
    share_column="total_energy_j",
    export=DefaultExport(order=30, keep_empty=True, in_report=False),
)
NAMES = TableDefinition(
    name="names",
    title="Names",
    columns=(_NAME, Column("processes", "Processes", int), *_VALUE_COLUMNS),
    build=partial(build_tasks, "names"),
    order=30,
    share_column="total_energy_j",
)
TREE = TableDefinition(
    name="tree",
    title="Tree",
    columns=(_PID, _NAME, *_TREE_COLUMNS, *_VALUE_COLUMNS),
    build=partial(build_tasks, "tree"),
    order=40,
    share_column="tree_energy_j",
)
