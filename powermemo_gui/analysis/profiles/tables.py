"""A call tree as tables."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from powermemo_gui.analysis.profiles.order import compute_preorder
from powermemo_gui.analysis.profiles.reshaping import find_nearest_ancestors, mark_descendants
from powermemo_gui.core.arrays import Array, sum_by_group
from powermemo_gui.core.calltree import CallTree, Frame
from powermemo_gui.core.table import FRACTION, Cell, Column, Table

_SI_UNITS = ("J", "s", "%")
_MAX_INDENTS = 24
_NAME = Column("name", "Function", str)
_MODULE = Column("module", "Module", str, meaning="The file that holds the function")
UNIT = Column("unit", "Unit", str)
SOURCE = Column("source", "Source", str, meaning="Where the power signal came from")


def build_weight_column(name: str, title: str, unit: str, meaning: str = "") -> Column:
    if unit in _SI_UNITS:
        return Column(name, title, unit=unit, meaning=meaning)
    return Column(name, f"{title} ({unit})" if unit else title, meaning=meaning)


def format_weight(weight: float, unit: str) -> str:
    text = build_weight_column("", "", unit).format_cell(float(weight))
    return text if unit in _SI_UNITS else f"{text} {unit}".strip()


def build_top_down_table(tree: CallTree, most: int | None = None) -> Table:
    """Return a row per call path in preorder, costliest sibling first, limited to the `most` costliest."""
    preorder_index, _ = compute_preorder(tree, -tree.total)
    size = tree.sum_subtrees(np.abs(tree.self_weight))  # no less than any child's, so callers are kept
    nodes = np.flatnonzero(size[1:] > 0) + 1
    notes = describe_truncation(len(nodes), most, "call paths")
    if notes:
        nodes = nodes[np.argsort(-size[nodes], kind="stable")[:most]]
    nodes = nodes[np.argsort(preorder_index[nodes])]
    rows = _build_rows(tree, tree.frame[nodes], tree.total[nodes], tree.self_weight[nodes])
    return Table(
        "top-down",
        (Column("depth", "Depth", int), *_build_columns(tree)),
        tuple((depth, *row) for depth, row in zip((tree.depth[nodes] - 1).tolist(), rows, strict=True)),
        source=tree.source,
        notes=tree.notes + notes,
    )


def build_bottom_up_table(tree: CallTree, most: int | None = None) -> Table:
    """Return a row per function, by descending self weight. Recursion counts once."""
    return build_function_table(tree, most)[0]


def build_function_table(
    tree: CallTree, most: int | None, found: Array | None = None
) -> tuple[Table, list[int]]:
    """Return the bottom-up table and each row's frame. The node mask `found` limits the functions."""
    frame_count = len(tree.frames)
    is_outermost = mark_outermost(tree, tree.frame)
    self_weight = sum_by_group(tree.frame, tree.self_weight, frame_count)
    total = sum_by_group(tree.frame, tree.total * is_outermost, frame_count)
    is_function = np.array([frame.kind != "heading" for frame in tree.frames])
    is_selected = True if found is None else np.bincount(tree.frame[found], minlength=frame_count) > 0
    frames = np.flatnonzero(((self_weight != 0) | (is_function & (total != 0))) & is_selected)
    notes = describe_truncation(len(frames), most, "functions")
    frames = frames[np.lexsort((-total[frames], -self_weight[frames]))][:most]
    # A heading is listed for what it spent with no stack, so that the column of self adds up.
    rows = _build_rows(tree, frames, np.where(is_function, total, self_weight)[frames], self_weight[frames])
    table = Table(
        "bottom-up", _build_columns(tree), tuple(rows), source=tree.source, notes=tree.notes + notes
    )
    return table, frames.tolist()


