"""What a simulated thread can do. A thread is a generator of these steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Work:
    seconds: float


@dataclass(frozen=True)
class Sleep:
    seconds: float


@dataclass(frozen=True)
class BlockMark:
    """Begin the named block, or with no name end the innermost one."""

    name: str | None = None


@dataclass(frozen=True)
class ShellMark:
    """As `BlockMark`, for a shell: the commands that it starts meanwhile inherit the block."""

    name: str | None = None


@dataclass(frozen=True)
class TransferData:
    """Block until the radio has sent or received `size_bytes`."""

    size_bytes: int
    sent: bool


@dataclass(frozen=True)
class ReadSignal:
    """Call `callback` with the signal strength in dBm."""

    callback: Callable[[float], None]


@dataclass(frozen=True)
class SetPin:
    high: bool


@dataclass(frozen=True)
class Print:
    text: str


class InstructionMix(NamedTuple):
    """The fractions of power in floating point and in memory, and the branches per instruction."""

    floating: float = 0.0
    memory: float = 0.1
    branching: float = 0.15


DEFAULT_MIX = InstructionMix()


@dataclass(frozen=True, eq=False)
class Spawn:
    """Start a process, or a thread of this one, that adds `power_w` while it is on a CPU."""

    name: str
    power_w: float
    steps: Steps
    is_thread: bool = False
    lifetime_s: float | None = None
    mix: InstructionMix = DEFAULT_MIX


@dataclass(frozen=True)
class Wait:
    """Sleep until the newest child process has ended, or all of them."""

    newest_only: bool


@dataclass(frozen=True)
class Exit:
    status: int


Step = Work | Sleep | BlockMark | ShellMark | TransferData | ReadSignal | SetPin | Print | Spawn | Wait | Exit
Steps = Iterator[Step]
