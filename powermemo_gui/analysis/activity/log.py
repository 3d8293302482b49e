"""The activity records of all boots on run time, with one numbering of tasks and names."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from powermemo_gui.analysis.activity.nesting import (
    CallPaths,
    Nesting,
    NestingTooDeepError,
    infer_lost_end_markers,
    pair_markers,
)
from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.clocks import TimeTransform
from powermemo_gui.core.records import END_OF_BLOCK, NEVER_NS, NO_TASK, TASK, Activity, SpanKind
from powermemo_gui.core.spans import merge_spans
from powermemo_gui.runfile.reader import RunFile
from powermemo_gui.runfile.stored import StoredArray

logger = logging.getLogger(__name__)

# Parallel arrays with one entry for each record.
_Columns = tuple[Array, ...]


@dataclass(frozen=True, eq=False)
class BootLog:
    """One boot's records. Its task t is task `first_task + t` of the run. Its switches stay in the file."""

    activity: Activity
    # From the boot's clock to run time.
    time_transform: TimeTransform
    first_task: int
    start_s: float
    end_s: float
    stored_switches: StoredArray

    @property
    def switch_count(self) -> int:
        return self.stored_switches.row_count

    def get_spans_s(self, kind: SpanKind) -> tuple[Floats, Floats, Ints]:
        """Return the start, end and CPU of each span of `kind`, on run time."""
        spans = self.activity.get_spans(kind)
        start_s = self.time_transform.timestamps_to_run_time(spans["start_ns"])
        end_s = self.time_transform.timestamps_to_run_time(spans["end_ns"])
        return start_s, end_s, spans["cpu"]


@dataclass(frozen=True, eq=False)
class BlockIntervals:
    """Code blocks that were imported as a table, and so belong to no thread."""

    name: Ints
    start_s: Floats
    end_s: Floats


class ActivityLog:
    """A run's tasks, code blocks and lost spans. A name is an index into `names`.

    `tid`, `process`, `parent` and `task_name` have one entry for each task. A process is identified by the
    index of its leading task.
    """

    def __init__(self, run: RunFile) -> None:
        self.path = run.path
        self.boots: list[BootLog] = []
        self.names: list[str] = []
        no_ints = np.empty(0, np.int64)
        no_times = np.empty(0)
        tasks: list[_Columns] = [(no_ints, no_ints, no_ints, no_ints, no_times)]
        markers: list[_Columns] = [(no_times, no_ints, no_ints)]
        inherited: list[_Columns] = [(no_times, no_ints, no_ints, no_ints)]
        intervals: list[_Columns] = [(no_ints, no_times, no_times)]
        first_task = 0
        for activity in run.read_activity(leave_out="switches"):
            logged_ns = activity.get_logged_range_ns()
            if logged_ns is None:
                continue
            transform = run.clock_graph.get_transform(activity.boot.clock)
            start_s, end_s = transform.timestamps_to_run_time(np.array(logged_ns))
            switches = run.get_activity_array(activity.boot, "switches")
            boot = BootLog(activity, transform, first_task, start_s, end_s, switches)
            first_name = len(self.names)
            end_ns = logged_ns[1]
            tasks.append(_read_tasks(boot, first_name, end_ns))
            inherited.append(_read_inherited_blocks(boot, first_name, end_ns))
            # An inherited block begins like any other, before the task's own markers.
            markers.append(inherited[-1][:3])
            markers.append(_read_markers(boot, first_name, end_ns))
            intervals.append(_read_intervals(boot, first_name))
            self.boots.append(boot)
            self.names += activity.names
            first_task += len(tasks[-1][0])

        self.tid, self.process, self.parent, self.task_name, task_end_s = _concatenate_columns(tasks)
        self.intervals = BlockIntervals(*_concatenate_columns(intervals))
        self.has_switches = any(boot.switch_count for boot in self.boots)
        # The spans in which markers may be missing.
        self.lost_s = merge_boot_spans(self.boots, SpanKind.LOST, SpanKind.MARKS_LOST)
        # Whether the markers were dropped because they nest beyond `MAX_DEPTH`.
        self.is_nesting_too_deep = False
        try:
            self.nesting: Nesting = _build_nesting(markers, task_end_s, self.lost_s)
        except NestingTooDeepError as error:
            logger.info("Ignoring the markers of %s; processes are unaffected. %s", run.path.name, error)
            self.is_nesting_too_deep = True
            self.nesting = pair_markers(no_times, no_ints, no_ints, task_end_s)
        # The task that began each path's block: the path's own, or the shell from which it inherited it.
        self.path_origin = _find_path_origins(self.nesting.paths, *_concatenate_columns(inherited)[1:])

    @cached_property
    def canonical_task_name(self) -> Ints:
        """Like `task_name`, but equal names have equal indices in every boot."""
        first_index: dict[str, int] = {}
        canonical = [first_index.setdefault(name, index) for index, name in enumerate(self.names)]
        return np.array(canonical, int)[self.task_name]

    def get_task_name(self, task: int) -> str:
        """Return the latest name of `task`."""
        return self.names[self.task_name[task]]


