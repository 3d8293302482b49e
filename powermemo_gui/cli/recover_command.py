"""`powermemo recover`."""

from pathlib import Path
from typing import Annotated

import typer

from powermemo_gui.cli.terminal import StatusLine


def recover_file(path: Annotated[Path, typer.Argument(metavar="RUN.h5")]) -> None:
    """Finish an interrupted run: seal its file, and fetch what its target still holds."""
    from powermemo_gui.cli.watcher import TerminalObserver
    from powermemo_gui.experiment.recovery import recover_run

    with StatusLine() as status_line:
        outcome = recover_run(path, TerminalObserver(status_line))
    print(outcome)
