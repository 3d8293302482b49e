"""Keyboard access: mnemonics, tab order and the focus outline."""

import re
from itertools import pairwise

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import (
    QAbstractSpinBox,
    QLabel,
    QLineEdit,
    QWidget,
)

from powermemo_gui.ui.widgets.controls import set_role
from powermemo_gui.ui.widgets.layout import Card

_MENU_MNEMONICS = "frevh"


class MenuShortcutFilter(QObject):
    """Passes Ctrl+E and Ctrl+K to the menus. On Linux, text fields would consume them as Emacs keys."""

    def install_on_focus(self, _old: QWidget | None, new: QWidget | None) -> None:
        if isinstance(new, QLineEdit | QAbstractSpinBox):
            new.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        return (
            event.type() == QEvent.Type.ShortcutOverride
            and isinstance(event, QKeyEvent)
            and event.modifiers() == Qt.KeyboardModifier.ControlModifier
            and event.key() in (Qt.Key.Key_E, Qt.Key.Key_K)
        )


def assign_mnemonics(*containers: QWidget, taken: str = "") -> None:
    """Give each field label inside `containers` a mnemonic, while unused letters remain.

    Initial letters are preferred. The menus' letters, existing mnemonics and the letters in `taken` are
    excluded.
    """
    labels = [label for widget in containers for label in widget.findChildren(QLabel) if label.buddy()]
    used = {
        *_MENU_MNEMONICS,
        *taken,
        *(key for label in labels for key in re.findall(r"&(\w)", label.text().lower())),
    }
    for pattern in (r"^[a-z]", r"\b[a-z]", r"[a-z]"):
        for label in labels:
            text = label.text()
            name = text.partition(" (")[0].lower()  # not its unit
            unused_matches = [match for match in re.finditer(pattern, name) if match[0] not in used]
            if unused_matches and "&" not in text:
                used.add(unused_matches[0][0])
                label.setText(f"{text[: unused_matches[0].start()]}&{text[unused_matches[0].start() :]}")


def set_tab_order(*widgets: QWidget) -> None:
    """Chain the tab order of `widgets`. A widget created after its neighbours would otherwise come last."""
    for first, second in pairwise(widgets):
        QWidget.setTabOrder(first, second)


def outline_focus(old: QWidget | None, new: QWidget | None) -> None:
    """Outline the card that has keyboard focus, since plots and tables draw no focus indicator."""
    by_keyboard = new and new.window().testAttribute(Qt.WidgetAttribute.WA_KeyboardFocusChange)
    for widget, role in ((old, ""), (new if by_keyboard else None, "focused")):
        while widget and not isinstance(widget, Card):
            widget = widget.parentWidget()
        if widget and (widget.property("role") or "") != role:
            set_role(widget, role)
            widget.update()
