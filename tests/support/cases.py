"""Random cases for the reference implementation, and a writer that stores them as run files."""

from itertools import groupby
from random import Random

import numpy as np

from powermemo_gui.core import records
from powermemo_gui.core.clocks import ClockMap
from powermemo_gui.core.records import Activity, Boot, SpanKind
from powermemo_gui.core.streams import Block, Channel, Formula, Rail, Stream, Tap
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.writer import RunWriter
from tests.support.reference import IDLE, TICK_S, Case, RailCase

BLOCKS = ("outer", "inner", "leaf")
FIRST_TID = 100
_OFFSET_NS = 1_700_000_000_123_456_789


def make_random_case(seed):
    random = Random(seed)
    cpu_count = random.randint(1, 4)
    tick_count = random.randint(8, 120)
    # Three tasks per CPU. A task that is not running may migrate to another CPU.
    task_count = 3 * cpu_count
    process_of = []
    for task in range(task_count):
        process_of.append(random.choice([task, task, *process_of[-2:]]))
    logged = random.randint(-5, 4), tick_count + random.randint(-3, 5)
    running = [random.choice([IDLE, cpu]) for cpu in range(cpu_count)]
    switches = []
    for tick in sorted(random.randint(*logged) for _ in range(random.randint(1, 60))):
        cpu = random.randrange(cpu_count)
        incoming = random.choice(
            [IDLE, IDLE, *(task for task in range(cpu_count, task_count) if task not in running)]
        )
        switches.append((tick, cpu, running[cpu], incoming))
        running[cpu] = incoming
    last_indices = {cpu: index for index, (_, cpu, *_) in enumerate(switches)}.values()
    # Drop 5% of the switches, but never a CPU's last.
    switches = [
        switch for index, switch in enumerate(switches) if index in last_indices or random.random() > 0.05
    ]

    def generate_spans(max_count):
        starts = [random.randint(logged[0], logged[1] - 1) for _ in range(random.randint(0, max_count))]
        return [(start, min(start + random.randint(1, 9), logged[1])) for start in starts]

    losses = [(*span, random.randrange(cpu_count)) for span in generate_spans(random.choice([0, 3]))]
    markers = [
        (tick, random.randrange(task_count), random.choice([*BLOCKS, None, None]))
        for tick in sorted(random.randint(*logged) for _ in range(random.randint(0, 40)))
    ]
    rails = []
    for index in range(random.randint(1, 3)):
        step = random.choice([1, 2, 4, 8])
        watts = [random.randint(-2, 40) / 8 for _ in range(max(tick_count // step, 2))]
        watts[1:-1] = [None if random.random() < 0.1 else sample_w for sample_w in watts[1:-1]]
        rail_cpus = random.choice(
            [None, tuple(sorted(random.sample(range(cpu_count), random.randint(1, cpu_count))))]
        )
        role = random.choice(["cpu", "cpu", "system", "wifi", "other"])
        parent = random.choice([None, *(rail.name for rail in rails)])
        rails.append(RailCase(f"rail {index}", role, parent, rail_cpus, step, watts, random.random() < 0.5))
    return Case(
        cpu_count, process_of, logged, switches, losses, generate_spans(random.choice([0, 1])), markers, rails
    )


def write_case(case, path):
    def tick_to_ns(tick):
        return _OFFSET_NS + round(tick * TICK_S * 1e9)

    streams = [_build_stream(rail) for rail in case.rails]
    rails = [
        Rail(rail.name, rail.role, rail.name, Formula(Tap("power")), parent=rail.parent, cpus=rail.cpus)
        for rail in case.rails
    ]
    task_count = len(case.process_of)
    spans = [(tick_to_ns(case.logged[0]), tick_to_ns(case.logged[1]), SpanKind.LOGGED, -1)]
    spans += [(tick_to_ns(start), tick_to_ns(end), SpanKind.LOST, cpu) for start, end, cpu in case.losses]
    spans += [(tick_to_ns(start), tick_to_ns(end), SpanKind.SUSPENDED, -1) for start, end in case.sleeps]
    activity = Activity(
        Boot("board", case.cpus, "test"),
        (*BLOCKS, *(f"task {task}" for task in range(task_count))),
        np.array(
            [
                (n, FIRST_TID + n, case.process_of[n], -1, len(BLOCKS) + n, records.NEVER_NS)
                for n in range(task_count)
            ],
            records.TASK,
        ),
        np.array([(tick_to_ns(tick), *rest) for tick, *rest in case.switches], records.SWITCH),
        np.array(
            [
                (tick_to_ns(tick), task, BLOCKS.index(name) if name else -1)
                for tick, task, name in case.markers
            ],
            records.MARKER,
        ),
        spans=np.array(spans, records.SPAN),
    )
    with RunWriter(path, RunDetails("case"), streams, rails, overwrite=True) as writer:
        for rail in case.rails:
            for block in _generate_blocks(rail):
                writer.append_samples(rail.name, block)
        writer.append_activity(activity)
        writer.put_clock_maps([ClockMap("board", "meter", (_OFFSET_NS,), (0,), "test")])
        writer.finish(status="complete")


def _build_stream(rail):
    period_s = rail.ticks_per_sample * TICK_S
    if rail.stamped:
        return Stream(rail.name, "meter", "simulated", (Channel("power", "W"),), step_s=period_s)
    return Stream(rail.name, "meter", "simulated", (Channel("power", "W", "<i2", (0, 0.125)),), 1 / period_s)


def _generate_blocks(rail):
    period_s = rail.ticks_per_sample * TICK_S
    if rail.stamped:
        count = len(rail.watts)
        yield Block([np.array(rail.watts, float)], 0, np.arange(count) * period_s, np.full(count, period_s))
        return
    for is_sampled, group in groupby(enumerate(rail.watts), lambda pair: pair[1] is not None):
        if is_sampled:
            indices, watts = zip(*group, strict=True)
            yield Block([(np.array(watts) * 8).astype(np.int16)], indices[0])
