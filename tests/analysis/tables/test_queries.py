"""Wake-ups, slices, calls, groups, histograms, units and named ranges."""

import shutil
from random import Random

import h5py
import numpy as np
import pytest

from powermemo_gui import InputError, open_run
from powermemo_gui.analysis.attribution import checkpoints
from tests.support.cases import make_random_case, write_case
from tests.support.command import csv_rows, powermemo
from tests.support.runs import (
    IDLE,
    format_event,
    format_marker,
    format_power_csv,
    format_switch,
    import_design_example,
    import_texts,
    index_by_name,
)

A = ("A", 10)
B = ("B", 11)


def idle(time_s, state, cpu=0):
    return format_event(
        time_s, cpu, IDLE, f"cpu_idle: state={4294967295 if state is None else state} cpu_id={cpu}"
    )


def test_wakeup_causes_and_idle_residency(tmp_path):
    timer = "hrtimer_expire_entry: hrtimer=00000000c0ffee00 function={} now=123"
    log = [idle(0, 1), idle(0, 0, cpu=1)]
    for time_s in (1, 2):  # an Arm board: the timer's interrupt carries the timer that wakes A
        log += [idle(time_s, None), format_event(time_s, 0, IDLE, "irq_handler_entry: irq=3 name=arch_timer")]
        log += [
            format_event(time_s + 0.001, 0, IDLE, timer.format(function))
            for function in ("tick_sched_timer", "hrtimer_wakeup")
        ]
        log += [
            format_switch(time_s + 0.002, 0, IDLE, A),
            format_switch(time_s + 0.099, 0, A, IDLE),
            idle(time_s + 0.1, 1),
        ]
    # An interrupt that runs nothing, and is handled before its CPU says that it is awake.
    log += [
        format_event(3, 1, IDLE, "irq_handler_entry: irq=40 name=gpio keys"),
        idle(3.004, None, 1),
        idle(3.01, 0, 1),
    ]
    watts = np.full(400, 0.5)
    watts[100:110] = 2
    watts[200:210] = 3
    watts[300] = 1.5
    run = import_texts(tmp_path, format_power_csv(watts, 0.01), [*log, idle(4, None), idle(4, None, 1)])
    actual = [
        tuple(row[key] for key in ("cause", "process", "count", "energy_j", "above_idle_j"))
        for row in run.table("wakeups", split="equal")
    ]
    assert actual == [
        ("timer hrtimer_wakeup", "A", 2, pytest.approx(0.5), pytest.approx(0.4)),
        ("interrupt gpio keys", None, 1, pytest.approx(0.015), pytest.approx(0.01)),
        ("[idle]", None, None, pytest.approx(3.79 * 0.5), None),
    ]
    (cut, *_) = run.table("wakeups", 1.05, 2.02, split="equal")
    assert (cut["count"], cut["energy_j"]) == (1, pytest.approx(0.05 * 2 + 0.02 * 3))
    states = {
        (row["cpu"], row["state"]): (row["entries"], round(row["time_s"], 6)) for row in run.table("idle")
    }
    assert states == {
        (0, "[awake]"): (2, 0.2),
        (0, "state 1"): (3, 3.8),
        (1, "[awake]"): (1, 0.006),
        (1, "state 0"): (2, 3.994),
    }


def test_slices_and_calls_have_their_threads_energy(tmp_path):
    log = [
        format_switch(0, 0, IDLE, A),
        format_marker(0.5, 0, A, "f"),
        format_marker(1, 0, A, "f"),
        format_marker(1.5, 0, A),
        format_switch(2, 0, A, B),
    ]
    log += [
        format_switch(3, 0, B, A),
        format_marker(3.5, 0, A),
        format_marker(4, 0, A, "f"),
        format_marker(4.25, 0, A),
        format_switch(5, 0, A, IDLE),
    ]
    run = import_texts(tmp_path, format_power_csv([1, 2, 4, 8, 16]), log)
    slices = run.table("slices", process="A")
    assert (slices.column("start_s"), slices.column("energy_j")) == ([3, 0], [24, 3])
    calls = run.table("calls", block="f")
    assert [(row["duration_s"], row["cpu_time_s"], row["energy_j"]) for row in calls] == [
        (3, 2, 6.5),
        (0.25, 0.25, 4),
    ]
    assert "median 5.250 J" in " ".join(calls.notes) and len(run.table("calls", 1, 5, block="f")) == 1
    with pytest.raises(InputError, match="no process 'C'"):
        run.table("slices", process="C")


