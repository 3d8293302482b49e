"""Two programs that do the same jobs through one library, and a guest that holds them."""

from contextlib import contextmanager
from pathlib import Path

from tests.support.boards import record_run
from tests.vm.debian import KERNELS, fetch_kernel, run_command
from tests.vm.guest import boot_guest

PROGRAM_NAMES = ("album", "gallery")
PHOTOS = 200
_SOURCES = Path(__file__).with_name("photos")


@contextmanager
def boot_photo_guest(directory, programs=()):
    flags = ("gcc", "-O0", "-fno-omit-frame-pointer")
    run_command(*flags, "-shared", "-fPIC", "-o", directory / "libmedia.so", _SOURCES / "media.c")
    for name in PROGRAM_NAMES:
        run_command(
            *flags,
            "-o",
            directory / name,
            _SOURCES / f"{name}.c",
            f"-L{directory}",
            f"-Wl,-rpath,{directory}",
            "-lmedia",
        )
    with boot_guest(
        fetch_kernel(KERNELS[-1]), directory, [*programs, *(directory / name for name in PROGRAM_NAMES)]
    ) as guest:
        yield guest


def record_photo_programs(guest, directory):
    """Record each program and return the paths. The meter reads 1 W, so a joule is a CPU second."""
    paths = []
    for name in PROGRAM_NAMES:
        with record_run(directory, guest.settings(stacks_hz=499), f"{name} {PHOTOS}") as run:
            run_path = run.file.path
        paths.append(run_path.rename(directory / f"{name}.h5"))
    return paths
