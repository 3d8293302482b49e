"""A run file of format 1, which every later version must open whole. Never record it again.

It is from the virtual bench, so the board's own account is in it. Expected values are read with h5py alone.
"""

import gzip
import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.polynomial.polynomial import polyval

from powermemo_gui import export_run, open_run
from tests.support.runs import assert_energy_conserved, index_by_name

STORED = gzip.decompress(Path(__file__).with_name("format-1.h5.gz").read_bytes())


@pytest.fixture
def raw_hdf(tmp_path):
    path = tmp_path / "plain.h5"
    path.write_bytes(STORED)
    with h5py.File(path) as file:
        assert file.attrs["format_version"] == 1
        yield file


@pytest.fixture
def run(tmp_path):
    path = tmp_path / "run.h5"
    path.write_bytes(STORED)
    with open_run(path) as opened:
        yield opened
    assert path.read_bytes() == STORED


def test_each_rail_has_the_energy_of_its_samples(run, raw_hdf):
    (stream,) = json.loads(raw_hdf["contents"][()])["streams"]
    values = [polyval(raw_hdf[f"streams/0/channel{n}"][()], stream["channels"][n]["scale"]) for n in range(4)]
    watts = {"CPU": values[0] * values[1], "Wi-Fi": values[2] * values[3]}
    expected_j = {rail: power_w.sum() / stream["rate_hz"] for rail, power_w in watts.items()}
    assert {row["rail"]: row["energy_j"] for row in run.rails(0)} == pytest.approx(expected_j, rel=1e-9)
    assert_energy_conserved(run)


def test_processes_match_simulated_ground_truth(run, raw_hdf):
    rows = index_by_name(run.processes())
    truth = index_by_name(json.loads(raw_hdf["details"][()])["facts"]["target"]["truth"])
    for name in ("encoder", "camera", "uploader"):
        for column in ("pid", "cpu_time_s", "cpu_energy_j", "wifi_energy_j"):
            assert rows[name][column] == pytest.approx(truth[name][column], rel=0.05)


def test_every_record_is_read(run, raw_hdf):
    (activity,) = run.file.read_activity()
    for part in set(raw_hdf["activity/0"]) - {"names", "tasks"}:
        stored = raw_hdf["activity/0"][part][()]
        actual = getattr(activity, part)
        for field in stored.dtype.names or [...]:
            np.testing.assert_array_equal(np.sort(actual[field]), np.sort(stored[field]), part)
    assert {"encoder", "motion search", "cache-misses"} <= set(activity.names)
    assert run.file.read_attenuation().tolist() == raw_hdf["attenuation"][()].tolist()


def test_name_output_scenario_and_ranges_are_preserved(run):
    assert (run.details.name, run.details.status) == ("Format 1", "complete")
    assert "température" in run.file.read_output()
    assert "move to 30 0 in 1.5 s" in run.file.documents["scenario.txt"]
    ranges = [(row["name"], row["start_s"], row["end_s"], row["note"]) for row in run.table("ranges")]
    assert ranges == [("Walking away", 1.2, 2, "the signal falls")]


def test_all_tables_and_html_report_are_built(run, tmp_path):
    assert {"blocks", "wakeups", "packets", "phases", "intervals"} <= set(run.table_names)
    for name in set(run.table_names) - {"bandwidth", "overruns"}:
        assert set(run.table(name, block="encode" if name == "calls" else None).column("source")) == {
            "simulated"
        }
    assert any(frame.name == "main" for frame in run.call_tree().frames)
    report = tmp_path / "report.html"
    export_run(run, report)
    assert "Walking away" in report.read_text(encoding="utf-8")
