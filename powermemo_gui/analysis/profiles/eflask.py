"""EFLASK (Jindal and Hu, OSDI 2018): tree matching that maximizes equal names along similar call paths.

It is the dynamic program for a maximum-weight common embedded subtree of two unordered trees, in a band.
Let rho(v, w) be the Levenshtein distance between the call paths of v in `a` and w in `b`. Then mu(v, w) is 0
where rho exceeds alpha, and otherwise

    mu(v, w) = max(mu(v, any child of w),
                   mu(any child of v, w),
                   [name(v) = name(w)] + maximum-weight bipartite matching of their children under mu)

Both recurrences refer only to pairs whose depth(v) + depth(w) differs by one or two, so each pass is
vectorized over one antidiagonal: all pairs with the same sum of depths.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from powermemo_gui.analysis.profiles import candidates
from powermemo_gui.analysis.profiles.assignment import argmax_by_group, solve_assignments
from powermemo_gui.analysis.profiles.candidates import (
    TooManyPairsError,
    assign_shared_labels,
    find_candidate_pairs,
)
from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.calltree import CallTree
from powermemo_gui.core.errors import InputError

MAX_ALPHA = 10
_INFINITE_DISTANCE = 100
_EMPTY = np.zeros(0, np.int64)


class Matching(NamedTuple):
    """The nodes `a` map to the nodes `b`. Pairs that are not `equal` in name only connect others."""

    a: Ints
    b: Ints
    equal: Array

    @property
    def mu(self) -> int:
        return int(self.equal.sum())


@dataclass
class _Antidiagonal:
    """The pairs (`v`, `w`) with one sum of depths. Arrays have one entry per pair, except `paired`.

    `parent_in_a` indexes (parent of v, w) and `parent_in_b` indexes (v, parent of w) in the previous
    antidiagonal. `parent_in_both` indexes the pair of both parents in the one before that. Each is -1 where
    there is none, so arrays that they index end in a sentinel.

    `is_scored` marks the pairs that add 1 to mu. `paired` lists those that their parents' bipartite matching
    selects. `skip_target` is the pair in the next antidiagonal that gives mu, or -1 where v maps to w.
    """

    v: Ints
    w: Ints
    is_scored: Array
    parent_in_a: Ints = field(default_factory=_EMPTY.copy)
    parent_in_b: Ints = field(default_factory=_EMPTY.copy)
    parent_in_both: Ints = field(default_factory=_EMPTY.copy)
    rho: Ints = field(default_factory=_EMPTY.copy)
    paired: Ints = field(default_factory=_EMPTY.copy)
    skip_target: Ints = field(default_factory=_EMPTY.copy)


def check_alpha(alpha: int) -> None:
    """Raise InputError unless `alpha` is an integer within the limits."""
    if not isinstance(alpha, int | np.integer) or not 0 <= alpha <= MAX_ALPHA:
        raise InputError(f"Alpha cannot be {alpha}. Choose a whole number from 0 to {MAX_ALPHA}.")


def match_trees(
    a: CallTree, b: CallTree, alpha: int, counts: Callable[[Ints, Ints], Array] | None = None
) -> Matching:
    """Return the matching of `a` and `b` that maximizes mu. The roots count as equal.

    `counts(v, w)` may return a mask of the other equally named pairs that score. Ties go to the lowest edit
    distance, and then to the largest shared weight. Raises InputError for an invalid `alpha`, and
    TooManyPairsError.
    """
    check_alpha(alpha)
    label_a, label_b = assign_shared_labels(a, b)
    label_a[0] = label_b[0] = max(label_a.max(), label_b.max()) + 1
    v, w = find_candidate_pairs(a, b, label_a, label_b, alpha)
    if counts:
        is_scored = counts(v, w) | (v == 0)
        v = v[is_scored]
        w = w[is_scored]
    levels = _build_antidiagonals(a, b, v, w, alpha)
    _compute_edit_distances(levels, label_a, label_b)
    _compute_scores(levels, a, b, alpha)
    return _trace_back(levels)


def _build_antidiagonals(a: CallTree, b: CallTree, v: Ints, w: Ints, alpha: int) -> list[_Antidiagonal]:
    """Return the pairs (`v`, `w`) and their predecessors up to the roots. Every other pair has mu = 0."""
    depth_sum = a.depth[v] + b.depth[w]
    sorted_keys = (v << 32 | w)[np.argsort(depth_sum, kind="stable")]
    scored_keys_by_level = np.split(sorted_keys, np.cumsum(np.bincount(depth_sum))[:-1])
    levels: list[_Antidiagonal] = []
    # The keys of the parents that the deeper antidiagonals refer to, or -1.
    keys_via_a = keys_via_b = keys_via_both = next_keys_via_both = _EMPTY
    pair_count = 0
    for scored_keys in reversed(scored_keys_by_level):
        requested = (scored_keys, keys_via_a, keys_via_b, keys_via_both)
        # The antidiagonal under construction needs twice its final memory.
        if pair_count + 2 * sum(map(len, requested)) > candidates.MAX_PAIRS:
            raise TooManyPairsError(alpha)
        keys, inverse = np.unique(np.concatenate([[-1], *requested]), return_inverse=True)
        pair_count += len(keys)
        indices = inverse.astype(np.int32) - 1
        bounds = pairwise(accumulate(map(len, requested), initial=1))
        scored, via_a, via_b, via_both = (indices[start:end] for start, end in bounds)
        v = keys[1:] >> 32
        w = keys[1:] & 0xFFFFFFFF
        level = _Antidiagonal(v.astype(np.int32), w.astype(np.int32), np.zeros(len(v), bool))
        level.is_scored[scored] = True
        if levels:
            levels[-1].parent_in_a = via_a
            levels[-1].parent_in_b = via_b
        if len(levels) > 1:
            levels[-2].parent_in_both = via_both
        levels.append(level)

        parent_v = a.parent[v].astype(np.int64)
        parent_w = b.parent[w].astype(np.int64)
        # Ukkonen's band: the edit distance is at least the difference in length.
        is_in_band = np.abs(a.depth[v] - b.depth[w]) <= alpha
        keys_via_a = np.where(is_in_band & (v > 0), parent_v << 32 | w, -1)
        keys_via_b = np.where(is_in_band & (w > 0), v << 32 | parent_w, -1)
        keys_via_both = next_keys_via_both
        next_keys_via_both = np.where(is_in_band & (v > 0) & (w > 0), parent_v << 32 | parent_w, -1)
    for level in levels[-2:]:
        level.parent_in_both = np.full(len(level.v), -1)
    return levels[::-1]


def _compute_edit_distances(levels: list[_Antidiagonal], label_a: Ints, label_b: Ints) -> None:
    """Set each antidiagonal's `rho` by the Wagner-Fischer recurrence."""
    levels[0].rho = np.zeros(1, np.int8)
    second_previous_rho = np.array([_INFINITE_DISTANCE], np.int8)
    previous_rho = np.array([0, _INFINITE_DISTANCE], np.int8)
    for level in levels[1:]:
        indel_cost = np.minimum(previous_rho[level.parent_in_a], previous_rho[level.parent_in_b]) + 1
        substitution_cost = second_previous_rho[level.parent_in_both] + (label_a[level.v] != label_b[level.w])
        level.rho = np.minimum(np.minimum(indel_cost, substitution_cost), _INFINITE_DISTANCE)
        second_previous_rho = previous_rho
        previous_rho = np.append(level.rho, np.int8(_INFINITE_DISTANCE))


