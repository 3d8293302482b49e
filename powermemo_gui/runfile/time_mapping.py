"""Putting a run's signals and logs on run time, which is zero at the first power sample or else event."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from powermemo_gui.core.arrays import Array
from powermemo_gui.core.clocks import ClockGraph, ClockMap
from powermemo_gui.core.records import SpanKind
from powermemo_gui.core.spans import compute_overlap_s
from powermemo_gui.core.streams import Rail
from powermemo_gui.runfile.signal import Signal

Signals = Mapping[tuple[str, str], Signal]
# With less of its time measured, a run's energy is not comparable with another's.
LOW_COVERAGE = 0.99


@dataclass(frozen=True, eq=False)
class RunTimeMapping:
    """`get_extent_s` is the run time that the power signals cover; with none, that the logs do."""

    clock_graph: ClockGraph
    signals: Signals
    extent_s: tuple[float, float]

    def to_run_time_s(self, clock: str, time_ns: int) -> float | None:
        """Return `time_ns` of `clock` in run time, or None if no map connects that clock."""
        if not self.clock_graph.is_connected(clock):
            return None
        return float(self.clock_graph.get_transform(clock).timestamps_to_run_time(np.array([time_ns]))[0])

    def compute_summary(self, rails: Sequence[Rail], span_s: tuple[float, float] | None) -> dict[str, Any]:
        """Return the details that a list of runs shows, computed over `span_s` or the complete run."""
        cuts_s = np.array(span_s or self.extent_s)
        powers = {rail: signal for rail in rails if (signal := self.signals.get((rail.name, "power")))}
        totals = {
            rail.name: signal.integrate(cuts_s) for rail, signal in powers.items() if rail.parent is None
        }
        measured = [float(energy_j[0]) for energy_j, measured_s in totals.values() if measured_s[0] > 0]
        clipped = (
            rail.name
            for rail, signal in powers.items()
            if compute_overlap_s(signal.find_clipped_s(), cuts_s)[0]
        )
        min_measured_s = LOW_COVERAGE * (cuts_s[1] - cuts_s[0])
        return {
            "duration_s": float(cuts_s[1] - cuts_s[0]),
            "energy_j": sum(measured) if measured else None,
            "clipped": tuple(clipped),
            "gapped": tuple(
                name for name, (_, measured_s) in totals.items() if measured_s[0] < min_measured_s
            ),
        }


def map_to_run_time(signals: Signals, spans: Mapping[str, Array], maps: Sequence[ClockMap]) -> RunTimeMapping:
    """Map `signals`, and each log's `spans` by clock, to run time. A signal on an unconnected clock is
    omitted.
    """
    logged = {clock: rows[rows["kind"] == SpanKind.LOGGED] for clock, rows in spans.items()}
    logged = {clock: rows for clock, rows in logged.items() if len(rows)}
    start_times = [
        (signal.samples.stream.clock, signal.samples.origin_ns + round(signal.get_local_extent_s()[0] * 1e9))
        for signal in signals.values()
        if signal.samples.row_count
    ] or [(clock, int(log_spans["start_ns"].min())) for clock, log_spans in logged.items()]
    clock, zero_ns = start_times[0] if start_times else ("", 0)
    provisional_graph = ClockGraph(clock, zero_ns, maps)
    starts_s = [
        provisional_graph.get_transform(name).timestamps_to_run_time(np.array([ns]))[0]
        for name, ns in start_times
        if provisional_graph.is_connected(name)
    ]
    clock_graph = ClockGraph(clock, zero_ns + round(min(starts_s, default=0) * 1e9), maps)
    mapped_signals = {
        key: signal.with_transform(
            clock_graph.get_transform(signal.samples.stream.clock, signal.samples.origin_ns)
        )
        for key, signal in signals.items()
        if clock_graph.is_connected(signal.samples.stream.clock)
    }
    ends_s = [
        signal.get_extent_s()[1]
        for (rail, quantity), signal in mapped_signals.items()
        if signal.samples.row_count and (quantity == "power" or (rail, "power") not in mapped_signals)
    ] or [
        clock_graph.get_transform(clock).timestamps_to_run_time(log_spans["end_ns"].max(keepdims=True))[0]
        for clock, log_spans in logged.items()
        if clock_graph.is_connected(clock)
    ]
    return RunTimeMapping(clock_graph, mapped_signals, (0.0, float(max(ends_s, default=0.0))))
