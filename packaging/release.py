"""Builds dist/: the sdist, and from it the wheel, with every board's daemon and benchmarks added."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import ziglang

from powermemo_gui.core import VERSION
from powermemo_gui.target.deploy.compiler import ARCHITECTURES, PREBUILT, build_benchmarks, build_daemon

ROOT = Path(__file__).resolve().parents[1]
NAME = f"powermemo-{VERSION}"


def add_programs(directory: Path) -> None:
    """Build every target program. An empty PATH and a separate cache force the use of zig and musl."""
    directory.mkdir()
    with mock.patch.dict(os.environ, PATH="", XDG_CACHE_HOME=str(ROOT / "build" / "programs")):
        for architecture in ARCHITECTURES.values():
            for build_program in (build_daemon, build_benchmarks):
                shutil.copy(build_program(architecture, print), directory)
    shutil.copy(Path(ziglang.__file__).parent / "lib/libc/musl/COPYRIGHT", directory / "COPYRIGHT.musl")


def build_distribution(uv: str, kind: str, source: Path) -> None:
    options = "--quiet", "--python", sys.executable, "--out-dir", str(ROOT / "dist")
    subprocess.run([uv, "build", f"--{kind}", *options, source], check=True)


def main(uv: str) -> None:
    build_distribution(uv, "sdist", ROOT)
    with tempfile.TemporaryDirectory() as temporary_directory:
        shutil.unpack_archive(ROOT / "dist" / f"{NAME}.tar.gz", temporary_directory)
        add_programs(Path(temporary_directory, NAME, "target_daemon", PREBUILT))
        build_distribution(uv, "wheel", Path(temporary_directory, NAME))
    print(f"Built dist/{NAME}.tar.gz and dist/{NAME}-py3-none-any.whl.")


if __name__ == "__main__":
    main(sys.argv[1])
