"""Link outages, crashes, reboots and full disks, reproduced on QEMU guests."""

import signal
import subprocess
import threading
import time

import pytest

from powermemo_gui import open_run
from powermemo_gui.target.protocol import log_poller
from tests.support.boards import (
    ScriptedObserver,
    get_marker_times_s,
    get_spans_s,
    get_switch_in_times_s,
    record_run,
)
from tests.support.command import POWERMEMO, powermemo
from tests.support.runs import assert_energy_conserved, index_by_name
from tests.vm.guest import ON_ONE_KERNEL

ON_MODULE_AND_PERF = pytest.mark.parametrize("recorder", ["module", "perf"])
SIGNAL_IGNORING_SCRIPT = """
    (setsid sh -c 'trap "" TERM HUP; workload spin 1000' &)
    env -i /bin/workload spin 1000 &
    echo started
    sleep 1000
"""


def cut_link(guest, seconds):
    guest.send_monitor_command("set_link n0 off")
    threading.Timer(seconds, guest.send_monitor_command, ["set_link n0 on"]).start()


def assert_switch_count_matches_schedstat(run):
    """Check the last process that `workload count` reports."""
    schedstat_line = run.file.read_output().splitlines()[-1]
    pid, _, _, switch_count = map(int, schedstat_line.split("|")[1].split())
    assert (get_switch_in_times_s(run, pid) < get_marker_times_s(run, "counted")[0]).sum() == switch_count


def restore_default_sigint():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits it ignored


def start_command(guest, path, script, *options):
    """Start `powermemo run`, and return its process once the script has printed "started"."""
    path.with_suffix(".sh").write_text(script)
    access = "--target", guest.settings()["host"], "-i", guest.key, "--host-key", guest.fingerprint
    arguments = [*POWERMEMO, "run", "-o", path, "--script", path.with_suffix(".sh"), *access, *options]
    process = subprocess.Popen(
        list(map(str, arguments)),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=restore_default_sigint,
    )
    assert process.stderr.readline() == "started\n"
    return process


@ON_ONE_KERNEL
@pytest.mark.parametrize(("recorder", "seconds"), [("module", 60), ("perf", 8)])
def test_link_outage_loses_no_records(guest, tmp_path, recorder, seconds):
    observer = ScriptedObserver(started=lambda: cut_link(guest, seconds))
    run = record_run(tmp_path, guest.settings(recorder), "echo started; sleep 3; workload count", observer)
    assert run.details.status == "complete"
    assert run.span_s[1] > seconds
    assert any("link to the target was down" in note for note in run.details.notes)
    assert_switch_count_matches_schedstat(run)
    assert index_by_name(run.processes())["[unattributed]"]["total_energy_j"] < 0.01


@ON_ONE_KERNEL
def test_target_enforces_duration_during_link_outage(guest, tmp_path, timing_tolerance):
    observer = ScriptedObserver(started=lambda: cut_link(guest, 9))
    run = record_run(tmp_path, guest.settings(), "echo started; workload spin 100", observer, duration_s=2)
    assert run.details.status == "complete"
    with timing_tolerance():
        assert run.span_s[1] == pytest.approx(2, abs=0.2)
    assert get_spans_s(run, "LOGGED").max() > 8
    with timing_tolerance():
        assert get_switch_in_times_s(run, index_by_name(run.processes())["workload"]["pid"]).max() < 2.5


@ON_ONE_KERNEL
@ON_MODULE_AND_PERF
def test_stop_kills_process_tree_within_five_seconds(guest, tmp_path, recorder, timing_tolerance):
    observer = ScriptedObserver(started=lambda: True)
    run = record_run(tmp_path, guest.settings(recorder), SIGNAL_IGNORING_SCRIPT, observer)
    with timing_tolerance():
        assert time.monotonic() - observer.stopped_s < 5
    assert run.details.status == "stopped"
    assert "workload" in index_by_name(run.processes())


@ON_ONE_KERNEL
def test_sigint_stops_run_and_prints_table(guest, tmp_path):
    process = start_command(guest, tmp_path / "run.h5", SIGNAL_IGNORING_SCRIPT)
    process.send_signal(signal.SIGINT)
    table, stderr = process.communicate()
    assert (process.returncode, "(stopped)" in stderr, "workload" in table) == (0, True, True)


@pytest.mark.parametrize("recorder", ["module", "perf", "tracefs"])
def test_killed_daemon_fails_run_and_cleans_up(guest, tmp_path, recorder, timing_tolerance):
    script = "workload spin 0.5; sleep 1; workload spin 1000 & kill -9 $PPID; wait"
    run = record_run(tmp_path, guest.settings(recorder), script)
    assert (run.details.status, "daemon on the target ended" in run.details.message) == ("failed", True)
    with timing_tolerance():
        assert index_by_name(run.processes())["workload"]["cpu_time_s"] == pytest.approx(0.53, abs=0.05)
    assert_energy_conserved(run)


