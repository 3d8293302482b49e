"""The virtual board's stack samples. A program's blocks stand in for its functions."""

from collections.abc import Sequence
from random import Random

import numpy as np

from powermemo_gui.core.arrays import Array
from powermemo_gui.core.records import StringTable
from powermemo_gui.core.stack_records import SAMPLE, SITE, STACK_INDEX, SYMBOL, SiteKind

_LIBRARY = SiteKind.LIBRARY
_KERNEL = SiteKind.KERNEL
_MEMCPY = "memcpy", "/lib/libc.so.6", _LIBRARY
# The fraction of a block's time that it spends in its callees, and their frames.
_CALLS: dict[str, tuple[float, list[tuple[str, str, SiteKind]]]] = {
    "capture": (0.7, [("ioctl", "/lib/libc.so.6", _LIBRARY), ("vb2_dqbuf", "[kernel]", _KERNEL)]),
    "denoise": (0.2, [_MEMCPY]),
    "motion search": (0.8, [("block_difference", "/lib/libvideo.so", _LIBRARY)]),
    "entropy coding": (0.1, [_MEMCPY]),
    "convolution": (0.9, [("sgemm", "/lib/libblas.so", _LIBRARY)]),
    "encrypt": (0.95, [("aes_encrypt", "/lib/libcrypto.so", _LIBRARY)]),
    "send": (0.8, [("write", "/lib/libc.so.6", _LIBRARY), ("tcp_sendmsg", "[kernel]", _KERNEL)]),
    "deflate": (0.6, [("longest_match", "/lib/libz.so", _LIBRARY)]),
}


class StackSampler:
    """Each thread is sampled once in every `period_ns` of its own CPU time."""

    def __init__(self, rate_hz: int, names: StringTable, seed: int) -> None:
        self._period_ns = round(1e9 / rate_hz)
        self._names = names
        self._random = Random(f"{seed} stacks")
        self._due_ns: dict[int, int] = {}
        self._sites: dict[tuple[str, str, SiteKind], int] = {}
        self._stacks: dict[tuple[int, ...], int] = {}
        self._samples: list[tuple[int, int, int]] = []
        self._drained_site_count = self._drained_stack_count = 0

    def add_cpu_time(
        self, task: int, program: str, blocks: Sequence[str], start_ns: int, duration_ns: int
    ) -> None:
        due_ns = self._due_ns.get(task, self._period_ns)
        while due_ns <= duration_ns:
            self._samples.append((start_ns + due_ns - 1, task, self._sample_stack(program, blocks)))
            due_ns += self._period_ns
        self._due_ns[task] = due_ns - duration_ns

    def drain(self) -> dict[str, Array]:
        """Return the samples, and the new sites and stacks, since the last call."""
        sites = list(self._sites.items())[self._drained_site_count :]
        stacks = list(self._stacks)[self._drained_stack_count :]
        batch = {
            "samples": np.array(self._samples, SAMPLE),
            "sites": np.array(
                [(index, self._names.intern(path), kind) for (_, path, kind), index in sites], SITE
            ),
            "symbols": np.array([(index, self._names.intern(name)) for (name, *_), index in sites], SYMBOL),
            "stack_sites": np.array([site for stack in stacks for site in stack], STACK_INDEX),
            "stack_depths": np.array(list(map(len, stacks)), STACK_INDEX),
        }
        self._samples = []
        self._drained_site_count = len(self._sites)
        self._drained_stack_count = len(self._stacks)
        return batch

    def _sample_stack(self, program: str, blocks: Sequence[str]) -> int:
        frames = [(name.replace(" ", "_"), f"/bin/{program}", SiteKind.PROGRAM) for name in ("main", *blocks)]
        if program.startswith(("kworker", "rcu_")):
            frames = [("kthread", "[kernel]", _KERNEL)]
        fraction, callee_frames = _CALLS.get(blocks[-1] if blocks else "", (0, []))
        if self._random.random() < fraction:
            frames += callee_frames
        stack = tuple(self._sites.setdefault(frame, len(self._sites)) for frame in reversed(frames))
        return self._stacks.setdefault(stack, len(self._stacks))
