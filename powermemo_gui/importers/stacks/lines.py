"""Shared by the stack readers: batches of lines, and dictionary encoding so that a text is parsed once."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from powermemo_gui.core.arrays import Ints
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.text import read_batches

MAX_STACK_FILE_BYTES = 8 << 30


def read_stack_batches(path: Path, progress: Progress) -> Iterator[bytes]:
    return read_batches(path, MAX_STACK_FILE_BYTES, progress)


def split_lines(batch: bytes) -> pl.Series:
    """Return the lines of `batch`. Invalid UTF-8, as in a name that the kernel truncated, is replaced."""
    return pl.read_lines(batch if batch.isascii() else batch.decode(errors="replace").encode()).to_series()


class DictionaryEncoder:
    """A thread-safe dictionary encoder. Equal texts get equal codes, which vary between runs."""

    def __init__(self) -> None:
        self._categories = pl.Categories.random()
        self._references: list[pl.Series] = []  # polars forgets texts that no column holds

    def encode(self, texts: pl.Series) -> Ints:
        """Return the code of each of `to_list`."""
        column = texts.cast(pl.Categorical(self._categories))
        self._references.append(column.clear())
        return column.to_physical().to_numpy().view(np.int32)

    def to_series(self) -> pl.Series:
        """Return the distinct texts, indexed by code."""
        return self._categories.to_series().fill_null("")

    def to_list(self) -> list[str]:
        return self.to_series().to_list()
