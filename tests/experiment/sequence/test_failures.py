"""Failures that must not lose a recording. The real driver reads a fake NI card in real time."""

import os
import random
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

from powermemo_gui import open_run, run_experiment
from powermemo_gui.core.streams import Block, Channel, Formula, Rail, Stream, Tap
from powermemo_gui.experiment.config.bench import Bench
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.experiment.events import RunObserver, RunProgress
from powermemo_gui.experiment.job import Job
from powermemo_gui.experiment.recorder import Recorder, RecordingEnded
from powermemo_gui.experiment.sequence.runner import run_sequence
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.writer import RunWriter
from tests.support.benches import get_only_rail, make_ni_bench, record_on_bench, write_bench
from tests.support.boards import ScriptedObserver
from tests.support.command import POWERMEMO, csv_rows, powermemo
from tests.support.runs import assert_energy_conserved


def read_codes_with_h5py(path):
    with h5py.File(path, "r") as hdf:
        group = hdf.get("segments/streams/0/channel0")
        return (
            np.concatenate([group[str(index)][()] for index in range(len(group) - 1)])[: group["rows"][()]]
            if group
            else []
        )


def spawn_recorders(directory):
    """The process id of each new recording, as it arms."""
    command = [sys.executable, "-m", "tests.support.recorders", directory]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as forker:
        while True:
            forker.stdin.write(b"next\n")
            yield int(forker.stdout.readline())


def test_run_file_survives_50_random_kills(tmp_path, card, timing_tolerance):
    rate_hz = 1_000_000
    ramp = [(0.001 * step, 0.001) for step in range(1, 101)]
    fake = card({"ai0": ramp, "ai1": [(5, 0.1)]})
    record_on_bench(tmp_path, make_ni_bench(rate_hz=rate_hz), duration_s=0.1)
    table = fake.tasks[0].inputs["Dev1/ai0"].table
    delay_random = random.Random(4)
    for index, pid in zip(range(50), spawn_recorders(tmp_path), strict=False):
        path = tmp_path / f"{index}.h5"
        armed_s = time.monotonic()
        time.sleep(delay_random.uniform(0, 0.6) if index % 5 else delay_random.uniform(1, 4.6))
        received_s = time.monotonic() - armed_s
        os.kill(pid, signal.SIGKILL)
        while Path(f"/proc/{pid}").exists():
            time.sleep(0.005)
        codes = read_codes_with_h5py(path)
        with timing_tolerance():
            assert len(codes) / rate_hz > received_s - 1
        assert np.array_equal(codes, np.resize(table, len(codes)))
        with open_run(path) as run:
            assert run.details.status == "interrupted" and "interrupted" in run.processes().notes[0]
            if len(codes) > 150_000:  # the ramp's mean is 0.0505 V
                assert get_only_rail(run, 0, 0.1)["energy_j"] == pytest.approx(0.0505, rel=2e-3)
                assert_energy_conserved(run)
        path.unlink()


@pytest.mark.slow
def test_full_disk_fails_run_and_keeps_samples(tmp_path, card):
    card()
    (tmp_path / "disk").mkdir()
    run = " ".join([*POWERMEMO, "run", "--bench", str(write_bench(tmp_path, make_ni_bench(rate_hz=1e6)))])
    script = f"""
        mount -t tmpfs -o size=90m none disk || exit
        {run} --duration 60 -o disk/refused.h5 2> refused; ls disk > listed
        (until [ "$(du -k disk | cut -f1)" -gt 6000 ]; do sleep 0.1; done; cat /dev/zero > disk/hog) 2>&- &
        {run} --duration 6 -o disk/run.h5 2> failed; echo $? > status; cp disk/run.h5 .
    """
    unshare = "unshare", "-rm" if os.geteuid() else "-m"  # a chroot allows no user namespace
    if subprocess.run([*unshare, "sh", "-c", script], cwd=tmp_path, stdin=subprocess.DEVNULL).returncode:
        pytest.skip("a small disk needs a mount namespace")
    outputs = {name: (tmp_path / name).read_text() for name in ("refused", "listed", "failed", "status")}
    assert "s of this 60 s run" in outputs["refused"] and not outputs["listed"]
    assert (
        outputs["status"] == "1\n"
        and "disk became full" in outputs["failed"]
        and "Traceback" not in outputs["failed"]
    )
    assert open_run(tmp_path / "run.h5").details.status == "failed"
    row = get_only_rail(open_run(tmp_path / "run.h5"))
    assert row["duration_s"] > 0.5 and row["mean_power_w"] == pytest.approx(1, rel=1e-3)
    assert len(set(read_codes_with_h5py(tmp_path / "run.h5"))) == 1


