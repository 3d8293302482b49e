"""`powermemo doctor`."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from powermemo_gui.cli import target_options as options
from powermemo_gui.cli.terminal import FormatOption, OutputFormat, StatusLine, print_table
from powermemo_gui.core.errors import PowerMemoError, format_error
from powermemo_gui.core.logs import get_log_directory
from powermemo_gui.core.text import strip_control_characters

if TYPE_CHECKING:
    from powermemo_gui.core.table import Table
    from powermemo_gui.experiment.config.bench import Bench

logger = logging.getLogger(__name__)


def check_setup(
    experiment_file: Annotated[
        Path | None, typer.Argument(metavar="[EXPERIMENT.toml]", help="Check its bench and target.")
    ] = None,
    bench: options.Bench = None,
    sensors: options.Sensors = False,
    host: options.Host = None,
    identity: options.Identity = None,
    host_key: options.HostKey = None,
    sudo: options.Sudo = None,
    recorder: options.Recorder = None,
    module: options.Module = None,
    output_format: FormatOption = OutputFormat.text,
    diagnostics_path: Annotated[
        Path | None,
        typer.Option(
            "--diagnostics",
            metavar="FILE",
            help="Replace this file with versions, the bench and recent logs. Default: in the log directory.",
        ),
    ] = None,
) -> None:
    """Check a bench's instruments and a target, and name each fix. With neither, check this computer."""
    from powermemo_gui.cli.watcher import TerminalObserver
    from powermemo_gui.experiment.bench_tools.checks import check_bench
    from powermemo_gui.experiment.config.bench import load_bench
    from powermemo_gui.experiment.config.experiment import Experiment, load_experiment
    from powermemo_gui.target.checklist import FAILED

    loaded_bench = None
    try:
        experiment = load_experiment(experiment_file) if experiment_file else Experiment()
        target_overrides = options.collect_overrides(
            host=host, identity=identity, host_key=host_key, sudo=sudo, recorder=recorder, module=module
        )
        bench_path = options.select_bench(bench, sensors) or experiment.bench
        loaded_bench = load_bench(bench_path, experiment.target.copy_with_changes(**target_overrides))
        with StatusLine() as status_line:
            checks = check_bench(loaded_bench, TerminalObserver(status_line))
        for row in checks:
            logger.info("Check %s: %s: %s", row["check"], row["status"], row["detail"])
        if output_format == OutputFormat.text:
            _print_checks(checks)
        else:
            print_table(checks, output_format)
    except Exception as error:
        logger.error("The checks did not finish: %s: %s", type(error).__name__, error)
        raise
    finally:
        _save_diagnostics(diagnostics_path, loaded_bench)
    if FAILED in checks.column("status"):
        raise typer.Exit(1)


def _print_checks(checks: Table) -> None:
    import textwrap

    name_width = max(16, *(len(name) + 2 for name in checks.column("check")))
    for row in checks:
        prefix = strip_control_characters(f"{row['check']:{name_width}}{row['status']:9}")
        paragraph = textwrap.fill(
            strip_control_characters(row["detail"]),
            110,
            initial_indent=prefix,
            subsequent_indent=" " * len(prefix),
            break_long_words=False,
            break_on_hyphens=False,
        )
        print(paragraph, flush=True)


def _save_diagnostics(path: Path | None, bench: Bench | None) -> None:
    """A failure is only a note, so that the exit status remains that of the checks."""
    from powermemo_gui.experiment.bench_tools.diagnostics import write_diagnostics

    path = path or get_log_directory() / "diagnostics.txt"
    try:
        write_diagnostics(path, bench)
    except (PowerMemoError, OSError) as error:
        logger.warning("Cannot write diagnostics to %s: %s", path, error)
        StatusLine().write_text(f"note: The diagnostics were not saved. {format_error(error)}\n")
    else:
        StatusLine().write_text(f"Diagnostics are in {path}\n")
