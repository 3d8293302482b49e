"""Tasks and their ranking, on profiles small enough to compute manually."""

from dataclasses import replace

import numpy as np
import pytest

from powermemo_gui import InputError
from powermemo_gui.analysis.profiles import candidates
from powermemo_gui.analysis.profiles.diff import compute_difference
from powermemo_gui.analysis.profiles.stack_quality import NO_SAMPLES
from powermemo_gui.core.calltree import Frame
from tests.support.stacks import generate_random_tree, parse_call_tree


def rank_tasks(a, b, program="", **options):
    table = compute_difference(parse_call_tree(a, program), parse_call_tree(b, program), **options).table()
    return [(row["task"], row["a"], row["b"], row["found"]) for row in table]


def test_own_function_names_and_depths_are_ignored():
    a = parse_call_tree(
        "<one>;main;load;decode;idct 30, <one>;main;save;write 10, <one>;main;save 2", "main load save"
    )
    b = parse_call_tree(
        "<two>;main;x;y;z;decode;idct 70, <two>;main;x;decode 5, <two>;main;x;write 9, "
        "<two>;main;x;log;put 4",
        "main x y z",
    )
    difference = compute_difference(a, b)
    assert [(row[1], *row[3:12]) for row in difference.table().rows] == [
        ("decode", 30, 75, 45, "both", "total", "one;main;load;decode", "two;main;x;y;z;decode", 1, 2),
        ("log", 0, 4, 4, "B only", "total", None, "two;main;x;log", None, 1),
        ("save", 2, 0, -2, "A only", "self", "one;main;save", None, 1, None),
        ("write", 10, 9, -1, "both", "total", "one;main;save;write", "two;main;x;write", 1, 1),
    ]
    assert difference.matched_share == (40 / 42, 84 / 88)
    assert [row[:5] for row in difference.subtree(0).rows] == [
        (0, "decode", 30, 75, 45),
        (1, "idct", 30, 70, 40),
    ]
    assert difference.paths(3).rows == (("one", "two"), ("main", "main"), ("save", "x"), ("write", "write"))
    assert compute_difference(a, b, 0).matched_share == (0, 0)


def test_changed_own_function_ranks_first():
    assert rank_tasks("main;f 5, main;f;g 10", "main;f 5, main;h;g 30", "main f g h")[0] == (
        "g",
        10,
        30,
        "both",
    )


def test_tasks_that_move_under_a_callback_all_match():
    a = "main;p 1, main;q 2, main;r 3, main;s 4, main;t 5"
    b = "main;p 1, main;q 2, main;defer;job;r 3, main;defer;job;s 9, main;defer;job;t 5, main;defer 1"
    rows = rank_tasks(a, b, "main job")
    assert rows[:2] == [("s", 4, 9, "both"), ("defer", 0, 1, "B only")]
    assert [row[1] == row[2] for row in rows[2:]] == [True] * 4
    assert rank_tasks(a, b, "main job", alpha=1)[0] == ("s", 0, 9, "B only")


def test_event_loop_is_not_a_task_but_sort_with_callback_is():
    text = "main;loop;poll 10, main;loop;on_key;draw {}, "
    text += "main;loop;on_tick;qsort 20, main;loop;on_tick;qsort;less {}"
    rows = rank_tasks(text.format(40, 5), text.format(45, 25), "main on_key on_tick less")
    assert rows == [("qsort", 25, 45, "both"), ("draw", 40, 45, "both"), ("poll", 10, 10, "both")]


def test_renamed_framework_entries_are_paired():
    rows = rank_tasks(
        "main;http;send 8, main;old;x 1", "main;https;send 9, main;https;tls 3, main;new;y 1", "main"
    )
    assert rows[0] == ("http → https", 8, 12, "both") and {row[3] for row in rows[1:]} == {"A only", "B only"}


def test_shared_rare_interrupt_does_not_pair_unrelated_functions():
    irq = "irq;tick;update;balance 1"
    a = f"main;f 100, main;g 50, main;f;{irq}"
    b = f"main;f 100, main;g 80, main;g;{irq}"
    assert rank_tasks(a, b, "main") == [("g", 50, 81, "both"), ("f", 101, 100, "both")]
    assert rank_tasks(a, b)[0] == ("g", 50, 81, "both")


def test_plain_stacks_rank_the_deepest_frame_that_explains():
    text = "main;run;parse;scan 20, main;run;render;blit 20, main;run;render;text;shape {}, main 1"
    assert rank_tasks(text.format(30), text.format(70))[0] == ("shape", 30, 70, "both")
    assert (
        "nothing is collapsed" in compute_difference(parse_call_tree("f 1"), parse_call_tree("f 2")).notes[0]
    )


