"""The forward model on a fit's observations: predicted samples, and their derivatives by each parameter."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from powermemo_gui.analysis.activity.log import ActivityLog
from powermemo_gui.analysis.activity.schedule import FIRST_TASK, IDLE
from powermemo_gui.analysis.attribution.board_model import BoardModel, PiecePower
from powermemo_gui.analysis.attribution.events import CpuEvents
from powermemo_gui.analysis.attribution.fit.columns import WeightColumns
from powermemo_gui.analysis.attribution.fit.observations import Observations
from powermemo_gui.analysis.attribution.fit.parameters import (
    GainColumns,
    ParameterBlock,
    ParameterLayout,
    number_idle_columns,
)
from powermemo_gui.analysis.attribution.radio import RADIO_STATE_COUNT, RadioStates
from powermemo_gui.analysis.attribution.response import MeterResponse, StepSignals
from powermemo_gui.analysis.attribution.topology import IDLE_STATE_COUNT
from powermemo_gui.core.arrays import Array, Floats, Ints, sum_by_group

# On a real board, a thread's power comes up to about this much before or after its slices. A meter with far
# longer samples cannot see that.
_TIMING_RANGE_S = 0.002
_MAX_TIMED_BIN_S = 0.005
_MAX_TIMED_COLUMNS = 24
_MAX_TIMING_BINS = 8


class ForwardModel:
    """Arrays named for events belong to those of `observations.window`.

    `event_column[event, term]` is the parameter that each term of an event's power depends on. The terms are
    the blocks `WEIGHT`, `POINT_GAIN`, `CPU_GAIN` and, where the log has them, `POINT_IDLE` and `IDLE_STATE`.
    """

    def __init__(
        self,
        observations: Observations,
        events: CpuEvents,
        log: ActivityLog,
        is_fed: Array,
        radio: RadioStates | None,
    ) -> None:
        self.observations = observations
        self.schedule = events.schedule
        self._is_fed = is_fed
        self._radio = radio
        window = observations.window
        topology = events.topology
        self.event_cluster = topology.cluster_of_cpu[window.cpu]
        self.is_running = (window.owner >= FIRST_TASK) & is_fed[window.cpu]
        self.piece_s = observations.compute_observed_s()
        self.event_s = window.sum_until_next_event(self.piece_s)
        running_s = self.event_s * self.is_running
        self.owner_s = sum_by_group(window.owner, running_s, events.schedule.owner_count)[FIRST_TASK:]

        is_idle = (window.owner == IDLE) & is_fed[window.cpu]
        idle_key = self.event_cluster * IDLE_STATE_COUNT + window.idle_state
        idle_s = sum_by_group(idle_key, self.event_s * is_idle, topology.cluster_count * IDLE_STATE_COUNT)
        weights = WeightColumns.choose_columns(log, events.schedule, self.owner_s)
        columns_by_time = np.argsort(
            -sum_by_group(weights.column_of_owner, self.owner_s, weights.count), kind="stable"
        )
        self.layout = layout = ParameterLayout(
            topology,
            weights,
            GainColumns.choose_columns(
                topology, sum_by_group(window.operating_point, running_s, len(topology.point_key))
            ),
            number_idle_columns(idle_s.reshape(-1, IDLE_STATE_COUNT)),
            sum_by_group(window.cpu, running_s, events.schedule.cpu_count),
            RADIO_STATE_COUNT if radio else 0,
            columns_by_time[: _MAX_TIMED_COLUMNS if observations.bin_s <= _MAX_TIMED_BIN_S else 0],
        )
        columns = {
            ParameterBlock.WEIGHT: np.r_[np.zeros(FIRST_TASK, int), layout.weights.column_of_owner][
                window.owner
            ],
            ParameterBlock.POINT_GAIN: layout.gains.column[window.operating_point],
            ParameterBlock.CPU_GAIN: layout.cpu_column[window.cpu],
        }
        self._idle_levels: list[Floats] = []
        if layout.has_frequencies:
            columns[ParameterBlock.POINT_IDLE] = self.event_cluster
            self._idle_levels.append(layout.gains.expected_gain[window.operating_point] * is_fed[window.cpu])
        if layout.sizes[ParameterBlock.IDLE_STATE]:
            idle_column = layout.idle_column.ravel()[idle_key]
            columns[ParameterBlock.IDLE_STATE] = np.maximum(idle_column, 0)
            self._idle_levels.append((is_idle & (idle_column >= 0)).astype(float))
        self.event_column: Ints = np.column_stack(
            [layout.get_slice(block).start + column for block, column in columns.items()]
        ).astype(np.int32)

        # The number of running threads in each piece: of each cluster that has a parameter, and last of all.
        clusters = range(layout.sizes[ParameterBlock.CLUSTER])
        members = [self.is_running & (self.event_cluster == cluster) for cluster in clusters]
        self.busy_counts = np.column_stack(
            [window.sum_over_cpus(mask) for mask in [*members, self.is_running]]
        )
        is_busy = self.busy_counts > 0
        changes = np.flatnonzero(np.r_[True, (is_busy[1:] != is_busy[:-1]).any(1)])
        self._busy_signals = StepSignals.from_levels(window.cuts_s[changes], is_busy[changes].astype(float))

    def compute_power(self, model: BoardModel) -> PiecePower:
        return model.compute_power(
            self.observations.window, self.layout.topology.cluster_of_cpu, self._is_fed
        )

    def get_signals(self, parameters: Floats) -> list[StepSignals]:
        """Return signals whose sum is the rail's power before the meter's response."""
        window = self.observations.window
        total_w = self.compute_power(self.layout.build_model(parameters)).total_w
        signals = [StepSignals.from_levels(window.cuts_s[:-1], total_w)]
        if self._radio:
            state_w = np.r_[parameters[self.layout.get_slice(ParameterBlock.RADIO)], 0]
            signals.append(StepSignals.from_levels(self._radio.time_s[:-1], state_w[self._radio.state]))
        return signals

    def predict_power(self, signals: list[StepSignals], response: MeterResponse) -> Floats:
        """Return the mean that the meter would read of the sum of `signals` in each bin."""
        return np.sum([self.predict_bins(signal, response)[:, 0] for signal in signals], 0)

    def compute_event_levels(self, parameters: Floats) -> Floats:
        """Return the derivative of each event's power by its parameters, indexed like `event_column`."""
        window = self.observations.window
        model = self.layout.build_model(parameters)
        gain = model.point_gain[window.operating_point] * model.cpu_gain[window.cpu] * self.is_running
        own_w = model.owner_w[window.owner] * gain
        return np.column_stack([gain, own_w, own_w, *self._idle_levels])

    def linearize(
        self, parameters: Floats, aperture: float, fits_response: bool, fits_timing: bool
    ) -> Floats:
        """Return a row for each bin: the prediction's derivative by each parameter, and last the residual.

        The derivatives of the blocks `RESPONSE` and `TIMING` are 0 unless they are to be fitted.
        """
        layout = self.layout
        window = self.observations.window
        response = layout.get_response(parameters, aperture)
        levels = self.compute_event_levels(parameters)
        derivatives = StepSignals(window.cuts_s[:-1], window.cpu, self.event_column, levels, layout.size + 1)
        rows = self.predict_bins(derivatives, response)
        overheads = slice(
            layout.get_slice(ParameterBlock.CLUSTER).start, layout.get_slice(ParameterBlock.BUSY).stop
        )
        rows[:, overheads] = self.predict_bins(self._busy_signals, response)
        rows[:, layout.get_slice(ParameterBlock.BASELINE)] = 1
        if self._radio:
            rows[:, layout.get_slice(ParameterBlock.RADIO)] = self.predict_bins(
                self._radio.get_indicators(), response
            )

        signals = self.get_signals(parameters)
        predicted_w = self.predict_power(signals, response)
        rows[:, -1] = self.observations.power_w - predicted_w
        if fits_response:
            step_s = max(aperture * self.observations.bin_s, response.time_constant_s) / 50
            slower = replace(response, time_constant_s=response.time_constant_s + step_s)
            later = replace(response, delay_s=response.delay_s + step_s)
            for column, perturbed in enumerate(
                [slower, later], layout.get_slice(ParameterBlock.RESPONSE).start
            ):
                rows[:, column] = (self.predict_power(signals, perturbed) - predicted_w) / step_s
        if fits_timing:
            timing = layout.get_slice(ParameterBlock.TIMING)
            rows[:, timing] = self._compute_timing_columns(rows[:, layout.timed_columns])
            rows[:, -1] -= rows[:, timing] @ parameters[timing]
        return rows

    def _compute_timing_columns(self, load: Floats) -> Floats:
        """Return the mean of `load[bin, column]` just before each bin and just after it, each less `load`."""
        span_bins = min(math.ceil(_TIMING_RANGE_S / self.observations.bin_s - 0.5) or 1, _MAX_TIMING_BINS)
        running_sum = np.cumsum(np.pad(load, ((span_bins + 1, span_bins), (0, 0)), "edge"), 0)
        window_means = (running_sum[span_bins:] - running_sum[:-span_bins]) / span_bins
        return np.hstack([window_means[: len(load)] - load, window_means[span_bins + 1 :] - load])

    def predict_bins(self, signals: StepSignals, response: MeterResponse) -> Floats:
        """Return what the meter would read of `signals`, indexed [bin, column]."""
        return response.predict_samples(signals, self.observations.edges_s)[self.observations.interval]
