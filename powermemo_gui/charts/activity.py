"""The lanes of what a target did."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from powermemo_gui.analysis.activity.log import ActivityLog
from powermemo_gui.analysis.activity.schedule import FIRST_TASK, SUSPENDED, UNKNOWN
from powermemo_gui.analysis.activity.task_filter import TaskFilter
from powermemo_gui.analysis.activity.tracks import Track
from powermemo_gui.analysis.context import AnalysisContext
from powermemo_gui.analysis.tables.stacked_power import MAX_GROUPS, TaskGroups
from powermemo_gui.analysis.tables.sweep import read_played_scenario
from powermemo_gui.charts.lanes import Lane, MarkLane, StepLane, TimelineMark
from powermemo_gui.charts.track_lane import (
    TINT_COUNT,
    TrackLane,
    build_block_colours,
    build_depth_colours,
    build_greys,
)
from powermemo_gui.core.arrays import Array, Floats, Ints, sum_by_group
from powermemo_gui.core.clocks import HOST
from powermemo_gui.core.records import SpanKind
from powermemo_gui.core.spans import merge_spans, subtract_spans

MAX_THREADS = 24
MAX_DEPTH = 8
POWER_STATES_KIND = "Idle states and frequency"


def generate_activity_lanes(context: AnalysisContext, groups: TaskGroups, by_thread: bool) -> Iterator[Lane]:
    """Yield the lanes of CPUs, code blocks, Wi-Fi and power states that the run has data for."""
    log = context.log
    colour_index = np.where(groups.group_of_task < len(groups.names), groups.group_of_task, MAX_GROUPS)
    if log.has_switches:
        yield from _generate_cpu_lanes(context, colour_index, by_thread)
    lane_groups = _generate_block_lanes(log, colour_index), _generate_wifi_lanes(context, colour_index)
    for lanes in reversed(lane_groups) if read_played_scenario(context.file) else lane_groups:
        yield from lanes
    if log.has_switches and len(context.power_states.events):
        yield from _generate_power_state_lanes(context)


def _build_task_filter(log: ActivityLog, task: int, by_thread: bool = False) -> TaskFilter:
    return TaskFilter(int(log.tid[log.process[task]]), int(log.tid[task]) if by_thread else None)


def _generate_cpu_lanes(context: AnalysisContext, colour_index: Ints, by_thread: bool) -> Iterator[Lane]:
    log = context.log
    schedule = context.schedule
    task_of = schedule.task_of_owner

    def format_owner(owner: int) -> str:
        path = FIRST_TASK + owner - schedule.first_path
        return log.get_task_name(task_of[owner]) + (
            f": {log.names[log.nesting.paths.name[path]]}" if path >= 0 else ""
        )

    for cpu, track in enumerate(schedule.lanes):
        yield TrackLane(
            f"CPU {cpu}",
            "CPUs",
            track,
            colour_index[task_of],
            format_owner,
            lambda owner: _build_task_filter(log, task_of[owner], by_thread),
            lambda task_filter: task_filter.select_owners(log),
            lost_s=_drop_edge_gaps(schedule.get_state_spans_s(UNKNOWN, cpu), context),
            asleep_s=schedule.get_state_spans_s(SUSPENDED, cpu),
            space_above=1 if cpu else 6,
        )


def _drop_edge_gaps(spans_s: Floats, context: AnalysisContext) -> Floats:
    """Drop the unbounded gaps before and after the log if they cover under 1 ms of the recording."""
    first_s, last_s = context.file.extent_s
    overlaps_recording = (spans_s[:, 1] > first_s + 1e-3) & (spans_s[:, 0] < last_s - 1e-3)
    is_bounded = np.diff(spans_s)[:, 0] < 1e6
    return spans_s[overlaps_recording | is_bounded]


def _generate_block_lanes(log: ActivityLog, of_task: Ints) -> Iterator[Lane]:
    """Yield a lane for each nesting depth of the threads that spent longest in blocks."""
    paths = log.nesting.paths
    calls = log.nesting.calls
    intervals = log.intervals
    task = paths.task[calls.path]
    depth = paths.depth[calls.path]
    is_own_call = log.path_origin[calls.path] == task
    inside_s = sum_by_group(task[is_own_call], (calls.end_s - calls.start_s)[is_own_call], len(log.tid))
    interval_colour_index = np.unique(intervals.name, return_inverse=True)[1] % MAX_GROUPS
    colour_index = (
        TINT_COUNT * of_task[paths.task] + np.unique(paths.name, return_inverse=True)[1] % TINT_COUNT
    )
    kinds = SpanKind.LOST, SpanKind.MARKS_LOST
    lost_s = merge_spans(
        [np.column_stack(boot.get_spans_s(kind)[:2]) for boot in log.boots for kind in kinds]
    )

    def select_paths(task_filter: TaskFilter) -> Array:
        return task_filter.select_owners(log)[len(log.tid) :]

    thread_count = min(np.count_nonzero(inside_s), MAX_THREADS)
    for thread in np.argsort(-inside_s, kind="stable")[:thread_count].tolist():
        thread_calls = np.flatnonzero((task == thread) & is_own_call)
        for row, level in enumerate(np.unique(depth[thread_calls])[:MAX_DEPTH].tolist()):
            indices = thread_calls[depth[thread_calls] == level]
            yield TrackLane(
                "" if row else log.get_task_name(thread),
                "Code blocks",
                Track.from_spans(calls.start_s[indices], calls.end_s[indices], calls.path[indices]),
                colour_index,
                lambda path: log.names[paths.name[path]],
                lambda path: TaskFilter(
                    _build_task_filter(log, paths.task[path]).process, None, log.names[paths.name[path]]
                ),
                select_paths,
                build_block_colours,
                lost_s=lost_s,
                height=13,
                space_above=0 if row else 4,
            )
    for row, indices in enumerate(_partition_into_rows(intervals.start_s, intervals.end_s)):
        yield TrackLane(
            "" if row else "Blocks",
            "Code blocks",
            Track.from_spans(intervals.start_s[indices], intervals.end_s[indices], indices),
            interval_colour_index,
            lambda interval: log.names[intervals.name[interval]],
            lambda interval: TaskFilter(block=log.names[intervals.name[interval]]),
            lambda task_filter: np.isin(np.arange(len(intervals.name)), task_filter.select_intervals(log)),
            space_above=0 if row else 4,
        )


def _partition_into_rows(start_s: Floats, end_s: Floats) -> Iterator[Ints]:
    """Yield the indices of intervals for up to `MAX_DEPTH` rows, without overlap within a row."""
    remaining = np.lexsort((-end_s, start_s))
    for _ in range(MAX_DEPTH):
        if len(remaining):
            fits_row = start_s[remaining] >= np.maximum.accumulate(np.r_[-np.inf, end_s[remaining][:-1]])
            yield remaining[fits_row]
            remaining = remaining[~fits_row]


def _generate_wifi_lanes(context: AnalysisContext, colour_index: Ints) -> Iterator[Lane]:
    log = context.log
    traffic = context.traffic
    file = context.file
    no_owner = len(log.tid)
    lost_s = subtract_spans(np.array([file.extent_s]), traffic.observed_s)
    for title, sent in (("Sent", True), ("Received", False)) if len(traffic.frames) else ():
        air = traffic.frames[traffic.frames["sent"] == sent]
        yield TrackLane(
            title,
            "Wi-Fi",
            Track.from_spans(air["start_s"], air["end_s"], np.where(air["task"] < 0, no_owner, air["task"])),
            np.r_[colour_index, MAX_GROUPS],
            lambda task: "a frame with no owner" if task == no_owner else log.get_task_name(task),
            lambda task: TaskFilter() if task == no_owner else _build_task_filter(log, task),
            lambda task_filter: np.r_[task_filter.select_tasks(log), False],
            lost_s=lost_s[np.diff(lost_s)[:, 0] > 1e-3],
            height=12,
            space_above=6 if sent else 1,
        )
    scenario = read_played_scenario(file)
    reported = traffic.link_reports
    if not np.isnan(reported["signal_dbm"]).all():
        yield StepLane("Signal", reported["time_s"].copy(), reported["signal_dbm"], "dBm")
    if not file.clock_graph.is_connected(HOST):
        return
    applied = file.read_attenuation()
    transform = file.clock_graph.get_transform(HOST)
    for attenuator_index, name in enumerate(file.contents["attenuators"]):
        steps = applied[applied["attenuator"] == attenuator_index]
        if len(steps) > 1:
            title = "Attenuation" if len(file.contents["attenuators"]) == 1 else name
            yield StepLane(
                title, transform.timestamps_to_run_time(steps["host_ns"]), steps["attenuation_db"], "dB"
            )
    marks = scenario.get("marks")
    if marks:
        times_s = transform.timestamps_to_run_time(
            scenario["start_ns"] + np.rint(1e9 * np.array([offset_s for offset_s, _ in marks])).astype(int)
        )
        yield MarkLane(
            "Scenario",
            [
                TimelineMark(name, mark_s, mark_s)
                for (_, name), mark_s in zip(marks, times_s.tolist(), strict=True)
            ],
        )


def _generate_power_state_lanes(context: AnalysisContext) -> Iterator[Lane]:
    states = context.power_states
    wakeups = context.get_wakeups(None)
    causes = [cause for cause, _ in wakeups.causes]
    wakeup_track = Track.from_changes(wakeups.cuts_s, np.r_[wakeups.row - FIRST_TASK, -1])
    colour_index = np.unique(causes, return_inverse=True)[1] % TINT_COUNT
    yield TrackLane(
        "Woken by",
        POWER_STATES_KIND,
        wakeup_track,
        colour_index,
        causes.__getitem__,
        palette=build_greys,
        lost_s=states.lost_s,
        space_above=6,
    )
    build_lane = partial(
        TrackLane,
        kind=POWER_STATES_KIND,
        palette=build_depth_colours,
        lost_s=states.lost_s,
        height=12,
        space_above=1,
    )
    for cpu, track in states.idle.items():
        yield build_lane(
            f"CPU {cpu} idle", track=track, colour_index=states.ranks, label=states.labels.__getitem__
        )
    for cpu, track in states.frequency_khz.items():
        levels, value = np.unique(np.r_[-1, track.value], return_inverse=True)
        yield build_lane(
            f"CPU {cpu} frequency",
            track=Track(track.time_s, value[1:] - 1, track.cumulative_busy_s),
            colour_index=(5.99 * levels[1:] / max(levels.max(), 1)).astype(int),
            label=[f"{level_khz / 1000:g} MHz" for level_khz in levels[1:].tolist()].__getitem__,
        )
