"""The lines of `perf stat -I`: plain, with -x or with -j, in any locale.

A line's *shape* is the line with every digit as 0. A log of any length has few, so only those are parsed;
their fields are then picked out of all the lines at once.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.prefetch import map_parallel
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.text import read_batches

MAX_LOG_BYTES = 2 << 30
_MAX_LINE_LENGTH = 600
_MAX_FIELD_BYTES = 48
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_TIME = r"\s*(?P<time>\d{1,9}[.,]\d{1,9})"
_NOT_COUNTED = "<not (?:counted|supported)>"
_GROUP = r"S\d+(?:-\w+)*|N\d+"
# Only a space before three digits sets thousands apart.
_NUMBER = "\\d(?:[\\d.,'\u2019\xa0\u202f]| \\d\\d\\d\\b)*"
# Any word is a unit after two decimals. After an integer count it could be an event, with its cgroup next.
_UNIT = r"msec|ns|[KMG]i?B|[Bb]ytes|(?<=[.,]\d\d )[A-Za-z%]+(?= +[A-Za-z])"
_PLAIN = re.compile(
    rf"{_TIME}\s+(?:CPU(?P<cpu>\d+)\s+|(?P<group>(?:{_GROUP})\s+\d+|\S.{{0,63}}?-\d+)\s+)??"
    rf"(?P<value>{_NOT_COUNTED}|{_NUMBER})\s+(?:(?P<unit>{_UNIT})\s+)?"
    r"(?P<event>(?=[^\s#]*[A-Za-z])[^\s#]+(?: \[\w+\])?)"
    r"(?:\s+\((?P<old_unit>msec)\))?(?:.*[(\[] *(?P<on>\d+[.,]\d+)%[)\]]\s*$)?",
    re.ASCII,
)
_JSON = re.compile(
    r"\{interval : (?P<time>[\d.]+), (?:cpu : (?P<cpu>\d+), |(?P<group>\w+ : [^,]*), (?:agg[^,]*, )?)??"
    r"counter-value : (?P<value>[^,]*), unit : (?P<unit>[^,]*), event : (?P<event>\S*), "
    r"(?:.*pcnt-running : (?P<on>[\d.]+))?",
    re.ASCII,
)
# It has the time as perf prints it, and then a count or something in its place.
_COUNT_LIKE_LINE = re.compile(r"\s*\d+\.\d{9}\W[^#]*[A-Za-z]|\{interval")
# A further metric of the event above has a line of its own, and so has the time in a summary.
_NO_COUNT = re.compile(r"([,;\t|] *){4}|^[^,]*, (cpu[^,]*, )?metric|\d seconds ")
_SEPARATOR = re.compile(r"\s*\d+[.,]\d+([^\w.])")
_NUMERIC_FIELDS = ("time", "cpu", "value", "on")
_TEXT_FIELDS = ("group", "event")


class _Shape(NamedTuple):
    """For each of `_NUMERIC_FIELDS` its first byte, each byte's place value, and a divisor: NaN if it is
    absent.

    For each of `_TEXT_FIELDS` its first letter and its length.
    """

    numbers: list[tuple[int, list[float], float]]
    texts: list[tuple[int, int]]
    unit: str


def read_lines(path: Path, progress: Progress) -> tuple[pl.DataFrame, str, bool]:
    """Return a frame with a row for each count, the log's first text, and whether its last line is complete.

    Raises InputError if a count line is malformed or there is none.
    """
    head = ""
    lines_read = 0
    parse = lru_cache(1 << 16)(_parse_shape)

    def generate_batches() -> Iterator[tuple[bytes, int]]:
        nonlocal head, lines_read
        for batch in read_batches(path, MAX_LOG_BYTES, progress):
            data = (batch if batch.isascii() else batch.decode(errors="replace").encode()).replace(b'"', b"")
            head = head or data[:100_000].decode(errors="replace")
            yield data, lines_read
            lines_read += data.count(b"\n")

    frames = list(map_parallel(lambda batch: _parse_batch(path, *batch, parse), generate_batches()))
    if not sum(map(len, frames)):
        raise InputError(
            f"{path.name} has no lines of counts with their times. Record it with perf stat -I 100 -o FILE, "
            "and without --metric-only."
        )
    return pl.concat(filter(len, frames)), head, frames[-1]["line"].max() != lines_read + 1


@lru_cache(64)
def _compile_separated_pattern(mark: str) -> re.Pattern[str]:
    """Return the line pattern of `perf stat -x` for the separator `mark`.

    With a comma between the fields, a decimal comma and the terms of an event have no quotes.
    """
    text = f"[^{re.escape(mark)}]"
    mark = f" *{re.escape(mark)} *"
    return re.compile(
        rf"{_TIME}{mark}(?:CPU(?P<cpu>\d+){mark}|(?P<group>(?:{_GROUP}){mark}\d+|{text}+-\d+){mark})?"
        rf"(?P<value>{_NOT_COUNTED}|\d+(?:[.,]\d+)*?){mark}(?:(?P<unit>[A-Za-z%]*){mark})?"
        rf"(?P<event>[\w.*-]+/[^/]*/\w*|(?={text}*[A-Za-z])[^\s,;|]{text}*?)"
        rf"(?:(?:{mark}{text}*)??{mark}\d+{mark}(?P<on>\d{{1,3}}(?:[.,]\d\d?)?))?(?:{mark}|\s*$)",
        re.ASCII,
    )


def _parse_shape(shape: str) -> _Shape | bool:
    """Return the field positions of a line shape or, if it has no count, whether it is a malformed count.

    Other lines are ignored, because the measured command may print anything.
    """
    mark = _SEPARATOR.match(shape)
    pattern = _JSON if not mark else _PLAIN if mark[1] == " " else _compile_separated_pattern(mark[1])
    match = pattern.match(shape) if len(shape) <= _MAX_LINE_LENGTH else None
    if not match or any(len(match[name] or "") > _MAX_FIELD_BYTES - 16 for name in _NUMERIC_FIELDS):
        return bool(_COUNT_LIKE_LINE.match(shape) and not _NO_COUNT.search(shape))
    numbers = []
    for name in _NUMERIC_FIELDS:
        text = (match[name] or "").encode()[-_MAX_FIELD_BYTES:]
        first = len(shape[: match.start(name)].encode())
        # In a count, thousands come in threes, and perf prints two or six decimals.
        decimals = re.search(rb"[.,](0{1,2}|0{4,})$" if name == "value" else rb"[.,](0+)$", text)
        place_values = [
            10.0 ** text.count(b"0", offset + 1) * (byte == ord("0")) for offset, byte in enumerate(text)
        ]
        divisor = 10.0 ** len(decimals[1] if decimals else "") if any(place_values) else np.nan
        numbers.append((first, place_values, divisor / 1e9 if name == "time" else divisor))
    texts = [(max(match.start(name), 0), len(match[name] or "")) for name in _TEXT_FIELDS]
    return _Shape(numbers, texts, match["unit"] or match.groupdict().get("old_unit") or "")


def _parse_batch(
    path: Path, data: bytes, lines_read: int, parse: Callable[[str], _Shape | bool]
) -> pl.DataFrame:
    """Parse a batch that follows `lines_read` lines. In the result, `time` is in ns and `on` in percent."""
    lines, zeroed = (
        pl.Series([shape.decode()]).str.split("\n")[0] for shape in (data, data.translate(_ZEROS))
    )
    distinct = zeroed.unique()
    shape_indexes = zeroed.cast(pl.Enum(distinct)).to_physical().to_numpy()
    parsed = list(map(parse, distinct))
    # The last has text only if the file ends within it.
    malformed_lines = np.flatnonzero(np.array([result is True for result in parsed])[shape_indexes[:-1]])
    if len(malformed_lines):
        raise InputError(
            f"Line {lines_read + malformed_lines[0] + 1} of {path.name} is not as perf stat prints it: "
            f"'{' '.join(lines[int(malformed_lines[0])].split())[:80]}'. Correct it, or record with -o "
            "FILE, so that nothing else is printed into it."
        )
    is_count = np.array([isinstance(shape, _Shape) for shape in parsed])
    shapes = [shape for shape in parsed if isinstance(shape, _Shape)]
    count_lines = np.flatnonzero(is_count[shape_indexes])
    if not shapes:
        return pl.DataFrame({"line": count_lines})
    shape_indexes = (np.cumsum(is_count) - 1)[shape_indexes[count_lines]]
    sizes = lines.str.len_bytes().to_numpy() + 1
    starts = (np.cumsum(sizes, dtype=np.int64) - sizes)[count_lines]
    extract_numbers = partial(
        _extract_numbers, np.frombuffer(data + bytes(_MAX_FIELD_BYTES), np.uint8), starts, shape_indexes
    )
    text_spans = np.array([shape.texts for shape in shapes]).transpose(1, 2, 0)[:, :, shape_indexes]
    lines = lines.gather(count_lines)
    text = pl.Categorical()
    return pl.DataFrame(
        {
            "line": count_lines + lines_read + 1,
            "unit": pl.Series([shape.unit for shape in shapes], dtype=text)[shape_indexes],
        }
        | {
            name: extract_numbers([shape.numbers[index] for shape in shapes])
            for index, name in enumerate(_NUMERIC_FIELDS)
        }
        | {
            name: lines.str.slice(*map(pl.lit, map(pl.Series, span))).cast(text)
            for name, span in zip(_TEXT_FIELDS, text_spans, strict=True)
        },
        nan_to_null=True,
    )


def _extract_numbers(
    data: Array, starts: Ints, shape_indexes: Ints, fields: list[tuple[int, list[float], float]]
) -> Floats:
    """Return one numeric field of every line, as the dot product of its digits and their place values."""
    offsets, place_values, divisors = zip(*fields, strict=True)
    width = max(map(len, place_values))
    if not width:
        return np.full(len(starts), np.nan)
    weights = np.array([[*values, *[0] * (width - len(values))] for values in place_values], float)
    digits = sliding_window_view(data, width)[starts + np.array(offsets)[shape_indexes]] & 15
    return np.einsum("ij,ij->i", digits, weights.take(shape_indexes, 0)) / np.array(divisors)[shape_indexes]
