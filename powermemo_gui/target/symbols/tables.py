"""Maps addresses to function names, using an ELF symbol table, kallsyms or a perf map."""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
from cpp_demangle import demangle
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from powermemo_gui.core.arrays import Array

_FUNCTION_TYPES = 2, 10  # plain and indirect
_EXECUTABLE_FLAG = 1
_PAGE_BYTES = 1 << 12
_MAX_FUNCTION_BYTES = 1 << 16
_KERNEL_LINE = re.compile(rb"^([0-9a-f]{8,16}) [tTwW] (\S+)(.*)", re.MULTILINE)
_MAP_LINE = re.compile(rb"^(?:0x)?([0-9a-fA-F]{1,15}) (?:0x)?([0-9a-fA-F]{1,15}) (.*?)\r?$", re.MULTILINE)
# Copies that the compiler made of a function, and Rust's hashes.
_SUFFIX = re.compile(r"(\.(constprop|isra|part|cold|lto_priv|llvm)(\.\d+)?)+$|@.*")
_HASH = re.compile(r"::h[0-9a-f]{16}$")
ELF_ERRORS = ELFError, ValueError, OverflowError, AssertionError


@dataclass(frozen=True, eq=False)
class SymbolTable:
    """Address ranges and their names. Of several with the same start, the last one is used."""

    start: Array
    size: Array
    names: Sequence[bytes]

    @classmethod
    def from_kallsyms(cls, kallsyms: bytes) -> "SymbolTable":
        """Parse /proc/kallsyms, where each symbol ends at the next one. Hidden (zero) addresses give none.

        A module's last symbol ends with its page, since an unloaded module may have followed it.
        """
        rows = sorted(_KERNEL_LINE.findall(kallsyms), key=itemgetter(0))
        start = np.array([int(row[0], 16) for row in rows], np.uint64)
        module = np.array([*(row[2] for row in rows), b"none"])
        size = np.where(module[:-1] == module[1:], _MAX_FUNCTION_BYTES, _PAGE_BYTES - start % _PAGE_BYTES)
        return cls(start, size * (start > 0), [row[1] for row in rows])

    @classmethod
    def from_perf_map(cls, text: bytes) -> "SymbolTable":
        rows = _MAP_LINE.findall(text)
        start, size = (np.array([int(row[column], 16) for row in rows], np.uint64) for column in (0, 1))
        return cls(start, size, [row[2] for row in rows])

    def look_up_names(self, addresses: Array) -> list[str | None]:
        """Return the demangled name of the function that contains each address, or None."""
        if not len(self.start):
            return [None] * len(addresses)
        order = np.argsort(self.start, kind="stable")
        indices = order[(self.start[order].searchsorted(addresses, "right") - 1).clip(0)]
        inside = (addresses >= self.start[indices]) & (addresses - self.start[indices] < self.size[indices])
        names = {index: _demangle_symbol(self.names[index]) for index in set(indices[inside].tolist())}
        return [
            names[index] if is_inside else None
            for index, is_inside in zip(indices.tolist(), inside, strict=True)
        ]


def _demangle_symbol(symbol: bytes) -> str:
    name = symbol.decode(errors="replace")
    if " " not in name:  # a name with a space comes from a perf map, and is kept as it is
        name = _SUFFIX.sub("", name) or name
    if name.startswith("_Z"):
        with suppress(ValueError):  # not a mangled name after all
            return _HASH.sub("", demangle(name))
    return name


class Elf:
    """An ELF file in memory. Every member may raise one of `ELF_ERRORS`."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._file: Any = ELFFile(io.BytesIO(data))

    @cached_property
    def build_id(self) -> str:
        """The GNU build ID, or "". OpenWrt's files have no sections, so segments are searched then."""
        parts = [*self._file.iter_sections("SHT_NOTE")] or self._file.iter_segments("PT_NOTE")
        notes = (note for part in parts for note in part.iter_notes())
        return next((note["n_desc"] for note in notes if note["n_type"] == "NT_GNU_BUILD_ID"), "")

    @cached_property
    def code_segments(self) -> list[tuple[int, int, int]]:
        """The address, size and offset in the file of each executable segment."""
        loaded = self._file.iter_segments("PT_LOAD")
        return [
            (segment["p_vaddr"], segment["p_memsz"], segment["p_offset"])
            for segment in loaded
            if segment["p_flags"] & _EXECUTABLE_FLAG
        ]

    @property
    def is_stripped(self) -> bool:
        return not any(self._file.iter_sections("SHT_SYMTAB"))

    @cached_property
    def _text(self) -> bytes:
        text = self._file.get_section_by_name(".text")
        return text.data() if text and text["sh_type"] == "SHT_PROGBITS" else b""

    @property
    def has_code(self) -> bool:
        """False for a debug-only file, whose offsets differ from those of the file that ran."""
        return bool(self._text)

    def is_same_build(self, other: "Elf") -> bool:
        if self.build_id or other.build_id:
            return self.build_id == other.build_id
        has_same_layout = [segment[:2] for segment in self.code_segments] == [
            segment[:2] for segment in other.code_segments
        ]
        return has_same_layout and self._text in other._data

    def map_offsets(self, offsets: Array) -> Array:
        """Convert file offsets to virtual addresses. Offsets outside the code give 2**64 - 1."""
        virtual_addresses = np.full(len(offsets), 2**64 - 1, np.uint64)
        for address, size, offset in self.code_segments:
            inside = (offsets >= offset) & (offsets < offset + size)
            virtual_addresses[inside] = offsets[inside] - np.uint64(offset) + np.uint64(address)
        return virtual_addresses

    def read_symbols(self) -> SymbolTable:
        """Return the functions. NumPy parses the table, since pyelftools takes seconds for a large one."""
        byte_order = "<" if self._file.little_endian else ">"
        is_64_bit = self._file.elfclass == 64
        sizes = [
            ("value", f"{byte_order}u{8 if is_64_bit else 4}"),
            ("size", f"{byte_order}u{8 if is_64_bit else 4}"),
        ]
        attributes = [("info", "u1"), ("other", "u1"), ("section", f"{byte_order}u2")]
        dtype = np.dtype(
            [("name", f"{byte_order}u4"), *(attributes + sizes if is_64_bit else sizes + attributes)]
        )
        functions: list[tuple[int, int, bytes]] = []
        for table in self._file.iter_sections("SHT_DYNSYM" if self.is_stripped else "SHT_SYMTAB"):
            rows = np.frombuffer(table.data(), dtype)
            text = table.stringtable.data()
            rows = rows[
                np.isin(rows["info"] & 15, _FUNCTION_TYPES) & (rows["section"] > 0) & (rows["size"] > 0)
            ]
            functions += [
                (value, size, text[name : text.find(b"\0", name)])
                for name, value, size in rows[["name", "value", "size"]].tolist()
            ]
        # Of a function's names, malloc is better known than __libc_malloc.
        functions.sort(key=lambda row: (not row[2].startswith(b"_"), -len(row[2])))
        start, size = (np.array([row[column] for row in functions], np.uint64) for column in (0, 1))
        if self._file["e_machine"] in ("EM_ARM", "EM_MIPS"):  # the lowest bit selects the instruction set
            start &= ~np.uint64(1)
        return SymbolTable(start, size, [row[2] for row in functions])
