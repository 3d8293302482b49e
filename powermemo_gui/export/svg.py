"""A scene as SVG."""

from collections.abc import Callable
from html import escape

from powermemo_gui.charts.scene import FONT_PX, BoxBatch, Polyline, Scene, TextItem


def render_picture(scene: Scene, to_png: Callable[[Scene], bytes] | None) -> bytes:
    """Return the scene as SVG, or as PNG if `to_png` is given."""
    return to_png(scene) if to_png else to_svg(scene).encode(errors="replace")


def to_svg(scene: Scene) -> str:
    """Return the scene as a standalone SVG document."""
    size = f'width="{scene.width}" height="{scene.height}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {scene.width} {scene.height}" '
        f'font-family="DejaVu Sans, Verdana, sans-serif" font-size="{FONT_PX - 0.5}">\n'
        f'<rect {size} fill="{scene.colours.panel}"/>\n'
        + "\n".join(map(_format_element, scene.items))
        + "\n</svg>\n"
    )


def _format_element(item: BoxBatch | Polyline | TextItem) -> str:
    if isinstance(item, BoxBatch):
        path = "".join(f"M{x:g} {y:g}h{w:g}v{h:g}h{-w:g}z" for x, y, w, h in item.rows.tolist())
        return f'<path fill="{item.colour}" shape-rendering="crispEdges" d="{path}"/>'
    if isinstance(item, Polyline):
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in item.points.tolist())
        return f'<polyline fill="none" stroke="{item.colour}" stroke-width="1.5" points="{points}"/>'
    style = f'fill="{item.colour}" text-anchor="{item.align}"'
    if item.bold:
        style += ' font-weight="bold"'
    return f'<text x="{item.x:.1f}" y="{item.y + 4:.1f}" {style}>{escape(item.text)}</text>'
