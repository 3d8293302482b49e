"""The shell script editor and the output view."""

import re

from PySide6.QtCore import QEvent
from PySide6.QtGui import QColor, QSyntaxHighlighter, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit

from powermemo_gui.core.text import strip_control_characters
from powermemo_gui.ui import theme

_MAX_LINES = 5000
_MAX_LINE_LENGTH = 2000
_SHELL = re.compile(
    r"""(?P<muted>(?<!\S)#.*)|(?P<good>"(?:[^"\\]|\\.)*"|'[^']*')|(?P<caution>\$\{?\w+\}?)"""
    r"|(?P<accent>[&|;]|(?<![\w./-])(?:if|then|else|elif|fi|for|while|do|done|case|esac|wait|exit)(?![\w./=-]))"
)


class _ShellColours(QSyntaxHighlighter):
    def highlightBlock(self, text: str) -> None:
        for match in _SHELL.finditer(text[:_MAX_LINE_LENGTH]):
            self.setFormat(
                match.start(), len(match[0]), QColor(getattr(theme.get_current(), str(match.lastgroup)))
            )


class ScriptEditor(QPlainTextEdit):
    _is_initialized = False  # Qt can send a palette change during __init__

    def __init__(self) -> None:
        super().__init__(tabChangesFocus=True, placeholderText="Shell commands for the target to run")
        self.setFont(theme.get_fixed_font())
        self.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.setAccessibleName("Run script")
        self._colours = _ShellColours(self.document())
        self._is_initialized = True

    def get_text(self) -> str:
        """`toPlainText` would turn a no-break space into a space."""
        return self.document().toRawText().replace("\u2029", "\n").replace("\u2028", "\n")

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and self._is_initialized:
            self._colours.rehighlight()
        super().changeEvent(event)


class OutputView(QPlainTextEdit):
    """The last `_MAX_LINES` lines of a script's output. The run file has all of it."""

    def __init__(self, placeholder: str) -> None:
        super().__init__(readOnly=True, placeholderText=placeholder, maximumBlockCount=_MAX_LINES)
        self.setFont(theme.get_fixed_font())
        self.setFrameShape(QPlainTextEdit.Shape.NoFrame)
        self.setAccessibleName("Target output")

    def append_text(self, text: str) -> None:
        bar = self.verticalScrollBar()
        following = bar.value() == bar.maximum()
        cursor = QTextCursor(self.document())
        cursor.movePosition(QTextCursor.MoveOperation.End)
        if cursor.positionInBlock() > _MAX_LINE_LENGTH:  # Qt lays out a whole line again at every addition
            cursor.insertBlock()
        cursor.insertText(strip_control_characters(text[-_MAX_LINES * 40 :]))
        if following:
            bar.setValue(bar.maximum())
