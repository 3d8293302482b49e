"""Call trees from text and at random, and a brute-force reference matcher."""

from functools import cache
from itertools import permutations

import numpy as np

from powermemo_gui.core.calltree import CallTree, Frame, build_call_tree


def parse_call_tree(text, own=(), **fields):
    """From lines like `main;f 3`. Frames in `own` are the program's, and one like `<app>` is a process."""
    lines = [line.strip().rpartition(" ") for line in text.replace(",", "\n").splitlines() if line.strip()]
    paths = [path.split(";") for path, _, _ in lines]
    own = own.split() if isinstance(own, str) else own
    kinds = dict.fromkeys(own, "program")
    frames = [
        Frame(name[1:-1], kind="heading") if name[0] == "<" else Frame(name, kind=kinds.get(name, "unknown"))
        for path in paths
        for name in path
    ]
    weights = np.array([float(weight) for _, _, weight in lines])
    return build_call_tree(
        frames, np.arange(len(frames)), np.array(list(map(len, paths))), weights, **fields
    )[0]


def get_self_weights(tree):
    """Return the self weight of each call path that has any."""
    nodes = np.flatnonzero(tree.self_weight)
    return {";".join(frame.name for frame in tree.path(node)): tree.self_weight[node] for node in nodes}


def generate_random_tree(random, node_count, names):
    """Return a random tree in which siblings have different names, as in every calling-context tree."""
    node_of_key = {(-1, 0): 0}
    while len(node_of_key) < node_count:
        node_of_key.setdefault(
            (int(random.integers(len(node_of_key))), int(random.integers(1, len(names) + 1))),
            len(node_of_key),
        )
    parent, frame = np.array(list(node_of_key)).T
    return CallTree((Frame("root"), *map(Frame, names)), frame, parent, random.random(node_count))


def compute_edit_distance(first, second):
    row = list(range(len(second) + 1))
    for i, first_item in enumerate(first, 1):
        previous_row = row
        row = [i]
        for j, second_item in enumerate(second, 1):
            row.append(
                min(previous_row[j] + 1, row[-1] + 1, previous_row[j - 1] + (first_item != second_item))
            )
    return row[-1]


def get_path_names(tree, node):
    return ["root", *(frame.name for frame in tree.path(node))]


def compute_mu_by_brute_force(a, b, alpha):
    """Evaluate the published recurrence literally: full paths, and every pairing of children."""

    @cache
    def mu(v, w):
        path_a = get_path_names(a, v)
        path_b = get_path_names(b, w)
        if compute_edit_distance(path_a, path_b) > alpha:
            return 0
        children_a = np.flatnonzero(a.parent == v).tolist()
        children_b = np.flatnonzero(b.parent == w).tolist()
        if len(children_a) <= len(children_b):
            pairings = (
                zip(children_a, permutation, strict=True)
                for permutation in permutations(children_b, len(children_a))
            )
        else:
            pairings = (
                zip(permutation, children_b, strict=True)
                for permutation in permutations(children_a, len(children_b))
            )
        paired = max(sum(mu(*pair) for pair in pairing) for pairing in pairings) + (path_a[-1] == path_b[-1])
        return max([paired, *(mu(v, child) for child in children_b), *(mu(child, w) for child in children_a)])

    return mu(0, 0)
