"""Each recorder against the kernel's scheduler statistics, in QEMU guests."""

import pytest

from tests.support.boards import (
    ScriptedObserver,
    get_marker_times_s,
    get_spans_s,
    get_switch_in_times_s,
    record_run,
)
from tests.support.runs import assert_energy_conserved, index_by_name

RECORDERS = ["module", "perf", "tracefs"]


@pytest.mark.parametrize("recorder", RECORDERS)
def test_switch_counts_and_cpu_times_match_schedstat(guest, tmp_path, recorder, timing_tolerance):
    run = record_run(tmp_path, guest.settings(recorder), "workload count")
    assert (run.details.status, run.file.boots[0].recorder) == ("complete", recorder)
    (counted_s,) = get_marker_times_s(run, "counted")
    rows = index_by_name(run.processes(0, counted_s))
    lines = run.file.read_output().splitlines()
    assert len(lines) == 4
    for name, fields in (line.split("|") for line in lines):
        pid, cpu_ns, _, switch_count = map(int, fields.split())
        assert rows[name]["pid"] == pid
        assert (get_switch_in_times_s(run, pid) < counted_s).sum() == switch_count
        if name != "sleeper":
            with timing_tolerance():
                assert rows[name]["cpu_time_s"] == pytest.approx(cpu_ns / 1e9, rel=0.02)
    assert rows["pmemo_client"]["cpu_time_s"] > 0
    assert index_by_name(run.processes())["[unattributed]"]["total_energy_j"] < 0.01
    assert_energy_conserved(run)


@pytest.mark.parametrize("recorder", RECORDERS)
def test_nested_markers_are_attributed_per_thread(guest, tmp_path, recorder, timing_tolerance):
    run = record_run(tmp_path, guest.settings(recorder), "workload threads")
    reported_s = {
        name: (float(outer), float(inner))
        for name, outer, inner in map(str.split, run.file.read_output().splitlines())
    }
    blocks = index_by_name(run.blocks())
    inner = index_by_name(run.blocks())["inner, with a long name in µJ"]
    assert (inner["calls"], inner["flags"]) == (9, "")
    with timing_tolerance():
        assert inner["cpu_time_s"] == pytest.approx(
            sum(times_s[1] for times_s in reported_s.values()), rel=0.04
        )
        assert inner["wall_time_s"] > inner["cpu_time_s"] + 9 * 0.05
    for name in ("left", "middle", "right"):
        assert (blocks[name]["calls"], blocks[name]["pid"]) == (1, inner["pid"])
        with timing_tolerance():
            assert blocks[name]["cpu_time_s"] == pytest.approx(reported_s[name][0], rel=0.04)
    nested_j = sum(blocks[name]["energy_j"] - blocks[name]["self_energy_j"] for name in reported_s)
    assert nested_j == pytest.approx(inner["energy_j"], rel=1e-9)
    assert [row["pid"] for row in run.threads() if row["name"] == "worker"] == [inner["pid"]] * 3


@pytest.mark.parametrize("recorder", ["module", "perf"])
def test_shell_block_includes_child_processes(guest, tmp_path, recorder, timing_tolerance):
    script = """
        workload spin 0.3
        pmemo-mark begin 'whole job'
        workload spin 0.3
        (pmemo-mark begin part; workload spin 0.6 & wait; pmemo-mark end)
        pmemo-mark end
        workload spin 0.3
    """
    blocks = index_by_name(record_run(tmp_path, guest.settings(recorder), script).blocks())
    assert [(row["calls"], row["flags"]) for row in blocks.values()] == [(1, ""), (1, "")]
    with timing_tolerance():
        assert 0.6 < blocks["part"]["cpu_time_s"] < 0.8
        assert 0.9 < blocks["whole job"]["cpu_time_s"] < 1.19


@pytest.mark.parametrize("recorder", RECORDERS)
def test_reused_pid_yields_two_rows(guest, tmp_path, recorder, timing_tolerance):
    reuse = "echo 4999 > /proc/sys/kernel/ns_last_pid"
    # A task is reaped just before its last switch, and only this trick can reuse its id that soon.
    script = f"{reuse}; workload spin 0.2; sleep 0.3; {reuse}; /bin/sync; true"
    run = record_run(tmp_path, guest.settings(recorder), script)
    rows = [row for row in run.processes() if row["pid"] == 5000]
    assert [row["name"] for row in rows] == ["workload", "sync"]
    with timing_tolerance():
        assert rows[0]["cpu_time_s"] > 0.19 > rows[1]["cpu_time_s"]


