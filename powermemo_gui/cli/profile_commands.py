"""`powermemo stacks` and `powermemo diff`."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from powermemo_gui.cli.terminal import (
    EndOption,
    ForceOption,
    FormatOption,
    OutputFormat,
    StartOption,
    StatusLine,
    print_notes,
    print_table,
)
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.files import prepare_output
from powermemo_gui.core.text import strip_control_characters

if TYPE_CHECKING:
    from powermemo_gui.analysis.profiles.difference import Difference

_FILE_HELP = "A run, folded stacks, or the text of 'perf script'."
_TEXT_ROWS = 25
_MAX_NAME_WIDTH = 70


class ProfileTable(StrEnum):
    bottom_up = "bottom-up"
    top_down = "top-down"


TopOption = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=1, help=f"How many rows to print. [default: {_TEXT_ROWS} as text, else all]"
    ),
]
ProcessOption = Annotated[
    list[str] | None, typer.Option("--process", metavar="NAME", help="Only this process. May be repeated.")
]
RailOption = Annotated[str | None, typer.Option(metavar="NAME", help="Of a run: one rail instead of all.")]
SplitOption = Annotated[
    str | None,
    typer.Option(metavar="fitted|equal|model", help="Of a run: how threads that run at once share a rail."),
]
EventOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which of perf's events, as in cycles.")
]
UnitOption = Annotated[
    str | None,
    typer.Option(
        metavar="mJ|ms|samples|...", help="What folded stacks count. 'samples' also ignores perf's periods."
    ),
]


def show_profile(
    path: Annotated[Path, typer.Argument(metavar="FILE", help=_FILE_HELP)],
    table: Annotated[
        ProfileTable, typer.Option(case_sensitive=False, help="By function, or by call path.")
    ] = ProfileTable.bottom_up,
    top: TopOption = None,
    start_s: StartOption = None,
    end_s: EndOption = None,
    processes: ProcessOption = None,
    rail: RailOption = None,
    split: SplitOption = None,
    event: EventOption = None,
    unit: UnitOption = None,
    output_format: FormatOption = OutputFormat.text,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A flame graph (.svg), a report (.html), a table (.csv, .json) or .folded stacks.",
        ),
    ] = None,
    force: ForceOption = False,
) -> None:
    """Print or export the energy of each function."""
    from powermemo_gui.analysis.profiles.reshaping import filter_processes
    from powermemo_gui.analysis.profiles.tables import TABLES, format_caption, format_for_display
    from powermemo_gui.core.files import check_suffix
    from powermemo_gui.export.profiles import PROFILE_SUFFIXES, save_profile
    from powermemo_gui.importers.stacks.profiles import read_profile

    if output:
        check_suffix(output, PROFILE_SUFFIXES)
        prepare_output(output, force)
    with StatusLine() as status_line:
        tree = read_profile(
            path, start_s, end_s, rail, split, event=event, unit=unit, progress=status_line.show_progress
        )
        (tree,) = filter_processes([tree], processes or ())
        if output:
            save_profile(tree, output, table, title=path.name, overwrite=force)
            status_line.write_text(f"Saved {output}.\n")
            status_line.write_notes(tree.notes)
            return
    if output_format is OutputFormat.text:
        print(strip_control_characters(f"{path.name}: {format_caption(tree)}\n"))
        print_table(
            format_for_display(TABLES[table](tree, top or _TEXT_ROWS), widest=_MAX_NAME_WIDTH), output_format
        )
    else:
        print_table(TABLES[table](tree, top), output_format)


def diff_profiles(
    path_a: Annotated[Path, typer.Argument(metavar="A", help=_FILE_HELP)],
    path_b: Annotated[Path, typer.Argument(metavar="B", help="Another. Differences are B less A.")],
    alpha: Annotated[
        int, typer.Option(metavar="N", help="By how many frames two call paths may differ; 0 is exact.")
    ] = 3,
    framework: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN",
            help="A library or function that is framework; all else is then own code. May be repeated.",
        ),
    ] = None,
    own: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN", help="A library or function that is the program's own. May be repeated."
        ),
    ] = None,
    collapse: Annotated[bool, typer.Option(help="Merge the program's own frames before matching.")] = True,
    shares: Annotated[bool, typer.Option("--shares", help="Compare per cent of each side's total.")] = False,
    task: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Print the subtrees of the task of this rank instead."),
    ] = None,
    top: TopOption = None,
    start_s: StartOption = None,
    end_s: EndOption = None,
    processes: ProcessOption = None,
    rail: RailOption = None,
    split: SplitOption = None,
    event: EventOption = None,
    unit: UnitOption = None,
    output_format: FormatOption = OutputFormat.text,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A red and blue flame graph (.svg), a report (.html) or the tasks (.csv, .json).",
        ),
    ] = None,
    force: ForceOption = False,
) -> None:
    """Match the tasks of two profiles, and rank them by their difference in energy."""
    from powermemo_gui.analysis.profiles.diff import compute_difference
    from powermemo_gui.analysis.profiles.eflask import check_alpha
    from powermemo_gui.core.files import check_suffix
    from powermemo_gui.export.profiles import DIFFERENCE_SUFFIXES, save_difference
    from powermemo_gui.importers.stacks.profiles import read_profile

    check_alpha(alpha)
    if output:
        if task:
            raise InputError("One task's subtrees are printed, not saved. Leave out -o, or --task.")
        check_suffix(output, DIFFERENCE_SUFFIXES)
        prepare_output(output, force)
    with StatusLine() as status_line:
        tree_a, tree_b = (
            read_profile(
                path, start_s, end_s, rail, split, event=event, unit=unit, progress=status_line.show_progress
            )
            for path in (path_a, path_b)
        )
        difference = compute_difference(
            tree_a,
            tree_b,
            alpha,
            framework=framework or (),
            own=own or (),
            collapsing=collapse,
            processes=processes or (),
            shares=shares,
            progress=status_line.show_progress,
        )
        if output:
            save_difference(difference, output, names=(path_a.name, path_b.name), overwrite=force)
            status_line.write_text(f"Saved {output}. {difference.summary()}\n")
            status_line.write_notes(difference.notes)
            return
    if output_format is OutputFormat.text:
        _print_difference(difference, task, top or _TEXT_ROWS)
    else:
        StatusLine().write_text(f"{difference.summary()}\n")
        print_table(difference.subtree(task - 1, top) if task else difference.table(top), output_format)


def _print_difference(difference: Difference, task: int | None, row_count: int) -> None:
    """Print the ranking and its first task's details, or only the details of the task of rank `task`."""
    from powermemo_gui.analysis.profiles.tables import format_for_display
    from powermemo_gui.export.plain import to_text
    from powermemo_gui.export.profiles import DETAIL_COLUMNS

    ranking = difference.table(row_count)
    task_index = (task or 1) - 1
    tables = [difference.paths(task_index), difference.subtree(task_index, row_count)]
    if task is None:
        tables.insert(0, ranking)
    texts = [to_text(format_for_display(table, DETAIL_COLUMNS, _MAX_NAME_WIDTH)) for table in tables]
    texts.insert(-2, f"Task {task_index + 1}: {difference.name(difference.nodes[task_index])}\n")
    print(strip_control_characters("\n".join([f"{difference.summary()}\n", *texts])), end="", flush=True)
    for table in tables:
        print_notes(table)
    if task:
        StatusLine().write_notes(difference.notes)
