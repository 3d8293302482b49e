"""A table of changes, with each difference drawn on its interval."""

import math

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter, QPalette
from PySide6.QtWidgets import QStyledItemDelegate, QStyleOptionViewItem

from powermemo_gui.core.table import Table
from powermemo_gui.ui import theme
from powermemo_gui.ui.widgets.table_model import VALUE_ROLE, Index, TableModel
from powermemo_gui.ui.widgets.table_view import TableView

_BARS_WIDTH = 250
_TEXT_WIDTH = 92
_ROLES = {"higher": "bad", "lower": "good", "failed": "bad", "recording": "accent", "waiting": "muted"}


def get_verdict_role(verdict: str) -> str:
    return _ROLES.get(verdict.partition(",")[0], "text")


class _VerdictDelegate(QStyledItemDelegate):
    def initStyleOption(self, option: QStyleOptionViewItem, index: Index) -> None:
        super().initStyleOption(option, index)
        colour = getattr(theme.get_current(), get_verdict_role(str(index.data(VALUE_ROLE))))
        option.palette.setColor(QPalette.ColorRole.Text, QColor(colour))


class _DifferenceDelegate(QStyledItemDelegate):
    """All rows share one scale, with zero in the middle."""

    def __init__(self, view: TableView, rows: TableModel) -> None:
        super().__init__(view)
        self._rows = rows
        self._estimates = np.empty((0, 3))
        self._scale = 1.0

    def set_table(self, table: Table, unit: str) -> None:
        self._estimates = np.array(
            [table.column(f"{prefix}_{unit}") for prefix in ("difference", "ci_low", "ci_high")], float
        ).T
        magnitudes = np.nan_to_num(abs(self._estimates))
        self._scale = min(magnitudes.max(), 3 * magnitudes[:, 0].max()) or 1.0

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        rect = QRectF(option.rect).adjusted(8, 0, -_TEXT_WIDTH, 0)
        colours = theme.get_current()
        zero = round(rect.center().x())
        middle = round(rect.center().y())
        estimates = self._estimates[self._rows.get_source_row(index.row())]
        x, low, high = (zero + (estimates / self._scale).clip(-1, 1) * rect.width() / 2).tolist()
        painter.fillRect(QRectF(zero, rect.top(), 1, rect.height()), QColor(colours.line))
        role = get_verdict_role(self._rows.get_record(index.row())["verdict"])
        colour = getattr(colours, "muted" if role == "text" else role)
        if not math.isnan(x):
            painter.fillRect(
                QRectF(min(x, zero), middle - 5, abs(x - zero), 11),
                QColor(colours.blend_with_panel(colour, 0.4)),
            )
        if not math.isnan(low):
            for box in ((low, middle, high - low, 1), (low, middle - 3, 1, 7), (high, middle - 3, 1, 7)):
                painter.fillRect(QRectF(*box), QColor(colour))


class ChangesView(TableView):
    def __init__(self) -> None:
        super().__init__()
        self._verdict_delegate = _VerdictDelegate(self)
        self._difference_delegate = _DifferenceDelegate(self, self.rows)

    def show_table(self, table: Table) -> None:
        from powermemo_gui.analysis.comparison.comparison import (
            drop_detail_columns,  # the window starts without it
        )

        super().show_table(drop_detail_columns(table))
        for index, column in enumerate(self.rows.columns):
            if column.name in ("verdict", "status"):
                self.setItemDelegateForColumn(index, self._verdict_delegate)
            elif column.name.startswith("difference_"):
                self._difference_delegate.set_table(table, column.unit.lower())
                self.setItemDelegateForColumn(index, self._difference_delegate)
                self.setColumnWidth(index, _BARS_WIDTH)
