"""Helpers for box layouts, cards, scroll areas and splitters."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLayout,
    QScrollArea,
    QSplitter,
    QVBoxLayout,
    QWidget,
)

STRETCH = None
LayoutItem = QWidget | QLayout | None


def create_row(*items: LayoutItem, spacing: int = 8, grow: LayoutItem = None) -> QHBoxLayout:
    """Return a horizontal layout of `items`.

    `STRETCH` inserts stretchable space, and the item `grow` takes any spare space.
    """
    layout = QHBoxLayout()
    _add_items(layout, items, spacing, grow)
    return layout


def create_column(*items: LayoutItem, spacing: int = 8, grow: LayoutItem = None) -> QVBoxLayout:
    """Return a vertical layout of `items`, with the arguments of `create_row`."""
    layout = QVBoxLayout()
    _add_items(layout, items, spacing, grow)
    return layout


def _add_items(layout: QBoxLayout, items: tuple[LayoutItem, ...], spacing: int, grow: LayoutItem) -> None:
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item, item is grow)
        else:
            layout.addWidget(item, item is grow)


def wrap_layout(layout: QLayout) -> QWidget:
    """Return a plain widget with `layout`."""
    widget = QWidget()
    widget.setLayout(layout)
    return widget


class ScrollArea(QScrollArea):
    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setObjectName("plain")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setFrameShape(QScrollArea.Shape.NoFrame)

    def replace_content(self, content: QWidget) -> None:
        """Show `content`. The old widget is deleted later, since one of its own signals may be the caller."""
        if old := self.takeWidget():
            old.setParent(self)
            old.deleteLater()
        self.setWidget(content)


class Splitter(QSplitter):
    """A splitter whose position is saved in the preferences under `name`."""

    def __init__(self, name: str, vertical: bool = False) -> None:
        super().__init__(childrenCollapsible=False, handleWidth=8)
        self.setObjectName(name)
        self.setOrientation(Qt.Orientation.Vertical if vertical else Qt.Orientation.Horizontal)


class Card(QFrame):
    def set_content(self, layout: QLayout, margin: int = 10) -> None:
        self.setObjectName("card")
        layout.setContentsMargins(margin, margin, margin, margin)
        self.setLayout(layout)


def create_card(layout: QLayout, margin: int = 10) -> Card:
    widget = Card()
    widget.set_content(layout, margin)
    return widget
