"""A run's attenuators: set to their defaults, driven manually or by a scenario, then restored."""

import logging
import math

import numpy as np

from powermemo_gui.core.errors import InputError
from powermemo_gui.devices.protocols import BenchDevices, TargetUpdate
from powermemo_gui.experiment.events import Attenuation, Note, RunObserver, ScenarioProgress, SignalReport
from powermemo_gui.experiment.sequence.player import AppliedAttenuation, ScenarioPlayer
from powermemo_gui.mobility.scenario import Scenario
from powermemo_gui.runfile import layout
from powermemo_gui.runfile.writer import RunWriter

logger = logging.getLogger(__name__)


class AttenuationController:
    def __init__(self, devices: BenchDevices, scenario: Scenario | None, observer: RunObserver) -> None:
        """Apply the bench's default attenuation, or read the current one as the default if it has none."""
        self._devices = devices
        self._observer = observer
        self.player = ScenarioPlayer(scenario, devices) if scenario else None
        self._default_db: dict[str, float] = {}
        for name, attenuator in devices.attenuators.items():
            if devices.default_attenuation_db is None:
                self._default_db[name] = attenuator.read_attenuation_db()
            else:
                self._default_db[name] = attenuator.set_attenuation(devices.default_attenuation_db)
        self._pending_steps = [
            AppliedAttenuation(name, devices.clock.now_ns(), default_db)
            for name, default_db in self._default_db.items()
        ]
        self._manually_set: set[str] = set()
        self._host_offset_ns: dict[str, int] = {}

    @property
    def due_ns(self) -> float:
        """The host time at which `poll` is next due."""
        return self.player.due_ns if self.player else math.inf

    def start(self, writer: RunWriter) -> None:
        """Start the scenario, if there is one, and store its start time."""
        if self.player:
            self.player.start()
            writer.put_document(layout.PLAYED, self.player.to_json())

    def poll(self, writer: RunWriter) -> None:
        """Execute the observer's commands, then store and emit the steps applied since the last call."""
        for command in self._observer.take_commands():
            self._execute_command(command)
        steps = self._pending_steps + (self.player.poll() if self.player else [])
        self._pending_steps = []
        for step in sorted(steps, key=lambda step: step.host_ns):
            writer.append_attenuation(*step)
            self._observer.emit_event(Attenuation(step.attenuator, step.attenuation_db))
        if self.player and self.player.start_ns is not None:
            self._observer.emit_event(
                ScenarioProgress((self._devices.clock.now_ns() - self.player.start_ns) / 1e9)
            )

    def emit_signal_reports(self, update: TargetUpdate) -> None:
        """Emit the signal strengths in `update`, converted to scenario time."""
        for clock, probe in update.probes:
            self._host_offset_ns[clock] = (probe.before_host_ns + probe.after_host_ns) // 2 - probe.device_ns
        start_ns = self.player.start_ns if self.player else None
        if start_ns is None:
            return
        for batch in update.activity:
            offset_ns = self._host_offset_ns.get(batch.boot.clock)
            if len(batch.links) and offset_ns is not None:
                time_s = np.divide(batch.links["time_ns"] + (offset_ns - start_ns), 1e9)
                self._observer.emit_event(SignalReport(time_s, batch.links["signal_dbm"].astype(float)))

    def restore_default_attenuation(self) -> None:
        """Idempotent. Manual settings persist if there is neither a default attenuation nor a scenario."""
        if self.player:
            self.player.stop()
        if self.player or self._devices.default_attenuation_db is not None:
            while self._default_db:  # `finally` restores the others even if one raises
                name, default_db = self._default_db.popitem()
                try:
                    if self.player or name in self._manually_set:
                        self._apply_attenuation(name, default_db)
                finally:
                    self.restore_default_attenuation()

    def _apply_attenuation(self, name: str, attenuation_db: float) -> None:
        applied_db = self._devices.attenuators[name].set_attenuation(attenuation_db)
        self._pending_steps.append(AppliedAttenuation(name, self._devices.clock.now_ns(), applied_db))

    def _execute_command(self, command: Attenuation) -> None:
        try:
            if self.player:
                raise InputError("The scenario has the attenuators until the run ends.")
            if command.attenuator in self._devices.attenuators:
                self._manually_set.add(command.attenuator)
                self._apply_attenuation(command.attenuator, command.attenuation_db)
        except InputError as error:  # an invalid command must not end the run
            logger.info("Rejected %s: %s", command, error)
            self._observer.emit_event(Note(str(error)))
