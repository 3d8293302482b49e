"""The fitted split against the true energy of simulated big.LITTLE boards, through ordinary meters."""

from dataclasses import replace

import numpy as np
import pytest

from powermemo_gui import import_run
from tests.support.dvfs_boards import (
    EFFECTS,
    METERS,
    BoardConfig,
    MeterConfig,
    apply_effect,
    measure_errors,
    read_schedule,
    simulate_board,
    simulate_schedule,
    write_run,
    write_text_files,
)
from tests.support.runs import assert_energy_conserved

BOARD = BoardConfig(duration_s=10)


@pytest.fixture(scope="module")
def schedule():
    return simulate_schedule(BOARD, np.random.default_rng(11))


@pytest.mark.parametrize("name", METERS)
def test_error_and_uncertainty_meet_their_targets(tmp_path, schedule, name):
    meter = METERS[name]
    recording = simulate_board(BOARD, meter, 11, schedule)
    run = write_run(recording, tmp_path / "run.h5")
    errors, uncertainties = measure_errors(run, recording)
    median_limit, worst_limit = (0.01, 0.08) if meter.rate_hz >= 100 else (0.03, 0.15)
    assert np.median(errors) < median_limit
    assert errors.max() < worst_limit
    assert np.mean(errors <= uncertainties) >= 0.9
    assert np.median(uncertainties) < (0.05 if meter.rate_hz >= 1000 else 0.1)
    assert_energy_conserved(run)


@pytest.mark.parametrize("name", ["1 kS/s behind 1 ms", "100 S/s, averaging"])
def test_accuracy_survives_automatic_alignment(tmp_path, schedule, name):
    recording = simulate_board(BOARD, METERS[name], 11, schedule)
    power_path, trace_path = write_text_files(recording, tmp_path, offset_s=812.3456, drift_ppm=40)
    errors, _ = measure_errors(
        import_run(tmp_path / "run.h5", power=power_path, activity=trace_path), recording
    )
    assert np.median(errors) < 0.01
    assert errors.max() < 0.08


@pytest.mark.parametrize("meter_name", ["1 kS/s behind 1 ms", "100 S/s, averaging"])
@pytest.mark.parametrize("effect", EFFECTS)
def test_an_unmodelled_effect_still_beats_equal(tmp_path, schedule, effect, meter_name):
    recording = simulate_board(*apply_effect(effect, BOARD, METERS[meter_name]), 12, schedule)
    run = write_run(recording, tmp_path / "run.h5")
    errors, uncertainties = measure_errors(run, recording)
    equal_errors, _ = measure_errors(run, recording, "equal")
    assert np.median(errors) < np.median(equal_errors) / 3
    assert errors.max() < equal_errors.max() / 2
    assert np.mean(errors <= uncertainties) >= 0.75


def test_a_real_schedule_beats_equal(tmp_path, samples):
    trace = import_run(tmp_path / "trace.h5", activity=samples / "pairs/android-chrome.systrace.txt.gz")
    recording = simulate_board(BOARD, METERS["5 kS/s behind 1 ms"], 1, read_schedule(trace))
    run = write_run(recording, tmp_path / "run.h5")
    errors, uncertainties = measure_errors(run, recording)
    assert np.median(errors) < np.median(measure_errors(run, recording, "equal")[0]) / 3
    assert np.mean(errors <= uncertainties) >= 0.9


@pytest.mark.parametrize(
    ("meter", "time_constant_s", "delay_s"),
    [
        (MeterConfig(5000, (5e-3,)), 5e-3, 1e-4),
        (MeterConfig(100, (5e-3,), is_averaging=True), 5e-3, 0),
        (MeterConfig(100, is_averaging=True), 0, 0),
        (MeterConfig(100), 0, 5e-3),
    ],
)
def test_the_fit_table_recovers_the_meter(tmp_path, schedule, meter, time_constant_s, delay_s):
    run = write_run(simulate_board(BOARD, meter, 11, schedule), tmp_path / "run.h5")
    (row,) = run.table("fit")
    assert row["filter_time_constant_s"] == pytest.approx(time_constant_s, abs=3e-4)
    assert row["delay_s"] == pytest.approx(delay_s, abs=3e-4)
    assert (row["aperture"] < 0.1) == (meter == MeterConfig(100))
    assert row["idle_power_w"] == pytest.approx(BOARD.idle_w, rel=0.02)
    assert (row["weights"], row["operating_points"]) == (12, 8)
    assert row["held_out_r_squared"] > 0.95
    assert "on held-out time" in " ".join(run.processes().notes)


def test_unrelated_power_has_no_held_out_score(tmp_path, schedule):
    recording = simulate_board(BOARD, METERS["100 S/s, averaging"], 11, schedule)
    shuffled = replace(recording, samples_w=np.random.default_rng(0).permutation(recording.samples_w))
    run = write_run(shuffled, tmp_path / "run.h5")
    assert run.table("fit").column("held_out_r_squared")[0] < 0.02
    assert "does not follow the CPUs' activity" in " ".join(run.processes().notes)


def test_the_phases_of_a_busy_process_are_not_taken_for_a_drifting_idle_level(tmp_path, samples):
    trace_path = samples / "activity/lisa-rtapp-cpufreq.trace-cmd-report.txt"
    schedule = read_schedule(import_run(tmp_path / "trace.h5", activity=trace_path))
    recording = simulate_board(replace(BOARD, phase_spread=0.5), METERS["1 kS/s behind 1 ms"], 3, schedule)
    assert measure_errors(write_run(recording, tmp_path / "run.h5"), recording)[0].max() < 0.02


@pytest.mark.parametrize("name", ["1 kS/s behind 1 ms", "100 S/s, averaging"])
def test_a_log_without_frequencies_falls_back_and_says_so(tmp_path, schedule, name):
    recording = simulate_board(replace(BOARD, logs_frequency=False), METERS[name], 11, schedule)
    run = write_run(recording, tmp_path / "run.h5")
    errors, uncertainties = measure_errors(run, recording)
    assert np.median(errors) < np.median(measure_errors(run, recording, "equal")[0])
    assert np.mean(errors <= uncertainties) >= 0.9
    assert "no CPU frequencies" in " ".join(run.processes().notes)


def test_a_meter_that_stamps_the_end_of_its_period_is_recognized(tmp_path, schedule):
    recording = simulate_board(BOARD, METERS["100 S/s, averaging"], 11, schedule)
    late = replace(recording, samples_w=np.r_[BOARD.idle_w, recording.samples_w])
    run = write_run(late, tmp_path / "run.h5")
    assert run.table("fit").column("delay_s") == [pytest.approx(0.01, abs=2e-4)]
    assert measure_errors(run, recording)[0].max() < 0.08
