"""Parsing of the distinct line heads and event bodies of a kernel trace."""

import re
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl

from powermemo_gui.core.arrays import Ints
from powermemo_gui.core.records import StringTable
from powermemo_gui.importers.ftrace.lines import HEAD

UNKNOWN = -1
CLONE_THREAD = 0x10000
# In suspend to RAM, the boot clock gets the time asleep only during syscore_resume.
SUSPEND_STEPS = ("machine_suspend", "syscore_resume")
COMM_BYTES = 15


class TraceEventKind(IntEnum):
    OTHER = 0
    SWITCH = 1
    SWITCH_MAYBE_DEAD = 2
    SWITCH_DEAD = 3
    GARBLED_SWITCH = 4
    FORK = 5
    FORK_THREAD = 6
    RENAME = 7
    EXIT = 8
    BEGIN = 9
    END = 10
    SUSPEND = 11
    RESUME = 12
    CLOCK_SYNC = 13


class _ParsedEvent(NamedTuple):
    kind: TraceEventKind
    tid: int = UNKNOWN
    name: str | None = None


@dataclass(frozen=True, eq=False)
class EventFields:
    """One entry a distinct text. `tid` and `name` are those of the task or block that it is about."""

    kind: Ints
    tid: Ints
    name: Ints


@dataclass(frozen=True, eq=False)
class HeadFields:
    tid: Ints
    tgid: Ints
    cpu: Ints
    name: Ints


_OUTGOING = re.compile(
    r"prev_comm=(.*) prev_pid=(\d{1,7}) prev_prio=\S+ prev_state=(\S+) (?:==> )?"
    r"|(.*):(\d{1,7}) \[-?\d+\] (\S+) ==> "
)
_INCOMING = re.compile(r"next_comm=(.*) next_pid=(\d{1,7}) next_prio=-?\d.*|(.*):(\d{1,7}) \[-?\d+\].*")
_FORK = re.compile(r".* child_comm=(.*) child_pid=(\d{1,7})")
_NEW_TASK = re.compile(r"pid=(\d{1,7}) comm=(.*) clone_flags=(?:0x)?([0-9a-f]+)")
_RENAME = re.compile(r"(?:pid=(\d{1,7}) )?oldcomm=.* newcomm=(.*) oom_score_adj")
_EXEC = re.compile(r"filename=(.*) pid=(\d{1,7}) old_pid")
_EXIT = re.compile(r"comm=(.*) pid=(\d{1,7}) prio")
_SLEEP = re.compile(rf"(?:{'|'.join(SUSPEND_STEPS)})\[\d+\] (begin|end)")
_PLACEHOLDER = re.compile(r"<(\.\.\.|\d+|idle)>|")
# Raw states are numbers. 64 and x are "dead" on older kernels but "parked" on newer ones.
_STATES = dict.fromkeys(("X", "Z", "16", "32", "0x10", "0x20"), TraceEventKind.SWITCH_DEAD)
_STATES |= dict.fromkeys(("x", "64", "0x40"), TraceEventKind.SWITCH_MAYBE_DEAD)


def parse_heads(texts: pl.Series, names: StringTable) -> HeadFields:
    """Return the fields of each line head. Task names are added to `names`."""
    fields = texts.str.extract_groups(HEAD + "$").struct.unnest()
    tid, tgid, cpu = (
        fields[name].cast(pl.Int32, strict=False).fill_null(UNKNOWN).to_numpy()
        for name in ("tid", "tgid", "cpu")
    )
    return HeadFields(
        tid, tgid, cpu, np.array([_intern_task_name(comm, names) for comm in fields["comm"]], np.int32)
    )


def parse_first_halves(texts: pl.Series, names: StringTable) -> EventFields:
    """Parse each event body; of a context switch, the part about the outgoing task."""
    return _to_event_fields([_parse_first_half(text or "") for text in texts], names)


