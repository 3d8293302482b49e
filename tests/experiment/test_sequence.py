"""The run sequence on the virtual bench."""

from itertools import groupby
from types import SimpleNamespace

import pytest

from powermemo_gui import InputError, open_run, run_experiment
from powermemo_gui.core.errors import DeviceError
from powermemo_gui.experiment.config.bench import load_bench
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.experiment.events import LivePlotUpdate, RunObserver, RunProgress
from powermemo_gui.experiment.sequence import disk
from powermemo_gui.experiment.sequence.runner import run_sequence
from tests.support.runs import assert_energy_conserved, index_by_name


class EventCollector(RunObserver):
    needs_live_plots = True

    def __init__(self, stop_after_s=None):
        self.events = []
        self.stop_after_s = stop_after_s
        self.elapsed_s = 0

    def emit_event(self, event):
        self.events.append(event)
        if isinstance(event, RunProgress):
            self.elapsed_s = event.elapsed_s

    def is_stop_requested(self):
        return self.stop_after_s is not None and self.elapsed_s >= self.stop_after_s


def record_run(directory, observer, devices=None, **settings):
    path = directory / "new folder" / "run.h5"
    run_sequence(
        Experiment(**settings), devices or load_bench(None).build_devices(fast=True), path, observer, {}
    )
    return open_run(path)


def test_phases_run_in_order(tmp_path):
    observer = EventCollector()
    run = record_run(tmp_path, observer, script="echo hello\ncompress 1", pre_roll_s=0.5, post_roll_s=0.25)
    phases = [
        phase
        for phase, _ in groupby(event.phase for event in observer.events if isinstance(event, RunProgress))
    ]
    assert phases == [
        "prepare",
        "arm",
        "sync",
        "pre-roll",
        "workload",
        "post-roll",
        "sync",
        "collect",
        "restore",
    ]
    assert (run.details.status, run.file.read_output()) == ("complete", "hello\n")
    assert run.span_s == pytest.approx((0.9, 2.7), abs=0.11)
    assert "compress" not in index_by_name(run.processes(0, 1.4))
    assert run.file.documents["run.sh"] == "echo hello\ncompress 1"


def test_live_totals_equal_rails_table(tmp_path):
    observer = EventCollector()
    run = record_run(tmp_path, observer, script="echo hello\ncompress 1", pre_roll_s=0.5, post_roll_s=0.25)
    last_updates = {event.rail: event for event in observer.events if isinstance(event, LivePlotUpdate)}
    for row in run.rails():
        assert last_updates[row["rail"]].energy_j == pytest.approx(row["energy_j"], rel=1e-4)
        assert last_updates[row["rail"]].peak_w == row["peak_power_w"]


def test_stop_request_keeps_recorded_data(tmp_path):
    run = record_run(tmp_path, EventCollector(stop_after_s=2), script="camera")
    assert run.details.status == "stopped"
    assert run.details.duration_s == pytest.approx(2, abs=0.11)
    assert_energy_conserved(run)


def test_script_failure_fails_run_and_keeps_output(tmp_path):
    run = run_experiment(tmp_path / "run.h5", fast=True, script="echo broken\nsleep 0.3\nexit 3")
    assert (run.details.status, run.file.read_output()) == ("failed", "broken\n")
    assert any("exit status 3" in note for note in run.processes().notes)


def test_meter_error_fails_run_and_keeps_samples(tmp_path):
    devices = load_bench(None).build_devices(fast=True)
    read = devices.meters[0].read
    reads = iter(range(12))

    def read_until_unplugged():
        if next(reads, None) is None:
            raise DeviceError("The meter was unplugged.")
        return read()

    devices.meters[0].read = read_until_unplugged
    run = record_run(tmp_path, RunObserver(), devices, script="camera", duration_s=5, sync=False)
    assert (run.details.status, run.details.message) == ("failed", "The meter was unplugged.")
    assert run.span_s[1] == pytest.approx(1, abs=0.01)
    assert_energy_conserved(run)


def test_run_exceeding_disk_capacity_is_rejected(tmp_path, monkeypatch):
    free = disk.RESERVE_BYTES + 8_320_000  # ten seconds of 4 x 100 kS/s and their summaries
    monkeypatch.setattr(disk.shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    with pytest.raises(InputError, match="room for 10 s of this 60 s run"):
        record_run(tmp_path, RunObserver(), duration_s=60)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({}, "nothing to measure"), ({"script": "logger", "files": ["absent.bin"]}, "absent.bin")],
)
def test_invalid_experiment_creates_no_file(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        record_run(tmp_path, RunObserver(), **settings)
    assert not list(tmp_path.rglob("*.h5"))
