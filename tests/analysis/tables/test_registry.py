"""The table registry: discovery, order and query options."""

import importlib
import subprocess
import sys

import pytest

from powermemo_gui.analysis import tables
from powermemo_gui.analysis.tables import registry
from powermemo_gui.core.errors import InputError
from tests.support.runs import import_design_example

NEW_TABLE_SOURCE = """
from powermemo_gui.analysis.tables.definition import DefaultExport, ResultsTab, TableDefinition
from powermemo_gui.analysis.tables.query import TableData
from powermemo_gui.core.table import Column


def build_halves(query):
    return TableData([{{"half": half, "energy_j": query.total_j / 2}} for half in (1, 2)], ["A note."])


TABLE = TableDefinition(
    name="{name}",
    title="Halves",
    columns=(Column("half", "Half", int), Column("energy_j", "Energy", unit="J")),
    build=build_halves,
    tab=ResultsTab(),
    export=DefaultExport(),
)
"""


@pytest.fixture
def add_table_file(tmp_path, monkeypatch):
    """Return a function that adds one module to `analysis/tables/`, without writing to the source tree."""
    package_directory = tmp_path / "tables"
    package_directory.mkdir()
    monkeypatch.setattr(tables, "__path__", [*tables.__path__, str(package_directory)])

    def write_module(name):
        (package_directory / "halves.py").write_text(NEW_TABLE_SOURCE.format(name=name))
        importlib.invalidate_caches()
        registry.load_definitions.cache_clear()

    yield write_module
    sys.modules.pop(f"{tables.__name__}.halves", None)
    vars(tables).pop("halves", None)
    registry.load_definitions.cache_clear()


@pytest.fixture
def run(tmp_path):
    with import_design_example(tmp_path) as example_run:
        yield example_run


def test_one_new_file_adds_a_table(run, add_table_file):
    add_table_file("halves")
    assert run.table_names[-1] == "halves"
    table = run.table("halves", unit="Wh")
    assert table.names == ["half", "energy_wh", "source"]
    assert table.column("energy_wh") == pytest.approx([5 / 3600, 5 / 3600])
    assert table.column("source") == ["measured", "measured"]
    assert table.notes[-1] == "A note."


def test_new_table_gets_the_last_tab_and_export_position(run, add_table_file):
    add_table_file("halves")
    assert registry.list_tab_tables(run.context)[-1].title == "Halves"
    assert registry.list_export_tables(run.context)[-1].name == "halves"


def test_duplicate_table_name_is_rejected(add_table_file):
    add_table_file("rails")
    with pytest.raises(ValueError, match="second table 'rails'"):
        registry.load_definitions()


def test_released_tables_keep_their_order():
    expected = (
        "processes threads names tree blocks rails fit summary wakeups idle slices calls stack histogram "
        "ranges packets sweep phases counts events cpus intervals correlations bandwidth overruns streams "
        "truth"
    )
    names = [table.name for table in registry.load_definitions() if table.name in expected.split()]
    assert " ".join(names) == expected


def test_unaccepted_filter_lists_the_tables_that_accept_it(run):
    with pytest.raises(InputError, match=r"'rails' cannot be filtered by cpu 0.*intervals and correlations"):
        run.table("rails", cpu=0)


def test_unavailable_table_lists_the_available_ones(run):
    with pytest.raises(InputError, match=r"no table 'packets'\. Choose from: processes, threads"):
        run.table("packets")


def test_importing_the_registry_does_not_import_numpy():
    script = f"import sys, {registry.__name__}; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
