"""A run's counters, live memory bandwidth and the power model."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget

from powermemo_gui.experiment.config.model_training import build_training_experiment
from powermemo_gui.experiment.config.preset_check import build_preset_check
from powermemo_gui.ui.pages.counters.live import LivePanel
from powermemo_gui.ui.pages.counters.model.tab import ModelTab
from powermemo_gui.ui.shell.state import ApplicationState
from powermemo_gui.ui.widgets.layout import STRETCH, create_column, create_row

if TYPE_CHECKING:
    from powermemo_gui.analysis.run import Run
    from powermemo_gui.ui.pages.counters.run_panel import RunPanel

LIVE = "live"
MODEL = "model"
_TAB_TITLES = {
    "events": "Events",
    "counts": "Counts",
    "intervals": "Intervals",
    "correlations": "Correlation",
    "bandwidth": "Bandwidth",
    "streams": "Preset check",
    LIVE: "Live bandwidth",
    MODEL: "Power model",
}
_MICROBENCHMARK_PROGRAM = "pmemo_bench"


class CountersPage(QWidget):
    """Nothing is built or computed for a run until the page is shown."""

    def __init__(self, state: ApplicationState) -> None:
        super().__init__()
        self._state = state
        self._panel: RunPanel | None = None
        self.model = ModelTab(state.tasks, state.preferences)
        self.live = LivePanel()
        self.tabs = QTabBar(drawBase=False, expanding=False)
        for name, title in _TAB_TITLES.items():
            self.tabs.setTabData(self.tabs.addTab(title), name)
        self._stack = QStackedWidget()
        self._stack.addWidget(self.live)
        self._stack.addWidget(self.model)
        self.setLayout(
            create_column(create_row(self.tabs, STRETCH), self._stack, spacing=4, grow=self._stack)
        )

        self.tabs.currentChanged.connect(self._refresh_tab)
        self.model.status_message.connect(state.status_message)
        self.model.training_requested.connect(
            lambda: state.built_in_run_requested.emit(build_training_experiment)
        )
        self.model.model_selected.connect(self._use_model)
        state.session.event_received.connect(self.live.handle_event)
        state.run_opened.connect(self._on_run_opened)
        state.range_changed.connect(self._refresh_tab)

    @property
    def panel(self) -> RunPanel:
        """The panel for the open run's tables, built on first use."""
        if self._panel is None:
            from powermemo_gui.ui.pages.counters.run_panel import RunPanel

            state = self._state
            self._panel = RunPanel(state.tasks, state.preferences)
            self._panel.status_message.connect(state.status_message)
            self._panel.check_requested.connect(self._check_preset)
            self._panel.options_bar.changed.connect(state.counter_options_changed)
            self._panel.range_selected.connect(state.set_range)
            self._stack.addWidget(self._panel)
            state.preferences.restore_splitters(self._panel)
        return self._panel

    def select_tab(self, name: str) -> None:
        self.tabs.setCurrentIndex(list(_TAB_TITLES).index(name))

    def select_tab_for_run(self, run: Run) -> bool:
        """Select the tab for a preset check or a training run. Return False for any other run."""
        if "streams" in run.table_names:
            self.select_tab("streams")
            return True
        if _is_training_run(run):
            self.model.set_training_run(run.file.path)
            self.select_tab(MODEL)
            return True
        return False

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._refresh_tab()

    def _on_run_opened(self) -> None:
        if self._panel:
            self._panel.release_run()
        self._refresh_tab()

    def _check_preset(self, preset: str) -> None:
        self._state.built_in_run_requested.emit(partial(build_preset_check, preset=preset))

    def _use_model(self, path: Path) -> None:
        self._state.experiment_form.target.paths["model"].set_path(path)
        self._state.status_message.emit(f"Runs now use {path.name}. The Target page shows it.")

    def _refresh_tab(self) -> None:
        if not self.isVisible():
            return
        name = self.tabs.tabData(self.tabs.currentIndex())
        if name == LIVE:
            self._stack.setCurrentWidget(self.live)
        elif name == MODEL:
            self._stack.setCurrentWidget(self.model)
        else:
            self._stack.setCurrentWidget(self.panel)
            self.panel.show_tab(self._state.run, name, self._state.range_s)


def _is_training_run(run: Run) -> bool:
    """Return whether the script stored in `run` starts with the microbenchmark program."""
    script = run.file.documents.get("run.sh", "")
    return script.split()[:1] == [_MICROBENCHMARK_PROGRAM]
