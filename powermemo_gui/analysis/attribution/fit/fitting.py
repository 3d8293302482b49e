"""Fits a board model and a meter response to one rail."""

import math
from dataclasses import replace

import numpy as np

from powermemo_gui.analysis.activity.log import ActivityLog
from powermemo_gui.analysis.attribution.board_model import mark_fed_cpus
from powermemo_gui.analysis.attribution.events import CpuEvents
from powermemo_gui.analysis.attribution.fit.baseline import BaselineCorrection, estimate_baseline
from powermemo_gui.analysis.attribution.fit.design import ForwardModel
from powermemo_gui.analysis.attribution.fit.observations import Observations, observe_rail
from powermemo_gui.analysis.attribution.fit.parameters import ParameterBlock
from powermemo_gui.analysis.attribution.fit.result import FitQuality, RailFit
from powermemo_gui.analysis.attribution.fit.solver import GaussNewtonSolver
from powermemo_gui.analysis.attribution.fit.uncertainty import Misfit, estimate_errors
from powermemo_gui.analysis.attribution.fit.validation import (
    average_bins,
    choose_score_bins,
    compute_r_squared,
)
from powermemo_gui.analysis.attribution.radio import RADIO_STATE_COUNT, RadioStates
from powermemo_gui.analysis.waveform.rails import ExclusiveRail
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.records import SpanKind
from powermemo_gui.core.spans import compute_overlap_s, merge_spans

MIN_BINS = 30
# With fewer bins a fit is mostly its prior. That still beats the equal split where a sample holds many
# slices, since that split would give most of their energy to the idle time between them.
MIN_SLOW_METER_BINS = 8
_SLOW_METER_EVENTS_PER_BIN = 10
_MIN_RADIO_BINS = 200
# With no quiet time, the radio's level between frames could not be told from the idle board's.
_MIN_QUIET_BINS = 50
# The idle level is reported if its standard error is below this fraction of the power above it.
_MAX_IDLE_ERROR = 0.5
_MIN_IDLE_FRACTION = 1e-3


def fit_rail(
    layer: ExclusiveRail, events: CpuEvents, log: ActivityLog, radio: RadioStates | None
) -> RailFit | None:
    """Return the fit of `layer`, or None if it has too few usable bins, or no thread or power in them.

    The states of `radio` are fitted too, if there are bins enough to tell them from the idle level.
    """
    is_fed = mark_fed_cpus(layer.rail.cpus, events.schedule.cpu_count)
    observations = observe_rail(layer, events, is_fed, radio.watched_s if radio else None)
    if radio and not (observations and _can_fit_radio(observations, radio)):
        return fit_rail(layer, events, log, None)
    if observations is None or not _has_enough_bins(observations) or not observations.power_w.mean() > 0:
        return None
    forward = ForwardModel(observations, events, log, is_fed, radio)
    if not forward.owner_s.sum() > 0:
        return None
    solver = GaussNewtonSolver(forward)
    solver.solve()
    return _build_result(solver, layer, events, log)


def _has_enough_bins(observations: Observations) -> bool:
    is_slow = len(observations.window.cpu) >= _SLOW_METER_EVENTS_PER_BIN * len(observations.edges_s)
    return len(observations.interval) >= (MIN_SLOW_METER_BINS if is_slow else MIN_BINS)


def _can_fit_radio(observations: Observations, radio: RadioStates) -> bool:
    is_active = radio.state < RADIO_STATE_COUNT
    active_spans_s = merge_spans([np.column_stack([radio.time_s[:-1], radio.time_s[1:]])[is_active]])
    active_s = compute_overlap_s(active_spans_s, observations.edges_s)[observations.interval]
    return len(active_s) >= _MIN_RADIO_BINS and int(np.count_nonzero(active_s <= 0)) >= _MIN_QUIET_BINS


