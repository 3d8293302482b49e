"""Plots of a power model: predicted against measured, and the counters' correlation matrix."""

from collections.abc import Collection

import numpy as np

from powermemo_gui.analysis.model.checking import ModelCheck
from powermemo_gui.analysis.model.screening import Screening
from powermemo_gui.charts.colours import choose_text_colour
from powermemo_gui.charts.scales import VerticalScale
from powermemo_gui.charts.scene import LETTER_PX, Scene, compute_round_ticks
from powermemo_gui.core.units import format_tick

_LEFT_PX = 66
_TOP_PX = 44
_BOTTOM_PX = 40
_RIGHT_PX = 24
_MIN_CELL_PX = 15
_MAX_CELL_PX = 52
_MIN_LABELLED_CELL_PX = 26


def draw_predictions(check: ModelCheck, lit: Collection[str], scene: Scene) -> None:
    """Plot predicted against measured power, and highlight the workloads in `lit`."""
    colours = scene.colours
    scored = check.scored
    if not scored.any():
        scene.add_text(
            colours.muted, scene.width / 2, scene.height / 2, "No row could be compared.", "middle"
        )
        return
    measured_w = check.data.power_w[scored]
    predicted_w = check.predicted_w[scored]
    width = max(scene.width - _LEFT_PX - _RIGHT_PX, 10)
    height = max(scene.height - _TOP_PX - _BOTTOM_PX, 10)
    all_w = np.r_[measured_w, predicted_w]
    scale = VerticalScale.from_extremes(all_w, all_w, _TOP_PX, height, zero=all_w.min() < all_w.max() / 2)
    x_scale = VerticalScale(scale.low, scale.high, 0, width)
    ticks, step = compute_round_ticks(scale.low, scale.high, min(width / 50, height / 24))
    xs = _LEFT_PX + width - x_scale.to_y(ticks)
    ys = scale.to_y(ticks)
    grid = colours.blend_with_panel(colours.line, 0.6)
    scene.add_boxes(grid, np.rint(xs), _TOP_PX, 1, height)
    scene.add_boxes(grid, _LEFT_PX, np.rint(ys), width, 1)
    labels = [format_tick(tick, step, "W") for tick in ticks.tolist()]
    label_stride = 1 + int(LETTER_PX * max(map(len, labels)) > xs[1] - xs[0] - 6)
    for index, label in enumerate(labels):
        scene.add_text(colours.muted, _LEFT_PX - 5, ys[index], label, "end")
        if index % label_stride == 0:
            scene.add_text(colours.muted, xs[index], _TOP_PX + height + 12, label, "middle")

    points = np.rint([_LEFT_PX + width - x_scale.to_y(measured_w), scale.to_y(predicted_w)]).astype(int)
    is_selected = np.array([name in lit for name in check.data.workloads])[check.data.group[scored]]
    outside = check.outside[scored]
    legend = []
    for rows, colour, size, name in (
        (~outside & ~is_selected, colours.get_series_colour(0), 3, "in the training range"),
        (outside & ~is_selected, colours.get_series_colour(1), 3, "outside it"),
        (is_selected, colours.text, 5, "selected"),
    ):
        if rows.any():
            colour = (
                colours.blend_with_panel(colour, 0.45)
                if is_selected.any() and rows is not is_selected
                else colour
            )
            x, y = np.divmod(np.unique(points[0, rows] * 65536 + points[1, rows]), 65536)
            scene.add_boxes(colour, x - size // 2, y - size // 2, size, size)
            legend.append((colour, name))
    scene.add_line(
        colours.muted, np.array([_LEFT_PX, _LEFT_PX + width]), np.array([_TOP_PX + height, _TOP_PX])
    )
    title = f"Predicted{'' if check.seen else ', held out'} ({check.source})"
    scene.add_text(colours.text, 8, 12, title, room=scene.width, bold=True)
    scene.add_legend(_LEFT_PX, 31, legend)
    scene.add_text(
        colours.text, _LEFT_PX + width / 2, scene.height - 10, check.data.source.capitalize(), "middle"
    )


def draw_correlations(screening: Screening, scene: Scene) -> None:
    """Draw the matrix of as many best-ranked counters as fit. Columns are numbered like the rows."""
    colours = scene.colours
    names = screening.ranked
    left = min(LETTER_PX * (max(map(len, names)) + 4) + 12, scene.width * 0.42)
    room_x = scene.width - left - 8
    room_y = scene.height - 50
    count = max(min(len(names), int(min(room_x / 1.3, room_y) // _MIN_CELL_PX)), 1)
    cell_width, cell_height = (int(min(room / count, _MAX_CELL_PX)) for room in (room_x, room_y))
    title = f"Rank correlation{', per cycle' if screening.cycles else ''}"
    scene.add_text(
        colours.text, 8, 12, title + (f" (the first {count})" if count < len(names) else ""), bold=True
    )
    for row, name in enumerate(names[:count]):
        text_colour = colours.muted if name in screening.dropped else colours.text
        top = 44 + row * cell_height
        scene.add_text(text_colour, 8, top + cell_height / 2, f"{row + 1}  {name}", room=left - 10)
        scene.add_text(text_colour, left + (row + 0.5) * cell_width, 34, str(row + 1), "middle")
        for column, rho in enumerate(screening.matrix[row, :count].tolist()):
            fill = colours.blend_with_panel(colours.get_series_colour(rho < 0), round(abs(rho), 2))
            scene.add_boxes(fill, int(left) + column * cell_width, top, cell_width - 1, cell_height - 1)
            if cell_width >= _MIN_LABELLED_CELL_PX and row != column:
                figure = f"{rho:.2f}".replace("0.", ".").replace("1.00", "1")
                scene.add_text(
                    choose_text_colour(fill),
                    left + (column + 0.5) * cell_width - 1,
                    top + cell_height / 2,
                    figure,
                    "middle",
                )
