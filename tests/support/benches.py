"""Runs on benches of fake instruments."""

from contextlib import ExitStack

import pytest
import tomlkit

from powermemo_gui import open_run
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.experiment.events import RunObserver
from powermemo_gui.experiment.job import Job
from tests.fakes.wires import serve_on_pty, serve_on_socket

# 0.1 V across 0.5 ohm at 5 V is 0.2 A and 1 W.
ONE_WATT_INPUTS = {"ai0": [(0.1, 0.1)], "ai1": [(5, 0.1)]}


def make_ni_bench(rail=None, **meter):
    """Return the fields of a bench with one NI card and one rail. `rail` and `meter` override theirs."""
    return {
        "meters": {"daq": {"driver": "nidaq", "inputs": {"ai0": {"range_v": 0.2}}} | meter},
        "rails": {
            "CPU": {"role": "cpu", "current": "ai0", "shunt_ohms": 0.5, "voltage": "ai1"} | (rail or {})
        },
    }


def write_bench(directory, bench):
    """Write the fields `bench` to bench.toml in `directory`, and return its path."""
    path = directory / "bench.toml"
    path.write_text(tomlkit.dumps(bench))
    return path


def record_on_bench(directory, bench, observer=None, **settings):
    """Record an experiment with `settings` on the bench fields `bench`, and return the open run."""
    experiment = Experiment().changed(bench=write_bench(directory, bench), **settings)
    path = directory / f"run-{len(list(directory.glob('*.h5')))}.h5"
    Job(experiment, path).run(observer or RunObserver())
    return open_run(path)


def get_only_rail(run, *range_s):
    (row,) = run.rails(*range_s)
    return row


@pytest.fixture
def serve():
    """A function that serves a fake instrument on a loopback socket or a pty until the test ends."""
    with ExitStack() as stack:
        yield lambda device, pty=False: stack.enter_context(
            (serve_on_pty if pty else serve_on_socket)(device)
        )


@pytest.fixture
def card(monkeypatch):
    """A function that installs a fake NI card with the given input voltages."""
    from tests.fakes.ni import FakeNiCard, install_fake_card

    return lambda volts=ONE_WATT_INPUTS, **options: install_fake_card(
        FakeNiCard(volts, **options), monkeypatch
    )
