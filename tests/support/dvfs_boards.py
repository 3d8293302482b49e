"""Simulated big.LITTLE boards with their true energy, written without the product's simulator or analysis.

    recording = simulate_board(BoardConfig(), METERS["100 S/s, averaging"], seed=1)
    run = write_run(recording, directory / "run.h5")  # with exact clocks
    power_path, trace_path = write_text_files(recording, directory, offset_s=12.3)  # for an import

`EFFECTS` has boards with physics beyond activity factor x V² x f. `read_schedule` takes the schedule of a
real trace, for the parameter `schedule` of `simulate_board`.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import lfilter

from powermemo_gui import open_run
from powermemo_gui.core import records
from powermemo_gui.core.clocks import ClockMap
from powermemo_gui.core.streams import Block, Channel, Formula, Rail, Stream, Tap
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.writer import RunWriter

TICK_S = 1e-5
TICK_NS = 10_000
IDLE = -1
FIRST_PID = 100
GOVERNOR_TICKS = 2000
TIME_SLICE_TICKS = 400
# Indexed [cluster, operating point]. The first half of the CPUs is the little cluster.
FREQUENCY_KHZ = np.array([[600, 900, 1200, 1500], [600, 1100, 1600, 2000]]) * 1000
VOLTAGE_V = np.array([[0.80, 0.88, 0.98, 1.10], [0.80, 0.92, 1.06, 1.25]])
WATTS_PER_V2_GHZ = np.array([[0.16], [0.48]])
FULL_ACTIVITY_W = WATTS_PER_V2_GHZ * VOLTAGE_V**2 * FREQUENCY_KHZ / 1e6
WORK_PER_TICK = FREQUENCY_KHZ / 1e6 * np.array([[0.7], [1.0]])


@dataclass(frozen=True)
class BoardConfig:
    """The fields from `cluster_on_w` on each add an effect. `load` scales every task's work."""

    duration_s: float = 20
    process_count: int = 12
    load: float = 1.0
    idle_w: float = 0.3
    logs_frequency: bool = True
    cluster_on_w: float = 0
    cluster_wakeup_j: float = 0
    leakage_w: float = 0
    converter_loss: float = 0
    contention: float = 0
    backlight_w: float = 0
    phase_spread: float = 0


@dataclass(frozen=True)
class MeterConfig:
    """`filters_s` are the time constants of the supply's poles. A meter stamps its period's start.

    Each conversion has the noise `noise_w`. An averaging meter reports the mean of those in its period.
    """

    rate_hz: float
    filters_s: tuple = ()
    is_averaging: bool = False
    noise_w: float = 0.02
    conversion_rate_hz: float = 5000


METERS = {
    "20 kS/s, no filter": MeterConfig(20_000),
    "5 kS/s behind 1 ms": MeterConfig(5000, (1e-3,)),
    "5 kS/s behind 5 ms": MeterConfig(5000, (5e-3,)),
    "1 kS/s behind 1 ms": MeterConfig(1000, (1e-3,)),
    "100 S/s, averaging": MeterConfig(100, is_averaging=True),
    "100 S/s, averaging, behind 5 ms": MeterConfig(100, (5e-3,), is_averaging=True),
    "10 S/s, averaging": MeterConfig(10, is_averaging=True),
}
# Changes to the board, and poles that are added to the meter's.
EFFECTS = {
    "Cluster wake-up": ({"cluster_on_w": 0.08, "cluster_wakeup_j": 1e-4}, ()),
    "Leakage follows temperature": ({"leakage_w": 0.15}, ()),
    "Converter efficiency": ({"converter_loss": 0.06}, ()),
    "Memory contention": ({"contention": 0.15}, ()),
    "Two-pole filter": ({}, (2e-3, 2e-3)),
    "Backlight": ({"backlight_w": 0.6}, ()),
    "Program phases": ({"phase_spread": 0.5}, ()),
}


@dataclass(frozen=True, eq=False)
class TickSchedule:
    """`task[cpu, tick]` runs, or is `IDLE`. `operating_point[cluster, period]` holds for 20 ms."""

    task: np.ndarray
    operating_point: np.ndarray

    @property
    def cluster_of_cpu(self):
        return np.arange(len(self.task)) * 2 // len(self.task)


@dataclass(frozen=True, eq=False)
class Recording:
    """`above_idle_j` is the truth, by process name."""

    board: BoardConfig
    meter: MeterConfig
    schedule: TickSchedule
    samples_w: np.ndarray
    above_idle_j: dict


def apply_effect(name, board, meter):
    """Return `board` and `meter` with the effect `name` of `EFFECTS`."""
    changes, poles_s = EFFECTS[name]
    return replace(board, **changes), replace(meter, filters_s=poles_s or meter.filters_s)


