"""A test is rerun only if it failed on timing tolerances alone."""

import subprocess
import sys
from collections import Counter

from tests.support.manual import ROOT

SAMPLE_TESTS = """
import pytest

@pytest.fixture(autouse=True)
def log_attempt(request):
    with open("attempts", "a") as attempts:
        print(request.node.name, file=attempts)

@pytest.fixture
def failing_teardown():
    yield
    assert False, "kernel oops"

def test_first_attempt_late(timing_tolerance, request):
    with timing_tolerance():
        assert request.node.execution_count > 1

def test_always_late(timing_tolerance):
    with timing_tolerance():
        assert False

def test_late_and_wrong(timing_tolerance):
    with timing_tolerance():
        assert False
    assert 1 == 2

def test_late_with_oops(timing_tolerance, failing_teardown):
    with timing_tolerance():
        assert False

def test_exception_in_tolerance(timing_tolerance):
    with timing_tolerance():
        raise KeyError
"""


def test_only_timing_tolerances_are_rerun(tmp_path, monkeypatch):
    (tmp_path / "test_samples.py").write_text(SAMPLE_TESTS)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    command = [sys.executable, "-m", "pytest", "-p", "pytest_rerunfailures", "-p", "tests.support.timing"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "4 failed, 1 passed" in result.stdout, result.stdout + result.stderr
    assert Counter((tmp_path / "attempts").read_text().split()) == {
        "test_first_attempt_late": 2,
        "test_always_late": 3,
        "test_late_and_wrong": 1,
        "test_late_with_oops": 1,
        "test_exception_in_tolerance": 1,
    }
