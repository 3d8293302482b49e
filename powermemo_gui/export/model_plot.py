"""A model's estimates against the measurements, as a picture."""

from collections.abc import Callable
from pathlib import Path

from powermemo_gui.analysis.model.checking import ModelCheck
from powermemo_gui.charts.colours import LIGHT
from powermemo_gui.charts.model_plots import draw_predictions
from powermemo_gui.charts.scene import Scene
from powermemo_gui.core.files import atomic_write
from powermemo_gui.export.svg import render_picture


def save_prediction_plot(
    check: ModelCheck, path: Path, overwrite: bool = False, to_png: Callable[[Scene], bytes] | None = None
) -> None:
    """Write the plot as SVG, or as PNG if `to_png` is given."""
    scene = Scene(640, 560, LIGHT)
    draw_predictions(check, (), scene)
    with atomic_write(path, overwrite) as temporary_path:
        temporary_path.write_bytes(render_picture(scene, to_png))