def choose_operating_point(cluster, current, utilization):
    """Return the slowest operating point that leaves 25% of headroom."""
    required_khz = 1.25 * utilization * FREQUENCY_KHZ[cluster, current]
    return min(int(np.searchsorted(FREQUENCY_KHZ[cluster], required_khz)), 3)


def generate_jobs(board, random, tick_count):
    """Return (release tick, task, work) in time order. Even tasks are periodic, and odd ones bursty."""
    jobs = []
    for task in range(board.process_count):
        demand = random.uniform(0.03, 0.16) * board.load * 12 / board.process_count
        if task % 2 == 0:
            period = random.uniform(800, 10_000)
            releases = np.arange(random.uniform(0, period), tick_count, period)
            work = demand * period * random.uniform(0.8, 1.2, len(releases))
        else:
            period = random.uniform(3000, 40_000)
            releases = np.sort(random.uniform(0, tick_count, max(round(tick_count / period), 1)))
            work = demand * period * random.exponential(1, len(releases))
        jobs += [(int(tick), task, amount) for tick, amount in zip(releases, work, strict=True)]
    return sorted(jobs)


def simulate_schedule(board, random):
    """Run the jobs on 2 + 2 CPUs, round-robin, under a governor that follows each cluster's load."""
    period_count = round(board.duration_s / TICK_S / GOVERNOR_TICKS)
    tick_count = period_count * GOVERNOR_TICKS
    schedule = TickSchedule(np.full((4, tick_count), IDLE, np.int16), np.zeros((2, period_count + 1), int))
    jobs = [(tick_count, 0, 0), *reversed(generate_jobs(board, random, tick_count))]
    big_preference = random.choice([0.1, 0.5, 0.9], board.process_count)
    remaining_work = [0.0] * board.process_count
    running = [IDLE] * 4
    ready = []
    now = 0
    while now < tick_count:
        while jobs[-1][0] <= now:
            _, task, work = jobs.pop()
            if task not in running and task not in ready:
                ready.append(task)
            remaining_work[task] += work
        if ready and IDLE not in running and now % TIME_SLICE_TICKS == 0:
            cpu = now // TIME_SLICE_TICKS % 4
            ready.append(running[cpu])
            running[cpu] = IDLE
        while ready and IDLE in running:
            task = ready.pop(0)
            order = (2, 3, 0, 1) if random.random() < big_preference[task] else (0, 1, 2, 3)
            running[next(cpu for cpu in order if running[cpu] == IDLE)] = task
        period = now // GOVERNOR_TICKS
        speeds = [WORK_PER_TICK[cpu // 2, schedule.operating_point[cpu // 2, period]] for cpu in range(4)]
        busy = [(cpu, task) for cpu, task in enumerate(running) if task != IDLE]
        completions = [now + int(remaining_work[task] / speeds[cpu]) + 1 for cpu, task in busy]
        end = min(jobs[-1][0], (now // TIME_SLICE_TICKS + 1) * TIME_SLICE_TICKS, *completions)
        for cpu, task in busy:
            schedule.task[cpu, now:end] = task
            remaining_work[task] = max(remaining_work[task] - (end - now) * speeds[cpu], 0)
            if not remaining_work[task]:
                running[cpu] = IDLE
        now = end
        if now % GOVERNOR_TICKS == 0:
            run_governor(schedule, period)
    return schedule


def run_governor(schedule, period):
    """Set the operating points of the period after `period`."""
    ticks = slice(period * GOVERNOR_TICKS, (period + 1) * GOVERNOR_TICKS)
    utilization = (schedule.task[:, ticks] != IDLE).mean(1)
    for cluster, points in enumerate(schedule.operating_point):
        peak = utilization[schedule.cluster_of_cpu == cluster].max()
        points[period + 1] = choose_operating_point(cluster, points[period], peak)


def read_schedule(run):
    """Return the schedule of an imported trace, from when every CPU has switched. A thread is a process."""
    (activity,) = run.file.read_activity()
    switches = activity.switches
    cpus = np.unique(switches["cpu"])
    start_ns = max(switches["time_ns"][switches["cpu"] == cpu].min() for cpu in cpus)
    period_count = (switches["time_ns"].max() - start_ns) // (TICK_NS * GOVERNOR_TICKS)
    times_ns = start_ns + np.arange(period_count * GOVERNOR_TICKS) * TICK_NS
    task = np.empty((len(cpus), len(times_ns)), np.int16)
    for row, cpu in enumerate(cpus):
        own = switches[switches["cpu"] == cpu]
        task[row] = own["next"][own["time_ns"].searchsorted(times_ns, "right") - 1]
    schedule = TickSchedule(task, np.zeros((2, period_count + 1), int))
    for period in range(period_count):
        run_governor(schedule, period)
    return schedule


def filter_signal(power_w, time_constant_s):
    decay = np.exp(-TICK_S / time_constant_s)
    return lfilter([1 - decay], [1, -decay], power_w - power_w[0]) + power_w[0]


def compute_cpu_power(board, schedule, random):
    """Return the power that the running task causes, indexed [cpu, tick]."""
    task_count = int(schedule.task.max()) + 1
    tick_count = schedule.task.shape[1]
    activity_factor = np.r_[random.permutation(np.geomspace(0.35, 1.2, task_count)), 0].astype(np.float32)
    memory_intensity = np.r_[random.uniform(0, 1, task_count), 0].astype(np.float32)
    phase_ticks = 150_000
    phase_gain = 1 + board.phase_spread * random.uniform(
        -1, 1, (task_count + 1, tick_count // phase_ticks + 1)
    )
    power_w = activity_factor[schedule.task]
    for cpu, cluster in enumerate(schedule.cluster_of_cpu):
        points = schedule.operating_point[cluster, :-1]
        power_w[cpu] *= np.repeat(FULL_ACTIVITY_W[cluster, points], GOVERNOR_TICKS)
    if board.phase_spread:
        power_w *= phase_gain[schedule.task, np.arange(tick_count) // phase_ticks]
    if board.contention:  # a task stalls, and draws less, while others use the memory
        intensity = memory_intensity[schedule.task]
        power_w /= 1 + 2 * board.contention * intensity * (intensity.sum(0) - intensity)
    for cluster in range(2 if board.cluster_on_w else 0):
        is_busy = schedule.task[schedule.cluster_of_cpu == cluster] != IDLE
        is_on = is_busy.any(0)
        # The energy of a wake-up is drawn in its first 200 µs.
        is_waking = is_on & ~np.r_[np.zeros(20, bool), is_on[:-20]]
        shared_w = (1 + cluster) * (board.cluster_on_w + board.cluster_wakeup_j / 200e-6 * is_waking)
        power_w[schedule.cluster_of_cpu == cluster] += is_busy * (shared_w / is_busy.sum(0).clip(1))
    return power_w


def compute_idle_power(board, active_w, random):
    """Return what the board would draw in each tick if every CPU stopped at that moment."""
    idle_w = np.full(len(active_w), board.idle_w)
    if board.leakage_w:  # 15 K/W with a time constant of 4 s; leakage doubles every 15 K
        rise_k = 15 * filter_signal(np.r_[0, active_w], 4)[1:]
        idle_w += board.leakage_w * 2 ** (rise_k / 15)
    if board.backlight_w:
        toggles = np.sort(random.integers(0, len(active_w), 3))
        idle_w += board.backlight_w * (toggles.searchsorted(np.arange(len(active_w))) % 2)
    return idle_w


def simulate_board(board, meter, seed, schedule=None):
    """Return a `Recording`. `schedule` replaces the simulated one."""
    random = np.random.default_rng(seed)
    schedule = schedule or simulate_schedule(board, random)
    cpu_w = compute_cpu_power(board, schedule, random)
    active_w = cpu_w.sum(0, dtype=float)
    idle_w = compute_idle_power(board, active_w, random)
    rail_w = idle_w + active_w
    if board.converter_loss:  # light loads switch inefficiently, and heavy ones add I²R

        def compute_input_power(load_w):
            return load_w + board.converter_loss * (2 * np.sqrt(load_w) + load_w**2)

        rail_w = compute_input_power(rail_w)
        cpu_w *= (rail_w - compute_input_power(idle_w)) / np.maximum(active_w, 1e-9)
    energy_j = sum(
        np.bincount(tasks + 1, power_w, schedule.task.max() + 2) * TICK_S
        for tasks, power_w in zip(schedule.task, cpu_w, strict=True)
    )
    for time_constant_s in meter.filters_s:
        rail_w = filter_signal(rail_w, time_constant_s)
    period_ticks = round(1 / meter.rate_hz / TICK_S)
    periods_w = rail_w[: len(rail_w) // period_ticks * period_ticks].reshape(-1, period_ticks)
    samples_w = periods_w.mean(1) if meter.is_averaging else periods_w[:, 0]
    conversion_count = max(meter.conversion_rate_hz / meter.rate_hz, 1) if meter.is_averaging else 1
    samples_w = samples_w + random.normal(0, meter.noise_w / np.sqrt(conversion_count), len(samples_w))
    truth_j = {f"p{task}": joules for task, joules in enumerate(energy_j[1:]) if joules}
    return Recording(board, meter, schedule, samples_w, truth_j)


def list_switches(schedule):
    padded = np.pad(schedule.task, ((0, 0), (1, 1)), constant_values=IDLE)
    tick, cpu = np.nonzero((padded[:, 1:] != padded[:, :-1]).T)
    columns = [tick * TICK_NS, cpu, padded[cpu, tick], padded[cpu, tick + 1]]
    return np.asarray(np.rec.fromarrays(columns, records.SWITCH))


def list_frequency_changes(recording):
    if not recording.board.logs_frequency:
        return np.empty(0, records.POWER)
    clusters = recording.schedule.cluster_of_cpu
    points = recording.schedule.operating_point[clusters, :-1]
    period, cpu = np.nonzero(np.diff(points, prepend=-1).T)
    kind = np.full(len(cpu), records.PowerKind.FREQUENCY)
    columns = [
        period * GOVERNOR_TICKS * TICK_NS,
        cpu,
        kind,
        FREQUENCY_KHZ[clusters[cpu], points[cpu, period]],
    ]
    return np.asarray(np.rec.fromarrays(columns, records.POWER))


def write_run(recording, path):
    """Store `recording` with one clock for meter and log, and return the open run."""
    cpu_count, tick_count = recording.schedule.task.shape
    tasks = range(recording.schedule.task.max() + 1)
    activity = records.Activity(
        records.Boot("board", cpu_count, "simulated"),
        tuple(f"p{task}" for task in tasks),
        np.array(
            [(task, FIRST_PID + task, task, -1, task, records.NEVER_NS) for task in tasks], records.TASK
        ),
        list_switches(recording.schedule),
        spans=np.array([(0, tick_count * TICK_NS, records.SpanKind.LOGGED, -1)], records.SPAN),
        power=list_frequency_changes(recording),
    )
    stream = Stream("meter", "meter", "simulated", (Channel("power", "W"),), recording.meter.rate_hz)
    rail = Rail("Board", "system", "meter", Formula(Tap("power")))
    with RunWriter(path, RunDetails("simulated board"), [stream], [rail], overwrite=True) as writer:
        writer.append_samples("meter", Block([recording.samples_w], 0))
        writer.append_activity(activity)
        writer.put_clock_maps([ClockMap("board", "meter", (0,), (0,), "exact")])
        writer.finish(status="complete")
    return open_run(path)


def write_text_files(recording, directory, offset_s=0.0, drift_ppm=0.0):
    """Write a CSV and an ftrace log, and return their paths.

    The log stamps the meter's time t as offset_s + t * (1 + drift_ppm / 1e6).
    """

    def format_task(task):
        return ("swapper", 0) if task == IDLE else (f"p{task}", FIRST_PID + task)

    def format_line(time_ns, cpu, task, body):
        name, pid = format_task(task)
        time_s = offset_s + time_ns / 1e9 * (1 + drift_ppm / 1e6)
        return time_ns, f"{name:>16}-{pid:<7} [{cpu:03}] d..2. {time_s:12.6f}: {body}\n"

    lines = [
        format_line(time_ns, cpu, IDLE, f"cpu_frequency: state={frequency_khz} cpu_id={cpu}")
        for time_ns, cpu, _, frequency_khz in list_frequency_changes(recording).tolist()
    ]
    template = (
        "sched_switch: prev_comm={} prev_pid={} prev_prio=120 prev_state=S ==> "
        "next_comm={} next_pid={} next_prio=120"
    )
    for time_ns, cpu, outgoing, incoming in list_switches(recording.schedule).tolist():
        body = template.format(*format_task(outgoing), *format_task(incoming))
        lines.append(format_line(time_ns, cpu, outgoing, body))
    trace_path = directory / "trace.txt"
    trace_path.write_text("".join(text for _, text in sorted(lines, key=lambda line: line[0])))
    power_path = directory / "power.csv"
    times_s = np.arange(len(recording.samples_w)) / recording.meter.rate_hz
    table = np.column_stack([times_s, recording.samples_w])
    np.savetxt(power_path, table, "%.6f", ",", header="Time (s),Power (W)", comments="")
    return power_path, trace_path


def measure_errors(run, recording, split="fitted"):
    """Return arrays for the processes with at least 1% of the energy above idle.

    They are the relative error of `above_idle_j`, and `uncertainty_j` relative to the same truth. An empty
    `above_idle_j` is an error of 100%.
    """
    threshold_j = 0.01 * sum(recording.above_idle_j.values())
    rows = {row["name"]: row for row in run.table("names", split=split)}
    results = [
        (abs((rows[name]["above_idle_j"] or 0) / true_j - 1), (rows[name]["uncertainty_j"] or 0) / true_j)
        for name, true_j in recording.above_idle_j.items()
        if true_j >= threshold_j
    ]
    return np.array(results).T
