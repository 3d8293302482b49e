"""Many small maximum-weight bipartite matchings (assignment problems), solved at once."""

import numpy as np

from powermemo_gui.core.arrays import Array, Ints

# scipy's time is quadratic in the size of a graph, so it gets the problems in batches.
_EDGES_PER_BATCH = 2000


def solve_assignments(problem: Ints, row: Ints, column: Ints, weight: Ints) -> Array:
    """Return a mask of the edges in a maximum-weight matching of each problem.

    Each array has one entry per edge. Weights are positive, and no two problems share a row or a column.
    """
    max_degree = max(np.bincount(vertex).max(initial=0) for vertex in (row, column))
    if max_degree <= 1:
        return np.ones(len(weight), bool)
    is_selected = np.zeros(len(weight), bool)
    unsolved = np.arange(len(weight))
    for vertex, opposite in ((row, column), (column, row)):
        # If the heaviest edges of all rows (or columns) are disjoint, as is usual, they are optimal.
        greedy = unsolved[argmax_by_group(vertex[unsolved], weight[unsolved])]
        is_contested = np.bincount(opposite[greedy])[opposite[greedy]] > 1
        has_conflict = np.zeros(int(problem.max(initial=0)) + 1, bool)
        has_conflict[problem[greedy[is_contested]]] = True
        is_selected[greedy[~has_conflict[problem[greedy]]]] = True
        unsolved = unsolved[has_conflict[problem[unsolved]]]
        if not len(unsolved):
            return is_selected
    is_selected[unsolved[_solve_exactly(row[unsolved], column[unsolved], weight[unsolved])]] = True
    return is_selected


def argmax_by_group(group: Ints, weight: Array) -> Ints:
    """Return the index of the first maximum `weight` in each non-empty group."""
    group_count = int(group.max(initial=-1)) + 1
    max_weight = np.full(group_count, weight.min(initial=0))
    np.maximum.at(max_weight, group, weight)
    maxima = np.flatnonzero(weight == max_weight[group])
    first = np.full(group_count, len(group))
    np.minimum.at(first, group[maxima], maxima)
    return first[first < len(group)]


def _solve_exactly(row: Ints, column: Ints, weight: Ints) -> Array:
    """Return the mask of matched edges, by Jonker-Volgenant on batches of connected components."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching

    row = _renumber(row)
    column = _renumber(column)
    row_count = int(row.max()) + 1
    vertex_count = row_count + int(column.max()) + 1
    adjacency = coo_array((np.ones(len(row)), (row, row_count + column)), (vertex_count, vertex_count))
    component = connected_components(adjacency)[1][row]
    component_ends = np.cumsum(np.bincount(component))
    batch_ends = component_ends[:-1][np.diff(component_ends // _EDGES_PER_BATCH) > 0]
    is_selected = np.zeros(len(row), bool)
    for edges in np.split(np.argsort(component, kind="stable"), batch_ends):
        batch_row = _renumber(row[edges])
        batch_column = _renumber(column[edges])
        # Each row gets a dummy column, which stands for leaving it unmatched.
        dummy = np.arange(batch_row.max() + 1)
        rows = np.r_[batch_row, dummy].astype(np.int32)
        columns = np.r_[batch_column, batch_column.max() + 1 + dummy].astype(np.int32)
        graph = coo_array((np.r_[weight[edges] + 1.0, np.ones(len(dummy))], (rows, columns))).tocsr()
        matched_column = min_weight_full_bipartite_matching(graph, maximize=True)[1]
        is_selected[edges] = matched_column[batch_row] == batch_column
    return is_selected


def _renumber(vertex: Ints) -> Ints:
    """Return consecutive indices from 0, in the order of the values."""
    return np.unique(vertex, return_inverse=True)[1]
