"""Synthetic four-core boards with their true energy, independent of the product's simulator and analysis."""

from dataclasses import dataclass, field

import numpy as np
from scipy.signal import lfilter

from powermemo_gui import open_run
from powermemo_gui.core import records
from powermemo_gui.core.clocks import ClockMap
from powermemo_gui.core.streams import Block, Channel, Formula, Rail, Stream, Tap
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.writer import RunWriter

CPU_COUNT = 4
IDLE_W = 0.4
TICK_S = 1e-5
NOISE_W = 0.02


@dataclass
class SyntheticBoard:
    """Twelve processes of 0.15 to 1.5 W. Each other field violates one assumption of the fitted split."""

    length_s: float = 20
    rate_hz: float = 100_000
    phases: bool = False
    scaling: bool = False
    cpu_gain: tuple = (1, 1, 1, 1)
    filter_s: float = 0
    short_lived: int = 0
    averaging: bool = False
    late_s: float = 0
    backlight_w: float = 0
    twins: bool = False
    power_w: list = field(default_factory=lambda: list(np.geomspace(0.15, 1.5, 12)))


BOARDS = {
    "Steady": SyntheticBoard(),
    "Power changes by phase, up to 60%": SyntheticBoard(phases=True),
    "Frequency scaling, 0.4 to 1.6 times the power": SyntheticBoard(scaling=True),
    "Big and little cores, 4 to 1": SyntheticBoard(cpu_gain=(0.4, 0.4, 1.6, 1.6)),
    "Supply filter of 200 µs": SyntheticBoard(filter_s=200e-6),
    "3,000 short-lived processes": SyntheticBoard(short_lived=3000),
    "Supply filter of 2 ms": SyntheticBoard(filter_s=2e-3),
    "10 Hz meter that averages": SyntheticBoard(length_s=60, rate_hz=10, averaging=True),
    "10 Hz meter that averages, and alike processes": SyntheticBoard(
        length_s=60, rate_hz=10, averaging=True, power_w=list(np.linspace(0.45, 0.55, 12))
    ),
    "10 Hz meter that samples": SyntheticBoard(length_s=60, rate_hz=10),
}


