"""Text files, in the encodings that editors, spreadsheets and shells save them in."""

import codecs
import gzip
import io
import logging
import math
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.units import format_si

logger = logging.getLogger(__name__)


_HEAD_BYTES = 1 << 18
_BATCH_BYTES = 4 << 20
_MAX_LINE_BYTES = 16 << 20
_MIN_LAST_BATCH_BYTES = 1000
_GZIP_MAGIC = b"\x1f\x8b"


def read_text(path: Path, limit_bytes: int) -> str:
    """Return a file's text with LF line ends. Raises InputError if it is binary or exceeds `limit_bytes`."""
    _check_size(path, path.stat().st_size, limit_bytes)
    data = path.read_bytes()
    return normalize_newlines(data.decode(_detect_encoding(path, data)).removeprefix("\ufeff"))


def read_batches(path: Path, limit_bytes: int, progress: Progress) -> Iterator[bytes]:
    """Yield a file, which may be gzipped, as UTF-8 in batches of complete lines. The first is small.

    Raises InputError if the file is binary, cannot be decompressed or exceeds `limit_bytes`.
    """
    size = path.stat().st_size
    _check_size(path, size, limit_bytes)
    with path.open("rb") as raw_file:
        file = gzip.GzipFile(fileobj=raw_file) if raw_file.peek(2).startswith(_GZIP_MAGIC) else raw_file

        def read_chunks() -> Iterator[bytes]:
            while chunk := file.read(_BATCH_BYTES):
                _check_size(path, file.tell(), limit_bytes)
                progress(f"Reading {path.name}", min(raw_file.tell() / max(size, 1), 1.0))
                yield chunk

        try:
            head = file.read(_HEAD_BYTES) + file.readline(_HEAD_BYTES)
            head += file.read(len(head) % 2 if b"\0" in head else 0)  # the rest of UTF-16's line end
            parts: Iterable[bytes] = chain([head], read_chunks())
            encoding = _detect_encoding(path, head)
            if encoding != "utf_8":
                parts = map(str.encode, codecs.iterdecode(parts, encoding, "replace"))
            yield from split_at_line_ends(path.name, parts)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(
                f"{path.name} cannot be unpacked ({error}). If it is a copy, copy it again."
            ) from None


def split_at_line_ends(name: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield `chunks` split at line ends instead. An unterminated last line stays with the lines before it.

    Raises InputError, naming the file `name`, if a line exceeds `_MAX_LINE_BYTES`.
    """
    pending: bytes | memoryview = b""
    line_end = b""
    for chunk in filter(None, chunks):
        if not line_end:
            line_end = b"\n" if b"\n" in chunk else b"\r"
            chunk = chunk.removeprefix(codecs.BOM_UTF8)
        if line_end == b"\r":
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        split_offset = chunk.find(b"\n") + 1
        if split_offset and pending and split_offset < len(chunk) - _MIN_LAST_BATCH_BYTES:
            yield b"".join([pending, memoryview(chunk)[:split_offset]])
            pending = memoryview(chunk)[split_offset:]
            continue
        pending = b"".join([pending, chunk])
        if len(pending) - pending.rfind(b"\n") > _MAX_LINE_BYTES:
            raise InputError(
                f"{name} has a line of over {_MAX_LINE_BYTES >> 20} MB. Check that it is a text file."
            )
    if pending:
        yield bytes(pending)


def normalize_newlines(text: str) -> str:
    """Return `text` with CRLF and CR converted to LF."""
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)


def strip_control_characters(text: str) -> str:
    """Return `text` without the control characters that a terminal would interpret."""
    if text.isprintable():
        return text
    return "".join(character for character in text if character.isprintable() or character in "\n\t")


def _detect_encoding(path: Path, data: bytes) -> str:
    """Return `utf_16` if a BOM says so, `utf_8` if `data` is valid UTF-8, and otherwise `cp1252`."""
    from charset_normalizer import from_bytes

    # Offered the code page together with UTF-8, the library would read a short "5 μs" as "5 Î¼s".
    detect = partial(from_bytes, data, threshold=math.inf, preemptive_behaviour=False)
    match = (detect(cp_isolation=["utf_8", "utf_16"]) or detect(cp_isolation=["cp1252"])).best()
    if match is None or (match.chaos >= 1 and "\0" in str(match)):
        raise InputError(f"{path.name} is not a text file. Unpack it, or save it as CSV or plain UTF-8 text.")
    logger.debug("Decoding %s as %s", path.name, match.encoding)
    return match.encoding


def _check_size(path: Path, size: int, limit_bytes: int) -> None:
    if size > limit_bytes:
        raise InputError(
            f"{path.name} holds {format_si(size, 'B')} or more; the limit for such a file is "
            f"{format_si(limit_bytes, 'B')}. Check that it is the right file, or split it."
        )
