"""Blocks marked by a shell. Its work is done by the commands it starts, so they inherit its open blocks."""

import numpy as np

from powermemo_gui.core.arrays import Array
from powermemo_gui.core.records import END_OF_BLOCK, INHERITED, MARKER

_MAX_DEPTH = 100


class ShellBlocks:
    def __init__(self) -> None:
        # For each task, the name of every open block and the task that opened it.
        self._open_blocks: dict[int, tuple[tuple[int, int], ...]] = {}
        self._markers: list[tuple[int, int, int]] = []
        self._inherited: list[tuple[int, int, int, int]] = []

    def begin_block(self, time_ns: int, shell: int, name: int) -> None:
        self._open_blocks[shell] = (*self._open_blocks.get(shell, ())[-_MAX_DEPTH:], (name, shell))
        self._markers.append((time_ns, shell, name))

    def end_block(self, time_ns: int, command: int, shell: int) -> None:
        # A subshell runs its last command in its own process.
        for task in (command, shell):
            if (blocks := self._open_blocks.get(task)) and blocks[-1][1] == task:
                self._open_blocks[task] = blocks[:-1]
                self._markers.append((time_ns, task, END_OF_BLOCK))
                return

    def inherit_blocks(self, time_ns: int, child: int, parent: int) -> None:
        """Record that `child` inherits the open blocks of `parent`."""
        if blocks := self._open_blocks.get(parent):
            self._open_blocks[child] = blocks
            self._inherited += [(time_ns, child, *block) for block in blocks]

    def finish_batch(self) -> tuple[Array, Array]:
        """Return and clear the batch's `MARKER` and `INHERITED` rows."""
        batch = np.array(self._markers, MARKER), np.array(self._inherited, INHERITED)
        self._markers = []
        self._inherited = []
        return batch
