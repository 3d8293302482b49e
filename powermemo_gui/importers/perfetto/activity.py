"""A trace's ftrace events and process tree, as activity records.

Switches, markers and power events go to temporary files as they are decoded. One pass over those finds the
tasks, and a second writes the records, so memory grows only with the number of threads.
"""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.records import (
    EVERY_CPU,
    LABEL,
    MARKER,
    NEVER_NS,
    POWER,
    SPAN,
    SWITCH,
    Activity,
    Boot,
    PowerKind,
    SpanKind,
    StringTable,
)
from powermemo_gui.importers.ftrace import losses as ftrace_losses
from powermemo_gui.importers.ftrace import reader as ftrace
from powermemo_gui.importers.ftrace.power_events import build_labels
from powermemo_gui.importers.ftrace.syntax import TraceEventKind
from powermemo_gui.importers.perfetto import schema
from powermemo_gui.importers.perfetto.clocks import BOOT_CLOCK, TraceClocks
from powermemo_gui.importers.perfetto.clusters import FrequencySignatures
from powermemo_gui.importers.perfetto.continuity import CpuContinuity
from powermemo_gui.importers.perfetto.events import (
    EventBatch,
    Markers,
    PowerEvents,
    SuspendEvents,
    Switches,
    TaskEvents,
    concatenate_columns,
    select_rows,
)
from powermemo_gui.importers.perfetto.exported import PseudoThreads
from powermemo_gui.importers.perfetto.limits import MAX_TID, check_cpus, check_duration
from powermemo_gui.importers.perfetto.process_tree import TreeEntries, decode_process_trees
from powermemo_gui.importers.perfetto.segments import ThreadSegments
from powermemo_gui.importers.perfetto.session import SessionInfo
from powermemo_gui.importers.perfetto.spool import BatchSpool
from powermemo_gui.importers.perfetto.symbols import KernelSymbols
from powermemo_gui.importers.perfetto.tasks import build_tasks
from powermemo_gui.importers.perfetto.wire import DecodeError, Fields

MAX_TASK_EVENTS = 10_000_000


class ActivityCollector:
    """Call `add_packets` for each batch. The temporary files are in `directory`, until `stack` closes."""

    def __init__(
        self, clocks: TraceClocks, session: SessionInfo, directory: Path | None, stack: ExitStack
    ) -> None:
        self.clocks = clocks
        self.session = session
        self.names = StringTable()
        self.cpu_count = 0
        self.frequency_signatures = FrequencySignatures()
        self.continuity = CpuContinuity()
        self.pseudo_threads = PseudoThreads()
        self.switches = stack.enter_context(closing(BatchSpool(Switches, directory)))
        self.markers = stack.enter_context(closing(BatchSpool(Markers, directory)))
        self.power_events = stack.enter_context(closing(BatchSpool(PowerEvents, directory)))
        self.polled_frequencies = stack.enter_context(closing(BatchSpool(PowerEvents, directory)))
        self.task_events: list[TaskEvents] = []
        self.suspend_events: list[SuspendEvents] = []
        self.tree_entries: list[TreeEntries] = []
        self.labels = np.empty(0, LABEL)
        self.is_tid_used = np.zeros(MAX_TID + 1, bool)
        self._symbols = KernelSymbols(self.names)
        self._task_event_count = 0

    def add_packets(self, packets: Fields) -> None:
        bundles = schema.BUNDLE.decode(packets.repeated["ftrace_events"])
        self.clocks.add_bundles(bundles)
        start_ns = self.session.get_start_ns() if self.clocks.ftrace_clock == BOOT_CLOCK else 0
        events = EventBatch(bundles, start_ns, self.names)
        switches, switch_bundle = events.decode_switches()
        self.continuity.add_batch(packets, bundles, events, switches, switch_bundle)
        self.pseudo_threads.extract_spans(switches)
        self.switches.append(switches)
        markers = events.decode_markers()
        self.markers.append(markers)
        for tid in (switches.prev_tid, switches.next_tid, markers.tid):
            self.is_tid_used[tid] = True
        self._add_task_events(packets, events, switches)
        self._add_power_events(packets, events)
        self._add_polled_frequencies(packets)
        self.suspend_events.append(events.decode_suspend_events())
        self._count_cpus(events.bundle_cpu)

    def _add_task_events(self, packets: Fields, events: EventBatch, switches: Switches) -> None:
        dead = select_rows(switches, np.flatnonzero(switches.kind != TraceEventKind.SWITCH))
        deaths = TaskEvents(
            dead.time_ns, dead.kind, dead.prev_tid, dead.prev_name, np.zeros_like(dead.prev_tid)
        )
        self.task_events.append(concatenate_columns([events.decode_task_events(), deaths]))
        trees = packets.repeated["process_tree"]
        tree_ns = self.clocks.convert_packet_times(packets, trees.parent)
        self.tree_entries.append(decode_process_trees(trees, tree_ns, self.names))
        self._task_event_count += len(self.task_events[-1].tid) + len(self.tree_entries[-1].tid)
        if self._task_event_count > MAX_TASK_EVENTS:
            raise DecodeError(
                f"its task events and process tree entries exceed the limit of {MAX_TASK_EVENTS:,}"
            )

    def _add_power_events(self, packets: Fields, events: EventBatch) -> None:
        self._symbols.start_batch(packets)
        bundle_packet = packets.repeated["ftrace_events"].parent
        power = events.decode_power_events(
            lambda bundle, symbol_id: self._symbols.resolve_ids(bundle_packet[bundle], symbol_id)
        )
        self.power_events.append(power)
        self.labels = np.union1d(self.labels, build_labels(power.kind, power.value))
        is_frequency = power.kind == PowerKind.FREQUENCY
        self.frequency_signatures.add_frequencies(power.cpu[is_frequency], power.value[is_frequency])
        self._count_cpus(power.cpu)

    def _add_polled_frequencies(self, packets: Fields) -> None:
        """Each poll lists every CPU's frequency, with 0 for one that is offline."""
        stats = packets.repeated["sys_stats"]
        readings = schema.SYS_STATS.decode(stats).repeated["cpufreq_khz"]
        cpu = check_cpus(np.arange(len(readings)) - np.searchsorted(readings.parent, readings.parent))
        time_ns = self.clocks.convert_packet_times(packets, stats.parent[readings.parent])
        polled = PowerEvents(time_ns, cpu, np.full(len(cpu), PowerKind.FREQUENCY), readings.start)
        self.polled_frequencies.append(select_rows(polled, (polled.value > 0) & (polled.value < 2**31)))
        self._count_cpus(cpu)

    def _count_cpus(self, cpu: Ints) -> None:
        self.cpu_count = max(self.cpu_count, self.session.cpu_count, int(cpu.max(initial=-1)) + 1)


