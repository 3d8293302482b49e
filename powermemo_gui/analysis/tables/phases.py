"""The table `phases`: the energy of the boot, the script and the time around them."""

from collections.abc import Iterator

import numpy as np

from powermemo_gui.analysis.flags import Flag, format_flag_column, parse_flags
from powermemo_gui.analysis.tables.common_columns import (
    COVERAGE,
    FLAGS,
    SOURCE,
    CellColumns,
    convert_to_cells,
    zip_rows,
)
from powermemo_gui.analysis.tables.definition import DefaultExport, ResultsTab, TableDefinition
from powermemo_gui.analysis.tables.query import TableData, TableQuery
from powermemo_gui.analysis.waveform.quality import mark_near_noise
from powermemo_gui.analysis.waveform.rails import (
    get_noise_floor_w,
    integrate_outer_rails,
    merge_clipped_spans,
)
from powermemo_gui.core.spans import compute_overlap_s
from powermemo_gui.core.table import Column, Table
from powermemo_gui.core.units import format_si

COLUMNS = (
    Column("phase", "Phase", str, meaning="The post-roll starts when the script ends"),
    Column("start_s", "Start", unit="s"),
    Column("duration_s", "Duration", unit="s"),
    Column("energy_j", "Energy", unit="J"),
    Column("mean_power_w", "Mean power", unit="W", meaning="Over measured time"),
    Column(
        "above_pre_roll_j", "Above pre-roll", unit="J", meaning="Less what the pre-roll's mean power gives"
    ),
    COVERAGE,
    FLAGS,
    SOURCE,
)


def build_phases(query: TableQuery) -> TableData:
    """Return a row for each phase that overlaps the range, clipped to it."""
    run = query.context.file
    layers = query.layers
    span = query.span
    names = []
    starts_s = []
    for name, clock, time_ns in run.details.phases:
        start_s = run.time_mapping.to_run_time_s(clock, time_ns)
        if start_s is not None:
            names.append(name)
            starts_s.append(start_s)
    if not names:
        return TableData([])

    run_span = query.context.span
    edges_s = np.maximum.accumulate([run_span.start_s, *starts_s[1:], run_span.end_s]).clip(
        max=run_span.end_s
    )
    baseline_w = np.nan
    # A board that is switched off until its boot has no baseline to compare with.
    if names[0] == "pre-roll" and not {"boot", "after power-on"} & set(names):
        _, (baseline_w,), _ = integrate_outer_rails(layers, edges_s[:2], span)
    cuts_s = edges_s.clip(span.start_s, span.end_s)
    duration_s = np.diff(cuts_s)
    energy_j, mean_w, measured_s = integrate_outer_rails(layers, cuts_s, span)
    above_baseline_w = np.where(np.isclose(mean_w, baseline_w, rtol=1e-12, atol=0), 0, mean_w - baseline_w)
    flag_masks = {
        Flag.CLIPPED: compute_overlap_s(merge_clipped_spans(layers), cuts_s) > span.epsilon_s,
        Flag.NEAR_NOISE: mark_near_noise(mean_w, get_noise_floor_w(layers)),
    }
    columns: CellColumns = {
        "phase": list(names),
        "start_s": convert_to_cells(cuts_s[:-1]),
        "duration_s": convert_to_cells(duration_s),
        "energy_j": convert_to_cells(energy_j),
        "mean_power_w": convert_to_cells(mean_w),
        "above_pre_roll_j": convert_to_cells(above_baseline_w * measured_s),
        "coverage": convert_to_cells(span.compute_coverage(measured_s, duration_s)),
        "flags": format_flag_column(flag_masks),
    }
    return TableData([row for row in zip_rows(columns) if row["duration_s"] > span.epsilon_s])


def summarize_phases(table: Table) -> Iterator[str]:
    """Yield a sentence each on the boot and the post-roll in the table `phases`, if they were measured."""
    for row in table:
        if row["phase"] not in ("boot", "post-roll") or row["energy_j"] is None:
            continue
        text = f"{format_si(row['energy_j'], 'J')} in {format_si(row['duration_s'], 's')}"
        if row["above_pre_roll_j"] is not None:
            text += f", {format_si(row['above_pre_roll_j'], 'J')} of it above the pre-roll's level"
        labels = [row["source"], *parse_flags(row["flags"])]
        if row["coverage"] < 0.99:
            labels.append("only partly measured")
        yield f"{row['phase'].capitalize()}: {text} ({', '.join(labels)})."


TABLE = TableDefinition(
    name="phases",
    title="Phases",
    columns=COLUMNS,
    build=build_phases,
    order=180,
    applies_to=lambda context: bool(context.file.details.phases),
    share_column="energy_j",
    tab=ResultsTab(order=100),
    export=DefaultExport(order=100),
)
