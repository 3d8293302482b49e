"""Follows each CPU from bundle to bundle: who runs before a compact switch, and where data is missing."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.jit import LazyJitFunction
from powermemo_gui.core.records import EVERY_CPU, MAX_CPUS, NEVER_NS
from powermemo_gui.importers.ftrace.losses import Span, compute_lost_spans
from powermemo_gui.importers.ftrace.reader import MAX_STEP_BACK_NS
from powermemo_gui.importers.ftrace.syntax import UNKNOWN
from powermemo_gui.importers.perfetto.events import EventBatch, Switches, concatenate_columns, select_rows
from powermemo_gui.importers.perfetto.limits import MAX_TID
from powermemo_gui.importers.perfetto.wire import DecodeError, Fields

MAX_LOST_SPANS = 2_000_000


class _Records(NamedTuple):
    """Runs of one CPU's bundles with no loss between them. `position` is the first one's packet index."""

    position: Ints
    cpu: Ints
    start_ns: Ints
    end_ns: Ints


class CpuContinuity:
    """`first_switch_ns` has an entry for each possible CPU. Times are on the ftrace clock."""

    def __init__(self) -> None:
        self.first_switch_ns = np.full(MAX_CPUS, NEVER_NS)
        self.first_ns = int(NEVER_NS)
        self.last_ns = -1
        self.has_overwritten_bundles = False
        self._running_tid = np.full(MAX_CPUS, UNKNOWN, np.int32)
        self._last_switch_ns = np.zeros(MAX_CPUS, np.int64)
        self._has_bundle = np.zeros(MAX_CPUS, bool)
        # Of each CPU's events before its first switch: the earliest time, and the range of thread ids.
        self._early_ns = np.full(MAX_CPUS, NEVER_NS)
        self._early_min_tid = np.full(MAX_CPUS, MAX_TID)
        self._early_max_tid = np.full(MAX_CPUS, -1)
        self._unknown_first_cpus: list[int] = []
        self._first_position_of_sequence: dict[int, int] = {}
        self._packet_count = 0
        self._losses: list[tuple[int, int]] = []
        no_rows = np.empty(0, np.int64)
        self._switch_records = [_Records(no_rows, no_rows, no_rows, no_rows)]
        self._event_records = list(self._switch_records)

    def add_batch(
        self, packets: Fields, bundles: Fields, events: EventBatch, switches: Switches, switch_bundle: Ints
    ) -> None:
        """Record the batch's losses, and fill in `switches.prev_tid`, with 0 where it is unknown.

        Raise `DecodeError` if a CPU's time goes back.
        """
        cpu = events.bundle_cpu
        position = self._packet_count + packets.repeated["ftrace_events"].parent
        follows_loss = bundles.numbers["lost_events"] != 0
        follows_loss[bundles.repeated["error"].parent] = True
        # The page that failed to parse may also be the bundle's last.
        after_error = np.unique(bundles.repeated["error"].parent)
        dropped = self._find_dropped_packets(packets, position)
        losses = [
            *zip(position[follows_loss].tolist(), cpu[follows_loss].tolist(), strict=True),
            *zip((position[after_error] + 1).tolist(), cpu[after_error].tolist(), strict=True),
            *((packet, EVERY_CPU) for packet in dropped),
        ]
        losses.sort()
        self._losses += losses
        self._packet_count += len(packets.numbers["timestamp"])
        loss_position, loss_cpu = np.array(losses, np.int64).reshape(-1, 2).T.copy()

        _, first_bundle = np.unique(cpu, return_index=True)
        first_bundle = first_bundle[~self._has_bundle[cpu[first_bundle]]]
        self.has_overwritten_bundles |= bool(
            bundles.numbers["previous_bundle_end_timestamp"][first_bundle].any()
        )
        self._has_bundle[cpu] = True

        switch_bounds = np.searchsorted(switch_bundle, np.arange(len(cpu) + 1))
        event_bounds = np.searchsorted(events.bundle, np.arange(len(cpu) + 1))
        first_switch_ns, last_switch_ns = _compute_extents(switches.time_ns, switch_bounds)
        first_event_ns, last_event_ns = _compute_extents(events.time_ns, event_bounds)
        end_ns = np.maximum(last_switch_ns, last_event_ns)
        self.first_ns = int(np.minimum(first_switch_ns, first_event_ns).min(initial=self.first_ns))
        self.last_ns = int(end_ns.max(initial=self.last_ns))
        self._switch_records.append(
            _merge_bundles(_Records(position, cpu, first_switch_ns, end_ns), loss_position)
        )
        self._event_records.append(
            _merge_bundles(_Records(position, cpu, first_event_ns, end_ns), loss_position)
        )

        self._infer_first_threads(events, first_event_ns, first_switch_ns, switches, switch_bounds)
        failed_index = _link_switches.select_implementation(len(switch_bundle))(
            switch_bounds,
            cpu,
            np.searchsorted(loss_position, position, side="right"),
            loss_cpu,
            switches.time_ns,
            switches.prev_tid,
            switches.next_tid,
            self._running_tid,
            self._last_switch_ns,
        )
        if failed_index >= 0:
            failed_cpu = switches.cpu[failed_index]
            raise DecodeError(
                f"time on CPU {failed_cpu} jumps back from {self._last_switch_ns[failed_cpu] / 1e9:.6f} s to "
                f"{switches.time_ns[failed_index] / 1e9:.6f} s, as in two traces joined into one file"
            )

    def get_events_without_switches(self) -> tuple[Ints, Ints, Ints]:
        """Return time, CPU and thread id of two events that stand for each CPU with events but no switch."""
        cpu = np.flatnonzero((self.first_switch_ns == NEVER_NS) & (self._early_ns != NEVER_NS))
        tid = np.r_[self._early_min_tid[cpu], self._early_max_tid[cpu]]
        return np.tile(self._early_ns[cpu], 2), np.tile(cpu, 2), tid

    def find_lost_spans(self, cpu_count: int, lacks_start: bool, lacks_end: bool) -> list[Span]:
        """Return where data is missing. A CPU is known again from its first switch after a loss."""
        losses = list(self._losses)
        if lacks_start or self.has_overwritten_bundles:
            losses.append((0, EVERY_CPU))
        if lacks_end:
            losses.append((self._packet_count, EVERY_CPU))
        return self._compute_spans(losses, cpu_count)

    def find_unknown_first_slices(self, cpu_count: int) -> list[Span]:
        """Return the time before each first switch whose outgoing thread the trace does not show."""
        return self._compute_spans([(0, cpu) for cpu in self._unknown_first_cpus], cpu_count)

    def _compute_spans(self, losses: list[tuple[int, int]], cpu_count: int) -> list[Span]:
        if sum(cpu_count if cpu == EVERY_CPU else 1 for _, cpu in losses) > MAX_LOST_SPANS:
            raise DecodeError(f"it reports lost data over {MAX_LOST_SPANS:,} times, counting each CPU")
        has_switches = (self.first_switch_ns != NEVER_NS).any()
        records = concatenate_columns(self._switch_records if has_switches else self._event_records)
        indexes = np.searchsorted(records.position, [position for position, _ in losses]).tolist()
        index_ranges = defaultdict(list)
        for index, (_, lost_cpu) in zip(indexes, losses, strict=True):
            for cpu in range(cpu_count) if lost_cpu == EVERY_CPU else [lost_cpu]:
                index_ranges[cpu].append((index, index))
        logged_ns = self.first_ns, self.last_ns
        return compute_lost_spans(index_ranges, records.cpu, records.start_ns, records.end_ns, logged_ns)

    def _find_dropped_packets(self, packets: Fields, bundle_position: Ints) -> list[int]:
        """Return the positions before which a sequence of bundles lost packets, of any CPU.

        The flag is also set on the first packet of every sequence, where it means nothing.
        """
        sequence = packets.numbers["trusted_packet_sequence_id"]
        sequences, first = np.unique(sequence[bundle_position - self._packet_count], return_index=True)
        for sequence_id, position in zip(sequences.tolist(), bundle_position[first].tolist(), strict=True):
            self._first_position_of_sequence.setdefault(sequence_id, position)
        flagged = np.flatnonzero(packets.numbers["previous_packet_dropped"])
        candidates = zip((flagged + self._packet_count).tolist(), sequence[flagged].tolist(), strict=True)
        return [
            position
            for position, sequence_id in candidates
            if position > self._first_position_of_sequence.get(sequence_id, position)
        ]

    def _infer_first_threads(
        self,
        events: EventBatch,
        first_event_ns: Ints,
        first_switch_ns: Ints,
        switches: Switches,
        bounds: Ints,
    ) -> None:
        """Take the thread that ran before a CPU's first switch from the events that it emitted there."""
        cpu = events.bundle_cpu
        had_no_switch = self.first_switch_ns == NEVER_NS
        np.minimum.at(self.first_switch_ns, cpu, first_switch_ns)
        if (first_event_ns < self.first_switch_ns[cpu]).any():
            event_cpu = cpu[events.bundle]
            early = np.flatnonzero(events.time_ns < self.first_switch_ns[event_cpu])
            np.minimum.at(self._early_ns, event_cpu[early], events.time_ns[early])
            np.minimum.at(self._early_min_tid, event_cpu[early], events.tid[early])
            np.maximum.at(self._early_max_tid, event_cpu[early], events.tid[early])
        candidates = np.flatnonzero(had_no_switch[cpu] & (first_switch_ns != NEVER_NS))
        new_cpus, first = np.unique(cpu[candidates], return_index=True)
        is_known = self._early_min_tid[new_cpus] == self._early_max_tid[new_cpus]
        self._running_tid[new_cpus[is_known]] = self._early_min_tid[new_cpus[is_known]]
        is_compact = switches.prev_tid[bounds[candidates[first]]] == UNKNOWN
        self._unknown_first_cpus += new_cpus[is_compact & ~is_known].tolist()


