"""Plays a scenario on the attenuators. Steps have absolute deadlines, so timing errors do not accumulate."""

import json
import math
import sys
import threading
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.errors import PowerMemoError
from powermemo_gui.devices.protocols import BenchDevices
from powermemo_gui.mobility.reach import assign_attenuators, get_calibrations, list_range_warnings
from powermemo_gui.mobility.scenario import Scenario

STEP_S = 0.05
_CHUNK_STEPS = 200
_MAX_WAIT_S = 3600
# Python's default lets another thread hold the GIL for 5 ms.
_SWITCH_INTERVAL_S = 0.0005


class AppliedAttenuation(NamedTuple):
    attenuator: str
    host_ns: int
    attenuation_db: float


class _Step(NamedTuple):
    """The settings that change at `time_s`, by attenuator name."""

    time_s: float
    changes_db: dict[str, float]


class ScenarioPlayer:
    """Attenuators that the scenario does not name are set to their maximum, to prevent roaming to them."""

    def __init__(self, scenario: Scenario, devices: BenchDevices) -> None:
        self.scenario = scenario
        self._devices = devices
        self._attenuator_names = assign_attenuators(scenario, list(devices.attenuators))
        self._calibrations = get_calibrations(
            scenario, {name: attenuator.calibration for name, attenuator in devices.attenuators.items()}
        )
        self._limits = {name: attenuator.get_limits() for name, attenuator in devices.attenuators.items()}
        self.notes = list_range_warnings(scenario, self._calibrations) or list(
            self._describe_exceeded_limits()
        )
        self.start_ns: int | None = None
        self._steps = self._generate_steps()
        self._next_step = next(self._steps)
        self._applied: deque[AppliedAttenuation] = deque()
        self._error: PowerMemoError | None = None
        self._stop_requested = threading.Event()
        self._thread = threading.Thread(target=self._run_playback, daemon=True)

    @property
    def due_ns(self) -> float:
        """When `poll` should next be called."""
        return self._get_deadline_ns() if self._devices.simulated else math.inf

    def apply_initial_step(self) -> None:
        """Apply the settings for time zero, which hold until `start`."""
        self._apply_settings(
            {name: limits.max_db for name, limits in self._limits.items()} | self._next_step.changes_db
        )
        self._next_step = next(self._steps)

    def start(self) -> None:
        self.start_ns = self._devices.clock.now_ns()
        if not self._devices.simulated:  # a simulated board is not thread-safe
            self._thread.start()

    def poll(self) -> list[AppliedAttenuation]:
        """Return the steps applied since the last call, or raise the playback thread's error."""
        if self._devices.simulated and not self._stop_requested.is_set():
            self._apply_due_steps()
        error = self._error
        self._error = None
        if error:
            raise error
        return [self._applied.popleft() for _ in range(len(self._applied))]

    def stop(self) -> None:
        self._stop_requested.set()
        if self._thread.is_alive():
            self._thread.join()

    def to_json(self) -> str:
        """Return the playback record that the run file stores."""
        walk = self.scenario.walk
        aps = [
            {
                "name": name,
                "attenuator": attenuator,
                "unattenuated_dbm": calibration and calibration.unattenuated_dbm,
            }
            for name, attenuator, calibration in zip(
                self.scenario.names, self._attenuator_names, self._calibrations, strict=True
            )
        ]
        sweep = [(*step[:3], self._attenuator_names[step.ap]) for step in walk.sweep]
        return json.dumps(
            {"start_ns": self.start_ns, "aps": aps, "marks": walk.marks, "sweep": sweep}, ensure_ascii=False
        )

    def _describe_exceeded_limits(self) -> Iterator[str]:
        requested_db = self.scenario.sample_at(self.scenario.walk.segments[:, 0]).attenuation_db
        for name, ap_db in zip(self._attenuator_names, requested_db, strict=True):
            min_db, max_db, _ = self._limits[name]
            if ((ap_db < min_db) | (ap_db > max_db)).any():
                yield f"The scenario asks for more than '{name}' has: {min_db:g} to {max_db:g} dB."

    def _get_deadline_ns(self) -> float:
        return math.inf if self.start_ns is None else self.start_ns + self._next_step.time_s * 1e9

    def _run_playback(self) -> None:
        previous_interval_s = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        try:
            while not self._stop_requested.wait(self._get_delay_s()):
                self._apply_due_steps()
        except PowerMemoError as error:
            self._error = error
        finally:
            sys.setswitchinterval(previous_interval_s)

    def _get_delay_s(self) -> float:
        remaining_ns = max(self._get_deadline_ns() - self._devices.clock.now_ns(), 0)
        return min(remaining_ns / 1e9, _MAX_WAIT_S)

    def _apply_due_steps(self) -> None:
        """Merge all overdue steps, so that a slow attenuator skips steps instead of lagging."""
        requested_db: dict[str, float] = {}
        while self._get_deadline_ns() <= self._devices.clock.now_ns():
            requested_db |= self._next_step.changes_db
            self._next_step = next(self._steps)
        self._apply_settings(requested_db)

    def _apply_settings(self, requested_db: dict[str, float]) -> None:
        for name, attenuation_db in requested_db.items():
            applied_db = self._devices.attenuators[name].set_attenuation(attenuation_db)
            self._applied.append(AppliedAttenuation(name, self._devices.clock.now_ns(), applied_db))

    def _generate_steps(self) -> Iterator[_Step]:
        """Yield the changes on a `STEP_S` grid and at segment starts, computed one chunk at a time."""
        segment_starts_s = self.scenario.walk.segments[:, 0]
        previous_db = np.full((len(self._attenuator_names), 1), np.nan)
        for first_step in range(0, int(self.scenario.duration_s / STEP_S) + 2, _CHUNK_STEPS):
            grid_s = np.arange(first_step, first_step + _CHUNK_STEPS + 1) * STEP_S
            first_segment, end_segment = np.searchsorted(segment_starts_s, grid_s[[0, -1]])
            time_s = np.unique(np.r_[grid_s[:-1], segment_starts_s[first_segment:end_segment]].round(9))
            settings_db = self._compute_settings_db(time_s)
            is_changed = settings_db != np.hstack([previous_db, settings_db[:, :-1]])
            previous_db = settings_db[:, -1:]
            for index in np.flatnonzero(is_changed.any(0)):
                changes_db = {
                    self._attenuator_names[ap]: float(settings_db[ap, index])
                    for ap in np.flatnonzero(is_changed[:, index])
                }
                yield _Step(float(time_s[index]), changes_db)
            yield _Step(float(time_s[-1]), {})
        yield _Step(math.inf, {})

    def _compute_settings_db(self, time_s: Floats) -> Floats:
        """Return the quantized and clipped attenuations, with shape (access points, times)."""
        planned = self.scenario.sample_at(time_s)
        rows = []
        for ap, (name, calibration) in enumerate(
            zip(self._attenuator_names, self._calibrations, strict=True)
        ):
            min_db, max_db, step_db = self._limits[name]
            unattenuated_dbm = calibration.unattenuated_dbm if calibration else np.nan
            requested_db = np.fmin(planned.attenuation_db[ap], unattenuated_dbm - planned.signal_dbm[ap])
            steps = np.rint((np.nan_to_num(requested_db, nan=max_db) - min_db) / step_db)
            max_steps = int((max_db - min_db) / step_db + 1e-9)
            rows.append(np.round(min_db + step_db * steps.clip(0, max_steps), 6))
        return np.array(rows)
