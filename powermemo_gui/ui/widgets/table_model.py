"""A table for a view: sorted, filtered, and with each row's share of the energy."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt

from powermemo_gui.core.table import FRACTION, Cell, Column, Table
from powermemo_gui.export.plain import to_delimited
from powermemo_gui.ui.widgets.controls import format_tooltip

Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole
VALUE_ROLE = Role.UserRole
SHARE = Column(
    "share",
    "Share",
    unit=FRACTION,
    meaning="Its part of the energy in this range; with no meter, of the CPU time",
)
_ROOT = QModelIndex()
_MAX_INDENT_DEPTH = 12
# A tree shows these by indenting.
_NESTING_COLUMNS = ("depth", "parent_pid")


class TableModel(QAbstractTableModel):
    """Empty columns are hidden. The Share column is inserted before the first column with a unit."""

    def __init__(self) -> None:
        super().__init__()
        self.table = Table("", (), ())
        self.columns: list[Column] = []
        self._rows: list[tuple[Cell, ...]] = []
        self._order: list[int] = []
        self._filter = ""
        self._sort: tuple[str, bool] | None = None

    def set_table(self, table: Table) -> None:
        self.beginResetModel()
        self.table = table
        columns = list(table.columns)
        rows = _indent_names(table) if "depth" in table.names else list(table.rows)
        visible = [
            index for index in table.find_nonempty_columns() if table.names[index] not in _NESTING_COLUMNS
        ]
        share_column, total = _get_share_basis(table)
        if share_column and total and total > 0:
            value_index = table.names.index(share_column)
            rows = [
                (*row, None if row[value_index] is None else float(row[value_index] or 0) / total)
                for row in rows
            ]
            label_count = next(position for position, index in enumerate(visible) if columns[index].unit)
            leading = [len(columns), value_index]
            flags_index = table.names.index("flags") if "flags" in table.names else -1
            visible = [
                *visible[:label_count],
                *leading,
                *(index for index in visible[label_count:] if index != value_index),
            ]
            if flags_index in visible:  # keep warnings visible without scrolling
                visible.remove(flags_index)
                visible.insert(label_count + len(leading), flags_index)
            columns.append(SHARE)
        self.columns = [columns[index] for index in visible]
        self._rows = [tuple(row[index] for index in visible) for row in rows]
        self._filter_and_sort()
        self.endResetModel()

    def set_filter(self, text: str) -> None:
        self.beginResetModel()
        self._filter = text.strip().casefold()
        self._filter_and_sort()
        self.endResetModel()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self.beginResetModel()
        is_valid = 0 <= column < len(self.columns)
        self._sort = (self.columns[column].name, order == Qt.SortOrder.DescendingOrder) if is_valid else None
        self._filter_and_sort()
        self.endResetModel()

    def get_sort_column(self) -> int:
        """Return the index of the sort column, or -1."""
        names = [column.name for column in self.columns]
        return names.index(self._sort[0]) if self._sort and self._sort[0] in names else -1

    def get_record(self, row: int) -> dict[str, Any]:
        """Return the cells of the displayed `row` by column name, including hidden columns."""
        return dict(zip(self.table.names, self.table.rows[self._order[row]], strict=True))

    def get_cell_texts(self, column: int, max_rows: int) -> set[str]:
        return set(
            map(self.columns[column].format_cell, {self._rows[row][column] for row in self._order[:max_rows]})
        )

    def get_source_row(self, row: int) -> int:
        return self._order[row]

    def format_for_clipboard(self, rows: list[int]) -> str:
        """Return `rows` as tab-separated text, with the columns and precision of a CSV export."""
        return to_delimited(self.table.names, [self.table.rows[self._order[row]] for row in rows], "\t")

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self._order)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.columns)

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        if role == Role.TextAlignmentRole and index.isValid():
            return _get_alignment(self.columns[index.column()])
        if role not in (Role.DisplayRole, VALUE_ROLE, Role.ToolTipRole) or not index.isValid():
            return None
        column = self.columns[index.column()]
        cell = self._rows[self._order[index.row()]][index.column()]
        if role == Role.ToolTipRole:
            unit = "" if column.unit == FRACTION else column.unit
            return format_tooltip(
                "Not known"
                if cell is None and column.unit
                else f"{'' if cell is None else cell} {unit}".strip()
            )
        return column.format_cell(cell) if role == Role.DisplayRole else cell

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal or not 0 <= section < len(self.columns):
            return None
        column = self.columns[section]
        data_by_role: dict[int, object] = {
            Role.DisplayRole: column.title,
            Role.ToolTipRole: format_tooltip(column.meaning),
            Role.TextAlignmentRole: _get_alignment(column),
        }
        return data_by_role.get(role)

    def _filter_and_sort(self) -> None:
        order = list(range(len(self._rows)))
        if self._filter:
            labels = [position for position, column in enumerate(self.columns) if not column.unit]
            texts = (
                "\n".join(str(row[position]) for position in labels if row[position] is not None)
                for row in self._rows
            )
            order = [row_index for row_index, text in enumerate(texts) if self._filter in text.casefold()]
        position = self.get_sort_column()
        descending = bool(self._sort and self._sort[1])
        # Tables of tasks are sorted already, with rows such as [idle] after the processes.
        keeps_order = "depth" in self.table.names or self.table.name in ("processes", "threads", "names")
        if position < 0 and SHARE in self.columns and not keeps_order:
            position = self.columns.index(SHARE)
            descending = True
        if position >= 0:
            cells = (row[position] for row in self._rows)
            keys: list[Any] = [cell.casefold() if isinstance(cell, str) else cell for cell in cells]
            known = sorted(
                (row_index for row_index in order if keys[row_index] is not None),
                key=keys.__getitem__,
                reverse=descending,
            )
            order = known + [row_index for row_index in order if keys[row_index] is None]
        self._order = order


def _indent_names(table: Table) -> list[tuple[Cell, ...]]:
    """Return the rows with each name indented by its depth."""
    name_index = table.names.index("name")
    depth_index = table.names.index("depth")
    rows = []
    for row in table.rows:
        indent = "    " * min(int(row[depth_index] or 0), _MAX_INDENT_DEPTH)
        rows.append((*row[:name_index], indent + str(row[name_index]), *row[name_index + 1 :]))
    return rows


def _get_share_basis(table: Table) -> tuple[str | None, float | None]:
    """Return the column that shares are computed from, and its total: energy or, with no meter, CPU time."""
    if table.share_column and table.source is None and "cpu_time_s" in table.names and table.name != "blocks":
        return "cpu_time_s", sum(filter(None, table.column("cpu_time_s")))
    return table.share_column, table.total_j and table.total_j * table.per_joule


def _get_alignment(column: Column) -> Qt.AlignmentFlag:
    side = Qt.AlignmentFlag.AlignLeft if column.kind is str else Qt.AlignmentFlag.AlignRight
    return side | Qt.AlignmentFlag.AlignVCenter
