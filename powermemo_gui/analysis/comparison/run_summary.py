"""What a comparison takes from one run. It holds no open file."""

import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from powermemo_gui.analysis.attribution.shares import SPLITS
from powermemo_gui.analysis.comparison.setup import read_setup
from powermemo_gui.analysis.run import Run
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.table import Table
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.time_mapping import LOW_COVERAGE

logger = logging.getLogger(__name__)

TOTAL = "[total]"
BREAKDOWNS = ("processes", "blocks", "wakeups", "rails", "sweep")
_RESERVED_NAMES = (TOTAL, "[idle]", "[suspended]", "[unattributed]")
_TRACE_BIN_COUNT = 2048
NamedSpans = dict[str, tuple[float, float]]


@dataclass(frozen=True)
class ComparisonScope:
    """The part of each run: all of it, or the range or phase that is `named`.

    Of that, the first `skip_s` are left out and at most `length_s` are kept.
    """

    named: str | None = None
    skip_s: float = 0.0
    length_s: float | None = None
    rail: str | None = None
    split: str = SPLITS[0]

    def __post_init__(self) -> None:
        if not (0 <= self.skip_s < math.inf and (self.length_s is None or 0 < self.length_s < math.inf)):
            raise InputError("The time to skip must be 0 or more, and the length above 0. Give seconds.")

    def format_caption(self) -> str:
        parts = []
        if self.named:
            parts.append(f"range '{self.named}'")
        if self.skip_s:
            parts.append(f"from {self.skip_s:g} s in")
        if self.length_s:
            parts.append(f"for up to {self.length_s:g} s")
        text = " ".join(parts) or "whole runs"
        return f"{text}, rail '{self.rail}'" if self.rail else text


class RowFigures(NamedTuple):
    """The figures of one row of a breakdown. NaN is unknown."""

    energy_j: float
    duration_s: float
    power_w: float
    flags: frozenset[str] = frozenset()


class CumulativeTrace(NamedTuple):
    """A rail's energy and measured time so far, at even steps from the range's start to its end."""

    energy_j: Floats
    measured_s: Floats


@dataclass(frozen=True, eq=False)
class RunSummary:
    """A breakdown that the run cannot give is absent from `breakdowns`."""

    path: Path
    details: RunDetails
    source: str | None
    total: RowFigures
    coverage: float
    rails: Table
    breakdowns: dict[str, dict[str, RowFigures]]
    methods: frozenset[str]
    traces: dict[str, CumulativeTrace]
    sweep: Table | None
    setup: dict[str, str]
    ranges: tuple[str, ...]


def get_named_spans(run: Run) -> NamedSpans:
    """Return the run's named ranges and phases, in seconds from its start."""
    spans: NamedSpans = {}
    for named_range in run.named_ranges:
        spans.setdefault(
            named_range.name, (named_range.start_s - run.span_s[0], named_range.end_s - run.span_s[0])
        )
    return spans


def read_run_summary(
    path: Path, scope: ComparisonScope, span_s: tuple[float, float] | None, requested: tuple[str, ...]
) -> RunSummary:
    """Return the summary of a run, cached until its file changes.

    `span_s` is the scope's named range, in seconds from the run's start. `requested` names the breakdowns to
    compute. Raises InputError, with the path, if the scope does not apply to the run.
    """
    stat = path.stat()
    return _read_cached(
        path, scope, span_s, requested, (path.resolve(), stat.st_ino, stat.st_mtime_ns, stat.st_size)
    )


@lru_cache(maxsize=256)
def _read_cached(
    path: Path,
    scope: ComparisonScope,
    span_s: tuple[float, float] | None,
    requested: tuple[str, ...],
    _file_identity: object,
) -> RunSummary:
    logger.debug("Summarizing %s", path)
    with Run(path) as run:
        try:
            return _summarize_run(run, scope, span_s, requested)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None


