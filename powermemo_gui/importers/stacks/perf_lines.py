"""The lines of `perf script`: a heading for each sample, then its frames from the innermost call out."""

import logging
import re
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
import polars as pl
from cpp_demangle import demangle

from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.calltree import Frame, FrameKind
from powermemo_gui.core.stack_records import LIBRARY_FILE
from powermemo_gui.importers.stacks.lines import DictionaryEncoder, split_lines

logger = logging.getLogger(__name__)


INLINED = "inlined"
_UNKNOWN = "[unknown]"
_MAX_LINE_LENGTH = 4000  # of a line that is parsed; C++ names can be far longer than anyone reads
_TIME = r" \d{1,10}\.\d{6,9}:"
_TASK = re.compile(r"(?:^|\s)(?:(-?\d{1,9})/)?(-?\d{1,9})(?: +\[(\d{1,5})\])?$")
_UNTIMED = re.compile(r"(\S.*?\s[-\d/]+(?: +\[\d+\])?)(?: +(\d{1,18})(?= +\S+:$))?(?: +(\S+:))?")
_EVENT = re.compile(r"(\S+):(?:\s+|$)")
_MODULE = re.compile(r"(?:^| )\((/.*|\[[^()]*\]|inlined|[^\s()]+)\)$")
_KERNEL = re.compile(r"^\[(guest\.)?kernel|^vmlinu[xz]|\.ko(\.\w+)?$")


class SampleColumns(NamedTuple):
    """One batch of `perf script` lines. `frames` are the codes of the frame lines.

    The other arrays have an entry for each sample; `frame_offsets` is the index of its first frame. `lost`
    counts the records that perf lost.
    """

    frames: Ints
    frame_offsets: Ints
    task: Ints
    time_ns: Ints
    period: Ints
    event: Ints
    ignored_line_count: int
    lost: int


class PerfLineSplitter:
    """Splits lines into their repeating parts and encodes them, so that each distinct one is parsed once."""

    def __init__(self) -> None:
        self.frames = DictionaryEncoder()
        self.tasks = DictionaryEncoder()
        self.events = DictionaryEncoder()

    def split(self, batch: bytes) -> SampleColumns:
        lines = split_lines(batch)
        is_frame = lines.str.starts_with("\t").to_numpy().copy()
        line_indexes = np.flatnonzero(~is_frame & (lines != "").to_numpy())
        line = pl.col("line")
        cut = pl.col("cut")
        remainder = pl.DataFrame({"at": line_indexes, "line": lines.gather(line_indexes)}).filter(
            ~line.str.contains(r"^#( |$)|^\s*$")
        )
        remainder = remainder.with_columns(cut=line.str.extract(_TIME, 0))
        if remainder["cut"].has_nulls():
            remainder, spaced = _classify_untimed_lines(remainder)
            is_frame[spaced] = True
        heads = remainder.filter(cut.is_not_null())
        others = len(remainder) - len(heads)
        task = pl.col("parts").list.first()
        after = pl.col("parts").list.last().str.strip_chars_start()
        period = after.str.extract(r"^\d{1,18}(?: +[^\s:]\S*:(?: |$)| *$)", 0).str.extract(r"^\d+", 0)
        heads = heads.with_columns(parts=line.str.split(cut)).with_columns(period=period)
        heads = heads.select(
            "at",
            task=task,
            time_ns=cut.str.strip_chars(" :").cast(pl.Decimal(19, 9), strict=False).to_physical(),
            period=pl.col("period").cast(pl.Int64),
            event=after.str.strip_prefix(pl.col("period").fill_null("")),
        ).with_columns(pl.col("time_ns", "period").cast(pl.Int64, strict=False).fill_null(-1))
        is_record = heads["event"].str.starts_with("PERF_RECORD_")
        lost = heads["event"].filter(is_record).str.extract(r"^PERF_RECORD_LOST\D*(\d{1,12})").cast(pl.Int64)
        heads = heads.filter(~is_record)
        return SampleColumns(
            self.frames.encode(lines.filter(pl.Series(is_frame))),
            np.searchsorted(np.flatnonzero(is_frame), heads["at"].to_numpy()),
            self.tasks.encode(heads["task"]),
            heads["time_ns"].to_numpy(),
            heads["period"].to_numpy(),
            self.events.encode(heads["event"]),
            others,
            int(lost.sum()),
        )


