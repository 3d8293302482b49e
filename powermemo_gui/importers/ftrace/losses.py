"""The spans in which a kernel trace lost records, or its system was suspended."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.records import EVERY_CPU, SWITCH, SpanKind

Span = tuple[int, int, SpanKind, int]
LOSS_NOTE = "The log has lost or overwritten records. Energy is unattributed while a CPU is unknown."
# The steps of one suspend follow each other within microseconds. Resuming the devices takes far longer.
_MAX_SUSPEND_STEP_GAP_NS = 10_000_000


def parse_cpu_count(remarks: list[tuple[int, str]]) -> int:
    """Return the CPU count that the trace's header states, or 0."""
    counts = (re.search(r"#P: ?(\d{1,4})|^cpus=(\d{1,4})", text) for _, text in remarks)
    return max((int(match[1] or match[2]) for match in counts if match), default=0)


def find_lost_spans(
    remarks: list[tuple[int, str]], garbled: Ints, time_ns: Ints, cpu: Ints, first_ns: int, last_ns: int
) -> list[Span]:
    """Return the spans lost according to `remarks` and to the unparsable switches at `garbled`.

    A loss lies between its CPU's adjacent records. An overwritten buffer has lost its start.
    """
    losses: dict[int, list[tuple[int, int]]] = {}
    overwritten = False
    for position, text in remarks:
        if match := re.match(r"CPU: ?(\d{1,4}) \[", text):
            losses.setdefault(int(match[1]), []).append((position, position))
        elif match := re.search(r"entries-written: (\d+)/(\d+)", text):
            overwritten |= match[1] != match[2]
        else:
            overwritten |= "buffer started" in text
    for position in garbled.tolist():
        losses.setdefault(int(cpu[position]), []).append((position, position + 1))
    for overwritten_cpu in np.unique(cpu).tolist() if overwritten else ():
        losses.setdefault(overwritten_cpu, []).append((0, 0))
    return compute_lost_spans(losses, cpu, time_ns, time_ns, (first_ns, last_ns))


def compute_lost_spans(
    losses: Mapping[int, Sequence[tuple[int, int]]],
    cpu: Ints,
    start_ns: Ints,
    end_ns: Ints,
    logged_ns: tuple[int, int],
) -> list[Span]:
    """Return a span for each loss, from the end of its CPU's previous record to the start of the next.

    Record i is of `cpu[i]` and lasts from `start_ns[i]` to `end_ns[i]`. `losses` maps a CPU to half-open
    ranges of record indexes; an empty range (i, i) is a loss just before record i. Where the CPU has no
    record on one side, the span reaches that end of `logged_ns`.
    """
    first_ns, last_ns = logged_ns
    spans: list[Span] = []
    for lost_cpu, index_ranges in losses.items():
        records = np.flatnonzero(cpu == lost_cpu)
        before, after = np.searchsorted(records, np.array(index_ranges).reshape(-1, 2)).T
        low_ns = np.r_[first_ns, end_ns[records]][before].tolist()
        high_ns = np.r_[start_ns[records], last_ns][after].tolist()
        pairs = sorted(set(zip(low_ns, high_ns, strict=True)))
        spans += [(low, high, SpanKind.LOST, lost_cpu) for low, high in pairs if low < high]
    return spans


def resolve_cpus_without_switches(
    cpus: Ints, time_ns: Ints, cpu: Ints, task: Ints, logged_ns: tuple[int, int]
) -> tuple[Array, list[Span], list[str]]:
    """Infer who ran on `cpus`, which have no switch, from the `time_ns`, `cpu` and `task` of other events.

    Return a switch for each CPU that one task held throughout, a lost span for each that several tasks
    shared, and a note that names those with no event.
    """
    switches = []
    spans: list[Span] = []
    silent_cpus = []
    for switchless_cpu in cpus.tolist():
        events = np.flatnonzero(cpu == switchless_cpu)
        tasks = np.unique(task[events]).tolist()
        if len(tasks) == 1:
            switches.append((time_ns[events[0]], switchless_cpu, tasks[0], tasks[0]))
        elif tasks:
            spans.append((*logged_ns, SpanKind.LOST, switchless_cpu))
        else:
            silent_cpus.append(str(switchless_cpu))
    notes = []
    if silent_cpus:
        notes.append(f"The log has no event from CPU {', '.join(silent_cpus)}, which counts as idle.")
    return np.array(switches, SWITCH), spans, notes


def compute_suspend_spans(time_ns: Ints, is_suspend: list[bool], first_ns: int, last_ns: int) -> list[Span]:
    """Return a span for each suspend, given the ascending times at which its steps begin and end."""
    steps = []
    since_ns: int | None = first_ns if is_suspend[:1] == [False] else None
    for now_ns, suspends in zip(time_ns.tolist(), is_suspend, strict=True):
        if not suspends and since_ns is not None:
            steps.append((since_ns, now_ns))
        since_ns = now_ns if suspends else None
    if since_ns is not None:
        steps.append((since_ns, last_ns))
    spans: list[Span] = []
    for start_ns, end_ns in steps:
        if spans and start_ns - spans[-1][1] < _MAX_SUSPEND_STEP_GAP_NS:
            start_ns = spans.pop()[0]
        spans.append((start_ns, end_ns, SpanKind.SUSPENDED, EVERY_CPU))
    return spans
