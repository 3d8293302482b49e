"""`powermemo markers`."""

from pathlib import Path
from typing import Annotated

import typer

from powermemo_gui.cli.terminal import ForceOption


def export_markers(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER")], force: ForceOption = False
) -> None:
    """Save the C header, Python module and shell command that mark code blocks."""
    from powermemo_gui.target.deploy.markers import save_markers

    print(save_markers(folder, force))
