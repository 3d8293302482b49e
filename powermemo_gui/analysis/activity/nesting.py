"""Pairs begin and end markers into calls, and arranges the calls into call paths."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.records import END_OF_BLOCK

MAX_DEPTH = 1000
# The index of no call or no path.
NO_INDEX = -1


class NestingTooDeepError(Exception):
    """Blocks nest deeper than `MAX_DEPTH`, which means that end markers are missing."""


@dataclass(frozen=True, eq=False)
class CallPaths:
    """One entry for each distinct stack of open blocks in a task, sorted by depth, which starts at 1."""

    task: Ints
    name: Ints
    parent: Ints
    depth: Ints

    def mark_outermost(self) -> Array:
        """Return True for each path whose block is not open in an ancestor, so that recursion counts once."""
        is_outermost = np.ones(len(self.name), bool)
        paths = np.arange(len(self.name))
        ancestors = self.parent
        while (has_ancestor := ancestors != NO_INDEX).any():
            paths = paths[has_ancestor]
            ancestors = ancestors[has_ancestor]
            is_outermost[paths[self.name[ancestors] == self.name[paths]]] = False
            ancestors = self.parent[ancestors]
        return is_outermost

    def sum_subtrees(self, values: Floats) -> Floats:
        """Return each path's entry of `values` plus those of all its descendants."""
        totals = values.copy()
        depth_starts = np.searchsorted(self.depth, np.arange(2, self.depth.max(initial=1) + 2))
        for start, stop in reversed(list(pairwise(depth_starts))):
            np.add.at(totals, self.parent[start:stop], totals[start:stop])
        return totals


@dataclass(frozen=True, eq=False)
class MarkedCalls:
    """One entry for each begin marker."""

    path: Ints
    # The enclosing call, or `NO_INDEX`.
    parent: Ints
    start_s: Floats
    end_s: Floats
    # True if the call has no end marker. It then ends with its task or with the log.
    is_open: Array


@dataclass(frozen=True, eq=False)
class Nesting:
    """The paths and calls, and every change of path in time order: `task` is on `path` from `time_s` on."""

    paths: CallPaths
    calls: MarkedCalls
    time_s: Floats
    task: Ints
    path: Ints


def pair_markers(time_s: Floats, task: Ints, name: Ints, task_end_s: Floats) -> Nesting:
    """Pair each thread's markers. `name` is `END_OF_BLOCK` for an end; one with no begin is dropped.

    Raises NestingTooDeepError beyond `MAX_DEPTH`.
    """
    order = np.lexsort((time_s, task))
    depth_after = _compute_depths(task[order], name[order] != END_OF_BLOCK)
    starts_task = np.diff(task[order], prepend=-1) != 0
    depth_before = np.where(starts_task, 0, np.roll(depth_after, 1))
    changes_depth = depth_after != depth_before
    order = order[changes_depth]
    # The depth of the block that each marker begins or ends.
    depth = np.maximum(depth_after, depth_before)[changes_depth]
    if depth.max(initial=0) > MAX_DEPTH:
        raise NestingTooDeepError(f"Blocks nest {depth.max()} deep, and the limit is {MAX_DEPTH}.")
    time_s = time_s[order]
    task = task[order]
    name = name[order]
    marker_count = len(order)

    # Within one task and depth, begins and ends alternate.
    by_depth = np.argsort(depth, kind="stable")
    is_begin = name[by_depth] != END_OF_BLOCK
    begins = by_depth[is_begin]
    successors = np.roll(by_depth, -1)[is_begin]
    is_closed = name[successors] == END_OF_BLOCK
    # A call's parent is the latest earlier begin one level up.
    sort_keys = depth[begins] * marker_count + begins
    parent = np.where(depth[begins] > 1, np.searchsorted(sort_keys, sort_keys - marker_count) - 1, NO_INDEX)
    path_of_call, paths = _assign_paths(task[begins], name[begins], parent, depth[begins])

    start_s = time_s[begins]
    end_s = np.where(is_closed, time_s[successors], np.maximum(task_end_s[task[begins]], start_s))
    calls = MarkedCalls(path_of_call, parent, start_s, end_s, ~is_closed)

    path_after = np.empty(marker_count, np.int64)
    path_after[begins] = path_of_call
    path_after[successors[is_closed]] = paths.parent[path_of_call[is_closed]]
    by_time = np.argsort(time_s, kind="stable")
    return Nesting(paths, calls, time_s[by_time], task[by_time], path_after[by_time])


