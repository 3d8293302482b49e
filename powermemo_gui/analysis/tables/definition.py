"""The declaration of a table: what the window, the commands and the exports need to know about it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

# The command line imports this module at start-up, so it must not load NumPy.
if TYPE_CHECKING:
    from powermemo_gui.analysis.context import AnalysisContext
    from powermemo_gui.analysis.tables.query import ColumnarTableData, TableData, TableQuery
    from powermemo_gui.core.table import Column

# The default of every `order`: after all the tables that state one, and then by name.
LAST = 1000


class QueryOption(StrEnum):
    """An option that only some tables accept. The value is its keyword argument of `Run.table`."""

    PROCESS = "process"
    THREAD = "thread"
    BLOCK = "block"
    CPU = "cpu"
    GROUP = "group"


# A table that does not accept one of these refuses it. It ignores `GROUP`, which always has a value.
FILTER_OPTIONS = (QueryOption.PROCESS, QueryOption.THREAD, QueryOption.BLOCK, QueryOption.CPU)


def _accept_any_run(context: AnalysisContext) -> bool:
    return True


@dataclass(frozen=True, kw_only=True)
class ResultsTab:
    """A table's tab on the Results page. Tabs are sorted by `order`.

    `empty_text` replaces the page's general text for a table with no rows.
    """

    order: int = LAST
    empty_text: str = ""


@dataclass(frozen=True, kw_only=True)
class DefaultExport:
    """How a table is added to workbooks and HTML reports that were requested for another table.

    Tables are sorted by `order`. One with no rows is left out, except from a workbook if `keep_empty`.
    `applies_to` excludes runs for which the table exists but is not worth adding, or cannot be built.
    """

    order: int = LAST
    in_workbook: bool = True
    in_report: bool = True
    keep_empty: bool = False
    applies_to: Callable[[AnalysisContext], bool] = _accept_any_run


@dataclass(frozen=True, kw_only=True, eq=False)
class TableDefinition:
    """One table. Assign an instance to a module-level name in `analysis/tables/` to register it.

    Attributes:
        name: The argument of `Run.table` and of `powermemo report --table`.
        title: The label of its tab.
        columns: Its columns; `source` is appended if it is missing. A builder that returns
            `ColumnarTableData` supplies the columns itself, and these are the ones that it always has.
        build: Computes the rows and notes for a query. It may raise InputError.
        order: Its position in `Run.table_names`.
        applies_to: Whether a run has this table. It must be fast, since it is called to list the tables.
        requirement: What `applies_to` requires of a run, for the error message.
        requires_counters: Whether only runs with performance counters have it.
        options: The query options that it accepts.
        share_column: The column with each row's part of the range's total energy.
        tab: Its tab on the Results page, or None for no tab.
        export: Its place in workbooks and reports, or None to export it only on request.
    """

    name: str
    title: str
    columns: tuple[Column, ...]
    build: Callable[[TableQuery], TableData | ColumnarTableData]
    order: int = LAST
    applies_to: Callable[[AnalysisContext], bool] = _accept_any_run
    requirement: str = ""
    requires_counters: bool = False
    options: tuple[QueryOption, ...] = ()
    share_column: str | None = None
    tab: ResultsTab | None = None
    export: DefaultExport | None = None

    def is_available(self, context: AnalysisContext) -> bool:
        """Return whether the run of `context` has this table."""
        if self.requires_counters and not context.has_records("events"):
            return False
        return self.applies_to(context)
