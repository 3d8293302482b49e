"""Power files that are not text: .ppk2, .jls, .tdms and .npy."""

import json
import logging
import math
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from powermemo_gui.core.arrays import Array
from powermemo_gui.core.errors import InputError, PowerMemoError
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.units import parse_unit
from powermemo_gui.importers.power.file import PowerFile, SampleTiming
from powermemo_gui.tabular.dialect import MAX_COLUMNS
from powermemo_gui.tabular.headings import ColumnHeading, parse_heading
from powermemo_gui.tabular.reader import ColumnSelection, TextTable

logger = logging.getLogger(__name__)


_HEAD_ROWS = 4096
_BATCH_ROWS = 1 << 20
_MAX_ROWS = 50_000_000_000
_PPK2_FRAME = np.dtype([("current", "<f4"), ("pins", "<u2")])


class _BinaryColumn(NamedTuple):
    """`read` takes the first row and a count."""

    heading: ColumnHeading
    rows: int
    read: Callable[[int, int], Array]
    timing: SampleTiming | None = None


def _make_heading(name: str, unit: object) -> ColumnHeading:
    heading = parse_heading(name[:200])
    return replace(heading, unit=parse_unit(str(unit)) or heading.unit)


@contextmanager
def _open_ppk2(path: Path) -> Iterator[list[_BinaryColumn]]:
    with (
        zipfile.ZipFile(path) as archive,
        archive.open("session.raw") as frames,
        archive.open("metadata.json") as metadata,
    ):
        timing = SampleTiming(float(json.loads(metadata.read(1 << 20))["metadata"]["samplesPerSecond"]))

        def read(first: int, count: int) -> Array:
            frames.seek(first * _PPK2_FRAME.itemsize)
            return np.frombuffer(frames.read(count * _PPK2_FRAME.itemsize), _PPK2_FRAME)["current"]

        rows = archive.getinfo("session.raw").file_size // _PPK2_FRAME.itemsize
        yield [_BinaryColumn(_make_heading("Current", "uA"), rows, read, timing)]


@contextmanager
def _open_jls(path: Path) -> Iterator[list[_BinaryColumn]]:
    from pyjls import Reader

    with Reader(str(path)) as file:
        signals = [
            signal
            for signal in file.signals.values()
            if signal.sample_rate and parse_unit(signal.units or "")
        ]
        has_several_sources = len({signal.source_id for signal in signals}) > 1
        yield [
            _BinaryColumn(
                _make_heading(
                    f"{file.sources[signal.source_id].name} {signal.name}"
                    if has_several_sources
                    else signal.name,
                    signal.units,
                ),
                signal.length,
                partial(file.fsr, signal.signal_id),
                SampleTiming(signal.sample_rate),
            )
            for signal in signals
        ]


@contextmanager
def _open_tdms(path: Path) -> Iterator[list[_BinaryColumn]]:
    from nptdms import TdmsFile

    with TdmsFile.open(path) as file:
        groups = file.groups()
        columns = []
        for channel in (
            candidate for group in groups for candidate in group.channels() if candidate.dtype.kind in "iufM"
        ):
            properties = channel.properties
            name = f"{channel.group_name} {channel.name}" if len(groups) > 1 else channel.name
            step_s = properties.get("wf_increment")
            start_s = properties.get("wf_start_offset", 0)
            timing = SampleTiming(1 / step_s, round(start_s * 1e9)) if step_s else None
            columns.append(
                _BinaryColumn(
                    _make_heading(name, properties.get("unit_string")),
                    len(channel),
                    channel.read_data,
                    timing,
                )
            )
        yield columns


def _open_npy(path: Path) -> AbstractContextManager[list[_BinaryColumn]]:
    def map_columns() -> Sequence[Array]:
        """Map the file again for each read, so that resident pages do not accumulate."""
        array = np.load(path, mmap_mode="r")
        names = array.dtype.names
        if names:
            return [array[name] for name in names]
        return [array] if array.ndim < 2 else array.T if len(array) >= array.shape[1] else array

    def read(index: int, first: int, count: int) -> Array:
        return map_columns()[index][first : first + count]

    stored_array = np.load(path, mmap_mode="r")
    columns = map_columns()
    if len(columns) > MAX_COLUMNS or any(
        column.ndim != 1 or column.dtype.kind not in "iufM" for column in columns
    ):
        raise ValueError("it needs one or two dimensions of real numbers")
    names = stored_array.dtype.names or [f"column {column_index + 1}" for column_index in range(len(columns))]
    return nullcontext(
        [
            _BinaryColumn(_make_heading(name, ""), len(columns[index]), partial(read, index))
            for index, name in enumerate(names)
        ]
    )


_READERS = {".ppk2": _open_ppk2, ".jls": _open_jls, ".tdms": _open_tdms, ".npy": _open_npy}


def open_binary(path: Path) -> PowerFile | None:
    """Open `path` if its extension is a binary format's, else return None.

    Raises InputError if unreadable.
    """
    if path.suffix.lower() not in _READERS:
        return None
    path.open("rb").close()  # for the usual message if it cannot be opened

    def read_batches(selection: ColumnSelection, progress: Progress) -> Iterator[TextTable]:
        indexes = [*selection.numbers, *selection.texts]
        with _open_columns(path) as columns:
            rows = min(columns[column_index].rows for column_index in indexes)
            lead = {column_index: columns[column_index].read(0, 1) for column_index in indexes}
            for first in range(0, rows, _BATCH_ROWS):
                progress(f"Reading {path.name}", first / rows)
                count = min(_BATCH_ROWS, rows - first)
                cells = {
                    str(column_index): _to_series(
                        np.r_[lead[column_index], columns[column_index].read(first, count)]
                    )
                    for column_index in indexes
                }
                yield replace(head, cells=pl.DataFrame(cells), lead_row_count=1)

    with _open_columns(path) as columns:
        timings = {
            column_index: column.timing for column_index, column in enumerate(columns) if column.timing
        }
        if not any(column.rows for column in columns) or max(column.rows for column in columns) > _MAX_ROWS:
            raise ValueError(f"it needs from 1 to {_MAX_ROWS:,} samples")
        if not all(
            0 < timing.rate_hz < math.inf and abs(timing.origin_ns) < 2**62 for timing in timings.values()
        ):
            raise ValueError("its sample rate is not positive and finite, or its start time is out of range")
        head_columns = [
            _to_series(column.read(0, min(column.rows, _HEAD_ROWS)) if column.rows else np.empty(0))
            for column in columns
        ]
    head_row_count = max(map(len, head_columns))
    cells = {
        str(column_index): series.extend_constant(None, head_row_count - len(series))
        for column_index, series in enumerate(head_columns)
    }
    head = TextTable(path.name, tuple(column.heading for column in columns), pl.DataFrame(cells))
    row_counts = {index: column.rows for index, column in enumerate(columns)}
    return PowerFile(head, read_batches, timings, row_counts=row_counts)


@contextmanager
def _open_columns(path: Path) -> Iterator[list[_BinaryColumn]]:
    try:
        with _READERS[path.suffix.lower()](path) as columns:
            yield columns
    except PowerMemoError:
        raise
    except Exception as error:
        logger.debug("Cannot read %s", path, exc_info=True)
        raise InputError(
            f"{path.name} cannot be read as a {path.suffix.lower()} file ({str(error)[:120]}). "
            "Copy it again, or export it as CSV."
        ) from None


def _to_series(values: Array) -> pl.Series:
    if values.dtype.kind == "M":
        return pl.Series(np.datetime_as_string(values))
    return pl.Series(np.ascontiguousarray(values, values.dtype.newbyteorder("=")))
