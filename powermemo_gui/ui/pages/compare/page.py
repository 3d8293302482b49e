"""Two runs or two groups, side by side."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QModelIndex, QSignalBlocker
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QTabBar, QWidget

from powermemo_gui.analysis.campaign.status import CampaignStatus
from powermemo_gui.analysis.comparison.comparing import build_overview_table
from powermemo_gui.analysis.comparison.comparison import TABLE_TITLES, Comparison
from powermemo_gui.charts.comparison import draw_sweeps, draw_variants
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.table import Table
from powermemo_gui.ui.pages.compare.overlay_view import OverlayView
from powermemo_gui.ui.pages.compare.scope_bar import ScopeBar
from powermemo_gui.ui.pages.compare.sides import (
    RunSelection,
    SidePicker,
    compare_selections,
    list_recent_selections,
    list_variant_selections,
)
from powermemo_gui.ui.shell.state import ApplicationState
from powermemo_gui.ui.widgets.changes_view import ChangesView, get_verdict_role
from powermemo_gui.ui.widgets.commands import Command, CommandButton
from powermemo_gui.ui.widgets.controls import (
    ElidedLabel,
    FilterField,
    Label,
    SourceBadge,
    create_tool_button,
    set_role,
)
from powermemo_gui.ui.widgets.layout import STRETCH, Splitter, create_card, create_column, create_row
from powermemo_gui.ui.widgets.table_view import format_copied_message

_VARIANTS = "variants"
_HINT = "Choose the runs before and after. For an interval, set Repeat and Variants on the Measure page."


class ComparePage(QWidget):
    def __init__(self, state: ApplicationState) -> None:
        super().__init__()
        self._state = state
        self._tasks = state.tasks
        self.comparison: Comparison | None = None
        self._variant_comparisons: list[Comparison] = []
        self.before = SidePicker("Before")
        self.after = SidePicker("After")
        self.swap = create_tool_button("Swap", self._swap_sides, "Exchange before and after")
        self.scope = ScopeBar()
        self.headline = ElidedLabel(role="title")
        self.badge = SourceBadge()
        self.verdict = ElidedLabel()
        self.warnings = Label(role="caution", wrap=True)
        self.plot = OverlayView()
        self.table = ChangesView()
        self.notes = Label(role="muted", wrap=True)
        self.tabs = QTabBar(drawBase=False, expanding=False)
        self.export_button = CommandButton(
            Command.EXPORT, self.export_comparison, "A report, tables or the plot"
        )
        self._build_layout()
        for side in (self.before, self.after):
            side.changed.connect(self.scope.reset_scope)
        self.scope.changed.connect(self._start_comparison)
        self.scope.quantity.currentIndexChanged.connect(self._refresh_views)
        self.tabs.currentChanged.connect(self._refresh_views)
        self.plot.dragged.connect(self._narrow_scope)
        self.plot.reset.connect(self.scope.clear_limits)
        self.table.activated.connect(self._on_row_activated)
        self._show_placeholder(_HINT, "muted")

    @property
    def tab(self) -> str:
        return str(self.tabs.tabData(self.tabs.currentIndex()))

    def select_tab(self, name: str) -> None:
        self.tabs.setCurrentIndex(
            [self.tabs.tabData(index) for index in range(self.tabs.count())].index(name)
        )

    def set_sides(self, before: Sequence[Path] | None, after: Sequence[Path] | None) -> bool:
        """Select the runs of each side; None keeps a side. Return whether both sides have runs."""
        for side, paths in ((self.before, before), (self.after, after)):
            if paths:
                side.set_choices([], RunSelection.from_paths(paths))
        self.scope.reset_scope()
        return bool(self.before.selection and self.after.selection)

    def set_campaign(self, status: CampaignStatus) -> None:
        selections = list_variant_selections(status.directory, status.plan)
        first, second, *_ = (selection for selection in selections if status.paths(selection.variant))
        self.before.set_choices(selections, first)
        self.after.set_choices(selections, second)
        self.scope.reset_scope()

    def export_comparison(self) -> None:
        from powermemo_gui.ui.pages.compare.exporting import choose_export, save_comparison  # slow to load

        if self.comparison and (path := choose_export(self)):
            variants = self.tab == _VARIANTS
            quantity = self.scope.quantity.currentData()
            table, family = ("total", self._variant_comparisons) if variants else (self.tab, [])
            save = partial(save_comparison, path, self.comparison, family, table, quantity)
            self._tasks.start(
                (self, path), "Exporting", save, lambda _: self._state.status_message.emit(f"Saved {path}.")
            )

    def showEvent(self, event: QShowEvent) -> None:
        recent = [path for path in self._state.preferences.list_recent() if path.suffix.lower() != ".toml"]
        self._tasks.start(
            (self, "offer"), "Listing runs", partial(list_recent_selections, recent), self._add_selections
        )
        self._start_comparison()  # meanwhile a range may have been named, or a run added
        super().showEvent(event)

    def _build_layout(self) -> None:
        font = self.verdict.font()
        font.setPointSize(13)
        font.setBold(True)
        self.verdict.setFont(font)
        sides = create_row(self.before, self.swap, self.after, spacing=12)
        heading = create_row(self.headline, self.verdict, STRETCH, self.badge, spacing=14)
        top = create_column(sides, self.scope, heading, self.warnings, self.plot, spacing=4, grow=self.plot)
        search = FilterField()
        search.textChanged.connect(self.table.rows.set_filter)
        copy = CommandButton(
            Command.COPY,
            lambda: self._state.status_message.emit(format_copied_message(self.table.copy_rows())),
        )
        tools = create_row(self.tabs, STRETCH, search, copy, self.export_button, spacing=4)
        splitter = Splitter("compare", vertical=True)
        splitter.addWidget(create_card(top, margin=8))
        splitter.addWidget(
            create_card(create_column(tools, self.table, self.notes, spacing=2, grow=self.table), margin=6)
        )
        splitter.setSizes([370, 280])
        self.setLayout(create_column(splitter))

    def _add_selections(self, selections: list[RunSelection]) -> None:
        self.before.set_choices(selections)
        self.after.set_choices(selections)

    def _swap_sides(self) -> None:
        before = self.before.selection
        after = self.after.selection
        if before and after:
            self.before.set_choices([], after)
            self.after.set_choices([], before)
            self._start_comparison()

    def _narrow_scope(self, skip_s: float, length_s: float) -> None:
        if self.comparison:
            self.scope.set_limits(self.comparison.scope.skip_s + skip_s, length_s)

    def _start_comparison(self) -> None:
        self._tasks.cancel(self)
        before = self.before.selection
        after = self.after.selection
        if not (before and (after)):
            return
        try:
            scope = self.scope.build_scope()
        except InputError as error:
            self._show_placeholder(str(error), "bad")
            return
        self.verdict.setText("Comparing…")
        set_role(self.verdict, "muted")
        work = partial(compare_selections, before, after, scope)
        self._tasks.start(
            self, "Comparing", work, self._set_comparison, lambda text: self._show_placeholder(text, "bad")
        )

    def _show_placeholder(self, message: str, role: str) -> None:
        self.comparison = None
        self.headline.setText("No comparison")
        for label in (self.verdict, self.notes):
            label.setText("")
        self.warnings.setText(message)
        self.warnings.show()
        set_role(self.warnings, role)
        self.badge.show_source(None)
        self.plot.show_drawing(lambda _: None)
        self.plot.set_draggable(None)
        self.table.empty_text = "What changed appears here, by process, block, wake-up and rail."
        self.table.show_table(Table("", (), ()))
        self.export_button.setEnabled(False)

    def _set_comparison(self, result: tuple[Comparison, list[Comparison]]) -> None:
        comparison, self._variant_comparisons = result
        self.comparison = comparison
        tab = self.tab
        self.scope.set_choices(comparison)
        titles = {name: TABLE_TITLES[name] for name in comparison.table_names}
        titles["settings"] += f" ({len(comparison.table('settings'))})"
        with QSignalBlocker(self.tabs):
            while self.tabs.count():
                self.tabs.removeTab(0)
            for name, title in (
                titles | ({_VARIANTS: "All variants"} if self._variant_comparisons else {})
            ).items():
                self.tabs.setTabData(self.tabs.addTab(title), name)
            if tab in titles or (tab == _VARIANTS and self._variant_comparisons):
                self.select_tab(tab)
        self._refresh_views()

    def _refresh_views(self) -> None:
        comparison = self.comparison
        if not comparison:
            return
        quantity = self.scope.quantity.currentData()
        tab = self.tab
        verdict = comparison.total(quantity).verdict
        self.headline.setText(comparison.describe_change(quantity))
        caveat = "; may not be fair" if comparison.warnings else ""
        self.verdict.setText(verdict.capitalize() + caveat)
        role = "caution" if comparison.warnings else get_verdict_role(verdict)
        set_role(self.verdict, role)
        self.badge.show_source(comparison.source)
        self.warnings.setText("\n".join(comparison.warnings))
        self.warnings.setVisible(bool(comparison.warnings))
        set_role(self.warnings, "caution")
        self.plot.set_draggable(None)
        if tab == _VARIANTS:
            self.plot.show_drawing(partial(draw_variants, self._variant_comparisons, quantity))
        elif tab == "sweep":
            self.plot.show_drawing(partial(draw_sweeps, comparison))
        else:
            self.plot.show_overlay(comparison, quantity)
        table = (
            build_overview_table(self._variant_comparisons, quantity)
            if tab == _VARIANTS
            else comparison.table(tab, quantity)
        )
        self.table.empty_text = "Every setting that was recorded is the same in all these runs."
        self.table.show_table(table)
        notes = " ".join([*table.notes, *comparison.notes])
        self.notes.setText(notes)
        self.notes.setVisible(bool(notes))
        self.export_button.setEnabled(True)

    def _on_row_activated(self, index: QModelIndex) -> None:
        record = self.table.rows.get_record(index.row())
        if self.tab == "runs" and Path(record["file"]).exists():
            self._state.open_run_requested.emit(Path(record["file"]))
        elif self.tab == _VARIANTS and (selection := self.after.selection):
            self.select_tab(self.tabs.tabData(0))
            self.after.set_choices([], replace(selection, variant=record["name"], title=record["name"]))
            self._start_comparison()
