"""Each package as its user gets it, outside the checkout. Slow, so only `make test-packages` runs this."""

import os
import shutil
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from powermemo_gui import __version__, open_run
from powermemo_gui.target.deploy.compiler import ARCHITECTURES
from tests.support.command import csv_rows
from tests.support.runs import index_by_name
from tests.vm.debian import KERNELS, fetch_kernel, run_command
from tests.vm.guest import boot_guest

ROOT = Path(__file__).parents[2]
WHEEL = ROOT / "dist" / f"powermemo-{__version__}-py3-none-any.whl"

pytestmark = pytest.mark.timeout(1200)


@dataclass
class Installation:
    """Runs an installed command. Only a git installation sees a compiler on its PATH.

    numba's cache is somewhere under `jit_cache_root`.
    """

    kind: str
    command: tuple
    jit_cache_root: Path

    def __call__(self, *arguments, cwd):
        path = os.environ["PATH"] if self.kind == "git" else str(cwd)
        return run_command(*self.command, *arguments, cwd=cwd, env=os.environ | {"PATH": path})


@pytest.fixture(scope="module", params=["wheel", "git", "bundle"])
def installed(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param) / "with a space"
    if request.param == "bundle":
        shutil.unpack_archive(next(ROOT.glob(f"dist/powermemo-{__version__}-linux-*.tar.gz")), directory)
        yield Installation("bundle", (directory / "powermemo/powermemo",), tmp_path_factory.getbasetemp())
    else:
        run_command(sys.executable, "-m", "venv", directory)
        source = WHEEL if request.param == "wheel" else f"git+{ROOT.as_uri()}"
        run_command(directory / "bin/python", "-m", "pip", "install", "--no-compile", source, cwd=directory)
        yield Installation(request.param, (directory / "bin/powermemo",), directory)
    shutil.rmtree(directory)


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    with boot_guest(fetch_kernel(KERNELS[0]), tmp_path_factory.mktemp("guest")) as guest:
        yield guest


def build_target_options(board):
    return "--target", board.settings()["host"], "-i", board.key, "--host-key", board.fingerprint


def test_wheel_contains_every_source_and_program():
    directories = "powermemo_gui", "resources", "kernel_module", "target_daemon"
    tracked = run_command("git", "ls-files", *directories, cwd=ROOT).splitlines()
    with zipfile.ZipFile(WHEEL) as wheel:
        packed = {name.removeprefix("powermemo_gui/") for name in wheel.namelist()}
    assert {name.removeprefix("powermemo_gui/") for name in tracked} - packed == set()
    programs = {Path(name).name.rpartition("-")[0] for name in packed if "/prebuilt/" in name}
    assert programs >= {prefix + name for name in ARCHITECTURES for prefix in ("", "pmemo_bench-")}


def test_window_opens(installed, tmp_path):
    assert "opened" in run_command("sh", ROOT / "packaging/opens-window.sh", *installed.command, cwd=tmp_path)


def test_demo_matches_checkout_and_exports_every_format(installed, demo_path, tmp_path):
    rows = csv_rows(installed("run", "--fast", "-o", "demo.h5", "--format", "csv", cwd=tmp_path))
    with open_run(demo_path) as run:
        expected = {row["name"]: row["cpu_energy_j"] for row in run.processes()}
    assert {row["name"]: float(row["cpu_energy_j"]) for row in rows} == pytest.approx(expected, rel=1e-4)
    magic_prefixes = {"html": b"<!", "xlsx": b"PK", "png": b"\x89PNG", "svg": b"<", "pftrace": b"\n"}
    for suffix, magic_prefix in magic_prefixes.items():
        installed("report", "demo.h5", "-o", f"report.{suffix}", cwd=tmp_path)
        assert (tmp_path / f"report.{suffix}").read_bytes().startswith(magic_prefix)


def test_large_import_uses_jit_functions(installed, tmp_path):
    (tmp_path / "power.csv").write_text(
        "time_s,power_w\n" + "".join(f"{row / 1e5:.5f},{1 + 2 * (row % 2)}\n" for row in range(1_000_000))
    )
    installed("import", "--power", "power.csv", "-o", "run.h5", cwd=tmp_path)
    (rail,) = csv_rows(installed("report", "run.h5", "--table", "rails", "--format", "csv", cwd=tmp_path))
    assert float(rail["energy_j"]) == pytest.approx(20, rel=1e-4)  # 2 W for 10 s
    assert list(installed.jit_cache_root.rglob("*.nbi"))


def test_package_deploys_daemon_to_guest(installed, board, tmp_path):
    for daemon_path in Path(os.environ["XDG_CACHE_HOME"], "powermemo/daemons").iterdir():
        daemon_path.unlink()
    (tmp_path / "run.sh").write_text("workload marks 3; command -v pmemo_bench\n")
    installed("run", *build_target_options(board), "--script", "run.sh", "-o", "run.h5", cwd=tmp_path)
    with open_run(tmp_path / "run.h5") as run:
        assert (run.details.status, run.file.boots[0].recorder) == ("complete", "perf")
        assert index_by_name(run.blocks())["brief"]["calls"] == 3


def test_hook_inherits_user_library_path(installed, board, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/opt/mine")
    (tmp_path / "bench.toml").write_text("[hooks]\nrestore = 'echo $LD_LIBRARY_PATH > seen'\n")
    installed(
        "run",
        *build_target_options(board),
        "--bench",
        "bench.toml",
        "--duration",
        "1",
        "-o",
        "run.h5",
        cwd=tmp_path,
    )
    assert (tmp_path / "seen").read_text() == "/opt/mine\n"


@pytest.mark.parametrize("installed", ["bundle"], indirect=True)
def test_desktop_entry_is_valid(installed, tmp_path):
    directory = installed.command[0].parent
    run_command(directory / "add-to-menu.sh", env=os.environ | {"XDG_DATA_HOME": str(tmp_path)})
    entry = tmp_path / "applications/powermemo.desktop"
    assert run_command("desktop-file-validate", entry) == ""
    assert f'Exec="{installed.command[0]}" ' in entry.read_text()
    assert (directory / "powermemo.svg").is_file()
