import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import openpyxl
import pytest

from powermemo_gui import compare_runs
from tests.support.campaigns import run_virtual_campaign, write_low_rate_bench, write_runs_with_energies
from tests.support.command import csv_rows, powermemo
from tests.support.manual import list_examples
from tests.support.runs import import_design_example


def test_repeated_runs_are_compared_by_file_and_directory(tmp_path):
    for name, seconds in (("a", 1), ("b", 2)):
        options = (
            "--bench",
            write_low_rate_bench(tmp_path),
            "--duration",
            seconds,
            "--fast",
            "--format",
            "csv",
        )
        rows = csv_rows(powermemo("run", "--repeat", 3, "-o", tmp_path / name, *options).stdout)
        assert [(row["status"], row["source"]) for row in rows] == [("complete", "simulated")] * 3
    before, after = (sorted((tmp_path / name).glob("*.h5")) for name in "ab")
    result = powermemo("compare", "--after", *after, "--format", "csv", "--before", *before[:2])
    total = csv_rows(result.stdout)[0]
    assert (total["name"], total["runs_before"], total["runs_after"]) == ("[total]", "2", "3")
    assert float(total["after_j"]) == pytest.approx(sum(float(row["energy_j"]) for row in rows) / 3)
    assert float(total["ci_low_percent"]) < float(total["change_percent"]) < float(total["ci_high_percent"])
    assert "warning: The lengths are unequal" in result.stderr
    rows = json.loads(powermemo("compare", "a", "b", "--length", 1, "--format", "json", cwd=tmp_path).stdout)
    assert (rows[0]["runs_before"], rows[0]["flags"]) == (3, "")


@pytest.mark.parametrize(
    ("before", "after", "budget", "status"),
    [
        ([10, 10.1, 9.9], [11, 11.1, 10.9], "5", 1),
        ([10, 10.1, 9.9], [11, 11.1, 10.9], "15%", 0),
        ([10, 13, 7], [11, 14, 8], "5", 0),
        ([11, 11.1, 10.9], [10, 10.1, 9.9], "0", 0),
        ([10], [11], "5", 1),
        ([10], [11], "10", 0),
    ],
)
def test_budget_sets_exit_status_and_junit_failures(tmp_path, before, after, budget, status):
    sides = (
        "--before",
        *write_runs_with_energies(tmp_path / "a", before),
        "--after",
        *write_runs_with_energies(tmp_path / "b", after),
    )
    powermemo("compare", *sides, "--fail-above", budget, "--junit", tmp_path / "out.xml", status=status)
    root = ElementTree.parse(tmp_path / "out.xml").getroot()
    assert (root.get("tests"), root.get("failures")) == ("1", str(status))
    assert len(root.findall("testsuite/testcase/failure")) == status


def test_variant_without_complete_runs_fails_budget(tmp_path):
    campaign_status = run_virtual_campaign(
        tmp_path, variants={"a": {"script": "camera 0.1"}, "broken": {"script": "exit 3"}}, repeat=1
    )
    powermemo("compare", campaign_status.directory, status=2)
    powermemo(
        "compare", campaign_status.directory, "--fail-above", 3, "--junit", tmp_path / "out.xml", status=1
    )
    assert "broken" in ElementTree.parse(tmp_path / "out.xml").find("testsuite/testcase/failure").text


def test_budget_uses_interval_without_multiplicity_correction(tmp_path):
    # The interval of the difference is 0.3 J to 3.7 J, and p is 0.03.
    sides = (
        write_runs_with_energies(tmp_path / "a", [9.25, 10, 10.75]),
        write_runs_with_energies(tmp_path / "b", [11.25, 12, 12.75]),
    )
    one_of_many = replace(compare_runs(*sides), family=5)
    assert one_of_many.exceeds_budget(3) and one_of_many.total().verdict.startswith("cannot tell")
    assert not len(one_of_many.table("settings"))


def test_strict_fails_on_comparability_warning(tmp_path):
    sides = (
        *write_runs_with_energies(tmp_path / "a", [10]),
        *write_runs_with_energies(tmp_path / "b", [5], seconds=2),
    )
    powermemo("compare", *sides, "--fail-above", 5)
    assert "unequal" in powermemo("compare", *sides, "--strict", status=1).stderr


