"""Joining a power trace, a kernel log, a blocks table and a log of counters into one run file."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from powermemo_gui.analysis.alignment.choices import SAME_CLOCK, format_seconds, select_maps
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.files import atomic_write
from powermemo_gui.core.locks import acquire_lock
from powermemo_gui.core.progress import Progress, ignore_progress
from powermemo_gui.core.records import EVERY_CPU, SPAN, Activity, Boot, SpanKind
from powermemo_gui.importers.blocks_table import read_blocks
from powermemo_gui.importers.ftrace import reader as ftrace
from powermemo_gui.importers.perf.stat import read_perf_stat
from powermemo_gui.importers.perfetto.container import is_perfetto_trace
from powermemo_gui.importers.perfetto.reader import PerfettoTrace, read_trace
from powermemo_gui.importers.power.head import compute_mean_power, read_head
from powermemo_gui.importers.power.opening import open_power_file
from powermemo_gui.importers.power.rail_selection import SelectedRail, select_rails
from powermemo_gui.importers.power.rail_topology import check_parent_power, check_topology, describe_defaults
from powermemo_gui.importers.power.table import PowerTrace, read_power, write_samples
from powermemo_gui.importers.request import ImportRequest, list_values
from powermemo_gui.importers.stacks.activity_stacks import add_stacks
from powermemo_gui.runfile import layout
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.reader import RunFile
from powermemo_gui.runfile.writer import RunWriter

logger = logging.getLogger(__name__)


# No real suspend is this short: it indicates a trace clock that stops while the system is suspended.
_STOPPED_CLOCK_NS = 100_000_000


def import_run(
    request: ImportRequest, path: Path, overwrite: bool = False, progress: Progress = ignore_progress
) -> None:
    """Import the files of `request` into the run file `path`, which is written atomically.

    Raises InputError if an input is invalid or ambiguous, or `path` exists and `overwrite` is false.
    """
    offset_ns = request.offset_ns
    input_paths = list(filter(None, (request.power, request.activity, request.blocks, request.counters)))
    logger.info("Importing %s into %s", ", ".join(map(str, input_paths)), path)
    if path.exists() and any(source.exists() and source.samefile(path) for source in input_paths):
        raise InputError(f"{path} is one of the files to import. Choose another name for the run file.")
    with (
        acquire_lock(layout.get_lock_name(path)),
        atomic_write(path, overwrite) as temporary_path,
        ExitStack() as stack,
    ):
        selected: list[SelectedRail] = []
        traces: list[PowerTrace] = []
        if request.power:
            progress(f"Reading {request.power.name}", 0.0)
            file = open_power_file(request.power, request.units, request.sheet)
            selected = select_rails(file.head, request)
            if len(selected) > 1:
                check_topology(selected, read_head(file, selected, request).mean_power_w, request)
            traces = stack.enter_context(read_power(file, selected, request, path.parent, progress))
        perfetto = None
        if request.activity and is_perfetto_trace(request.activity):
            perfetto = stack.enter_context(read_trace(request.activity, path.parent, progress))
            if request.power:
                perfetto = _drop_trace_meters(perfetto, request.activity, request.power)
            else:
                _check_no_rail_options(request, request.activity)
        activity, notes = _read_activity(request, perfetto, traces, offset_ns, progress)
        settings = {key: str(value) for key, value in asdict(request).items() if value not in (None, {})}
        streams = [trace.stream for trace in traces]
        rails_by_name = {rail.name: rail for trace in traces for rail in trace.rails}
        rails = [rails_by_name[rail.name] for rail in selected]
        if perfetto:
            streams += [meter.stream for meter in perfetto.meters]
            rails += [rail for meter in perfetto.meters for rail in meter.rails]
        with RunWriter(
            temporary_path, RunDetails(request.name, facts={"import": settings}), streams, rails
        ) as writer:
            if activity:
                writer.append_activity(activity)
            if perfetto:
                perfetto.write_batches(writer, progress)
            write_samples(writer, traces, progress)
            if traces and any(rail.parent for rail in rails):
                check_parent_power(selected, compute_mean_power(writer))
            power_notes = [note for trace in traces for note in trace.notes]
            notes = [*describe_defaults(selected), *dict.fromkeys(power_notes), *notes]
            maps = []
            if traces and activity:
                progress("Aligning the clocks", 0.0)
                with closing(RunFile(temporary_path)) as run:
                    maps = select_maps(run, request.alignment)
            writer.put_clock_maps(maps)
            logger.debug("Imported %d rails with %d clock maps; notes: %s", len(rails), len(maps), notes)
            start_ns, end_ns = (activity and activity.get_logged_range_ns()) or (0, 0)
            writer.finish(status="imported", duration_s=(end_ns - start_ns) / 1e9, notes=tuple(notes))
        progress("Saving", 1.0)


def _check_no_rail_options(request: ImportRequest, trace_path: Path) -> None:
    """Refuse options that would seem to apply to the trace's rails, and have no effect."""
    per_rail = request.role, request.cpus, request.parent, request.voltage_v, request.shunt_ohms
    if request.column_names or any(list_values(option) for option in per_rail):
        raise InputError(
            f"The rail options apply to a power file, and none is given. The rails of {trace_path.name} are "
            "all imported, with roles and CPUs from the trace. Remove those options, or add --power."
        )


