"""The table `fit`, and the notes that say how far the fitted split can be believed."""

import math
from collections.abc import Iterator, Mapping

from powermemo_gui.analysis.attribution.fit.fitting import MIN_BINS, MIN_SLOW_METER_BINS
from powermemo_gui.analysis.attribution.fit.result import RailFit
from powermemo_gui.analysis.context import AnalysisContext
from powermemo_gui.analysis.tables.common_columns import SOURCE
from powermemo_gui.analysis.tables.definition import DefaultExport, ResultsTab, TableDefinition
from powermemo_gui.analysis.tables.query import TableData, TableQuery
from powermemo_gui.core.table import FRACTION, Cell, Column, Table

COLUMNS = (
    Column("rail", "Rail", str),
    Column(
        "r_squared",
        "R²",
        unit=FRACTION,
        meaning="The fraction of the power's variance that the model explains",
    ),
    Column(
        "held_out_r_squared",
        "Held-out R²",
        unit=FRACTION,
        meaning="The same, on time that was left out of the fit",
    ),
    Column(
        "activity_r_squared",
        "Activity alone",
        unit=FRACTION,
        meaning="The held-out R² with a constant idle level, so without loads that the log does not show",
    ),
    Column("residual_rms_w", "Residual (RMS)", unit="W", meaning="Measured less modelled power"),
    Column("bin_s", "Bin", unit="s", meaning="R² and the residual are of means over this long"),
    Column("filter_time_constant_s", "Filter", unit="s", meaning="The supply filter's time constant"),
    Column("delay_s", "Delay", unit="s", meaning="How much later than the log the meter shows a change"),
    Column(
        "aperture", "Aperture", unit=FRACTION, meaning="The fraction of its period that a sample averages"
    ),
    Column("idle_power_w", "Idle level", unit="W", meaning="Its mean over the run"),
    Column(
        "idle_drift_w", "Idle drift", unit="W", meaning="The idle level's standard deviation over the run"
    ),
    Column("weights", "Weights", int, meaning="How many processes, threads and blocks have a fitted power"),
    Column(
        "operating_points", "Frequencies", int, meaning="Pairs of cluster and frequency at which threads ran"
    ),
    Column("fitted_time_s", "Fitted time", unit="s", meaning="A long run is sampled throughout"),
    SOURCE,
)
# Below this, a note says that the shares are not to be trusted far.
_POOR_R_SQUARED = 0.5
# A fit that explains this much has no use for frequencies.
_COMPLETE_R_SQUARED = 0.99


def build_fit_rows(fits: Mapping[str, RailFit]) -> list[dict[str, Cell]]:
    """Return a row for each rail in `fits`. They describe the whole run."""
    rows = []
    for rail, fit in fits.items():
        quality = fit.quality
        numbers = {
            "r_squared": quality.r_squared,
            "held_out_r_squared": quality.held_out_r_squared,
            "activity_r_squared": quality.activity_r_squared,
            "residual_rms_w": quality.residual_rms_w,
            "bin_s": quality.score_bin_s,
            "filter_time_constant_s": fit.response.time_constant_s,
            "delay_s": fit.response.delay_s,
            "aperture": fit.response.aperture,
            "idle_power_w": quality.idle_w,
            "idle_drift_w": quality.idle_drift_w,
            "weights": quality.weight_count,
            "operating_points": quality.point_count,
            "fitted_time_s": quality.observed_s,
        }
        rows.append(
            {"rail": rail} | {name: None if math.isnan(value) else value for name, value in numbers.items()}
        )
    return rows


def describe_fit_table(fits: Mapping[str, RailFit]) -> Iterator[str]:
    """Yield the notes of the table `fit`."""
    if fits:
        yield from describe_fits(fits)
        yield "Each rail is fitted once, over the whole run."
    else:
        yield (
            "No rail was fitted. That takes a scheduler log, a measured CPU or system rail, and "
            f"{MIN_BINS} samples during which every CPU is known, or {MIN_SLOW_METER_BINS} from a slow meter."
        )


def describe_fits(fits: Mapping[str, RailFit]) -> Iterator[str]:
    """Yield a line with each rail's held-out score, and one for each way in which a fit fell short."""
    scores = {rail: fit.quality.held_out_r_squared for rail, fit in fits.items()}
    scores = {rail: score for rail, score in scores.items() if not math.isnan(score)}
    if len(fits) == len(scores) == 1:
        (score,) = scores.values()
        yield f"The model explains {_format_score(score)} of the power's variation on held-out time."
    elif scores:
        parts = ", ".join(f"{_format_score(score)} on '{rail}'" for rail, score in scores.items())
        yield f"The model explains this much of the power's variation on held-out time: {parts}."

    counts = [fit.quality.score_bin_count for fit in fits.values()]
    if min(counts, default=MIN_BINS) < MIN_BINS:
        yield (
            f"Only {min(counts)} samples were fitted, so shares mostly follow CPU time and frequency. "
            "Record for longer, or sample faster."
        )
    elif min(scores.values(), default=1) < _POOR_R_SQUARED:
        yield "Much of the power does not follow the CPUs' activity, so mind each row's uncertainty."
    if any(
        not fit.quality.point_count and scores.get(rail, 1) < _COMPLETE_R_SQUARED
        for rail, fit in fits.items()
    ):
        yield "The log has no CPU frequencies, which makes the split less certain."
    for rail, fit in fits.items():
        if math.isnan(fit.quality.idle_w):
            yield f"The load on '{rail}' is too steady to tell its idle level, so energy above idle is empty."


def summarize_fit_table(table: Table) -> str:
    """Return a few words on the held-out scores in the table `fit`, or nothing if it has none."""
    scores = sorted(score for score in table.column("held_out_r_squared") if score is not None)
    extremes = dict.fromkeys(map(_format_score, scores[:1] + scores[-1:]))
    return f"model explains {' to '.join(extremes)} on held-out time" if scores else ""


def _format_score(score: float) -> str:
    """Round down, so that only a perfect fit reads 100%."""
    percent = 100 * max(score, 0)
    return f"{math.floor(percent * 10) / 10:g}%" if percent >= 99 else f"{math.floor(percent)}%"


def build_fit(query: TableQuery) -> TableData:
    """Return a row for each fitted rail, whatever the query's range."""
    fits = query.context.get_fits(query.rail)
    return TableData(build_fit_rows(fits), list(describe_fit_table(fits)))


def _has_fittable_rail(context: AnalysisContext) -> bool:
    has_cpu_rail = any(rail.role in ("cpu", "system") for rail in context.file.rails)
    return has_cpu_rail and context.has_records("switches")


TABLE = TableDefinition(
    name="fit",
    title="Fit",
    columns=COLUMNS,
    build=build_fit,
    order=70,
    applies_to=_has_fittable_rail,
    requirement="a scheduler log, and a CPU or system rail",
    tab=ResultsTab(order=60, empty_text="No rail was fitted."),
    export=DefaultExport(order=60),
)
