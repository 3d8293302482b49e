"""A disk cache of derived arrays. Its directory may be deleted at any time."""

import hashlib
import logging
import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from powermemo_gui.core import VERSION
from powermemo_gui.core.arrays import Array
from powermemo_gui.runfile.reader import RunFile

logger = logging.getLogger(__name__)

# A smaller run is analysed faster than its results could be stored.
_MIN_RUN_BYTES = 50 << 20
_MAX_CACHE_BYTES = 4 << 30


def get_or_compute(run: RunFile, key: object, compute: Callable[[], Sequence[Array]]) -> Sequence[Array]:
    """Return `compute()`, or its cached result for the same run, alignment, `key` and analysis code.

    Cached arrays are memory-mapped, so only the parts that are used take time or memory.
    """
    row_counts = {path: array.row_count for path, array in run.arrays.items()}
    if sum(array.row_count * array.dtype.itemsize for array in run.arrays.values()) < _MIN_RUN_BYTES:
        return compute()
    from platformdirs import user_cache_path

    identity = repr(
        (VERSION, run.details.id, row_counts, run.rails, run.clock_maps, key, _hash_source_code())
    ).encode()
    entry_directory = (
        user_cache_path("powermemo", appauthor=False) / "derived" / hashlib.sha256(identity).hexdigest()
    )
    try:
        return _load_entry(entry_directory)
    except (OSError, ValueError, EOFError) as error:
        logger.debug("Cache miss for %r: %s", key, error)
    result = compute()
    try:
        _store_entry(entry_directory, result)
        _evict_oldest_entries(entry_directory)
        return _load_entry(entry_directory)
    except OSError as error:  # a full or read-only cache only costs time
        logger.warning("Cannot cache results in %s: %s", entry_directory, error)
        return result


@cache
def _hash_source_code() -> str:
    """Return a hash of the analysis code, since a checkout changes without changing its version."""
    package = Path(__file__).parents[1]
    files = (
        file
        for subpackage in ("analysis", "runfile", "counters", "core")
        for file in sorted(package.glob(f"{subpackage}/**/*.py"))
    )
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def _load_entry(entry_directory: Path) -> list[Array]:
    count = int((entry_directory / "count").read_text())
    return [np.asarray(np.load(entry_directory / f"{index}.npy", mmap_mode="c")) for index in range(count)]


def _store_entry(entry_directory: Path, arrays: Sequence[Array]) -> None:
    entry_directory.parent.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(entry_directory, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=entry_directory.parent) as temporary_directory:
        for index, array in enumerate(arrays):
            np.save(f"{temporary_directory}/{index}.npy", array)
        Path(temporary_directory, "count").write_text(str(len(arrays)))
        Path(temporary_directory).rename(entry_directory)


def _evict_oldest_entries(newest: Path) -> None:
    total_bytes = 0
    for entry_directory in sorted(newest.parent.iterdir(), key=lambda entry: -entry.stat().st_mtime):
        total_bytes += sum(file.stat().st_size for file in entry_directory.glob("*"))
        if total_bytes > _MAX_CACHE_BYTES and entry_directory != newest:
            shutil.rmtree(entry_directory, ignore_errors=True)
