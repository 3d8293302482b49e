"""Traces from real phones, against their known answers and Perfetto's trace processor."""

from collections import Counter

import numpy as np
import pytest

from powermemo_gui import import_run
from powermemo_gui.core.records import END_OF_BLOCK, PowerKind
from tests.support.command import csv_rows, powermemo
from tests.support.runs import assert_energy_conserved, index_by_name
from tests.support.trace_processor import CPU_TIME_BY_TID

PIXEL = "perfetto/pixel6pro-rails.perfetto-trace"
PLAIN = "perfetto/plain-switches.perfetto-trace"


def sum_complete_slices_ns(activity, skip_first=False):
    """Return each task's time between two switches that agree, which is what the trace processor counts.

    It also drops each CPU's first compact switch, as `skip_first` does.
    """
    switches = activity.switches[np.argsort(activity.switches["cpu"], kind="stable")]
    if skip_first:
        switches = switches[np.diff(switches["cpu"], prepend=-1) == 0]
    is_complete = (switches["cpu"][:-1] == switches["cpu"][1:]) & (switches["next"][:-1] >= 0)
    is_complete &= switches["next"][:-1] == switches["prev"][1:]
    durations_ns = np.diff(switches["time_ns"])[is_complete]
    return np.bincount(switches["next"][:-1][is_complete], durations_ns, len(activity.tasks))


def test_pixel_trace_gives_its_known_answers(samples, tmp_path):
    run = import_run(tmp_path / "run.h5", activity=samples / PIXEL)
    activity = run.file.read_boot_activity(run.file.boots[0])
    assert (activity.boot.cpus, len(activity.switches)) == (8, 61_197)
    process_names = np.array(activity.names)[activity.tasks["name"][activity.tasks["process"]]]
    time_ns = sum_complete_slices_ns(activity)[process_names == "system_server"].sum()
    assert time_ns / 1e9 == pytest.approx(1.377808, abs=1e-6)
    energy_j = {row["rail"]: row["energy_j"] for row in run.rails()}
    expected_j = {
        "cpu.little": 0.983590,
        "cpu.mid": 0.406797,
        "cpu.big": 0.234764,
        "display": 8.513962,
        "modem": 1.000807,
    }
    assert len(energy_j) == 16
    assert {name: energy_j[name] for name in expected_j} == pytest.approx(expected_j, abs=1e-9)
    assert {rail.name: rail.cpus for rail in run.file.rails if rail.role == "cpu"} == {
        "cpu.little": (0, 1, 2, 3),
        "cpu.mid": (4, 5),
        "cpu.big": (6, 7),
    }
    assert "battery was left out" in " ".join(run.details.notes)
    assert_energy_conserved(run)


def test_plain_trace_gives_its_known_answers(samples, tmp_path):
    run = import_run(tmp_path / "run.h5", activity=samples / PLAIN)
    activity = run.file.read_boot_activity(run.file.boots[0])
    assert (len(activity.switches), len(run.file.rails)) == (8111, 0)
    time_ns = dict(zip(activity.tasks["tid"], sum_complete_slices_ns(activity), strict=True))
    assert (time_ns[1137] / 1e9, time_ns[2201] / 1e9) == pytest.approx((0.455248, 0.163990), abs=1e-6)
    # The first 11 s lie between an earlier session's events and this one's, and belong to no thread.
    assert not [row for row in run.threads(0.1, 10.8) if row["tid"]]


@pytest.mark.parametrize("name", [PIXEL, PLAIN])
def test_records_match_trace_processor(samples, tmp_path, trace_processor, name):
    run = import_run(tmp_path / "run.h5", activity=samples / name)
    activity = run.file.read_boot_activity(run.file.boots[0])
    trace_processor.load(samples / name)
    actual_ns = Counter()
    times_ns = sum_complete_slices_ns(activity, skip_first=name == PIXEL)
    for tid, time_ns in zip(activity.tasks["tid"].tolist(), times_ns, strict=True):
        actual_ns[tid] += int(time_ns)
    assert +actual_ns == {tid: time_ns for tid, time_ns in trace_processor.query(CPU_TIME_BY_TID) if tid}

    pid_of_tid = dict(
        zip(activity.tasks["tid"], activity.tasks["tid"][activity.tasks["process"]], strict=True)
    )
    groups = trace_processor.query("select tid, pid from thread join process using (upid) where tid > 0")
    assert [(tid, pid) for tid, pid in groups if actual_ns[tid] and pid_of_tid[tid] != pid] == []

    for kind, track_type in ((PowerKind.FREQUENCY, "cpu_frequency"), (PowerKind.IDLE, "cpu_idle")):
        expected = trace_processor.query(
            "select ts, cpu, iif(value > 4e9, -1, value) as state from counter "
            f"join cpu_counter_track as track on track_id = track.id where track.type = '{track_type}'"
        )
        events = activity.power[activity.power["kind"] == kind]
        assert sorted(events[["time_ns", "cpu", "value"]].tolist()) == sorted(expected)

    begins = activity.markers[activity.markers["name"] != END_OF_BLOCK]
    slices = trace_processor.query(
        "select ts, tid, slice.name from slice join thread_track on track_id = thread_track.id "
        "join thread using (utid)"
    )
    assert len(begins) > 1000
    assert {
        (time_ns, activity.tasks["tid"][task], activity.names[name] or "[empty slice name]")
        for time_ns, task, name in begins.tolist()
    } <= set(slices)

    expected_j = trace_processor.query(
        "select substr(name, 13) as rail, (max(value) - min(value)) / 1e6 as energy from counter "
        "join counter_track on track_id = counter_track.id where name like 'power.rails.%' group by name"
    )
    actual_j = {row["rail"]: row["energy_j"] for row in run.rails()} if run.file.rails else {}
    assert actual_j == pytest.approx(dict(expected_j), abs=1e-9)


def test_command_needs_only_the_trace(samples, tmp_path, trace_processor):
    result = powermemo("import", "--activity", samples / PIXEL, "-o", tmp_path / "run.h5", "--format", "csv")
    row = index_by_name(csv_rows(result.stdout))["system_server"]
    trace_processor.load(samples / PIXEL)
    ((expected_ns,),) = trace_processor.query(
        "with readings as (select min(ts) as first, max(ts) as last from counter join counter_track "
        "on track_id = counter_track.id where name like 'power.rails.%') "
        "select sum(max(min(ts + dur, last) - max(ts, first), 0)) as value from sched "
        "join thread using (utid) join process using (upid), readings "
        "where process.name = 'system_server'"
    )
    assert float(row["cpu_time_s"]) == pytest.approx(expected_ns / 1e9, abs=1e-9)
    assert float(row["cpu_energy_j"]) > 0
