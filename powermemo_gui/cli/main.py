"""`powermemo`. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import io
import logging
import re
import sys
from collections.abc import Callable
from pathlib import Path

import typer

from powermemo_gui.cli import (
    align_command,
    bandwidth_command,
    bench_command,
    compare_command,
    doctor_command,
    import_command,
    lab_jobs,
    lab_service,
    markers_command,
    model_command,
    profile_commands,
    range_command,
    recover_command,
    report_command,
    run_command,
    runs_command,
    scenario_command,
    window_command,
)
from powermemo_gui.core import VERSION
from powermemo_gui.core.errors import PowerMemoError, format_error
from powermemo_gui.core.logs import configure_logging, reset_logging

logger = logging.getLogger(__name__)

_VERBOSE_OPTION = "--verbose"
# A POSIX shell does not expand the ~ of --output=~/run.h5, and Windows shells expand none.
_HOME_PREFIX = re.compile(r"^(--[\w-]+=|)~(?=[/\\])")

app = typer.Typer(
    help="Find out which process and code block spent each joule.\n\n"
    "With no command, or with only a FILE, it opens the window.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
COMMANDS: dict[str, Callable[..., None]] = {
    "run": run_command.run_experiment,
    "import": import_command.import_files,
    "report": report_command.report_run,
    "compare": compare_command.compare_runs,
    "stacks": profile_commands.show_profile,
    "diff": profile_commands.diff_profiles,
    "align": align_command.align_activity,
    "range": range_command.edit_ranges,
    "scenario": scenario_command.print_scenario,
    "runs": runs_command.print_runs,
    "doctor": doctor_command.check_setup,
    "markers": markers_command.export_markers,
    "recover": recover_command.recover_file,
    "serve": lab_service.serve_lab,
    "worker": lab_service.run_worker,
    "submit": lab_jobs.submit_job,
    "window": window_command.open_window,
}
for _name, _command in COMMANDS.items():
    _class = report_command.ReportCommand if _name == "report" else None
    app.command(_name, cls=_class)(_command)
for _name, _command in lab_service.ADMIN_COMMANDS.items():
    lab_jobs.app.command(_name)(_command)
GROUPS = {
    "bench": bench_command.app,
    "bandwidth": bandwidth_command.app,
    "model": model_command.app,
    "lab": lab_jobs.app,
}
for _name, _group in GROUPS.items():
    app.add_typer(_group, name=_name)


@app.callback(invoke_without_command=True)
def _apply_global_options(
    context: typer.Context,
    version: bool = typer.Option(False, "--version", help="Print the version."),
    verbose: bool = typer.Option(False, _VERBOSE_OPTION, help="Copy the log to standard error."),
) -> None:
    if version:
        print(f"PowerMemo {VERSION}")
        raise typer.Exit
    configure_logging(verbose)
    # The arguments are not logged, because they may hold a token or a URL's password.
    logger.info("PowerMemo %s on %s, command: %s", VERSION, sys.platform, context.invoked_subcommand)


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    gc.set_threshold(10_000)  # imports allocate many objects and create no garbage
    atexit.register(gc.freeze)  # skips the collection of every library's objects at exit
    arguments = _insert_default_command([_expand_home(argument) for argument in sys.argv[1:]])
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected output on Windows cannot encode every name, and a file name may not be valid Unicode.
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        app(arguments, prog_name="powermemo")
    except (PowerMemoError, OSError) as error:
        logger.error("The command failed with %s: %s", type(error).__name__, format_error(error))
        print(f"error: {format_error(error)}", file=sys.stderr)
        sys.exit(error.exit_code if isinstance(error, PowerMemoError) else 2)
    except Exception:
        logger.exception("The command failed with an internal error")
        raise
    finally:
        reset_logging()


def _expand_home(argument: str) -> str:
    return _HOME_PREFIX.sub(lambda match: f"{match[1]}{Path.home()}", argument)


def _insert_default_command(arguments: list[str]) -> list[str]:
    """Insert `open_window` if there is no command, or a file in its position.

    A word with no dot or slash that names no file is a mistyped command, and is reported as one.
    """
    command_index = 1 if arguments[:1] == [_VERBOSE_OPTION] else 0
    if command_index < len(arguments):
        word = arguments[command_index]
        if word in COMMANDS or word in GROUPS or not window_command.looks_like_file(word):
            return arguments
    return [*arguments[:command_index], "window", *arguments[command_index:]]
