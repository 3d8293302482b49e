"""No module imports itself through others, counting imports in functions and under TYPE_CHECKING."""

import graphlib

import grimp


def test_package_has_no_import_cycle():
    graph = grimp.build_graph("powermemo_gui", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}

    # static_order raises CycleError, which names the modules of a cycle.
    ordered_modules = list(graphlib.TopologicalSorter(imports).static_order())

    assert "powermemo_gui.cli.main" in ordered_modules
