"""Separates a program's own frames from the framework's, and merges them so that renames do not matter."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from powermemo_gui.analysis.profiles.assignment import argmax_by_group
from powermemo_gui.core.arrays import Array, Ints, sum_by_group
from powermemo_gui.core.calltree import ROOT, CallTree, Frame

OWN_CODE = Frame("[own code]", kind="program")
_OWN_CODE_INDEX = 1


class CollapsedTree(NamedTuple):
    """A `tree` in which calls among own functions are merged. Arrays have one entry per node.

    An `is_own_code` node stands for a connected set of own functions, and has an `is_own_leaf` child for the
    self weight of each. An `is_framework_entry` node is a framework function that own code calls. A node
    stands for `path_count` nodes of the original tree, of which `origin` is the costliest.
    """

    tree: CallTree
    is_own_code: Array
    is_own_leaf: Array
    is_framework_entry: Array
    origin: Ints
    path_count: Ints


def matches_pattern(frame: Frame, pattern: str) -> bool:
    """Match by function or file name. `libc` matches `libc.so.6` but not `libcrypto.so`; `libc*` both."""
    names = (frame.name, frame.module, PurePosixPath(frame.module).name if frame.module else "")
    whole_word = re.escape(pattern) + ("(?![A-Za-z])" if pattern[-1:].isalnum() else "")
    return frame.kind != "heading" and any(
        name and (fnmatchcase(name, pattern) or re.match(whole_word, name)) for name in names
    )


def mark_own_frames(tree: CallTree, framework: Sequence[str], own: Sequence[str]) -> Array:
    """Return a mask of the frames that are the program's own.

    These are the executable's, or with `framework` patterns all but their matches and the kernel's. Frames
    that match an `own` pattern always are.
    """

    def is_own(frame: Frame) -> bool:
        if any(matches_pattern(frame, pattern) for pattern in own):
            return True
        if not framework or frame.kind in ("kernel", "heading"):
            return frame.kind == "program"
        return not any(matches_pattern(frame, pattern) for pattern in framework)

    return np.array([is_own(frame) for frame in tree.frames])


def mark_unsymbolized_nodes(tree: CallTree) -> Array:
    """Return a mask of the nodes with no symbol, named like `[unknown]` or `[libm.so.6]`."""
    return np.array([frame.name.startswith("[") and frame.kind != "heading" for frame in tree.frames])[
        tree.frame
    ]


def collapse_tree(tree: CallTree, is_own_frame: Array) -> CollapsedTree:
    """Merge equally named siblings, and calls among own functions.

    If there is own code, calls among equally named unsymbolized functions are merged too.
    """
    frames, frame_index = _merge_frames_by_name(tree, is_own_frame)
    is_own = is_own_frame[tree.frame]
    label = np.where(is_own, _OWN_CODE_INDEX, frame_index[tree.frame])
    is_mergeable = is_own | (mark_unsymbolized_nodes(tree) & is_own.any())
    joins_parent = is_mergeable & (label == label[tree.parent])
    # A node's key is its parent and its frame. Merging shortens paths unevenly, so keys recur across levels.
    node_of_key = {-len(frames): 0}

    def intern_nodes(parents: Ints, labels: Ints) -> list[int]:
        keys = parents * len(frames) + labels
        return [node_of_key.setdefault(key, len(node_of_key)) for key in keys.tolist()]

    image = np.zeros(len(tree), np.int64)  # each node's index in the merged tree
    for level in tree.levels[1:]:
        image[level] = image[tree.parent[level]]
        distinct = level[~joins_parent[level]]
        image[distinct] = intern_nodes(image[distinct], label[distinct])
    weighted_own = np.flatnonzero(is_own & (tree.self_weight != 0))
    weight_target = image.copy()
    weight_target[weighted_own] = intern_nodes(image[weighted_own], frame_index[tree.frame[weighted_own]])

    parent, frame = np.divmod(np.fromiter(node_of_key, np.int64), len(frames))
    self_weight = sum_by_group(weight_target, tree.self_weight, len(parent))
    merged = CallTree(tuple(frames), frame, parent, self_weight, tree.unit, tree.source)
    is_own_code = frame == _OWN_CODE_INDEX
    is_own_leaf = np.zeros(len(parent), bool)
    is_own_leaf[weight_target[weighted_own]] = True
    is_framework_entry = is_own_code[parent] & ~is_own_leaf & (parent >= 0)

    entries = np.flatnonzero(~joins_parent)
    origins = np.r_[entries, weighted_own]
    images = np.r_[image[entries], weight_target[weighted_own]]
    origin = origins[argmax_by_group(images, np.r_[tree.total[entries], tree.self_weight[weighted_own]])]
    return CollapsedTree(merged, is_own_code, is_own_leaf, is_framework_entry, origin, np.bincount(images))


def _merge_frames_by_name(tree: CallTree, is_own_frame: Array) -> tuple[list[Frame], Ints]:
    """Return one frame for each name and ownership, and the index there of each of `tree.frames`."""
    frames = [ROOT, OWN_CODE]
    index_of: dict[tuple[str, bool], int] = {}
    indices = []
    for frame, is_own in zip(tree.frames, is_own_frame.tolist(), strict=True):
        index = index_of.setdefault((frame.name, is_own), len(frames))
        if index == len(frames):
            frames.append(frame._replace(kind="program") if is_own else frame)
        indices.append(index)
    return frames, np.array(indices)
