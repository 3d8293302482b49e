"""A power model trained and used on the virtual bench, compared with its ground truth."""

import json
import os
import sys

import numpy as np
import pytest

from powermemo_gui import InputError, open_run, run_experiment
from powermemo_gui.counters.power_model import load_model
from powermemo_gui.experiment.config.experiment import load_experiment
from powermemo_gui.experiment.events import RunObserver, TopProcessesUpdate
from powermemo_gui.experiment.job import Job
from tests.support.boards import record_run
from tests.support.campaigns import run_virtual_campaign
from tests.support.command import csv_rows, powermemo
from tests.support.runs import assert_energy_conserved, index_by_name

BUSY_PROCESSES = "camera", "encoder", "detector", "compress"


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("trained")
    (directory / "slow.toml").write_text("[virtual]\nrate_hz = 2000\n")
    (directory / "bare.toml").write_text("[virtual]\nmeter = false\nseed = 5\n")
    recording = "--bench", "slow.toml", "--counters", "fp=r75", "--seconds", "0.8", "--fast"
    powermemo("model", "record", "-o", "train.h5", *recording, cwd=directory)
    powermemo("model", "fit", "train.h5", "-o", "model.json", "--most-counters", "6", cwd=directory)
    return directory


def assert_near_truth(run, table, column, rel):
    truth = index_by_name(run.table("truth"))
    rows = index_by_name(table)
    for name in BUSY_PROCESSES:
        assert rows[name][column] == pytest.approx(truth[name][column], rel=rel), name


def test_model_trained_on_microbenchmarks_predicts_other_workload(model_directory):
    model = load_model(model_directory / "model.json")
    assert model.codes == {"fp": "r75"} and model.training.source == "simulated"
    assert len(model.training.workloads) == 15
    script = model_directory / "other.sh"
    script.write_text("compress 2 & compress 3; wait")
    options = "--counters", "basic fp=r75 stalled-cycles-backend dTLB-load-misses", "--fast"
    powermemo("run", "--script", script, "-o", model_directory / "other.h5", *options)
    checked = powermemo(
        "model", "check", model_directory / "model.json", model_directory / "other.h5", "--format", "csv"
    )
    assert float(csv_rows(checked.stdout)[-1]["mean_error_percent"]) < 5


@pytest.mark.parametrize(
    "extra_counters", ["", "basic tlb r17 r18"], ids=["at each switch", "with sets in turn"]
)
def test_model_meter_matches_ground_truth(model_directory, tmp_path, extra_counters):
    class LiveObserver(RunObserver):
        needs_live_plots = True
        needs_live_tables = True

        def __init__(self):
            self.rails = set()
            self.camera_power_w = []

        def emit_event(self, event):
            self.rails |= {event.rail} if hasattr(event, "rail") else set()
            if isinstance(event, TopProcessesUpdate):
                self.camera_power_w.append(index_by_name(event.table)["camera"]["power_w"])

    target = {"model": model_directory / "model.json", "counters": extra_counters}
    experiment = load_experiment(None).changed(
        bench=model_directory / "bare.toml", target=target, duration_s=9
    )
    observer = LiveObserver()
    details = Job(experiment, tmp_path / "run.h5", fast=True).run(observer)
    run = open_run(tmp_path / "run.h5")
    assert details.status == "complete" and observer.rails == {
        "Model",
        "Core 0",
        "Core 1",
        "Core 2",
        "Core 3",
    }
    assert_energy_conserved(run)
    true_j = sum(run.table("truth").column("cpu_energy_j"))
    assert run.processes().total_j == pytest.approx(true_j, rel=0.05)
    table = run.processes()
    assert_near_truth(run, table, "cpu_energy_j", 0.06)
    truth = index_by_name(run.table("truth"))
    assert index_by_name(table)["[idle]"]["cpu_energy_j"] == pytest.approx(
        truth["[idle]"]["cpu_energy_j"], rel=0.06
    )
    assert np.median(observer.camera_power_w) == pytest.approx(truth["camera"]["cpu_energy_j"] / 9, rel=0.15)
    assert set(table.column("uncertainty_j")) == {None} and "estimated by a model" in table.notes[0]


