"""Writing a run's details and its target's records. Recovery does that too, without a meter."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any

import numpy as np

from powermemo_gui.core.arrays import Array
from powermemo_gui.core.clocks import PROBE, ClockMap, Probe
from powermemo_gui.core.records import Activity, Boot
from powermemo_gui.core.streams import Block
from powermemo_gui.devices.clock_probes import fit_clocks
from powermemo_gui.devices.protocols import LogSegment, TargetUpdate
from powermemo_gui.runfile import layout
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.store import AppendOnlyStore

logger = logging.getLogger(__name__)


def get_rows_by_path(stream_index: int, block: Block) -> dict[str, Array]:
    """Return a block's arrays by path, in write order. A uniform stream has no time arrays."""
    times = {"time_s": block.time_s, "hold_s": block.hold_s}
    return {
        layout.make_stream_path(stream_index, part): rows for part, rows in times.items() if rows is not None
    } | {
        layout.make_channel_path(stream_index, index): samples for index, samples in enumerate(block.samples)
    }


class LogWriter:
    """Appends to `store`, given its current `contents` document. A boot already listed is written again."""

    def __init__(
        self, store: AppendOnlyStore, details: RunDetails, contents: Mapping[str, Sequence[Any]]
    ) -> None:
        self.details = details
        self._store = store
        self._contents = {key: list(contents.get(key, ())) for key in layout.LISTS}
        self._boots: dict[Boot, int] = {}
        self._maps: Sequence[ClockMap] = ()

    def update_details(self, **changes: Any) -> None:
        """Change fields of the run's details."""
        self.details = replace(self.details, **changes)
        self._put_json(layout.DETAILS, self.details)
        self._store.commit()

    def put_document(self, name: str, text: str) -> None:
        """Store a text, such as the run script. It is written with the next rows, details or commit."""
        self._store.put_document(f"{layout.DOCUMENTS}/{name}", text)

    def commit(self) -> None:
        """Write the pending documents."""
        self._store.commit()

    def put_clock_maps(self, maps: Sequence[ClockMap]) -> None:
        self._maps = maps
        self._put_json(layout.CLOCK_MAPS, maps)

    def fit_clocks(self) -> None:
        """Store the maps that the probes so far give."""
        probes = {
            clock: self._read_rows(layout.make_probes_path(index), PROBE)
            for index, clock in enumerate(self._contents["probed_clocks"])
        }
        self.put_clock_maps(fit_clocks(probes, self.read_spans()))

    def read_spans(self) -> dict[str, Array]:
        """Return each boot's spans, by clock name."""
        return {
            boot.clock: self._read_rows(
                layout.make_activity_path(boot_index, "spans"), layout.ACTIVITY["spans"]
            )
            for boot_index, boot in enumerate(self._contents["boots"])
        }

    def append_update(self, update: TargetUpdate) -> None:
        """Append the probes, activity, output and raw log of a target update."""
        for clock, probes in groupby(update.probes, lambda pair: pair[0]):
            self.append_probes(clock, [probe for _, probe in probes])
        for activity in update.activity:
            self.append_activity(activity)
        self._append_rows(layout.OUTPUT, np.frombuffer(update.output, np.uint8))
        for chunk in update.log:
            self._append_log(chunk)

    def append_activity(self, activity: Activity) -> None:
        """Append a batch of records, registering its boot if it is new."""
        if activity.boot not in self._boots:
            self._boots[activity.boot] = self._add_entry("boots", activity.boot)
            for part, dtype in layout.ACTIVITY.items():
                self._store.declare_array(layout.make_activity_path(self._boots[activity.boot], part), dtype)
        boot_index = self._boots[activity.boot]
        names = "".join(name.replace("\0", "\ufffd") + "\0" for name in activity.names)
        parts = vars(activity) | {"names": np.frombuffer(names.encode(errors="replace"), np.uint8)}
        self._store.append(
            {layout.make_activity_path(boot_index, part): parts[part] for part in layout.ACTIVITY}
        )

    def append_probes(self, clock: str, probes: Sequence[Probe]) -> None:
        self._append_rows(
            layout.make_probes_path(self._get_or_add_entry("probed_clocks", clock)),
            np.array(probes, PROBE),
            4096,
        )

    def complete_samples(self, stream_index: int, all_samples: Block) -> None:
        """Append the missing rows of the timestamped stream `stream_index`, given all of them in
        `all_samples`.
        """
        for path, rows in get_rows_by_path(stream_index, all_samples).items():
            self._append_rows(path, rows[self._count_rows(path) :])

    def seal(self, **changes: Any) -> None:
        """Store the final details, and give every array a virtual dataset over its segments."""
        self._append_rows(layout.OUTPUT, np.empty(0, np.uint8))
        self.details = replace(self.details, **changes)
        self._put_json(layout.DETAILS, self.details)
        self._store.seal()
        logger.info("Sealed run %r with status %s", self.details.name, self.details.status)

    def _append_log(self, chunk: LogSegment) -> None:
        """Store only a chunk that continues the stored log, so that the log can always be decoded again."""
        path = layout.make_log_path(self._get_or_add_entry("logged_clocks", chunk.clock))
        if chunk.offset == self._count_rows(path):
            self._append_rows(path, np.frombuffer(chunk.data, np.uint8))
        else:
            logger.debug(
                "Skipped a chunk at byte %d of %s, which has %d bytes",
                chunk.offset,
                path,
                self._count_rows(path),
            )

    def _append_rows(self, path: str, rows: Array, segment_rows: int = 0) -> None:
        if path not in self._store.arrays:
            self._store.declare_array(path, rows.dtype, segment_rows)
        if len(rows):
            self._store.append({path: rows})

    def _count_rows(self, path: str) -> int:
        return self._store.arrays[path].row_count if path in self._store.arrays else 0

    def _read_rows(self, path: str, dtype: np.dtype[Any]) -> Array:
        return self._store.arrays[path].read() if path in self._store.arrays else np.empty(0, dtype)

    def _get_or_add_entry(self, list_name: str, entry: object) -> int:
        entries = self._contents[list_name]
        return entries.index(entry) if entry in entries else self._add_entry(list_name, entry)

    def _add_entry(self, list_name: str, entry: object) -> int:
        self._contents[list_name].append(entry)
        self._put_json(layout.CONTENTS, self._contents)
        return len(self._contents[list_name]) - 1

    def _put_json(self, path: str, value: object) -> None:
        self._store.put_document(path, json.dumps(value, default=asdict, ensure_ascii=False))
