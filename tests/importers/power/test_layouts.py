"""Vendor formats: public samples with known results, and files written by the vendors' libraries."""

import datetime
import gzip
import json
import zipfile
from random import Random

import numpy as np
import openpyxl
import pyjls
import pytest
from nptdms import ChannelObject, TdmsWriter

from powermemo_gui import InputError, import_run
from powermemo_gui.core import text

SCOPE = {"shunt_ohms": 1, "voltage_v": 1}
# The options that each needs, and a cell of the rail's row.
SAMPLES = {
    "layouts/monsoon.csv": ({}, "energy_j", 0.028),
    "layouts/monsoon-decimal-comma.csv": ({}, "energy_j", 0.028),
    "layouts/joulescope-statistics.csv": ({}, "energy_j", 4.5),
    "layouts/ppk2.csv": ({}, "charge_c", 1e-7),
    "layouts/otii-wall-clock.csv": ({}, "energy_j", 0.6),
    "layouts/energibridge.csv": ({"column": "CPU_ENERGY (J)"}, "energy_j", 5.0),
    "layouts/keithley-buffer-with-gap.csv": ({}, "charge_c", 0.00024),
    "layouts/wattsup.raw.txt": ({}, "energy_j", 80.5),
    "power/battor-tiny.txt": ({}, "mean_power_w", 0.061163),
    "power/scope-keysight-2ch.csv": (SCOPE | {"column": "1"}, "mean_power_w", -0.000685528),
    "power/scope-rigol-ds1054z.csv": (SCOPE | {"column": "CH1"}, "mean_power_w", 3.23667),
    "power/labview-3ch-long.lvm": ({"units": {"F": "W"}}, "mean_power_w", 0.05241506),
}
FILE_VARIANTS = {
    "as it is": lambda data: data,
    "CR": lambda data: data.replace(b"\r\n", b"\n").replace(b"\n", b"\r"),
    "CRLF and a BOM": lambda data: b"\xef\xbb\xbf" + data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"),
    "UTF-16": lambda data: data.decode().encode("utf-16"),
    "a title": lambda data: "Bench 3, µP board\n\n".encode("cp1252") + data,
    "blank lines": lambda data: data.replace(b"\n", b"\n\n"),
    "upper case": bytes.upper,
    "gzip": gzip.compress,
}


def import_first_rail(path, **options):
    with import_run(path.with_name("run.h5"), path, overwrite=True, **options) as run:
        return next(iter(run.rails()))


