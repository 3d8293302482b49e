"""Finishing a run file whose writer died, and adding what its target kept."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.locks import acquire_lock
from powermemo_gui.runfile import layout
from powermemo_gui.runfile.index import open_hdf
from powermemo_gui.runfile.log_writer import LogWriter
from powermemo_gui.runfile.reader import RunFile
from powermemo_gui.runfile.store import AppendOnlyStore


@contextmanager
def reopen_run(path: Path) -> Iterator[tuple[RunFile, LogWriter]]:
    """Yield a snapshot of the run and a writer that appends to it. Raises InputError if it is recording."""
    with closing(RunFile(path)) as run:
        if run.details.status == "recording":
            raise InputError(f"{path.name} is still being recorded. Stop that run first.")
        with acquire_lock(layout.get_lock_name(path)), path.open("r+b", buffering=0) as writable:
            yield run, LogWriter(AppendOnlyStore(writable, run.arrays), run.details, run.contents)


def is_sealed(path: Path) -> bool:
    """Return whether the file's arrays have their virtual datasets."""
    with path.open("rb") as file, open_hdf(path, file) as hdf:
        return layout.OUTPUT in hdf


def seal_run(path: Path) -> None:
    """Store the run's summary and create the virtual datasets that other HDF5 tools read."""
    with reopen_run(path) as (run, writer):
        writer.seal(**run.time_mapping.compute_summary(run.rails, run.details.span_s))
