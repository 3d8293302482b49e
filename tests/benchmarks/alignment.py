"""Alignment's error, error bound, false acceptances and speed, on simulated boards and a real recording."""

from itertools import permutations, product

import numpy as np

from powermemo_gui import InputError, align_run, import_run
from tests.benchmarks.timing import print_result, print_verdict, time_calls
from tests.conftest import SAMPLES
from tests.support import dvfs_boards
from tests.support.alignment_cases import (
    Case,
    convert_recording,
    measure_alignment,
    read_battor_case,
    simulate_cluster_rails,
)
from tests.support.command import powermemo
from tests.support.two_clocks import (
    TWO_CLOCK_CONFIGS,
    TwoClockConfig,
    TwoClockRecording,
    compute_error_and_bound_s,
    write_run,
)

SEEDS = range(100, 110)
EFFECT_METERS = ("1 kS/s behind 1 ms", "100 S/s, averaging", "10 S/s, averaging")
BATTOR_SPANS_S = [(0, 6.5), (3, 9), (7, 14), (8, 12), (10, 15), (9, 11), (11, 13), (4, 5), (8, 9), (10, 11)]
OTHER_TRACES = [
    "activity/android-8cpu-surfaceflinger.systrace.txt",
    "activity/bart-ls-6cpu.trace-cmd-report.txt",
    "activity/guest-6.1-download-tgid.ftrace.txt",
    "activity/guest-6.1-upload.ftrace.txt",
    "activity/lisa-cpuidle-cpufreq.trace-cmd-report.txt",
    "activity/lisa-rtapp-cpufreq.trace-cmd-report.txt",
    "faults/slow-cpu-sharp-bursts.trace.txt",
    "perfetto/pixel6pro-rails.perfetto-trace",
    "perfetto/plain-switches.perfetto-trace",
]


def main(directory):
    print_result("", "worst error; median bound; within the bound; refused")
    measure_fixed_frequency_boards(directory)
    measure_dvfs_boards(directory)
    if SAMPLES.is_dir():
        measure_real_pair(directory)
        count_real_false_acceptances(directory)
    count_simulated_false_acceptances(directory)
    measure_speed(directory)


def show_errors(label, results):
    """`results` has (error, bound) in seconds, or None for a refusal."""
    errors_us, bounds_us = 1e6 * np.array([result for result in results if result] or [(np.nan, np.nan)]).T
    print_result(
        label,
        f"{errors_us.max():.1f} µs; {np.median(bounds_us):.0f} µs; {np.mean(errors_us <= bounds_us):.0%}; "
        f"{results.count(None)} of {len(results)}",
    )


def show_cases(label, cases, directory):
    show_errors(label, [measure_alignment(case, directory) for case in cases])


def show_acceptances(label, cases, directory):
    results = [measure_alignment(case, directory) for case in cases]
    print_result(label, f"{len(results) - results.count(None)} of {len(results)} accepted")


def measure_fixed_frequency_boards(directory):
    for name, pair in TWO_CLOCK_CONFIGS.items():
        results = []
        for seed in SEEDS:
            log = TwoClockRecording(pair, seed)
            try:
                results.append(
                    compute_error_and_bound_s(align_run(write_run(directory / "run.h5", log), "auto"), log)
                )
            except InputError:
                results.append(None)
        show_errors(name, results)


def simulate_case(board, meter, seed, directory, schedule=None):
    """Even seeds have no drift, and odd ones up to 200 ppm."""
    case = convert_recording(dvfs_boards.simulate_board(board, meter, seed, schedule), directory)
    return case.add_drift(seed % 2 * np.random.default_rng(seed).uniform(-200e-6, 200e-6))


def measure_dvfs_boards(directory):
    board = dvfs_boards.BoardConfig()
    for name, meter in dvfs_boards.METERS.items():
        show_cases(
            f"DVFS: {name}", [simulate_case(board, meter, seed, directory) for seed in SEEDS], directory
        )
    for name in EFFECT_METERS:
        meter = dvfs_boards.METERS[name]
        variants = [dvfs_boards.apply_effect(effect, board, meter) for effect in dvfs_boards.EFFECTS]
        cases = [simulate_case(*variant, seed, directory) for seed, variant in enumerate(variants)]
        show_cases(f"DVFS, unmodelled effects: {name}", cases, directory)
        unlogged = dvfs_boards.BoardConfig(logs_frequency=False)
        cases = [simulate_case(unlogged, meter, seed, directory) for seed in SEEDS]
        show_cases(f"DVFS, no frequencies: {name}", cases, directory)
        cases = [simulate_cluster_rails(board, meter, seed, directory) for seed in SEEDS[:3]]
        show_cases(f"DVFS, three rails: {name}", cases, directory)