def _classify_untimed_lines(remainder: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """Classify untimed lines: frames whose tab became spaces, source lines, and short headings."""
    line = pl.col("line")
    untimed = pl.col("cut").is_null()
    is_spaced = untimed & line.str.contains(r"^ +[0-9a-fA-F]+( |$)")
    spaced = remainder.filter(is_spaced)["at"].to_numpy()
    remainder = remainder.filter(~is_spaced & ~(untimed & line.str.contains(r"^  \S+(:\d+|\[[0-9a-f]+\])")))
    fields = {
        text: f"{match[1]} ?: {match[2] or ''} {match[3] or ''}"
        for text in remainder.filter(untimed)["line"].unique()
        if (match := _UNTIMED.fullmatch(text[:200].strip()))
    }
    rewritten = line.replace_strict(fields, default=None, return_dtype=pl.String)
    cut = pl.when(rewritten.is_not_null()).then(pl.lit(" ?:")).otherwise("cut")
    return remainder.with_columns(line=rewritten.fill_null(line), cut=cut), spaced


def parse_task(text: str) -> tuple[str, int, int, int]:
    """Return the command name, PID, TID and CPU in a sample's heading; -1 for an absent number."""
    text = text[-200:].rstrip()
    match = _TASK.search(text)
    if not match:
        return text.strip() or _UNKNOWN, -1, -1, -1
    pid, tid, cpu = (int(group or -1) for group in match.groups())
    return text[: match.start()].strip() or _UNKNOWN, pid, tid, cpu


def parse_event(text: str) -> tuple[str, Frame | None]:
    """Return the event's name, and the frame that follows it in a recording without call chains."""
    text = text.strip()
    match = _EVENT.match(text)
    remainder = text[match.end() :] if match else text
    has_frame = re.match(r"[0-9a-f]+ ", remainder) and _MODULE.search(remainder[-_MAX_LINE_LENGTH:])
    return match[1] if match else "", parse_frame(remainder) if has_frame else None


def parse_frame(text: str) -> Frame:
    """Parse a frame line. A function without a symbol is named after its module, as `[libm.so.6]`."""
    address, _, name = text.strip().replace("\t", " ").partition(" ")
    module = ""
    tail = name[-_MAX_LINE_LENGTH:]
    if match := _MODULE.search(tail):
        name = name[: len(name) - len(tail) + match.start()]
        module = match[1].removesuffix(" (deleted)")
    name = re.sub(r"\+0x[0-9a-f]+$", "", name.strip())
    if module == _UNKNOWN:
        module = ""
    file = PurePosixPath(module).name
    if name in ("", _UNKNOWN):
        name = f"[{file.strip('[]')}]" if file and module != INLINED else _UNKNOWN
    return Frame(_demangle_name(name[:_MAX_LINE_LENGTH]), module, _classify_frame(address, module, file))


def _demangle_name(name: str) -> str:
    try:
        return demangle(name) if name.startswith("_Z") else name
    except ValueError:
        logger.debug("Cannot demangle %.100s", name)
        return name


def _classify_frame(address: str, module: str, file: str) -> FrameKind:
    if _KERNEL.search(file) or (len(address) == 16 and address.startswith("ffff") and module != INLINED):
        return "kernel"
    if LIBRARY_FILE.search(file):
        return "library"
    is_jit_code = re.fullmatch(r"perf-\d+\.map", file) or module.startswith(("//", "/memfd:"))
    return "program" if module.startswith("/") and not is_jit_code else "unknown"
