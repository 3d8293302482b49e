"""The first release's manual examples, which users' programs resemble and which must keep working.

The files in released_examples/ are verbatim copies from docs/ at commit abf14b3. Never edit them. Their
extension `.txt` keeps formatters and refactoring tools away.
"""

import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

from powermemo_gui import open_run
from tests.fakes.wires import FakeInstrument
from tests.support.benches import write_bench
from tests.support.campaigns import write_low_rate_bench
from tests.support.command import csv_rows, powermemo, run_in_subprocess
from tests.support.lab import TestLab, build_script_archive

EXAMPLES_DIRECTORY = Path(__file__).with_name("released_examples")


class FakeWattmeter(FakeInstrument):
    def reply(self, line):
        return b"2.5\n"


def read_example(name):
    return (EXAMPLES_DIRECTORY / f"{name}.txt").read_text(encoding="utf-8")


def copy_example(name):
    Path(name).write_text(read_example(name), encoding="utf-8")


def run_examples(*names):
    """Execute the examples in one namespace, and return it."""
    namespace = {}
    for name in names:
        exec(read_example(name), namespace)
    return namespace


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_python_api_example(capsys):
    namespace = run_examples("python_api.py")
    assert "simulated" in capsys.readouterr().out
    assert "energy_j" in namespace["frame"].columns
    assert Path("demo.xlsx").is_file()


def test_profile_example(capsys):
    copy_example("old.folded")
    copy_example("new.folded")
    run_examples("profiles.py")
    assert capsys.readouterr().out.startswith("png_write")


def test_run_file_examples(demo_path):
    shutil.copy(demo_path, "run.h5")
    namespace = run_examples("run_file.py", "run_file_segments.py")
    with open_run(demo_path) as run, namespace["run"] as hdf:
        assert namespace["energy_j"] == pytest.approx(run.rails(0).column("energy_j")[0], rel=1e-12)
        assert np.array_equal(namespace["codes"], hdf["streams/0/channel0"][()])


def test_driver_example(tmp_path, monkeypatch, serve):
    copy_example("acme.py")
    ((group, entry_points),) = tomllib.loads(read_example("entry_points.toml"))["project"][
        "entry-points"
    ].items()
    distribution = tmp_path / "acme-1.dist-info"
    distribution.mkdir()
    (distribution / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (distribution / "entry_points.txt").write_text(f"[{group}]\nacme = {entry_points['acme']}\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    port = serve(FakeWattmeter(), pty=True).address
    bench_path = write_bench(tmp_path, {"meters": {"wall": {"driver": "acme", "port": port}}})
    (row,) = csv_rows(
        run_in_subprocess("run", "--bench", bench_path, "--duration", 1, "--format", "csv").stdout
    )
    assert row["source"] == "measured"
    assert float(row["mean_power_w"]) == pytest.approx(2.5)


@pytest.mark.slow
def test_comparison_example(tmp_path, capsys):
    copy_example("encoder.toml")
    powermemo("run", "encoder.toml", "--bench", write_low_rate_bench(tmp_path), "--fast", "-o", "encoder")
    run_examples("comparing.py")
    assert ": lower." in capsys.readouterr().out


@pytest.mark.slow
def test_lab_example(tmp_path, monkeypatch, capsys):
    Path("job.tar.gz").write_bytes(build_script_archive("sleep 0.1"))
    with TestLab(tmp_path, virtual=True) as lab:
        monkeypatch.setenv("POWERMEMO_LAB_URL", lab.url)
        monkeypatch.setenv("POWERMEMO_LAB_TOKEN", lab.admin_token)
        run_examples("lab.py")
        assert capsys.readouterr().out.startswith("complete Mean of 2 runs")
    assert len(list(tmp_path.glob("results/*.h5"))) == 2
