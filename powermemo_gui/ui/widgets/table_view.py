"""The view of a table."""

from PySide6.QtCore import QRectF, QSignalBlocker, Qt
from PySide6.QtGui import QColor, QKeyEvent, QKeySequence, QPainter, QPaintEvent
from PySide6.QtWidgets import QApplication, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from powermemo_gui.core.table import Table
from powermemo_gui.ui import theme
from powermemo_gui.ui.widgets.table_model import SHARE, VALUE_ROLE, Index, TableModel

_MAX_COLUMN_WIDTH_PX = 320
_SHARE_WIDTH = 136
_ROWS_MEASURED = 200


def format_copied_message(rows: int) -> str:
    return f"Copied {rows} {'row' if rows == 1 else 'rows'}."


class _ShareBars(QStyledItemDelegate):
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        share = index.data(VALUE_ROLE)
        if share is not None:
            rect = QRectF(option.rect).adjusted(
                10, 7, -option.fontMetrics.horizontalAdvance("100.0 % ") - 6, -7
            )
            painter.fillRect(rect, QColor(theme.get_current().window))
            rect.setWidth(rect.width() * min(max(share, 0), 1))
            painter.fillRect(rect, QColor(theme.get_current().accent))


class TableView(QTableView):
    def __init__(self) -> None:
        super().__init__()
        self.rows = TableModel()
        self.empty_text = ""
        self._bars = _ShareBars(self)
        self.setModel(self.rows)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setAlternatingRowColors(True)
        self.setTabKeyNavigation(False)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 9)
        header = self.horizontalHeader()
        header.setSortIndicator(-1, Qt.SortOrder.DescendingOrder)
        header.setSortIndicatorClearable(True)
        header.setHighlightSections(False)
        self.setSortingEnabled(True)

    def show_table(self, table: Table) -> None:
        previous_columns = self.rows.columns
        self.rows.set_table(table)
        header = self.horizontalHeader()
        header.setStretchLastSection(bool(self.rows.columns) and self.rows.columns[-1].kind is str)
        with QSignalBlocker(header):
            header.setSortIndicator(self.rows.get_sort_column(), header.sortIndicatorOrder())
        for index, column in enumerate(self.rows.columns):
            self.setItemDelegateForColumn(index, self._bars if column is SHARE else self.itemDelegate())
            texts = sorted(
                self.rows.get_cell_texts(index, _ROWS_MEASURED if column.is_text else 30), key=len
            )[-3:]
            content_width = (
                max(self.fontMetrics().horizontalAdvance(text) for text in {f"{column.title}  ", *texts}) + 20
            )
            width = _SHARE_WIDTH if column is SHARE else min(content_width, _MAX_COLUMN_WIDTH_PX)
            self.setColumnWidth(
                index, max(width, self.columnWidth(index)) if previous_columns == self.rows.columns else width
            )

    def get_selected_rows(self) -> list[int]:
        return sorted(
            row
            for selection_range in self.selectionModel().selection().toList()
            for row in range(selection_range.top(), selection_range.bottom() + 1)
        )

    def copy_rows(self) -> int:
        """Copy the selected rows, or with none all that pass the filter. Return how many."""
        rows = self.get_selected_rows() or list(range(self.rows.rowCount()))
        QApplication.clipboard().setText(self.rows.format_for_clipboard(rows))
        return len(rows)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy_rows()
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.rows.rowCount():
            text = "No row matches the filter." if len(self.rows.table) else self.empty_text
            with QPainter(self.viewport()) as painter:
                painter.setPen(QColor(theme.get_current().muted))
                painter.drawText(
                    self.viewport().rect(), Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, text
                )