def test_diffuse_difference_is_ranked_at_its_parent_except_main():
    def build_diffuse_stacks(parent, weight):
        return ",".join(f"{parent};part{index} {weight}" for index in range(8))

    other_stacks = "main;other {}, main;idle 100, "
    rows = rank_tasks(
        other_stacks.format(10) + build_diffuse_stacks("main;decode", 5),
        other_stacks.format(20) + build_diffuse_stacks("main;decode", 10),
    )
    assert rows[:2] == [("decode", 40, 80, "both"), ("other", 10, 20, "both")]
    for parent, sibling in (("start;run", "start 1,"), ("start;main", "start;thread 500,")):
        rows = rank_tasks(
            sibling + build_diffuse_stacks(parent, 5), sibling + build_diffuse_stacks(parent, 10)
        )
        assert [row[1:3] for row in rows[:8]] == [(5, 10)] * 8


def test_alpha_bounds_path_edit_distance():
    a = "r;n;x 5, r;n;y 5"
    b = "r;p;q;n;x 9, r;p;q;n;y 5"
    for alpha in (0, 1):
        assert "both" not in {row[3] for row in rank_tasks(a, b, alpha=alpha)}
    assert rank_tasks(a, b, alpha=2) == [("x", 5, 9, "both"), ("y", 5, 5, "both")]


def test_framework_and_own_patterns_match_function_names():
    a = "app.Main;app.Feed;android.decode;skia.run 5"
    b = "shop.Go;shop.A;shop.B;shop.C;shop.D;android.decode;skia.run 9"
    for options in ({"framework": ["android.", "skia"]}, {"own": ["app", "shop.*"]}):
        assert rank_tasks(a, b, **options) == [("android.decode", 5, 9, "both")]
    with pytest.raises(InputError, match="fits 'andro'"):
        rank_tasks(a, b, framework="andro")


def test_framework_and_own_patterns_match_library_names():
    def assign_modules(tree):
        modules = {"mine": "/opt/libcore.so", "hash": "/lib/libcrypto.so.3", "copy": "/lib/libc.so.6"}
        return replace(
            tree,
            frames=tuple(
                Frame(frame.name, modules[frame.name], "library") if frame.name in modules else frame
                for frame in tree.frames
            ),
        )

    trees = [assign_modules(parse_call_tree(f"main;mine;hash;copy {count}", "main")) for count in (1, 2)]
    for options, task in (({}, "mine"), ({"own": "libcore"}, "hash"), ({"framework": "libc"}, "copy")):
        assert compute_difference(*trees, **options).table().column("task") == [task]


def test_different_units_require_shares():
    joules = parse_call_tree("f 1, g 3", unit="J", source="measured")
    samples = parse_call_tree("f 50, g 50")
    with pytest.raises(InputError, match=r"A holds joules and B holds samples.*--shares"):
        compute_difference(joules, samples)
    row = next(iter(compute_difference(joules, samples, shares=True).table()))
    assert (row["task"], row["a"], row["b"], row["unit"]) == ("g", 75, 50, "%")


def test_different_sources_are_noted():
    joules = parse_call_tree("f 1, g 3", unit="J", source="measured")
    mixed = compute_difference(joules, replace(joules, source="simulated"))
    assert (
        mixed.table().column("source")[0] == "A measured, B simulated" and "B is simulated" in mixed.notes[0]
    )


def test_pair_limit_falls_back_to_costliest_nodes(monkeypatch):
    def build_profile(caller):
        lines = (f"{caller}{index};call;f{leaf} {index + 1}" for index in range(10) for leaf in range(30))
        return parse_call_tree(",".join(lines))

    monkeypatch.setattr(candidates, "MAX_PAIRS", 6000)
    difference = compute_difference(build_profile("old"), build_profile("new"))
    assert "Too many call paths are alike" in difference.notes[-1] and difference.matched_share == (1, 1)


@pytest.mark.parametrize("own", ["", "a", "ab"])
def test_task_weights_partition_both_profiles(own):
    random = np.random.default_rng(len(own))
    for index in range(60):
        a, b = (generate_random_tree(random, random.integers(2, 50), "abcdef") for _ in "ab")
        alpha = index % 4
        difference = compute_difference(a, b, alpha, own=list(own))
        table = difference.table()
        assert [sum(table.column(side)) for side in "ab"] == pytest.approx([a.total[0], b.total[0]], rel=1e-9)
        sizes = np.abs(table.column("difference"))
        assert (np.diff(sizes) <= 0).all()
        for row in table:
            for side, tree, absent in (("a", a, "B only"), ("b", b, "A only")):
                assert (row[f"path_{side}"] is None) == (row["found"] == absent)
                assert row["found"] != absent or row[side] == 0
                if row[f"paths_{side}"] == 1:
                    node = tree.find(map(Frame, row[f"path_{side}"].split(";")))
                    weights = tree.total if row["scope"] == "total" else tree.self_weight
                    assert row[side] == pytest.approx(weights[node])
        self_difference = compute_difference(a, a, alpha, own=list(own))
        assert (
            self_difference.matched_share == (1, 1)
            and np.abs(self_difference.table().column("difference")).max() < 1e-12
        )


def test_unsampled_time_is_not_reported_as_missing_symbols():
    tree = parse_call_tree("<one>;main;work 50, <one>;[no samples] 50", "main")
    tree = replace(
        tree, frames=[NO_SAMPLES if frame.name == NO_SAMPLES.name else frame for frame in tree.frames]
    )

    assert not any("no symbol" in note for note in compute_difference(tree, tree).table().notes)