@pytest.mark.parametrize(
    ("fault", "message", "timeout_s", "min_recorded_s"),
    [
        ({"unplugged_after_s": 1}, "Device cannot be accessed", 2, 0.9),
        ({"silent_after_s": 1}, "has sent nothing for", 7, 0.99),
        ({"speed": 1 / 3}, "states 100 kS/s but delivers 33", 7, 1),
        ({"speed": 0}, "sent no sample within 5 s", 7, 0),
        ({"buffer_s": 0.001}, "Lower its rate_hz", 2, 0),
    ],
)
def test_meter_failure_is_detected_and_samples_are_kept(
    tmp_path, card, fault, message, timeout_s, min_recorded_s, timing_tolerance
):
    fake = card(**fault)
    run = record_on_bench(tmp_path, make_ni_bench(), duration_s=60)
    assert run.details.status == "failed" and message in run.details.message
    with timing_tolerance():
        assert time.perf_counter() - fake.tasks[0].first_s < timeout_s + 1
    assert fake.tasks[0].closed
    with timing_tolerance():
        assert len(read_codes_with_h5py(run.file.path)) >= min_recorded_s * 100_000
    assert_energy_conserved(run)


def test_low_sample_rate_is_detected_in_short_run(tmp_path, card):
    card(speed=1 / 3)
    assert "but delivers" in record_on_bench(tmp_path, make_ni_bench(), duration_s=1).details.message


def test_buffer_overrun_leaves_gap_of_correct_length(tmp_path, card, timing_tolerance):
    fake = card({"ai0": [(0.05, 2), (0.15, 2)], "ai1": [(5, 1)]}, buffer_s=0.5)
    run = record_on_bench(
        tmp_path,
        make_ni_bench(),
        ScriptedObserver(workload=threading.Timer(0.5, setattr, (fake, "stall_s", 0.8)).start),
        duration_s=2.5,
    )
    _, (start_s, end_s), _ = run.file.get_signal("CPU").find_gaps_s()
    assert run.details.status == "complete"
    with timing_tolerance():
        assert end_s - start_s == pytest.approx(0.83, abs=0.1)
        assert "overran at 0.5 s" in run.details.notes[0] or "overran at 0.6 s" in run.details.notes[0]
    assert get_only_rail(run, start_s + 0.01, end_s - 0.01)["energy_j"] is None
    with timing_tolerance():
        assert get_only_rail(run, 1.9, 2.1)["mean_power_w"] == pytest.approx(
            1, rel=0.02
        )  # the step is still at 2 s


@pytest.mark.slow
def test_recorder_loses_no_samples_while_parent_is_blocked(tmp_path, card, timing_tolerance):
    card(buffer_s=1)
    recorder = Recorder(
        Job(
            Experiment(bench=write_bench(tmp_path, make_ni_bench(rate_hz=1e6)), duration_s=3),
            tmp_path / "run.h5",
        )
    )
    recorder.process.join(8)  # nothing reads its messages meanwhile
    while not (
        ended := [message for message in recorder.receive_messages() if isinstance(message, RecordingEnded)]
    ):
        time.sleep(0.01)
    assert ended == [RecordingEnded("", recorded=True)]
    with timing_tolerance():
        assert get_only_rail(open_run(tmp_path / "run.h5"))["energy_j"] == pytest.approx(3, rel=0.01)


