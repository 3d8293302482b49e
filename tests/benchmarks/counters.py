"""A long log of perf stat against a pandas script, and the tables of ten minutes of counters at 100 Hz."""

import numpy as np

from powermemo_gui import open_run
from powermemo_gui.core import counter_records as counters
from powermemo_gui.core import records
from powermemo_gui.importers.importing import import_run
from powermemo_gui.importers.request import ImportRequest
from tests.benchmarks.timing import print_result, print_verdict, time_calls
from tests.support.counted import write_counter_run

EVENTS = "cycles", "instructions", "branches", "branch-misses", "l2d_cache_refill", "l2d_cache_wb"
CPU_COUNT = 4
TASK_COUNT = 50
INTERVAL_COUNT = 60_000
STEP_NS = 10_000_000
SLICES_PER_INTERVAL = 5
CSV_LINE_FORMAT = "{:16.9f},CPU{},{},,{},10000000,100.00,,\n"


def write_log(path, line_format, intervals=INTERVAL_COUNT, seed=0):
    counts = iter(
        np.random.default_rng(seed).integers(1, 10**8, intervals * CPU_COUNT * len(EVENTS)).tolist()
    )
    with path.open("w") as file:
        for step in range(1, intervals + 1):
            file.writelines(
                line_format.format(step / 100, cpu, next(counts), event)
                for event in EVENTS
                for cpu in range(CPU_COUNT)
            )


def compute_ipc_with_powermemo(path):
    import_run(ImportRequest(counters=path), path.with_suffix(".h5"), overwrite=True)
    with open_run(path.with_suffix(".h5")) as run:
        return np.mean(run.table("intervals").column("ipc"))


def compute_ipc_with_pandas(path, **options):
    import pandas as pd

    frame = pd.read_csv(path, header=None, **options).set_axis(["time", "count", "event"], axis=1)
    wide = frame.pivot_table("count", "time", "event", "sum")
    return (wide["instructions"] / wide["cycles"]).mean()


def generate_activity():
    """Return a log in which every CPU switches `SLICES_PER_INTERVAL` times per interval."""
    random = np.random.default_rng(0)
    slice_count = INTERVAL_COUNT * SLICES_PER_INTERVAL
    running_task = random.integers(0, TASK_COUNT, (slice_count + 1, CPU_COUNT))
    stretches = np.zeros((slice_count, CPU_COUNT), counters.COUNTER_READING)
    stretches["start_ns"] = np.arange(slice_count)[:, None] * (STEP_NS // SLICES_PER_INTERVAL)
    stretches["end_ns"] = stretches["start_ns"] + STEP_NS // SLICES_PER_INTERVAL
    stretches["on"] = 1
    stretches["cpu"] = stretches["set"] = np.arange(CPU_COUNT)
    stretches["task"] = running_task[:-1]
    fields = stretches["end_ns"], stretches["cpu"], running_task[:-1], running_task[1:]
    edges_ns = np.arange(INTERVAL_COUNT + 1) * STEP_NS
    return records.Activity(
        records.Boot("target", CPU_COUNT, "made up"),
        (*EVENTS, "task"),
        np.array([(n, n + 1, n, -1, len(EVENTS), records.NEVER_NS) for n in range(TASK_COUNT)], records.TASK),
        np.asarray(np.rec.fromarrays([field.ravel() for field in fields], records.SWITCH)),
        spans=np.array([(0, edges_ns[-1], records.SpanKind.LOGGED, -1)], records.SPAN),
        events=np.array(
            [(n, set_index) for set_index in range(-1, CPU_COUNT) for n in range(len(EVENTS))], counters.EVENT
        ),
        stretches=stretches.ravel(),
        counts=random.integers(1, 10**6, stretches.size * len(EVENTS)),
        periods=np.asarray(np.rec.fromarrays([edges_ns[:-1], edges_ns[1:]], counters.PERIOD)),
    )


def main(directory):
    for name, line_format, options in (
        ("-x,", CSV_LINE_FORMAT, {"usecols": [0, 2, 4]}),
        (
            "plain",
            "{:16.9f} CPU{:<4}{:>22,}      {:<30} #    1.0 GHz\n",
            {"usecols": [0, 2, 3], "sep": r"\s+"},
        ),
    ):
        path = directory / "perf.txt"
        write_log(path, line_format)
        options["thousands"] = "," if name == "plain" else None
        peer = time_calls(
            lambda path=path, options=options: compute_ipc_with_pandas(path, **options), repeats=3
        )
        powermemo_timing = time_calls(compute_ipc_with_powermemo, path, repeats=3)
        assert abs(powermemo_timing.result / peer.result - 1) < 1e-6
        print_result(f"{name}, 1.44 M lines to IPC by interval: pandas", peer)
        print_result("PowerMemo, with the run file and every column", powermemo_timing)
        print_verdict("As fast as pandas", peer.median_s / powermemo_timing.median_s, 2)
    with write_counter_run(directory / "run.h5", generate_activity()) as run:
        print_result(
            "1.2 M switches and 6 events: the first table",
            time_calls(run.table, "events", repeats=1, warm=False),
        )
        for name in ("counts", "intervals", "bandwidth"):
            print_result(f"{name}: the whole run", time_calls(run.table, name, repeats=3))
            print_result(f"{name}: ten seconds of it", time_calls(run.table, name, 100, 110))
