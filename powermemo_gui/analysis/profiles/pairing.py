"""Node correspondence between two trees: greedy rounds of EFLASK, with alpha rising from 0.

One pass counts names and ignores energy, so it may pair two different functions for the sake of a rare
interrupt that struck both, although each has a namesake. And of several calls that moved under a new
wrapper, while others stayed, it matches one. Further rounds over the unmatched nodes correct both.
"""

import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from powermemo_gui.analysis.profiles.candidates import TooManyPairsError, assign_shared_labels
from powermemo_gui.analysis.profiles.eflask import match_trees
from powermemo_gui.analysis.profiles.order import compute_preorder
from powermemo_gui.analysis.profiles.reshaping import find_nearest_ancestors, prune_tree
from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.calltree import CallTree
from powermemo_gui.core.progress import Progress

logger = logging.getLogger(__name__)

_EXTRA_ROUNDS = 2


class Pairing(NamedTuple):
    """`partner` maps each node of `a` to one of `b`, or -1. `limited_to` is the node limit, if any."""

    partner: Ints
    limited_to: int | None


class _PairingState:
    """One tree and its partners so far. Only `is_evidence` nodes can show that a caller was renamed."""

    def __init__(self, tree: CallTree, label: Ints, is_evidence: Array) -> None:
        self.tree = tree
        self.label = label
        self.is_evidence = is_evidence
        self.preorder_index, self.subtree_size = compute_preorder(tree)
        self.partner = np.full(len(tree), -1)
        self.partner[0] = 0

    def build_unmatched_tree(self, other: "_PairingState", max_nodes: int) -> tuple[CallTree, Ints]:
        """Return the tree of the `max_nodes` costliest nodes that can still match, and their indices."""
        is_candidate = (self.partner < 0) & np.isin(self.label, other.label[other.partner < 0])
        nodes = np.flatnonzero(is_candidate)
        if len(nodes) > max_nodes:
            is_candidate[nodes[np.argsort(-self.tree.total[nodes], kind="stable")[max_nodes:]]] = False
        return prune_tree(self.tree, is_candidate)

    def build_ancestry_test(self, other: "_PairingState") -> Callable[[Ints, Ints], Array]:
        """Return a predicate: is a node's nearest matched ancestor paired with an ancestor of the other?"""
        ancestor_partner = self.partner[find_nearest_ancestors(self.tree, self.partner >= 0)]
        first = other.preorder_index[ancestor_partner]
        end = other.preorder_index[ancestor_partner] + other.subtree_size[ancestor_partner]
        return lambda nodes, other_nodes: (
            (first[nodes] <= other.preorder_index[other_nodes])
            & (other.preorder_index[other_nodes] < end[nodes])
        )

    def mark_mostly_matched(self, matched: Ints) -> Array:
        """Return a mask of the nodes with at least half their weight in the subtrees of `matched`."""
        is_matched = np.zeros(len(self.tree), bool)
        is_matched[matched] = self.is_evidence[matched]
        return (
            2 * self.tree.sum_subtrees(self.tree.self_weight * self.tree.mask_subtrees(is_matched))
            >= self.tree.total
        )


def pair_nodes(
    a: CallTree, b: CallTree, own_a: Array, own_b: Array, alpha: int, progress: Progress
) -> Pairing:
    """Return the partners of the nodes of `a` in `b`.

    Nodes of different names are partners where their callees, apart from `own_a` and `own_b`, mostly match. A
    round with too many pairs is retried on the costliest quarter of the nodes. Raises TooManyPairsError if
    none remain.
    """
    label_a, label_b = assign_shared_labels(a, b)
    side_a = _PairingState(a, label_a, ~own_a)
    side_b = _PairingState(b, label_b, ~own_b)
    renamed: list[tuple[int, int]] = []
    round_alphas = [*range(alpha + 1), *[alpha] * (_EXTRA_ROUNDS if alpha else 0)]
    max_nodes = node_count = max(len(a), len(b))
    for round_index, round_alpha in enumerate(round_alphas):
        while True:
            progress("Matching", round_index / len(round_alphas))
            try:
                v, w, equal = _run_round(side_a, side_b, round_alpha, max_nodes)
                break
            except TooManyPairsError:
                max_nodes = max_nodes // 4
                if not max_nodes:
                    raise
                logger.info("Too many pairs at alpha %d; retrying with %d nodes", round_alpha, max_nodes)
        side_a.partner[v[equal]] = w[equal]
        side_b.partner[w[equal]] = v[equal]
        if max_nodes < node_count:
            _pair_equal_children(side_a, side_b)
        if not equal.all():
            is_renamed = (
                side_a.mark_mostly_matched(v[equal])[v]
                & side_b.mark_mostly_matched(w[equal])[w]
                & ~(equal | own_a[v] | own_b[w])
            )
            renamed += zip(v[is_renamed].tolist(), w[is_renamed].tolist(), strict=True)
        if round_alpha == alpha and not equal.any():
            break
    for node_a, node_b in renamed:
        if side_a.partner[node_a] < 0 and side_b.partner[node_b] < 0:
            side_a.partner[node_a] = node_b
            side_b.partner[node_b] = node_a
    _pair_equal_children(side_a, side_b)
    return Pairing(side_a.partner, max_nodes if max_nodes < node_count else None)


def _pair_equal_children(side_a: _PairingState, side_b: _PairingState) -> None:
    """Pair unmatched, equally named children of partners. That adds nothing to the edit distance."""
    label_count = int(max(side_a.label.max(), side_b.label.max())) + 1
    keys = side_b.tree.parent.astype(np.int64) * label_count + side_b.label
    order = np.argsort(keys)
    keys = keys[order]
    for level in side_a.tree.levels[1:]:
        v = level[(side_a.partner[level] < 0) & (side_a.partner[side_a.tree.parent[level]] >= 0)]
        child_keys = side_a.partner[side_a.tree.parent[v]] * label_count + side_a.label[v]
        index = np.minimum(np.searchsorted(keys, child_keys), len(keys) - 1)
        is_free = (keys[index] == child_keys) & (side_b.partner[order[index]] < 0)
        w, first = np.unique(order[index[is_free]], return_index=True)
        side_a.partner[v[is_free][first]] = w
        side_b.partner[w] = v[is_free][first]


def _run_round(
    side_a: _PairingState, side_b: _PairingState, alpha: int, max_nodes: int
) -> tuple[Ints, Ints, Array]:
    """Match the unmatched nodes, and return the new pairs' nodes and whether their names are equal."""
    a, in_a = side_a.build_unmatched_tree(side_b, max_nodes)
    b, in_b = side_b.build_unmatched_tree(side_a, max_nodes)
    is_consistent_in_a = side_a.build_ancestry_test(side_b)
    is_consistent_in_b = side_b.build_ancestry_test(side_a)

    def is_free(v: Ints, w: Ints) -> Array:
        return (side_a.partner[v] < 0) & (side_b.partner[w] < 0)

    def is_scored(v: Ints, w: Ints) -> Array:
        v = in_a[v]
        w = in_b[w]
        return is_free(v, w) & (is_consistent_in_a(v, w) | is_consistent_in_b(w, v))

    matching = match_trees(a, b, alpha, is_scored)
    v = in_a[matching.a]
    w = in_b[matching.b]
    is_new = is_free(v, w)
    return v[is_new], w[is_new], matching.equal[is_new]
