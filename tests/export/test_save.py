import json
import os

import openpyxl
import pandas
import pytest

from powermemo_gui import InputError, export_run, open_run
from powermemo_gui.core.errors import Cancelled
from tests.support.command import csv_rows
from tests.support.runs import (
    IDLE,
    format_marker,
    format_power_csv,
    format_switch,
    import_design_example,
    import_texts,
)


@pytest.fixture
def run(tmp_path):
    return import_design_example(tmp_path, names=("=SUM(A1)", 'a,"b"'))


def test_csv_and_json_keep_full_precision_and_empty_unknowns(run, tmp_path):
    for name in ("t.csv", "t.json"):
        export_run(run, tmp_path / name, start_s=1 / 3)
    rows = list(run.processes(1 / 3))
    assert json.loads((tmp_path / "t.json").read_text()) == rows
    written = csv_rows((tmp_path / "t.csv").read_text())
    assert [float(row["total_energy_j"]) for row in written] == [row["total_energy_j"] for row in rows]
    assert [row["name"] for row in written[:2]] == ["'=SUM(A1)", 'a,"b"']
    assert written[0]["wifi_energy_j"] == written[-1]["pid"] == ""


def test_the_workbook_has_every_table_with_units_and_details(run, tmp_path):
    export_run(run, tmp_path / "t.xlsx")
    book = openpyxl.load_workbook(tmp_path / "t.xlsx")
    assert " ".join(book.sheetnames) == "processes summary threads blocks rails wakeups idle run columns"
    first = dict(zip(next(book["processes"].values), book["processes"][2], strict=True))
    assert (first["name"].value, first["name"].data_type) == ("=SUM(A1)", "s")
    assert (first["total_energy_j"].value, first["source"].value) == (6.75, "measured")
    assert " J" in first["total_energy_j"].number_format
    assert ("Power source", "measured") in book["run"].values


def test_export_is_atomic_and_overwrites_only_on_request(run, tmp_path):
    def cancel_export(stage, _):
        if stage.startswith("Writing"):
            raise Cancelled

    path = tmp_path / "out" / "t.xlsx"
    path.parent.mkdir()
    path.write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        export_run(run, path)
    with pytest.raises(Cancelled):
        export_run(run, path, overwrite=True, progress=cancel_export)
    assert [child.read_text() for child in path.parent.iterdir()] == ["mine"]


def test_workbook_handles_unclosed_markers_and_non_unicode_path(tmp_path):
    task = ("A", 7)
    log = [
        format_switch(0, 0, IDLE, task),
        *(format_marker(0.001 * index, 0, task, "open") for index in range(1, 1100)),
    ]
    import_texts(tmp_path, format_power_csv([1] * 3), [*log, format_switch(2, 0, task, IDLE)]).close()
    path = (tmp_path / "run.h5").rename(tmp_path / os.fsdecode(b"caf\xe9.h5"))
    export_run(open_run(path), tmp_path / "out.xlsx")
    sheets = pandas.read_excel(tmp_path / "out.xlsx", None, engine="openpyxl")
    assert "A" in sheets["processes"]["name"].tolist() and "blocks" not in sheets
    assert "Left out, since end markers are missing" in sheets["run"]["value"].tolist()


@pytest.mark.parametrize(
    ("name", "table"), [("a.html", "processes"), ("a.pftrace", "processes"), ("a.csv", "samples")]
)
def test_cancelled_export_leaves_no_file(demo_path, tmp_path, name, table):
    def cancel(stage, _):
        if stage.startswith(("Writing", "Reading")):
            raise Cancelled

    with pytest.raises(Cancelled):
        export_run(open_run(demo_path), tmp_path / "out" / name, table, progress=cancel)
    assert not list((tmp_path / "out").iterdir())
