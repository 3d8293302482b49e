"""Recording a run. Whatever a call was given is in the file when it returns."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from powermemo_gui.core.arrays import Array
from powermemo_gui.core.files import prepare_output
from powermemo_gui.core.locks import acquire_lock
from powermemo_gui.core.streams import Block, Rail, Stream, check_rails, combine_sources
from powermemo_gui.runfile import layout
from powermemo_gui.runfile.clipping import find_clipped_rows
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.log_writer import LogWriter, get_rows_by_path
from powermemo_gui.runfile.reduction import BIN_ROWS, SUMMARY
from powermemo_gui.runfile.signal import QUANTITIES, open_signals
from powermemo_gui.runfile.store import AppendOnlyStore
from powermemo_gui.runfile.summaries import FAN_OUT, LEVELS
from powermemo_gui.runfile.time_mapping import RunTimeMapping, map_to_run_time

logger = logging.getLogger(__name__)


# Adding a segment takes milliseconds, so a fast stream starts with large ones.
_SEGMENT_S = 4
_SEGMENT_ROWS = 4 << 20
# Readers scan whatever has no summary yet, and this many rows take them under a millisecond.
_SUMMARISE_FROM_ROWS = 1 << 19


class RunWriter(LogWriter):
    """A context manager. A file that is left without `finish` reads as interrupted, with all its data."""

    def __init__(
        self,
        path: Path,
        details: RunDetails,
        streams: Sequence[Stream] = (),
        rails: Sequence[Rail] = (),
        overwrite: bool = False,
    ) -> None:
        check_rails(rails)
        details = replace(details, source=combine_sources([stream.source for stream in streams]))
        self._streams = list(streams)
        self._rails = list(rails)
        self._next_sample = [0] * len(streams)
        self._summarised_rows = [0] * len(streams)
        with ExitStack() as stack:
            stack.enter_context(acquire_lock(layout.get_lock_name(path)))
            prepare_output(path, overwrite)
            if overwrite:
                path.unlink(missing_ok=True)
            super().__init__(AppendOnlyStore.create(path), details, {"streams": streams, "rails": rails})
            stack.callback(self._store.close)
            self._declare_arrays()
            self._store_contents()
            self.update_details()
            self._cleanup = stack.pop_all()
            logger.info("Created %s with %d streams and %d rails", path, len(streams), len(rails))

    def __enter__(self) -> RunWriter:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def append_samples(self, stream_name: str, block: Block) -> None:
        """Append `block` to a stream. Raises ValueError if it repeats a sample of a uniform stream."""
        stream_index = [stream.name for stream in self._streams].index(stream_name)
        if block.final_stream:
            self._streams[stream_index] = self._contents["streams"][stream_index] = block.final_stream
            self._store_contents()
        row = self._store.arrays[layout.make_channel_path(stream_index, 0)].row_count
        # First, so that no crash leaves a clipped sample that passes for a good one.
        batches = {
            layout.make_stream_path(stream_index, "clipped"): find_clipped_rows(
                self._streams[stream_index], block, row
            )
        }
        if block.time_s is None:
            missing = block.first_sample - self._next_sample[stream_index]
            if missing < 0:
                raise ValueError(f"stream {stream_name} repeats sample {block.first_sample}")
            if missing:
                logger.debug("Stream %s lost %d samples before row %d", stream_name, missing, row)
                batches[layout.make_stream_path(stream_index, "gaps")] = np.array(
                    [(row, missing)], layout.GAP
                )
            self._next_sample[stream_index] = block.first_sample + len(block.samples[0])
        self._store.append(batches | get_rows_by_path(stream_index, block))
        rows = self._store.arrays[layout.make_channel_path(stream_index, 0)].row_count
        if rows - self._summarised_rows[stream_index] >= _SUMMARISE_FROM_ROWS:
            self._summarised_rows[stream_index] = rows
            self._update_summaries(stream_name)

    def append_attenuation(self, attenuator: str, host_ns: int, attenuation_db: float) -> None:
        step = host_ns, attenuation_db, self._get_or_add_entry("attenuators", attenuator)
        self._store.append({layout.ATTENUATION: np.array([step], layout.ATTENUATION_STEP)})

    def map_to_run_time(self) -> RunTimeMapping:
        """Return the signals and logs so far in run time, by the stored clock maps."""
        return map_to_run_time(self.signals, self.read_spans(), self._maps)

    def finish(self, **changes: Any) -> None:
        """Apply `changes` to the details and seal the file. The cost does not grow with the run's length."""
        for stream in self._streams:
            self._update_summaries(stream.name)
        self.seal(
            **changes
            | self.map_to_run_time().compute_summary(self._rails, changes.get("span_s", self.details.span_s))
        )

    def _store_contents(self) -> None:
        self.signals = open_signals(lambda path, _: self._store.arrays[path], self._streams, self._rails)
        self._put_json(layout.CONTENTS, self._contents)

    def _declare_arrays(self) -> None:
        declare = self._store.declare_array
        declare(layout.OUTPUT, np.uint8)
        declare(layout.ATTENUATION, layout.ATTENUATION_STEP)
        segment_rows = {}
        for index, stream in enumerate(self._streams):
            rows = segment_rows[stream.name] = int(min(_SEGMENT_S * (stream.rate_hz or 0), _SEGMENT_ROWS))
            for channel_index, channel in enumerate(stream.channels):
                declare(layout.make_channel_path(index, channel_index), channel.dtype, rows)
            declare(layout.make_stream_path(index, "clipped"), layout.CLIPPED)
            if stream.rate_hz:
                declare(layout.make_stream_path(index, "gaps"), layout.GAP)
            else:
                declare(layout.make_stream_path(index, "time_s"), "<f8")
                declare(layout.make_stream_path(index, "hold_s"), "<f8")
        for index, rail in enumerate(self._rails):
            for quantity in QUANTITIES:
                for level in range(LEVELS if getattr(rail, quantity) else 0):
                    bins = 4 * segment_rows[rail.stream] // (BIN_ROWS * FAN_OUT**level)
                    declare(layout.make_summary_path(index, quantity, level), SUMMARY, bins)

    def _update_summaries(self, stream_name: str) -> None:
        signals = {
            (rail_index, quantity): self.signals[rail.name, quantity]
            for rail_index, rail in enumerate(self._rails)
            for quantity in QUANTITIES
            if rail.stream == stream_name and getattr(rail, quantity)
        }
        while self._store_bins(0, {key: signal.compute_pending_bins() for key, signal in signals.items()}):
            pass  # each round stores a bounded batch of bins
        for level in range(1, LEVELS):
            if not self._store_bins(
                level, {key: signal.summaries.compute_pending_bins(level) for key, signal in signals.items()}
            ):
                break

    def _store_bins(self, level: int, pending_bins: dict[tuple[int, str], Array]) -> bool:
        batches = {
            layout.make_summary_path(*key, level): bins.view(SUMMARY)[:, 0]
            for key, bins in pending_bins.items()
            if len(bins)
        }
        self._store.append(batches)
        return bool(batches)
