"""The rails in a power file's first rows, computed as a complete import would compute them."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.progress import ignore_progress
from powermemo_gui.core.streams import Rail
from powermemo_gui.importers.power.file import PowerFile
from powermemo_gui.importers.power.rail_selection import SelectedRail
from powermemo_gui.importers.power.table import read_power, write_samples
from powermemo_gui.importers.request import ImportRequest
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.signal import SegmentStatistics
from powermemo_gui.runfile.writer import RunWriter

_BIN_COUNT = 600


@dataclass(frozen=True, eq=False)
class RailHead:
    """A rail's power, or else its current, in the bins between `edges_s`. `unit` is W or A."""

    name: str
    unit: str
    row_count: int
    edges_s: Floats
    statistics: SegmentStatistics

    @property
    def mean(self) -> float:
        return float(self.statistics.integral.sum() / (self.statistics.measured_s.sum() or 1))


@dataclass(frozen=True, eq=False)
class PowerHead:
    """`mean_power_w` is by rail name, for the rails that have power."""

    rails: tuple[RailHead, ...]
    channel_names: tuple[str, ...]
    mean_power_w: dict[str, float]


def read_head(file: PowerFile, rails: Sequence[SelectedRail], request: ImportRequest) -> PowerHead:
    """Return `rails` over `file.head`, without reading the file. Raises InputError as `read_power` does."""
    heads = {}
    with (
        tempfile.TemporaryDirectory() as directory,
        read_power(file, rails, request, None, ignore_progress, head_only=True) as traces,
    ):
        streams = [trace.stream for trace in traces]
        stored_rails = [rail for trace in traces for rail in trace.rails]
        with RunWriter(Path(directory, "head.h5"), RunDetails(""), streams, stored_rails) as writer:
            write_samples(writer, traces, ignore_progress)
            for trace in traces:
                for rail in trace.rails:
                    heads[rail.name] = compute_rail_head(writer, rail, trace.row_count)
            mean_power_w = compute_mean_power(writer)
    channel_names = tuple(channel.name for stream in streams for channel in stream.channels)
    return PowerHead(tuple(heads[rail.name] for rail in rails), channel_names, mean_power_w)


def compute_rail_head(writer: RunWriter, rail: Rail, row_count: int) -> RailHead:
    """Return the binned samples of `rail` in `writer`, which were read from `row_count` rows."""
    signal = writer.signals[rail.name, "power" if rail.power else "current"]
    edges_s = np.linspace(0, signal.get_local_extent_s()[1], _BIN_COUNT + 1)
    return RailHead(
        rail.name, "W" if rail.power else "A", row_count, edges_s, signal.compute_statistics(edges_s)
    )


def compute_mean_power(writer: RunWriter) -> dict[str, float]:
    """Return the mean power in watts, over its measured time, of each rail in `writer` that has power."""
    mean_power_w = {}
    for (name, quantity), signal in writer.signals.items():
        if quantity == "power":
            energy_j, measured_s = signal.integrate(np.array(signal.get_local_extent_s()))
            if measured_s[0] > 0:
                mean_power_w[name] = float(energy_j[0] / measured_s[0])
    return mean_power_w
