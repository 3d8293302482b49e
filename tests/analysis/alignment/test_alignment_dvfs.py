"""Alignment of simulated big.LITTLE boards whose governor changes the frequency."""

from dataclasses import replace

import numpy as np
import pytest
from nptdms import ChannelObject, TdmsWriter

from powermemo_gui import import_run
from tests.support.alignment_cases import (
    convert_recording,
    measure_alignment,
    simulate_cluster_rails,
    write_case,
)
from tests.support.command import powermemo
from tests.support.dvfs_boards import (
    EFFECTS,
    METERS,
    BoardConfig,
    apply_effect,
    simulate_board,
    simulate_schedule,
    write_text_files,
)

BOARD = BoardConfig(duration_s=12)
SLOW_METER = METERS["10 S/s, averaging"]
MEDIUM_METER = METERS["100 S/s, averaging"]


@pytest.fixture(scope="module")
def schedule():
    return simulate_schedule(BOARD, np.random.default_rng(1))


@pytest.mark.parametrize("name", METERS)
def test_every_meter_aligns_to_a_fraction_of_a_sample(tmp_path, schedule, name):
    meter = METERS[name]
    case = convert_recording(simulate_board(BOARD, meter, 1, schedule), tmp_path)
    error_s, bound_s = measure_alignment(case.crop_power(0.5, 12).add_drift(60e-6), tmp_path)
    assert error_s < min(bound_s, max(0.03 / meter.rate_hz, 100e-6))


@pytest.mark.parametrize("effect", EFFECTS)
def test_bound_holds_with_unmodelled_effect(tmp_path, schedule, effect):
    board, meter = apply_effect(effect, BOARD, MEDIUM_METER)
    case = convert_recording(simulate_board(board, meter, 2, schedule), tmp_path)
    error_s, bound_s = measure_alignment(case, tmp_path)
    assert error_s < min(bound_s, 0.002)


def test_log_without_frequencies_aligns(tmp_path, schedule):
    recording = simulate_board(replace(BOARD, logs_frequency=False), MEDIUM_METER, 3, schedule)
    error_s, bound_s = measure_alignment(convert_recording(recording, tmp_path), tmp_path)
    assert error_s < min(bound_s, 0.005)


def test_slow_meter_gets_little_spurious_drift(tmp_path, schedule):
    drifts = []
    for seed in range(5):
        files = write_text_files(simulate_board(BOARD, SLOW_METER, seed, schedule), tmp_path, offset_s=12.3)
        (clock_map,) = import_run(tmp_path / f"{seed}.h5", *files).file.clock_maps
        offsets_s = np.subtract(clock_map.target_ns, clock_map.source_ns) / 1e9
        assert offsets_s == pytest.approx(-12.3, abs=0.003)
        drifts.append(np.ptp(offsets_s) / BOARD.duration_s)
    assert np.median(drifts) < 30e-6


@pytest.mark.parametrize(
    "rail_cpus", [None, [None, (0, 1), (2, 3)], [(7,), (0, 1), (2, 3)]], ids=["unknown", "given", "absent"]
)
def test_cluster_rails_align_beside_an_unrelated_rail(tmp_path, rail_cpus):
    case = simulate_cluster_rails(replace(BOARD, duration_s=6), MEDIUM_METER, 4, tmp_path)
    error_s, bound_s = measure_alignment(case, tmp_path, rail_cpus)
    assert error_s < min(bound_s, 0.001)


@pytest.mark.parametrize("meter", [MEDIUM_METER, SLOW_METER], ids=["100 S/s", "10 S/s"])
def test_unrelated_or_partly_matching_power_is_refused(tmp_path, schedule, meter):
    case = convert_recording(simulate_board(BOARD, meter, 5, schedule), tmp_path)
    assert measure_alignment(case.replace_power(simulate_board(BOARD, meter, 6).samples_w), tmp_path) is None
    assert measure_alignment(case.reverse_part(0, 0.5), tmp_path) is None
    assert measure_alignment(case.skip_samples(0.5, 5), tmp_path) is None


def test_overlay_shows_the_rail_that_follows_the_activity(tmp_path):
    case = simulate_cluster_rails(replace(BOARD, duration_s=6), MEDIUM_METER, 4, tmp_path)
    path = write_case(case.replace_power(case.power_w[[0, 2]]), tmp_path / "run.h5")
    output = powermemo("align", path, "--align", "auto", "-o", tmp_path / "overlay.svg").stdout
    assert "matching activity to rail rail1" in output
    assert "rail1" in (tmp_path / "overlay.svg").read_text()


def test_one_stream_that_follows_the_cpus_aligns_all_on_its_clock(tmp_path):
    recording = simulate_board(BoardConfig(duration_s=4), METERS["1 kS/s behind 1 ms"], 1)
    _, trace_path = write_text_files(recording, tmp_path, offset_s=50)
    display_w = np.random.default_rng(0).normal(1, 0.01, 400)
    with TdmsWriter(tmp_path / "power.tdms") as writer:
        for name, samples_w, step_s in (("display", display_w, 1e-2), ("cpu", recording.samples_w, 1e-3)):
            properties = {"wf_increment": step_s, "wf_start_offset": 0.0, "unit_string": "W"}
            writer.write_segment([ChannelObject("rails", name, samples_w, properties)])
    run = import_run(
        tmp_path / "run.h5",
        power=tmp_path / "power.tdms",
        activity=trace_path,
        column=["display", "cpu"],
        role=["other", "cpu"],
    )
    assert len(run.file.streams) == 2
    (clock_map,) = run.file.clock_maps
    assert clock_map.target_ns[0] - clock_map.source_ns[0] == pytest.approx(-50e9, abs=1e6)
