"""The other meters: real PyVISA and pyserial against fakes on a wire, and a fake Joulescope driver."""

import itertools
import time
from contextlib import closing

import numpy as np
import pytest

from powermemo_gui import PowerMemoError
from powermemo_gui.core.clocks import HOST
from powermemo_gui.experiment.config.drivers import find_devices
from powermemo_gui.instruments.meters.multimeter import MultimeterSettings
from tests.fakes.meters import FakeJoulescopeDriver, FakeWattsUp
from tests.fakes.scpi import FakeMultimeter, FakeOscilloscope
from tests.support.benches import get_only_rail, record_on_bench
from tests.support.ssh import find_free_port


def make_multimeter_bench(address, **meter):
    rail = {"role": "system", "current": "input", "shunt_ohms": 2, "voltage": 3.3}
    return {"meters": {"dmm": {"driver": "multimeter", "address": address} | meter}, "rails": {"Board": rail}}


def make_scope_bench(fake, **meter):
    rail = {"role": "system", "current": "ch1", "shunt_ohms": 1, "voltage": "Channel 2", "divider": 2}
    return {
        "meters": {"scope": {"driver": "scope", "address": fake.address} | meter},
        "rails": {"Board": rail},
    }


def convert_to_run_time_s(run, perf_counter_s):
    return run.file.clock_graph.get_transform(HOST).timestamps_to_run_time(
        np.array([round(perf_counter_s * 1e9)])
    )[0]


def inject_fault_after_readings(fake, count, fault):
    """Between two polls. A timer could go off before a busy computer has begun the run."""
    reply = fake.reply
    pending_faults = [fault]

    def reply_with_fault(line):
        if line == "DATA:POIN?" and fake.removed_count >= count and pending_faults:
            pending_faults.pop()()
        return reply(line)

    fake.reply = reply_with_fault


def test_a_multimeter_streams_every_reading(tmp_path, serve):
    fake = serve(FakeMultimeter(lambda time_s: 0.1 + 0.2 * time_s))
    run = record_on_bench(tmp_path, make_multimeter_bench(fake.address, rate_hz=2000), duration_s=1)
    assert (run.file.streams[0].rate_hz, run.details.status) == (2000, "complete")
    volts = run.file.read_channel(run.file.streams[0], "input")
    assert volts == pytest.approx(0.1 + 0.2 * np.arange(len(volts)) / 2000)
    assert get_only_rail(run, 0.2, 0.8)["energy_j"] == pytest.approx(0.2 / 2 * 3.3 * 0.6, rel=1e-3)
    assert abs(convert_to_run_time_s(run, fake.started_s)) <= run.file.clock_maps[0].error_s


def test_multimeter_clock_error_is_below_10_ms(tmp_path, serve, timing_tolerance):
    fake = serve(FakeMultimeter(lambda time_s: 0.1 + 0.2 * time_s))
    run = record_on_bench(tmp_path, make_multimeter_bench(fake.address, rate_hz=2000), duration_s=1)
    with timing_tolerance():
        assert run.file.clock_maps[0].error_s < 0.01


@pytest.mark.parametrize("rate_hz", [1, 30, 1000, 20_000, 50_000])
def test_multimeter_aperture_exceeds_95_percent_of_sample_period(serve, rate_hz):
    fake = serve(FakeMultimeter(np.sin))
    settings = MultimeterSettings(driver="multimeter", address=fake.address, rate_hz=rate_hz)
    with closing(settings.build("dmm", ["input"])) as meter:
        assert meter.open().rate_hz == pytest.approx(rate_hz, rel=1e-4)
    assert 0.95 < fake.aperture_s * rate_hz < 1.001


def test_multimeter_overload_is_clipped_with_unknown_magnitude(tmp_path, serve):
    fake = serve(FakeMultimeter(lambda time_s: np.where((time_s >= 0.3) & (time_s < 0.4), 5, 0.5)))
    row = get_only_rail(
        record_on_bench(tmp_path, make_multimeter_bench(fake.address), duration_s=0.7), 0.2, 0.6
    )
    assert (row["flags"], row["peak_power_w"]) == ("clipped", pytest.approx(0.825))
    assert (row["clipped_s"], row["coverage"]) == pytest.approx((0.1, 0.75), abs=0.003)


def test_multimeter_memory_overflow_ends_run_without_gap(tmp_path, serve):
    def stall():
        fake.memory = 400
        time.sleep(0.6)

    inject_fault_after_readings(fake := serve(FakeMultimeter(lambda time_s: time_s)), 500, stall)
    run = record_on_bench(tmp_path, make_multimeter_bench(fake.address, range=10), duration_s=9)
    volts = run.file.read_channel(run.file.streams[0], "input")
    assert "overran its memory" in run.details.message and len(volts) > 100
    assert np.diff(volts) == pytest.approx(0.001)