def infer_lost_end_markers(nesting: Nesting, lost_s: Floats) -> tuple[Floats, Ints]:
    """Return the time and task of each end marker that must have been lost in one of the spans `lost_s`.

    The evidence is a thread with a call that never ends, in which a block appears to recurse after a loss,
    directly or through other blocks. The outer call ends, and so do those inside it that began before then.
    """
    calls = nesting.calls
    task = nesting.paths.task[calls.path]
    suspects = np.flatnonzero(np.isin(task, task[calls.is_open]))
    suspects = suspects[np.argsort(calls.start_s[suspects], kind="stable")]
    namesakes = _find_enclosing_namesakes(calls.parent, nesting.paths.name[calls.path], suspects)
    is_recursive = namesakes != NO_INDEX
    outer_calls, first_recursion = np.unique(namesakes[is_recursive], return_index=True)
    inner_calls = suspects[is_recursive][first_recursion]
    recursion_s = calls.start_s[inner_calls]
    next_loss = lost_s[:, 1].searchsorted(calls.start_s[outer_calls], "right")
    loss_start_s, loss_end_s = np.r_[lost_s, [(np.inf, np.inf)]][next_loss].T
    is_pending = np.maximum(loss_start_s, calls.start_s[outer_calls]) < recursion_s
    outer_end_s = np.minimum(loss_end_s, recursion_s)

    # Walk up from each inner call to its outer one.
    end_s = np.full(len(task), np.inf)
    ancestors = calls.parent[inner_calls]
    while is_pending.any():
        has_ended = is_pending & (calls.start_s[ancestors] < outer_end_s)
        np.minimum.at(end_s, ancestors[has_ended], outer_end_s[has_ended])
        is_pending &= ancestors != outer_calls
        ancestors = calls.parent[ancestors]
    ended_calls = np.flatnonzero(np.isfinite(end_s))
    return end_s[ended_calls], task[ended_calls]


def _find_enclosing_namesakes(parent: Ints, name: Ints, calls: Ints) -> Ints:
    """Return the nearest enclosing call with the same name for each of `calls`, or `NO_INDEX`."""
    namesakes = parent[calls]
    pending = np.arange(len(calls))
    while len(pending):
        ancestors = namesakes[pending]
        pending = pending[(ancestors != NO_INDEX) & (name[ancestors] != name[calls[pending]])]
        namesakes[pending] = parent[namesakes[pending]]
    return namesakes


def _compute_depths(task: Ints, is_begin: Array) -> Ints:
    """Return the depth after each marker: a ±1 walk, reflected at zero, that restarts with each task."""
    steps = np.where(is_begin, 1, -1)
    # Each task starts far below every earlier one, so one running minimum serves them all.
    task_offsets = np.cumsum(np.diff(task, prepend=-1) != 0) * (2 * len(task) + 2)
    walk = np.cumsum(steps) - task_offsets
    return walk - np.minimum.accumulate(np.minimum(walk, walk - steps))


def _assign_paths(task: Ints, name: Ints, parent: Ints, depth: Ints) -> tuple[Ints, CallPaths]:
    """Return each call's path, and the paths. The calls must be sorted by `depth`."""
    path_of_call = np.empty(len(task), np.int64)
    first_calls = [np.empty(0, np.int64)]
    path_count = 0
    name_count = int(name.max(initial=0)) + 1
    depth_starts = np.searchsorted(depth, np.arange(1, depth.max(initial=0) + 2))
    for start, stop in pairwise(depth_starts):
        # A path is identified by its name and its parent path, or at depth 1 by its name and its task.
        scope = path_of_call[parent[start:stop]] if start else task[start:stop].astype(np.int64)
        keys = scope * name_count + name[start:stop]
        _, first_indices, path_indices = np.unique(keys, return_index=True, return_inverse=True)
        path_of_call[start:stop] = path_count + path_indices
        path_count += len(first_indices)
        first_calls.append(start + first_indices)
    call = np.concatenate(first_calls)
    parent_path = np.where(parent[call] == NO_INDEX, NO_INDEX, path_of_call[parent[call]])
    return path_of_call, CallPaths(task[call], name[call], parent_path, depth[call])
