"""One rail of 60 M samples: a frame against stock pyqtgraph, and 2,000 points against pyjls."""

import os

import numpy as np
import pyjls

from powermemo_gui import open_run
from powermemo_gui.core.streams import Block, Formula, Rail, Tap
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.envelope import compute_envelope
from powermemo_gui.runfile.writer import RunWriter
from tests.benchmarks.inputs import build_daq_stream, generate_adc_codes
from tests.benchmarks.timeline import open_in_window, time_frames_ms
from tests.benchmarks.timing import call_in_subprocess, print_result, print_verdict, time_calls
from tests.support.display import virtual_display

DURATION_S = 60
POINT_COUNT = 2000


def time_frames(path):
    import pyqtgraph as pg

    app, window, _ = open_in_window(path)
    values = np.tile(generate_adc_codes(1_000_000)[0], DURATION_S).astype(np.float32)
    peer = pg.PlotWidget()
    peer.resize(window.results.timeline.size())
    curve = peer.plot()
    peer.setXRange(0, DURATION_S)
    peer.setYRange(0, 2000)
    curve.setDownsampling(auto=True, method="peak")
    curve.setClipToView(True)
    curve.setData(np.arange(len(values)) / 1e6, values, skipFiniteCheck=True)
    times_ms = []
    for set_range in (
        window.results.timeline.view.set_view_range,
        lambda *range_s: peer.setXRange(*range_s, padding=0),
    ):
        times_ms.append(
            [
                time_frames_ms(app, set_range, (width_s, DURATION_S - width_s), np.random.default_rng(0), 9)
                for width_s in (59, 20, 2, 0.01)
            ]
        )
        peer.show()
        app.processEvents()
    window.tasks.close()
    return np.array(times_ms)


def main(directory):
    block = generate_adc_codes(1_000_000)
    path = directory / "run.h5"
    rail = Rail("rail", "cpu", "daq", Formula(Tap("ai0")))
    with (
        RunWriter(path, RunDetails("benchmark"), [build_daq_stream(1e6)], [rail]) as writer,
        pyjls.Writer(str(directory / "a.jls")) as peer,
    ):
        peer.source_def(1, name="daq", vendor="", model="", version="", serial_number="")
        peer.signal_def(1, 1, sample_rate=1_000_000, name="power", units="W")
        for first in range(0, DURATION_S * 1_000_000, 1_000_000):
            writer.append_samples("daq", Block(list(block), first))
            peer.fsr_f32(1, first, block[0].astype(np.float32))
        writer.finish(status="complete")
    with virtual_display() as variables:
        os.environ.update(variables)
        powermemo_ms, peer_ms = call_in_subprocess(time_frames, path)
    for name, frame_times_ms in (("PowerMemo", powermemo_ms), ("pyqtgraph with peak downsampling", peer_ms)):
        print_result(f"{name}: 59, 20, 2, 0.01 s", ", ".join(f"{ms:.1f}" for ms in frame_times_ms) + " ms")
    print_verdict("the whole run, against pyqtgraph", peer_ms[0] / powermemo_ms[0], 4)
    run = open_run(path)
    signal = run.file.get_signal("rail")
    with pyjls.Reader(str(directory / "a.jls")) as peer:
        for rows in (29_000, 10_000, 3000, 500, 20):
            edges_s = (777 + rows * np.arange(POINT_COUNT + 1)) / 1e6
            powermemo_s = time_calls(compute_envelope, signal, edges_s, repeats=51).median_s
            peer_s = time_calls(peer.fsr_statistics, 1, 777, rows, POINT_COUNT, repeats=51).median_s
            print_verdict(
                f"{rows:,} samples a point: {1000 * powermemo_s:.2f} ms, pyjls {1000 * peer_s:.2f} ms",
                peer_s / powermemo_s,
                1,
            )
    run.close()
