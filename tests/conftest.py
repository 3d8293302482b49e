import os
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

from tests.support.display import virtual_display

pytest_plugins = [
    "tests.support.window",
    "tests.support.benches",
    "tests.support.timing",
    "tests.support.trace_processor",
]

BUILD = Path(__file__).parents[1] / "build"
SAMPLES = Path(__file__).parents[2] / "shared" / "samples"
# Evaluated before `isolated_session` changes TMPDIR, so all pytest processes share it.
LOCAL_TARGET_LOCK = Path(tempfile.gettempdir(), "powermemo-tests-local-target.lock")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")
    parser.addoption("--thorough", action="store_true", help="also run the slow repeats of other tests")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    if config.pluginmanager.hasplugin("xdist"):
        for item in items:
            item.add_marker(pytest.mark.xdist_group(get_worker_group(item)))
    yield
    # The longest groups start first, so that no worker runs one alone at the end.
    items.sort(key=lambda item: (item.path.parent.name != "vm", "local_target" not in item.fixturenames))
    if not config.getoption("--thorough"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("thorough")])
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]


def get_worker_group(item):
    """Tests of one group run on one worker, so they share its fixtures and never overlap."""
    if "guest_kernel" in item.fixturenames:
        return f"guest-{Path(item.callspec.params['guest_kernel']).name}"
    if "local_target" in item.fixturenames:
        return "local-target"
    return f"{item.path.parent.name}.{item.path.stem}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.read_outcome, report.longrepr = "failed", f"Skipping is not allowed: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared_directory(tmp_path_factory):
    """A temporary directory that all workers of this session share."""
    base_directory = tmp_path_factory.getbasetemp()
    return base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory


def redirect_user_directories(monkeypatch, home_directory, data_directory, shared_directory):
    """Keep the user's runs, settings, keys and cache out of reach. Compiled daemons are shared."""
    daemon_directory = shared_directory / "daemons"
    daemon_directory.mkdir(exist_ok=True)
    (home_directory / "cache/powermemo").mkdir(parents=True)
    (home_directory / "cache/powermemo/daemons").symlink_to(daemon_directory)
    monkeypatch.setenv("HOME", str(home_directory))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home_directory / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(home_directory / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(data_directory / "config"))
    monkeypatch.setenv("POWERMEMO_RUNS", str(data_directory / "runs"))


@pytest.fixture(scope="session", autouse=True)
def isolated_session(tmp_path_factory, shared_directory):
    """Isolate module and session fixtures too, and give each worker its own device locks.

    The product's lock files are in TMPDIR, and many tests use the same device names.
    """
    home_directory = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as monkeypatch:
        redirect_user_directories(monkeypatch, home_directory, home_directory, shared_directory)
        monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("tmp")))
        monkeypatch.setattr(tempfile, "tempdir", None)
        monkeypatch.setenv("ZIG_GLOBAL_CACHE_DIR", str(BUILD / "zig"))
        monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
        monkeypatch.delenv("POWERMEMO_PASSWORD", raising=False)
        yield


@pytest.fixture(autouse=True)
def isolated_test(tmp_path, tmp_path_factory, shared_directory, monkeypatch):
    redirect_user_directories(monkeypatch, tmp_path_factory.mktemp("home"), tmp_path, shared_directory)


@pytest.fixture
def local_target():
    """Exclusive use of this computer as a target. Its marker ring has one fixed path in /dev/shm."""
    with FileLock(LOCAL_TARGET_LOCK, mode=0o666):
        yield


@pytest.fixture(scope="session")
def samples():
    if not SAMPLES.is_dir():
        pytest.skip("the public sample files are not beside the checkout")
    return SAMPLES


@pytest.fixture(scope="session")
def demo_path(tmp_path_factory):
    from powermemo_gui import run_experiment

    path = tmp_path_factory.mktemp("demo") / "demo.h5"
    run_experiment(path, fast=True).close()
    return path


@pytest.fixture(scope="session")
def display():
    with virtual_display() as variables:
        os.environ.update(variables)
        yield


@pytest.fixture(scope="session")
def qapp(display):
    from powermemo_gui.ui.app import create_application

    return create_application()
