"""A day in accelerated time: the virtual bench at 4 x 1 kS/s, with the live feeds on."""

import os
import time
from dataclasses import replace

from powermemo_gui import open_run
from powermemo_gui.experiment.config.bench import Bench
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.experiment.events import RunObserver, RunProgress
from powermemo_gui.experiment.sequence.runner import run_sequence
from tests.benchmarks.daq import read_process_usage
from tests.benchmarks.timing import call_in_subprocess, print_result, print_verdict

DURATION_HOURS = 24


class MemoryObserver(RunObserver):
    needs_live_plots = needs_live_tables = True

    def __init__(self):
        self.used_mb = {}
        self.last_s = None

    def emit_event(self, event):
        if isinstance(event, RunProgress) and event.phase in ("workload", "collect"):
            self.last_s = time.perf_counter()
            hour = int(event.elapsed_s // 3600)
            if hour not in self.used_mb:
                self.used_mb[hour] = read_process_usage(os.getpid())[1]


def record_one_day(path):
    rig = replace(Bench(virtual={"rate_hz": 1000}).build_devices(fast=True), poll_s=5)
    observer = MemoryObserver()
    run_sequence(Experiment(duration_s=DURATION_HOURS * 3600), rig, path, observer, {})
    return observer.used_mb, time.perf_counter() - observer.last_s


def main(directory):
    used_mb, finishing_s = call_in_subprocess(record_one_day, directory / "run.h5")
    assert open_run(directory / "run.h5").rails().column("coverage") == [1, 1]
    print_result(
        "the recorder's memory after 1, 12 and 24 hours",
        ", ".join(f"{used_mb[hour]:.0f}" for hour in (1, 12, DURATION_HOURS)) + " MB",
    )
    print_verdict(
        "growth from the first hour to the last", used_mb[DURATION_HOURS] - used_mb[1], 5, " MB", at_most=True
    )
    print_result(
        "finishing its file", f"{finishing_s:.2f} s for {(directory / 'run.h5').stat().st_size / 1e9:.1f} GB"
    )
