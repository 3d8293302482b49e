"""Call stacks from the text of `perf script`."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from powermemo_gui.core.arrays import Ints
from powermemo_gui.core.calltree import CallTree, Frame, build_call_tree
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.prefetch import map_parallel
from powermemo_gui.core.progress import Progress, ignore_progress
from powermemo_gui.core.text import strip_control_characters
from powermemo_gui.importers.stacks.lines import read_stack_batches
from powermemo_gui.importers.stacks.perf_lines import (
    INLINED,
    PerfLineSplitter,
    parse_event,
    parse_frame,
    parse_task,
)

_CLOCKS = ("cpu-clock", "task-clock")
_CPU_TIME_EVENTS = (*_CLOCKS, "cycles", "cpu-cycles")


@dataclass(frozen=True)
class PerfStacks:
    """The samples of one `event`, in the file's order, with -1 for a field that the text leaves out.

    Under the root of `tree` comes a heading for each command name, then the calls. `leaf` is each
    sample's node and `comm` its position in `comms`. Where the text gives one number, that is `tid`.
    """

    tree: CallTree
    event: str
    comms: tuple[str, ...]
    time_ns: Ints
    pid: Ints
    tid: Ints
    cpu: Ints
    comm: Ints
    period: Ints
    leaf: Ints


def read_perf_stacks(
    path: Path, event: str | None = None, progress: Progress = ignore_progress
) -> PerfStacks:
    """Return the samples of `event`: by default the best measure of CPU time, else the most frequent.

    The tree weights a sample by its period: seconds for a clock, otherwise a count of the event. Raises
    InputError if there are no such samples.
    """
    splitter = PerfLineSplitter()
    parts = list(map_parallel(splitter.split, read_stack_batches(path, progress)))
    if not any(len(part.frame_offsets) for part in parts):
        raise InputError(
            f"{path.name} holds no samples. Record with 'perf record -g', then run 'perf script'."
        )
    starts = np.cumsum([0, *(len(part.frames) for part in parts)])
    frame_offsets = np.concatenate(
        [part.frame_offsets + start for part, start in zip(parts, starts, strict=False)]
    )
    stacks, task, time_ns, period, event_codes = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("frames", "task", "time_ns", "period", "event")
    )
    notes = _describe_losses(
        sum(part.ignored_line_count for part in parts) + frame_offsets[0], sum(part.lost for part in parts)
    )
    del parts

    events, only_frames = zip(*map(parse_event, splitter.events.to_list()), strict=True)
    counts: Counter[str] = Counter()
    for name, count in zip(events, np.bincount(event_codes, minlength=len(events)).tolist(), strict=True):
        counts[_get_base_event_name(name)] += count
    event = _select_event(path, counts, event)
    is_selected = np.array([_get_base_event_name(name) == event for name in events])[event_codes]
    lengths = np.diff(frame_offsets, append=len(stacks))
    stacks = (
        stacks[frame_offsets[0] :]
        if is_selected.all()
        else stacks[frame_offsets[0] :][np.repeat(is_selected, lengths)]
    )
    lengths, task, time_ns, period, event_codes = (
        column[is_selected] for column in (lengths, task, time_ns, period, event_codes)
    )

    texts = splitter.frames.to_list()
    frames = list(map(parse_frame, texts))
    without_chain = np.flatnonzero(
        (lengths == 0) & np.array([frame is not None for frame in only_frames])[event_codes]
    )
    if len(without_chain):
        stacks = np.insert(
            stacks, np.cumsum(lengths)[without_chain], len(frames) + event_codes[without_chain]
        )
        frames += [frame or Frame("") for frame in only_frames]
        lengths[without_chain] = 1
    if lengths.max() <= 1:
        notes.append("The samples have no call chains. Record with 'perf record -g'.")
    _resolve_inlined_modules(frames, texts, stacks)

    names, *id_columns = zip(*map(parse_task, splitter.tasks.to_list()), strict=True)
    comms = {
        name: comm_index
        for comm_index, name in enumerate(sorted({names[index] for index in np.unique(task)}))
    }
    comm = np.array([comms.get(name, -1) for name in names], np.int32)[task]
    pid, tid, cpu = (np.array(column, np.int32)[task] for column in id_columns)
    headings = [Frame(name, kind="heading") for name in comms]
    tree, leaf = build_call_tree(
        [*frames, *headings], stacks, lengths, leaf_first=True, heads=len(frames) + comm
    )

    if len(counts) > 1:
        other_events = _format_event_counts(counts - Counter({event: counts[event]}))
        notes.append(
            f"Only the samples of {strip_control_characters(event)} are shown. The file also holds "
            f"{other_events}."
        )
    if (tid == 0).any():
        notes.append("The samples of the idle task, swapper, are included.")
    is_clock = event in _CLOCKS
    has_periods = bool(event) and period.min() > 0
    unit = "samples" if not has_periods else "s" if is_clock else event
    tree = tree.with_weights(leaf, period if has_periods else None, unit=unit, notes=tuple(notes))
    if unit == "s":
        tree = tree.with_weights(np.arange(len(tree)), tree.self_weight / 1e9)
    return PerfStacks(tree, event, tuple(comms), time_ns, pid, tid, cpu, comm, period, leaf)


def _get_base_event_name(event: str) -> str:
    """Return the base name: `cycles` for `cycles:ppp`, `cpu_atom/cycles/P` and `cycles/freq=99/`."""
    name, _, modifiers = event.rpartition(":")
    name = name if name and not modifiers.strip("ukhIGHpPSDWeb") else event
    if match := re.fullmatch(r"(?:cpu|arm)\w*/([\w-]+)(?:,.*)?/\w*|([\w-]*(?:clock|cycles))/.*", name):
        return match[1] or match[2]
    return name


def _select_event(path: Path, counts: Counter[str], requested: str | None) -> str:
    if requested is None:
        return next((name for name in _CPU_TIME_EVENTS if counts[name]), None) or max(
            sorted(counts), key=counts.__getitem__
        )
    if not counts[_get_base_event_name(requested)]:
        raise InputError(
            f"{path.name} has no samples of {requested}. Choose from what it holds: "
            f"{_format_event_counts(counts)}."
        )
    return _get_base_event_name(requested)


def _format_event_counts(counts: Counter[str]) -> str:
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:8]
    return ", ".join(
        f"{count:,} of {strip_control_characters(name[:60]) or 'no named event'}" for name, count in ranked
    )


def _describe_losses(ignored_line_count: int, lost_count: int) -> list[str]:
    notes = []
    if ignored_line_count:
        notes.append(f"Lines that are no part of a sample were left out: {ignored_line_count:,}.")
    if lost_count:
        notes.append(f"perf lost {lost_count:,} records. Record again at a lower rate.")
    return notes


def _resolve_inlined_modules(frames: list[Frame], texts: list[str], stacks: Ints) -> None:
    """An inlined function is in the module of the one that perf prints next, if at the same address."""
    is_inlined = np.array([frame.module == INLINED for frame in frames], bool)
    if not is_inlined.any():
        return
    inlined = is_inlined[stacks]
    count = len(frames)
    positions = np.flatnonzero(inlined)
    non_inlined = np.r_[np.flatnonzero(~inlined), len(stacks) - 1]
    container = stacks[non_inlined[np.searchsorted(non_inlined[:-1], positions)]]
    pairs, pair_indexes = np.unique(
        stacks[positions].astype(np.int64) * count + container, return_inverse=True
    )
    for inner, outer in (divmod(pair, count) for pair in pairs.tolist()):
        addresses = {
            texts[index].strip().partition(" ")[0] if index < len(texts) else "" for index in (inner, outer)
        }
        template = frames[outer] if len(addresses) == 1 and not is_inlined[outer] else Frame("")
        frames.append(template._replace(name=frames[inner].name))
    stacks[positions] = count + pair_indexes
