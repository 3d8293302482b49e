"""Selecting the runs of each side, and comparing the selections."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QComboBox, QFileDialog, QWidget

from powermemo_gui.analysis.campaign.directory import CampaignPlan
from powermemo_gui.analysis.campaign.status import CampaignStatus
from powermemo_gui.analysis.comparison.comparing import ALL_BREAKDOWNS, compare_groups
from powermemo_gui.analysis.comparison.comparison import Comparison
from powermemo_gui.analysis.comparison.groups import (
    RunGroup,
    build_group,
    build_variant_group,
    build_variant_groups,
)
from powermemo_gui.analysis.comparison.run_summary import ComparisonScope
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress
from powermemo_gui.experiment.library import get_runs_directory, list_runs
from powermemo_gui.ui.widgets.controls import Label, create_tool_button
from powermemo_gui.ui.widgets.layout import create_row

logger = logging.getLogger(__name__)

_MAX_LISTED_RUNS = 40


@dataclass(frozen=True)
class RunSelection:
    """Run files and directories or, if `variant` is set, one campaign directory."""

    paths: tuple[Path, ...]
    variant: str | None = None
    title: str = field(default="", compare=False)

    @classmethod
    def from_paths(cls, paths: Sequence[Path]) -> "RunSelection":
        suffix = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        return cls(tuple(path.resolve() for path in paths), title=paths[0].name + suffix)

    def load_group(self) -> RunGroup:
        return (
            build_group(self.paths)
            if self.variant is None
            else build_variant_group(CampaignStatus.read(self.paths[0]), self.variant)
        )


def list_variant_selections(directory: Path, plan: CampaignPlan) -> list[RunSelection]:
    description = f"{plan.name}, {plan.created[:16].replace('T', ' ')}"
    return [
        RunSelection((directory.resolve(),), variant, f"{variant or f'{plan.repeat} runs'} – {description}")
        for variant in plan.variants
    ]


def list_recent_selections(recent: Sequence[Path], progress: Progress) -> list[RunSelection]:
    """Return the newest runs, and the variants of the newest campaigns."""
    selections = []
    for run in list(list_runs(recent, progress))[:_MAX_LISTED_RUNS]:
        path = Path(run["file"])
        if path.is_dir():
            try:
                selections += list_variant_selections(path, CampaignPlan.read(path))
            except InputError as error:
                logger.warning("Campaign %s is not listed: %s", path, error)
        elif run["status"] not in ("failed", "unreadable"):
            selections.append(RunSelection((path,), title=f"{run['name']}, {run['created']}"))
    return selections


def compare_selections(
    before: RunSelection, after: RunSelection, scope: ComparisonScope, progress: Progress
) -> tuple[Comparison, list[Comparison]]:
    """Return the comparison, and comparisons of the totals of all variants.

    The list is empty unless both sides belong to one campaign with more than two variants.
    """
    same_campaign = before.paths == after.paths and before.variant and after.variant
    groups = build_variant_groups(before.paths[0], before.variant) if same_campaign else [before.load_group()]
    (comparison,) = compare_groups([groups[0], after.load_group()], scope, ALL_BREAKDOWNS, progress)
    family = compare_groups(groups, scope, (), progress) if len(groups) > 2 else []
    return replace(comparison, family=len(family) or 1), family


class SidePicker(QWidget):
    changed = Signal()

    def __init__(self, title: str) -> None:
        super().__init__()
        self._title = title
        self._selections: list[RunSelection] = []
        self.choices = QComboBox(
            placeholderText="Choose a run, a variant or a group", minimumContentsLength=12
        )
        self.choices.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.choices.setAccessibleName(title)
        self.choices.currentIndexChanged.connect(self.changed)
        self.files_button = create_tool_button("Files…", self._browse_files, "One run, or several as a group")
        self.directory_button = create_tool_button(
            "Folder…", self._browse_directory, "All the runs in a folder"
        )
        self.setLayout(
            create_row(
                Label(title, "heading"),
                self.choices,
                self.files_button,
                self.directory_button,
                spacing=4,
                grow=self.choices,
            )
        )

    @property
    def selection(self) -> RunSelection | None:
        index = self.choices.currentIndex()
        return self._selections[index] if (index) >= 0 else None

    def set_choices(self, selections: Sequence[RunSelection], selected: RunSelection | None = None) -> None:
        """Prepend `selections` to the entries and select `selected`, without emitting `changed`."""
        selected = selected or self.selection
        self._selections = list(dict.fromkeys([*selections, *self._selections, *filter(None, [selected])]))
        with QSignalBlocker(self.choices):
            self.choices.clear()
            self.choices.addItems([selection.title for selection in self._selections])
            self.choices.setCurrentIndex(self._selections.index(selected) if selected else -1)

    def _browse_files(self) -> None:
        self._select_paths(
            QFileDialog.getOpenFileNames(self, self._title, str(get_runs_directory()), "Runs (*.h5)")[0]
        )

    def _browse_directory(self) -> None:
        self._select_paths([QFileDialog.getExistingDirectory(self, self._title, str(get_runs_directory()))])

    def _select_paths(self, names: list[str]) -> None:
        if any(names):
            self.set_choices([], RunSelection.from_paths(list(map(Path, names))))
            self.changed.emit()
