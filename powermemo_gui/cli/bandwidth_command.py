"""`powermemo bandwidth`."""

from pathlib import Path
from typing import Annotated

import typer

from powermemo_gui.cli import target_options as options
from powermemo_gui.cli.terminal import ForceOption, FormatOption, OutputFormat, print_table

app = typer.Typer(
    help="List the presets for memory bandwidth, or check one on a board.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command("presets")
def list_presets(output_format: FormatOption = OutputFormat.text) -> None:
    """List the events that stand for memory traffic on each processor, and what they miss."""
    import textwrap

    from powermemo_gui.core.table import Column, Table
    from powermemo_gui.counters.bandwidth import CONTROLLERS, PRESETS

    presets = [*PRESETS.values(), *CONTROLLERS]
    if output_format == OutputFormat.text:
        for preset in presets:
            location = ", at the memory controller" if preset in CONTROLLERS else ""
            print(f"{preset.name}: {preset.processors}{location}")
            print(
                textwrap.indent(textwrap.fill(preset.describe_formula(), 100, break_on_hyphens=False), "    ")
            )
        return
    text_columns = (Column(name, name, str) for name in ("name", "processors", "reads", "writes", "misses"))
    rows = tuple(
        (
            preset.name,
            preset.processors,
            " ".join(preset.reads),
            " ".join(preset.writes),
            preset.limitations,
            preset.line_bytes,
        )
        for preset in presets
    )
    print_table(
        Table("presets", (*text_columns, Column("line_bytes", "Line", int, "B")), rows), output_format
    )


@app.command("check")
def check_preset(
    host: options.Host = None,
    preset: Annotated[str, typer.Option(metavar="NAME", help="Default: by the board's processor.")] = "",
    megabytes: Annotated[
        int | None, typer.Option(metavar="MIB", help="The buffer. Default: a quarter of memory, up to 512.")
    ] = None,
    seconds: Annotated[float, typer.Option(metavar="S", help="For each of the three streams.")] = 2,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="RUN.h5", help="Default: in the runs folder.")
    ] = None,
    bench: options.Bench = None,
    identity: options.Identity = None,
    host_key: options.HostKey = None,
    sudo: options.Sudo = None,
    output_format: FormatOption = OutputFormat.text,
    force: ForceOption = False,
) -> None:
    """Stream a known amount of memory on the board, and compare. Exit with 1 unless the preset agrees."""
    from powermemo_gui.analysis.counters.stream_check import AGREES, NOT_COUNTED
    from powermemo_gui.analysis.run import Run
    from powermemo_gui.cli.recording import record_run
    from powermemo_gui.core.errors import DeviceError
    from powermemo_gui.experiment.config.experiment import Experiment
    from powermemo_gui.experiment.config.preset_check import build_preset_check

    target = options.collect_overrides(host=host, identity=identity, host_key=host_key, sudo=sudo)
    experiment = Experiment().changed(target=target, **options.collect_overrides(bench=bench))
    path, details, _ = record_run(
        build_preset_check(experiment, preset, megabytes, seconds), output, False, force
    )
    with Run(path) as run:
        if "streams" not in run.table_names:
            raise DeviceError(f"The streams did not run to their end. {details.message}".strip())
        table = run.table("streams", preset=preset if run.context.counters.events else "")
    print_table(table, output_format)
    verdicts = set(table.column("verdict")) - {NOT_COUNTED}
    if verdicts != {AGREES}:
        raise typer.Exit(1)
