"""The run sequence from arming on, as a state machine.

`_TRANSITIONS` lists the states and their successors. Each state has one handler in `Recording`, which does
its work and returns the next state. An error in any state before COLLECT leads to COLLECT, so that the
recorded data is saved and the bench restored.
"""

import logging
import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from pathlib import Path

from powermemo_gui.analysis.alignment.maps import compute_maps_from_data
from powermemo_gui.core.clocks import HOST
from powermemo_gui.core.errors import DeviceError, PowerMemoError
from powermemo_gui.devices.protocols import (
    SYNC_PATTERN_S,
    SYNC_PAUSE_S,
    SYNC_SETTLING_S,
    BenchDevices,
    OpenMeters,
    TargetUpdate,
)
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.experiment.events import (
    DeviceState,
    KnownState,
    Note,
    Phase,
    RunObserver,
    RunProgress,
)
from powermemo_gui.experiment.live.target_view import LiveTargetView
from powermemo_gui.experiment.sequence import disk
from powermemo_gui.experiment.sequence.attenuation import AttenuationController
from powermemo_gui.experiment.sequence.hooks import Hooks
from powermemo_gui.experiment.sequence.metering import Metering
from powermemo_gui.experiment.sequence.outcome import (
    DISK_FULL_MESSAGE,
    RunOutcome,
    compute_run_span,
    describe_script_failure,
)
from powermemo_gui.experiment.sequence.power_up import PowerSequencer
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.reader import RunFile
from powermemo_gui.runfile.writer import RunWriter

logger = logging.getLogger(__name__)


class RecordingState(Enum):
    ARM = auto()
    OPENING_SYNC = auto()
    SCHEDULE = auto()
    PRE_ROLL = auto()
    BOOT = auto()
    WORKLOAD = auto()
    POST_ROLL = auto()
    CLOSING_SYNC = auto()
    COLLECT = auto()
    RESTORE = auto()
    DONE = auto()


_TRANSITIONS = {
    RecordingState.ARM: {RecordingState.OPENING_SYNC, RecordingState.SCHEDULE, RecordingState.PRE_ROLL},
    RecordingState.OPENING_SYNC: {RecordingState.SCHEDULE},
    RecordingState.SCHEDULE: {RecordingState.PRE_ROLL},
    RecordingState.PRE_ROLL: {RecordingState.BOOT, RecordingState.WORKLOAD, RecordingState.COLLECT},
    RecordingState.BOOT: {RecordingState.WORKLOAD, RecordingState.COLLECT},
    RecordingState.WORKLOAD: {RecordingState.POST_ROLL, RecordingState.CLOSING_SYNC, RecordingState.COLLECT},
    RecordingState.POST_ROLL: {RecordingState.CLOSING_SYNC, RecordingState.COLLECT},
    RecordingState.CLOSING_SYNC: {RecordingState.COLLECT},
    RecordingState.COLLECT: {RecordingState.RESTORE},
    RecordingState.RESTORE: {RecordingState.DONE},
}


