"""The tree matcher, against published vectors and a brute-force reference."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from powermemo_gui import InputError
from powermemo_gui.analysis.profiles import candidates
from powermemo_gui.analysis.profiles.assignment import solve_assignments
from powermemo_gui.analysis.profiles.eflask import match_trees
from tests.support.stacks import (
    compute_edit_distance,
    compute_mu_by_brute_force,
    generate_random_tree,
    get_path_names,
    parse_call_tree,
)


def parse_rooted_tree(text):
    """With its one outermost frame as the root."""
    tree = parse_call_tree(text)
    return replace(tree, frame=tree.frame[1:], parent=tree.parent[1:] - 1, self_weight=tree.self_weight[1:])


@pytest.mark.parametrize(
    ("a", "b", "scores"),
    [
        ("r;a;n;x 1, r;a;n;y 1", "r;b;n;x 1, r;b;n;y 1", [1, 4, 4]),
        ("r;n;x 1, r;n;y 1", "r;p;q;n;x 1, r;p;q;n;y 1", [1, 1, 4]),
        ("r;a 1, r;b 1", "r;w;a 1, r;w;b 1", [1, 2, 2]),
    ],
)
def test_mu_matches_published_vectors(a, b, scores):
    for first, second in (
        (parse_rooted_tree(a), parse_rooted_tree(b)),
        (parse_rooted_tree(b), parse_rooted_tree(a)),
    ):
        assert [match_trees(first, second, alpha).mu for alpha in range(3)] == scores
        assert [compute_mu_by_brute_force(first, second, alpha) for alpha in range(3)] == scores


@pytest.mark.parametrize("names", ["a", "ab", "abc", "abcde"])
def test_matching_equals_brute_force_and_preserves_ancestry(names):
    random = np.random.default_rng(len(names))
    for _ in range(60):
        a, b = (generate_random_tree(random, random.integers(1, 16), names) for _ in "ab")
        for alpha in range(5):
            matching = match_trees(a, b, alpha)
            assert matching.mu == compute_mu_by_brute_force(a, b, alpha)
            assert len(set(matching.a)) == len(set(matching.b)) == len(matching.a)
            paths = [
                (get_path_names(a, v), get_path_names(b, w))
                for v, w in zip(matching.a, matching.b, strict=True)
            ]
            for (first, second), equal in zip(paths, matching.equal, strict=True):
                assert compute_edit_distance(first, second) <= alpha and equal == (first[-1] == second[-1])
                for ancestor_a, ancestor_b in paths:  # a caller on one side is a caller on the other
                    assert (first[: len(ancestor_a)] == ancestor_a) == (
                        second[: len(ancestor_b)] == ancestor_b
                    )


def test_alpha_0_is_exact_path_matching():
    random = np.random.default_rng(0)
    for _ in range(30):
        a, b = (generate_random_tree(random, 80, "abc") for _ in "ab")
        nodes_a, nodes_b = (
            {tuple(get_path_names(tree, node)): node for node in range(80)} for tree in (a, b)
        )
        matching = match_trees(a, b, 0)
        assert set(zip(matching.a, matching.b, strict=True)) == {
            (nodes_a[path], nodes_b[path]) for path in nodes_a.keys() & nodes_b
        }


def test_ties_prefer_lower_edit_distance_then_larger_weight():
    def find_partner_path(text_a, text_b):
        a = parse_call_tree(text_a)
        b = parse_call_tree(text_b)
        matching = match_trees(a, b, 2)
        return ";".join(get_path_names(b, matching.b[matching.a == len(a) - 1][0])[1:])

    assert find_partner_path("main;copy 5", "main;f;copy 9, main;copy 1") == "main;copy"
    assert find_partner_path("main;e;copy 5", "main;f;copy 1, main;g;copy 9, main;h;copy 2") == "main;g;copy"


def test_batched_assignments_are_optimal():
    random = np.random.default_rng(1)
    blocks = random.integers(1, 2**40, (900, 4, 5)) * (random.random((900, 4, 5)) < 0.5)
    problem, row, column = np.nonzero(blocks)
    weight = blocks[problem, row, column]
    is_selected = solve_assignments(problem, problem * 4 + row, problem * 5 + column, weight)
    assert weight[is_selected].sum() == sum(
        block[linear_sum_assignment(block, maximize=True)].sum() for block in blocks
    )
    assert (
        len(set((problem * 4 + row)[is_selected]))
        == len(set((problem * 5 + column)[is_selected]))
        == is_selected.sum()
    )


def test_matches_trees_of_depth_1000():
    calls = [f"f{index % 7}" for index in range(1000)]
    a = parse_call_tree(";".join(calls) + " 1")
    b = parse_call_tree(";".join([*calls[:500], "new", *calls[500:]]) + " 1")
    assert [match_trees(a, b, alpha).mu for alpha in (0, 1, 3)] == [501, 1001, 1001]


def test_invalid_alpha_is_rejected():
    tree = generate_random_tree(np.random.default_rng(0), 300, "abc")
    for alpha in (-1, 11, 1.5):
        with pytest.raises(InputError, match="from 0 to 10"):
            match_trees(tree, tree, alpha)


def test_exceeding_pair_limit_is_an_error(monkeypatch):
    tree = generate_random_tree(np.random.default_rng(0), 300, "abc")
    monkeypatch.setattr(candidates, "MAX_PAIRS", 2000)
    with pytest.raises(InputError, match="Lower alpha"):
        match_trees(tree, tree, 3)
