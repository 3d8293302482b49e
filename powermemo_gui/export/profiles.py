"""Exporting a profile, or the difference of two. The extension selects the format; writes are atomic."""

from collections.abc import Callable, Iterable, Sequence
from html import escape
from pathlib import Path

from powermemo_gui.analysis.profiles.difference import ONLY_A, ONLY_B, Difference
from powermemo_gui.analysis.profiles.tables import (
    TABLES,
    build_bottom_up_table,
    build_top_down_table,
    format_caption,
    format_for_display,
)
from powermemo_gui.charts.colours import LIGHT
from powermemo_gui.charts.flame import ROW_PX, DifferentialFlameGraph, FlameGraph, FlameLayout, FlameStyle
from powermemo_gui.charts.scene import Scene
from powermemo_gui.core.calltree import CallTree
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.files import atomic_write, check_suffix
from powermemo_gui.core.table import Table
from powermemo_gui.core.text import strip_control_characters
from powermemo_gui.export.folded import format_folded_lines
from powermemo_gui.export.plain import to_csv, to_json
from powermemo_gui.export.svg import to_svg

DIFFERENCE_SUFFIXES = (".html", ".svg", ".csv", ".json")
PROFILE_SUFFIXES = (*DIFFERENCE_SUFFIXES, ".folded")
DETAIL_COLUMNS = ("path_a", "path_b", "paths_a", "paths_b")
_WIDTH_PX = 1400
_TOP_PX = 46
_MAX_ROWS = 200
_TASKS_IN_DETAIL = 5
_MAX_TOOLTIPS = 20_000


def save_profile(
    tree: CallTree, path: Path, table: str = "bottom-up", *, title: str = "Profile", overwrite: bool = False
) -> None:
    """Write `path`; a CSV or JSON file holds `table`. Raises InputError for an invalid path or table."""
    if table not in TABLES:
        raise InputError(f"There is no table '{table}'. Choose {' or '.join(TABLES)}.")
    renderers: dict[str, Callable[[], Iterable[str]]] = {
        ".folded": lambda: format_folded_lines(tree),
        ".svg": lambda: [render_flame_svg(FlameGraph(tree), f"{title}: {format_caption(tree)}")],
        ".html": lambda: [_render_profile_report(tree, title)],
        ".csv": lambda: [to_csv(TABLES[table](tree, None))],
        ".json": lambda: [to_json(TABLES[table](tree, None))],
    }
    _write_parts(path, overwrite, renderers[check_suffix(path, PROFILE_SUFFIXES)])


def save_difference(
    difference: Difference, path: Path, *, names: Sequence[str] = ("A", "B"), overwrite: bool = False
) -> None:
    """Write `path`, with `names` for the two sides. Raises InputError for an invalid path."""
    title = f"{names[0]} against {names[1]}"
    renderers: dict[str, Callable[[], Iterable[str]]] = {
        ".svg": lambda: [
            render_flame_svg(DifferentialFlameGraph(difference), f"{title}: {difference.summary()}")
        ],
        ".html": lambda: [_render_difference_report(difference, title, names)],
        ".csv": lambda: [to_csv(difference.table())],
        ".json": lambda: [to_json(difference.table())],
    }
    _write_parts(path, overwrite, renderers[check_suffix(path, DIFFERENCE_SUFFIXES)])


def render_flame_svg(flame: FlameGraph, title: str) -> str:
    """Return the flame graph as SVG, with tooltips on its widest boxes."""
    scene, layout = _draw_flame(flame, title)
    widest = (-layout.width).argsort(kind="stable")[:_MAX_TOOLTIPS]
    tooltips = "".join(
        f'<rect x="{left:g}" y="{_TOP_PX + row * ROW_PX}" width="{width:g}" height="{ROW_PX}">'
        f"<title>{escape(strip_control_characters(flame.describe(node)))}</title></rect>\n"
        for node, row, left, width in zip(*(array[widest].tolist() for array in layout), strict=True)
    )
    return to_svg(scene).removesuffix("</svg>\n") + f'<g fill-opacity="0">\n{tooltips}</g>\n</svg>\n'


def _write_parts(path: Path, overwrite: bool, render_parts: Callable[[], Iterable[str]]) -> None:
    with (
        atomic_write(path, overwrite) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        file.writelines(render_parts())


def _draw_flame(flame: FlameGraph, title: str) -> tuple[Scene, FlameLayout]:
    layout = flame.compute_layout(_WIDTH_PX)
    scene = Scene(_WIDTH_PX, _TOP_PX + (int(layout.row.max(initial=0)) + 1) * ROW_PX + 4, LIGHT)
    scene.add_text(LIGHT.text, 4, 12, title, room=_WIDTH_PX, bold=True)
    scene.add_legend(4, 33, flame.list_legend_entries(LIGHT))
    flame.draw(scene, layout, FlameStyle(top_px=_TOP_PX))
    return scene, layout


def _select_new_notes(table: Table, shown_notes: Sequence[str]) -> list[str]:
    return [note for note in table.notes if note not in shown_notes]


def _render_profile_report(tree: CallTree, title: str) -> str:
    from powermemo_gui.export.report import Section, to_html

    sections = [Section("Flame graph", _draw_flame(FlameGraph(tree), format_caption(tree))[0])]
    for table in (build_bottom_up_table(tree, _MAX_ROWS), build_top_down_table(tree, _MAX_ROWS)):
        sections.append(
            Section(
                table.name.capitalize(), None, format_for_display(table), _select_new_notes(table, tree.notes)
            )
        )
    details = [("Unit", tree.unit or "not stated"), ("Source", tree.source or "no meter")]
    return to_html(title, format_caption(tree), tree.notes, sections, details)


def _render_difference_report(difference: Difference, title: str, names: Sequence[str]) -> str:
    from powermemo_gui.export.report import Section, to_html

    sections = [
        Section(
            "Flame graph", _draw_flame(DifferentialFlameGraph(difference), "As wide as A and B together")[0]
        )
    ]
    for heading, presence in (("Tasks", None), ("Only in A", ONLY_A), ("Only in B", ONLY_B)):
        table = difference.table(_MAX_ROWS // 4, presence)
        if len(table):
            display_table = format_for_display(table, DETAIL_COLUMNS)
            sections.append(Section(heading, None, display_table, _select_new_notes(table, difference.notes)))
    for task, name in enumerate(difference.table(_TASKS_IN_DETAIL).column("task")):
        subtree = difference.subtree(task, _MAX_ROWS // 4)
        sections.append(Section(f"{task + 1}. {name}: call paths", None, difference.paths(task)))
        sections.append(
            Section(f"{task + 1}. {name}: subtrees", None, format_for_display(subtree), subtree.notes)
        )
    details = [("A", names[0]), ("B", names[1]), ("Unit", difference.a.unit or "not stated")]
    return to_html(title, difference.summary(), difference.notes, sections, details)