def _compute_scores(levels: list[_Antidiagonal], a: CallTree, b: CallTree, alpha: int) -> None:
    """Evaluate mu from the leaves up, and record the decisions in `paired` and `skip_target`.

    A score is a fixed-point integer: mu in units of `match_unit`, with the tie-breakers in the lower digits.
    The total stays near 2**50, so it is exact in the float64 that scipy's solver uses.
    """
    max_match_count = min(len(a), len(b))
    match_unit = 2**50 // max_match_count
    edit_unit = match_unit // ((alpha + 1) * max_match_count + 1)
    share_a, share_b = (np.abs(tree.self_weight) / (np.abs(tree.self_weight).sum() or 1) for tree in (a, b))
    # By antidiagonal: the weight of the bipartite matching of each pair's children.
    children_scores: dict[int, Ints] = {len(levels) - 1: _EMPTY, len(levels) - 2: _EMPTY}
    skip_score: Ints = np.zeros(len(levels[-1].v), np.int64)
    levels[-1].skip_target = np.full(len(skip_score), -1, np.int32)
    for depth_sum, level in reversed(list(enumerate(levels))):
        tie_breaker = alpha - level.rho.astype(np.int64) + np.minimum(share_a[level.v], share_b[level.w])
        map_score = np.where(level.is_scored, match_unit + (edit_unit * tie_breaker).astype(np.int64), 0)
        children_score = children_scores.pop(depth_sum)
        if len(children_score):
            map_score += children_score
        level.skip_target[map_score >= skip_score] = -1
        mu = np.where(level.rho <= alpha, np.maximum(map_score, skip_score), 0)
        if not depth_sum:
            break
        skip_score = _choose_skips(level, mu, levels[depth_sum - 1])
        if depth_sum > 1:
            children_scores[depth_sum - 2] = _match_children(level, mu, levels[depth_sum - 2])


