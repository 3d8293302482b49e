"""The steps from training data to a saved model. A change to one step discards the results of later steps."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QComboBox, QStackedWidget, QTabBar, QWidget

from powermemo_gui.analysis.model.fitting import PowerModelFit, fit_power_model, select_training_rows
from powermemo_gui.analysis.model.screening import Screening
from powermemo_gui.analysis.model.search import FitOptions, screen_training_set
from powermemo_gui.analysis.model.tables import build_fit_table
from powermemo_gui.analysis.model.training import TrainingSet
from powermemo_gui.core.errors import PowerMemoError, format_error
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.table import Table
from powermemo_gui.export.model_plot import save_prediction_plot
from powermemo_gui.ui.pages.counters.model.check_panel import CheckPanel
from powermemo_gui.ui.pages.counters.model.panels import CountersPanel, OptionsPanel, ResultPanel
from powermemo_gui.ui.pages.counters.model.run_source import RunSource
from powermemo_gui.ui.pages.counters.model.table_source import TableSource
from powermemo_gui.ui.scene_view import to_png
from powermemo_gui.ui.services.preferences import Preferences
from powermemo_gui.ui.services.tasks import TaskRunner
from powermemo_gui.ui.widgets.controls import Banner, create_button
from powermemo_gui.ui.widgets.keyboard import assign_mnemonics
from powermemo_gui.ui.widgets.layout import STRETCH, create_column, create_row
from powermemo_gui.ui.widgets.message_boxes import choose_save_path

DATA, COUNTERS, OPTIONS, RESULT, CHECK = range(5)
_TITLES = "1  Data", "2  Counters", "3  Fit", "4  Result", "Check a saved model"
_NEXT_LABELS = "Rank the counters", "Next", "Fit", "Save the model…"


class ModelWizard(QWidget):
    status_message = Signal(str)
    saved = Signal(Path)
    model_selected = Signal(Path)

    def __init__(self, tasks: TaskRunner, preferences: Preferences) -> None:
        super().__init__()
        self._tasks = tasks
        self._preferences = preferences
        self.rows: TrainingSet | None = None
        self.fitted: PowerModelFit | None = None
        self._fit_is_saved = False
        self.banner = Banner()
        self.tabs = QTabBar(drawBase=False)
        self._pages = QStackedWidget()
        self.source_choice = QComboBox()
        self._sources = QStackedWidget()
        self.source_choice.setAccessibleName("Source of the training rows")
        self.source_choice.currentIndexChanged.connect(self._choose_source)
        self.table = TableSource(tasks, preferences)
        self.counters = CountersPanel()
        self.options = OptionsPanel()
        self.result = ResultPanel()
        self.checking = CheckPanel(tasks)
        pages = self._sources, self.counters, self.options, self.result, self.checking
        for title, page in zip(_TITLES, pages, strict=True):
            self.tabs.addTab(title)
            self._pages.addWidget(page)
        self.next_button = create_button("", lambda: self._run_reporting_errors(self._advance_step))
        self.plot_button = create_button(
            "Save the plot…", lambda: self._run_reporting_errors(self._save_plot)
        )
        self.use_button = create_button(
            "Use it in runs", self._use_model, "As the meter, or beside one for the split"
        )
        top = create_row(
            self.tabs, STRETCH, self.source_choice, self.plot_button, self.use_button, self.next_button
        )
        self.setLayout(create_column(top, self.banner, self._pages, grow=self._pages))
        self.tabs.currentChanged.connect(self._show_step)
        self.options.changed.connect(self._discard_fit)
        self.checking.failed.connect(self.banner.show_error)
        self.checking.started.connect(self.banner.hide)
        self.saved.connect(self.checking.model.set_path)
        self.runs = RunSource()
        self.add_source("From the bench", self.runs)
        self.add_source("From a table", self.table)
        for part in (self.runs, self.table, self.options, self.checking):
            assign_mnemonics(part)

    def add_source(self, title: str, source: Any) -> None:
        """`source` is a widget with the `changed`, `failed` and `create_reader` of `TableSource`."""
        source.changed.connect(partial(self.source_choice.setCurrentIndex, self._sources.count()))
        source.changed.connect(self._discard_rows)
        source.failed.connect(self.banner.show_error)
        self._sources.addWidget(source)
        self.source_choice.addItem(title)
        self._show_step()

    def _choose_source(self, index: int) -> None:
        self._sources.setCurrentIndex(index)
        self._discard_rows()

    def _discard_rows(self) -> None:
        self.rows = None
        self._discard_fit()

    def _discard_fit(self) -> None:
        self.fitted = None
        self._fit_is_saved = False
        self._tasks.cancel(self)
        self._show_step()

    def _show_step(self) -> None:
        with QSignalBlocker(self.tabs):
            for step_index, prerequisite in (
                (COUNTERS, self.rows),
                (OPTIONS, self.rows),
                (RESULT, self.fitted),
            ):
                if prerequisite is None and self.tabs.currentIndex() == step_index:
                    self.tabs.setCurrentIndex(DATA)
                self.tabs.setTabEnabled(step_index, prerequisite is not None)
        step = self.tabs.currentIndex()
        self._pages.setCurrentIndex(step)
        self.next_button.setText(_NEXT_LABELS[min(step, RESULT)])
        self.next_button.setVisible(step != CHECK)
        self.plot_button.setVisible(step == RESULT)
        self.use_button.setVisible(step >= RESULT)
        self.source_choice.setVisible(step == DATA and self.source_choice.count() > 1)
        self.banner.hide()

    def _run_reporting_errors(self, action: Callable[[], object]) -> None:
        self.banner.hide()
        try:
            action()
        except (PowerMemoError, OSError) as error:
            self.banner.show_error(format_error(error))

    def _advance_step(self) -> None:
        actions = (
            self._rank_counters,
            lambda: self.tabs.setCurrentIndex(OPTIONS),
            self._fit_model,
            self._save_model,
        )
        actions[self.tabs.currentIndex()]()

    def _rank_counters(self) -> None:
        source: Any = self._sources.currentWidget()
        read = source.create_reader()

        def work(_: Progress) -> tuple[TrainingSet, Screening]:
            rows = read()
            return rows, screen_training_set(select_training_rows(rows, FitOptions()), FitOptions())

        def show_result(result: tuple[TrainingSet, Screening]) -> None:
            self.rows, screening = result
            self.counters.show_screening(screening)
            self.options.show_rows(self.rows)
            self._discard_fit()
            self.tabs.setCurrentIndex(COUNTERS)

        self._tasks.start(self, "Ranking the counters", work, show_result, self.banner.show_error)

    def _fit_model(self) -> None:
        rows = self.rows
        options = self.options.build_options()
        hold_out = self.options.hold_out.get_checked()
        assert rows is not None

        def work(progress: Progress) -> tuple[PowerModelFit, dict[str, Table]]:
            fitted = fit_power_model(rows, options, hold_out, progress)
            return fitted, {name: build_fit_table(fitted, name) for name in ("summary", *self.result.tables)}

        def show_result(result: tuple[PowerModelFit, dict[str, Table]]) -> None:
            (self.fitted, tables) = result
            self._fit_is_saved = False
            self.counters.show_screening(self.fitted.search.screening)
            self.result.show_fit(self.fitted.held_out, tables)
            self._show_step()
            self.tabs.setCurrentIndex(RESULT)

        self._tasks.start(self, "Fitting", work, show_result, self.banner.show_error)

    def _suggest_path(self, name: str) -> str:
        return str(Path(self._preferences.get_text("model/folder")) / name)

    def _save_model(self) -> None:
        suggested = self._suggest_path("model.json")
        if self.fitted and (path := choose_save_path(self, "Save the model", suggested, "Models (*.json)")):
            self.fitted.model.save(path, overwrite=True)
            self.status_message.emit(f"Saved {path}.")
            self._fit_is_saved = True
            self.saved.emit(path)

    def _use_model(self) -> None:
        """Emit `model_selected` for the fitted model, saving it first, or for the model being checked."""
        if self.tabs.currentIndex() == RESULT and not self._fit_is_saved:
            self._run_reporting_errors(self._save_model)
            if not self._fit_is_saved:
                return
        if path := self.checking.model.path():
            self.model_selected.emit(path)
        else:
            self.banner.show_error("Choose a model first.")

    def _save_plot(self) -> None:
        suggested = self._suggest_path("model.png")
        if self.fitted and (path := choose_save_path(self, "Save the plot", suggested, "Pictures (*.png)")):
            save_prediction_plot(self.fitted.held_out, path, True, to_png)
            self.status_message.emit(f"Saved {path}.")
