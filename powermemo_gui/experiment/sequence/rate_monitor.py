"""Detects a meter that stops sending samples, or that deviates from its stated rate."""

import logging
from typing import NamedTuple

from powermemo_gui.core.errors import DeviceError
from powermemo_gui.core.streams import Block, Stream
from powermemo_gui.core.units import format_si

logger = logging.getLogger(__name__)

_RATE_TOLERANCE = 0.1
_LATENCY_S = 0.25


class _Checkpoint(NamedTuple):
    host_s: float
    stream_s: float


class RateMonitor:
    """Compares the stream time of the newest sample with the host clock, over windows of a few seconds.

    A deviation must persist for a second window, since a meter needs time to catch up after a host stall.
    """

    def __init__(self, label: str, stream: Stream) -> None:
        self._label = label
        self._stream = stream
        self._window_s = max(2.0, 3 * stream.period_s)
        self._stream_end_s: float | None = None
        self._checkpoint: _Checkpoint | None = None
        self._deviating_since_s: float | None = None
        self._last_block_s = 0.0

    def add_block(self, block: Block, now_s: float) -> None:
        self._stream = block.final_stream or self._stream
        if block.time_s is None or block.hold_s is None:
            self._stream_end_s = (block.first_sample + len(block.samples[0])) * self._stream.period_s
        elif len(block.time_s):
            self._stream_end_s = float(block.time_s[-1] + block.hold_s[-1])
        self._last_block_s = now_s

    def check_rate(self, now_s: float) -> None:
        """Raise `DeviceError` if the rate has deviated for two windows."""
        if self._stream_end_s is None:
            return
        current = _Checkpoint(now_s, self._stream_end_s)
        if self._checkpoint is None:
            self._checkpoint = current
        elapsed_s, delivered_s = self._measure_progress_s(now_s)
        if elapsed_s < self._window_s:
            return
        if not self._is_deviating(now_s):
            self._checkpoint = current
            self._deviating_since_s = None
        elif self._deviating_since_s is None:
            logger.debug("%s delivered %.3f s of samples in %.3f s", self._label, delivered_s, elapsed_s)
            self._deviating_since_s = now_s
            if delivered_s > elapsed_s:  # it was lagging at the checkpoint, and has caught up
                self._checkpoint = current
        elif now_s - self._deviating_since_s >= self._window_s:
            self._raise_rate_error(now_s)

    def check_final_rate(self, stopped_s: float) -> None:
        """Raise `DeviceError` on a deviation with all samples read, for a run with no second window."""
        if self._checkpoint and self._is_deviating(stopped_s):
            self._raise_rate_error(stopped_s)

    def _measure_progress_s(self, now_s: float) -> tuple[float, float]:
        """Return the host time and the stream time since the checkpoint."""
        assert self._checkpoint and self._stream_end_s is not None
        return now_s - self._checkpoint.host_s, self._stream_end_s - self._checkpoint.stream_s

    def _is_deviating(self, now_s: float) -> bool:
        elapsed_s, delivered_s = self._measure_progress_s(now_s)
        tolerance_s = _RATE_TOLERANCE * elapsed_s + _LATENCY_S + 1.5 * self._stream.period_s
        return abs(delivered_s - elapsed_s) > tolerance_s

    def _raise_rate_error(self, now_s: float) -> None:
        elapsed_s, delivered_s = self._measure_progress_s(now_s)
        self._checkpoint = None  # so that `check_final_rate` does not report it again
        silent_s = now_s - self._last_block_s
        if silent_s > _LATENCY_S + 1.5 * self._stream.period_s:
            raise DeviceError(
                f"{self._label} has sent nothing for {silent_s:.0f} s. Check its cable and power."
            )
        stated_hz = 1 / self._stream.period_s
        measured_hz = stated_hz * delivered_s / elapsed_s
        raise DeviceError(
            f"{self._label} states {format_si(stated_hz, 'S/s', 3)} but delivers "
            f"{format_si(measured_hz, 'S/s', 3)}, so its times and energies are wrong. "
            "Lower its rate, or give it a faster link."
        )
