"""`powermemo [FILE]`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from powermemo_gui.cli.qt_support import require_qt
from powermemo_gui.core.errors import InputError


def looks_like_file(word: str) -> bool:
    """Return whether the argument `word` is a path, and not an option or a command."""
    return not word.startswith("-") and (
        Path(word).exists() or any(character in word for character in "./\\")
    )


def open_window(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="A run, an experiment, or files to import."),
    ] = None,
) -> None:
    """Open the window."""
    if sys.platform == "linux" and not any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))
    ):
        raise InputError(
            "There is no display for the window. Try 'powermemo run' or 'powermemo report RUN.h5'."
        )
    with require_qt("The window cannot start"):
        from powermemo_gui.ui.app import launch
    raise typer.Exit(launch(files or []))
