"""The import rules inside `ui`. Imports inside functions and under TYPE_CHECKING count too."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from powermemo_gui import ui

PREFIX = "powermemo_gui.ui."


@pytest.fixture(scope="module")
def imports_by_module():
    root = Path(ui.__file__).parent
    imports_by_module = {}
    for path in root.rglob("*.py"):
        module = ".".join(path.relative_to(root).with_suffix("").parts)
        imports_by_module[module] = {
            node.module.removeprefix(PREFIX)
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            if isinstance(node, ast.ImportFrom) and node.module.startswith(PREFIX)
        }
    return imports_by_module


def test_modules_have_no_import_cycle(imports_by_module):
    TopologicalSorter(imports_by_module).prepare()  # raises CycleError


def test_only_the_shell_imports_a_page_from_outside(imports_by_module):
    violations = [
        (module, imported)
        for module, imports in imports_by_module.items()
        for imported in imports
        if imported.startswith("pages.")
        and not module.startswith("shell.")
        and module.split(".")[:2] != imported.split(".")[:2]
    ]
    assert not violations
