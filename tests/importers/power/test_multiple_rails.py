import shlex
from random import Random

import numpy as np
import pytest
from nptdms import ChannelObject, TdmsWriter

from powermemo_gui import InputError, import_run, open_run
from powermemo_gui.importers.power.rail_topology import AmbiguousRailsError
from powermemo_gui.tabular.reader import TableFile
from tests.support.command import powermemo
from tests.support.runs import import_design_example, import_texts


def format_table(power_w_by_name):
    """Return four samples, one second apart, of constant power."""
    header = ",".join(["Time (s)", *(f"{name} (W)" for name in power_w_by_name)])
    values = ",".join(map(str, power_w_by_name.values()))
    return "".join([f"{header}\n", *(f"{second},{values}\n" for second in range(4))])


def get_rail_values(run, column):
    return {row["rail"]: row[column] for row in run.rails()}


def test_odroid_rails_match_zero_order_hold_integral(samples, tmp_path):
    path = samples / "power/xu3-parsec-1800mhz.sensors.txt"
    header, *lines = path.read_text().splitlines()
    rows = [line.split() for line in lines]
    steps_s = np.diff([int(row[0]) for row in rows]) / 1e9
    holds_s = np.r_[steps_s, np.median(steps_s)]
    expected_j = {}
    for name in ("A7", "A15", "GPU", "RAM"):
        index = header.split("\t").index(f"{name} Power(W)")
        expected_j[name] = holds_s @ [float(row[index]) for row in rows]

    run = import_run(tmp_path / "run.h5", path, column=[f"{name} Power(W)" for name in expected_j])

    assert get_rail_values(run, "energy_j") == pytest.approx(expected_j, rel=1e-9)
    assert get_rail_values(run, "role") == {"A7": "cpu", "A15": "cpu", "GPU": "other", "RAM": "other"}
    assert run.rails().total_j == pytest.approx(sum(expected_j.values()), rel=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_each_rail_equals_its_single_rail_import(tmp_path, seed):
    random = Random(seed)
    lines = ["t (s),A (mW),B Current (A),B Voltage (V),C Energy (J),D (mV),F (mA)"]
    time_s = 0
    energy_j = 0
    for _ in range(60):
        time_s += random.choices([0, 1, 2, 30], [1, 30, 3, 1])[0]
        energy_j += random.uniform(1, 2)
        cells = [f"{random.uniform(1, 5):.3f}" if random.random() > 0.1 else "" for _ in range(5)]
        lines.append(",".join([str(time_s), *cells[:3], f"{energy_j:.3f}", *cells[3:]]))
    text = "\n".join([*lines, ""])
    options = {"A": {}, "B": {}, "C": {}, "D": {"shunt_ohms": 0.1, "voltage_v": 5}, "F": {"voltage_v": 3.3}}
    expected_j = {}
    for name, rail_options in options.items():
        with import_texts(tmp_path, text, column=name, **rail_options) as run:
            expected_j[name] = run.rails().total_j

    run = import_texts(
        tmp_path,
        text,
        column=list(options),
        parent="none",
        shunt_ohms={"D": 0.1},
        voltage_v={"d": 5, "F (mA)": 3.3},
    )

    assert get_rail_values(run, "energy_j") == pytest.approx(expected_j, rel=1e-9)


def test_text_file_is_read_once(tmp_path, monkeypatch):
    calls = []
    read_batches = TableFile.read_batches

    def record_call(*arguments):
        calls.append(arguments)
        return read_batches(*arguments)

    monkeypatch.setattr(TableFile, "read_batches", record_call)
    import_texts(tmp_path, format_table({"CPU": 4, "GPU": 2, "RAM": 1}), column=["CPU", "GPU", "RAM"])
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("power_w", "options", "expected_total_w"),
    [
        ({"Total": 7, "CPU": 3, "Wi-Fi": 1}, {}, 7),
        ({"Total": 7, "CPU": 3}, {"role": {"Total": "other"}}, 7),
        ({"Board": 9, "Package": 5, "Core": 3, "DRAM": 1}, {}, 9),
        ({"Package": 5, "Core": 3, "DRAM": 1}, {}, 6),
        ({"X": 4, "Y": 3, "Z": 1}, {"role": ["other", "cpu", "wifi"]}, 4),
        ({"A": 2, "B": 1}, {}, 3),
        ({"A": 2, "B": 1}, {"role": "other"}, 3),
        ({"Main": 1, "CPU": 3}, {}, 4),
        ({"CPU": 3, "Core 0": 1}, {}, 3),
        ({"CPU": 3, "GPU": 1}, {"role": "cpu"}, 4),
    ],
)
def test_possible_overlap_raises_with_valid_proposal(tmp_path, power_w, options, expected_total_w):
    text = format_table(power_w)
    with pytest.raises(AmbiguousRailsError) as raised:
        import_texts(tmp_path, text, column=list(power_w), **options)
    assert not (tmp_path / "run.h5").exists()

    proposal = raised.value.proposal
    run = import_texts(tmp_path, text, column=list(power_w), role=proposal.role, parent=proposal.parent)
    assert run.rails().total_j == pytest.approx(4 * expected_total_w)


