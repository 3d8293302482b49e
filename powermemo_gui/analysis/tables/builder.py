"""Builds a `Table` from a definition and a query, adding the `source` column and the general notes."""

import logging
from collections.abc import Sequence

import numpy as np

from powermemo_gui.analysis.tables import notes
from powermemo_gui.analysis.tables.common_columns import SOURCE
from powermemo_gui.analysis.tables.definition import QueryOption, TableDefinition
from powermemo_gui.analysis.tables.query import ColumnarTableData, TableData, TableQuery
from powermemo_gui.analysis.tables.registry import list_names_accepting
from powermemo_gui.core.arrays import Array
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.table import Cell, Column, Table

logger = logging.getLogger(__name__)

_Rows = tuple[tuple[Cell, ...], ...]
# Integer cells are clipped to this, so that the conversion to int64 cannot overflow.
_MAX_INTEGER = 2**62


def build_table(definition: TableDefinition, query: TableQuery) -> Table:
    """Return the table of `definition` for `query`.

    Raises InputError if the query has a filter that the table does not accept, or cannot be answered.
    """
    _check_filters(definition, query)
    logger.debug("Building table %s for %s, rail %s", definition.name, query.span, query.rail or "all")
    data = definition.build(query)
    source = query.context.get_source(query.rail)
    if isinstance(data, ColumnarTableData):
        columns = (*(column for column, _ in data.columns), SOURCE)
        rows = _convert_columns(data, source)
        table_notes = tuple(data.notes)
    else:
        columns = definition.columns if SOURCE in definition.columns else (*definition.columns, SOURCE)
        if data.whole_run_source:
            rows = _convert_rows(data, columns, data.whole_run_source)
            return Table(
                definition.name, columns, rows, source=data.whole_run_source, notes=tuple(data.notes)
            )
        rows = _convert_rows(data, columns, source)
        table_notes = (*data.notes, *notes.describe_flags(data.rows))
    return Table(
        definition.name,
        columns,
        rows,
        start_s=query.span.start_s,
        end_s=query.span.end_s,
        source=source,
        total_j=query.total_j,
        share_column=definition.share_column,
        notes=(*_collect_general_notes(query), *table_notes),
        clipped=any(row["clipped_s"] for row in query.rail_rows),
    )


def _check_filters(definition: TableDefinition, query: TableQuery) -> None:
    filters = {
        QueryOption.PROCESS: query.task_filter.process,
        QueryOption.THREAD: query.task_filter.thread,
        QueryOption.BLOCK: query.task_filter.block,
        QueryOption.CPU: query.counter_options.cpu,
    }
    for option, value in filters.items():
        if value is not None and option not in definition.options:
            *names, last_name = list_names_accepting(option)
            raise InputError(
                f"The table '{definition.name}' cannot be filtered by {option} {value!r}. That option is "
                f"for only the tables {', '.join(names)} and {last_name}. Choose one of those."
            )


def _collect_general_notes(query: TableQuery) -> list[str]:
    details = query.context.file.details
    return [
        *notes.describe_run_status(details),
        *notes.describe_range(details, query.span),
        *notes.describe_rails(query.rail_rows, {layer.rail.name for layer in query.layers}),
        *notes.describe_model_range(query.context.outside_training_range, query.span),
    ]


def _convert_rows(data: TableData, columns: Sequence[Column], source: str | None) -> _Rows:
    """Return the cells in the order of `columns`. A row's own `source` takes precedence."""
    if source == "measured":
        for row in data.estimated_rows:
            row["source"] = "estimated"
    names = [column.name for column in columns]
    defaults = {"source": source}
    return tuple(tuple(map((defaults | row).get, names)) for row in data.rows)


def _convert_columns(data: ColumnarTableData, source: str | None) -> _Rows:
    if data.is_estimated and source != "simulated":
        source = "estimated"
    cell_columns = [_convert_values(column, values) for column, values in data.columns]
    source_column = [source] * len(cell_columns[0])
    return tuple(zip(*cell_columns, source_column, strict=True))


def _convert_values(column: Column, values: Array | Sequence[Cell]) -> Sequence[Cell]:
    """Return `values` as cells of the column's type, with None for a value that is not finite."""
    if not isinstance(values, np.ndarray):
        return values
    is_unknown = ~np.isfinite(values)
    numbers = np.where(is_unknown, 0, values)
    if column.kind is int:
        numbers = np.rint(numbers.clip(-_MAX_INTEGER, _MAX_INTEGER)).astype(np.int64)
    cells: list[Cell] = numbers.tolist()
    for index in np.flatnonzero(is_unknown).tolist():
        cells[index] = None
    return cells
