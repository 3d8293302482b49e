"""Real mac80211, WPA2 and nl80211 in a QEMU guest. A fake card reads 1 W, so a joule is a second."""

import re

import numpy as np
import pytest

from powermemo_gui.core.files import get_resource_path
from powermemo_gui.experiment.config.bench import load_bench
from powermemo_gui.experiment.config.experiment import load_experiment
from tests.support.benches import make_ni_bench, record_on_bench, write_bench
from tests.support.command import csv_rows, powermemo
from tests.support.runs import assert_energy_conserved, index_by_name
from tests.vm.radio import AP_IPV4, AP_IPV6, UNATTENUATED_DBM, attach_fake_attenuator, boot_guest_with_radios


@pytest.fixture(scope="module")
def running_guest(guest_kernel, tmp_path_factory):
    with boot_guest_with_radios(guest_kernel, tmp_path_factory.mktemp("radios")) as guest:
        yield guest


@pytest.fixture
def attenuator(guest, serve):
    with attach_fake_attenuator(guest) as device:
        yield serve(device)


@pytest.fixture
def bench(attenuator, card):
    card()
    attenuator_settings = {"driver": "visa", "preset": "keysight-j7211", "address": attenuator.address}
    attenuator_settings["unattenuated_dbm"] = UNATTENUATED_DBM
    return make_ni_bench({"role": "wifi"}, rate_hz=20_000) | {"attenuators": {"box": attenuator_settings}}


def assert_bytes_match_socket_counts(run, timing_tolerance):
    """A stall can make the station reassociate, which drops packets that the sockets have counted."""
    rows = index_by_name(run.processes())
    socket_counts = [line.split() for line in run.file.read_output().splitlines()]
    assert run.details.status == "complete"
    assert len(socket_counts) >= 2
    for name, sent, received in socket_counts:
        with timing_tolerance():
            assert (rows[name]["tx_bytes"], rows[name]["rx_bytes"]) == pytest.approx(
                (int(sent), int(received)), rel=0.02
            )
        assert rows[name]["wifi_energy_j"] > 0
    frames = run.traffic.frames
    assert (frames["task"][frames["is_data"]] >= 0).mean() >= 0.99
    assert_energy_conserved(run)


@pytest.mark.parametrize("address", [AP_IPV4, AP_IPV6])
@pytest.mark.parametrize("recorder", ["module", "perf"])
def test_concurrent_traffic_is_attributed_per_process(
    guest, tmp_path, bench, recorder, address, timing_tolerance
):
    script = (
        f"traffic up {address} 2000000 & traffic down {address} 1500000 & traffic echo {address} 50000; wait"
    )
    run = record_on_bench(tmp_path, bench, target=guest.settings(recorder), script=script, pre_roll_s=0.8)
    assert_bytes_match_socket_counts(run, timing_tolerance)
    packets = run.table("packets")
    full_size_packets = [row for row in packets if row["name"] == "up" and row["bytes"] > 1500]
    assert ("Airtime is estimated" in " ".join(packets.notes)) == (recorder == "perf")
    if recorder == "module":
        with timing_tolerance():
            # 1,552 bytes are 130 symbols of 4 us at 24 Mbit/s, with a preamble of 20 and an extension of 6.
            assert np.median([row["rate_bit_s"] for row in full_size_packets]) == 24e6
            assert np.median([row["airtime_s"] for row in full_size_packets]) == pytest.approx(
                546e-6, abs=5e-6
            )
        received = [row for row in packets if row["name"] == "down" and row["direction"] == "received"]
        assert {row["signal_dbm"] for row in received} == {UNATTENUATED_DBM - 10}


