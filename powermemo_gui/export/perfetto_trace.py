"""A run as a Perfetto trace: CPU slices, frequencies, idle states, code blocks and power tracks."""

import math
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count
from pathlib import Path

import numpy as np
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TracePacket, TrackDescriptor, TrackEvent

from powermemo_gui.analysis.activity.log import BlockIntervals
from powermemo_gui.analysis.activity.schedule import FIRST_TASK, IDLE
from powermemo_gui.analysis.run import Run
from powermemo_gui.analysis.waveform.rails import get_outer_signals
from powermemo_gui.core.arrays import Floats, Ints
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.records import AWAKE, NEVER_NS, PowerKind
from powermemo_gui.core.spans import contains_times, merge_spans, subtract_spans
from powermemo_gui.core.streams import combine_sources
from powermemo_gui.core.time_range import TimeRange
from powermemo_gui.importers.ftrace.syntax import CLONE_THREAD
from powermemo_gui.importers.perfetto.exported import (
    CLIPPED,
    MEASURED,
    NOT_MEASURED,
    POWER,
    SUSPENDED_TID,
    TOTAL_POWER,
    UNKNOWN_TID,
    TrackDescription,
)
from powermemo_gui.runfile.signal import Signal

MAX_SLICES = 5_000_000
_MAX_COUNTER_VALUES = 200_000
_BATCH_SIZE = 10_000
_SLEEPING = 1
# That of nice 0. The log has no priorities, and the viewer draws anything below 100 as real-time.
_DEFAULT_PRIORITY = 120
_IDLE_EXIT = 2**32 - 1
# The viewer sorts tracks by name, and this comes first.
_TOTAL_NAME = "(All rails)"


def write_trace(run: Run, span: TimeRange, rail: str | None, path: Path, progress: Progress) -> None:
    """Write `span` to `path`, with timestamps in ns of run time. Raises InputError above `MAX_SLICES`."""
    log = run.context.log
    uuids = count(1)
    lanes = run.context.schedule.lanes if log.has_switches else []
    slice_count = sum(len(lane.get_entries_between(span.start_s, span.end_s)[1]) for lane in lanes)
    if slice_count > MAX_SLICES:
        raise InputError(
            f"This range has {slice_count:,} slices, and a trace at most {MAX_SLICES:,}. "
            "Choose a shorter one."
        )
    parts = [
        _build_process_trees(run, span),
        _build_power_tracks(run, span, rail, uuids),
        _build_block_slices(run, span, uuids),
        *(_build_switches(run, cpu, span) for cpu in range(len(lanes))),
        *(_build_cpu_states(run, cpu, span) for cpu in range(len(lanes))),
    ]
    with path.open("wb") as file:
        for part_index, part in enumerate(parts):
            for trace in part:
                progress("Writing the trace", part_index / len(parts))
                file.write(trace if isinstance(trace, bytes) else trace.SerializeToString())


def _clip_to_ns(time_s: Floats, span: TimeRange) -> list[int]:
    return np.rint(time_s.clip(span.start_s, span.end_s) * 1e9).astype(np.int64).tolist()


def _add_packet(trace: Trace) -> TracePacket:
    return trace.packet.add(trusted_packet_sequence_id=1)


def _find_first_slices_ns(run: Run, span: TimeRange) -> Ints:
    """Return when each task, or for a process any of its threads, first runs in `span`, or `NEVER_NS`."""
    log = run.context.log
    first_ns = np.full(len(log.tid), NEVER_NS)
    for lane in run.context.schedule.lanes if log.has_switches else []:
        edges_s, owner = lane.get_entries_between(span.start_s, span.end_s)
        slices = np.flatnonzero(owner >= 0)
        np.minimum.at(
            first_ns, run.context.schedule.task_of_owner[owner[slices]], _clip_to_ns(edges_s[slices], span)
        )
    np.minimum.at(first_ns, log.process, first_ns.copy())
    return first_ns


