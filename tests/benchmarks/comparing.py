"""Comparing five runs a side, against a script of numpy and SciPy; false alarms on the virtual bench."""

import warnings

import numpy as np

from tests.benchmarks.attribution import attribute_with_numpy, clear_cache
from tests.benchmarks.inputs import write_run
from tests.benchmarks.timing import print_result, print_verdict, time_calls, time_in_subprocess
from tests.support.campaigns import run_virtual_campaign
from tests.support.command import powermemo

RUN_COUNT = 5
COMPARISON_COUNT = 100


def compare_with_powermemo(before, after, table_names):
    from powermemo_gui.analysis.comparison import run_summary
    from powermemo_gui.analysis.comparison.comparing import compare_groups
    from powermemo_gui.analysis.comparison.groups import build_group

    clear_cache()
    run_summary._read_cached.cache_clear()
    (comparison,) = compare_groups(
        [build_group(before), build_group(after)], run_summary.ComparisonScope(split="equal"), table_names
    )
    return {row["name"]: row["after_j"] for row in comparison.table()}["task 0" if table_names else "[total]"]


def sum_energy_with_numpy(path):
    import h5py

    with h5py.File(path) as hdf:
        current_0, voltage_0, current_1, voltage_1 = (hdf[f"streams/0/channel{n}"][()] for n in range(4))
    return (current_0.astype(float) @ voltage_0 + current_1.astype(float) @ voltage_1) * 1e-12


def compare_with_scipy(before, after, compute_energy):
    from scipy import stats

    sides = [[compute_energy(path) for path in side] for side in (before, after)]
    with warnings.catch_warnings(action="ignore"):  # these runs have the same samples
        stats.ttest_ind(*sides, equal_var=False).confidence_interval()
    return np.mean(sides[1])


def run_compare_command(before, after, *options):
    clear_cache()
    powermemo("compare", "--before", *before, "--after", *after, *options)


def measure_speed(directory, label, samples, slices):
    paths = [directory / f"{index}.h5" for index in range(2 * RUN_COUNT)]
    for index, path in enumerate(paths):
        write_run(path, samples, slices + index)
    sides = paths[::2], paths[1::2]
    for name, compute_energy, table_names in (
        ("totals", sum_energy_with_numpy, ()),
        ("processes", attribute_with_numpy, ("processes",)),
    ):
        peer = time_in_subprocess(compare_with_scipy, *sides, compute_energy, repeats=3)
        powermemo_timing = time_in_subprocess(compare_with_powermemo, *sides, table_names, repeats=3)
        assert abs(powermemo_timing.result / peer.result - 1) < 0.01
        print_result(f"{label}, {name}: the script", peer)
        print_result(f"{label}, {name}: Python API", powermemo_timing)
        print_verdict(
            f"{label}, {name}: speed against the peer", peer.median_s / powermemo_timing.median_s, 2
        )
    print_result(
        f"{label}: powermemo compare", time_calls(run_compare_command, *sides, repeats=3, warm=False)
    )
    report = "-o", directory / "report.html", "--force"
    print_result(
        f"{label}: with the whole HTML report",
        time_calls(run_compare_command, *sides, *report, repeats=1, warm=False),
    )


def count_false_alarms(directory):
    """Every run is recorded, and is in one comparison only."""
    from powermemo_gui.analysis.comparison.welch import compute_changes

    identical_variants = {"script": "camera & encoder", "duration_s": 0.6, "variants": {"a": {}, "b": {}}}
    status = run_virtual_campaign(directory, repeat=RUN_COUNT * COMPARISON_COUNT, **identical_variants)
    before, after = (status.get_figures(variant).reshape(COMPARISON_COUNT, 1, RUN_COUNT) for variant in "ab")
    alarm_count = sum(bool(compute_changes(*pair)[0].direction) for pair in zip(before, after, strict=True))
    print_result(
        "false alarms of identical variants",
        f"{alarm_count} of {COMPARISON_COUNT}  [5% would be 5, give or take 4]",
    )


def main(directory):
    measure_speed(directory, "20 M samples", 20_000_000, 200_000)
    measure_speed(directory, "1 M samples", 1_000_000, 10_000)
    count_false_alarms(directory)
