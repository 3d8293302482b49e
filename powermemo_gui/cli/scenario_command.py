"""`powermemo scenario`."""

from pathlib import Path
from typing import Annotated

import typer

from powermemo_gui.cli.terminal import FormatOption, OutputFormat, print_table


def print_scenario(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="A scenario, or an experiment that has one.")],
    step: Annotated[float, typer.Option(metavar="S", help="The time between rows.")] = 1.0,
    bench: Annotated[
        Path | None, typer.Option(metavar="BENCH.toml", help="Say what its attenuators cannot reach.")
    ] = None,
    output_format: FormatOption = OutputFormat.text,
) -> None:
    """Print a Wi-Fi scenario's timeline: where the device is, and the signal that it should hear."""
    from dataclasses import replace

    from powermemo_gui.core.errors import InputError
    from powermemo_gui.mobility.reach import list_range_warnings
    from powermemo_gui.mobility.scenario import load_scenario

    if path.suffix.lower() == ".toml":
        from powermemo_gui.experiment.config.experiment import load_experiment

        experiment = load_experiment(path)
        scenario = experiment.compile_scenario()
        bench = bench or experiment.bench
        if not scenario:
            raise InputError(f"{path.name} has no scenario. Add one, or name a scenario file.")
    else:
        scenario = load_scenario(path)
    table = scenario.build_table(step)
    if bench:
        from powermemo_gui.experiment.config.bench import load_bench

        table = replace(
            table, notes=tuple(list_range_warnings(scenario, load_bench(bench).get_calibrations(scenario)))
        )
    print_table(table, output_format)
