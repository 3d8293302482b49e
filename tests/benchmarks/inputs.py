"""Synthetic runs of any size."""

from dataclasses import replace

import numpy as np
from scipy.signal import lfilter

from powermemo_gui.core import records
from powermemo_gui.core.clocks import ClockMap
from powermemo_gui.core.records import Activity, Boot, SpanKind
from powermemo_gui.core.streams import Block, Channel, Formula, Rail, Stream, Tap
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.writer import RunWriter

TASK_COUNT = 200
CPU_COUNT = 4
VOLTS_PER_CODE = 1e-3
RAILS = [
    Rail(f"rail {n}", "cpu", "daq", Formula(Tap(f"ai{2 * n}"), times=Tap(f"ai{2 * n + 1}"))) for n in range(2)
]


def build_daq_stream(rate_hz):
    channels = tuple(Channel(f"ai{n}", "V", "<i2", (0.0, VOLTS_PER_CODE)) for n in range(4))
    return Stream("daq", "daq", "simulated", channels, rate_hz)


def generate_adc_codes(rows):
    return np.random.default_rng(0).integers(200, 2000, (4, rows), np.int16)


def generate_switches(count, length_s):
    """Return `count` random switches. Each CPU has its own tasks, and idles for a third of its slices."""
    random = np.random.default_rng(1)
    switch_rows = np.zeros(count, records.SWITCH)
    switch_rows["time_ns"] = np.sort(random.integers(0, int(length_s * 1e9), count))
    switch_rows["cpu"] = random.integers(0, CPU_COUNT, count)
    tasks = random.integers(0, TASK_COUNT // CPU_COUNT, count) * CPU_COUNT + switch_rows["cpu"]
    switch_rows["next"] = np.where(random.random(count) < 1 / 3, -1, tasks)
    for cpu in range(CPU_COUNT):
        cpu_rows = np.flatnonzero(switch_rows["cpu"] == cpu)
        switch_rows["prev"][cpu_rows] = np.r_[-1, switch_rows["next"][cpu_rows[:-1]]]
    return switch_rows


def list_frequency_changes(length_s):
    """Each of two clusters takes one of four frequencies every 20 ms."""
    random = np.random.default_rng(2)
    period_count = round(length_s / 0.02)
    changes = np.zeros((period_count, CPU_COUNT), records.POWER)
    changes["time_ns"] = np.arange(period_count)[:, None] * 20_000_000
    changes["cpu"] = np.arange(CPU_COUNT)
    changes["kind"] = records.PowerKind.FREQUENCY
    changes["value"] = np.repeat(random.choice([600, 900, 1200, 1500], (period_count, 2)) * 1000, 2, 1)
    return changes


def generate_board_blocks(log, frequencies, samples, rate_hz):
    """Yield the codes of a board whose two rails follow `log` and `frequencies` behind a 200 µs filter."""
    random = np.random.default_rng(3)
    task_w = np.r_[random.uniform(0.1, 0.4, TASK_COUNT), 0]
    noise = random.normal(0, 5, 1_000_000)
    decay = np.exp(-1 / rate_hz / 200e-6)
    state = np.zeros(1)
    by_cpu = [log[log["cpu"] == cpu] for cpu in range(CPU_COUNT)]
    for first in range(0, samples, len(noise)):
        time_ns = np.arange(first, min(first + len(noise), samples)) * (1e9 / rate_hz)
        power_w = np.full(len(time_ns), 0.3)
        for cpu, cpu_switches in enumerate(by_cpu):
            task = np.r_[-1, cpu_switches["next"]][cpu_switches["time_ns"].searchsorted(time_ns, "right")]
            power_w += task_w[task] * (frequencies["value"][(time_ns // 2e7).astype(int), cpu] / 1.2e6) ** 2
        power_w, state = lfilter([1 - decay], [1, -decay], power_w, zi=state)
        current = (power_w / VOLTS_PER_CODE + noise[: len(power_w)]).astype(np.int16)
        voltage = np.full(len(current), round(1 / VOLTS_PER_CODE), np.int16)
        yield Block([current, voltage, current // 2, voltage], first)


def write_run(path, samples, slices, rate_hz=1e6, is_board=False):
    """The samples are noise, unless `is_board` asks for power that follows the log."""
    block = generate_adc_codes(min(samples, 1_000_000))
    tasks = np.array([(n, 100 + n, n, -1, n, records.NEVER_NS) for n in range(TASK_COUNT)], records.TASK)
    logged = np.array([(0, round(samples / rate_hz * 1e9), SpanKind.LOGGED, -1)], records.SPAN)
    names = tuple(f"task {n}" for n in range(TASK_COUNT))
    with RunWriter(
        path, RunDetails("benchmark"), [build_daq_stream(rate_hz)], RAILS, overwrite=True
    ) as writer:
        log = generate_switches(slices, samples / rate_hz)
        activity = Activity(Boot("board", CPU_COUNT, "synthetic"), names, tasks, log, spans=logged)
        blocks = (Block(list(block), first) for first in range(0, samples, block.shape[1]))
        if is_board:
            frequencies = list_frequency_changes(samples / rate_hz)
            blocks = generate_board_blocks(log, frequencies, samples, rate_hz)
            activity = replace(activity, power=frequencies.ravel())
        for samples_block in blocks:
            writer.append_samples("daq", samples_block)
        writer.append_activity(activity)
        writer.put_clock_maps([ClockMap("board", "daq", (0,), (0,), "synthetic")])
        writer.finish(status="complete")
