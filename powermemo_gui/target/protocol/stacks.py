"""Decodes stack samples. Addresses become file offsets, using the process's mappings at that time."""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from powermemo_gui.core.arrays import Array
from powermemo_gui.core.records import StringTable
from powermemo_gui.core.stack_records import LIBRARY_FILE, SAMPLE, SITE, STACK_INDEX, SiteKind
from powermemo_gui.target.protocol.chunks import Chunk, ChunkKind, DamagedLog
from powermemo_gui.target.protocol.slots import TID_MASK
from powermemo_gui.target.protocol.tasks import TaskTracker

# The kinds and flags of perf's records; `_LISTED` is ours, for a line of /proc/PID/maps.
_LISTED = 0
_LOST = 2
_COMM = 3
_EXIT = 4
_FORK = 7
_SAMPLE = 9
_MMAP2 = 10
_IS_EXEC = 1 << 13
_HAS_BUILD_ID = 1 << 14
_CONTEXTS = 2**64 - 4095
_USER_CONTEXT = 2**64 - 512
_MAPS_LINE = re.compile(rb"(\d+) ([0-9a-f]+)-([0-9a-f]+) \S+ ([0-9a-f]+) \S+ (\d+) *(.*)\n?")
_MAX_CACHE_ENTRIES = 50_000


class CodeModule(NamedTuple):
    """A file of code. `build_id` or `inode` distinguishes it from a later file with the same path."""

    path: str
    kind: SiteKind
    build_id: str = ""
    inode: int = 0


KERNEL = CodeModule("[kernel]", SiteKind.KERNEL)
_UNMAPPED = CodeModule("", SiteKind.UNKNOWN)


class _Mapping(NamedTuple):
    """Generated code has no `module`."""

    start: int
    end: int
    offset: int
    module: CodeModule | None


def _classify_module(path: str, earlier: list[_Mapping]) -> SiteKind:
    """A process's program is the first file that it maps whose name is not a library's."""
    modules = (mapping.module for mapping in earlier if mapping.module)
    program = next((module.path for module in modules if module.kind == SiteKind.PROGRAM), path)
    is_library = path.startswith("[") or LIBRARY_FILE.search(path.removesuffix(" (deleted)"))
    return SiteKind.LIBRARY if is_library or path != program else SiteKind.PROGRAM


