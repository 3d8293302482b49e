"""A board's clusters, operating points and idle states, inferred from its log."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from powermemo_gui.analysis.activity.power_states import PowerStates
from powermemo_gui.analysis.activity.tracks import Track
from powermemo_gui.core.arrays import Floats, Ints
from powermemo_gui.core.records import AWAKE

# More groups than this are cores with a clock each, and are treated as one cluster.
MAX_CLUSTERS = 8
# Idle states are numbered: unknown, awake with no task, and then by depth. Deeper ones share the last number.
IDLE_STATE_COUNT = 6
_MIN_FREQUENCY_AGREEMENT = 0.9
_PROBE_COUNT = 1024


@dataclass(frozen=True, eq=False)
class Topology:
    """An operating point is a cluster at one frequency, and ascends by `point_key`.

    Each cluster has one with the frequency 0, for when the log does not say.
    """

    cluster_of_cpu: Ints
    point_key: Ints

    @classmethod
    def create_uniform(cls, cpu_count: int) -> Topology:
        """Return one cluster of unknown frequency."""
        return cls(np.zeros(cpu_count, np.int32), np.zeros(1, np.int64))

    @classmethod
    def from_frequencies(cls, cpu_count: int, frequency_khz: dict[int, Track]) -> Topology:
        """Return the topology in which CPUs whose frequencies nearly always agree form a cluster."""
        tracks = {cpu: track for cpu, track in frequency_khz.items() if cpu < cpu_count}
        cluster_of_cpu = _group_cpus(cpu_count, tracks)
        keys = [_encode_point(cluster_of_cpu, np.zeros(cpu_count, np.int64))]
        keys += [_encode_point(cluster_of_cpu[cpu], track.value) for cpu, track in tracks.items()]
        return cls(cluster_of_cpu, np.unique(np.concatenate(keys)))

    @property
    def cluster_count(self) -> int:
        return int(self.cluster_of_cpu.max()) + 1

    @property
    def point_cluster(self) -> Ints:
        return self.point_key >> 32

    @property
    def point_frequency_khz(self) -> Ints:
        return self.point_key & 0xFFFFFFFF

    def find_points(self, cpu: int, frequency_khz: Ints) -> Ints:
        """Return the index of `cpu`'s operating point at each frequency. A negative one is unknown."""
        return self.point_key.searchsorted(_encode_point(self.cluster_of_cpu[cpu], frequency_khz))


def number_idle_states(states: PowerStates, values: Ints) -> Ints:
    """Return a number below `IDLE_STATE_COUNT` for each of the `values` of an idle track."""
    depth = np.r_[states.ranks, 0][np.maximum(values, -1)]
    by_depth = np.minimum(2 + depth, IDLE_STATE_COUNT - 1)
    return np.select([values < AWAKE, values == AWAKE], [0, 1], by_depth)


def _encode_point(cluster: Ints, frequency_khz: Ints) -> Ints:
    return np.asarray(cluster, np.int64) << 32 | np.maximum(frequency_khz, 0).astype(np.int64)


def _group_cpus(cpu_count: int, tracks: dict[int, Track]) -> Ints:
    """Return each CPU's cluster. The CPUs with no frequency in `tracks` form one."""
    cluster_of_cpu = np.full(cpu_count, -1)
    probes_s = _choose_probe_times(tracks)
    histories: list[Ints] = []
    for cpu, track in tracks.items():
        history = track.get_values_at(probes_s)
        matches = (cluster for cluster, other in enumerate(histories) if _frequencies_agree(history, other))
        cluster_of_cpu[cpu] = next(matches, len(histories))
        if cluster_of_cpu[cpu] == len(histories):
            histories.append(history)
        if len(histories) > MAX_CLUSTERS:
            return np.zeros(cpu_count, np.int32)
    return np.unique(cluster_of_cpu, return_inverse=True)[1].astype(np.int32)


def _choose_probe_times(tracks: dict[int, Track]) -> Floats:
    """Return times midway between frequency changes, so that rare ones count as much as long plateaus."""
    changes_s = np.unique(np.concatenate([np.empty(0), *(track.time_s[1:-1] for track in tracks.values())]))
    # The CPUs of a cluster report one change a few microseconds apart.
    is_plateau = np.diff(changes_s) > 2e-4
    midpoints_s = ((changes_s[:-1] + changes_s[1:]) / 2)[is_plateau]
    return midpoints_s[:: len(midpoints_s) // _PROBE_COUNT + 1]


def _frequencies_agree(first_khz: Ints, second_khz: Ints) -> bool:
    is_known = (first_khz >= 0) & (second_khz >= 0)
    return bool(is_known.any() and (first_khz == second_khz)[is_known].mean() >= _MIN_FREQUENCY_AGREEMENT)
