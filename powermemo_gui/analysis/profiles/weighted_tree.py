"""A range's call stacks as a tree, weighted by energy where that is known, with the reader's notes."""

import numpy as np

from powermemo_gui.analysis.activity.task_filter import TaskFilter
from powermemo_gui.analysis.context import AnalysisContext
from powermemo_gui.analysis.profiles.stack_quality import describe_stack_problems
from powermemo_gui.analysis.tables import notes
from powermemo_gui.analysis.tables import rails as rail_table
from powermemo_gui.core.calltree import CallTree
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.time_range import TimeRange


def build_weighted_call_tree(
    context: AnalysisContext,
    span: TimeRange,
    rail: str | None,
    split: str,
    choice: TaskFilter,
    group: str,
    source: str | None,
    progress: Progress,
) -> CallTree:
    """Return the call tree of `span`, weighted in joules, else CPU seconds, else sample counts."""
    log = context.log
    samples = context.samples
    messages = [
        *notes.describe_run_status(context.file.details),
        *notes.describe_range(context.file.details, span),
    ]
    if log.has_switches:
        energy = context.get_stack_energy(rail, split, progress)
        unit = energy.unit
        sampled, unsampled = energy.compute_weights(span)
        rails = rail_table.build_rail_rows(context.file, rail, context.get_layers(rail), span)[0]
        messages += notes.describe_rails(rails, {layer.rail.name for layer in context.get_layers(rail)})
        messages += (
            ["These are seconds of CPU time: no rail here feeds the CPUs."] if rails and unit == "s" else []
        )
    else:
        unit = "samples"
        unsampled = np.zeros(len(log.tid))
        sampled = ((samples.time_s >= span.start_s) & (samples.time_s <= span.end_s)).astype(float)
        messages.append("This run has no scheduler log, so samples are counted and energy is not known.")
    is_selected = choice.select_tasks(log)
    sampled = sampled * is_selected[samples.task]
    unsampled = unsampled * is_selected
    tree, leaves = context.get_call_tree(group)
    tree = tree.with_weights(
        leaves, np.r_[sampled, unsampled], unit=unit, source=source if unit == "J" else None
    )
    return tree.with_notes(*messages, *describe_stack_problems(tree))
