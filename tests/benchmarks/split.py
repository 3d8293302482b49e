"""The fitted split against the equal one: errors in energy above idle, on simulated boards and real data."""

from dataclasses import replace

import numpy as np

from powermemo_gui import import_run
from tests.benchmarks.timing import print_result
from tests.conftest import SAMPLES
from tests.support import made_up
from tests.support.battor import POWER_NAME, TRACE_NAME, BattorPair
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

SEEDS = range(100, 105)
BOARD = BoardConfig(duration_s=30)
HARDER_METERS = {
    "100 S/s, with 20 mW of noise in each mean": MeterConfig(100, (), True, conversion_rate_hz=100),
    "10 S/s, with 20 mW of noise in each mean": MeterConfig(10, (), True, conversion_rate_hz=10),
    "100 S/s, sampling an instant": MeterConfig(100),
    "10 S/s, sampling an instant": MeterConfig(10),
}
EFFECT_METERS = ("1 kS/s behind 1 ms", "100 S/s, averaging", "10 S/s, averaging")
REAL_SCHEDULES = {"Chrome": TRACE_NAME, "rt-app": "activity/lisa-rtapp-cpufreq.trace-cmd-report.txt"}
ADDED_W = (0.3, 0.5, 1.0)


def format_errors(equal, fitted):
    return f"{np.median(equal):.0%}, {equal.max():.0%}; {np.median(fitted):.2%}, {fitted.max():.1%}"


def report_errors(label, directory, recordings, is_aligned=False):
    results = []
    for recording in recordings:
        if is_aligned:
            power_path, trace_path = write_text_files(recording, directory, offset_s=812.3456, drift_ppm=40)
            run = import_run(directory / "run.h5", power=power_path, activity=trace_path, overwrite=True)
        else:
            run = write_run(recording, directory / "run.h5")
        with run:
            results.append([measure_errors(run, recording, "equal")[0], *measure_errors(run, recording)])
    equal, fitted, uncertainty = np.concatenate(results, 1)
    covered = np.mean(fitted <= uncertainty)
    print_result(label, f"{format_errors(equal, fitted)}; {np.median(uncertainty):.1%}, {covered:.0%}")


def measure_dvfs_boards(directory):
    schedules = {seed: simulate_schedule(BOARD, np.random.default_rng(seed)) for seed in SEEDS}

    def simulate(board, meter):
        return (simulate_board(board, meter, seed, schedule) for seed, schedule in schedules.items())

    for name, meter in METERS.items():
        report_errors(name, directory, simulate(BOARD, meter))
        report_errors("  with --align auto", directory, simulate(BOARD, meter), is_aligned=True)
    for name, meter in HARDER_METERS.items():
        report_errors(name, directory, simulate(BOARD, meter))
    for name in EFFECT_METERS:
        for effect in EFFECTS:
            report_errors(
                f"{effect}; {name}", directory, simulate(*apply_effect(effect, BOARD, METERS[name]))
            )
        unlogged = replace(BOARD, logs_frequency=False)
        report_errors(f"No frequencies in the log; {name}", directory, simulate(unlogged, METERS[name]))


def measure_real_schedules(directory):
    every_effect = replace(
        BOARD, **{key: value for changes, _ in EFFECTS.values() for key, value in changes.items()}
    )
    for trace, file_name in REAL_SCHEDULES.items():
        schedule = read_schedule(
            import_run(directory / "trace.h5", activity=SAMPLES / file_name, overwrite=True)
        )
        for name in EFFECT_METERS:
            for label, board in (("", BOARD), (", every effect", every_effect)):
                recordings = (simulate_board(board, METERS[name], seed, schedule) for seed in SEEDS)
                report_errors(f"{trace}'s schedule{label}; {name}", directory, recordings)


def measure_fixed_frequency_boards(directory):
    for name, board in made_up.BOARDS.items():
        results = []
        for seed in SEEDS:
            run, truth_j = made_up.record_synthetic_run(board, directory / "run.h5", seed)
            results.append(
                [made_up.compute_attribution_errors(run, truth_j, split) for split in ("equal", "fitted")]
            )
        (equal, _), (fitted, covered) = np.concatenate(results, -1)
        print_result(name, f"{format_errors(equal, fitted)}; {covered.mean():.0%}")


def measure_battor_pair(directory):
    run = import_run(
        directory / "real.h5", power=SAMPLES / POWER_NAME, activity=SAMPLES / TRACE_NAME, overwrite=True
    )
    (fit,) = run.table("fit")
    print_result(
        "BattOr: held-out R²; with a constant idle level",
        f"{fit['held_out_r_squared']:.3f}; {fit['activity_r_squared']:.3f}",
    )
    busiest = list(run.threads())[:8]
    for column in ("cpu_energy_j", "above_idle_j"):
        ratios = [row["uncertainty_j"] / row[column] for row in busiest]
        print_result(
            f"  uncertainty of 8 threads against {column}",
            f"{np.median(ratios):.0%} ({min(ratios):.0%} to {max(ratios):.0%})",
        )
    pair = BattorPair(SAMPLES)
    original_j = pair.measure_above_idle_j(directory, {})
    for added_w in ADDED_W:
        errors = [pair.measure_recovery(directory, {row["tid"]: added_w}, original_j)[0] for row in busiest]
        print_result(
            f"  {added_w} W added to each of them in turn", " ".join(f"{error:+.0%}" for error in errors)
        )


def main(directory):
    print_result("", "equal: median, worst; fitted: median, worst; uncertainty: median, rows within it")
    measure_dvfs_boards(directory)
    measure_real_schedules(directory)
    measure_fixed_frequency_boards(directory)
    measure_battor_pair(directory)
