"""A copy-on-write view of a file, so that HDF5 can write without changing the file."""

import io
from typing import Any, BinaryIO


class CopyOnWriteFile(io.RawIOBase):
    """Reads come from `base`, which ends at `size`; writes stay in `writes`, in memory."""

    def __init__(self, base: BinaryIO, size: int) -> None:
        super().__init__()
        self._base = base
        self._base_size = size
        self._position = 0
        self.size = size
        self.writes: list[tuple[int, bytes]] = []

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = (
            offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self.size}[whence]
        )
        return self._position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        start = self._position
        end = self._position + len(view)
        self._base.seek(start)
        view[:] = self._base.read(max(min(end, self._base_size) - start, 0)).ljust(len(view), b"\0")
        for offset, data in self.writes:
            low = max(offset, start)
            high = min(offset + len(data), end)
            if low < high:
                view[low - start : high - start] = data[low - offset : high - offset]
        self._position = end
        return len(view)

    def write(self, buffer: Any) -> int:
        data = bytes(buffer)
        self.writes.append((self._position, data))
        self._position += len(data)
        self.size = max(self.size, self._position)
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        self.size = self._position if size is None else size
        return self.size
