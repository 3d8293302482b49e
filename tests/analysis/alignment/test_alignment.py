"""Made-up boards with a known relation between the clocks, and live runs on the virtual bench."""

import hashlib
import re
from dataclasses import replace

import numpy as np
import pytest

from powermemo_gui import InputError, align_run, import_run, open_run, run_experiment
from powermemo_gui.core import records
from powermemo_gui.core.clocks import HOST
from powermemo_gui.core.streams import Block
from powermemo_gui.experiment.config.bench import load_bench
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.experiment.events import RunObserver
from powermemo_gui.experiment.sequence.runner import run_sequence
from tests.support.command import powermemo
from tests.support.runs import index_by_name
from tests.support.two_clocks import (
    TWO_CLOCK_CONFIGS,
    UPTIME_S,
    TwoClockConfig,
    TwoClockRecording,
    compute_error_and_bound_s,
    write_run,
)


@pytest.mark.parametrize("name", TWO_CLOCK_CONFIGS)
def test_the_error_is_within_the_target_and_the_bound(tmp_path, name):
    pair = TWO_CLOCK_CONFIGS[name]
    target_s = 200e-6 if len(pair.filters_s) > 1 else 20e-6 if pair.rate_hz >= 20_000 else 1 / pair.rate_hz
    for seed in range(2):
        log = TwoClockRecording(pair, seed)
        error_s, bound_s = compute_error_and_bound_s(
            align_run(write_run(tmp_path / "run.h5", log), "auto"), log
        )
        assert error_s < min(target_s, bound_s) and bound_s < max(300e-6, 1.2 / pair.rate_hz)


def test_the_bound_holds_for_random_benches(tmp_path):
    random, held = np.random.default_rng(0), []
    for seed in range(40):
        rate_hz, filters_s = (
            10 ** random.uniform(2.5, 5),
            tuple(10 ** random.uniform(-5, -3, random.integers(3))),
        )
        pair = TwoClockConfig(
            4,
            rate_hz,
            int(random.choice([1, 2, 4])),
            10 ** random.uniform(-2.5, -1.5),
            noise_w=random.uniform(0, 0.3),
        )
        log = TwoClockRecording(replace(pair, filters_s=filters_s, averaging=random.random() < 0.5), seed)
        error_s, bound_s = compute_error_and_bound_s(
            align_run(write_run(tmp_path / "run.h5", log), "auto"), log
        )
        held.append(error_s <= bound_s)
    assert np.mean(held) >= 0.95


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("pair", "meter", "reason"),
    [
        (TwoClockConfig(), lambda pair, seed: TwoClockRecording(replace(pair, busy=0), seed), "flat"),
        (
            TwoClockConfig(),
            lambda pair, seed: TwoClockRecording(replace(pair, busy=0, noise_w=0), seed),
            "never changes",
        ),
        (TwoClockConfig(), lambda pair, seed: TwoClockRecording(pair, seed + 50), "another run"),
        (
            TwoClockConfig(slice_s=0.1),
            lambda pair, seed: TwoClockRecording(pair, seed, jitter_s=0.01),
            "two runs of one script",
        ),
        (
            TwoClockConfig(period_s=0.01, starts_s=3, ends_s=-3),
            TwoClockRecording,
            "repeats.*such as -500.* or -",
        ),
        (TwoClockConfig(period_s=0.1), TwoClockRecording, "repeats"),
    ],
    ids=["noise", "flat", "another run", "the same script", "periodic", "periodic from start to end"],
)
def test_what_the_data_cannot_decide_is_refused(tmp_path, pair, meter, reason, seed):
    path = write_run(tmp_path / "run.h5", TwoClockRecording(pair, seed), meter(pair, seed))
    with pytest.raises(InputError, match=f"{reason}") as refusal:
        align_run(path, "auto")
    assert "--align same-clock" in str(refusal.value) and not open_run(path).file.clock_maps


