"""How the uncertainty of a fit's parameters, and its misfit, carry over to attributed energy."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from powermemo_gui.analysis.activity.schedule import FIRST_TASK
from powermemo_gui.analysis.attribution.fit.baseline import BaselineCorrection
from powermemo_gui.analysis.attribution.fit.columns import BLOCK, POOLED, PROCESS, THREAD
from powermemo_gui.analysis.attribution.fit.design import ForwardModel
from powermemo_gui.analysis.attribution.fit.parameters import ParameterBlock
from powermemo_gui.analysis.attribution.fit.regression import Posterior
from powermemo_gui.analysis.attribution.fit.result import FitErrors
from powermemo_gui.analysis.attribution.fit.validation import average_bins, choose_score_bins
from powermemo_gui.analysis.attribution.response import MeterResponse, StepSignals
from powermemo_gui.core.arrays import Array, Floats, sum_by_group

# Owners that share a weight differ from it by about this fraction.
_POOLED_SPREAD = 0.5
# An effect that the model lacks biases a weight by about this fraction of the relative residual.
_MISFIT_BIAS = 0.4
# Other effects leave no residual, since they pass for a different weight or idle level. A meter that is
# slower than the slices hides more of them.
_HIDDEN_BIAS = 0.0075
_SLOW_METER_BIAS = 0.02
# The shortfall is spread over the weights in proportion, which is off by about this fraction of it.
_SHORTFALL_BIAS = 0.5
# Even a thread that runs alone gets this fraction of the residual wrongly, from other loads and noise.
_MIN_EXPOSED_FRACTION = 0.25
# A group is ambiguous if its standard error exceeds this fraction of a typical thread's power.
_AMBIGUOUS_FRACTION = 0.3
_MIN_BATCHES = 12


class ErrorLevel(IntEnum):
    """The kind of table row over whose owners `FitErrors.weight_w` is summed."""

    PROCESS = 0
    THREAD = 1
    BLOCK = 2


@dataclass(frozen=True, eq=False)
class Misfit:
    """`residual_w` is what the final model leaves in each bin.

    Its activity was scaled by 1 + `shortfall` to match the measured mean, after the correction `baseline`.
    """

    residual_w: Floats
    shortfall: float
    baseline: BaselineCorrection


def estimate_errors(
    forward: ForwardModel,
    posterior: Posterior,
    response: MeterResponse,
    rows: Floats,
    misfit: Misfit,
    is_idle_known: bool,
) -> FitErrors:
    """Return the errors of energy above idle, or of all CPU energy unless `is_idle_known`.

    `rows` are the derivatives of `forward.linearize`.
    """
    weights = forward.layout.weights
    residual_w = misfit.residual_w
    sensitivity = _Sensitivity(forward, posterior.parameters, response, rows, is_idle_known)
    if len(misfit.baseline.time_s) > 1:  # it makes up for any error of the constant
        sensitivity.jacobian[:, forward.layout.get_slice(ParameterBlock.BASELINE)] = 0
    column_s = sum_by_group(weights.column_of_owner, forward.owner_s, weights.count)
    typical_w = sensitivity.active_j.sum() / column_s.sum()
    active_w = np.where(column_s > 0, sensitivity.active_j / np.maximum(column_s, 1e-300), typical_w)

    # A deviation from the model comes back to its owner as far as the owner dominates its samples.
    schedule = forward.schedule
    column = weights.column_of_owner
    period_s = forward.observations.bin_s / forward.observations.sample_count
    slice_s = (schedule.cpu_time_s / np.maximum(schedule.slice_counts[:, 0], 1))[schedule.task_of_owner]
    resolved = slice_s / (slice_s + period_s + 2 * response.time_constant_s)
    returned = (resolved * (sensitivity.dominated_s / np.maximum(column_s, 1e-300))[column]).clip(0, 1)
    exposed = np.maximum(1 - returned**2, _MIN_EXPOSED_FRACTION)
    mean_slice_s = schedule.cpu_time_s.sum() / max(schedule.slice_counts[:, 0].sum(), 1)
    hidden_bias = _HIDDEN_BIAS + _SLOW_METER_BIAS * period_s / (period_s + mean_slice_s)

    bias_fraction = _estimate_bias_fraction(
        misfit, sensitivity.bin_active_w, choose_score_bins(forward.observations)
    )
    misfit_w = bias_fraction * np.sqrt(active_w * np.maximum(active_w, typical_w))
    other_w = hidden_bias * active_w
    if is_idle_known:
        other_w = np.hypot(
            other_w, misfit.baseline.error_w * sensitivity.idle_share_s / np.maximum(column_s, 1e-300)
        )
    bias_w = np.hypot(misfit_w[column] * exposed, other_w[column])

    weight_w = []
    ambiguous = []
    for level in (PROCESS, THREAD, BLOCK):
        group = np.unique(weights.node[: level + 1], axis=1, return_inverse=True)[1].ravel()
        membership = (group == np.arange(group.max() + 1)[:, None]).astype(float)
        jacobian = membership @ sensitivity.jacobian
        error_j = np.sqrt(((jacobian @ posterior.covariance) * jacobian).sum(1).clip(0))
        group_s = membership @ column_s
        error_w = np.where(group_s > 0, error_j / np.maximum(group_s, 1e-300), _POOLED_SPREAD * typical_w)[
            group
        ]
        weight_w.append(np.hypot(error_w[column], bias_w))
        ambiguous.append(
            error_w > _AMBIGUOUS_FRACTION * max(typical_w, 0.1 * forward.observations.power_w.mean())
        )

    is_pooled = weights.node[THREAD] == POOLED
    pooled_w = (is_pooled * _POOLED_SPREAD * np.maximum(active_w, typical_w))[column] * (1 - returned)

    def pad_states(values: Floats) -> Floats:
        return np.concatenate([np.zeros((*values.shape[:-1], FIRST_TASK)), values], -1)

    return FitErrors(
        pad_states(np.array(weight_w)),
        pad_states(pooled_w),
        pad_states(np.array(ambiguous, float)[:, column]),
        pad_states(exposed * np.sqrt(np.mean(residual_w**2))),
        _estimate_autocorrelation_length(residual_w) * forward.observations.bin_s,
    )


def _estimate_bias_fraction(misfit: Misfit, active_w: Floats, score_bins: int) -> float:
    """Return the relative bias that `misfit` suggests, given the modelled `active_w` in each bin."""
    residual_rms_w = math.sqrt(np.mean(average_bins(misfit.residual_w, score_bins) ** 2))
    relative_residual = residual_rms_w / max(math.sqrt(np.mean(active_w**2)), residual_rms_w, 1e-300)
    mean_error = float(misfit.residual_w.mean()) / max(float(active_w.mean()), 1e-300)
    return min(
        math.hypot(_MISFIT_BIAS * relative_residual, _SHORTFALL_BIAS * misfit.shortfall, mean_error), 1
    )


class _Sensitivity:
    """`jacobian[column, parameter]` is the derivative of the observed energy that a weight's owners get.

    A column gets its modelled energy, plus its share Φ of each bin's residual. So the derivative is that of
    its modelled energy, less Φᵀ times that of the prediction. The other arrays by column are its modelled
    energy above idle, the sum of its 1/n, and its time weighted by its share of the rail's power.
    """

    def __init__(
        self,
        forward: ForwardModel,
        parameters: Floats,
        response: MeterResponse,
        rows: Floats,
        is_idle_known: bool,
    ) -> None:
        layout = forward.layout
        window = forward.observations.window
        column = forward.event_column[:, 0]
        column_count = layout.weights.count

        def sum_by_column(piece_values: Floats, is_member: Array = forward.is_running) -> Floats:
            return sum_by_group(column, window.sum_until_next_event(piece_values) * is_member, column_count)

        levels = forward.compute_event_levels(parameters)
        direct = np.zeros((column_count, layout.size))
        for term in (ParameterBlock.WEIGHT, ParameterBlock.POINT_GAIN, ParameterBlock.CPU_GAIN):
            cell = column * layout.size + forward.event_column[:, term]
            direct += sum_by_group(cell, levels[:, term] * forward.event_s, direct.size).reshape(direct.shape)
        share_s = forward.piece_s[:, None] / np.maximum(forward.busy_counts, 1)
        for cluster in range(layout.sizes[ParameterBlock.CLUSTER]):
            is_member = forward.is_running & (forward.event_cluster == cluster)
            direct[:, layout.get_slice(ParameterBlock.CLUSTER).start + cluster] = sum_by_column(
                share_s[:, cluster], is_member
            )
        self.idle_share_s = sum_by_column(share_s[:, -1])
        direct[:, layout.get_slice(ParameterBlock.BUSY).start] = self.idle_share_s
        linear = layout.get_indexes(ParameterBlock.WEIGHT, ParameterBlock.CLUSTER, ParameterBlock.BUSY)
        self.active_j = direct[:, linear] @ parameters[linear]
        self.bin_active_w = rows[:, linear] @ parameters[linear]
        if not is_idle_known:
            direct[:, layout.get_slice(ParameterBlock.BASELINE).start] = self.idle_share_s

        # Φ, with each thread's part of the shared power taken as constant over a slice.
        power = forward.compute_power(layout.build_model(parameters))
        length_s = np.diff(window.cuts_s)
        shared_w = (power.total_w - window.sum_over_cpus(levels[:, 1])) / np.maximum(
            forward.busy_counts[:, -1], 1
        )
        slice_s = np.maximum(window.sum_until_next_event(length_s), 1e-12)
        mean_w = (
            levels[:, 1] + window.sum_until_next_event(shared_w * length_s) / slice_s * forward.is_running
        )
        signals = StepSignals(
            window.cuts_s[:-1], window.cpu, column[:, None].copy(), mean_w[:, None], column_count
        )
        contributions_w = forward.predict_bins(
            signals, MeterResponse(response.time_constant_s, response.delay_s)
        )
        floor_w = 1e-6 * float(np.abs(forward.observations.power_w).mean())
        total = StepSignals.from_levels(window.cuts_s[:-1], np.maximum(power.total_w, floor_w))
        total_w = forward.predict_bins(total, MeterResponse(response.time_constant_s, response.delay_s))
        shares = contributions_w / np.maximum(total_w, floor_w)
        self.jacobian = direct - forward.observations.bin_s * (shares.T @ rows)
        dominance = mean_w * window.sum_until_next_event(forward.piece_s / np.maximum(power.total_w, floor_w))
        self.dominated_s = sum_by_group(column, dominance, column_count)


def _estimate_autocorrelation_length(residual_w: Floats) -> float:
    """Return for how many bins residuals stay alike, from the variance of sums over ever longer batches."""
    squares = float(residual_w @ residual_w)
    length = 1.0
    batch_size = 4
    while squares and batch_size * _MIN_BATCHES <= len(residual_w):
        sums = np.add.reduceat(residual_w, np.arange(0, len(residual_w), batch_size))
        length = max(length, float(sums @ sums) / squares)
        batch_size *= 4
    return length
