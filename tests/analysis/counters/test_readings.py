"""Counts by bin and by task, against a reference implementation and the true counts."""

from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from pytest import approx

from tests.support.counted import TASK_COUNT, TICK_COUNT, generate_counter_log, write_counter_run
from tests.support.runs import index_by_name

SEEDS = range(12)


def compute_reference_counts(ticks, event, low, high, cpus):
    """A segment's count is spread evenly over it, and each CPU's is scaled by its own enabled time."""
    total = 0
    on_ticks = 0
    longest = 0
    for cpu in cpus:
        count = on = time = Fraction(0)
        for name, selection, first, last, ticks_on, counted in ticks.stretches:
            if (name, selection) == (event, cpu) and (inside := min(last, high) - max(first, low)) > 0:
                fraction = Fraction(inside) / (last - first)
                count = count + fraction * int(counted)
                on = on + fraction * int(ticks_on)
                time = time + inside
        total += 0 if not time else count * time / on if on * 1000 >= time else np.nan
        on_ticks = on_ticks + on
        longest = max(longest, time)
    return (
        float(total) if longest else np.nan,
        float(on_ticks / (high - low) / len(cpus)),
        float(longest) / 1000,
    )


@pytest.mark.parametrize("rotating", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_counts_between_any_edges_match_the_reference(tmp_path, seed, rotating):
    ticks = generate_counter_log(seed, rotating=rotating)
    random = np.random.default_rng(seed)
    with write_counter_run(tmp_path / "run.h5", ticks.activity) as run:
        readings = run.context.counters
        all_cpus = range(len(ticks.running_task))
    assert (readings.events, readings.missing) == (("a", "b", "c"), ("absent",))
    for count in (2, 5, 90):
        drawn = random.choice(np.arange(-80, 4 * TICK_COUNT + 80), count, replace=False)
        edges = [Fraction(int(edge), 4) for edge in sorted(drawn)]
        for event, cpu in (("a", None), ("c", None), ("b", all_cpus[-1]), ("absent", None)):
            actual = readings.count_in_bins(event, np.array(edges, float) / 1000, cpu)
            expected = [
                compute_reference_counts(ticks, event, *bin_edges, all_cpus if cpu is None else [cpu])
                for bin_edges in pairwise(edges)
            ]
            assert approx(np.array(expected), rel=1e-5, abs=1e-6, nan_ok=True) == np.array(actual).T


@pytest.mark.parametrize("seed", SEEDS)
def test_counts_by_task_are_exact(tmp_path, seed):
    ticks = generate_counter_log(seed)
    with write_counter_run(tmp_path / "run.h5", ticks.activity) as run:
        bins, rows, counted = run.context.counters.count_by_task(
            "b", np.array(ticks.reads) / 1000, np.arange(TASK_COUNT), TASK_COUNT
        )
    expected = {
        (bin_index, task % (TASK_COUNT + 1)): (
            ticks.true_counts["b"][:, low:high][selection].sum(),
            1,
            selection.sum() / 1000,
        )
        for bin_index, (low, high) in enumerate(pairwise(ticks.reads))
        for task in range(-1, TASK_COUNT)
        if (selection := ticks.running_task[:, low:high] == task).any() and not ticks.paused[low]
    }
    assert sorted(expected) == list(zip(bins, rows, strict=True))
    assert approx(np.array([expected[key] for key in sorted(expected)])) == np.array(counted).T


@pytest.mark.parametrize("seed", SEEDS)
def test_multiplexed_counts_of_steady_tasks_scale_to_the_truth(tmp_path, seed):
    ticks = generate_counter_log(seed, rotating=True, steady=True)
    edges = [0, 33, 101, 102, TICK_COUNT]
    with write_counter_run(tmp_path / "run.h5", ticks.activity) as run:
        bins, rows, counted = run.context.counters.count_by_task(
            "c", np.array(edges) / 1000, np.arange(TASK_COUNT), TASK_COUNT
        )
    assert np.isnan(counted.count).tolist() == (counted.coverage == 0).tolist() and counted.coverage.any()
    for bin_index, row, count, _, time_s in zip(bins, rows, *counted, strict=True):
        selection = ((ticks.running_task % (TASK_COUNT + 1) == row) & ~ticks.paused)[
            :, edges[bin_index] : edges[bin_index + 1]
        ]
        assert time_s == approx(selection.sum() / 1000)
        assert np.isnan(count) or count == approx(
            ticks.true_counts["c"][:, edges[bin_index] : edges[bin_index + 1]][selection].sum(), 1e-5
        )


@pytest.mark.parametrize("seed", SEEDS[:4])
def test_tables_sum_to_the_true_counts(tmp_path, seed):
    ticks = generate_counter_log(seed)
    true_counts = ticks.true_counts["a"]
    families = {"task0": range(TASK_COUNT), "task1": (1, 3, 4), "task2": (2,)}
    with write_counter_run(tmp_path / "run.h5", ticks.activity) as run:
        counts, tree = index_by_name(run.table("counts")), index_by_name(run.table("counts", group="tree"))
        assert run.table("cpus").column("a") == [*true_counts.sum(1), true_counts.sum()]
        assert (
            sum(row["a"] for name, row in counts.items() if name != "[all]")
            == counts["[all]"]["a"]
            == true_counts.sum()
        )
        spans = [(low, high) for low, high in pairwise(ticks.reads) if not ticks.paused[low]]
        assert run.table("intervals").column("a") == [true_counts[:, low:high].sum() for low, high in spans]
        assert run.table("intervals", cpu=0).column("a") == [
            true_counts[0, low:high].sum() for low, high in spans
        ]
        for name, family in families.items():
            selection = true_counts * np.isin(ticks.running_task, family)
            assert tree[name]["a"] == selection.sum()
            filtered = run.table("intervals", process=name, group="tree")
            assert filtered.column("a") == [selection[:, low:high].sum() for low, high in spans]
        events = {row["event"]: row for row in run.table("events")}
        assert (events["absent"]["status"], events["absent"]["count"]) == ("missing", None)
        assert events["a"]["status"] == ("partial" if seed % 2 else "counted")
