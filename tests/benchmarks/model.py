"""Power models: mean error on held-out workloads, on real Odroid-XU3 data and synthetic boards."""

import numpy as np
from threadpoolctl import threadpool_limits

from powermemo_gui.analysis.model.checking import evaluate_model
from powermemo_gui.analysis.model.fitting import fit_power_model
from powermemo_gui.analysis.model.search import FitOptions, search_models
from powermemo_gui.importers.model_tables.jobs import fit_model
from tests.benchmarks.timing import print_result, print_verdict, time_calls
from tests.conftest import SAMPLES
from tests.support.command import powermemo
from tests.support.counter_boards import BOARDS, write_table
from tests.support.counter_samples import ARMPM, POWMON, POWMON_COUNTERS, build_column_options
from tests.support.model_baseline import compute_baseline_error_percent, draw_subset, simulate_baseline_board

SAMPLE_DIRECTORY = SAMPLES / "counters"
SUBSET_COUNT = 20


def main(directory):
    if SAMPLE_DIRECTORY.is_dir():
        measure_real_data()
    compare_simulated_boards()
    print_result(
        "made-up, 10 boards each; noise alone gives 0.8%", "error it reports; on new workloads; of core power"
    )
    for name, board in BOARDS.items():
        unseen_data, by_core, core_w, _ = board.record(200, 999, 10)
        for workloads in (5, 30):
            results = []
            for seed in range(500, 510):
                fitted = fit_power_model(board.record(workloads, seed)[0])
                estimate = fitted.model.estimate(by_core, **unseen_data.conditions)
                core_error_percent = 100 * np.abs(estimate.core_w - core_w).sum() / core_w.sum()
                errors = fitted.held_out, evaluate_model(fitted.model, unseen_data)
                results.append(
                    [*(validation.mean_error_percent for validation in errors), core_error_percent]
                )
            print_result(
                f"{name}, {workloads} workloads",
                "; ".join(f"{error_percent:.1f}%" for error_percent in np.median(results, axis=0)),
            )
    data = BOARDS["saturating"].record(100, 1, 1000)[0]
    random = np.random.default_rng(1)
    extra_counters = {f"r{n}": data.rates["cycles"] * random.random(len(data)) for n in range(33)}
    time_command(
        "100,000 rows of 40 counters",
        write_table(directory / "large.csv", data, **extra_counters),
        **CONDITION_COLUMNS,
    )
    tiled_rates = {name: np.tile(rate, (50, 1)) for name, rate in by_core.items()}
    conditions = {name: np.tile(values, 50) for name, values in unseen_data.conditions.items()}
    print_result(
        "estimating 100,000 moments of 4 cores",
        time_calls(lambda: fitted.model.estimate(tiled_rates, **conditions)),
    )


CONDITION_COLUMNS = {"voltage": "Voltage", "frequency": "Frequency", "temperature": "Temperature"}


def measure_real_data():
    powmon = SAMPLE_DIRECTORY / "powmon-xu3-a15.tsv"
    armpm = SAMPLE_DIRECTORY / "armpm-xu3-a15-parsec.tsv"
    split = SAMPLE_DIRECTORY / "armpm-xu3-a15-parsec.split.tsv"
    fitted = fit_model(powmon, counters=POWMON_COUNTERS, **POWMON)
    print_verdict("Powmon, 10 folds of workloads", fitted.held_out.mean_error_percent, 2.5, "%", at_most=True)
    data = fitted.data
    errors = []
    for group_index in range(len(data.workloads)):
        with threadpool_limits(1):
            model = search_models(data.select_rows(data.group != group_index), FitOptions()).model
        errors.append(evaluate_model(model, data.select_rows(data.group == group_index)).mean_error_percent)
    print_verdict("Powmon, each workload left out in turn", np.mean(errors), 2.5, "%", at_most=True)
    error = fit_model(armpm, split=split, **ARMPM).held_out.mean_error_percent
    print_verdict("ARMPM, its authors' split", error, 6, "%", at_most=True)
    for label, other_fit in (
        ("Powmon, with no counters named", fit_model(powmon, **POWMON)),
        (
            "Powmon, the per-cycle forms alone",
            fit_model(powmon, counters=POWMON_COUNTERS, form="paper", **POWMON),
        ),
        ("ARMPM, each workload left out in turn", fit_model(armpm, **ARMPM)),
    ):
        print_result(label, f"{other_fit.held_out.mean_error_percent:.3g}%")
    compare_real_data("Powmon", fitted)
    compare_real_data("ARMPM", fit_model(armpm, **ARMPM))
    time_command("Powmon with no counters named", powmon, **POWMON)
    time_command("ARMPM, all workloads", armpm, **ARMPM)


def compare_real_data(name, fitted):
    baseline_percent = compute_baseline_error_percent(fitted.data)
    print_result(
        f"{name}: default; least squares",
        f"{fitted.held_out.mean_error_percent:.2f}%; {baseline_percent:.2f}%",
    )
    compare_with_baseline(f"{name} subsets", [draw_subset(fitted.data, seed) for seed in range(SUBSET_COUNT)])


def compare_simulated_boards():
    seeds = range(600, 605)
    for name, board in BOARDS.items():
        compare_with_baseline(f"simulated, {name}", [board.record(20, seed)[0] for seed in seeds])
    for counter_count in (4, 12, 16):
        data_sets = [simulate_baseline_board(seed, 30, counter_count - 4) for seed in seeds]
        # Here the baseline is the true model, so the target is a tie.
        compare_with_baseline(f"baseline's form, {counter_count} counters", data_sets, max_ratio=1.02)


def compare_with_baseline(label, data_sets, max_ratio=1):
    """Print the geometric mean of the default's held-out error over the baseline's, and the losses."""
    ratios = np.array(
        [
            fit_power_model(data).held_out.mean_error_percent / compute_baseline_error_percent(data)
            for data in data_sets
        ]
    )
    print_verdict(f"{label}: error / baseline", np.exp(np.log(ratios).mean()), max_ratio, at_most=True)
    print_result("  over 1.05x; largest", f"{(ratios > 1.05).sum()} of {len(ratios)}; {ratios.max():.2f}x")


def time_command(label, table, **options):
    timing = time_calls(
        lambda: powermemo("model", "fit", table, *build_column_options(options)), repeats=3, warm=False
    )
    print_verdict(f"`model fit`, {label}", timing.median_s, 10, " s", at_most=True)
