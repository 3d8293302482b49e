"""A power file's chosen columns as plain numbers on disk, so that a long file takes no more memory."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from powermemo_gui.core.arrays import Array, Floats

WINDOW_ROWS = 1 << 20
_TIME_COLUMN = ""


class Spool:
    """Columns in temporary files. Times are stored only once they deviate from n × `step_s`."""

    def __init__(self, directory: Path | None) -> None:
        self.rows = 0
        self.step_s = 0.0
        self.is_reversed = False
        self.types: dict[str, np.dtype] = {}
        self._directory = directory
        self._files: dict[str, Any] = {}

    @property
    def is_uniform(self) -> bool:
        return _TIME_COLUMN not in self._files

    def close(self) -> None:
        for file in self._files.values():
            file.close()

    def append_rows(self, columns: Mapping[str, Array], time_s: Floats | None) -> None:
        """Append rows to `columns`. Times are relative to the first row, and None for a uniform rate."""
        if time_s is not None and self.is_uniform and not self._continues_uniformly(time_s):
            for low in range(0, max(self.rows, 1), WINDOW_ROWS):
                self._write(_TIME_COLUMN, np.arange(low, min(low + WINDOW_ROWS, self.rows)) * self.step_s)
        for name, values in columns.items():
            self._write(name, values)
        if time_s is not None and not self.is_uniform:
            self._write(_TIME_COLUMN, time_s)
        self.rows += len(next(iter(columns.values())))

    def read(self, name: str, low: int, high: int) -> Array:
        """Return the rows from `low` to `high` in time order, even if the file has the newest first."""
        high = min(high, self.rows)
        low, high = (self.rows - high, self.rows - low) if self.is_reversed else (low, high)
        self._files[name].seek(low * self.types[name].itemsize)
        values = np.empty(high - low, self.types[name])
        self._files[name].readinto(values)
        return values[::-1] if self.is_reversed else values

    def read_time_s(self, low: int, high: int) -> Floats:
        """Return the times of the rows from `low` to `high`, relative to the earliest row."""
        if self.is_uniform:
            return np.arange(low, min(high, self.rows), dtype=np.float64) * abs(self.step_s)
        time_s = self.read(_TIME_COLUMN, low, high)
        first_s = self.read(_TIME_COLUMN, 0, 1)[0]
        return time_s - first_s if first_s else time_s

    def iterate_windows(self) -> Iterator[tuple[int, int]]:
        return ((low, min(low + WINDOW_ROWS, self.rows)) for low in range(0, self.rows, WINDOW_ROWS))

    def _continues_uniformly(self, time_s: Floats) -> bool:
        """Return whether `read_time_s` continues the uniform steps, to within floating-point rounding."""
        if not self.rows and len(time_s) > 1:
            self.step_s = float(f"{time_s[-1] / (len(time_s) - 1):.12g}")
        deviation_s = np.arange(self.rows, self.rows + len(time_s), dtype=float)
        deviation_s *= self.step_s
        deviation_s -= time_s
        limit_s = 1e-9 * abs(self.step_s) + 2e-15 * abs(time_s[-1])
        return bool(self.step_s and -limit_s <= deviation_s.min() and deviation_s.max() <= limit_s)

    def _write(self, name: str, values: Array) -> None:
        if name not in self._files:
            self._files[name] = tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
            self.types[name] = values.dtype
        self._files[name].write(np.ascontiguousarray(values, self.types[name]))
