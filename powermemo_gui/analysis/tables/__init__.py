"""The tables of a run.

A table is one module in this package with a module-level `definition.TableDefinition`, which `registry`
finds. `ranges.py` is a short example. `builder` turns a definition and a `query.TableQuery` into a `Table`.
"""