def test_a_meter_that_skipped_time_is_refused(tmp_path):
    log, meter = TwoClockRecording(TwoClockConfig(), 1), TwoClockRecording(TwoClockConfig(), 1)
    power_w = np.concatenate(list(meter.samples_w()))
    meter.samples_w = lambda: [np.delete(power_w, slice(300_000, 301_000))]
    with pytest.raises(InputError, match="only in part"):
        align_run(write_run(tmp_path / "run.h5", log, meter), "auto")


def test_a_sleep_that_the_board_miscounted_is_bridged(tmp_path):
    log, meter = TwoClockRecording(TwoClockConfig(), 2), TwoClockRecording(TwoClockConfig(), 2)
    activity, asleep_ns, short_ns = log.activity(), (UPTIME_S + 8) * 10**9, 700_000_000
    switches = activity.switches[
        (activity.switches["time_ns"] < asleep_ns) | (activity.switches["time_ns"] > asleep_ns + 3e9)
    ]
    switches["time_ns"][switches["time_ns"] > asleep_ns] -= short_ns
    sleep = np.array(
        [(asleep_ns, asleep_ns + 3 * 10**9 - short_ns, records.SpanKind.SUSPENDED, -1)], records.SPAN
    )
    log.activity = lambda: replace(activity, switches=switches, spans=np.r_[activity.spans, sleep])
    file = align_run(write_run(tmp_path / "run.h5", log, meter), "auto").file
    assert (
        "drift" not in file.clock_maps[0].describe_alignment()
        and "at the end" in file.clock_maps[0].describe_alignment()
    )
    placed_s = file.clock_graph.get_transform("board").timestamps_to_run_time(
        np.array([asleep_ns - 10**9, asleep_ns + 7 * 10**9 - short_ns])
    )
    assert placed_s == pytest.approx(log.to_meter_s(np.array([7, 15])), abs=20e-6)


@pytest.fixture
def files(tmp_path):
    log = TwoClockRecording(TwoClockConfig(length_s=5), 3)
    power_w = np.concatenate(list(log.samples_w()))
    np.savetxt(
        tmp_path / "p.csv",
        np.c_[np.arange(len(power_w)) / 20_000, power_w],
        "%.6f",
        ",",
        header="t (s),P (W)",
    )
    (tmp_path / "t.txt").write_text(log.format_ftrace())
    return log, tmp_path / "p.csv", tmp_path / "t.txt"


def test_an_import_aligns_by_default_and_says_how(tmp_path, files):
    log, power, trace = files
    done = powermemo("import", "--power", power, "--activity", trace, "-o", tmp_path / "run.h5")
    match = re.search(r"matching activity.*offset (\S+) s, drift (\S+) ppm; within \S+ µs", done.stderr)
    assert (float(match[1]), float(match[2])) == (
        pytest.approx(log.to_meter_s(0) - UPTIME_S, abs=2e-5),
        pytest.approx(log.drift * 1e6, abs=2),
    )
    assert match[0] in powermemo("report", tmp_path / "run.h5", "--details").stdout
    assert compute_error_and_bound_s(open_run(tmp_path / "run.h5"), log)[0] < 20e-6


def test_a_nudge_moves_the_activity_and_no_raw_data(tmp_path, files):
    log, power, trace = files
    run = import_run(path := tmp_path / "run.h5", power, trace)
    rows, size = run.processes().rows, path.stat().st_size
    before = hashlib.sha256(path.read_bytes()[96:]).digest()
    powermemo("align", path, "--nudge", "0.002", "-o", tmp_path / "a.pdf", status=2)  # which moves nothing
    output = powermemo("align", path, "--nudge", "0.002", "--drift", "100", "-o", tmp_path / "a.svg").stdout
    assert (
        "nudge by hand" in output
        and "error not known" in output
        and "Activity, scaled" in (tmp_path / "a.svg").read_text()
    )
    assert compute_error_and_bound_s(open_run(path), log)[0] == pytest.approx(0.0025, abs=2e-5)
    assert open_run(path).processes().rows != rows == align_run(path, "auto").processes().rows
    assert hashlib.sha256(path.read_bytes()[96:size]).digest() == before
    assert "outside" in powermemo("align", path, "--align", "same-clock", status=2).stderr
    assert "imported" in powermemo("align", path, "--align", "probes", status=2).stderr


