"""Maps thread ids, which the kernel reuses, to tasks, each of which is one thread's lifetime."""

import re
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.records import IDLE_TASK, NEVER_NS, NO_TASK, TASK, StringTable
from powermemo_gui.target.protocol.slots import TID_MASK, RecordKind

# `_task_by_tid` stores task + 2, so that its untouched zero pages mean "never seen".
_UNSEEN = -2
# /proc adds a worker's latest job to its name.
_KWORKER_NAME = re.compile(r"^(kworker/(?!R-)[^-+]+)[-+].*")
_get_row = attrgetter(*TASK.names or ())


@dataclass(slots=True)
class _Task:
    task: int
    tid: int
    process: int
    parent: int
    name: int
    exit_ns: int = NEVER_NS


class TaskTracker:
    """For each batch, call `add_event` in time order, then `resolve_tids`, then `finish_batch`."""

    def __init__(self, names: StringTable) -> None:
        self._names = names
        self._tasks: list[_Task] = []
        self._task_by_tid = np.zeros(TID_MASK + 1, np.int32)
        self._task_by_tid[0] = IDLE_TASK - _UNSEEN
        self._changed_tasks: set[int] = set()
        # The ids that were reused in this batch: tid, time_ns and the previous task.
        self._reuses: list[tuple[int, int, int]] = []

    def add_event(self, time_ns: int, kind: int, tid: int, arg: int, text: bytes) -> None:
        arg &= TID_MASK
        if not tid:
            return
        if kind in (RecordKind.FORK, RecordKind.THREAD):
            parent = self._tasks[self.get_or_create_task(arg)] if arg else None
            task = self._create_task(tid, time_ns, parent.name if parent else None)
            if parent:
                task.parent = parent.task
                task.process = parent.process if kind == RecordKind.THREAD else task.task
            return
        task = self._tasks[
            self.get_or_create_task(tid, None if kind == RecordKind.EXIT else self._intern_name(text))
        ]
        if kind == RecordKind.EXIT:
            task.exit_ns = time_ns
        elif kind == RecordKind.FOUND and task.exit_ns != NEVER_NS and task.name != self._intern_name(text):
            task = self._create_task(tid, time_ns, self._intern_name(text))  # its fork record was lost
        else:
            task.name = self._intern_name(text)
        if kind == RecordKind.EXEC:  # a thread that calls exec takes over from its dead leader
            task.exit_ns = NEVER_NS
        if arg and self._tasks[task.process].tid != arg:
            task.process = self.get_or_create_task(arg, task.name)
        self._changed_tasks.add(task.task)

    def find_task(self, tid: int) -> int:
        """The task that has `tid` now, or a negative number."""
        return int(self._task_by_tid[tid]) + _UNSEEN

    def get_or_create_task(self, tid: int, name: int | None = None) -> int:
        """Like `find_task`, but create a task for a thread that the log has not introduced."""
        task = self.find_task(tid)
        return self._create_task(tid, 0, name).task if task == _UNSEEN else task

    def resolve_tids(self, tid: Ints, time_ns: Ints) -> Ints:
        """The task that had each `tid` at each time of this batch."""
        entries = self._task_by_tid.take(tid)
        if not entries.all():
            for unseen in np.unique(tid[entries == 0]).tolist():
                self.get_or_create_task(unseen)
            entries = self._task_by_tid.take(tid)
        task = entries + _UNSEEN
        if self._reuses:
            reused_tids, reuse_ns, previous_task = np.array(self._reuses).T
            rows = np.flatnonzero(np.isin(tid, reused_tids))
            # Keys order reuses by id and then time, so a search finds the next one of the same id.
            order = np.argsort(reused_tids, kind="stable")
            width = len(reused_tids) + 1
            search_keys = tid[rows].astype(np.int64) * width + np.searchsorted(
                reuse_ns, time_ns[rows], side="right"
            )
            next_reuse = order[
                np.searchsorted(reused_tids[order] * width + order, search_keys).clip(
                    max=len(reused_tids) - 1
                )
            ]
            is_before_reuse = (reused_tids[next_reuse] == tid[rows]) & (reuse_ns[next_reuse] > time_ns[rows])
            task[rows[is_before_reuse]] = previous_task[next_reuse[is_before_reuse]]
        return task

    def finish_batch(self) -> Array:
        """The rows of the tasks that are new or have changed."""
        rows = np.array([_get_row(self._tasks[task]) for task in sorted(self._changed_tasks)], TASK)
        self._changed_tasks = set()
        self._reuses = []
        return rows

    def _create_task(self, tid: int, time_ns: int, name: int | None) -> _Task:
        previous_task = self.find_task(tid)
        if previous_task != _UNSEEN:
            self._reuses.append((tid, time_ns, previous_task))
        index = len(self._tasks)
        name = self._names.intern(f"thread {tid}") if name is None else name
        task = _Task(index, tid, index, NO_TASK, name)
        self._tasks.append(task)
        self._task_by_tid[tid] = index - _UNSEEN
        self._changed_tasks.add(index)
        return task

    def _intern_name(self, text: bytes) -> int:
        return self._names.intern(_KWORKER_NAME.sub(r"\1", text.decode(errors="replace")))