def test_variable_sweep_is_recorded_and_compared(tmp_path):
    (tmp_path / "run.sh").write_text("compress {{S}}")
    options = (
        "--script",
        "run.sh",
        "--duration",
        1,
        "--bench",
        write_low_rate_bench(tmp_path),
        "--fast",
        "--no-sync",
    )
    result = powermemo("run", *options, "--vary", "S=0.4,0.2,0.8", "--repeat", 2, "-o", "out", cwd=tmp_path)
    assert "powermemo compare out" in result.stderr
    rows = csv_rows(powermemo("compare", "out", "--table", "total", "--format", "csv", cwd=tmp_path).stdout)
    assert [(row["group_after"], row["verdict"]) for row in rows] == [("S=0.2", "lower"), ("S=0.8", "higher")]
    rows = csv_rows(
        powermemo("compare", "out", "--table", "settings", "--format", "csv", cwd=tmp_path).stdout
    )
    assert [row["group_after"] for row in rows if row["setting"] == "Run script"] == ["S=0.2", "S=0.8"]
    assert "failed: S=0.8" in powermemo("compare", "out", "--fail-above", 5, cwd=tmp_path, status=1).stderr
    powermemo("compare", "out", "--before", "s=0.8", "--fail-above", 5, "-o", "all.html", cwd=tmp_path)
    assert "2 variants against S=0.8" in (tmp_path / "all.html").read_text()


def test_option_overridden_by_all_variants_is_rejected(tmp_path):
    options = "--frequency", 600, "--vary", "frequency=400,800"
    assert "would do nothing" in powermemo("run", *options, "-o", tmp_path, status=2).stderr


def test_the_report_overlays_range_sweeps(tmp_path):
    variants = {"send": {"script": "iperf3"}, "busy": {"script": "compress & iperf3"}}
    scenario = "sweep from -60 to -100 dBm step 20 dB settle 0.2 s dwell 0.4 s"
    directory = run_virtual_campaign(tmp_path, variants=variants, scenario=scenario, repeat=2).directory
    result = powermemo(
        "compare", directory, "--table", "sweep", "--quantity", "power", "--rail", "CPU", "--format", "csv"
    )
    # One more CPU of the virtual board is busy, at 0.9 W.
    assert [float(row["difference_w"]) for row in csv_rows(result.stdout)] == pytest.approx(
        [0.9] * 4, abs=0.05
    )
    page = tmp_path / "report.html"
    powermemo("compare", directory, "-o", page)
    overlay, sweeps = re.findall("<svg.*?</svg>", page.read_text(), re.DOTALL)
    assert "Energy so far" in overlay
    assert "Goodput" in sweeps
    assert all(
        len(set(re.findall('polyline fill="none" stroke="(.*?)"', svg))) == 2 for svg in (overlay, sweeps)
    )


def test_names_are_escaped_in_all_formats(tmp_path):
    for name, names in (("a", ("<script>", "=1+1")), ("<b>", ("A\x01", "B"))):
        (tmp_path / name).mkdir()
        import_design_example(tmp_path / name, names).close()
    for file in ("r.html", "r.xml", "r.xlsx", "r.svg"):
        result = powermemo("compare", "a", "<b>", "-o", file, cwd=tmp_path)
    assert "\x01" not in result.stdout
    assert not re.search("<script>|<b>", (tmp_path / "r.html").read_text())
    assert "<script>" in ElementTree.parse(tmp_path / "r.xml").findtext(".//system-out")
    assert "<b>" in "".join(ElementTree.parse(tmp_path / "r.svg").getroot().itertext())
    cells = {
        cell.value: cell.data_type
        for cell in openpyxl.load_workbook(tmp_path / "r.xlsx")["processes energy"]["A"]
    }
    assert cells["=1+1"] == "s"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--before 0.h5", "Give --before RUN... and --after"),
        ("0.h5 gone.h5", "gone.h5 does not exist"),
        ("0.h5 1.csv", "not a run file"),
        (".", "holds no campaign"),
        ("0.h5 1.h5 --fail-above much", "not a number"),
        ("0.h5 1.h5 --table proceses", "no table 'proceses'"),
        ("0.h5 1.h5 --quantity heat", "cannot be compared by 'heat'"),
        ("0.h5 1.h5 --rail gpu", "0.h5: This run has no rail 'gpu'"),
        ("0.h5 1.h5 -o 0.csv", "already exists"),
        ("0.h5 1.h5 -o out.pdf", "does not name a format"),
    ],
)
def test_invalid_arguments_exit_2(tmp_path, arguments, message):
    write_runs_with_energies(tmp_path, [1, 2])
    assert message in powermemo("compare", *arguments.split(), cwd=tmp_path, status=2).stderr


@pytest.mark.slow
def test_documented_campaign_runs(tmp_path, monkeypatch, capsys):
    (tmp_path / "encoder.toml").write_text(list_examples("comparing.md", "toml")[0])
    powermemo(
        "run",
        "encoder.toml",
        "--bench",
        write_low_rate_bench(tmp_path),
        "--fast",
        "-o",
        "encoder",
        cwd=tmp_path,
    )
    monkeypatch.chdir(tmp_path)
    exec(list_examples("comparing.md", "python")[0], {})
    assert ": lower." in capsys.readouterr().out
