"""The light and dark themes."""

from collections.abc import Iterator
from contextlib import contextmanager

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QIcon, QPainter, QPalette, QPixmap
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QApplication

from powermemo_gui.charts.colours import DARK, LIGHT, Theme
from powermemo_gui.core.files import get_resource_path

CHOICES = ("System", "Light", "Dark")


_STYLE_SHEET = """
QFrame#card {{ background: {t.panel}; border: 1px solid {t.line}; border-radius: 6px; }}
QFrame#card[role="focused"] {{ border-color: {t.accent}; }}
QFrame#bar {{ background: {t.panel}; border-bottom: 1px solid {t.line}; }}
QToolBar#pages {{ background: {t.panel}; border: none; border-right: 1px solid {t.line}; padding: 4px; }}
QToolBar#pages QToolButton {{ border: 1px solid transparent; border-radius: 6px; padding: 7px 2px;
    min-width: 64px; }}
QToolBar#pages QToolButton:hover {{ background: {t.window}; }}
QToolBar#pages QToolButton:checked {{ background: {t.selected}; }}
QToolButton#tool {{ border: 1px solid transparent; border-radius: 4px; padding: 3px 2px; }}
QToolButton#tool:hover {{ border-color: {t.line}; }}
QToolButton#tool:focus {{ border-color: {t.accent}; }}
QToolButton#tool:checked, QToolButton#tool:pressed {{ background: {t.selected}; border-color: {t.accent}; }}
QToolButton#tool::menu-indicator {{ image: none; }}
QLabel[role="muted"] {{ color: {t.muted}; }}
QLabel[role="tip"] {{ background: {t.panel}; border: 1px solid {t.muted}; border-radius: 4px;
    padding: 4px 6px; }}
QLabel[role="heading"] {{ font-weight: 600; }}
QLabel[role="title"] {{ font-size: 13pt; font-weight: 600; }}
QLabel[role="figure"] {{ font-size: 12pt; font-weight: 600; }}
QLabel[role="good"] {{ color: {t.good}; }}
QLabel[role="caution"] {{ color: {t.caution}; }}
QScrollArea#plain, QScrollArea#plain > QWidget > QWidget {{ background: transparent; }}
QLabel[role="bad"] {{ color: {t.bad}; }}
QLabel[role="badge"] {{ color: {t.caution}; background: {t.caution_fill}; border-radius: 4px;
    padding: 2px 7px; font-size: 8pt; font-weight: 700; }}
QLabel[role="real"] {{ color: {t.text}; background: {t.selected}; border-radius: 4px;
    padding: 2px 7px; font-size: 8pt; font-weight: 700; }}
QLabel[role="alarm"] {{ color: white; background: #c0362c; border-radius: 4px;
    padding: 2px 7px; font-size: 8pt; font-weight: 700; }}
QFrame[role="error"] {{ background: {t.bad_fill}; border: 1px solid {t.bad}; border-radius: 6px; }}
QFrame[role="notice"] {{ background: {t.caution_fill}; border: 1px solid {t.caution}; border-radius: 6px; }}
QPushButton#start {{ color: white; background: #007a59; border: 2px solid transparent; border-radius: 7px;
    font-size: 15pt; font-weight: 700; min-width: 136px; min-height: 46px; }}
QPushButton#start:hover {{ background: #008d67; }}
QPushButton#start[role="stop"] {{ background: #c0362c; }}
QPushButton#start:focus {{ border-color: {t.text}; outline: none; }}
QPushButton#start:disabled {{ background: #6b7686; }}
QProgressBar {{ background: {t.line}; border: none; border-radius: 3px; max-height: 6px; }}
QProgressBar::chunk {{ background: {t.accent}; border-radius: 3px; }}
QTabBar::tab {{ padding: 6px 9px; color: {t.muted}; border-bottom: 2px solid transparent; }}
QTabBar::tab:selected {{ color: {t.text}; border-bottom-color: {t.accent}; }}
QTabBar::tab:disabled {{ color: rgba(128, 134, 146, 130); }}
QTabBar::tab:focus {{ background: {t.selected}; }}
QTableView {{ border: none; }}
QTableView::item {{ padding: 0 4px; }}
QTableView::item:selected {{ background: {t.selected}; color: {t.text}; }}
QHeaderView {{ background: {t.panel}; }}
QHeaderView::section {{ background: {t.panel}; color: {t.muted}; border: none;
    border-bottom: 1px solid {t.line}; padding: 4px 7px; }}
QLineEdit, QListWidget, ScriptEditor {{ border: 1px solid {t.line}; border-radius: 3px; padding: 2px; }}
QLineEdit:focus, QListWidget:focus, ScriptEditor:focus {{ border-color: {t.accent}; }}
QListWidget::item:selected {{ background: {t.selected}; color: {t.text}; }}
QDialogButtonBox {{ dialogbuttonbox-buttons-have-icons: 0; button-layout: 3; }} /* Cancel first */
QCheckBox::indicator:unchecked, QListWidget::indicator:unchecked, QRadioButton::indicator:unchecked {{
    background: {t.panel}; border: 1px solid {t.muted}; border-radius: 2px; width: 12px; height: 12px; }}
QRadioButton::indicator:unchecked {{ border-radius: 7px; }}
QRadioButton::indicator:checked {{ border: 1px solid {t.muted}; border-radius: 7px; width: 12px; height: 12px;
    background: qradialgradient(cx:0.5, cy:0.5, radius:0.5, fx:0.5, fy:0.5,
        stop:0.5 {t.accent}, stop:0.65 {t.panel}); }}
QSplitter::handle {{ background: transparent; }}
QStatusBar::item {{ border: none; }}
"""


