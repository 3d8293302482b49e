"""The framing of the daemon's log. docs/target-protocol.md describes it."""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from powermemo_gui.core.errors import DeviceError

# The value logged when a sensor or a gauge could not be read.
NO_VALUE = -(2**63)
_MAGIC = 0x504D4C31
_HEADERS = {struct.pack(f"{order}I", _MAGIC): struct.Struct(f"{order}IHHIIQ8x") for order in "<>"}
_HEADER_BYTES = 32
_MAX_PAYLOAD_BYTES = 1 << 18


class ChunkKind(IntEnum):
    START = 1
    SLOTS = 2
    SYNC = 3
    OUTPUT = 4
    EXIT = 5
    NOTE = 6
    END = 7
    READINGS = 8
    LINK = 9
    PIN = 10
    STACKS = 11
    MAP = 12
    COUNTER = 13
    SET = 14
    COUNTS = 15
    INTERVALS = 16
    GAUGE = 17
    GAUGED = 18


class Chunk(NamedTuple):
    kind: int
    cpu: int
    time_ns: int
    payload: memoryview


class DamagedLog(DeviceError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"The target's log is damaged: {problem}. Check the target's memory and storage.")


class ChunkReader:
    """Splits a log that arrives in arbitrary segments into chunks."""

    def __init__(self) -> None:
        self.byte_order = "<"
        self._remainder = b""

    def read_chunks(self, data: bytes) -> Iterator[Chunk]:
        """Yield the chunks that `data` completes, and set `byte_order`. Raises `DamagedLog`."""
        view = memoryview(self._remainder + data if self._remainder else data)
        offset = 0
        while len(view) - offset >= _HEADER_BYTES:
            magic = bytes(view[offset : offset + 4])
            header = _HEADERS.get(magic)
            if not header:
                raise DamagedLog(f"a chunk starts with 0x{magic.hex()}, not the magic number {_MAGIC:#x}")
            _, kind, cpu, size, checksum, time_ns = header.unpack_from(view, offset)
            if (
                (checksum + size + kind + cpu + time_ns + 1) % 2**32
                or size > _MAX_PAYLOAD_BYTES
                or time_ns >> 62
            ):
                raise DamagedLog(
                    f"a chunk's header fails its check (kind {kind}, {size} bytes, time {time_ns} ns)"
                )
            start = offset + _HEADER_BYTES
            end = start + size + -size % 16  # payloads are padded to 16 bytes
            if end > len(view):
                break
            self.byte_order = header.format[0]
            offset = end
            yield Chunk(kind, cpu, time_ns, view[start : start + size])
        self._remainder = bytes(view[offset:])
