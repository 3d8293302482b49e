"""Left-to-right layout of a tree's nodes."""

import numpy as np

from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.calltree import CallTree


def compute_offsets(tree: CallTree, width: Floats, rank: Array | None = None, indent: float = 0) -> Floats:
    """Return each node's start: `indent` after its parent's, plus the `width` of siblings of lower `rank`."""
    order = np.argsort(tree.parent, kind="stable") if rank is None else np.lexsort((rank, tree.parent))
    order = order[1:]
    exclusive_sum = np.cumsum(width[order]) - width[order]
    first_sibling = np.where(np.diff(tree.parent[order], prepend=-1) != 0, np.arange(len(order)), 0)
    start = np.zeros(len(tree))
    start[order] = exclusive_sum - exclusive_sum[np.maximum.accumulate(first_sibling)] + indent
    for level in tree.levels[1:]:
        start[level] += start[tree.parent[level]]
    return start


def compute_preorder(tree: CallTree, rank: Array | None = None) -> tuple[Ints, Ints]:
    """Return each node's index in a preorder traversal, with siblings by `rank`, and its subtree's size."""
    size = tree.sum_subtrees(np.ones(len(tree)))
    return compute_offsets(tree, size, rank, 1).astype(np.int64), size.astype(np.int64)
