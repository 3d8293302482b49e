"""Two sides, and what changed between them: the entry point for the window, the command line and scripts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from powermemo_gui.analysis.comparison import setup
from powermemo_gui.analysis.comparison.columns import (
    PERCENT_COLUMNS,
    VERDICT_COLUMN,
    SignedColumn,
    build_percent_cells,
    build_table_from_dicts,
    select_columns,
)
from powermemo_gui.analysis.comparison.comparability import check_comparability
from powermemo_gui.analysis.comparison.groups import RunGroup
from powermemo_gui.analysis.comparison.run_summary import (
    BREAKDOWNS,
    TOTAL,
    ComparisonScope,
    RowFigures,
    RunSummary,
)
from powermemo_gui.analysis.comparison.welch import Change, compute_changes
from powermemo_gui.analysis.tables.common_columns import FLAGS, SOURCE, convert_to_cells
from powermemo_gui.analysis.tables.tasks import UNATTRIBUTED
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.streams import combine_sources
from powermemo_gui.core.table import FRACTION, Cell, Column, Table

# Each with its title and unit, in the order of `RowFigures`.
QUANTITIES = {"energy": ("Energy", "J"), "duration": ("Duration", "s"), "power": ("Mean power", "W")}
TABLE_TITLES = {
    "processes": "Processes",
    "blocks": "Blocks",
    "wakeups": "Wake-ups",
    "rails": "Rails",
    "sweep": "Range sweep",
    "settings": "Settings that differ",
    "runs": "Runs",
}
_RUN_COLUMNS = (
    Column("side", "Side", str),
    Column("energy_j", "Energy", unit="J"),
    Column("duration_s", "Duration", unit="s"),
    Column("mean_power_w", "Mean power", unit="W"),
    Column("coverage", "Coverage", unit=FRACTION),
    SOURCE,
    Column("file", "File", str),
    Column("left_out", "Left out", str),
)
_MEANINGS = {
    ("processes", "duration"): "A process's duration is its CPU time.",
    ("blocks", "energy"): "A block's energy is the CPU's alone, with the blocks inside it.",
    ("blocks", "duration"): "A block's duration is the wall time of all its calls.",
    ("sweep", "energy"): "A step's energy is for one megabyte.",
    **{
        (breakdown, "power"): "A row's mean power is its energy over the whole range."
        for breakdown in BREAKDOWNS[:3]
    },
}
_NOTABLE_SHARE = 0.01
_MAX_RUN_NOTES = 3
_ABSENT = RowFigures(0, 0, 0)
_UNKNOWN = RowFigures(math.nan, math.nan, math.nan)


@dataclass(frozen=True, eq=False)
class ComparisonSide:
    """`notes` say how its runs were read."""

    group: RunGroup
    runs: Sequence[RunSummary]
    notes: Sequence[str] = ()

    @property
    def title(self) -> str:
        return f"{self.group.name} ({len(self.runs)} {'runs' if len(self.runs) > 1 else 'run'})"

    def get_totals(self, quantity: str) -> Floats:
        return np.array([run.total[_get_quantity_index(quantity)] for run in self.runs], float)

    def get_figures(self, breakdown: str, names: Sequence[str], quantity: str) -> Floats:
        """Return a matrix of `names` by runs. An absent process is 0, but an absent rail or step is NaN."""
        index = _get_quantity_index(quantity)
        absent = _UNKNOWN if breakdown in ("rails", "sweep") else _ABSENT
        columns = [
            [run.breakdowns[breakdown].get(name, absent)[index] for name in names]
            if breakdown in run.breakdowns and not math.isnan(float(run.total[index]))  # type: ignore[arg-type]
            else [math.nan] * len(names)
            for run in self.runs
        ]
        return np.array(columns, float).T

    def collect_flags(self, breakdown: str) -> dict[str, set[str]]:
        """Return the union of all runs' flags, for each name that any run has."""
        flags_by_name: dict[str, set[str]] = {}
        for run in self.runs:
            for name, figures in run.breakdowns.get(breakdown, {}).items():
                flags_by_name.setdefault(name, set()).update(figures.flags)
        return flags_by_name


