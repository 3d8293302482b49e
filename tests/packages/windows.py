"""The wheel and the bundle for Windows, under Wine. Slow, so only `make test-wine` runs this."""

import shutil
import subprocess

import pytest

from tests.packages import installed as checks
from tests.packages.installed import ROOT, Installation
from tests.vm.debian import run_command

WINE = ROOT / "build/wine"
RECORDING_TEST_ARGUMENTS = [
    *("tests/experiment/test_sequence.py", "tests/instruments/test_nidaq.py", "-k"),
    # These profile the computer itself, or list serial ports by a call that Wine 8 lacks.
    "not (may_give_the_trigger or trigger_that_never_comes or it_is_found)",
]

pytestmark = pytest.mark.timeout(1800)
board = checks.board
test_window_opens = checks.test_window_opens
test_demo_matches_checkout_and_exports_every_format = (
    checks.test_demo_matches_checkout_and_exports_every_format
)
test_large_import_uses_jit_functions = checks.test_large_import_uses_jit_functions
test_package_deploys_daemon_to_guest = checks.test_package_deploys_daemon_to_guest


@pytest.fixture(scope="module", params=["wheel", "bundle"])
def installed(request):
    if request.param == "wheel":
        return Installation("wheel", (WINE / "python.sh", "-m", "powermemo_gui"), WINE)
    spec = ROOT / "packaging/bundle/powermemo.spec"
    run_command(WINE / "python.sh", "-m", "PyInstaller", "--noconfirm", spec, cwd=WINE)
    # Windows has this C library of its own, so PyInstaller leaves it out. Wine's lacks what numpy calls.
    shutil.copy(WINE / "python/ucrtbase.dll", WINE / "dist/powermemo")
    return Installation("bundle", (WINE / "wine.sh", WINE / "dist/powermemo/powermemo.exe"), WINE / "prefix")


def test_recording_tests_pass_under_wine(tmp_path):
    """They run outside the checkout, so that they import the wheel."""
    shutil.copytree(ROOT / "tests", tmp_path / "tests")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    output = run_command(
        WINE / "python.sh",
        "-m",
        "pytest",
        "--no-skips",
        *RECORDING_TEST_ARGUMENTS,
        cwd=tmp_path,
        stdin=subprocess.PIPE,
    )
    assert "platform win32" in output
