"""Splitting of kernel trace text into columns.

A line is a head (task, CPU, flags), a time and a body. Heads and the two halves of a context switch repeat
often, so they are dictionary-encoded and only the distinct ones are parsed.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from powermemo_gui.core.arrays import Ints
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress
from powermemo_gui.importers.ftrace.text import read_trace_lines

HEAD = (
    r"^\s*(?P<comm>.*?)-(?P<tid>[0-9]{1,7}) +(?:\( *(?P<tgid>[-0-9]{1,7})\) +)?"
    r"\[(?P<cpu>[0-9]{1,4})\] +(?:[!-~]{4,6} +)?"
)
_THROUGH_TIME = (
    r"^.*?-[0-9]{1,7} +(?:\( *[-0-9]{1,7}\) +)?\[[0-9]{1,4}\] +(?:[!-~]{4,6} +)?[0-9]{1,10}\.[0-9]+: "
)
_FIRST_HALF = (
    r"^sched_switch: .*?(?: prev_pid=[0-9]+ prev_prio=[!-~]+ prev_state=[!-~]+ (?:==> )?"
    r"|:[0-9]+ \[-?[0-9]+\] [!-~]+ ==> )"
    r"|^(?:sched_switch|sched_process_(?:fork|exec|exit)|task_(?:newtask|rename)|suspend_resume):.*"
    r"|^machine_suspend:.*"
    r"|^(?:cpu_(?:idle|frequency)|irq_handler_entry|wakeup_source_activate):.*"
    r"|^(?:hr)?timer_expire_entry:.*?function=[\w.]+"
    r"|^(?:print: +)?(?:tracing_mark_write(?:\.[a-z.0-9]+)?|0): +"
    r"(?:B\|.*|E(?:\|.*)?\s*$|trace_event_clock_sync)"
)
_REMARK = r"^(?:#.*(?:entries-written|buffer started)|cpus=|CPU: ?[0-9]+ \[.*EVENTS)"


@dataclass(frozen=True, eq=False)
class EncodedColumn:
    """A dictionary-encoded column: event i has the text `distinct[number[i]]`. The last text is null."""

    codes: Ints
    distinct: pl.Series


@dataclass(frozen=True, eq=False)
class TraceColumns:
    """The columns of all events. `remarks` are lines about the trace, with the next event's index."""

    time_ns: Ints
    head: EncodedColumn
    first_half: EncodedColumn
    second_half: EncodedColumn
    remarks: list[tuple[int, str]]


def split_trace_lines(path: Path, progress: Progress) -> TraceColumns:
    """Split the trace `path` into columns. Raises InputError if it has no timestamped events."""
    dtypes = {name: pl.Categorical(pl.Categories.random()) for name in ("head", "first", "second")}
    line = pl.col("line")
    stamped = pl.col("stamped")
    head = pl.col("head")
    first = pl.col("first")
    frames = []
    remarks = []
    event_count = 0
    for batch in read_trace_lines(path, progress):
        frame = (
            batch.with_columns(stamped=line.str.extract(_THROUGH_TIME, 0))
            .with_columns(body=line.str.strip_prefix(stamped), stamped=stamped.str.strip_suffix(": "))
            .with_columns(
                head=stamped.str.strip_chars_end("0123456789."),
                first=pl.col("body").str.extract(_FIRST_HALF, 0),
            )
            .select(
                time_ns=stamped.str.strip_prefix(head)
                .cast(pl.Decimal(19, 9))
                .to_physical()
                .cast(pl.Int64, strict=False),
                head=head.cast(dtypes["head"]),
                first=first.cast(dtypes["first"]),
                second=pl.when(first.str.starts_with("sched_switch"))
                .then(pl.col("body").str.strip_prefix(first))
                .cast(dtypes["second"]),
                other=pl.when(stamped.is_null()).then(line),
            )
            .collect(engine="streaming")
        )
        if frame["time_ns"].null_count():
            position = pl.col("time_ns").is_not_null().cum_sum().cast(pl.Int64) + event_count
            remarks += frame.select(position, "other").filter(pl.col("other").str.contains(_REMARK)).rows()
            frame = frame.drop_nulls("time_ns")
        frames.append(frame.drop("other"))
        event_count += len(frame)
    if not event_count:
        raise InputError(
            f"{path.name} has no trace events with times in seconds. Give a trace of ftrace, systrace, "
            "trace-cmd or 'perf script', recorded with a clock such as mono or boot."
        )
    all_events = pl.concat(frames)
    heads, firsts, seconds = (_encode_column(all_events[name]) for name in dtypes)
    return TraceColumns(all_events["time_ns"].to_numpy(), heads, firsts, seconds, remarks)


def _encode_column(column: pl.Series) -> EncodedColumn:
    distinct = column.drop_nulls().unique(maintain_order=True)
    codes = distinct.to_physical().to_numpy()
    null_code = int(codes.max(initial=0)) + 1
    index_by_code = np.full(null_code + 1, len(codes), np.int32)
    index_by_code[codes] = np.arange(len(codes))
    texts = distinct.cast(pl.String).extend_constant(None, 1)
    return EncodedColumn(index_by_code[column.to_physical().fill_null(null_code).to_numpy()], texts)