def measure_real_pair(directory):
    battor = read_battor_case(SAMPLES, directory)
    show_cases("BattOr", [battor], directory)
    show_cases("BattOr, power cropped", [battor.crop_power(*span_s) for span_s in BATTOR_SPANS_S], directory)
    show_cases("BattOr, log cropped", [battor.crop_log(*span_s) for span_s in BATTOR_SPANS_S], directory)
    show_cases("BattOr, drift", [battor.add_drift(ppm / 1e6) for ppm in range(-450, 451, 180)], directory)
    for is_averaging, factor in product((True, False), (2, 4, 10, 20, 40, 100, 200)):
        starts_s = [(1 + phase * factor // 5) / battor.rate_hz + 0.7 * phase for phase in range(5)]
        cases = [battor.crop_power(start_s, 16).resample(factor, is_averaging) for start_s in starts_s]
        method = "averaged" if is_averaging else "decimated"
        show_cases(f"BattOr, {method} to {battor.rate_hz / factor:g} S/s", cases, directory)


def list_partial_cases(case):
    row_count = max(round(0.05 * case.rate_hz), 3)
    reversed_parts = [case.reverse_part(*part) for part in ((0, 0.5), (0.5, 1), (0.35, 0.65), (0.7, 1))]
    return reversed_parts + [case.skip_samples(fraction, row_count) for fraction in (0.3, 0.5, 0.7)]


def count_real_false_acceptances(directory):
    battor = read_battor_case(SAMPLES, directory)
    activities = []
    for trace in OTHER_TRACES:
        with import_run(directory / "trace.h5", activity=SAMPLES / trace, overwrite=True) as run:
            activities.append(run.file.read_boot_activity(run.file.boots[0]))
    for factor in (1, 4, 20, 100):
        case = battor.resample(factor, is_averaging=True)
        unrelated = [Case(activity, case.power_w, case.rate_hz, 0) for activity in activities]
        unrelated += [case.reverse_part(0, 1), case.reverse_part(0, 1).crop_power(2, 8)]
        unrelated += [case.shuffle_blocks(count, seed) for count in (30, 100) for seed in range(2)]
        for time_s in (6, 8.9, 9.7, 11):
            unrelated.append(case.crop_log(time_s, 16).crop_power(0, time_s))
            unrelated.append(case.crop_log(0, time_s).crop_power(time_s, 16))
        show_acceptances(f"BattOr at {case.rate_hz:g} S/s, unrelated", unrelated, directory)
        partial = list_partial_cases(case.crop_power(7, 13.4))
        show_acceptances(f"BattOr at {case.rate_hz:g} S/s, matching in part", partial, directory)


def count_simulated_false_acceptances(directory):
    for name, seed_count in zip(EFFECT_METERS, (4, 10, 20), strict=True):
        meter = dvfs_boards.METERS[name]
        cases = [
            simulate_case(dvfs_boards.BoardConfig(), meter, seed, directory) for seed in range(seed_count)
        ]
        unrelated = [case.replace_power(other.power_w) for case, other in permutations(cases, 2)]
        show_acceptances(f"DVFS, another seed: {name}", unrelated, directory)
        partial = [partial_case for case in cases[:4] for partial_case in list_partial_cases(case)]
        show_acceptances(f"DVFS, matching in part: {name}", partial, directory)


def measure_speed(directory):
    log = TwoClockRecording(TwoClockConfig(600, 1e6), 0)
    path = write_run(directory / "run.h5", log)
    timing = time_calls(align_run, path, "auto", repeats=3)
    print_result(
        "10 minutes at 1 MS/s: its error", f"{1e6 * compute_error_and_bound_s(timing.result, log)[0]:.1f} µs"
    )
    print_verdict("10 minutes at 1 MS/s: Python API", timing.median_s, 2, " s", at_most=True)
    print_result(
        "10 minutes at 1 MS/s: powermemo align",
        time_calls(powermemo, "align", path, "--align", "auto", repeats=3),
    )
