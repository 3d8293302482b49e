"""Reading a kernel trace from any supported container, with its lines normalized to ftrace's format."""

import logging
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.text import read_batches, split_at_line_ends, strip_control_characters
from powermemo_gui.importers.sniffing import PERF_DATA_MAGIC, TRACE_DAT_MAGIC

logger = logging.getLogger(__name__)


MAX_TRACE_BYTES = 20_000_000_000
PERF_EVENT = r" \[\d+\] +\d+\.\d+: +(?:\d+ +)?sched:sched_"
_PERF_TAIL = r" +(\[\d+\]) +(\d+\.\d+): +(?:\d+ +)?\w+:(\w+): "
_PERF_EDITS = (
    (r"^.* \[0*(\d+)\] +\d+\.\d+: PERF_RECORD_LOST.*", "CPU:$1 [LOST EVENTS]"),
    (r"^ *:?-1 +(?:-1/)?-1 ", "<...> 0 "),  # a thread that has all but exited
    (rf"^(.*?) +(\d+)/(\d+){_PERF_TAIL}", "$1-$3 ($2) $4 $5: $6: "),
    (rf"^(.*?) +(\d+){_PERF_TAIL}", "$1-$2 $3 $4: $5: "),
)
# Old systrace pages hold the trace in a string, and escape its line ends.
_HTML_EDITS = ((r"\\n\\$", ""),)


def read_trace_lines(path: Path, progress: Progress) -> Iterator[pl.LazyFrame]:
    """Yield the trace in frames with one column, `line`. Raises InputError if it cannot be read."""
    with path.open("rb") as file:
        magic = file.read(len(TRACE_DAT_MAGIC))
    if magic.startswith(PERF_DATA_MAGIC):
        raise InputError(
            f"{path.name} is perf's own format. Import the text of 'perf script --ns --show-lost-events'."
        )
    edits: tuple[tuple[str, str], ...] | None = None
    batches = (
        _run_trace_cmd_report(path, progress)
        if magic == TRACE_DAT_MAGIC
        else read_batches(path, MAX_TRACE_BYTES, progress)
    )
    for data in batches:
        if edits is None:
            is_html = re.match(rb"\s*<(!doctype|html)", data, re.IGNORECASE)
            edits = _HTML_EDITS if is_html else _PERF_EDITS if re.search(PERF_EVENT.encode(), data) else ()
        line = pl.col("line")
        for pattern, replacement in edits:
            line = line.str.replace(pattern, replacement)
        yield pl.scan_lines(data if data.isascii() else data.decode(errors="replace").encode()).select(line)


def _run_trace_cmd_report(path: Path, progress: Progress) -> Iterator[bytes]:
    program = shutil.which("trace-cmd")
    if not program:
        raise InputError(
            f"{path.name} can be read only by trace-cmd. Install that, or import the text of 'trace-cmd "
            "report'."
        )
    logger.info("Converting %s with %s", path, program)
    with (
        tempfile.TemporaryFile() as stderr_file,
        subprocess.Popen(
            [program, "report", "-t", "-i", path.absolute()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr_file,
        ) as process,
    ):
        assert process.stdout
        try:
            for data in split_at_line_ends(path.name, iter(partial(process.stdout.read, 8 << 20), b"")):
                progress(f"Reading {path.name}", 0.0)
                yield data
        except BaseException:
            process.kill()
            raise
        if process.wait():
            stderr_file.seek(0)
            cause = " ".join(
                strip_control_characters(stderr_file.read()[-300:].decode(errors="replace")).split()
            )
            raise InputError(
                f"trace-cmd cannot read {path.name}: {cause or 'it crashed'}. Copy the file again, or "
                "upgrade trace-cmd."
            )
