"""The data of one tab of the Counters page, computed off the GUI thread."""

from typing import Any, NamedTuple

import numpy as np

from powermemo_gui.analysis.counters.correlation import Scatter, compute_scatters
from powermemo_gui.analysis.run import Run
from powermemo_gui.analysis.tables.registry import accepts_cpu_filter
from powermemo_gui.charts.timeline import RunTimeline
from powermemo_gui.core.arrays import sum_by_group
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.table import Table

RangeLimits = tuple[float | None, float | None]
_MAX_PROCESSES = 200


class CounterTabData(NamedTuple):
    """`options` are the table's and `lane_options` the timeline's.

    `scopes` maps a title to the options that filter the intervals. `problems` describe requested options that
    do not apply to the run.
    """

    table: Table
    scatters: list[Scatter]
    timeline: RunTimeline
    scopes: dict[str, dict[str, Any]]
    options: dict[str, Any]
    lane_options: dict[str, Any]
    problems: list[str]


def compute_tab_data(
    run: Run,
    name: str,
    range_s: RangeLimits,
    view_options: dict[str, Any],
    requested_options: dict[str, Any],
    previous: CounterTabData | None,
    progress: Progress,
) -> CounterTabData:
    """Compute the table `name` and its plots, reusing the timeline of `previous` if it is still valid."""
    valid_options, problems = run.filter_valid_counter_options(**requested_options)
    options = valid_options | view_options
    lane_options = valid_options | view_options if accepts_cpu_filter(name) else valid_options
    table = run.table(name, *range_s, progress=progress, **options)
    progress("Laying out the lanes", 0.0)
    scatter_plots = (
        compute_scatters(run.analyse_intervals(*range_s, **options))
        if name == "correlations" and run.file.rails
        else []
    )
    cached_timeline = (
        previous.timeline
        if previous and (previous.timeline.run, previous.lane_options) == (run, lane_options)
        else None
    )
    timeline = cached_timeline or RunTimeline.from_counters(run, lane_options)
    scopes = _list_scopes(run) if accepts_cpu_filter(name) else {}
    return CounterTabData(table, scatter_plots, timeline, scopes, options, lane_options, problems)


def _list_scopes(run: Run) -> dict[str, dict[str, Any]]:
    """Return table options by title: for the system, each CPU and the busiest processes."""
    log = run.context.log
    study = run.analyse_intervals()
    cpu_time_s = (
        sum_by_group(log.process, run.context.schedule.cpu_time_s, len(log.tid)) * study.has_process_counts
    )
    tasks = np.argsort(-cpu_time_s, kind="stable")[
        : min(np.count_nonzero(cpu_time_s), _MAX_PROCESSES)
    ].tolist()
    return (
        {"The whole system": {}}
        | {f"CPU {cpu}": {"cpu": cpu} for cpu in study.readings.counted_cpus}
        | {
            f"{log.get_task_name(task)} ({log.tid[task]}) and children": {
                "process": int(log.tid[task]),
                "group": "tree",
            }
            for task in tasks
        }
    )
