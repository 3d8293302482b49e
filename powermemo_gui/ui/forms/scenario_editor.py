"""The scenario's text editor.

It holds the only copy of the text, so the floor plan shares its undo history.
"""

import os
import re
from pathlib import Path

from PySide6.QtCore import QEvent, QRect, QStringListModel, Qt
from PySide6.QtGui import (
    QColor,
    QKeyEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QSyntaxHighlighter,
    QTextCharFormat,
    QTextCursor,
    QTextFormat,
)
from PySide6.QtWidgets import QCompleter, QPlainTextEdit, QTextEdit, QWidget

from powermemo_gui.mobility.draft import list_completions
from powermemo_gui.mobility.syntax import CLAUSES, JOINERS
from powermemo_gui.mobility.tokens import TOKEN_PATTERN, ScenarioError
from powermemo_gui.ui import theme

_GUTTER_PX = 34
_MAX_HIGHLIGHTED_LENGTH = 2000
_MINOR_WORDS = {*JOINERS.values(), *(name for clauses in CLAUSES.values() for name in clauses)}
_PLACEHOLDER = (
    "Draw on the plan, open an example, or type:\n\n"
    "ap office at 0 0\nstart at 1 0\nmove to 30 0 speed 5 km/h\n\nCtrl+Space lists the words that fit."
)


class _ScenarioHighlighter(QSyntaxHighlighter):
    def highlightBlock(self, text: str) -> None:
        colours = theme.get_current()
        first = True
        for token in TOKEN_PATTERN.finditer(text[:_MAX_HIGHLIGHTED_LENGTH]):
            kind = token.lastgroup
            word = token[0].lower()
            colour = {"comment": colours.muted, "text": colours.good, "number": colours.caution}.get(
                str(kind)
            )
            if kind == "word":
                colour = colours.accent if word in (CLAUSES if first else _MINOR_WORDS) else None
            first &= kind == "skipped"
            if colour:
                self.setFormat(
                    _count_utf16_units(text[: token.start()]), _count_utf16_units(token[0]), QColor(colour)
                )


