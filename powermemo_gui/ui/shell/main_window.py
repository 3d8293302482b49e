"""The main window: it builds the pages, connects the actions and selects the page to show."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QSize, QTimer
from PySide6.QtGui import QAction, QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QMainWindow, QStackedWidget

from powermemo_gui.analysis.campaign.status import CampaignStatus
from powermemo_gui.ui import theme
from powermemo_gui.ui.dialogs.shortcuts import ShortcutsDialog
from powermemo_gui.ui.pages.counters.page import CountersPage
from powermemo_gui.ui.pages.measure.page import MeasurePage
from powermemo_gui.ui.pages.profiles.page import ProfilesPage
from powermemo_gui.ui.pages.results.placeholder import NoRunPlaceholder
from powermemo_gui.ui.services.preferences import Preferences
from powermemo_gui.ui.services.tasks import TaskProgress
from powermemo_gui.ui.shell.actions import WindowActions
from powermemo_gui.ui.shell.control_bar import ControlBar
from powermemo_gui.ui.shell.file_opener import FileOpener
from powermemo_gui.ui.shell.help import save_diagnostics, show_about
from powermemo_gui.ui.shell.menus import MenuBar
from powermemo_gui.ui.shell.page_bar import PageBar
from powermemo_gui.ui.shell.run_control import RunControl
from powermemo_gui.ui.shell.state import ApplicationState, PageId
from powermemo_gui.ui.widgets.commands import Command, CommandButton
from powermemo_gui.ui.widgets.controls import Banner, FilterField
from powermemo_gui.ui.widgets.layout import create_column, create_row, wrap_layout
from powermemo_gui.ui.widgets.message_boxes import confirm

if TYPE_CHECKING:
    from powermemo_gui.analysis.run import Run
    from powermemo_gui.ui.pages.bench.page import BenchPage
    from powermemo_gui.ui.pages.compare.page import ComparePage
    from powermemo_gui.ui.pages.measure.experiment_panel import ExperimentPanel
    from powermemo_gui.ui.pages.results.page import ResultsPage
    from powermemo_gui.ui.pages.runs.page import RunsPage
    from powermemo_gui.ui.pages.scenario.page import ScenarioPage
    from powermemo_gui.ui.pages.target.page import TargetPage

logger = logging.getLogger(__name__)

_PRELOAD_DELAY_MS = 100
_STATUS_TIMEOUT_MS = 4000


class MainWindow(QMainWindow):
    """A page that is a cached property is imported and built on first use, which shortens start-up."""

    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("PowerMemo")
        self.setAcceptDrops(True)
        self._is_closing = False
        self.preferences = Preferences()
        with theme.defer_style_sheet(self.preferences.get_text("theme")):
            self.state = ApplicationState(self, self.preferences)
            self.tasks = self.state.tasks
            self.opener = FileOpener(self, self.state)
            self.commands = WindowActions(self)
            self.bar = ControlBar()
            self.banner = Banner()
            self.pages = PageBar(self.preferences)
            self.measure = MeasurePage(self.state)
            self.profiles = ProfilesPage(self.state)
            self.counters = CountersPage(self.state)
            self.control = RunControl(self.bar, self.measure, self.state)
            self._build_layout()
            self._menus = MenuBar(self.commands, self.pages.actions(), self.preferences)
            self.setMenuBar(self._menus)
            self._connect_signals()
            self._connect_actions()
            self._restore_session()

    @cached_property
    def scenario(self) -> ScenarioPage:
        from powermemo_gui.ui.pages.scenario.page import ScenarioPage

        return self.pages.install_page(PageId.SCENARIO, ScenarioPage(self.state))

    @cached_property
    def bench(self) -> BenchPage:
        from powermemo_gui.ui.pages.bench.page import BenchPage

        return self.pages.install_page(PageId.BENCH, BenchPage(self.state))

    @cached_property
    def target(self) -> TargetPage:
        from powermemo_gui.ui.pages.target.page import TargetPage

        return self.pages.install_page(PageId.TARGET, TargetPage(self.state))

    @cached_property
    def results(self) -> ResultsPage:
        from powermemo_gui.ui.pages.results.page import ResultsPage

        page = ResultsPage(self.state)
        self._results_stack.addWidget(page)
        self.preferences.restore_splitters(self._results_stack)
        return page

    @cached_property
    def compare(self) -> ComparePage:
        from powermemo_gui.ui.pages.compare.page import ComparePage

        return self.pages.install_page(PageId.COMPARE, ComparePage(self.state))

    @cached_property
    def runs(self) -> RunsPage:
        from powermemo_gui.ui.pages.runs.page import RunsPage

        return self.pages.install_page(PageId.RUNS, RunsPage(self.state))

    def open_files(self, paths: list[Path]) -> None:
        self.opener.open_files(paths)

    def open_run(self, path: Path) -> None:
        self.opener.open_run(path)

    def show_results(self) -> ResultsPage:
        """Select the Results page and return it."""
        self.pages.show_page(self._results_stack)
        return self.results

    def test_connection(self) -> None:
        self.pages.show_page(self.target)
        self.target.test_button.click()

    def focus_filter(self) -> None:
        """Focus the current page's filter field, or that of the Results page if it has none."""
        if not self.pages.find_active_widgets(FilterField):
            self.show_results()
        if fields := self.pages.find_active_widgets(FilterField):
            fields[0].setFocus()
            fields[0].selectAll()

    def set_theme(self, name: str) -> None:
        """Apply and store one of `theme.CHOICES`."""
        self.preferences.set_value("theme", name)
        theme.apply_theme(name)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        self.open_files([Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()])

    def closeEvent(self, event: QCloseEvent) -> None:
        event.ignore()
        if not self._is_closing:
            question = "A run is being recorded. Closing stops it, and keeps all of its data."
            if self.state.is_recording and not confirm(self, question, "Stop and close", "Keep recording"):
                return
            if not (self.state.release_bench() and self.measure.experiment.confirm_discard()):
                return
            self._is_closing = True
        if self.state.is_recording:  # the window closes when the recorder has finished the file
            self.control.stop()
            return
        self.preferences.set_value("geometry", self.saveGeometry())
        self.preferences.save_splitters(self.pages.stack)
        self.tasks.close()
        event.accept()

    def _build_layout(self) -> None:
        placeholder = NoRunPlaceholder()
        placeholder.past_runs_requested.connect(lambda: self.pages.show_page(self.runs))
        placeholder.open_requested.connect(self.commands.open_files.trigger)
        placeholder.import_requested.connect(self.commands.import_files.trigger)
        self._results_stack = QStackedWidget()
        self._results_stack.addWidget(placeholder)

        self.pages.add_page(PageId.MEASURE, self.measure)
        self.pages.add_lazy_page(PageId.SCENARIO, lambda: self.scenario)
        self.pages.add_lazy_page(PageId.BENCH, lambda: self.bench)
        self.pages.add_lazy_page(PageId.TARGET, lambda: self.target)
        self.pages.add_page(PageId.RESULTS, self._results_stack)
        self.pages.add_page(PageId.COUNTERS, self.counters)
        self.pages.add_lazy_page(PageId.COMPARE, lambda: self.compare)
        self.pages.add_page(PageId.PROFILES, self.profiles)
        self.pages.add_lazy_page(PageId.RUNS, lambda: self.runs)

        page_layout = create_column(self.banner, self.pages.stack, grow=self.pages.stack)
        page_layout.setContentsMargins(8, 8, 8, 0)
        body_layout = create_row(self.pages, page_layout, spacing=0, grow=page_layout)
        self.setCentralWidget(wrap_layout(create_column(self.bar, body_layout, spacing=0, grow=body_layout)))
        self.statusBar().setSizeGripEnabled(False)
        self.statusBar().addPermanentWidget(TaskProgress(self.tasks))

    def _connect_signals(self) -> None:
        state = self.state
        state.status_message.connect(self.statusBar().showMessage)
        state.error_message.connect(self.banner.show_error)
        state.notice_message.connect(self.banner.show_notice)
        state.banner_reset.connect(self.banner.hide)
        state.open_run_requested.connect(self.open_run)
        state.compare_runs_requested.connect(self._compare_runs)
        state.compare_campaign_requested.connect(self._compare_campaign)
        state.experiment_form.edit_scenario.clicked.connect(lambda: self.pages.show_page(self.scenario))

        opener = self.opener
        opener.experiment_selected.connect(lambda path: self._show_experiment().open(path))
        opener.bench_selected.connect(self._open_bench)
        opener.scenario_selected.connect(self._open_scenario)
        opener.stacks_selected.connect(self._open_stacks)
        opener.run_loading.connect(lambda: self.results)  # build the page before it gets the run
        opener.run_loaded.connect(self._show_run)
        opener.campaign_loaded.connect(self._show_campaign)

        self._menus.example_selected.connect(lambda path: self._show_experiment().load_example(path))
        self._menus.recent_file_selected.connect(lambda path: self.open_files([path]))
        self.control.started.connect(self._on_recording_started)
        self.control.ended.connect(self._on_recording_ended)
        QApplication.styleHints().colorSchemeChanged.connect(self._reapply_theme)

    def _connect_actions(self) -> None:
        actions = self.commands
        handlers: dict[QAction, Callable[[], object]] = {
            actions.new_experiment: lambda: self._show_experiment().create_experiment(),
            actions.open_files: self.opener.browse_files,
            actions.save: self._save_document,
            actions.save_experiment_as: self.measure.experiment.save_as,
            actions.import_files: lambda: self.opener.import_files({}),
            actions.recover_run: self.opener.recover_open_run,
            actions.quit: self.close,
            actions.start_or_stop: self.bar.start.click,
            actions.test_connection: self.test_connection,
            actions.run_on_lab_bench: self._show_lab_dialog,
            actions.focus_filter: self.focus_filter,
            actions.zoom_to_range: lambda: self.show_results().zoom_to_range(),
            actions.go_to_peak: lambda: self.show_results().go_to_peak(),
            actions.name_range: lambda: self.show_results().name_range(),
            actions.next_slice: lambda: self.show_results().step_inspector(1),
            actions.previous_slice: lambda: self.show_results().step_inspector(-1),
            actions.edit_alignment: lambda: self.show_results().edit_alignment(),
            actions.toggle_logarithmic: lambda: self.show_results().options.toggle_logarithmic(),
            actions.show_shortcuts: lambda: ShortcutsDialog(self, self._menus.actions_by_menu).open(),
            actions.save_diagnostics: lambda: save_diagnostics(self, self.state),
            actions.show_about: lambda: show_about(self),
        }
        for command, action in actions.page_commands.items():
            handlers[action] = partial(self._execute_page_command, command)
        stored_theme = self.preferences.get_text("theme") or theme.CHOICES[0]
        for name, action in actions.themes.items():
            action.setChecked(name == stored_theme)
            handlers[action] = partial(self.set_theme, name)
        for action, handler in handlers.items():
            action.triggered.connect(lambda _=False, handler=handler: handler())

    def _restore_session(self) -> None:
        if not self.restoreGeometry(self.preferences.get_bytes("geometry")):
            self.resize(self.screen().availableSize().boundedTo(QSize(1400, 900)) - QSize(0, 30))
        if notice := self.measure.experiment.restore_last_experiment():
            self.banner.show_notice(notice)
        self.control.show_bench()

    def _reapply_theme(self) -> None:
        theme.apply_theme(self.preferences.get_text("theme"))

    def _execute_page_command(self, command: Command) -> None:
        for command_button in self.pages.find_active_widgets(CommandButton):
            if command_button.command is command:
                command_button.click()
                return
        message = f"{command.label.rstrip('…')} has nothing to act on here."
        self.statusBar().showMessage(message, _STATUS_TIMEOUT_MS)

    def _save_document(self) -> None:
        if self.pages.current_page_id is PageId.BENCH:
            self.bench.save()
        else:
            self.measure.experiment.save()

    def _show_lab_dialog(self) -> None:
        from powermemo_gui.ui.dialogs.lab import LabDialog  # its HTTP client is slow to import

        dialog = self.findChild(LabDialog) or LabDialog(self, self.state)
        dialog.show_experiment()

    def _show_experiment(self) -> ExperimentPanel:
        self.pages.show_page(self.measure)
        self.measure.show_experiment()
        return self.measure.experiment

    def _open_bench(self, path: Path) -> None:
        self.pages.show_page(self.bench)
        self.bench.open(path.absolute())

    def _open_scenario(self, path: Path) -> None:
        self.pages.show_page(self.scenario)
        if self.state.is_recording:
            self.banner.show_notice(f"{path.name} was not opened. Wait until the run has ended.")
        else:
            self.scenario.files.open(path)

    def _open_stacks(self, paths: list[Path]) -> None:
        self.profiles.open(paths)
        self.pages.show_page(self.profiles)

    def _compare_runs(self, before: list[Path] | None, after: list[Path] | None) -> None:
        if self.compare.set_sides(before, after):
            self.pages.show_page(self.compare)
        else:
            self.statusBar().showMessage(f"Now choose the runs {'after' if before else 'before'}.")

    def _compare_campaign(self, status: CampaignStatus) -> None:
        self.compare.set_campaign(status)
        self.pages.show_page(self.compare)

    def _show_campaign(self, status: CampaignStatus) -> None:
        self.preferences.add_recent(status.directory)
        self.control.show_campaign(status)
        if status.comparable and (status.finished or self.state.is_recording):
            self._compare_campaign(status)
        else:
            self.pages.show_page(self.measure)

    def _show_run(self, run: Run) -> None:
        self.state.set_run(run)
        self._results_stack.setCurrentWidget(self.results)
        self.commands.set_run_actions_enabled(True)
        self.show_results()
        if self.counters.select_tab_for_run(run):
            self.pages.show_page(self.counters)
        self.preferences.add_recent(run.file.path)

    def _on_recording_started(self) -> None:
        self.banner.hide()
        self.statusBar().clearMessage()
        # Build the plots and the Results page now, so that neither delays the first data or the results.
        QTimer.singleShot(_PRELOAD_DELAY_MS, self, self.measure.live.build_plots)
        QTimer.singleShot(_PRELOAD_DELAY_MS, self, lambda: self.results)
        may_play_scenario = self.control.campaign or self.state.experiment_form.scenario.get_text().strip()
        # The Scenario page must exist from the start of the run to receive all of its events.
        scenario_page = self.scenario if may_play_scenario else None
        if self.control.campaign or not (scenario_page and scenario_page.isVisible()):
            self.pages.show_page(self.measure)

    def _on_recording_ended(self, path: Path | None) -> None:
        logger.info("Recording ended; output: %s", path)
        if path:
            self.preferences.add_recent(path)
            self.statusBar().showMessage(f"Saved {path}.")
        if self._is_closing:
            self.close()
        elif path:
            self.open_run(path)
