"""An append-only HDF5 file that stays valid for any HDF5 tool, whenever its writer is killed.

No HDF5 structure on disk is ever rewritten, so none can tear:

- Rows go into preallocated contiguous segments with plain writes, and then a row counter commits them.
- Anything new is built in memory under a new root that links to the old objects, and is appended. One
  write to the superblock then switches to that root.
"""

import struct
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np

from powermemo_gui.core.arrays import Array
from powermemo_gui.runfile import layout
from powermemo_gui.runfile.overlay import CopyOnWriteFile
from powermemo_gui.runfile.stored import StoredArray

_HDF5_VERSIONS = ("earliest", "v110")  # a version 0 superblock has no checksum and no "in use" flag
_SUPERBLOCK_BYTES = 96
_END_OF_FILE_OFFSET = 40
_ROOT_ADDRESS_OFFSET = 64
_MIN_SEGMENT_BYTES = 4 << 10
_DOUBLE_UP_TO_BYTES = 8 << 20
_MAX_SEGMENT_BYTES = 256 << 20  # bounds the wait where the file system fills new space with zeros

DatasetFactory = Callable[[h5py.Group, str], object]


class AppendOnlyStore:
    """Writes one file. `arrays` holds what can be read back meanwhile."""

    def __init__(self, file: BinaryIO, arrays: Mapping[str, StoredArray] | None = None) -> None:
        """Take over `file`, unbuffered: an empty one, or one that holds `arrays`."""
        self._file = file
        self.arrays = dict(arrays or {})
        self._documents: dict[str, DatasetFactory] = {}
        self._min_segment_rows: dict[str, int] = {}
        file.seek(0)
        self._superblock = bytearray(file.read(_SUPERBLOCK_BYTES))
        if not self._superblock:
            empty = CopyOnWriteFile(file, 0)
            h5py.File(empty, "w", libver=_HDF5_VERSIONS).close()
            empty.seek(0)
            image = empty.read(empty.size)
            self._write(0, image)
            self._superblock = bytearray(image[:_SUPERBLOCK_BYTES])

    @classmethod
    def create(cls, path: Path) -> "AppendOnlyStore":
        """Create the file `path`. Raises FileExistsError if it exists."""
        return cls(path.open("x+b", buffering=0))

    def declare_array(self, path: str, dtype: Any, segment_rows: int = 0) -> StoredArray:
        """Name an array. It enters the file with its first rows, in segments of at least `segment_rows`."""
        self.arrays[path] = StoredArray(self._file, np.dtype(dtype))
        self._min_segment_rows[path] = segment_rows
        return self.arrays[path]

    def put_document(self, path: str, text: str) -> None:
        """Add or replace a document. It is written before any further rows, or by `commit`."""
        self._documents[path] = partial(_make_text, text)

    def append(self, batches: Mapping[str, Array]) -> None:
        """Add rows to several arrays. They become visible in the order given."""
        batches = {path: rows for path, rows in batches.items() if len(rows)}
        self._grow({path: self.arrays[path].row_count + len(rows) for path, rows in batches.items()})
        for path, rows in batches.items():
            array = self.arrays[path]
            data = np.ascontiguousarray(rows, array.dtype)
            for offset, first, count in array.locate_rows(array.row_count, array.row_count + len(data)):
                self._write(offset, data[first - array.row_count :][:count].view(np.uint8))
            self._write(array.counter_offset, struct.pack("<q", array.row_count + len(data)))
            array.row_count += len(data)

    def commit(self) -> None:
        """Write the pending documents."""
        self._grow({})

    def seal(self) -> None:
        """Give each array one exact-length dataset over its segments. No row is copied."""
        self._documents |= {path: partial(_make_view, path, array) for path, array in self.arrays.items()}
        self.commit()

    def close(self) -> None:
        self._file.close()

    def _grow(self, needed_rows: Mapping[str, int]) -> None:
        factories = dict(self._documents)
        added: list[tuple[StoredArray, str, int]] = []
        counters: list[tuple[StoredArray, str]] = []
        for path, rows in needed_rows.items():
            array = self.arrays[path]
            if not array.offsets:
                counters.append((array, layout.make_counter_path(path)))
                factories[layout.make_counter_path(path)] = _make_counter
            capacity = array.capacity
            segment_index = len(array.offsets)
            while capacity < rows:
                count = self._choose_segment_rows(path, capacity, rows)
                added.append((array, layout.make_segment_path(path, segment_index), count))
                factories[layout.make_segment_path(path, segment_index)] = partial(
                    _make_segment, array.dtype, count
                )
                capacity += count
                segment_index += 1
        if not factories:
            return
        offsets = self._switch_root(
            factories, [path for _, path, _ in added] + [path for _, path in counters]
        )
        self._documents.clear()
        for array, path in counters:
            array.counter_offset = offsets[path]
        for array, path, count in added:
            array.offsets.append(offsets[path])
            array.starts.append(array.capacity + count)

    def _choose_segment_rows(self, path: str, capacity: int, needed: int) -> int:
        row_bytes = self.arrays[path].dtype.itemsize
        capacity_bytes = capacity * row_bytes
        growth_rows = (
            max(_MIN_SEGMENT_BYTES, min(capacity_bytes, _DOUBLE_UP_TO_BYTES), capacity_bytes // 8)
            // row_bytes
        )
        return min(
            max(growth_rows, needed - capacity, self._min_segment_rows.get(path, 0)),
            _MAX_SEGMENT_BYTES // row_bytes,
        )

    def _switch_root(
        self, factories: Mapping[str, DatasetFactory], paths_to_locate: list[str]
    ) -> dict[str, int]:
        """Append a new root with the objects of `factories`, and return the byte offsets of those in
        `paths_to_locate`.
        """
        (old_end,) = struct.unpack_from("<Q", self._superblock, _END_OF_FILE_OFFSET)
        overlay = CopyOnWriteFile(self._file, old_end)
        # Aligned, so that mapped rows are aligned too.
        with h5py.File(
            overlay, "r+", libver=_HDF5_VERSIONS, alignment_threshold=1, alignment_interval=8
        ) as hdf:
            root = hdf.create_group(None)
            root.attrs["format"] = np.bytes_(layout.FORMAT)
            root.attrs["format_version"] = layout.FORMAT_VERSION
            _build_group(hdf, root, factories)
            offsets = {path: root[path].id.get_offset() for path in paths_to_locate}
            address = h5py.h5o.get_info(root.id).addr
            # HDF5 deletes a group that nothing links to. This comes last because it can free space
            # below the old end, where nothing new may be placed.
            hdf["next root"] = root
        self._file.truncate(overlay.size)
        for offset, data in overlay.writes:
            if offset + len(data) > old_end:
                self._write(max(offset, old_end), data[max(old_end - offset, 0) :])
        superblock = bytearray(self._superblock)
        struct.pack_into("<Q", superblock, _END_OF_FILE_OFFSET, overlay.size)
        struct.pack_into(
            "<Q24x", superblock, _ROOT_ADDRESS_OFFSET, address
        )  # the zeros drop the old root's cached index
        self._write(0, superblock)
        self._superblock = superblock
        return offsets

    def _write(self, offset: int, data: Any) -> None:
        self._file.seek(offset)
        remainder = memoryview(data)
        while remainder:
            remainder = remainder[self._file.write(remainder) :]


def _build_group(old: h5py.Group | None, new: h5py.Group, factories: Mapping[str, DatasetFactory]) -> None:
    """Fill `new` with the objects of `factories`, and with hard links to everything else in `old`."""
    factories_by_group: dict[str, dict[str, DatasetFactory]] = {}
    for path, factory in factories.items():
        name, _, remainder = path.partition("/")
        if remainder:
            factories_by_group.setdefault(name, {})[remainder] = factory
        else:
            factory(new, name)
    for name, group_factories in factories_by_group.items():
        _build_group(None if old is None else old.get(name), new.create_group(name), group_factories)
    if old is not None:
        link_names: list[bytes] = []
        old.id.links.iterate(link_names.append)
        for link in link_names:
            if link.decode() not in factories and link.decode() not in factories_by_group:
                new.id.links.create_hard(link, old.id, link)


def _make_text(text: str, group: h5py.Group, name: str) -> None:
    data = text.encode(errors="replace")
    group.create_dataset(name, data=np.array(data, h5py.string_dtype("utf-8", max(len(data), 1))))


def _make_counter(group: h5py.Group, name: str) -> None:
    group.create_dataset(name, data=np.zeros((), "<i8"))


def _make_segment(dtype: np.dtype[Any], rows: int, group: h5py.Group, name: str) -> None:
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    properties.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    kind = h5py.h5t.py_create(dtype)
    space = h5py.h5s.create_simple((rows,))
    h5py.h5d.create(group.id, name.encode(), kind, space, dcpl=properties)


def _make_view(path: str, array: StoredArray, group: h5py.Group, name: str) -> None:
    if not array.row_count:
        group.create_dataset(name, (0,), array.dtype)
        return
    view = h5py.VirtualLayout((array.row_count,), array.dtype)
    for segment_index, (_, first, count) in enumerate(array.locate_rows(0, array.row_count)):
        capacity = array.starts[segment_index + 1] - first
        view[first : first + count] = h5py.VirtualSource(
            ".", f"/{layout.make_segment_path(path, segment_index)}", (capacity,)
        )[:count]
    group.create_virtual_dataset(name, view)
