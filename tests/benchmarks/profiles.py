"""Profiles: matching trees of 50,000 nodes, and a million stack samples into a flame graph."""

import os
import shutil
import subprocess
from collections import Counter
from dataclasses import replace

import numpy as np

from powermemo_gui import run_experiment
from powermemo_gui.analysis.profiles.diff import DEFAULT_ALPHA, compute_difference
from powermemo_gui.analysis.profiles.eflask import match_trees
from powermemo_gui.analysis.profiles.reshaping import format_paths
from powermemo_gui.charts.flame import FlameGraph
from powermemo_gui.core.calltree import ROOT, CallTree, Frame, build_call_tree
from powermemo_gui.export.folded import format_folded_lines
from powermemo_gui.export.profiles import render_flame_svg
from powermemo_gui.importers.stacks.profiles import read_profile
from tests.benchmarks.timing import print_result, print_verdict, time_calls, time_in_subprocess
from tests.support.command import powermemo

NODE_COUNT = 50_000
SAMPLE_COUNT = 1_000_000


def generate_call_tree(nodes, shape, seed=1):
    """The paths through a random call graph, in which a function calls the same few from everywhere.

    A `wide` one has 1,000 functions under main, and a `deep` one a path of 1,000 calls.
    """
    random = np.random.default_rng(seed)
    functions = 5000
    callees = (functions * random.random((functions, 12)) ** 2).astype(int) + 1  # some are popular
    node_indices = {(-1, 0): 0, (0, 1): 1}
    for index in range(1000 * (shape != "bushy")):
        node_indices[1 if shape == "wide" else len(node_indices) - 1, int(index + 2)] = len(node_indices)
    frames = [frame for _, frame in node_indices]
    while len(node_indices) < nodes:
        parent = 1 + int((len(node_indices) - 1) * random.random() ** (0.6 if shape == "bushy" else 1))
        frame = int(callees[frames[parent] - 1, int(12 * random.random() ** 2)])
        if node_indices.setdefault((parent, frame), len(node_indices)) == len(frames):
            frames.append(frame)
    parent, frame = np.array(list(node_indices)).T
    all_frames = (
        ROOT,
        *(Frame(f"function_{index}", "/lib/libx.so", "library") for index in range(functions)),
    )
    return CallTree(all_frames, frame, parent, random.integers(1, 100, nodes) * (parent >= 0).astype(float))


