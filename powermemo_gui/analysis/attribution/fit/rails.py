"""The fits of a run's rails, made side by side and cached."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from powermemo_gui.analysis.activity.log import ActivityLog
from powermemo_gui.analysis.activity.power_states import PowerStates
from powermemo_gui.analysis.activity.schedule import Schedule
from powermemo_gui.analysis.attribution.events import CpuEvents
from powermemo_gui.analysis.attribution.fit.fitting import fit_rail
from powermemo_gui.analysis.attribution.fit.result import RailFit
from powermemo_gui.analysis.attribution.load_levels import infer_frequencies
from powermemo_gui.analysis.attribution.radio import RadioStates
from powermemo_gui.analysis.cache import get_or_compute
from powermemo_gui.analysis.waveform.rails import ExclusiveRail
from powermemo_gui.core.arrays import Array
from powermemo_gui.core.streams import MODEL_STREAM
from powermemo_gui.runfile.reader import RunFile

_MAX_THREADS = 4
# Frequencies are inferred only for a meter this slow: a faster one measures each slice's power by itself.
_MIN_INFERENCE_PERIOD_S = 0.0009
# They are kept if they remove this fraction of the held-out variance, and tried if a fit left this much.
_MIN_INFERENCE_GAIN = 0.1
_MIN_UNEXPLAINED = 0.02


@dataclass(frozen=True, eq=False)
class RailFits:
    """A fit for each rail that has one, by name, and the `events` to which their parameters refer."""

    events: CpuEvents
    by_rail: dict[str, RailFit]

    def compute_unexplained(self) -> float:
        """Return the rails' mean fraction of held-out variance that their activity does not explain."""
        scores = [fit.quality.activity_r_squared for fit in self.by_rail.values()]
        return 1 - float(np.nan_to_num(scores, nan=1).mean()) if scores else 0.0


def fit_rails(
    run: RunFile,
    layers: list[ExclusiveRail],
    log: ActivityLog,
    schedule: Schedule,
    states: PowerStates,
    radios: Mapping[str, RadioStates],
) -> RailFits:
    """Return a fit for each CPU or system rail among `layers` that has enough data.

    `radios` has the states of a radio by the name of the rail that feeds it. A power model's rails are not
    fitted: each core has its own, and no fit could tell how wrong the model is.
    """
    names = [layer.rail.name for layer in layers]
    fitted = [layer for layer in layers if layer.follows_cpus and layer.rail.stream != MODEL_STREAM]
    if not (fitted and log.has_switches):
        return RailFits(CpuEvents.from_schedule(schedule), {})

    def fit_all(events: CpuEvents, label: str) -> RailFits:
        def get_or_fit(layer: ExclusiveRail) -> RailFit | None:
            def compute() -> list[Array]:
                fit = fit_rail(layer, events, log, radios.get(layer.rail.name))
                return fit.to_arrays() if fit else []

            arrays = get_or_compute(run, (label, names, layer.rail.name), compute)
            return RailFit.from_arrays(arrays) if arrays else None

        # The matrices are small, and on a busy host the threads of a BLAS wait for each other.
        with threadpool_limits(1), ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
            fits = list(pool.map(get_or_fit, fitted))
        return RailFits(
            events, {layer.rail.name: fit for layer, fit in zip(fitted, fits, strict=True) if fit}
        )

    logged = fit_all(CpuEvents.merge_states(schedule, states, states.frequency_khz), "fit")
    is_slow = max(layer.period_s for layer in fitted) >= _MIN_INFERENCE_PERIOD_S
    if states.frequency_khz or not is_slow or logged.compute_unexplained() < _MIN_UNEXPLAINED:
        return logged
    inferred = fit_all(CpuEvents.merge_states(schedule, states, infer_frequencies(schedule)), "fit by load")
    if inferred.compute_unexplained() > (1 - _MIN_INFERENCE_GAIN) * min(logged.compute_unexplained(), 1):
        return logged
    by_rail = {
        rail: replace(fit, quality=replace(fit.quality, point_count=0))
        for rail, fit in inferred.by_rail.items()
    }
    return replace(inferred, by_rail=by_rail)
