"""The analyses from which a run's tables and plots are made. Each is computed once, on first use."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from powermemo_gui.analysis.activity.grouping import find_group_leaders
from powermemo_gui.analysis.activity.log import ActivityLog
from powermemo_gui.analysis.activity.power_states import PowerStates
from powermemo_gui.analysis.activity.schedule import Schedule, build_schedule
from powermemo_gui.analysis.attribution.events import CpuEvents
from powermemo_gui.analysis.attribution.fit.rails import RailFits, fit_rails
from powermemo_gui.analysis.attribution.fit.result import RailFit
from powermemo_gui.analysis.attribution.intervals import LagCorrection
from powermemo_gui.analysis.attribution.radio import (
    RadioEstimate,
    RadioStates,
    find_radio_host,
    separate_radio,
)
from powermemo_gui.analysis.attribution.split import Attribution
from powermemo_gui.analysis.counters.readings import CounterReadings
from powermemo_gui.analysis.profiles.sample_energy import StackEnergy
from powermemo_gui.analysis.profiles.samples import StackSamples
from powermemo_gui.analysis.wakeups import WakeupAnalysis
from powermemo_gui.analysis.waveform.rails import ExclusiveRail, build_layers, get_min_resolved_duration_s
from powermemo_gui.analysis.wifi.energy import WifiRail
from powermemo_gui.analysis.wifi.traffic import Traffic
from powermemo_gui.core.arrays import Ints
from powermemo_gui.core.calltree import CallTree
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress, ignore_progress
from powermemo_gui.core.streams import MODEL_STREAM, OUTSIDE_RANGE_CHANNEL, combine_sources
from powermemo_gui.core.time_range import TimeRange
from powermemo_gui.runfile.reader import RunFile
from powermemo_gui.runfile.signal import Signal

Result = TypeVar("Result")


class AnalysisContext:
    """A thread-safe cache of one run's analyses. `rail` is one rail's name, or None for all rails."""

    def __init__(self, file: RunFile) -> None:
        self.file = file
        self.span = TimeRange(*(file.details.span_s or file.extent_s))
        self._cache: dict[object, Any] = {}
        self._lock = threading.RLock()

    def has_records(self, kind: str) -> bool:
        """Return whether any boot has records of `kind`, such as `switches`, `samples` or `events`."""
        return any(self.file.get_activity_array(boot, kind).row_count for boot in self.file.boots)

    def require_counters(self) -> None:
        """Raise InputError unless the run has performance counters."""
        if not self.has_records("events"):
            raise InputError(
                f"{self.file.path.name} has no counters. Record it again with some (--counters basic), or "
                "import a log of perf stat with it."
            )

    def get_source(self, rail: str | None) -> str | None:
        """Return the least trustworthy source among the selected rails' streams, or None with no rail."""
        stream_names = {candidate.stream for candidate in self.file.rails if rail in (None, candidate.name)}
        return combine_sources([stream.source for stream in self.file.streams if stream.name in stream_names])

    @property
    def log(self) -> ActivityLog:
        """The tasks, code blocks and lost spans."""
        return self._get_cached("log", lambda: ActivityLog(self.file))

    @property
    def traffic(self) -> Traffic:
        """The Wi-Fi packets, frames and link reports."""
        return self._get_cached("traffic", lambda: Traffic(self.log))

    @property
    def power_states(self) -> PowerStates:
        """The CPUs' idle states, frequencies and wake-up events."""
        return self._get_cached("power states", lambda: PowerStates(self.log))

    @property
    def schedule(self) -> Schedule:
        """The owner of each CPU at each moment."""

        def compute() -> Schedule:
            rail_selections = [None, *(rail.name for rail in self.file.rails)]
            cpu_layers = (
                [layer for layer in self.get_layers(rail) if layer.follows_cpus] for rail in rail_selections
            )
            return build_schedule(
                self.file,
                self.log,
                sorted({get_min_resolved_duration_s(layers) for layers in cpu_layers if layers}),
            )

        return self._get_cached("schedule", compute)

    @property
    def outside_training_range(self) -> Signal | None:
        """1 where the model that stood in for a meter was outside its training range."""

        def compute() -> Signal | None:
            for stream in self.file.streams:
                if stream.name == MODEL_STREAM and OUTSIDE_RANGE_CHANNEL in [
                    channel.name for channel in stream.channels
                ]:
                    signal = self.file.open_channel_signal(stream, OUTSIDE_RANGE_CHANNEL)
                    return signal.with_transform(
                        self.file.clock_graph.get_transform(stream.clock, signal.samples.origin_ns)
                    )
            return None

        return self._get_cached("outside", compute)

    def get_layers(self, rail: str | None) -> list[ExclusiveRail]:
        """Return the selected rails, each minus its nested rails. Raises InputError for an unknown rail."""
        return self._get_cached(("layers", rail), lambda: build_layers(self.file, rail))

    def get_split_layers(self, rail: str | None) -> list[ExclusiveRail]:
        """Return the layers, with the radio's fitted power separated if no rail measures it."""

        def compute() -> list[ExclusiveRail]:
            layers = self.get_layers(rail)
            for host in layers:
                radio = self._get_radio_states(rail).get(host.rail.name)
                fit = radio and self.get_fits(rail).get(host.rail.name)
                if radio and fit and len(fit.radio_w):
                    return separate_radio(layers, host, RadioEstimate.from_levels(host, radio, fit.radio_w))
            return layers

        return self._get_cached(("split layers", rail), compute)

    def get_fits(self, rail: str | None) -> dict[str, RailFit]:
        """Return the fit of each CPU or system rail that has one, by name."""
        return self._get_rail_fits(rail).by_rail

    def _get_rail_fits(self, rail: str | None) -> RailFits:
        def compute() -> RailFits:
            radios = self._get_radio_states(rail)
            return fit_rails(
                self.file, self.get_layers(rail), self.log, self.schedule, self.power_states, radios
            )

        return self._get_cached(("fits", rail), compute)

    def _get_radio_states(self, rail: str | None) -> dict[str, RadioStates]:
        """Return the radio's states by the name of the rail that feeds it, unless it has its own rail."""

        def compute() -> dict[str, RadioStates]:
            is_measured = any(other.role == "wifi" for other in self.file.rails)
            if is_measured or not (self.traffic.is_recorded and self.log.has_switches):
                return {}
            host = find_radio_host(self.get_layers(rail), self.traffic)
            return (
                {host.rail.name: RadioStates.from_traffic(self.traffic, host, self.file.extent_s)}
                if host
                else {}
            )

        return self._get_cached(("radio states", rail), compute)

    def is_wifi_estimated(self, rail: str | None) -> bool:
        """Return whether Wi-Fi energy is fitted from a rail that feeds the whole board."""
        return any(
            isinstance(wifi_rail.layer.inclusive, RadioEstimate) for wifi_rail in self.get_wifi_rails(rail)
        )

    def get_wifi_rails(self, rail: str | None) -> list[WifiRail]:
        """Return the Wi-Fi layers, divided by the traffic. There are none without packet records."""

        def compute() -> list[WifiRail]:
            layers = [layer for layer in self.get_split_layers(rail) if layer.rail.role == "wifi"]
            if not (layers and self.traffic.is_recorded and self.file.extent_s[1]):
                return []
            return [WifiRail(layer, self.traffic, self.file.extent_s) for layer in layers]

        return self._get_cached(("radios", rail), compute)

    def get_attribution(
        self, rail: str | None, split: str, progress: Progress = ignore_progress
    ) -> Attribution:
        """Return the split of CPU energy among threads and blocks. `split` is one of `SPLITS`."""

        def compute() -> Attribution:
            progress("Attributing energy", 0.0)
            fits = self.get_fits(rail) if split == "fitted" else {}
            events = self._get_rail_fits(rail).events if fits else CpuEvents.from_schedule(self.schedule)
            layers = self.get_split_layers(rail)
            return Attribution(self.file, self.log, events, layers, split, fits, self.span, progress)

        return self._get_cached(("attribution", rail, split), compute)

    def get_wakeups(self, rail: str | None) -> WakeupAnalysis:
        """Return the run's division into wake-ups."""
        return self._get_cached(
            ("wakeups", rail),
            lambda: WakeupAnalysis(
                self.file, self.log, self.schedule, self.power_states, self.get_layers(rail), self.span
            ),
        )

    def get_wakeup_correction(self, rail: str | None, split: str, progress: Progress) -> LagCorrection | None:
        """Return what moves the energy of wake-ups back from when it was measured, or None with no fit."""
        if split != "fitted" or not self.get_fits(rail):
            return None
        attribution = self.get_attribution(rail, split, progress)
        cuts_s = self.get_wakeups(rail).cuts_s
        return self._get_cached(("wakeup correction", rail), lambda: LagCorrection(attribution, cuts_s))

    @property
    def counters(self) -> CounterReadings:
        """The performance counters' readings."""
        return self._get_cached("counters", lambda: CounterReadings(self.log, self.schedule))

    @property
    def samples(self) -> StackSamples:
        """The sampled call stacks."""
        return self._get_cached("samples", lambda: StackSamples(self.log))

    def get_call_tree(self, grouping: str) -> tuple[CallTree, Ints]:
        """Return the tree of sampled stacks under a heading for each group, and each sample's node."""
        return self._get_cached(
            ("calls", grouping),
            lambda: self.samples.build_tree(find_group_leaders(self.log, grouping), grouping),
        )

    def get_stack_energy(self, rail: str | None, split: str, progress: Progress) -> StackEnergy:
        """Return the attributed energy of each stack sample."""
        attribution = self.get_attribution(rail, split, progress)
        extent = TimeRange(*self.file.extent_s)
        return self._get_cached(
            ("stack energy", rail, split),
            lambda: StackEnergy(self.log, self.samples, attribution, extent, progress),
        )

    def _get_cached(self, key: object, compute: Callable[[], Result]) -> Result:
        if key not in self._cache:
            with self._lock:
                if key not in self._cache:
                    self._cache[key] = compute()
        return self._cache[key]
