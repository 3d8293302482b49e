"""Pairs of a log and power samples with a known relation between their clocks, for tests and benchmarks."""

from dataclasses import dataclass, replace

import numpy as np

from powermemo_gui import InputError, align_run, import_run
from powermemo_gui.core import records
from powermemo_gui.core.streams import Block, Channel, Formula, Rail, Stream, Tap
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.writer import RunWriter
from tests.support import dvfs_boards

BATTOR_POWER = "pairs/android-chrome.battor.txt.gz"
BATTOR_TRACE = "pairs/android-chrome.systrace.txt.gz"
# From the regulator's sync pulses, which use no scheduler data.
BATTOR_OFFSET_S = -578057.3476


@dataclass(frozen=True, eq=False)
class Case:
    """The log's time t is `(t + offset_s) * (1 + drift)` after the first sample. `power_w` is [rail, row]."""

    activity: records.Activity
    power_w: np.ndarray
    rate_hz: float
    offset_s: float
    drift: float = 0.0

    def crop_power(self, start_s, end_s):
        first_row = round(start_s * self.rate_hz)
        power_w = self.power_w[:, first_row : round(end_s * self.rate_hz)]
        offset_s = self.offset_s - first_row / self.rate_hz / (1 + self.drift)
        return replace(self, power_w=power_w, offset_s=offset_s)

    def crop_log(self, start_s, end_s):
        """Keep the log from `start_s` to `end_s` of the meter's time."""
        start_ns, end_ns = np.clip(
            [round((time_s - self.offset_s) * 1e9) for time_s in (start_s, end_s)],
            *self.activity.get_logged_range_ns(),
        )
        spans = self.activity.spans.copy()
        for field in ("start_ns", "end_ns"):
            spans[field] = spans[field].clip(start_ns, end_ns)
        switches = self.activity.switches
        switches = switches[(switches["time_ns"] >= start_ns) & (switches["time_ns"] <= end_ns)]
        spans = spans[spans["start_ns"] < spans["end_ns"]]
        return replace(self, activity=replace(self.activity, switches=switches, spans=spans))

    def resample(self, factor, is_averaging):
        """Keep the mean or the first of every `factor` samples."""
        row_count = self.power_w.shape[1] // factor
        periods_w = self.power_w[:, : row_count * factor].reshape(-1, row_count, factor)
        power_w = periods_w.mean(-1) if is_averaging else periods_w[..., 0]
        return replace(self, power_w=power_w, rate_hz=self.rate_hz / factor)

    def add_drift(self, drift):
        """Let the meter's clock run fast by `drift`."""
        return replace(self, rate_hz=self.rate_hz / (1 + drift), drift=drift)

    def replace_power(self, power_w):
        return replace(self, power_w=np.atleast_2d(power_w))

    def reverse_part(self, start_fraction, end_fraction):
        """Reverse the samples between two fractions of their number."""
        power_w = self.power_w.copy()
        start, end = (round(fraction * power_w.shape[1]) for fraction in (start_fraction, end_fraction))
        power_w[:, start:end] = self.power_w[:, start:end][:, ::-1]
        return self.replace_power(power_w)

    def skip_samples(self, start_fraction, row_count):
        """Remove `row_count` samples with no trace of a gap."""
        start = round(start_fraction * self.power_w.shape[1])
        return self.replace_power(np.delete(self.power_w, slice(start, start + row_count), axis=1))

    def shuffle_blocks(self, block_count, seed):
        blocks = np.array_split(self.power_w, block_count, axis=1)
        order = np.random.default_rng(seed).permutation(block_count)
        return self.replace_power(np.hstack([blocks[index] for index in order]))


def read_battor_case(samples, directory):
    path = directory / "battor.h5"
    with import_run(path, samples / BATTOR_POWER, samples / BATTOR_TRACE, align=BATTOR_OFFSET_S) as run:
        (stream,) = run.file.streams
        current_a, voltage_v = (run.file.read_channel(stream, channel.name) for channel in stream.channels)
        activity = run.file.read_boot_activity(run.file.boots[0])
    return Case(activity, (current_a * voltage_v)[None], stream.rate_hz, BATTOR_OFFSET_S)


def convert_recording(recording, directory):
    """Return the case of a `dvfs_boards.Recording`."""
    with dvfs_boards.write_run(recording, directory / "board.h5") as run:
        activity = run.file.read_boot_activity(run.file.boots[0])
    return Case(activity, recording.samples_w[None], recording.meter.rate_hz, 0.0)


def simulate_cluster_rails(board, meter, seed, directory):
    """Return a case with three rails: one unrelated to the log, the little cluster's and the big one's."""
    recording = dvfs_boards.simulate_board(board, meter, seed)
    schedule = recording.schedule
    rails_w = [dvfs_boards.simulate_board(board, meter, seed + 1000).samples_w]
    for cluster in range(2):
        task = np.where((schedule.cluster_of_cpu == cluster)[:, None], schedule.task, dvfs_boards.IDLE)
        rails_w.append(dvfs_boards.simulate_board(board, meter, seed, replace(schedule, task=task)).samples_w)
    return convert_recording(recording, directory).replace_power(rails_w)


def write_case(case, path, rail_cpus=None):
    """Store `case` with no alignment. `rail_cpus` has each rail's CPUs."""
    names = [f"rail{index}" for index in range(len(case.power_w))]
    stream = Stream("meter", "meter", "simulated", tuple(Channel(name, "W") for name in names), case.rate_hz)
    rails = [
        Rail(name, "cpu", "meter", Formula(Tap(name)), cpus=cpus)
        for name, cpus in zip(names, rail_cpus or [None] * len(names), strict=True)
    ]
    with RunWriter(path, RunDetails("alignment case"), [stream], rails, overwrite=True) as writer:
        writer.append_activity(case.activity)
        writer.append_samples("meter", Block(list(np.ascontiguousarray(case.power_w)), 0))
        writer.put_clock_maps([])
        writer.finish(status="imported")
    return path


def measure_alignment(case, directory, rail_cpus=None):
    """Return the worst error and the stated bound in seconds, or None if the case is refused."""
    try:
        run = align_run(write_case(case, directory / "case.h5", rail_cpus), "auto")
    except InputError as error:
        if "cannot be aligned" not in str(error):
            raise
        return None
    with run:
        (clock_map,) = run.file.clock_maps
    expected_s = (np.array(clock_map.source_ns) / 1e9 + case.offset_s) * (1 + case.drift)
    return np.abs(np.array(clock_map.target_ns) / 1e9 - expected_s).max(), clock_map.error_s
