"""The power that a board draws in each piece of time, given who runs and at what frequency."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from powermemo_gui.analysis.activity.schedule import FIRST_TASK, IDLE, SUSPENDED, UNKNOWN
from powermemo_gui.analysis.attribution.events import CpuEvents, EventWindow
from powermemo_gui.analysis.attribution.topology import IDLE_STATE_COUNT
from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.jit import LazyJitFunction

# The state of a piece in which threads run and every CPU is known. The other states are those of an owner.
BUSY = FIRST_TASK


@dataclass(frozen=True, eq=False)
class PiecePower:
    """A model's power over an `EventWindow`.

    The thread that event e puts on a CPU of cluster c draws `own_w[e] + shared_w[p, c]` in piece p. Of that,
    `idle_share_w[p]` is its part of the idle level. If `state[p]` is `BUSY`, the threads add up to
    `total_w[p]`. `is_fed[cpu]` says whether the rail feeds that CPU.
    """

    state: Ints
    total_w: Floats
    own_w: Floats
    shared_w: Floats
    idle_share_w: Floats
    is_fed: Array
    cluster_of_cpu: Ints


@dataclass(frozen=True, eq=False)
class BoardModel:
    """The parameters of one rail's power.

    A running thread draws `owner_w[owner] * point_gain[operating point] * cpu_gain[cpu]`. A cluster adds
    `cluster_w[cluster]` while any of its CPUs is busy, and the board `busy_w` while any at all is.

    The idle level is `baseline_w`, interpolated over `baseline_s`, plus `point_idle_w[operating point]` for
    every CPU and `idle_state_w[cluster, idle state]` for every idle one, but at least `min_idle_w`.
    `unknown_cpu_w` and `suspended_w` only matter to a sample that also covers known time.
    """

    owner_w: Floats
    point_gain: Floats
    cpu_gain: Floats
    cluster_w: Floats
    busy_w: float
    baseline_s: Floats
    baseline_w: Floats
    point_idle_w: Floats
    idle_state_w: Floats
    min_idle_w: float
    unknown_cpu_w: float
    suspended_w: float

    @classmethod
    def create_static(cls, events: CpuEvents, idle_w: float, owner_w: Floats | None = None) -> BoardModel:
        """Return a model with constant powers. With no `owner_w`, running threads get equal shares."""
        topology = events.topology
        return cls(
            owner_w=np.zeros(events.schedule.owner_count) if owner_w is None else owner_w,
            point_gain=np.ones(len(topology.point_key)),
            cpu_gain=np.ones(events.schedule.cpu_count),
            cluster_w=np.zeros(topology.cluster_count),
            busy_w=0.0,
            baseline_s=np.zeros(1),
            baseline_w=np.array([idle_w], float),
            point_idle_w=np.zeros(len(topology.point_key)),
            idle_state_w=np.zeros((topology.cluster_count, IDLE_STATE_COUNT)),
            min_idle_w=idle_w,
            unknown_cpu_w=0.0,
            suspended_w=idle_w,
        )

    def compute_power(self, window: EventWindow, cluster_of_cpu: Ints, is_fed: Array) -> PiecePower:
        """Return the power in each piece of `window`, of a rail that feeds the CPUs marked in `is_fed`.

        A fed CPU beyond those of the log is unknown throughout.
        """
        piece_count = len(window.cpu)
        if len(self.baseline_s) > 1:
            baseline_w = np.interp(window.midpoint_s, self.baseline_s, self.baseline_w)
        else:
            baseline_w = np.full(piece_count, self.baseline_w[0])
        power = PiecePower(
            state=np.empty(piece_count, np.int8),
            total_w=np.empty(piece_count),
            own_w=np.empty(piece_count),
            shared_w=np.empty((piece_count, len(self.cluster_w))),
            idle_share_w=np.empty(piece_count),
            is_fed=is_fed,
            cluster_of_cpu=cluster_of_cpu,
        )
        _sum_power.select_implementation(piece_count)(
            (window.cpu, window.owner, window.operating_point, window.idle_state),
            is_fed,
            cluster_of_cpu,
            (self.owner_w, self.point_gain, self.cpu_gain, self.cluster_w, self.point_idle_w, baseline_w),
            self.idle_state_w,
            np.array([self.busy_w, self.min_idle_w, self.unknown_cpu_w, self.suspended_w], float),
            power.state,
            (power.total_w, power.own_w, power.idle_share_w),
            power.shared_w,
        )
        return power


def mark_fed_cpus(cpus: tuple[int, ...] | None, cpu_count: int) -> Array:
    """Return a mask of `cpus`, at least `cpu_count` long. None stands for all of the log's CPUs."""
    if cpus is None:
        return np.ones(cpu_count, bool)
    return np.isin(np.arange(max(cpu_count, max(cpus, default=0) + 1)), cpus)


