"""`powermemo align`."""

from pathlib import Path
from typing import Annotated

import typer

from powermemo_gui.cli.terminal import ForceOption


def align_activity(
    path: Annotated[Path, typer.Argument(metavar="RUN.h5")],
    method: Annotated[
        str | None, typer.Option("--align", metavar="auto|probes|same-clock|SECONDS", help="Align it afresh.")
    ] = None,
    nudge: Annotated[float, typer.Option(metavar="S", help="Move the activity this much later.")] = 0,
    drift: Annotated[float, typer.Option(metavar="PPM", help="And later still as the run goes on.")] = 0,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Plot both signals: .png or .svg.")
    ] = None,
    force: ForceOption = False,
) -> None:
    """Show how a run's activity is aligned with its power, or change that. No raw data changes."""
    from contextlib import closing

    from powermemo_gui import align_run
    from powermemo_gui.analysis.alignment.maps import describe_alignment
    from powermemo_gui.charts.overlay import AlignmentOverlay
    from powermemo_gui.core.files import check_suffix, prepare_output
    from powermemo_gui.core.text import strip_control_characters
    from powermemo_gui.export.save import save_overlay

    if output:  # checked first, since a retry would apply the nudge twice
        check_suffix(output, (".png", ".svg"))
        prepare_output(output, force)
    with closing(align_run(path, method, nudge, drift)) as run:
        print(strip_control_characters(describe_alignment(run.file, run.file.clock_maps)))
        if output and output.suffix.lower() == ".png":
            from powermemo_gui.ui.scene_view import to_png

            save_overlay(AlignmentOverlay(run.file), run.file.clock_maps, output, force, to_png)
        elif output:
            save_overlay(AlignmentOverlay(run.file), run.file.clock_maps, output, force)
