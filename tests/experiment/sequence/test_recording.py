"""The recording state machine, and what the sequence logs."""

import logging

import pytest

from powermemo_gui.core.errors import DeviceError
from powermemo_gui.devices.protocols import Hook
from powermemo_gui.experiment.config.bench import Bench
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.experiment.events import OutputReceived, RunObserver, RunProgress
from powermemo_gui.experiment.sequence.hooks import Hooks
from powermemo_gui.experiment.sequence.runner import run_sequence

STATE_PREFIX = "Recording state: "
UNTIL_WORKLOAD = "ARM OPENING_SYNC SCHEDULE PRE_ROLL WORKLOAD"


class StoppingObserver(RunObserver):
    """Collects events, and requests a stop once the phase `stop_phase` begins."""

    def __init__(self, stop_phase=None):
        self.events = []
        self._stop_phase = stop_phase

    def emit_event(self, event):
        self.events.append(event)

    def is_stop_requested(self):
        return any(
            isinstance(event, RunProgress) and event.phase == self._stop_phase for event in self.events
        )


@pytest.fixture
def devices():
    return Bench(virtual={"rate_hz": 1000}).build_devices(fast=True)


@pytest.fixture(autouse=True)
def capture_debug_logs(caplog):
    caplog.set_level(logging.DEBUG, logger="powermemo_gui")


def get_logged_states(caplog):
    messages = [message for message in caplog.messages if message.startswith(STATE_PREFIX)]
    return " ".join(message.removeprefix(STATE_PREFIX) for message in messages)


@pytest.mark.parametrize(
    ("settings", "stop_phase", "expected_states", "expected_status"),
    [
        ({}, None, f"{UNTIL_WORKLOAD} POST_ROLL CLOSING_SYNC", "complete"),
        ({"sync": False, "post_roll_s": 0}, None, "ARM SCHEDULE PRE_ROLL WORKLOAD", "complete"),
        ({"script": "exit 3"}, None, UNTIL_WORKLOAD, "failed"),
        ({}, "pre-roll", "ARM OPENING_SYNC SCHEDULE PRE_ROLL", "stopped"),
        ({}, "workload", UNTIL_WORKLOAD, "stopped"),
        ({}, "post-roll", f"{UNTIL_WORKLOAD} POST_ROLL", "stopped"),
    ],
)
def test_state_sequence(tmp_path, caplog, devices, settings, stop_phase, expected_states, expected_status):
    experiment = Experiment(script="camera 0.3", pre_roll_s=0.1, post_roll_s=0.1).changed(**settings)
    details = run_sequence(experiment, devices, tmp_path / "run.h5", StoppingObserver(stop_phase), {})
    assert get_logged_states(caplog) == f"{expected_states} COLLECT RESTORE"
    assert details.status == expected_status


def test_device_error_leads_to_collect(tmp_path, caplog, devices):
    def fail_to_start():
        raise DeviceError("The script did not start.")

    devices.target.start_workload = fail_to_start
    details = run_sequence(Experiment(script="camera 0.3"), devices, tmp_path / "run.h5", RunObserver(), {})
    assert get_logged_states(caplog) == f"{UNTIL_WORKLOAD} COLLECT RESTORE"
    assert (details.status, details.message) == ("failed", "The script did not start.")


def test_hook_command_and_output_are_not_logged(tmp_path, caplog):
    hook = Hook("echo hunter2 && exit 4", tmp_path, timeout_s=60)
    observer = StoppingObserver()
    with pytest.raises(DeviceError, match="exit status 4") as raised:
        Hooks({"prepare": hook}, observer, "board", tmp_path / "run.h5").run("prepare")
    assert "hunter2" in "".join(event.text for event in observer.events if isinstance(event, OutputReceived))
    assert "prepare hook" in caplog.text
    assert "hunter2" not in f"{caplog.text} {raised.value} {hook!r}"
