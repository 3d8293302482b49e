"""`powermemo model`."""

from __future__ import annotations

import csv
import shlex
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from powermemo_gui.cli import target_options as options
from powermemo_gui.cli.terminal import ForceOption, FormatOption, OutputFormat, StatusLine, print_table

app = typer.Typer(
    help="Fit a power model to performance counters, and check one against measurements.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


class ModelFamily(StrEnum):
    best = "best"
    paper = "paper"
    voltage = "voltage"


class FitTable(StrEnum):
    errors = "errors"
    summary = "summary"
    counters = "counters"
    correlations = "correlations"
    candidates = "candidates"
    terms = "terms"
    predictions = "predictions"


class CheckTable(StrEnum):
    errors = "errors"
    predictions = "predictions"


TableFile = Annotated[
    Path, typer.Argument(metavar="TABLE", help="A run, a folder of runs, or a table with a row a sample.")
]
Power = Annotated[str | None, typer.Option(metavar="COL", help="The measured power; of a run, its rail.")]
Workload = Annotated[str | None, typer.Option(metavar="COL", help="The name of the program that ran.")]
Voltage = Annotated[str | None, typer.Option(metavar="COL", help="The cores' voltage.")]
Frequency = Annotated[str | None, typer.Option(metavar="COL", help="The cores' clock.")]
Temperature = Annotated[str | None, typer.Option(metavar="COL", help="The cores' temperature.")]
Interval = Annotated[
    str | None,
    typer.Option(metavar="S|COL", help="The seconds that a row's counts cover, unless they are per second."),
]
Averaged = Annotated[
    int | None, typer.Option(metavar="N", help="The counts are means over N cores, and not sums.")
]
Split = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A table of workloads, in columns Train and Test.")
]
Plot = Annotated[Path | None, typer.Option(metavar="FILE.svg", help="Draw predicted against measured.")]


@app.command("record")
def record_training_run(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="RUN.h5", help="Default: in the runs folder.")
    ] = None,
    bench: options.Bench = None,
    sensors: options.Sensors = False,
    host: options.Host = None,
    counters: options.Counters = None,
    seconds: Annotated[float, typer.Option(metavar="S", help="For each microbenchmark.")] = 2,
    frequency: Annotated[float | None, typer.Option(metavar="MHZ", help="Hold the CPUs at this.")] = None,
    identity: options.Identity = None,
    host_key: options.HostKey = None,
    sudo: options.Sudo = None,
    fast: Annotated[bool, typer.Option("--fast", help="For the virtual bench.")] = False,
    force: ForceOption = False,
) -> None:
    """Run the microbenchmarks on every core with a meter attached, for a model to be fitted to."""
    from powermemo_gui.cli.recording import record_run
    from powermemo_gui.core.errors import DeviceError
    from powermemo_gui.experiment.config.experiment import Experiment
    from powermemo_gui.experiment.config.model_training import build_training_experiment

    target = options.collect_overrides(
        host=host, identity=identity, host_key=host_key, sudo=sudo, counters=counters, frequency_mhz=frequency
    )
    experiment = Experiment().changed(
        target=target, **options.collect_overrides(bench=options.select_bench(bench, sensors))
    )
    path, details, printed_notes = record_run(
        build_training_experiment(experiment, seconds), output, fast, force
    )
    if details.status == "failed":
        raise DeviceError(details.message)
    StatusLine().write_notes(note for note in details.notes if note not in printed_notes)
    StatusLine().write_text(f"Next: powermemo model fit {shlex.quote(str(path))} -o model.json\n")