def get_current() -> Theme:
    """Return the theme that matches the application's palette."""
    return DARK if QApplication.palette().window().color().lightness() < 128 else LIGHT


def apply_theme(choice: str) -> None:
    """Restyle the whole application. Widgets that paint themselves get a palette change event."""
    with defer_style_sheet(choice):
        pass


@contextmanager
def defer_style_sheet(choice: str) -> Iterator[None]:
    """Apply the palette of `choice` on entry, and its style sheet on exit.

    Build widgets inside the block: with a style sheet set, Qt matches it again whenever a widget joins a
    layout.
    """
    system_is_dark = QApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
    theme = DARK if choice == "Dark" or (choice != "Light" and system_is_dark) else LIGHT
    role = QPalette.ColorRole
    palette = QPalette(QColor(theme.stripe if theme is LIGHT else theme.line), QColor(theme.window))
    texts = (role.WindowText, role.Text, role.ButtonText, role.HighlightedText, role.ToolTipText)
    for colour_role, colour in (
        *((text, theme.text) for text in texts),
        (role.Base, theme.panel),
        (role.AlternateBase, theme.stripe),
        (role.ToolTipBase, theme.panel),
        (role.PlaceholderText, theme.muted),
        (role.Highlight, theme.selected),
        (role.Accent, theme.accent),
        (role.Link, theme.accent),
    ):
        palette.setColor(colour_role, QColor(colour))
    for text in texts:
        palette.setColor(QPalette.ColorGroup.Disabled, text, QColor(theme.muted))
    palette.setColor(QPalette.ColorGroup.Disabled, role.Button, QColor(theme.window))
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    application.setPalette(palette)
    yield
    application.setStyleSheet(_STYLE_SHEET.format(t=theme))


def load_icon(name: str) -> QIcon:
    """Return the icon `name`, drawn in the current text colour."""
    svg = (
        get_resource_path(f"icons/{name}.svg")
        .read_bytes()
        .replace(b"currentColor", get_current().text.encode())
    )
    pixmap = QPixmap(QSize(96, 96))
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        QSvgRenderer(svg).render(painter)
    return QIcon(pixmap)


def get_fixed_font() -> QFont:
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setPointSizeF(QApplication.font().pointSizeF())
    return font
