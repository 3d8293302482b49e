"""A trace file as batches of packets, with gzip, deflate and zstd undone."""

import gzip
import sys
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BufferedReader
from pathlib import Path

import numpy as np

from powermemo_gui.core.progress import Progress
from powermemo_gui.core.units import format_si
from powermemo_gui.importers.perfetto import schema
from powermemo_gui.importers.perfetto.wire import DecodeError, Fields, Messages

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_TRACE_BYTES = 20_000_000_000
MAX_PACKET_BYTES = 64_000_000
# Real traces compress about 3 to 10 times.
MAX_COMPRESSION_RATIO = 100
BATCH_BYTES = 2 << 20
SUFFIXES = (".perfetto-trace", ".pftrace", ".perfetto")
_HEAD_BYTES = 1024
_GZIP_MAGIC = b"\x1f\x8b"
_PACKET_TAG = b"\x0a"
_DECOMPRESSION_ERRORS = (zlib.error, gzip.BadGzipFile, zstd.ZstdError)


def is_perfetto_trace(path: Path) -> bool:
    """Return whether `path` starts like a trace, or is a binary file with a trace's extension."""
    try:
        with _open_trace(path) as (file, _):
            head = file.read(_HEAD_BYTES)
    except (EOFError, *_DECOMPRESSION_ERRORS):
        head = b"\x01"
    # The packet tag is a line feed, so a text file can start with it too. UTF-16 has a NUL after it.
    is_binary = any(0 < byte < 9 or 13 < byte < 27 for byte in head)
    if set(SUFFIXES) & {suffix.lower() for suffix in path.suffixes}:
        return is_binary
    if not is_binary or not head.startswith(_PACKET_TAG) or head[1:2] == b"\0":
        return False
    try:
        packets, length = _split_packets(head)
        schema.PACKET.decode(packets)
    except DecodeError:
        return False
    return head[length : length + 1] in (b"", _PACKET_TAG)


class PacketReader:
    """Reads the packets of `path`. Afterwards `is_truncated` says whether the last one was incomplete."""

    def __init__(self, path: Path, progress: Progress) -> None:
        self.is_truncated = False
        self._path = path
        self._progress = progress
        self._file_offset = 0
        self._expanded_bytes = 0

    def read_batches(self) -> Generator[Fields, None, None]:
        """Yield the fields of `schema.PACKET` in file order. Raise `DecodeError` for damage or excess."""
        try:
            for packets in self._read_outer_packets():
                fields = schema.PACKET.decode(packets)
                if not _find_compressed(fields):
                    yield fields
                    continue
                for chunks in self._expand_packets(packets, fields):
                    inner = schema.TRACE.decode(Messages.from_chunks(chunks)).repeated["packet"]
                    inner_fields = schema.PACKET.decode(inner)
                    if _find_compressed(inner_fields):
                        raise DecodeError("a compressed packet contains another; the nesting limit is 1")
                    yield inner_fields
        except _DECOMPRESSION_ERRORS as error:
            raise DecodeError(f"its compressed data is invalid ({error})") from None

    def _read_outer_packets(self) -> Iterator[Messages]:
        file_size = self._path.stat().st_size
        _check_trace_size(file_size)
        pending = b""
        offset = 0
        with _open_trace(self._path) as (file, raw_file):
            while chunk := self._read_chunk(file, max(BATCH_BYTES, len(pending))):
                self._file_offset = raw_file.tell()
                self._count_expanded_bytes(len(chunk))
                self._progress(f"Reading {self._path.name}", self._file_offset / max(file_size, 1))
                data = pending + chunk
                packets, length = _split_packets(data)
                pending = data[length:]
                offset += length
                _check_pending_packet(pending, offset)
                if len(packets):
                    yield packets
        self.is_truncated |= bool(pending)

    def _read_chunk(self, file: BufferedIOBase, size: int) -> bytes:
        """Unlike `file.read`, return the data that precedes the end of a truncated gzip stream."""
        parts = []
        try:
            while size > 0 and (part := file.read1(size)):
                parts.append(part)
                size -= len(part)
        except EOFError:
            self.is_truncated = True
        return b"".join(parts)

    def _expand_packets(self, packets: Messages, fields: Fields) -> Iterator[list[bytes]]:
        """Yield batches of serialized traces: the compressed packets' contents, and the packets between."""
        chunks = []
        byte_count = 0
        offset = 0
        for packet_index, field, index in _find_compressed(fields):
            if packet_index:
                chunks.append(packets.data[offset : packets.end[packet_index - 1]].tobytes())
            chunks.append(self._decompress_packet(field, fields.repeated[field].get_bytes(index)))
            offset = int(packets.end[packet_index])
            byte_count += len(chunks[-1])
            if byte_count >= BATCH_BYTES:
                yield chunks
                chunks = []
                byte_count = 0
        yield [*chunks, packets.data[offset : packets.end[-1]].tobytes()]

    def _decompress_packet(self, field: str, compressed: bytes) -> bytes:
        decompressor = zlib.decompressobj() if field == "compressed_packets" else zstd.ZstdDecompressor()
        data = decompressor.decompress(compressed, MAX_PACKET_BYTES + 1)
        if len(data) > MAX_PACKET_BYTES:
            raise DecodeError(
                f"a compressed packet expands past the limit of {_format_bytes(MAX_PACKET_BYTES)}"
            )
        if not decompressor.eof or decompressor.unused_data:
            raise DecodeError("a compressed packet does not hold exactly one complete stream")
        self._count_expanded_bytes(len(data))
        return data

    def _count_expanded_bytes(self, byte_count: int) -> None:
        self._expanded_bytes += byte_count
        _check_trace_size(self._expanded_bytes)
        if self._expanded_bytes > max(MAX_PACKET_BYTES, MAX_COMPRESSION_RATIO * self._file_offset):
            raise DecodeError(f"it expands past the limit of {MAX_COMPRESSION_RATIO} times its size")


