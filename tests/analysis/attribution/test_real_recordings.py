"""The main job with no options, on real phones' recordings."""

import gzip
import re

import numpy as np
import pytest

from powermemo_gui import import_run
from tests.support.battor import POWER_NAME, TRACE_NAME, BattorPair
from tests.support.command import csv_rows, powermemo
from tests.support.runs import assert_energy_conserved, index_by_name


def test_the_battor_pair_is_explained_on_held_out_time(tmp_path, samples):
    path = tmp_path / "run.h5"
    powermemo("import", "--power", samples / POWER_NAME, "--activity", samples / TRACE_NAME, "-o", path)
    (row,) = csv_rows(powermemo("report", path, "--table=fit", "--format=csv").stdout)
    assert float(row["held_out_r_squared"]) >= 0.8
    assert float(row["bin_s"]) == pytest.approx(0.01, rel=0.1)
    report = powermemo("report", path, "--format=csv")
    assert "on held-out time" in report.stderr
    rows = csv_rows(report.stdout)
    assert sum(float(row["total_energy_j"] or 0) for row in rows) == pytest.approx(11.196123, abs=1e-6)
    assert rows[0]["name"] == "CrRendererMain"
    assert float(rows[0]["uncertainty_j"]) < 0.2 * float(rows[0]["cpu_energy_j"])


def test_watts_added_to_real_threads_are_recovered(tmp_path, samples):
    pair = BattorPair(samples)
    original_j = pair.measure_above_idle_j(tmp_path, {})
    # The renderer, the compositor of the system, and a background thread.
    errors = pair.measure_recovery(tmp_path, {8394: 0.5, 175: 0.8, 764: 0.3}, original_j)
    assert errors == pytest.approx([0, 0, 0], abs=0.1)


def test_a_phones_one_second_rails_go_to_threads_and_not_to_idle_time(tmp_path, samples):
    run = import_run(tmp_path / "run.h5", activity=samples / "perfetto/pixel6pro-rails.perfetto-trace")
    assert sorted(run.table("fit").column("rail")) == ["cpu.big", "cpu.little", "cpu.mid"]
    assert_energy_conserved(run)
    big = index_by_name(run.processes(rail="cpu.big"))
    assert sum(row["total_energy_j"] or 0 for row in run.processes(rail="cpu.big")) == pytest.approx(0.234764)
    # Only threads raise a cluster's power above that of its quietest sample.
    quietest_w = min(run.table("histogram", rail="cpu.big").column("low_w"))
    assert big["[idle]"]["cpu_power_w"] < 1.5 * quietest_w
    assert (
        index_by_name(run.processes(rail="cpu.big", split="equal"))["[idle]"]["cpu_power_w"]
        > 1.5 * quietest_w
    )


@pytest.fixture
def battor_run(tmp_path, samples):
    with import_run(tmp_path / "run.h5", power=samples / POWER_NAME, activity=samples / TRACE_NAME) as run:
        yield run


def sum_call_durations_s(trace_path, thread, block, start_s):
    """Pair the markers of `thread` in the trace's text, from `start_s` after its first switch."""
    with gzip.open(trace_path, "rt") as file:
        markers = re.findall(
            rf"{thread}-\d+ .* ([\d.]+): tracing_mark_write: ([BE])\|?\d*\|?(.*)", file.read()
        )
    stack = []
    total_s = 0
    for time_text, kind, name in markers:
        if float(time_text) < start_s:
            continue
        if kind == "B":
            stack.append((name, float(time_text)))
        elif stack:
            name, begin_s = stack.pop()
            total_s += float(time_text) - begin_s if name == block else 0
    return total_s


@pytest.mark.parametrize("block", ["eglSwapBuffers", "queueBuffer"])
def test_nested_calls_whose_end_markers_were_overwritten_do_not_stay_open(battor_run, samples, block):
    (clock_map,) = battor_run.file.clock_maps
    log_start_s = np.interp(7, np.array(clock_map.target_ns) / 1e9, np.array(clock_map.source_ns) / 1e9)
    expected_s = sum_call_durations_s(samples / TRACE_NAME, "CrGpuMain", block, log_start_s)

    (row,) = [row for row in battor_run.blocks(7, 15) if (row["name"], row["pid"]) == (block, 8233)]

    assert row["wall_time_s"] == pytest.approx(expected_s, rel=0.02)


def test_notes_name_the_range_in_which_every_cpu_is_known(battor_run):
    # CPU 0's first switch is 6.94 s into the power trace.
    assert any("Every CPU is known from 6.9" in note for note in battor_run.processes().notes)


def test_activity_log_given_as_power_file_is_identified(tmp_path, samples):
    for name in (TRACE_NAME, "perfetto/pixel6pro-rails.perfetto-trace"):
        result = powermemo("import", "--power", samples / name, "-o", tmp_path / "run.h5", status=2)
        assert "is an activity log" in result.stderr
