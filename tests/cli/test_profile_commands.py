"""`powermemo stacks` and `powermemo diff`."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from powermemo_gui import open_run, run_experiment
from tests.support.command import csv_rows, powermemo
from tests.support.manual import list_examples
from tests.support.runs import index_by_name

UNSAFE_NAME = "=<script>&\x1b[2J"
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def profile_paths(tmp_path):
    a = tmp_path / "a.folded"
    a.write_text(f"main;draw;blit 30\nmain;parse 50\nmain;{UNSAFE_NAME} 20\n")
    b = tmp_path / "b.folded"
    b.write_text(f"main;cache;draw;blit 90\nmain;parse 25\nmain;{UNSAFE_NAME} 20\nmain;log 5\n")
    return a, b


def test_diff_ranks_tasks_with_documented_columns(profile_paths):
    rows = csv_rows(powermemo("diff", *profile_paths, "--format", "csv").stdout)
    assert [
        [row[name] for name in ("task", "a", "b", "difference", "path_a", "path_b")] for row in rows[:3]
    ] == [
        ["blit", "30.0", "90.0", "60.0", "main;draw;blit", "main;cache;draw;blit"],
        ["parse", "50.0", "25.0", "-25.0", "main;parse", "main;parse"],
        ["log", "0.0", "5.0", "5.0", "", "main;log"],
    ]
    assert rows[3]["task"].startswith("'=")
    exact = json.loads(powermemo("diff", *profile_paths, "--alpha", 0, "--format", "json").stdout)
    assert [(row["task"], row["found"]) for row in exact[:2]] == [("blit", "B only"), ("blit", "A only")]
    text = powermemo("diff", *profile_paths).stdout
    assert "Matched: 100.0 % of A, 96.4 % of B" in text and "Task 1: blit" in text and "\x1b" not in text
    assert "Task 2: parse" in powermemo("diff", *profile_paths, "--task", 2).stdout


def test_flame_graph_has_expected_widths_and_colours(profile_paths, tmp_path):
    svg = tmp_path / "diff.svg"
    powermemo("diff", *profile_paths, "-o", svg)
    picture = ElementTree.parse(svg)
    boxes = {
        element[0].text.split("\n")[0]: element for element in picture.iter(f"{SVG}rect") if len(element)
    }
    assert float(boxes["blit"].get("width")) == 1400 * 120 / 240
    for name, redder in (("blit", True), ("parse", False)):
        corner = f"M{boxes[name].get('x')} {boxes[name].get('y')}h"
        (fill,) = (
            element.get("fill") for element in picture.iter(f"{SVG}path") if corner in element.get("d")
        )
        assert (fill[1:3] > fill[5:]) == redder
    powermemo("stacks", profile_paths[0], "-o", svg, "--force")
    assert "Total 50 (50.0 %)" in "".join(ElementTree.parse(svg).getroot().itertext())


def test_html_reports_embed_svg_and_escape_names(profile_paths, tmp_path):
    for command in (["stacks", profile_paths[0]], ["diff", *profile_paths]):
        page = tmp_path / f"{command[0]}.HTML"
        powermemo(*command, "-o", page)
        text = page.read_text()
        assert "<svg" in text and "&lt;script&gt;" in text and "<script" not in text


def test_function_energy_sums_to_process_energy_in_range(tmp_path):
    path = tmp_path / "run.h5"
    powermemo("run", "--fast", "--stacks", 997, "-o", path)
    rows = csv_rows(
        powermemo("stacks", path, "--from", 2, "--to", 6, "--process", "encoder", "--format", "csv").stdout
    )
    with open_run(path) as run:
        energy_j = sum(row["cpu_energy_j"] for row in run.processes(2, 6) if row["name"] == "encoder")
    assert sum(float(row["self"]) for row in rows) == pytest.approx(energy_j, rel=1e-9)
    assert {(row["unit"], row["source"]) for row in rows} == {("J", "simulated")}
    exported = tmp_path / "run.folded"
    powermemo("stacks", path, "-o", exported)
    rows = csv_rows(powermemo("diff", path, exported, "--format", "csv").stdout)
    assert len(rows) > 10 and max(abs(float(row["difference"])) for row in rows) < 1e-8


def test_invalid_arguments_exit_2(profile_paths, tmp_path, samples):
    perf = samples / "stacks/speedscope-forks.perf-script.txt"
    for arguments, message in (
        (["diff", profile_paths[0], perf], "no stated unit and B holds seconds"),
        (["diff", *profile_paths, "--alpha", -1], "from 0 to 10"),
        (["diff", *profile_paths, "--task", 9], "from 1 to 4"),
        (["diff", *profile_paths, "-o", tmp_path / "x.folded"], "does not name a format"),
        (["stacks", profile_paths[0], "-o", profile_paths[1]], "already exists"),
        (["stacks", profile_paths[0], "--from", 1], "Only a run"),
        (["stacks", perf, "--process", "fork"], "swapper, forks"),
        (["stacks", tmp_path / "absent"], "No such file"),
    ):
        assert message in powermemo(*arguments, status=2).stderr
    assert "B 561 samples" in powermemo("diff", profile_paths[0], perf, "--unit", "samples").stdout


def test_documented_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in zip(("old.folded", "new.folded"), list_examples("profiles.md", "folded"), strict=True):
        Path(name).write_text(text)
    exec(list_examples("profiles.md", "python")[0], {})
    assert capsys.readouterr().out.startswith("png_write")


def test_rail_and_split_options_apply_only_to_runs(profile_paths, tmp_path):
    path = tmp_path / "run.h5"
    with run_experiment(path, fast=True, duration_s=4, sync=False, target={"stacks_hz": 499}) as run:
        fitted_j, equal_j = (
            index_by_name(run.processes(split=split))["camera"]["cpu_energy_j"]
            for split in ("fitted", "equal")
        )
    options = "--rail", "CPU", "--split", "equal", "--process", "camera", "--format", "csv"
    actual_j = sum(float(row["self"]) for row in csv_rows(powermemo("stacks", path, *options).stdout))
    assert actual_j == pytest.approx(equal_j) and actual_j != pytest.approx(fitted_j, rel=0.01)
    assert (
        "Only a run has rails" in powermemo("diff", path, profile_paths[0], "--rail", "CPU", status=2).stderr
    )