def record_live_run(directory, settings="", change=lambda devices: None, **experiment):
    """The run, and its activity's worst error against the virtual bench's own clocks."""
    (directory / "bench.toml").write_text(f"[virtual]\n{settings}")
    devices = load_bench(directory / "bench.toml").build_devices(fast=True)
    change(devices)
    run_sequence(Experiment(**experiment), devices, directory / "run.h5", RunObserver(), {}, True)
    run = open_run(directory / "run.h5")
    board = devices.target._board.tracer.device_clock
    meter = devices.meters[0]._device_clock
    host_ns = [meter.start_host_ns + round(time_s * 1e9) for time_s in np.linspace(*run.span_s, 50)]
    placed_s = run.file.clock_graph.get_transform("virtual board").timestamps_to_run_time(
        np.array([board.read_ns(time_ns) for time_ns in host_ns])
    )
    return run, np.abs(placed_s - [meter.read_ns(time_ns) / 1e9 for time_ns in host_ns]).max()


def test_a_live_run_is_refined_and_its_patterns_lie_outside_the_tables(tmp_path):
    run, error_s = record_live_run(tmp_path, script="logger", duration_s=3)
    found = run.file.clock_maps[0]
    assert "matching activity to rail CPU" in found.method and error_s < min(found.error_s, 5e-6)
    assert run.details.duration_s == pytest.approx(3, abs=1e-3) and "pmemo_client" not in index_by_name(
        run.processes()
    )
    assert [row["name"] for row in run.processes(0)].count("pmemo_client") == 2
    assert align_run(run.file.path, "probes").file.clock_maps[0].target == HOST


def test_a_sync_pin_aligns_a_rail_that_shows_nothing(tmp_path):
    def flatten(devices):
        read = devices.meters[0].read
        devices.meters[0].read = lambda: [
            Block(
                [*(0 * channel + 100 for channel in block.samples[:4]), *block.samples[4:]],
                block.first_sample,
            )
            for block in read()
        ]

    run, error_s = record_live_run(tmp_path, "sync_pin = true", flatten, duration_s=3)
    assert "pin sync" in run.file.clock_maps[0].method and error_s < min(
        run.file.clock_maps[0].error_s, 10e-6
    )
    run, error_s = record_live_run(tmp_path, "", flatten, duration_s=3)
    assert {clock_map.method for clock_map in run.file.clock_maps} == {"two-way probes"}
    assert run.details.status == "complete" and error_s < sum(
        clock_map.error_s for clock_map in run.file.clock_maps
    )


def test_the_start_trigger_takes_a_supply_filters_doubt_away(tmp_path):
    errors_s = []
    for seed in range(2):
        log = TwoClockRecording(
            TwoClockConfig(filters_s=(300e-6, 300e-6), starts_s=2, rate_hz=50_000, length_s=8), seed
        )
        first_s = -log.to_meter_s(0) / (1 + log.drift)
        activity = replace(
            log.activity(), pins=np.array([(round((UPTIME_S + first_s) * 1e9), 1)], records.PIN)
        )
        log.activity = lambda activity=activity: activity
        run = align_run(write_run(tmp_path / "run.h5", log), "auto")
        assert "start trigger" in run.file.clock_maps[0].method
        errors_s.append(compute_error_and_bound_s(run, log))
    assert all(error_s < 20e-6 < bound_s < 100e-6 for error_s, bound_s in errors_s)


def test_without_sync_the_run_starts_at_once(tmp_path):
    run = run_experiment(tmp_path / "run.h5", fast=True, duration_s=2, sync=False)
    assert (
        run.file.extent_s[1] == pytest.approx(2, abs=0.01)
        and "sync = false" in run.file.documents["experiment.toml"]
    )
