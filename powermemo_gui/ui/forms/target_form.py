"""The form for an experiment's target settings. An empty field takes the bench's value or the default."""

from pathlib import Path
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout, QLineEdit, QWidget

from powermemo_gui.core.units import parse_number
from powermemo_gui.target.settings import TargetSettings
from powermemo_gui.ui.widgets.controls import Label, PathField
from powermemo_gui.ui.widgets.keyboard import assign_mnemonics
from powermemo_gui.ui.widgets.layout import create_row

HOST_HINT = "root@board, an SSH alias, or local"
_CHOICES: dict[str, dict[str, object]] = {
    "sudo": {"On a board, if it works": None, "Always": True, "Never": False},
    "recorder": {
        "The best that works": None,
        "Kernel module": "module",
        "Perf events": "perf",
        "Tracefs": "tracefs",
        "None: power and markers only": "none",
    },
    "packets": {"Record them": None, "Do not: only the signal": False},
    "wakeups": {"Record them, and idle states": None, "Do not": False},
    "count_kernel": {"Count there too": None, "Do not count": False},
    "link": {
        "Auto": None,
        "Wired: show activity live": "wired",
        "The measured radio: fetch afterwards": "radio",
    },
}
# Label, what an empty field means, and a tip.
_NUMBERS = {
    "flush_s": ("Flush period (s)", "0.5", "How often the target drains its buffers"),
    "buffer_kb": ("Buffer (kB a CPU)", "Automatic", "Raise it if records are lost"),
    "log_mb": ("Log limit (MB)", "256", "The most that the log may take up on the target"),
    "patience_s": (
        "Link timeout (s)",
        "600",
        "How long host and target wait for each other when the link is down",
    ),
    "frequency_mhz": ("Frequency (MHz)", "Unchanged", "Held for the run, and then restored"),
    "stacks_hz": (
        "Call stacks (Hz)",
        "None; 997 is usual",
        "Sampling them gives the energy of each function",
    ),
}
_TEXTS = {
    "folder": ("Directory", "/tmp", "Where on the target the run's private directory is made"),
    "wifi": (
        "Interface",
        "The first that is up",
        "The Wi-Fi interface whose signal and packets are recorded",
    ),
    "sync_gpio": (
        "Sync GPIO",
        "None, or such as gpiochip0:17",
        "A pin that is wired to the meter's sync input or trigger",
    ),
    "counters": (
        "Cou&nters",
        "None; or basic, bandwidth, r17…",
        "Events as perf names them, raw codes, or the groups basic, tlb, software and bandwidth",
    ),
    "interval": (
        "Interval",
        "100 ms; or 10M instructions",
        "A time, a count, or a list such as 1M, 5M cycles",
    ),
    "interval_gpio": ("Interval GPIO", "None, or such as gpiochip0:27", "It toggles as each interval ends"),
    "governor": ("Governor", "Unchanged", "Set for the run, and then restored"),
}


class TargetForm(QWidget):
    """`profiling` is a separate widget, which the page adds to its layout."""

    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.host = QLineEdit(placeholderText=HOST_HINT, clearButtonEnabled=True)
        self.paths = {
            "identity": PathField("Key file", "All files (*)", "The agent, or ~/.ssh"),
            "module": PathField("Module", "Kernel modules (*.ko)", "Built on the target"),
            "sysroot": PathField("Sysroot", None, "For a stripped board"),
            "model": PathField("Power model", "Power models (*.json)", "To stand in for a meter"),
        }
        self.choices = {key: QComboBox() for key in _CHOICES}
        for key, box in self.choices.items():
            for text, value in _CHOICES[key].items():
                box.addItem(text, value)
            box.currentIndexChanged.connect(self.edited)
        descriptions = _NUMBERS | _TEXTS
        self.edits = {
            key: QLineEdit(placeholderText=placeholder) for key, (_, placeholder, _) in descriptions.items()
        }
        for key, edit in self.edits.items():
            edit.setToolTip(descriptions[key][2])
        self.quiet = QCheckBox("Close SSH and let the target sleep")
        self.quiet.setToolTip("For standby measurements. The run needs a duration")
        self.quiet.toggled.connect(self.edited)
        for edit in (self.host, *self.edits.values(), *(field.edit for field in self.paths.values())):
            edit.textChanged.connect(self.edited)

        def select_edits(*keys: str) -> dict[str, QWidget]:
            return {descriptions[key][0]: self.edits[key] for key in keys}

        form = QFormLayout(self, verticalSpacing=5)
        form.setContentsMargins(0, 0, 0, 0)
        sections: dict[str, dict[str, QWidget]] = {
            "Connection": {
                "Target": self.host,
                "Key file": self.paths["identity"],
                "Use sudo": self.choices["sudo"],
                "SSH link": self.choices["link"],
            }
            | select_edits("patience_s"),
            "Recording": {
                "Recorder": self.choices["recorder"],
                "Module": self.paths["module"],
                "Wake-ups": self.choices["wakeups"],
                "Quiet mode": self.quiet,
            }
            | select_edits("flush_s", "buffer_kb", "log_mb", "folder", "sync_gpio"),
            "Wi-Fi": select_edits("wifi") | {"Packets": self.choices["packets"]},
            "CPUs": select_edits("governor", "frequency_mhz"),
        }
        for heading, fields in sections.items():
            title = Label(heading, "heading")
            form.addRow(title)
            title.setContentsMargins(0, 6, 0, 0)
            for label, field in fields.items():
                form.addRow(label, field)
        self.profiling = QWidget()
        columns_layout = create_row(spacing=16)
        for fields in (
            select_edits("stacks_hz")
            | {"Sysroot": self.paths["sysroot"], "Power model": self.paths["model"]},
            select_edits("counters", "interval", "interval_gpio")
            | {"In the kernel": self.choices["count_kernel"]},
        ):
            column_form = QFormLayout(verticalSpacing=5)
            columns_layout.addLayout(column_form, 1)
            for label, field in fields.items():
                column_form.addRow(label, field)
        self.profiling.setLayout(columns_layout)
        assign_mnemonics(self, self.profiling)
        self._hidden_settings: dict[str, Any] = {}

    def build_settings(self) -> TargetSettings:
        """Return the settings that the fields describe. Raises InputError for an invalid field."""
        fields: dict[str, Any] = {"host": self.host.text().strip(), "quiet": self.quiet.isChecked() or None}
        fields |= {key: (path := field.path()) and path.absolute() for key, field in self.paths.items()}
        fields |= {key: box.currentData() for key, box in self.choices.items()}
        fields |= {key: parse_number(self.edits[key].text(), label) for key, (label, *_) in _NUMBERS.items()}
        fields |= {key: self.edits[key].text().strip() for key in _TEXTS}
        given = {key: value for key, value in fields.items() if value is not None and value != ""}
        return TargetSettings().copy_with_changes(**self._hidden_settings | given)

    def show_settings(self, settings: TargetSettings) -> None:
        given = settings.get_explicit_settings()
        self._hidden_settings = {key: given[key] for key in ("host_key",) if key in given}
        self.host.setText(settings.host)
        self.quiet.setChecked(settings.quiet)
        for key, field in self.paths.items():
            field.set_path(Path(given[key]) if key in given else None)
        for key, box in self.choices.items():
            box.setCurrentIndex(max(box.findData(given.get(key)), 0))
        for key, edit in self.edits.items():
            value = ", ".join(settings.counters) if key == "counters" else given.get(key, "")
            edit.setText(str(value).removesuffix(".0" if key in _NUMBERS else ""))