def _summarize_run(
    run: Run, scope: ComparisonScope, span_s: tuple[float, float] | None, requested: tuple[str, ...]
) -> RunSummary:
    start_s, end_s = (run.span_s[0] + offset_s for offset_s in span_s) if span_s else run.span_s
    if scope.skip_s >= end_s - start_s:
        raise InputError(f"It lasts {end_s - start_s:.4g} s, which leaves nothing to compare. Skip less.")
    start_s += scope.skip_s
    end_s = min(end_s, start_s + (scope.length_s or math.inf))

    def build_table(name: str) -> Table:
        return run.table(name, start_s, end_s, scope.rail, scope.split)

    summary = build_table("summary")
    rails = build_table("rails")
    (summary_row,) = summary
    total = _extract_figures(summary_row, "energy_j", "duration_s", "mean_power_w")
    # A row's mean power is its share of the total's, so rows add up and runs of any length compare.
    power_per_joule = total.power_w / total.energy_j if total.energy_j else 1 / total.duration_s
    log = run.context.log
    breakdowns = {}
    methods: frozenset[str] = frozenset()
    if "processes" in requested and (log.has_switches or run.traffic.is_recorded):
        names = build_table("names")
        methods = frozenset(filter(None, names.column("method")))
        breakdowns["processes"] = _sum_by_name(_iterate_process_figures(names), power_per_joule)
    if "blocks" in requested and (len(log.nesting.calls.path) or len(log.intervals.name)):
        blocks = (
            (row["name"], _extract_figures(row, "energy_j", "wall_time_s")) for row in build_table("blocks")
        )
        breakdowns["blocks"] = _sum_by_name(blocks, power_per_joule)
    if "wakeups" in requested and log.has_switches:
        causes = (
            (
                " → ".join(filter(None, [row["cause"], row["process"]])),
                _extract_figures(row, "energy_j", "time_s"),
            )
            for row in build_table("wakeups")
        )
        breakdowns["wakeups"] = _sum_by_name(causes, power_per_joule)
    breakdowns["rails"] = {
        row["rail"]: _extract_figures(row, "energy_j", "duration_s", "mean_power_w") for row in rails
    }
    sweep = build_table("sweep") if "sweep" in run.table_names else None
    if sweep:
        breakdowns["sweep"] = _extract_sweep_steps(sweep)
    traces = {}
    for rail in rails.column("rail") if "traces" in requested else ():
        signal = run.file.get_signal(rail)
        if signal:
            integrals = signal.integrate(np.linspace(summary.start_s, summary.end_s, _TRACE_BIN_COUNT + 1))
            traces[rail] = CumulativeTrace(*(np.r_[0, np.cumsum(integral)] for integral in integrals))
    return RunSummary(
        path=run.file.path,
        details=run.details,
        source=summary.source,
        total=total,
        coverage=summary_row["coverage"] or 0.0,
        rails=rails,
        breakdowns=breakdowns,
        methods=methods,
        traces=traces,
        sweep=sweep,
        setup=read_setup(run.file),
        ranges=tuple(get_named_spans(run)),
    )


def _extract_figures(row: dict[str, Any], energy: str, duration: str = "", power: str = "") -> RowFigures:
    energy_j, duration_s, power_w = np.array(
        [row.get(column) for column in (energy, duration, power)], float
    ).tolist()
    gap_flags = ["gaps"] if row["coverage"] is not None and 0 < row["coverage"] < LOW_COVERAGE else []
    return RowFigures(energy_j, duration_s, power_w, frozenset([*(row["flags"] or "").split(), *gap_flags]))


def _iterate_process_figures(names: Table) -> Iterator[tuple[str, RowFigures]]:
    for row in names:
        has_reserved_name = row["processes"] and row["name"] in _RESERVED_NAMES
        yield (
            row["name"] + (" (a process)" if has_reserved_name else ""),
            _extract_figures(row, "total_energy_j", "cpu_time_s"),
        )


def _sum_by_name(rows: Iterable[tuple[str, RowFigures]], power_per_joule: float) -> dict[str, RowFigures]:
    summed: dict[str, RowFigures] = {}
    for name, row in rows:
        subtotal = summed.get(name, RowFigures(0, 0, 0))
        energy_j = subtotal.energy_j + row.energy_j
        summed[name] = RowFigures(
            energy_j,
            subtotal.duration_s + row.duration_s,
            energy_j * power_per_joule,
            subtotal.flags | row.flags,
        )
    return summed


def _extract_sweep_steps(sweep: Table) -> dict[str, RowFigures]:
    """Return the figures by attenuation. A repeated attenuation is a separate, numbered step."""
    steps: dict[str, RowFigures] = {}
    for row in sweep:
        name = f"{row['attenuation_db']:g} dB"
        steps[name + (f" (step {row['step']})" if name in steps else "")] = _extract_figures(
            row, "energy_per_mb_j", power="mean_power_w"
        )
    return steps
