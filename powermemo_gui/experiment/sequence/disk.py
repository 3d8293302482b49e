"""Free disk space, which is the only limit on a run's duration."""

import math
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np

from powermemo_gui.core.streams import Stream

# Kept free, so that a run can always be finalized.
RESERVE_BYTES = 64 << 20
_RESERVATION_BYTES = 2 << 20
_SUMMARY_OVERHEAD = 1.04


def get_available_bytes(directory: Path) -> int:
    """Return the free space beyond `RESERVE_BYTES`, which may be negative."""
    return shutil.disk_usage(directory).free - RESERVE_BYTES


def reserve_space(directory: Path) -> IO[bytes]:
    """Return a temporary file that holds space for finalizing the run file. Closing it frees the space."""
    file = tempfile.TemporaryFile(dir=directory, buffering=0)  # noqa: SIM115
    file.write(os.urandom(_RESERVATION_BYTES))  # random, so that no file system compresses it
    return file


def estimate_capacity_s(directory: Path, streams: Sequence[Stream]) -> float:
    """Return for how long `streams` can be recorded into `directory`."""
    bytes_per_s = sum(
        sum(np.dtype(channel.dtype).itemsize for channel in stream.channels) / stream.period_s
        for stream in streams
    )
    if not bytes_per_s:
        return math.inf
    return max(get_available_bytes(directory), 0) / (bytes_per_s * _SUMMARY_OVERHEAD)