def write_file(directory, name, data):
    (directory / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return directory / name


@pytest.mark.parametrize("variant", FILE_VARIANTS)
@pytest.mark.parametrize("name", SAMPLES)
def test_sample_result_is_independent_of_encoding_and_line_ends(samples, tmp_path, name, variant):
    options, column, expected = SAMPLES[name]
    path = write_file(tmp_path, "power.txt", FILE_VARIANTS[variant]((samples / name).read_bytes()))
    assert import_first_rail(path, **options)[column] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", [name for name in SAMPLES if name.endswith(".csv") and "comma" not in name])
def test_sample_with_semicolons_and_decimal_commas(samples, tmp_path, name):
    options, column, expected = SAMPLES[name]
    path = write_file(
        tmp_path, "power.csv", (samples / name).read_bytes().replace(b",", b";").replace(b".", b",")
    )
    assert import_first_rail(path, **options)[column] == pytest.approx(expected, rel=1e-5)


def test_sample_durations(samples, tmp_path):
    lengths_s = {
        "scope-keysight-2ch.csv": 2000e-9,
        "scope-rigol-ds1054z.csv": 600e-9,
        "labview-3ch-long.lvm": 16_384 * 0.000977,
    }
    for name, length_s in lengths_s.items():
        path = write_file(tmp_path, name, (samples / "power" / name).read_bytes())
        assert import_first_rail(path, **SAMPLES[f"power/{name}"][0])["duration_s"] == pytest.approx(
            length_s, rel=1e-6
        )


LVM = "LabVIEW Measurement\t\nMulti_Headings\t{}\n***End_of_Header***\t\n"
SEGMENT = "Y_Unit_Label\tAmps\t\nDelta_X\t0,500000\t\n***End_of_Header***\t\t\nX_Value\tLoad\tComment\n"


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("Model,MDO4014\nVertical Units,V,A\n,,\nLabel,,\nTIME,CH1,CH2\n-5e-1,5,0.1\n0,5,0.3\n", {}),
        (
            "Record Length,3,,-0.5,0.1,\nSample Interval,0.5,,0,0.1,\nVertical Units,A,,0.5,0.2,\n",
            {"voltage_v": 5},
        ),
        ('"Sample interval: 0.5"\n"Sample","Volt avg 1","Curr avg 1"\n0,5,0.1\n1,5,0.3\n', {}),
        (
            "Sample interval:,0.5\nReading #,Reading\n1,+1.0E-01\n2,+3.0E-01\n",
            {"units": {"Reading": "A"}, "voltage_v": 5},
        ),
        ("Reading,Unit,Value,Unit,Relative Time\n0.1,Amp DC,5,Volt DC,0\n0.3,Amp DC,5,Volt DC,0.5\n", {}),
        (
            "Reading,Unit,Seconds,Fractional Seconds\n0.1,Amp DC,1700000000,.75\n0.3,Amp DC,1700000001,.25\n",
            {"voltage_v": 5},
        ),
        (LVM.format("No") + SEGMENT + "\t0,1\n\t0,3\n", {"voltage_v": 5}),
        (LVM.format("Yes") + SEGMENT + "0\t0,1\n\t\n" + SEGMENT + "0,5\t0,3\n", {"voltage_v": 5}),
        ("0 500\n0.5 1500\n", {"units": {"column 1": "s", "column 2": "mW"}}),
        ("Timestamp,Value\n0,0.5\n0.5,1.5\n", {"units": {"timestamp": "s", "value": "W"}}),
    ],
    ids=range(10),
)
def test_vendor_layouts_give_expected_energy(tmp_path, content, options):
    assert import_first_rail(write_file(tmp_path, "power.csv", content), **options)[
        "energy_j"
    ] == pytest.approx(1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x-axis,1\nsecond,Volt\n0,1\n1,1\n", "--shunt"),
        ("0,1\n1,2\n", "--unit"),
        ("Sample interval:,0.5\nReading #,Reading\n1,0.1\n2,0.3\n", "--unit"),
        ("Reading,Unit,Relative Time\n1,Amp DC,0\n1,Volt DC,1\n", "line 3: the unit changes"),
        (LVM.format("Yes") + SEGMENT + "\t0,1\n" + SEGMENT + "\t0,3\n", "--rate"),
        ("t (s),P (W)\n" + "1," * 20_000_000, "line of over 16 MB"),
    ],
    ids=range(6),
)
def test_ambiguous_layout_raises_input_error(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        import_first_rail(write_file(tmp_path, "power.csv", content))


def write_binary_files(directory, amps):
    """Each holds `amps` at 1 kS/s, with the options that make it 2 V."""
    frames = np.zeros(len(amps), [("current", "<f4"), ("pins", "<u2")])
    frames["current"] = amps * 1e6
    with zipfile.ZipFile(directory / "a.ppk2", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("metadata.json", json.dumps({"metadata": {"samplesPerSecond": 1000}}))
        archive.writestr("session.raw", frames.tobytes())
    with pyjls.Writer(str(directory / "a.jls")) as jls:
        jls.source_def(1, name="JS220", vendor="", model="", version="", serial_number="")
        for number, (name, unit, values) in enumerate(
            [("current", "A", amps), ("voltage", "V", 0 * amps + 2)], 1
        ):
            jls.signal_def(number, 1, sample_rate=1000, name=name, units=unit)
            jls.fsr_f32(number, 0, values.astype(np.float32))
    with TdmsWriter(directory / "a.tdms") as tdms:
        for part in np.array_split(amps, 3):
            properties = {"wf_increment": 0.001, "wf_start_offset": 0.0, "unit_string": "Volts"}
            tdms.write_segment(
                [
                    ChannelObject("Task", "ai0", part / 10, properties),
                    ChannelObject("Task", "ai1", part, properties),
                ]
            )
    time_s = np.arange(len(amps)) / 1000
    np.save(directory / "plain.npy", amps)
    np.save(directory / "rows.npy", np.array([time_s, 2 * amps]).astype(">f8"))
    np.save(
        directory / "named.npy",
        np.rec.fromarrays([np.arange(len(amps), dtype="u4"), 2 * amps], names="time_ms,power_w"),
    )
    return {
        "a.ppk2": {"voltage_v": 2},
        "a.jls": {},
        "a.tdms": {"column": "ai0", "shunt_ohms": 0.1, "voltage_v": 2},
        "plain.npy": {"units": {"column 1": "A"}, "rate_hz": 1000, "voltage_v": 2},
        "rows.npy": {"units": {"column 1": "s", "column 2": "W"}},
        "named.npy": {},
    }


@pytest.mark.parametrize("rows", [50, 1_200_000])
def test_binary_files(tmp_path, rows):
    amps = np.random.default_rng(rows).random(rows)
    amps[7] = np.nan
    for name, options in write_binary_files(tmp_path, amps).items():
        row = import_first_rail(tmp_path / name, **options)
        assert (row["energy_j"], row["coverage"]) == pytest.approx(
            (np.nansum(amps) / 500, 1 - 1 / rows), rel=1e-6
        ), name


def test_a_workbook_with_dates_and_several_sheets(tmp_path):
    book = openpyxl.Workbook()
    start = datetime.datetime(2027, 1, 5, 23, 59, 59)
    book.active.append(["Notes about nothing"])
    for name, watts in (("Idle", 1.5), ("Busy", 4)):
        sheet = book.create_sheet(name)
        for row in [
            ["Log"],
            [],
            [None, "Time", "Power (W)"],
            *([None, start + datetime.timedelta(seconds=n / 2), watts] for n in range(4)),
        ]:
            sheet.append(row)
    path = tmp_path / "a.xlsx"
    book.save(path)
    with pytest.raises(InputError, match=r"--sheet.*: Idle, Busy"):
        import_first_rail(path)
    assert [import_first_rail(path, sheet=name)["energy_j"] for name in ("idle", "Busy")] == pytest.approx(
        [3, 8]
    )


def generate_long_table(random, rows):
    """Stamps with repeats and a gap, and the energy that rule 2 gives them."""
    ticks = np.repeat(np.arange(rows // 2), 2) + 100 * (np.arange(rows) >= rows // 4 * 2)
    watts = np.array([random.randint(1000, 9999) for _ in range(rows)]) / 1000
    return ticks, watts, watts.sum() / 2


@pytest.mark.parametrize(
    ("header", "line", "step_s"),
    [
        ("t (ms),P (W)", lambda tick, watts: f"{tick},{watts}", 1e-3),
        ("t (s);P (W)", lambda tick, watts: f"{tick / 100};{watts}".replace(".", ","), 0.01),
        ("time\tP (W)\tnote", lambda tick, watts: f"1700000000.{tick:06}\t{watts}\tok", 1e-6),
        ("t (s),P (W)", lambda tick, watts: f"{-tick},{watts}\n" + "# a remark" * (tick % 5000 == 0), 1),
        ("Time,P (W)", lambda tick, watts: f"{tick // 360 % 24}:{tick // 6 % 60:02}:{tick % 6}0,{watts}", 10),
    ],
    ids=range(5),
)
def test_a_file_of_many_batches(tmp_path, monkeypatch, header, line, step_s):
    monkeypatch.setattr(text, "_BATCH_BYTES", 50_000)
    ticks, watts, energy = generate_long_table(Random(1), 60_000)
    lines = [header, *map(line, ticks.tolist(), watts.tolist()), ""]
    assert import_first_rail(write_file(tmp_path, "a.csv", "\n".join(lines)))["energy_j"] == pytest.approx(
        energy * step_s, rel=1e-9
    )
    lines[55_000] = line(int(ticks[54_999]), "oops")
    number = "\n".join(lines[:55_000]).count("\n") + 2
    with pytest.raises(InputError, match=f"line {number}: 'P .W.' holds 'oops'"):
        import_first_rail(write_file(tmp_path, "a.csv", "\n".join(lines)))


def test_truncated_last_line_is_dropped_with_a_note(tmp_path):
    content = "t (s),P (W)\n" + "".join(f"{n},12.500\n" for n in range(20))
    with import_run(tmp_path / "run.h5", write_file(tmp_path, "a.csv", content + "20,1")) as run:
        assert run.rails().total_j == 250 and "cut short" in run.rails().notes[0]
    assert import_first_rail(write_file(tmp_path, "a.csv", content.rstrip()))["energy_j"] == 250


def mutate_bytes(random, data):
    data = bytearray(data)
    for _ in range(random.randint(1, 5)):
        offset = random.randrange(min(len(data), random.choice([200, 10**6])) or 1)
        replacements = [
            b"",
            b'"',
            b",",
            b"\n",
            b"e99",
            b"-",
            b"\0",
            b"\t",
            b" ",
            b".",
            b"\xff",
            b"9" * 30,
            random.randbytes(4),
        ]
        data[offset : offset + random.choice([0, 1, 1, 4, 50])] = random.choice(replacements)
    return bytes(data)


def test_corrupt_file_is_imported_or_rejected(samples, tmp_path, rounds=25):
    random = Random(7)
    accepted_count = 0
    files = {tmp_path / name: options for name, options in write_binary_files(tmp_path, np.ones(50)).items()}
    files |= {samples / name: options for name, (options, *_) in SAMPLES.items()}
    for path, options in files.items():
        data = path.read_bytes()[: 3000 if path.parent.name == "power" else None]
        for _ in range(rounds):
            try:
                accepted_count += (
                    import_first_rail(
                        write_file(tmp_path, f"damaged{path.suffix}", mutate_bytes(random, data)), **options
                    )["duration_s"]
                    > 0
                )
            except InputError as error:
                assert len(str(error)) < 2000
    assert accepted_count > 2 * rounds


def test_workbook_kind_is_detected_from_header(tmp_path):
    from xlsxwriter import Workbook

    from powermemo_gui.importers.sniffing import detect_file_kind

    tables = {"blocks": (("Name", "Start", "End"), ("boot", 1, 2)), "power": (("Time (s)", "W"), (0, 1))}
    for kind, rows in tables.items():
        path = tmp_path / "table.xlsx"
        with Workbook(path) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
        assert detect_file_kind(path) == kind
