"""Call stacks in a QEMU guest. A meter that reads 1 W makes a joule a second."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from powermemo_gui.analysis.profiles.stack_quality import mark_truncated_stacks
from tests.support.boards import record_run
from tests.vm.guest import ON_ONE_KERNEL

SOURCE = Path(__file__).with_name("shape.c")
RUN_COMMAND = "LD_LIBRARY_PATH=. ./shape"


def build_program(directory, *flags):
    directory.mkdir()
    gcc = ["gcc", SOURCE, "-O0", "-pthread", "-Wl,--build-id", *flags]
    subprocess.run([*gcc, "-DLIBRARY", "-shared", "-fPIC", "-o", directory / "libshape.so"], check=True)
    subprocess.run(
        [*gcc, "-pie", "-fPIE", f"-L{directory}", "-lshape", "-o", directory / "shape"], check=True
    )
    return [directory / "shape", directory / "libshape.so"]


def sum_path_weight(tree, *path):
    """Return the total weight of the nodes whose call path ends with `path`."""
    last_nodes = [node for node in range(len(tree)) if tree.frames[tree.frame[node]].name == path[-1]]
    return sum(
        tree.total[n] for n in last_nodes if tuple(frame.name for frame in tree.path(n)[-len(path) :]) == path
    )


@pytest.fixture
def guest_with_cleanup(guest):
    """The guest. The JIT symbol maps that the program writes are removed afterwards."""
    yield guest
    guest.run_ssh("rm -f /tmp/perf-*.map")


@pytest.mark.parametrize("recorder", ["module", "perf"])
def test_call_tree_matches_known_program_structure(guest_with_cleanup, tmp_path, recorder, timing_tolerance):
    settings = guest_with_cleanup.settings(recorder, stacks_hz=499)
    files = build_program(tmp_path / "built")
    run = record_run(
        tmp_path,
        settings,
        f"{RUN_COMMAND}; dd if=/dev/zero of=/dev/null count=30000",
        files=files,
        metered=False,
    )
    tree = run.call_tree()
    for path, seconds in {
        ("main", "heavy", "spin"): 0.4,
        ("main", "heavy", "light", "spin"): 0.2,
        ("main", "light", "spin"): 0.2,
        ("main", "in_library", "spin"): 0.3,
        ("main", "codec::Frame::decode(int)", "spin"): 0.2,
        ("main", "generated", "JS:*hot loop.js:1"): 0.2,
        ("main", "forked"): 0.2,
        ("worker", "spin"): 0.3,
    }.items():
        with timing_tolerance():
            assert sum_path_weight(tree, *path) == pytest.approx(seconds, rel=0.25), path
    kinds = {frame.name: frame.kind for frame in tree.frames}
    assert [kinds[name] for name in ("heavy", "in_library", "vfs_read")] == ["program", "library", "kernel"]
    # Debian's C library has no frame pointers, so a few stacks do stop short.
    process_tree = run.call_tree(process="shape")
    assert process_tree.unit == "s"
    assert process_tree.self_weight @ mark_truncated_stacks(process_tree) < 0.4 * process_tree.total[0]


@ON_ONE_KERNEL
def test_function_energy_sums_to_thread_energy(guest_with_cleanup, tmp_path):
    run = record_run(
        tmp_path,
        guest_with_cleanup.settings("module", stacks_hz=499),
        RUN_COMMAND,
        files=build_program(tmp_path / "built"),
    )
    for range_s in ((), np.interp([0.3, 0.6], [0, 1], run.span_s)):
        tree = run.call_tree(*range_s, group="threads")
        for row in run.threads(*range_s):
            if row["tid"]:
                assert sum_path_weight(tree, f"{row['name']} ({row['tid']})") == pytest.approx(
                    row["cpu_energy_j"] or 0, abs=1e-9
                )


@ON_ONE_KERNEL
def test_sysroot_symbolizes_stripped_binary_only_if_build_matches(guest_with_cleanup, tmp_path):
    unstripped = build_program(tmp_path / "sysroot")
    stripped = tmp_path / "stripped"
    shutil.copytree(tmp_path / "sysroot", stripped)
    files = [stripped / path.name for path in unstripped]
    subprocess.run(["strip", *files], check=True)
    build_program(tmp_path / "other", "-O1")
    for sysroot, is_symbolized in (("sysroot", True), ("other", False)):
        settings = guest_with_cleanup.settings("module", stacks_hz=199, sysroot=tmp_path / sysroot)
        tree = record_run(tmp_path, settings, RUN_COMMAND, files=files).call_tree(process="shape")
        assert (
            (sum_path_weight(tree, "main", "heavy") > 0)
            == is_symbolized
            == (sum_path_weight(tree, "[shape]") < 0.2 * tree.total[0])
        )
        assert sum_path_weight(tree, "in_library") > 0  # a library's exported functions keep their names
    assert any("no symbols" in note for note in tree.notes)


@ON_ONE_KERNEL
def test_missing_frame_pointers_and_replaced_file_are_reported(guest_with_cleanup, tmp_path):
    files = build_program(tmp_path / "built", "-O1", "-fomit-frame-pointer")
    script = f"{RUN_COMMAND}; rm libshape.so; cp shape libshape.so"
    tree = record_run(
        tmp_path, guest_with_cleanup.settings("module", stacks_hz=199), script, files=files
    ).call_tree(process="shape")
    assert any("-fno-omit-frame-pointer" in note for note in tree.notes)
    assert any("libshape.so have no names" in note for note in tree.notes)
    assert sum_path_weight(tree, "[libshape.so]") > 0


def test_service_is_sampled_without_timer_interrupts_when_idle(guest, tmp_path, timing_tolerance):
    print_ticks = "awk '/LOC:/ { print $2 + $3 }' /proc/interrupts"
    service = "read go < /tmp/go; i=0; while [ $i -lt 9000 ]; do i=$((i+1)); done; echo > /tmp/go"
    guest.run_ssh(f"mkfifo /tmp/go; ({service}) > /dev/null 2>&1 < /dev/null &")
    script = f"echo > /tmp/go; read done < /tmp/go; rm /tmp/go; {print_ticks}; sleep 2; {print_ticks}"
    run = record_run(tmp_path, guest.settings("module", stacks_hz=997), script)
    before, after = map(int, run.file.read_output().split())
    with timing_tolerance():
        assert after - before < 1500  # a timer on each CPU would give 4,000
    tree = run.call_tree(process="sh")
    assert sum_path_weight(tree, "[busybox]") > 0
    with timing_tolerance():
        assert sum_path_weight(tree, "[no samples]") < 0.2 * tree.total[0]