@LazyJitFunction
def _sum_power(
    events: tuple[Ints, Ints, Ints, Ints],
    is_fed: Array,
    cluster_of_cpu: Ints,
    parameters: tuple[Floats, Floats, Floats, Floats, Floats, Floats],
    idle_state_w: Floats,
    constants_w: Floats,
    state: Ints,
    results: tuple[Floats, Floats, Floats],
    shared_w: Floats,
) -> None:
    """Fill `state`, `results` and `shared_w` as `PiecePower` describes them.

    Sums over CPUs are updated at each event, so the cost does not grow with their number. Factors of 0 or 1
    replace branches, which no processor could predict.
    """
    event_cpu, event_owner, operating_point, idle_state = events
    owner_w, point_gain, cpu_gain, cluster_w, point_idle_w, baseline_w = parameters
    total_w, own_w, idle_share_w = results
    busy_w = constants_w[0]
    min_idle_w = constants_w[1]
    unknown_cpu_w = constants_w[2]
    suspended_w = constants_w[3]
    cpu_owner = np.full(len(is_fed), UNKNOWN, np.int64)
    cpu_own_w = np.zeros(len(is_fed))
    cpu_idle_w = np.zeros(len(is_fed))
    cluster_busy_count = np.zeros(len(cluster_w), np.int64)
    reciprocal = 1 / np.maximum(np.arange(len(is_fed) + 1), 1)
    unknown_count = int(is_fed.sum())
    suspended_count = 0
    busy_count = 0
    own_sum_w = 0.0
    idle_sum_w = 0.0
    for event in range(len(event_cpu)):
        cpu = event_cpu[event]
        owner = event_owner[event]
        own_w[event] = owner_w[owner] * point_gain[operating_point[event]] * cpu_gain[cpu]
        if is_fed[cpu]:
            cluster = cluster_of_cpu[cpu]
            previous = cpu_owner[cpu]
            busy_change = int(owner >= FIRST_TASK) - int(previous >= FIRST_TASK)
            busy_count += busy_change
            cluster_busy_count[cluster] += busy_change
            unknown_count += int(owner == UNKNOWN) - int(previous == UNKNOWN)
            suspended_count += int(owner == SUSPENDED) - int(previous == SUSPENDED)
            # The last factor clears the rounding error whenever the board is idle.
            own_sum_w = (own_sum_w + (own_w[event] - cpu_own_w[cpu])) * (busy_count > 0)
            state_w = point_idle_w[operating_point[event]]
            state_w += idle_state_w[cluster, idle_state[event]] * (owner == IDLE)
            idle_sum_w += state_w - cpu_idle_w[cpu]
            cpu_owner[cpu] = owner
            cpu_own_w[cpu] = own_w[event]
            cpu_idle_w[cpu] = state_w
        idle_w = max(baseline_w[event] + idle_sum_w, min_idle_w)
        common_w = idle_w + busy_w * (busy_count > 0)
        idle_share_w[event] = idle_w * reciprocal[busy_count]
        power_w = common_w + own_sum_w + unknown_count * unknown_cpu_w
        for cluster in range(len(cluster_w)):
            count = cluster_busy_count[cluster]
            power_w += cluster_w[cluster] * (count > 0)
            shared_w[event, cluster] = (
                common_w * reciprocal[busy_count] + cluster_w[cluster] * reciprocal[count]
            )
        total_w[event] = suspended_w if suspended_count else power_w
        known_state = IDLE + (BUSY - IDLE) * (busy_count > 0)
        state[event] = SUSPENDED if suspended_count else UNKNOWN if unknown_count else known_state
