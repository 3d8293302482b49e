"""Which profiles to read, and how to match them."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QLineEdit, QSpinBox

from powermemo_gui.analysis.profiles.diff import DEFAULT_ALPHA
from powermemo_gui.analysis.profiles.eflask import MAX_ALPHA
from powermemo_gui.core.units import parse_number
from powermemo_gui.ui.widgets.controls import Label, PathField, create_button
from powermemo_gui.ui.widgets.layout import Card, create_column, create_row, wrap_layout

_NAME_FILTER = (
    "Runs, folded stacks and perf script text (*.h5 *.folded *.collapsed *.txt *.gz);;All files (*)"
)
# The label, the text while it is empty, the width and the tip of each field.
_SOURCE_FIELDS = {
    "processes": ("Process", "all", 170, "Only these processes, with commas between them"),
    "start_s": ("From", "start", 50, "Seconds from a run's first sample"),
    "end_s": ("To", "end", 50, "Seconds from a run's first sample"),
    "rail": ("Rail", "all", 70, "One of a run's rails, by its name"),
    "split": ("Split", "fitted", 60, "How a run's threads share a rail: fitted, equal or model"),
    "event": ("Event", "time", 60, "Which of perf's events, as in cycles"),
    "unit": (
        "Unit",
        "as stated",
        70,
        "What folded stacks count, as in mJ. 'samples' also ignores perf's periods",
    ),
}
_MATCHING_FIELDS = {
    "framework": (
        "Framework",
        "all libraries",
        100,
        "Libraries or functions, as in libz, libc. All else is then own code",
    ),
    "own": ("Own code", "the program", 100, "More libraries or functions that are the program's own"),
}


@dataclass(frozen=True)
class ProfileSource:
    """The keyword arguments of `read_profile`, which receives the fields by name."""

    path: Path
    start_s: float | None
    end_s: float | None
    rail: str | None
    split: str | None
    event: str | None
    unit: str | None


class ProfileOptionsBar(Card):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.a = PathField("Profile A", _NAME_FILTER, "A run, folded stacks, or the text of perf script")
        self.b = PathField("Profile B", _NAME_FILTER, "Another, to compare with")
        self.swap = create_button("Swap", lambda: self.set_paths(self.b.path(), self.a.path()))
        self.fields: dict[str, QLineEdit] = {}
        self.alpha = QSpinBox(maximum=MAX_ALPHA, value=DEFAULT_ALPHA)
        self.alpha.setKeyboardTracking(False)
        self.alpha.setAccessibleName("Alpha")
        self.alpha.setToolTip("By how many frames two call paths may differ; 0 is exact")
        self.collapse = QCheckBox("Collapse")
        self.shares = QCheckBox("Shares")
        self.collapse.setChecked(True)
        self.collapse.setToolTip("Merge the program's own frames before matching")
        self.shares.setToolTip("Compare per cent of each side's total, as for profiles in unlike units")
        source_widgets = self._create_fields(_SOURCE_FIELDS)
        matching = self._create_fields(_MATCHING_FIELDS)
        self.matching = wrap_layout(
            create_row(Label("Alpha"), self.alpha, *matching, self.collapse, self.shares, spacing=5)
        )
        self.matching.setEnabled(False)
        files = create_row(
            Label("A", "heading"), self.a, Label("B", "heading"), self.b, self.swap, *source_widgets[:2]
        )
        self.set_content(
            create_column(files, create_row(*source_widgets[2:], None, self.matching, spacing=5), spacing=6),
            margin=8,
        )
        for field in (self.a, self.b):
            field.changed.connect(partial(self._on_path_changed, field))
            field.edit.editingFinished.connect(self.changed)
        for signal in (self.alpha.valueChanged, self.collapse.toggled, self.shares.toggled):
            signal.connect(lambda _: self.changed.emit())

    def set_paths(self, a: Path | None, b: Path | None) -> None:
        self.blockSignals(True)
        self.a.set_path(a)
        self.b.set_path(b)
        self.blockSignals(False)
        self.changed.emit()

    def build_sources(self) -> list[ProfileSource]:
        start_s, end_s = (
            parse_number(self.fields[key].text(), _SOURCE_FIELDS[key][0]) for key in ("start_s", "end_s")
        )
        texts = [self.fields[key].text().strip() or None for key in ("rail", "split", "event", "unit")]
        return [
            ProfileSource(path, start_s, end_s, *texts) for path in (self.a.path(), self.b.path()) if path
        ]

    def parse_list_field(self, key: str) -> list[str]:
        return list(filter(None, re.split(r"\s*,\s*", self.fields[key].text().strip())))

    def _on_path_changed(self, field: PathField) -> None:
        """Emit `changed`, except while the path is still being typed."""
        if not (field.edit.isModified() and field.edit.text()):
            self.changed.emit()

    def _create_fields(self, fields: dict[str, tuple[str, str, int, str]]) -> list[Label | QLineEdit]:
        parts: list[Label | QLineEdit] = []
        for key, (label, placeholder, width, tip) in fields.items():
            self.fields[key] = field = QLineEdit(placeholderText=placeholder)
            field.setAccessibleName(label)
            field.setToolTip(tip)
            field.setMinimumWidth(36)
            field.setMaximumWidth(width)
            field.editingFinished.connect(self.changed)
            parts += [Label(label), field]
        return parts