def _build_process_trees(run: Run, span: TimeRange) -> Iterator[Trace]:
    """A task that reuses a thread id gets a fork event and a process tree at its first slice."""
    log = run.context.log
    first_ns = _find_first_slices_ns(run, span)
    trace = Trace()
    initial_tree = _add_packet(trace).process_tree
    used_tids = set()
    for task in np.argsort(first_ns, kind="stable").tolist():
        tid = int(log.tid[task])
        tgid = int(log.tid[log.process[task]])
        is_process = log.process[task] == task
        tree = initial_tree
        if tid in used_tids:
            if first_ns[task] == NEVER_NS:
                continue
            bundle = _add_packet(trace).ftrace_events
            bundle.cpu = 0
            fork = bundle.event.add(timestamp=int(first_ns[task]), pid=0 if is_process else tgid).task_newtask
            fork.pid = tid
            fork.comm = log.get_task_name(task)
            fork.clone_flags = 0 if is_process else CLONE_THREAD
            packet = _add_packet(trace)
            packet.timestamp = int(first_ns[task]) + 1
            tree = packet.process_tree
        used_tids.add(tid)
        if is_process:
            parent = log.parent[task]
            ppid = int(log.tid[log.process[parent]]) if parent >= 0 else 0
            tree.processes.add(pid=tid, ppid=ppid, cmdline=[log.get_task_name(task)])
        tree.threads.add(tid=tid, tgid=tgid, name=log.get_task_name(task))
    yield trace


def _build_switches(run: Run, cpu: int, span: TimeRange) -> Iterator[Trace]:
    """There is a switch at each end of `span`, even from idle to idle, so that the trace covers it."""
    log = run.context.log
    schedule = run.context.schedule
    edges_s, owner = schedule.lanes[cpu].get_entries_between(span.start_s, span.end_s)
    tids = [UNKNOWN_TID + cpu, SUSPENDED_TID + cpu, 0, *log.tid.tolist()]
    names = ["[unknown]", "[suspended]", f"swapper/{cpu}", *map(log.get_task_name, range(len(log.tid)))]
    name_index_by_owner = np.r_[:FIRST_TASK, FIRST_TASK + schedule.task_of_owner]
    running = np.r_[IDLE, name_index_by_owner[owner + FIRST_TASK], IDLE]
    switch_indices = np.union1d(np.flatnonzero(np.diff(running)), [0, len(owner)])
    events = list(
        zip(
            _clip_to_ns(edges_s[switch_indices], span),
            running[switch_indices].tolist(),
            running[switch_indices + 1].tolist(),
            strict=True,
        )
    )
    for batch_start in range(0, len(events), _BATCH_SIZE):
        trace = Trace()
        bundle = _add_packet(trace).ftrace_events
        bundle.cpu = cpu
        for time_ns, previous, following in events[batch_start : batch_start + _BATCH_SIZE]:
            switch = bundle.event.add(timestamp=time_ns, pid=tids[previous]).sched_switch
            switch.prev_pid = tids[previous]
            switch.prev_comm = names[previous]
            switch.prev_state = _SLEEPING
            switch.next_pid = tids[following]
            switch.next_comm = names[following]
            switch.prev_prio = switch.next_prio = _DEFAULT_PRIORITY
        yield trace


def _build_cpu_states(run: Run, cpu: int, span: TimeRange) -> Iterator[Trace]:
    """Yield the CPU's frequency and idle events in `span`, after the state in which it starts."""
    states = run.context.power_states
    for kind, field in ((PowerKind.FREQUENCY, "cpu_frequency"), (PowerKind.IDLE, "cpu_idle")):
        events = states.events[(states.events["kind"] == kind) & (states.events["cpu"] == cpu)]
        first, end = np.searchsorted(events["time_s"], [span.start_s, span.end_s], side="right")
        events = events[max(first - 1, 0) : end]
        value = events["value"]
        if kind == PowerKind.IDLE:
            value = np.where(value == AWAKE, _IDLE_EXIT, np.r_[states.ranks, 0][value])
        for batch_start in range(0, len(events), _BATCH_SIZE):
            trace = Trace()
            bundle = _add_packet(trace).ftrace_events
            bundle.cpu = cpu
            times_ns = _clip_to_ns(events["time_s"][batch_start : batch_start + _BATCH_SIZE], span)
            for time_ns, state in zip(
                times_ns, value[batch_start : batch_start + _BATCH_SIZE].tolist(), strict=True
            ):
                payload = getattr(bundle.event.add(timestamp=time_ns, pid=0), field)
                payload.state = state
                payload.cpu_id = cpu
            yield trace


