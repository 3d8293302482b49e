"""A run's meters: stores their samples in the run file, and feeds the live plots from it."""

import logging
from collections.abc import Callable
from functools import partial

import numpy as np

from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.clocks import HostClock
from powermemo_gui.core.errors import Cancelled, DeviceError
from powermemo_gui.core.records import Activity
from powermemo_gui.core.streams import MODEL_STREAM
from powermemo_gui.core.units import format_si
from powermemo_gui.devices.meter import Meter
from powermemo_gui.devices.protocols import OpenMeters
from powermemo_gui.experiment.events import DeviceState, KnownState, RunObserver
from powermemo_gui.experiment.live.plots import LivePlotFeed
from powermemo_gui.experiment.sequence.rate_monitor import RateMonitor
from powermemo_gui.runfile.writer import RunWriter

logger = logging.getLogger(__name__)

_FIRST_SAMPLE_TIMEOUT_S = 5
_DRAIN_TIMEOUT_S = 5
# A slower meter cannot resolve a sync pattern's pulses.
_MAX_PATTERN_PERIOD_S = 0.002
_STREAMING_MODES = {"steady", "triggered", "awaited"}

# Runs a step and records its error instead of raising it.
GuardedRunner = Callable[[Callable[[], object]], None]


class Metering:
    """Starts, polls and stops a run's meters. `add_note` receives each warning."""

    def __init__(
        self,
        meters: OpenMeters,
        clock: HostClock,
        writer: RunWriter,
        observer: RunObserver,
        add_note: Callable[[str], None],
    ) -> None:
        self._meters = meters
        self._clock = clock
        self._writer = writer
        self._observer = observer
        self._add_note = add_note
        self._started_meters: list[Meter] = []
        self._meters_with_samples: set[Meter] = set()
        self._rate_monitors = {
            meter: RateMonitor(meter.label, stream)
            for meter, stream in meters.items()
            if meter.acquisition_mode in _STREAMING_MODES
        }
        self._feeds: list[LivePlotFeed] = []
        self._start_or_stop_s = 0.0
        self._state = ""

    def can_capture_pattern(self, pattern: str | None, closing: bool) -> bool:
        """Return whether a meter would record the opening or `closing` sync pattern."""
        if not pattern:
            return False
        fast_modes = {
            meter.acquisition_mode
            for meter, stream in self._meters.items()
            if stream.period_s <= _MAX_PATTERN_PERIOD_S
        }
        if closing:
            return bool(fast_modes & _STREAMING_MODES)
        # The opening pattern rules out a meter that waits for a trigger, unless the pin may be that trigger.
        waiting_modes = {meter.acquisition_mode for meter in self._meters} & {
            "triggered",
            "awaited",
            "one-shot",
        }
        if pattern == "pin":
            waiting_modes.discard("triggered")
        return bool(fast_modes & {"steady", "triggered"}) and not waiting_modes

    def start_plots(self, from_now: bool) -> None:
        """Start the live plots at the first sample, or at the newest if `from_now`."""
        self.poll()
        self._feeds = [
            LivePlotFeed(rail, skipped_s=float(np.ptp(signal.get_extent_s())) if from_now else 0.0)
            for (rail, quantity), signal in self._writer.signals.items()
            if quantity == "power" and self._observer.needs_live_plots
        ]

    def end_plots(self) -> None:
        self.poll()
        self._emit_plots(is_final=True)
        self._feeds = []

    def start(self) -> None:
        # A one-shot capture may be brief, so it starts last.
        for meter in sorted(self._meters, key=lambda meter: meter.acquisition_mode == "one-shot"):
            logger.debug("Starting %s", meter.label)
            meter.start()
            self._started_meters.append(meter)
        self._start_or_stop_s = self._get_time_s()
        self._store_probes()

    def is_ready(self, can_trigger: bool) -> bool:
        """Return whether the run may proceed. Raise `DeviceError` if a first sample is overdue.

        With `can_trigger`, the next phase may be what triggers a meter, so such a meter is not waited for.
        """
        pending_meters = [meter for meter in self._meters if not meter.is_sampling]
        for meter in pending_meters:
            timeout_s = _FIRST_SAMPLE_TIMEOUT_S + 2 * self._meters[meter].period_s
            if meter.acquisition_mode == "steady" and self._get_time_s() - self._start_or_stop_s > timeout_s:
                self._rate_monitors.pop(meter)
                raise DeviceError(
                    f"{meter.label} sent no sample within {timeout_s:.0f} s. Check its cable and power."
                )
        return all(meter.acquisition_mode == "triggered" and can_trigger for meter in pending_meters)

    def process_activity(self, activity: Activity) -> Floats | None:
        """Pass `activity` to every meter. Return a model-based meter's energy per task index, if any."""
        estimates_j = [meter.process_activity(activity) for meter in self._meters]
        return next((energy_j for energy_j in estimates_j if energy_j is not None), None)

    def poll(self) -> None:
        """Store new samples, check the sample rates, and emit the plots and any change of state."""
        for meter in self._started_meters:
            self._store_samples(meter)
            if monitor := self._rate_monitors.get(meter):
                monitor.check_rate(self._get_time_s())
        self._emit_plots(is_final=False)
        state = self._describe_state()
        if state != self._state:
            self._state = state
            self._observer.emit_event(DeviceState("meter", state, active=True))

    def _describe_state(self) -> str:
        if any(meter.acquisition_mode != "steady" and not meter.is_sampling for meter in self._meters):
            return KnownState.WAITING_FOR_TRIGGER
        rates = [
            format_si(1 / stream.period_s, "S/s", 3)
            for meter, stream in self._meters.items()
            if meter.acquisition_mode != "one-shot" and stream.name != MODEL_STREAM
        ]
        return ", ".join(["recording", *rates])

    def stop(self, run_guarded: GuardedRunner) -> None:
        """Stop and drain every meter. `run_guarded` keeps one meter's error from losing another's samples."""
        self._start_or_stop_s = self._get_time_s()
        for meter in self._started_meters:
            run_guarded(meter.stop)
        for meter in self._started_meters:
            run_guarded(partial(self._drain_samples, meter))

    def finalize(self, run_guarded: GuardedRunner, reached_end: bool) -> None:
        """Store the last samples, once the target's log is in. If `reached_end`, check each meter."""
        for meter in self._started_meters:
            run_guarded(partial(self._store_samples, meter))
            for note in meter.get_final_notes():
                self._add_note(note)
            if reached_end:
                run_guarded(partial(self._check_delivery, meter))
        run_guarded(partial(self._emit_plots, is_final=True))
        self._observer.emit_event(DeviceState("meter", "stopped"))

    def _drain_samples(self, meter: Meter) -> None:
        wait_start_s = self._get_time_s()
        while meter.is_finishing:
            self._store_samples(meter)
            if meter.acquisition_mode == "one-shot" and not self._observer.is_stop_requested():
                wait_start_s = self._get_time_s()
            if self._get_time_s() - wait_start_s > _DRAIN_TIMEOUT_S:
                if meter.acquisition_mode == "one-shot":
                    self._add_note(f"{meter.label} had not finished its capture at STOP, so it gave nothing.")
                    raise Cancelled
                raise DeviceError(
                    f"{meter.label} did not hand over its last samples within {_DRAIN_TIMEOUT_S} s. "
                    "Check its cable."
                )
            self._clock.sleep_until(self._clock.now_ns() + 2_000_000)
        self._store_samples(meter)

    def _check_delivery(self, meter: Meter) -> None:
        if meter not in self._meters_with_samples:
            cause = (
                "Check its connection."
                if meter.acquisition_mode in ("steady", "on target")
                else "Its trigger never came."
            )
            raise DeviceError(f"{meter.label} recorded nothing. {cause}")
        if monitor := self._rate_monitors.get(meter):
            monitor.check_final_rate(self._start_or_stop_s)

    def _store_samples(self, meter: Meter) -> None:
        try:
            for block in meter.read():
                self._writer.append_samples(self._meters[meter].name, block)
                self._meters_with_samples.add(meter)
                if monitor := self._rate_monitors.get(meter):
                    monitor.add_block(block, self._get_time_s())
        finally:
            self._store_probes()
            for note in meter.take_notes():
                self._add_note(note)

    def _store_probes(self) -> None:
        for meter, stream in self._meters.items():
            if probes := meter.take_probes():
                self._writer.append_probes(stream.clock, probes)

    def _emit_plots(self, is_final: bool) -> None:
        for feed in self._feeds:
            if live := feed.read_update(self._writer.signals[feed.rail, "power"], is_final):
                self._observer.emit_event(live)

    def _get_time_s(self) -> float:
        return self._clock.now_ns() / 1e9
