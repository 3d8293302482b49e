"""Rule 6 on the virtual bench: five minutes of iperf3, from opening the file to the table of processes."""

from powermemo_gui import open_run, run_experiment
from tests.benchmarks.timing import print_result, time_in_subprocess
from tests.support.benches import write_bench


def build_process_table(path):
    with open_run(path) as run:
        run.processes()
        return len(run.traffic.frames)


def main(directory):
    for one_rail, name in ((False, "a Wi-Fi rail"), (True, "one rail, fitted")):
        bench = write_bench(directory, {"virtual": {"one_rail": one_rail}})
        path = directory / f"{one_rail}.h5"
        run_experiment(path, fast=True, bench=bench, script="iperf3", duration_s=300).close()
        timing = time_in_subprocess(build_process_table, path, repeats=3)
        print_result(f"{timing.result:,} frames, {name}", timing)