def _build_block_slices(run: Run, span: TimeRange, uuids: Iterator[int]) -> Iterator[Trace]:
    """Yield marked blocks on their threads' tracks, and imported intervals on tracks of their own."""
    log = run.context.log
    trace = Trace()
    paths = log.nesting.paths
    calls = log.nesting.calls
    intervals = log.intervals
    tracks: dict[int, int] = {}
    for task in np.unique(paths.task).tolist():
        thread = _add_track(trace, tracks, task, uuids).thread
        thread.pid = int(log.tid[log.process[task]])
        thread.tid = int(log.tid[task])
    lanes = intervals.name + len(log.names) * _assign_levels(intervals)
    for lane in np.unique(lanes).tolist():
        _add_track(trace, tracks, -1 - lane, uuids).name = log.names[lane % len(log.names)]
    yield trace
    track = np.r_[paths.task[calls.path], -1 - lanes]
    name = np.r_[paths.name[calls.path], intervals.name]
    start_s = np.r_[calls.start_s, intervals.start_s]
    end_s = np.r_[calls.end_s, intervals.end_s]
    visible_calls = np.flatnonzero((end_s > span.start_s) & (start_s < span.end_s) & (end_s > start_s))
    depth = np.r_[paths.depth[calls.path], np.ones(len(intervals.name), int)][visible_calls]
    # At one moment the inner blocks end first, and then the outer ones begin first.
    times_ns = np.array(_clip_to_ns(np.r_[start_s[visible_calls], end_s[visible_calls]], span), np.int64)
    order = np.lexsort((np.r_[depth, -depth], times_ns))
    for batch_start in range(0, len(order), _BATCH_SIZE):
        trace = Trace()
        for edge_index in order[batch_start : batch_start + _BATCH_SIZE].tolist():
            packet = _add_packet(trace)
            packet.timestamp = int(times_ns[edge_index])
            call = visible_calls[edge_index % len(visible_calls)]
            packet.track_event.track_uuid = tracks[track[call]]
            if edge_index < len(visible_calls):
                packet.track_event.type = TrackEvent.TYPE_SLICE_BEGIN
                packet.track_event.name = log.names[name[call]]
            else:
                packet.track_event.type = TrackEvent.TYPE_SLICE_END
        yield trace


def _assign_levels(intervals: BlockIntervals) -> Ints:
    """Return each call's track level. Overlapping calls of one name need a track each, because an end event
    closes its track's latest call.
    """
    levels = np.zeros(len(intervals.name), np.int64)
    heap_by_name = dict[int, list[tuple[float, int]]]()
    for call in np.argsort(intervals.start_s, kind="stable").tolist():
        level_heap = heap_by_name.setdefault(int(intervals.name[call]), [])
        can_reuse_level = level_heap and level_heap[0][0] < intervals.start_s[call] + 1e-10
        level = heappop(level_heap)[1] if can_reuse_level else len(level_heap)
        levels[call] = level
        heappush(level_heap, (intervals.end_s[call], level))
    return levels


def _add_track(trace: Trace, tracks: dict[int, int], key: int, uuids: Iterator[int]) -> TrackDescriptor:
    descriptor = _add_packet(trace).track_descriptor
    descriptor.uuid = tracks[key] = next(uuids)
    return descriptor


def _build_power_tracks(
    run: Run, span: TimeRange, rail: str | None, uuids: Iterator[int]
) -> Iterator[Trace | bytes]:
    """Yield a power track for each rail, and for the sum of the outermost ones if there are several."""
    layers = run.context.get_layers(rail)
    for layer in layers:
        signal = layer.inclusive.signal
        track = TrackDescription(
            content=POWER,
            rail=layer.rail.name,
            role=layer.rail.role,
            source=signal.samples.stream.source,
            parent=layer.rail.parent,
            cpus=layer.rail.cpus,
        )
        yield from _build_power_track(track, [signal], span, uuids)
    signals = [outer.signal for outer in get_outer_signals(layers)]
    source = combine_sources([signal.samples.stream.source for signal in signals])
    if source and len(signals) > 1:
        track = TrackDescription(content=TOTAL_POWER, rail=_TOTAL_NAME, role="system", source=source)
        yield from _build_power_track(track, signals, span, uuids)


