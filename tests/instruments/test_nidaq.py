"""The NI driver, through the real nidaqmx package over a fake card."""

import inspect

import h5py
import numpy as np
import pytest
from nidaqmx._base_interpreter import BaseInterpreter

from powermemo_gui import InputError, PowerMemoError
from powermemo_gui.core.clocks import HOST
from powermemo_gui.experiment.config.drivers import find_devices
from tests.fakes import ni
from tests.support.benches import ONE_WATT_INPUTS, get_only_rail, make_ni_bench, record_on_bench, write_bench
from tests.support.boards import ScriptedObserver
from tests.support.command import powermemo

X_SERIES = {
    "product": "USB-6343",
    "inputs": 16,
    "bits": 16,
    "ranges_v": (0.2, 1, 5, 10),
    "couplings": 2,
    "min_hz": 1,
}


def test_the_fake_has_only_methods_of_the_real_interface():
    for name, method in inspect.getmembers(ni.Interpreter, inspect.isfunction):
        if not name.startswith("_"):
            real = inspect.signature(getattr(BaseInterpreter, name))
            assert list(inspect.signature(method).parameters) == list(real.parameters), name


def test_raw_codes_are_stored_with_card_polynomial_and_actual_rate(tmp_path, card):
    fake = card({"ai0": [(0.05, 0.03), (0.15, 0.01)], "ai1": [(5, 0.03), (4, 0.01)]}, noise_v=2e-4)
    run = record_on_bench(tmp_path, make_ni_bench(rate_hz=300_000, terminal="Differential"), duration_s=0.6)
    (stream,) = run.file.streams
    (task,) = fake.tasks
    assert stream.rate_hz == 20e6 / 66 and stream.source == "measured"
    row = get_only_rail(run, 0.1, 0.5)
    assert row["mean_power_w"] == pytest.approx(
        (3 * 0.1 * 5 + 0.3 * 4) / 4, rel=1e-3
    )  # not 0.15 A times 4.75 V
    assert (row["mean_current_a"], row["flags"]) == (pytest.approx(0.15, rel=1e-3), "")
    assert [(channel.range_v, channel.terminal, channel.coupling) for channel in task.inputs.values()] == [
        (0.2, ni.DIFFERENTIAL, ni.DC),
        (10, ni.DIFFERENTIAL, ni.DC),
    ]
    assert task.closed and task.buffer >= 5 * stream.rate_hz
    with h5py.File(run.file.path) as hdf:
        codes = hdf["streams/0/channel0"][()]
    assert codes.dtype == np.int16 and np.array_equal(
        codes, np.resize(task.inputs["Dev1/ai0"].table, len(codes))
    )


def test_run_lasts_the_requested_duration(tmp_path, card, timing_tolerance):
    card()
    run = record_on_bench(tmp_path, make_ni_bench(rate_hz=300_000), duration_s=0.6)
    with timing_tolerance():
        assert run.span_s[1] - run.span_s[0] == pytest.approx(0.6, abs=0.05)


def test_minimum_rate_and_driver_warning_are_noted(tmp_path, card):
    card(settles=False)
    run = record_on_bench(tmp_path, make_ni_bench(rate_hz=1000), duration_s=0.1)
    assert run.file.streams[0].rate_hz == 20_000
    assert [word in " ".join(run.details.notes) for word in ("gives 20.00 kS/s", "settling time")] == [
        True,
        True,
    ]


def test_simulated_card_has_simulated_source(tmp_path, card):
    card(simulated=True)
    assert record_on_bench(tmp_path, make_ni_bench(), duration_s=0.1).rails().source == "simulated"


def test_24_bit_card_scales_correctly(tmp_path, card):
    card(bits=24)
    assert get_only_rail(record_on_bench(tmp_path, make_ni_bench(), duration_s=0.1))[
        "mean_power_w"
    ] == pytest.approx(1, rel=1e-5)


def test_multiplexed_channel_skew_is_applied(tmp_path, card):
    step = [(0, 0.1), (0.1, 0.4)]
    card({"ai0": step, "ai1": [(5, 1)], "ai2": step}, convert_hz=4000, **X_SERIES)
    bench = make_ni_bench(rate_hz=1000)
    bench["rails"]["Radio"] = {"role": "wifi", "current": "Dev1/AI2", "shunt_ohms": 0.5, "voltage": "5 V"}
    run = record_on_bench(tmp_path, bench, duration_s=0.3)
    # Both show the step at sample 100, but the third input is converted 2 / 4000 s after the first.
    assert run.rails(0.09, 0.11).column("energy_j") == pytest.approx([0.01, 0.0095], abs=2e-5)


@pytest.mark.parametrize("drift_ppm", [0, 400])
def test_clock_error_is_within_reported_bound(tmp_path, card, drift_ppm, timing_tolerance):
    fake = card(drift_ppm=drift_ppm)
    run = record_on_bench(tmp_path, make_ni_bench(), duration_s=3)
    (clock_map,) = run.file.clock_maps
    warp = run.file.clock_graph.get_transform(HOST)
    for time_s in (0, 1.5, 3):
        host_ns = round((fake.tasks[0].first_s + time_s / (1 + drift_ppm * 1e-6)) * 1e9)
        assert abs(warp.timestamps_to_run_time(np.array([host_ns]))[0] - time_s) <= clock_map.error_s
    with timing_tolerance():
        assert clock_map.error_s < 0.001


