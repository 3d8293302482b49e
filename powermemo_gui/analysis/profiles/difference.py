"""The difference between two profiles, task by task."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import zip_longest

import numpy as np

from powermemo_gui.analysis.profiles.collapsing import CollapsedTree
from powermemo_gui.analysis.profiles.order import compute_preorder
from powermemo_gui.analysis.profiles.reshaping import format_paths
from powermemo_gui.analysis.profiles.stack_quality import NO_SAMPLES
from powermemo_gui.analysis.profiles.tables import (
    SOURCE,
    UNIT,
    build_weight_column,
    describe_truncation,
    format_weight,
)
from powermemo_gui.analysis.profiles.tasks import UnionTree
from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.calltree import CallTree
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.table import Cell, Column, Table

BOTH = "both"
ONLY_A = "A only"
ONLY_B = "B only"


@dataclass(frozen=True, eq=False)
class Difference:
    """Tasks are numbered by their rank, from 0. `a` and `b` are the profiles as they were given."""

    a: CallTree
    b: CallTree
    sides: tuple[CollapsedTree, CollapsedTree]
    union: UnionTree
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.union.tasks)

    def __repr__(self) -> str:
        return f"<Difference: {len(self)} tasks. {self.summary()}>"

    @property
    def source(self) -> str | None:
        if self.a.source == self.b.source:
            return self.a.source
        return f"A {self.a.source or 'not stated'}, B {self.b.source or 'not stated'}"

    @cached_property
    def nodes(self) -> Ints:
        """The node of each task in `union`."""
        return self.union.tasks[self._order]

    @cached_property
    def matched_share(self) -> tuple[float | None, float | None]:
        """For each side, the share of its weight in call stacks that is in tasks present on both sides."""
        tree = self.union.a
        is_call = [frame.kind != "heading" and frame.name != NO_SAMPLES.name for frame in tree.frames]
        has_stack = np.array(is_call)[tree.frame[self.union.tasks]]
        is_matched = has_stack & (self.classify_nodes(self.union.tasks) == BOTH)

        def compute_share(weights: Array) -> float | None:
            total = weights[has_stack].sum()
            return min(float(weights[is_matched].sum() / total), 1.0) if total > 0 else None

        weights_a, weights_b = self.union.task_weights
        return compute_share(weights_a), compute_share(weights_b)

    def summary(self) -> str:
        """Return one line with both totals and the matched shares."""
        a = float(self.a.total[0])
        b = float(self.b.total[0])
        change = f" ({(b - a) / a * 100:+.1f} %)" if a > 0 and self.a.unit != "%" else ""
        of_a, of_b = ("none" if share is None else f"{share * 100:.1f} %" for share in self.matched_share)
        totals = f"A {format_weight(a, self.a.unit)}, B {format_weight(b, self.b.unit)}{change}"
        return f"{totals}{f', {self.source}' if self.source else ''}. Matched: {of_a} of A, {of_b} of B."

    def table(self, most: int | None = None, found: str | None = None, holding: Array | None = None) -> Table:
        """Return a row for each of the `most` tasks with the largest absolute difference, B minus A.

        `found` keeps the tasks of both sides or of one only, and `holding` those with such a node of `union`.
        """
        presence = self.classify_nodes(self.nodes)
        ranks = np.arange(len(self)) if found is None else np.flatnonzero(presence == found)
        if holding is not None:
            contains_match = np.where(
                self.union.includes_subtree, self.union.a.sum_subtrees(holding) > 0, holding
            )
            ranks = ranks[contains_match[self.nodes[ranks]]]
        notes = self.notes + describe_truncation(len(ranks), most, "tasks")
        ranks = ranks[:most]
        nodes = self.nodes[ranks]
        unit = self.a.unit
        a, b = (weights[self._order[ranks]] for weights in self.union.task_weights)
        paths_a, path_counts_a = self._list_origin_paths(0, nodes)
        paths_b, path_counts_b = self._list_origin_paths(1, nodes)
        columns: dict[Column, Sequence[Cell]] = {
            Column("rank", "#", int): (ranks + 1).tolist(),
            Column("task", "Task", str): list(map(self.name, nodes.tolist())),
            Column("process", "Process", str): self._list_process_names(nodes),
            **_build_weight_columns(a, b, unit),
            Column("found", "Found in", str): presence[ranks].tolist(),
            Column("scope", "Scope", str, meaning="With all it calls (total), or without (self)"): np.where(
                self.union.includes_subtree[nodes], "total", "self"
            ).tolist(),
            Column("path_a", "Path in A", str, meaning="The costliest call path to it"): paths_a,
            Column("path_b", "Path in B", str, meaning="The costliest call path to it"): paths_b,
            Column("paths_a", "Paths in A", int, meaning="How many call paths it stands for"): path_counts_a,
            Column("paths_b", "Paths in B", int, meaning="How many call paths it stands for"): path_counts_b,
            UNIT: [unit or None] * len(nodes),
            SOURCE: [self.source] * len(nodes),
        }
        rows = tuple(zip(*columns.values(), strict=True))
        return Table("diff", tuple(columns), rows, source=self.source, notes=notes)

    def subtree(self, task: int, most: int | None = None) -> Table:
        """Return the `most` costliest call paths below `task`. Raises InputError if there is no such task."""
        union = self.union
        top_node = self._get_task_node(task)
        preorder_index, size = self._layout
        if union.includes_subtree[top_node]:
            nodes = np.flatnonzero(
                (preorder_index >= preorder_index[top_node])
                & (preorder_index < preorder_index[top_node] + size[top_node])
            )
            notes = describe_truncation(len(nodes), most, "call paths")
            nodes = nodes[np.argsort(-self._absolute_total[nodes], kind="stable")[:most]]
            nodes = nodes[np.argsort(preorder_index[nodes])]
            a = union.a.total[nodes]
            b = union.b.total[nodes]
        else:
            nodes = np.array([top_node])
            notes = ()
            a = union.a.self_weight[nodes]
            b = union.b.self_weight[nodes]
        columns: dict[Column, Sequence[Cell]] = {
            Column("depth", "Depth", int): (union.a.depth[nodes] - union.a.depth[top_node]).tolist(),
            Column("name", "Function", str): list(map(self.name, nodes.tolist())),
            **_build_weight_columns(a, b, self.a.unit),
            Column("found", "Found in", str): self.classify_nodes(nodes).tolist(),
            UNIT: [self.a.unit or None] * len(nodes),
            SOURCE: [self.source] * len(nodes),
        }
        rows = tuple(zip(*columns.values(), strict=True))
        return Table("subtree", tuple(columns), rows, source=self.source, notes=notes)

    def paths(self, task: int) -> Table:
        """Return the costliest call path of `task` on each side, with shared frames in one row."""
        node = self._get_task_node(task)
        names = []
        for tree, side, side_node in zip(
            (self.a, self.b), self.sides, (self.union.in_a[node], self.union.in_b[node]), strict=True
        ):
            names.append(
                [frame.name for frame in tree.path(int(side.origin[side_node]))] if side_node >= 0 else []
            )
        rows: list[tuple[Cell, ...]] = []
        for _, first, end, other_first, other_end in SequenceMatcher(None, names[0], names[1]).get_opcodes():
            rows += zip_longest(names[0][first:end], names[1][other_first:other_end])
        return Table("paths", (Column("a", "Path in A", str), Column("b", "Path in B", str)), tuple(rows))

    def name(self, node: int) -> str:
        """Return the name of a node of `union`, or both names where the sides differ."""
        side_nodes = (self.union.in_a[node], self.union.in_b[node])
        trees = (
            (side.tree, side_node)
            for side, side_node in zip(self.sides, side_nodes, strict=True)
            if side_node >= 0
        )
        return " → ".join(dict.fromkeys(tree.frames[tree.frame[side_node]].name for tree, side_node in trees))

    @cached_property
    def _order(self) -> Ints:
        a, b = self.union.task_weights
        return np.lexsort((-(a + b), -np.abs(b - a)))

    @cached_property
    def _absolute_total(self) -> Array:
        return self.union.a.sum_subtrees(np.abs(self.union.a.self_weight) + np.abs(self.union.b.self_weight))

    @cached_property
    def _layout(self) -> tuple[Ints, Ints]:
        return compute_preorder(self.union.a, -self._absolute_total)

    def _get_task_node(self, task: int) -> int:
        if not 0 <= task < len(self):
            raise InputError(f"There is no task {task + 1}. Choose from 1 to {len(self)}.")
        return int(self.nodes[task])

    def classify_nodes(self, nodes: Ints) -> Array:
        """Return `BOTH`, `ONLY_A` or `ONLY_B` for each of these nodes of `union`."""
        return np.where(
            self.union.in_a[nodes] < 0, ONLY_B, np.where(self.union.in_b[nodes] < 0, ONLY_A, BOTH)
        )

    def _list_process_names(self, nodes: Ints) -> list[Cell]:
        tree = self.union.a
        top_node = np.arange(len(self.union.a))
        for level in tree.levels[2:]:
            top_node[level] = top_node[tree.parent[level]]
        heading_nodes = [
            node for node in set(top_node[nodes].tolist()) if tree.frames[tree.frame[node]].kind == "heading"
        ]
        return list(
            map({node: self.name(node) for node in heading_nodes if node}.get, top_node[nodes].tolist())
        )

    def _list_origin_paths(self, side_index: int, nodes: Ints) -> tuple[list[Cell], list[Cell]]:
        tree = (self.a, self.b)[side_index]
        side = self.sides[side_index]
        side_node = (self.union.in_a, self.union.in_b)[side_index][nodes]
        origin = np.where(side_node >= 0, side.origin[side_node], -1)
        texts = dict(format_paths(tree, origin[side_node >= 0], [frame.name for frame in tree.frames]))
        path_counts = np.where(side_node >= 0, side.path_count[side_node], 0)
        return [texts.get(node) for node in origin.tolist()], [
            count or None for count in path_counts.tolist()
        ]


def _build_weight_columns(a: Array, b: Array, unit: str) -> dict[Column, Sequence[Cell]]:
    return {
        build_weight_column("a", "A", unit): a.tolist(),
        build_weight_column("b", "B", unit): b.tolist(),
        build_weight_column("difference", "B − A", unit, "Positive where B spends more"): (b - a).tolist(),
    }