def _compute_extents(time_ns: Ints, bounds: Ints) -> tuple[Ints, Ints]:
    """Return the least and greatest time between consecutive `bounds`, or `NEVER_NS` and -1 for none."""
    is_filled = np.diff(bounds) > 0
    first_ns = np.full(len(is_filled), NEVER_NS)
    last_ns = np.full(len(is_filled), -1)
    first_ns[is_filled] = np.minimum.reduceat(time_ns, bounds[:-1][is_filled])
    last_ns[is_filled] = np.maximum.reduceat(time_ns, bounds[:-1][is_filled])
    return first_ns, last_ns


def _merge_bundles(bundles: _Records, loss_position: Ints) -> _Records:
    """Join the bundles of a CPU that no loss separates, so that few records remain."""
    bundles = select_rows(bundles, bundles.start_ns != NEVER_NS)
    key = np.searchsorted(loss_position, bundles.position, side="right") * MAX_CPUS + bundles.cpu
    _, first, group = np.unique(key, return_index=True, return_inverse=True)
    merged = select_rows(bundles, first)
    np.maximum.at(merged.end_ns, group, bundles.end_ns)
    return select_rows(merged, np.argsort(merged.position))


@LazyJitFunction
def _link_switches(
    bounds: Ints,
    bundle_cpu: Ints,
    loss_count: Ints,
    loss_cpu: Ints,
    time_ns: Ints,
    prev_tid: Array,
    next_tid: Ints,
    running_tid: Array,
    last_switch_ns: Array,
) -> int:
    """Carry each CPU's thread into `prev_tid`. Return the index of a switch that is out of order, or -1.

    `loss_count[b]` of the losses precede bundle b, whose switches lie between `bounds[b]` and the next.
    """
    loss = 0
    for bundle in range(len(bundle_cpu) + 1):
        is_past_end = bundle == len(bundle_cpu)
        while loss < (len(loss_cpu) if is_past_end else loss_count[bundle]):
            if loss_cpu[loss] == EVERY_CPU:
                running_tid[:] = UNKNOWN
            else:
                running_tid[loss_cpu[loss]] = UNKNOWN
            loss += 1
        if is_past_end:
            break
        cpu = bundle_cpu[bundle]
        for index in range(bounds[bundle], bounds[bundle + 1]):
            if time_ns[index] < last_switch_ns[cpu] - MAX_STEP_BACK_NS:
                return index
            last_switch_ns[cpu] = time_ns[index]
            if prev_tid[index] == UNKNOWN:
                prev_tid[index] = max(running_tid[cpu], 0)
            running_tid[cpu] = next_tid[index]
    return -1
