"""Comparisons of run files and campaigns."""

import re
import shutil

import numpy as np
import pytest
from scipy import stats

from powermemo_gui import InputError, open_run, run_experiment
from powermemo_gui.analysis.comparison.comparing import compare_runs, compare_variants
from tests.support.campaigns import (
    import_csv_run,
    run_virtual_campaign,
    write_low_rate_bench,
    write_runs_with_energies,
)
from tests.support.runs import (
    IDLE,
    format_marker,
    format_power_csv,
    format_switch,
    import_design_example,
    import_texts,
    index_by_name,
)

# Table 1 of the PowerMemo paper: the CPU's and the radio's joules in each of ten runs.
UNMODIFIED = (
    [11.82, 10.53, 9.97, 11.08, 11.3, 11.04, 10.99, 10.15, 9.93, 10.19],
    [12.27, 12.1, 12.87, 13.15, 12.76, 13.4, 13.89, 13.62, 13.35, 13.11],
)
MODIFIED = (
    [7.9, 8.17, 7.64, 8.68, 8.02, 8.57, 8.3, 8.85, 8.24, 8.54],
    [8.98, 8.66, 8.34, 8.27, 9.03, 8.6, 8.19, 8.33, 9.17, 8.58],
)


def test_reproduces_table_1_of_the_paper(tmp_path):
    before = np.sum(UNMODIFIED, 0)
    after = np.sum(MODIFIED, 0)
    comparison = compare_runs(
        write_runs_with_energies(tmp_path / "a", before.tolist()),
        write_runs_with_energies(tmp_path / "b", after.tolist()),
    )
    total = index_by_name(comparison.table())["[total]"]
    assert (total["before_j"], total["after_j"]) == pytest.approx((23.752, 16.906))
    assert round(total["change_percent"], 1) == -28.8
    expected = np.array(stats.ttest_ind(after, before, equal_var=False).confidence_interval()) / 0.23752
    assert (total["ci_low_percent"], total["ci_high_percent"]) == pytest.approx(expected)
    assert (total["verdict"], total["source"], comparison.warnings) == ("lower", "measured", [])


def test_processes_are_matched_by_name(tmp_path):
    for name, names in (("a", ("A", "B")), ("b", ("B", "[total]"))):
        (tmp_path / name).mkdir()
        import_design_example(tmp_path / name, names).close()
    comparison = compare_runs(tmp_path / "a", tmp_path / "b", split="equal")
    rows = index_by_name(comparison.table())
    assert {name: (row["before_j"], row["after_j"]) for name, row in rows.items()} == {
        "[total]": pytest.approx((10, 10)),
        "A": pytest.approx((6.75, 0)),
        "B": pytest.approx((1.25, 6.75)),
        "[total] (a process)": pytest.approx((0, 1.25)),
        "[idle]": pytest.approx((1.5, 1.5)),
        "[unattributed]": pytest.approx((0.5, 0.5)),
    }
    assert list(rows)[:3] == ["[total]", "A", "B"]
    assert "only-before" in rows["A"]["flags"]
    assert rows["[total] (a process)"]["change_percent"] is None
    assert {row["ci_low_percent"] for row in rows.values()} == {None}
    seconds, watts = (
        index_by_name(comparison.table("processes", quantity))["B"] for quantity in ("duration", "power")
    )
    assert (seconds["before_s"], seconds["after_s"]) == pytest.approx((0.5, 2))
    assert (watts["before_w"], watts["after_w"]) == pytest.approx((1.25 / 4, 6.75 / 4))


def test_blocks_are_matched_across_processes_and_unknown_is_not_zero(tmp_path):
    for name, task, end_s in (("a", ("old", 10), 3), ("b", ("new", 20), 2)):
        (tmp_path / name).mkdir()
        log = [
            format_switch(0, 0, IDLE, task),
            format_marker(1, 0, task, "work"),
            format_marker(end_s, 0, task),
            format_switch(4, 0, task, IDLE),
        ]
        import_texts(tmp_path / name, format_power_csv([1, 3, 5, 1]), log).close()
    work = index_by_name(compare_runs(tmp_path / "a", tmp_path / "b").table("blocks"))["work"]
    assert (work["before_j"], work["after_j"]) == pytest.approx((8, 3))
    without_log = compare_runs(tmp_path / "a", write_runs_with_energies(tmp_path / "c", [10]))
    for table, name in (("blocks", "work"), ("processes", "old")):
        row = index_by_name(without_log.table(table))[name]
        assert (row["after_j"], row["verdict"]) == (None, "not known")


