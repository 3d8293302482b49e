"""A Joulescope JS110 or JS220, through the extra `joulescope`."""

import logging
import queue
from bisect import bisect
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from powermemo_gui.core.arrays import Array
from powermemo_gui.core.errors import DeviceError
from powermemo_gui.core.streams import Block, Channel, Formula, Rail, Stream, Tap
from powermemo_gui.devices.driver_settings import Found, RailedMeterSettings
from powermemo_gui.devices.meter import Meter
from powermemo_gui.instruments.meters.threaded import ThreadedMeter

logger = logging.getLogger(__name__)


# The device computes power at its full rate, so it is exact where decimated current times voltage is not.
_SIGNALS = {
    "i": Channel("current", "A", "<f4", limits=(-10, 10)),
    "v": Channel("voltage", "V", "<f4", limits=(-15, 15)),
    "p": Channel("power", "W", "<f4"),
}
_RANGES = {
    "js110": {"s/i/range/select": "auto", "s/v/range/select": "15 V"},
    "js220": {"s/i/range/mode": "auto", "s/v/range/mode": "auto"},
}
# The library refuses any other.
_RATES_HZ = [digit * 10**exponent for exponent in range(1, 7) for digit in (1, 2, 5)][:-1]
_MAX_MESSAGES = 2000
# The library's decimation filters delay a signal by 9 to 19 samples, which it does not report.
_FILTER_DELAY_SAMPLES = 20


def _load_driver() -> Any:
    try:
        import pyjoulescope_driver
    except ImportError:
        raise DeviceError("A Joulescope needs its driver. Run: pip install pyjoulescope_driver") from None
    return pyjoulescope_driver.Driver()


class JoulescopeSettings(RailedMeterSettings):
    title = "Joulescope"
    usual_inputs = ("power", "current", "voltage")

    serial: str | None = Field(default=None, title="Serial number", description="Needed if there are several")
    rate_hz: int = Field(default=100_000, ge=_RATES_HZ[0], le=_RATES_HZ[-1], title="Rate (S/s)")
    latency_s: float = Field(
        default=0.01, gt=0, le=1, title="Latency (s)", description="How late the promptest samples may arrive"
    )

    @field_validator("rate_hz")
    @classmethod
    def _validate_rate(cls, rate_hz: int) -> int:
        if rate_hz not in _RATES_HZ:
            above = bisect(_RATES_HZ, rate_hz)
            raise ValueError(
                f"A Joulescope's nearest rates are {_RATES_HZ[above - 1]} and {_RATES_HZ[above]}"
            )
        return rate_hz

    def build(self, name: str, inputs: Sequence[str]) -> Meter:
        return Joulescope(name, self)

    @classmethod
    def find(cls) -> Sequence[Found]:
        with _load_driver() as driver:
            paths = [path.split("/") for path in driver.device_paths()]
        return [Found(f"Joulescope {model.upper()} {serial}", "serial", serial) for _, model, serial in paths]


class Joulescope(ThreadedMeter):
    def __init__(self, name: str, settings: JoulescopeSettings) -> None:
        super().__init__("Joulescope", f"the Joulescope {settings.serial or ''}".strip())
        self._name = name
        self._settings = settings
        self.latency_s = settings.latency_s + _FILTER_DELAY_SAMPLES / settings.rate_hz
        self.rails = [Rail(name, "system", name, Formula(Tap("power")), Formula(Tap("current")))]
        self._library: Any = None
        self._path = ""
        self._dropped_count = 0
        self._messages: queue.Queue[tuple[str, int, float, Array]] = queue.Queue(_MAX_MESSAGES)
        self._listener = self._enqueue_message  # unsubscribing needs the very same object

    def connect(self) -> Stream:
        self._library = driver = _load_driver()
        present = driver.device_paths()
        serial = self._settings.serial or ""
        paths = [path for path in present if path.lower().endswith(serial.lower())]
        if len(paths) != 1:
            listed = ", ".join(path.rpartition("/")[2] for path in present)
            raise DeviceError(
                f"Set the Joulescope's serial to one of: {listed}."
                if present
                else "No Joulescope is plugged in."
            )
        model = paths[0].split("/")[1]
        if model not in _RANGES:
            raise DeviceError(f"This driver does not know the {model.upper()}. Use a JS110 or a JS220.")
        driver.open(paths[0], mode="restore")  # its defaults would cut the target's power
        self._path = paths[0]
        self.label = f"Joulescope {model.upper()}"
        for topic, value in {"h/fs": self._settings.rate_hz, **_RANGES[model]}.items():
            self._publish_setting(driver, topic, value)
        return Stream(
            self._name, f"meter {self._name}", "measured", tuple(_SIGNALS.values()), self._settings.rate_hz
        )

    def begin(self) -> None:
        for signal in _SIGNALS:
            self._library.subscribe(f"{self._path}/s/{signal}/!data", "pub", self._listener)
            self._publish_setting(self._library, f"s/{signal}/ctrl", 1)

    def acquire(self) -> Iterator[Block]:
        """Signals arrive separately, so only the sample indices that all of them have are kept."""
        backlogs = {signal: deque[tuple[int, Array]](maxlen=_MAX_MESSAGES) for signal in _SIGNALS}
        origin_index = None
        end_ns = np.inf
        while self.now_ns() < end_ns:
            if self.stopping.is_set():
                end_ns = min(end_ns, self.now_ns() + 1e8)  # for the samples that are on their way
            try:
                signal, first, rate_hz, samples = self._messages.get(timeout=0.05)
            except queue.Empty:
                continue
            backlogs[signal].append((first, samples))
            while all(backlogs.values()):
                heads = [backlog.popleft() for backlog in backlogs.values()]
                start = max(head_index for head_index, _ in heads)
                end = min(head_index + len(data) for head_index, data in heads)
                if start < end:
                    final_stream = replace(self.stream, rate_hz=rate_hz) if origin_index is None else None
                    origin_index = start if origin_index is None else origin_index
                    yield Block(
                        [data[start - head_index : end - head_index] for head_index, data in heads],
                        start - origin_index,
                        final_stream=final_stream,
                    )
                for backlog, (head_index, data) in zip(backlogs.values(), heads, strict=True):
                    if head_index + len(data) > end:
                        backlog.appendleft((max(head_index, end), data[max(end - head_index, 0) :]))

    def disconnect(self) -> None:
        if self._dropped_count:
            logger.warning("%s: %d messages were dropped from a full queue", self.label, self._dropped_count)
        driver = self._library
        self._library = None
        if not driver:
            return
        try:
            if self._path:
                for signal in _SIGNALS:
                    self._publish_setting(driver, f"s/{signal}/ctrl", 0)
                    driver.unsubscribe(f"{self._path}/s/{signal}/!data", self._listener)
                driver.close(self._path)
        except Exception as error:  # noqa: BLE001 - the device may have been unplugged
            logger.debug("Closing %s failed: %r", self._path, error)
        driver.finalize()

    def _publish_setting(self, driver: Any, topic: str, value: object) -> None:
        with self._transcript.log_exchange("publish", f"{topic} = {value}"):
            driver.publish(f"{self._path}/{topic}", value)

    def _enqueue_message(self, topic: str, value: dict[str, Any]) -> None:
        """Runs on the library's thread, which must never block.

        A dropped message becomes a gap in the run.
        """
        decimation = value["decimate_factor"]
        message = (
            topic.split("/")[-2],
            value["sample_id"] // decimation,
            value["sample_rate"] / decimation,
            value["data"].copy(),
        )
        try:
            self._messages.put_nowait(message)
        except queue.Full:
            self._dropped_count += 1
