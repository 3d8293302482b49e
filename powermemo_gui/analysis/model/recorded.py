"""Training rows from recorded runs: one for each interval, with its outermost code block as the workload."""

import tomllib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from powermemo_gui.analysis.activity.log import ActivityLog
from powermemo_gui.analysis.model.training import TrainingSet
from powermemo_gui.analysis.run import Run
from powermemo_gui.analysis.waveform.rails import ExclusiveRail
from powermemo_gui.core.arrays import Array, Floats, divide_or_nan
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.settings import equal_ignoring_case_and_separators
from powermemo_gui.core.spans import compute_cumulative_overlap_s, merge_spans, overlaps_bins
from powermemo_gui.core.streams import MODEL_STREAM, combine_sources
from powermemo_gui.counters.gauges import compute_conditions
from powermemo_gui.counters.perf_events import parse_events

# These measure time, not the cores' work, so they are no inputs.
_CLOCK_EVENTS = "cpu-clock", "task-clock"


def is_run_source(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in (".h5", ".hdf5")


def read_training_set(
    path: Path, rail: str | None = None, counters: Sequence[str] | None = None
) -> TrainingSet:
    """Return the rows of a run, or of every complete run in a directory, such as a frequency campaign.

    Raises InputError if there is no run, a counter or the rail is unknown, or the runs measure different
    CPUs.
    """
    parts = []
    for run_path in sorted(path.rglob("*.h5")) if path.is_dir() else [path]:
        with Run(run_path) as run:
            if run_path == path or run.details.status in ("complete", "imported"):
                parts.append(_read_run_rows(run, rail))
    if not parts:
        raise InputError(f"{path} holds no complete run. Choose a run file, or a campaign's folder.")
    names = [name for name in parts[0].rates if all(name in part.rates for part in parts)]
    for name in counters or ():
        if not any(equal_ignoring_case_and_separators(name, known_name) for known_name in names):
            raise InputError(f"{path.name} has no counter '{name}'. Choose from: {', '.join(names)}.")
    if len({part.cpus for part in parts}) > 1:
        raise InputError(f"The runs in {path} measure different CPUs. Keep those of one rail together.")
    return replace(
        parts[0],
        workload=np.concatenate([part.workload for part in parts]),
        power_w=np.concatenate([part.power_w for part in parts]),
        rates={
            name: np.concatenate([part.rates[name] for part in parts])
            for name in names
            if not counters or any(equal_ignoring_case_and_separators(name, counter) for counter in counters)
        },
        conditions={
            name: np.concatenate([part.conditions[name] for part in parts])
            for name in parts[0].conditions
            if all(name in part.conditions for part in parts)
        },
        name=path.name,
        source=combine_sources([part.source for part in parts]) or "measured",
    )


def _read_run_rows(run: Run, rail: str | None) -> TrainingSet:
    name = run.file.path.name
    readings = run.context.counters
    layer = _select_rail(run, rail)
    events = [
        event for event in readings.events if event not in _CLOCK_EVENTS and readings.list_cpus(event)[0] >= 0
    ]
    if not events:
        raise InputError(f"{name} has no counters of its cores. Record one with 'powermemo model record'.")
    source = run.get_source(layer.rail.name)
    if source == "estimated" or layer.rail.stream == MODEL_STREAM:
        raise InputError(f"The power in {name} comes from a model itself. Record with a meter.")
    periods_s = readings.periods_s
    periods_s = periods_s[(periods_s[:, 0] >= run.span_s[0]) & (periods_s[:, 1] <= run.span_s[1])]
    workload = _label_workloads(run.context.log, periods_s, run.details.name)
    periods_s = periods_s[workload != ""]
    if not len(periods_s):
        raise InputError(f"No interval of {name} lies inside one of its code blocks. Use shorter intervals.")
    edges_s = np.unique(periods_s)
    period_index = edges_s.searchsorted(periods_s[:, 0])
    cpus = layer.rail.cpus or readings.counted_cpus
    energy_j, measured_s = layer.integrate(edges_s)
    is_usable = (measured_s > 0.99 * np.diff(edges_s)) & ~overlaps_bins(layer.clipped_s, edges_s)
    counts = {
        event: sum(readings.count_in_bins(event, edges_s, cpu).count for cpu in cpus) for event in events
    }
    return TrainingSet(
        workload[workload != ""],
        np.where(is_usable, divide_or_nan(energy_j, measured_s), np.nan)[period_index],
        {event: (count / np.diff(edges_s))[period_index] for event, count in counts.items()},
        compute_conditions(readings.gauges, periods_s[:, 1], cpus),
        source=source or "measured",  # type: ignore[arg-type]
        notes=tuple(f"The target lacks '{event}'." for event in readings.missing),
        cpus=layer.rail.cpus,
        codes=_read_event_codes(run),
    )


def _select_rail(run: Run, rail_name: str | None) -> ExclusiveRail:
    """Return the rail `rail_name`, or else the innermost rail that contains all CPUs."""
    rails = [rail for rail in run.file.rails if rail.power]
    cpu_rails = [rail for rail in rails if rail.role == "cpu"]
    default_rails = [
        rail for rail in cpu_rails if rail.parent not in [other.name for other in cpu_rails]
    ] or [rail for rail in rails if rail.role == "system"]
    matches = (
        [rail for rail in rails if equal_ignoring_case_and_separators(rail.name, rail_name)]
        if rail_name
        else default_rails
    )
    if len(matches) != 1:
        listing = ", ".join(rail.name for rail in rails)
        raise InputError(
            f"Name the rail of {run.file.path.name} to model, as its power. Choose from: {listing}."
            if rails
            else f"{run.file.path.name} has no power. Record with a meter."
        )
    return run.context.get_layers(matches[0].name)[0]


def _label_workloads(log: ActivityLog, periods_s: Floats, default_name: str) -> Array:
    """Return each period's block name: empty if no block covers it, or two names overlap it."""
    calls = log.nesting.calls
    paths = log.nesting.paths
    is_outermost = paths.depth[calls.path] == 1
    name = np.r_[paths.name[calls.path[is_outermost]], log.intervals.name]
    start_s = np.r_[calls.start_s[is_outermost], log.intervals.start_s]
    end_s = np.r_[calls.end_s[is_outermost], log.intervals.end_s]
    if not len(name):
        return np.full(len(periods_s), default_name, object)
    workload = np.full(len(periods_s), "", object)
    overlap_count = np.zeros(len(periods_s), int)
    for name_index in np.unique(name).tolist():
        spans_s = merge_spans([np.column_stack([start_s, end_s])[name == name_index]])
        inside_s = compute_cumulative_overlap_s(spans_s, periods_s[:, 1]) - compute_cumulative_overlap_s(
            spans_s, periods_s[:, 0]
        )
        workload[inside_s > 0.99 * np.diff(periods_s)[:, 0]] = log.names[name_index]
        overlap_count += inside_s > 0.01 * np.diff(periods_s)[:, 0]
    return np.where(overlap_count == 1, workload, "")


def _read_event_codes(run: Run) -> dict[str, str]:
    """Return the event code of each counter that the user has renamed."""
    documents = (
        tomllib.loads(run.file.documents.get(document, "")) for document in ("bench.toml", "experiment.toml")
    )
    targets = [document["target"] for document in documents if isinstance(document.get("target"), dict)]
    events = [event for target in targets for event in parse_events(target.get("counters", ()))]
    return {event.name: event.code for event in events if event.name != event.code}
