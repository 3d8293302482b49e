"""The calling-context tree: one node for each distinct path of calls, in arrays."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np

from powermemo_gui.core.arrays import Array, Floats, Ints, sum_by_group
from powermemo_gui.core.errors import InputError

# `program` is the process's own executable, and a `heading` names a process or thread, not a function.
FrameKind = Literal["program", "library", "kernel", "heading", "unknown"]
MAX_DEPTH = 10_000
MAX_NODES = 30_000_000
_FIBONACCI_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Frame(NamedTuple):
    """`module` is the path of the file that holds the function, or empty."""

    name: str
    module: str = ""
    kind: FrameKind = "unknown"


ROOT = Frame("all", "", "heading")


@dataclass(frozen=True, eq=False, repr=False)
class CallTree:
    """Node 0 is the root, whose parent is -1. Parents come before their children, and siblings differ.

    `frame` holds each node's position in `frames`, and `self_weight` what was spent in it and in none
    of its children, in `unit`: "J", "s", "samples", an event's name, or empty if a file does not say.
    `source` is that of the power signal, and `notes` say what a reader must know before trusting it.
    """

    frames: tuple[Frame, ...]
    frame: Ints
    parent: Ints
    self_weight: Floats
    unit: str = "samples"
    source: str | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.parent)

    def __repr__(self) -> str:
        return f"<CallTree: {len(self)} nodes, {self.total[0]:.6g} {self.unit}>"

    def with_weights(self, nodes: Ints, weights: Array | None = None, **changes: Any) -> CallTree:
        """Return a copy with `weights` (default: ones) summed into `nodes`, and `changes` applied to its
        fields.
        """
        self_weight = sum_by_group(nodes, np.ones(len(nodes)) if weights is None else weights, len(self))
        tree = replace(self, self_weight=self_weight, **changes)
        vars(tree).update(depth=self.depth, levels=self.levels)
        return tree

    def with_notes(self, *notes: str) -> CallTree:
        """Return a copy whose notes are `notes`."""
        return self.with_weights(np.arange(len(self)), self.self_weight, notes=notes)

    @cached_property
    def depth(self) -> Ints:
        """Each node's distance from the root."""
        ancestor = np.maximum(self.parent, 0)
        depth = (self.parent >= 0).astype(np.int32)
        while ancestor.any():  # pointer jumping: each iteration doubles the distance to `ancestor`
            depth = depth + depth[ancestor]
            ancestor = ancestor[ancestor]
        return depth

    @cached_property
    def levels(self) -> list[Ints]:
        """The nodes at each depth, so that a pass up or down the tree takes one step a level."""
        order = np.argsort(self.depth.astype(np.uint16), kind="stable")
        return list(np.split(order, np.cumsum(np.bincount(self.depth))[:-1]))

    @cached_property
    def total(self) -> Floats:
        """Each node's inclusive weight: its own plus that of its descendants."""
        return self.sum_subtrees(self.self_weight)

    def sum_subtrees(self, values: Array) -> Floats:
        """Return, for each node, the sum of `values` over its subtree."""
        sums = values.astype(np.float64)
        for level in self.levels[:0:-1]:
            np.add.at(sums, self.parent[level], sums[level])
        return sums

    def mask_subtrees(self, selected: Array) -> Array:
        """Return a mask of the nodes that are in the mask `selected`, or descend from one that is."""
        inside = selected.copy()
        for level in self.levels[1:]:
            inside[level] |= inside[self.parent[level]]
        return inside

    def path(self, node: int) -> list[Frame]:
        """Return the frames from the root (excluded) down to `node`."""
        frames = []
        while node > 0:
            frames.append(self.frames[self.frame[node]])
            node = int(self.parent[node])
        return frames[::-1]

    def find(self, path: Iterable[Frame]) -> int:
        """Return the node at the end of `path`, or the deepest node along it that this tree has."""
        node = 0
        for depth, frame in enumerate(path, 1):
            level = self.levels[depth] if depth < len(self.levels) else self.parent[:0]
            children = level[self.parent[level] == node].tolist()
            matches = [child for child in children if self.frames[self.frame[child]] == frame]
            if not matches:
                break
            node = matches[0]
        return node