@pytest.mark.parametrize("fault", ["late", "unplugged"])
def test_multimeter_timeout_or_disconnect_keeps_earlier_samples(tmp_path, serve, fault):
    fake = serve(FakeMultimeter(lambda time_s: 0 * time_s + 0.2))
    inject_fault_after_readings(
        fake, 1000, fake.unplugged.set if fault == "unplugged" else lambda: time.sleep(3.5)
    )
    run = record_on_bench(tmp_path, make_multimeter_bench(fake.address), duration_s=20)
    assert run.details.status == "failed" and "Check its cable" in run.details.message
    assert get_only_rail(run)["mean_power_w"] == pytest.approx(0.33)


def test_multimeter_configuration_errors(tmp_path, serve):
    fake = serve(FakeMultimeter(np.sin, digitizes=False))
    for bench, message in (
        (make_multimeter_bench(fake.address, rate_hz=50_000), "at most 4.975 kS/s"),
        (make_multimeter_bench(fake.address, function="current"), "gives amperes already"),
        (make_multimeter_bench(f"127.0.0.1:{find_free_port()}"), "cannot be reached .*refused"),
        (make_multimeter_bench("GPIB0::22::INSTR"), "no VISA library for GPIB0::22::INSTR"),
        (make_multimeter_bench("the meter"), "not an instrument's address"),
    ):
        with pytest.raises(PowerMemoError, match=message):
            record_on_bench(tmp_path, bench, duration_s=1)


BURST = {
    "CHAN1": lambda time_s: np.where((time_s >= 0.1) & (time_s < 0.2), 0.5, 0.1),
    "CHAN2": lambda time_s: 0 * time_s + 2.5,
}


@pytest.mark.parametrize(("model", "bound_s"), [("DSO-X 3024A", 0.02), ("54622D", 0.1)])
def test_scope_capture_is_aligned_to_trigger_time(tmp_path, serve, model, bound_s, timing_tolerance):
    fake = serve(FakeOscilloscope(BURST, model))
    run = record_on_bench(tmp_path, make_scope_bench(fake, capture_s=1), duration_s=0.4)
    assert (run.details.status, run.file.extent_s[1], run.file.streams[0].rate_hz) == (
        "complete",
        pytest.approx(1),
        20_000,
    )
    assert get_only_rail(run, 0, 1)["energy_j"] == pytest.approx(5 * (0.9 * 0.1 + 0.1 * 0.5), rel=1e-3)
    assert abs(convert_to_run_time_s(run, fake.triggered_s) - 0.1) <= run.file.clock_maps[0].error_s
    with timing_tolerance():
        assert run.file.clock_maps[0].error_s < bound_s


def test_scope_trigger_with_missing_and_clipped_samples(tmp_path, serve):
    fake = serve(
        FakeOscilloscope(BURST | {"CHAN1": lambda time_s: np.where(time_s < 0, 9, 1)}, trigger_after_s=0.2)
    )
    fake.holes = slice(8000, 10_000)
    run = record_on_bench(tmp_path, make_scope_bench(fake, trigger="scope"), duration_s=1)
    row = get_only_rail(run, 0, 0.5)
    assert ("TRIG:FORC" in "".join(fake.received_commands), row["flags"]) == (False, "clipped")
    assert (row["clipped_s"], row["coverage"]) == pytest.approx((0.05, 0.9))
    assert any("Power was recorded for only 500 ms" in note for note in run.details.notes)


def test_scope_current_probe_gives_amperes(tmp_path, serve):
    (fake := serve(FakeOscilloscope(BURST))).in_amperes = ["CHAN1"]
    bench = make_scope_bench(fake, capture_s=0.1)
    with pytest.raises(PowerMemoError, match="CHAN1 gives amperes already"):
        record_on_bench(tmp_path, bench, duration_s=0.1)
    del bench["rails"]["Board"]["shunt_ohms"]
    row = get_only_rail(record_on_bench(tmp_path, bench, duration_s=0.1), 0, 0.1)
    assert row["mean_power_w"] == pytest.approx(0.1 * 5, rel=1e-3)


@pytest.mark.parametrize(
    ("setting", "value", "message"), [("type", "PEAK", "peak"), ("coupling", "AC", "not DC-coupled")]
)
def test_scope_peak_mode_or_ac_coupling_is_rejected(tmp_path, serve, setting, value, message):
    setattr(fake := serve(FakeOscilloscope(BURST)), setting, value)
    with pytest.raises(PowerMemoError, match=message):
        record_on_bench(tmp_path, make_scope_bench(fake), duration_s=1)


