"""Groups tasks into table rows: by thread, by process, by process name, or by branch of the process tree."""

from typing import Any

import numpy as np

from powermemo_gui.analysis.activity.log import ActivityLog
from powermemo_gui.core.arrays import Floats, Ints, sum_by_group
from powermemo_gui.core.records import NO_TASK

# Each is also the name of its table.
GROUPINGS = ("processes", "threads", "names", "tree")


def find_group_leaders(log: ActivityLog, grouping: str) -> Ints:
    """Return, for each task, the task that represents its group. `tree` groups by process."""
    if grouping == "threads":
        return np.arange(len(log.tid))
    if grouping != "names":
        return log.process
    process_names = log.canonical_task_name[log.process]
    _, first_task_of_name, name_of_task = np.unique(process_names, return_index=True, return_inverse=True)
    return log.process[first_task_of_name][name_of_task]


def find_branch_roots(log: ActivityLog, cost: Floats) -> Ints:
    """Return, for each task, the root process of its branch of the process tree.

    A subtree with more than half of the total `cost`, which is per task, is split into its children's.
    """
    parents = _find_parent_processes(log)
    subtree_cost = _sum_subtrees(parents, sum_by_group(log.process, cost, len(parents)))
    half_cost = cost.sum() / 2
    roots = list(range(len(parents)))
    for task, parent in enumerate(parents):
        if parent != NO_TASK and subtree_cost[parent] <= half_cost:
            roots[task] = roots[parent]
    return np.array(roots, int)[log.process]


def arrange_as_tree(log: ActivityLog, row_by_process: dict[int, dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the rows in depth-first order, the costliest subtree first, with the tree's columns added.

    Each row needs `total_energy_j` and `cpu_time_s`. An ancestor that has no row gets one.
    """
    parents = _find_parent_processes(log)

    def sum_over_subtrees(row_values: list[float]) -> list[float]:
        values = np.zeros(len(parents))
        values[list(row_by_process)] = row_values
        return _sum_subtrees(parents, values)

    rows = row_by_process.values()
    energy_j = sum_over_subtrees([row["total_energy_j"] or 0 for row in rows])
    cpu_time_s = sum_over_subtrees([row["cpu_time_s"] or 0 for row in rows])
    row_count = sum_over_subtrees([1] * len(rows))
    measured_row_count = sum_over_subtrees([row["total_energy_j"] is not None for row in rows])

    # Children are in ascending order of cost, because the traversal pops them from the end.
    children: dict[int, list[int]] = {}
    processes = np.flatnonzero(row_count).tolist()
    for task in sorted(processes, key=lambda process: (energy_j[process], cpu_time_s[process])):
        children.setdefault(parents[task], []).append(task)

    tree_rows = []
    stack = [(task, 0) for task in children.get(NO_TASK, ())]
    while stack:
        task, depth = stack.pop()
        row = row_by_process.get(task)
        if row is None:
            row = {"pid": int(log.tid[task]), "name": log.get_task_name(task), "cpu_time_s": 0.0}
        tree_cells = {
            "parent_pid": None if parents[task] == NO_TASK else int(log.tid[parents[task]]),
            "depth": depth,
            "tree_energy_j": energy_j[task] if measured_row_count[task] else None,
            "tree_cpu_time_s": cpu_time_s[task],
        }
        tree_rows.append(row | tree_cells)
        stack += [(child, depth + 1) for child in children.get(task, ())]
    return tree_rows


def _find_parent_processes(log: ActivityLog) -> list[int]:
    """Return each task's parent process. One that is not older can only come from lost records: drop it."""
    parents = np.where(log.parent >= 0, log.process[log.parent], NO_TASK)
    return np.where(parents < np.arange(len(parents)), parents, NO_TASK).tolist()


def _sum_subtrees(parents: list[int], values: Floats) -> list[float]:
    """Return each task's value plus those of its descendants. A parent's index is below its children's."""
    totals: list[float] = values.tolist()
    for task in reversed(range(len(parents))):
        if parents[task] != NO_TASK:
            totals[parents[task]] += totals[task]
    return totals