@pytest.mark.parametrize(
    ("settings", "expected", "first"),
    [
        ({"trigger": "pfi0", "trigger_edge": "falling"}, ("/Dev1/PFI0", ni.FALLING), "ai0"),
        ({"trigger": "ai3", "trigger_level_v": 2}, ("Dev1/ai3", ni.RISING, 2), "ai3"),
    ],
)
def test_with_no_script_the_duration_counts_from_the_trigger(
    tmp_path, card, settings, expected, first, timing_tolerance
):
    fake = card(trigger_after_s=0.7)
    run = record_on_bench(tmp_path, make_ni_bench(**settings), duration_s=0.5)
    assert (fake.tasks[0].trigger, run.file.streams[0].channels[0].name) == (expected, first)
    with timing_tolerance():
        assert get_only_rail(run)["energy_j"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.usefixtures("local_target")
def test_a_script_may_give_the_trigger_or_wait_for_it(tmp_path, card, waits, timing_tolerance):
    card(trigger_after_s=0.5)
    run = record_on_bench(
        tmp_path, make_ni_bench(trigger="PFI0", script_waits=waits), target="local", script="sleep 1"
    )
    with timing_tolerance():
        assert get_only_rail(run)["energy_j"] == pytest.approx(1 if waits else 0.5, abs=0.2)


@pytest.mark.usefixtures("local_target")
def test_a_trigger_that_never_comes(tmp_path, card):
    card()
    run = record_on_bench(tmp_path, make_ni_bench(trigger="PFI0"), target="local", script="true")
    assert (run.details.status, run.rails().total_j) == ("failed", None)
    assert "trigger never came" in run.details.message


def test_stop_ends_the_wait_for_a_trigger(tmp_path, card):
    card()
    stopped = record_on_bench(
        tmp_path, make_ni_bench(trigger="PFI0"), ScriptedObserver(arm=lambda: True), duration_s=5
    )
    assert stopped.details.status == "stopped"


def test_a_spare_input_is_recorded_as_a_pin(tmp_path, card):
    card(ONE_WATT_INPUTS | {"ai3": [(0, 0.05), (3.3, 0.05)]})
    run = record_on_bench(tmp_path, make_ni_bench(inputs={"ai3": {"pin": "sync"}}), duration_s=0.2)
    (stream,) = run.file.streams
    assert [channel.pin for channel in stream.channels] == [None, None, "sync"]
    assert run.file.read_channel(stream, "ai3")[[4000, 6000]] == pytest.approx([0, 3.3], abs=0.01)


@pytest.mark.parametrize(
    ("fake", "meter", "message"),
    [
        ({}, {"device": "Dev7"}, r"no NI card 'Dev7'.*Dev1 \(PCI-6115\)"),
        ({}, {"inputs": {"ai9": {}}}, "no input 'ai9'. Choose from ai0 to ai3"),
        ({}, {"range_v": 100}, "50 or less"),
        ({}, {"rate_hz": 20e6}, "too high.*1e\\+07"),
        ({}, {"inputs": {"ai0": {"coupling": "AC"}}}, "AC-coupled"),
        ({"reserved": True}, {}, "reserved by another program"),
        (X_SERIES | {"convert_hz": 5e5}, {"trigger": "ai0"}, "cannot start on ai0"),
    ],
)
def test_configuration_errors_release_the_card(tmp_path, card, fake, meter, message):
    fake = card(**fake)
    with pytest.raises(PowerMemoError, match=message):
        record_on_bench(tmp_path, make_ni_bench(**meter), duration_s=1)
    assert all(task.closed for task in fake.tasks) and not list(tmp_path.glob("*.h5"))


def test_it_is_found(card):
    card()
    assert next(iter(find_devices().rows)) == ("PCI-6115 Dev1", "meters", "nidaq", "device", "Dev1")


def test_missing_ni_driver_fails_without_simulating(tmp_path):
    bench = write_bench(tmp_path, make_ni_bench())
    result = powermemo("run", "--bench", bench, "-o", tmp_path / "run.h5", status=1)
    assert (
        "NI-DAQmx is not installed" in result.stderr
        and not result.stdout
        and not (tmp_path / "run.h5").exists()
    )
    assert "NI-DAQmx is not installed" in powermemo("doctor", "--bench", bench, status=1).stdout
    assert "NI-DAQmx is not installed" in powermemo("doctor").stdout


def test_a_script_needs_a_target(tmp_path):
    with pytest.raises(InputError, match="no target to run the script on"):
        record_on_bench(tmp_path, make_ni_bench(), script="camera")


@pytest.mark.parametrize("bits", [12, 16, 18, 24])
def test_clipping_limits_match_input_range(tmp_path, card, bits):
    card(bits=bits)
    (stream,) = record_on_bench(tmp_path, make_ni_bench(), duration_s=0.05).file.streams
    channel = stream.channels[stream.index("ai1")]
    assert np.polyval(channel.scale[::-1], channel.limits) == pytest.approx([-9.95, 9.95], abs=0.01)
