"""One HTML page with plots and tables. It has no script, and refers to no other file."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from powermemo_gui.charts.colours import LIGHT
from powermemo_gui.charts.scene import Scene
from powermemo_gui.charts.small import draw_histogram, draw_spread, draw_sweep
from powermemo_gui.core.files import get_resource_path
from powermemo_gui.core.table import Table
from powermemo_gui.export.svg import to_svg

_MAX_ROWS = 200
_PLOTTERS: dict[str, Callable[[Table, Scene], None]] = {
    "histogram": draw_histogram,
    "calls": draw_spread,
    "sweep": draw_sweep,
}


class Section(NamedTuple):
    title: str
    picture: Scene | None = None
    table: Table | None = None
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()


def plot_table(table: Table) -> Scene | None:
    """Return the table's plot, or None if its kind has none."""
    if table.name not in _PLOTTERS:
        return None
    scene = Scene(1400, 260, LIGHT)
    _PLOTTERS[table.name](table, scene)
    return scene


def to_html(
    title: str,
    caption: str,
    notes: Sequence[str],
    sections: Sequence[Section],
    details: Sequence[tuple[str, str]],
    output: str = "",
) -> str:
    """Render the report. `details` are label and value pairs, and `output` is the run script's."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["svg"] = lambda scene: Markup(to_svg(scene))
    return environment.from_string(get_resource_path("report.html").read_text("utf-8")).render(
        title=title,
        caption=caption,
        notes=notes,
        sections=sections,
        details=details,
        output=output,
        most=_MAX_ROWS,
    )
