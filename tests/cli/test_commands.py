import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from powermemo_gui import open_run
from powermemo_gui.analysis.tables.registry import load_definitions
from tests.support.command import POWERMEMO, csv_rows, powermemo
from tests.support.runs import assert_energy_conserved, import_design_example

ROOT = Path(__file__).parents[2]
REQUIRED_COLUMNS = {
    "processes": "pid name cpu_time_s cpu_energy_j cpu_power_w above_idle_j wifi_energy_j wifi_tail_j "
    "tx_bytes rx_bytes total_energy_j coverage method flags source",
    "threads": "pid tid name cpu_time_s total_energy_j source",
    "blocks": "name pid calls wall_time_s cpu_time_s energy_j self_energy_j source",
    "rails": "rail role parent duration_s coverage energy_j charge_c mean_current_a "
    "mean_power_w peak_power_w source",
}


@pytest.mark.parametrize("table", REQUIRED_COLUMNS)
def test_report_has_required_columns_and_matches_api(demo_path, table):
    result = powermemo("report", demo_path, "--table", table, "--from", 1, "--to", 4.5, "--format", "json")
    assert json.loads(result.stdout) == list(open_run(demo_path).table(table, 1, 4.5))
    assert set(REQUIRED_COLUMNS[table].split()) <= set(json.loads(result.stdout)[0])


def test_run_prints_the_table_and_lists_the_run(tmp_path):
    result = powermemo("run", "--fast", "--duration", 2)
    assert "(simulated)" in result.stdout and "camera" in result.stdout
    assert "starting the camera pipeline" in result.stderr
    (listed,) = csv_rows(powermemo("runs", "--format", "csv").stdout)
    assert float(listed["energy_j"]) == pytest.approx(open_run(listed["file"]).rails().total_j)


def test_import_prints_the_worked_example(tmp_path):
    import_design_example(tmp_path)
    files = "--power", "power.txt", "--activity", "activity.txt"
    result = powermemo(
        "import", *files, "--align", "same-clock", "-o", "x.h5", "--format", "csv", cwd=tmp_path
    )
    assert [row["total_energy_j"] for row in csv_rows(result.stdout)] == ["6.75", "1.25", "1.5", "0.5"]


def test_failed_script_exits_1(tmp_path):
    (tmp_path / "run.sh").write_bytes(b"sleep 0.2\r\nexit 4\r\n")
    assert "exit status 4" in powermemo("run", "--fast", "--script", tmp_path / "run.sh", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("report absent.h5", "No such file"),
        ("report DEMO --table nope", "Choose from: processes"),
        ("report DEMO -o table.pdf", "End it in .csv"),
        ("run --fast -o DEMO", "already exists"),
        ("run --duration -3", "cannot be -3"),
        ("import", "nothing to import"),
        ("reprot", "No such command"),
    ],
)
def test_bad_input_exits_2_with_one_message(demo_path, tmp_path, arguments, message):
    result = powermemo(*arguments.replace("DEMO", str(demo_path)).split(), status=2, cwd=tmp_path)
    assert message in result.stderr and not result.stdout


@pytest.mark.parametrize(
    ("signal_number", "status"), [(signal.SIGINT, "stopped"), (signal.SIGKILL, "interrupted")]
)
def test_signal_preserves_recorded_data(tmp_path, signal_number, status):
    (tmp_path / "run.sh").write_text("camera &\nsleep 1\necho now\nwait\n")
    command = [*POWERMEMO, "run", "--script", "run.sh", "-o", "run.h5"]
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        assert "now\n" in iter(process.stderr.readline, "")
        process.send_signal(signal_number)
        process.communicate()
    run = open_run(tmp_path / "run.h5")
    assert run.details.status == status
    assert run.span_s[1] > 0.9 and run.processes().column("name")[0] == "camera"
    assert_energy_conserved(run)


def test_file_size_limit_ends_run_with_readable_file(tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5_000_000, 5_000_000))

    result = powermemo("run", "--fast", "-o", tmp_path / "run.h5", status=1, preexec_fn=limit_file_size)
    assert "File too large" in result.stderr
    assert open_run(tmp_path / "run.h5").span_s[1] > 3


def test_help_loads_no_heavy_library():
    result = powermemo("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "report" in result.stdout
    assert not {"numpy", "PySide6", "pydantic"} & {line.split()[-1] for line in result.stderr.splitlines()}


def test_report_help_lists_every_registered_table():
    listed_names = set(re.findall(r"\w+", powermemo("report", "--help").stdout))
    assert {table.name for table in load_definitions()} <= listed_names


@pytest.mark.slow
def test_installed_package_runs_outside_checkout(tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "dist", "*.egg-info")
    )
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    subprocess.run([*pip, "--target", tmp_path / "site", source], check=True, capture_output=True)
    shutil.rmtree(source)
    # Without `site`, the checkout's own editable install cannot stand in for a missing file.
    libraries = os.pathsep.join(
        [str(tmp_path / "site"), *(path for path in sys.path if "site-packages" in path)]
    )
    command = [sys.executable, "-S", tmp_path / "site/bin/powermemo", "run", "--fast", "--duration", "1"]
    output = subprocess.check_output(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": libraries}, text=True
    )
    assert "camera" in output
    assert (tmp_path / "site/powermemo_gui/resources/icons/powermemo.svg").is_file()
