"""What a run's counters add to an export: a limit on intervals, and scatter plots."""

import math
from dataclasses import replace

from powermemo_gui.analysis.counters.correlation import compute_scatters
from powermemo_gui.analysis.counters.interval_analysis import IntervalAnalysis
from powermemo_gui.charts.colours import LIGHT
from powermemo_gui.charts.counters import draw_scatters
from powermemo_gui.charts.scene import Scene
from powermemo_gui.core.table import Table

_MAX_PLOTS = 12
_ROW_PX = 230
# More take minutes to write into a workbook, so they are exported only on request.
MAX_DEFAULT_INTERVALS = 20_000


def note_omitted_intervals(table: Table) -> Table:
    """Return `table` with a note that the export omits the table of intervals."""
    note = (
        f"There are over {MAX_DEFAULT_INTERVALS:,} intervals, so they are left out. "
        "Export that table by itself."
    )
    return replace(table, notes=(*table.notes, note))


def draw_correlations(analysis: IntervalAnalysis) -> Scene:
    """Draw scatter plots of the metrics that explain most of the power."""
    plotted = [scatter for scatter in compute_scatters(analysis) if any(fit.r2 >= 0 for fit in scatter.fits)][
        :_MAX_PLOTS
    ]
    row_count = math.ceil(len(plotted) / 2)
    scene = Scene(1400, _ROW_PX * row_count or 40, LIGHT)
    draw_scatters(plotted, scene, across=2)
    if not plotted:
        scene.add_text(
            LIGHT.muted, 6, 20, "No metric varies over three whole intervals whose power is known."
        )
    return scene
