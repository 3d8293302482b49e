"""pmemo_bench: here, and for every architecture under qemu-user."""

import os
import subprocess
import sys
from bisect import bisect
from collections import Counter

import pytest

from powermemo_gui.core.files import get_resource_path
from powermemo_gui.target.deploy.compiler import ARCHITECTURES, HARD_FLOAT
from tests.support.architectures import ON_EACH_ARCHITECTURE
from tests.support.boards import record_run
from tests.support.command import csv_rows
from tests.support.runs import index_by_name

SOURCE = get_resource_path("workloads/pmemo_bench.c", "target_daemon")
EMULATORS = {"x86": "i386", "armv7": "arm", "armv6": "arm"}
KERNELS = {
    "integer-chain": "integer_chain",
    "integer-wide": "integer_wide",
    "float-chain": "float_chain",
    "float-wide": "float_wide",
    "read-memory": "load",
    "write-memory": "store",
    "stall-memory": "chase",
    "stall-divide": "divide",
    "stall-branch": "branch",
}


def capture_output(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("bench") / "pmemo_bench"
    capture_output("gcc", "-O3", "-Wall", "-Wextra", "-Werror", "-static", "-o", path, SOURCE)
    return path


def assert_kernels_loop(compiler, optimise, emulator, directory):
    """QEMU logs each basic block that a kernel executes. A loop that was folded away leaves few.

    It is linked as the daemon is, so that zig builds each C library once. That strips it, so it is made to
    say where its kernels are.
    """
    printers = "".join(f'printf("%lu\\n", (word){function});' for function in KERNELS.values())
    (source := directory / "probe.c").write_text(
        f'#include "{SOURCE}"\n'
        f"__attribute__((constructor)) void print_addresses(void) "
        f'{{ if (getenv("PRINT_ADDRESSES")) {{ {printers} exit(0); }} }}\n'
    )
    program = directory / "program"
    log = directory / "log"
    qemu = [f"qemu-{emulator}-static"]
    if emulator == "ppc":
        qemu += ["-cpu", "e500mc"]
    capture_output(*compiler, optimise, "-Wall", "-Werror", "-c", "-o", directory / "probe.o", source)
    capture_output(*compiler, "-Os", "-static", "-s", "-o", program, directory / "probe.o")
    names = dict(
        zip(map(int, capture_output(*qemu, "-E", "PRINT_ADDRESSES=1", program).split()), KERNELS, strict=True)
    )
    starts = sorted(names)
    trace_options = (
        "-d",
        "exec,nochain",
        "-dfilter",
        ",".join(f"{start:#x}+0x400" for start in starts),
        "-D",
        log,
    )
    options = "--cores", 1, "--seconds", 0.001, "--megabytes", 1
    rows = csv_rows(capture_output(*qemu, *trace_options, program, *options, *KERNELS))
    blocks = Counter()
    with log.open() as lines:
        for line, count in Counter(lines).items():
            if line.startswith("Trace"):
                blocks[names[starts[bisect(starts, int(line.split("/")[1], 16)) - 1]]] += count
    log.unlink()
    assert [row["name"] for row in rows] == list(KERNELS)
    for row in rows:  # a compiler may unroll a loop, and a block then makes several rounds
        assert blocks[row["name"]] >= int(row["rounds"]) / 64 > 0, row


@pytest.mark.timeout(900)
@ON_EACH_ARCHITECTURE
def test_benchmark_loops_execute_on_each_architecture(name, tmp_path):
    zig = sys.executable, "-m", "ziglang", "cc", *HARD_FLOAT.get(name, ARCHITECTURES[name].zig).split()
    assert_kernels_loop(zig, "-O2", EMULATORS.get(name, name), tmp_path)


def test_gcc_does_not_eliminate_benchmark_loops(tmp_path):
    assert_kernels_loop(["gcc"], "-O3", os.uname().machine, tmp_path)


def test_streams_report_their_bytes(program):
    rows = csv_rows(capture_output(program, "stream", "--cores", 1, "--megabytes", 2, "--passes", 3))
    moved = [(int(row["bytes_read"]) / 2**20, int(row["bytes_written"]) / 2**20) for row in rows]
    assert moved == [(6, 0), (0, 6), (3, 3)]


@pytest.mark.usefixtures("local_target")
def test_each_benchmark_is_a_block_on_each_core(program, tmp_path):
    cores = min(len(os.sched_getaffinity(0)), 2)
    script = f"{program} --cores {cores} --seconds 0.02 --megabytes 1"
    run = record_run(tmp_path, {"host": "local", "recorder": "none"}, script)
    names = [name for name in capture_output(program, "--list").split() if not name.startswith("stream")]
    assert set(index_by_name(run.blocks())) == set(names)
    assert sum(run.blocks().column("calls")) == cores * len(names)


@pytest.mark.parametrize("arguments", ["floot", "--cores 0", "--cores 9999", "--seconds", "--megabytes 1.5"])
def test_invalid_options_exit_with_status_2(program, arguments):
    result = subprocess.run([program, *arguments.split()], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert arguments.split()[0] in result.stderr
