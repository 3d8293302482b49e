"""`powermemo compare`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from powermemo_gui.cli.qt_support import require_qt
from powermemo_gui.cli.terminal import ForceOption, FormatOption, OutputFormat, StatusLine, print_table
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.text import strip_control_characters

if TYPE_CHECKING:
    from powermemo_gui.analysis.comparison.comparison import Comparison
    from powermemo_gui.analysis.comparison.groups import RunGroup
    from powermemo_gui.export.junit import ComparisonGate

_SIDE_HELP = "Runs or folders of them; with a CAMPAIGN, variants."
_TABLE_HELP = "processes, blocks, wakeups, rails, sweep, total, settings or runs."
_OUTPUT_HELP = (
    "A report (.html), every table (.xlsx), this one (.csv, .json), JUnit (.xml) or a plot (.png, .svg)."
)


def compare_runs(
    positional: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CAMPAIGN | BEFORE AFTER]", help="A campaign's folder, or two sides."),
    ] = None,
    before: Annotated[list[str] | None, typer.Option(metavar="RUN...", help=_SIDE_HELP)] = None,
    after: Annotated[list[str] | None, typer.Option(metavar="RUN...", help=_SIDE_HELP)] = None,
    table: Annotated[str, typer.Option(metavar="NAME", help=_TABLE_HELP)] = "processes",
    quantity: Annotated[
        str, typer.Option(metavar="energy|duration|power", help="What to compare.")
    ] = "energy",
    range_name: Annotated[
        str | None, typer.Option("--range", metavar="NAME", help="A named range, or a phase such as script.")
    ] = None,
    skip: Annotated[float, typer.Option(metavar="S", help="Leave out the start of each run or range.")] = 0,
    length: Annotated[float | None, typer.Option(metavar="S", help="Compare this much of each.")] = None,
    rail: Annotated[str | None, typer.Option(metavar="NAME", help="One rail instead of all.")] = None,
    split: Annotated[
        str, typer.Option(metavar="fitted|equal|model", help="How threads that run at once share a rail.")
    ] = "fitted",
    fail_above: Annotated[
        str | None, typer.Option(metavar="PERCENT", help="Exit 1 if the total has clearly risen by more.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 if the comparison is not fair.")] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE.xml", help="Write the checks for CI.")] = None,
    output_format: FormatOption = OutputFormat.text,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help=_OUTPUT_HELP)] = None,
    force: ForceOption = False,
) -> None:
    """Say whether energy changed between two runs, two groups or a campaign's variants, and where."""
    from powermemo_gui.analysis.comparison.comparing import ALL_BREAKDOWNS, compare_groups, join_tables
    from powermemo_gui.analysis.comparison.groups import NoRunsError
    from powermemo_gui.analysis.comparison.run_summary import ComparisonScope
    from powermemo_gui.core.files import prepare_output, save_text
    from powermemo_gui.core.units import parse_number
    from powermemo_gui.export.junit import ComparisonGate, format_unchecked_junit

    table = table.lower().replace("-", "")
    percent = None if fail_above is None else parse_number(fail_above.rstrip("% ") or "?", "--fail-above")
    gate = ComparisonGate(quantity.lower(), percent, strict)
    scope = ComparisonScope(range_name, skip, length, rail, split.lower())
    if junit and junit.suffix.lower() != ".xml":
        raise InputError(f"JUnit is XML. End {junit.name} in .xml.")
    output_paths = list(dict.fromkeys(path for path in (junit, output) if path))
    try:
        groups = _load_groups(positional or [], before or [], after or [])
    except NoRunsError as error:
        if percent is None:
            raise
        if junit:
            prepare_output(junit, force)
            save_text(junit, format_unchecked_junit(str(error)))
        StatusLine().write_text(f"failed: the budget cannot be checked. {error}\n")
        raise typer.Exit(1) from None
    if output_paths:
        from powermemo_gui.core.files import check_suffix
        from powermemo_gui.export.comparison import SUFFIXES

        for path in output_paths:
            check_suffix(path, SUFFIXES)
            prepare_output(path, force)
    with StatusLine() as status_line:
        comparisons = compare_groups(
            groups, scope, ALL_BREAKDOWNS if output else [table], status_line.show_progress
        )
    failures = _list_failures(comparisons, gate)
    if output_format == OutputFormat.text:
        _print_comparisons(comparisons, table, gate.quantity)
    else:
        print_table(join_tables(comparisons, table, gate.quantity), output_format)
        for comparison in comparisons:
            _print_warnings(comparison, with_settings=table != "settings")
    for path in output_paths:
        _save_comparisons(comparisons, path, table, gate, force)
        status_line.write_text(f"Saved {path}.\n")
    status_line.write_text("".join(f"failed: {failure}\n" for failure in failures))
    if failures:
        raise typer.Exit(1)


