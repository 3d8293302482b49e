"""Gaps in the log or in the power trace are never reported as values. The rail reads 1 W."""

from bisect import bisect
from itertools import accumulate
from random import Random

import pytest

from tests.support.runs import (
    IDLE,
    format_event,
    format_marker,
    format_power_csv,
    format_switch,
    import_texts,
    index_by_name,
)

APP = ("app", 10)
OTHER = ("other", 20)
POWER = format_power_csv([1] * 1000, 0.01)


def make_ten_call_log(replacements):
    """In each second the thread runs from 0.1 to 0.9 s, and is in its block from 0.2 to 0.4 s."""
    line_factories = {
        0.1: lambda time_s: format_switch(time_s, 0, IDLE, APP),
        0.2: lambda time_s: format_marker(time_s, 0, APP, "work"),
        0.4: lambda time_s: format_marker(time_s, 0, APP),
        0.9: lambda time_s: format_switch(time_s, 0, APP, IDLE),
    }
    factory_by_time = {
        round(second + part, 1): make_line
        for second in range(10)
        for part, make_line in line_factories.items()
    }
    return [
        replacements[time_s] if time_s in replacements else make_line(time_s)
        for time_s, make_line in factory_by_time.items()
    ]


def drop_empty_lines(lines):
    return [line for line in lines if line]


@pytest.mark.parametrize("is_nested", [False, True])
def test_lost_end_marker_invalidates_only_its_call(tmp_path, is_nested):
    log = make_ten_call_log(dict.fromkeys((1.4, 3.4), "CPU:0 [LOST 1 EVENTS]"))
    if is_nested:
        log = [log[0], format_marker(0.15, 0, APP, "main"), *log[1:-1], format_marker(9.5, 0, APP), log[-1]]
    run = import_texts(tmp_path, POWER, log)
    later = index_by_name(run.blocks(5, 9))["work"]
    assert (later["calls"], later["energy_j"], later["flags"]) == (4, pytest.approx(0.8), "")
    calls = run.table("calls", block="work")
    assert calls.column("energy_j") == pytest.approx([0.2] * 8 + [None] * 2)
    assert calls.column("flags") == [""] * 8 + ["lost-records"] * 2


def test_begin_marker_is_not_paired_across_a_loss(tmp_path):
    log = [
        format_marker(0, 0, APP, "a"),
        format_marker(1, 0, APP),
        format_marker(2, 0, APP, "a"),
        "CPU:0 [LOST 9 EVENTS]",
    ]
    calls = import_texts(tmp_path, POWER, [*log, format_marker(8, 0, APP)]).table("calls", block="a")
    assert [(row["energy_j"], row["flags"]) for row in calls] == [
        (pytest.approx(1), ""),
        (None, "lost-records"),
    ]


def test_block_is_flagged_when_its_cpu_was_unknown(tmp_path):
    blocks = import_texts(
        tmp_path, POWER, drop_empty_lines(make_ten_call_log(dict.fromkeys((1.9, 2.9))))
    ).blocks()
    assert blocks.column("flags") == ["lost-records"] and any("has a hole" in note for note in blocks.notes)


def test_process_that_ran_only_in_a_gap_has_no_tree_energy(tmp_path):
    power = format_power_csv([1] * 350 + [""] * 250 + [1] * 400, 0.01)
    log = [format_switch(0, 0, IDLE, APP), format_switch(4, 0, APP, OTHER), format_switch(5, 0, OTHER, IDLE)]
    rows = index_by_name(import_texts(tmp_path, power, log).table("tree"))
    assert (rows["app"]["tree_energy_j"], rows["other"]["tree_energy_j"]) == (pytest.approx(3.5), None)


def test_records_after_a_stopped_clock_are_dropped_and_the_rest_aligned(tmp_path):
    """The board sleeps from 8 to 12 s, which its log counts as half a millisecond."""
    edges = [time_s / 1000 for time_s in accumulate(Random(1).choices(range(5, 60), k=200))]
    watts = [0.5 + bisect(edges, time_s / 1000 + 1e-9) % 2 for time_s in range(20_000)]
    log = [
        format_switch(100 + time_s, 0, *[IDLE, APP][:: -1 if index % 2 else 1])
        for index, time_s in enumerate(edges)
    ]
    log += [
        format_event(108 + time_s, 0, IDLE, f"suspend_resume: machine_suspend[3] {edge}")
        for time_s, edge in ((0, "begin"), (0.0005, "end"))
    ]
    blocks = "name,start,end\nbefore,107,107.5\nafter,109,110\n"
    run = import_texts(
        tmp_path,
        format_power_csv(watts, 0.001),
        [*log, format_switch(111, 0, IDLE, APP)],
        blocks,
        align="auto",
    )
    # A sample tells an edge to a millisecond, and a slice lasts 32 of them.
    assert index_by_name(run.processes())["app"]["cpu_power_w"] == pytest.approx(1.5, abs=1 / 32)
    assert run.blocks().column("name") == ["before"] and "left out: 1." in " ".join(run.details.notes)
