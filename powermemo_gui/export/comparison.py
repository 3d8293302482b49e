"""Exporting comparisons. The file extension selects the format, and the file is written atomically."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from powermemo_gui.analysis.comparison.comparing import build_overview_table, join_tables
from powermemo_gui.analysis.comparison.comparison import (
    QUANTITIES,
    TABLE_TITLES,
    Comparison,
    drop_detail_columns,
)
from powermemo_gui.analysis.comparison.run_summary import BREAKDOWNS
from powermemo_gui.charts.colours import LIGHT
from powermemo_gui.charts.comparison import draw_overlay, draw_sweeps, draw_variants
from powermemo_gui.charts.scene import Scene
from powermemo_gui.core import VERSION
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.files import atomic_write, check_suffix
from powermemo_gui.core.progress import ignore_progress
from powermemo_gui.core.table import Table
from powermemo_gui.export.junit import ComparisonGate, GateCheck, to_junit
from powermemo_gui.export.plain import to_csv, to_json
from powermemo_gui.export.report import Section, to_html
from powermemo_gui.export.svg import to_svg

SUFFIXES = (".html", ".xlsx", ".csv", ".json", ".xml", ".png", ".svg")
_WIDTH_PX = 1400


@dataclass(frozen=True)
class ComparisonExport:
    """An export of `comparisons` that share one baseline, in the quantity that `gate` names.

    The caller supplies `to_png`, because only the window's package may import Qt.
    """

    comparisons: Sequence[Comparison]
    table: str = "processes"
    gate: ComparisonGate = field(default_factory=ComparisonGate)
    to_png: Callable[[Scene], bytes] | None = None

    def save(self, path: Path, overwrite: bool = False) -> None:
        """Write `path`. Raises InputError for an unknown extension, or if it exists without `overwrite`."""
        suffix = check_suffix(path, SUFFIXES)
        with atomic_write(path, overwrite) as temporary_path:
            content = self._render_content(suffix)
            temporary_path.write_bytes(
                content if isinstance(content, bytes) else content.encode(errors="replace")
            )

    def _render_content(self, suffix: str) -> str | bytes:
        if suffix in (".csv", ".json"):
            table = join_tables(self.comparisons, self.table, self.gate.quantity)
            return to_csv(table) if suffix == ".csv" else to_json(table)
        if suffix == ".xml":
            return to_junit(self.comparisons, self.gate, self.table)
        if suffix == ".xlsx":
            return self._render_workbook()
        if suffix == ".html":
            return self._render_report()
        scene = (
            self._draw_variants()
            if len(self.comparisons) > 1
            else self._draw_comparison(self.comparisons[0], self.table)
        )
        if suffix == ".svg":
            return to_svg(scene)
        if not self.to_png:
            raise InputError("A PNG needs the window's painter. End the file's name in .svg.")
        return self.to_png(scene)

    def _draw_comparison(self, comparison: Comparison, table: str = "") -> Scene:
        if table == "sweep":
            scene = Scene(_WIDTH_PX, 280, LIGHT)
            draw_sweeps(comparison, scene)
        else:
            scene = Scene(_WIDTH_PX, 380, LIGHT)
            draw_overlay(comparison, self.gate.quantity, scene)
        return scene

    def _draw_variants(self) -> Scene:
        scene = Scene(_WIDTH_PX, 260, LIGHT)
        draw_variants(self.comparisons, self.gate.quantity, scene)
        return scene

    def _list_details(self) -> list[tuple[str, str]]:
        first = self.comparisons[0]
        budget = [] if self.gate.percent is None else [("Budget", f"+{self.gate.percent:g}%")]
        return [
            ("Before", first.before.title),
            *(("After", comparison.after.title) for comparison in self.comparisons),
            ("Compared", first.scope.format_caption()),
            ("Split", first.scope.split),
            *budget,
            (
                "Intervals",
                "Welch's, at 95%. Verdicts are corrected for the number of rows, by Holm's method.",
            ),
            ("Written by", f"PowerMemo {VERSION}"),
        ]

    def _render_workbook(self) -> bytes:
        from powermemo_gui.export.workbook import to_xlsx

        names = [
            name
            for name in TABLE_TITLES
            if any(name in comparison.table_names for comparison in self.comparisons)
        ]
        tables = [
            replace(
                join_tables(self.comparisons, name, quantity),
                name=f"{name} {quantity}" if name in BREAKDOWNS else name,
            )
            for name in names
            for quantity in (QUANTITIES if name in BREAKDOWNS else ["energy"])
        ]
        messages = [("Warning", text) for comparison in self.comparisons for text in comparison.warnings]
        messages += [("Note", text) for comparison in self.comparisons for text in comparison.notes]
        return to_xlsx(tables, [*self._list_details(), *dict.fromkeys(messages)], ignore_progress)

    def _render_report(self) -> str:
        first = self.comparisons[0]
        has_variants = len(self.comparisons) > 1
        sections = [
            section
            for comparison in self.comparisons
            for section in self._build_sections(comparison, has_variants)
        ]
        if has_variants:
            totals = drop_detail_columns(build_overview_table(self.comparisons, self.gate.quantity))
            sections.insert(0, Section("Totals", self._draw_variants(), totals))
        title = (
            f"{len(self.comparisons)} variants against {first.before.title}" if has_variants else first.title
        )
        caption = f"A comparison of {first.scope.format_caption()} ({first.source or 'no meter'})"
        return to_html(title, caption, [], sections, self._list_details())

    def _build_sections(self, comparison: Comparison, has_variants: bool) -> Iterator[Section]:
        quantity = self.gate.quantity
        prefix = f"{comparison.after.group.name}: " if has_variants else ""
        failures = [
            message
            for check, message in self.gate.find_failures(comparison).items()
            if message and check is not GateCheck.FAIRNESS
        ]
        warnings = [*failures, *comparison.warnings]
        heading = prefix + comparison.headline(quantity)
        yield Section(
            heading,
            self._draw_comparison(comparison),
            _build_totals_table(comparison),
            comparison.notes,
            warnings,
        )
        for name in comparison.table_names:
            table = comparison.table(name, quantity)
            picture = self._draw_comparison(comparison, name) if name == "sweep" else None
            quantity_label = f": {QUANTITIES[quantity][0].lower()}" if name in BREAKDOWNS else ""
            notes = table.notes if len(table) else ["None."]
            yield Section(
                prefix + TABLE_TITLES[name] + quantity_label, picture, drop_detail_columns(table), notes
            )


def _build_totals_table(comparison: Comparison) -> Table:
    """Return a row for each quantity. Their units differ, so the cells are text."""
    tables = {
        title: drop_detail_columns(comparison.table("total", name)) for name, (title, _) in QUANTITIES.items()
    }
    rows = tuple(
        (
            title,
            *(
                column.format_cell(cell)
                for column, cell in zip(table.columns[1:], table.rows[0][1:], strict=True)
            ),
        )
        for title, table in tables.items()
    )
    return replace(tables["Energy"], rows=rows)
