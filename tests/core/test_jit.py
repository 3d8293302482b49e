"""Lazy compilation: when it happens, its cache, and that it changes no result."""

import os
import subprocess
import sys

from powermemo_gui import open_run
from powermemo_gui.core.jit import COMPILE_FROM_STEPS, LazyJitFunction
from tests.benchmarks.inputs import write_run

SCRIPT = """
from powermemo_gui.core.jit import LazyJitFunction

@LazyJitFunction
def compute_square(value):
    return value * value

compiled = compute_square._compiled
print(compiled(3), sum(compiled.stats.cache_hits.values()))
"""


def run_script(directory, cache_directory):
    """Return the script's result and its number of cache hits."""
    environment = os.environ | dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"), str(cache_directory))
    output = subprocess.check_output([sys.executable, directory / "script.py"], env=environment, text=True)
    return tuple(map(int, output.split()))


def test_second_process_loads_compiled_code_from_cache(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    assert [run_script(tmp_path, tmp_path / "cache") for _ in range(2)] == [(9, 0), (9, 1)]


def test_function_compiles_without_a_writable_cache_directory(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    blocker = tmp_path / "__pycache__"
    blocker.touch()  # no directory can be created at or below a regular file, even by root
    assert run_script(tmp_path, blocker / "cache") == (9, 0)


def test_steps_accumulate_only_without_fastmath():
    def do_nothing():
        pass

    exact = LazyJitFunction(do_nothing)
    fast = LazyJitFunction(do_nothing, fastmath=True)
    steps = 0.4 * COMPILE_FROM_STEPS
    assert [exact.select_implementation(steps) is do_nothing for _ in range(3)] == [True, True, False]
    assert [fast.select_implementation(steps) is do_nothing for _ in range(3)] == [True, True, True]


def test_compiled_and_interpreted_results_are_identical_without_fastmath(tmp_path, monkeypatch):
    path = tmp_path / "run.h5"
    write_run(path, 20_000, 2000)
    method_name = LazyJitFunction.select_implementation.__name__

    def compute_rows(use_compiled):
        def select_function(self, _):
            return self._compiled if use_compiled and not self._fastmath else self._loop

        monkeypatch.setattr(LazyJitFunction, method_name, select_function)
        with open_run(path) as run:
            return [run.table(name, 0.001, 0.018).rows for name in ("threads", "slices")]

    assert compute_rows(True) == compute_rows(False)
