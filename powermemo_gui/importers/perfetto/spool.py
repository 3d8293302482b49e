"""Batches of arrays in a temporary file, so that memory does not grow with the trace."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from powermemo_gui.core.arrays import Array

Batch = TypeVar("Batch", bound=Iterable[Array])


class BatchSpool(Generic[Batch]):
    """Stores named tuples of type `batch_type`, whose arrays have one length, in `directory`."""

    def __init__(self, batch_type: Callable[..., Batch], directory: Path | None) -> None:
        self.row_count = 0
        self._batch_type = batch_type
        self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        self._layouts: list[tuple[int, list[np.dtype[Any]]]] = []

    def close(self) -> None:
        self._file.close()

    def append(self, batch: Batch) -> None:
        columns = list(batch)
        row_count = len(columns[0])
        if row_count:
            self._file.writelines(np.ascontiguousarray(column).data for column in columns)
            self._layouts.append((row_count, [column.dtype for column in columns]))
            self.row_count += row_count

    def read_batches(self) -> Iterator[Batch]:
        self._file.seek(0)
        for row_count, dtypes in self._layouts:
            columns = [np.empty(row_count, dtype) for dtype in dtypes]
            for column in columns:
                self._file.readinto(column.data)
            yield self._batch_type(*columns)
