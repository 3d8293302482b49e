"""`powermemo import`."""

from pathlib import Path
from typing import Annotated

import typer

from powermemo_gui.cli.terminal import ForceOption, FormatOption, OutputFormat, StatusLine, print_table
from powermemo_gui.core.errors import InputError


def import_files(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="RUN.h5", help="Default: a new file in the runs folder."),
    ] = None,
    power: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table, or a .ppk2, .jls, .tdms or .npy file.")
    ] = None,
    activity: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="From Perfetto, ftrace, trace-cmd, systrace or perf script."),
    ] = None,
    blocks: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of name, start and end.")
    ] = None,
    counters: Annotated[
        Path | None, typer.Option(metavar="FILE", help="From perf stat -I: plain, -x or -j, and -A too.")
    ] = None,
    counters_start: Annotated[
        str | None, typer.Option(metavar="S", help="When perf stat began, on the activity's clock.")
    ] = None,
    align: Annotated[
        str | None,
        typer.Option(
            metavar="auto|same-clock|SECONDS", help="Seconds are added to activity times. Default: auto."
        ),
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="The column or rail to import. Repeat it for several rails."),
    ] = None,
    time_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column that holds time.")
    ] = None,
    unit: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=UNIT", help="A unit that the header lacks. Repeatable."),
    ] = None,
    voltage: Annotated[
        list[str] | None, typer.Option(metavar="[RAIL=]V", help="A fixed supply voltage. Repeatable.")
    ] = None,
    shunt: Annotated[
        list[str] | None,
        typer.Option(metavar="[RAIL=]OHMS", help="The column is volts across this shunt. Repeatable."),
    ] = None,
    rate: Annotated[
        float | None, typer.Option(metavar="HZ", help="The sample rate, in place of a time column.")
    ] = None,
    max_gap: Annotated[
        float | None, typer.Option(metavar="S", help="A longer step is a gap. Default: five median steps.")
    ] = None,
    role: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[RAIL=]ROLE",
            help="What the rail feeds: system, cpu, wifi or other. Repeatable. Default: system, or for "
            "several rails what their names state.",
        ),
    ] = None,
    cpus: Annotated[
        list[str] | None,
        typer.Option(metavar="[RAIL=]LIST", help="The CPUs that the rail feeds, such as 4-7. Repeatable."),
    ] = None,
    parent: Annotated[
        list[str] | None,
        typer.Option(metavar="[RAIL=]PARENT", help="The rail that contains this one, or none. Repeatable."),
    ] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The workbook's sheet.")] = None,
    output_format: FormatOption = OutputFormat.text,
    force: ForceOption = False,
) -> None:
    """Turn other tools' power, kernel and counter logs into a run file, and print its energy table."""
    from powermemo_gui.analysis.alignment.maps import describe_alignment
    from powermemo_gui.analysis.run import Run
    from powermemo_gui.cli.import_arguments import format_command, parse_per_rail, parse_per_rail_number
    from powermemo_gui.experiment.library import generate_run_path
    from powermemo_gui.importers.importing import import_run
    from powermemo_gui.importers.power.rail_topology import AmbiguousRailsError
    from powermemo_gui.importers.request import ImportRequest

    if any("=" not in assignment for assignment in unit or ()):
        raise InputError("--unit takes a column and its unit, such as --unit time=ms.")
    units = {name: symbol for name, _, symbol in (assignment.rpartition("=") for assignment in unit or ())}
    request = ImportRequest(
        power=power,
        activity=activity,
        blocks=blocks,
        align=align,
        column=column[0] if column and len(column) == 1 else column,
        time_column=time_column,
        units=units,
        voltage_v=parse_per_rail_number("--voltage", voltage),
        shunt_ohms=parse_per_rail_number("--shunt", shunt),
        rate_hz=rate,
        max_gap_s=max_gap,
        role=parse_per_rail("--role", role, str),
        cpus=parse_per_rail("--cpus", cpus, str),
        parent=parse_per_rail("--parent", parent, str),
        sheet=sheet,
        counters=counters,
        counters_start=counters_start,
    )
    path = output or generate_run_path(request.name)
    with StatusLine() as status_line:
        try:
            import_run(request, path, force, status_line.show_progress)
        except AmbiguousRailsError as error:
            command = format_command(error.proposal, output, force, output_format)
            raise InputError(
                f"{error.question} Check this command against the board, and run it:\n{command}"
            ) from None
        status_line.write_text(f"Saved {path}.\n")
        with Run(path) as run:
            if run.file.clock_maps and request.offset_ns is None:
                status_line.write_text(f"{describe_alignment(run.file, run.file.clock_maps)}\n")
            name = "events" if counters and run.main_table == "rails" else run.main_table
            table = run.table(name, progress=status_line.show_progress)
    print_table(table, output_format)