@pytest.mark.parametrize("recorder", RECORDERS)
def test_buffer_overflow_energy_is_unattributed(guest, tmp_path, recorder):
    script = "kill -STOP $PPID; workload pingpong 5000; workload spin 0.5; kill -CONT $PPID; sleep 2"
    run = record_run(tmp_path, guest.settings(recorder, buffer_kb=8), f"taskset -p 1 $$; {script}")
    rows = index_by_name(run.processes())
    lost_s = get_spans_s(run, "LOST")
    assert rows["[unattributed]"]["total_energy_j"] > 0.1
    assert run.processes(*lost_s[(lost_s[:, 1] - lost_s[:, 0]).argmax()]).column("name")[-2:] == [
        "[idle]",
        "[unattributed]",
    ]
    assert index_by_name(run.processes(run.span_s[1] - 0.3))["[unattributed]"]["total_energy_j"] < 0.01
    lost_count = int(next(note for note in run.details.notes if "lost" in note).split()[3].replace(",", ""))
    assert lost_count > 9000
    assert_energy_conserved(run)


@pytest.mark.parametrize("recorder", RECORDERS)
def test_suspend_has_separate_row_and_recording_resumes(guest, tmp_path, recorder, timing_tolerance):
    """QEMU may resume seconds after the alarm, so the script marks the entire suspend."""
    script = """
        sleep 0.5
        pmemo-mark begin nap; rtcwake -m mem -s 4; pmemo-mark end
        sleep 1
        pmemo-mark begin work; taskset 2 workload spin 0.5; pmemo-mark end
    """
    run = record_run(tmp_path, guest.settings(recorder), script)
    (suspend_s,) = get_marker_times_s(run, "nap")
    (work_s,) = get_marker_times_s(run, "work")
    assert run.details.status == "complete"
    suspended_s = index_by_name(run.processes())["[suspended]"]["total_energy_j"]
    assert 2 < suspended_s < index_by_name(run.blocks())["nap"]["wall_time_s"]
    with timing_tolerance():
        assert index_by_name(run.processes())["workload"]["cpu_time_s"] == pytest.approx(0.53, abs=0.05)
    for awake in index_by_name(run.processes(0.1, suspend_s)), index_by_name(run.processes(work_s)):
        assert "[suspended]" not in awake
        assert awake["[unattributed]"]["total_energy_j"] < 0.05
    with timing_tolerance():
        assert run.file.clock_maps[0].error_s < 0.05
    assert_energy_conserved(run)


@pytest.mark.parametrize("recorder", RECORDERS)
def test_hotplugged_cpu_is_recorded(guest, tmp_path, recorder, timing_tolerance):
    online = "/sys/devices/system/cpu/cpu1/online"
    guest.run_ssh(f"echo 0 > {online}")
    run = record_run(
        tmp_path,
        guest.settings(recorder),
        f"sleep 1; echo 1 > {online}; sleep 0.5; taskset 2 workload spin 0.5",
    )
    with timing_tolerance():
        assert index_by_name(run.processes())["workload"]["cpu_time_s"] == pytest.approx(0.53, abs=0.05)


def test_task_without_context_switches_is_not_idle(guest, tmp_path, timing_tolerance):
    guest.run_ssh("taskset 2 workload spin 100000 >/dev/null 2>&1 &")
    try:
        for recorder in RECORDERS:
            rows = index_by_name(record_run(tmp_path, guest.settings(recorder), "", duration_s=1).processes())
            with timing_tolerance():
                assert rows["workload"]["cpu_time_s"] > 0.7 > 0.1 > rows["[idle]"]["total_energy_j"]
    finally:
        guest.run_ssh("killall workload")


def test_wall_clock_step_does_not_shift_timestamps(guest, tmp_path, timing_tolerance):
    script = "pmemo-mark begin step; date -s @$(($(date +%s) + 7200)); sleep 1; pmemo-mark end"
    observer = ScriptedObserver()
    run = record_run(tmp_path, guest.settings("module"), script, observer)
    with timing_tolerance():
        assert index_by_name(run.blocks())["step"]["wall_time_s"] == pytest.approx(1.1, abs=0.2)
    assert "[suspended]" not in index_by_name(run.processes())
    assert any(
        "pmemo_client" in event.table.column("name") for event in observer.events if hasattr(event, "table")
    )
