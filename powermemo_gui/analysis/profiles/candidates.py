"""EFLASK's top-down pass: the pairs of equally named nodes whose call paths differ by at most alpha edits.

Listing every pair within alpha is quadratic in a node's children, and most lead to no match.
So only pairs with equal names are listed. The best alignment of two paths that end alike passes through
an earlier such pair, with i frames of one path and j of the other since then, which costs max(i, j).
"""

import numpy as np

from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.calltree import CallTree
from powermemo_gui.core.errors import InputError

MAX_PAIRS = 10_000_000


class TooManyPairsError(InputError):
    """Matching would need more than `MAX_PAIRS` pairs of nodes in memory."""

    def __init__(self, alpha: int) -> None:
        super().__init__(
            f"With an alpha of {alpha}, too many call paths are alike: the limit is {MAX_PAIRS:,} "
            "pairs. Lower alpha, or compare one process."
        )


def assign_shared_labels(a: CallTree, b: CallTree) -> tuple[Ints, Ints]:
    """Return an integer label for each node of `a` and of `b`. Equal names get equal labels."""
    label_of_name: dict[str, int] = {}

    def label_nodes(tree: CallTree) -> Ints:
        frame_labels = [label_of_name.setdefault(frame.name, len(label_of_name)) for frame in tree.frames]
        return np.array(frame_labels)[tree.frame]

    return label_nodes(a), label_nodes(b)


def find_candidate_pairs(
    a: CallTree, b: CallTree, label_a: Ints, label_b: Ints, alpha: int
) -> tuple[Ints, Ints]:
    """Return the nodes v of `a` and w of `b` that have equal labels and paths within `alpha` edits.

    The first pair is the two roots. Raises TooManyPairsError above `MAX_PAIRS`.
    """
    label_count = int(max(label_a.max(), label_b.max())) + 1
    radix = alpha + 1
    keys, indexed_nodes = _index_by_ancestor(b, label_b, label_count, radix)
    # The pairs of a node of `a` are contiguous in `partner` and `distance`.
    first_pair = np.zeros(len(a), np.int64)
    pair_count = np.zeros(len(a), np.int64)
    pair_count[0] = 1
    partner = np.zeros(1024, np.int64)
    distance = np.zeros(1024, np.int64)
    used_count = 1
    v_by_level = [np.zeros(1, np.int64)]
    for depth, level in enumerate(a.levels[1:], 1):
        # Each pair of one of v's nearest alpha + 1 ancestors is an anchor that an alignment may extend.
        generations = [a.parent[level]]
        while len(generations) < min(radix, depth):
            generations.append(a.parent[generations[-1]])
        ancestor = np.concatenate(generations)
        ancestor_index, anchor = _expand_ranges(first_pair[ancestor], pair_count[ancestor], alpha)
        skipped_in_a = ancestor_index // len(level)
        v = level[ancestor_index % len(level)].astype(np.int64)
        is_within_alpha = distance[anchor] + skipped_in_a <= alpha
        skipped_in_a = skipped_in_a[is_within_alpha]
        v = v[is_within_alpha]
        anchor = anchor[is_within_alpha]

        # Look up the descendants of the anchor's node in `b` that have v's label and are near enough.
        key = (partner[anchor] * label_count + label_a[v]) * radix
        first_hit = np.searchsorted(keys, key)
        hit_count = np.searchsorted(keys, key + radix - distance[anchor]) - first_hit
        query, hit = _expand_ranges(first_hit, hit_count, alpha)
        cost = distance[anchor[query]] + np.maximum(skipped_in_a[query], keys[hit] % radix)

        # Keep the lowest cost of each (v, w).
        pair_key, cost = np.divmod(np.sort((v[query] * len(b) + indexed_nodes[hit]) * radix + cost), radix)
        is_cheapest = np.diff(pair_key, prepend=-1) != 0
        v, w = np.divmod(pair_key[is_cheapest], len(b))
        end = used_count + len(v)
        if end > MAX_PAIRS:
            raise TooManyPairsError(alpha)
        if end > len(partner):
            partner = np.resize(partner, 2 * end)
            distance = np.resize(distance, 2 * end)
        partner[used_count:end] = w
        distance[used_count:end] = cost[is_cheapest]
        offset = np.searchsorted(v, level)
        first_pair[level] = used_count + offset
        pair_count[level] = np.searchsorted(v, level, "right") - offset
        used_count = end
        v_by_level.append(v)
        if not any(map(len, v_by_level[-radix:])):  # every deeper pair of paths exceeds alpha
            break
    return np.concatenate(v_by_level), partner[:used_count]


def _index_by_ancestor(tree: CallTree, label: Ints, label_count: int, radix: int) -> tuple[Array, Array]:
    """Return sorted keys and their nodes, with an entry for each of a node's nearest `radix` ancestors.

    A key is (ancestor * label_count + the node's label) * radix + the number of frames between the two.
    """
    node = ancestor = np.arange(len(tree))
    key_parts = []
    node_parts = []
    for skipped_count in range(radix):
        ancestor = tree.parent[ancestor].astype(np.int64)
        node = node[ancestor >= 0]
        ancestor = ancestor[ancestor >= 0]
        key_parts.append((ancestor * label_count + label[node]) * radix + skipped_count)
        node_parts.append(node)
    keys = np.concatenate(key_parts)
    order = np.argsort(keys)
    return keys[order], np.concatenate(node_parts)[order]


def _expand_ranges(first: Array, count: Array, alpha: int) -> tuple[Array, Array]:
    """Return the range index and the value of every member of the ranges [first, first + count)."""
    member_count = int(count.sum())
    if member_count > MAX_PAIRS // 2:
        raise TooManyPairsError(alpha)
    range_index = np.repeat(np.arange(len(count)), count)
    return range_index, np.arange(member_count) + (first - np.cumsum(count) + count)[range_index]
