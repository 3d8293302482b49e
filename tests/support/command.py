"""Run the `powermemo` command line, in the test's own process where that gives the same result."""

import csv
import gc
import io
import os
import subprocess
import sys
import threading
from contextlib import chdir, redirect_stderr, redirect_stdout
from unittest import mock

POWERMEMO = [sys.executable, "-m", "powermemo_gui"]


def powermemo(*arguments, status=0, **options):
    """Run the command, assert its exit status and that it printed no traceback, and return the result.

    The result is a `subprocess.CompletedProcess`, and `options` are those of `subprocess.run`. A test runs
    the command in-process unless `_needs_subprocess`.
    """
    arguments = [str(argument) for argument in arguments]
    if _needs_subprocess(arguments, options):
        return run_in_subprocess(*arguments, status=status, **options)
    with chdir(options.get("cwd", ".")):
        return _check_result(_call_main(arguments), status)


def run_in_subprocess(*arguments, status=0, **options):
    """`powermemo`, for a test that depends on a new interpreter or that could crash this one."""
    result = subprocess.run(
        [*POWERMEMO, *map(str, arguments)],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        **options,
    )
    return _check_result(result, status)


def csv_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def _needs_subprocess(arguments, options):
    is_benchmark = "PYTEST_CURRENT_TEST" not in os.environ  # its timings include the start-up
    has_process_options = bool(options.keys() - {"cwd"})
    can_handle_signals = threading.current_thread() is threading.main_thread()
    # A PNG export creates an offscreen QApplication, which the window's tests would inherit.
    starts_qt = any(argument.lower().endswith(".png") for argument in arguments)
    return is_benchmark or has_process_options or starts_qt or not can_handle_signals


def _call_main(arguments):
    from powermemo_gui.cli.main import main

    stdout = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    stderr = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", errors="backslashreplace")
    gc_thresholds = gc.get_threshold()
    exit_status = 0
    with (
        mock.patch.object(sys, "argv", ["powermemo", *arguments]),
        mock.patch.object(sys, "stdin", io.StringIO()),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
    ):
        try:
            main()
        except SystemExit as system_exit:
            exit_status = system_exit.code or 0
        finally:
            gc.set_threshold(*gc_thresholds)
    return subprocess.CompletedProcess(arguments, exit_status, _read_stream(stdout), _read_stream(stderr))


def _read_stream(stream):
    stream.seek(0)
    return stream.read()


def _check_result(result, expected_status):
    assert result.returncode == expected_status, result.stderr
    assert "Traceback" not in result.stderr
    return result
