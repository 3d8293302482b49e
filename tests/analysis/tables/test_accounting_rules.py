"""The accounting rules, on cases small enough to compute mentally."""

import pytest

from powermemo_gui import InputError, open_run
from powermemo_gui.analysis import cache
from powermemo_gui.analysis.attribution import checkpoints
from tests.support.runs import (
    IDLE,
    format_marker,
    format_power_csv,
    format_switch,
    import_design_example,
    import_texts,
    index_by_name,
)

A = ("a", 10)
B = ("b", 11)


def test_documented_example_totals(tmp_path):
    rows = index_by_name(import_design_example(tmp_path).processes())
    energies = {name: row["total_energy_j"] for name, row in rows.items()}
    assert energies == {"A": 6.75, "B": 1.25, "[idle]": 1.5, "[unattributed]": 0.5}
    assert (rows["A"]["cpu_time_s"], rows["A"]["cpu_power_w"]) == (2, 6.75 / 2)
    assert rows["[idle]"]["pid"] is rows["[unattributed]"]["pid"] is None
    assert {(row["source"], row["method"]) for row in rows.values()} == {("measured", "equal")}
    assert (rows["A"]["flags"], rows["B"]["flags"]) == ("", "unresolved")
    assert rows["A"]["above_idle_j"] is None  # under ten idle samples


def test_above_idle_subtracts_each_threads_share_of_idle_power(tmp_path):
    log = [
        format_switch(0, 0, A, IDLE),
        format_switch(12, 0, IDLE, A),
        format_switch(14, 1, IDLE, B),
        format_switch(16, 0, A, IDLE),
    ]
    rows = index_by_name(import_texts(tmp_path, format_power_csv([1] * 12 + [3, 3, 7, 7]), log).processes())
    assert rows["a"]["above_idle_j"] == pytest.approx(6 + 7 - 2 - 1)
    assert rows["b"]["above_idle_j"] == pytest.approx(7 - 1)


def test_gap_is_neither_zero_nor_interpolated(tmp_path):
    log = [
        format_switch(0, 0, IDLE, A),
        format_switch(2, 0, A, B),
        format_switch(3, 0, B, A),
        format_switch(4, 0, A, IDLE),
    ]
    table = import_texts(tmp_path, format_power_csv([2, "", "", 4]), log).processes()
    a = index_by_name(table)["a"]
    b = index_by_name(table)["b"]
    assert (a["cpu_energy_j"], a["cpu_power_w"], a["coverage"]) == (6, 3, pytest.approx(2 / 3))
    assert (b["cpu_energy_j"], b["cpu_power_w"], b["coverage"]) == (None, None, 0)
    assert any("only 50.0%" in note for note in table.notes)


def test_negative_power_is_kept_with_a_note(tmp_path):
    table = import_texts(tmp_path, format_power_csv([-1, -3, 1])).rails()
    assert table.column("energy_j") == [-3]
    assert any("polarity" in note for note in table.notes)


def test_block_energy_excludes_time_when_its_thread_is_descheduled(tmp_path):
    log = [
        format_switch(0, 0, IDLE, A),
        format_marker(1, 0, A, "outer"),
        format_marker(2, 0, A, "inner"),
        format_switch(3, 0, A, B),
        format_switch(4, 0, B, A),
        format_marker(5, 0, A),
        format_marker(6, 0, A),
        format_marker(6.5, 0, A, "never ended"),
        format_switch(7, 0, A, IDLE),
    ]
    rows = index_by_name(import_texts(tmp_path, format_power_csv([1, 2, 4, 8, 16, 32, 64]), log).blocks())
    columns = ("calls", "wall_time_s", "cpu_time_s", "energy_j", "self_energy_j")
    assert [rows["outer"][column] for column in columns] == [1, 5, 4, 54, 34]
    assert [rows["inner"][column] for column in columns] == [1, 3, 2, 20, 20]
    assert "open" in rows["never ended"]["flags"].split()


def test_blocks_without_a_scheduler_log_count_overlaps_once(tmp_path):
    blocks = "name,start,end\nall,0,4\npart,0.5,2\npart,1,2.5\n"
    rows = index_by_name(import_texts(tmp_path, format_power_csv([1, 3, 5, 1]), blocks=blocks).blocks())
    assert (rows["part"]["energy_j"], rows["part"]["calls"], rows["part"]["cpu_time_s"]) == (6, 2, None)
    assert (rows["all"]["energy_j"], rows["all"]["self_energy_j"]) == (10, 4)


def test_energy_is_empty_without_a_meter(tmp_path):
    table = import_texts(
        tmp_path, log=[format_switch(5, 0, IDLE, A), format_switch(7, 0, A, IDLE)]
    ).processes()
    assert (table.start_s, table.end_s, table.total_j) == (0, 2, None)
    assert index_by_name(table)["a"]["cpu_time_s"] == 2
    assert set(table.column("total_energy_j")) == {None}


def test_excessive_nesting_fails_blocks_but_not_processes(tmp_path):
    log = [
        format_switch(0, 0, IDLE, A),
        *(format_marker(n / 1000, 0, A, "again") for n in range(1100)),
        format_switch(2, 0, A, IDLE),
    ]
    run = import_texts(tmp_path, format_power_csv([1, 1]), log)
    with pytest.raises(InputError, match="more than 1000 deep"):
        run.blocks()
    assert index_by_name(run.processes())["a"]["cpu_energy_j"] == pytest.approx(2)


@pytest.mark.parametrize("range_s", [(3, 1), (9, 12), (float("nan"), 2), (2, 2)])
def test_invalid_range_is_rejected(tmp_path, range_s):
    with pytest.raises(InputError, match="range"):
        import_design_example(tmp_path).processes(*range_s)


def test_reopened_run_uses_the_cache_and_recovers_from_corruption(tmp_path, demo_path, monkeypatch):
    monkeypatch.setattr(cache, "_MIN_RUN_BYTES", 0)
    first = open_run(demo_path).processes().rows
    with monkeypatch.context() as patch:
        patch.delattr(checkpoints.EnergyCheckpoints, "_compute_checkpoints")
        assert open_run(demo_path).processes().rows == first
    for path in (tmp_path / "cache").rglob("*.npy"):
        path.write_bytes(path.read_bytes()[:200])
    assert open_run(demo_path).processes().rows == first


def test_table_converts_to_polars_and_pandas(tmp_path):
    table = import_design_example(tmp_path).processes()
    assert table.to_polars()["total_energy_j"].sum() == table.to_pandas()["total_energy_j"].sum() == 10
    assert table.to_pandas()["pid"].isna().tolist() == [False, False, True, True]
