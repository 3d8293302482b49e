"""Any NI-DAQmx card with analog inputs: continuous raw reads, scaled by the card's own polynomial."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval

from powermemo_gui.core.clocks import Probe
from powermemo_gui.core.errors import DeviceError, InputError
from powermemo_gui.core.streams import Block, Channel, Source, Stream
from powermemo_gui.core.units import format_si
from powermemo_gui.devices.driver_settings import Found
from powermemo_gui.instruments.meters.nidaq_options import NiInput, NiOptions
from powermemo_gui.instruments.meters.threaded import ThreadedMeter

logger = logging.getLogger(__name__)


_TERMINALS = {
    None: "DEFAULT",
    "differential": "DIFF",
    "pseudo-differential": "PSEUDO_DIFF",
    "rse": "RSE",
    "nrse": "NRSE",
}
_OVERRUN_ERRORS = (-200279, -200361, -200010, -200714)
_RESERVED_ERROR = -50103
_MAX_OVERRUNS_PER_MINUTE = 3
_POLL_S = 0.025
_BLOCK_S = 0.1
_BUFFER_S = 6
# Calibration moves the last code a little, either way.
_USABLE_RANGE = 0.995
_NO_DRIVER = (
    "NI-DAQmx is not installed on this computer, so no NI card can be used. Install it from National "
    "Instruments, or with: python -m nidaqmx installdriver"
)


def find_cards() -> list[Found]:
    """Return the cards that have analog inputs. Raises `DeviceError` if NI-DAQmx is unavailable."""
    from nidaqmx.errors import Error
    from nidaqmx.system import System

    try:
        return [
            Found(
                f"{card.product_type} {card.name}{' (simulated)' if card.is_simulated else ''}",
                "device",
                card.name,
            )
            for card in System.local().devices
            if card.ai_physical_chans.channel_names
        ]
    except Error as error:
        raise DeviceError(_format_error(error, "NI-DAQmx")) from None


def _format_error(error: Exception, label: str) -> str:
    from nidaqmx import errors

    if isinstance(error, errors.DaqNotFoundError | errors.DaqNotSupportedError):
        return _NO_DRIVER
    if getattr(error, "error_code", None) == _RESERVED_ERROR:
        return f"{label} is reserved by another program. Close that program, or reset the card in NI MAX."
    return f"{label} failed: {' '.join(str(error).split())}. Check its connection and settings."


class NiMeter(ThreadedMeter):
    def __init__(self, name: str, settings: NiOptions, rail_inputs: Sequence[str]) -> None:
        super().__init__(f"NI {settings.device}", f"the NI card {settings.device.lower()}")
        self._name = name
        self._settings = settings
        self._task: Any = None
        self._analog_trigger = bool(settings.trigger and settings.trigger.startswith("ai"))
        # A multiplexed card takes an analog trigger only from its first input. A rail's inputs stay adjacent.
        trigger_inputs = [settings.trigger] if settings.trigger and self._analog_trigger else []
        names = [*trigger_inputs, *rail_inputs, *settings.inputs]
        self._inputs = {input_name: settings.inputs.get(input_name, NiInput()) for input_name in names}
        if ac_coupled := [
            input_name for input_name in rail_inputs if self._inputs[input_name].coupling == "ac"
        ]:
            raise InputError(
                f"{ac_coupled[0]} is AC-coupled, which hides a rail's steady current. Couple it by DC."
            )
        if settings.trigger:
            self.acquisition_mode = "awaited" if settings.script_waits else "triggered"

    def explain(self, error: Exception) -> str:
        return _format_error(error, self.label)

    def connect(self) -> Stream:
        import nidaqmx
        from nidaqmx.constants import AcquisitionType, TaskMode

        settings = self._settings
        card = self._find_card()
        self.label = f"{card.product_type} {card.name}"
        self.latency_s = settings.latency_s or (0.0005 if card.product_type[:3] in ("PCI", "PXI") else 0.004)
        with warnings.catch_warnings(record=True) as caught_warnings:
            warnings.simplefilter("always", nidaqmx.errors.DaqWarning)
            self._task = task = nidaqmx.Task()
            ai_channels = [self._add_channel(card, name) for name in self._inputs]
            requested_hz = max(settings.rate_hz, card.ai_min_rate)
            task.timing.cfg_samp_clk_timing(requested_hz, sample_mode=AcquisitionType.CONTINUOUS)
            self._block_size = max(round(requested_hz * _BLOCK_S), 1)
            task.in_stream.input_buf_size = -(-self._block_size * round(_BUFFER_S / _BLOCK_S) // 4096) * 4096
            self._set_trigger(card)
            with self._transcript.log_exchange("commit", f"{requested_hz:g} S/s, trigger {settings.trigger}"):
                task.control(TaskMode.TASK_COMMIT)
        messages = (
            warning.message for warning in caught_warnings if warning.category is nidaqmx.errors.DaqWarning
        )
        self.notes += [f"{self.label} warns: {' '.join(str(message).split())}" for message in messages]
        rate_hz = task.timing.samp_clk_rate
        if abs(rate_hz / settings.rate_hz - 1) > 0.01:
            requested_rate = format_si(settings.rate_hz, "S/s")
            actual_rate = format_si(rate_hz, "S/s")
            self.notes.append(f"{self.label} cannot sample at {requested_rate}, and gives {actual_rate}.")
        skew_s = (
            0.0
            if card.ai_simultaneous_sampling_supported or len(ai_channels) == 1
            else 1 / task.timing.ai_conv_rate
        )
        dtype = "<i2" if ai_channels[0].ai_raw_samp_size <= 16 else "<i4"
        channels = tuple(
            Channel(
                name,
                "V",
                dtype,
                tuple(ai_channel.ai_dev_scaling_coeff),
                limits=_compute_code_limits(ai_channel),
                lag_s=index * skew_s,
                pin=input_settings.pin,
            )
            for index, ((name, input_settings), ai_channel) in enumerate(
                zip(self._inputs.items(), ai_channels, strict=True)
            )
        )
        source: Source = "simulated" if card.is_simulated else "measured"
        return Stream(self._name, f"meter {self._name}", source, channels, rate_hz)

    def begin(self) -> None:
        before_ns = self.now_ns()
        self._task.start()
        if self.acquisition_mode == "steady":
            self.probes.append(Probe(before_ns, 0, self.now_ns()))

    def acquire(self) -> Iterator[Block]:
        from nidaqmx.errors import DaqError

        self._next_sample = 0
        overruns_ns: list[int] = []
        while True:
            try:
                yield from self._read_until_stopped()
                return
            except DaqError as error:
                if error.error_code not in _OVERRUN_ERRORS:
                    raise
                logger.info("%s overran its buffer (error %d)", self.label, error.error_code)
            overruns_ns = [time_ns for time_ns in overruns_ns if self.now_ns() - time_ns < 60e9] + [
                self.now_ns()
            ]
            self.probes += self.arrivals.flush()
            if len(overruns_ns) > _MAX_OVERRUNS_PER_MINUTE or self.arrivals.lead_ns is None:
                raise DeviceError(
                    f"{self.label} samples faster than this computer can keep up with. Lower its rate_hz."
                )
            self._restart_task(self.arrivals.lead_ns)

    def disconnect(self) -> None:
        task = self._task
        self._task = None
        if task:
            try:
                task.stop()
            except Exception as error:  # noqa: BLE001 - the task must be closed even if the card is gone
                logger.debug("Stopping %s failed: %r", self.label, error)
            task.close()

    def _find_card(self) -> Any:
        from nidaqmx.system import System

        cards = {device.name.lower(): device for device in System.local().devices}
        if card := cards.get(self._settings.device.lower()):
            return card
        available = ", ".join(f"{device.name} ({device.product_type})" for device in cards.values()) or "none"
        raise DeviceError(
            f"There is no NI card '{self._settings.device}'. Plug it in, or choose from: {available}."
        )

    def _add_channel(self, card: Any, name: str) -> Any:
        from nidaqmx.constants import Coupling, TerminalConfiguration

        input_settings = self._inputs[name]
        available = [
            physical_name.rpartition("/")[2] for physical_name in card.ai_physical_chans.channel_names
        ]
        if name not in available:
            raise InputError(
                f"{self.label} has no input '{name}'. Choose from {available[0]} to {available[-1]}."
            )
        range_v = input_settings.range_v or self._settings.range_v
        widest_v = max(card.ai_voltage_rngs)
        if range_v > widest_v:
            raise InputError(
                f"{self.label} has no range of ±{range_v:g} V. Set range_v to {widest_v:g} or less."
            )
        terminal = TerminalConfiguration[_TERMINALS[input_settings.terminal or self._settings.terminal]]
        with self._transcript.log_exchange("add channel", f"{name}, {range_v:g} V, {terminal.name}"):
            ai_channel = self._task.ai_channels.add_ai_voltage_chan(
                f"{card.name}/{name}", terminal_config=terminal, min_val=-range_v, max_val=range_v
            )
        coupling = Coupling[input_settings.coupling.upper()]
        offered = card.ai_couplings
        if coupling not in offered:
            raise InputError(f"{self.label} has no {coupling.name} coupling. Use another card or input.")
        if len(offered) > 1:
            ai_channel.ai_coupling = coupling
        return ai_channel

    def _set_trigger(self, card: Any) -> None:
        from nidaqmx.constants import Edge, Slope

        settings = self._settings
        start = self._task.triggers.start_trigger
        if not settings.trigger:
            return
        if not (card.anlg_trig_supported if self._analog_trigger else card.dig_trig_supported):
            raise InputError(f"{self.label} cannot start on {settings.trigger}. Remove the trigger.")
        edge = settings.trigger_edge.upper()
        if self._analog_trigger:
            start.cfg_anlg_edge_start_trig(
                f"{card.name}/{settings.trigger}", Slope[edge], settings.trigger_level_v
            )
        else:
            start.cfg_dig_edge_start_trig(
                f"/{card.name}/{settings.trigger.rpartition('/')[2].upper()}", Edge[edge]
            )

    def _read_until_stopped(self) -> Iterator[Block]:
        """Read only available samples: a read that times out loses some, and delays STOP."""
        from nidaqmx.stream_readers import AnalogUnscaledReader

        in_stream = self._task.in_stream
        dtype = np.dtype(self.stream.channels[0].dtype)
        reader = AnalogUnscaledReader(in_stream)
        read = reader.read_int16 if dtype == np.int16 else reader.read_int32
        is_last_poll = False
        while not is_last_poll:
            is_last_poll = self.stopping.wait(_POLL_S)
            if available_count := in_stream.avail_samp_per_chan:
                self.has_sampled(self._next_sample + available_count)
            while count := min(available_count, self._block_size):
                codes = np.empty((len(self._inputs), count), dtype)
                read(codes, count)
                yield Block(list(codes), self._next_sample)
                self._next_sample = self._next_sample + count
                available_count = available_count - count

    def _restart_task(self, lead_ns: int) -> None:
        """After an overrun the card counts from zero again, so the host's clock measures the gap."""
        self._task.stop()
        if self._settings.trigger:
            self._task.triggers.start_trigger.disable_start_trig()
        self._task.start()
        lost_from_s = self._next_sample * self.stream.period_s
        resumed_s = (self.now_ns() - lead_ns) / 1e9
        self._next_sample = max(round(resumed_s / self.stream.period_s), self._next_sample + 1)
        lost = format_si(resumed_s - lost_from_s, "s", 3)
        self.notes.append(
            f"{self.label} overran at {lost_from_s:.1f} s, which left a gap of {lost}. Lower its rate_hz, or "
            "close other programs."
        )


def _compute_code_limits(ai_channel: Any) -> tuple[int, int]:
    """The codes at both ends of the input's range. Beyond it a card saturates, or is not specified."""
    scale = ai_channel.ai_dev_scaling_coeff
    half = 1 << (ai_channel.ai_raw_samp_size - 1)
    # A converter's codes may fill only part of the raw range, and far outside it the cubic is not monotonic.
    low, high = ((np.array([-2, 2]) * ai_channel.ai_rng_high - scale[0]) / scale[1]).clip(-half, half - 1)
    codes = np.linspace(low, high, 1 << 16)
    volts = polyval(codes, scale)
    inside = codes[
        (volts > ai_channel.ai_rng_low * _USABLE_RANGE) & (volts < ai_channel.ai_rng_high * _USABLE_RANGE)
    ]
    return int(inside.min()), int(inside.max())