def _drop_trace_meters(perfetto: PerfettoTrace, trace_path: Path, power_path: Path) -> PerfettoTrace:
    """Return the trace without its rails, which might count the power file's energy twice.

    Nothing says which of the trace's rails the power file's rails contain.
    """
    if not perfetto.activity:
        raise InputError(
            f"{trace_path.name} has no ftrace events to align with {power_path.name}. Import each by itself."
        )
    notes = []
    if perfetto.meters:
        notes.append(
            f"The trace's own power readings were left out, because {power_path.name} may measure the same "
            "energy. To use them, import the trace with no power file."
        )
    return replace(perfetto, meters=[], meter_notes=notes)


def _read_activity(
    request: ImportRequest,
    perfetto: PerfettoTrace | None,
    traces: Sequence[PowerTrace],
    offset_ns: int | None,
    progress: Progress,
) -> tuple[Activity | None, list[str]]:
    """Return the records of the kernel trace, blocks table and counter log, and their notes."""
    trace = max(traces, key=lambda candidate: candidate.end_s, default=None)
    activity = None
    notes = []
    stop_ns = None
    if perfetto:
        activity = perfetto.activity.header if perfetto.activity else None
        notes = perfetto.notes + perfetto.meter_notes
    elif request.activity:
        log = ftrace.read_ftrace(request.activity, progress)
        activity = add_stacks(log.activity, request.activity, progress)
        notes = log.notes
    if request.activity and activity and trace:
        _check_overlap(request.activity, activity.get_logged_range_ns() or (0, 0), trace, offset_ns)
        _check_cpus(traces, activity)
        if request.alignment != SAME_CLOCK and not perfetto:  # boot time runs on through a suspend
            activity, stop_ns = _truncate_at_clock_stop(activity, notes)
    if request.blocks:
        in_seconds = bool(activity) or trace is None or trace.time_factor in (None, 1.0)
        intervals, names = read_blocks(request.blocks, len(activity.names) if activity else 0, in_seconds)
        bounds_ns = int(intervals["start_ns"].min()), int(intervals["end_ns"].max())
        if trace:
            _check_overlap(request.blocks, bounds_ns, trace, offset_ns)
        if stop_ns is not None and (is_after_stop := intervals["end_ns"] > stop_ns).any():
            notes.append(f"Blocks that end after that suspend are left out: {is_after_stop.sum():,}.")
            intervals = intervals[~is_after_stop]
        spans = np.array([(*bounds_ns, SpanKind.LOGGED, EVERY_CPU)], SPAN)
        activity = activity or Activity(Boot(ftrace.CLOCK, 0, "blocks table"), spans=spans)
        activity = replace(activity, names=(*activity.names, *names), intervals=intervals)
    if request.counters:
        activity = _add_counters(activity, request.counters, request, trace, notes, progress)
    return activity, notes


