"""`powermemo range`."""

from pathlib import Path
from typing import Annotated

import typer

from powermemo_gui.cli.terminal import EndOption, FormatOption, OutputFormat, StartOption, print_table


def edit_ranges(
    path: Annotated[Path, typer.Argument(metavar="RUN.h5")],
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Without it, only list them.")] = None,
    start_s: StartOption = None,
    end_s: EndOption = None,
    note: Annotated[str, typer.Option(metavar="TEXT")] = "",
    remove: Annotated[bool, typer.Option("--remove", help="Remove the range of that name.")] = False,
    output_format: FormatOption = OutputFormat.text,
) -> None:
    """Save a named range and its note in the run's file, and list them all."""
    from powermemo_gui.analysis.run import Run

    with Run(path) as run:
        if remove:
            run.forget_range(name or "")
        elif name is not None or note or start_s is not None or end_s is not None:
            run.name_range(name or "", start_s, end_s, note)
        print_table(run.table("ranges"), output_format)