class Recording:
    """Records one run on a prepared bench."""

    def __init__(
        self,
        experiment: Experiment,
        devices: BenchDevices,
        meters: OpenMeters,
        writer: RunWriter,
        path: Path,
        observer: RunObserver,
        power: PowerSequencer,
        hooks: Hooks,
        attenuators: AttenuationController,
    ) -> None:
        self._experiment = experiment
        self._devices = devices
        self._writer = writer
        self._path = path
        self._observer = observer
        self._power = power
        self._hooks = hooks
        self._attenuators = attenuators
        self._metering = Metering(meters, devices.clock, writer, observer, self._add_note)
        self._live_view = LiveTargetView(observer)
        now_ns = devices.clock.now_ns()
        self._outcome = RunOutcome(start_host_ns=now_ns, end_host_ns=now_ns, notes=list(devices.notes))
        self._visited_states: list[RecordingState] = []

    def run(self) -> RunDetails:
        """Run all states, and return the run's details. Raise `DeviceError` if it cannot be finalized."""
        with disk.reserve_space(self._path.parent):
            self._run_states()
            self._run_guarded(self._finalize_file)
        # The reservation is freed only now, or whatever is filling the disk would take its space.
        if not self._outcome.is_stored:
            self._run_guarded(self._finalize_file)
        if not self._outcome.is_stored:
            raise DeviceError(f"{self._outcome.errors[0]} What was recorded until then is in {self._path}.")
        return self._writer.details

    def _run_states(self) -> None:
        handlers = {
            RecordingState.ARM: self._arm_devices,
            RecordingState.OPENING_SYNC: self._record_opening_sync,
            RecordingState.SCHEDULE: self._schedule_workload,
            RecordingState.PRE_ROLL: self._record_pre_roll,
            RecordingState.BOOT: self._record_boot,
            RecordingState.WORKLOAD: self._record_workload,
            RecordingState.POST_ROLL: self._record_post_roll,
            RecordingState.CLOSING_SYNC: self._record_closing_sync,
            RecordingState.COLLECT: self._collect_data,
            RecordingState.RESTORE: self._restore_bench,
        }
        state = RecordingState.ARM
        while state is not RecordingState.DONE:
            logger.info("Recording state: %s", state.name)
            self._visited_states.append(state)
            try:
                next_state = handlers[state]()
                assert next_state in _TRANSITIONS[state], (state, next_state)
            except (PowerMemoError, OSError) as error:
                if RecordingState.COLLECT in self._visited_states:  # from here on, steps guard themselves
                    raise
                self._outcome.add_exception(error)
                next_state = RecordingState.COLLECT
            state = next_state

    def _run_guarded(self, step: Callable[[], object]) -> None:
        """Run `step`. An error fails the run, but must not keep later steps from saving the data."""
        try:
            step()
        except (PowerMemoError, OSError) as error:
            self._outcome.add_exception(error)

    @property
    def _measures_boot(self) -> bool:
        return self._experiment.power_cycle == "during"

    @property
    def _has_script(self) -> bool:
        return bool(self._experiment.script.strip())

    # State handlers

    def _arm_devices(self) -> RecordingState:
        self._emit_status("arm")
        if not self._measures_boot:
            self._devices.target.start_log()
            self._process_update(self._devices.target.poll())
        self._metering.start()
        is_ready = partial(self._metering.is_ready, can_trigger=self._measures_boot or self._has_script)
        if not is_ready():
            self._poll_devices("arm", None, until=is_ready)
        if self._measures_boot:
            return RecordingState.PRE_ROLL
        return RecordingState.OPENING_SYNC if self._needs_pattern(closing=False) else RecordingState.SCHEDULE

    def _record_opening_sync(self) -> RecordingState:
        self._writer.update_details(after_pattern=True)
        self._devices.target.emit_sync_pattern(closing=False)
        self._poll_devices("sync", SYNC_PATTERN_S + SYNC_SETTLING_S)
        return RecordingState.SCHEDULE

    def _schedule_workload(self) -> RecordingState:
        self._schedule_script_and_scenario()
        return RecordingState.PRE_ROLL

    def _record_pre_roll(self) -> RecordingState:
        """The run's span starts here, even with no pre-roll or after a stop request."""
        self._metering.start_plots(from_now=RecordingState.OPENING_SYNC in self._visited_states)
        self._outcome.start_host_ns = self._outcome.end_host_ns = self._devices.clock.now_ns()
        if self._experiment.pre_roll_s:
            self._begin_phase("pre-roll")
            self._poll_devices("pre-roll", self._experiment.pre_roll_s)
        if self._outcome.is_stopped:
            return RecordingState.COLLECT
        return RecordingState.BOOT if self._measures_boot else RecordingState.WORKLOAD

    def _record_boot(self) -> RecordingState:
        target = self._devices.target
        clock = self._devices.clock
        phase_starts = self._outcome.phase_starts
        with self._poll_meters_in_background("boot"):
            self._power.switch_on(lambda: phase_starts.update(boot=(HOST, clock.now_ns())))
            if self._power.wait_for_boot():
                phase_starts["deployment"] = HOST, clock.now_ns()
            else:  # with no target to report its end, the boot cannot be separated from what follows
                phase_starts["after power-on"] = phase_starts.pop("boot")
            target.deploy(replace(self._experiment.workload, pre_roll_s=0), self._observer)
            target.start_log()
        self._store_phases()
        self._schedule_script_and_scenario()
        return RecordingState.COLLECT if self._outcome.is_stopped else RecordingState.WORKLOAD

    def _record_workload(self) -> RecordingState:
        outcome = self._outcome
        duration_s = self._experiment.duration_s
        self._devices.target.start_workload()
        self._attenuators.start(self._writer)
        if not self._measures_boot or "deployment" in outcome.phase_starts:
            self._begin_phase("script" if self._has_script else "idle")
        self._observer.report_state(KnownState.RUNNING_SCRIPT if self._has_script else KnownState.IDLE)
        should_end = outcome.has_script_ended if duration_s is None else outcome.has_script_failed
        self._poll_devices("workload", duration_s, until=should_end)
        self._devices.target.stop_workload()
        if self._experiment.post_roll_s and not (outcome.has_script_failed() or outcome.is_stopped):
            return RecordingState.POST_ROLL
        return self._end_measurement()

    def _record_post_roll(self) -> RecordingState:
        self._begin_phase("post-roll")
        self._poll_devices("post-roll", self._experiment.post_roll_s)
        return self._end_measurement()

    def _end_measurement(self) -> RecordingState:
        outcome = self._outcome
        outcome.reached_end = not outcome.is_stopped
        if self._needs_pattern(closing=True) and not (outcome.has_script_failed() or outcome.is_script_lost):
            return RecordingState.CLOSING_SYNC
        return RecordingState.COLLECT

    def _record_closing_sync(self) -> RecordingState:
        """The run's span ends here, so that it excludes the pattern."""
        self._outcome.end_host_ns = self._devices.clock.now_ns()
        self._metering.end_plots()
        self._devices.target.emit_sync_pattern(closing=True)
        self._poll_devices("sync", SYNC_PAUSE_S + SYNC_PATTERN_S)
        self._outcome.is_stopped = False  # a stop request during the pattern leaves the run complete
        return RecordingState.COLLECT

    def _collect_data(self) -> RecordingState:
        target = self._devices.target
        outcome = self._outcome
        self._emit_status("collect")
        self._run_guarded(target.stop_workload)
        self._metering.stop(self._run_guarded)
        # Fetching the rest of the log may need the radio link.
        self._run_guarded(self._attenuators.restore_default_attenuation)
        self._run_guarded(lambda: self._attenuators.poll(self._writer))
        self._run_guarded(lambda: self._process_update(target.stop_log(self._observer)))
        self._metering.finalize(self._run_guarded, reached_end=outcome.reached_end and not outcome.errors)
        self._observer.emit_event(DeviceState("target", "stopped"))
        self._run_guarded(self._align_clocks)
        return RecordingState.RESTORE

    def _restore_bench(self) -> RecordingState:
        self._emit_status("restore")
        self._run_guarded(self._power.restore)
        self._run_guarded(self._add_supply_warnings)
        self._run_guarded(self._hooks.restore)
        return RecordingState.DONE

    # Steps of the handlers

    def _needs_pattern(self, closing: bool) -> bool:
        return (
            self._experiment.sync
            and not self._outcome.is_stopped
            and self._metering.can_capture_pattern(self._devices.target.sync_signal, closing)
        )

    def _schedule_script_and_scenario(self) -> None:
        """The scenario's first attenuation may cut the link, so the script is scheduled before it."""
        if self._outcome.is_stopped:
            return
        player = self._attenuators.player
        if player:
            for note in player.notes:
                self._add_note(note)
            scenario_s = player.scenario.duration_s
            if (self._experiment.duration_s or math.inf) < scenario_s:
                self._add_note(f"The run's duration ends it before its scenario's {scenario_s:g} s.")
        delay_s = self._devices.target.schedule_workload()
        if player:
            player.apply_initial_step()
        self._poll_devices("arm", delay_s)

    @contextmanager
    def _poll_meters_in_background(self, phase: Phase) -> Iterator[None]:
        """The body may block and prompt the user, but must not access the run file."""
        body_finished = threading.Event()

        def poll_meters() -> None:
            while not body_finished.wait(self._devices.poll_s):
                self._emit_status(phase)
                self._metering.poll()
                self._check_disk_space()

        with ThreadPoolExecutor(1) as pool:
            polling = pool.submit(poll_meters)
            try:
                yield
            finally:
                body_finished.set()
        polling.result()

    def _poll_devices(
        self, phase: Phase, duration_s: float | None, until: Callable[[], bool] = lambda: False
    ) -> None:
        """Store new data until `duration_s` has elapsed, `until` returns True, or a stop is requested."""
        clock = self._devices.clock
        deadline_ns = math.inf if duration_s is None else clock.now_ns() + round(duration_s * 1e9)
        while (now_ns := clock.now_ns()) < deadline_ns and not self._outcome.is_stopped:
            self._attenuators.poll(self._writer)
            self._emit_status(phase)
            self._metering.poll()
            self._process_update(self._devices.target.poll())
            if until():
                break
            self._check_disk_space()
            self._outcome.is_stopped = self._observer.is_stop_requested()
            if not self._outcome.is_stopped:
                next_poll_ns = now_ns + self._devices.poll_s * 1e9
                clock.sleep_until(int(min(next_poll_ns, deadline_ns, self._attenuators.due_ns + 1)))

    def _check_disk_space(self) -> None:
        if disk.get_available_bytes(self._path.parent) <= 0:
            raise DeviceError(DISK_FULL_MESSAGE)

    def _process_update(self, update: TargetUpdate) -> None:
        target = self._devices.target
        outcome = self._outcome
        self._writer.append_update(update)
        target.acknowledge_update(update)
        self._attenuators.emit_signal_reports(update)
        if any(segment.offset == 0 for segment in update.log):  # a new log, which recovery must find
            self._writer.update_details(facts=self._writer.details.facts | {"target": target.get_metadata()})
        for activity in update.activity:
            self._live_view.add_activity(activity, self._metering.process_activity(activity))
        if update.output:
            self._live_view.add_output(update.output)
        if update.state:
            self._observer.report_state(update.state)
        for note in update.notes:
            self._add_note(note)
        if update.error:
            self._observer.emit_event(Note(update.error))
            outcome.add_error(update.error)
            outcome.is_script_lost = True
        if update.exit_status is not None:
            outcome.exit_status = update.exit_status
        # The target's timestamp of the script's exit is more accurate than the host's.
        if update.exit_time and "script" in outcome.phase_starts and self._experiment.post_roll_s:
            outcome.phase_starts["post-roll"] = update.exit_time

    def _align_clocks(self) -> None:
        if self._writer.signals and self._writer.read_spans():
            with closing(RunFile(self._path)) as run:
                self._writer.put_clock_maps(compute_maps_from_data(run)[0])
            self._outcome.is_aligned = True

    def _add_supply_warnings(self) -> None:
        for warning in self._power.read_warnings():
            self._add_note(warning)

    def _finalize_file(self) -> None:
        writer = self._writer
        outcome = self._outcome
        if not outcome.is_aligned:
            writer.fit_clocks()
        span_s, span_notes = compute_run_span(
            writer.map_to_run_time(), outcome.start_host_ns, outcome.end_host_ns
        )
        if outcome.has_script_failed():
            outcome.add_error(describe_script_failure(outcome.exit_status))
        self._store_phases()
        target_metadata = self._devices.target.get_metadata()
        if retained := target_metadata.get("retained"):
            target_metadata = target_metadata | {"retained": retained | {"stopped": outcome.is_stopped}}
        writer.finish(
            status=outcome.status,
            message=" ".join(dict.fromkeys(outcome.errors)),
            span_s=span_s,
            notes=tuple(dict.fromkeys(outcome.notes + span_notes)),
            facts=writer.details.facts | {"target": target_metadata},
        )
        outcome.is_stored = True
        logger.info("Finalized %s with status %s", self._path, outcome.status)

    def _begin_phase(self, name: str) -> None:
        self._outcome.phase_starts.setdefault(name, (HOST, self._devices.clock.now_ns()))
        self._store_phases()

    def _store_phases(self) -> None:
        phases = tuple((name, *start) for name, start in self._outcome.phase_starts.items())
        self._writer.update_details(phases=phases)

    def _emit_status(self, phase: Phase) -> None:
        """Emit the elapsed time, after extending the run's span to now if `phase` is part of it."""
        outcome = self._outcome
        is_span_closed = RecordingState.CLOSING_SYNC in self._visited_states
        if phase not in ("arm", "sync", "restore") and not is_span_closed:
            outcome.end_host_ns = self._devices.clock.now_ns()
        elapsed_s = (outcome.end_host_ns - outcome.start_host_ns) / 1e9
        planned_s = None if self._measures_boot else self._experiment.planned_s
        self._observer.emit_event(RunProgress(phase, elapsed_s, planned_s))

    def _add_note(self, note: str) -> None:
        logger.info("Note: %s", note)
        self._outcome.notes.append(note)
        self._observer.emit_event(Note(note))