class StackDecoder:
    """Decodes the chunks whose kind is in `KINDS`. `sites` maps a module and an offset to an index."""

    KINDS = ChunkKind.STACKS, ChunkKind.MAP

    def __init__(self, names: StringTable) -> None:
        self._names = names
        self._byte_order = "<"
        self.sites: dict[tuple[CodeModule, int], int] = {}
        self.lost_sample_count = 0
        self._stacks: dict[tuple[int, ...], int] = {}
        self._pending_records: list[tuple[int, int, bytes]] = []
        self._maps: dict[int, list[_Mapping]] = {}
        # For each process, the stacks of its chains of addresses and the sites of single ones.
        self._caches: dict[int, dict[bytes | int, int]] = {}
        self._new_sites: list[tuple[int, int, int]] = []
        self._new_stacks: list[tuple[int, ...]] = []

    def add_chunk(self, chunk: Chunk, byte_order: str) -> None:
        data = bytes(chunk.payload)
        offset = 0
        self._byte_order = byte_order
        if chunk.kind == ChunkKind.MAP:
            self._pending_records.append((chunk.time_ns, _LISTED, data))
            return
        unpack_header = struct.Struct(f"{byte_order}I2xH8xq").unpack_from
        unpack_time = struct.Struct(f"{byte_order}q").unpack_from
        while offset < len(data):
            kind, size, time_ns = unpack_header(data, offset) if offset + 24 <= len(data) else (0, 0, 0)
            if size < 24 or size % 8 or offset + size > len(data):
                raise DamagedLog(
                    f"the perf record at offset {offset} of a {len(data)}-byte chunk has size {size}"
                )
            if kind != _SAMPLE:  # other records end with their time
                time_ns = unpack_time(data, offset + size - 8)[0]
            self._pending_records.append((time_ns, kind, data[offset : offset + size]))
            offset += size

    def finish_batch(self, tasks: TaskTracker, until_ns: int) -> dict[str, Array]:
        """Return the `Activity` fields for the samples up to `until_ns`. Raises `DamagedLog`."""
        if not self._pending_records:
            return {}
        self._pending_records.sort(key=itemgetter(0))
        ready_count = bisect_right(self._pending_records, until_ns, key=itemgetter(0))
        try:
            rows = np.array(
                list(self._decode_samples(self._pending_records[:ready_count])), np.int64
            ).reshape(-1, 3)
        except (struct.error, IndexError, OverflowError):
            raise DamagedLog(f"a perf record before {until_ns} ns is malformed") from None
        del self._pending_records[:ready_count]
        time_ns, tid, stack = rows[(rows[:, 1] > 0) & (rows[:, 1] <= TID_MASK)].T
        samples = np.rec.fromarrays([time_ns, tasks.resolve_tids(tid, time_ns), stack], dtype=SAMPLE)
        stacks = self._new_stacks
        sites = self._new_sites
        self._new_stacks = []
        self._new_sites = []
        return {
            "samples": np.asarray(samples),
            "sites": np.array(sites, SITE),
            "stack_sites": np.array([site for stack_sites in stacks for site in stack_sites], STACK_INDEX),
            "stack_depths": np.array(list(map(len, stacks)), STACK_INDEX),
        }

    def _decode_samples(self, records: list[tuple[int, int, bytes]]) -> Iterator[tuple[int, int, int]]:
        unpack_ids = struct.Struct(f"{self._byte_order}8xII").unpack_from
        for time_ns, kind, record in records:
            if kind != _SAMPLE:
                self._track_process(kind, record)
                continue
            pid, tid = unpack_ids(record)
            cache = self._caches.setdefault(pid, {})
            if len(cache) > _MAX_CACHE_ENTRIES:
                cache.clear()
            chain = record[32:]
            stack = cache.get(chain)
            if stack is None:
                stack = cache[chain] = self._intern_stack(pid, chain, cache)
            yield time_ns, tid, stack

    def _track_process(self, kind: int, record: bytes) -> None:
        if kind == _LISTED:
            if line := _MAPS_LINE.fullmatch(record):
                start, end, offset = (int(field, 16) for field in line.group(2, 3, 4))
                self._add_mapping(int(line[1]), _Mapping(start, end, offset, None), line[6], "", int(line[5]))
            return
        flags, pid, parent_pid = struct.unpack_from(f"{self._byte_order}4xH2xII", record)
        if kind == _MMAP2:
            start, length, offset, inode = struct.unpack_from(f"{self._byte_order}16xQQQ8xQ", record)
            identity = (record[44 : 44 + record[40]].hex(), 0) if flags & _HAS_BUILD_ID else ("", inode)
            path = record[72:].partition(b"\0")[0]
            self._add_mapping(pid, _Mapping(start, start + length, offset, None), path, *identity)
        elif kind == _LOST:
            self.lost_sample_count += struct.unpack_from(f"{self._byte_order}16xQ", record)[0]
        elif kind == _COMM and flags & _IS_EXEC:
            self._maps[pid] = []
            self._caches[pid] = {}
        elif kind == _FORK and pid != parent_pid:
            self._maps[pid] = self._maps.get(parent_pid, [])
            self._caches[pid] = {}
        elif kind == _EXIT and struct.unpack_from(f"{self._byte_order}16xI", record)[0] == pid:
            self._caches.pop(pid, None)

    def _add_mapping(self, pid: int, new: _Mapping, path: bytes, build_id: str, inode: int) -> None:
        earlier = self._maps.get(pid, [])
        if path and not path.startswith((b"//anon", b"[anon", b"[heap", b"[stack", b"/memfd:", b"/dev/zero")):
            file = path.decode(errors="replace")
            new = new._replace(module=CodeModule(file, _classify_module(file, earlier), build_id, inode))
        before = [
            mapping._replace(end=min(mapping.end, new.start))
            for mapping in earlier
            if mapping.start < new.start
        ]
        after = [
            mapping._replace(
                start=max(mapping.start, new.end), offset=mapping.offset + max(new.end - mapping.start, 0)
            )
            for mapping in earlier
            if mapping.end > new.end
        ]
        self._maps[pid] = [*before, new, *after]
        self._caches[pid] = {}

    def _intern_stack(self, pid: int, chain: bytes, cache: dict[bytes | int, int]) -> int:
        """Return the index of the stack for a call chain.

        Without frame pointers a chain continues into data, so it is cut at the first unmapped return
        address.
        """
        sites: list[int] = []
        in_user = False
        return_adjustment = 0
        for address in struct.unpack(f"{self._byte_order}{len(chain) // 8}Q", chain):
            if address >= _CONTEXTS and not in_user:
                in_user = address == _USER_CONTEXT
                return_adjustment = 0
                continue
            address = max(
                address - return_adjustment, 0
            )  # a call may be the last instruction in its function
            site = cache.get(address)
            if site is None:
                module, offset = self._locate_address(pid, address) if in_user else (KERNEL, address)
                if module is _UNMAPPED and return_adjustment:
                    break
                site = self._intern_site(module, offset)
                if module is not _UNMAPPED:
                    cache[address] = site
            sites.append(site)
            return_adjustment = 1
        stack = tuple(sites)
        if stack not in self._stacks:
            self._stacks[stack] = len(self._stacks)
            self._new_stacks.append(stack)
        return self._stacks[stack]

    def _locate_address(self, pid: int, address: int) -> tuple[CodeModule, int]:
        mappings = self._maps.get(pid, [])
        index = bisect_right(mappings, address, key=itemgetter(0)) - 1
        if index < 0 or address >= mappings[index].end:
            return _UNMAPPED, 0
        mapping = mappings[index]
        if mapping.module:
            return mapping.module, (address - mapping.start + mapping.offset) % 2**64
        return CodeModule(f"/tmp/perf-{pid}.map", SiteKind.PROGRAM), address

    def _intern_site(self, module: CodeModule, offset: int) -> int:
        if (module, offset) not in self.sites:
            self.sites[module, offset] = len(self.sites)
            self._new_sites.append((offset, self._names.intern(module.path), module.kind))
        return self.sites[module, offset]
