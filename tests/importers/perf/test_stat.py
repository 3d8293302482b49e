"""Logs of `perf stat -I`: real ones made here, a real board's, and the forms that need other hardware."""

import re
import subprocess
import sys
from random import Random

import pytest
from pytest import approx

from powermemo_gui import InputError, open_run
from powermemo_gui.importers.importing import import_run
from powermemo_gui.importers.request import ImportRequest
from tests.support.command import csv_rows, powermemo
from tests.support.runs import IDLE, format_power_csv, format_switch, index_by_name


def import_counter_log(directory, text, power=None, activity=None, **options):
    paths = {}
    for name, content in {"counters": text, "power": power, "activity": activity}.items():
        if content is not None:
            path = directory / f"{name}.txt"
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            paths[name] = path
    import_run(ImportRequest(**paths, **options), directory / "run.h5", overwrite=True)
    return open_run(directory / "run.h5")


def get_events_by_name(run):
    return {row["event"]: row for row in run.table("events")}


@pytest.mark.parametrize(
    "options",
    ["", "-x,", "-x;", "-j", "-a -A", "-a -A -x,", "-a -A -j", "-a --per-core", "-a --per-socket -x,"],
)
def test_recorded_log_totals_match_perf_summary(tmp_path, options):
    events = "task-clock,page-faults,software/config=2,period=1/"
    log = tmp_path / "perf.txt"
    work = sys.executable, "-c", "import time; [0] * 3_000_000; time.sleep(0.25); [1] * 1_000_000"
    subprocess.run(
        ["perf", "stat", "-I", "50", "--summary", *options.split(), "-e", events, "-o", log, *work],
        check=True,
    )
    summary = [
        line for line in log.read_text().splitlines() if not re.search(r"^ *\d+\.\d{9}|interval", line)
    ]
    faults = re.findall(r'(\d+)(?:\.0+", "unit" : "", "event" : "|[ ,;]+)page-faults', "\n".join(summary))
    run = import_counter_log(tmp_path, log.read_text())
    actual = get_events_by_name(run)
    assert list(actual) == ["task-clock", "page-faults", "software/config=2,period=1/"]
    assert actual["page-faults"]["count"] == sum(map(int, faults)) > 1000
    assert actual["page-faults"]["count"] == sum(filter(None, run.table("intervals").column("page-faults")))
    assert actual["task-clock"]["count"] > 1e6
    if "-A" in options:
        assert run.table("cpus").column("page-faults")[:-1] == list(map(int, faults))


def test_a_real_boards_log_joins_its_power_file(tmp_path, samples):
    log = samples / "counters/xu3-parsec-1800mhz.perf-stat-interval.tsv"
    path = tmp_path / "run.h5"
    power = "--power", samples / "power/xu3-parsec-1800mhz.sensors.txt", "--column", "A15 Power(W)"
    powermemo("import", "--counters", log, *power, "-o", path)
    rows = csv_rows(powermemo("report", path, "--table", "intervals", "--format", "csv").stdout)
    lines = [line.split() for line in log.read_text().splitlines()[8:]]
    assert [row["INST_RETIRED"] for row in rows[1:]] == [n for _, n, event in lines if event == "r008"][
        1 : len(rows)
    ]
    # The log starts at 1495799541.433973 s, and the power file at 1495799541.911183 s with 0.56 W.
    assert float(rows[0]["end_s"]) == approx(0.500595 - 0.477210, abs=1e-5)
    assert (float(rows[0]["power_w"]), float(rows[1]["ipc"])) == approx((0.56, 367420711 / 861434859))
    assert sum(float(row["energy_j"]) for row in rows) == approx(509.158, rel=0.01) and len(rows) > 600


