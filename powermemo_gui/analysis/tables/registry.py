"""The registry of tables: every module-level `TableDefinition` in this package and its subpackages.

Importing this module is fast. The first call imports all the tables and NumPy, so the command line must not
call it at start-up.
"""

from __future__ import annotations

import importlib
import logging
import pkgutil
from functools import cache
from typing import TYPE_CHECKING

from powermemo_gui.analysis import tables
from powermemo_gui.analysis.tables.definition import DefaultExport, QueryOption, ResultsTab, TableDefinition
from powermemo_gui.core.errors import InputError

if TYPE_CHECKING:
    from powermemo_gui.analysis.context import AnalysisContext

logger = logging.getLogger(__name__)


@cache
def load_definitions() -> tuple[TableDefinition, ...]:
    """Return every table's definition, sorted by `order` and then by name.

    Raises ValueError if two definitions share a name.
    """
    definition_by_name: dict[str, TableDefinition] = {}
    # Unlike a directory listing, pkgutil also finds the modules in a PyInstaller bundle's archive.
    for module_info in pkgutil.walk_packages(tables.__path__, f"{tables.__name__}."):
        module = importlib.import_module(module_info.name)
        for value in vars(module).values():
            if not isinstance(value, TableDefinition):
                continue
            if definition_by_name.setdefault(value.name, value) is not value:
                raise ValueError(f"{module.__name__} defines a second table '{value.name}'. Rename one.")
    logger.debug("Loaded %d table definitions", len(definition_by_name))
    return tuple(sorted(definition_by_name.values(), key=lambda table: (table.order, table.name)))


def find_definition(name: str) -> TableDefinition | None:
    """Return the definition of the table `name`, or None if there is no such table."""
    return next((table for table in load_definitions() if table.name == name), None)


def get_available_definition(context: AnalysisContext, name: str) -> TableDefinition:
    """Return the definition of the table `name`. Raises InputError if the run does not have that table."""
    definition = find_definition(name)
    if definition and definition.requires_counters:
        context.require_counters()
    if not (definition and definition.is_available(context)):
        names = ", ".join(table.name for table in list_available_tables(context))
        reason = f" It needs {definition.requirement}." if definition and definition.requirement else ""
        raise InputError(f"This run has no table '{name}'.{reason} Choose from: {names}.")
    return definition


def list_available_tables(context: AnalysisContext) -> list[TableDefinition]:
    """Return the tables that the run has, in the order of `Run.table_names`."""
    return [table for table in load_definitions() if table.is_available(context)]


def list_tab_tables(context: AnalysisContext) -> list[TableDefinition]:
    """Return the run's tables that have a tab on the Results page, in the order of the tabs."""
    tab_tables = [table for table in list_available_tables(context) if table.tab]
    return sorted(tab_tables, key=lambda table: (table.tab or ResultsTab()).order)


def list_export_tables(context: AnalysisContext) -> list[TableDefinition]:
    """Return the run's tables that workbooks or reports include by default, in the order of the export."""
    export_tables = [
        table for table in list_available_tables(context) if table.export and table.export.applies_to(context)
    ]
    return sorted(export_tables, key=lambda table: (table.export or DefaultExport()).order)


def list_names_accepting(option: QueryOption) -> list[str]:
    """Return the names of all the tables that accept `option`."""
    return [table.name for table in load_definitions() if option in table.options]


def accepts_cpu_filter(name: str) -> bool:
    """Return whether the table `name` can be narrowed to one CPU."""
    return name in list_names_accepting(QueryOption.CPU)
