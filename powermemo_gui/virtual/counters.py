"""The virtual board's performance counters. Every figure here is invented."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import numpy as np

from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.counter_records import (
    COUNT,
    COUNTER_READING,
    EVENT,
    GAUGE,
    NO_SET,
    PERIOD,
    UNKNOWN_TASK,
    GaugeKind,
)
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.records import StringTable
from powermemo_gui.counters.perf_events import GENERIC, SOFTWARE, CounterInterval, PerfEvent
from powermemo_gui.virtual.clocks import DriftingClock
from powermemo_gui.virtual.steps import InstructionMix

FREQUENCY_HZ = 1.2e9
CORE_V = 1.05
_HARDWARE_COUNTERS = 6
_MULTIPLEX_SLOT_NS = 4_000_000
_GAUGE_PERIOD_NS = 100_000_000
# Watts for a clocked core, and for one instruction, floating-point operation and cache miss per cycle.
_CLOCKED_W = 0.1
_INSTRUCTION_W = 0.45
_FLOAT_W = 0.9
_MISS_W = 30.0
_AMBIENT_C = 35.0
_C_PER_W = 6.0
_THERMAL_TIME_CONSTANT_S = 8.0
_JITTER = 0.04


def compute_events_per_cycle(power_w: float, mix: InstructionMix) -> dict[str, float]:
    """Return events per cycle, by code, for a thread that draws `power_w`. The raw codes are Armv8's."""
    work_w = max(power_w - _CLOCKED_W, 0.01)
    instructions = work_w * (1 - mix.floating - mix.memory) / _INSTRUCTION_W
    misses = work_w * mix.memory / _MISS_W
    loads = 0.3 * instructions
    return {
        "cycles": 1,
        "instructions": instructions,
        "branches": mix.branching * instructions,
        "branch-misses": mix.branching**2 * 0.2 * instructions,
        "cache-references": 0.02 * instructions + 2 * misses,
        "cache-misses": misses,
        "stalled-cycles-backend": min(40 * misses + 0.05, 0.9),
        "dTLB-loads": loads + misses,
        "dTLB-load-misses": 0.05 * misses,
        "page-faults": 2e-5 * misses,
        "cpu-clock": 1e9 / FREQUENCY_HZ,
        "r17": misses,  # lines read from memory
        "r18": 0.4 * misses,  # and written back
        "r75": work_w * mix.floating / _FLOAT_W,
    }


_COUNTABLE = {*compute_events_per_cycle(1, InstructionMix()), "context-switches"}


@dataclass(eq=False)
class _EventSet:
    """Events that are scheduled together, and their counts since the last read."""

    index: int
    slot: int
    events: Ints
    last_read_ns: int
    counts: Floats
    enabled_ns: int = 0
    switches: int = 0


