"""Redundant work in one of two programs, profiled in a QEMU guest by the daemon and by perf."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from powermemo_gui.analysis.profiles.diff import compute_difference
from powermemo_gui.analysis.profiles.reshaping import filter_processes
from powermemo_gui.analysis.profiles.tables import build_bottom_up_table
from powermemo_gui.core.calltree import Frame
from powermemo_gui.importers.sniffing import detect_file_kind
from powermemo_gui.importers.stacks.perf_script import read_perf_stacks
from powermemo_gui.importers.stacks.profiles import read_profile
from tests.support.command import csv_rows, powermemo
from tests.vm.photo_programs import PHOTOS, PROGRAM_NAMES, boot_photo_guest, record_photo_programs

COMMON_FUNCTIONS = {"media_compress", "media_decode", "media_blur", "media_checksum"}


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    with boot_photo_guest(tmp_path_factory.mktemp("photos"), [Path("/usr/bin/perf")]) as guest:
        yield guest


def save_perf_script(guest, path, options=""):
    path.write_text(guest.run_ssh(f"perf script -i /tmp/p.data {options}"))
    return path


def assert_redundant_work_ranks_first(path_a, path_b):
    rows = csv_rows(
        powermemo(
            "diff", path_a, path_b, *(f"--process={name}" for name in PROGRAM_NAMES), "--format=csv"
        ).stdout
    )
    top_row = rows[0]
    assert (top_row["task"], top_row["found"]) == ("media_compress", "both")
    assert float(top_row["b"]) > 2 * float(top_row["a"])
    assert top_row["path_a"].endswith("main;save_thumbnail;media_compress")
    assert top_row["path_b"].endswith(
        "handle_picture;media_transaction;on_commit;encode_preview;media_compress"
    )
    common_rows = [row for row in rows if row["task"] in COMMON_FUNCTIONS and row["found"] == "both"]
    assert {row["task"] for row in common_rows} == COMMON_FUNCTIONS
    for side in "ab":
        assert sum(float(row[side]) for row in common_rows) > 0.8 * sum(float(row[side]) for row in rows)

    # Exact matching misses it, even where the processes have one name, and even after collapsing.
    trees = [
        replace(
            tree,
            frames=tuple(
                Frame("photos", kind="heading") if frame.name in PROGRAM_NAMES else frame
                for frame in tree.frames
            ),
        )
        for tree in filter_processes([read_profile(path_a), read_profile(path_b)], PROGRAM_NAMES)
    ]
    for collapsing, matched in ((True, COMMON_FUNCTIONS - {"media_compress"}), (False, set())):
        exact = compute_difference(*trees, 0, collapsing=collapsing)
        assert COMMON_FUNCTIONS & set(exact.table(found="both").column("task")) == matched
    assert max(exact.matched_share) < 0.2
    return top_row


def test_redundant_work_ranks_first_in_run_diff(guest, tmp_path):
    top_row = assert_redundant_work_ranks_first(*record_photo_programs(guest, tmp_path))
    assert (top_row["unit"], top_row["source"]) == ("J", "simulated")


def test_redundant_work_ranks_first_in_perf_script_diff(guest, tmp_path):
    for name in PROGRAM_NAMES:
        guest.run_ssh(f"perf record -q -B -N -g -e cpu-clock -F 499 -o /tmp/p.data {name} {PHOTOS}")
        save_perf_script(guest, tmp_path / name)
    top_row = assert_redundant_work_ranks_first(*(tmp_path / name for name in PROGRAM_NAMES))
    assert (top_row["unit"], top_row["source"]) == ("s", "")


@pytest.mark.parametrize(
    ("record_options", "script_options"),
    [
        (
            "-g -e cpu-clock/freq=499/ -e page-faults/period=1/",
            ["--header --ns --show-task-events --show-mmap-events -F +pid"],
        ),
        ("-g -e cpu-clock:u -F 499", ["-F comm,tid,ip,sym", "-F comm,tid,event,period,ip,sym,symoff,dso"]),
        ("-e task-clock -F 499", [""]),
    ],
)
def test_imported_sample_counts_match_perf_report(guest, tmp_path, record_options, script_options):
    guest.run_ssh(f"perf record -q -B -N {record_options} -o /tmp/p.data album 60")
    report = guest.run_ssh("perf report -i /tmp/p.data --stdio --no-children -g none -n --sort sym")
    clock_section = next(part for part in report.split("# Samples:") if re.match(r".*-clock", part))
    counts = {name: int(count) for count, name in re.findall(r"% +(\d+) +\[.\] (\S+)", clock_section)}
    for options in script_options:
        path = save_perf_script(guest, tmp_path / "perf.txt", options)
        stacks = read_perf_stacks(path)
        assert detect_file_kind(path) == "stacks"
        assert len(stacks.leaf) == sum(counts.values())
        assert "album" in stacks.comms
        assert not any("left out" in note for note in stacks.tree.notes)
        self_counts = {
            row["name"]: row["self"] for row in build_bottom_up_table(read_profile(path, unit="samples"))
        }
        for name in ("smooth", "inverse_transform"):
            assert self_counts[name] == counts[name]
