"""Assertions on real time, which a stall of the host can fail. Only these are rerun."""

from contextlib import contextmanager

import pytest

MAX_RERUNS = 2
_TOLERANCE_FAILURES = pytest.StashKey[list[AssertionError]]()


class TimingToleranceError(AssertionError):
    """The test failed only inside `timing_tolerance` blocks."""


@pytest.fixture
def timing_tolerance(request):
    """A context manager for assertions that depend on the host's speed or load.

    A failure inside it is deferred to the end of the test, so it cannot hide any other failure. A test that
    requests this fixture is marked `slow` and `timing`, and `make test-all` runs it with no other test
    beside it.
    """
    failures = []
    request.node.stash[_TOLERANCE_FAILURES] = failures

    @contextmanager
    def defer_failure():
        try:
            yield
        except AssertionError as error:
            failures.append(error)

    return defer_failure


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    rerun_count = 0 if config.getoption("--thorough", default=False) else MAX_RERUNS
    for item in items:
        if "timing_tolerance" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
            item.add_marker(pytest.mark.timing)
            item.add_marker(pytest.mark.flaky(reruns=rerun_count, only_rerun=[TimingToleranceError]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    yield
    failures = item.stash.get(_TOLERANCE_FAILURES, [])
    if failures:
        raise TimingToleranceError("\n".join(map(str, failures))) from failures[0]
