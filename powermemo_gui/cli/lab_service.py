"""Running a lab: its server, its workers and its tokens."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from powermemo_gui.cli.lab_jobs import CaOption, ServerOption
from powermemo_gui.cli.terminal import FormatOption, OutputFormat, StatusLine, print_table
from powermemo_gui.core.errors import InputError

if TYPE_CHECKING:
    from powermemo_gui.lab.server.accounts import Accounts

DirectoryOption = Annotated[
    Path | None,
    typer.Option("--folder", metavar="FOLDER", help="The server's files. Default: in the user's data."),
]
RedisOption = Annotated[
    str | None,
    typer.Option(metavar="URL", envvar="POWERMEMO_LAB_REDIS", help="For workers on other computers."),
]
NameArgument = Annotated[str, typer.Argument(metavar="NAME")]


def serve_lab(
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65_535, help="0 takes a free one.")] = 8640,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Beyond loopback it needs TLS or a proxy.")
    ] = "127.0.0.1",
    directory: DirectoryOption = None,
    bench: Annotated[
        list[Path] | None,
        typer.Option(metavar="BENCH.toml", help="Share this computer's bench, under its file's name."),
    ] = None,
    virtual: Annotated[bool, typer.Option(help="Share the virtual bench.")] = True,
    tls_cert: Annotated[Path | None, typer.Option(metavar="FILE.pem", help="Serve HTTPS.")] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE.pem", help="The certificate's key.")] = None,
    proxy_url: Annotated[
        str | None,
        typer.Option(metavar="https://HOST", help="A proxy in front provides TLS, at this address."),
    ] = None,
    redis: RedisOption = None,
    most_queued: Annotated[int, typer.Option(metavar="JOBS", min=1, help="For each user.")] = 20,
    storage: Annotated[float, typer.Option(metavar="GB", min=0, max=1e9, help="For each user.")] = 10,
    longest: Annotated[
        int, typer.Option(metavar="S", min=1, max=30 * 86_400, help="The highest time limit.")
    ] = 3600,
    patience: Annotated[
        int, typer.Option(metavar="S", min=2, help="A worker this long silent is taken for dead.")
    ] = 30,
) -> None:
    """Share benches through a web page and a queue."""
    _require_lab_extra("serve", "fastapi", "uvicorn", "python_multipart", "huey", "redis")
    from powermemo_gui.experiment.stopping import stop_on_signals
    from powermemo_gui.lab.server.database import get_default_lab_directory
    from powermemo_gui.lab.server.jobs import LabLimits
    from powermemo_gui.lab.server.process import Server

    benches: dict[str, Path | None] = {"virtual": None} if virtual else {}
    for path in bench or ():
        name = "-".join(re.findall(r"[a-z0-9_.]+", path.stem.lower()))[:40]
        if benches.setdefault(name, path) != path:
            raise InputError(f"Two benches would be called '{name}'. Rename {path}.")
    limits = LabLimits(most_queued, round(storage * 1e9) if storage > 0 else 0, longest, patience)
    server = Server(
        directory or get_default_lab_directory(),
        host,
        port,
        tls_cert,
        tls_key,
        proxy_url,
        redis,
        benches,
        limits,
    )
    with stop_on_signals() as stop:
        server.run(stop, _print_message)


def run_worker(
    server: ServerOption = None,
    bench: Annotated[
        Path | None, typer.Option(metavar="BENCH.toml", help="Without one, a virtual bench.")
    ] = None,
    token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The bench's token. Default: POWERMEMO_WORKER_TOKEN.")
    ] = None,
    redis: RedisOption = None,
    ca: CaOption = None,
    directory: Annotated[
        Path | None, typer.Option("--folder", metavar="FOLDER", help="Where results wait for the server.")
    ] = None,
    grace: Annotated[
        int, typer.Option(metavar="S", min=1, help="A run that is overdue or stopped is killed after this.")
    ] = 180,
) -> None:
    """Run a lab's jobs on this computer's bench."""
    _require_lab_extra("worker", "huey", "redis")
    from powermemo_gui.core.text import read_text
    from powermemo_gui.experiment.stopping import stop_on_signals
    from powermemo_gui.lab.link import LabLogin
    from powermemo_gui.lab.worker.service import Worker, get_default_worker_directory

    # Removed from the environment, which the bench's hooks inherit.
    token = read_text(token_file, 4096) if token_file else os.environ.pop("POWERMEMO_WORKER_TOKEN", "")
    if not token.strip():
        raise InputError(
            "A worker needs its bench's token, in POWERMEMO_WORKER_TOKEN or --token-file. Make one on the "
            "server with: powermemo lab add-bench NAME"
        )
    with stop_on_signals() as stop:
        Worker(
            LabLogin.resolve_login(server, token, ca),
            bench,
            directory or get_default_worker_directory(),
            redis,
            stop,
            _print_message,
            grace,
        ).run()


def add_user(
    name: NameArgument,
    admin: Annotated[bool, typer.Option("--admin", help="Sees everyone's jobs, and manages tokens.")] = False,
    directory: DirectoryOption = None,
) -> None:
    """On the server: print a new token for a user."""
    print(_open_accounts(directory).issue(name, "admin" if admin else "user"))


def add_bench(name: NameArgument, directory: DirectoryOption = None) -> None:
    """On the server: print a new token for a bench's worker."""
    print(_open_accounts(directory).issue(name, "bench"))


def list_tokens(directory: DirectoryOption = None, output_format: FormatOption = OutputFormat.text) -> None:
    """On the server: list the tokens."""
    print_table(_open_accounts(directory).list_tokens(), output_format)


def revoke_token(
    number: Annotated[int, typer.Argument(metavar="NUMBER", min=1, max=10**12)],
    directory: DirectoryOption = None,
) -> None:
    """On the server: end a token and its sessions."""
    _open_accounts(directory).revoke_token(number)
    _print_message(f"Token {number} is revoked.")


ADMIN_COMMANDS: dict[str, Callable[..., None]] = {
    "add-user": add_user,
    "add-bench": add_bench,
    "tokens": list_tokens,
    "revoke": revoke_token,
}


def _open_accounts(directory: Path | None) -> Accounts:
    from powermemo_gui.lab.server.accounts import Accounts
    from powermemo_gui.lab.server.database import Database, get_default_lab_directory

    return Accounts(Database(directory or get_default_lab_directory(), create=False))


def _require_lab_extra(command: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise InputError(
            f"'powermemo {command}' needs the extra 'lab'. In PowerMemo's checkout, run: pip install '.[lab]'"
        )


def _print_message(text: str) -> None:
    StatusLine().write_text(f"{text}\n")
