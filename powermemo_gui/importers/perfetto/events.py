"""One batch of ftrace bundles, decoded into columns. Times are on the ftrace clock."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.records import END_OF_BLOCK, PowerKind, StringTable
from powermemo_gui.importers.ftrace.power_events import normalize_values
from powermemo_gui.importers.ftrace.syntax import (
    CLONE_THREAD,
    SUSPEND_STEPS,
    UNKNOWN,
    TraceEventKind,
    get_name_after_exec,
    get_switch_kind,
    parse_block_name,
)
from powermemo_gui.importers.perfetto import schema
from powermemo_gui.importers.perfetto.limits import MAX_TID, check_cpus, check_tids, check_times
from powermemo_gui.importers.perfetto.wire import DecodeError, Fields, Messages

Columns = TypeVar("Columns", bound=tuple[Array, ...])
_KIND_OF_STATE = np.array([get_switch_kind(str(state)) for state in range(256)], np.int8)


class Switches(NamedTuple):
    """A compact switch has `UNKNOWN` as `prev_name`, and as `prev_tid` until it is linked."""

    time_ns: Ints
    cpu: Ints
    kind: Ints
    prev_tid: Ints
    prev_name: Ints
    next_tid: Ints
    next_name: Ints


class Markers(NamedTuple):
    time_ns: Ints
    tid: Ints
    name: Ints


class PowerEvents(NamedTuple):
    time_ns: Ints
    cpu: Ints
    kind: Ints
    value: Ints


class TaskEvents(NamedTuple):
    """Events of `kind` about thread `tid`, which thread `actor_tid` emitted."""

    time_ns: Ints
    kind: Ints
    tid: Ints
    name: Ints
    actor_tid: Ints


class SuspendEvents(NamedTuple):
    time_ns: Ints
    is_suspend: Array


def concatenate_columns(parts: Sequence[Columns]) -> Columns:
    """Return the rows of all `parts`, which are named tuples of one type."""
    return type(parts[0])(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def select_rows(columns: Columns, indexes: Array) -> Columns:
    """Return the rows of a named tuple of arrays at `indexes`, an index array or a mask."""
    return type(columns)(*(column[indexes] for column in columns))


def intern_names(strings: Messages, names: StringTable, convert: Callable[[str], str] = str) -> Ints:
    """Return the index in `names` of each string after `convert`, or `UNKNOWN` where that is empty."""
    distinct, string_index = strings.intern_strings()
    indexes = [names.intern(text) if text else UNKNOWN for text in map(convert, distinct)]
    return np.array(indexes, np.int32)[string_index]


class EventBatch:
    """The events of `bundles` from `start_ns` on.

    `time_ns`, `tid` and `bundle` have an entry for each event that is not compact, whatever its type.
    """

    def __init__(self, bundles: Fields, start_ns: int, names: StringTable) -> None:
        self.bundle_cpu = check_cpus(bundles.numbers["cpu"])
        self._compact = bundles.nested["compact_sched"]
        self._start_ns = start_ns
        self._names = names
        events = bundles.repeated["event"]
        fields = schema.EVENT.decode(events)
        if check_times(fields.numbers["timestamp"]).min(initial=start_ns) < start_ns:
            events = events.select_ranges(fields.numbers["timestamp"] >= start_ns)
            fields = schema.EVENT.decode(events)
        self.time_ns = fields.numbers["timestamp"]
        self.tid = fields.numbers["pid"]
        self.tid[(self.tid < 0) | (self.tid > MAX_TID)] = 0  # a task that is being reaped has pid -1
        self.bundle = events.parent
        self._payloads = fields.repeated

    def decode_switches(self) -> tuple[Switches, Ints]:
        """Return the switches in file order, and the bundle of each."""
        plain, plain_bundle = self._decode_plain_switches()
        compact, compact_bundle = self._decode_compact_switches()
        if not len(plain_bundle):
            return compact, compact_bundle
        if not len(compact_bundle):
            return plain, plain_bundle
        switches = concatenate_columns([plain, compact])
        bundle = np.r_[plain_bundle, compact_bundle]
        order = np.lexsort((switches.time_ns, bundle))
        return select_rows(switches, order), bundle[order]

    def decode_markers(self) -> Markers:
        prints = self._payloads["print"]
        text = schema.PRINT.decode(prints).nested["buf"]
        first_byte = text.get_byte_at(0)
        second_byte = text.get_byte_at(1)
        is_begin = (first_byte == ord("B")) & (second_byte == ord("|"))
        is_end = (first_byte == ord("E")) & np.isin(second_byte, list(b"|\n\0"))
        name = np.full(len(prints), END_OF_BLOCK, np.int32)
        name[is_begin] = self._intern_labels(text.select_ranges(is_begin), parse_block_name)
        is_marker = (is_begin | is_end) & (self.tid[prints.parent] != 0)
        event = prints.parent[is_marker]
        return Markers(self.time_ns[event], self.tid[event].astype(np.int32), name[is_marker])

    def decode_power_events(self, resolve_symbols: Callable[[Ints, Ints], Ints]) -> PowerEvents:
        """`resolve_symbols` maps bundle indexes and interned kernel symbol ids to name indexes."""
        parts = []
        value: Ints
        for field, payload_schema, kind in (
            ("cpu_idle", schema.CPU_IDLE, PowerKind.IDLE),
            ("cpu_frequency", schema.CPU_FREQUENCY, PowerKind.FREQUENCY),
            ("irq_handler_entry", schema.IRQ, PowerKind.INTERRUPT),
            ("wakeup_source_activate", schema.WAKEUP_SOURCE, PowerKind.SOURCE),
            ("hrtimer_expire_entry", schema.HRTIMER, PowerKind.FINE_TIMER),
            ("timer_expire_entry", schema.TIMER, PowerKind.TIMER),
        ):
            event = self._payloads[field].parent
            payload = payload_schema.decode(self._payloads[field])
            cpu = self.bundle_cpu[self.bundle[event]]
            if "state" in payload.numbers:
                cpu = check_cpus(payload.numbers["cpu_id"])
                value = payload.numbers["state"] & 0xFFFFFFFF
            elif "function" in payload.numbers:
                value = resolve_symbols(self.bundle[event], payload.numbers["function"])
            else:
                value = self._intern_labels(payload.nested["name"], str)
            kinds = np.full(len(event), kind, np.int16)
            value = normalize_values(kinds, value).astype(np.int32)
            parts.append(PowerEvents(self.time_ns[event], cpu.astype(np.int16), kinds, value))
        return concatenate_columns(parts)

    def decode_task_events(self) -> TaskEvents:
        parts = []
        for field, payload_schema, kind, tid_field, name_field in (
            ("task_newtask", schema.NEW_TASK, TraceEventKind.FORK, "pid", "comm"),
            ("sched_process_fork", schema.FORK, TraceEventKind.FORK, "child_pid", "child_comm"),
            ("task_rename", schema.RENAME, TraceEventKind.RENAME, "pid", "newcomm"),
            ("sched_process_exec", schema.EXEC, TraceEventKind.RENAME, "pid", "filename"),
            ("sched_process_exit", schema.EXIT, TraceEventKind.EXIT, "pid", "comm"),
        ):
            event = self._payloads[field].parent
            payload = payload_schema.decode(self._payloads[field])
            kinds = np.full(len(event), kind, np.int8)
            if "clone_flags" in payload.numbers:
                kinds[payload.numbers["clone_flags"] & CLONE_THREAD != 0] = TraceEventKind.FORK_THREAD
            tid = check_tids(payload.numbers[tid_field])
            if kind == TraceEventKind.RENAME:  # newer kernels leave the pid out of task_rename
                tid = np.where(tid == 0, self.tid[event], tid)
            convert = get_name_after_exec if name_field == "filename" else str
            name = intern_names(payload.nested[name_field], self._names, convert)
            parts.append(TaskEvents(self.time_ns[event], kinds, tid, name, self.tid[event]))
        return concatenate_columns(parts)

    def decode_suspend_events(self) -> SuspendEvents:
        full = self._payloads["suspend_resume"]
        minimal = self._payloads["suspend_resume_minimal"]
        fields = schema.SUSPEND.decode(full)
        is_step = np.array(
            [action in SUSPEND_STEPS for action in fields.nested["action"].decode_strings()], bool
        )
        start = np.r_[
            fields.numbers["start"][is_step], schema.MINIMAL_SUSPEND.decode(minimal).numbers["start"]
        ]
        return SuspendEvents(self.time_ns[np.r_[full.parent[is_step], minimal.parent]], start != 0)

    def _intern_labels(self, strings: Messages, convert: Callable[[str], str]) -> Ints:
        """As `intern_names`, but an empty text is a name too."""
        name = intern_names(strings, self._names, lambda text: convert(text.strip("\0\n\r\t ")))
        return np.where(name == UNKNOWN, self._names.intern(""), name)

    def _decode_plain_switches(self) -> tuple[Switches, Ints]:
        event = self._payloads["sched_switch"].parent
        fields = schema.SWITCH.decode(self._payloads["sched_switch"])
        bundle = self.bundle[event]
        switches = Switches(
            self.time_ns[event],
            self.bundle_cpu.astype(np.int16)[bundle],
            _KIND_OF_STATE.take(fields.numbers["prev_state"], mode="clip"),
            check_tids(fields.numbers["prev_pid"]).astype(np.int32),
            intern_names(fields.nested["prev_comm"], self._names),
            check_tids(fields.numbers["next_pid"]).astype(np.int32),
            intern_names(fields.nested["next_comm"], self._names),
        )
        return switches, bundle

    def _decode_compact_switches(self) -> tuple[Switches, Ints]:
        fields = schema.COMPACT_SCHED.decode(self._compact)
        time_ns, counts = fields.nested["switch_timestamp"].decode_packed(cumulative=True)

        def decode_column(field: str) -> Ints:
            values, own_counts = fields.nested[field].decode_packed()
            if (own_counts != counts).any():
                raise DecodeError(f"a bundle's {field} and switch_timestamp differ in length")
            return values

        intern_table = fields.repeated["intern_table"]
        table_sizes = np.bincount(intern_table.parent, minlength=len(counts))
        name_index = decode_column("switch_next_comm_index")
        if name_index.min(initial=0) < 0 or (name_index >= np.repeat(table_sizes, counts)).any():
            raise DecodeError("a bundle's switch_next_comm_index is outside its intern_table")
        name_index += np.repeat(np.cumsum(table_sizes) - table_sizes, counts)
        switches = Switches(
            check_times(time_ns),
            np.repeat(self.bundle_cpu.astype(np.int16), counts),
            _KIND_OF_STATE.take(decode_column("switch_prev_state"), mode="clip"),
            np.full(len(time_ns), UNKNOWN, np.int32),
            np.full(len(time_ns), UNKNOWN, np.int32),
            check_tids(decode_column("switch_next_pid")).astype(np.int32),
            intern_names(intern_table, self._names)[name_index],
        )
        bundle = np.repeat(np.arange(len(counts)), counts)
        if time_ns.min(initial=self._start_ns) < self._start_ns:
            is_current = time_ns >= self._start_ns
            return select_rows(switches, is_current), bundle[is_current]
        return switches, bundle
