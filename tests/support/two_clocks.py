"""A synthetic board and a meter with independent clocks, written without the product's simulator."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from powermemo_gui.core import records
from powermemo_gui.core.streams import Block, Channel, Formula, Rail, Stream, Tap
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.writer import RunWriter

UPTIME_S = 5000
IDLE_W = 0.4


@dataclass
class TwoClockConfig:
    """The log runs from 0 to `length_s`, and the meter from about `starts_s` to `ends_s` beyond that."""

    length_s: float = 20
    rate_hz: float = 20_000
    cpus: int = 4
    slice_s: float = 0.004
    busy: float = 0.5
    noise_w: float = 0.05
    filters_s: tuple = ()
    averaging: bool = False
    drift: float | None = None
    wander: float = 0
    period_s: float = 0
    bursts_w: float = 0
    rare_cpu: bool = False
    starts_s: float = -3
    ends_s: float = 2


class TwoClockRecording:
    """A log and its power samples, with the true map between their clocks."""

    def __init__(self, pair, seed, jitter_s=0):
        self.config = pair
        random = np.random.default_rng(seed)
        self.drift = random.uniform(-200e-6, 200e-6) if pair.drift is None else pair.drift
        self._zero_s = pair.starts_s * random.uniform(0.5, 1)
        self.switches = np.concatenate([self._generate_cpu_switches(cpu, random) for cpu in range(pair.cpus)])
        self.switches.sort(order="time_ns")
        self._task_w = np.r_[random.permutation(np.geomspace(0.15, 1.5, 12)), 0]
        self._random = random
        self._jitter_s = jitter_s

    def to_meter_s(self, log_s):
        """Map log time to meter time. The drift changes by `wander` over the run."""
        wander_s = self.config.wander * log_s**2 / (2 * self.config.length_s)
        return (log_s - self._zero_s) * (1 + self.drift) + wander_s

    def activity(self):
        span = UPTIME_S * 10**9, round((UPTIME_S + self.config.length_s) * 1e9), records.SpanKind.LOGGED, -1
        tasks = np.array([(n, 100 + n, n, -1, n, records.NEVER_NS) for n in range(12)], records.TASK)
        boot = records.Boot("board", self.config.cpus, "made up")
        names = tuple(f"p{n}" for n in range(12))
        return records.Activity(boot, names, tasks, self.switches, spans=np.array([span], records.SPAN))

    def samples_w(self, batch_size=1 << 21):
        """Yield batches of power samples. Filters are evaluated with 8x oversampling."""
        pair = self.config
        random = self._random
        switches = self.switches
        jitter_s = random.normal(0, self._jitter_s, len(switches))
        time_s = self.to_meter_s(switches["time_ns"] / 1e9 - UPTIME_S) + jitter_s
        steps_w = self._task_w[switches["next"]] - self._task_w[switches["prev"]]
        bursts_s = np.sort(random.uniform(0, pair.length_s, 2 * int(pair.length_s))) if pair.bursts_w else []
        time_s = np.r_[time_s, bursts_s]
        steps_w = np.r_[steps_w, np.resize([pair.bursts_w, -pair.bursts_w], len(bursts_s))]
        order = np.argsort(time_s)
        time_s = np.r_[-1e4, time_s[order], 1e6]
        level_w = IDLE_W + np.r_[0, np.cumsum(steps_w[order])]
        cumulative_j = np.r_[0, np.cumsum(level_w * np.diff(time_s))]
        count = int(self.to_meter_s(pair.length_s + pair.ends_s) * pair.rate_hz)
        oversampling = 8 if pair.filters_s else 1
        states = [np.zeros(1) for _ in pair.filters_s]
        for first_index in range(0, count, batch_size):
            end_index = min(first_index + batch_size, count)
            edge_indices = np.arange(first_index * oversampling, end_index * oversampling + 1)
            edges_s = edge_indices / (pair.rate_hz * oversampling)
            if pair.filters_s and not pair.averaging:
                edges_s -= 0.5 / (pair.rate_hz * oversampling)
            if pair.averaging or pair.filters_s:
                energy_j = np.diff(np.interp(edges_s, time_s, cumulative_j))
                power_w = energy_j * pair.rate_hz * oversampling - IDLE_W
            else:
                power_w = level_w[time_s.searchsorted(edges_s[:-1], "right") - 1] - IDLE_W
            for filter_index, filter_s in enumerate(pair.filters_s):
                rate = 2 * filter_s * pair.rate_hz * oversampling  # the bilinear transform
                power_w, states[filter_index] = lfilter(
                    [1, 1], [1 + rate, 1 - rate], power_w, zi=states[filter_index]
                )
            power_w = power_w.reshape(-1, oversampling)
            power_w = power_w.mean(1) if pair.averaging else power_w[:, 0]
            yield IDLE_W + power_w + pair.noise_w * random.standard_normal(len(power_w), np.float32)

    def format_ftrace(self):
        def describe_task(task_index):
            return ("swapper", 0) if task_index < 0 else (f"p{task_index}", 100 + task_index)

        lines = [
            "# tracer: nop",
            f"<idle>-0 [000] d... {UPTIME_S}.000000: cpu_frequency: state=1000 cpu_id=0",
        ]
        for time_ns, cpu, prev, next_task in self.switches.tolist():
            name, pid = describe_task(prev)
            next_name, next_pid = describe_task(next_task)
            lines.append(
                f"{name}-{pid} [{cpu:03}] d... {time_ns / 1e9:.6f}: sched_switch: prev_comm={name} "
                f"prev_pid={pid} "
                f"prev_prio=120 prev_state=S ==> next_comm={next_name} next_pid={next_pid} next_prio=120"
            )
        return "\n".join(lines) + "\n"

    def _generate_cpu_switches(self, cpu, random):
        pair = self.config
        count = int(pair.length_s / (pair.period_s / 2 or pair.slice_s) * 1.3) + 20
        if pair.rare_cpu and cpu:  # a short time slice about twice a second
            time_s = np.cumsum(np.resize([0.5, 0.003], count) * random.uniform(0.3, 1.7, count))
            task = np.resize([cpu, -1], count)
        elif pair.period_s:
            time_s = 0.001 + (np.arange(count) // 2 + np.arange(count) % 2 * pair.busy) * pair.period_s
            task = np.resize([cpu, -1], count)
        else:
            time_s = np.cumsum(pair.slice_s * (0.1 + random.exponential(0.9, count)))
            task = np.where(
                random.random(count) < pair.busy,
                cpu + pair.cpus * random.integers(0, 12 // pair.cpus, count),
                -1,
            )
        is_logged = time_s < pair.length_s
        task = task[is_logged]
        time_s = time_s[is_logged]
        task[-1] = -1
        previous_task = np.r_[-1, task[:-1]]
        time_ns = UPTIME_S * 10**9 + np.rint(time_s * 1e6).astype(np.int64) * 1000
        switches = np.rec.fromarrays([time_ns, np.full(len(task), cpu), previous_task, task], records.SWITCH)
        return np.asarray(switches)[previous_task != task]


def write_run(path, log, meter=None):
    """Write an unaligned run. If `meter` is given, the power samples come from that recording instead."""
    stream = Stream("meter", "meter", "simulated", (Channel("power", "W", "<f4"),), log.config.rate_hz)
    rail = Rail("CPU", "cpu", "meter", Formula(Tap("power")))
    with RunWriter(path, RunDetails("two clocks"), [stream], [rail], overwrite=True) as writer:
        writer.append_activity(log.activity())
        first_index = 0
        for power_w in (meter or log).samples_w():
            writer.append_samples("meter", Block([power_w], first_index))
            first_index += len(power_w)
        writer.put_clock_maps([])
        writer.finish(status="imported")
    return path


def compute_error_and_bound_s(run, log):
    """Return the maximum alignment error where log and meter overlap, and the reported bound."""
    (clock_map,) = run.file.clock_maps
    log_s = np.linspace(0, log.config.length_s, 400)
    log_s = log_s[(log.to_meter_s(log_s) >= 0) & (log.to_meter_s(log_s) <= run.file.extent_s[1])]
    log_ns = np.rint((UPTIME_S + log_s) * 1e9).astype(int)
    mapped_s = run.file.clock_graph.get_transform(clock_map.source).timestamps_to_run_time(log_ns)
    return np.abs(mapped_s - log.to_meter_s(log_s)).max(), clock_map.error_s


TWO_CLOCK_CONFIGS = {
    "20 kS/s": TwoClockConfig(),
    "20 kS/s, averaging": TwoClockConfig(averaging=True),
    "1 MS/s": TwoClockConfig(rate_hz=1e6, length_s=3),
    "Noise of 1 W": TwoClockConfig(noise_w=1),
    "A radio's 3 W bursts on the rail": TwoClockConfig(bursts_w=3),
    "One CPU, busy for a tenth": TwoClockConfig(cpus=1, slice_s=0.05, busy=0.1, length_s=60),
    "The meter covers only the middle": TwoClockConfig(starts_s=10, ends_s=-8),
    "Drift that changes by 5 ppm in 5 min": TwoClockConfig(length_s=300, wander=5e-6),
    "A supply filter of 200 µs": TwoClockConfig(filters_s=(200e-6,)),
    "Two filters of 100 µs": TwoClockConfig(filters_s=(100e-6, 100e-6)),
    "Periodic, but for a brief turn twice a second": TwoClockConfig(
        cpus=2, period_s=0.01, busy=0.3, rare_cpu=True
    ),
    "Never idle": TwoClockConfig(cpus=2, busy=1, slice_s=0.01, starts_s=3, ends_s=-3),
    "1 kS/s": TwoClockConfig(rate_hz=1000),
    "10 S/s": TwoClockConfig(rate_hz=10, slice_s=0.2, length_s=60),
    "1 S/s, averaging": TwoClockConfig(rate_hz=1, slice_s=3, averaging=True, length_s=120),
}
