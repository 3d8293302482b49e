"""Using a lab: `powermemo submit`, and the commands of `powermemo lab` that go through its API."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from powermemo_gui.cli import target_options as options
from powermemo_gui.cli.terminal import ForceOption, FormatOption, OutputFormat, StatusLine, print_table
from powermemo_gui.core.errors import InputError, PowerMemoError

if TYPE_CHECKING:
    from powermemo_gui.lab.client import Lab
    from powermemo_gui.lab.records import LabJob

app = typer.Typer(help="Use and manage a shared lab bench.", no_args_is_help=True, rich_markup_mode=None)
ServerOption = Annotated[
    str | None,
    typer.Option("--server", metavar="URL", help="Default: POWERMEMO_LAB_URL, or the saved login."),
]
CaOption = Annotated[
    Path | None, typer.Option("--ca", metavar="FILE.pem", help="Trust this certificate for the server.")
]
OutputOption = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="Save its files there.")
]
JobNumber = Annotated[int, typer.Argument(metavar="JOB", min=1)]


def submit_job(
    work: Annotated[
        Path,
        typer.Argument(
            metavar="JOB.tar.gz", help="Or a folder with start.sh, a script.sh, or an experiment.toml."
        ),
    ],
    bench: Annotated[str | None, typer.Option(metavar="NAME", help="Needed if the lab has several.")] = None,
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="Default: the file's.")] = None,
    scenario: Annotated[Path | None, typer.Option(metavar="FILE", help="A Wi-Fi scenario.")] = None,
    repeat: Annotated[int | None, typer.Option(metavar="N", help="Record this many runs.")] = None,
    warm_up: Annotated[
        int | None, typer.Option(metavar="N", help="And first some that do not count.")
    ] = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="S", help="For each run's script. Default: 600.")
    ] = None,
    duration: Annotated[float | None, typer.Option(metavar="S", help="Record for exactly this long.")] = None,
    frequency: Annotated[float | None, typer.Option(metavar="MHZ", help="Hold the CPUs at this.")] = None,
    counters: options.Counters = None,
    interval: options.Interval = None,
    power_cycle: Annotated[
        bool | None, typer.Option("--power-cycle", help="Switch the board off and on before each run.")
    ] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Follow it, and exit 1 unless it completes. Ctrl-C cancels it.")
    ] = False,
    output: OutputOption = None,
    output_format: FormatOption = OutputFormat.text,
    force: ForceOption = False,
    server: ServerOption = None,
    ca: CaOption = None,
) -> None:
    """Send a job to a shared lab bench, and print its number; or with --wait or -o, its runs."""
    lab = _open_lab(server, ca)
    _check_output_directory(output, force)
    status_line = StatusLine()
    job = lab.submit(
        work,
        status_line.show_progress,
        bench=bench,
        name=name,
        scenario=scenario,
        repeats=repeat,
        warm_up=warm_up,
        time_limit_s=time_limit,
        duration_s=duration,
        frequency_mhz=frequency,
        counters=counters,
        interval=interval,
        power_cycle=power_cycle,
    )
    status_line.write_text(f"Job {job.id} is queued for {job.bench}: {lab.page(job.id)}\n")
    if wait or output:
        _follow_job(lab, job.id, output, force, output_format, cancel_on_interrupt=True)
    else:
        print(job.id)


@app.command("login")
def log_in(
    url: Annotated[str | None, typer.Argument(metavar="[URL]", help="Default: this computer.")] = None,
    ca: CaOption = None,
) -> None:
    """Remember a token for a server. It is asked for, or read from standard input."""
    from powermemo_gui.lab.client import Lab
    from powermemo_gui.lab.link import LabLogin

    LabLogin.resolve_login(url, None, ca)
    token = typer.prompt("Token", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.readline()
    if not token.strip():
        raise InputError("No token was given. Ask the lab's admin for one.")
    lab = Lab(url, token, ca)
    account = lab.me()
    StatusLine().write_text(
        f"Logged in to {lab.login.url} as {account['name']}. The token is in {lab.login.save()}.\n"
    )


@app.command("benches")
def list_benches(
    output_format: FormatOption = OutputFormat.text, server: ServerOption = None, ca: CaOption = None
) -> None:
    """List the benches, with their boards and compilers."""
    from powermemo_gui.lab.records import build_benches_table

    print_table(build_benches_table(_open_lab(server, ca).benches()), output_format)


@app.command("jobs")
def list_jobs(
    output_format: FormatOption = OutputFormat.text, server: ServerOption = None, ca: CaOption = None
) -> None:
    """List your newest 100 jobs."""
    from powermemo_gui.lab.records import build_jobs_table

    print_table(build_jobs_table(_open_lab(server, ca).jobs()), output_format)


@app.command("wait")
def wait_for_job(
    number: JobNumber,
    output: OutputOption = None,
    output_format: FormatOption = OutputFormat.text,
    force: ForceOption = False,
    server: ServerOption = None,
    ca: CaOption = None,
) -> None:
    """Follow a job to its end. It prints its runs, and with -o downloads its files."""
    _check_output_directory(output, force)
    _follow_job(_open_lab(server, ca), number, output, force, output_format, cancel_on_interrupt=False)


@app.command("cancel")
def cancel_job(number: JobNumber, server: ServerOption = None, ca: CaOption = None) -> None:
    """Take a job out of the queue, or stop it and keep its data."""
    job = _open_lab(server, ca).cancel(number)
    StatusLine().write_text(f"Job {number} is {job.state if job.is_over else 'being stopped'}.\n")


@app.command("delete")
def delete_job(number: JobNumber, server: ServerOption = None, ca: CaOption = None) -> None:
    """Delete a job that is over, and its files, from the server."""
    _open_lab(server, ca).delete(number)
    StatusLine().write_text(f"Job {number} is deleted.\n")


def _open_lab(server: str | None, ca: Path | None) -> Lab:
    from powermemo_gui.lab.client import Lab

    return Lab(server, None, ca)


def _check_output_directory(output_directory: Path | None, force: bool) -> None:
    """Raise InputError now if the download after the wait would fail."""
    if output_directory and output_directory.exists() and not output_directory.is_dir():
        raise InputError(f"{output_directory} is a file. Name a folder for the job's files.")
    if (
        output_directory
        and not force
        and (existing_paths := [*output_directory.glob("run-[0-9]*"), *output_directory.glob("output.txt")])
    ):
        raise InputError(
            f"{existing_paths[0]} already exists. Choose another folder, or replace it with --force."
        )


def _follow_job(
    lab: Lab,
    number: int,
    output_directory: Path | None,
    force: bool,
    output_format: OutputFormat,
    cancel_on_interrupt: bool,
) -> None:
    """Wait for the job. If `cancel_on_interrupt`, the first Ctrl-C cancels it; any other ends the wait."""
    from powermemo_gui.core.errors import Cancelled
    from powermemo_gui.experiment.stopping import stop_on_signals

    interrupt_count = 0
    mid_line = False

    def show_progress(job: LabJob | None, output: str) -> None:
        nonlocal interrupt_count, mid_line
        if stop.is_set():
            stop.clear()
            interrupt_count += 1
            if interrupt_count > 1 or not cancel_on_interrupt or not job:
                status_line.write_text(
                    f"No longer waiting for job {number}. To go on: powermemo lab wait {number}\n"
                )
                raise Cancelled
            lab.cancel(number)
        if output:
            status_line.write_text(output)
            mid_line = not output.endswith("\n")
        if not mid_line:
            status_line.show_status(job.status if job else "Waiting for the server")

    with StatusLine() as status_line:
        with stop_on_signals() as stop:
            job = lab.wait(number, show_progress)
        status_line.write_text("\n" if mid_line else "")
        status_line.write_notes(job.notes)
        if output_directory and (
            paths := lab.download(number, output_directory, force, status_line.show_progress)
        ):
            status_line.write_text(f"Saved {len(paths)} files in {output_directory}.\n")
    print_table(job.build_runs_table(), output_format)
    if job.mean:
        status_line.write_text(f"{job.mean}\n")
    if job.state != "complete":
        raise PowerMemoError(f"Job {number} ended as {job.state}. {job.message}".strip())