def test_scenario_changes_reported_signal_strength(guest, tmp_path, bench, attenuator, timing_tolerance):
    scenario = "signal -45\nwait 3\nsignal -80\nwait 3"
    read_signal = "iw dev wlan1 link | grep signal"
    script = f"sleep 1.5; {read_signal}; sleep 2.8; {read_signal}"
    run = record_on_bench(tmp_path, bench, target=guest.settings(), script=script, scenario=scenario)
    with timing_tolerance():
        assert run.file.read_output().split() == ["signal:", "-45", "dBm", "signal:", "-80", "dBm"]
    reported = run.traffic.link_reports
    indices = np.searchsorted(reported["time_s"], run.span_s[0] + np.array([2, 5]))
    with timing_tolerance():
        assert reported["signal_dbm"][indices].tolist() == [-45, -80]
    assert run.file.read_attenuation()["attenuation_db"].tolist() == [10, 22, 57, 10]
    assert attenuator.db[1] == 10
    details = powermemo("report", run.file.path, "--details").stdout
    assert re.search(r"6 in the 2.4 GHz band.*width:? +20 MHz.*power save:? +o", details, re.DOTALL)


@pytest.mark.parametrize("recorder", ["module", "perf"])
def test_run_completes_when_scenario_drops_ssh_link(guest, tmp_path, bench, recorder, timing_tolerance):
    target = guest.settings(recorder, host=f"root@127.0.0.1:{guest.radio_port}")
    scenario = "signal -50\nwait 1\nsignal -110\nwait 12"
    script = f"sleep 3; ping -c 1 -W 1 {AP_IPV4} > /dev/null || echo cut off; workload spin 1; echo done"
    run = record_on_bench(tmp_path, bench, target=target, script=script, scenario=scenario)
    rows = index_by_name(run.processes())
    assert (run.details.status, run.file.read_output()) == ("complete", "cut off\ndone\n")
    with timing_tolerance():
        assert rows["workload"]["cpu_time_s"] == pytest.approx(1.03, abs=0.08)
    assert run.rails().column("coverage") == [1]
    assert not run.traffic.link_reports["associated"].all()


def test_iperf3_sweep_example_reports_rate_and_energy_per_step(guest, tmp_path, bench, timing_tolerance):
    script = load_experiment(get_resource_path("examples/iperf3-sweep.toml")).script.replace(
        "192.0.2.1", AP_IPV4
    )
    scenario = "sweep from -55 to -100 dBm step 15 settle 1.5 dwell 2"
    steps = record_on_bench(
        tmp_path, bench, target=guest.settings("module"), script=script, scenario=scenario
    ).table("sweep")
    with timing_tolerance():
        assert steps.column("signal_dbm") == [-55, -70, -85, None]
        assert steps.column("flags") == ["", "", "", "disconnected"]
    with timing_tolerance():
        assert steps.column("phy_rate_bit_s")[:3] == pytest.approx([24e6, 12e6, 6e6], rel=0.1)
    # tc lets through 0.4 of the rate, in Ethernet frames that are 1448/1514 payload.
    goodputs = 0.4 * 1448 / 1514 * np.array([24e6, 12e6, 6e6, 0])
    with timing_tolerance():
        assert steps.column("goodput_bit_s")[1:] == pytest.approx(goodputs[1:], rel=0.1)
        assert steps.column("energy_per_mb_j")[1:3] == pytest.approx(8e6 / goodputs[1:3], rel=0.1)


def test_calibration_detects_fixed_loss_and_leakage(guest, tmp_path, bench, attenuator, timing_tolerance):
    del bench["attenuators"]["box"]["unattenuated_dbm"]
    bench["attenuators"]["box"]["max_db"] = 40
    attenuator.leak_dbm = -48
    path = write_bench(
        tmp_path, bench | {"target": {key: str(value) for key, value in guest.settings().items()}}
    )
    result = powermemo("bench", "calibrate", path, "--settle", "0.6", "--format", "csv")
    assert len(csv_rows(result.stdout)) == 9
    with timing_tolerance():
        assert "the box leaks" in result.stderr
        assert tuple(load_bench(path).attenuators["box"].calibration) == (UNATTENUATED_DBM, -48)
