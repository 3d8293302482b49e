"""The power tracks of a trace that PowerMemo exported."""

import numpy as np
from pydantic import ValidationError

from powermemo_gui.core.arrays import Ints
from powermemo_gui.core.streams import Block, Channel, Formula, Rail, Tap
from powermemo_gui.importers.perfetto import schema
from powermemo_gui.importers.perfetto.clocks import TraceClocks
from powermemo_gui.importers.perfetto.exported import (
    CLIPPED,
    DESCRIPTION_PREFIX,
    NOT_MEASURED,
    POWER,
    TrackDescription,
)
from powermemo_gui.importers.perfetto.limits import check_cpus
from powermemo_gui.importers.perfetto.meters import ReadingStore, TraceMeter, build_stream, check_rail_count
from powermemo_gui.importers.perfetto.wire import DecodeError, Fields

_SLICE_BEGIN = 1
_NAN_BITS = np.array(np.nan).view(np.int64)


class PowerTrackCollector:
    """Call `add_packets` for each batch, then `build_meters`."""

    def __init__(self, clocks: TraceClocks) -> None:
        self._clocks = clocks
        self._readings = ReadingStore()
        self._tracks: dict[int, TrackDescription] = {}
        self._other_event_count = 0

    def add_packets(self, packets: Fields) -> None:
        self._add_descriptors(packets)
        events = packets.repeated["track_event"]
        self._other_event_count += len(events)
        if not self._tracks:
            return
        numbers = schema.TRACK_EVENT.decode(events).numbers
        for uuid, track in self._tracks.items():
            is_own = numbers["track_uuid"] == uuid
            self._other_event_count -= int(is_own.sum())
            value_bits = numbers["double_counter_value"]
            if track.content == NOT_MEASURED:  # a gap is a NaN reading, which holds until the next one
                is_own &= numbers["type"] == _SLICE_BEGIN
                value_bits = np.full(len(events), _NAN_BITS)
            if track.content in (POWER, NOT_MEASURED) and is_own.any():
                time_ns = self._clocks.convert_packet_times(packets, events.parent[is_own])
                self._readings.add_rows(track.rail, np.column_stack([time_ns, value_bits[is_own]]))

    def build_meters(self, notes: list[str]) -> list[TraceMeter]:
        """Return a meter for each rail. `notes` gets what was left out."""
        if self._other_event_count:
            notes.append(
                f"The trace's {self._other_event_count:,} track events were not imported. Code blocks come "
                "from atrace markers."
            )
        readings = {name: self._readings.get_rows(name) for name in self._readings.get_keys()}
        tracks = {
            track.rail: track
            for track in self._tracks.values()
            if track.content == POWER and len(readings.get(track.rail, ())) > 1
        }
        clipped = [
            track.rail for track in self._tracks.values() if track.content == CLIPPED and track.rail in tracks
        ]
        if clipped:
            notes.append(f"These rails clipped, so their energy is wrong: {', '.join(clipped)}.")
        return [_build_meter(track, readings[name], track.parent in tracks) for name, track in tracks.items()]

    def _add_descriptors(self, packets: Fields) -> None:
        fields = schema.TRACK_DESCRIPTOR.decode(packets.repeated["track_descriptor"])
        descriptions, description_index = fields.nested["description"].intern_strings()
        is_own = np.array([text.startswith(DESCRIPTION_PREFIX + "{") for text in descriptions], bool)
        for index in np.flatnonzero(is_own[description_index]):
            text = descriptions[description_index[index]].removeprefix(DESCRIPTION_PREFIX)
            try:
                track = TrackDescription.model_validate_json(text)
            except ValidationError as error:
                raise DecodeError(
                    f"a power track's description is invalid ({error.errors()[0]['msg']})"
                ) from None
            check_cpus(np.array(track.cpus or [0]))
            self._tracks[int(fields.numbers["uuid"][index])] = track
            check_rail_count(len(self._tracks) // 4)


def _build_meter(track: TrackDescription, rows: Ints, has_parent: bool) -> TraceMeter:
    """The last reading only marks the end of the one before it."""
    columns = {Channel("power", "W"): rows[:, 1].copy().view(np.float64)}
    stream, block = build_stream(track.rail, rows[:, 0], columns, None, track.source)
    assert block.time_s is not None and block.hold_s is not None
    block = Block([block.samples[0][:-1]], 0, block.time_s[:-1], block.hold_s[:-1])
    parent = track.parent if has_parent else None
    rail = Rail(track.rail, track.role, stream.name, Formula(Tap("power")), parent=parent, cpus=track.cpus)
    return TraceMeter(stream, block, [rail])