def _list_failures(comparisons: Sequence[Comparison], gate: ComparisonGate) -> list[str]:
    """Return each distinct failure, prefixed with its variant unless it concerns the whole campaign."""
    from powermemo_gui.export.junit import GateCheck

    failures = []
    for comparison in comparisons:
        for check, message in gate.find_failures(comparison).items():
            if message:
                prefix = "" if check is GateCheck.VARIANTS else f"{comparison.after.group.name}: "
                failures.append(prefix + message)
    return list(dict.fromkeys(failures))


def _save_comparisons(
    comparisons: Sequence[Comparison], path: Path, table: str, gate: ComparisonGate, force: bool
) -> None:
    from powermemo_gui.export.comparison import ComparisonExport

    png_renderer = None
    if path.suffix.lower() == ".png":
        with require_qt("A PNG cannot be made"):
            from powermemo_gui.ui.scene_view import to_png
        png_renderer = to_png
    ComparisonExport(comparisons, table, gate, png_renderer).save(path, force)


def _load_groups(positional: list[str], before: list[str], after: list[str]) -> list[RunGroup]:
    from powermemo_gui.analysis.comparison.groups import build_group, build_variant_groups

    for option, side in (("--before", before), ("--after", after)):
        for word in _find_extra_values(option, sys.argv):
            side.append(word)
            positional.remove(word)
    if len(positional) == 2 and not (before or after):
        return [build_group([Path(side)]) for side in positional]
    if before and after and not positional:
        return [build_group(list(map(Path, side))) for side in (before, after)]
    if len(positional) == 1 and len(before) < 2 and not Path(positional[0]).is_file():
        return build_variant_groups(Path(positional[0]), before[0] if before else None, after)
    raise InputError("Give --before RUN... and --after RUN..., or the folder of a campaign with variants.")


def _find_extra_values(option: str, arguments: Sequence[str]) -> list[str]:
    """Return the values after the first of each `option`, which the parser takes for positional arguments."""
    values: list[str] = []
    for index, argument in enumerate(arguments):
        name, equals_sign, _ = argument.partition("=")
        if name == option:
            start = index + (1 if equals_sign else 2)
            values += takewhile(lambda value: not value.startswith("-"), arguments[start:])
    return values


def _print_comparisons(comparisons: Sequence[Comparison], table: str, quantity: str) -> None:
    from powermemo_gui.analysis.comparison.comparing import build_overview_table
    from powermemo_gui.analysis.comparison.comparison import TABLE_TITLES, drop_detail_columns

    for comparison in comparisons:
        brief_table = drop_detail_columns(comparison.table(table, quantity))
        heading = (
            f"{comparison.title}: {comparison.scope.format_caption()}, {comparison.source or 'no meter'}"
        )
        print(strip_control_characters(f"{heading}\n{comparison.headline(quantity)}\n"))
        print_table(brief_table, OutputFormat.text)
        if table != "settings" and len(settings := comparison.table("settings")):
            print(f"\n{TABLE_TITLES['settings']}:")
            print_table(settings, OutputFormat.text)
        _print_warnings(comparison, with_settings=False)
        if len(comparisons) > 1:
            print()
    if len(comparisons) > 1:
        print(strip_control_characters(f"Each variant against {comparisons[0].before.title}:"))
        print_table(drop_detail_columns(build_overview_table(comparisons, quantity)), OutputFormat.text)


def _print_warnings(comparison: Comparison, with_settings: bool) -> None:
    messages = [f"warning: {warning}" for warning in comparison.warnings]
    messages += [f"note: {note}" for note in comparison.notes]
    if with_settings:
        for row in comparison.table("settings"):
            messages.append(f"note: {row['setting']} differs: {row['before']} before, {row['after']} after.")
    StatusLine().write_text("".join(f"{message}\n" for message in messages))
