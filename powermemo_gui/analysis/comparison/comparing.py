"""Reading groups of runs into comparisons."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from powermemo_gui.analysis.comparison.comparison import Comparison, ComparisonSide
from powermemo_gui.analysis.comparison.groups import RunGroup, build_group, build_variant_groups
from powermemo_gui.analysis.comparison.run_summary import (
    BREAKDOWNS,
    ComparisonScope,
    NamedSpans,
    get_named_spans,
    read_run_summary,
)
from powermemo_gui.analysis.run import Run
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress, ignore_progress
from powermemo_gui.core.table import Column, Table

ALL_BREAKDOWNS = (*BREAKDOWNS, "traces")
StrPath = str | PathLike[str]


def compare_runs(
    before: StrPath | Sequence[StrPath], after: StrPath | Sequence[StrPath], **scope: Any
) -> Comparison:
    """Return the comparison of two sides, each a run, a directory of runs, or a list of either.

    `scope` has the fields of `ComparisonScope`. Raises InputError if a side has no usable run.
    """
    sides = ([side] if isinstance(side, str | PathLike) else side for side in (before, after))
    return compare_groups([build_group(list(map(Path, side))) for side in sides], ComparisonScope(**scope))[0]


def compare_variants(folder: StrPath, before: str | None = None, **scope: Any) -> dict[str, Comparison]:
    """Return each other variant's comparison with `before`, or else with the campaign's first."""
    comparisons = compare_groups(build_variant_groups(Path(folder), before), ComparisonScope(**scope))
    return {comparison.after.group.name: comparison for comparison in comparisons}


def compare_groups(
    groups: Sequence[RunGroup],
    scope: ComparisonScope,
    breakdowns: Sequence[str] = ALL_BREAKDOWNS,
    progress: Progress = ignore_progress,
) -> list[Comparison]:
    """Return each later group's comparison with the first. Only `breakdowns` are computed."""
    if len(groups) == 2 and groups[0].name == groups[1].name:
        groups = [
            replace(group, name=f"{group.paths[0].resolve().parent.name}/{group.name}") for group in groups
        ]
    sides = []
    read_count = 0
    run_count = sum(len(group.paths) for group in groups)
    for group in groups:
        spans, notes = _find_named_spans(group, scope.named) if scope.named else ({}, [])
        summaries = []
        for path in group.paths:
            progress("Comparing", read_count / run_count)
            summaries.append(read_run_summary(path, scope, spans.get(str(path)), tuple(breakdowns)))
            read_count += 1
        sides.append(ComparisonSide(group, summaries, notes))
    return [Comparison(sides[0], side, scope, len(sides) - 1) for side in sides[1:]]


def join_tables(comparisons: Sequence[Comparison], name: str, quantity: str) -> Table:
    """Return the table `name` of all `comparisons`, concatenated without duplicate rows."""
    tables = [comparison.table(name, quantity) for comparison in comparisons]
    if name == "settings" and len(tables) > 1:
        tables = [
            replace(
                table,
                columns=(*table.columns, Column("group_after", "Group after", str)),
                rows=tuple((*row, comparison.after.group.name) for row in table.rows),
            )
            for comparison, table in zip(comparisons, tables, strict=True)
        ]
    rows = [row for table in tables for row in table.rows]
    notes = dict.fromkeys(note for table in tables for note in table.notes)
    return replace(tables[0], rows=tuple(dict.fromkeys(rows)), notes=tuple(notes))


def build_overview_table(comparisons: Sequence[Comparison], quantity: str) -> Table:
    """Return a table with one row for the total of each comparison."""
    totals = join_tables(comparisons, "total", quantity)
    return replace(totals, rows=tuple((row[-1], *row[1:]) for row in totals.rows))


def _find_named_spans(group: RunGroup, name: str) -> tuple[NamedSpans, list[str]]:
    """Return the range `name` for each path, and notes.

    Repeats do the same at the same times, so a run that lacks the range uses the first run's that has it.
    """
    spans: NamedSpans = {}
    known_names: dict[str, None] = {}
    for path in group.paths:
        with Run(path) as run:
            run_spans = get_named_spans(run)
        known_names |= dict.fromkeys(run_spans)
        matches = [
            span for span_name, span in run_spans.items() if span_name.casefold() == name.strip().casefold()
        ]
        if matches:
            spans[str(path)] = matches[0]  # the user's own range comes before a phase
    if not spans:
        raise InputError(
            f"No run of '{group.name}' has a range named '{name}'. Name one there"
            + (f", or choose from: {', '.join(list(known_names)[:20])}" if known_names else "")
            + "."
        )
    fallback_path, fallback_span_s = next(iter(spans.items()))
    unnamed_paths = [str(path) for path in group.paths if str(path) not in spans]
    note = (
        f"'{name}' is not named in {len(unnamed_paths)} of the runs of '{group.name}', "
        f"so they use the times of {Path(fallback_path).name}: "
        f"{fallback_span_s[0]:.4g} s to {fallback_span_s[1]:.4g} s after the start."
    )
    return spans | dict.fromkeys(unnamed_paths, fallback_span_s), ([note] if unnamed_paths else [])
