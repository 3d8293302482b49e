"""This computer as the target, and the three kinds of marker."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from powermemo_gui import InputError, open_run, run_experiment
from powermemo_gui.core.errors import DeviceError
from tests.support.boards import ScriptedObserver, get_spans_s, record_run
from tests.support.command import csv_rows, powermemo
from tests.support.runs import index_by_name
from tests.vm.guest import build_workload

pytestmark = pytest.mark.usefixtures("local_target")

PYTHON = """
import threading, time, pmemo

outer_durations_s = []

@pmemo.block("thread")
def work():
    start_s = time.monotonic()
    with pmemo.block("nap"):
        time.sleep(0.2)
    outer_durations_s.append(time.monotonic() - start_s)

threads = [threading.Thread(target=work) for _ in range(3)]
[thread.start() for thread in threads]
try:
    with pmemo.block("fails"):
        raise KeyError
except KeyError:
    print("passed on")
"""


@pytest.fixture
def marker_files(tmp_path):
    powermemo("markers", directory := tmp_path / "markers")
    return directory


def test_run_command_records_board_demo_without_meter(privileged, tmp_path):
    rows = csv_rows(
        powermemo("run", "--target", "local", "-o", tmp_path / "run.h5", "--format", "csv").stdout
    )
    assert {"md5sum", "gzip", "pmemo_client"} <= {row["name"] for row in rows}
    assert {row["total_energy_j"] for row in rows} == {row["source"] for row in rows} == {""}
    run = open_run(tmp_path / "run.h5")
    assert [row["calls"] for row in run.blocks()] == [3, 3]
    assert "within" in powermemo("report", run.file.path, "--details").stdout


def test_files_names_and_scripts_upload_unchanged(tmp_path):
    (unusual_file := tmp_path / "it's $(a) file; *.txt").write_bytes(data := os.urandom(3_000_000))
    script = f"#!{sys.executable}\r\nimport os\r\n"
    script += "print(*[(n, os.path.getsize(n)) for n in os.listdir()], os.getcwd())"
    (parent_directory := tmp_path / "a b'c").mkdir()
    target = {"host": "local", "recorder": "none", "folder": str(parent_directory)}
    run = run_experiment(tmp_path / "run.h5", target=target, script=script, files=[unusual_file])
    assert run.file.read_output().startswith(
        f"{(unusual_file.name, len(data))} {parent_directory}/powermemo."
    )
    assert list(parent_directory.iterdir()) == []


@pytest.mark.parametrize(
    ("script", "status", "output"),
    [("echo oh >&2; exit 3", 3, "oh"), ("kill -SEGV $$", 139, ""), ("#!/no/such\n", 127, "cannot run here")],
)
def test_script_failure_reports_exit_status_and_output(tmp_path, script, status, output):
    (tmp_path / "run.sh").write_text(script)
    stderr = powermemo("run", "--target", "local", "--script", tmp_path / "run.sh", status=1).stderr
    assert f"exit status {status}" in stderr and output in stderr


def test_output_is_truncated_at_its_limit(tmp_path):
    run = run_experiment(tmp_path / "run.h5", target="local", script="head -c 80000000 /dev/zero")
    assert 60e6 < len(run.file.read_output_bytes()) <= 64 << 20
    assert run.details.status == "complete" and "output was dropped" in run.details.notes[-1]


def test_concurrent_run_on_one_target_is_rejected(tmp_path):
    def second():
        assert "Another PowerMemo run" in powermemo("run", "--target", "local", status=1).stderr
        return True

    assert (
        record_run(
            tmp_path, "local", "echo started; sleep 60", ScriptedObserver(started=second)
        ).details.status
        == "stopped"
    )


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"target": {"host": "local", "quiet": True}}, InputError, "Set a duration"),
        ({"target": "root@my board"}, InputError, r"\[USER@\]HOST"),
        ({"target": "-oProxyCommand=x"}, InputError, r"\[USER@\]HOST"),
        ({"target": {"host": "local", "recoder": "perf"}}, InputError, "Did you mean 'recorder'"),
        ({"target": {"host": "local", "module": "absent.ko"}}, InputError, r"absent\.ko does not exist"),
        ({"target": {"host": "local", "folder": "/proc"}}, DeviceError, "no writable directory"),
        ({"target": "local", "fast": True}, InputError, "Only the virtual bench"),
    ],
)
def test_invalid_settings_raise_and_leave_no_file(tmp_path, changes, error, message):
    with pytest.raises(error, match=message):
        run_experiment(tmp_path / "run.h5", **changes)
    assert not (tmp_path / "run.h5").exists()


def test_python_markers_nest_in_each_thread(privileged, tmp_path):
    epilogue = "[thread.join() for thread in threads]\nprint(sum(outer_durations_s))"
    run = record_run(tmp_path, "local", f"#!{sys.executable}{PYTHON}{epilogue}")
    blocks = index_by_name(run.blocks())
    message, outer_duration_s = run.file.read_output().splitlines()
    assert message == "passed on"
    assert {name: row["calls"] for name, row in blocks.items()} == {"thread": 3, "nap": 3, "fails": 1}
    assert 0.599 < blocks["nap"]["wall_time_s"] < float(outer_duration_s) + 0.001
    assert blocks["nap"]["cpu_time_s"] < 0.05

    # These flags depend on the computer's other processes: whether they ran beside the blocks, and whether
    # the kernel reported all their context switches.
    allowed_flags = {"unresolved", "ambiguous"}
    if index_by_name(run.processes())["[unattributed]"]["total_energy_j"]:
        allowed_flags.add("lost-records")
    assert {flag for row in blocks.values() for flag in row["flags"].split()} <= allowed_flags
    assert not len(get_spans_s(run, "MARKS_LOST"))


@pytest.mark.parametrize("language", ["c", "python"])
def test_markers_drop_and_report_loss_when_daemon_is_stopped(tmp_path, language):
    flood = f"{build_workload(tmp_path)} marks 50000"
    if language == "python":
        flood = f"{sys.executable} -c 'import pmemo; [pmemo.block(\"brief\")(int)() for _ in range(9000)]'"
    run = record_run(
        tmp_path, {"host": "local", "recorder": "none"}, f"kill -STOP $PPID; {flood}; kill -CONT $PPID"
    )
    assert run.details.status == "complete"
    assert index_by_name(run.blocks())["brief"]["calls"] == (8192 if language == "c" else 4096)
    assert any("calls are missing" in note for note in run.blocks().notes)


def test_long_running_program_emits_markers_in_consecutive_runs(tmp_path, timing_tolerance):
    (source := tmp_path / "service.cpp").write_text(
        '#include <cstdio>\n#include "pmemo.h"\nint main() { for (;;) { PMEMO_BLOCK("tick"); usleep(9999);} }'
    )
    header = Path(__file__).parents[2] / "target_daemon/markers"
    subprocess.run(
        ["g++", "-Wall", "-Wextra", "-Werror", "-I", header, "-o", tmp_path / "service", source], check=True
    )
    with subprocess.Popen([tmp_path / "service"]) as service:
        try:
            for _ in range(2):
                run = record_run(tmp_path, {"host": "local", "recorder": "none"}, "", duration_s=0.5)
                with timing_tolerance():
                    assert index_by_name(run.blocks())["tick"]["calls"] > 20
        finally:
            service.kill()


@pytest.mark.parametrize("options", [["-std=c99", "-pedantic"], ["-DPMEMO_DISABLE"], ["-x", "c++"]])
def test_markers_have_no_effect_outside_a_run(marker_files, tmp_path, options):
    (first := tmp_path / "first.c").write_text('#include "pmemo.h"\nvoid other(void) { PMEMO_BLOCK("a"); }\n')
    (second := tmp_path / "second.c").write_text(
        '#include "pmemo.h"\n#include <errno.h>\n#include <stddef.h>\nvoid other(void);\n'
        "int main(void) { errno = 42; other(); pmemo_begin(NULL); pmemo_end(); return errno; }\n"
    )
    build = [
        "gcc",
        "-Wall",
        "-Wextra",
        "-Werror",
        *options,
        "-I",
        marker_files,
        "-o",
        tmp_path / "a",
        first,
        second,
    ]
    subprocess.run(build, check=True)
    assert subprocess.run([tmp_path / "a"]).returncode == 42
    assert subprocess.check_output([sys.executable, "-c", PYTHON], cwd=marker_files) == b"passed on\n"
    assert subprocess.check_output([marker_files / "pmemo-mark", "begin", "a"]) == b""
