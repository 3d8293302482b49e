"""Exporting a run. The file extension selects the format, and the file is written atomically."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from powermemo_gui.analysis.activity.grouping import GROUPINGS
from powermemo_gui.analysis.activity.task_filter import TaskFilter
from powermemo_gui.analysis.attribution.shares import SPLITS
from powermemo_gui.analysis.counters.interval_analysis import IntervalAnalysis
from powermemo_gui.analysis.description import describe_run
from powermemo_gui.analysis.run import Run
from powermemo_gui.analysis.tables.definition import FILTER_OPTIONS, TableDefinition
from powermemo_gui.analysis.tables.registry import find_definition, list_export_tables
from powermemo_gui.charts.colours import LIGHT
from powermemo_gui.charts.overlay import AlignmentOverlay
from powermemo_gui.charts.scene import Scene
from powermemo_gui.core.clocks import ClockMap
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.files import atomic_write, check_suffix
from powermemo_gui.core.progress import Progress, ignore_progress
from powermemo_gui.core.table import Table
from powermemo_gui.core.text import strip_control_characters
from powermemo_gui.core.time_range import TimeRange
from powermemo_gui.export.counters import MAX_DEFAULT_INTERVALS, draw_correlations, note_omitted_intervals
from powermemo_gui.export.plain import to_csv, to_json
from powermemo_gui.export.svg import render_picture

logger = logging.getLogger(__name__)


SUFFIXES = (".csv", ".xlsx", ".json", ".html", ".png", ".svg", ".pftrace")
SAMPLES_TABLE = "samples"

_MAX_OUTPUT_LENGTH = 20_000


@dataclass(frozen=True)
class RunExport:
    """An export of the run's `table` over a time range.

    `options` are those of `Run.table`. `logarithmic`, `hidden` and `to_png` are for pictures. The caller
    supplies `to_png`, because only the window's package may import Qt.
    """

    run: Run
    table: str = "processes"
    start_s: float | None = None
    end_s: float | None = None
    options: dict[str, Any] = field(default_factory=dict)
    logarithmic: bool = False
    hidden: Sequence[str] = ()
    to_png: Callable[[Scene], bytes] | None = None

    def save(
        self, path: Path, overwrite: bool = False, progress: Progress = ignore_progress
    ) -> Sequence[str]:
        """Write `path`, and return notes for its reader. Raises InputError for an invalid path or option."""
        suffix = check_suffix(path, SUFFIXES)
        if self.table == SAMPLES_TABLE and suffix != ".csv":
            raise InputError("Samples are written as CSV only. End the file's name in .csv.")
        logger.info("Exporting the table %s to %s", self.table, path)
        with atomic_write(path, overwrite) as temporary_path:
            summary = self._build_table("summary", progress)
            rail = self.options.get("rail")
            span = TimeRange(summary.start_s, summary.end_s)
            if self.table == SAMPLES_TABLE:
                from powermemo_gui.export.samples import write_samples

                return *summary.notes, *write_samples(self.run, span, rail, temporary_path, progress)
            if suffix == ".pftrace":
                from powermemo_gui.export.perfetto_trace import write_trace

                write_trace(self.run, span, rail, temporary_path, progress)
                return summary.notes
            requested = self._build_table(self.table, progress)
            temporary_path.write_bytes(self._render_content(suffix, requested, summary, progress))
        return requested.notes

    def _render_content(self, suffix: str, requested: Table, summary: Table, progress: Progress) -> bytes:
        if suffix == ".csv":
            return to_csv(requested).encode()
        if suffix == ".json":
            return to_json(requested).encode()
        if suffix == ".xlsx":
            from powermemo_gui.export.workbook import to_xlsx

            return to_xlsx(
                [requested, *self._build_default_tables(progress, for_report=False)],
                self._list_details(),
                progress,
            )
        if suffix == ".html":
            return self._render_report(requested, summary, progress).encode(errors="replace")
        if scene := self._plot_table(requested):
            scene.height += 22
            scene.add_text(
                scene.colours.muted,
                6,
                scene.height - 10,
                f"{self.run.details.name[:80]}: {requested.format_caption()}",
            )
        scene = scene or self._draw_timeline(summary, progress)
        return render_picture(scene, self.to_png if suffix == ".png" else None)

    def _build_table(self, name: str, progress: Progress) -> Table:
        return self.run.table(name, self.start_s, self.end_s, progress=progress, **self._select_options(name))

    def _select_options(self, name: str) -> dict[str, Any]:
        """Return the options for the table `name`, without the filters unless they apply to it."""
        definition = find_definition(name)
        if definition and _accepts_filters(definition):
            shares_filters = definition.requires_counters and self._filters_counters()
            if name == self.table or shares_filters:
                return self.options
        return {key: value for key, value in self.options.items() if key not in FILTER_OPTIONS}

    def _filters_counters(self) -> bool:
        """Return whether the requested table is a counter table with filters, which all such tables share."""
        definition = find_definition(self.table)
        return bool(definition and definition.requires_counters and _accepts_filters(definition))

    def _select_counter_options(self) -> dict[str, Any]:
        """Return the keyword arguments for the run's interval analysis."""
        keys = ["group", "formulas", "preset", "budgets"]
        if self._filters_counters():
            keys += ["process", "thread", "cpu"]
        return {key: value for key, value in self.options.items() if key in keys}

    def _analyze_intervals(self) -> IntervalAnalysis:
        return self.run.analyse_intervals(
            self.start_s, self.end_s, self.options.get("rail"), **self._select_counter_options()
        )

    def _plot_table(self, table: Table) -> Scene | None:
        from powermemo_gui.export.report import plot_table

        return (
            draw_correlations(self._analyze_intervals())
            if table.name == "correlations"
            else plot_table(table)
        )

    def _build_default_tables(self, progress: Progress, for_report: bool) -> list[Table]:
        """Build the tables that a report or a workbook has beside the requested one."""
        tables: list[Table] = []
        first_counter_index = None
        intervals_omitted = False
        for definition in list_export_tables(self.run.context):
            export = definition.export
            if not export or definition.name == self.table:
                continue
            if not (export.in_report if for_report else export.in_workbook):
                continue
            if (
                definition.name == "intervals"
                and len(self._analyze_intervals().interval_indices) > MAX_DEFAULT_INTERVALS
            ):
                intervals_omitted = True
                continue
            table = self._build_table(definition.name, progress)
            if len(table) or export.keep_empty:
                if definition.requires_counters and first_counter_index is None:
                    first_counter_index = len(tables)
                tables.append(table)
        if intervals_omitted and first_counter_index is not None:
            tables[first_counter_index] = note_omitted_intervals(tables[first_counter_index])
        return tables

    def _list_details(self) -> list[tuple[str, str]]:
        details = [*describe_run(self.run.file), ("Rails in the tables", self.options.get("rail") or "all")]
        if self.run.context.log.is_nesting_too_deep:
            details.append(("Code blocks", "Left out, since end markers are missing"))
        return details

    def _draw_timeline(self, summary: Table, progress: Progress) -> Scene:
        from powermemo_gui.charts.timeline import RunTimeline

        options: dict[str, Any] = {"rail": None, "split": SPLITS[0], "group": GROUPINGS[0]} | self.options
        grouping = self.table if self.table in GROUPINGS else options["group"]
        timeline = RunTimeline.from_analysis(
            self.run, options["rail"], options["split"], grouping, progress, self._select_counter_options()
        )
        timeline.highlight_selection(
            TaskFilter(options.get("process"), options.get("thread"), options.get("block"))
        )
        span = TimeRange(summary.start_s, summary.end_s)
        if not span.length_s > 0:
            raise InputError("This run covers no time, so it cannot be plotted. Export a table instead.")
        return timeline.render_scene(span, summary.format_caption(), self.hidden, self.logarithmic, progress)

    def _render_report(self, requested: Table, summary: Table, progress: Progress) -> str:
        from powermemo_gui.export.report import Section, to_html

        sections = [
            Section("Summary", table=summary),
            Section("Timeline", self._draw_timeline(summary, progress)),
        ]
        for table in (requested, *self._build_default_tables(progress, for_report=True)):
            if len(table) and table.name != "summary":
                table_notes = [note for note in table.notes if note not in summary.notes]
                shown_table = None if table.name == "histogram" else table
                sections.append(
                    Section(table.name.capitalize(), self._plot_table(table), shown_table, table_notes)
                )
        output = strip_control_characters(self.run.file.read_output()[-_MAX_OUTPUT_LENGTH:])
        return to_html(
            self.run.details.name,
            summary.format_caption(),
            summary.notes,
            sections,
            self._list_details(),
            output,
        )


def _accepts_filters(definition: TableDefinition) -> bool:
    return any(option in FILTER_OPTIONS for option in definition.options)


def save_overlay(
    overlay: AlignmentOverlay,
    maps: Sequence[ClockMap],
    path: Path,
    overwrite: bool,
    to_png: Callable[[Scene], bytes] | None = None,
) -> None:
    """Write the alignment plot as SVG, or as PNG if `to_png` is given."""
    scene = Scene(1400, 560, LIGHT)
    overlay.draw(maps, overlay.close_s, scene)
    with atomic_write(path, overwrite) as temporary_path:
        temporary_path.write_bytes(render_picture(scene, to_png))
