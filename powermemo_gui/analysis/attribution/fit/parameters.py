"""The fit's parameter vector: its blocks, their prior, and the board model that it stands for."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from powermemo_gui.analysis.activity.schedule import FIRST_TASK
from powermemo_gui.analysis.attribution.board_model import BoardModel
from powermemo_gui.analysis.attribution.fit.columns import BLOCK, NAME, PROCESS, THREAD, WeightColumns
from powermemo_gui.analysis.attribution.fit.regression import Prior
from powermemo_gui.analysis.attribution.response import MeterResponse
from powermemo_gui.analysis.attribution.topology import IDLE_STATE_COUNT, Topology
from powermemo_gui.core.arrays import Floats, Ints, sum_by_group

# V²f grows about as this power of the frequency, over the operating points of common processors.
_FREQUENCY_EXPONENT = 1.8
_MAX_GAINS_PER_CLUSTER = 10
MAX_CPU_GAINS = 16
# Prior standard deviations. Those of powers are relative to a typical thread's, and those of gains are of
# their logarithms.
_WEIGHT_SPREADS = {NAME: 0.6, PROCESS: 0.3, THREAD: 0.3, BLOCK: 0.3}
_CLUSTER_SPREAD = 0.6
_EXPONENT_SPREAD = 0.5
_POINT_SPREAD = 0.1
_UNKNOWN_FREQUENCY_SPREAD = 0.5
_CPU_SPREAD = 0.4
_CPU_SPREAD_IN_CLUSTER = 0.05
_OVERHEAD_SPREAD = 0.25
_IDLE_SPREAD = 0.1
_TIMING_SPREAD = 0.5
# The response's limits, in bins.
MAX_DELAY_BINS = 3
MAX_TIME_CONSTANT_BINS = 25


class ParameterBlock(IntEnum):
    """The parts of the parameter vector, in order. Gains are logarithms, and the response is in seconds.

    `TIMING` moves some of a weight's power a little earlier or later. It adds no energy and is no part of the
    board model, but without it a thread whose power leads or lags would pass some to its neighbours.
    """

    WEIGHT = 0
    POINT_GAIN = 1
    CPU_GAIN = 2
    POINT_IDLE = 3
    IDLE_STATE = 4
    CLUSTER = 5
    BUSY = 6
    BASELINE = 7
    RADIO = 8
    TIMING = 9
    RESPONSE = 10


@dataclass(frozen=True, eq=False)
class GainColumns:
    """An operating point's gain is `expected_gain[point]` times a fitted factor, that of `column[point]`.

    `log_frequency[column]` is relative to the mean while busy, and NaN for an unknown frequency.
    """

    expected_gain: Floats
    column: Ints
    cluster: Ints
    log_frequency: Floats
    busy_s: Floats

    @classmethod
    def choose_columns(cls, topology: Topology, busy_s: Floats) -> GainColumns:
        """Return a column for each operating point, or for neighbours where a cluster has very many."""
        is_known = topology.point_frequency_khz > 0
        log_frequency = np.log(np.where(is_known, topology.point_frequency_khz, 1.0))
        if is_known.any():
            log_frequency -= np.average(log_frequency, weights=is_known * (busy_s + 1e-12))
        log_frequency[~is_known] = 0
        band = np.full(len(is_known), _MAX_GAINS_PER_CLUSTER)
        for cluster in range(topology.cluster_count):
            points = np.flatnonzero(is_known & (topology.point_cluster == cluster))
            band[points] = np.arange(len(points)) * _MAX_GAINS_PER_CLUSTER // max(len(points), 1)
        keys = topology.point_cluster * (_MAX_GAINS_PER_CLUSTER + 1) + band
        _, example, column = np.unique(keys, return_index=True, return_inverse=True)
        mean_log_frequency = np.bincount(column, log_frequency) / np.bincount(column)
        return cls(
            np.exp(_FREQUENCY_EXPONENT * log_frequency),
            column,
            topology.point_cluster[example],
            np.where(is_known[example], mean_log_frequency, np.nan),
            sum_by_group(column, busy_s, len(example)),
        )


@dataclass(frozen=True, eq=False)
class ParameterLayout:
    """`idle_column[cluster, idle state]` indexes the block `IDLE_STATE`.

    It is -1 for a state with no parameter: one that was never seen, or the cluster's commonest, which the
    baseline stands for. The weights `timed_columns` have two parameters each in the block `TIMING`.
    """

    topology: Topology
    weights: WeightColumns
    gains: GainColumns
    idle_column: Ints
    cpu_busy_s: Floats
    radio_state_count: int
    timed_columns: Ints

    @property
    def has_frequencies(self) -> bool:
        return bool(self.topology.point_frequency_khz.any())

    @property
    def sizes(self) -> list[int]:
        """The length of each `ParameterBlock`."""
        cpu_count = len(self.topology.cluster_of_cpu)
        cluster_count = self.topology.cluster_count
        return [
            self.weights.count,
            len(self.gains.cluster),
            cpu_count if cpu_count <= MAX_CPU_GAINS else 1,
            cluster_count if self.has_frequencies else 0,
            int(self.idle_column.max()) + 1,
            cluster_count if cluster_count > 1 else 0,
            1,
            1,
            self.radio_state_count,
            2 * len(self.timed_columns),
            2,
        ]

    @property
    def size(self) -> int:
        return sum(self.sizes)

    @property
    def cpu_column(self) -> Ints:
        """Each CPU's index in the block `CPU_GAIN`."""
        return np.arange(len(self.topology.cluster_of_cpu)) % self.sizes[ParameterBlock.CPU_GAIN]

    def get_slice(self, block: ParameterBlock) -> slice:
        sizes = self.sizes
        return slice(sum(sizes[:block]), sum(sizes[: block + 1]))

    def get_indexes(self, *blocks: ParameterBlock) -> Ints:
        return np.r_[tuple(map(self.get_slice, blocks))]

    def get_response(self, parameters: Floats, aperture: float) -> MeterResponse:
        time_constant_s, delay_s = parameters[self.get_slice(ParameterBlock.RESPONSE)].tolist()
        return MeterResponse(time_constant_s, delay_s, aperture)

    def build_model(self, parameters: Floats) -> BoardModel:
        """Return the model of `parameters`, with a constant baseline and no floor under the idle level."""
        values = {block: parameters[self.get_slice(block)] for block in ParameterBlock}
        absent = np.zeros(self.topology.cluster_count)
        point_idle_w = values[ParameterBlock.POINT_IDLE] if self.has_frequencies else absent
        owner_w = values[ParameterBlock.WEIGHT][self.weights.column_of_owner]
        return BoardModel(
            owner_w=np.r_[np.zeros(FIRST_TASK), owner_w],
            point_gain=self.gains.expected_gain
            * np.exp(values[ParameterBlock.POINT_GAIN])[self.gains.column],
            cpu_gain=np.exp(values[ParameterBlock.CPU_GAIN])[self.cpu_column],
            cluster_w=values[ParameterBlock.CLUSTER] if len(values[ParameterBlock.CLUSTER]) else absent,
            busy_w=float(values[ParameterBlock.BUSY][0]),
            baseline_s=np.zeros(1),
            baseline_w=values[ParameterBlock.BASELINE],
            point_idle_w=point_idle_w[self.topology.point_cluster] * self.gains.expected_gain,
            idle_state_w=np.r_[values[ParameterBlock.IDLE_STATE], 0][self.idle_column],
            min_idle_w=-np.inf,
            unknown_cpu_w=0.0,
            suspended_w=0.0,
        )

    def build_prior(self, typical_w: float, mean_w: float, bin_s: float) -> Prior:
        """Return the prior for a rail with the mean `mean_w`, on which a thread adds about `typical_w`."""
        cluster = self.gains.cluster
        same_cluster = cluster[:, None] == cluster
        log_frequency = np.nan_to_num(self.gains.log_frequency)
        slope = _EXPONENT_SPREAD**2 * np.outer(log_frequency, log_frequency) * (0.7 + 0.3 * same_cluster)
        is_unknown = np.isnan(self.gains.log_frequency)
        has_clusters = self.topology.cluster_count > 1
        gain_covariance = slope + _CLUSTER_SPREAD**2 * same_cluster
        gain_covariance += np.diag(is_unknown * self.has_frequencies * _UNKNOWN_FREQUENCY_SPREAD**2)
        cpu_busy_s = sum_by_group(self.cpu_column, self.cpu_busy_s, self.sizes[ParameterBlock.CPU_GAIN])
        cpu_spread = _CPU_SPREAD_IN_CLUSTER if has_clusters else _CPU_SPREAD

        fixed = [
            self._embed_covariance(ParameterBlock.WEIGHT, np.full((self.weights.count,) * 2, typical_w**2)),
            self._embed_covariance(ParameterBlock.POINT_GAIN, _fix_mean(gain_covariance, self.gains.busy_s)),
            self._embed_covariance(ParameterBlock.POINT_GAIN, 1e-6),
            self._embed_covariance(ParameterBlock.CPU_GAIN, 1e-6),
            self._embed_covariance(ParameterBlock.BASELINE, mean_w**2),
            self._embed_covariance(ParameterBlock.RADIO, (3 * mean_w) ** 2),
            self._embed_covariance(
                ParameterBlock.RESPONSE, np.diag([MAX_TIME_CONSTANT_BINS * bin_s / 5, bin_s]) ** 2
            ),
        ]
        components = [
            self._embed_covariance(
                ParameterBlock.WEIGHT, (spread * typical_w) ** 2 * self.weights.get_similarity(level)
            )
            for level, spread in _WEIGHT_SPREADS.items()
        ]
        overhead_variance = (_OVERHEAD_SPREAD * typical_w) ** 2
        idle_variance = (_IDLE_SPREAD * typical_w) ** 2
        components += [
            self._embed_covariance(
                ParameterBlock.POINT_GAIN,
                _fix_mean(np.diag(~is_unknown * _POINT_SPREAD**2), self.gains.busy_s),
            ),
            self._embed_covariance(
                ParameterBlock.CPU_GAIN, _fix_mean(cpu_spread**2 * np.eye(len(cpu_busy_s)), cpu_busy_s)
            ),
            self._embed_covariance(ParameterBlock.CLUSTER, overhead_variance)
            + self._embed_covariance(ParameterBlock.BUSY, overhead_variance),
            self._embed_covariance(ParameterBlock.POINT_IDLE, idle_variance / 4)
            + self._embed_covariance(ParameterBlock.IDLE_STATE, idle_variance),
            self._embed_covariance(ParameterBlock.TIMING, (_TIMING_SPREAD * typical_w) ** 2),
        ]
        # Processes surely differ. The other effects may well be absent, and then their variance vanishes.
        confidence = np.where(np.arange(len(components)) < len(_WEIGHT_SPREADS), 2.0, 0.05)
        mean = np.zeros(self.size)
        mean[self.get_slice(ParameterBlock.WEIGHT)] = typical_w
        lower = np.zeros(self.size)
        upper = np.full(self.size, np.inf)
        for block in (ParameterBlock.POINT_GAIN, ParameterBlock.CPU_GAIN):
            lower[self.get_slice(block)] = -4
            upper[self.get_slice(block)] = 4
        lower[self.get_indexes(ParameterBlock.IDLE_STATE, ParameterBlock.TIMING)] = -np.inf
        lower[self.get_slice(ParameterBlock.RESPONSE)] = 0, -MAX_DELAY_BINS * bin_s
        upper[self.get_slice(ParameterBlock.RESPONSE)] = (
            MAX_TIME_CONSTANT_BINS * bin_s,
            MAX_DELAY_BINS * bin_s,
        )
        return Prior(mean, np.sum(fixed, 0), np.array(components), confidence, lower, upper)

    def _embed_covariance(self, block: ParameterBlock, covariance: Floats | float) -> Floats:
        """Return a matrix over all parameters with `covariance` for `block`. A number is a variance."""
        matrix = np.zeros((self.size, self.size))
        own = self.get_slice(block)
        matrix[own, own] = covariance if np.ndim(covariance) else covariance * np.eye(self.sizes[block])
        return matrix


def _fix_mean(covariance: Floats, busy_s: Floats) -> Floats:
    """Return the covariance of log gains less their mean over `busy_s`, which would trade against weights."""
    centring = np.eye(len(busy_s)) - busy_s / busy_s.sum()
    return centring @ covariance @ centring.T


def number_idle_columns(idle_s: Floats) -> Ints:
    """Return `idle_column`, from the time spent in each state indexed [cluster, idle state]."""
    has_parameter = (idle_s > 0) & (np.arange(IDLE_STATE_COUNT) != idle_s.argmax(1)[:, None])
    return np.where(has_parameter, np.cumsum(has_parameter).reshape(idle_s.shape) - 1, -1)