def _count_utf16_units(text: str) -> int:
    """Return the length of `text` in UTF-16 code units, in which Qt counts positions."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _count_common_prefix(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 - these are texts, not paths


class _LineNumberArea(QWidget):
    def __init__(self, script: "ScenarioEditor") -> None:
        super().__init__(script)
        self._script = script

    def paintEvent(self, event: QPaintEvent) -> None:
        script = self._script
        colours = theme.get_current()
        block = script.firstVisibleBlock()
        with QPainter(self) as painter:
            while block.isValid():
                box = script.blockBoundingGeometry(block).translated(script.contentOffset()).toRect()
                if box.top() > self.height():
                    break
                number = block.blockNumber() + 1
                painter.setPen(colours.bad if script.error and script.error.line == number else colours.muted)
                rect = QRect(0, box.top() + 1, _GUTTER_PX - 4, box.height())
                painter.drawText(rect, Qt.AlignmentFlag.AlignRight, str(number))
                block = block.next()


class ScenarioEditor(QPlainTextEdit):
    """`directory` is the base of the script's relative paths.

    `replaced` is True once another scenario file has been opened.
    """

    _is_initialized = False  # Qt can send a palette change during __init__

    def __init__(self) -> None:
        super().__init__(tabChangesFocus=True, placeholderText=_PLACEHOLDER)
        self.directory: Path | None = None
        self.error: ScenarioError | None = None
        self.replaced = False
        self.aps: list[str] = []
        self._highlighted_lines: tuple[int | None, int | None] = None, None
        self.setFont(theme.get_fixed_font())
        self.setAccessibleName("Scenario script")
        self.setFrameShape(QPlainTextEdit.Shape.NoFrame)
        self.setViewportMargins(_GUTTER_PX, 0, 0, 0)
        self._highlighter = _ScenarioHighlighter(self.document())
        self._line_numbers = _LineNumberArea(self)
        self.updateRequest.connect(lambda *_: self._line_numbers.update())
        self._completion_model = QStringListModel(self)
        self.completer = QCompleter(self._completion_model, self)
        self.completer.setWidget(self)
        self.completer.activated[str].connect(self._insert_completion)  # type: ignore[index]
        self._is_initialized = True

    @property
    def line(self) -> int:
        return self.textCursor().blockNumber() + 1

    def get_text(self) -> str:
        return self.document().toRawText().replace("\u2029", "\n").replace("\u2028", "\n")

    def replace_text(self, new: str, merge_undo: bool = False) -> None:
        """Replace only the part of the text that differs from `new`.

        With `merge_undo`, the change joins the previous undo step.
        """
        old = self.get_text()
        head = _count_common_prefix(old, new)
        tail = _count_common_prefix(old[head:][::-1], new[head:][::-1])
        cursor = QTextCursor(self.document())
        if merge_undo:
            cursor.joinPreviousEditBlock()
        else:
            cursor.beginEditBlock()
        cursor.setPosition(_count_utf16_units(old[:head]))
        cursor.setPosition(_count_utf16_units(old[: len(old) - tail]), QTextCursor.MoveMode.KeepAnchor)
        cursor.insertText(new[head : len(new) - tail])
        cursor.endEditBlock()

    def go_to_line(self, line: int) -> None:
        if line != self.line:
            self.setTextCursor(self._create_cursor(line))

    def show_marks(
        self, error: ScenarioError | None, selected_line: int | None, playing_line: int | None
    ) -> None:
        """Highlight the error, the line of the plan's selected object and the line that is playing."""
        if (error, (selected_line, playing_line)) == (self.error, self._highlighted_lines):
            return
        self.error = error
        self._highlighted_lines = (selected_line, playing_line)
        colours = theme.get_current()
        marks = []
        if playing_line and self.isReadOnly():
            self.go_to_line(playing_line)
        fills = (
            (selected_line, colours.selected),
            (playing_line, colours.caution_fill),
            (error and error.line, colours.bad_fill),
        )
        for line, fill in fills:
            if line:
                mark = QTextEdit.ExtraSelection()
                marks.append(mark)
                mark.cursor = self._create_cursor(line)
                mark.format.setBackground(QColor(fill))
                mark.format.setProperty(QTextFormat.Property.FullWidthSelection, True)
        if error:
            mark = QTextEdit.ExtraSelection()
            marks.append(mark)
            start = min(error.column - 1, len(self._create_cursor(error.line).block().text()) - 1)
            cursor = self._create_cursor(error.line, max(start, 0))
            cursor.setPosition(
                self._create_cursor(error.line, start + error.length).position(),
                QTextCursor.MoveMode.KeepAnchor,
            )
            mark.cursor = cursor
            mark.format.setUnderlineStyle(QTextCharFormat.UnderlineStyle.WaveUnderline)
            mark.format.setUnderlineColor(QColor(colours.bad))
        self.setExtraSelections(marks)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        popup = self.completer.popup()
        assert popup
        if popup.isVisible() and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Tab):
            event.ignore()  # the completer takes it
            return
        completion_requested = (
            event.key() == Qt.Key.Key_Space and event.modifiers() == Qt.KeyboardModifier.ControlModifier
        )
        if not completion_requested:
            super().keyPressEvent(event)
        before, prefix = self._split_current_word()
        may_complete = not self.isReadOnly() and (
            completion_requested or (prefix and event.text().isprintable() and event.text())
        )
        words = list_completions(before, prefix, self.aps) if may_complete else []
        # Once a word is complete, Enter must start a new line.
        if not words or prefix.lower() in map(str.lower, words):
            popup.hide()
            return
        self._completion_model.setStringList(words)
        rect = self.cursorRect().translated(_GUTTER_PX, 2)
        rect.setWidth(popup.sizeHintForColumn(0) + 40)
        self.completer.complete(rect)
        popup.setCurrentIndex(popup.model().index(0, 0))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._line_numbers.setGeometry(0, 0, _GUTTER_PX, self.viewport().height())

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and self._is_initialized:
            self._highlighter.rehighlight()
            self._highlighted_lines = 0, 0
        super().changeEvent(event)

    def _create_cursor(self, line: int, column: int = 0) -> QTextCursor:
        block = self.document().findBlockByNumber(min(line, self.blockCount()) - 1)
        cursor = QTextCursor(block)
        cursor.setPosition(block.position() + _count_utf16_units(block.text()[:column]))
        return cursor

    def _split_current_word(self) -> tuple[str, str]:
        """Return the line's text before the word at the cursor, and the typed prefix of that word."""
        cursor = self.textCursor()
        cursor.clearSelection()
        cursor.movePosition(QTextCursor.MoveOperation.StartOfBlock, QTextCursor.MoveMode.KeepAnchor)
        text = cursor.selectedText()[:_MAX_HIGHLIGHTED_LENGTH]
        match = re.search(r"[^\W\d][\w/-]*$", text)
        start = match.start() if (match) else len(text)
        return text[:start], text[start:]

    def _insert_completion(self, word: str) -> None:
        cursor = self.textCursor()
        cursor.setPosition(
            cursor.position() - _count_utf16_units(self._split_current_word()[1]),
            QTextCursor.MoveMode.KeepAnchor,
        )
        cursor.insertText(word if word == "end" else f"{word} ")
