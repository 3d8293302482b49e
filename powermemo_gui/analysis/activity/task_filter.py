"""The process, thread or code block to which a query is restricted."""

from dataclasses import dataclass

import numpy as np

from powermemo_gui.analysis.activity.log import ActivityLog
from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.errors import InputError


@dataclass(frozen=True)
class TaskFilter:
    """Every field that is not None must match. `process` is a PID or a name. An empty filter is falsy.

    The methods raise InputError if the run has no such process, thread or block.
    """

    process: int | str | None = None
    thread: int | None = None
    block: str | None = None

    def __bool__(self) -> bool:
        return self != TaskFilter()

    def format_title(self, log: ActivityLog) -> str:
        """Return a label: the block's name, the process's name, or the first task's name and TID."""
        if self.block is not None:
            return self.block
        if isinstance(self.process, str):
            return self.process
        task = int(self.select_tasks(log).argmax())
        return f"{log.get_task_name(task)} ({log.tid[task]})"

    def select_tasks(self, log: ActivityLog) -> Array:
        """Return a mask over the tasks, True for those of the process and thread."""
        is_selected = np.ones(len(log.tid), bool)
        if isinstance(self.process, int):
            is_selected &= log.tid[log.process] == self.process
        elif self.process is not None:
            is_selected &= _match_name(log, self.process)[log.task_name[log.process]]
        if self.thread is not None:
            is_selected &= log.tid == self.thread
        if not is_selected.any() and (self.process, self.thread) != (None, None):
            requested = f"process '{self.process}'" if self.thread is None else f"thread {self.thread}"
            raise InputError(f"This run has no {requested}. Its table 'threads' lists them.")
        return is_selected

    def select_paths(self, log: ActivityLog) -> Array:
        """Return a mask over the call paths, True for those that end in the block."""
        is_block_name = _match_name(log, self.block)
        ends_in_block = is_block_name[log.nesting.paths.name]
        if not (ends_in_block.any() or is_block_name[log.intervals.name].any()):
            raise InputError(f"This run has no block '{self.block}'. Its table 'blocks' lists them.")
        return ends_in_block & self.select_tasks(log)[log.path_origin]

    def select_intervals(self, log: ActivityLog) -> Ints:
        """Return the indices of the block's intervals among those imported from a blocks table."""
        return np.flatnonzero(_match_name(log, self.block)[log.intervals.name])

    def select_owners(self, log: ActivityLog) -> Array:
        """Return a mask over the schedule's owners from `FIRST_TASK` on. A block includes nested blocks."""
        is_selected_task = self.select_tasks(log)
        paths = log.nesting.paths
        if self.block is None:
            return np.r_[is_selected_task, is_selected_task[paths.task]]
        is_inside = self.select_paths(log)
        for depth in range(2, paths.depth.max(initial=0) + 1):
            has_depth = paths.depth == depth
            is_inside[has_depth] |= is_inside[paths.parent[has_depth]]
        return np.r_[np.zeros(len(is_selected_task), bool), is_inside]


def _match_name(log: ActivityLog, name: str | None) -> Array:
    """Return a mask over the log's names, True where one equals `name`."""
    return np.array([candidate == name for candidate in log.names], bool)
