"""With a fit, every view of a range adds up to the meter, and neighbouring ranges add up to their union."""

from collections import Counter
from itertools import pairwise
from random import Random

import numpy as np
import pytest

from powermemo_gui import open_run
from powermemo_gui.analysis.attribution import checkpoints
from powermemo_gui.analysis.attribution.fit import fitting
from tests.support.cases import make_random_case, write_case
from tests.support.dvfs_boards import METERS, BoardConfig, simulate_board, write_run
from tests.support.runs import assert_energy_conserved


def sum_by_name(tables, column):
    sums = Counter()
    for table in tables:
        for row in table:
            sums[row["name"]] += row[column] or 0
    return {name: total for name, total in sums.items() if abs(total) > 1e-8}


def assert_ranges_add_up(run, cuts_s):
    parts = [run.processes(*range_s) for range_s in pairwise(cuts_s)]
    union = run.processes(cuts_s[0], cuts_s[-1])
    for column in ("total_energy_j", "cpu_time_s"):
        assert sum_by_name(parts, column) == pytest.approx(sum_by_name([union], column), abs=1e-8)
    for range_s, table in zip(pairwise(cuts_s), parts, strict=True):
        assert_energy_conserved(run, *range_s)
        wakeups_j = sum(filter(None, run.table("wakeups", *range_s).column("energy_j")))
        assert wakeups_j == pytest.approx(table.total_j or 0, abs=1e-8)


@pytest.mark.parametrize("seed", range(40))
def test_random_runs_with_gaps_sleep_and_nested_rails_add_up(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(checkpoints, "CHUNK_PIECES", 1)
    monkeypatch.setattr(fitting, "MIN_BINS", 4)
    write_case(make_random_case(2000 + seed), tmp_path / "run.h5")
    random = Random(seed)
    with open_run(tmp_path / "run.h5") as run:
        assert_ranges_add_up(run, sorted([*run.span_s, *(random.uniform(*run.span_s) for _ in range(3))]))


@pytest.fixture(params=["5 kS/s behind 5 ms", "10 S/s, averaging"])
def blurred_run(request, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "CHUNK_PIECES", 200)
    return write_run(simulate_board(BoardConfig(duration_s=4), METERS[request.param], 3), tmp_path / "run.h5")


def test_ranges_shorter_than_the_response_add_up_with_no_negative_row(blurred_run):
    cuts_s = [0, 0.5, 0.5004, 0.503, 0.52, 1.2345, 1.2346, 4]
    assert_ranges_add_up(blurred_run, cuts_s)
    for range_s in pairwise(cuts_s):
        assert min(blurred_run.processes(*range_s).column("total_energy_j")) >= -1e-12


def test_power_by_process_adds_up_to_the_process_table(blurred_run):
    stacked_j = sum_by_name([blurred_run.table("stack", 1.01, 1.93)], "energy_j")
    expected_j = sum_by_name([blurred_run.processes(1.01, 1.93)], "total_energy_j")
    named = set(stacked_j) & set(expected_j)
    assert len(named) >= 6
    assert {name: stacked_j[name] for name in named} == pytest.approx(
        {name: expected_j[name] for name in named}
    )
    assert np.min(blurred_run.table("stack", 1.01, 1.03).column("power_w")) >= -1e-9


def test_the_slices_of_a_run_add_up_to_their_process(blurred_run):
    expected_j = sum_by_name([blurred_run.processes()], "cpu_energy_j")["p1"]
    assert sum(blurred_run.table("slices", process="p1").column("energy_j")) == pytest.approx(
        expected_j, rel=1e-3
    )
