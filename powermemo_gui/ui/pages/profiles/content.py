"""The Profiles page's widgets, and reading the selected profiles off the GUI thread."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QStackedWidget, QWidget

from powermemo_gui.analysis.profiles.diff import compute_difference
from powermemo_gui.analysis.profiles.difference import Difference
from powermemo_gui.analysis.profiles.reshaping import filter_processes
from powermemo_gui.charts.flame import DifferentialFlameGraph, FlameGraph
from powermemo_gui.core.calltree import CallTree
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress
from powermemo_gui.importers.stacks.profiles import read_profile
from powermemo_gui.ui.pages.profiles.diff_view import DiffView
from powermemo_gui.ui.pages.profiles.options_bar import ProfileOptionsBar, ProfileSource
from powermemo_gui.ui.services.tasks import TaskRunner
from powermemo_gui.ui.widgets.controls import Label, set_role
from powermemo_gui.ui.widgets.layout import create_card, create_column
from powermemo_gui.ui.widgets.profile.view import ProfileView

_HINT = (
    "Choose a profile as A, or drop it here, to see which functions spent the energy.\n\n"
    "Choose another as B to see which tasks cost more, or less, in it."
)


class ProfilesContent(QWidget):
    status_message = Signal(str)

    def __init__(self, tasks: TaskRunner) -> None:
        super().__init__()
        self._tasks = tasks
        self._trees: dict[tuple[ProfileSource, int], CallTree] = {}
        self._last_request: object = None
        self.options_bar = ProfileOptionsBar()
        self.profile = ProfileView()
        self.diff = DiffView(tasks)
        self.message = Label(_HINT, "muted", wrap=True)
        self._stack = QStackedWidget()
        self.message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._message_card = create_card(create_column(self.message), 60)
        self._profile_card = create_card(create_column(self.profile), 6)
        for part in (self._message_card, self._profile_card, self.diff):
            self._stack.addWidget(part)
        self.setLayout(create_column(self.options_bar, self._stack, grow=self._stack))
        self.options_bar.changed.connect(self._load_profiles)
        self.profile.status_message.connect(self.status_message)
        self.diff.status_message.connect(self.status_message)

    def open(self, paths: list[Path]) -> None:
        if len(paths) > 2:
            self.status_message.emit("Only the first two files were opened: a difference has two sides.")
        for field in self.options_bar.fields.values():  # they were meant for other files
            field.clear()
        self._last_request = None
        self.options_bar.set_paths(*[*paths, None, None][:2])

    def _load_profiles(self) -> None:
        options = self.options_bar
        try:
            sources = options.build_sources()
        except InputError as error:
            self._show_error(str(error))
            return
        processes = options.parse_list_field("processes")
        names = [source.path.name for source in sources]
        compare = partial(
            compute_difference,
            alpha=options.alpha.value(),
            framework=options.parse_list_field("framework"),
            own=options.parse_list_field("own"),
            collapsing=options.collapse.isChecked(),
            processes=processes,
            shares=options.shares.isChecked(),
        )
        request = (sources, compare.keywords)
        if request == self._last_request:  # a field has only lost the focus
            return
        self._tasks.cancel(self)
        self._last_request = request
        options.matching.setEnabled(len(sources) == 2)
        if len(sources) == 2:
            work = partial(self._compute_difference, sources, compare)
            self._tasks.start(
                self, "Comparing", work, partial(self._show_difference, names), self._show_error
            )
        elif sources:
            read = partial(self._build_flame, sources, processes)
            self._tasks.start(self, "Reading", read, partial(self._show_profile, names[0]), self._show_error)
        else:
            self._show_message(_HINT, "muted")

    def _read_trees(self, sources: list[ProfileSource], progress: Progress) -> list[CallTree]:
        """Return the call tree of each source, cached by its options and its file's modification time."""
        keys = [(source, source.path.stat().st_mtime_ns) for source in sources]
        self._trees = {key: tree for key, tree in self._trees.items() if key in keys}
        for key in keys:
            if key not in self._trees:
                self._trees[key] = read_profile(**vars(key[0]), progress=progress)
        return [self._trees[key] for key in keys]

    def _build_flame(
        self, sources: list[ProfileSource], processes: list[str], progress: Progress
    ) -> FlameGraph:
        return FlameGraph(filter_processes(self._read_trees(sources, progress), processes)[0])

    def _compute_difference(
        self, sources: list[ProfileSource], compare: Callable[..., Difference], progress: Progress
    ) -> tuple[Difference, DifferentialFlameGraph]:
        difference = compare(*self._read_trees(sources, progress), progress=progress)
        return difference, DifferentialFlameGraph(difference)

    def _show_profile(self, name: str, flame: FlameGraph) -> None:
        self._stack.setCurrentWidget(self._profile_card)
        self.profile.name = name
        self.profile.show_tree(flame.tree, flame=flame)

    def _show_difference(self, names: list[str], result: tuple[Difference, DifferentialFlameGraph]) -> None:
        self._stack.setCurrentWidget(self.diff)
        self.diff.show_difference(*result, names)

    def _show_error(self, message: str) -> None:
        """Replace the views with `message`, so that results of an earlier request are not left visible."""
        self._tasks.cancel(self)
        self._last_request = None
        self._show_message(message[:2000], "bad")

    def _show_message(self, text: str, role: str) -> None:
        self.message.setText(text)
        set_role(self.message, role)
        self._stack.setCurrentWidget(self._message_card)
