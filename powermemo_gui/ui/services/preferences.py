"""Settings that persist between sessions. An unreadable value is treated as missing."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from platformdirs import user_config_path
from PySide6.QtCore import QByteArray, QSettings
from PySide6.QtWidgets import QSplitter, QWidget

_MAX_RECENT_FILES = 10
_COUNTER_OPTIONS = ("formulas", "preset", "budgets")


class Preferences:
    def __init__(self) -> None:
        self.directory = user_config_path("powermemo", appauthor=False)
        self._settings = QSettings(str(self.directory / "window.ini"), QSettings.Format.IniFormat)

    def get_text(self, key: str) -> str:
        value = self._settings.value(key)
        return value if isinstance(value, str) else ""

    def get_bytes(self, key: str) -> QByteArray:
        value = self._settings.value(key)
        return value if isinstance(value, QByteArray) else QByteArray()

    def set_value(self, key: str, value: str | QByteArray) -> None:
        self._settings.setValue(key, value)
        self._settings.sync()

    def get_counter_options(self) -> dict[str, Any]:
        """Return the formulas, preset and budgets. They may have been entered for another run."""
        return {name: self.get_text(f"counter {name}") for name in _COUNTER_OPTIONS}

    def set_counter_options(self, options: Mapping[str, str]) -> None:
        for name in _COUNTER_OPTIONS:
            self.set_value(f"counter {name}", options[name])

    def save_splitters(self, container: QWidget) -> None:
        for splitter in container.findChildren(QSplitter):
            self.set_value(f"splitters/{splitter.objectName()}", splitter.saveState())

    def restore_splitters(self, container: QWidget) -> None:
        """Restore the saved positions of the splitters inside `container`."""
        for splitter in container.findChildren(QSplitter):
            splitter.restoreState(self.get_bytes(f"splitters/{splitter.objectName()}"))

    def list_recent(self) -> list[Path]:
        """Return the recently opened files, newest first."""
        return [Path(line) for line in self.get_text("recent").split("\n") if line]

    def add_recent(self, path: Path) -> None:
        paths = dict.fromkeys([path.resolve(), *self.list_recent()])
        self.set_value("recent", "\n".join(map(str, list(paths)[:_MAX_RECENT_FILES])))