def test_watts_up_units_gaps_and_disconnect(tmp_path, serve, timing_tolerance):
    fake = serve(
        FakeWattsUp(["124,1191,97", "124,1191,97", None, "200,1191,170", "_,1191,97", "124,1191,97"]),
        pty=True,
    )
    run = record_on_bench(
        tmp_path, {"meters": {"wall": {"driver": "wattsup", "port": fake.address}}}, duration_s=20
    )
    (stream,) = run.file.streams
    assert [run.file.read_channel(stream, channel.name)[0] for channel in stream.channels] == pytest.approx(
        [12.4, 119.1, 0.097]
    )
    row = get_only_rail(run, 0, 6)
    with timing_tolerance():
        assert (row["energy_j"], row["coverage"]) == pytest.approx((3 * 12.4 + 20, 4 / 6), rel=0.03)
    assert row["charge_c"] is None and "cannot be reached" in run.details.message


def test_watts_up_covers_complete_run(tmp_path, serve):
    fake = serve(FakeWattsUp(["100,2300,50"] * 9), pty=True)
    run = record_on_bench(
        tmp_path, {"meters": {"wall": {"driver": "Watts Up", "port": fake.address}}}, duration_s=1.5
    )
    assert run.details.status == "complete"
    assert run.details.duration_s > 0.98 * 1.5
    assert run.rails().total_j == pytest.approx(10 * run.details.duration_s, rel=0.02)


def test_watts_up_invalid_port_raises(tmp_path):
    with pytest.raises(PowerMemoError, match="the port's name"):
        record_on_bench(
            tmp_path, {"meters": {"wall": {"driver": "wattsup", "port": str(tmp_path / "tty")}}}, duration_s=1
        )


def test_the_real_joulescope_library_reports_a_missing_device(tmp_path):
    with pytest.raises(PowerMemoError, match="No Joulescope is plugged in"):
        record_on_bench(
            tmp_path, {"meters": {"js": {"driver": "joulescope", "rate_hz": 20_000}}}, duration_s=1
        )


def test_joulescope_signals_are_aligned_by_sample_index(tmp_path, monkeypatch):
    bench = {"meters": {"js": {"driver": "joulescope", "rate_hz": 20_000}}}
    monkeypatch.setattr("pyjoulescope_driver.Driver", FakeJoulescopeDriver)
    run = record_on_bench(tmp_path, bench, duration_s=1)
    fake = FakeJoulescopeDriver.last
    row = get_only_rail(run, 0, 1)
    assert (row["mean_power_w"], row["mean_current_a"], row["coverage"]) == pytest.approx(
        (0.63, 0.2, 1 - 700 / 20_000)
    )
    assert run.file.get_signal("js").find_gaps_s()[1] == pytest.approx(np.array([6960, 7660]) / 20_000)
    assert (fake.mode, fake.settings["s/i/range/mode"], fake.settings["s/p/ctrl"]) == ("restore", "auto", 0)
    assert fake.finalized.is_set() and "000415" in find_devices().column("value")


def test_joulescope_unsupported_rate_error_lists_nearest_rates(tmp_path):
    with pytest.raises(PowerMemoError, match="nearest rates are 200000 and 500000"):
        record_on_bench(
            tmp_path, {"meters": {"js": {"driver": "joulescope", "rate_hz": 250_000}}}, duration_s=1
        )


def test_joulescope_clock_bound_includes_filter_delay(tmp_path, monkeypatch, timing_tolerance):
    """From 2 MS/s to 100 S/s the library has five stages of 2 with 39 taps, then four of 5 with 89."""
    delay_s = (19 * (2**5 - 1) + 44 * 2**5 * (5**4 - 1) / 4) / 2e6

    class Filtered(FakeJoulescopeDriver):
        def _stream_samples(self):
            self.started_s = time.perf_counter()
            for index in itertools.count():
                if self.finalized.wait(self.started_s + index / 100 - time.perf_counter()):
                    return
                value = {
                    "sample_id": index,
                    "sample_rate": 100,
                    "decimate_factor": 1,
                    "data": np.ones(1, "f4"),
                }
                for topic, listener in list(self.listeners.items()):
                    listener(topic, value)

    monkeypatch.setattr("pyjoulescope_driver.Driver", Filtered)
    run = record_on_bench(
        tmp_path, {"meters": {"js": {"driver": "joulescope", "rate_hz": 100}}}, duration_s=0.5
    )
    # The first sample is at zero, and tells of the time one delay before it came.
    assert (
        abs(convert_to_run_time_s(run, Filtered.last.started_s - delay_s)) <= run.file.clock_maps[0].error_s
    )
    with timing_tolerance():
        assert run.file.clock_maps[0].error_s < 0.2
