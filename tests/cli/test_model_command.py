import json
from xml.etree import ElementTree

import numpy as np
import pytest

from powermemo_gui.core.errors import InputError
from powermemo_gui.importers.model_tables.jobs import prepare_training_set
from powermemo_gui.importers.model_tables.reader import open_table
from tests.support.command import csv_rows, powermemo
from tests.support.counter_boards import BOARDS, write_table

CONDITIONS = "--voltage", "voltage", "--frequency", "Frequency (MHz)", "--temperature", "temperature"
DATA = BOARDS["switched"].record(8, 81)[0]


@pytest.fixture
def table(tmp_path):
    extra_columns = {
        "Current (A)": DATA.power_w / 5,
        "Run": np.arange(len(DATA)),
        "copy": DATA.rates["fp_ops"],
    }
    return write_table(tmp_path / "train.csv", DATA, **extra_columns)


def parse_rows(tmp_path, text, **columns):
    path = tmp_path / "table.csv"
    path.write_text(text)
    return prepare_training_set(open_table(path), **columns)


def test_fit_then_check_new_workloads(table, tmp_path):
    model = tmp_path / "model.json"
    plot = tmp_path / "plot.svg"
    result = powermemo("model", "fit", table, "-o", model, "--plot", plot, *CONDITIONS)
    assert all(word in result.stdout for word in ("Spearman", "VIF", "R² held out", "[all]"))
    assert "'copy' is dropped: it duplicates 'fp_ops'" in result.stderr
    assert set(json.loads(model.read_text())["rate_ranges"]) <= set(DATA.rates)
    assert "Measured" in "".join(ElementTree.parse(plot).getroot().itertext())

    new = write_table(tmp_path / "new.csv", BOARDS["switched"].record(5, 82)[0])
    *rows, total_row = csv_rows(powermemo("model", "check", model, new, "--format", "csv").stdout)
    assert list(total_row)[:4] == ["workload", "samples", "mean_error_percent", "median_error_percent"]
    assert (len(rows), total_row["workload"], total_row["samples"]) == (5, "[all]", "150")
    assert 0.6 < float(total_row["mean_error_percent"]) < 2  # the meter's noise alone gives 0.8
    assert (total_row["held_out"], total_row["source"]) == ("yes", "estimated")
    assert "trained on 8 of these 8" in powermemo("model", "check", model, table).stderr

    new.write_text(new.read_text().replace("fp_ops", "other"))
    assert "no column 'fp_ops'" in powermemo("model", "check", model, new, status=2).stderr


def test_split_file_and_counter_list_restrict_training(table, tmp_path):
    split = tmp_path / "split.csv"
    split.write_text("Train;Test\nw81-0;W81-5\nw81-1;\nw81-2;\n")
    options = "--split", split, "--counters", "cycles, instructions", "--format", "json"
    model = tmp_path / "model.json"
    powermemo("model", "fit", table, "-o", model, *options)
    saved = json.loads(model.read_text())
    assert saved["training"]["workloads"] == ["w81-0", "w81-1", "w81-2"]
    assert list(saved["rate_ranges"]) == ["cycles", "instructions"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--power", "Powr (W)"], "Did you mean 'Power (W)'"),
        (["--power", "Current"], "is in A, not W"),
        (["--counters", "cycles,Power"], "two purposes"),
        (["--hold-out", "w9"], "no workload 'w9'"),
        (["-o", "train.csv", "--force"], "already used"),
    ],
)
def test_invalid_options_exit_2_and_leave_input_unchanged(table, options, message):
    before = table.read_bytes()
    assert message in powermemo("model", "fit", table, *options, status=2, cwd=table.parent).stderr
    assert table.read_bytes() == before


def test_units_intervals_and_per_core_columns_are_normalized(tmp_path):
    text = (
        "Board 7\n\nbenchmark;power_mW;freq;vdd;temp;dt (ms);cpu0 cycles;cpu1 cycles;source\n"
        "a;1500,5;1200000;950;45000;500;10;30;simulated\n"
    )
    data = parse_rows(tmp_path, text, frequency="freq", voltage="vdd", temperature="temp", interval="dt")
    assert (data.power_w[0], data.rates["cycles"][0], data.source) == (pytest.approx(1.5005), 80, "simulated")
    conditions = {name: values[0] for name, values in data.conditions.items()}
    assert conditions == pytest.approx({"frequency_hz": 1.2e9, "voltage_v": 0.95, "temperature_c": 45})
    assert "'freq' has no unit, and is taken as kHz." in data.notes


def test_totals_row_is_dropped(tmp_path):
    data = parse_rows(tmp_path, "workload,power,x\na,1,1\nb,2,2\nc,4,3\nTotal,7,6\n")
    assert data.workloads == ["a", "b", "c"]
    assert "'Total', is the sum of the others" in data.notes[0]


@pytest.mark.parametrize(
    ("row", "message"),
    [("c,1,oops", "line 4: 'x' holds 'oops'"), ("c,1,-3", "line 4: 'x' is negative"), (",1,3", "line 4")],
)
def test_invalid_cell_is_reported_with_its_line(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        parse_rows(tmp_path, f"workload,power,x\na,1,1\nb,2,2\n{row}\n")
