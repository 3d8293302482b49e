"""`powermemo report`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from powermemo_gui.cli.qt_support import require_qt
from powermemo_gui.cli.terminal import (
    EndOption,
    ForceOption,
    FormatOption,
    OutputFormat,
    StartOption,
    StatusLine,
    print_table,
)
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.text import strip_control_characters

_OUTPUT_HELP = "A table (.csv, .json), all (.xlsx), a report (.html), a plot (.png, .svg) or a .pftrace."


class ReportCommand(TyperCommand):
    """Lists the registry's tables only when help is printed, because loading them imports NumPy."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for parameter in self.params:
            if isinstance(parameter, TyperOption) and parameter.name == "table":
                parameter.help = _format_table_help()
        super().format_help(ctx, formatter)


def _format_table_help() -> str:
    from powermemo_gui.analysis.tables.registry import load_definitions

    general_names = ", ".join(table.name for table in load_definitions() if not table.requires_counters)
    counter_names = ", ".join(table.name for table in load_definitions() if table.requires_counters)
    return f"{general_names}; with counters, also {counter_names}; with -o, also samples."


def report_run(
    path: Annotated[Path, typer.Argument(metavar="RUN.h5")],
    table: Annotated[str, typer.Option(metavar="NAME")] = "processes",
    start_s: StartOption = None,
    end_s: EndOption = None,
    range_name: Annotated[
        str | None, typer.Option("--range", metavar="NAME", help="A named range or a phase instead.")
    ] = None,
    peak: Annotated[
        bool, typer.Option("--peak", help="Only the 4 ms, or four samples, around the range's highest power.")
    ] = False,
    rail: Annotated[str | None, typer.Option(metavar="NAME", help="One rail instead of all.")] = None,
    split: Annotated[
        str, typer.Option(metavar="fitted|equal|model", help="How threads that run at once share a rail.")
    ] = "fitted",
    process: Annotated[
        str | None,
        typer.Option(metavar="NAME|PID", help="For slices, calls, intervals, correlations and plots."),
    ] = None,
    thread: Annotated[int | None, typer.Option(metavar="TID", help="Likewise.")] = None,
    block: Annotated[str | None, typer.Option(metavar="NAME", help="Likewise.")] = None,
    group: Annotated[
        str, typer.Option(metavar="processes|threads|names|tree", help="For stack, counts and plots.")
    ] = "processes",
    unit: Annotated[str, typer.Option(metavar="J|Wh|mAh", help="For every energy.")] = "J",
    battery: Annotated[str, typer.Option(metavar="'3000 mAh 3.7 V'", help="For summary, and for mAh.")] = "",
    cpu: Annotated[int | None, typer.Option(metavar="N", help="For intervals and correlations.")] = None,
    formula: Annotated[
        list[str] | None,
        typer.Option(metavar="'NAME=EXPRESSION'", help="A further column for counters. Repeatable."),
    ] = None,
    preset: Annotated[
        str, typer.Option(metavar="NAME", help="Which events are memory traffic. Default: those recorded.")
    ] = "",
    budget: Annotated[
        list[str] | None,
        typer.Option(
            metavar="'PROCESS=200 MB/s'", help="Flag intervals over it, and exit with 1. Repeatable."
        ),
    ] = None,
    logarithmic: Annotated[bool, typer.Option("--log", help="Plot power on a logarithmic scale.")] = False,
    details: Annotated[
        bool, typer.Option("--details", help="Print the run's details and output instead.")
    ] = False,
    output_format: FormatOption = OutputFormat.text,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help=_OUTPUT_HELP)] = None,
    force: ForceOption = False,
) -> None:
    """Print or export a run's tables and plots, for the whole run or a range."""
    from powermemo_gui import export_run
    from powermemo_gui.analysis.description import describe_run
    from powermemo_gui.analysis.run import Run

    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a run in it, or for a campaign try 'powermemo compare'.")
    options: dict[str, Any] = {
        "process": int(process) if process and process.isdecimal() else process,
        "thread": thread,
        "block": block,
        "rail": rail,
        "split": split.lower(),
        "group": group.lower(),
        "unit": unit,
        "battery": battery,
    }
    with Run(path) as run, StatusLine() as status_line:
        if range_name and (start_s, end_s) != (None, None):
            raise InputError("Give --range, or --from and --to, but not both.")
        if range_name:
            start_s, end_s = run.range_named(range_name)
        if peak:
            start_s, end_s = run.around_peak(start_s, end_s, rail)
        counter_options: dict[str, Any] = {
            "formulas": formula or (),
            "preset": preset,
            "budgets": budget or (),
        }
        if any(counter_options.values()) or cpu is not None:
            interval_analysis = run.analyse_intervals(start_s, end_s, rail, **counter_options, cpu=cpu)
            options |= counter_options | {"cpu": cpu}
        if details:
            description = "".join(f"{item}: {value}\n" for item, value in describe_run(run.file))
            print(strip_control_characters(f"{description}\n{run.file.read_output()}"), end="")
        elif output:
            with require_qt("A PNG cannot be made"):
                notes = export_run(
                    run,
                    output,
                    table.lower(),
                    start_s,
                    end_s,
                    overwrite=force,
                    logarithmic=logarithmic,
                    progress=status_line.show_progress,
                    **options,
                )
            status_line.write_text(f"Saved {output}.\n")
            status_line.write_notes(notes)
        elif table.lower() == "samples":
            raise InputError("Samples are written to a file. Name one, as in -o samples.csv.")
        else:
            result = run.table(table.lower(), start_s, end_s, progress=status_line.show_progress, **options)
            status_line.write_text("")
            print_table(result, output_format)
        if budget and interval_analysis.usage.is_over_budget.any():
            status_line.write_text("A process broke its budget. The table overruns says when.\n")
            raise typer.Exit(1)
