"""Resolves the sites of a run's stacks to function names, from the target's files and the sysroot."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from shlex import quote

import numpy as np

from powermemo_gui.core.arrays import Array
from powermemo_gui.core.errors import format_error
from powermemo_gui.target.board import Board
from powermemo_gui.target.protocol.stacks import KERNEL, CodeModule
from powermemo_gui.target.symbols.tables import ELF_ERRORS, Elf, SymbolTable

logger = logging.getLogger(__name__)


_MAX_FILE_KB = 200_000
_MAX_LISTED_FILES = 4


def resolve_function_names(
    board: Board, sites: Mapping[tuple[CodeModule, int], int]
) -> tuple[dict[int, str], list[str]]:
    """Return the function name of each site that has one, and notes on files that gave none.

    `sites` maps a module and an offset to the site's index.
    """
    by_module: dict[CodeModule, dict[int, int]] = {}
    for (module, offset), site in sites.items():
        by_module.setdefault(module, {})[offset] = site
    names: dict[int, str] = {}
    missing_files: list[str] = []
    read_errors: list[str] = []
    for module, site_by_offset in by_module.items():
        if module != KERNEL and not module.path.startswith("/"):
            continue
        board.prompt.report_state(f"reading the symbols of {PurePosixPath(module.path).name}")
        function_names = _resolve_offsets(
            board, module, np.array(list(site_by_offset), np.uint64), read_errors
        )
        if function_names is None:
            missing_files.append(PurePosixPath(module.path).name)
        names |= {
            site: name
            for site, name in zip(site_by_offset.values(), function_names or (), strict=False)
            if name
        }
    listed = ", ".join(list(dict.fromkeys(missing_files))[:_MAX_LISTED_FILES])
    note = (
        f"Functions in {listed} have no names: by the end of the run the file was gone, replaced, or over "
        f"{_MAX_FILE_KB // 1000} MB. Keep it, or put an unstripped copy in the sysroot."
    )
    notes = [note] if missing_files else []
    return names, notes + read_errors[:1]


@contextmanager
def _skip_invalid_elf(module: CodeModule) -> Iterator[None]:
    try:
        yield
    except ELF_ERRORS as error:
        logger.debug("Skipped a missing or invalid ELF file for %s: %r", module.path, error)


def _resolve_offsets(
    board: Board, module: CodeModule, offsets: Array, read_errors: list[str]
) -> list[str | None] | None:
    """Return the function name at each offset, or None if no matching file is available."""
    if module == KERNEL:
        return SymbolTable.from_kallsyms(board.run_as_root("cat /proc/kallsyms").output).look_up_names(
            offsets
        )
    file_data = _download_module(board, module)
    if module.path.endswith(".map"):
        return SymbolTable.from_perf_map(file_data).look_up_names(offsets)
    original = None
    with _skip_invalid_elf(module):
        elf = Elf(file_data)
        if module.build_id in ("", elf.build_id):
            original = elf
    for copy in _read_symbol_files(
        board, module, original.build_id if original else module.build_id, read_errors
    ):
        with _skip_invalid_elf(module):
            elf = Elf(copy)
            is_same_build = (
                elf.is_same_build(original)
                if original
                else elf.has_code and elf.build_id == module.build_id != ""
            )
            if is_same_build and not elf.is_stripped:
                return elf.read_symbols().look_up_names((original or elf).map_offsets(offsets))
    with _skip_invalid_elf(module):
        return original.read_symbols().look_up_names(original.map_offsets(offsets)) if original else None
    return None


def _download_module(board: Board, module: CodeModule) -> bytes:
    """Return the module's file from the target, or b"" if it is too large or not the mapped file."""
    path = quote(module.path)
    conditions = f"set -- $(ls -Lnid {path}) && [ $6 -le {_MAX_FILE_KB}000 ]"
    if module.inode:
        conditions += f" && [ $1 = {module.inode} ]"
    result = board.run_as_root(f"sh -c {quote(f'[ -f {path} ] && {conditions} && cat {path}')}")
    return result.output if result.ok else b""


def _read_symbol_files(
    board: Board, module: CodeModule, build_id: str, read_errors: list[str]
) -> Iterator[bytes]:
    """Yield files that may hold the module's symbols, and add a note to `read_errors` for unreadable ones.

    The order is the debug locations of Debian, Yocto and Buildroot, then a flat directory of programs.
    """
    path = PurePosixPath(module.path.removesuffix(" (deleted)").lstrip("/"))
    build_id_path = f"usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    debug_paths = f"usr/lib/debug/{path}", f"usr/lib/debug/{path}.debug", f"{path.parent}/.debug/{path.name}"
    if sysroot := board.settings.sysroot:
        for candidate in (build_id_path, *debug_paths, str(path), path.name, f"{path.name}.debug"):
            try:
                if ".." not in Path(candidate).parts and (sysroot / candidate).is_file():
                    yield (sysroot / candidate).read_bytes()
            except OSError as error:
                read_errors.append(f"A file in the sysroot gave no names. {format_error(error)}")
    if build_id:
        yield _download_module(board, CodeModule(f"/{build_id_path}", module.kind))