def build_call_tree(
    frames: Sequence[Frame],
    stacks: Ints,
    lengths: Ints,
    weights: Array | None = None,
    *,
    leaf_first: bool = False,
    heads: Ints | None = None,
    **fields: Any,
) -> tuple[CallTree, Ints]:
    """Return the tree of many stacks, and the leaf node of each. `fields` are `unit`, `source` and `notes`.

    `stacks` holds positions in `frames`, stack after stack, each from its outermost call (with no root)
    unless `leaf_first`. `heads` may give one more frame to stand above each. A stack weighs one unless
    `weights` says otherwise, and an empty one ends at the root. Equal frames become one, and the tree
    numbers frames and nodes in an order of its own, which does not depend on the order given.
    """
    lengths = lengths.astype(np.int64)
    max_depth = int(lengths.max(initial=0))
    if max_depth > MAX_DEPTH:
        raise InputError(
            f"A stack is {max_depth:,} calls deep; the limit is {MAX_DEPTH:,}. Cut the stacks shorter."
        )
    if lengths.sum() != len(stacks) or lengths.min(initial=0) < 0:
        raise ValueError("The lengths of the stacks do not add up to their frames.")
    index_by_frame = {frame: index for index, frame in enumerate(dict.fromkeys([ROOT, *sorted(set(frames))]))}
    frame_count = len(index_by_frame)
    canonical_index = np.array([index_by_frame[frame] for frame in frames], np.int64)
    # With the longest stacks first, those that reach a depth are a prefix of `order`.
    order = np.argsort((max_depth - lengths).astype(np.uint16), kind="stable")
    stacks_per_depth = len(lengths) - np.cumsum(np.bincount(lengths))[:-1]
    ends = np.cumsum(lengths)[order]
    outermost = ends - 1 if leaf_first else ends - lengths[order]
    step = -1 if leaf_first else 1
    levels = (
        stacks[outermost[:count] + depth * step] for depth, count in enumerate(stacks_per_depth.tolist())
    )
    node = np.zeros(len(lengths), np.int64)
    node_count = 1
    keys: list[Array] = [np.array([-frame_count])]  # parent * frame_count + frame, for each node
    for callees in chain([] if heads is None else [heads[order]], levels):
        unique_keys, inverse = _find_unique(node[: len(callees)] * frame_count + canonical_index[callees])
        node[: len(callees)] = node_count + inverse
        keys.append(unique_keys)
        node_count += len(unique_keys)
        if node_count > MAX_NODES:
            raise InputError(
                f"The stacks hold over {MAX_NODES:,} distinct call paths, which is the limit. "
                "Profile fewer processes, or a shorter time."
            )
    parent, frame = (column.astype(np.int32) for column in np.divmod(np.concatenate(keys), frame_count))
    leaves = np.empty(len(lengths), np.int32)
    leaves[order] = node
    unweighted = CallTree(tuple(index_by_frame), frame, parent, np.zeros(node_count), **fields)
    return unweighted.with_weights(leaves, weights), leaves


def _find_unique(keys: Array) -> tuple[Array, Array]:
    """Return `np.unique` with its inverse. Most keys repeat, so a hash table first picks representatives."""
    bits = len(keys).bit_length() + 1
    indexes = np.arange(len(keys), dtype=np.int32)
    slots = (keys.view(np.uint64) * _FIBONACCI_HASH_MULTIPLIER >> np.uint64(64 - bits)).view(np.int64)
    table = np.empty(1 << bits, np.int32)
    table[slots] = indexes
    representative = table[slots]
    representative = np.where(keys[representative] == keys, representative, indexes)
    candidates = np.flatnonzero(representative == indexes)
    unique_keys, indexes[candidates] = np.unique(keys[candidates], return_inverse=True)
    return unique_keys, indexes[representative]
