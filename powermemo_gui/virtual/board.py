"""The virtual board: a round-robin scheduler whose CPU rail draws the sum of what is running."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from powermemo_gui.core.records import AWAKE, IDLE_TASK, NO_TASK, PowerKind
from powermemo_gui.virtual.ground_truth import GroundTruth
from powermemo_gui.virtual.power_trace import TruePowerTrace
from powermemo_gui.virtual.processor import GOVERNOR_PERIOD_NS, Cluster, ProcessorConfig
from powermemo_gui.virtual.radio import Radio, Transfer
from powermemo_gui.virtual.steps import (
    BlockMark,
    Exit,
    InstructionMix,
    Print,
    ReadSignal,
    SetPin,
    ShellMark,
    Sleep,
    Spawn,
    TransferData,
    Wait,
    Work,
)
from powermemo_gui.virtual.tracer import ActivityTracer

IDLE_W = 0.25
_TIME_SLICE_NS = 4_000_000
# A thread that last ran for less than this without sleeping prefers a little core.
_MAX_LITTLE_BURST_NS = 8_000_000
_FIRST_PID = 200
_KILLED_EXIT_STATUS = 143
_PIN_V = 3.3
_TIMER_WAKEUP = (PowerKind.FINE_TIMER, "hrtimer_wakeup")
_RADIO_WAKEUP = (PowerKind.INTERRUPT, "wifi")


@dataclass(eq=False)
class SimulatedThread:
    task: int
    spawn: Spawn
    parent: SimulatedThread | None
    children: list[SimulatedThread] = field(default_factory=list)
    awaited_children: list[SimulatedThread] = field(default_factory=list)
    blocks: list[str] = field(default_factory=list)
    work_ns: int = 0
    burst_ns: int = _MAX_LITTLE_BURST_NS
    exit_status: int | None = None
    exit_host_ns: int = 0

    @property
    def leader(self) -> SimulatedThread:
        return self.parent.leader if self.parent and self.spawn.is_thread else self

    @property
    def tid(self) -> int:
        return _FIRST_PID + self.task


class SimulatedBoard:
    """A discrete-event simulation in host time, which moves only in `advance`."""

    def __init__(self, processor: ProcessorConfig, tracer: ActivityTracer, seed: int) -> None:
        self.tracer = tracer
        self.power_trace = TruePowerTrace(IDLE_W)
        self.truth = GroundTruth(IDLE_W)
        self.output: list[str] = []
        self.pin: TruePowerTrace | None = None
        self._now_ns = tracer.device_clock.start_host_ns
        self._running: list[SimulatedThread | None] = [None] * processor.cpus
        self._clusters = processor.create_clusters()
        self._cluster_of_cpu = [cluster for cluster in self._clusters for _ in cluster.cpus]
        self._busy_ns = [0] * processor.cpus
        self._power_w = [0.0] * processor.cpus
        self._ready: deque[SimulatedThread] = deque()
        self._events: list[tuple[int, int, Callable[[], None]]] = []
        self._task_indices = count()
        self._event_sequence = count()
        self.radio = Radio(
            tracer,
            self.truth,
            lambda delay_ns, action: self._schedule(delay_ns, lambda: action(self._now_ns)),
            seed,
        )
        if processor.has_governor:
            for cluster in self._clusters:
                self._trace_frequency(cluster)
            self._schedule(GOVERNOR_PERIOD_NS, self._run_governor)

    def advance(self, host_ns: int) -> None:
        """Run all events up to `host_ns`."""
        while self._events and self._events[0][0] <= host_ns:
            due_ns, _, action = heapq.heappop(self._events)
            self._advance_time(due_ns)
            action()
        self._advance_time(max(host_ns, self._now_ns))
        self.radio.charge_tail(self._now_ns)

    def start_thread(self, spawn: Spawn, parent: SimulatedThread | None = None) -> SimulatedThread:
        thread = SimulatedThread(next(self._task_indices), spawn, parent)
        if parent:
            parent.children.append(thread)
            self.tracer.record_fork(self._now_ns, thread.task, parent.task)
        self._trace_task(thread)
        if spawn.lifetime_s is not None:
            self._schedule(round(spawn.lifetime_s * 1e9), partial(self.kill_thread, thread))
        self._schedule(0, partial(self._wake_thread, thread))
        return thread

    def enable_truth_after(self, delay_s: float | None) -> None:
        """Suspend the ground truth accounting for `delay_s`, or permanently if that is None."""
        self.truth.is_enabled = False
        if delay_s is not None:
            self._schedule(round(delay_s * 1e9), partial(setattr, self.truth, "is_enabled", True))

    def kill_thread(self, thread: SimulatedThread) -> None:
        """Terminate `thread` and all its descendants."""
        for child in thread.children:
            self.kill_thread(child)
        if thread.exit_status is None:
            self._exit_thread(thread, _KILLED_EXIT_STATUS)

    def _advance_time(self, host_ns: int) -> None:
        busy = []
        for cpu, thread in enumerate(self._running):
            if thread:
                busy.append((thread.leader.tid, thread.leader.spawn.name, self._power_w[cpu]))
                self._busy_ns[cpu] += host_ns - self._now_ns
        self.truth.add_cpu_interval((host_ns - self._now_ns) / 1e9, busy)
        if counters := self.tracer.counters:
            counters.advance_to(host_ns, IDLE_W + sum(power_w for *_, power_w in busy))
        if sampler := self.tracer.sampler:
            start_ns, end_ns = map(self.tracer.device_clock.read_ns, (self._now_ns, host_ns))
            for thread in filter(None, self._running):
                sampler.add_cpu_time(
                    thread.task, thread.leader.spawn.name, thread.blocks, start_ns, end_ns - start_ns
                )
        self._now_ns = host_ns

    def _schedule(self, delay_ns: int, action: Callable[[], None]) -> None:
        heapq.heappush(self._events, (self._now_ns + delay_ns, next(self._event_sequence), action))

    def _wake_thread(self, thread: SimulatedThread, cause: tuple[PowerKind, str] | None = None) -> None:
        if thread.exit_status is None:
            self._ready.append(thread)
            if None in self._running:
                cpu = self._choose_idle_cpu(thread)
                if cause:
                    self.tracer.record_wakeup(self._now_ns, cpu, *cause)
                self._switch_context(cpu)
            thread.burst_ns = 0

    def _choose_idle_cpu(self, thread: SimulatedThread) -> int:
        preferred = self._clusters[0 if thread.burst_ns < _MAX_LITTLE_BURST_NS else -1]
        return next(cpu for cpu in (*preferred.cpus, *range(len(self._running))) if not self._running[cpu])

    def _run_governor(self) -> None:
        for cluster in self._clusters:
            previous_khz = cluster.frequency_khz
            cluster.select_operating_point(
                max(self._busy_ns[cpu] for cpu in cluster.cpus) / GOVERNOR_PERIOD_NS
            )
            if cluster.frequency_khz != previous_khz:
                self._trace_frequency(cluster)
                self._update_power(cluster.cpus)
        self._busy_ns = [0] * len(self._running)
        self._schedule(GOVERNOR_PERIOD_NS, self._run_governor)

    def _trace_frequency(self, cluster: Cluster) -> None:
        for cpu in cluster.cpus:
            self.tracer.record_power_event(self._now_ns, cpu, PowerKind.FREQUENCY, cluster.frequency_khz)

    def _update_power(self, cpus: Iterable[int]) -> None:
        for cpu in cpus:
            thread = self._running[cpu]
            self._power_w[cpu] = (
                thread.spawn.power_w * self._cluster_of_cpu[cpu].power_gain if thread else 0.0
            )
        self.power_trace.set_power(self._now_ns, IDLE_W + sum(self._power_w))

    def _switch_context(self, cpu: int) -> None:
        """Give `cpu` to the next ready thread, or leave it idle."""
        outgoing = self._running[cpu]
        incoming = self._ready.popleft() if self._ready else None
        self._running[cpu] = incoming
        outgoing_task = outgoing.task if outgoing else IDLE_TASK
        self.tracer.record_switch(self._now_ns, cpu, outgoing_task, incoming.task if incoming else IDLE_TASK)
        counters = self.tracer.counters
        if counters and incoming:
            process = incoming.leader.spawn
            counters.switch_task(cpu, outgoing_task, process.name, incoming.spawn.power_w, process.mix)
        elif counters:
            counters.switch_task(cpu, outgoing_task, "", 0, InstructionMix())
        if bool(outgoing) != bool(incoming):
            self.tracer.record_power_event(self._now_ns, cpu, PowerKind.IDLE, AWAKE if incoming else 0)
        self._update_power([cpu])
        if incoming:
            self._schedule(0, partial(self._run_thread, incoming, cpu))

    def _run_thread(self, thread: SimulatedThread, cpu: int) -> None:
        """Execute the running thread's steps, up to the next one that takes time."""
        while not thread.work_ns and thread.exit_status is None:
            match next(thread.spawn.steps, Exit(0)):
                case Work(seconds):
                    thread.work_ns = round(seconds * 1e9)
                case BlockMark(name):
                    self.tracer.record_marker(self._now_ns, thread.task, name)
                    thread.blocks = thread.blocks[:-1] if name is None else [*thread.blocks, name]
                case ShellMark(name):
                    self.tracer.record_shell_marker(self._now_ns, thread.task, name)
                case SetPin(high) if self.pin:
                    self.pin.set_power(self._now_ns, _PIN_V if high else 0.0)
                    self.tracer.pins.append((self.tracer.device_clock.read_ns(self._now_ns), high))
                case Print(text):
                    self.output.append(text)
                case Spawn() as spawn:
                    self.start_thread(spawn, thread)
                case Exit(status):
                    self._exit_thread(thread, status)
                case Sleep(seconds):
                    return self._sleep_thread(thread, cpu, round(seconds * 1e9))
                case ReadSignal(callback):
                    callback(self.radio.signal_dbm)
                case TransferData(size_bytes, sent):
                    owner = thread.leader.tid, thread.leader.spawn.name
                    self.radio.start_transfer(
                        self._now_ns,
                        Transfer(
                            thread.task,
                            owner,
                            size_bytes,
                            sent,
                            partial(self._wake_thread, thread, _RADIO_WAKEUP),
                        ),
                    )
                    return self._switch_context(cpu)
                case Wait(newest_only):
                    children = thread.children[-1:] if newest_only else thread.children
                    thread.awaited_children = [child for child in children if child.exit_status is None]
                    if thread.awaited_children:
                        return self._switch_context(cpu)
        if thread.exit_status is None:
            speed = self._cluster_of_cpu[cpu].speed
            slice_work_ns = min(thread.work_ns, round(_TIME_SLICE_NS * speed))
            thread.work_ns -= slice_work_ns
            thread.burst_ns += slice_work_ns
            self._schedule(round(slice_work_ns / speed), partial(self._end_time_slice, thread, cpu))
        return None

    def _sleep_thread(self, thread: SimulatedThread, cpu: int, duration_ns: int) -> None:
        self._schedule(duration_ns, partial(self._wake_thread, thread, _TIMER_WAKEUP))
        self._switch_context(cpu)

    def _end_time_slice(self, thread: SimulatedThread, cpu: int) -> None:
        if thread.exit_status is None and thread.work_ns and self._ready:
            self._ready.append(thread)
            self._switch_context(cpu)
        else:
            self._run_thread(thread, cpu)

    def _exit_thread(self, thread: SimulatedThread, status: int) -> None:
        thread.exit_status = status
        thread.exit_host_ns = self._now_ns
        self._trace_task(thread)
        self.radio.cancel_transfers(thread.task)
        if thread in self._ready:
            self._ready.remove(thread)
        if thread in self._running:
            self._switch_context(self._running.index(thread))
        if thread.parent and thread in thread.parent.awaited_children:
            thread.parent.awaited_children.remove(thread)
            if not thread.parent.awaited_children:
                self._schedule(0, partial(self._wake_thread, thread.parent))

    def _trace_task(self, thread: SimulatedThread) -> None:
        parent = thread.parent.task if thread.parent else NO_TASK
        exit_ns = None if thread.exit_status is None else self._now_ns
        self.tracer.record_task(
            thread.task, thread.tid, thread.leader.task, parent, thread.spawn.name, exit_ns
        )
