"""Classifying and loading the files that the user opens, drops or imports."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from powermemo_gui.analysis.campaign.directory import PLAN_FILE
from powermemo_gui.analysis.campaign.status import CampaignStatus
from powermemo_gui.core.errors import PowerMemoError, format_error
from powermemo_gui.experiment.library import get_runs_directory
from powermemo_gui.ui.services.prompts import TaskPrompt
from powermemo_gui.ui.shell.state import ApplicationState

if TYPE_CHECKING:
    from powermemo_gui.importers.sniffing import FileKind

logger = logging.getLogger(__name__)

_NAME_FILTER = "PowerMemo's files (*.h5 campaign.json *.toml *.scenario);;All files (*)"
_OPEN_TASK = "open"


@dataclass
class _ClassifiedFiles:
    """`runs` includes campaign directories. `others` holds one file of each remaining kind."""

    runs: list[Path] = field(default_factory=list)
    stacks: list[Path] = field(default_factory=list)
    others: dict[FileKind, Path] = field(default_factory=dict)


class FileOpener(QObject):
    """Loads runs and campaigns, and emits a signal for each kind of file that a page opens itself.

    Readers are imported on first use, which keeps them out of the start-up time.
    """

    experiment_selected = Signal(object)  # Path
    bench_selected = Signal(object)  # Path
    scenario_selected = Signal(object)  # Path
    stacks_selected = Signal(object)  # list of Path
    run_loading = Signal()
    run_loaded = Signal(object)  # Run
    campaign_loaded = Signal(object)  # CampaignStatus

    def __init__(self, dialog_parent: QWidget, state: ApplicationState) -> None:
        super().__init__(dialog_parent)
        self._dialog_parent = dialog_parent
        self._state = state

    def browse_files(self) -> None:
        names, _ = QFileDialog.getOpenFileNames(
            self._dialog_parent, "Open", str(get_runs_directory()), _NAME_FILTER
        )
        self.open_files([Path(name) for name in names])

    def open_files(self, paths: list[Path]) -> None:
        """Open runs, stacks, an experiment, a bench or a scenario, and offer to import any other file."""
        self._state.banner_reset.emit()
        files = self._classify_files(paths)
        if experiment_path := files.others.pop("experiment", None):
            self.experiment_selected.emit(experiment_path)
        if bench_path := files.others.pop("bench", None):
            self.bench_selected.emit(bench_path)
        if scenario_path := files.others.pop("scenario", None):
            self.scenario_selected.emit(scenario_path)
        if files.stacks:
            self.stacks_selected.emit(files.stacks)
        if len(files.runs) == 2:
            self._state.compare_runs_requested.emit(files.runs[:1], files.runs[1:])
        elif files.runs:
            self.open_run(files.runs[0])
            if len(files.runs) > 1:
                self._state.notice_message.emit(
                    "Only the first run was opened. To compare groups, choose them under Compare."
                )
        if files.others:
            self.import_files(files.others)

    def open_run(self, path: Path) -> None:
        """Load the run file or campaign directory at `path` in the background."""
        logger.info("Opening %s", path)
        tasks = self._state.tasks
        tasks.cancel(_OPEN_TASK)
        stage = f"Opening {path.name}"
        if path.is_dir():
            tasks.start(_OPEN_TASK, stage, lambda _: CampaignStatus.read(path), self.campaign_loaded.emit)
            return
        # Import here, on the GUI thread, and not on the task's.
        from powermemo_gui.ui.services.run_loading import load_run

        self.run_loading.emit()
        tasks.start(_OPEN_TASK, stage, lambda _: load_run(path), self.run_loaded.emit)

    def import_files(self, paths: Mapping[FileKind, Path]) -> None:
        """Show the import dialog with `paths` filled in, and open the run that it creates."""
        from powermemo_gui.ui.dialogs.importing.dialog import ImportDialog

        dialog = ImportDialog(self._dialog_parent, self._state.preferences)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for kind, path in paths.items():
            dialog.paths[kind].set_path(path)
        dialog.imported.connect(self.open_run)
        dialog.open()

    def recover_open_run(self) -> None:
        """Recover the open run's file, and open it again."""
        from powermemo_gui.experiment.recovery import recover_run

        state = self._state
        if not state.run:
            return
        path = state.run.file.path

        def reopen_run(outcome: str) -> None:
            state.status_message.emit(outcome)
            self.open_run(path)

        state.tasks.start(
            "recover",
            "Recovering",
            lambda progress: recover_run(path, TaskPrompt(state.prompts, progress)),
            reopen_run,
        )

    def _classify_files(self, paths: list[Path]) -> _ClassifiedFiles:
        from powermemo_gui.importers.sniffing import detect_file_kind

        files = _ClassifiedFiles()
        for path in paths:
            if path.is_dir() or path.name == PLAN_FILE:
                files.runs.append(path if path.is_dir() else path.parent)
                continue
            try:
                kind = detect_file_kind(path)
            except (PowerMemoError, OSError) as error:
                self._state.error_message.emit(format_error(error))
                continue
            if kind == "stacks":
                files.stacks.append(path)
            elif kind == "run":
                files.runs.append(path)
            elif files.others.setdefault(kind, path) != path:
                self._state.notice_message.emit(
                    f"{path.name} was skipped: only one {kind} file opens at a time."
                )
        return files
