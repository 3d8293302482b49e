"""Opening a run file: its documents, and where the rows of its arrays lie."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.locks import is_locked
from powermemo_gui.runfile import layout
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.heaps import HeapCheckingFile
from powermemo_gui.runfile.stored import StoredArray
from powermemo_gui.runfile.validation import make_damage_error

_MAX_DOCUMENT_BYTES = 256 << 20
_EXTERNAL_LINK_MESSAGE = "it links to a file other than itself"


@contextmanager
def open_hdf(path: Path, file: BinaryIO) -> Iterator[h5py.File]:
    """Yield the run file as an `h5py.File`. Errors that damage causes in the block become one InputError.

    HDF5 gets the open `file` and not its name, so it cannot follow a link to another file.
    """
    if not h5py.is_hdf5(path):
        raise InputError(f"{path.name} is not a run file. To bring in another tool's data, import it.")
    try:
        with h5py.File(HeapCheckingFile(file), "r") as hdf:
            if hdf.attrs.get("format") != layout.FORMAT.encode():
                raise InputError(f"{path.name} is an HDF5 file, but not one that PowerMemo wrote.")
            version = int(hdf.attrs["format_version"])
            if version > layout.FORMAT_VERSION:
                raise InputError(
                    f"{path.name} has format version {version}, and this PowerMemo reads up to "
                    f"{layout.FORMAT_VERSION}. Upgrade PowerMemo."
                )
            yield hdf
    except (
        OSError,
        LookupError,
        ValueError,
        TypeError,
        RuntimeError,
        AttributeError,
        ArithmeticError,
    ) as error:
        raise make_damage_error(path, str(error)[:200]) from error


def check_links(hdf: h5py.File) -> None:
    """Raise ValueError if a link or dataset would expose another file's contents."""
    links: dict[bytes, int] = {}
    hdf.id.links.visit(lambda name, link_info: links.update({name: link_info.type}), info=True)
    for name, kind in links.items():
        # Segments are many, and `find_arrays` checks that each lies in this file.
        is_segment = name.startswith(layout.SEGMENTS.encode()) and name.rpartition(b"/")[2].isdigit()
        if kind != h5py.h5l.TYPE_HARD or (not is_segment and _is_external(h5py.h5o.open(hdf.id, name))):
            raise ValueError(_EXTERNAL_LINK_MESSAGE)


def _is_external(object_id: object) -> bool:
    if not isinstance(object_id, h5py.h5d.DatasetID):
        return False
    properties = object_id.get_create_plist()
    source_count = properties.get_virtual_count() if properties.get_layout() == h5py.h5d.VIRTUAL else 0
    return bool(properties.get_external_count()) or any(
        properties.get_virtual_filename(index) != "." for index in range(source_count)
    )


def read_text(hdf: h5py.Group, path: str) -> str:
    """Return the text dataset `path`. Raises ValueError if it is external or too large."""
    if not isinstance(hdf.get(path, getlink=True), h5py.HardLink | None) or _is_external(hdf[path].id):
        raise ValueError(_EXTERNAL_LINK_MESSAGE)
    if hdf[path].nbytes > _MAX_DOCUMENT_BYTES:
        raise ValueError(f"{path} has {hdf[path].nbytes:,} bytes; the limit is {_MAX_DOCUMENT_BYTES:,}")
    return bytes(hdf[path][()]).decode()


def read_json(hdf: h5py.Group, path: str) -> Any:
    """Return the parsed JSON dataset `path`."""
    return json.loads(read_text(hdf, path))


def parse_details(hdf: h5py.File, path: Path) -> RunDetails:
    """Return the run's details. A recording whose writer no longer holds the lock is `interrupted`."""
    details = RunDetails.from_json(read_json(hdf, layout.DETAILS))
    if details.status == "recording" and not is_locked(layout.get_lock_name(path)):
        return replace(details, status="interrupted", message="The recording was interrupted.")
    return details


def read_details(path: Path) -> RunDetails:
    """Read only a run's details, which is fast enough for a list of runs. Raises InputError if damaged."""
    with path.open("rb") as file, open_hdf(path, file) as hdf:
        return parse_details(hdf, path)


def find_arrays(group: h5py.Group, file: BinaryIO, prefix: str = "") -> dict[str, StoredArray]:
    """Return every array below `group`, by path. Raises ValueError if one is malformed."""
    if "rows" in group:
        return {prefix.rstrip("/"): _locate_array(group, file)}
    if prefix.count("/") > 4:
        raise ValueError(f"the group {prefix} is more than 4 levels deep")
    return {
        path: array
        for name, subgroup in group.items()
        for path, array in find_arrays(subgroup, file, f"{prefix}{name}/").items()
    }


def _locate_array(group: h5py.Group, file: BinaryIO) -> StoredArray:
    segments = [
        h5py.h5d.open(group.id, str(segment_index).encode()) for segment_index in range(len(group) - 1)
    ]
    counter = h5py.h5d.open(group.id, b"rows")
    written = np.zeros((), np.int64)
    if counter.shape != ():
        raise ValueError(f"the row counter of {group.name} has shape {counter.shape}, not a scalar")
    counter.read(h5py.h5s.ALL, h5py.h5s.ALL, written)
    array = StoredArray(file, segments[0].dtype, counter_offset=counter.get_offset())
    size = file.seek(0, 2)
    for segment in segments:
        offset = segment.get_offset()
        (rows,) = segment.shape
        if offset is None or array.dtype.hasobject or offset + rows * array.dtype.itemsize > size:
            raise ValueError(f"a segment of {group.name} is not plain data within the file's {size:,} bytes")
        array.offsets.append(offset)
        array.starts.append(array.capacity + rows)
    array.row_count = min(max(int(written), 0), array.capacity)  # a live file may have grown since
    return array
