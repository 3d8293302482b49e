"""A scenario on a fake attenuator over loopback, while a fake card records 2 x 100 kS/s."""

import json
import os
import time

import numpy as np

from powermemo_gui import open_run
from powermemo_gui.runfile import layout
from tests.benchmarks.timing import print_result, print_verdict
from tests.fakes.attenuators import create_mini_circuits
from tests.fakes.ni import FakeNiCard
from tests.fakes.wires import serve_on_socket
from tests.support.benches import ONE_WATT_INPUTS, make_ni_bench, write_bench
from tests.support.command import powermemo

# Each ramp takes one step of 0.25 dB every 50 ms.
SCENARIO = "signal -40\nrepeat {}\nramp to -90 in 10\nramp to -40 in 10\nend"


def main(directory, round_count=30):
    attenuator = create_mini_circuits("RCDAT-6000-90")
    arrived_ns = []
    attenuator.applied = lambda _: arrived_ns.append(time.perf_counter_ns())
    scenario_path = directory / "walk.scenario"
    scenario_path.write_text(SCENARIO.format(round_count))
    with serve_on_socket(attenuator):
        attenuator_settings = {
            "driver": "mini-circuits",
            "address": attenuator.address,
            "unattenuated_dbm": -20,
        }
        bench = write_bench(
            directory, make_ni_bench(rate_hz=100_000) | {"attenuators": {"one": attenuator_settings}}
        )
        variables = os.environ | FakeNiCard(ONE_WATT_INPUTS).variables()
        powermemo(
            "run", "--bench", bench, "--scenario", scenario_path, "-o", directory / "run.h5", env=variables
        )
    run = open_run(directory / "run.h5")
    start_ns = json.loads(run.file.documents[layout.PLAYED])["start_ns"]
    step_count = 400 * round_count - 1
    due_ns = start_ns + 50_000_000 * np.arange(1, step_count + 1)
    played_ns = np.array([time_ns for time_ns in arrived_ns if time_ns > start_ns])
    latency_ms = (played_ns[np.searchsorted(played_ns, due_ns)] - due_ns) / 1e6
    print_result(
        f"{step_count:,} steps in {round_count / 3:.0f} min, late by",
        f"median {np.median(latency_ms):.2f} ms, most {latency_ms.max():.1f} ms",
    )
    print_result("median in the last minute", f"{np.median(latency_ms[-1200:]):.2f} ms")
    print_verdict("99% arrive within", np.percentile(latency_ms, 99), 5, " ms", at_most=True)
