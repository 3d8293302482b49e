"""The fitted split, against the true energy of made-up boards that it was not designed around."""

from dataclasses import replace
from itertools import pairwise

import pytest

from tests.support.made_up import BOARDS, SyntheticBoard, compute_attribution_errors, record_synthetic_run
from tests.support.runs import assert_energy_conserved, import_design_example, index_by_name


@pytest.mark.parametrize("name", BOARDS)
def test_it_beats_equal_and_its_uncertainty_holds(tmp_path, name):
    board = BOARDS[name]
    run, truth_j = record_synthetic_run(
        replace(board, length_s=board.length_s / 2), tmp_path / "run.h5", seed=7
    )
    (equal, _), (fitted, covered) = (
        compute_attribution_errors(run, truth_j, split) for split in ("equal", "fitted")
    )
    limit = 0.03 if name == "Steady" else equal.max() * (1.1 if board.rate_hz == 10 else 0.5)
    assert fitted.max() < limit and covered.mean() >= 0.9
    assert all(
        ("unresolved" in row["flags"]) == (board.rate_hz == 10)
        for row in run.table("names")
        if row["processes"]
    )
    assert_energy_conserved(run)


def test_ranges_add_up_and_the_uncertainty_is_small_where_the_fit_is_good(tmp_path):
    run, _ = record_synthetic_run(
        SyntheticBoard(length_s=3, cpu_gain=(0.5, 1, 1, 1.5)), tmp_path / "run.h5", seed=1
    )
    whole = index_by_name(run.processes())["p5"]
    parts = [index_by_name(run.processes(*range_s))["p5"] for range_s in pairwise([0, 0.123457, 1.9, 3])]
    assert sum(part["cpu_energy_j"] for part in parts) == pytest.approx(whole["cpu_energy_j"], rel=1e-9)
    assert whole["method"] == "fitted" and whole["uncertainty_j"] < 0.02 * whole["cpu_energy_j"]


def test_processes_that_always_run_together_are_flagged_and_share_equally(tmp_path):
    rows = index_by_name(
        record_synthetic_run(SyntheticBoard(length_s=5, twins=True), tmp_path / "run.h5", seed=2)[
            0
        ].processes()
    )
    assert [name for name, row in sorted(rows.items()) if "ambiguous" in row["flags"]] == ["p0", "p11"]
    assert rows["p0"]["cpu_energy_j"] == pytest.approx(rows["p11"]["cpu_energy_j"], rel=0.01)
    # Their true powers are 0.15 and 1.5 W, so each is off by half of the difference.
    assert rows["p0"]["uncertainty_j"] > 0.4 * 0.675 * rows["p0"]["cpu_time_s"]


def test_four_samples_are_too_few_to_fit(tmp_path):
    table = import_design_example(tmp_path).processes()
    assert (index_by_name(table)["A"]["cpu_energy_j"], set(table.column("method"))) == (6.75, {"equal"})
    assert "too few samples" in " ".join(table.notes)
