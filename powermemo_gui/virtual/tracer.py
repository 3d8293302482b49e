"""The virtual board's activity log, stamped by the board's own clock."""

from itertools import count
from typing import NamedTuple

import numpy as np

from powermemo_gui.core.radio_records import FRAME, LINK, PACKET, SOCKET, TCP, Phy, WifiFrameKind
from powermemo_gui.core.records import (
    END_OF_BLOCK,
    EVERY_CPU,
    LABEL,
    MARKER,
    NEVER_NS,
    PIN,
    POWER,
    SPAN,
    SWITCH,
    TASK,
    Activity,
    Boot,
    PowerKind,
    SpanKind,
    StringTable,
)
from powermemo_gui.counters.bandwidth import PRESETS
from powermemo_gui.counters.perf_events import CounterInterval, PerfEvent, apply_preset
from powermemo_gui.target.protocol.shell_blocks import ShellBlocks
from powermemo_gui.virtual.clocks import DriftingClock
from powermemo_gui.virtual.counters import CounterSimulator
from powermemo_gui.virtual.stacks import StackSampler

VIRTUAL_CLOCK = "virtual board"
_RADIO_DTYPES = {"sockets": SOCKET, "packets": PACKET, "frames": FRAME, "links": LINK}


def _get_flow(task: int) -> tuple[int, int, int]:
    """Return the protocol, local port and remote port of the task's connection."""
    return TCP, 32_768 + task % 28_000, 443


class ProfilingConfig(NamedTuple):
    stacks_hz: int | None
    events: tuple[PerfEvent, ...]
    interval: CounterInterval


