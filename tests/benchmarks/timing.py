import multiprocessing
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Timing:
    times_s: list
    result: object = None
    peak_mb: float | None = None

    @property
    def median_s(self):
        return statistics.median(self.times_s)

    def __str__(self):
        memory = f", peak {self.peak_mb:.0f} MB" if self.peak_mb else ""
        return f"{self.median_s:.3g} s ({min(self.times_s):.3g} to {max(self.times_s):.3g}){memory}"


def time_calls(function, *arguments, repeats=5, warm=True):
    """Time `repeats` calls of `function`, after one untimed call if `warm`."""
    if warm:
        function(*arguments)
    timing = Timing([])
    for _ in range(repeats):
        start_s = time.perf_counter()
        timing.result = function(*arguments)
        timing.times_s.append(time.perf_counter() - start_s)
    return timing


def read_peak_memory_mb():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def _time_with_peak_memory(function, arguments, repeats):
    timing = time_calls(function, *arguments, repeats=repeats)
    timing.peak_mb = read_peak_memory_mb()
    return timing


def call_in_subprocess(function, *arguments):
    """Call `function` in a new process and return its result."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def time_in_subprocess(function, *arguments, repeats=5):
    """Time `function` in a new process, whose peak memory includes Python and every library."""
    return call_in_subprocess(_time_with_peak_memory, function, arguments, repeats)


def print_result(label, value):
    print(f"  {label:<58}{value}", flush=True)


def print_verdict(label, value, target, unit="x", at_most=False):
    """Print `value` and whether it is at least `target`, or at most `target` with `at_most`."""
    is_met = value <= target if at_most else value >= target
    comparison = "<=" if at_most else ">="
    outcome = "met" if is_met else "MISSED"
    print_result(label, f"{value:.3g}{unit}  [target {comparison} {target}{unit}: {outcome}]")
