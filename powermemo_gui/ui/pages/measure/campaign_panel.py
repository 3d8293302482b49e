"""A campaign's progress and its results so far."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QModelIndex, Qt, Signal
from PySide6.QtWidgets import QInputDialog, QProgressBar

from powermemo_gui.analysis.campaign.directory import MAX_REPEATS, PlannedRunOutcome
from powermemo_gui.analysis.campaign.status import CampaignStatus
from powermemo_gui.analysis.comparison.columns import select_columns
from powermemo_gui.core.table import Table
from powermemo_gui.experiment.campaign.runner import CampaignRunStarted
from powermemo_gui.ui.scene_view import SceneView
from powermemo_gui.ui.widgets.changes_view import ChangesView
from powermemo_gui.ui.widgets.controls import ElidedLabel, Label, SourceBadge, create_button
from powermemo_gui.ui.widgets.layout import STRETCH, Card, create_column, create_row

_MAX_LINES = 4


class CampaignPanel(Card):
    """`resume_requested` carries the campaign's directory and the number of repeats to add."""

    closed = Signal()
    resume_requested = Signal(object, int)
    compared = Signal(object)
    run_selected = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.running = False
        self._files: list[str | None] = []
        self.status: CampaignStatus | None = None
        self._name = ElidedLabel(role="title")
        self._badge = SourceBadge()
        self.progress = ElidedLabel(role="muted")
        self._bar = QProgressBar(textVisible=False)
        self._bar.setAccessibleName("Progress of the campaign")
        self.results = Label(wrap=True)
        self.problem = Label(role="bad", wrap=True)
        self._dots = SceneView("Each run's total")
        self.runs = ChangesView()
        self._dots.setFixedHeight(170)
        self.runs.setAccessibleName("The campaign's runs")
        self.runs.activated.connect(self._open_run)
        self.resume_button = create_button(
            "Resume", self._request_resume, "Record the runs that are missing or failed"
        )
        self.add_runs_button = create_button("Add runs…", self._add_runs, "More repeats narrow the interval")
        self.compare_button = create_button(
            "Compare", lambda: self.compared.emit(self.status), "Where the variants differ"
        )
        self._close_button = create_button("Close", self.closed.emit, "Back to the experiment")
        heading = create_row(self._name, self._badge, grow=self._name)
        buttons = create_row(
            self.resume_button,
            self.add_runs_button,
            self.compare_button,
            STRETCH,
            self._close_button,
            spacing=4,
        )
        parts = heading, self.progress, self._bar, self.results, self.problem, self._dots, self.runs, buttons
        self.set_content(create_column(*parts, spacing=6, grow=self.runs))

    def set_running(self, running: bool) -> None:
        self.running = running
        self._update_enabled()

    def show_status(self, status: CampaignStatus) -> None:
        self.status = status
        self._name.setText(status.plan.name)
        self._badge.show_source(status.source)
        self.progress.setText(status.describe_progress())
        self._bar.setMaximum(len(status.outcomes))
        self._bar.setValue(sum(outcome.status in ("complete", "failed") for outcome in status.outcomes))
        variants = status.variants()
        lines = _format_variant_lines(variants)
        if len(lines) > _MAX_LINES:
            lines[_MAX_LINES:] = [f"Compare has {len(lines) - _MAX_LINES} more."]
        self.results.setText("\n".join([*lines, *variants.notes]))
        failed = [
            f"Left out: {outcome.slot.title}. {outcome.problem[:300]}" for outcome in status.failed[-1:]
        ]
        self.problem.setText("".join(failed))
        self.problem.setVisible(bool(failed))
        has_energy = bool(status.source) or not any(outcome.is_counted for outcome in status.outcomes)
        name, title, unit = ("energy_j", "Energy", "J") if has_energy else ("duration_s", "Duration", "s")
        from powermemo_gui.charts.comparison import draw_dots  # this imports all of the analysis

        groups = [(variant, status.get_figures(variant, name)) for variant in status.plan.variants]
        self._dots.show_drawing(
            partial(draw_dots, groups, f"{title} of each run, and the mean's interval", unit)
        )
        self._show_runs(status)
        self._update_enabled()

    def show_run_started(self, run_started: CampaignRunStarted) -> None:
        self.progress.setText(run_started.format_caption())
        if status := self.status:
            outcomes = [
                PlannedRunOutcome(run_started.slot, "recording")
                if outcome.slot == run_started.slot
                else outcome
                for outcome in status.outcomes
            ]
            self._show_runs(replace(status, outcomes=outcomes))
            index = next(index for index, outcome in enumerate(outcomes) if outcome.slot == run_started.slot)
            self.runs.scrollTo(self.runs.rows.index(index, 0))

    def _show_runs(self, status: CampaignStatus) -> None:
        table = status.runs()
        self._files = table.column("file")
        self.runs.show_table(
            select_columns(table, (name for name in table.names if name not in ("source", "file")))
        )

    def _update_enabled(self) -> None:
        status = self.status
        idle = not self.running
        self.resume_button.setEnabled(bool(idle and status and (status.failed or not status.finished)))
        self.add_runs_button.setEnabled(bool(idle and status and status.plan.repeat < MAX_REPEATS))
        self.compare_button.setEnabled(bool(status and status.comparable))
        self._close_button.setEnabled(idle)

    def _request_resume(self) -> None:
        if self.status:
            self.resume_requested.emit(self.status.directory, 0)

    def _add_runs(self) -> None:
        if status := self.status:
            max_added = MAX_REPEATS - status.plan.repeat
            added_count, accepted = QInputDialog.getDouble(
                self,
                "Add runs",
                "How many more of each variant?",
                min(status.plan.repeat, max_added),
                1,
                max_added,
                0,
                Qt.WindowType.Dialog,
            )
            if accepted:
                self.resume_requested.emit(status.directory, round(added_count))

    def _open_run(self, index: QModelIndex) -> None:
        if file := self._files[self.runs.rows.get_source_row(index.row())]:
            self.run_selected.emit(Path(file))


def _format_variant_lines(variants: Table) -> list[str]:
    lines = []
    for variant in variants:
        texts = {column.name: column.format_cell(variant[column.name]) for column in variants.columns}
        mean = " ± ".join(filter(None, [texts["energy_j"], texts["ci_j"]])) or texts["duration_s"]
        change = f", {texts['change_percent']}: {texts['verdict']}" if texts["change_percent"] else ""
        lines.append(f"{texts['variant'] or 'Mean'}: {mean or 'no run yet'}{change}")
    return lines