def test_model_split_beats_equal_split_with_a_meter(model_directory, tmp_path):
    bench = tmp_path / "bench.toml"
    bench.write_text("[virtual]\nseed = 3\nrate_hz = 20000\n")
    run = run_experiment(
        tmp_path / "run.h5", fast=True, bench=bench, target={"model": model_directory / "model.json"}
    )
    assert [rail.name for rail in run.file.rails] == ["CPU", "Wi-Fi"]
    table = run.processes(split="model")
    assert index_by_name(table)["camera"]["method"] == "model"
    assert_near_truth(run, table, "above_idle_j", 0.04)
    with pytest.raises(AssertionError):
        assert_near_truth(run, run.processes(split="equal"), "above_idle_j", 0.04)
    with pytest.raises(InputError, match="no power model"):
        open_run(model_directory / "train.h5").processes(split="model")


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="counting on every CPU needs root")
@pytest.mark.usefixtures("local_target")
def test_local_target_estimate_is_flagged_outside_training_range(tmp_path):
    # 1 W, and 1 µJ for each page fault.
    terms = [{"coefficient": 1}, {"coefficient": 1e-6, "counter": "page-faults"}]
    fields = {"format": "powermemo power model 1", "terms": terms, "rate_ranges": {"page-faults": [0, 100]}}
    path = tmp_path / "model.json"
    path.write_text(json.dumps(fields))
    target = {"host": "local", "model": path, "count_kernel": True}
    run = record_run(
        tmp_path,
        target,
        "for n in $(seq 200); do /bin/true; done",
        metered=False,
    )
    table = run.processes()
    faults = run.context.counters.count_in_bins("page-faults", np.array(run.span_s)).count[0]
    assert (table.source, run.details.status) == ("estimated", "complete")
    assert table.total_j - np.diff(run.span_s)[0] == pytest.approx(1e-6 * faults, rel=0.05)
    assert any("of this range the model was outside" in note for note in table.notes)
    assert any("at times: page-faults" in note for note in table.notes)
    path.write_text(json.dumps(fields).replace("page-faults", "none/event/"))
    assert "cannot count" in record_run(tmp_path, target, "sleep 0.2", metered=False).details.message


def test_uncountable_model_event_fails_run_with_empty_energies(tmp_path):
    terms = [{"coefficient": 1e-6, "counter": "none/event/"}]
    fields = {"format": "powermemo power model 1", "terms": terms, "rate_ranges": {"none/event/": [0, 100]}}
    model = tmp_path / "model.json"
    model.write_text(json.dumps(fields))
    bench = tmp_path / "bench.toml"
    bench.write_text("[virtual]\nmeter = false\n")
    run = run_experiment(tmp_path / "run.h5", fast=True, bench=bench, target={"model": model})
    assert run.details.status == "failed"
    assert set(run.processes().column("total_energy_j")) == {None}


def test_campaign_keeps_its_model_when_the_file_changes(model_directory, tmp_path):
    text = (model_directory / "model.json").read_text()
    path = tmp_path / "model.json"
    path.write_text(text)
    fields = {"bench": model_directory / "bare.toml", "target": {"model": path}, "duration_s": 0.2}
    run_virtual_campaign(tmp_path, repeat=2, report=lambda _: path.write_text("being fitted again"), **fields)
    assert [open_run(run_path).details.status for run_path in tmp_path.glob("campaign/*.h5")] == [
        "complete"
    ] * 2
    path.write_text(text.replace('"r75"', '"r74"'))
    with pytest.raises(InputError, match="holds runs with another"):
        run_virtual_campaign(tmp_path, repeat=3, **fields)
    path.write_text(text)
    assert run_virtual_campaign(tmp_path, repeat=3, **fields).finished
