"""Every feature through the Python API, the command line and the window, at three sizes."""

import ctypes
import gc
import os
import shutil
import subprocess
import sys
import time
import traceback
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

from tests.benchmarks.everything.features import FEATURES
from tests.benchmarks.timing import call_in_subprocess, read_peak_memory_mb
from tests.support.command import POWERMEMO
from tests.support.display import virtual_display

SCALES = {"small": 0.1, "usual": 1, "large": 10}
# Ten times the input may take this many times as long: sorting and the processor's caches add a little.
MAX_GROWTH = 15
NOISE_S = 0.3


def clear_outputs_and_caches():
    """Remove the files and cached results of the previous cell."""
    shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)
    for path in Path().glob("out.*"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    if run_summary := sys.modules.get("powermemo_gui.analysis.comparison.run_summary"):
        run_summary._read_cached.cache_clear()


def measure_in_process(job):
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM
    start_s = time.perf_counter()
    job()
    return time.perf_counter() - start_s, read_peak_memory_mb()


class ApiRunner:
    def __call__(self, feature):
        return measure_in_process(feature.python)


class CommandRunner:
    def __call__(self, feature):
        start_s = time.perf_counter()
        devnull = subprocess.DEVNULL
        command = [*POWERMEMO, *feature.command.split()]
        with subprocess.Popen(command, stdin=devnull, stdout=devnull, stderr=subprocess.PIPE) as process:
            stderr = process.stderr.read()
            _, status, usage = os.wait4(process.pid, 0)
        assert not status, stderr.decode()
        return time.perf_counter() - start_s, usage.ru_maxrss / 1000


class WindowRunner:
    """Features of one open run share a window, as they would for a user."""

    driver = directory = None

    def __call__(self, feature):
        from tests.benchmarks.everything.desk import WindowDriver

        if not feature.window:
            return None
        is_reusable = (
            self.driver
            and feature.opened
            and (self.driver.opened, self.directory) == (feature.opened, Path.cwd())
        )
        if not is_reusable:
            if self.driver:
                self.driver.close()
            self.driver = WindowDriver(feature.opened)
            self.directory = Path.cwd()
        return measure_in_process(lambda: (feature.window(self.driver), self.driver.settle()))


RUNNERS = {"python": ApiRunner, "command": CommandRunner, "window": WindowRunner}


def measure_interface(interface, directory, names, sizes):
    """Return (seconds, peak MB) by (feature, size).

    In-process interfaces first make a pass over the small inputs, which loads the libraries.
    """
    runner = RUNNERS[interface]()
    results = {}
    warm_up_sizes = [] if interface == "command" else ["small"]
    for size in warm_up_sizes + sizes:
        os.chdir(directory / size)
        print(f"  {interface}, {size}", file=sys.stderr)
        for name in names:
            clear_outputs_and_caches()
            try:
                results[name, size] = runner(FEATURES[name])
            except Exception:  # noqa: BLE001 - the other cells are still worth having
                traceback.print_exc()
                results[name, size] = "failed"
    return results


def make_inputs(directory, names, sizes):
    from tests.benchmarks.everything.inputs import generate_inputs

    directories = sorted({(SCALES[size], directory / size) for size in ("small", *sizes)}, reverse=True)
    generate_inputs(directories, [FEATURES[name].command for name in names])


@contextmanager
def run_virtual_lab(directory):
    from tests.support.lab import TestLab

    with TestLab(directory, virtual=True, quiet=True) as lab:
        lab.server.wait_for_log_text("Ready for jobs")
        with patch.dict(os.environ, lab.user("user").variables):
            yield


def format_cells(cells):
    """Format the results of one feature and interface, which `cells` holds by size."""
    if not all(cells.values()) or "failed" in cells.values():
        return "FAILED" if "failed" in cells.values() else ""
    times_s, peaks_mb = (
        dict(zip(cells, values, strict=True)) for values in zip(*cells.values(), strict=True)
    )
    is_superlinear = times_s.get("large", 0) > max(MAX_GROWTH * times_s.get("usual", float("inf")), NOISE_S)
    times_text = " / ".join(f"{time_s:.{2 if time_s < 10 else 0}f}" for time_s in times_s.values())
    peaks_text = " / ".join(f"{memory_mb:.0f}" for memory_mb in peaks_mb.values())
    flag = " **steep**" if is_superlinear else ""
    return f"{times_text} | {peaks_text}{flag}"


def main(directory, *selectors):
    """`selectors` choose sizes, interfaces, and features by any word of their names."""
    valid_selectors = [*SCALES, *RUNNERS, *dict.fromkeys(word for name in FEATURES for word in name.split())]
    if unknown := set(selectors) - set(valid_selectors):
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from: {', '.join(valid_selectors)}.")
    sizes, interfaces, names = (
        [choice for choice in choices if set(choice.split()) & set(selectors)] or list(choices)
        for choices in (SCALES, RUNNERS, FEATURES)
    )
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    start_s = time.monotonic()
    call_in_subprocess(make_inputs, directory, names, sizes)
    with virtual_display() as variables, run_virtual_lab(directory) if "lab" in names else nullcontext():
        os.environ.update(variables)
        results = [
            call_in_subprocess(measure_interface, interface, directory, names, sizes)
            for interface in interfaces
        ]
    print(f"\nEach cell is {' / '.join(sizes)}.\n")
    print("| Feature |", *(f"{interface.capitalize()}, s | MB |" for interface in interfaces))
    print("|---" * (1 + 2 * len(interfaces)) + "|")
    for name in names:
        cells = (format_cells({size: result[name, size] for size in sizes}) for result in results)
        print(f"| {name} |", *(f"{cell} |" if "|" in cell else f"{cell} | |" for cell in cells))
    print(f"\nAll of it took {time.monotonic() - start_s:.0f} s.")
    if any("failed" in result.values() for result in results):
        sys.exit("Some cells failed.")
