"""The data of the Functions tab."""

from typing import Any

import numpy as np

from powermemo_gui.analysis.run import Run
from powermemo_gui.charts.flame import FlameGraph
from powermemo_gui.core.calltree import CallTree
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.table import Table

# A profile's figures take no prefix of their own, so these are units of a function's size.
_SMALL_UNITS = {"Wh": ("µWh", 1e6), "mAh": ("µAh", 1e3)}


def build_function_profile(
    run: Run, range_s: tuple[float | None, float | None], options: dict[str, Any], progress: Progress
) -> tuple[Table, CallTree, FlameGraph]:
    """Return the summary, call tree and flame graph of `range_s`, for the table `options`."""
    summary = run.table("summary", *range_s, **options)
    tree = run.call_tree(*range_s, options["rail"], options["split"], progress)
    if tree.unit == "J" and summary.unit in _SMALL_UNITS:
        unit, scale = _SMALL_UNITS[summary.unit]
        tree = tree.with_weights(
            np.arange(len(tree)), tree.self_weight * summary.per_joule * scale, unit=unit
        )
    return summary, tree, FlameGraph(tree)
