"""The task table of a trace, from its thread mentions, task events and process tree."""

import re
from collections.abc import Callable

import numpy as np

from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.records import IDLE_TASK, NO_TASK, TASK, StringTable
from powermemo_gui.importers.ftrace.lifetimes import (
    THREAD_STATE_BY_KIND,
    Lifetimes,
    Mentions,
    ThreadState,
    build_task_records,
    find_parents,
)
from powermemo_gui.importers.ftrace.syntax import COMM_BYTES, UNKNOWN, TraceEventKind
from powermemo_gui.importers.perfetto.events import TaskEvents, select_rows
from powermemo_gui.importers.perfetto.process_tree import TreeEntries
from powermemo_gui.importers.perfetto.segments import ThreadSegments

# What Android's runtime and its thread pools call a main thread.
_GENERIC_NAME = re.compile(r"main|(hw|vnd)?binder:[\d_a-f]+", re.IGNORECASE)


def build_tasks(
    segments: ThreadSegments,
    events: TaskEvents,
    tree: TreeEntries,
    names: StringTable,
    convert_times: Callable[[Ints], Ints],
) -> tuple[Array, Ints, tuple[str, ...]]:
    """Return the task table, the task of each segment, and all the strings of `names`, which it completes.

    `segments` has all mentions, those of the events' actors too. `convert_times` gives their boot times.
    """
    segment, time_ns, name = segments.get_representatives()
    tid = np.r_[events.tid, segments.tid[segment]]
    # A process that slept throughout still leads its threads, and is its children's parent.
    sleeping_tid = np.setdiff1d(tree.tid[tree.ppid != UNKNOWN], tid)
    sleeping_zeros = np.zeros(len(sleeping_tid), np.int64)
    tid = np.r_[tid, sleeping_tid]
    time_ns = np.r_[convert_times(np.r_[events.time_ns, time_ns]), sleeping_zeros]
    name = np.r_[events.name, name, sleeping_zeros + UNKNOWN]
    sign = np.full(len(tid), ThreadState.ALIVE, np.int8)
    sign[: len(events.tid)] = THREAD_STATE_BY_KIND[events.kind]
    rank = np.r_[2 * segments.event_segment + 1, 2 * segment, sleeping_zeros]
    order = np.lexsort((rank, time_ns))
    mention = np.argsort(order)
    mentions = Mentions(tid[order], time_ns[order], sign[order], name[order])
    lives = Lifetimes(mentions)

    event_mention = mention[: len(events.tid)]
    segment_mention = np.full(len(segments.tid), UNKNOWN)
    segment_mention[segment] = mention[len(events.tid) : len(events.tid) + len(segment)]
    task_of_segment = np.r_[lives.task, IDLE_TASK][segment_mention].astype(np.int32)
    if not len(lives.tid):
        return np.empty(0, TASK), task_of_segment, names.take_new_names()

    def find_tasks(thread_id: Ints, boot_ns: Ints) -> Ints:
        last_mention = np.searchsorted(mentions.time_ns, boot_ns, side="right") - 1
        return lives.find_task_by_tid(thread_id, last_mention.clip(min=0))

    is_fork = np.isin(events.kind, (TraceEventKind.FORK, TraceEventKind.FORK_THREAD))
    actor_segment = segments.find_segments(events.actor_tid[is_fork], events.time_ns[is_fork])
    parent, is_thread = find_parents(
        lives, segment_mention[actor_segment], event_mention[is_fork], events.kind[is_fork]
    )
    tree = select_rows(tree, np.argsort(tree.time_ns, kind="stable"))
    entry_task = find_tasks(tree.tid, tree.time_ns)
    tree = select_rows(tree, entry_task != NO_TASK)
    entry_task = entry_task[entry_task != NO_TASK]
    tgid = _get_latest(len(lives.tid), entry_task, tree.tgid)
    tree_parent = _get_latest(len(lives.tid), entry_task, find_tasks(tree.ppid.clip(min=0), tree.time_ns))
    parent = np.where(parent == NO_TASK, tree_parent, parent)
    tasks = build_task_records(
        lives, tgid, _get_latest(len(lives.tid), entry_task, tree.name), parent, is_thread, names
    )

    all_names = names.take_new_names()
    is_process = (tree.ppid != UNKNOWN) & (tree.name != UNKNOWN)
    command = _get_latest(len(lives.tid), entry_task[is_process], tree.name[is_process])
    for task in np.flatnonzero(command != UNKNOWN).tolist():
        if _is_better_name(all_names[command[task]], all_names[tasks["name"][task]]):
            tasks["name"][task] = command[task]
    return tasks, task_of_segment, all_names


def _is_better_name(command: str, kernel_name: str) -> bool:
    """Return whether a process's command completes its kernel name, or replaces a generic one.

    Otherwise the kernel name is better: it is the latest, and names a script and not its interpreter.
    """
    is_truncated = len(kernel_name.encode()) >= COMM_BYTES and kernel_name in command
    return is_truncated or bool(_GENERIC_NAME.fullmatch(kernel_name))


def _get_latest(task_count: int, task: Ints, values: Ints) -> Ints:
    """Return for each task the last of its `values` that is not negative, or -1."""
    latest = np.full(task_count, -1, np.int32)
    latest[task[values >= 0]] = values[values >= 0]
    return latest
