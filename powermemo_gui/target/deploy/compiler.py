"""Provides pmemo_client and pmemo_bench for a target's architecture: prebuilt, or compiled and cached."""

import hashlib
import importlib.util
import logging
import platform
import shutil
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from platformdirs import user_cache_path

from powermemo_gui.core.errors import DeviceError
from powermemo_gui.core.files import atomic_write, get_resource_path

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Architecture:
    """`zig` holds the options for `zig cc`. `gcc` is the prefix of Debian's cross-compiler."""

    name: str
    zig: str
    gcc: str
    gcc_options: tuple[str, ...] = ()


# This program is uploaded if the run script mentions it.
BENCHMARKS = "pmemo_bench"
# The directory in target_daemon that packaging/release.py fills. A checkout has none.
PREBUILT = "prebuilt"
ARCHITECTURES = {
    architecture.name: architecture
    for architecture in (
        Architecture("x86_64", "-target x86_64-linux-musl", "x86_64-linux-gnu"),
        Architecture("x86", "-target x86-linux-musl", "i686-linux-gnu"),
        Architecture("aarch64", "-target aarch64-linux-musl", "aarch64-linux-gnu"),
        Architecture("armv7", "-target arm-linux-musleabi -mcpu=generic+v7a", "arm-linux-gnueabihf"),
        Architecture("armv6", "-target arm-linux-musleabi -mcpu=arm1176jz_s", "arm-linux-gnueabi"),
        Architecture("riscv64", "-target riscv64-linux-musl", "riscv64-linux-gnu"),
        Architecture("mips", "-target mips-linux-musleabi -mcpu=mips32", "mips-linux-gnu"),
        Architecture("mipsel", "-target mipsel-linux-musleabi -mcpu=mips32", "mipsel-linux-gnu"),
        Architecture("ppc", "-target powerpc-linux-musleabihf -mcpu=e500mc", "powerpc-linux-gnu"),
    )
}
# The daemon does not need the floating-point unit, but the benchmarks must exercise it.
HARD_FLOAT = {
    "armv7": "-target arm-linux-musleabihf -mcpu=generic+v7a+vfp3d16-neon-d32",
    "armv6": "-target arm-linux-musleabihf -mcpu=arm1176jzf_s",
}
_VFP_OPTIONS = "-march=armv6", "-mfpu=vfp", "-mfloat-abi=softfp"
# By ELF machine number, bits and byte order.
_ARCHITECTURE_BY_ELF_IDENTITY = {
    (62, 64, "<"): "x86_64",
    (3, 32, "<"): "x86",
    (183, 64, "<"): "aarch64",
    (40, 32, "<"): "armv7",
    (243, 64, "<"): "riscv64",
    (8, 32, ">"): "mips",
    (8, 32, "<"): "mipsel",
    (20, 32, ">"): "ppc",
}


def detect_architecture(machine: str, program_header: bytes) -> Architecture:
    """Return the architecture from `uname -m` and the start of one of the target's executables.

    The ELF header is needed because uname reports "mips" for both byte orders. Raises `DeviceError` if the
    architecture is unsupported.
    """
    name = None
    if program_header[:4] == b"\x7fELF" and len(program_header) >= 20:
        byte_order = "<" if program_header[5] == 1 else ">"
        (elf_machine,) = struct.unpack_from(f"{byte_order}H", program_header, 18)
        name = _ARCHITECTURE_BY_ELF_IDENTITY.get((elf_machine, 32 * program_header[4], byte_order))
    if name is None or machine.startswith(("armv4", "armv5")):
        raise DeviceError(f"PowerMemo has no daemon for '{machine}'. It knows: {', '.join(ARCHITECTURES)}.")
    return ARCHITECTURES["armv6" if machine.startswith("armv6") else name]


def list_sources(directory_name: str) -> list[Path]:
    """Return the source files of `target_daemon` or `kernel_module`, without generated ones."""
    patterns = ("*.c", "*.h", "markers/*.h", "Makefile", "Kbuild")
    paths = (path for pattern in patterns for path in get_resource_path("", directory_name).glob(pattern))
    return sorted(path for path in paths if not path.name.endswith(".mod.c"))


