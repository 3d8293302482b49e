"""Editing a campaign's variants."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QFormLayout,
    QLineEdit,
    QListWidget,
    QWidget,
)

from powermemo_gui.core.errors import InputError, PowerMemoError, format_error
from powermemo_gui.core.units import parse_number
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.experiment.config.variants import Variant, apply_sweeps
from powermemo_gui.ui.widgets.controls import Label, create_button, create_field_label
from powermemo_gui.ui.widgets.layout import create_column, create_row, wrap_layout
from powermemo_gui.ui.widgets.text_views import ScriptEditor

_INHERITED = "The experiment's"


@dataclass
class _VariantDraft:
    """The unvalidated text of one variant's fields, and the variant that it started from."""

    variant: Variant
    texts: dict[str, str]

    @classmethod
    def from_variant(cls, name: str, variant: Variant) -> "_VariantDraft":
        texts = {key: getattr(variant, key) or "" for key in ("script", "scenario", "governor")}
        return cls(
            variant,
            texts
            | {
                "name": name,
                "frequency_mhz": f"{variant.frequency_mhz or ''}".removesuffix(".0"),
                "variables": " ".join(
                    f"{key}={shlex.quote(str(value))}" for key, value in variant.variables.items()
                ),
                "files": "; ".join(map(str, variant.files)),
            },
        )

    def build_variant(self, scenario_directory: Path | None) -> tuple[str, Variant]:
        """Return the name and the validated variant, or raise InputError.

        An unedited field keeps its original value, which may be an empty script.
        """
        texts = self.texts
        name = self.texts["name"].strip()
        try:
            pairs = [assignment.split("=", 1) for assignment in shlex.split(texts["variables"])]
            variables = dict(pairs)
        except ValueError:
            raise InputError(
                f"The variables of '{name}' are not understood. Write them like SIZE=4 MODE='a b'."
            ) from None
        fields = {
            "script": texts["script"] or None,
            "scenario": texts["scenario"] or None,
            "governor": texts["governor"].strip() or None,
            "frequency_mhz": parse_number(texts["frequency_mhz"], f"The frequency of '{name}'"),
            "variables": variables,
            "files": [
                Path(file_name.strip()).absolute()
                for file_name in texts["files"].split(";")
                if file_name.strip()
            ],
        }
        original_texts = self.from_variant(name, self.variant).texts
        changed = self.variant.get_overrides() | {
            key: value for key, value in fields.items() if texts[key] != original_texts[key]
        }
        variant_directory = (
            (self.variant.scenario_folder or scenario_directory) if changed.get("scenario") else None
        )
        return name, Variant.validate_fields(
            changed | {"scenario_folder": variant_directory}, f"Variant '{name}'"
        )