def _build_result(
    solver: GaussNewtonSolver, layer: ExclusiveRail, events: CpuEvents, log: ActivityLog
) -> RailFit:
    forward = solver.forward
    layout = forward.layout
    observations = forward.observations
    derivatives = solver.rows[:, :-1]
    idle = layout.get_indexes(ParameterBlock.POINT_IDLE, ParameterBlock.IDLE_STATE, ParameterBlock.BASELINE)
    activity = layout.get_indexes(ParameterBlock.WEIGHT, ParameterBlock.CLUSTER, ParameterBlock.BUSY)
    idle_w = derivatives[:, idle] @ solver.parameters[idle]
    active_w = derivatives[:, activity] @ solver.parameters[activity]
    predicted_w = forward.predict_power(forward.get_signals(solver.parameters), solver.response)
    residual_w = observations.power_w - predicted_w
    baseline = estimate_baseline(observations.time_s, residual_w, predicted_w - idle_w, observations.bin_s)
    offset_w = baseline.interpolate_offset(observations.time_s)

    # Energy that neither the idle level nor the model explains, such as that of waking up, is the threads'.
    mean_active_w = max(float(active_w.mean()), 1e-300)
    shortfall = float(np.clip((residual_w - offset_w).mean() / mean_active_w, -0.5, 1))
    parameters = solver.parameters.copy()
    parameters[activity] *= 1 + shortfall

    # The idle level is the measured power less the modelled activity, so it is as uncertain as that.
    gradient = derivatives.mean(0)
    gradient[idle] = 0
    idle_error_w = math.sqrt(max(gradient @ solver.posterior.covariance @ gradient, 0))
    is_idle_known = idle_error_w < _MAX_IDLE_ERROR * max(mean_active_w, 0.1 * idle_w.mean())

    # Samples are divided as if they were means over their period, so a short aperture adds to the misfit.
    averaged_w = forward.predict_power(forward.get_signals(parameters), replace(solver.response, aperture=1))
    misfit = Misfit(observations.power_w - averaged_w - offset_w, shortfall, baseline)
    posterior = replace(solver.posterior, parameters=parameters)
    errors = estimate_errors(forward, posterior, solver.response, derivatives, misfit, is_idle_known)
    mean_idle_w = float((idle_w + offset_w).mean()) if is_idle_known else np.nan

    model = layout.build_model(parameters)
    min_idle_w = _MIN_IDLE_FRACTION * float(observations.power_w.mean())
    model = replace(
        model,
        baseline_s=baseline.time_s,
        baseline_w=model.baseline_w + baseline.offset_w,
        min_idle_w=min_idle_w,
        unknown_cpu_w=mean_active_w / len(layer.rail.cpus or range(events.schedule.cpu_count)),
        suspended_w=max(_measure_suspended_power(layer, log), min_idle_w),
    )
    final_residual_w = residual_w - offset_w - shortfall * active_w
    quality = _assess_quality(solver, final_residual_w, predicted_w - idle_w, baseline, mean_idle_w)
    return RailFit(
        model, solver.response, errors, quality, parameters[layout.get_slice(ParameterBlock.RADIO)]
    )


def _assess_quality(
    solver: GaussNewtonSolver,
    residual_w: Floats,
    active_w: Floats,
    baseline: BaselineCorrection,
    idle_w: float,
) -> FitQuality:
    """Each fold is predicted with the parameters and the baseline that the other one gives."""
    forward = solver.forward
    observations = forward.observations
    score_bins = choose_score_bins(observations)
    measured_w = average_bins(observations.power_w, score_bins)
    residual_w = average_bins(residual_w, score_bins)
    time_s = observations.time_s
    held_out_w = np.empty(len(time_s))
    without_drift_w = np.empty(len(time_s))
    for fold_w, fitted, held_out in zip(
        solver.compute_fold_residuals(), solver.folds, solver.folds[::-1], strict=True
    ):
        correction = estimate_baseline(time_s[fitted], fold_w[fitted], active_w[fitted], observations.bin_s)
        held_out_w[held_out] = fold_w[held_out] - correction.interpolate_offset(time_s[held_out])
        without_drift_w[held_out] = fold_w[held_out] - fold_w[fitted].mean()
    used_points = np.unique(observations.window.operating_point[forward.is_running & (forward.event_s > 0)])
    return FitQuality(
        r_squared=compute_r_squared(measured_w, residual_w),
        held_out_r_squared=compute_r_squared(measured_w, average_bins(held_out_w, score_bins)),
        activity_r_squared=compute_r_squared(measured_w, average_bins(without_drift_w, score_bins)),
        residual_rms_w=float(np.sqrt(np.mean(residual_w**2))),
        score_bin_s=score_bins * observations.bin_s,
        score_bin_count=len(measured_w),
        observed_s=float(np.diff(observations.edges_s)[observations.interval].sum()),
        idle_w=idle_w,
        idle_drift_w=float(baseline.offset_w.std()),
        weight_count=forward.layout.weights.count,
        point_count=int(np.count_nonzero(forward.layout.topology.point_frequency_khz[used_points])),
    )


def _measure_suspended_power(layer: ExclusiveRail, log: ActivityLog) -> float:
    """Return the mean power while the board slept, or 0 if that was never measured."""
    spans_s = merge_spans([np.column_stack(boot.get_spans_s(SpanKind.SUSPENDED)[:2]) for boot in log.boots])
    if not len(spans_s):
        return 0.0
    energy_j, measured_s = layer.integrate(spans_s.ravel())
    return float(energy_j[::2].sum() / max(measured_s[::2].sum(), 1e-300))
