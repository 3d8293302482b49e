"""Partitions two matched trees into tasks, so that every joule of each is in exactly one task."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from powermemo_gui.analysis.profiles.collapsing import CollapsedTree
from powermemo_gui.analysis.profiles.reshaping import find_nearest_ancestors, mark_descendants
from powermemo_gui.core.arrays import Array, Floats, Ints, sum_by_group
from powermemo_gui.core.calltree import CallTree

_DOMINANT_SHARE = 0.9
_MAJORITY_SHARE = 0.5
_MINOR_SHARE = 1 / 3


@dataclass(frozen=True, eq=False)
class UnionTree:
    """The nodes of B plus the unmatched nodes of A, as one shape with the weights of `a` and of `b`.

    `in_a` and `in_b` give each node's index on that side, or -1. `tasks` are nodes: each stands for its total
    if it is `includes_subtree`, and otherwise for its self weight.
    """

    a: CallTree
    b: CallTree
    in_a: Ints
    in_b: Ints
    includes_subtree: Array
    tasks: Ints

    @cached_property
    def task_weights(self) -> tuple[Floats, Floats]:
        """The weight of each task in `a` and in `b`."""
        a, b = (
            np.where(self.includes_subtree, side.total, side.self_weight)[self.tasks]
            for side in (self.a, self.b)
        )
        return a, b


def build_union_tree(a: CollapsedTree, b: CollapsedTree, partner: Ints) -> UnionTree:
    """Merge `a` and `b` along `partner`, each node of `a`'s match in `b` or -1, and choose the tasks."""
    v = np.flatnonzero(partner >= 0)
    w = partner[v]
    task_a, task_b = _mark_framework_tasks(a, b, v, w)
    # A match that leads out of a task would carry energy out of it.
    owner_a = find_nearest_ancestors(a.tree, task_a)[v]
    owner_b = find_nearest_ancestors(b.tree, task_b)[w]
    is_consistent = (partner[owner_a] == owner_b) & ((owner_a == 0) == (owner_b == 0))
    v = v[is_consistent]
    w = w[is_consistent]

    image = np.full(len(a.tree), -1)
    image[v] = w
    only_in_a = np.flatnonzero(image < 0)
    b_count = len(b.tree)
    image[only_in_a] = b_count + np.arange(len(only_in_a))
    shape = CallTree(
        b.tree.frames + a.tree.frames,
        np.r_[b.tree.frame, len(b.tree.frames) + a.tree.frame[only_in_a]],
        np.r_[b.tree.parent, image[a.tree.parent[only_in_a]]],
        np.zeros(b_count + len(only_in_a)),
    )
    union_a = shape.with_weights(image, a.tree.self_weight, unit=a.tree.unit, source=a.tree.source)
    union_b = shape.with_weights(
        np.arange(b_count), b.tree.self_weight, unit=b.tree.unit, source=b.tree.source
    )
    in_a = np.full(len(shape), -1)
    in_b = np.r_[np.arange(b_count), np.full(len(only_in_a), -1)]
    in_a[image] = np.arange(len(image))

    def mark_either(of_a: Array, of_b: Array) -> Array:
        return (of_a[in_a] & (in_a >= 0)) | (of_b[in_b] & (in_b >= 0))

    is_task = mark_either(task_a, task_b)
    is_heading = mark_headings(shape)
    is_main = np.array([frame.name == "main" for frame in shape.frames])[shape.frame]
    is_landmark = is_task | mark_either(a.is_own_code, b.is_own_code) | is_heading | is_main
    contains_landmark = shape.sum_subtrees(is_landmark) > 0
    explains = _mark_explaining_nodes(union_a, union_b, (in_a >= 0) & (in_b >= 0))
    is_intact = _mark_intact(union_a, a.tree, in_a) & _mark_intact(union_b, b.tree, in_b)
    is_cut = is_task | (explains & is_intact & ~contains_landmark)
    is_inside_task = mark_descendants(shape, is_cut)
    has_weight = (union_a.self_weight != 0) | (union_b.self_weight != 0)
    is_listed = ~is_inside_task & np.where(is_cut, shape.sum_subtrees(has_weight) > 0, has_weight)
    includes_subtree = is_cut & ~is_inside_task & ~mark_either(a.is_own_leaf, b.is_own_leaf)
    return UnionTree(union_a, union_b, in_a, in_b, includes_subtree, np.flatnonzero(is_listed))