@pytest.mark.parametrize("seed", range(60))
def test_all_tables_of_a_random_run_sum_to_the_same_total(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(checkpoints, "CHUNK_PIECES", 1)
    write_case(make_random_case(seed), tmp_path / "run.h5")
    run = open_run(tmp_path / "run.h5")
    range_s = sorted(Random(seed).uniform(*run.span_s) * part for part in (0.3, 1))
    processes = run.processes(*range_s)
    for name, column in (("names", "total_energy_j"), ("tree", "total_energy_j"), ("wakeups", "energy_j")):
        assert sum(filter(None, run.table(name, *range_s).column(column))) == pytest.approx(
            processes.total_j or 0, abs=1e-9
        )
    slices = list(run.table("slices", *range_s, split="equal"))
    for row in (row for row in run.processes(*range_s, split="equal") if row["pid"]):
        matching = [slice_row for slice_row in slices if slice_row["pid"] == row["pid"]]
        assert sum(slice_row["duration_s"] for slice_row in matching) == pytest.approx(row["cpu_time_s"])
        if all(slice_row["energy_j"] is not None for slice_row in matching):
            assert sum(slice_row["energy_j"] for slice_row in matching) == pytest.approx(
                row["cpu_energy_j"], abs=1e-9
            )
    histogram = list(run.table("histogram", *range_s))
    for rail in run.rails(*range_s):
        matching = [bin_row for bin_row in histogram if bin_row["rail"] == rail["rail"]]
        assert sum(bin_row["energy_j"] for bin_row in matching) == pytest.approx(
            rail["energy_j"] or 0, abs=1e-9
        )


def test_stack_and_tree_sum_to_the_process_table(demo_path):
    run = open_run(demo_path)
    rows = index_by_name(run.processes(1, 9))
    stack = run.table("stack", 1, 9)
    tree = index_by_name(run.table("tree", 1, 9))
    for name in ("encoder", "uploader"):
        assert sum(row["energy_j"] for row in stack if row["name"] == name) == pytest.approx(
            rows[name]["total_energy_j"]
        )
    assert sum(stack.column("energy_j")) == pytest.approx(stack.total_j)
    started = [row["total_energy_j"] for row in run.processes(1, 9) if (row["pid"] or 0) >= tree["sh"]["pid"]]
    assert tree["sh"]["tree_energy_j"] == pytest.approx(sum(started)) and tree["camera"]["depth"] == 1


def test_histogram_is_weighted_by_time(tmp_path):
    rows = [
        row
        for row in import_texts(tmp_path, format_power_csv([1, 1, 1, "", 5])).table("histogram", 0.5, 5)
        if row["time_s"]
    ]
    assert [(row["low_w"], row["time_s"], row["energy_j"]) for row in rows] == [(1, 2.5, 2.5), (5, 1, 5)]


@pytest.mark.parametrize("battery", ["3000 mAh 3.7 V", "11,1Wh", "3Ah at 3.7v", "3000mAh, 3.7V"])
def test_battery_life_is_computed_from_each_label_format(tmp_path, battery):
    (row,) = import_design_example(tmp_path).table("summary", battery=battery)
    assert (row["mean_power_w"], row["peak_power_w"], row["battery_life_s"]) == (
        2.5,
        5,
        pytest.approx(11.1 / 2.5 * 3600),
    )


def test_energy_is_converted_to_wh_and_mah(tmp_path):
    run = import_design_example(tmp_path)
    assert index_by_name(run.processes(unit="wh"))["A"]["total_energy_wh"] == pytest.approx(6.75 / 3600)
    assert index_by_name(run.processes(unit="mAh", battery="1 Ah 5 V"))["A"][
        "cpu_energy_mah"
    ] == pytest.approx(6.75 / 5 / 3.6)
    assert run.rails(unit="Wh").names.count("energy_wh") == 1


def test_invalid_unit_options_are_rejected(tmp_path):
    run = import_design_example(tmp_path)
    for options, message in (({"unit": "mAh"}, "needs one voltage"), ({"battery": "3000"}, "not understood")):
        with pytest.raises(InputError, match=message):
            run.processes(**options)


def test_named_ranges_are_stored_in_the_run_without_rewriting_its_data(demo_path, tmp_path):
    before = (path := tmp_path / "run.h5").write_bytes(data := demo_path.read_bytes())
    powermemo("range", path, "=Upload ✓", "--from", 2, "--to", 3, "--note", "two\nlines")
    assert "already has" in powermemo("range", path, "=upload ✓", status=2).stderr
    assert path.read_bytes()[96:before] == data[96:]  # all but HDF5's superblock
    copy = shutil.copy(path, tmp_path / "copy.h5")
    (row,) = csv_rows(powermemo("range", copy, "--format", "csv").stdout)
    assert (row["name"], row["note"], float(row["energy_j"])) == (
        "'=Upload ✓",
        "two\nlines",
        open_run(path).rails(2, 3).total_j,
    )
    assert (
        powermemo("report", copy, "--range", "=upload ✓").stdout
        == powermemo("report", demo_path, "--from", 2, "--to", 3).stdout
    )
    powermemo("range", copy, "=Upload ✓", "--remove")
    with h5py.File(copy) as hdf:
        assert len(hdf["streams/0/channel0"]) > 1e6 and open_run(copy).bookmarks == []
