"""`make bench [ARGS=name]`: PowerMemo beside its peers, on synthetic input, in one run on one machine."""

import importlib
import os
import platform
import sys
import tempfile
from pathlib import Path

BENCHMARK_NAMES = [
    "attribution",
    "split",
    "timeline",
    "plotting",
    "recording",
    "ftrace",
    "perfetto",
    "tables",
    "alignment",
    "comparing",
    "profiles",
    "counters",
    "model",
    "lab",
    "daq",
    "endurance",
    "playing",
    "dragging",
    "packets",
    "start",
    "decoding",
    "overhead",
    "guest",
    "everything",
]

if __name__ == "__main__":
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print("Times are medians, with the minimum and maximum. Input files are synthetic.")
    names = sys.argv[1:] or BENCHMARK_NAMES
    selectors = []
    if names[0] == "everything":  # the other arguments select cells of its matrix
        names, selectors = names[:1], names[1:]
    for name in names:
        module = importlib.import_module(f"tests.benchmarks.{name}")
        print(f"\n{module.__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as directory:
            for variable in ("POWERMEMO_RUNS", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
                os.environ[variable] = f"{directory}/{variable}"
            module.main(Path(directory), *selectors)
