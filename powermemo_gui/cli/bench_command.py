"""`powermemo bench`: the instrument controls of the window's Bench page."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from powermemo_gui.cli import target_options as options
from powermemo_gui.cli.terminal import FormatOption, OutputFormat, StatusLine, print_table
from powermemo_gui.core.text import strip_control_characters

if TYPE_CHECKING:
    from powermemo_gui.experiment.config.bench import Bench

app = typer.Typer(
    help="Find instruments, preview and zero rails, and work an attenuator or supply.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
BenchFile = Annotated[Path, typer.Argument(metavar="BENCH.toml")]


class SupplyAction(StrEnum):
    on = "on"
    off = "off"
    cycle = "cycle"


def _load_bench(path: Path, host: str | None = None, sudo: bool | None = None) -> Bench:
    from powermemo_gui.experiment.config.bench import load_bench
    from powermemo_gui.target.settings import TargetSettings

    return load_bench(
        path, TargetSettings().copy_with_changes(**options.collect_overrides(host=host, sudo=sudo))
    )


@app.command("find")
def find_instruments(output_format: FormatOption = OutputFormat.text) -> None:
    """List the instruments that are plugged into this computer. The network is not searched."""
    from powermemo_gui.experiment.config.drivers import find_devices

    print_table(find_devices(), output_format)


@app.command("preview")
def preview_rails(
    path: BenchFile,
    duration: Annotated[float, typer.Option(metavar="S", help="Ctrl-C ends it sooner.")] = 5,
    host: options.Host = None,
    sudo: options.Sudo = None,
    output_format: FormatOption = OutputFormat.text,
) -> None:
    """Watch the rails, with no script, hook or trigger. Nothing is kept."""
    from powermemo_gui.analysis.run import Run
    from powermemo_gui.cli.watcher import TerminalObserver
    from powermemo_gui.experiment.bench_tools.sampling import create_preview_job
    from powermemo_gui.experiment.stopping import stop_on_signals

    job = create_preview_job(_load_bench(path, host, sudo), duration)
    with StatusLine() as status_line, stop_on_signals() as stop:
        details = job.run(TerminalObserver(status_line, stop))
    with Run(job.path) as run:
        table = run.rails()
    job.path.unlink()
    print_table(table, output_format)
    raise typer.Exit(1 if details.status == "failed" else 0)


@app.command("zero")
def store_rail_zero(
    path: BenchFile,
    rail: Annotated[str, typer.Argument(metavar="RAIL")],
    yes: Annotated[bool, typer.Option("--yes", help="No current flows through it: do not ask.")] = False,
) -> None:
    """Store a rail's offset and noise floor in the bench file."""
    from powermemo_gui.cli.watcher import TerminalObserver
    from powermemo_gui.core.settings import equal_ignoring_case_and_separators
    from powermemo_gui.experiment.bench_tools.zeroing import zero_rail

    bench = _load_bench(path)
    if rail not in bench.rails:
        rail = next((name for name in bench.rails if equal_ignoring_case_and_separators(name, rail)), rail)
    with StatusLine() as status_line:
        result = zero_rail(bench, rail, TerminalObserver(status_line), yes)
    _store_settings(path, ("rails", rail), result.settings)
    print(strip_control_characters(result.summary))


@app.command("calibrate")
def calibrate_attenuator(
    path: BenchFile,
    name: Annotated[
        str | None, typer.Argument(metavar="[ATTENUATOR]", help="Needed if there are several.")
    ] = None,
    host: options.Host = None,
    settle: Annotated[float, typer.Option(metavar="S", help="The wait at each step.")] = 1.5,
    output_format: FormatOption = OutputFormat.text,
) -> None:
    """Step an attenuator, read the target's signal, and store the rig's fixed loss in the bench file."""
    from powermemo_gui.cli.watcher import TerminalObserver
    from powermemo_gui.experiment.bench_tools import calibration
    from powermemo_gui.experiment.stopping import stop_on_signals

    bench = _load_bench(path, host)
    with StatusLine() as status_line, stop_on_signals() as stop:
        result = calibration.calibrate_attenuator(bench, name, TerminalObserver(status_line, stop), settle)
    storage_note = "The virtual bench knows that already." if bench.virtual else f"That is stored in {path}."
    if not bench.virtual:
        _store_settings(path, ("attenuators", result.attenuator), result.settings)
    print_table(replace(result.steps, notes=(result.summary, storage_note)), output_format)


def _store_settings(path: Path, section: tuple[str, str], settings: Mapping[str, object]) -> None:
    from powermemo_gui.experiment.config.bench_draft import BenchDraft

    draft = BenchDraft(path)
    draft.get_table(section).update(settings)
    draft.save(path)


@app.command("attenuate")
def set_attenuation(
    path: BenchFile,
    attenuation_db: Annotated[
        float | None, typer.Argument(metavar="[DB]", help="Without it, only look.")
    ] = None,
    name: Annotated[str | None, typer.Option(metavar="ATTENUATOR", help="Default: all of them.")] = None,
) -> None:
    """Set the attenuation, and print what was applied."""
    from powermemo_gui.experiment.bench_tools.manual_control import control_attenuators

    for attenuator_name, applied_db in control_attenuators(_load_bench(path), attenuation_db, name).items():
        print(strip_control_characters(f"{attenuator_name}: {applied_db:g} dB"))


@app.command("supply")
def set_supply(
    path: BenchFile,
    switch: Annotated[
        SupplyAction | None, typer.Argument(metavar="[on|off|cycle]", case_sensitive=False)
    ] = None,
    voltage: Annotated[float | None, typer.Option(metavar="V")] = None,
    current_limit: Annotated[float | None, typer.Option(metavar="A")] = None,
) -> None:
    """Switch or set the supply, and print its state. With no argument it only looks."""
    from powermemo_gui.experiment.bench_tools.manual_control import control_supply, describe_supply

    print(describe_supply(control_supply(_load_bench(path), cast("Any", switch), voltage, current_limit)))
