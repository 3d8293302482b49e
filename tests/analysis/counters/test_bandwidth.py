"""Memory bandwidth: presets, budgets, live figures and the check against known streams."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from pytest import approx

from powermemo_gui import InputError, open_run
from powermemo_gui.analysis.counters.budgets import parse_budget
from powermemo_gui.core import records
from powermemo_gui.counters.bandwidth import PRESETS, detect_preset, select_preset
from powermemo_gui.counters.perf_events import parse_events
from powermemo_gui.devices.protocols import UserPrompt
from powermemo_gui.experiment.config.experiment import load_experiment
from powermemo_gui.experiment.events import BandwidthUpdate, Note
from powermemo_gui.experiment.job import Job
from powermemo_gui.target.board import Board
from powermemo_gui.target.deploy.counter_options import build_counter_options
from powermemo_gui.target.settings import TargetSettings
from tests.support.boards import ScriptedObserver
from tests.support.command import csv_rows, powermemo
from tests.support.counted import generate_counter_log, tick_to_ns, write_counter_run
from tests.support.runs import index_by_name

ARM = "l2d_cache_refill", "l2d_cache_wb"


def format_arm_cpuinfo(*parts, implementer="0x41", architecture=8):
    core = "CPU implementer\t: {}\nCPU architecture: {}\nCPU part\t: {}\n\n"
    return "".join(core.format(implementer, architecture, part) for part in parts)


@pytest.fixture(scope="module", params=["bandwidth:armv8", "basic,bandwidth:armv7"])
def observed_run(request, tmp_path_factory):
    """Alone, and taking turns with other events."""
    experiment = load_experiment(None).changed(duration_s=5, sync=False, target={"counters": request.param})
    Job(experiment, path := tmp_path_factory.mktemp("run") / "run.h5", fast=True).run(
        observer := ScriptedObserver()
    )
    live = [event for event in observer.events if isinstance(event, BandwidthUpdate)]
    return open_run(path), live, 0.04 if "basic" in request.param else 1e-3


def test_bandwidth_matches_simulator_truth(observed_run):
    run, _, tolerance = observed_run
    table = run.table("bandwidth", 0)
    true_counts = run.details.facts["target"]["true_counts"]
    rows = index_by_name(table)
    for name in ("encoder", "camera", "detector"):
        assert [rows[name]["read_bytes"], rows[name]["written_bytes"]] == approx(
            [64 * true_counts[name][e] for e in ARM], tolerance
        )
    total_bytes_per_s = (
        64
        * sum(counts[event] for counts in true_counts.values() for event in ARM)
        / (table.end_s - table.start_s)
    )
    assert rows["All CPUs"]["bandwidth_bytes_per_s"] == approx(total_bytes_per_s, tolerance)
    assert sum(row["bandwidth_bytes_per_s"] for row in table if row["scope"] == "cpu") == approx(
        total_bytes_per_s, tolerance
    )
    assert any("It misses what devices move" in note for note in table.notes)


def test_missing_event_is_reported_at_run_start(tmp_path):
    experiment = load_experiment(None).changed(duration_s=1, target={"counters": "cycles,bandwidth:intel"})
    Job(experiment, tmp_path / "run.h5", fast=True).run(observer := ScriptedObserver())
    messages = [event for event in observer.events if isinstance(event, Note | BandwidthUpdate)]
    assert messages == [Note("The target could not count longest_lat_cache.miss.")]
    assert not len(open_run(tmp_path / "run.h5").table("bandwidth"))


def test_live_bandwidth_approximates_the_final_table(observed_run):
    run, live, _ = observed_run
    assert len(live) >= 9 and live[-1].format_summary().startswith("memory ")
    for before, now in pairwise(live[3:]):
        live_rows = index_by_name(now.table)
        final = index_by_name(run.table("bandwidth", before.time_s, now.time_s))
        for name, tolerance in (("All CPUs", 0.02), ("CPU 0", 0.02), ("encoder", 0.2), ("camera", 0.2)):
            assert live_rows[name]["bandwidth_bytes_per_s"] == approx(
                final[name]["bandwidth_bytes_per_s"], tolerance
            )


@pytest.mark.parametrize("seed", range(4))
def test_intervals_over_budget_are_flagged(tmp_path, seed):
    ticks = generate_counter_log(seed, ARM)
    moved = 64 * sum(ticks.true_counts.values()) * (ticks.running_task == 1)
    spans = [(low, high) for low, high in pairwise(ticks.reads) if not ticks.paused[low]]
    rates = np.array([moved[:, low:high].sum() * 1000 / (high - low) for low, high in spans])
    budget = round(rates.max() / 2)
    with write_counter_run(tmp_path / "run.h5", ticks.activity) as run:
        budgets = f"task1 = 1 B/s; 101 = {budget} B/s; 9 GB/s"
        intervals = run.table("intervals", budgets=budgets)
        over = run.table("overruns", budgets=budgets)
        row = index_by_name(run.table("bandwidth", budgets=budgets))["task1"]
    assert ["over-budget" in flags.split() for flags in intervals.column("flags")] == list(rates > budget)
    assert set(intervals.column("over_budget")) == {None, "task1"}
    assert over.column("bandwidth_bytes_per_s") == approx(rates[rates > budget])
    assert (row["overruns"], row["peak_bytes_per_s"], row["source"]) == (
        len(over),
        approx(rates.max()),
        "estimated",
    )


def test_exceeded_budget_exits_with_status_1(tmp_path):
    write_counter_run(path := tmp_path / "run.h5", generate_counter_log(0, ARM).activity).close()
    assert (
        "broken in none of" in powermemo("report", path, "--table", "overruns", "--budget", "1 GB/s").stderr
    )
    result = powermemo(
        "report", path, "--table", "overruns", "--budget", "task2=1 kB/s", "--format", "csv", status=1
    )
    assert {row["name"] for row in csv_rows(result.stdout)} == {"task2"}
    assert "no process 'tsak'" in powermemo("report", path, "--budget", "tsak=1 kB/s", status=2).stderr


def test_budget_formats_are_parsed():
    assert parse_budget("a=b = 1,5 MiB/s") == ("a=b", 1.5 * 2**20)
    assert [parse_budget(text) for text in ("12=2GB/s", "300 kB")] == [(12, 2e9), (None, 3e5)]
    for text, message in (
        ("200", "Write it like"),
        ("200 Mb/s", "bits or bytes"),
        ("1,500 MB/s", "thousands"),
    ):
        with pytest.raises(InputError, match=message):
            parse_budget(text)


@pytest.mark.parametrize(
    ("cpuinfo", "name"),
    [
        ("vendor_id\t: GenuineIntel\ncpu family\t: 6\n", "intel"),
        ("vendor_id\t: AuthenticAMD\ncpu family\t: 25\n", "amd"),
        ("vendor_id\t: AuthenticAMD\ncpu family\t: 22\n", "generic"),
        ("processor\t: 0\ncpu\t\t: e500mc\nclock\t\t: 1500.000000MHz\n", "e500mc"),
        (format_arm_cpuinfo("0xc07", "0xc0f", architecture=7), "armv8"),
        (format_arm_cpuinfo("0xd03", "0xd08"), "armv8"),
        (format_arm_cpuinfo("0xd05", "0xd0b"), "armv8-l3"),
        (format_arm_cpuinfo("0xc09", architecture=7), "cortex-a9"),
        (format_arm_cpuinfo("0xb76", architecture=7), "generic"),
        ("processor\t: 0\nisa\t\t: rv64imafdc\n", "generic"),
    ],
    ids=range(10),
)
def test_cpuinfo_selects_the_preset_and_its_events_identify_it(cpuinfo, name):
    assert detect_preset(cpuinfo).name == name
    assert select_preset([event.name for event in parse_events(f"cycles,bandwidth:{name}")]).name == name


def test_raw_event_codes_need_an_explicit_preset():
    events = "cache-misses", "r017:u", "r18:u"
    assert select_preset(events) is None
    assert select_preset(events, "ARMv7").events == ("r017:u", "r18:u")
    assert "only reads" in select_preset(events[:2], "armv8").limitations
    custom = select_preset(events, "read = r17 + r18 bytes=32")
    assert (custom.reads, custom.writes, custom.line_bytes) == (("r017:u", "r18:u"), (), 32)
    for preset, message in (
        ("intel", "needs longest"),
        ("read=r17 write=r19", "needs r17, r19"),
        ("z80", "Choose"),
    ):
        with pytest.raises(InputError, match=message):
            select_preset(events, preset)


def test_presets_command_lists_every_preset():
    assert [row["name"] for row in csv_rows(powermemo("bandwidth", "presets", "--format", "csv").stdout)][
        : len(PRESETS)
    ] == list(PRESETS)


def test_daemon_options_include_core_and_controller_events(tmp_path):
    files = {"type": "9", "cpumask": "0", "format/event": "config:0-7"}
    for name, text in (
        files | {"events/read-cycles": "event=0x2a", "events/write-cycles": "event=0x2b"}
    ).items():
        (path := tmp_path / "bus/event_source/devices/imx8_ddr0" / name).parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_text(f"{text}\n")
    (cpuinfo := tmp_path / "cpuinfo").write_text(format_arm_cpuinfo("0xd03"))

    def counters(requested):
        board = Board(TargetSettings(host="local", counters=requested), UserPrompt())
        return [
            option[8:]
            for option in build_counter_options(board, str(tmp_path), str(cpuinfo))
            if option[:8] == "counter="
        ]

    controller = ["9:42:0:0:0:read-cycles", "9:43:0:0:0:write-cycles"]
    cores = ["4:23:0:0:-1:l2d_cache_refill", "4:24:0:0:-1:l2d_cache_wb", "0:0:0:0:-1:cycles"]
    assert counters("cycles,bandwidth") == cores + controller
    assert counters("bandwidth,memory-reads=r2a") == ["4:42:0:0:-1:memory-reads", *controller]
    assert counters("cycles") == cores[2:]


def test_stream_verdicts_compare_counted_with_known_bytes(tmp_path):
    ticks = generate_counter_log(0, ARM)
    markers = np.array(
        [(tick_to_ns(40), 1, len(ticks.activity.names)), (tick_to_ns(200), 1, -1)], records.MARKER
    )
    activity = replace(ticks.activity, names=(*ticks.activity.names, "stream-copy"), markers=markers)
    read, written = (
        64 * (ticks.true_counts[event] * (ticks.running_task == 1))[:, 40:200].sum() for event in ARM
    )

    def get_verdicts(*moved):
        output = "name,cpu,duration_s,rounds,bytes_read,bytes_written\nstream-copy,0,0.16,3,{:.0f},{:.0f}\n"
        with write_counter_run(tmp_path / "run.h5", activity, output.format(*moved)) as run:
            table = run.table("streams")
            assert table.column("counted_bytes") == [read, written]
            return table.column("verdict")

    assert get_verdicts(read * 1.05, written) == get_verdicts(read * 0.9, written) == ["agrees", "agrees"]
    assert get_verdicts(read * 2, written) == ["too low", "agrees"]
    assert get_verdicts(read / 4, written / 4) == ["too high", "too high"]
