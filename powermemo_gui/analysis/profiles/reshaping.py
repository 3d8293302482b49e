"""Filters and traversals of call trees."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from powermemo_gui.analysis.profiles.order import compute_preorder
from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.calltree import CallTree
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.text import strip_control_characters


def prune_tree(tree: CallTree, is_required: Array) -> tuple[CallTree, Ints]:
    """Return the tree of the `is_required` nodes and their ancestors, and each node's index in `tree`."""
    is_kept = tree.sum_subtrees(is_required) > 0
    is_kept[0] = True
    original_nodes = np.flatnonzero(is_kept)
    parent = (np.cumsum(is_kept) - 1)[tree.parent[original_nodes]]
    parent[0] = -1
    return replace(
        tree, frame=tree.frame[original_nodes], parent=parent, self_weight=tree.self_weight[original_nodes]
    ), original_nodes


def filter_processes(trees: Sequence[CallTree], names: Sequence[str]) -> list[CallTree]:
    """Return `trees` with only the stacks whose first frame, usually the process, is in `names`.

    With no `names`, all stacks remain. Raises InputError for a name that no tree has.
    """
    known_names = (
        dict.fromkeys(name for tree in trees for name in list_top_level_names(tree)) if names else {}
    )
    for name in names:
        if name not in known_names:
            listing = strip_control_characters(
                ", ".join(known_name[:40] for known_name in list(known_names)[:12])
            )
            raise InputError(f"No process is called '{name}'. The costliest are: {listing}.")
    filtered = []
    for tree in trees if names else ():
        is_selected_frame = np.array([frame.name in names for frame in tree.frames])
        is_selected = tree.mask_subtrees(is_selected_frame[tree.frame] & (tree.depth == 1))
        notes = tuple(f"Of all processes: {note}" if "%" in note else note for note in tree.notes)
        filtered.append(tree.with_weights(np.arange(len(tree)), tree.self_weight * is_selected, notes=notes))
    return filtered or list(trees)


def list_top_level_names(tree: CallTree) -> list[str]:
    """Return the names of the root's children, by descending total."""
    nodes = np.flatnonzero((tree.depth == 1) & (tree.total != 0))
    return [
        tree.frames[frame].name for frame in tree.frame[nodes[np.argsort(-tree.total[nodes], kind="stable")]]
    ]


def find_nearest_ancestors(tree: CallTree, chosen: Array) -> Ints:
    """Return for each node itself if it is `chosen`, else its nearest such ancestor, else the root."""
    ancestor = np.where(chosen, np.arange(len(tree)), 0)
    for level in tree.levels[1:]:
        ancestor[level] = np.where(chosen[level], level, ancestor[tree.parent[level]])
    return ancestor


def mark_descendants(tree: CallTree, is_marked: Array) -> Array:
    """Return a mask of the nodes that have a proper ancestor in `is_marked`."""
    return tree.mask_subtrees(is_marked)[tree.parent] & (tree.parent >= 0)


def format_paths(tree: CallTree, nodes: Ints, names: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Yield each of `nodes` once, in alphabetical preorder, with its path's `names` joined by semicolons."""
    is_requested = np.zeros(len(tree), bool)
    is_requested[nodes] = True
    subtree, original_nodes = prune_tree(tree, is_requested)
    order = np.argsort(compute_preorder(subtree, compute_name_ranks(subtree))[0])
    path: list[str] = []
    fields = (
        original_nodes[order],
        subtree.depth[order],
        subtree.frame[order],
        is_requested[original_nodes[order]],
    )
    for node, depth, frame, should_yield in zip(*(field.tolist() for field in fields), strict=True):
        if depth:
            path[depth - 1 :] = [names[frame]]
        if should_yield:
            yield node, ";".join(path) or names[frame]


def compute_name_ranks(tree: CallTree) -> Ints:
    """Return the alphabetical rank of each node's frame."""
    return np.argsort(sorted(range(len(tree.frames)), key=tree.frames.__getitem__))[tree.frame]
