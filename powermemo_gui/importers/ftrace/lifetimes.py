"""Mapping of thread ids, which the kernel reuses, to tasks, which are one thread lifetime each."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.records import IDLE_TASK, NEVER_NS, NO_TASK, TASK, StringTable
from powermemo_gui.importers.ftrace.syntax import UNKNOWN, TraceEventKind

# A dying task can be shown as dead and still run once more. No id is reused this quickly.
_MIN_TID_REUSE_NS = 100_000_000
_ORDER_BITS = 36


class ThreadState(IntEnum):
    """The state that a mention shows a thread in. The three `LEFT` states are in order of finality."""

    ALIVE = 0
    LEFT = 1
    LEFT_MAYBE_DEAD = 2
    LEFT_DEAD = 3
    BORN = 4
    EXITING = 5


_THREAD_STATES = {
    TraceEventKind.SWITCH: ThreadState.LEFT,
    TraceEventKind.SWITCH_MAYBE_DEAD: ThreadState.LEFT_MAYBE_DEAD,
    TraceEventKind.SWITCH_DEAD: ThreadState.LEFT_DEAD,
    TraceEventKind.FORK: ThreadState.BORN,
    TraceEventKind.FORK_THREAD: ThreadState.BORN,
    TraceEventKind.EXIT: ThreadState.EXITING,
}
THREAD_STATE_BY_KIND = np.array(
    [_THREAD_STATES.get(kind, ThreadState.ALIVE) for kind in TraceEventKind], np.int8
)


@dataclass(frozen=True, eq=False)
class Mentions:
    """References to threads, in the log's order. `name` is the thread's name at that time."""

    tid: Ints
    time_ns: Ints
    sign: Ints
    name: Ints


class Lifetimes:
    """Splits mentions into thread lifetimes. `task` holds each mention's task index."""

    def __init__(self, mentions: Mentions) -> None:
        non_idle = np.flatnonzero(mentions.tid > 0)
        # One sort of packed keys is several times quicker than a stable argsort.
        self._keys = np.sort(mentions.tid[non_idle].astype(np.int64) << _ORDER_BITS | non_idle)
        order = self._keys & ((1 << _ORDER_BITS) - 1)
        tid = mentions.tid[order]
        sign = mentions.sign[order]
        name = mentions.name[order]
        starts = np.diff(tid, prepend=0) != 0
        after_exit = np.flatnonzero(sign[:-1] == ThreadState.EXITING) + 1
        sign[after_exit] += np.isin(sign[after_exit], (ThreadState.LEFT, ThreadState.LEFT_MAYBE_DEAD))
        starts[1:] |= (sign[1:] == ThreadState.BORN) & (
            sign[:-1] != ThreadState.BORN
        )  # two events report each fork

        deaths = np.flatnonzero(
            (sign[:-1] == ThreadState.LEFT_MAYBE_DEAD) | (sign[:-1] == ThreadState.LEFT_DEAD)
        )
        name_at_death = name[deaths]
        if (name_at_death == UNKNOWN).any():  # a compact switch does not name the outgoing thread
            named = np.flatnonzero(starts | (name != UNKNOWN))
            name_at_death = name[named[np.searchsorted(named, deaths, side="right") - 1]]
        renamed = (name[deaths + 1] != name_at_death) & (name[deaths + 1] != UNKNOWN)
        is_late = mentions.time_ns[order[deaths + 1]] - mentions.time_ns[order[deaths]] > _MIN_TID_REUSE_NS
        starts[deaths + 1] |= renamed | is_late & (sign[deaths] == ThreadState.LEFT_DEAD)

        self._sorted_task = np.cumsum(starts, dtype=np.int32) - 1
        self.task = np.full(len(mentions.tid), IDLE_TASK, np.int32)
        self.task[order] = self._sorted_task
        first_indexes = np.flatnonzero(starts)
        last_indexes = np.r_[first_indexes[1:], len(tid)][: len(first_indexes)] - 1
        self.tid = tid[first_indexes]
        self.first_mention = order[first_indexes]
        self.name = self.get_latest_values(mentions.name)
        ended = np.isin(
            sign[last_indexes], (ThreadState.LEFT_MAYBE_DEAD, ThreadState.LEFT_DEAD, ThreadState.EXITING)
        )
        self.exit_ns = np.where(ended, mentions.time_ns[order[last_indexes]], NEVER_NS)

    def get_latest_values(self, values: Ints) -> Ints:
        """Return, for each task, the last known one of `values`, which has an entry for each mention."""
        latest = np.full(len(self.tid) + 1, UNKNOWN, np.int32)  # the spare entry takes the idle task's
        known = np.flatnonzero(values != UNKNOWN)
        latest[self.task[known]] = values[known]
        return latest[:-1]

    def find_task_by_tid(self, tid: Ints, mention: Ints) -> Ints:
        """Return the task that had each `tid` at `mention`, else the first that ever had it, else NO_TASK."""
        task = np.full(len(tid), NO_TASK, np.int32)
        following = np.searchsorted(self._keys, tid.astype(np.int64) << _ORDER_BITS | mention, side="right")
        for position in (following.clip(max=len(self._keys) - 1), (following - 1).clip(min=0)):
            task = np.where(self._keys[position] >> _ORDER_BITS == tid, self._sorted_task[position], task)
        return task


