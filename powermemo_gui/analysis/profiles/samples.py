"""A run's stack samples on run time, and the tree of their functions."""

from pathlib import PurePosixPath
from typing import cast

import numpy as np

from powermemo_gui.analysis.activity.log import ActivityLog
from powermemo_gui.analysis.profiles.stack_quality import NO_SAMPLES
from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.calltree import CallTree, Frame, FrameKind, build_call_tree
from powermemo_gui.core.records import Activity
from powermemo_gui.core.stack_records import SiteKind


class StackSamples:
    """`time_s`, `task` and `stack` have one entry a sample, in order of time."""

    def __init__(self, log: ActivityLog) -> None:
        self._log = log
        self._frames = list[Frame]()
        empty = np.empty(0, np.int64)
        parts: list[tuple[Array, ...]] = [(np.empty(0), empty, empty, empty, empty)]
        stack_count = 0
        for boot in log.boots:
            activity = boot.activity
            depths = boot.activity.stack_depths
            frames = _build_site_frames(activity)
            time_s = boot.time_transform.timestamps_to_run_time(activity.samples["time_ns"])
            task_and_stack = (
                activity.samples["task"] + boot.first_task,
                activity.samples["stack"] + stack_count,
            )
            parts.append(
                (time_s, *task_and_stack, activity.stack_sites[: depths.sum()] + len(self._frames), depths)
            )
            self._frames += frames
            stack_count += len(depths)
        time_s, task, stack, self._sites, self._depths = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(time_s, kind="stable")
        self.time_s = time_s[order]
        self.task = task[order]
        self.stack = stack[order]
        self._starts = np.cumsum(self._depths) - self._depths

    def build_tree(self, leader: Ints, grouping: str) -> tuple[CallTree, Ints]:
        """Return the unweighted call tree, and each sample's leaf followed by each task's `NO_SAMPLES` leaf.

        `leader` maps each task to the task whose heading it is listed under.
        """
        log = self._log
        stack_count = len(self._depths)
        no_samples_frame = len(self._frames)
        frames = [*self._frames, NO_SAMPLES]
        for task in range(len(leader)):
            name = log.get_task_name(task)
            frames.append(Frame(name if grouping == "names" else f"{name} ({log.tid[task]})", kind="heading"))
        # A key is a heading and a stack. The extra stack `stack_count` holds only `NO_SAMPLES`.
        radix = np.int64(stack_count + 1)
        keys = np.r_[leader[self.task] * radix + self.stack, leader * radix + stack_count]
        unique_keys, chain_of_key = np.unique(keys, return_inverse=True)
        heading, stack = np.divmod(unique_keys, radix)
        lengths = np.r_[self._depths, 1][stack] + 1
        ends = np.cumsum(lengths)
        first_site = np.r_[self._starts, len(self._sites)][stack]
        site_index = np.repeat(first_site - ends + lengths, lengths) + np.arange(lengths.sum())
        chains = np.r_[self._sites, no_samples_frame, no_samples_frame][site_index]
        chains[ends - 1] = no_samples_frame + 1 + heading
        tree, leaves = build_call_tree(frames, chains, lengths, leaf_first=True)
        return tree, leaves[chain_of_key]


def _build_site_frames(activity: Activity) -> list[Frame]:
    """Return the frame of each site. Unsymbolized sites share one frame per file."""
    name = np.full(len(activity.sites), -1)
    name[activity.symbols["site"]] = activity.symbols["name"]
    frames = []
    for (module, kind), name_index in zip(
        activity.sites[["module", "kind"]].tolist(), name.tolist(), strict=True
    ):
        path = activity.names[module]
        text = (
            activity.names[name_index]
            if name_index >= 0
            else f"[{PurePosixPath(path).name.strip('[]') or 'unknown'}]"
        )
        frames.append(Frame(text, path, cast(FrameKind, SiteKind(kind).name.lower())))
    return frames
