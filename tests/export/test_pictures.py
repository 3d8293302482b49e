"""Plots and the HTML report."""

import os
from collections import Counter
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from powermemo_gui import export_run
from powermemo_gui.charts.scene import compute_round_ticks
from tests.support.command import powermemo
from tests.support.runs import import_design_example

NAMES = ("=SUM(A1)", "<script>x")


def test_axis_end_ticks_survive_rounding():
    ticks, _ = compute_round_ticks((12.3 - 0.001) - 12.3, (12.3 + 0.001) - 12.3, 4.5)
    assert ticks == pytest.approx([-0.001, -0.0005, 0, 0.0005, 0.001])


def test_names_are_escaped_in_report_and_plot(tmp_path):
    run = import_design_example(tmp_path, NAMES)
    tags = Counter()
    texts = []
    run.name_range("<b>", 1, 2, "</table><img src=x>")
    export_run(run, tmp_path / "r.html")
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed((tmp_path / "r.html").read_text())
    assert tags["svg"] == 2 and not {"script", "img", "b", "src", "href"} & set(tags)
    assert {*NAMES, "6.750 J", "</table><img src=x>"} <= set(texts)
    export_run(run, tmp_path / "p.svg")
    assert set(NAMES) <= set(ElementTree.parse(tmp_path / "p.svg").getroot().itertext())


def test_png_needs_no_display(demo_path, tmp_path):
    environment = {
        name: value for name, value in os.environ.items() if name not in ("DISPLAY", "QT_QPA_PLATFORM")
    }
    powermemo(
        "report",
        demo_path,
        "--from",
        2,
        "--to",
        3,
        "--log",
        "--block",
        "frame",
        "-o",
        tmp_path / "p.png",
        env=environment,
    )
    data = (tmp_path / "p.png").read_bytes()
    assert data[1:4] == b"PNG" and int.from_bytes(data[16:20]) == 2800 and len(data) > 50_000