class ActivityTracer:
    def __init__(self, cpus: int, device_clock: DriftingClock, profiling: ProfilingConfig, seed: int) -> None:
        self.boot = Boot(VIRTUAL_CLOCK, cpus, "simulated", "simulated")
        self.device_clock = device_clock
        self._names = StringTable()
        rate_hz, events, interval = profiling
        self.sampler = StackSampler(rate_hz, self._names, seed) if rate_hz else None
        events = apply_preset(events, PRESETS["armv8"])
        self.counters = (
            CounterSimulator(events, interval, cpus, device_clock, self._names, seed) if events else None
        )
        self._since_host_ns = device_clock.start_host_ns
        self._tasks: list[tuple[int, ...]] = []
        self._switches: list[tuple[int, ...]] = []
        self._markers: list[tuple[int, ...]] = []
        self._shell_blocks = ShellBlocks()
        self._radio: dict[str, list[tuple[float, ...]]] = {name: [] for name in _RADIO_DTYPES}
        self._packet_ids = count(1)
        self.pins: list[tuple[int, bool]] = []
        self._power_events: list[tuple[int, ...]] = []
        self._labels = {(PowerKind.IDLE, cpu << 8, self._names.intern("WFI")) for cpu in range(cpus)}
        for cpu in range(cpus):
            self.record_power_event(device_clock.start_host_ns, cpu, PowerKind.IDLE, 0)

    def record_task(
        self, task: int, tid: int, process: int, parent: int, name: str, exit_host_ns: int | None
    ) -> None:
        exit_ns = NEVER_NS if exit_host_ns is None else self.device_clock.read_ns(exit_host_ns)
        self._tasks.append((task, tid, process, parent, self._names.intern(name), exit_ns))

    def record_switch(self, host_ns: int, cpu: int, outgoing: int, incoming: int) -> None:
        self._switches.append((self.device_clock.read_ns(host_ns), cpu, outgoing, incoming))

    def record_marker(self, host_ns: int, task: int, name: str | None) -> None:
        name_index = END_OF_BLOCK if name is None else self._names.intern(name)
        self._markers.append((self.device_clock.read_ns(host_ns), task, name_index))

    def record_shell_marker(self, host_ns: int, shell: int, name: str | None) -> None:
        if name is None:
            self._shell_blocks.end_block(self.device_clock.read_ns(host_ns), shell, shell)
        else:
            self._shell_blocks.begin_block(
                self.device_clock.read_ns(host_ns), shell, self._names.intern(name)
            )

    def record_fork(self, host_ns: int, child: int, parent: int) -> None:
        self._shell_blocks.inherit_blocks(self.device_clock.read_ns(host_ns), child, parent)

    def record_power_event(self, host_ns: int, cpu: int, kind: PowerKind, value: int) -> None:
        self._power_events.append((self.device_clock.read_ns(host_ns), cpu, kind, value))

    def record_wakeup(self, host_ns: int, cpu: int, kind: PowerKind, name: str) -> None:
        name_index = self._names.intern(name)
        self._labels.add((kind, name_index, name_index))
        self.record_power_event(host_ns, cpu, kind, name_index)

    def record_socket(self, host_ns: int, task: int) -> None:
        self._radio["sockets"].append((self.device_clock.read_ns(host_ns), task, *_get_flow(task)))

    def record_frame(
        self,
        task: int,
        sent: bool,
        ip_bytes: int,
        frame_bytes: int,
        mbit_s: int,
        attempts: int,
        delivered: bool,
        host_ns: int,
        signal_dbm: float,
    ) -> None:
        if not (sent or delivered):
            return
        time_ns = self.device_clock.read_ns(host_ns)
        packet_id = next(self._packet_ids) % 2**32
        self._radio["packets"].append(
            (time_ns + (-1000 if sent else 1000), packet_id, sent, ip_bytes, 52, 0, *_get_flow(task))
        )
        rate = Phy.A_G if mbit_s > 2 else Phy.B, 10 * mbit_s, 1, 20, 800, 0, 1, 0
        outcome = (attempts, delivered, 0) if sent else (min(attempts, 2), 1, round(signal_dbm))
        self._radio["frames"].append(
            (time_ns, packet_id, sent, frame_bytes, WifiFrameKind.DATA, *rate, *outcome)
        )

    def record_link(self, host_ns: int, signal_dbm: int | None, mbit_s: int, beacon_count: int) -> None:
        station = (0, *[np.nan] * 4) if signal_dbm is None else (1, signal_dbm, mbit_s, mbit_s, beacon_count)
        self._radio["links"].append(
            (self.device_clock.read_ns(host_ns), *station, np.nan, np.nan, 2437, 20, 1)
        )

    def start_log(self) -> None:
        """Discard the link reports from before the log began."""
        self._radio["links"].clear()

    def drain(self, host_ns: int) -> Activity:
        """Return and clear the records since the last call."""
        logged_span = (
            self.device_clock.read_ns(self._since_host_ns),
            self.device_clock.read_ns(host_ns),
            SpanKind.LOGGED,
            EVERY_CPU,
        )
        profile_records = {
            name: rows
            for profiler in (self.sampler, self.counters)
            if profiler
            for name, rows in profiler.drain().items()
        }
        shell_markers, inherited = self._shell_blocks.finish_batch()
        markers = np.concatenate([np.array(self._markers, MARKER), shell_markers])
        activity = Activity(
            self.boot,
            self._names.take_new_names(),
            tasks=np.array(self._tasks, TASK),
            switches=np.array(self._switches, SWITCH),
            markers=markers[np.argsort(markers["time_ns"], kind="stable")],
            inherited=inherited,
            labels=np.array(sorted(self._labels), LABEL),
            power=np.array(self._power_events, POWER),
            pins=np.array(self.pins, PIN),
            spans=np.array([logged_span], SPAN),
            **{name: np.array(self._radio[name], dtype) for name, dtype in _RADIO_DTYPES.items()},
            **profile_records,
        )
        self._radio = {name: [] for name in _RADIO_DTYPES}
        self._labels = set()
        self._power_events = []
        self.pins = []
        self._since_host_ns = host_ns
        self._tasks = []
        self._switches = []
        self._markers = []
        return activity