def _generate_schedule(board, random, tick_count):
    """Return the running task by [cpu, tick], and each task's name. A process uses one CPU at a time."""
    running = np.full((CPU_COUNT, tick_count), -1, np.int32)
    names = list(range(12))
    free_tick = [0] * CPU_COUNT
    busy_until = np.zeros(12)
    task_weights = random.uniform(0.3, 1, 12)
    while (now := min(free_tick)) < tick_count:
        cpu = free_tick.index(now)
        length = 50 + int(random.exponential(400))
        free_tick[cpu] = now + length
        ready = np.flatnonzero(busy_until <= now)
        if random.random() < 0.35:
            continue
        task = random.choice(ready, p=task_weights[ready] / task_weights[ready].sum())
        if random.random() < board.short_lived * 450 / (CPU_COUNT * tick_count * 0.65):
            names.append(random.integers(3, 12, endpoint=False) // 4 + 12)
            running[cpu, now : now + length] = len(names) - 1
        else:
            running[cpu, now : now + length] = task
            busy_until[task] = now + length
    if board.backlight_w:  # the backlight and process 0 both start halfway
        running[:, : tick_count // 2][running[:, : tick_count // 2] == 0] = -1
    if board.twins:
        running[np.isin(running, (0, 11))] = -1
        running[:2, np.arange(tick_count) % 3000 < 700] = [[0], [11]]
    return running, names


def record_synthetic_run(board, path, seed):
    """Return the run, and each name's true energy above idle."""
    random = np.random.default_rng(seed)
    tick_count = round(board.length_s / TICK_S)
    running, names = _generate_schedule(board, random, tick_count)
    task_w = (
        np.r_[board.power_w, 0.2, 0.7, 1.4][names]
        * np.r_[np.ones(12), random.uniform(0.8, 1.2, len(names) - 12)]
    )
    cpu_power_w = np.r_[task_w, 0][running] * np.array(board.cpu_gain)[:, None]
    second = (np.arange(tick_count) * TICK_S).astype(int)
    if board.phases:
        phase_gain = random.uniform(0.4, 1.6, (13, second[-1] // 2 + 1))
        cpu_power_w *= phase_gain[np.minimum(running, 12), second // 2]
    if board.scaling:  # a governor that follows the load of the last 20 ms
        load = (running >= 0).mean(0).reshape(-1, 2000).mean(1)
        frequency_gain = np.array([0.4, 0.8, 1.6])[np.digitize(load, (0.55, 0.72))]
        cpu_power_w *= np.repeat(np.roll(frequency_gain, 1), 2000)
    name_index = np.r_[names, 15][running].ravel()
    truth_j = np.bincount(name_index, cpu_power_w.ravel() * TICK_S, 16)[:15]
    rail_w = IDLE_W + cpu_power_w.sum(0) + board.backlight_w * (np.arange(tick_count) >= tick_count // 2)
    if board.filter_s:
        decay = np.exp(-TICK_S / board.filter_s)
        rail_w = lfilter([1 - decay], [1, -decay], rail_w)
    periods = np.roll(rail_w, round(board.late_s / TICK_S)).reshape(-1, round(1 / board.rate_hz / TICK_S))
    noiseless_w = periods.mean(1) if board.averaging else periods[:, 0]
    samples_w = noiseless_w + random.normal(0, NOISE_W, len(periods))
    run = _write_run(path, board, running, names, samples_w)
    return run, {f"p{index}": energy_j for index, energy_j in enumerate(truth_j) if energy_j}


def _write_run(path, board, running, names, samples_w):
    """Write the schedule `running` as switches beside `samples_w`, and return the opened run."""
    tick_count = running.shape[1]
    padded = np.pad(running, ((0, 0), (1, 1)), constant_values=-1)
    tick, cpu = np.nonzero((padded[:, 1:] != padded[:, :-1]).T)
    switches = np.rec.fromarrays(
        [tick * 10_000, cpu, padded[cpu, tick], padded[cpu, tick + 1]], records.SWITCH
    )
    activity = records.Activity(
        records.Boot("board", CPU_COUNT, "made up"),
        tuple(f"p{index}" for index in range(15)),
        np.array([(n, 100 + n, n, -1, name, records.NEVER_NS) for n, name in enumerate(names)], records.TASK),
        np.asarray(switches),
        spans=np.array([(0, tick_count * 10_000, records.SpanKind.LOGGED, -1)], records.SPAN),
    )
    stream = Stream("meter", "meter", "simulated", (Channel("power", "W"),), board.rate_hz)
    rail = Rail("CPU", "cpu", "meter", Formula(Tap("power")))
    with RunWriter(path, RunDetails("made up"), [stream], [rail], overwrite=True) as writer:
        writer.append_samples("meter", Block([samples_w], 0))
        writer.append_activity(activity)
        writer.put_clock_maps([ClockMap("board", "meter", (0,), (0,), "exact")])
        writer.finish(status="complete")
    return open_run(path)


def compute_attribution_errors(run, truth_j, split):
    """For names with 1% of the energy or more, return relative errors and uncertainty coverage."""
    results = []
    for row in run.table("names", split=split):
        true_j = truth_j.get(row["name"], 0)
        if true_j >= 0.01 * sum(truth_j.values()):
            # A slow meter never sees the board idle, so the true idle level is taken out here.
            error_j = abs(row["cpu_energy_j"] - IDLE_W * _compute_idle_share_s(run, row["name"]) - true_j)
            results.append((error_j / true_j, error_j <= (row["uncertainty_j"] or 0)))
    return np.array(results).T


def _compute_idle_share_s(run, name):
    """Return the integral of 1 / (busy CPU count) over the time that `name` ran, from the log alone."""
    (activity,) = run.file.read_activity()
    switches = activity.switches
    is_named = np.r_[activity.tasks["name"] == activity.names.index(name), False]
    named_count = np.cumsum(is_named[switches["next"]].astype(int) - is_named[switches["prev"]])
    busy_count = np.cumsum((switches["next"] >= 0).astype(int) - (switches["prev"] >= 0))
    return (np.diff(switches["time_ns"]) * (named_count / np.maximum(busy_count, 1))[:-1]).sum() / 1e9
