"""Each piece's energy, divided among the threads that ran in it."""

from dataclasses import dataclass

import numpy as np

from powermemo_gui.analysis.activity.schedule import FIRST_TASK, IDLE
from powermemo_gui.analysis.attribution.board_model import BUSY, PiecePower
from powermemo_gui.analysis.attribution.events import EventWindow
from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.jit import LazyJitFunction

# The fields of an owner's totals. All but the last are sums of the arrays of `PieceEnergy`. `IDLE_ENERGY` is
# its share of the model's idle level over its exposure.
FIELD_COUNT = 5
ENERGY, MEASURED, TIME, EXPOSURE, IDLE_ENERGY = range(FIELD_COUNT)
# The first is the default.
SPLITS = ("fitted", "equal", "model")


@dataclass(frozen=True, eq=False)
class PieceEnergy:
    """What each piece contributes to a range of the meter's time.

    `duration_s` is the piece's time inside the range, and `measured_s` the part of that with no gap.
    `energy_j` is the range's energy that the piece caused, and `exposure_s` the amount of its time that the
    range's samples reflect. A filter or a slow meter gives exposure to pieces outside the range too.
    """

    energy_j: Floats
    measured_s: Floats
    duration_s: Floats
    exposure_s: Floats


def add_shares(
    window: EventWindow, row: Ints, power: PiecePower, energy: PieceEnergy, totals: Floats
) -> None:
    """Divide `energy` in proportion to `power`, and add the shares to `totals[row, field]`.

    `row[event]` is at least `FIRST_TASK` for an event that starts a thread. A piece that is not `BUSY` goes
    to the row of its state.
    """
    _add_shares.select_implementation(len(row))(
        window.cpu,
        row,
        power.is_fed,
        power.cluster_of_cpu,
        power.state,
        (power.total_w, power.own_w, power.idle_share_w),
        power.shared_w,
        (energy.energy_j, energy.measured_s, energy.duration_s, energy.exposure_s),
        totals,
    )


@LazyJitFunction
def _add_shares(
    event_cpu: Ints,
    event_row: Ints,
    is_fed: Array,
    cluster_of_cpu: Ints,
    state: Ints,
    powers: tuple[Floats, Floats, Floats],
    shared_w: Floats,
    amounts: tuple[Floats, Floats, Floats, Floats],
    totals: Floats,
) -> None:
    """Keep running sums of what one busy CPU earns, and difference them when its owner changes.

    So the cost does not grow with the number of CPUs. The last iterations close each CPU's open slice.
    """
    total_w, own_w, idle_share_w = powers
    energy_j, measured_s, duration_s, exposure_s = amounts
    piece_count = len(event_cpu)
    cpu_count = len(cluster_of_cpu)
    cpu_row = np.full(cpu_count, IDLE, np.int64)
    cpu_own_w = np.zeros(cpu_count)
    sums_at_start = np.zeros((cpu_count, FIELD_COUNT + 1))
    shared_sum_j = np.zeros(shared_w.shape[1])
    scale_sum_s = 0.0
    measured_sum_s = 0.0
    time_sum_s = 0.0
    exposure_sum_s = 0.0
    idle_sum_j = 0.0
    for piece in range(piece_count + cpu_count):
        cpu = event_cpu[piece] if piece < piece_count else piece - piece_count
        if is_fed[cpu]:
            row = cpu_row[cpu]
            was_busy = int(row >= FIRST_TASK)
            shared_j = shared_sum_j[cluster_of_cpu[cpu]]
            own_j = cpu_own_w[cpu] * (scale_sum_s - sums_at_start[cpu, FIELD_COUNT])
            totals[row, ENERGY] += was_busy * (shared_j - sums_at_start[cpu, ENERGY] + own_j)
            totals[row, MEASURED] += was_busy * (measured_sum_s - sums_at_start[cpu, MEASURED])
            totals[row, TIME] += was_busy * (time_sum_s - sums_at_start[cpu, TIME])
            totals[row, EXPOSURE] += was_busy * (exposure_sum_s - sums_at_start[cpu, EXPOSURE])
            totals[row, IDLE_ENERGY] += was_busy * (idle_sum_j - sums_at_start[cpu, IDLE_ENERGY])
            sums_at_start[cpu, ENERGY] = shared_j
            sums_at_start[cpu, MEASURED] = measured_sum_s
            sums_at_start[cpu, TIME] = time_sum_s
            sums_at_start[cpu, EXPOSURE] = exposure_sum_s
            sums_at_start[cpu, IDLE_ENERGY] = idle_sum_j
            sums_at_start[cpu, FIELD_COUNT] = scale_sum_s
        if piece >= piece_count:
            continue
        cpu_row[cpu] = event_row[piece]
        cpu_own_w[cpu] = own_w[piece]
        time_sum_s += duration_s[piece]
        if state[piece] == BUSY:
            scale_s = energy_j[piece] / total_w[piece]
            scale_sum_s += scale_s
            for cluster in range(len(shared_sum_j)):
                shared_sum_j[cluster] += scale_s * shared_w[piece, cluster]
            measured_sum_s += measured_s[piece]
            exposure_sum_s += exposure_s[piece]
            idle_sum_j += exposure_s[piece] * idle_share_w[piece]
        else:
            totals[state[piece], ENERGY] += energy_j[piece]
            totals[state[piece], MEASURED] += measured_s[piece]
            totals[state[piece], TIME] += duration_s[piece]
            totals[state[piece], EXPOSURE] += exposure_s[piece]
