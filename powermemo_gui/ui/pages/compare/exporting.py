"""Exporting a comparison."""

from pathlib import Path

from PySide6.QtWidgets import QWidget

from powermemo_gui.analysis.comparison.comparing import ALL_BREAKDOWNS, compare_groups
from powermemo_gui.analysis.comparison.comparison import Comparison
from powermemo_gui.core.progress import Progress
from powermemo_gui.experiment.library import get_runs_directory
from powermemo_gui.export.comparison import ComparisonExport
from powermemo_gui.export.junit import ComparisonGate
from powermemo_gui.ui.scene_view import to_png
from powermemo_gui.ui.widgets.message_boxes import choose_format

_FORMATS = (
    "A report with plots (*.html)",
    "A workbook with every table (*.xlsx)",
    "This table (*.csv)",
    "This table (*.json)",
    "The plot (*.png)",
    "The plot (*.svg)",
    "A JUnit report for CI (*.xml)",
)


def choose_export(parent: QWidget) -> Path | None:
    selection = choose_format(parent, get_runs_directory() / "comparison", _FORMATS)
    return selection[0] if selection else None


def save_comparison(
    path: Path,
    comparison: Comparison,
    family: list[Comparison],
    table: str,
    quantity: str,
    progress: Progress,
) -> None:
    """Export `comparison` to `path`.

    `family` holds only totals, so if it is given, every variant is first compared in full.
    """
    comparisons = [comparison]
    if family:
        groups = [comparison.before.group, *(member.after.group for member in family)]
        comparisons = compare_groups(groups, comparison.scope, ALL_BREAKDOWNS, progress)
    ComparisonExport(comparisons, table, ComparisonGate(quantity), to_png).save(path, True)