@ON_MODULE_AND_PERF
def test_recording_resumes_after_reboot(guest, tmp_path, recorder, timing_tolerance):
    observer = ScriptedObserver()
    observer.is_stop_requested = lambda: any(
        getattr(event, "state", "") == "recording again" for event in observer.events[:-80]
    )
    run = record_run(
        tmp_path, guest.settings(recorder), "workload spin 0.5; sleep 2; reboot -f", observer, duration_s=150
    )
    assert (run.details.status, "rebooted" in run.details.message) == ("failed", True)
    assert [boot.recorder for boot in run.file.boots] == [recorder] * 2
    down_s = get_spans_s(run, "LOGGED", 0).max(), get_spans_s(run, "LOGGED", 1).min()
    rows = index_by_name(run.processes())
    assert rows["[unattributed]"]["total_energy_j"] == pytest.approx(down_s[1] - down_s[0], abs=0.02)
    with timing_tolerance():
        assert rows["workload"]["cpu_time_s"] == pytest.approx(0.53, abs=0.05)
    assert "[idle]" in index_by_name(run.processes(down_s[1]))


@ON_ONE_KERNEL
@ON_MODULE_AND_PERF
def test_full_target_disk_loses_no_records_while_host_is_connected(guest, tmp_path, recorder):
    run = record_run(tmp_path, guest.settings(recorder), "cat /dev/zero > filler 2>&-; workload count")
    assert run.details.status == "complete"
    assert_switch_count_matches_schedstat(run)


@ON_ONE_KERNEL
def test_log_over_size_limit_is_truncated_with_note(guest, tmp_path):
    script = "workload marks 150000; du -sk $PMEMO_RUN/log > size; sleep 1; exit $(($(cut -f1 size) > 1100))"
    run = record_run(tmp_path, guest.settings("module", link="radio", log_mb=1), script)
    assert run.details.status == "complete"
    assert any("lost" in note for note in run.details.notes)
    assert index_by_name(run.processes())["[unattributed]"]["total_energy_j"] > 1
    assert_energy_conserved(run)


@ON_ONE_KERNEL
@ON_MODULE_AND_PERF
def test_recover_fetches_log_after_host_crash(guest, tmp_path, recorder):
    options = ("--module", guest.module) if recorder == "module" else ()
    path = tmp_path / "run.h5"
    script = "echo started; read line < /tmp/start; workload count; echo > /tmp/done; sleep 999"
    guest.run_ssh("rm -f /tmp/start /tmp/done; mkfifo /tmp/start /tmp/done")
    process = start_command(guest, path, script, *options)
    process.kill()
    process.communicate()
    assert "spinner" not in index_by_name(open_run(path).processes())
    guest.run_ssh("echo > /tmp/start; read line < /tmp/done; rm /tmp/start /tmp/done")
    assert "with the rest" in powermemo("recover", path).stdout
    run = open_run(path)
    assert (run.details.status, run.file.read_output().count("started")) == ("interrupted", 1)
    assert_switch_count_matches_schedstat(run)
    pids = [pid for pid in run.processes().column("pid") if pid]
    assert len(pids) == len(set(pids))
    assert "whole already" in powermemo("recover", path).stdout


@ON_ONE_KERNEL
@pytest.mark.parametrize("status", ["complete", "stopped"])
def test_link_timeout_leaves_only_recoverable_log(guest, tmp_path, status):
    observer = ScriptedObserver(
        started=lambda: guest.send_monitor_command("set_link n0 off") or status == "stopped"
    )
    run = record_run(
        tmp_path, guest.settings("module", patience_s=3), SIGNAL_IGNORING_SCRIPT, observer, duration_s=2
    )
    assert (run.details.status, run.details.message) == ("failed", log_poller.UNREACHABLE_MESSAGE)
    guest.send_monitor_command("set_link n0 on")
    assert [leftover.partition(".")[0] for leftover in guest.list_leftovers()] == ["/tmp/powermemo"]
    powermemo("recover", run.file.path)
    run = open_run(run.file.path)
    assert index_by_name(run.processes())["[unattributed]"]["total_energy_j"] < 0.01
    assert run.details.status == status


@pytest.mark.parametrize("recorder", ["module", "perf", "tracefs"])
def test_quiet_mode_closes_ssh_and_does_not_wake_target(guest, tmp_path, recorder):
    script = "netstat -tn | grep -c ESTABLISHED; exec sleep 1000"
    run = record_run(
        tmp_path, guest.settings(recorder, quiet=True, patience_s=3), script, duration_s=8, pre_roll_s=0.5
    )
    assert (run.details.status, run.file.read_output()) == ("complete", "0\n")
    assert not {"pmemo_client", "dropbear"} & set(index_by_name(run.processes(2, 8)))
    assert "run.sh" not in index_by_name(run.processes(0, 0.45))


def test_host_waits_for_target_suspended_past_duration(guest, tmp_path, timing_tolerance):
    run = record_run(tmp_path, guest.settings("module", quiet=True), "rtcwake -m mem -s 9", duration_s=4)
    assert run.details.status == "complete"
    with timing_tolerance():
        assert index_by_name(run.processes(3, 4))["[suspended]"]["total_energy_j"] == pytest.approx(
            1, abs=0.01
        )


@ON_ONE_KERNEL
def test_radio_link_carries_no_tcp_segments_during_run(guest, tmp_path, timing_tolerance):
    count_segments = "awk '/^Tcp: [0-9]/ { print $11, $12 }' /proc/net/snmp"
    run = record_run(
        tmp_path,
        guest.settings(link="radio"),
        f"sleep 1; {count_segments}; sleep 3; {count_segments}; exit 3",
    )
    counts = run.file.read_output().split()
    assert counts[:2] == counts[2:]
    assert "exit status 3" in run.details.message
    with timing_tolerance():
        assert run.span_s[1] < 6