@app.command("fit")
def fit_power_model(
    table: TableFile,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL.json", help="Where to save the model.")
    ] = None,
    power: Power = None,
    workload: Workload = None,
    counters: Annotated[
        list[str] | None, typer.Option(metavar="COL,COL,...", help="By default, all that look like counters.")
    ] = None,
    voltage: Voltage = None,
    frequency: Frequency = None,
    temperature: Temperature = None,
    interval: Interval = None,
    averaged_over: Averaged = None,
    cycles: Annotated[
        str | None, typer.Option(metavar="COUNTER", help="The cycle counter, if its name does not say.")
    ] = None,
    most_counters: Annotated[int, typer.Option(metavar="N", help="Use no more counters than this.")] = 12,
    uncore: Annotated[
        float | None, typer.Option(metavar="W", help="The rail's power apart from its cores, if known.")
    ] = None,
    family: Annotated[
        ModelFamily, typer.Option("--form", case_sensitive=False, help="The family of forms to choose from.")
    ] = ModelFamily.best,
    single: Annotated[
        bool, typer.Option("--single", help="Use the best form, never a mean of several.")
    ] = False,
    hold_out: Annotated[
        list[str] | None, typer.Option(metavar="NAME,...", help="Test on these workloads; train on the rest.")
    ] = None,
    split: Split = None,
    table_name: Annotated[
        FitTable | None, typer.Option("--table", case_sensitive=False, help="Print only this table.")
    ] = None,
    output_format: FormatOption = OutputFormat.text,
    plot: Plot = None,
    force: ForceOption = False,
) -> None:
    """Choose and fit a model, and report its error on workloads held out whole."""
    from powermemo_gui.analysis.model.tables import build_fit_table
    from powermemo_gui.export.model_plot import save_prediction_plot
    from powermemo_gui.importers.model_tables.jobs import fit_model

    _check_outputs(output, plot, force, table, split)
    with StatusLine() as status_line:
        fitted = fit_model(
            table,
            counters=_parse_names(counters) if counters else None,
            hold_out=_parse_names(hold_out),
            split=split,
            progress=status_line.show_progress,
            power=power,
            workload=workload,
            voltage=voltage,
            frequency=frequency,
            temperature=temperature,
            interval=_parse_interval(interval),
            averaged_over=averaged_over,
            cycles=cycles,
            most_counters=most_counters,
            uncore_w=uncore,
            form=family.value,
            single=single,
        )
    if output:
        fitted.model.save(output, force)
    if plot:
        save_prediction_plot(fitted.held_out, plot, force)
    if table_name or output_format != OutputFormat.text:
        print_table(build_fit_table(fitted, table_name or "errors"), output_format)
    else:
        for name in ("counters", "candidates", "terms", "errors", "summary"):
            print("" if name == "counters" else "\n", name.capitalize(), sep="")
            print_table(build_fit_table(fitted, name), output_format)
    status_line.write_notes(fitted.notes)
    status_line.write_text(
        f"Saved {output}.\n" if output else "The model is not saved. To keep it, add -o MODEL.json.\n"
    )


@app.command("check")
def check_power_model(
    model: Annotated[Path, typer.Argument(metavar="MODEL.json")],
    table: TableFile,
    workloads: Annotated[list[str] | None, typer.Option(metavar="NAME,...", help="Only these.")] = None,
    split: Split = None,
    power: Power = None,
    workload: Workload = None,
    voltage: Voltage = None,
    frequency: Frequency = None,
    temperature: Temperature = None,
    interval: Interval = None,
    averaged_over: Averaged = None,
    table_name: Annotated[
        CheckTable, typer.Option("--table", case_sensitive=False, help="The table to print.")
    ] = CheckTable.errors,
    output_format: FormatOption = OutputFormat.text,
    plot: Plot = None,
    force: ForceOption = False,
) -> None:
    """Compare a model with a table's measured power. The columns are those of its training, unless named."""
    from powermemo_gui.export.model_plot import save_prediction_plot
    from powermemo_gui.importers.model_tables.jobs import check_model

    _check_outputs(None, plot, force, table, split, model)
    result = check_model(
        model,
        table,
        workloads=_parse_names(workloads),
        split=split,
        power=power,
        workload=workload,
        voltage=voltage,
        frequency=frequency,
        temperature=temperature,
        interval=_parse_interval(interval),
        averaged_over=averaged_over,
    )
    if plot:
        save_prediction_plot(result, plot, force)
    print_table(result.errors() if table_name == CheckTable.errors else result.predictions(), output_format)


def _parse_names(lists: list[str] | None) -> list[str]:
    """Split comma-separated lists into names. A name that contains a comma is in double quotes."""
    rows = csv.reader("\n".join(lists or ()).splitlines(), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def _parse_interval(text: str | None) -> float | str | None:
    """Return `--interval` as seconds if it is a number, or else as a column's name."""
    from powermemo_gui.core.errors import InputError
    from powermemo_gui.core.units import parse_number

    with suppress(InputError):
        return parse_number(text or "", "--interval")
    return text


def _check_outputs(output: Path | None, plot: Path | None, force: bool, *inputs: Path | None) -> None:
    """Raise InputError now for output paths that would be rejected after the work."""
    from powermemo_gui.core.errors import InputError
    from powermemo_gui.core.files import prepare_output

    if plot and plot.suffix.lower() != ".svg":
        raise InputError(f"{plot.name} does not name a picture. End it in .svg.")
    used_paths = [path.resolve() for path in (output, plot, *inputs) if path]
    for path in filter(None, (output, plot)):
        if used_paths.count(path.resolve()) > 1:
            raise InputError(f"{path} is already used by this command. Choose another name to write to.")
        prepare_output(path, force)
