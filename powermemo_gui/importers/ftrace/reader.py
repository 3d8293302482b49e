"""ftrace, trace-cmd and systrace text, as activity records."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.records import (
    END_OF_BLOCK,
    EVERY_CPU,
    IDLE_TASK,
    MARKER,
    MAX_CPUS,
    SPAN,
    SWITCH,
    Activity,
    Boot,
    SpanKind,
    StringTable,
)
from powermemo_gui.importers.ftrace import losses as ftrace_losses
from powermemo_gui.importers.ftrace.lifetimes import (
    THREAD_STATE_BY_KIND,
    Lifetimes,
    Mentions,
    build_task_records,
    find_parents,
)
from powermemo_gui.importers.ftrace.lines import TraceColumns, split_trace_lines
from powermemo_gui.importers.ftrace.power_events import build_power_records
from powermemo_gui.importers.ftrace.syntax import (
    UNKNOWN,
    TraceEventKind,
    parse_first_halves,
    parse_heads,
    parse_second_halves,
)

logger = logging.getLogger(__name__)


CLOCK = "activity log"
MAX_STEP_BACK_NS = 1_000_000_000


@dataclass(frozen=True, eq=False)
class KernelLog:
    activity: Activity
    notes: list[str]


def read_ftrace(path: Path, progress: Progress) -> KernelLog:
    """Return the activity records of the kernel trace `path`. Raises InputError if it is invalid."""
    lines = split_trace_lines(path, progress)
    events = _Events(lines)
    time_ns = lines.time_ns
    cpu = events.cpu
    kind = events.kind
    # Old systrace files end in a made-up event at time zero.
    valid_ns = time_ns[(kind != TraceEventKind.CLOCK_SYNC) | (time_ns > 0)]
    first_ns, last_ns = (int(valid_ns.min()), int(valid_ns.max())) if len(valid_ns) else (0, 0)
    cpus = max(ftrace_losses.parse_cpu_count(lines.remarks), int(cpu.max()) + 1)
    if cpus > MAX_CPUS:
        raise InputError(
            f"{path.name} has {cpus} CPUs; the limit is {MAX_CPUS}. Check that it is a kernel trace."
        )
    _check_order(path, events.switches, time_ns, cpu)

    garbled = np.flatnonzero(kind == TraceEventKind.GARBLED_SWITCH)
    if len(garbled) > max(len(events.switches), 1):
        raise InputError(
            f"The sched_switch lines of {path.name} are in a form that PowerMemo does not know. "
            "Give the text of ftrace, systrace or 'trace-cmd report'."
        )
    spans = ftrace_losses.find_lost_spans(lines.remarks, garbled, time_ns, cpu, first_ns, last_ns)
    notes = [ftrace_losses.LOSS_NOTE] if spans else []
    switches = events.build_switch_records()
    if len(switches):
        inferred_switches, unknown_spans, cpu_notes = events.resolve_cpus_without_switches(
            cpus, (first_ns, last_ns)
        )
        switches = np.concatenate([inferred_switches, switches]) if len(inferred_switches) else switches
        spans += unknown_spans
        notes += cpu_notes
    suspend_events = np.flatnonzero((kind == TraceEventKind.SUSPEND) | (kind == TraceEventKind.RESUME))
    spans += ftrace_losses.compute_suspend_spans(
        time_ns[suspend_events], (kind[suspend_events] == TraceEventKind.SUSPEND).tolist(), first_ns, last_ns
    )
    spans.append((first_ns, last_ns, SpanKind.LOGGED, EVERY_CPU))
    tasks = events.build_task_records()
    power = build_power_records(lines, cpu, events.names)
    activity = Activity(
        Boot(CLOCK, cpus, "kernel trace text"),
        events.names.take_new_names(),
        tasks=tasks,
        switches=switches,
        markers=events.build_marker_records(),
        spans=np.array(spans, SPAN),
        **power,
    )
    logger.debug("Read %d events on %d CPUs from %s", len(time_ns), cpus, path.name)
    return KernelLog(activity, notes)


def _check_order(path: Path, switches: Ints, time_ns: Ints, cpu: Ints) -> None:
    """Raise InputError if one CPU's time restarts. Per-CPU logs may be concatenated, though."""
    if (np.diff(time_ns[switches]) < -MAX_STEP_BACK_NS).any():
        by_cpu = switches[np.argsort(cpu[switches], kind="stable")]
        is_backward = (np.diff(time_ns[by_cpu]) < -MAX_STEP_BACK_NS) & (np.diff(cpu[by_cpu]) == 0)
        if is_backward.any():
            jump_s = time_ns[by_cpu[np.argmax(is_backward)]] / 1e9
            raise InputError(
                f"In {path.name} time jumps back after {jump_s:.6f} s. Split it there: it holds two logs."
            )


