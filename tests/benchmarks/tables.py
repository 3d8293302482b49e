"""Importing a CSV of 20 M rows, summarised and stored, against merely reading it with pandas."""

import numpy as np
import polars as pl

from tests.benchmarks.timing import (
    call_in_subprocess,
    print_result,
    print_verdict,
    time_calls,
    time_in_subprocess,
)
from tests.support.command import powermemo

ROW_COUNT = 20_000_000


def write_power_csv(path, row_count, jitter_s=0):
    random = np.random.default_rng(0)
    batch_size = min(row_count, 2_000_000)
    with path.open("wb") as file:
        for first in range(0, row_count, batch_size):
            time_s = (first + np.arange(batch_size)) / 1e5 + jitter_s * random.random(batch_size)
            frame = pl.DataFrame({"Time (s)": time_s, "Power (W)": 1 + random.random(batch_size)})
            frame.write_csv(file, include_header=not first, float_precision=6)


def import_with_powermemo(path):
    from powermemo_gui import import_run

    path.with_suffix(".h5").unlink(missing_ok=True)
    with import_run(path.with_suffix(".h5"), path) as run:
        return run.rails().column("mean_power_w")[0]


def read_with_pandas(path):
    import pandas as pd

    return pd.read_csv(path)["Power (W)"].mean()


def main(directory):
    path = directory / "power.csv"
    for name, jitter_s in (("uneven steps", 4e-6), ("even steps", 0)):
        call_in_subprocess(write_power_csv, path, ROW_COUNT, jitter_s)
        peer = time_in_subprocess(read_with_pandas, path, repeats=3)
        powermemo_timing = time_in_subprocess(import_with_powermemo, path, repeats=3)
        assert abs(powermemo_timing.result / peer.result - 1) < 1e-4
        print_result(f"{name}: pandas.read_csv", peer)
        print_result(f"{name}: Python API", powermemo_timing)
        print_verdict(f"{name}: speed against the peer", peer.median_s / powermemo_timing.median_s, 1)
        print_verdict(f"{name}: memory", powermemo_timing.peak_mb, 500, " MB", at_most=True)
    command = "import", "--power", path, "-o", directory / "run.h5", "--force"
    print_result("powermemo import, with its table", time_calls(powermemo, *command, repeats=3))
    call_in_subprocess(write_power_csv, path, 10 * ROW_COUNT)
    larger = time_in_subprocess(import_with_powermemo, path, repeats=1)
    print_result("ten times the rows", larger)
    print_verdict(
        "memory against the smaller file", larger.peak_mb / powermemo_timing.peak_mb, 1.1, at_most=True
    )
    call_in_subprocess(write_power_csv, path, 5000)
    print_result(
        "5,000 rows: Python API; powermemo import",
        f"{time_calls(import_with_powermemo, path)}; {time_calls(powermemo, *command, repeats=3)}",
    )