@dataclass(frozen=True, eq=False)
class Comparison:
    """`family` is the number of comparisons with the same `before`, for which verdicts are corrected."""

    before: ComparisonSide
    after: ComparisonSide
    scope: ComparisonScope
    family: int = 1

    @property
    def title(self) -> str:
        return f"{self.before.title} → {self.after.title}"

    @property
    def source(self) -> str | None:
        return combine_sources([run.source for run in self._runs if run.source])  # type: ignore[misc]

    @cached_property
    def warnings(self) -> list[str]:
        """The reasons why the comparison may be unfair."""
        return list(check_comparability(self.before.runs, self.after.runs))

    @property
    def notes(self) -> list[str]:
        """Remarks on excluded runs, missing data and the limits of the statistics."""
        return list(dict.fromkeys(self._generate_notes()))

    @property
    def table_names(self) -> list[str]:
        return [
            name
            for name in TABLE_TITLES
            if name not in BREAKDOWNS or any(run.breakdowns.get(name) for run in self._runs)
        ]

    def total(self, quantity: str = "energy") -> Change:
        """Return the change in the total of `quantity`. Raises InputError for an unknown quantity."""
        return compute_changes(
            self.before.get_totals(quantity)[None], self.after.get_totals(quantity)[None], self.family
        )[0]

    def describe_change(self, quantity: str = "energy") -> str:
        change = self.total(quantity)
        title, unit = QUANTITIES[quantity]
        before, after = (
            Column("", "", unit=unit).format_cell(cell) or "?"
            for cell in convert_to_cells(np.array([change.before, change.after]))
        )
        percent, low, high = (
            column.format_cell(build_percent_cells(change)[column.name]) for column in PERCENT_COLUMNS
        )
        relative = f", {percent}" if percent else ""
        interval = f" (95%: {low} to {high})" if low else ""
        return f"{title}: {before} → {after}{relative}{interval}"

    def headline(self, quantity: str = "energy") -> str:
        """Return one line with the change in the total, its verdict, and whether there are warnings."""
        caveat = " It may not be fair: see the warnings." if self.warnings else ""
        return f"{self.describe_change(quantity)}: {self.total(quantity).verdict}.{caveat}"

    def exceeds_budget(self, percent: float, quantity: str = "energy") -> bool:
        """Return whether the total rose by more than `percent` and its interval, if any, excludes zero.

        Raises InputError if `percent` is negative or not finite, or the total is unknown.
        """
        if not 0 <= percent < math.inf:
            raise InputError(f"The budget of {percent:g}% is invalid. Give a rise of 0% or more.")
        change = self.total(quantity)
        if math.isnan(change.difference):
            raise InputError(
                f"The {QUANTITIES[quantity][0].lower()} is not known, so it cannot be held to a budget. "
                "Record both sides with a meter."
            )
        has_risen = change.difference > abs(change.before) * (percent / 100 + 1e-12)
        return has_risen and (min(change.runs) < 2 or change.low > 0)

    def table(self, name: str = "processes", quantity: str = "energy") -> Table:
        """Return the table `name`. Raises InputError for an unknown `name` or `quantity`.

        A breakdown has the total first, and then the largest differences.
        """
        if name == "settings":
            return build_table_from_dicts(name, setup.COLUMNS, self._settings, self.source)
        if name == "runs":
            return build_table_from_dicts(name, _RUN_COLUMNS, self._generate_run_rows(), self.source)
        if name not in (*BREAKDOWNS, "total"):
            raise InputError(
                f"A comparison has no table '{name}'. Choose from: total, {', '.join(TABLE_TITLES)}."
            )
        total = self.total(quantity)
        flags = {flag for run in self._runs for flag in run.total.flags}
        rows = [self._build_row(TOTAL, total, flags | ({"unfair"} if self.warnings else set()), quantity)]
        rows += self._build_breakdown_rows(name, quantity) if name != "total" else []
        notes = [_MEANINGS.get((name, quantity), "")]
        unattributed_share = max(map(_compute_unattributed_share, self._runs)) if name == "processes" else 0
        if unattributed_share > _NOTABLE_SHARE:
            notes.append(
                f"Up to {unattributed_share:.0%} of a run's energy is unattributed, "
                "so processes may have spent more."
            )
        if name != "total" and (missing_count := sum(name not in run.breakdowns for run in self._runs)):
            notes = [
                f"{missing_count} of the {len(self._runs)} runs have no "
                f"{TABLE_TITLES[name].lower()} to compare."
            ]
        return build_table_from_dicts(
            name, _build_columns(quantity), rows, self.source, list(filter(None, notes))
        )

    @property
    def _runs(self) -> list[RunSummary]:
        return [*self.before.runs, *self.after.runs]

    @cached_property
    def _settings(self) -> list[dict[str, Cell]]:
        return setup.list_differences(
            *([run.setup for run in side.runs] for side in (self.before, self.after))
        )

    def _build_breakdown_rows(self, breakdown: str, quantity: str) -> list[dict[str, Cell]]:
        in_before = self.before.collect_flags(breakdown)
        in_after = self.after.collect_flags(breakdown)
        names = list(in_before | in_after)
        before, after = (side.get_figures(breakdown, names, quantity) for side in (self.before, self.after))
        # A step in which the link was down has no figure, which is worth a row.
        keeps_empty_rows = breakdown == "sweep" and quantity != "duration"
        kept_rows = np.flatnonzero(np.nan_to_num(np.hstack([before, after])).any(1) | keeps_empty_rows)
        indexed_changes = list(
            zip(
                kept_rows.tolist(),
                compute_changes(before[kept_rows], after[kept_rows], self.family),
                strict=True,
            )
        )
        if breakdown != "sweep":
            indexed_changes.sort(
                key=lambda entry: 1 if math.isnan(entry[1].difference) else -abs(entry[1].difference)
            )
        rows = []
        for index, change in indexed_changes:
            name = names[index]
            flags = in_before.get(name, {"only-after"}) | in_after.get(name, {"only-before"})
            flags -= set() if in_before and in_after else {"only-after", "only-before"}
            rows.append(self._build_row(name, change, flags, quantity))
        return rows

    def _build_row(self, name: str, change: Change, flags: set[str], quantity: str) -> dict[str, Cell]:
        figures = change.before, change.after, change.difference, change.low, change.high
        unit = QUANTITIES[quantity][1].lower()
        names = [f"{prefix}_{unit}" for prefix in ("before", "after", "difference", "ci_low", "ci_high")]
        return (
            dict(
                zip([*names, "p_value"], convert_to_cells(np.array([*figures, change.p_value])), strict=True)
            )
            | build_percent_cells(change)
            | {"name": name, "flags": " ".join(sorted(flags)), "more_runs": change.more_runs}
            | {"runs_before": change.runs[0], "runs_after": change.runs[1]}
            | {"group_before": self.before.group.name, "group_after": self.after.group.name}
        )

    def _generate_run_rows(self) -> Iterator[dict[str, Cell]]:
        for side_name, side in (("before", self.before), ("after", self.after)):
            for run in side.runs:
                figures = convert_to_cells(
                    np.array([*run.total[:3], run.coverage if run.source else math.nan])
                )
                row = dict(zip((column.name for column in _RUN_COLUMNS[1:5]), figures, strict=True))
                yield row | {"side": side_name, "source": run.source, "file": str(run.path)}
            for path, reason in side.group.excluded:
                yield {"side": side_name, "source": None, "file": str(path), "left_out": reason}

    def _generate_notes(self) -> Iterator[str]:
        for side in (self.before, self.after):
            yield from side.notes
            yield from (
                f"Variant '{variant}' has no run that ended well." for variant in side.group.missing_variants
            )
            excluded = side.group.excluded
            if excluded:
                path, reason = excluded[0]
                others = (
                    f" So are {len(excluded) - 1} more: the table of runs has them."
                    if len(excluded) > 1
                    else ""
                )
                yield f"{path.name} is left out of '{side.group.name}' ({reason}).{others}"
        if not all(run.source for run in self._runs):
            yield "With no meter, energy is not known. Durations and CPU times can still be compared."
        file_of_note = {note: run.path.name for run in self._runs for note in run.details.notes}
        yield from (f"{name}: {note}" for note, name in list(file_of_note.items())[:_MAX_RUN_NOTES])
        if min(len(self.before.runs), len(self.after.runs)) < 2:
            yield "One run on a side gives no interval. Record repeats to learn whether the change is real."
        if self.family > 1:
            yield f"Verdicts allow for comparing {self.family} variants, and intervals do not."
        if len({method for run in self._runs for method in run.methods}) > 1:
            yield "Some runs' processes share energy as fitted, and others' equally. Choose the equal split."


