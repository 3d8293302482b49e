"""The table `rails`: each rail's energy, charge and measurement quality."""

import numpy as np

from powermemo_gui.analysis.flags import Flag, format_flag_column
from powermemo_gui.analysis.tables.common_columns import COVERAGE, FLAGS, SOURCE, convert_to_cells
from powermemo_gui.analysis.tables.definition import DefaultExport, ResultsTab, TableDefinition
from powermemo_gui.analysis.tables.query import Row, TableData
from powermemo_gui.analysis.waveform.quality import get_noise_floor_a, mark_near_noise
from powermemo_gui.analysis.waveform.rails import ExclusiveRail, integrate_layers
from powermemo_gui.core.arrays import Floats, divide_or_nan
from powermemo_gui.core.spans import compute_overlap_s, merge_spans
from powermemo_gui.core.streams import Rail
from powermemo_gui.core.table import Column
from powermemo_gui.core.time_range import TimeRange
from powermemo_gui.runfile.reader import RunFile

COLUMNS = (
    Column("rail", "Rail", str),
    Column("role", "Role", str),
    Column("parent", "Parent rail", str, meaning="The rail that already contains this one's energy"),
    Column("duration_s", "Duration", unit="s"),
    COVERAGE,
    Column("energy_j", "Energy", unit="J"),
    Column("charge_c", "Charge", unit="C"),
    Column("mean_current_a", "Mean current", unit="A", meaning="Over measured time"),
    Column("mean_power_w", "Mean power", unit="W", meaning="Over measured time"),
    Column("peak_power_w", "Peak power", unit="W"),
    Column("energy_wh", "Watt-hours", unit="Wh"),
    Column("charge_mah", "Amp-hours", unit="mAh"),
    Column("clipped_s", "Clipped", unit="s", meaning="For how long an input was at the end of its range"),
    Column(
        "noise_floor_a", "Noise floor", unit="A", meaning="From Zero, and at least one count of the meter"
    ),
    FLAGS,
    SOURCE,
)


def build_rail_rows(
    run: RunFile, rail: str | None, layers: list[ExclusiveRail], span: TimeRange
) -> tuple[list[Row], float | None]:
    """Return the rows of `rail`, or of all rails, and their energy with nested rails counted once."""
    (total_j,) = span.mask_unmeasured(*integrate_layers(layers, span.cuts_s))
    rows = [_build_row(run, candidate, span) for candidate in run.rails if rail in (None, candidate.name)]
    return rows, None if np.isnan(total_j) else float(total_j)


def select_outermost_rows(rail_rows: list[Row]) -> list[Row]:
    """Return the rows whose rail is not nested in the rail of another row."""
    names = {row["rail"] for row in rail_rows}
    return [row for row in rail_rows if row["parent"] not in names]


def _build_row(run: RunFile, rail: Rail, span: TimeRange) -> Row:
    current = run.get_signal(rail.name, "current")
    power = run.get_signal(rail.name)
    # Every array has one element.
    values: dict[str, Floats] = {}
    measured_s: Floats = np.zeros(1)
    if current:
        charge_c, measured_s = current.integrate(span.cuts_s)
        charge_c = span.mask_unmeasured(charge_c, measured_s)
        values["charge_c"] = charge_c
        values["charge_mah"] = charge_c / 3.6
        values["mean_current_a"] = divide_or_nan(charge_c, measured_s)
    if power:
        summary = power.compute_statistics(span.cuts_s)
        measured_s = summary.measured_s
        energy_j = span.mask_unmeasured(summary.integral, measured_s)
        values["energy_j"] = energy_j
        values["energy_wh"] = energy_j / 3600
        values["mean_power_w"] = divide_or_nan(energy_j, measured_s)
        values["peak_power_w"] = span.mask_unmeasured(summary.maximum, measured_s)
    values["coverage"] = span.compute_coverage(measured_s, np.array([span.length_s]))
    clipped_s = compute_overlap_s(
        merge_spans([signal.find_clipped_s() for signal in (power, current) if signal]), span.cuts_s
    )
    values["clipped_s"] = span.mask_unmeasured(clipped_s, clipped_s)

    noise_floor_a = get_noise_floor_a(run, rail)
    is_near_noise = mark_near_noise(values.get("mean_current_a", np.full(1, np.nan)), noise_floor_a)
    is_negative = any(values[name][0] < 0 for name in ("energy_j", "charge_c") if name in values)
    (flags,) = format_flag_column(
        {
            Flag.CLIPPED: clipped_s > span.epsilon_s,
            Flag.NEAR_NOISE: is_near_noise,
            Flag.NEGATIVE: is_negative & ~is_near_noise,
        }
    )
    return {name: convert_to_cells(value)[0] for name, value in values.items()} | {
        "rail": rail.name,
        "role": rail.role,
        "parent": rail.parent,
        "duration_s": span.length_s,
        "noise_floor_a": noise_floor_a or None,
        "flags": flags,
        "source": next(stream.source for stream in run.streams if stream.name == rail.stream),
    }


TABLE = TableDefinition(
    name="rails",
    title="Rails",
    columns=COLUMNS,
    build=lambda query: TableData(query.rail_rows),
    order=60,
    share_column="energy_j",
    tab=ResultsTab(order=50),
    export=DefaultExport(order=50, keep_empty=True),
)