def find_parents(
    lifetimes: Lifetimes, parent_mention: Ints, child_mention: Ints, kind: Ints
) -> tuple[Ints, Array]:
    """Return each task's parent task, and whether it was cloned as a thread, given the fork events."""
    parent = np.full(len(lifetimes.tid) + 1, NO_TASK)  # the spare entry takes the idle task's
    is_thread = np.zeros(len(lifetimes.tid) + 1, bool)
    child = lifetimes.task[child_mention]
    parent[child] = lifetimes.task[parent_mention]
    is_thread[child[kind == TraceEventKind.FORK_THREAD]] = True
    return parent[:-1], is_thread[:-1]


def build_task_records(
    lifetimes: Lifetimes, tgid: Ints, shown_name: Ints, parent: Ints, is_thread: Array, names: StringTable
) -> Array:
    """Return one `TASK` row for each task. `tgid` and `shown_name` come from the log's line heads."""
    tasks = np.zeros(len(lifetimes.tid), TASK)
    tasks["tid"] = lifetimes.tid
    tasks["parent"] = parent
    tasks["exit_ns"] = lifetimes.exit_ns
    tasks["name"] = np.where(lifetimes.name != UNKNOWN, lifetimes.name, shown_name)
    for task in np.flatnonzero(tasks["name"] == UNKNOWN):
        tasks["name"][task] = names.intern(f"thread {lifetimes.tid[task]}")

    process = np.arange(len(tasks))
    members = np.flatnonzero((tgid > 0) & (tgid != lifetimes.tid))
    leader = lifetimes.find_task_by_tid(tgid[members], lifetimes.first_mention[members])
    # A leader that never appears in the log still gets a row, named after one of its threads.
    absent_tgid, example, absent_index = np.unique(
        tgid[members][leader == NO_TASK], return_index=True, return_inverse=True
    )
    absent = tasks[members[leader == NO_TASK][example]]
    absent["tid"] = absent_tgid
    absent["parent"] = NO_TASK
    absent["exit_ns"] = NEVER_NS
    leader[leader == NO_TASK] = len(tasks) + absent_index
    process[members] = leader
    cloned = np.flatnonzero(is_thread & (tgid <= 0) & (parent != NO_TASK))
    for task in cloned[np.argsort(lifetimes.first_mention[cloned])]:
        process[task] = process[parent[task]]

    tasks = np.concatenate([tasks, absent])
    tasks["task"] = np.arange(len(tasks))
    tasks["process"] = np.r_[process, np.arange(len(process), len(tasks))]
    return tasks
