"""Dragging on a floor plan of 200 waypoints and 50 walls, with shadowing, in the real window under Xvfb."""

import os
import time
from random import Random

import numpy as np

from tests.benchmarks.timing import call_in_subprocess, print_verdict
from tests.support.display import virtual_display


def build_large_floor_plan():
    random = Random(1)
    lines = ["ap west at 10 20", "ap east at 90 20", "model tgax-enterprise", "shadowing 4 dB"]
    for _ in range(50):
        x, y, along = random.randint(0, 100), random.randint(0, 30), random.randint(0, 1)
        lines.append(f"wall {x} {y} {x + 10 * along} {y + 10 * (1 - along)}")
    lines += [
        "start at 0 0",
        *(f"move to {random.uniform(0, 100):.1f} {random.uniform(0, 40):.1f}" for _ in range(199)),
    ]
    return "\n".join(lines)


def measure_frame_rate(size):
    from PySide6.QtCore import QPoint, Qt
    from PySide6.QtTest import QTest

    from powermemo_gui.ui.app import create_application
    from powermemo_gui.ui.shell.main_window import MainWindow

    app, window, rates = create_application(), MainWindow(), {}
    window.resize(*size)
    window.show()
    window.measure.experiment.form.scenario.setPlainText(build_large_floor_plan())
    window.pages.show_page(page := window.scenario)
    page.plan.snap_m = 0
    for kind, name in (("move", "a waypoint"), ("wall", "a wall"), ("ap", "an access point")):
        QTest.qWait(400)
        handle = next(handle for handle in page.draft.handles if handle.kind == kind)
        page.script.go_to_line(handle.line)
        start, texts = page.plan.camera.to_pixels(handle[3:]), set()
        QTest.mousePress(page.plan, Qt.MouseButton.LeftButton, pos=QPoint(*map(round, start)))
        began_s = time.perf_counter()
        for step in range(5, 105):
            QTest.mouseMove(page.plan, QPoint(*map(round, start + np.array([2, 0.5]) * step)))
            app.processEvents()
            app.processEvents()
            texts.add(page.draft.text)
        rates[name] = len(texts) / (time.perf_counter() - began_s)
        QTest.mouseRelease(page.plan, Qt.MouseButton.LeftButton)
    window.tasks.close()
    return rates


def main(folder):
    with virtual_display("1920x1080") as variables:
        os.environ.update(variables)
        for size in ((1366, 768), (1920, 1080)):
            for name, rate in call_in_subprocess(measure_frame_rate, size).items():
                print_verdict(f"{name}, at {size[0]} x {size[1]}", rate, 30, " frames/s")