def get_cache_path(directory_name: str, name: str, inputs: list[Path], *extra_keys: str) -> Path:
    """Return the cache path of a build product.

    It depends on the contents of `inputs` and on `extra_keys`.
    """
    digest = hashlib.sha256(b"\0".join([*map(Path.read_bytes, inputs), *map(str.encode, extra_keys)]))
    return (
        user_cache_path("powermemo", appauthor=False) / directory_name / f"{name}-{digest.hexdigest()[:16]}"
    )


def build_daemon(architecture: Architecture, report_state: Callable[[str], None]) -> Path:
    """Return the path of the daemon, compiling it if needed. Raises `DeviceError` if no compiler can."""
    return _build_program(
        "the daemon", architecture.name, _list_daemon_sources(), "-Os", architecture, report_state
    )


def build_benchmarks(architecture: Architecture, report_state: Callable[[str], None]) -> Path:
    """Like `build_daemon`, for pmemo_bench."""
    inputs = [
        get_resource_path(name, "target_daemon") for name in (f"workloads/{BENCHMARKS}.c", "markers/pmemo.h")
    ]
    architecture = replace(
        architecture,
        zig=HARD_FLOAT.get(architecture.name, architecture.zig),
        gcc_options=_VFP_OPTIONS if architecture.name == "armv6" else (),
    )
    return _build_program(
        "the benchmarks", f"{BENCHMARKS}-{architecture.name}", inputs, "-O2", architecture, report_state
    )


def _list_daemon_sources() -> list[Path]:
    shared = [get_resource_path(name, "kernel_module") for name in ("powermemo.h", "packet.h")]
    return [*list_sources("target_daemon"), *shared]


def _find_built_program(path: Path) -> Path | None:
    """Prebuilt programs have the same hashed names as cached ones, so an outdated one is not found."""
    return next(filter(Path.exists, (get_resource_path(PREBUILT, "target_daemon") / path.name, path)), None)


def _build_program(
    description: str,
    name: str,
    inputs: list[Path],
    optimization: str,
    architecture: Architecture,
    report_state: Callable[[str], None],
) -> Path:
    path = get_cache_path("daemons", name, inputs, architecture.zig)
    if existing_path := _find_built_program(path):
        return existing_path
    compiler_error = ""
    for compiler in _find_compilers(architecture):
        report_state(f"building {description} for {architecture.name}")
        files = [str(source) for source in inputs if source.suffix == ".c"]
        start_s = time.monotonic()
        try:
            with atomic_write(path, overwrite=True) as temporary_path:
                command = [*compiler, optimization, "-static", "-s", "-o", str(temporary_path), *files]
                subprocess.run(command, capture_output=True, errors="replace", check=True)
            logger.debug("%s: exit status 0 (%.1f s)", " ".join(command), time.monotonic() - start_s)
            return path
        except subprocess.CalledProcessError as error:
            logger.debug(
                "%s: exit status %d (%.1f s): %s",
                " ".join(error.cmd),
                error.returncode,
                time.monotonic() - start_s,
                error.stderr.strip()[-400:],
            )
            compiler_error = f" {Path(compiler[0]).name} reported: {error.stderr.strip()[-400:]}"
    raise DeviceError(
        f"No compiler here could build {description} for {architecture.name}. Install one with: "
        f"pip install ziglang (or a package with {architecture.gcc}-gcc).{compiler_error}"
    )


def can_build(architecture: Architecture) -> bool:
    """Return whether the daemon is prebuilt or cached, or a compiler for it is installed."""
    path = get_cache_path("daemons", architecture.name, _list_daemon_sources(), architecture.zig)
    return bool(_find_built_program(path)) or any(_find_compilers(architecture))


def _find_compilers(architecture: Architecture) -> Iterator[list[str]]:
    """Yield compiler commands, fastest first: zig's first use takes most of a minute for its libc."""
    native = ["cc"] if sys.platform == "linux" and platform.machine() == architecture.name else []
    for name in (*native, f"{architecture.gcc}-gcc"):
        if executable := shutil.which(name):
            yield [executable, *architecture.gcc_options]
    if executable := shutil.which("zig"):
        yield [executable, "cc", *architecture.zig.split()]
    if importlib.util.find_spec("ziglang"):
        yield [sys.executable, "-m", "ziglang", "cc", *architecture.zig.split()]
