"""The one protocol behind every meter."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal

from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.clocks import Probe
from powermemo_gui.core.records import Activity
from powermemo_gui.core.streams import Block, Rail, Stream

# When a meter acquires and delivers its samples:
AcquisitionMode = Literal[
    "steady",  # continuously from `start`
    "triggered",  # from a trigger, which the run script may give
    "awaited",  # from a trigger, which the run script waits for
    "one-shot",  # in one capture, delivered at the end
    "on target",  # with the target's log
]


class Meter(ABC):
    """A power meter. Every method may raise `DeviceError`; only `open`, `start` and `close` block.

    `address` is the key that a run locks for exclusive access. `rails` are those that the meter defines
    once it is open; the bench's rails for this meter replace them.
    """

    label: str
    address: str | None = None
    acquisition_mode: AcquisitionMode = "steady"
    rails: Sequence[Rail] = ()

    @abstractmethod
    def open(self) -> Stream:
        """Configure the meter, and return the stream with its effective settings."""

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def read(self) -> Sequence[Block]:
        """Return the samples that have arrived since the last call. The driver buffers them meanwhile."""

    @abstractmethod
    def stop(self) -> None:
        """Request a stop. Once `is_finishing` is false, `read` returns the remaining samples."""

    @abstractmethod
    def close(self) -> None:
        """Release the device. Idempotent, and safe in any state."""

    @property
    def is_sampling(self) -> bool:
        """False from `start` until the first sample has been taken."""
        return True

    @property
    def is_finishing(self) -> bool:
        """True while samples are still in transit after `stop`."""
        return False

    def take_probes(self) -> Sequence[Probe]:
        """Return the comparisons of the stream's clock with the host's since the last call."""
        return ()

    def take_notes(self) -> Sequence[str]:
        """Return the warnings since the last call, to be stored with the run."""
        return ()

    def get_final_notes(self) -> Sequence[str]:
        """Return the warnings that depend on the complete run."""
        return ()

    def process_activity(self, activity: Activity) -> Floats | None:
        """Process one batch of activity records.

        Return energy in joules per task index for a model-based meter, or None for a hardware meter.
        """
        return None