def _add_counters(
    activity: Activity | None,
    path: Path,
    request: ImportRequest,
    trace: PowerTrace | None,
    notes: list[str],
    progress: Progress,
) -> Activity:
    """Return `activity` with the counter log `path`. perf's times are relative to its own start."""
    requested_start_ns = request.counters_start_ns
    log = read_perf_stat(path, progress)
    start_ns = log.start_ns if requested_start_ns is None else requested_start_ns
    bounds_ns = log.get_bounds_ns(start_ns or 0)
    first_ns, last_ns = bounds_ns
    notes += log.notes
    if activity and request.activity:
        logged_ns = activity.get_logged_range_ns() or (0, 0)
        if start_ns is None or last_ns <= logged_ns[0] or first_ns >= logged_ns[1]:
            raise InputError(
                f"{path.name} cannot be placed in {request.activity.name}, which runs from "
                f"{format_seconds(logged_ns[0])} to {format_seconds(logged_ns[1])} s. Give the time "
                "on that clock at "
                "which perf stat began, with --counters-start."
            )
        return log.add_to_activity(activity, start_ns)
    if trace:
        _check_overlap(path, bounds_ns, trace, request.offset_ns)
    if start_ns is None and request.align is None and (trace or activity):
        notes.append(
            f"{path.name} does not say when perf stat began, so that is taken to be 0 s in the other files."
        )
    spans = np.array([(*bounds_ns, SpanKind.LOGGED, EVERY_CPU)], SPAN)
    boot = Boot(ftrace.CLOCK, int(log.stretches["cpu"].max(initial=-1)) + 1, "perf stat")
    activity = replace(activity, boot=boot, spans=np.r_[activity.spans, spans]) if activity else None
    return log.add_to_activity(activity or Activity(boot, spans=spans), start_ns or 0)


def _check_overlap(path: Path, bounds_ns: tuple[int, int], trace: PowerTrace, offset_ns: int | None) -> None:
    if offset_ns is None:
        return
    first_ns, last_ns = (bound_ns + offset_ns for bound_ns in bounds_ns)
    start_ns = trace.stream.origin_ns
    end_ns = start_ns + round(trace.end_s * 1e9)
    if last_ns <= start_ns or first_ns >= end_ns:
        qualifier = " after alignment" if offset_ns else ""
        raise InputError(
            f"{path.name} and {trace.stream.name} do not overlap in time: the first runs from "
            f"{format_seconds(first_ns)} to {format_seconds(last_ns)} s{qualifier}, the second from "
            f"{format_seconds(start_ns)} to {format_seconds(end_ns)} s. Check that they are from "
            "the same run, "
            "and that times which are not seconds have their unit in the header. Then use --align auto, or "
            "the offset between their clocks. If both began at the same moment, that is "
            f"--align {format_seconds(start_ns - bounds_ns[0])}"
        )


def _check_cpus(traces: Sequence[PowerTrace], activity: Activity) -> None:
    for trace in traces:
        for rail in trace.rails:
            if rail.cpus and max(rail.cpus) >= activity.boot.cpus:
                raise InputError(
                    f"The rail '{rail.name}' is said to feed CPU {max(rail.cpus)}, but the log has CPUs 0 to "
                    f"{activity.boot.cpus - 1}. Correct the list of CPUs."
                )


def _truncate_at_clock_stop(activity: Activity, notes: list[str]) -> tuple[Activity, int | None]:
    """End the logged span at the first suspend that stopped the log's clock, and return that time.

    The meter's clock ran on, so no single offset aligns what follows.
    """
    suspends = activity.get_spans(SpanKind.SUSPENDED)
    stops_ns = suspends["start_ns"][suspends["end_ns"] - suspends["start_ns"] < _STOPPED_CLOCK_NS]
    if not len(stops_ns):
        return activity, None
    notes.append(
        f"The log's clock stopped in a suspend at {format_seconds(int(stops_ns[0]))} s, so what follows "
        "cannot be aligned and is unattributed. Record with trace_clock set to boot."
    )
    spans = activity.spans.copy()
    spans["end_ns"][spans["kind"] == SpanKind.LOGGED] = stops_ns[0]
    return replace(activity, spans=spans), int(stops_ns[0])
