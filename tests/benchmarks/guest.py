"""Overhead in a QEMU guest (6.12, software emulation): ratios only, which say nothing of real times."""

import statistics
from pathlib import Path

from tests.benchmarks.overhead import format_median_and_range
from tests.benchmarks.timing import print_result, print_verdict
from tests.support.boards import record_run
from tests.vm.debian import fetch_kernel
from tests.vm.guest import boot_guest

WORKLOAD = "workload pingpong 15000"
REPEATS = 11
TRACING = "/sys/kernel/tracing"
PEER = "perf record -e sched:sched_switch"
WITH_TRACEFS = f"mount -t tracefs none {TRACING}; {{}}; umount {TRACING}"
ENABLE_FILE = f"{TRACING}/events/sched/sched_switch/enable"
# Each is a PowerMemo recorder and a script. All keep their log in the guest until the end.
CONFIGURATIONS = {
    "nothing": ("none", WORKLOAD),
    "PowerMemo's module": ("module", WORKLOAD),
    "PowerMemo's perf path": ("perf", WORKLOAD),
    "PowerMemo's tracefs path": ("tracefs", WORKLOAD),
    "ftrace, with nothing reading it": (
        "none",
        WITH_TRACEFS.format(f"echo 1 > {ENABLE_FILE}; {WORKLOAD}; echo 0 > {ENABLE_FILE}"),
    ),
    PEER: ("none", WITH_TRACEFS.format(f"{PEER} -q -a -B -N -o perf.data {WORKLOAD} 2>&-")),
}


def main(directory):
    with boot_guest(fetch_kernel("6.12"), directory, [Path("/usr/bin/perf")]) as guest:
        times_s = {name: [] for name in CONFIGURATIONS}
        for _ in range(REPEATS):
            for name, (recorder, script) in CONFIGURATIONS.items():
                run = record_run(directory, guest.settings(recorder, link="radio"), script, metered=False)
                times_s[name].append(float(run.file.read_output()))
    baseline_s = statistics.median(times_s.pop("nothing"))
    overheads = {name: [time_s / baseline_s - 1 for time_s in values] for name, values in times_s.items()}
    for name, values in overheads.items():
        print_result(f"added to a switch by {name}", format_median_and_range(values, "%", 100))
    ratio = statistics.median(overheads["PowerMemo's module"]) / statistics.median(overheads[PEER])
    print_verdict("the module against perf record", ratio, 0.5, at_most=True)
