"""Derives metrics from counts: the standard ratios, memory bandwidth and the user's formulas."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from powermemo_gui.analysis.counters.formulas import parse_formulas
from powermemo_gui.core.arrays import Floats, divide_or_nan
from powermemo_gui.core.table import FRACTION, Cell, Column
from powermemo_gui.core.units import format_si
from powermemo_gui.counters.bandwidth import Preset, find_controller_preset, select_preset
from powermemo_gui.counters.event_names import find_events

BANDWIDTH = "bandwidth_bytes_per_s"
CONTROLLER = "controller_bytes_per_s"
# What a formula can use beside counts, in every table.
_COMMON_VARIABLES = ("duration_s", "energy_j", "power_w")
_RESERVED_NAMES = (
    "interval start_s end_s coverage counted flags over_budget source method pid tid cpu name depth "
    "parent_pid processes cpu_time_s share"
)
_CYCLES = "cycles cpu-cycles"
_INSTRUCTIONS = "instructions inst_retired inst_retired.any"
# Name, title, and the spellings of its misses and of its accesses.
_MISSES = (
    ("cache", "Cache", "cache-misses", "cache-references"),
    ("l1d", "L1 data", "L1-dcache-load-misses", "L1-dcache-loads"),
    ("l1d", "L1 data", "l1d_cache_refill", "l1d_cache l1d_cache_access"),
    (
        "l1i",
        "L1 code",
        "L1-icache-load-misses l1i_cache_refill",
        "L1-icache-loads l1i_cache l1i_cache_access",
    ),
    ("llc", "LLC", "LLC-load-misses", "LLC-loads"),
    ("branch", "Branch", "branch-misses br_mis_pred", "branches branch-instructions br_pred"),
    ("dtlb", "Data TLB", "dTLB-load-misses l1d_tlb_refill", "dTLB-loads l1d_tlb"),
    ("itlb", "Code TLB", "iTLB-load-misses l1i_tlb_refill", "iTLB-loads l1i_tlb"),
)


class MetricColumn(Column):
    """A column whose values may have any size, shown to four digits."""

    def format_cell(self, cell: Cell) -> str:
        if not isinstance(cell, int | float) or self.unit not in ("", FRACTION, "°C"):
            return super().format_cell(cell)
        if self.unit:
            return f"{cell * 100:.3g} %" if self.unit == FRACTION else f"{cell:.1f} {self.unit}"
        return format_si(cell, "") if 10_000 <= abs(cell) < 1e15 else f"{cell:.4g}"


class ColumnSeries(NamedTuple):
    """A column with its value in each row."""

    column: Column
    values: Floats


@dataclass(frozen=True)
class _Ratio:
    """`factor` times a sum of events, divided by another sum, or by the counted time if there is none."""

    column: Column
    numerator: tuple[str, ...]
    denominator: tuple[str, ...] = ()
    factor: float = 1


class CounterMetrics:
    """The metrics that `events` allow. `gauges` names further columns that formulas may use.

    The constructor raises InputError for a bad formula or a preset that does not suit the events.
    """

    def __init__(
        self,
        events: Sequence[str],
        gauges: Sequence[str] = (),
        formulas: Sequence[str] = (),
        preset: str = "",
    ) -> None:
        self.core_preset = select_preset(events, preset)
        self.controller_preset = find_controller_preset(events)
        self._ratios = _find_ratios(events) | {
            name: _Ratio(
                Column(name, title, unit="B/s", meaning=source.describe_formula()),
                source.events,
                (),
                source.line_bytes,
            )
            for name, title, source in (
                (BANDWIDTH, "Bandwidth", self.core_preset),
                (CONTROLLER, "At the controller", self.controller_preset),
            )
            if isinstance(source, Preset)
        }
        self._variable_names = [*_COMMON_VARIABLES, *gauges]
        reserved_names = [*_RESERVED_NAMES.split(), *self._variable_names, *self._ratios]
        self.event_columns = {
            event: MetricColumn(
                f"{event}_count" if event in reserved_names else event,
                event,
                int,
                meaning="Scaled by its time on",
            )
            for event in events
        }
        available_names = [
            *(column.name for column in self.event_columns.values()),
            *self._ratios,
            *self._variable_names,
        ]
        self._formulas = parse_formulas(formulas, available_names, reserved_names)

    def compute_metrics(
        self, counts: Mapping[str, Floats], times_s: Mapping[str, Floats], variables: Mapping[str, Floats]
    ) -> list[ColumnSeries]:
        """Return each ratio and formula, from each event's `counts` and the `times_s` that they cover."""
        row_count = len(variables["duration_s"])
        values = {name: variables.get(name, np.full(row_count, np.nan)) for name in self._variable_names}
        values |= {self.event_columns[name].name: count for name, count in counts.items()}
        metrics = []
        for name, definition in self._ratios.items():
            numerator = definition.factor * np.sum([counts[event] for event in definition.numerator], 0)
            denominator = np.sum([counts[event] for event in definition.denominator], 0)
            values[name] = divide_or_nan(
                numerator, denominator if definition.denominator else times_s[definition.numerator[0]]
            )
            metrics.append(ColumnSeries(definition.column, values[name]))
        for formula in self._formulas:
            values[formula.name] = formula.evaluate(values, row_count)
            metrics.append(
                ColumnSeries(
                    MetricColumn(formula.name, formula.name, meaning=formula.text), values[formula.name]
                )
            )
        return metrics


def _find_ratios(events: Sequence[str]) -> dict[str, _Ratio]:
    """Return the ratios that `events` allow. A miss whose accesses were not counted becomes MPKI."""
    ratios: dict[str, _Ratio] = {}

    def add_ratio(
        name: str, title: str, numerator: str, denominator: str, unit: str = "", factor: float = 1
    ) -> None:
        matches = find_events(events, numerator, denominator)
        if matches and name not in ratios:
            meaning = " / ".join(" + ".join(terms) for terms in matches)
            if factor != 1:
                meaning = f"{factor:g} × {meaning}"
            ratios[name] = _Ratio(
                MetricColumn(name, title, unit=unit, meaning=meaning), matches[0], matches[1], factor
            )

    add_ratio("ipc", "IPC", _INSTRUCTIONS, _CYCLES)
    add_ratio("cpi", "CPI", _CYCLES, _INSTRUCTIONS)
    for name, title, misses, accesses in _MISSES:
        add_ratio(f"{name}_miss_rate", f"{title} misses", misses, accesses, FRACTION)
    for name, title, misses, _ in _MISSES:
        if f"{name}_miss_rate" not in ratios:
            add_ratio(f"{name}_mpki", f"{title} MPKI", misses, _INSTRUCTIONS, factor=1000)
    return ratios
