"""The base of meter drivers. It reads on its own thread, so that the run sequence cannot stall it."""

import logging
import threading
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from powermemo_gui.core.clocks import HOST, Probe, RealClock
from powermemo_gui.core.errors import DeviceError, PowerMemoError
from powermemo_gui.core.streams import Block, Stream
from powermemo_gui.devices.meter import Meter
from powermemo_gui.instruments.meters.arrivals import ArrivalTracker
from powermemo_gui.instruments.transcript import Transcript

logger = logging.getLogger(__name__)


Item = TypeVar("Item")
# Beyond this the thread waits for the disk, and the device's own buffer takes over.
_MAX_BACKLOG_BYTES = 256 << 20
_JOIN_TIMEOUT_S = 5


class ThreadedMeter(Meter):
    """A driver implements `connect`, `acquire` and `disconnect`. Any exception ends the run cleanly.

    A uniform stream with its own clock is related to the host's by its blocks' arrival times. `latency_s`
    bounds the lowest delay of a block.
    """

    latency_s = 0.005

    def __init__(self, label: str, address: str | None) -> None:
        self.label = label
        self.address = address
        self.stopping = threading.Event()
        self.closing = threading.Event()
        self.now_ns = RealClock().now_ns
        self.notes: deque[str] = deque()
        self.probes: deque[Probe] = deque()
        self._blocks: deque[Block] = deque()
        self._thread = threading.Thread(target=self._acquire_blocks, daemon=True)
        self._error: PowerMemoError | None = None
        self._sampling = False
        self._transcript = Transcript(address or label)

    @abstractmethod
    def connect(self) -> Stream:
        """Configure the device."""

    def begin(self) -> None:
        """Start it, if that must be done before the run goes on."""

    @abstractmethod
    def acquire(self) -> Iterator[Block]:
        """On the thread: yield fresh arrays until `stopping` is set, and then what is left."""

    @abstractmethod
    def disconnect(self) -> None:
        """Called at any stage."""

    def explain(self, error: Exception) -> str:
        """Return the user's message for an exception of the driver's library."""
        return f"{self.label} failed: {error}. Check its cable and power."

    def has_sampled(self, count: int) -> None:
        """Report that the device has taken `count` samples, if that is known before they arrive."""
        if (
            self.stream.rate_hz
            and self.stream.clock != HOST
            and self.acquisition_mode != "one-shot"
            and count
        ):
            device_ns = self.stream.origin_ns + round((count - 1) * 1e9 / self.stream.rate_hz)
            self.probes += self.arrivals.record_arrival(device_ns, self.now_ns())

    def open(self) -> Stream:
        with self._translate_errors(), self._transcript.log_exchange("connect") as exchange:
            self.stream = self.connect()
            exchange.reply = self.label
        self.arrivals = ArrivalTracker(self.latency_s)
        return self.stream

    def start(self) -> None:
        with self._translate_errors(), self._transcript.log_exchange("begin"):
            self.begin()
        self._thread.start()

    def read(self) -> Sequence[Block]:
        error = self._error
        blocks = _drain_queue(self._blocks)
        if error and not blocks:
            self._error = None
            raise error
        return blocks

    def stop(self) -> None:
        self.stopping.set()

    def close(self) -> None:
        self.stopping.set()
        self.closing.set()
        if self._thread.is_alive():
            self._thread.join(_JOIN_TIMEOUT_S)
        try:
            self.disconnect()
        except Exception as error:  # noqa: BLE001 - the device may have been unplugged
            logger.debug("Disconnecting %s failed: %r", self.label, error)

    @property
    def is_sampling(self) -> bool:
        return self._sampling

    @property
    def is_finishing(self) -> bool:
        return self._thread.is_alive() or bool(self._error)

    def take_probes(self) -> Sequence[Probe]:
        return _drain_queue(self.probes)

    def take_notes(self) -> Sequence[str]:
        return _drain_queue(self.notes)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except PowerMemoError:
            raise
        except Exception as error:  # each library has errors of its own
            logger.debug("The driver of %s raised", self.label, exc_info=True)
            raise DeviceError(self.explain(error)) from error

    def _acquire_blocks(self) -> None:
        try:
            with self._translate_errors():
                for block in self.acquire():
                    self.stream = block.final_stream or self.stream
                    self.has_sampled(block.first_sample + len(block.samples[0]))
                    self._blocks.append(block)
                    self._sampling = True
                    block_bytes = sum(samples.nbytes for samples in block.samples)
                    while len(self._blocks) * block_bytes > _MAX_BACKLOG_BYTES and not self.closing.wait(
                        0.01
                    ):
                        pass
                    if self.closing.is_set():
                        return
        except PowerMemoError as error:
            logger.info("Acquisition stopped: %s", error)
            self._error = error
        finally:
            self.probes += self.arrivals.flush()


def _drain_queue(queue: deque[Item]) -> list[Item]:
    return [queue.popleft() for _ in range(len(queue))]
