"""A simulated 12-bit DAQ card on the virtual board's two rails."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

import numpy as np

from powermemo_gui.core.arrays import Array
from powermemo_gui.core.clocks import HostClock, Probe
from powermemo_gui.core.streams import Block, Channel, Formula, Rail, Role, Stream, Tap
from powermemo_gui.devices.meter import Meter
from powermemo_gui.virtual.board import SimulatedBoard
from powermemo_gui.virtual.clocks import DriftingClock
from powermemo_gui.virtual.power_trace import SummedPowerTrace, SupplyFilter, TruePowerTrace

_STREAM = "virtual DAQ"
_HALF_SCALE = 2048
_LIMITS = (-_HALF_SCALE, _HALF_SCALE - 1)
_NOISE_CODES = 1.5
_SOURCE_OHMS = 0.04
_BUS_LATENCY_S = 2e-6
_PIN = Channel("sync", "V", "<i2", (0.0, 5 / _HALF_SCALE), pin="sync")


@dataclass(frozen=True)
class _RailWiring:
    name: str
    role: Role
    open_circuit_v: float
    range_a: float
    range_v: float

    @property
    def channels(self) -> tuple[Channel, Channel]:
        return (
            Channel(f"{self.name} current", "A", "<i2", (0.0, self.range_a / _HALF_SCALE), limits=_LIMITS),
            Channel(f"{self.name} voltage", "V", "<i2", (0.0, self.range_v / _HALF_SCALE), limits=_LIMITS),
        )

    @property
    def rail(self) -> Rail:
        current, voltage = (Tap(channel.name) for channel in self.channels)
        return Rail(self.name, self.role, _STREAM, Formula(current, times=voltage), Formula(current))


@dataclass(frozen=True)
class MeterConfig:
    """`filter_s` is the time constant of the rail that feeds the CPUs."""

    rate_hz: float
    has_one_rail: bool = False
    filter_s: float = 0.0
    is_averaging: bool = False


class VirtualMeter(Meter):
    label = "Virtual DAQ"

    def __init__(
        self, board: SimulatedBoard, clock: HostClock, config: MeterConfig, drift_ppm: float, seed: int
    ) -> None:
        self._board = board
        self._clock = clock
        self._config = config
        self._rate_hz = config.rate_hz
        self._drift_ppm = drift_ppm
        self._wiring = {
            _RailWiring(
                "CPU", "cpu", 5.0, range_a=max(2.0, board.tracer.boot.cpus / 2), range_v=10.0
            ): board.power_trace,
            _RailWiring("Wi-Fi", "wifi", 3.3, range_a=0.5, range_v=5.0): board.radio.power_trace,
        }
        if config.has_one_rail:
            system_wiring = replace(next(iter(self._wiring)), name="Board", role="system")
            self._wiring = {system_wiring: SummedPowerTrace(*self._wiring.values())}
        time_constants_s = {
            wiring: 0.0 if wiring.role == "wifi" else config.filter_s for wiring in self._wiring
        }
        self._filters = {
            wiring: SupplyFilter(power_trace, time_constants_s[wiring])
            for wiring, power_trace in self._wiring.items()
            if time_constants_s[wiring] or config.is_averaging
        }
        self.rails = [wiring.rail for wiring in self._wiring]
        channels = [channel for wiring in self._wiring for channel in wiring.channels]
        if board.pin:
            channels.append(_PIN)
        self._stream = Stream(
            _STREAM,
            _STREAM,
            "simulated",
            tuple(channels),
            config.rate_hz,
        )
        # One generator per channel, so that the samples do not depend on the block boundaries.
        self._noise = {
            channel: np.random.default_rng([seed, index]) for index, channel in enumerate(channels)
        }
        self._random = Random(f"{seed} meter")
        self._device_clock = DriftingClock(0, 0, drift_ppm)
        self._stop_host_ns: int | None = None
        self._delivered_count = 0

    def open(self) -> Stream:
        return self._stream

    def start(self) -> None:
        self._device_clock = DriftingClock(self._clock.now_ns(), 0, self._drift_ppm)
        self._board.advance(self._device_clock.start_host_ns)
        self._board.truth.is_enabled = True

    def read(self) -> Sequence[Block]:
        now_ns = self._stop_host_ns or self._clock.now_ns()
        self._board.advance(now_ns)
        first = self._delivered_count
        self._delivered_count = int(self._device_clock.read_ns(now_ns) * self._rate_hz / 1e9)
        samples = [
            codes
            for wiring, trace in self._wiring.items()
            for codes in self._sample_rail(wiring, trace, first, self._delivered_count)
        ]
        if self._board.pin:
            volts, counts = self._sample_levels(self._board.pin, first, self._delivered_count)
            samples.append(self._quantize(_PIN, volts, counts))
        return [Block(samples, first)] if self._delivered_count > first else []

    def stop(self) -> None:
        self._stop_host_ns = self._clock.now_ns()
        self._board.advance(self._stop_host_ns)
        self._board.truth.is_enabled = False

    def take_probes(self) -> Sequence[Probe]:
        return [self._device_clock.probe(self._clock.now_ns(), _BUS_LATENCY_S, self._random)]

    def close(self) -> None:
        self._board.truth.is_enabled = False

    @property
    def _samples_per_ns(self) -> float:
        return self._rate_hz * (1 + self._drift_ppm * 1e-6) / 1e9

    def _sample_rail(
        self, wiring: _RailWiring, power_trace: TruePowerTrace, first_sample: int, end_sample: int
    ) -> list[Array]:
        if wiring in self._filters:
            edges_ns = np.arange(first_sample, end_sample + 1) / self._samples_per_ns
            powers_w = self._filters[wiring].read(
                self._device_clock.start_host_ns, edges_ns, self._config.is_averaging
            )
            counts = np.ones(end_sample - first_sample, np.int64)
        else:
            powers_w, counts = self._sample_levels(power_trace, first_sample, end_sample)
        # The larger root of V = V_open - R * P / V.
        volts = (wiring.open_circuit_v + np.sqrt(wiring.open_circuit_v**2 - 4 * _SOURCE_OHMS * powers_w)) / 2
        return [
            self._quantize(channel, values, counts)
            for channel, values in zip(wiring.channels, (powers_w / volts, volts), strict=True)
        ]

    def _sample_levels(
        self, power_trace: TruePowerTrace, first_sample: int, end_sample: int
    ) -> tuple[Array, Array]:
        """Return the trace's levels and each one's sample count. Samples are instantaneous, as in an ADC."""
        samples_per_ns = self._samples_per_ns
        times_ns, powers_w = power_trace.take_steps(
            self._device_clock.start_host_ns + first_sample / samples_per_ns
        )
        step_starts = np.ceil(
            (np.array(times_ns[1:], np.int64) - self._device_clock.start_host_ns) * samples_per_ns
        ).clip(first_sample, end_sample)
        return np.array(powers_w), np.diff(np.r_[first_sample, step_starts, end_sample]).astype(np.int64)

    def _quantize(self, channel: Channel, values: Array, counts: Array) -> Array:
        """Return ADC codes with noise, for each of `values` repeated by its entry in `counts`."""
        analog = self._noise[channel].standard_normal(counts.sum(), np.float32) * _NOISE_CODES
        analog += np.repeat((values / channel.scale[1]).astype(np.float32), counts)
        return np.rint(analog).clip(*_LIMITS).astype(np.int16)
