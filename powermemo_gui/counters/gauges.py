"""Conversion of gauge readings to a power model's conditions, shared by training and estimation."""

from collections.abc import Collection, Iterable

import numpy as np

from powermemo_gui.core.arrays import Array, Floats
from powermemo_gui.core.counter_records import GaugeKind
from powermemo_gui.core.records import parse_cpus
from powermemo_gui.counters.power_model import CONDITIONS


def compute_conditions(
    gauges: Iterable[tuple[GaugeKind, str, Array, Floats]], times: Array, cpus: Collection[int]
) -> dict[str, Floats]:
    """Return a power model's conditions at `times`: the mean of each gauge kind's latest readings.

    Each of `gauges` is (kind, name, times, values). Only the frequencies of `cpus` count.
    """
    readings_by_condition: dict[str, list[Floats]] = {}
    for kind, name, reading_times, values in gauges:
        if kind != GaugeKind.FREQUENCY or set(parse_cpus(name)) & set(cpus):
            readings_by_condition.setdefault(CONDITIONS[kind.name.lower()], []).append(
                values[(reading_times.searchsorted(times, "right") - 1).clip(0)]
            )
    return {name: np.mean(readings, 0) for name, readings in readings_by_condition.items()}