def mark_headings(tree: CallTree) -> Array:
    return np.array([frame.kind == "heading" for frame in tree.frames])[tree.frame]


def _mark_framework_tasks(a: CollapsedTree, b: CollapsedTree, v: Ints, w: Ints) -> tuple[Array, Array]:
    """Return each side's mask of tasks.

    They are the topmost matched framework entries, then the topmost entries that contain none of those.
    """
    is_dispatcher_a = _mark_dispatchers(a)
    is_dispatcher_b = _mark_dispatchers(b)
    is_dispatcher_a[v] = is_dispatcher_b[w] = is_dispatcher_a[v] & is_dispatcher_b[w]
    is_topmost_entry = (a.is_framework_entry[v] | b.is_framework_entry[w]) & ~(
        a.is_own_code[v] | a.is_own_leaf[v] | b.is_own_code[w] | b.is_own_leaf[w] | is_dispatcher_a[v]
    )
    is_topmost_entry &= (
        ~mark_descendants(a.tree, _build_mask(a, v[is_topmost_entry]))[v]
        & ~mark_descendants(b.tree, _build_mask(b, w[is_topmost_entry]))[w]
    )
    masks = []
    for side, nodes, is_dispatcher in ((a, v, is_dispatcher_a), (b, w, is_dispatcher_b)):
        is_shared_task = _build_mask(side, nodes[is_topmost_entry])
        is_task = is_shared_task | (
            side.is_framework_entry & ~is_dispatcher & (side.tree.sum_subtrees(is_shared_task) == 0)
        )
        masks.append(is_task & ~mark_descendants(side.tree, is_task))
    return masks[0], masks[1]


def _build_mask(side: CollapsedTree, nodes: Ints) -> Array:
    return np.bincount(nodes, minlength=len(side.tree)) > 0


def _mark_dispatchers(side: CollapsedTree) -> Array:
    """Mark nodes that, like an event loop, mostly call own code back. Their tasks lie deeper."""
    tree = side.tree
    callback_weight = np.zeros(len(tree))
    for level in tree.levels[:0:-1]:
        np.add.at(
            callback_weight,
            tree.parent[level],
            np.where(side.is_own_code[level], tree.total[level], callback_weight[level]),
        )
    min_share = np.where(_mark_trunk(tree), _MAJORITY_SHARE, _DOMINANT_SHARE)
    return callback_weight > min_share * np.abs(tree.total)


def _mark_trunk(tree: CallTree) -> Array:
    """Mark nodes that, like `main`, hold most of the weight of their process or thread."""
    return (
        tree.total
        > _MAJORITY_SHARE * tree.total[find_nearest_ancestors(tree, mark_headings(tree) | (tree.depth <= 1))]
    )


def _mark_intact(union: CallTree, side: CallTree, node_in_side: Ints) -> Array:
    """Mark nodes whose total is as on their own side: no callee was matched into or out of them."""
    return np.isclose(
        union.total, np.where(node_in_side >= 0, side.total[node_in_side], 0), rtol=1e-12, atol=0
    )


def _mark_explaining_nodes(a: CallTree, b: CallTree, matched: Array) -> Array:
    """Mark nodes whose difference is not concentrated in any one descendant."""
    change = np.abs(b.total - a.total)
    max_descendant_change = np.zeros(len(a))
    for level in a.levels[:0:-1]:
        np.maximum.at(
            max_descendant_change, a.parent[level], np.maximum(change[level], max_descendant_change[level])
        )
    epsilon = 1e-12 * (np.abs(a.total) + np.abs(b.total))
    is_spread = max_descendant_change <= np.where(matched, _MINOR_SHARE, _DOMINANT_SHARE) * change + epsilon
    is_trunk = (_mark_trunk(a) | (a.total == 0)) & (_mark_trunk(b) | (b.total == 0))
    is_leaf = sum_by_group(a.parent[1:], np.ones(len(a) - 1), len(a)) == 0
    return is_leaf | (is_spread & ~is_trunk)
