"""Traces that perf and trace-cmd record in a QEMU guest, against the kernel's schedstat."""

import subprocess
from pathlib import Path

import pytest

from powermemo_gui import InputError, import_run
from tests.vm.debian import KERNELS, fetch_kernel
from tests.vm.guest import boot_guest

WORKLOAD = "sh -c 'workload tick 100 >&-; workload count'"


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    programs = [Path("/usr/bin", name) for name in ("perf", "trace-cmd")]
    if not all(program.exists() for program in programs):
        pytest.skip("it needs Debian's linux-perf and trace-cmd")
    with boot_guest(fetch_kernel(KERNELS[-1]), tmp_path_factory.mktemp("tracers"), programs) as guest:
        guest.run_ssh("mount -t tracefs none /sys/kernel/tracing")
        yield guest


def save_command_output(guest, command, path):
    path.write_bytes(subprocess.run(guest.build_ssh_command(command), capture_output=True, check=True).stdout)
    return path


def assert_matches_schedstat(path, output, timing_tolerance):
    schedstat_line = next(line for line in output.splitlines() if "|" in line)
    pid, cpu_ns, _, switch_count = map(int, schedstat_line.split("|")[1].split())
    run = import_run(path.with_suffix(".h5"), activity=path, overwrite=True)
    row = next(row for row in run.threads() if row["tid"] == pid)
    assert row["name"] == "spinner"
    with timing_tolerance():
        assert row["cpu_time_s"] == pytest.approx(cpu_ns / 1e9, rel=0.1, abs=0.02)
    assert switch_count <= len(run.table("slices", thread=pid)) <= switch_count + 5


@pytest.mark.parametrize("options", ["", "--ns --show-lost-events", "-F comm,pid,tid,cpu,time,event,trace"])
def test_perf_script_import_matches_schedstat(guest, tmp_path, options, timing_tolerance):
    output = guest.run_ssh(f"cd /tmp; perf record -q -a -B -N -e sched:sched_switch -o p.data {WORKLOAD}")
    assert_matches_schedstat(
        save_command_output(guest, f"perf script -i /tmp/p.data {options}", tmp_path / "perf.txt"),
        output,
        timing_tolerance,
    )
    with pytest.raises(InputError, match="perf script"):
        import_run(
            tmp_path / "raw.h5",
            activity=save_command_output(guest, "cat /tmp/p.data", tmp_path / "perf.data"),
        )


def test_trace_dat_import_matches_schedstat(guest, tmp_path, monkeypatch, timing_tolerance):
    output = guest.run_ssh(f"cd /tmp; trace-cmd record -e sched_switch -o t.dat {WORKLOAD} 2>&-")
    path = save_command_output(guest, "cat /tmp/t.dat", tmp_path / "-t.dat")
    assert_matches_schedstat(path, output, timing_tolerance)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match=r"trace-cmd cannot read|no trace events"):
        import_run(tmp_path / "cut.h5", activity=path)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="only by trace-cmd"):
        import_run(tmp_path / "cut.h5", activity=path)
