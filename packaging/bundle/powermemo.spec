# PyInstaller's recipe for Linux and Windows. It bundles the PowerMemo that is installed beside it.
import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

from powermemo_gui.core.files import resource

# Loaded by name, so no import statement leads to them.
BY_NAME = ("powermemo_gui", "pyvisa_py", "uvicorn")

found = Analysis(
    [str(Path(SPECPATH, "start.py"))],
    hiddenimports=[module for package in BY_NAME for module in collect_submodules(package)],
    datas=[
        # The markers include a Python file, and the analysis cache is keyed by the sources.
        *collect_data_files("powermemo_gui", include_py_files=True, excludes=["**/*.pyc"]),
        # Several libraries ask for their own version, and the metadata holds the licences.
        *copy_metadata("powermemo", recursive=True),
    ],
    excludes=["tkinter", "pytest"],
)
modules = PYZ(found.pure)


def program(name, **options):
    return EXE(modules, found.scripts, exclude_binaries=True, name=name, upx=False, **options)


if sys.platform == "win32":
    from PySide6.QtGui import QImage

    icon = str(Path(workpath, "powermemo.ico"))
    assert QImage(str(resource("icons/powermemo.svg"))).save(icon)
    programs = [program("powermemo", icon=icon), program("powermemo-window", icon=icon, console=False)]
else:
    programs = [program("powermemo")]

COLLECT(*programs, found.binaries, found.datas, name="powermemo", upx=False)
