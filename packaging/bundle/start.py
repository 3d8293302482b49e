"""Where a bundle starts, and each process that it spawns."""

import multiprocessing
import os
import sys

if __name__ == "__main__":
    if sys.platform == "linux":
        # Hooks, scripts and the browser must load the system's libraries, and not the bundle's.
        os.environ.pop("LD_LIBRARY_PATH", None)
        if original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
            os.environ["LD_LIBRARY_PATH"] = original
        os.environ["PYINSTALLER_RESET_ENVIRONMENT"] = "1"  # so our own children set that path again
    multiprocessing.freeze_support()

    from powermemo_gui.cli.main import main

    main()
