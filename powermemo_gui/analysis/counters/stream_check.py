"""Compares the counted memory traffic with what pmemo_bench's streams are known to have moved."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from powermemo_gui.analysis.counters.interval_analysis import IntervalAnalysis
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.spans import merge_spans

# Linux's resctrl self-test allows as much between the cores' counts and the controller's.
TOLERANCE = 0.08
AGREES = "agrees"
NOT_COUNTED = "not counted"
# name,cpu,duration_s,rounds,bytes_read,bytes_written
_OUTPUT_LINE = re.compile(r"^(stream-\w+),\d+,[\d.]+,\d+,(\d{1,18}),(\d{1,18})\r?$", re.MULTILINE)


class StreamCheck(NamedTuple):
    """One comparison. The fields are the columns of the table `streams`."""

    stream: str
    scope: str
    direction: str
    least_bytes: float
    most_bytes: float
    counted_bytes: float
    error_percent: float
    verdict: str
    method: str


def parse_stream_output(output: str) -> dict[str, Floats]:
    """Return the bytes that each stream read and wrote, summed over its cores, from a run's output."""
    bytes_by_stream: dict[str, Floats] = {}
    for name, *sizes in _OUTPUT_LINE.findall(output):
        bytes_by_stream[name] = bytes_by_stream.get(name, 0) + np.array(sizes, float)
    return bytes_by_stream


def check_streams(analysis: IntervalAnalysis) -> Iterator[StreamCheck]:
    """Yield a comparison for each stream, available preset and direction."""
    presets = {"cores": analysis.metrics.core_preset, "controller": analysis.metrics.controller_preset}
    for stream, (read_bytes, written_bytes) in parse_stream_output(
        analysis.context.file.read_output()
    ).items():
        total_bytes = read_bytes + written_bytes
        for scope, preset in presets.items():
            if not preset:
                continue
            is_per_thread = scope == "cores" and analysis.has_process_counts
            for direction, events, min_bytes, max_bytes in (
                ("read", preset.reads, read_bytes, total_bytes),
                ("written", preset.writes, written_bytes, written_bytes),
            ):
                counts = [_count_in_block(analysis, stream, event, is_per_thread) for event in events]
                counted_bytes = preset.line_bytes * np.sum(counts or np.nan)
                error = (counted_bytes - np.clip(counted_bytes, min_bytes, max_bytes)) / max(total_bytes, 1)
                yield StreamCheck(
                    stream,
                    scope,
                    direction,
                    min_bytes,
                    max_bytes,
                    counted_bytes,
                    100 * error,
                    _classify_error(error),
                    preset.name,
                )


def _classify_error(relative_error: float) -> str:
    if np.isnan(relative_error):
        return NOT_COUNTED
    if abs(relative_error) <= TOLERANCE:
        return AGREES
    return "too high" if relative_error > 0 else "too low"


def _count_in_block(analysis: IntervalAnalysis, block: str, event: str, is_per_thread: bool) -> float:
    """Return the count during the calls of `block`: the calling threads', or else the whole board's."""
    log = analysis.context.log
    calls = log.nesting.calls
    paths = log.nesting.paths
    is_block_call = np.array([name == block for name in log.names], bool)[paths.name[calls.path]]
    spans_s = np.column_stack([calls.start_s, calls.end_s])[is_block_call]
    if is_per_thread:
        counts = []
        for span_s, task in zip(spans_s, paths.task[calls.path][is_block_call], strict=True):
            row_of_task = np.where(np.arange(len(log.tid)) == task, 0, -1)
            thread_counts = analysis.readings.count_by_task(event, span_s, row_of_task, -1).counts.count
            counts.append(thread_counts.sum() if len(thread_counts) else np.nan)
    else:
        counts = [
            analysis.readings.count_in_bins(event, span_s).count.sum() for span_s in merge_spans([spans_s])
        ]
    return float(np.sum(counts or np.nan))