def mutate_call_tree(tree, seed=2):
    """Rename `main` and 2% of the later calls, and insert a wrapper above 2%, so that every path changes."""
    random = np.random.default_rng(seed)
    node_indices = {(-1, 0): 0}
    new_index = [0]
    frames = (*tree.frames, *(Frame(f"new_{index}") for index in range(500)))
    for parent, frame in zip(tree.parent[1:].tolist(), tree.frame[1:].tolist(), strict=True):
        parent_node = new_index[parent]
        draw = random.random()
        new_frame = len(tree.frames) + int(random.integers(500))
        draw = 0.5 if 1 < len(new_index) <= min(1001, len(tree) // 50 + 1) else draw
        if draw > 0.98:
            parent_node = node_indices.setdefault((parent_node, new_frame), len(node_indices))
        new_index.append(
            node_indices.setdefault(
                (parent_node, new_frame if draw < 0.02 or not parent else frame), len(node_indices)
            )
        )
    parent, frame = np.array(list(node_indices)).T
    weights = np.bincount(new_index, tree.self_weight * random.integers(1, 3, len(tree)), len(node_indices))
    return replace(tree, frames=frames, frame=frame, parent=parent, self_weight=weights)


def match_once(a, b):
    return match_trees(replace(a), replace(b), DEFAULT_ALPHA).mu


def compute_full_diff(a, b):
    difference = compute_difference(a, b)
    difference.table(25)
    assert not any("alike" in note for note in difference.notes)
    return difference.matched_share[0]


def measure_matching(directory):
    for shape in ("bushy", "wide", "deep"):
        a = generate_call_tree(NODE_COUNT, shape)
        b = mutate_call_tree(a)
        print_result(
            f"{shape}: {len(a):,} and {len(b):,} nodes", f"depth {a.depth.max()}, alpha {DEFAULT_ALPHA}"
        )
        single_pass, full_diff = (
            time_in_subprocess(function, a, b, repeats=3) for function in (match_once, compute_full_diff)
        )
        print_result(f"  one EFLASK pass, {single_pass.result:,} matched", single_pass)
        print_result(f"  all rounds and the ranking, {full_diff.result:.0%} of the weight", full_diff)
        print_verdict("  time", max(single_pass.median_s, full_diff.median_s), 3, " s", at_most=True)
        print_verdict("  memory", max(single_pass.peak_mb, full_diff.peak_mb), 1000, " MB", at_most=True)
    for nodes in (NODE_COUNT, 200):
        a = generate_call_tree(nodes, "bushy")
        for name, tree in (("a", a), ("b", mutate_call_tree(a))):
            (directory / f"{name}.folded").write_text("".join(format_folded_lines(tree)))
        command = time_calls(powermemo, "diff", directory / "a.folded", directory / "b.folded", repeats=3)
        print_result(f"powermemo diff, {nodes:,} nodes", command)


def render_from_arrays(frames, stacks, lengths):
    return render_flame_svg(FlameGraph(build_call_tree(frames, stacks, lengths)[0]), "")


def render_from_file(path):
    return render_flame_svg(FlameGraph(read_profile(path)), "")


def count_in_python(path):
    """The baseline: aggregate the stacks as the usual scripts do before they draw."""
    totals = Counter()
    with path.open() as lines:
        for line in lines:
            stack, _, count = line.rpartition(" ")
            totals[stack] += int(count)
    root = {}
    for stack, count in totals.items():
        node = root
        for name in stack.split(";"):
            node = node.setdefault(name, {None: 0})
            node[None] += count
    return len(totals)


def write_perf_script(path, texts, leaves):
    frames = {
        node: "".join(
            f"\t    7f81ee5{len(name):05x} {name}+0x1c (/lib/libx.so)\n" for name in text.split(";")[::-1]
        )
        for node, text in texts.items()
    }
    with path.open("w") as file:
        for sample_index, leaf in enumerate(leaves):
            task = f"app  7496/{7496 + sample_index % 4}  [00{sample_index % 4}]"
            file.write(f"{task} {100 + sample_index / 1000:.6f}:    1001001 cpu-clock: \n{frames[leaf]}\n")


def measure_rendering(directory):
    tree = generate_call_tree(NODE_COUNT, "bushy")
    leaves = np.random.default_rng(3).integers(1, NODE_COUNT, SAMPLE_COUNT)
    lengths = tree.depth[leaves]
    node = leaves
    stacks = np.zeros(lengths.sum(), np.int32)
    ends = np.cumsum(lengths)
    while len(node):
        stacks[ends - 1] = tree.frame[node]
        parent_node = tree.parent[node]
        node = parent_node[parent_node > 0]
        ends = ends[parent_node > 0] - 1
    print_result(
        f"{SAMPLE_COUNT:,} samples", f"{lengths.mean():.0f} calls deep on average, {NODE_COUNT:,} paths"
    )
    arrays = time_calls(render_from_arrays, tree.frames, stacks, lengths, repeats=3)
    print_result("  arrays to an SVG flame graph", arrays)
    print_verdict("  time", arrays.median_s, 3, " s", at_most=True)

    texts = dict(format_paths(tree, leaves, [frame.name for frame in tree.frames]))
    lines = directory / "samples.folded"
    lines.write_text("".join(f"{texts[leaf]} 1\n" for leaf in leaves.tolist()))
    script = directory / "perf.txt"
    write_perf_script(script, texts, leaves.tolist())
    commands = {}
    for label, path in (("folded stacks, a line each", lines), ("perf script text", script)):
        print_result(
            f"  {label}, {path.stat().st_size / 1e6:.0f} MB: Python API",
            time_calls(render_from_file, path, repeats=3),
        )
        commands[path] = time_calls(
            powermemo, "stacks", path, "-o", directory / "flame.svg", "--force", repeats=3
        )
        print_result("    powermemo stacks -o flame.svg", commands[path])
        print_verdict("    time", commands[path].median_s, 3, " s", at_most=True)
    print_result(
        "  folded stacks counted in plain Python, not drawn",
        time_calls(count_in_python, lines, repeats=1, warm=False),
    )
    if peer := os.environ.get("FLAMEGRAPH_PL") or shutil.which("flamegraph.pl"):
        peer_timing = time_calls(
            lambda: subprocess.run(["perl", peer, lines], capture_output=True, check=True),
            repeats=1,
            warm=False,
        )
        print_result("  flamegraph.pl on the folded stacks", peer_timing)
        print_verdict("  speed against the peer", peer_timing.median_s / commands[lines].median_s, 2)
    else:
        print_result("  flamegraph.pl", "not found: put it on the PATH, or name it in FLAMEGRAPH_PL")
    write_perf_script(script, texts, leaves[:1000].tolist())
    print_result(
        "1,000 samples of perf script text: powermemo stacks",
        time_calls(powermemo, "stacks", script, repeats=3),
    )


def measure_recorded_run(directory):
    script = "#!/bin/sh\ncompress 25 &\ncompress 25 &\nwait\n"
    path = directory / "run.h5"
    with run_experiment(path, fast=True, duration_s=25, script=script, target={"stacks_hz": 20_000}) as run:
        print_result(
            f"a simulated run of {len(run.context.samples.time_s):,} samples", "a few call paths, in joules"
        )
    print_result("  Python API", time_calls(render_from_file, path, repeats=3))
    command = time_calls(powermemo, "stacks", path, "-o", directory / "flame.svg", "--force", repeats=3)
    print_result("  powermemo stacks -o flame.svg", command)
    print_verdict("  time", command.median_s, 3, " s", at_most=True)


def main(directory):
    measure_matching(directory)
    measure_recorded_run(directory)
    measure_rendering(directory)
