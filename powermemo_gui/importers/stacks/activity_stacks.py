"""The call stacks in a `perf script` text that is also a run's activity log."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from powermemo_gui.analysis.wifi.owners import find_neighbours
from powermemo_gui.core.arrays import Ints
from powermemo_gui.core.calltree import CallTree
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.records import Activity
from powermemo_gui.core.stack_records import SAMPLE, SITE, STACK_INDEX, SYMBOL, SiteKind
from powermemo_gui.importers.sniffing import is_perf_script
from powermemo_gui.importers.stacks.perf_script import read_perf_stacks

# Samples of anything else, such as the switches themselves, do not show where CPU time goes.
_CPU_TIME_EVENTS = "cpu-clock", "task-clock", "cycles", "cpu-cycles"


def add_stacks(activity: Activity, path: Path, progress: Progress) -> Activity:
    """Return `activity` with the CPU-time stack samples of `path`, if that is a `perf script` text."""
    if not is_perf_script(path):
        return activity
    stacks = read_perf_stacks(path, None, progress)
    if stacks.event not in _CPU_TIME_EVENTS:
        return activity
    tree = stacks.tree
    tasks = activity.tasks
    first_name_index = len(activity.names)
    # Of the tasks that had a thread id, the first that had not yet ended.
    ended, living = find_neighbours(stacks.tid, stacks.time_ns - 1, tasks["tid"], tasks["exit_ns"])
    row = np.where(living >= 0, living, ended)
    has_task = row >= 0
    leaves, stack = np.unique(stacks.leaf[has_task], return_inverse=True)
    samples = np.rec.fromarrays([stacks.time_ns[has_task], tasks["task"][row[has_task]], stack], dtype=SAMPLE)
    frames = list(enumerate(tree.frames))
    sites = [
        (0, first_name_index + 2 * index, SiteKind.__members__.get(frame.kind.upper(), SiteKind.UNKNOWN))
        for index, frame in frames
    ]
    return replace(
        activity,
        names=(*activity.names, *(text for _, frame in frames for text in (frame.module, frame.name))),
        samples=np.asarray(samples),
        sites=np.array(sites, SITE),
        symbols=np.array(
            [(index, first_name_index + 2 * index + 1) for index, frame in frames if frame.name[:1] != "["],
            SYMBOL,
        ),
        stack_sites=_collect_call_chains(tree, leaves),
        stack_depths=(tree.depth[leaves] - 1).astype(STACK_INDEX),
    )


def _collect_call_chains(tree: CallTree, nodes: Ints) -> Ints:
    """Return the frames from each of `nodes` up to its heading, concatenated."""
    depths = tree.depth[nodes] - 1
    chains = np.empty(depths.sum(), STACK_INDEX)
    offsets = np.cumsum(depths) - depths
    while (is_unfinished := tree.depth[nodes] > 1).any():
        chains[offsets[is_unfinished]] = tree.frame[nodes[is_unfinished]]
        nodes = tree.parent[nodes[is_unfinished]]
        offsets = offsets[is_unfinished] + 1
    return chains
