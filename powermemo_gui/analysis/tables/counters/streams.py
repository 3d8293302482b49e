"""The table `streams`: what a preset counted while pmemo_bench moved a known amount of memory."""

from powermemo_gui.analysis.counters.stream_check import (
    AGREES,
    NOT_COUNTED,
    TOLERANCE,
    check_streams,
    parse_stream_output,
)
from powermemo_gui.analysis.tables.counters.columns import transpose_rows
from powermemo_gui.analysis.tables.counters.notes import describe_estimates, describe_events
from powermemo_gui.analysis.tables.definition import DefaultExport, TableDefinition
from powermemo_gui.analysis.tables.query import ColumnarTableData, TableQuery
from powermemo_gui.core.table import Column

COLUMNS = (
    Column("stream", "Stream", str),
    Column("scope", "Counted at", str),
    Column("direction", "Direction", str),
    Column("least_bytes", "Moved, at least", int, "B"),
    Column("most_bytes", "At most", int, "B", "Most caches read a line before they write to it"),
    Column("counted_bytes", "Counted", int, "B"),
    Column("error_percent", "Off by", unit="%", meaning="Outside those two, of all that the stream moved"),
    Column("verdict", "Verdict", str, meaning=f"It agrees if it is off by no more than {TOLERANCE:.0%}"),
    Column("method", "Preset", str),
)
_NO_COUNTS_NOTE = (
    "No preset's events were counted, so there is nothing to compare. Choose another preset, or check that "
    "the kernel has a driver for the processor's counters; a virtual machine seldom has."
)


def build_streams(query: TableQuery) -> ColumnarTableData:
    """Return a row for each stream, scope and direction, whatever the range: only totals are known."""
    analysis = query.interval_analysis
    checks = list(check_streams(analysis))
    verdicts = [check.verdict for check in checks if check.verdict != NOT_COUNTED]
    mismatch_count = len(verdicts) - verdicts.count(AGREES)
    if mismatch_count:
        outcome = (
            f"{mismatch_count} of {len(verdicts)} counts are off by over {TOLERANCE:.0%}. Try another "
            "preset, or a larger buffer if the cache could hold much of this one."
        )
    elif verdicts:
        outcome = f"All {len(verdicts)} counts agree within {TOLERANCE:.0%}."
    else:
        outcome = _NO_COUNTS_NOTE
    columns = transpose_rows(COLUMNS, [check._asdict() for check in checks])
    return ColumnarTableData(
        columns, [*describe_events(analysis), *describe_estimates(analysis), outcome], is_estimated=True
    )


TABLE = TableDefinition(
    name="streams",
    title="Streams",
    columns=COLUMNS,
    build=build_streams,
    order=270,
    requires_counters=True,
    applies_to=lambda context: bool(parse_stream_output(context.file.read_output())),
    export=DefaultExport(order=270),
)