def drop_detail_columns(table: Table) -> Table:
    """Return `table` without the columns after `source`, which only programs need."""
    return (
        select_columns(table, table.names[: table.names.index("source") + 1])
        if "p_value" in table.names
        else table
    )


def _compute_unattributed_share(run: RunSummary) -> float:
    unattributed_j = run.breakdowns.get("processes", {}).get(UNATTRIBUTED, _ABSENT).energy_j
    return float(np.nan_to_num(unattributed_j / (run.total.energy_j or math.nan)))


def _get_quantity_index(quantity: str) -> int:
    if quantity not in QUANTITIES:
        raise InputError(f"Runs cannot be compared by '{quantity}'. Choose from: {', '.join(QUANTITIES)}.")
    return list(QUANTITIES).index(quantity)


def _build_columns(quantity: str) -> tuple[Column, ...]:
    unit = QUANTITIES[quantity][1]
    return (
        Column("name", "Name", str),
        Column(f"before_{unit.lower()}", "Before", unit=unit, meaning="The mean of the runs"),
        Column(f"after_{unit.lower()}", "After", unit=unit, meaning="The mean of the runs"),
        SignedColumn(f"difference_{unit.lower()}", "Difference", unit=unit),
        *PERCENT_COLUMNS,
        VERDICT_COLUMN,
        replace(
            FLAGS,
            meaning=f"unfair: see the warnings\nonly-before, only-after: one side lacks it\n{FLAGS.meaning}",
        ),
        SOURCE,
        SignedColumn(f"ci_low_{unit.lower()}", "Difference from", unit=unit),
        SignedColumn(f"ci_high_{unit.lower()}", "Difference to", unit=unit),
        Column("p_value", "p", meaning="Welch's, not corrected"),
        Column("more_runs", "More runs", int, meaning="On each side"),
        Column("runs_before", "Runs before", int),
        Column("runs_after", "Runs after", int),
        Column("group_before", "Group before", str),
        Column("group_after", "Group after", str),
    )
