"""What an import would make of a Perfetto trace."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from powermemo_gui.core.progress import Progress
from powermemo_gui.core.streams import Rail
from powermemo_gui.core.units import format_si
from powermemo_gui.importers.perfetto.container import is_perfetto_trace
from powermemo_gui.importers.perfetto.reader import PerfettoTrace, read_trace
from powermemo_gui.importers.power.head import RailHead, compute_rail_head
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.writer import RunWriter

# About 100 MB, which takes a second.
_MAX_BATCHES = 50


@dataclass(frozen=True, eq=False)
class TracePreview:
    """`heads` has the samples of each of `rails`."""

    summary: str
    rails: list[Rail]
    heads: list[RailHead]
    notes: list[str]


def preview_trace(path: Path, progress: Progress) -> TracePreview | None:
    """Return the start of the trace `path`, or None for another format. Raise `InputError` for damage."""
    if not is_perfetto_trace(path):
        return None
    with tempfile.TemporaryDirectory() as directory, read_trace(path, None, progress, _MAX_BATCHES) as trace:
        streams = [meter.stream for meter in trace.meters]
        rails = [rail for meter in trace.meters for rail in meter.rails]
        heads = []
        with RunWriter(Path(directory, "head.h5"), RunDetails(""), streams, rails) as writer:
            for meter in trace.meters:
                writer.append_samples(meter.stream.name, meter.block)
                heads += [
                    compute_rail_head(writer, rail, len(meter.block.samples[0])) for rail in meter.rails
                ]
        return TracePreview(_format_summary(trace, len(rails)), rails, heads, trace.notes + trace.meter_notes)


def _format_summary(trace: PerfettoTrace, rail_count: int) -> str:
    counts = {}
    start = "No ftrace events."
    if trace.activity:
        header = trace.activity.header
        first_ns, last_ns = header.get_logged_range_ns() or (0, 0)
        start = f"Length: {format_si((last_ns - first_ns) / 1e9, 's')}."
        counts = {
            "CPUs": header.boot.cpus,
            "Switches": trace.activity.switch_count,
            "Markers": trace.activity.marker_count,
        }
    counts["Rails"] = rail_count
    parts = [start, *(f"{label}: {count:,}." for label, count in counts.items())]
    return "  ".join(parts if trace.is_complete else ["From the start of the file only.", *parts])