MULTIPLEXED = """\
#           time             counts unit events
     1.000000000          2,000,000      cycles:u                  #    0.002 GHz       (50.00%)
     1.000000000          1,234,567      instructions:u            #    0.62  insn per cycle
     1.000000000                                                   #    0.10  stalls per insn  (25.00%)
     1.000000000    <not supported>      branches:u
     1.000000000           1,001.25 msec task-clock                #    1.001 CPUs utilized
the program says 12.5 things
     2.000000000          6,000,000      cycles:u                  #    0.006 GHz       (25.00%)
     2.000000000      <not counted>      instructions:u                                 (0.00%)
     2.000000000    <not supported>      branches:u
     2.000000000             999.00 msec task-clock                #    0.999 CPUs utilized
"""
SEPARATED = """\
     1.000000000;2000000;;cycles:u;500000000;50,00;0,002;GHz
     1.000000000;1234567;;instructions:u;1000000000;100,00;0,62;insn per cycle
     1.000000000;;;;;;0,10;stalled cycles per insn
     1.000000000;<not supported>;;branches:u;0;100,00;;
     1.000000000;1001,25;msec;task-clock;1001250000;100,00;1,001;CPUs utilized
     2.000000000;6000000;;cycles:u;250000000;25,00;0,006;GHz
     2.000000000;<not counted>;;instructions:u;0;0,00;;
     2.000000000;<not supported>;;branches:u;0;100,00;;
     2.000000000;999,00;msec;task-clock;999000000;100,00;0,999;CPUs utilized
"""


def localize_log(thousands, decimal):
    marks = str.maketrans({",": thousands, ".": decimal})
    return "".join(line[:17] + line[17:].translate(marks) for line in MULTIPLEXED.splitlines(keepends=True))


@pytest.mark.parametrize(
    "text",
    [
        *(
            localize_log(*marks)
            for marks in (",.", ".,", "\u202f,", "\xa0,", " ,", "\u2019.", "'.", ("", "."))
        ),
        MULTIPLEXED.replace("1,234,567", "12,34,567"),
        MULTIPLEXED.replace("\n", "\r\n").encode("utf-16"),
        MULTIPLEXED.rstrip(),
        *(SEPARATED.replace(";", separator) for separator in ";,\t|"),
        SEPARATED.replace(";", "; "),
        SEPARATED.replace(",", ".").replace(";", ","),
        "A title\n\n" + SEPARATED.replace("cycles:u", '"cycles:u"').replace("     ", ""),
    ],
    ids=range(18),
)
def test_every_form_gives_the_counts_that_perf_printed(tmp_path, text):
    run = import_counter_log(tmp_path, text, format_power_csv([1, 3]))
    table = run.table("intervals")
    events = get_events_by_name(run)
    assert (table.column("cycles:u"), table.column("instructions:u")) == ([2e6, 6e6], [1234567, None])
    assert (table.column("ipc"), table.column("counted")) == ([approx(0.6172835), None], [0.5, 0])
    assert (table.column("task-clock"), table.column("energy_j")) == ([1001250000, 999e6], [1, 3])
    assert [events["cycles:u"][key] for key in ("count", "counted", "status")] == [8e6, 0.375, "scaled"]
    assert (events["branches:u"]["status"], events["branches:u"]["count"]) == ("missing", None)


def test_duplicate_events_and_legacy_line_formats(tmp_path):
    lines = (
        "1001.123456 task-clock (msec)",
        "7 cycles [50.00%]",
        "9 cycles",
        "0.25 Joules power/energy-pkg/",
        "30.00 mW gpu",
        "2.00 MiB data_read [uncore_imc_0]",
    )
    run = import_counter_log(tmp_path, "".join(f"{time:16.9f} {line}\n" for time in (1, 2) for line in lines))
    assert {name: (row["count"], row["counted"]) for name, row in get_events_by_name(run).items()} == {
        "task-clock": (2002246912, 1),
        "cycles": (14, 0.5),
        "power/energy-pkg/": (500_000, 1),
        "gpu": (60, 1),
        "cycles #2": (18, 1),
        "uncore_imc_0/data_read/": (65536, 1),
    }


@pytest.mark.parametrize("seed", range(3))
def test_multiplexed_counts_keep_their_event_cpu_and_interval(tmp_path, seed):
    random = Random(seed)
    steps = range(1, 9)
    schedules = [[100] * 9, *([random.choice([25, 50]) for _ in range(9)] for _ in range(2))]
    running_percent = {(event, cpu): random.choice(schedules) for event in "abcde" for cpu in range(3)}
    expected = {(step, *key): random.randrange(10**9) for step in steps for key in running_percent}
    lines = (
        f"{step:16.9f},CPU{cpu},{count},,{event},1000,{running_percent[event, cpu][step]}.00,,\n"
        for (step, event, cpu), count in expected.items()
    )
    run = import_counter_log(tmp_path, "".join(lines))
    for event, cpu in running_percent:
        assert run.table("intervals", cpu=cpu).column(event) == [expected[step, event, cpu] for step in steps]


