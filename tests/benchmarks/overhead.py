"""Overhead on this computer, natively: the perf path at 2,000 switches a second, live over OpenSSH."""

import os
import statistics

from tests.benchmarks.timing import print_result, print_verdict, time_calls
from tests.support.boards import record_run
from tests.support.command import powermemo
from tests.support.ssh import generate_key, read_fingerprint, run_openssh_server
from tests.vm.guest import build_workload

SWITCH_RATE_HZ = 2000
DURATION_S = 10
REPEATS = 5
HELPER_PROCESSES = ("pmemo_client", "pmemo_link", "sshd", "sshd-session")
COUNTERS = {"counters": "software cpu-clock", "interval": "10 ms"}


def format_median_and_range(values, unit, scale):
    low, median, high = (statistic(values) * scale for statistic in (min, statistics.median, max))
    return f"{median:.4g} {unit} ({low:.4g} to {high:.4g})"


def compute_helper_cpu_share(run):
    rows = run.processes(0.5, DURATION_S)
    return sum(row["cpu_time_s"] for row in rows if row["name"] in HELPER_PROCESSES) / (DURATION_S - 0.5)


def main(directory):
    if os.geteuid():
        print_result("skipped", "recording every CPU needs root")
        return
    workload = build_workload(directory)
    with run_openssh_server(directory / "server") as server:
        key = server.authorize_key(generate_key(directory / "key"))
        access = {
            "host": f"127.0.0.1:{server.port}",
            "identity": key,
            "host_key": read_fingerprint(server.host_key),
        }

        def record_script(recorder, script, **overrides):
            return record_run(directory, access | {"recorder": recorder} | overrides, script, metered=False)

        def measure_workload_s(recorder, mode, **overrides):
            return float(
                record_script(
                    recorder, f"{workload} {mode}", link="radio", buffer_kb=8192, **overrides
                ).file.read_output()
            )

        added_s = [
            measure_workload_s("perf", "pingpong 100000") - measure_workload_s("none", "pingpong 100000")
            for _ in range(9)
        ]
        print_result("added to each switch, in the kernel", format_median_and_range(added_s, "ns", 1e9))
        for label, wakeups in (("", True), ("--no-wakeups: ", False)):
            shares = []
            rates = []
            for _ in range(REPEATS):
                periodic_run = record_script(
                    "perf", f"{workload} tick {DURATION_S * SWITCH_RATE_HZ // 2}", wakeups=wakeups
                )
                shares.append(compute_helper_cpu_share(periodic_run))
                rates.append(
                    len(periodic_run.file.read_activity()[0].switches) / periodic_run.file.extent_s[1]
                )
            print_result(f"{label}switches a second, with the host's own", f"{statistics.median(rates):.0f}")
            print_result(
                f"{label}daemon, relay and sshd, of one CPU", format_median_and_range(shares, "%", 100)
            )
            total = statistics.median(shares) + statistics.median(added_s) * SWITCH_RATE_HZ
            print_verdict(f"{label}that and 2,000 switches, of one CPU", 100 * total, 0.5, "%", at_most=True)
        for label, overrides in (
            ("4 counters at 100 Hz", COUNTERS),
            ("stacks at 997 Hz", {"stacks_hz": 997}),
        ):
            extra_s = [
                measure_workload_s("perf", "pingpong 100000", **overrides)
                - measure_workload_s("perf", "pingpong 100000")
                for _ in range(5)
            ]
            print_result(f"{label}: added to each switch", format_median_and_range(extra_s, "ns", 1e9))
        for label, script in (
            ("idle", f"sleep {DURATION_S}"),
            ("2,000 switches/s", f"{workload} tick {DURATION_S * SWITCH_RATE_HZ // 2}"),
        ):
            added = [
                compute_helper_cpu_share(record_script("perf", script, **COUNTERS))
                - compute_helper_cpu_share(record_script("perf", script))
                for _ in range(3)
            ]
            print_verdict(
                f"4 counters at 100 Hz, {label}: daemon and sshd",
                100 * statistics.median(added),
                0.5,
                "%",
                at_most=True,
            )
        print_result(
            "a marker in C, through the ring",
            format_median_and_range([measure_workload_s("perf", "marks 2000") for _ in range(5)], "ns", 1e9),
        )
        (directory / "true.sh").write_text("true")
        options = "--target", access["host"], "-i", key, "--host-key", access["host_key"]
        print_result(
            "powermemo run, of an empty script",
            time_calls(powermemo, "run", *options, "--script", directory / "true.sh"),
        )
        print_result("powermemo doctor", time_calls(powermemo, "doctor", *options))
