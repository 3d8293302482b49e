"""Detection of a file's kind from its extension and its first lines."""

import re
from pathlib import Path
from typing import Literal

from powermemo_gui.core.progress import ignore_progress
from powermemo_gui.core.text import read_batches
from powermemo_gui.importers.perfetto.container import is_perfetto_trace
from powermemo_gui.tabular import workbook

FileKind = Literal[
    "run", "experiment", "bench", "scenario", "activity", "blocks", "power", "stacks", "counters"
]
_SUFFIXES_BY_KIND: dict[FileKind, str] = {
    "run": ".h5 .hdf5",
    "scenario": ".scenario",
    "power": ".ppk2 .jls .tdms .npy .lvm",
    "activity": ".html .htm",
    "stacks": ".folded .collapsed",
}
_MAX_BLOCKS_WORKBOOK_BYTES = 1 << 20
TRACE_DAT_MAGIC = b"\x17\x08\x44tracing"
PERF_DATA_MAGIC = b"PERFILE2"
_EVENT = re.compile(r"^# tracer:|\d +(\([ \d-]+\) +)?\[\d+\] .{0,30}\d\.\d+: ", re.MULTILINE)
_BENCH_TABLE = re.compile(r"^\[(virtual|meters|rails|attenuators|supply|hooks)[].]", re.MULTILINE)
_BLOCKS_HEADER = re.compile(r"^(?=.*(start|begin))(?=.*(end|stop)).{0,200}$", re.MULTILINE | re.IGNORECASE)
# A frame of `perf script` on a line of its own, or after the event where there are no call chains.
_PERF_FRAME = re.compile(
    r"^\t *[0-9a-f]+( .*)?\r?$|^ {4,}[0-9a-f]+ .* \([/\[].*\)\r?$|\d\.\d{6,9}: .{0,80} [0-9a-f]+ .* \([/\[]",
    re.MULTILINE,
)
_PERF_HEADING = re.compile(r"^[^#\n].{0,80}\d\]? +\d+\.\d{6,9}:|^\S.*\n\t[ 0-9a-f]{16}\b", re.MULTILINE)
# perf stat pads its times to six digits and nine decimals, and names an event after each count.
_PERF_STAT = re.compile(r'^(?=[ \d]{6}\.) *\d+\.\d{9}\W.*[a-z][a-z\d_-]{2}|^\{"interval"', re.MULTILINE)
_FOLDED = re.compile(r".*[^\s;,][ \t]+-?\d[\d.eE+-]*")


def detect_file_kind(path: Path) -> FileKind:
    """Return the kind of the file `path`; `power` if nothing else matches.

    Raises InputError if a file that must be text is not.
    """
    for kind, suffixes in _SUFFIXES_BY_KIND.items():
        if path.suffix.lower() in suffixes.split():
            return kind
    if path.suffix.lower() in workbook.SUFFIXES:
        return _detect_table_kind(_read_first_sheet(path))
    if _is_binary_trace(path) or is_perfetto_trace(path):
        return "activity"
    head = _read_head(path)
    if path.suffix.lower() == ".toml":
        return "bench" if _BENCH_TABLE.search(head) else "experiment"
    if "sched_switch:" not in head and (_is_perf_script(head) or _is_folded(head)):
        return "stacks"
    if _PERF_STAT.search(head):
        return "counters"
    if _EVENT.search(head):
        return "activity"
    return _detect_table_kind(head)


def is_perf_script(path: Path) -> bool:
    """Return whether `path` is the output of `perf script`, with stack frames."""
    return not _is_binary_trace(path) and _is_perf_script(_read_head(path))


def _detect_table_kind(head: str) -> FileKind:
    return "blocks" if _BLOCKS_HEADER.search(head[:2000]) else "power"


def _read_first_sheet(path: Path) -> str:
    """Return the first non-empty sheet. A large workbook is not read: it can only hold samples."""
    if path.stat().st_size > _MAX_BLOCKS_WORKBOOK_BYTES:
        return ""
    return next((data for _, data in workbook.read_sheets(path) if data.strip()), b"").decode()


def _is_binary_trace(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16).startswith((TRACE_DAT_MAGIC, PERF_DATA_MAGIC))


def _read_head(path: Path) -> str:
    """Return the file's first lines, with the middle of long lines removed."""
    lines = (
        next(read_batches(path, 2**62, ignore_progress), b"")[:200_000].decode(errors="replace").splitlines()
    )
    return "\n".join(line if len(line) <= 300 else line[:200] + line[-100:] for line in lines)


def _is_perf_script(head: str) -> bool:
    return not head.startswith("# tracer:") and bool(_PERF_HEADING.search(head) and _PERF_FRAME.search(head))


def _is_folded(head: str) -> bool:
    lines = [line for line in map(str.strip, head.splitlines()) if line and not line.startswith("#")]
    lines = lines[:-1][:200] or lines  # the last may be cut
    has_calls = any(re.search(r";[^\W\d]|;\[", line) for line in lines)
    return has_calls and all(map(_FOLDED.fullmatch, lines))