def _choose_skips(level: _Antidiagonal, mu: Ints, previous: _Antidiagonal) -> Ints:
    """Set `previous.skip_target` to each pair's best successor in `level`, and return that one's `mu`."""
    nonzero = np.flatnonzero(mu)
    predecessor = np.concatenate([level.parent_in_a[nonzero], level.parent_in_b[nonzero]])
    successor = np.concatenate([nonzero, nonzero])[predecessor >= 0]
    predecessor = predecessor[predecessor >= 0]
    best = argmax_by_group(predecessor, mu[successor])
    previous.skip_target = np.full(len(previous.v), -1, np.int32)
    previous.skip_target[predecessor[best]] = successor[best]
    skip_score = np.zeros(len(previous.v), np.int64)
    skip_score[predecessor[best]] = mu[successor[best]]
    return skip_score


def _match_children(level: _Antidiagonal, mu: Ints, parents: _Antidiagonal) -> Ints:
    """Set `level.paired`, and return the weight of the children's matching for each pair of `parents`."""
    edges = np.flatnonzero((mu != 0) & (level.parent_in_both >= 0))
    # (v, parent of w) identifies the row v within one assignment problem, and (parent of v, w) the column w.
    is_selected = solve_assignments(
        level.parent_in_both[edges], level.parent_in_b[edges], level.parent_in_a[edges], mu[edges]
    )
    level.paired = edges[is_selected]
    children_score = np.zeros(len(parents.v), np.int64)
    np.add.at(children_score, level.parent_in_both[level.paired], mu[level.paired])
    return children_score


def _trace_back(levels: list[_Antidiagonal]) -> Matching:
    """Follow the recorded decisions down from the roots, and return the pairs that map."""
    mapped: list[Array] = []
    skip_targets: Ints = np.zeros(1, np.int64)
    for depth_sum, level in enumerate(levels):
        is_reached = np.zeros(len(level.v), bool)
        is_reached[skip_targets] = True
        if depth_sum > 1:
            is_reached[level.paired[mapped[-2][level.parent_in_both[level.paired]]]] = True
        mapped.append(is_reached & (level.skip_target < 0))
        skip_targets = level.skip_target[is_reached & (level.skip_target >= 0)]
    parts = [
        (level.v[is_mapped], level.w[is_mapped], level.is_scored[is_mapped])
        for level, is_mapped in zip(levels, mapped, strict=True)
    ]
    return Matching(*map(np.concatenate, zip(*parts, strict=True)))