class CounterSimulator:
    """Six hardware events fit at once. More are split into sets, which are time-multiplexed."""

    def __init__(
        self,
        events: Sequence[PerfEvent],
        interval: CounterInterval,
        cpus: int,
        device_clock: DriftingClock,
        names: StringTable,
        seed: int,
    ) -> None:
        self._device_clock = device_clock
        self._names = names
        self._interval = interval
        self._random = Random(seed)
        self._counted_events = [event for event in events if event.code in _COUNTABLE]
        self._now_ns = self._period_start_ns = self._last_gauge_ns = device_clock.start_host_ns
        if interval.event and interval.event not in [event.name for event in self._counted_events]:
            raise InputError(f"The virtual board cannot count {interval.event}. Choose another interval.")
        groups = _group_events(self._counted_events)
        self._sets = [
            [
                _EventSet(cpu * len(groups) + slot, slot, np.array(group), self._now_ns, np.zeros(len(group)))
                for slot, group in enumerate(groups)
            ]
            for cpu in range(cpus)
        ]
        self._events = [(names.intern(event.name), NO_SET) for event in events] + [
            (names.intern(self._counted_events[index].name), event_set.index)
            for sets in self._sets
            for event_set in sets
            for index in event_set.events
        ]
        self._rates_per_ns = np.zeros((cpus, len(self._counted_events)))
        self._process_names = [""] * cpus
        self._is_switch_event = np.array([event.code == "context-switches" for event in self._counted_events])
        self._is_interval_event = np.array([event.name == interval.event for event in self._counted_events])
        self._accumulated_until_ns = [self._now_ns] * cpus
        self._interval_events_per_ns = 0.0
        self._pending_lengths: list[int] = []
        self._remaining_events = np.inf
        self._temperature_c = _AMBIENT_C
        self._in_period = not interval.event
        self._intervals: list[tuple[float, ...]] = []
        self._counts: list[int] = []
        self._periods: list[tuple[int, int]] = []
        self._gauges: list[tuple[float, ...]] = []
        self._truth: dict[str, Floats] = {}
        self._read_gauges()

    @property
    def truth(self) -> dict[str, dict[str, float]]:
        """The true total counts, by process name and event."""
        for cpu in range(len(self._sets)):
            self._accumulate_counts(cpu)
        events = [event.name for event in self._counted_events]
        return {name: dict(zip(events, counts.tolist(), strict=True)) for name, counts in self._truth.items()}

    def restart_periods(self) -> None:
        """Begin a new sequence of periods, as the script starts."""
        self.end_period()
        self._in_period = True
        self._pending_lengths = list(self._interval.lengths)
        self._load_next_length()

    def advance_to(self, host_ns: int, power_w: float) -> None:
        while self._now_ns < host_ns:
            rate_per_ns = self._interval_events_per_ns
            due_ns = self._now_ns + np.ceil(self._remaining_events / rate_per_ns) if rate_per_ns else np.inf
            if self._interval.period_s:
                due_ns = self._period_start_ns + round(self._interval.period_s * 1e9)
            until_ns = int(min(host_ns, due_ns, self._last_gauge_ns + _GAUGE_PERIOD_NS))
            self._remaining_events -= rate_per_ns * (until_ns - self._now_ns)
            self._advance_temperature(until_ns, power_w)
            if until_ns == due_ns:
                self.end_period()
                self._load_next_length()

    def switch_task(self, cpu: int, outgoing: int, name: str, power_w: float, mix: InstructionMix) -> None:
        """Process a context switch. `name` is the incoming process's, and empty for idle."""
        self._accumulate_counts(cpu)
        for event_set in self._sets[cpu]:
            if self._now_ns // _MULTIPLEX_SLOT_NS % len(self._sets[cpu]) == event_set.slot:
                event_set.counts += self._is_switch_event[event_set.events]
                self._read_set(cpu, event_set, outgoing)
            else:
                event_set.switches += 1
        rates = compute_events_per_cycle(power_w, mix) if name else {"cpu-clock": 1e9 / FREQUENCY_HZ}
        jitter_free = "cycles", "cpu-clock"
        self._process_names[cpu] = name
        self._rates_per_ns[cpu] = [
            rates.get(event.code, 0) * (1 if event.code in jitter_free else self._random.gauss(1, _JITTER))
            for event in self._counted_events
        ]
        self._rates_per_ns[cpu] *= FREQUENCY_HZ / 1e9
        if self._interval.event:
            self._interval_events_per_ns = float(self._rates_per_ns[:, self._is_interval_event].sum())

    def end_period(self) -> None:
        self._read_all_sets()
        if self._in_period and self._now_ns > self._period_start_ns:
            self._periods.append(
                (self._device_clock.read_ns(self._period_start_ns), self._device_clock.read_ns(self._now_ns))
            )
        self._period_start_ns = self._now_ns

    def drain(self) -> dict[str, Array]:
        self._read_all_sets()
        batch = {
            "events": np.array(self._events, EVENT),
            "stretches": np.array(self._intervals, COUNTER_READING),
            "counts": np.array(self._counts, COUNT),
            "periods": np.array(self._periods, PERIOD),
            "gauges": np.array(self._gauges, GAUGE),
        }
        self._events = []
        self._intervals = []
        self._counts = []
        self._periods = []
        self._gauges = []
        return batch

    def _load_next_length(self) -> None:
        """Load the next period's length in events. A single length repeats; a list is used once."""
        if not self._pending_lengths:
            self._remaining_events = np.inf
        elif len(self._interval.lengths) == 1:
            self._remaining_events = self._pending_lengths[0]
        else:
            self._remaining_events = self._pending_lengths.pop(0)

    def _accumulate_counts(self, cpu: int) -> None:
        """A CPU's rates are constant between switches, so its counts are accumulated only on demand."""
        sets = self._sets[cpu]
        rate_per_ns = self._rates_per_ns[cpu]
        start_ns = self._accumulated_until_ns[cpu]
        for event_set in sets:
            enabled_ns = _compute_enabled_ns(self._now_ns, event_set.slot, len(sets)) - _compute_enabled_ns(
                start_ns, event_set.slot, len(sets)
            )
            event_set.enabled_ns += enabled_ns
            event_set.counts += rate_per_ns[event_set.events] * enabled_ns
        if name := self._process_names[cpu]:
            self._truth[name] = self._truth.get(name, 0) + rate_per_ns * (self._now_ns - start_ns)
        self._accumulated_until_ns[cpu] = self._now_ns

    def _advance_temperature(self, until_ns: int, power_w: float) -> None:
        decay_minus_one = math.expm1((self._now_ns - until_ns) / 1e9 / _THERMAL_TIME_CONSTANT_S)
        self._temperature_c -= (_AMBIENT_C + _C_PER_W * power_w - self._temperature_c) * decay_minus_one
        self._now_ns = until_ns
        if until_ns == self._last_gauge_ns + _GAUGE_PERIOD_NS:
            self._read_gauges()

    def _read_gauges(self) -> None:
        self._last_gauge_ns = self._now_ns
        time_ns = self._device_clock.read_ns(self._now_ns)
        intern_name = self._names.intern
        self._gauges += [
            (time_ns, round(self._temperature_c, 1), GaugeKind.TEMPERATURE, intern_name("cpu-thermal")),
            (time_ns, FREQUENCY_HZ, GaugeKind.FREQUENCY, intern_name(f"0-{len(self._sets) - 1}")),
            (time_ns, CORE_V, GaugeKind.VOLTAGE, intern_name("vdd_cpu")),
        ]

    def _read_all_sets(self) -> None:
        for cpu, sets in enumerate(self._sets):
            self._accumulate_counts(cpu)
            for event_set in sets:
                if self._now_ns > event_set.last_read_ns:
                    self._read_set(cpu, event_set, UNKNOWN_TASK)

    def _read_set(self, cpu: int, event_set: _EventSet, task: int) -> None:
        enabled_fraction = (
            event_set.enabled_ns / (self._now_ns - event_set.last_read_ns)
            if self._now_ns > event_set.last_read_ns
            else 1
        )
        times_ns = map(self._device_clock.read_ns, (event_set.last_read_ns, self._now_ns))
        self._intervals.append(
            (
                *times_ns,
                enabled_fraction,
                cpu,
                enabled_fraction < 1 or event_set.switches > 0,
                event_set.index,
                task,
            )
        )
        integer_counts = event_set.counts.astype(np.int64)
        self._counts += integer_counts.tolist()
        event_set.counts -= integer_counts
        event_set.last_read_ns = self._now_ns
        event_set.enabled_ns = 0
        event_set.switches = 0


def _group_events(events: Sequence[PerfEvent]) -> list[list[int]]:
    """Return each set's indices into `events`. Software events need no counter, and join the first set."""
    software = [index for index, event in enumerate(events) if GENERIC.get(event.code, (0,))[0] == SOFTWARE]
    hardware = [index for index in range(len(events)) if index not in software]
    groups = [
        hardware[start : start + _HARDWARE_COUNTERS] for start in range(0, len(hardware), _HARDWARE_COUNTERS)
    ]
    if not groups:
        return [software] if software else []
    groups[0] += software
    return groups


def _compute_enabled_ns(time_ns: int, slot: int, slot_count: int) -> int:
    """Return for how long the set in `slot` has been enabled between time 0 and `time_ns`."""
    rounds, remainder_ns = divmod(time_ns, slot_count * _MULTIPLEX_SLOT_NS)
    return rounds * _MULTIPLEX_SLOT_NS + min(
        max(remainder_ns - slot * _MULTIPLEX_SLOT_NS, 0), _MULTIPLEX_SLOT_NS
    )
