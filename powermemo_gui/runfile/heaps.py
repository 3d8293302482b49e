"""A check of HDF5's global heaps, which describe a run's views.

HDF5 may walk a damaged heap for ever. It also decodes a view before it tests its checksum, and may crash.
"""

import struct
from typing import Any, BinaryIO

from powermemo_gui.runfile import layout

_MAX_VIEW_BYTES = 1 << 20
_SIGNATURE = b"GCOL\x01"
_HEADER_BYTES = 16
_UINT32_MASK = 0xFFFFFFFF
_VIEW_SOURCE_PREFIX = f"\0/{layout.SEGMENTS}/".encode()


class HeapCheckingFile:
    """A file object for h5py that raises ValueError instead of returning a damaged global heap."""

    def __init__(self, file: BinaryIO) -> None:
        self._file: Any = file
        self.read = file.read
        self.seek = file.seek
        self.tell = file.tell

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(buffer)
        if bytes(memoryview(buffer)[: len(_SIGNATURE)]) == _SIGNATURE:
            position = self.tell()
            self._check_heap(position - count)
            self.seek(position)
        return count

    def _check_heap(self, start: int) -> None:
        end = start + self._read_header(start)[1]
        offset = start + _HEADER_BYTES
        while offset + _HEADER_BYTES <= end:
            index, size = self._read_header(offset)
            step = _HEADER_BYTES + size + -size % 8 if index else size  # 0 is the free space
            if not _HEADER_BYTES <= step <= end - offset:
                raise ValueError(
                    f"the heap object at byte {offset} has size {size}, but its heap ends at {end}"
                )
            data = self.read(min(size, _MAX_VIEW_BYTES + 1)) if index else b""
            is_view = _VIEW_SOURCE_PREFIX in data and len(data) <= _MAX_VIEW_BYTES
            if is_view and _hash_lookup3(data[:-4]) != int.from_bytes(data[-4:], "little"):
                raise ValueError(f"the view at byte {offset} fails its checksum")
            offset += step

    def _read_header(self, offset: int) -> tuple[int, int]:
        """Return (index, size). The heap's header and each object's have the size at the same offset."""
        self.seek(offset)
        return struct.unpack("<H6xQ", self.read(_HEADER_BYTES).ljust(_HEADER_BYTES, b"\0"))


def _hash_lookup3(data: bytes) -> int:
    """Jenkins's hash, which is HDF5's checksum. h5py does not offer it."""
    blocks = list(struct.iter_unpack("<3I", data + bytes(-len(data) % 12)))
    a = b = c = 0xDEADBEEF + len(data)
    for block_number, (first, second, third) in enumerate(blocks, 1):
        a = (a + first) & _UINT32_MASK
        b = (b + second) & _UINT32_MASK
        c = (c + third) & _UINT32_MASK
        for bits in (4, 6, 8, 16, 19, 4) if block_number < len(blocks) else ():
            a, b, c = b, (c + b) & _UINT32_MASK, ((a - c) ^ (c << bits | c >> 32 - bits)) & _UINT32_MASK
    for bits in (14, 11, 25, 16, 4, 14, 24):
        a, b, c = b, ((c ^ b) - (b << bits | b >> 32 - bits)) & _UINT32_MASK, a
    return b
