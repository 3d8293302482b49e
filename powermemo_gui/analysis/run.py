"""A run and its tables: the entry point for the window, the command line and scripts."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from powermemo_gui.analysis.activity.grouping import GROUPINGS
from powermemo_gui.analysis.activity.task_filter import TaskFilter
from powermemo_gui.analysis.attribution.shares import SPLITS
from powermemo_gui.analysis.battery import parse_battery
from powermemo_gui.analysis.context import AnalysisContext
from powermemo_gui.analysis.counters.interval_analysis import CounterOptions, IntervalAnalysis, split_entries
from powermemo_gui.analysis.profiles.weighted_tree import build_weighted_call_tree
from powermemo_gui.analysis.tables import phases as phase_table
from powermemo_gui.analysis.tables import rails as rail_table
from powermemo_gui.analysis.tables.builder import build_table
from powermemo_gui.analysis.tables.energy_units import convert_energy_unit, parse_energy_unit
from powermemo_gui.analysis.tables.query import TableQuery
from powermemo_gui.analysis.tables.registry import get_available_definition, list_available_tables
from powermemo_gui.analysis.waveform import peak
from powermemo_gui.analysis.wifi.traffic import Traffic
from powermemo_gui.core.calltree import CallTree
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress, ignore_progress
from powermemo_gui.core.table import Table
from powermemo_gui.core.time_range import TimeRange
from powermemo_gui.runfile.bookmarks import (
    Bookmark,
    add_bookmark,
    find_bookmark,
    read_bookmarks,
    remove_bookmark,
)
from powermemo_gui.runfile.layout import MODEL
from powermemo_gui.runfile.reader import RunFile


class Run:
    """An open run file. Times are seconds from the first power sample.

    Every table takes `start_s` and `end_s` for a range, and `rail` for one rail instead of all.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        self.file = RunFile(Path(path))
        self.details = self.file.details
        self.context = AnalysisContext(self.file)
        self.bookmarks = read_bookmarks(self.file)

    def __enter__(self) -> Run:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.file.close()

    @property
    def span_s(self) -> tuple[float, float]:
        """The range that tables cover by default."""
        return self.details.span_s or self.file.extent_s

    @property
    def traffic(self) -> Traffic:
        return self.context.traffic

    @property
    def table_names(self) -> tuple[str, ...]:
        """The names of the tables that this run has."""
        return tuple(table.name for table in list_available_tables(self.context))

    @property
    def splits(self) -> tuple[str, ...]:
        """The values of `split` that this run supports."""
        return tuple(split for split in SPLITS if split != "model" or MODEL in self.file.documents)

    @property
    def main_table(self) -> str:
        """The name of the most informative table for this run."""
        if "sweep" in self.table_names:
            return "sweep"
        log = self.context.log
        if log.has_switches:
            return "processes"
        return "blocks" if len(log.nesting.calls.path) or len(log.intervals.name) else "rails"

    def processes(self, *arguments: Any, **options: Any) -> Table:
        """Return the table `processes`. The arguments are those of `table`."""
        return self.table("processes", *arguments, **options)

    def threads(self, *arguments: Any, **options: Any) -> Table:
        """Return the table `threads`. The arguments are those of `table`."""
        return self.table("threads", *arguments, **options)

    def blocks(self, *arguments: Any, **options: Any) -> Table:
        """Return the table `blocks`. The arguments are those of `table`."""
        return self.table("blocks", *arguments, **options)

    def rails(self, *arguments: Any, **options: Any) -> Table:
        """Return the table `rails`. The arguments are those of `table`."""
        return self.table("rails", *arguments, **options)

    def has_records(self, kind: str) -> bool:
        """Return whether the run has records of `kind`: `samples` of call stacks, or counters' `events`."""
        return self.context.has_records(kind)

    def call_tree(
        self,
        start_s: float | None = None,
        end_s: float | None = None,
        rail: str | None = None,
        split: str = SPLITS[0],
        progress: Progress = ignore_progress,
        *,
        process: int | str | None = None,
        thread: int | None = None,
        group: str = "names",
    ) -> CallTree:
        """Return threads' CPU energy by function, under a heading for each `group`; with no meter, time.

        Raises InputError if the run has no call stacks.
        """
        _check_options(("split", split, SPLITS), ("grouping", group, GROUPINGS[:3]))
        if not self.has_records("samples"):
            raise InputError(
                f"{self.file.path.name} has no call stacks. Record it again with them (--stacks 997)."
            )
        span = self.resolve_range(start_s, end_s)
        task_filter = TaskFilter(process, thread)
        return build_weighted_call_tree(
            self.context, span, rail, split, task_filter, group, self.get_source(rail), progress
        )

    def analyse_intervals(
        self,
        start_s: float | None = None,
        end_s: float | None = None,
        rail: str | None = None,
        *,
        process: int | str | None = None,
        thread: int | None = None,
        group: str = GROUPINGS[0],
        formulas: str | Sequence[str] = (),
        preset: str = "",
        budgets: str | Sequence[str] = (),
        cpu: int | None = None,
    ) -> IntervalAnalysis:
        """Return the counters' intervals as arrays, for plots. The options are those of `table`."""
        self.context.require_counters()
        options = CounterOptions(
            split_entries(formulas), preset, split_entries(budgets), cpu, TaskFilter(process, thread), group
        )
        return IntervalAnalysis(self.context, self.resolve_range(start_s, end_s), rail, options)

    def filter_valid_counter_options(self, **requested: str) -> tuple[dict[str, Any], list[str]]:
        """Return the `preset`, `formulas` and `budgets` valid for this run, and the others' errors."""
        valid_options: dict[str, Any] = {"preset": "", "formulas": (), "budgets": ()}
        problems = []
        if not self.has_records("events"):
            return valid_options, []
        for name in list(valid_options):
            for text in split_entries(requested.get(name, "")):
                candidate: Any = text if name == "preset" else (*valid_options[name], text)
                candidate_options = {**valid_options, name: candidate}
                try:
                    self.analyse_intervals(**candidate_options)
                    valid_options = candidate_options
                except InputError as error:
                    problems.append(str(error))
        return valid_options, list(dict.fromkeys(problems))

    def summarize_phases(self) -> list[str]:
        """Return a sentence each on the energy of the boot and of the post-roll."""
        return list(phase_table.summarize_phases(self.table("phases"))) if self.details.phases else []

    @property
    def named_ranges(self) -> list[Bookmark]:
        """The user's bookmarks, and then the run's phases."""
        phases = self.table("phases") if self.details.phases else ()
        return self.bookmarks + [
            Bookmark(row["phase"], row["start_s"], row["start_s"] + row["duration_s"]) for row in phases
        ]

    def range_named(self, name: str) -> tuple[float, float]:
        """Return the start and end of a bookmark or phase. Raises InputError for an unknown name."""
        bookmark = find_bookmark(self.named_ranges, name)
        return bookmark.start_s, bookmark.end_s

    def around_peak(
        self, start_s: float | None = None, end_s: float | None = None, rail: str | None = None
    ) -> tuple[float, float]:
        """Return a range of a few milliseconds, or samples, around the highest power."""
        span = self.resolve_range(
            *peak.find_peak_range(self.context.get_layers(rail), self.resolve_range(start_s, end_s))
        )
        return span.start_s, span.end_s

    def name_range(
        self,
        name: str,
        start_s: float | None = None,
        end_s: float | None = None,
        note: str = "",
        replaces: str | None = None,
    ) -> None:
        """Store a bookmark in the run's file, instead of the one named `replaces` if that is given."""
        span = self.resolve_range(start_s, end_s)
        self.bookmarks = add_bookmark(
            self.file.path, Bookmark(name.strip(), span.start_s, span.end_s, note), replaces
        )

    def forget_range(self, name: str) -> None:
        """Remove a bookmark from the run's file."""
        self.bookmarks = remove_bookmark(self.file.path, name)

    def get_source(self, rail: str | None = None) -> str | None:
        """Return whether the power of `rail`, or of all rails, was measured, estimated or simulated."""
        return self.context.get_source(rail)

    def table(
        self,
        name: str,
        start_s: float | None = None,
        end_s: float | None = None,
        rail: str | None = None,
        split: str = SPLITS[0],
        progress: Progress = ignore_progress,
        *,
        process: int | str | None = None,
        thread: int | None = None,
        block: str | None = None,
        group: str = GROUPINGS[0],
        unit: str = "J",
        battery: str = "",
        formulas: str | Sequence[str] = (),
        preset: str = "",
        budgets: str | Sequence[str] = (),
        cpu: int | None = None,
    ) -> Table:
        """Return the table `name`, which is one of `table_names`.

        `process`, `thread`, `block` and `cpu` filter the tables whose definitions accept them. `group` is for
        `stack` and `counts`; `formulas`, `preset` and `budgets` are for counters. Raises InputError for a
        table or an option that does not suit the run.
        """
        definition = get_available_definition(self.context, name)
        _check_options(("split", split, SPLITS), ("grouping", group, GROUPINGS))
        unit = parse_energy_unit(unit)
        parsed_battery = parse_battery(battery)
        task_filter = TaskFilter(process, thread, block)
        span = self.resolve_range(start_s, end_s)
        layers = self.context.get_layers(rail)
        rail_rows, total_j = rail_table.build_rail_rows(self.file, rail, layers, span)
        query = TableQuery(
            context=self.context,
            span=span,
            rail=rail,
            split=split,
            task_filter=task_filter,
            grouping=group,
            battery=parsed_battery,
            counter_options=CounterOptions(
                split_entries(formulas), preset, split_entries(budgets), cpu, task_filter, group
            ),
            bookmarks=self.bookmarks,
            rail_rows=rail_rows,
            total_j=total_j,
            progress=progress,
        )
        table = build_table(definition, query)
        if unit == "J":
            return table
        run_rail_rows, _ = rail_table.build_rail_rows(self.file, rail, layers, self.context.span)
        return convert_energy_unit(table, unit, parsed_battery, run_rail_rows)

    def resolve_range(self, start_s: float | None, end_s: float | None) -> TimeRange:
        """Return the range, with defaults for None, clipped to the recording.

        Raises InputError if it is empty or lies outside the run.
        """
        first_s, last_s = self.file.extent_s
        if start_s is None and end_s is None:
            return TimeRange(*self.span_s)
        if start_s is None:
            start_s = self.span_s[0]
        if end_s is None:
            end_s = last_s if start_s <= first_s else self.span_s[1]
        if not (start_s < last_s and end_s > first_s):  # written this way round so that NaN fails too
            raise InputError(
                f"That range is outside this run. Choose times from {first_s:g} s to {last_s:.9g} s."
            )
        if not start_s < end_s:
            raise InputError(
                f"The range must end after it starts, but it is from {start_s:g} s to {end_s:g} s."
            )
        return TimeRange(float(max(start_s, first_s)), float(min(end_s, last_s)))


def _check_options(*options: tuple[str, str, tuple[str, ...]]) -> None:
    for label, value, choices in options:
        if value not in choices:
            raise InputError(f"This run has no {label} '{value}'. Choose from: {', '.join(choices)}.")