def parse_second_halves(texts: pl.Series, names: StringTable) -> EventFields:
    """Parse the part of each context switch that is about the incoming task."""
    matches = (_INCOMING.fullmatch(text or "") for text in texts)
    events = [
        _ParsedEvent(TraceEventKind.SWITCH, int(match[2] or match[4]), match[1] if match[2] else match[3])
        if match
        else _ParsedEvent(TraceEventKind.OTHER)
        for match in matches
    ]
    return _to_event_fields(events, names)


def _to_event_fields(events: list[_ParsedEvent], names: StringTable) -> EventFields:
    name_indexes = [
        names.intern(name or "") if kind == TraceEventKind.BEGIN else _intern_task_name(name, names)
        for kind, _, name in events
    ]
    kinds = np.array([event.kind for event in events], np.int8)
    tids = np.array([event.tid for event in events], np.int32)
    return EventFields(kinds, tids, np.array(name_indexes, np.int32))


def _intern_task_name(name: str | None, names: StringTable) -> int:
    return UNKNOWN if name is None or _PLACEHOLDER.fullmatch(name) else names.intern(name)


def _parse_first_half(text: str) -> _ParsedEvent:
    event, _, arguments = text.partition(":")
    arguments = arguments.lstrip(" ")
    if event == "sched_switch":
        match = _OUTGOING.fullmatch(arguments)
        if not match:
            return _ParsedEvent(TraceEventKind.GARBLED_SWITCH)
        name, tid, state = match.group(1, 2, 3) if match[2] else match.group(4, 5, 6)
        return _ParsedEvent(get_switch_kind(state), int(tid), name)
    if event == "sched_process_fork" and (match := _FORK.match(arguments)):
        return _ParsedEvent(TraceEventKind.FORK, int(match[2]), match[1])
    if event == "task_newtask" and (match := _NEW_TASK.match(arguments)):
        return _ParsedEvent(
            TraceEventKind.FORK_THREAD if int(match[3], 16) & CLONE_THREAD else TraceEventKind.FORK,
            int(match[1]),
            match[2],
        )
    if event == "task_rename" and (match := _RENAME.match(arguments)):
        return _ParsedEvent(TraceEventKind.RENAME, int(match[1] or UNKNOWN), match[2])
    if event == "sched_process_exec" and (match := _EXEC.match(arguments)):
        return _ParsedEvent(TraceEventKind.RENAME, int(match[2]), get_name_after_exec(match[1]))
    if event == "sched_process_exit" and (match := _EXIT.match(arguments)):
        return _ParsedEvent(TraceEventKind.EXIT, int(match[2]), match[1])
    if event == "suspend_resume" and (match := _SLEEP.match(arguments)):
        return _ParsedEvent(TraceEventKind.SUSPEND if match[1] == "begin" else TraceEventKind.RESUME)
    if event == "machine_suspend":  # older kernels have this event instead
        return _ParsedEvent(
            TraceEventKind.RESUME
            if arguments.strip() in ("state=4294967295", "state=-1")
            else TraceEventKind.SUSPEND
        )
    if event in ("print", "0") or event.startswith("tracing_mark_write"):
        return _parse_marker(arguments.partition(":")[2].strip() if event == "print" else arguments.strip())
    return _ParsedEvent(TraceEventKind.OTHER)


def _parse_marker(text: str) -> _ParsedEvent:
    if text.startswith("B|"):
        return _ParsedEvent(TraceEventKind.BEGIN, name=parse_block_name(text))
    return _ParsedEvent(TraceEventKind.END if text.startswith("E") else TraceEventKind.CLOCK_SYNC)


def parse_block_name(text: str) -> str:
    """Return the name in a begin marker, `B|pid|name` or `B|name`."""
    pid, _, name = text[2:].partition("|")
    return name if pid.isdigit() or not pid else text[2:]


def get_name_after_exec(filename: str) -> str:
    """Return the name that the kernel gives a task that executes `filename`."""
    return filename.rpartition("/")[2][:COMM_BYTES]


def get_switch_kind(state: str) -> TraceEventKind:
    """Return the kind of a switch whose outgoing task is in `state`, a letter or a raw number."""
    return _STATES.get(state, TraceEventKind.SWITCH)
