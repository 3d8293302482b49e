"""The floor plan's background: its image, the coverage heat map, the grid and the legend."""

import math
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QLineF, QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QImage, QImageReader, QPainter, QPixmap

from powermemo_gui.charts.colours import DARK, Theme
from powermemo_gui.charts.scene import compute_round_ticks
from powermemo_gui.core.arrays import Array
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.files import expand_home
from powermemo_gui.mobility.draft import ScenarioDraft
from powermemo_gui.mobility.site import ScenarioSite
from powermemo_gui.ui.pages.scenario.camera import Camera

_MIN_SIGNAL_DBM = -95
_MAX_SIGNAL_DBM = -35
_OPACITY = 0.55
_MAX_IMAGE_SIZE = QSize(3000, 3000)
# Cells, times access points, times the walls and shadowing waves that each is tried against.
_OPERATION_BUDGET = {True: 250_000, False: 6_000_000}


class FloorImage(NamedTuple):
    """An image file with its lower left corner and its size, in metres."""

    path: Path
    x_m: float
    y_m: float
    width_m: float
    height_m: float


def get_floor_image(draft: ScenarioDraft) -> FloorImage | None:
    """Return the image of the draft's `plan` statement, or None. Raises InputError if it is unreadable."""
    plan_entry = draft.find_statement("plan")
    if not plan_entry:
        return None
    plan = plan_entry[1]
    path = draft.directory / expand_home(plan.texts["file"].text)
    image = read_image(path)
    width_m = plan.get_number("width")
    return FloorImage(
        path, plan.get_number("x"), plan.get_number("y"), width_m, width_m * image.height() / image.width()
    )


@lru_cache(maxsize=2)
def read_image(path: Path) -> QImage:
    reader = QImageReader(str(path))
    reader.setAutoTransform(True)
    size = reader.size()
    if size.boundedTo(_MAX_IMAGE_SIZE) != size:
        reader.setScaledSize(size.scaled(_MAX_IMAGE_SIZE, Qt.AspectRatioMode.KeepAspectRatio))
    image = reader.read()
    if image.isNull():
        raise InputError(
            f"The floor plan {path} cannot be shown: {reader.errorString()}. Choose a PNG, JPEG or SVG file."
        )
    return image.convertToFormat(QImage.Format.Format_ARGB32_Premultiplied)


def draw_background(
    camera: Camera,
    site: ScenarioSite,
    picture: FloorImage | None,
    colours: Theme,
    pixel_ratio: float,
    coarse: bool,
) -> QPixmap:
    """Return the background for `camera`.

    `coarse` lowers the heat map's resolution, for use during a drag.
    """
    pixmap = QPixmap(QSize(camera.width, camera.height) * pixel_ratio)
    pixmap.setDevicePixelRatio(pixel_ratio)
    pixmap.fill(QColor(colours.panel))
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        if picture:
            left, top = camera.to_pixels((picture.x_m, picture.y_m + picture.height_m))
            rect = QRectF(left, top, picture.width_m * camera.scale, picture.height_m * camera.scale)
            painter.setOpacity(0.3 if colours is DARK else 1)  # white would hide the path
            painter.drawImage(rect, read_image(picture.path))
            painter.setOpacity(1)
        if site.aps:
            operation_count = (
                camera.width
                * camera.height
                * len(site.aps)
                * (12 + len(site.walls) + 48 * bool(site.shadowing))
            )
            _draw_heat_map(
                painter,
                camera,
                site,
                max(math.ceil(math.sqrt(operation_count / _OPERATION_BUDGET[coarse])), 2),
            )
        _draw_grid(painter, camera, colours)
    return pixmap


@cache
def _load_colour_map() -> Array:
    return pg.colormap.get("viridis").getLookupTable(nPts=256, alpha=True)


def _draw_heat_map(painter: QPainter, camera: Camera, site: ScenarioSite, cell_px: int) -> None:
    columns, rows = (np.arange(0, size, cell_px) + cell_px / 2 for size in (camera.width, camera.height))
    x_m, y_m = camera.to_metres(np.stack(np.meshgrid(columns, rows), -1).reshape(-1, 2)).T
    fraction = (site.compute_signal_dbm(x_m, y_m).max(0) - _MIN_SIGNAL_DBM) / (
        _MAX_SIGNAL_DBM - _MIN_SIGNAL_DBM
    )
    rgba = _load_colour_map()[(255 * fraction.clip(0, 1)).astype(np.uint8)]
    _draw_pixels(painter, QRectF(0, 0, len(columns) * cell_px, len(rows) * cell_px), rgba, len(columns))


def _draw_pixels(painter: QPainter, rect: QRectF, rgba: Array, columns: int) -> None:
    painter.setOpacity(_OPACITY)
    painter.drawImage(rect, QImage(rgba.data, columns, len(rgba) // columns, QImage.Format.Format_RGBX8888))
    painter.setOpacity(1)


def _draw_grid(painter: QPainter, camera: Camera, colours: Theme) -> None:
    step_m = compute_round_ticks(0, 480 / camera.scale, 10)[1]
    (west_m, north_m), (east_m, south_m) = camera.to_metres(np.array([(0, 0), (camera.width, camera.height)]))
    grid_colour = QColor(colours.text)
    grid_colour.setAlpha(30)
    for axis, (low_m, high_m) in enumerate(((west_m, east_m), (south_m, north_m))):
        for position_m in step_m * np.arange(math.ceil(low_m / step_m), high_m / step_m):
            x, y = camera.to_pixels((position_m, position_m))
            painter.setPen(grid_colour)
            painter.drawLine(QLineF(0, y, camera.width, y) if axis else QLineF(x, 0, x, camera.height))
            painter.setPen(colours.text)
            if y > 40 if axis else 40 < x < camera.width - 44:
                painter.drawText(
                    QPointF(4, y - 3) if axis else QPointF(x + 3, 13), f"{round(position_m, 6) + 0.0:g} m"
                )


def draw_legend(painter: QPainter, camera: Camera, colours: Theme) -> None:
    bar = QRectF(camera.width - 212, camera.height - 33, 168, 8)
    painter.setPen(colours.line)
    painter.setBrush(QColor(colours.panel))
    painter.drawRoundedRect(bar.adjusted(-8, -6, 38, 20), 4, 4)
    _draw_pixels(painter, bar, _load_colour_map(), len(_load_colour_map()))
    painter.setPen(colours.muted)
    painter.drawText(QPointF(bar.right() + 5, bar.bottom() + 1), "dBm")
    for signal_dbm in (-90, -75, -60, -45):
        x = bar.left() + bar.width() * (signal_dbm - _MIN_SIGNAL_DBM) / (_MAX_SIGNAL_DBM - _MIN_SIGNAL_DBM)
        painter.drawText(
            QRectF(x - 20, bar.bottom() + 1, 40, 16), Qt.AlignmentFlag.AlignCenter, str(signal_dbm)
        )