class _Events:
    """A trace's events. Each mentions up to three threads: its emitter, its subject and one switched in."""

    def __init__(self, lines: TraceColumns) -> None:
        self.names = StringTable()
        self._time_ns = lines.time_ns
        heads = parse_heads(lines.head.distinct, self.names)
        self._heads = heads
        first_halves = parse_first_halves(lines.first_half.distinct, self.names)
        second_halves = parse_second_halves(lines.second_half.distinct, self.names)
        self._head = lines.head.codes
        first = lines.first_half.codes
        second = lines.second_half.codes
        self.cpu = heads.cpu[self._head]
        self.kind = first_halves.kind[first]
        self._name = first_halves.name[first]
        is_switch = (self.kind >= TraceEventKind.SWITCH) & (self.kind <= TraceEventKind.SWITCH_DEAD)
        garbled = is_switch & (second_halves.kind[second] != TraceEventKind.SWITCH)
        self.kind[garbled] = TraceEventKind.GARBLED_SWITCH
        is_switch &= ~garbled
        self.switches = np.flatnonzero(is_switch)

        # A switch's emitter is its subject. Of the events with no subject, one for each head is enough.
        about_task = np.flatnonzero((self.kind >= TraceEventKind.FORK) & (self.kind <= TraceEventKind.EXIT))
        self._mentions_emitter = (self.kind >= TraceEventKind.FORK) & (self.kind <= TraceEventKind.END)
        examples = np.zeros(len(heads.tid), np.int64)
        examples[self._head] = np.arange(len(self._head))
        self._mentions_emitter[examples[:-1]] = True
        self._mentions_emitter &= ~is_switch
        counts = self._mentions_emitter + 2 * is_switch.astype(np.int8)
        counts[about_task] += 1
        self._first_mention = np.cumsum(counts) - counts  # each event's first mention

        tid, name = np.full((2, int(counts.sum())), UNKNOWN, np.int32)
        sign = np.zeros(len(tid), np.int8)
        self._head_by_mention = np.full(len(tid), UNKNOWN, np.int32)
        emitter_events = np.flatnonzero(self._mentions_emitter)
        tid[self._first_mention[emitter_events]] = heads.tid[self._head[emitter_events]]
        self._head_by_mention[self._first_mention[emitter_events]] = self._head[emitter_events]
        for events, mention in (
            (self.switches, self._first_mention[self.switches]),
            (about_task, self._first_mention[about_task] + 1),
        ):
            subject = first_halves.tid[first[events]]
            line_tid = heads.tid[self._head[events]]
            subject = np.where(subject == UNKNOWN, line_tid, subject)
            tid[mention] = subject
            name[mention] = self._name[events]
            sign[mention] = THREAD_STATE_BY_KIND[self.kind[events]]
            self._head_by_mention[mention] = np.where(subject == line_tid, self._head[events], UNKNOWN)
        mention = self._first_mention[self.switches] + 1
        incoming = second[self.switches]
        tid[mention] = second_halves.tid[incoming]
        name[mention] = second_halves.name[incoming]
        self._lifetimes = Lifetimes(Mentions(tid, np.repeat(lines.time_ns, counts), sign, name))

    def build_switch_records(self) -> Array:
        records = np.empty(len(self.switches), SWITCH)
        mention = self._first_mention[self.switches]
        records["time_ns"] = self._time_ns[self.switches]
        records["cpu"] = self.cpu[self.switches]
        records["prev"] = self._lifetimes.task[mention]
        records["next"] = self._lifetimes.task[mention + 1]
        return records

    def build_marker_records(self) -> Array:
        events = np.flatnonzero((self.kind == TraceEventKind.BEGIN) | (self.kind == TraceEventKind.END))
        events = events[self._lifetimes.task[self._first_mention[events]] != IDLE_TASK]
        records = np.empty(len(events), MARKER)
        records["time_ns"] = self._time_ns[events]
        records["task"] = self._lifetimes.task[self._first_mention[events]]
        records["name"] = np.where(self.kind[events] == TraceEventKind.END, END_OF_BLOCK, self._name[events])
        return records

    def build_task_records(self) -> Array:
        lifetimes = self._lifetimes
        forks = np.flatnonzero((self.kind == TraceEventKind.FORK) | (self.kind == TraceEventKind.FORK_THREAD))
        parent, is_thread = find_parents(
            lifetimes, self._first_mention[forks], self._first_mention[forks] + 1, self.kind[forks]
        )
        # A mention with no head indexes the last one, whose fields are all unknown.
        tgid, shown_name = (
            lifetimes.get_latest_values(values[self._head_by_mention])
            for values in (self._heads.tgid, self._heads.name)
        )
        return build_task_records(lifetimes, tgid, shown_name, parent, is_thread, self.names)

    def resolve_cpus_without_switches(
        self, cpu_count: int, logged_ns: tuple[int, int]
    ) -> tuple[Array, list[ftrace_losses.Span], list[str]]:
        has_no_switch = np.bincount(self.cpu[self.switches], minlength=cpu_count) == 0
        events = np.flatnonzero(self._mentions_emitter & has_no_switch[self.cpu])
        task = self._lifetimes.task[self._first_mention[events]]
        return ftrace_losses.resolve_cpus_without_switches(
            np.flatnonzero(has_no_switch), self._time_ns[events], self.cpu[events], task, logged_ns
        )
