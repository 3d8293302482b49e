"""The call tree as expandable rows, which are created only when expanded."""

from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractItemModel, QModelIndex, QSize, Qt
from PySide6.QtGui import QFontMetrics, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QApplication, QHeaderView, QTreeView

from powermemo_gui.analysis.profiles.tables import build_node_row, get_node_columns
from powermemo_gui.core.arrays import Array
from powermemo_gui.core.calltree import CallTree, Frame
from powermemo_gui.core.table import Column
from powermemo_gui.export.plain import to_delimited
from powermemo_gui.ui.widgets.controls import format_tooltip
from powermemo_gui.ui.widgets.table_model import Index, Role

_ROOT = QModelIndex()
_MIN_EXPANDED_SHARE = 0.1
_MAX_EXPANDED_NODES = 60
_MAX_EXPANDED_DEPTH = 30


class CallModel(QAbstractItemModel):
    """An index's internal ID is its node. Callees are in descending order of weight."""

    def __init__(self) -> None:
        super().__init__()
        self.tree: CallTree | None = None
        self.columns: tuple[Column, ...] = ()
        self._children = self._row = self._count = self._first = np.zeros(1, int)

    def set_tree(self, tree: CallTree | None, visible: Array | None = None) -> None:
        """Show the nodes of `tree` in the mask `visible`, which must include their callers."""
        self.beginResetModel()
        self.tree = tree
        self._count = np.zeros(1, int)
        if tree is not None and visible is not None:
            nodes = np.flatnonzero(visible[1:]) + 1
            self.columns = get_node_columns(tree)
            self._children = nodes[np.lexsort((-tree.total[nodes], tree.parent[nodes]))]
            self._count = np.bincount(tree.parent[nodes], minlength=len(tree))
            self._first = np.cumsum(self._count) - self._count
            self._row = np.full(len(tree), -1)
            self._row[self._children] = np.arange(len(nodes)) - self._first[tree.parent[self._children]]
        self.endResetModel()

    def get_node_index(self, node: int) -> QModelIndex:
        return self.createIndex(int(self._row[node]), 0, node) if node > 0 and self._row[node] >= 0 else _ROOT

    def index(self, row: int, column: int, parent: Index = _ROOT) -> QModelIndex:
        if not (0 <= row < self.rowCount(parent) and 0 <= column < len(self.columns)):
            return QModelIndex()
        return self.createIndex(row, column, int(self._children[self._first[parent.internalId()] + row]))

    def parent(self, index: Index = _ROOT) -> QModelIndex:  # type: ignore[override]
        return self.get_node_index(int(self.tree.parent[index.internalId()])) if self.tree else QModelIndex()

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.column() > 0 else int(self._count[parent.internalId()])

    def columnCount(self, parent: Index = _ROOT) -> int:
        return len(self.columns)

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        if not (self.tree and index.isValid()):
            return None
        column = self.columns[index.column()]
        if role == Role.SizeHintRole:
            return QSize(0, QFontMetrics(QApplication.font()).height() + 6)
        if role not in (Role.DisplayRole, Role.ToolTipRole):
            return self.headerData(index.column(), Qt.Orientation.Horizontal, role)
        cell = build_node_row(self.tree, index.internalId())[index.column()]
        return (
            column.format_cell(cell)
            if role == Role.DisplayRole
            else format_tooltip("" if cell is None else str(cell))
        )

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal or not 0 <= section < len(self.columns):
            return None
        column = self.columns[section]
        if role == Role.TextAlignmentRole:
            side = Qt.AlignmentFlag.AlignLeft if column.is_text else Qt.AlignmentFlag.AlignRight
            return side | Qt.AlignmentFlag.AlignVCenter
        if role == Role.DisplayRole:
            return column.title
        return format_tooltip(column.meaning) if role == Role.ToolTipRole else None


class TopDownView(QTreeView):
    """Costly paths are expanded initially. The user's expansions and collapses persist across trees."""

    def __init__(self) -> None:
        super().__init__(uniformRowHeights=True, indentation=14)
        self.setAlternatingRowColors(True)
        self.setAccessibleName("Top-down")
        self.setFrameShape(QTreeView.Shape.NoFrame)
        self.calls = CallModel()
        self.setModel(self.calls)
        self.header().setStretchLastSection(False)
        self.header().setDefaultSectionSize(130)
        self._user_expansion: dict[tuple[Frame, ...], bool] = {}
        self._is_filling = False
        self.expanded.connect(lambda index: self._store_expansion(index, True))
        self.collapsed.connect(lambda index: self._store_expansion(index, False))

    def show_tree(self, tree: CallTree | None, matches: Array | None = None) -> None:
        """Show `tree` or, given the mask `matches`, only the paths through those nodes."""
        if tree is None:
            self.calls.set_tree(None)
            return
        scroll_position = self.verticalScrollBar().value()
        size = tree.sum_subtrees(np.abs(tree.self_weight))
        visible = size > 0
        expanded = size >= _MIN_EXPANDED_SHARE * size[0]
        if matches is not None:
            match_count = tree.sum_subtrees(matches & visible)
            visible = visible & ((match_count > 0) | tree.mask_subtrees(matches))
            expanded = match_count > matches
        self.calls.set_tree(tree, visible)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        nodes = np.flatnonzero(expanded & (tree.depth < _MAX_EXPANDED_DEPTH))
        states = dict.fromkeys(
            nodes[np.argsort(-size[nodes], kind="stable")[:_MAX_EXPANDED_NODES]].tolist(), True
        )
        for path, state in self._user_expansion.items() if matches is None else ():
            node = tree.find(path)
            if tree.depth[node] == len(path):
                states[node] = state
        self._is_filling = True
        for node, state in states.items():
            self.setExpanded(self.calls.get_node_index(node), state)
        self._is_filling = False
        self.executeDelayedItemsLayout()
        self.verticalScrollBar().setValue(scroll_position)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy) and self.calls.tree and self.currentIndex().isValid():
            cells = build_node_row(self.calls.tree, self.currentIndex().internalId())
            QApplication.clipboard().setText(
                to_delimited([column.name for column in self.calls.columns], [cells], "\t")
            )
        else:
            super().keyPressEvent(event)

    def _store_expansion(self, index: QModelIndex, expanded: bool) -> None:
        if self.calls.tree and not self._is_filling:
            self._user_expansion[tuple(self.calls.tree.path(index.internalId()))] = expanded