def test_campaign_breakdowns_sum_to_total_and_match_ground_truth(tmp_path):
    variants = {"short": {"variables": {"S": 0.5}}, "long": {"variables": {"S": 1}}}
    status = run_virtual_campaign(
        tmp_path, script="compress {{S}}", duration_s=1.5, repeat=3, variants=variants
    )
    comparison = compare_variants(status.directory)["long"]
    for name in ("processes", "wakeups", "rails"):
        for quantity, column in (("energy", "difference_j"), ("power", "after_w")):
            total, *rows = comparison.table(name, quantity).column(column)
            assert sum(rows) == pytest.approx(total, rel=1e-9)
    row = list(comparison.table())[1]
    truth_j = [
        index_by_name(open_run(path).table("truth"))["compress"]["cpu_energy_j"]
        for path in status.paths("long")
    ]
    assert (row["name"], row["verdict"]) == ("compress", "higher")
    assert row["after_j"] == pytest.approx(np.mean(truth_j), rel=0.01)
    assert index_by_name(comparison.table("blocks", "duration"))["deflate"]["difference_s"] == pytest.approx(
        0.5, abs=0.02
    )
    assert list(comparison.table("settings")) == [
        {"setting": "Run script", "before": "compress 0.5", "after": "compress 1"}
    ]
    assert comparison.warnings == []
    assert status.variants().column("ci_low_percent")[1] == pytest.approx(
        comparison.table().column("ci_low_percent")[0]
    )


def test_user_range_takes_precedence_over_phase(tmp_path, demo_path):
    paths = [shutil.copy(demo_path, tmp_path / name) for name in ("a.h5", "b.h5")]
    for path in paths:
        with open_run(path) as run:
            run.name_range("Script", 2, 4)
    expected_j = open_run(demo_path).rails(2, 4).total_j
    assert compare_runs(*paths, named="Script").total().before == pytest.approx(expected_j)


def test_scope_selects_named_range_with_skip_and_length(tmp_path):
    before = [
        import_csv_run(tmp_path / "a" / f"{index}.h5", format_power_csv([1, 2 + index, 4, 8]))
        for index in range(2)
    ]
    after = import_csv_run(tmp_path / "b.h5", format_power_csv([1, 1, 5, 7]))
    with open_run(before[0]) as run:
        run.name_range("Upload", 1, 3)
    with pytest.raises(InputError, match="No run of 'b' has a range named 'upload'"):
        compare_runs(before, after, named="upload")
    with open_run(after) as run:
        run.name_range("upload", 2, 4)
    comparison = compare_runs(before, after, named="upload")
    assert (comparison.total().before, comparison.total().after) == pytest.approx((6.5, 12))
    assert any("use the times of 0.h5" in note for note in comparison.notes)
    part = compare_runs(before, after, named="upload", skip_s=0.5, length_s=1).total()
    assert (part.before, part.after) == pytest.approx((3.25, 6))
    with pytest.raises(InputError, match="nothing to compare"):
        compare_runs(before, after, skip_s=4)


def test_incomparable_sides_get_warnings(tmp_path):
    (plain,) = write_runs_with_energies(tmp_path / "plain", [4])
    (long,) = write_runs_with_energies(tmp_path / "long", [4], seconds=8)
    with_gap = import_csv_run(tmp_path / "gappy.h5", format_power_csv([1, "", 1, 1]))
    other = import_csv_run(tmp_path / "other.h5", format_power_csv([1] * 4).replace("Power", "GPU power"))
    same_seed = [tmp_path / "one.h5", tmp_path / "two.h5"]
    for path in same_seed:
        run_experiment(
            path, fast=True, bench=write_low_rate_bench(tmp_path), duration_s=4, script="logger"
        ).close()
    for after, expected in (
        (long, ["lengths are unequal: 4.000 s before, 8.000 s after"]),
        (with_gap, [r"Coverage is poor in gappy.h5, down to 75.0%"]),
        (other, ["rails differ"]),
        (plain, ["Both sides have 0.h5"]),
        (same_seed, ["measured before, simulated after", "rails differ", "one seed"]),
    ):
        comparison = compare_runs(plain, after)
        assert len(comparison.warnings) == len(expected), comparison.warnings
        assert all(map(re.search, expected, comparison.warnings)), comparison.warnings
        assert "unfair" in comparison.table().column("flags")[0]
    assert compare_runs(plain, same_seed).source == "simulated"


def test_duplicate_run_counts_once(tmp_path):
    first, second = write_runs_with_energies(tmp_path, [4, 5])
    copy = tmp_path / "copy.h5"
    copy.write_bytes(first.read_bytes())
    comparison = compare_runs([first, first, copy], second)
    assert comparison.total().runs == (1, 1)
    assert "the same run as 0.h5" in comparison.notes[0]


def test_changed_file_invalidates_cached_summary(tmp_path):
    first, second = write_runs_with_energies(tmp_path, [4, 5])
    assert compare_runs(first, second).total().after == pytest.approx(5)
    import_csv_run(second, format_power_csv([2] * 4), overwrite=True)
    assert compare_runs(first, second).total().after == pytest.approx(8)
