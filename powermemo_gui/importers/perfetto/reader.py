"""Reads a Perfetto trace into activity records and meters, all on boot time."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.prefetch import prefetch_items
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.units import format_si
from powermemo_gui.importers.perfetto.activity import ActivityCollector, TraceActivity
from powermemo_gui.importers.perfetto.battery import BatteryCollector
from powermemo_gui.importers.perfetto.clocks import TraceClocks
from powermemo_gui.importers.perfetto.clusters import find_clusters
from powermemo_gui.importers.perfetto.container import PacketReader
from powermemo_gui.importers.perfetto.limits import check_duration
from powermemo_gui.importers.perfetto.meters import TraceMeter
from powermemo_gui.importers.perfetto.power_tracks import PowerTrackCollector
from powermemo_gui.importers.perfetto.rails import RailCollector
from powermemo_gui.importers.perfetto.session import SessionInfo
from powermemo_gui.importers.perfetto.topology import nest_rails
from powermemo_gui.importers.perfetto.wire import DecodeError, Fields
from powermemo_gui.runfile.writer import RunWriter


@dataclass(frozen=True, eq=False)
class PerfettoTrace:
    """`activity` is None if the trace has no ftrace events. `meter_notes` are about the `meters` alone."""

    activity: TraceActivity | None
    meters: list[TraceMeter]
    notes: list[str]
    meter_notes: list[str]
    is_complete: bool

    def write_batches(self, writer: RunWriter, progress: Progress) -> None:
        """Append the meters' samples, and the activity records that follow `activity.header`."""
        for meter in self.meters:
            writer.append_samples(meter.stream.name, meter.block)
        if self.activity:
            for batch in prefetch_items(self.activity.read_batches(progress)):
                writer.append_activity(batch)


@contextmanager
def read_trace(
    path: Path, spool_directory: Path | None, progress: Progress, max_batches: int | None = None
) -> Iterator[PerfettoTrace]:
    """Yield the contents of the trace `path`, with temporary files in `spool_directory`.

    With `max_batches`, read only that many batches of packets. Raise `InputError` if the trace is damaged,
    exceeds a limit, or has neither ftrace events nor power.
    """
    with ExitStack() as stack:
        try:
            with np.errstate(over="ignore"):  # interpreted kernels wrap as compiled ones do
                trace = _read_trace(path, spool_directory, stack, progress, max_batches)
        except DecodeError as error:
            raise InputError(
                f"{path.name} cannot be imported: {error}. If it is a copy, copy it again in binary mode; "
                "otherwise record a new or shorter trace."
            ) from None
        if not trace.activity and not trace.meters:
            raise InputError(
                f"{path.name} has no ftrace events and no usable power readings. Record it with the data "
                "source linux.ftrace and the event sched/sched_switch, and on a phone with android.power."
                + "".join(f" {note}" for note in trace.notes + trace.meter_notes)
            )
        yield trace


def _read_trace(
    path: Path, spool_directory: Path | None, stack: ExitStack, progress: Progress, max_batches: int | None
) -> PerfettoTrace:
    clocks = TraceClocks()
    session = SessionInfo(clocks)
    collector = ActivityCollector(clocks, session, spool_directory, stack)
    rails = RailCollector(clocks)
    batteries = BatteryCollector(clocks)
    power_tracks = PowerTrackCollector(clocks)
    reader = PacketReader(path, progress)
    has_other_machines = False
    batches = stack.enter_context(closing(reader.read_batches()))
    for packets in islice(batches, max_batches):
        if packets.numbers["machine_id"].any():
            has_other_machines = True
            packets = _select_host_packets(packets)
        clocks.add_snapshots(packets.repeated["clock_snapshot"])
        for consumer in (session, collector, rails, batteries, power_tracks):
            consumer.add_packets(packets)

    is_complete = next(batches, None) is None
    notes = []
    if reader.is_truncated:
        notes.append(
            "The trace ends in an incomplete packet, which was left out. If it is a copy, copy it again."
        )
    if has_other_machines:
        notes.append("The trace has packets from other machines, such as guests, which were left out.")
    activity = None
    if collector.continuity.last_ns >= 0:
        activity = TraceActivity(collector, reader.is_truncated, progress)
        notes += activity.notes

    meter_notes: list[str] = []
    signatures = collector.frequency_signatures.get_signatures(collector.cpu_count)
    find = partial(find_clusters, cpu_types=session.cpu_types, frequency_signatures=signatures)
    meters = rails.build_meters(find, meter_notes) + batteries.build_meters(meter_notes)
    # An exported run has its own topology, and its trace has no other power.
    meters = power_tracks.build_meters(notes) or nest_rails(meters, meter_notes)
    origins_ns = [meter.stream.origin_ns for meter in meters]
    if activity:
        origins_ns += activity.header.get_logged_range_ns() or ()
    check_duration(min(origins_ns, default=0), max(origins_ns, default=0))
    if activity and meters:
        meter_notes += _describe_unmetered_activity(activity, meters)
    return PerfettoTrace(activity, meters, notes, meter_notes, is_complete)


def _describe_unmetered_activity(activity: TraceActivity, meters: list[TraceMeter]) -> list[str]:
    """Return a note if tables, which cover the time with power readings, leave out over 1% of the log."""
    first_ns, last_ns = activity.header.get_logged_range_ns() or (0, 0)
    before_s = max(min(meter.stream.origin_ns for meter in meters) - first_ns, 0) / 1e9
    after_s = max(last_ns - max(meter.get_end_ns() for meter in meters), 0) / 1e9
    if before_s + after_s <= (last_ns - first_ns) / 1e9 / 100:
        return []
    return [
        f"Tables cover the time with power readings. The trace has {format_si(before_s, 's', 3)} of activity "
        f"before that and {format_si(after_s, 's', 3)} after it."
    ]


def _select_host_packets(packets: Fields) -> Fields:
    is_host = packets.numbers["machine_id"] == 0
    repeated = {
        field: messages.select_ranges(is_host[messages.parent])
        for field, messages in packets.repeated.items()
    }
    return packets._replace(repeated=repeated)
