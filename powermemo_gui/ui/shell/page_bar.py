"""The tool bar that selects the page, and the stack that holds the pages."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtGui import QAction, QActionGroup
from PySide6.QtWidgets import QStackedWidget, QToolBar, QWidget

from powermemo_gui.ui import theme
from powermemo_gui.ui.services.preferences import Preferences
from powermemo_gui.ui.shell.state import PageId
from powermemo_gui.ui.widgets.layout import create_column, wrap_layout

WidgetT = TypeVar("WidgetT", bound=QWidget)


class PageBar(QToolBar):
    """Each page has an empty frame in `stack` until it is built."""

    def __init__(self, preferences: Preferences) -> None:
        super().__init__()
        self._preferences = preferences
        self.setObjectName("pages")
        self.setOrientation(Qt.Orientation.Vertical)
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        self.setIconSize(QSize(22, 22))
        self.stack = QStackedWidget()
        self._action_group = QActionGroup(self)
        self._page_ids: list[PageId] = []

    @property
    def current_page_id(self) -> PageId:
        return self._page_ids[self.stack.currentIndex()]

    def add_page(self, page_id: PageId, page: QWidget) -> None:
        """Append a page that is already built."""
        self.add_lazy_page(page_id, lambda: page)
        self.install_page(page_id, page)

    def add_lazy_page(self, page_id: PageId, get_page: Callable[[], QWidget]) -> None:
        """Append a page that is built on first use.

        `get_page` is called whenever the page is selected. Its first call must call `install_page`.
        """
        index = len(self._page_ids)
        action = QAction(theme.load_icon(page_id.value.lower()), page_id.value, self._action_group)
        action.setCheckable(True)
        action.setChecked(index == 0)
        action.setShortcut(f"Ctrl+{index + 1}")
        action.setToolTip(f"{page_id.value} ({action.shortcut().toString()})")
        action.triggered.connect(partial(self._select_page, index, get_page))
        self.addAction(action)
        self._page_ids.append(page_id)
        self.stack.addWidget(wrap_layout(create_column()))

    def install_page(self, page_id: PageId, page: WidgetT) -> WidgetT:
        """Put `page` in its frame, restore its splitters and return it."""
        frame = self.stack.widget(self._page_ids.index(page_id))
        assert frame
        layout = frame.layout()
        assert layout
        layout.addWidget(page)
        page.show()
        self._preferences.restore_splitters(frame)
        return page

    def show_page(self, page: QWidget) -> None:
        self.actions()[self.stack.indexOf(page.parentWidget() or page)].trigger()

    def find_active_widgets(self, widget_type: type[WidgetT]) -> list[WidgetT]:
        """Return the current page's widgets of `widget_type` that are visible and enabled."""
        return [
            widget
            for widget in self.stack.findChildren(widget_type)
            if widget.isVisible() and widget.isEnabled()
        ]

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange:
            for index, action in enumerate(self.actions()):
                action.setIcon(theme.load_icon(self._page_ids[index].value.lower()))
        super().changeEvent(event)

    def _select_page(self, index: int, get_page: Callable[[], QWidget], _checked: bool = True) -> None:
        get_page()
        self.stack.setCurrentIndex(index)
