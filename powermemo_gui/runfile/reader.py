"""Reading a run, finished or not."""

from __future__ import annotations

import logging
import weakref
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from powermemo_gui.core.arrays import Array, Floats
from powermemo_gui.core.clocks import PROBE, ClockMap
from powermemo_gui.core.records import Activity, Boot
from powermemo_gui.core.streams import Formula, Rail, Stream, Tap, check_rails
from powermemo_gui.devices.clock_probes import fit_clocks
from powermemo_gui.runfile import layout
from powermemo_gui.runfile.index import (
    check_links,
    find_arrays,
    open_hdf,
    parse_details,
    read_json,
    read_text,
)
from powermemo_gui.runfile.signal import Signal, open_signals
from powermemo_gui.runfile.stored import StoredArray
from powermemo_gui.runfile.time_mapping import map_to_run_time
from powermemo_gui.runfile.validation import check_activity, make_damage_error

logger = logging.getLogger(__name__)


class RunFile:
    """A snapshot of the file as it was when opened. Any thread may use it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("rb")
        self.close = weakref.finalize(self, self._file.close)
        try:
            self._load_index(path)
        except BaseException:
            self.close()  # Windows cannot delete or replace a file that is open
            raise

    def _load_index(self, path: Path) -> None:
        logger.debug("Opening run file %s", path)
        with open_hdf(path, self._file) as hdf:
            check_links(hdf)
            self.details = parse_details(hdf, path)
            self.documents = {
                name: read_text(hdf[layout.DOCUMENTS], name) for name in hdf.get(layout.DOCUMENTS, ())
            }
            self.arrays = find_arrays(hdf[layout.SEGMENTS], self._file) if layout.SEGMENTS in hdf else {}
            contents = read_json(hdf, layout.CONTENTS)
            self.streams = [Stream.from_json(fields) for fields in contents["streams"]]
            self.rails = [Rail.from_json(fields) for fields in contents["rails"]]
            check_rails(self.rails)
            boots = [Boot(**fields) for fields in contents["boots"]]
            self.contents = contents | {"boots": boots}
            # Recovery appends a boot again, so the last entry for a clock takes precedence.
            last_index_by_clock = {boot.clock: index for index, boot in enumerate(boots)}
            self._boots = {index: boots[index] for index in last_index_by_clock.values()}
            self.boots = list(self._boots.values())
            self.spans = {
                boot.clock: self._read_activity_part(boot_index, "spans")
                for boot_index, boot in self._boots.items()
            }
            if layout.CLOCK_MAPS in hdf:
                self.clock_maps = [ClockMap(**fields) for fields in read_json(hdf, layout.CLOCK_MAPS)]
            else:  # the run ended before its maps were fitted
                self.clock_maps = self.fit_clock_maps()
            self.local_signals = open_signals(self._get_array, self.streams, self.rails)
            self.time_mapping = map_to_run_time(self.local_signals, self.spans, self.clock_maps)
            self.clock_graph = self.time_mapping.clock_graph
            self.extent_s = self.time_mapping.extent_s
            # The run ended before its span was stored.
            if self.details.after_pattern and self.details.phases and not self.details.span_s:
                start_s = self.time_mapping.to_run_time_s(*self.details.phases[0][1:]) or 0
                if 0 < start_s < self.extent_s[1]:
                    self.details = replace(self.details, span_s=(start_s, self.extent_s[1]))

    def fit_clock_maps(self) -> list[ClockMap]:
        """Return clock maps fitted to the stored probes."""
        return fit_clocks(
            {clock: self.read_probes(clock) for clock in self.contents["probed_clocks"]}, self.spans
        )

    def open_channel_signal(self, stream: Stream, name: str) -> Signal:
        """Return a channel that no rail uses as a signal, on its own clock and without summaries."""
        unlisted = [*self.rails, Rail("", "other", stream.name, Formula(Tap(name)))]
        return open_signals(self._get_array, self.streams, unlisted)["", "power"]

    def read_boot_activity(self, boot: Boot) -> Activity:
        """Return all records of `boot`. Raises InputError if they are damaged."""
        return self._read_activity(self._get_boot_index(boot), "")

    def get_signal(self, rail: str, quantity: str = "power") -> Signal | None:
        """Return a rail's `power` in watts or `current` in amperes, or None if it was not measured."""
        return self.time_mapping.signals.get((rail, quantity))

    def read_channel(self, stream: Stream, name: str) -> Floats:
        """Return all finite samples of one channel, scaled to its unit."""
        index = stream.index(name)
        spec = stream.channels[index]
        raw = self._get_array(layout.make_channel_path(self.streams.index(stream), index), spec.dtype).read()
        return np.polynomial.polynomial.polyval(raw[np.isfinite(raw)].astype(float), spec.scale)

    def read_activity(self, leave_out: str = "") -> list[Activity]:
        """Return the records of each boot whose clock maps to run time, without the array `leave_out`."""
        return [
            self._read_activity(boot_index, leave_out)
            for boot_index, boot in self._boots.items()
            if self.clock_graph.is_connected(boot.clock)
        ]

    def get_activity_array(self, boot: Boot, part: str) -> StoredArray:
        """Return the activity array `part` of `boot`, without reading it."""
        return self._get_array(
            layout.make_activity_path(self._get_boot_index(boot), part), layout.ACTIVITY[part]
        )

    def read_links(self) -> Array:
        """Return the Wi-Fi link reports of all boots, each on its own clock."""
        return np.concatenate(
            [
                np.empty(0, layout.ACTIVITY["links"]),
                *(self._read_activity_part(boot_index, "links") for boot_index in self._boots),
            ]
        )

    def read_probes(self, clock: str) -> Array:
        return self._read_clock_array("probed_clocks", clock, layout.make_probes_path, PROBE)

    def read_log(self, clock: str) -> bytes:
        """Return the target's raw log, as far as it was fetched."""
        return self._read_clock_array("logged_clocks", clock, layout.make_log_path, np.uint8).tobytes()

    def read_output_bytes(self) -> bytes:
        return self._get_array(layout.OUTPUT, np.uint8).read().tobytes()

    def read_output(self) -> str:
        return self.read_output_bytes().decode(errors="replace")

    def read_attenuation(self) -> Array:
        return self._get_array(layout.ATTENUATION, layout.ATTENUATION_STEP).read()

    def _get_array(self, path: str, dtype: DTypeLike) -> StoredArray:
        """An array that never got a row is not in the file."""
        array = self.arrays.get(path) or StoredArray(self._file, np.dtype(dtype))
        if array.dtype != dtype:
            raise make_damage_error(self.path, f"{path} has type {array.dtype}, not {np.dtype(dtype)}")
        return array

    def _read_clock_array(
        self, list_name: str, clock: str, path: Callable[[int], str], dtype: DTypeLike
    ) -> Array:
        clocks = self.contents[list_name]
        return self._get_array(path(clocks.index(clock)) if clock in clocks else "", dtype).read()

    def _get_boot_index(self, boot: Boot) -> int:
        return next(boot_index for boot_index, candidate in self._boots.items() if candidate == boot)

    def _read_activity_part(self, boot_index: int, part: str) -> Array:
        return self._get_array(layout.make_activity_path(boot_index, part), layout.ACTIVITY[part]).read()

    def _read_activity(self, boot_index: int, leave_out: str) -> Activity:
        parts = {
            part: self._read_activity_part(boot_index, part) for part in layout.ACTIVITY if part != leave_out
        }
        names = tuple(parts.pop("names").tobytes().decode(errors="replace").split("\0")[:-1])
        activity = Activity(self._boots[boot_index], names, **parts)
        check_activity(self.path, activity)
        return activity
