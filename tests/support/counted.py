"""Synthetic counter logs, built tick by tick without the product's simulator or analysis."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from powermemo_gui import open_run
from powermemo_gui.core import counter_records as counters
from powermemo_gui.core import records
from powermemo_gui.devices.protocols import TargetUpdate
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.writer import RunWriter

TICK_NS = 1_000_000
TICK_COUNT = 240
TASK_COUNT = 5
ORIGIN_NS = 7_000_000_000


@dataclass
class CounterLog:
    """A log and its ground truth.

    Arrays are indexed [cpu, tick]. The running task is -1 for idle, and true counts are 0 during a pause.
    """

    running_task: np.ndarray
    true_counts: dict
    paused: np.ndarray
    reads: list
    stretches: list  # of event, CPU, first tick, last tick, enabled ticks, count
    activity: records.Activity


def tick_to_ns(tick):
    return ORIGIN_NS + tick * TICK_NS


def generate_counter_log(seed, events=("a", "b", "c"), rotating=False, steady=False):
    """Generate a random log. Odd seeds pause the counters for one period.

    With `rotating`, the last event is multiplexed with the others. With `steady`, rates are constant.
    """
    random = np.random.default_rng(seed)
    cpu_count = int(random.integers(1, 4))
    names = [*(f"task{n}" for n in range(TASK_COUNT)), *events, "absent"]
    running_task = np.array(
        [
            np.repeat(random.integers(-1, TASK_COUNT, 60), random.integers(4, 15, 60))[:TICK_COUNT]
            for _ in range(cpu_count)
        ]
    )
    running_task[:, -1] = np.where(running_task[:, -2] < 0, 0, -1)  # so that every CPU has a switch
    read_ticks = sorted({*range(0, TICK_COUNT + 1, 40), *random.integers(0, TICK_COUNT, 6).tolist()})
    paused = np.zeros(TICK_COUNT, bool)
    pause_index = int(random.integers(1, len(read_ticks) - 2))
    paused[read_ticks[pause_index] : read_ticks[pause_index + 1]] = seed % 2
    rates = random.integers(1, 1000, (len(events), TASK_COUNT + 1, 1 if steady else TICK_COUNT))
    true_counts = {
        event: rates[n][running_task, np.arange(TICK_COUNT) * (not steady)] * ~paused
        for n, event in enumerate(events)
    }
    groups = [events[:-1], events[-1:]] if rotating else [events]
    event_rows = [(names.index(name), counters.NO_SET) for name in (*events, "absent")]
    rows = []
    stretches = []
    switches = []
    for cpu in range(cpu_count):
        changes = (np.flatnonzero(np.diff(running_task[cpu])) + 1).tolist()
        switches += [
            (tick_to_ns(tick), cpu, running_task[cpu, tick - 1], running_task[cpu, tick]) for tick in changes
        ]
        for group_index, group in enumerate(groups):
            set_index = cpu * len(groups) + group_index
            is_enabled = np.arange(TICK_COUNT) // 7 % len(groups) == group_index
            event_rows += [(names.index(name), set_index) for name in group]
            reported_ticks = [tick for tick in changes if is_enabled[tick - 1]]
            boundaries = sorted({*read_ticks, *reported_ticks})
            for start, end in pairwise(boundaries):
                if not paused[start]:
                    enabled_ticks = is_enabled[start:end]
                    counts = [true_counts[event][cpu, start:end] @ is_enabled[start:end] for event in group]
                    is_mixed = not enabled_ticks.all() or any(start < tick < end for tick in changes)
                    task = running_task[cpu, end - 1] if end in reported_ticks else counters.UNKNOWN_TASK
                    duty = enabled_ticks.mean()
                    row = (tick_to_ns(start), tick_to_ns(end), duty, cpu, is_mixed, set_index, task)
                    rows.append((row, counts))
                    stretches += [
                        (event, cpu, start, end, enabled_ticks.sum(), n)
                        for event, n in zip(group, counts, strict=True)
                    ]
    rows.sort(key=lambda row: row[0][1])
    periods = [
        (tick_to_ns(start), tick_to_ns(end)) for start, end in pairwise(read_ticks) if not paused[start]
    ]
    activity = records.Activity(
        records.Boot("target", cpu_count, "made up"),
        tuple(names),
        np.array(
            [(n, 100 + n, n, (n - 1) // 2, n, records.NEVER_NS) for n in range(TASK_COUNT)], records.TASK
        ),
        np.array(sorted(switches), records.SWITCH),
        spans=np.array([(tick_to_ns(0), tick_to_ns(TICK_COUNT), records.SpanKind.LOGGED, -1)], records.SPAN),
        events=np.array(event_rows, counters.EVENT),
        stretches=np.array([row for row, _ in rows], counters.COUNTER_READING),
        counts=np.array([n for _, counts in rows for n in counts], counters.COUNT),
        periods=np.array(periods, counters.PERIOD),
    )
    return CounterLog(running_task, true_counts, paused, read_ticks, stretches, activity)


def write_counter_run(path, activity, output="", documents=()):
    with RunWriter(path, RunDetails("Made up"), overwrite=True) as writer:
        for name, text in documents:
            writer.put_document(name, text)
        writer.append_update(TargetUpdate([activity], output.encode()))
        writer.finish(status="complete")
    return open_run(path)