class VariantsDialog(QDialog):
    variants_accepted = Signal(object)

    def __init__(
        self, parent: QWidget, variants: dict[str, Variant], scenario_directory: Path | None
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Variants")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._scenario_directory = scenario_directory
        self._drafts: list[_VariantDraft] = []
        self.names = QListWidget()
        self.problem = Label(role="bad", wrap=True)
        self.names.setAccessibleName("Variants")
        self.names.setFixedWidth(250)
        self.lines = {
            "name": QLineEdit(maxLength=120),
            "variables": QLineEdit(placeholderText="SIZE=4 fills in {{SIZE}} in the script and the scenario"),
            "frequency_mhz": QLineEdit(placeholderText=_INHERITED),
            "governor": QLineEdit(placeholderText=_INHERITED),
            "files": QLineEdit(placeholderText="Each replaces the experiment's file of the same name"),
        }
        self.editors = {"script": ScriptEditor(), "scenario": ScriptEditor()}
        self.editors["scenario"].setAccessibleName("Scenario")
        self.sweep = QLineEdit(
            placeholderText="SIZE=1,2,4    or    frequency=600,1200    or    governor=powersave,schedutil"
        )
        self.sweep.setAccessibleName("Sweep")
        self.add_button = create_button("Add", self._add_variant)
        self.remove_button = create_button("Remove", self._remove_variant)
        self.sweep_button = create_button(
            "Expand", self._expand_sweep, "Combine each variant with each of these values"
        )
        self.buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel
        )
        self._build_layout()
        self.buttons.accepted.connect(self._accept_variants)
        self.buttons.rejected.connect(self.reject)
        self.names.currentRowChanged.connect(self._show_draft)
        for line in self.lines.values():
            line.textChanged.connect(self._store_fields)
        for editor in self.editors.values():
            editor.setPlaceholderText(_INHERITED)
            editor.textChanged.connect(self._store_fields)
        self._set_drafts([_VariantDraft.from_variant(*item) for item in variants.items()], 0)
        (self.names if variants else self.add_button).setFocus()

    def _build_layout(self) -> None:
        lines = self.lines
        fields = QFormLayout()
        fields.setContentsMargins(0, 0, 0, 0)
        fields.addRow("&Name", lines["name"])
        fields.addRow("&Run script", self.editors["script"])
        fields.addRow("S&cenario", self.editors["scenario"])
        fields.addRow("&Variables", lines["variables"])
        fields.addRow(
            create_field_label(lines["frequency_mhz"], "&Frequency (MHz)"),
            create_row(
                lines["frequency_mhz"], create_field_label(lines["governor"], "&Governor"), lines["governor"]
            ),
        )
        fields.addRow(
            create_field_label(lines["files"], "F&iles"),
            create_row(lines["files"], create_button("Browse…", self._browse_files)),
        )
        self._fields = wrap_layout(fields)
        first = create_button("Make first", self._make_first, "The others are compared with the first")
        sides = create_row(
            create_column(self.names, create_row(self.add_button, self.remove_button, first, spacing=4)),
            self._fields,
            grow=self._fields,
        )
        hint = Label(
            "Add two or more, or type a sweep. They take turns, and each is compared with the first.", "muted"
        )
        sweep = create_row(create_field_label(self.sweep, "&Sweep"), self.sweep, self.sweep_button)
        layout = create_column(hint, sides, sweep, self.problem, self.buttons, grow=sides)
        self.setLayout(layout)
        layout.setContentsMargins(12, 12, 12, 12)
        self.resize(860, 540)

    def _parse_variants(self) -> dict[str, Variant]:
        """Return the variants, expanded by any pending sweep. Raises InputError for an invalid one."""
        variants = dict(draft.build_variant(self._scenario_directory) for draft in self._drafts)
        if len(variants) < len(self._drafts) or "" in variants:
            raise InputError("Give each variant a name of its own.")
        variants = apply_sweeps(variants, [self.sweep.text()] if self.sweep.text().strip() else [])
        return Experiment().changed(variants=variants).variants

    def _pass_variants_to(self, consumer: Callable[[dict[str, Variant]], object]) -> bool:
        try:
            consumer(self._parse_variants())
        except (PowerMemoError, OSError) as error:
            self.problem.setText(format_error(error))
            return False
        return True

    def _accept_variants(self) -> None:
        if self._pass_variants_to(self.variants_accepted.emit):
            self.accept()

    def _expand_sweep(self) -> None:
        if self._pass_variants_to(
            lambda variants: self._set_drafts(
                [_VariantDraft.from_variant(*item) for item in variants.items()], 0
            )
        ):
            self.sweep.clear()

    def _add_variant(self) -> None:
        """Append a copy of the selected variant."""
        used_names = {draft.texts["name"] for draft in self._drafts}
        candidates = (f"variant {number}" for number in count(1))
        name = next(candidate for candidate in candidates if candidate not in used_names)
        template = (
            self._drafts[self.names.currentRow()]
            if self._drafts
            else _VariantDraft.from_variant(name, Variant())
        )
        self._set_drafts(
            [*self._drafts, replace(template, texts=template.texts | {"name": name})], len(self._drafts)
        )
        self.lines["name"].setFocus()
        self.lines["name"].selectAll()

    def _remove_variant(self) -> None:
        index = self.names.currentRow()
        self._set_drafts(self._drafts[:index] + self._drafts[index + 1 :], max(index - 1, 0))

    def _make_first(self) -> None:
        if self._drafts:
            self._set_drafts([self._drafts.pop(self.names.currentRow()), *self._drafts], 0)

    def _browse_files(self) -> None:
        if names := QFileDialog.getOpenFileNames(self, "Files for the target")[0]:
            self.lines["files"].setText("; ".join(names))

    def _set_drafts(self, drafts: list[_VariantDraft], current: int) -> None:
        self._drafts = drafts
        with QSignalBlocker(self.names):
            self.names.clear()
            self.names.addItems([draft.texts["name"] for draft in drafts])
            self.names.setCurrentRow(current)
        self.problem.clear()
        for part in (self._fields, self.remove_button):
            part.setEnabled(bool(drafts))
        self._show_draft(self.names.currentRow())

    def _show_draft(self, index: int) -> None:
        texts = self._drafts[index].texts if index >= 0 else {}
        for key, line in self.lines.items():
            with QSignalBlocker(line):
                line.setText(texts.get(key, ""))
        for key, editor in self.editors.items():
            with QSignalBlocker(editor):
                editor.setPlainText(texts.get(key, ""))

    def _store_fields(self) -> None:
        index = self.names.currentRow()
        if index >= 0:
            texts = {key: line.text() for key, line in self.lines.items()}
            self._drafts[index].texts = texts | {
                key: editor.get_text() for key, editor in self.editors.items()
            }
            self.names.item(index).setText(texts["name"])
