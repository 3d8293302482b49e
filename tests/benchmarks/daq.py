"""A fake PCI-6115 behind the real nidaqmx package, in the real window under Xvfb, for 60 s."""

import os
import re
import time
from pathlib import Path

import numpy as np

from tests.benchmarks.timing import call_in_subprocess, print_result, print_verdict
from tests.fakes.ni import FakeNiCard
from tests.support.benches import make_ni_bench, write_bench
from tests.support.display import virtual_display

DURATION_S = 60
CARD = FakeNiCard(
    {"ai0": [(0.05, 0.07), (0.15, 0.03)], "ai1": [(5, 0.1)], "ai2": [(0.1, 0.1)], "ai3": [(3.3, 0.1)]},
    0.001,
    simulated=True,
)


def read_process_usage(pid):
    """CPU seconds, and megabytes that are not the mapped file's."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    anonymous_kb = int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"), anonymous_kb / 1000


def record_in_window(bench, script, variables):
    os.environ.update(variables)
    from PySide6.QtCore import QTimer

    from powermemo_gui.ui.app import create_application
    from powermemo_gui.ui.shell.main_window import MainWindow

    app, window, painted, used, stopped = create_application(), MainWindow(), {}, {}, []
    window.show()
    form = window.measure.experiment.form
    form.bench.set_path(bench)
    form.script.setPlainText(script)
    form.name.setText("Benchmark")
    form.duration.setText("600")
    window.bar.start.click()
    band = window.measure.live.rails["CPU"].plot._band
    paint = band.paint

    def note_and_paint(*arguments):
        painted.setdefault(band.boundingRect().right(), time.perf_counter())
        paint(*arguments)

    def look():
        plotted_s = max(painted, default=0)
        if window.results.tables.table.rows.rowCount():
            app.exit()
        elif not stopped and window.state.is_recording:
            used.setdefault(int(plotted_s), read_process_usage(window.state.session.recorder.process.pid))
            if plotted_s >= DURATION_S:
                stopped.append(time.perf_counter())
                window.bar.start.click()

    band.paint = note_and_paint
    (timer := QTimer(interval=10)).timeout.connect(look)
    timer.start()
    app.exec()
    waited_s, run = time.perf_counter() - stopped[0], window.results.run
    window.tasks.close()
    signal = run.file.get_signal("CPU")
    assert run.details.status == "stopped", run.details.message
    assert abs(run.rails(0, DURATION_S).column("mean_power_w")[0] - 0.8) < 0.001
    lost = round(signal.get_local_extent_s()[1] * signal.samples.stream.rate_hz) - signal.samples.row_count
    run.file.path.unlink()
    return list(painted.values())[2:], used, waited_s, signal.samples.row_count, lost


def measure_recording(folder, rate_hz, script):
    bench = make_ni_bench(rate_hz=rate_hz) | ({"target": "local"} if script else {})
    bench["rails"]["Wi-Fi"] = {"role": "wifi", "current": "ai2", "shunt_ohms": 1, "voltage": "ai3"}
    with virtual_display() as variables:
        return call_in_subprocess(
            record_in_window, write_bench(folder, bench), script, variables | CARD.variables()
        )


def main(folder):
    times_s, used, _, rows, lost = measure_recording(folder, 10e6, "")
    print_verdict(f"4 x 10 MS/s: samples lost of 4 x {rows / 1e6:.0f} M", lost, 0, "", at_most=True)
    print_verdict("frames with new samples", (len(times_s) - 1) / (times_s[-1] - times_s[0]), 30, " a second")
    print_result("99% of frames came within", f"{np.quantile(np.diff(times_s), 0.99) * 1000:.0f} ms")
    print_result(
        "the recorder, with the fake card",
        f"{(used[DURATION_S][0] - used[10][0]) / (DURATION_S - 10):.0%} of one CPU",
    )
    print_result("its memory after 10 s and 60 s", f"{used[10][1]:.0f} and {used[DURATION_S][1]:.0f} MB")
    busy = "while :; do sleep 0.005; done"  # on this computer, for about 1,000 switches a second
    print_verdict(
        "4 x 1 MS/s with activity: from STOP to the first table",
        measure_recording(folder, 1e6, busy)[2],
        2,
        " s",
        at_most=True,
    )