@pytest.mark.parametrize(
    ("power_w", "options", "expected_total_w"),
    [
        ({"CORE0": 2, "CORE1": 1}, {}, 3),
        ({"VDD_big": 2, "VDD_little": 1, "WLAN": 5}, {}, 8),
        ({"A": 2, "B": 1}, {"cpus": ["0-3", "4-7"]}, 3),
        ({"A": 2, "B": 1}, {"role": {"A": "cpu", "*": "wifi"}}, 3),
        ({"A": 7, "B": 1, "C": 2}, {"parent": "A"}, 7),
    ],
)
def test_known_topology_imports_without_question(tmp_path, power_w, options, expected_total_w):
    run = import_texts(tmp_path, format_table(power_w), column=list(power_w), **options)
    assert run.rails().total_j == pytest.approx(4 * expected_total_w)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": ["A", "A (W)"]}, "same rail"),
        ({"column": ["A", "Z"]}, "no column 'Z'"),
        ({"column": ["A"] * 65}, "at most 64"),
        ({"role": {"C": "cpu"}}, "--role names 'C'"),
        ({"role": {"A": "cpu", "A (W)": "wifi"}}, "two values"),
        ({"role": ["cpu"] * 3}, "3 values"),
        ({"role": {"A": "gpu"}}, "role cannot be 'gpu'"),
        ({"cpus": "0-3"}, "which rail"),
        ({"parent": {"A": "B", "B": "A"}}, "loop"),
        ({"parent": {"A": "A"}}, "loop"),
        ({"parent": {"A": "B"}}, "'B' draws 1.000 W"),
        ({"voltage_v": {"A": 0}}, "voltage cannot be 0"),
    ],
)
def test_invalid_rail_options_are_rejected(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        import_texts(tmp_path, format_table({"A": 2, "B": 1, "C": 1}), **{"column": ["A", "B"]} | options)
    assert not (tmp_path / "run.h5").exists()


def test_command_in_error_message_succeeds_and_attributes_by_cpu(tmp_path):
    # In this log A runs on CPU 0 for 2 s, and B on CPU 1 for 0.5 s.
    import_design_example(tmp_path).close()
    power_path = tmp_path / "board's rails.csv"
    power_path.write_text(format_table({"Total": 7, "Core 0": 4, "Core 1": 2}))
    output = tmp_path / "rails.h5"
    arguments = ["import", "--power", power_path, "--activity", tmp_path / "activity.txt", "-o", output]
    arguments += ["--align", "same-clock", "--column", "Total", "--column", "Core 0", "--column", "Core 1"]

    question, command = powermemo(*arguments, status=2).stderr.strip().splitlines()[-2:]
    assert "count twice" in question
    assert "Which CPUs" in question
    powermemo(*shlex.split(command)[1:])
    with open_run(output) as run:
        assert run.processes().total_j == pytest.approx(28)

    roles = ["--role", "other", "--role", "cpu", "--role", "cpu"]
    powermemo(*arguments, *roles, "--cpus", "Core 0=0", "--cpus", "Core 1=1", "--parent", "Total", "--force")
    energy_j = {row["name"]: row["total_energy_j"] for row in open_run(output).processes(split="equal")}
    assert energy_j["A"] == pytest.approx(4 * 2)
    assert energy_j["B"] == pytest.approx(2 * 0.5)


def test_tdms_channels_keep_their_rates_and_lengths(tmp_path):
    channels = [("ai0", 0.01, 1000, 1e-3), ("ai1", 0.02, 3000, 1e-3), ("ai2", 0.03, 50, 0.1)]
    with TdmsWriter(tmp_path / "daq.tdms") as writer:
        for name, voltage_v, count, step_s in channels:
            properties = {"unit_string": "V", "wf_increment": step_s}
            writer.write_segment([ChannelObject("daq", name, np.full(count, voltage_v), properties)])
    run = import_run(
        tmp_path / "run.h5",
        tmp_path / "daq.tdms",
        column=["ai0", "ai1", "ai2"],
        shunt_ohms=[0.1, 0.1, 0.01],
        voltage_v={"*": 5, "ai2": 2},
        parent="none",
    )
    assert get_rail_values(run, "energy_j") == pytest.approx({"ai0": 0.5, "ai1": 3, "ai2": 30})


def test_npy_fields_are_rails(tmp_path):
    np.save(tmp_path / "rails.npy", np.array([(2, 500)] * 10, [("cpu_w", "f4"), ("gpu_mw", "i2")]))
    run = import_run(tmp_path / "run.h5", tmp_path / "rails.npy", column=["cpu", "gpu"], rate_hz=10)
    assert get_rail_values(run, "energy_j") == pytest.approx({"cpu": 2, "gpu": 0.5})
