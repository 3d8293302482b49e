"""Energy by function, on synthetic runs with a known power for each function."""

from itertools import pairwise
from random import Random

import numpy as np
import pytest

from powermemo_gui import InputError, run_experiment
from tests.support.runs import format_power_csv, import_texts

STEP_S = 1e-4
POWER_W = {"hot": 3.0, "cool": 1.0, "warm": 2.0}


def format_sample(time_s, cpu, task, *functions):
    frames = "".join(
        f"\t{0x1000 + index:16x} {name}+0x1 (/bin/{task[0]})\n" for index, name in enumerate(functions)
    )
    return f"{task[0]} {task[1]} [{cpu:03}] {time_s:.6f}: 1000000 cpu-clock:\n{frames}"


def format_switch(time_s, cpu, old, new):
    return (
        f"{old[0]} {old[1]} [{cpu:03}] {time_s:.6f}: sched:sched_switch: prev_comm={old[0]} "
        f"prev_pid={old[1]} prev_prio=1 prev_state=S ==> next_comm={new[0]} next_pid={new[1]} next_prio=1\n"
    )


def simulate_run(directory, seed, unsampled_s=(0, 0)):
    """One CPU, two threads and idle, with a sample for each millisecond that a thread has run."""
    random = Random(seed)
    idle = ("swapper", 0)
    tasks = [("one", 10), ("two", 11)]
    lines = []
    power_w = []
    truth_j = {}
    step_counts = dict.fromkeys(tasks, 0)
    running = idle
    while len(power_w) < 30_000:
        task = random.choice([idle, *tasks])
        if task != running:
            lines.append(format_switch(len(power_w) * STEP_S, 0, running, task))
            running = task
        function = random.choice(list(POWER_W))
        for _ in range(random.randint(20, 400)):
            power_w.append(0.2 if task == idle else POWER_W[function])
            if task != idle:
                step_counts[task] += 1
                truth_j[task[0], function] = truth_j.get((task[0], function), 0) + power_w[-1] * STEP_S
                if (
                    step_counts[task] % 10 == 0
                    and not unsampled_s[0] < len(power_w) * STEP_S < unsampled_s[1]
                ):
                    lines.append(format_sample((len(power_w) - 0.5) * STEP_S, 0, task, function, "main"))
    lines.append(format_switch(len(power_w) * STEP_S, 0, running, idle))
    return import_texts(directory, format_power_csv(power_w, STEP_S), lines), truth_j


def get_totals_by_path(tree):
    return {tuple(frame.name for frame in tree.path(node)): tree.total[node] for node in range(len(tree))}


@pytest.mark.parametrize("seed", range(4))
def test_functions_in_one_slice_get_their_own_energy(tmp_path, seed):
    run, truth_j = simulate_run(tmp_path, seed)
    tree = run.call_tree()
    totals = get_totals_by_path(tree)
    assert (tree.unit, tree.source) == ("J", "measured")
    for (name, function), energy_j in truth_j.items():
        assert totals[name, "main", function] == pytest.approx(energy_j, rel=0.04)


@pytest.mark.parametrize("seed", range(4))
def test_range_weights_are_additive_and_equal_thread_energy(tmp_path, seed):
    run, _ = simulate_run(tmp_path, seed, unsampled_s=(1, 1.5))
    edges_s = [0, *sorted(np.random.default_rng(seed).uniform(0, 2.9, 3)), 2.99999, 3]
    parts = [run.call_tree(start_s, end_s) for start_s, end_s in pairwise(edges_s)]
    assert sum(part.self_weight for part in parts) == pytest.approx(
        run.call_tree(0, 3).self_weight, abs=1e-10
    )
    for tree, start_s, end_s in zip(parts, edges_s, edges_s[1:], strict=False):
        totals = get_totals_by_path(tree)
        assert tree.self_weight.min() > -1e-12
        for row in run.threads(start_s, end_s):
            if row["tid"]:
                assert totals[row["name"],] == pytest.approx(row["cpu_energy_j"], rel=1e-9, abs=1e-12)


def test_unsampled_time_goes_to_no_samples_frame(tmp_path):
    run, _ = simulate_run(tmp_path, 1, unsampled_s=(1, 2))
    tree = run.call_tree(1.1, 1.9)
    totals = get_totals_by_path(tree)
    assert totals["one", "[no samples]"] + totals["two", "[no samples]"] > 0.99 * tree.total[0]
    assert any("no sample near" in note for note in tree.notes)


def test_function_energy_equals_block_energy_on_virtual_bench(tmp_path):
    run = run_experiment(tmp_path / "run.h5", fast=True, target={"stacks_hz": 997})
    totals = get_totals_by_path(run.call_tree())
    blocks = {row["name"]: row["energy_j"] for row in run.blocks()}
    for path in (
        ("encoder", "main", "encode"),
        ("detector", "main", "inference"),
        ("camera", "main", "frame"),
    ):
        assert totals[path] == pytest.approx(blocks[path[-1]], rel=0.03)
    assert np.isclose(run.call_tree(process="camera").total[0], totals["camera",])


def test_call_tree_requires_stack_samples(tmp_path):
    with pytest.raises(InputError, match="--stacks"):
        run_experiment(tmp_path / "none.h5", fast=True, duration_s=0.1).call_tree()