class TraceActivity:
    """The records of a `collector` that has read at least one ftrace event.

    `header` has the names, tasks, spans and labels, and `read_batches` yields the rest. `is_truncated` says
    that the file ended early.
    """

    def __init__(self, collector: ActivityCollector, is_truncated: bool, progress: Progress) -> None:
        self.notes: list[str] = []
        self.switch_count = collector.switches.row_count
        self.marker_count = collector.markers.row_count
        self._collector = collector
        self._convert_times = collector.clocks.convert_ftrace_times
        continuity = collector.continuity
        first_ns, last_ns = self._convert_times(np.array([continuity.first_ns, continuity.last_ns])).tolist()
        check_duration(first_ns, last_ns)
        self._logged_ns = first_ns, last_ns
        task_events = concatenate_columns(collector.task_events)
        self._segments = self._build_segments(task_events, progress)
        tree = concatenate_columns(collector.tree_entries)
        tasks, self._task_of_segment, names = build_tasks(
            self._segments, task_events, tree, collector.names, self._convert_times
        )
        spans = self._find_lost_spans(is_truncated)
        steady_switches = self._resolve_cpus_without_switches(spans)
        suspends = concatenate_columns(collector.suspend_events)
        suspends = select_rows(suspends, np.argsort(suspends.time_ns, kind="stable"))
        spans += ftrace_losses.compute_suspend_spans(
            self._convert_times(suspends.time_ns), suspends.is_suspend.tolist(), first_ns, last_ns
        )
        spans += [*collector.pseudo_threads.spans, (first_ns, last_ns, SpanKind.LOGGED, EVERY_CPU)]
        self.header = Activity(
            Boot(ftrace.CLOCK, collector.cpu_count, "Perfetto"),
            names,
            tasks=tasks,
            switches=steady_switches,
            spans=np.array(spans, SPAN),
            labels=collector.labels,
        )

    def read_batches(self, progress: Progress) -> Iterator[Activity]:
        """Yield the switches, markers and power events. Each CPU's are in order of time."""
        collector = self._collector
        boot = self.header.boot
        row_count = 0
        for switches in collector.switches.read_batches():
            progress("Storing activity", row_count / collector.switches.row_count)
            row_count += len(switches.cpu)
            prev_task = self._find_tasks(switches.prev_tid, switches.time_ns)
            next_task = self._find_tasks(switches.next_tid, switches.time_ns)
            columns = [self._convert_times(switches.time_ns), switches.cpu, prev_task, next_task]
            yield Activity(boot, switches=_build_records(SWITCH, columns))
        for markers in collector.markers.read_batches():
            task = self._find_tasks(markers.tid, markers.time_ns)
            yield Activity(
                boot,
                markers=_build_records(MARKER, [self._convert_times(markers.time_ns), task, markers.name]),
            )
        for power in collector.power_events.read_batches():
            yield Activity(
                boot, power=_build_records(POWER, [self._convert_times(power.time_ns), *power[1:]])
            )
        for polled in collector.polled_frequencies.read_batches():
            yield Activity(boot, power=_build_records(POWER, list(polled)))

    def _build_segments(self, task_events: TaskEvents, progress: Progress) -> ThreadSegments:
        collector = self._collector
        early_ns, _, early_tid = collector.continuity.get_events_without_switches()
        for tid in (task_events.tid, task_events.actor_tid, early_tid):
            collector.is_tid_used[tid] = True
        segments = ThreadSegments(np.flatnonzero(collector.is_tid_used), task_events)
        row_count = 0
        for switches in collector.switches.read_batches():
            progress("Finding the tasks", row_count / collector.switches.row_count)
            row_count += len(switches.cpu)
            segments.add_mentions(switches.prev_tid, switches.time_ns, switches.prev_name)
            segments.add_mentions(switches.next_tid, switches.time_ns, switches.next_name)
        for markers in collector.markers.read_batches():
            segments.add_mentions(markers.tid, markers.time_ns)
        segments.add_mentions(task_events.actor_tid, task_events.time_ns)
        segments.add_mentions(early_tid, early_ns)
        return segments

    def _find_tasks(self, tid: Ints, time_ns: Ints) -> Ints:
        return self._task_of_segment.take(self._segments.find_segments(tid, time_ns))

    def _find_lost_spans(self, is_truncated: bool) -> list[ftrace_losses.Span]:
        collector = self._collector
        session = collector.session
        lacks_end = session.lacks_end or is_truncated
        spans = collector.continuity.find_lost_spans(collector.cpu_count, session.lacks_start, lacks_end)
        if spans:
            self.notes.append(ftrace_losses.LOSS_NOTE)
        spans += collector.continuity.find_unknown_first_slices(collector.cpu_count)
        records = np.array(spans, SPAN)
        for field in ("start_ns", "end_ns"):
            records[field] = self._convert_times(records[field])
        spans = records.tolist()
        if self._logged_ns[0] < session.estimate_start_ns():
            spans += self._find_spans_between_sessions(session.estimate_start_ns())
            self.notes.append(
                "The trace begins with events that an earlier session left in the kernel's buffers. The CPUs "
                "are unknown between the two sessions."
            )
        uncertain_spans = collector.clocks.find_uncertain_spans()
        if uncertain_spans:
            self.notes.append(
                "The trace's ftrace clock stopped in a suspend, so the CPUs are unknown between the clock "
                "snapshots around it. Record with the boot clock, which is Perfetto's default."
            )
        return spans + uncertain_spans

    def _find_spans_between_sessions(self, start_ns: int) -> list[ftrace_losses.Span]:
        """Return for each CPU the time between its switches on either side of `start_ns`."""
        low_ns = np.full(self._collector.cpu_count, self._logged_ns[0])
        high_ns = np.full(self._collector.cpu_count, self._logged_ns[1])
        for switches in self._collector.switches.read_batches():
            time_ns = self._convert_times(switches.time_ns)
            is_early = time_ns < start_ns
            np.maximum.at(low_ns, switches.cpu[is_early], time_ns[is_early])
            np.minimum.at(high_ns, switches.cpu[~is_early], time_ns[~is_early])
        return [(low_ns[cpu], high_ns[cpu], SpanKind.LOST, cpu) for cpu in range(len(low_ns))]

    def _resolve_cpus_without_switches(self, spans: list[ftrace_losses.Span]) -> Array:
        """Return a switch for each CPU that one task held, and add to `spans` where that is unknown."""
        collector = self._collector
        if not collector.switches.row_count:
            return np.empty(0, SWITCH)
        cpus = np.flatnonzero(collector.continuity.first_switch_ns[: collector.cpu_count] == NEVER_NS)
        lost_cpus = [cpu for _, _, _, cpu in spans]
        time_ns, cpu, tid = collector.continuity.get_events_without_switches()
        switches, unknown_spans, notes = ftrace_losses.resolve_cpus_without_switches(
            np.setdiff1d(cpus, lost_cpus),
            self._convert_times(time_ns),
            cpu,
            self._find_tasks(tid, time_ns),
            self._logged_ns,
        )
        spans += unknown_spans
        self.notes += notes
        return switches


def _build_records(dtype: np.dtype[np.void], columns: list[Array]) -> Array:
    return np.asarray(np.rec.fromarrays(columns, dtype=dtype))