def _build_power_track(
    track: TrackDescription, signals: list[Signal], span: TimeRange, uuids: Iterator[int]
) -> Iterator[Trace | bytes]:
    """Yield a counter with the sum of `signals`. It holds through a gap, so child tracks show the gaps.

    The viewer shows a track with children at the top level, and folds the others into one group.
    """
    trace = Trace()
    descriptor = _add_packet(trace).track_descriptor
    descriptor.uuid = next(uuids)
    descriptor.name = f"{track.rail} power ({track.source})"
    descriptor.description = track.format_description()
    descriptor.counter.unit_name = "W"
    yield trace

    span_s = np.array([[span.start_s, span.end_s]])
    gaps_s = _clip_spans([signal.find_gaps_s() for signal in signals], span)
    starts_s = max((_select_sample_starts(signal, span) for signal in signals), key=len)
    cuts_ns = np.unique(_clip_to_ns(np.r_[span_s[0], starts_s, gaps_s.ravel()], span))
    cuts_s = cuts_ns / 1e9
    mean_w = np.sum([signal.compute_statistics(cuts_s).mean for signal in signals], axis=0)
    mean_w[contains_times(gaps_s, (cuts_s[:-1] + cuts_s[1:]) / 2)] = np.nan
    # The last value is repeated, to mark where it ends.
    yield b"".join(_serialize_counter_values(descriptor.uuid, cuts_ns.tolist(), np.r_[mean_w, mean_w[-1:]]))
    for content, spans_s in (
        (MEASURED, subtract_spans(span_s, gaps_s)),
        (NOT_MEASURED, gaps_s),
        (CLIPPED, _clip_spans([signal.find_clipped_s() for signal in signals], span)),
    ):
        if len(spans_s):
            child = track.model_copy(update={"content": content})
            yield _build_child_track(child, next(uuids), descriptor.uuid, _clip_to_ns(spans_s.ravel(), span))


def _select_sample_starts(signal: Signal, span: TimeRange) -> Floats:
    """Return when the samples in `span` start, or every nth of them if there are too many."""
    first, last = signal.find_row_range(span.start_s, span.end_s)
    rows = np.arange(int(first), np.ceil(last), max((last - first) // _MAX_COUNTER_VALUES, 1)).astype(
        np.int64
    )
    return (
        signal.transform.to_run_time(signal.samples.timebase.get_bounds_s(rows)[0])
        if len(rows)
        else np.empty(0)
    )


def _clip_spans(parts_s: list[Floats], span: TimeRange) -> Floats:
    spans_s = merge_spans(parts_s).clip(span.start_s, span.end_s)
    return spans_s[spans_s[:, 1] - spans_s[:, 0] > 1e-9]


def _build_child_track(track: TrackDescription, uuid: int, parent_uuid: int, edges_ns: list[int]) -> Trace:
    """Return a track with a slice from each even entry of `edges_ns` to the next."""
    trace = Trace()
    descriptor = _add_packet(trace).track_descriptor
    descriptor.uuid = uuid
    descriptor.parent_uuid = parent_uuid
    descriptor.name = f"{track.rail}: {track.content}"
    descriptor.description = track.format_description()
    for index, time_ns in enumerate(edges_ns):
        packet = _add_packet(trace)
        packet.timestamp = time_ns
        packet.track_event.track_uuid = uuid
        packet.track_event.name = track.content
        packet.track_event.type = TrackEvent.TYPE_SLICE_END if index % 2 else TrackEvent.TYPE_SLICE_BEGIN
    return trace


def _serialize_counter_values(track: int, times_ns: list[int], values: Floats) -> Iterator[bytes]:
    """Yield a serialized trace per value. Traces concatenate, and reusing a packet is three times as fast."""
    trace = Trace()
    packet = _add_packet(trace)
    event = packet.track_event
    event.type = TrackEvent.TYPE_COUNTER
    event.track_uuid = track
    for time_ns, value in zip(times_ns, values.tolist(), strict=False):
        if not math.isnan(value):
            packet.timestamp = time_ns
            event.double_counter_value = value
            yield trace.SerializeToString()