@contextmanager
def _open_trace(path: Path) -> Iterator[tuple[BufferedIOBase, BufferedReader]]:
    """Yield the trace's bytes as a file, and the file on disk, which differs if it is gzipped."""
    with path.open("rb") as raw_file:
        is_gzipped = raw_file.peek(2).startswith(_GZIP_MAGIC)
        yield gzip.GzipFile(fileobj=raw_file) if is_gzipped else raw_file, raw_file


def _split_packets(data: bytes) -> tuple[Messages, int]:
    """Return the complete packets at the start of `data`, and their length in bytes."""
    fields, length = schema.TRACE.decode_prefix(data)
    packets = fields.repeated["packet"]
    # A trace has no other field, so anything between two packets is damage and must not be skipped.
    tag_offsets = np.r_[0, packets.end]
    if tag_offsets[-1] != length or (packets.data[tag_offsets[:-1]] != _PACKET_TAG[0]).any():
        raise DecodeError("it has data that is not a packet")
    return packets, length


def _check_pending_packet(pending: bytes, offset: int) -> None:
    """Refuse an incomplete packet by its header, before the rest of it is read."""
    if pending and not pending.startswith(_PACKET_TAG):
        raise DecodeError(f"no packet starts at byte {offset:,}")
    last_byte = next((index for index, byte in enumerate(pending[1:11], 1) if byte < 128), None)
    if last_byte is None:
        if len(pending) > 10:
            raise DecodeError(f"the packet at byte {offset:,} has an invalid length")
        return
    (length,), _ = Messages.from_chunks([pending[1 : last_byte + 1]]).decode_packed()
    if length > MAX_PACKET_BYTES:
        raise DecodeError(
            f"the packet at byte {offset:,} has {_format_bytes(length)}; "
            f"the limit is {_format_bytes(MAX_PACKET_BYTES)}"
        )


def _find_compressed(fields: Fields) -> list[tuple[int, str, int]]:
    """Return (packet index, field name, index in that field) for each compressed packet, in file order."""
    return sorted(
        (packet_index, field, index)
        for field in ("compressed_packets", "zstd_compressed_packets")
        for index, packet_index in enumerate(fields.repeated[field].parent.tolist())
    )


def _check_trace_size(byte_count: int) -> None:
    if byte_count > MAX_TRACE_BYTES:
        raise DecodeError(
            f"it holds {_format_bytes(byte_count)} or more; the limit is {_format_bytes(MAX_TRACE_BYTES)}"
        )


def _format_bytes(byte_count: int) -> str:
    return format_si(byte_count, "B")