def test_an_imported_log_has_bandwidth(tmp_path):
    lines = [f"CPU{cpu} {1000 * (cpu + 1)} armv8_pmuv3/l2d_cache_refill/" for cpu in (0, 1)]
    lines += [
        f"CPU0 {mib} MiB uncore_imc_{n}/cas_count_{direction}/"
        for n in "01"
        for mib, direction in (("1.50", "read"), ("0.25", "write"))
    ]
    run = import_counter_log(
        tmp_path, "".join(f"{time:16.9f} {line}\n" for time in (0.5, 1) for line in lines)
    )
    rows = index_by_name(run.table("bandwidth"))
    assert {name: row["bandwidth_bytes_per_s"] for name, row in rows.items()} == approx(
        {"Memory controller": 7 * 2**20, "All CPUs": 384_000, "CPU 0": 128_000, "CPU 1": 256_000}
    )
    assert (rows["All CPUs"]["written_bytes"], rows["All CPUs"]["source"]) == (None, "estimated")
    with pytest.raises(InputError, match="cannot tell whose"):
        run.table("intervals", budgets="1 MB/s")


def test_counts_by_cpu_join_a_scheduler_log(tmp_path):
    a = ("A", 10)
    b = ("B", 11)
    log = "\n".join(
        [format_switch(100, 0, IDLE, a), format_switch(102, 0, a, b), format_switch(103, 0, b, IDLE), ""]
    )
    text = "".join(f"{time:16.9f},CPU0,{n},,cycles,1000,100.00,,\n" for time, n in ((1, 5), (2, 6), (3, 70)))
    with pytest.raises(InputError, match=r"from 100 to 103 s.*--counters-start"):
        import_counter_log(tmp_path, text, activity=log)
    rows = index_by_name(import_counter_log(tmp_path, text, activity=log, counters_start=100).table("counts"))
    assert (rows["A"]["cycles"], rows["B"]["cycles"]) == (11, 70)


def test_offset_applies_and_truncated_interval_is_dropped(tmp_path):
    run = import_counter_log(tmp_path, MULTIPLEXED[:-50], format_power_csv([1, 3, 5]), align=2)
    assert [(row["start_s"], row["energy_j"]) for row in run.table("intervals")] == [(2, 5)]
    assert any("cut short" in note for note in run.details.notes)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("  1,234 cycles\n  1.002 seconds time elapsed\n", {}, "perf stat -I 100"),
        ("", {}, "no lines of counts"),
        (MULTIPLEXED * 2, {}, "Line 13 .* two runs"),
        (MULTIPLEXED.replace("6,000,000", "6,0oops"), {}, "Line 8 .* not as perf stat prints"),
        (MULTIPLEXED.replace("6,000,000", "9" * 30), {}, "Line 8 .* impossible"),
        (MULTIPLEXED, {"align": 50}, "do not overlap"),
        (MULTIPLEXED, {"align": "auto"}, "cannot be aligned from the data"),
        (MULTIPLEXED, {"counters_start": "noon"}, "Give a time in seconds"),
        ("1.000000000,5,,a,9,100.00,,\n" + "2.000000000,5,,a,9,100.00,,\n" * 2, {}, "Line 3 .* repeats"),
        (
            "".join(f"{n}.000000000,CPU{n},5,,a,9,100.00,,\n" for n in range(1, 1020)),
            {},
            "changes its events",
        ),
    ],
    ids=range(10),
)
def test_invalid_log_error_names_the_cause(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        import_counter_log(tmp_path, text, format_power_csv([1, 3]), **options)
    assert not (tmp_path / "run.h5").exists()


def test_corrupt_log_is_imported_or_rejected(tmp_path):
    random = Random(3)
    accepted_count = 0
    for _ in range(60):
        data = bytearray(random.choice([MULTIPLEXED, SEPARATED]).encode())
        for _ in range(random.randint(1, 6)):
            offset = random.randrange(len(data))
            data[offset : offset + random.randint(0, 40)] = random.choices(
                b"0019.,;\n <C#e", k=random.randint(0, 4)
            )
        try:
            with import_counter_log(tmp_path, bytes(data)) as run:
                accepted_count += all(run.table(name).columns for name in run.table_names if name != "calls")
        except InputError as error:
            assert "counters.txt" in str(error)
    assert accepted_count > 10
