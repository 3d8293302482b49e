"""The notes that the counters' tables share."""

from collections.abc import Iterator

import numpy as np

from powermemo_gui.analysis.counters.interval_analysis import IntervalAnalysis
from powermemo_gui.analysis.counters.totals import EventStatus, compute_event_totals

_STATUS_EXPLANATIONS = {
    EventStatus.SCALED: "took turns, so they are scaled by their time on. Rows need not add up exactly",
    EventStatus.PARTIAL: "were counted for only a part of this range or of the CPUs. The rest is left out",
}


def describe_events(analysis: IntervalAnalysis) -> Iterator[str]:
    """Yield the limits of the counts themselves. Every table of counters starts with these."""
    if analysis.readings.missing:
        yield f"The target could not count {', '.join(analysis.readings.missing)}."
    if not analysis.setup.counts_kernel:
        yield "Only user space was counted, and not what the kernel did."
    totals = list(compute_event_totals(analysis))
    for status, explanation in _STATUS_EXPLANATIONS.items():
        events = [total.event for total in totals if total.status == status]
        if events:
            subject = "The events" if len(events) == len(totals) else ", ".join(events)
            yield f"{subject} {explanation}."


def describe_estimates(analysis: IntervalAnalysis) -> Iterator[str]:
    """Yield how memory bandwidth is derived from the events."""
    if preset := analysis.metrics.core_preset:
        yield f"Bandwidth is an estimate, by the preset {preset.name}: {preset.describe_formula()}"
    if preset := analysis.metrics.controller_preset:
        yield f"The memory controller's is {preset.describe_formula()}"


def describe_budgets(analysis: IntervalAnalysis) -> Iterator[str]:
    """Yield in how many intervals a budget was exceeded, or could not be checked."""
    if not analysis.options.budgets:
        return
    usage = analysis.usage
    exceeded_count = len(np.unique(usage.interval[usage.is_over_budget]))
    yield f"A budget was broken in {exceeded_count or 'none'} of {len(analysis.interval_indices)} intervals."
    unchecked_count = len(
        np.unique(usage.interval[np.isnan(usage.bytes_per_s) & ~np.isnan(usage.budget_bytes_per_s)])
    )
    if unchecked_count:
        yield (
            f"In {unchecked_count} intervals a process with a budget ran while its events were not counted, "
            "so it could not be judged. Count fewer events, or choose longer intervals."
        )


def describe_intervals(analysis: IntervalAnalysis) -> Iterator[str]:
    """Yield the filter on the counts, and a warning if the meter is too slow for the intervals."""
    options = analysis.options
    if options.task_filter or options.cpu is not None:
        subject = (
            options.task_filter.format_title(analysis.context.log)
            if options.task_filter
            else f"CPU {options.cpu}"
        )
        if options.task_filter and options.grouping == "tree":
            subject += " and all that it started"
        yield f"The counts are those of {subject}. Energy and power are the whole rails'."
    if analysis.is_unresolved.sum() > len(analysis.interval_indices) / 2:
        yield "Most intervals are shorter than two of the meter's samples, so neighbours blur their energy."