def build_callers_table(tree: CallTree, frame: Frame) -> Table:
    """Return a row per caller of `frame`. Recursion counts for the outermost caller."""
    nodes = np.array([other == frame for other in tree.frames])[tree.frame] & (tree.parent >= 0)
    outermost_call = find_nearest_ancestors(tree, nodes & ~mark_descendants(tree, nodes))
    inside = np.flatnonzero(outermost_call)
    frame_count = len(tree.frames)
    caller = tree.frame[tree.parent[outermost_call[inside]]]
    total = sum_by_group(caller, tree.self_weight[inside], frame_count)
    self_weight = sum_by_group(caller, (tree.self_weight * nodes)[inside], frame_count)
    frames = np.flatnonzero(total)
    frames = frames[np.argsort(-total[frames], kind="stable")]
    columns = (replace(_NAME, title="Called from"), *_build_columns(tree)[1:])
    return Table(
        "callers",
        columns,
        tuple(_build_rows(tree, frames, total[frames], self_weight[frames])),
        source=tree.source,
    )


def get_node_columns(tree: CallTree) -> tuple[Column, ...]:
    """Return the columns for a view that shows the nesting, the unit and the source by itself."""
    return _build_columns(tree)[:-2]


def build_node_row(tree: CallTree, node: int) -> tuple[Cell, ...]:
    return _build_rows(tree, tree.frame[[node]], tree.total[[node]], tree.self_weight[[node]])[0][:-2]


def format_for_display(table: Table, without: Sequence[str] = (), widest: int = 300) -> Table:
    """Return `table` with callees indented, cells cut to `widest`, and no unit, source or `without`."""
    kept_columns = [
        index for index, name in enumerate(table.names) if name not in ("depth", "unit", "source", *without)
    ]
    rows = [[_truncate_cell(row[index], widest) for index in kept_columns] for row in table.rows]
    if "depth" in table.names:
        for row, depth in zip(rows, table.column("depth"), strict=True):
            row[0] = (
                "· " * min(depth, _MAX_INDENTS)
                + (f"({depth}) " if depth > _MAX_INDENTS else "")
                + str(row[0])
            )
    return replace(
        table, columns=tuple(table.columns[index] for index in kept_columns), rows=tuple(map(tuple, rows))
    )


def format_caption(tree: CallTree) -> str:
    return format_weight(tree.total[0], tree.unit) + (f" ({tree.source})" if tree.source else "")


def mark_outermost(tree: CallTree, label: Array) -> Array:
    """Return a mask of the nodes that have no ancestor with the same `label`."""
    preorder_index, size = compute_preorder(tree)
    start = label.astype(np.int64) * len(tree) + preorder_index
    order = np.argsort(start)
    covered_end = np.maximum.accumulate((start + size)[order])
    is_outermost = np.ones(len(tree), bool)
    is_outermost[order[1:]] = start[order[1:]] >= covered_end[:-1]
    return is_outermost


def describe_truncation(row_count: int, max_rows: int | None, plural_noun: str) -> tuple[str, ...]:
    """Return a note if `row_count` exceeds `max_rows`, and otherwise none."""
    if max_rows is None or row_count <= max_rows:
        return ()
    return (f"Only the {max_rows:,} costliest of {row_count:,} {plural_noun} are listed.",)


def _truncate_cell(cell: Cell, max_length: int) -> Cell:
    return f"{cell[: max_length - 1]}…" if isinstance(cell, str) and len(cell) > max_length else cell


def _build_columns(tree: CallTree) -> tuple[Column, ...]:
    return (
        _NAME,
        build_weight_column("total", "Total", tree.unit, "Spent in the function and in all that it called"),
        Column("total_share", "Total share", unit=FRACTION),
        build_weight_column("self", "Self", tree.unit, "Spent in the function itself"),
        Column("self_share", "Self share", unit=FRACTION),
        _MODULE,
        UNIT,
        SOURCE,
    )


def _build_rows(tree: CallTree, frames: Array, total: Array, self_weight: Array) -> list[tuple[Cell, ...]]:
    root_total = float(tree.total[0])
    return [
        (
            tree.frames[frame].name,
            inclusive,
            round(inclusive / root_total, 12) if root_total > 0 else None,
            exclusive,
            round(exclusive / root_total, 12) if root_total > 0 else None,
            tree.frames[frame].module.rpartition("/")[2] or None,
            tree.unit or None,
            tree.source,
        )
        for frame, inclusive, exclusive in zip(
            frames.tolist(), total.tolist(), self_weight.tolist(), strict=True
        )
    ]


TABLES = {"bottom-up": build_bottom_up_table, "top-down": build_top_down_table}
