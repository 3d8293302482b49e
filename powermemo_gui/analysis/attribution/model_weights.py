"""The split `model`: each thread's power as the run's own power model gives it, from its counters."""

import numpy as np

from powermemo_gui.analysis.activity.log import ActivityLog
from powermemo_gui.analysis.activity.schedule import FIRST_TASK
from powermemo_gui.analysis.attribution.board_model import BoardModel
from powermemo_gui.analysis.attribution.events import CpuEvents
from powermemo_gui.analysis.counters.readings import CounterReadings
from powermemo_gui.core.arrays import Array, Floats
from powermemo_gui.core.errors import InputError
from powermemo_gui.counters.gauges import compute_conditions
from powermemo_gui.counters.power_model import PowerModel
from powermemo_gui.runfile.layout import MODEL
from powermemo_gui.runfile.reader import RunFile

_CONDITION_PROBES = 1000


def build_counter_model(run: RunFile, log: ActivityLog, events: CpuEvents) -> tuple[BoardModel, Array]:
    """Return the weights, and a mask of the owners that were never counted and get the others' mean.

    Raises InputError if `run` has no power model, or no thread's counters are known.
    """
    if MODEL not in run.documents:
        raise InputError("This run has no power model. Record with one (--model), or choose another split.")
    schedule = events.schedule
    model = PowerModel.from_json(run.documents[MODEL], "The run's model")
    readings = CounterReadings(log, schedule)
    task_count = len(log.tid)
    rates: dict[str, Floats] = {}
    for name in set(model.counters) & set(readings.events):
        _, task, counted = readings.count_by_task(
            name, np.array(run.extent_s), np.arange(task_count), task_count
        )
        rates[name] = np.full(task_count + 1, np.nan)
        rates[name][task] = counted.count / np.where(counted.time_s > 0, counted.time_s, np.nan)
    conditions = compute_conditions(
        readings.gauges,
        np.linspace(*run.extent_s, _CONDITION_PROBES),
        model.cpus or range(readings.cpu_count),
    )
    estimate = model.estimate(rates, **{name: values.mean() for name, values in conditions.items()})
    power_w = estimate.core_w[:task_count, 0].clip(0)
    is_known = np.isfinite(power_w) & (schedule.cpu_time_s > 0)
    if not is_known.any():
        raise InputError("No thread's counters are known in this run. Choose another split.")
    power_w[~is_known] = np.average(power_w[is_known], weights=schedule.cpu_time_s[is_known])
    owner_w = np.r_[np.zeros(FIRST_TASK), power_w[schedule.task_of_owner]]
    idle_w = max(float(estimate.shared_w[0]), 1e-3 * owner_w.max(), 1e-12)
    is_uncounted = np.r_[np.zeros(FIRST_TASK, bool), ~is_known[schedule.task_of_owner]]
    return BoardModel.create_static(events, idle_w, owner_w), is_uncounted