def merge_boot_spans(boots: Iterable[BootLog], *kinds: SpanKind) -> Floats:
    """Return the union of the boots' spans of those `kinds`, on any CPU, with shape (n, 2)."""
    return merge_spans([np.column_stack(boot.get_spans_s(kind)[:2]) for boot in boots for kind in kinds])


def merge_logged_spans(boots: Iterable[BootLog]) -> Floats:
    """Return the union of the spans that the boots' logs cover, with shape (n, 2)."""
    return merge_spans([np.array([[boot.start_s, boot.end_s]]) for boot in boots])


def _read_tasks(boot: BootLog, first_name: int, end_ns: int) -> _Columns:
    """Return each task's TID, process, parent, name and exit time, from its latest record."""
    records = boot.activity.tasks
    latest = np.zeros(records["task"].max(initial=-1) + 1, TASK)
    latest[records["task"]] = records
    exit_s = boot.time_transform.timestamps_to_run_time(
        np.where(latest["exit_ns"] == NEVER_NS, end_ns, latest["exit_ns"])
    )
    parent = np.where(latest["parent"] < 0, NO_TASK, latest["parent"] + boot.first_task)
    return latest["tid"], latest["process"] + boot.first_task, parent, latest["name"] + first_name, exit_s


def _read_inherited_blocks(boot: BootLog, first_name: int, end_ns: int) -> _Columns:
    """Return the time, task, name and originating task of each block that a task inherited."""
    records = boot.activity.inherited[boot.activity.inherited["time_ns"] <= end_ns]
    return (
        boot.time_transform.timestamps_to_run_time(records["time_ns"]),
        records["task"] + boot.first_task,
        records["name"] + first_name,
        records["origin"] + boot.first_task,
    )


def _read_markers(boot: BootLog, first_name: int, end_ns: int) -> _Columns:
    """Return each marker's time, task and name."""
    records = boot.activity.markers[boot.activity.markers["time_ns"] <= end_ns]
    name = np.where(records["name"] == END_OF_BLOCK, END_OF_BLOCK, records["name"] + first_name)
    return (
        boot.time_transform.timestamps_to_run_time(records["time_ns"]),
        records["task"] + boot.first_task,
        name,
    )


def _read_intervals(boot: BootLog, first_name: int) -> _Columns:
    """Return each imported interval's name, start and end."""
    records = boot.activity.intervals
    start_s = boot.time_transform.timestamps_to_run_time(records["start_ns"])
    end_s = boot.time_transform.timestamps_to_run_time(records["end_ns"])
    return records["name"] + first_name, start_s, end_s


def _build_nesting(markers: list[_Columns], task_end_s: Floats, lost_s: Floats) -> Nesting:
    """Pair the markers, and pair them again if end markers were evidently lost."""
    time_s, task, name = _concatenate_columns(markers)
    nesting = pair_markers(time_s, task, name, task_end_s)
    if not len(lost_s):
        return nesting
    end_s, end_task = infer_lost_end_markers(nesting, lost_s)
    if not len(end_s):
        return nesting
    logger.debug("Inserting %d end markers that were lost", len(end_s))
    end_markers = end_s, end_task, np.full(len(end_s), END_OF_BLOCK)
    time_s, task, name = _concatenate_columns([end_markers, *markers])
    return pair_markers(time_s, task, name, task_end_s)


def _find_path_origins(paths: CallPaths, task: Ints, name: Ints, origin: Ints) -> Ints:
    """Return the task that began each path's block, given the records of inherited blocks.

    A task's inherited blocks are its outermost ones, in order, so a path of depth d can match only the d-th.
    """
    if not len(task):
        return paths.task
    order = np.argsort(task, kind="stable")
    first_record = np.searchsorted(task[order], paths.task)
    record = order[(first_record + paths.depth - 1).clip(max=len(task) - 1)]
    inherited_count = np.bincount(task, minlength=paths.task.max(initial=0) + 1)
    is_inherited = (paths.depth <= inherited_count[paths.task]) & (name[record] == paths.name)
    return np.where(is_inherited, origin[record], paths.task)


def _concatenate_columns(parts: list[_Columns]) -> list[Array]:
    return [np.concatenate(column) for column in zip(*parts, strict=True)]
