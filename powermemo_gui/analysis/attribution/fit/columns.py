"""Which owners get a weight of their own, and which share one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from powermemo_gui.analysis.activity.log import ActivityLog
from powermemo_gui.analysis.activity.schedule import Schedule
from powermemo_gui.core.arrays import Floats, Ints

MAX_WEIGHTS = 96
# The levels of the hierarchy. An owner is one block, or no block, of one thread.
NAME, PROCESS, THREAD, BLOCK = range(4)
POOLED = -1
_MIN_BUSY_FRACTION = 1e-4


@dataclass(frozen=True, eq=False)
class WeightColumns:
    """Owners are counted from the first task, and `owner_node[level, owner]` numbers their groups.

    An owner's weight is that of `column_of_owner[owner]`. `node[level, column]` is the column's group at
    that level, or `POOLED` where it holds all the groups that ran too little to have one each.
    """

    owner_node: Ints
    column_of_owner: Ints
    node: Ints

    @classmethod
    def choose_columns(cls, log: ActivityLog, schedule: Schedule, busy_s: Floats) -> WeightColumns:
        """Return at most `MAX_WEIGHTS` columns, for the groups with the most `busy_s[owner]`."""
        owner_node = _number_groups(log, schedule)
        group_busy_s = np.array([np.bincount(node, busy_s)[node] for node in owner_node])
        threshold_s = _MIN_BUSY_FRACTION * busy_s.sum()
        candidates_s = np.unique(group_busy_s[group_busy_s > threshold_s])[::-1]
        # Bisect on the number of distinct busy times that are admitted.
        low = 0
        high = min(len(candidates_s), 4 * MAX_WEIGHTS)
        columns = cls._admit_groups(owner_node, np.zeros(owner_node.shape, bool))
        while low < high:
            middle = (low + high + 1) // 2
            trial = cls._admit_groups(owner_node, group_busy_s >= candidates_s[middle - 1])
            if trial.count <= MAX_WEIGHTS:
                low = middle
                columns = trial
            else:
                high = middle - 1
        return columns

    @classmethod
    def _admit_groups(cls, owner_node: Ints, is_admitted: Ints) -> WeightColumns:
        """A column is identified by its owners' deepest admitted group."""
        depth = is_admitted.sum(0)
        deepest = np.take_along_axis(owner_node, np.maximum(depth - 1, 0)[None], 0)[0] * (depth > 0)
        _, example, column_of_owner = np.unique(deepest * 5 + depth, return_index=True, return_inverse=True)
        return cls(owner_node, column_of_owner, np.where(is_admitted, owner_node, POOLED)[:, example])

    @property
    def count(self) -> int:
        return self.node.shape[1]

    def get_similarity(self, level: int) -> Floats:
        """Return a matrix that is 1 for two columns in the same group at `level`.

        It is 0 for a group with no sibling, which could not be told from its parent.
        """
        same_parent = (self.node[:level, :, None] == self.node[:level, None, :]).all(0)
        same_group = same_parent & (self.node[level, :, None] == self.node[level, None, :])
        has_sibling = (same_parent & ~same_group).any(1) | (level == NAME)
        return (same_group & has_sibling[:, None]).astype(float)


def _number_groups(log: ActivityLog, schedule: Schedule) -> Ints:
    task = schedule.task_of_owner
    process = log.process[task]
    block = np.r_[np.zeros(len(log.tid), np.int64), 1 + log.nesting.paths.name]
    # A block has one weight in a thread, whichever path leads to it.
    thread_block = np.unique(task.astype(np.int64) * (len(log.names) + 1) + block, return_inverse=True)[1]
    return np.array([log.canonical_task_name[process], process, task, thread_block], np.int64)
