"""Attribution: 4 channels x 60 M int16 samples against 2 M slices, from the file to the table."""

import os
import shutil

import h5py
import numpy as np

from tests.benchmarks.inputs import CPU_COUNT, TASK_COUNT, VOLTS_PER_CODE, write_run
from tests.benchmarks.timing import print_result, print_verdict, time_calls, time_in_subprocess
from tests.support.command import powermemo


def clear_cache():
    shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)


def attribute_with_powermemo(path, split="equal"):
    from powermemo_gui import open_run

    clear_cache()
    with open_run(path) as run:
        return {row["pid"]: row["cpu_energy_j"] for row in run.processes(split=split)}[100]


def attribute_with_numpy(path):
    """The baseline: the same equal split on arrays in memory, with boundaries rounded to samples."""
    with h5py.File(path) as hdf:
        current_0, voltage_0, current_1, voltage_1 = (hdf[f"streams/0/channel{n}"][()] for n in range(4))
        switches = hdf["activity/0/switches"][()]
    cumulative_j = np.cumsum(current_0.astype(float) * voltage_0 + current_1.astype(float) * voltage_1)
    segment_j = np.diff(cumulative_j[switches["time_ns"] // 1000]) * VOLTS_PER_CODE**2 / 1e6
    switch_index = np.arange(len(switches))
    incoming = np.r_[switches["next"], -1]
    owners = [
        incoming[np.maximum.accumulate(np.where(switches["cpu"] == cpu, switch_index, -1))[:-1]]
        for cpu in range(CPU_COUNT)
    ]
    share_j = segment_j / np.maximum(sum(owner >= 0 for owner in owners), 1)
    return sum(np.bincount(owner + 1, share_j, TASK_COUNT + 1) for owner in owners)[1]


def run_report_command(path, is_cached):
    if not is_cached:
        clear_cache()
    powermemo("report", path)


def compare_fitted_split(path, label):
    peer = time_in_subprocess(attribute_with_numpy, path, repeats=3)
    fitted = time_in_subprocess(attribute_with_powermemo, path, "fitted")
    print_result(f"{label}: the peer's equal split", peer)
    print_result(f"{label}: our fitted split", fitted)
    print_verdict("speed against the peer", peer.median_s / fitted.median_s, 1)
    print_verdict("memory", fitted.peak_mb, 500, " MB", at_most=True)


def main(directory):
    path = directory / "run.h5"
    write_run(path, 60_000_000, 2_000_000)
    peer = time_in_subprocess(attribute_with_numpy, path, repeats=3)
    equal_split = time_in_subprocess(attribute_with_powermemo, path)
    assert abs(equal_split.result / peer.result - 1) < 0.01
    print_result("whole arrays and numpy's cumsum", peer)
    print_result("Python API, equal split, nothing cached", equal_split)
    print_verdict("speed against the peer", peer.median_s / equal_split.median_s, 4)
    print_verdict("memory", equal_split.peak_mb, 400, " MB", at_most=True)
    print_result("powermemo report, nothing cached", time_calls(run_report_command, path, False, repeats=3))
    print_result("powermemo report, again", time_calls(run_report_command, path, True, repeats=3))
    compare_fitted_split(path, "noise")
    write_run(path, 60_000_000, 2_000_000, is_board=True)
    compare_fitted_split(path, "a board with a governor and a filter")
    write_run(path, 600_000_000, 2_000_000)
    larger = time_in_subprocess(attribute_with_powermemo, path, repeats=3)
    print_result("ten times the samples", larger)
    print_verdict("memory against the smaller run", larger.peak_mb / equal_split.peak_mb, 1.1, at_most=True)
    write_run(path, 100_000, 2000, rate_hz=1e4)
    print_result("100 k samples, 2 k slices: Python API", time_calls(attribute_with_powermemo, path))
    print_result(
        "100 k samples, 2 k slices: powermemo report", time_calls(run_report_command, path, False, repeats=3)
    )
