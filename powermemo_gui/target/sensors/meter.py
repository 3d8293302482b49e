"""The target's own sensors as a meter. The daemon reads them, and their values come with its log."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from pydantic import Field

from powermemo_gui.core.arrays import Ints
from powermemo_gui.core.errors import DeviceError, InputError
from powermemo_gui.core.settings import equal_ignoring_case_and_separators
from powermemo_gui.core.streams import Block, Channel, Stream
from powermemo_gui.devices.driver_settings import RailedMeterSettings
from powermemo_gui.devices.meter import Meter
from powermemo_gui.target.board import Board
from powermemo_gui.target.protocol.chunks import NO_VALUE
from powermemo_gui.target.sensors.discovery import Sensor, discover_sensors

FIRST_CLOCK = "target"
_MAX_FILES = 64
_GAP_THRESHOLD_PERIODS = 5


class SensorSettings(RailedMeterSettings):
    title = "Sensors on the target"

    rate_hz: float = Field(
        default=50, ge=0.1, le=1000, title="Rate (S/s)", description="Each reading wakes a CPU"
    )
    sysfs: str = Field(
        default="/sys", pattern=r"^/[^\n\x00]*$", title="Sysfs", description="Where it is mounted"
    )

    def build(self, name: str, inputs: Sequence[str]) -> Meter:
        return SensorMeter(name, self, inputs)


class SensorReadings:
    """Converts the daemon's rows to blocks. The newest row is held until the next gives its duration."""

    def __init__(self, sensors: Sequence[Sensor], period_s: float) -> None:
        self.sensors = sensors
        self.period_s = period_s
        # Counters come first: they are read closest to the row's time.
        self.paths = list(
            dict.fromkeys(path for sensor in sensors for path in (sensor.path, sensor.status) if path)
        )
        self._last_row: Ints = np.empty((0, 1 + len(self.paths)), np.int64)

    def to_json(self) -> dict[str, Any]:
        return {"sensors": list(map(asdict, self.sensors)), "period_s": self.period_s}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "SensorReadings":
        sensors = [
            Sensor(**sensor | {"channel": Channel.from_json(sensor["channel"])})
            for sensor in fields["sensors"]
        ]
        return cls(sensors, fields["period_s"])

    def build_daemon_options(self) -> list[str]:
        """Return the daemon's options. A slow sensor is read about twice per update."""
        decimation = {
            path: 1 if sensor.channel.cumulative else max(int(sensor.channel.update_s / self.period_s / 2), 1)
            for sensor in self.sensors
            for path in (sensor.path, sensor.status)
        }
        return [
            f"sensor_ns={round(self.period_s * 1e9)}",
            *(f"sensor={decimation[path]}:{path}" for path in self.paths),
        ]

    def build_block(self, readings: Sequence[Ints]) -> Block:
        """Return the samples that `readings` complete. Raises `DeviceError` if they are damaged."""
        width = self._last_row.shape[1]
        if any(len(values) % width for values in readings):
            raise DeviceError("The target's sensor readings are damaged. Check its memory and storage.")
        rows = np.concatenate([self._last_row, *(values.reshape(-1, width) for values in readings)])
        if (np.diff(rows[:, 0]) <= 0).any():
            raise DeviceError("The target's sensor readings are out of order. Check its clock source.")
        self._last_row = rows[-1:]
        time_s = rows[:, 0] / 1e9
        raw = rows[:-1, 1:]
        columns = dict(zip(self.paths, np.where(raw == NO_VALUE, np.nan, raw).T, strict=True))
        samples = [
            # Drivers disagree about the sign of a discharge.
            np.where(columns[sensor.status] == ord("D"), np.abs(columns[sensor.path]), np.nan)
            if sensor.status
            else columns[sensor.path]
            for sensor in self.sensors
        ]
        steps_s = np.diff(time_s)
        return Block(
            samples,
            time_s=time_s[:-1],
            hold_s=np.where(steps_s > _GAP_THRESHOLD_PERIODS * self.period_s, self.period_s, steps_s),
        )


class SensorMeter(Meter):
    """The target calls `discover_sensors` as it deploys, and `add_readings` as its log arrives."""

    label = "Target's sensors"
    acquisition_mode = "on target"

    def __init__(self, name: str, settings: SensorSettings, inputs: Sequence[str]) -> None:
        self.name = name
        self._settings = settings
        self._inputs = inputs
        self._pending_readings: list[Ints] = []
        self._notes: list[str] = []

    def discover_sensors(self, board: Board) -> None:
        """Select the sensors to read, and derive rails if the bench has none.

        Raises `InputError` or `DeviceError` if the board lacks them.
        """
        inventory = discover_sensors(board, self._settings.sysfs)
        listed = ", ".join(sensor.channel.name for sensor in inventory.sensors)
        if not (self._inputs or inventory.rails):
            if inventory.unplaced:
                raise InputError(
                    "The target does not say what its sensors measure, or which lies inside which. Give the "
                    f"bench rails, from these inputs: {listed}."
                )
            raise DeviceError(
                " ".join(inventory.notes)
                or "The target has no RAPL counters, no hwmon power sensor and no battery. Load its sensor's "
                "driver, such as ina2xx, or use a meter."
            )
        taps = (
            tap
            for rail in inventory.rails
            for formula in (rail.power, rail.current)
            if formula
            for tap in formula.taps
        )
        requested = self._inputs or [tap.channel for tap in taps]
        absent = [
            name
            for name in requested
            if not any(
                equal_ignoring_case_and_separators(name, sensor.channel.name) for sensor in inventory.sensors
            )
        ]
        if absent:
            raise InputError(
                f"The target has no sensor '{absent[0]}'. "
                + " ".join([*inventory.notes, f"Choose from: {listed or 'none'}."])
            )
        sensors = [
            sensor
            for sensor in inventory.sensors
            if any(equal_ignoring_case_and_separators(name, sensor.channel.name) for name in requested)
        ]
        self.readings = SensorReadings(sensors, 1 / self._settings.rate_hz)
        if len(self.readings.paths) > _MAX_FILES:
            raise InputError(f"The target has over {_MAX_FILES} sensors. Give the bench rails for fewer.")
        if not self._inputs:
            self.rails = [replace(rail, stream=self.name) for rail in inventory.rails]
            left_out = ", ".join(rail.name for rail in inventory.unplaced)
            self._notes = list(inventory.notes)
            if left_out:
                self._notes.append(f"These sensors may overlap the others, and are left out: {left_out}.")

    def add_readings(self, readings: Sequence[Ints]) -> None:
        self._pending_readings += readings

    def open(self) -> Stream:
        channels = tuple(sensor.channel for sensor in self.readings.sensors)
        return Stream(self.name, FIRST_CLOCK, "measured", channels, step_s=self.readings.period_s)

    def start(self) -> None:
        """The daemon has been reading them since it started."""

    def read(self) -> Sequence[Block]:
        pending = self._pending_readings
        self._pending_readings = []
        return [self.readings.build_block(pending)] if pending else []

    def stop(self) -> None:
        """They stop with the target's log."""

    def close(self) -> None:
        """The target holds the link."""

    def take_notes(self) -> Sequence[str]:
        notes = self._notes
        self._notes = []
        return notes
