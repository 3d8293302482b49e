"""The Results page under Xvfb at 1366 x 768, on 1 G samples (4 channels x 250 M) and 10 M slices."""

import os
import re
import time
from pathlib import Path

import numpy as np

from powermemo_gui import open_run
from tests.benchmarks.inputs import write_run
from tests.benchmarks.timing import call_in_subprocess, print_result, print_verdict
from tests.support.display import virtual_display


def open_in_window(path):
    """The application, the window, and the seconds until the first picture, the first table and all lanes."""
    from powermemo_gui.ui.app import create_application
    from powermemo_gui.ui.shell.main_window import MainWindow

    app, window, times_s = create_application(), MainWindow(), []
    window.resize(1366, 768)
    window.show()
    app.processEvents()
    began_s, results = time.perf_counter(), window.results
    window.open_run(path)
    for done in (
        lambda: results.timeline.view._drawn,
        results.tables.table.rows.rowCount,
        lambda: not window.tasks.is_busy,
    ):
        while not done():
            app.processEvents()
            time.sleep(0.002)
        times_s.append(time.perf_counter() - began_s)
    return app, window, times_s


def time_frames_ms(app, move, length_s, random, count=25):
    """`move` is given a start and an end."""
    times_ms = []
    for start_s in random.uniform(0, 1, count) * length_s[1]:
        began_s = time.perf_counter()
        move(start_s, start_s + length_s[0])
        app.processEvents()
        times_ms.append(1000 * (time.perf_counter() - began_s))
    return np.median(times_ms)


def read_private_memory_mb():
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def measure_interaction(path):
    import threading

    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.01):
            peak[0] = max(peak[0], read_private_memory_mb())

    threading.Thread(target=watch, daemon=True).start()
    app, window, times_s = open_in_window(path)
    results, random = window.results, np.random.default_rng(0)
    whole_s, ranges_ms = results.timeline.view.extent_s[1], []
    lengths_s = 0.98 * whole_s / 3.0 ** np.arange(16)
    frames = [
        time_frames_ms(app, results.timeline.view.set_view_range, (length_s, whole_s - length_s), random)
        for length_s in lengths_s
    ]
    for range_s in np.sort(random.uniform(0, whole_s, (20, 2))).tolist():
        while window.tasks.is_busy:
            app.processEvents()
            time.sleep(0.002)
        began_s = time.perf_counter()
        results.select_range(*range_s)
        while results.tables.table.rows.table.start_s != range_s[0]:
            app.processEvents()
            time.sleep(0.001)
        ranges_ms.append(1000 * (time.perf_counter() - began_s))
    done.set()
    window.tasks.close()
    return times_s, frames, np.median(ranges_ms), peak[0]


def compare_with_raw_samples(path, count=1000):
    """The worst relative error of energy, and how many extremes differ."""
    import h5py

    random, worst, wrong = np.random.default_rng(1), 0, 0
    with open_run(path) as run, h5py.File(path) as hdf:
        raw_w = hdf["streams/0/channel0"][()] * 1e-3 * (hdf["streams/0/channel1"][()] * 1e-3)
        for size in (len(raw_w) ** random.random(count)).astype(int):
            part = raw_w[(first := random.integers(0, len(raw_w) - size + 1)) : first + size]
            found = run.file.get_signal("rail 0").compute_statistics(np.array([first, first + size]) / 1e6)
            worst = max(worst, abs(found.integral[0] * 1e6 / part.sum() - 1))
            wrong += not np.allclose([found.minimum[0], found.maximum[0]], [part.min(), part.max()], 1e-12)
    return worst, wrong


def main(folder):
    write_run(path := folder / "run.h5", 250_000_000, 10_000_000)
    with virtual_display() as variables:
        os.environ.update(variables)
        write_run(small := folder / "small.h5", 2_000_000, 100_000)
        call_in_subprocess(measure_interaction, small)  # numba compiles once for each installation
        for visit in ("first opening", "reopening"):
            (picture_s, table_s, lanes_s), frames, range_ms, memory_mb = call_in_subprocess(
                measure_interaction, path
            )
            print_verdict(f"{visit}: first picture", picture_s, 1, " s", at_most=True)
            print_result(f"{visit}: first table; every lane", f"{table_s:.2f} s; {lanes_s:.2f} s")
            print_verdict(f"{visit}: memory apart from mapped files", memory_mb, 1000, " MB", at_most=True)
    print_result(
        "a frame at each of 16 zoom levels, in ms", " ".join(f"{frame_ms:.0f}" for frame_ms in frames)
    )
    print_verdict("the slowest level", max(frames), 16, " ms", at_most=True)
    print_verdict("tables for a new range", range_ms, 100, " ms", at_most=True)
    write_run(path, 60_000_000, 1000)
    worst, wrong = call_in_subprocess(compare_with_raw_samples, path)
    print_result(
        "1,000 ranges of 60 M samples against the raw ones",
        f"energy within {worst:.1g}; {wrong} extremes differ",
    )
