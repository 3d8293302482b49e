"""Trees and their tables, against sums over the stacks themselves."""

from collections import Counter

import numpy as np
import pytest

from powermemo_gui import InputError
from powermemo_gui.analysis.profiles.tables import (
    build_bottom_up_table,
    build_callers_table,
    build_top_down_table,
)
from powermemo_gui.charts.flame import FlameGraph
from powermemo_gui.core.calltree import Frame, build_call_tree
from tests.support.stacks import parse_call_tree


@pytest.fixture(params=range(5))
def case(request):
    random = np.random.default_rng(request.param)
    names = "abcda"  # one is given twice
    stacks = [random.integers(0, 5, random.integers(1, 7)).tolist() for _ in range(400)]
    weights = random.integers(1, 9, 400)
    leaf_first = request.param % 2
    flat = np.concatenate([stack[::-1] if leaf_first else stack for stack in stacks])
    tree, leaves = build_call_tree(
        list(map(Frame, names)), flat, np.array(list(map(len, stacks))), weights, leaf_first=leaf_first
    )
    return tree, leaves, ["".join(names[index] for index in stack) for stack in stacks], weights.tolist()


def test_each_stack_ends_at_its_leaf(case):
    tree, leaves, stacks, _ = case
    assert ["".join(frame.name for frame in tree.path(leaf)) for leaf in leaves] == stacks
    assert len(tree) == 1 + len({stack[:end] for stack in stacks for end in range(1, len(stack) + 1)})
    assert (tree.parent < np.arange(len(tree))).all()
    assert [tree.find(tree.path(leaf)) for leaf in leaves[:20]] == leaves[:20].tolist()


def test_top_down_rows_match_sums_over_stacks(case):
    tree, _, stacks, weights = case
    path = ""
    previous_total = {}
    for row in build_top_down_table(tree):
        path = path[: row["depth"]] + row["name"]
        assert row["total"] == sum(
            weight for stack, weight in zip(stacks, weights, strict=True) if stack.startswith(path)
        )
        assert row["self"] == sum(
            weight for stack, weight in zip(stacks, weights, strict=True) if stack == path
        )
        assert row["total"] <= previous_total.get(path[:-1], np.inf)
        previous_total[path[:-1]] = row["total"]
    limited = build_top_down_table(tree, 10)
    assert (
        len(limited) == 10
        and max(np.diff(limited.column("depth"))) == 1
        and "10 costliest" in limited.notes[0]
    )


def test_bottom_up_counts_recursion_once(case):
    tree, _, stacks, weights = case
    for row in build_bottom_up_table(tree):
        containing = [
            (stack, stack_weight)
            for stack, stack_weight in zip(stacks, weights, strict=True)
            if row["name"] in stack
        ]
        assert row["total"] == sum(stack_weight for _, stack_weight in containing)
        assert row["self"] == sum(
            stack_weight for stack, stack_weight in containing if stack[-1] == row["name"]
        )
        expected = Counter()
        for stack, weight in containing:
            expected[stack[: stack.index(row["name"])][-1:] or "all"] += weight
        assert {
            caller["name"]: caller["total"] for caller in build_callers_table(tree, Frame(row["name"]))
        } == expected
    assert sum(build_bottom_up_table(tree).column("self")) == sum(weights)


def test_flame_boxes_are_proportional_and_nested(case):
    tree = case[0]
    for zoom in (0, 1, int(tree.levels[2][-1])):
        placed = FlameGraph(tree).compute_layout(100_000, zoom)
        boxes = {node: (left, left + width) for node, _, left, width in zip(*placed, strict=True)}
        inside = np.flatnonzero(tree.mask_subtrees(np.arange(len(tree)) == zoom))
        assert len(boxes) == len(inside) + tree.depth[zoom]
        for node in inside[inside > 0]:
            (left, right) = boxes[node]
            parent_box = boxes[tree.parent[node]]
            assert right - left == pytest.approx(1e5 * tree.total[node] / tree.total[zoom], abs=1)
            assert parent_box[0] <= left and right <= parent_box[1]
            assert (
                placed.find_node(left, tree.depth[node])
                == placed.find_node(right - 1, tree.depth[node])
                == node
            )


def test_tree_of_depth_1000_has_tables_and_layout():
    tree = parse_call_tree(";".join(["f", "g"] * 500) + " 2, f 1")
    assert (
        build_top_down_table(tree).column("depth")[-1] == 999
        and FlameGraph(tree).compute_layout(100).row.max() == 1000
    )
    assert [(row["name"], row["total"], row["self"]) for row in build_bottom_up_table(tree)] == [
        ("g", 2, 2),
        ("f", 3, 1),
    ]


def test_stack_beyond_depth_limit_is_rejected():
    with pytest.raises(InputError, match="limit is 10,000"):
        parse_call_tree("f;" * 10_000 + "f 1")


def test_empty_profile_has_only_a_root():
    empty = np.zeros(0, int)
    for lengths in (empty, np.zeros(2, int)):
        tree, leaves = build_call_tree([], empty, lengths)
        assert (len(tree), tree.total[0], leaves.tolist()) == (1, len(lengths), [0] * len(lengths))
        assert not build_top_down_table(tree).rows
