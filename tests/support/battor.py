"""The real BattOr recording of a phone, with known power added for chosen threads."""

import gzip
import re

import numpy as np

from powermemo_gui import import_run

POWER_NAME = "pairs/android-chrome.battor.txt.gz"
TRACE_NAME = "pairs/android-chrome.systrace.txt.gz"
# By correlating CPU activity with power, as the samples' notes give it. The sync pulses give 1.1 ms less.
OFFSET_S = -578057.3465
# Every CPU is known in this range.
KNOWN_S = (6.95, 13.42)
_SWITCH = re.compile(r"\[(\d+)\].* (\d+\.\d+): sched_switch:.* next_pid=(\d+)")


class BattorPair:
    def __init__(self, samples):
        self._trace_path = samples / TRACE_NAME
        time_ms, current_ma, voltage_mv = np.loadtxt(samples / POWER_NAME).T
        self._edges_s = np.r_[time_ms, time_ms[-1] + 0.5] / 1000
        self._power_w = current_ma * voltage_mv / 1e6
        with gzip.open(self._trace_path, "rt") as trace:
            self._cpu, stamps_s, self._tid = np.array(_SWITCH.findall(trace.read()), float).T
        self._time_s = stamps_s + OFFSET_S

    def compute_running_s(self, tid, edges_s):
        """Return how long thread `tid` ran between each two of `edges_s`."""
        running_s = np.zeros(len(edges_s) - 1)
        for cpu in np.unique(self._cpu):
            time_s = self._time_s[self._cpu == cpu]
            is_running = self._tid[self._cpu == cpu][:-1] == tid
            running_s += np.diff(
                np.interp(edges_s, time_s, np.r_[0, np.cumsum(is_running * np.diff(time_s))])
            )
        return running_s

    def measure_above_idle_j(self, directory, added_w):
        """Import the pair with `added_w[tid]` while that thread runs, and return each thread's energy."""
        power_w = self._power_w.copy()
        for tid, thread_w in added_w.items():
            power_w += thread_w * self.compute_running_s(tid, self._edges_s) / np.diff(self._edges_s)
        table = np.column_stack([self._edges_s[:-1], power_w])
        np.savetxt(directory / "power.csv", table, "%.6f", ",", header="Time (s),Power (W)", comments="")
        files = {"power": directory / "power.csv", "activity": self._trace_path}
        with import_run(directory / "run.h5", **files, overwrite=True) as run:
            return {row["tid"]: row["above_idle_j"] for row in run.threads(*KNOWN_S)}

    def measure_recovery(self, directory, added_w, original_j):
        """Return the relative error of the energy that each thread of `added_w` gains over `original_j`."""
        changed_j = self.measure_above_idle_j(directory, added_w)
        return [
            (changed_j[tid] - original_j[tid]) / (thread_w * self.compute_running_s(tid, KNOWN_S)[0]) - 1
            for tid, thread_w in added_w.items()
        ]
