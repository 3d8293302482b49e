"""Scenarios on a fake attenuator at the end of a real socket, and on the virtual bench."""

import time
import zipfile

import numpy as np
import pytest

from powermemo_gui import InputError, export_run, open_run, run_experiment
from powermemo_gui.core.files import get_resource_path
from powermemo_gui.core.spans import contains_times, subtract_spans
from tests.fakes import attenuators as fakes
from tests.support.benches import make_ni_bench, record_on_bench
from tests.support.boards import ScriptedObserver
from tests.support.command import csv_rows, powermemo


@pytest.fixture
def attenuator(serve, card):
    card()
    return serve(fakes.create_mini_circuits("RC4DAT-6G-95"))


def make_attenuator_bench(attenuator, **access_points):
    common = {"driver": "mini-circuits", "address": attenuator.address, "unattenuated_dbm": -30}
    return make_ni_bench(rate_hz=20_000) | {
        "attenuators": {name: common | fields for name, fields in access_points.items()}
    }


def test_only_changed_settings_are_sent_and_stored(tmp_path, attenuator, timing_tolerance):
    bench = make_attenuator_bench(
        attenuator, west={"channels": [1, 2]}, east={"channels": [3], "unattenuated_dbm": -20}
    )
    scenario = "ap west at 0 0\nap east at 9 0\nsignal -70\nwait 0.5\nsignal -70.05\nwait 0.5\n"
    run = record_on_bench(tmp_path, bench, scenario=scenario + "signal -50 on east\nwait 0.3")
    sent = [
        line.removeprefix(":CHAN:").split(":SETATT:")
        for line in attenuator.received_commands
        if "SETATT" in line
    ]
    by_channel = {
        channel: [float(db) for sent_channel, db in sent if sent_channel == channel] for channel in "1234"
    }
    assert by_channel == {"1": [40, 10], "2": [40, 10], "3": [50, 30, 10], "4": []}
    stored = run.file.read_attenuation()
    east = stored[stored["attenuator"] == 1]
    assert east["attenuation_db"].tolist() == [10, 50, 30, 10]
    with timing_tolerance():
        assert np.diff(east["host_ns"])[1] / 1e9 == pytest.approx(1, abs=0.2)


def test_slow_attenuator_skips_steps_without_lag(tmp_path, attenuator, timing_tolerance):
    attenuator.applied = lambda _: time.sleep(0.2)
    run = record_on_bench(
        tmp_path, make_attenuator_bench(attenuator, one={}), scenario="signal -30\nramp to -90 in 2\nwait 0.6"
    )
    first, *ramp, _ = run.file.read_attenuation()[1:]
    assert len(ramp) < 14
    with timing_tolerance():
        assert ramp[-1]["attenuation_db"] == 60
        assert ramp[-1]["host_ns"] - first["host_ns"] < 2.8e9


@pytest.mark.parametrize("cause", ["stop", "meter", "hook"])
def test_default_attenuation_is_restored_after_any_end(tmp_path, attenuator, card, cause):
    bench = make_attenuator_bench(attenuator, one={}) | {"resting_attenuation_db": 5}
    observer = ScriptedObserver()
    if cause == "stop":
        observer = ScriptedObserver(workload=lambda: True)
    elif cause == "meter":
        card(unplugged_after_s=0.4)
    else:
        bench["hooks"] = {"restore": "false"}
    run = record_on_bench(
        tmp_path, bench, observer, scenario=f"signal -90\nwait {0.3 if cause == 'hook' else 60}"
    )
    assert (
        attenuator.db[1] == 5 and 60 in run.file.read_attenuation()["attenuation_db"] and run.span_s[1] < 30
    )


def test_signal_above_bench_maximum_adds_note(tmp_path, attenuator):
    bench = make_attenuator_bench(attenuator, one={})
    notes = record_on_bench(tmp_path, bench, scenario="signal -20\nwait 0.3").details.notes
    assert "cannot be made stronger than -30 dBm" in " ".join(notes)


def test_scenario_requires_calibrated_attenuator_per_access_point(tmp_path, attenuator):
    bench = make_attenuator_bench(attenuator, one={})
    with pytest.raises(InputError, match="'b' has no attenuator of its own"):
        record_on_bench(tmp_path, bench, scenario="ap one at 0 0\nap b at 5 5\nsignal -50\nwait 1")
    del bench["attenuators"]["one"]["unattenuated_dbm"]
    with pytest.raises(InputError, match="not calibrated"):
        record_on_bench(tmp_path, bench, scenario="signal -50\nwait 1")


def test_virtual_board_roams_to_nearer_access_point(tmp_path):
    text = get_resource_path("examples/roaming.scenario").read_text()
    reported = run_experiment(
        tmp_path / "run.h5", fast=True, script="", scenario=text, duration_s=None
    ).traffic.link_reports
    # 15 dBm, less 62.3 dB over 6 m at 5.2 GHz, less one wall of 7 dB.
    assert (
        reported["signal_dbm"][[4, -4]] == pytest.approx([-54.3, -54.4], abs=1)
        and reported["associated"].all()
    )


def test_sweep_includes_disconnected_steps_and_exports_charts(tmp_path):
    run = run_experiment(tmp_path / "run.h5", get_resource_path("examples/iperf3-sweep.toml"), fast=True)
    rows = csv_rows(powermemo("report", run.file.path, "--table", "sweep", "--format", "csv").stdout)
    assert [float(row["attenuation_db"]) for row in rows] == list(range(30, 71, 4))
    assert (rows[0]["signal_dbm"], rows[0]["phy_rate_bit_s"]) == ("-60.0", "54000000.0")
    assert (rows[-1]["flags"], rows[-1]["goodput_bit_s"], rows[-1]["energy_per_mb_j"]) == (
        "disconnected",
        "0.0",
        "",
    )
    export_run(run, tmp_path / "run.xlsx")
    assert sum("charts/chart" in name for name in zipfile.ZipFile(tmp_path / "run.xlsx").namelist()) == 5


def test_lost_packet_records_do_not_lower_goodput(tmp_path):
    complete_run = run_experiment(
        tmp_path / "run.h5", get_resource_path("examples/iperf3-sweep.toml"), fast=True
    )
    expected = next(iter(complete_run.table("sweep")))
    run = open_run(complete_run.file.path)
    traffic = run.traffic
    lost_s = expected["start_s"] + np.array([[0.2, 1.2]])
    traffic.packets = traffic.packets[~contains_times(lost_s, traffic.packets["time_s"])]
    traffic.lost_s = lost_s
    traffic.observed_s = subtract_spans(traffic.observed_s, lost_s)
    actual = next(iter(run.table("sweep")))
    assert actual["goodput_bit_s"] == pytest.approx(expected["goodput_bit_s"], rel=0.03)
    assert (expected["flags"], actual["flags"]) == ("", "lost-records")
    assert any("Packet records were lost for 1.00 s" in note for note in run.processes().notes)