@pytest.mark.slow
def test_stalled_host_catches_up_from_card_buffer(tmp_path, card):
    card()
    command = [
        *POWERMEMO,
        "run",
        "--bench",
        write_bench(tmp_path, make_ni_bench()),
        "--duration",
        "6",
        "-o",
        tmp_path / "run.h5",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as host:
        while not ((tmp_path / "run.h5").exists() and (tmp_path / "run.h5").stat().st_size > 500_000):
            time.sleep(0.05)
        host.send_signal(signal.SIGSTOP)
        time.sleep(4.5)
        host.send_signal(signal.SIGCONT)
    assert host.returncode == 0 and get_only_rail(open_run(tmp_path / "run.h5"))["coverage"] == 1


def test_device_lock_rejects_second_run(tmp_path, card):
    card()
    path = write_bench(tmp_path, make_ni_bench())
    error_outputs = []

    def start_second_run():
        for command in (["run", "--bench", path], ["bench", "preview", path]):
            error_outputs.append(powermemo(*command, status=1).stderr)
        return True

    assert (
        record_on_bench(
            tmp_path, make_ni_bench(), ScriptedObserver(workload=start_second_run), duration_s=60
        ).details.status
        == "stopped"
    )
    assert ["Another PowerMemo run is using the NI card dev1" in stderr for stderr in error_outputs] == [
        True,
        True,
    ]


def test_invalid_output_path_is_rejected_before_meter_opens(tmp_path, card):
    fake = card()
    (tmp_path / "file").touch()
    with pytest.raises(OSError):
        run_experiment(tmp_path / "file" / "run.h5", bench=write_bench(tmp_path, make_ni_bench()))
    assert not fake.tasks


def test_sample_indices_exceed_32_bits(tmp_path):
    stream = Stream("daq", "daq", "simulated", (Channel("p", "W", "<i2", limits=(-9, 9)),), 1e6)
    with RunWriter(
        tmp_path / "run.h5", RunDetails("t"), [stream], [Rail("r", "cpu", "daq", Formula(Tap("p")))]
    ) as writer:
        for first, watts in ((0, 1), (2**31 - 1000, 2), (2**32 - 1000, 9)):
            writer.append_samples("daq", Block([np.full(2000, watts, np.int16)], first))
        writer.finish(status="complete")
    run = open_run(tmp_path / "run.h5")
    rows = [
        get_only_rail(run, sample_index / 1e6, sample_index / 1e6 + 0.0005) for sample_index in (2**31, 2**32)
    ]
    assert [(row["energy_j"], row["flags"]) for row in rows] == [
        (pytest.approx(0.001), ""),
        (pytest.approx(0.0045), "clipped"),
    ]


def test_wall_clock_step_does_not_affect_run(tmp_path, card, monkeypatch, timing_tolerance):
    card()

    def step():
        monkeypatch.setattr(time, "time", lambda real=time.time: real() + 3600)
        monkeypatch.setattr(time, "time_ns", lambda real=time.time_ns: real() + 3600 * 10**9)

    row = get_only_rail(
        record_on_bench(tmp_path, make_ni_bench(), ScriptedObserver(workload=step), duration_s=0.5)
    )
    assert row["coverage"] == 1
    with timing_tolerance():
        assert row["duration_s"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.slow
def test_memory_use_is_constant(tmp_path):
    traced_bytes = {}

    class MemoryObserver(RunObserver):
        needs_live_plots = needs_live_tables = True

        def emit_event(self, event):
            if isinstance(event, RunProgress) and event.phase == "workload":
                traced_bytes.setdefault(int(event.elapsed_s // 50), tracemalloc.get_traced_memory()[0])

    devices = replace(Bench(virtual={"rate_hz": 1000}).build_devices(fast=True), poll_s=2)
    tracemalloc.start()
    try:
        run_sequence(Experiment(duration_s=301), devices, tmp_path / "run.h5", MemoryObserver(), {})
    finally:
        tracemalloc.stop()
    assert traced_bytes[6] - traced_bytes[3] < 200_000  # the samples of those 150 s are 1.2 MB


@pytest.mark.usefixtures("local_target")
def test_post_roll_reports_energy_after_script_exit(tmp_path, card, timing_tolerance):
    # The script ends at about 1 s. From 1.4 s, a delayed write takes 1 W more for 0.2 s.
    card({"ai0": [(0.05, 1.4), (0.15, 0.2), (0.05, 3)], "ai1": [(5, 1)]})
    script = tmp_path / "run.sh"
    script.write_text("sleep 0.5")
    options = (
        "--target",
        "local",
        "--script",
        script,
        "--no-sync",
        "--pre-roll",
        "0.4",
        "--post-roll",
        "1.2",
        "-o",
        tmp_path / "run.h5",
    )
    result = powermemo("run", "--bench", write_bench(tmp_path, make_ni_bench()), *options)
    rows = csv_rows(powermemo("report", tmp_path / "run.h5", "--table", "phases", "--format", "csv").stdout)
    assert [row["phase"] for row in rows] == ["pre-roll", "script", "post-roll"]
    with timing_tolerance():
        assert [float(row["duration_s"]) for row in rows] == pytest.approx([0.4, 0.52, 1.22], abs=0.08)
        assert [float(row["above_pre_roll_j"]) for row in rows] == pytest.approx([0, 0, 0.2], abs=0.001)
    assert sum(float(row["energy_j"]) for row in rows) == pytest.approx(
        open_run(tmp_path / "run.h5").rails().total_j
    )
    with timing_tolerance():
        assert (
            "Post-roll: " in result.stderr
            and "mJ of it above the pre-roll's level (measured)" in result.stderr
        )
