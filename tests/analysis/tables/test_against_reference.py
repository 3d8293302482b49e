"""The tables against the tick-by-tick reference implementation."""

from itertools import pairwise
from random import Random

import pytest

from powermemo_gui import open_run
from powermemo_gui.analysis.attribution import checkpoints
from powermemo_gui.core import jit
from tests.support.cases import FIRST_TID, make_random_case, write_case
from tests.support.reference import TICK_S, compute_reference_accounts
from tests.support.runs import assert_energy_conserved


def approx_nonzero(values):
    return {key: pytest.approx(value, abs=1e-9) for key, value in values.items() if abs(value or 0) > 1e-9}


def sum_by_key(pairs):
    totals = {}
    for key, value in pairs:
        totals[key] = totals.get(key, 0) + (value or 0)
    return {key: value for key, value in totals.items() if abs(value) > 1e-9}


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("seeds", [range(start, start + 40) for start in range(0, 160, 40)], ids=str)
def test_tables_match_the_reference(tmp_path, monkeypatch, seeds, compiled):
    monkeypatch.setattr(jit, "COMPILE_FROM_STEPS", 0 if compiled else 10**9)
    monkeypatch.setattr(checkpoints, "CHUNK_PIECES", 1 if compiled else 10**6)
    for seed in seeds:
        case = make_random_case(seed + 1000 * compiled)
        write_case(case, tmp_path / "case.h5")
        with open_run(tmp_path / "case.h5") as run:
            for first, last in ((0, case.ticks), sorted(Random(seed).sample(range(case.ticks + 1), 2))):
                assert_matches_reference(run, case, first, last)


def assert_matches_reference(run, case, first, last):
    energy, time, inclusive, self_energy = compute_reference_accounts(case, first, last)
    range_s = first * TICK_S, last * TICK_S

    def get_task_key(row, column):
        return row["name"] if row[column] is None else row[column] - FIRST_TID

    threads = list(run.threads(*range_s, split="equal"))
    assert sum_by_key((get_task_key(row, "tid"), row["total_energy_j"]) for row in threads) == approx_nonzero(
        energy
    )
    cpu_times_s = {key: value for key, value in time.items() if isinstance(key, int) and key >= 0}
    assert sum_by_key((get_task_key(row, "tid"), row["cpu_time_s"]) for row in threads) == approx_nonzero(
        cpu_times_s
    )

    grouped = sum_by_key(
        (key if isinstance(key, str) else case.process_of[key], j) for key, j in energy.items()
    )
    processes = run.processes(*range_s, split="equal")
    assert sum_by_key(
        (get_task_key(row, "pid"), row["total_energy_j"]) for row in processes
    ) == approx_nonzero(grouped)

    blocks = {(row["pid"] - FIRST_TID, row["name"]): row for row in run.blocks(*range_s, split="equal")}
    assert sum_by_key((key, row["energy_j"]) for key, row in blocks.items()) == approx_nonzero(inclusive)
    assert sum_by_key((key, row["self_energy_j"]) for key, row in blocks.items()) == approx_nonzero(
        self_energy
    )

    for rail, row in zip(case.rails, run.rails(*range_s), strict=True):
        watts = [power_w for power_w in map(rail.get_power_w, range(first, last)) if power_w is not None]
        assert row["energy_j"] == (pytest.approx(sum(watts) * TICK_S) if watts else None)
        assert row["peak_power_w"] == max(watts, default=None)
        assert row["coverage"] == pytest.approx(len(watts) / (last - first))
    assert_energy_conserved(run, *range_s)


def test_adjacent_ranges_sum_to_the_total(demo_path):
    random = Random(5)
    with open_run(demo_path) as run:
        cuts_s = [0, *sorted(random.uniform(0, 10) for _ in range(12)), run.span_s[1]]
        parts = []
        for range_s in pairwise(cuts_s):
            assert_energy_conserved(run, *range_s)
            parts += run.processes(*range_s)
        for column in ("total_energy_j", "above_idle_j", "cpu_time_s"):
            totals = sum_by_key(
                ((row["pid"], row["name"]), row[column]) for row in run.processes(0, run.span_s[1])
            )
            assert sum_by_key(((row["pid"], row["name"]), row[column]) for row in parts) == approx_nonzero(
                totals
            )
