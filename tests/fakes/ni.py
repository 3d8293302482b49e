"""A real-time fake NI card, at the interface where the nidaqmx package calls NI's C library."""

import json
import time
import warnings
from dataclasses import asdict, dataclass, field
from pathlib import Path

import nidaqmx.utils
import numpy as np
from nidaqmx.errors import DaqError, DaqReadError, DaqWarning

_TIMEBASE_HZ = 20e6
# Values of nidaqmx's enums.
CONTINUOUS = 10123
DC = 10050
AC = 10045
COMMIT = 3
FALLING = 10171
RISING = 10280
DIFFERENTIAL = 10106


@dataclass
class FakeNiCard:
    """A PCI-6115, as its manual gives it. `volts` has each input's repeating steps of (volts, seconds)."""

    volts: dict = field(default_factory=dict)
    noise_v: float = 0.0
    product: str = "PCI-6115"
    simulated: bool = False
    inputs: int = 4
    bits: int = 12
    ranges_v: tuple = (0.2, 0.5, 1, 2, 5, 10, 20, 50)
    couplings: int = 3
    min_hz: float = 20e3
    max_hz: float = 10e6
    convert_hz: float | None = None
    drift_ppm: float = 0.0
    speed: float = 1.0
    buffer_s: float | None = None
    trigger_after_s: float | None = None
    silent_after_s: float | None = None
    unplugged_after_s: float | None = None
    reserved: bool = False
    settles: bool = True

    def __post_init__(self):
        self.tasks = []
        self.stall_s = 0.0

    def variables(self):
        """Return the environment variables that install this card in a child process."""
        return {
            "FAKE_NI_CARD": json.dumps(asdict(self)),
            "PYTHONPATH": str(Path(__file__).with_name("site")),
        }


@dataclass
class Input:
    terminal: int
    range_v: float
    coupling: int = AC  # exposes a driver that does not set the coupling
    table: np.ndarray = None

    def get_scale_coefficients(self, bits):
        """Return calibration coefficients with an offset, a gain error and nonlinearity."""
        step = self.range_v / 2 ** (bits - 1)
        full_scale = 2 ** (bits - 1)
        return [3 * step, 1.002 * step, 0.001 * step / full_scale, -0.002 * step / full_scale**2]


@dataclass
class Task:
    inputs: dict = field(default_factory=dict)
    rate_hz: float = 0
    buffer: int = 0
    trigger: tuple = None
    committed: bool = False
    started_s: float = None
    first_s: float = None
    position: int = 0
    closed: bool = False


class Interpreter:
    def __init__(self, card):
        self.card = card

    def get_system_info_attribute_string(self, attribute):
        return {0x193B: "Dev1"}[attribute]

    def _get_device_attribute(self, device_name, attribute):
        card = self.card
        return {
            0x631: card.product,
            0x22CA: card.simulated,
            0x298E: card.min_hz,
            0x2990: [end * range_v for range_v in card.ranges_v for end in (-1, 1)],
            0x2994: card.couplings,
            0x298F: card.convert_hz is None,
            0x2984: card.convert_hz is None,
            0x2985: True,
            0x231E: ", ".join(f"Dev1/ai{n}" for n in range(card.inputs)),
        }[attribute]

    get_device_attribute_string = get_device_attribute_bool = get_device_attribute_double = (
        _get_device_attribute
    )
    get_device_attribute_double_array = get_device_attribute_int32 = _get_device_attribute

    def create_task(self, session_name):
        task = Task()
        self.card.tasks.append(task)
        return task, True

    def get_task_attribute_string(self, task, attribute):
        return {0x1276: "task"}[attribute]

    def create_ai_voltage_chan(
        self,
        task,
        physical_channel,
        name_to_assign_to_channel,
        terminal_config,
        min_val,
        max_val,
        units,
        custom_scale_name,
    ):
        self._last_channel = physical_channel
        task.inputs[physical_channel] = Input(
            terminal_config, next(range_v for range_v in self.card.ranges_v if range_v >= max_val)
        )
        if self.card.couplings == 2:
            task.inputs[physical_channel].coupling = DC

    def internal_get_last_created_chan(self):
        return self._last_channel

    def set_chan_attribute_int32(self, task, channel, attribute, value):
        if attribute != 0x64 or self.card.couplings == 2:
            raise DaqError("Specified property is not supported by the device.", -200452)
        task.inputs[channel].coupling = value

    def _get_channel_attribute(self, task, channel, attribute):
        assert task.committed, "coerced values are known only after a commit"
        analog_input = task.inputs[channel]
        bits = self.card.bits
        return {
            0x1930: analog_input.get_scale_coefficients(bits),
            0x1815: analog_input.range_v,
            0x1816: -analog_input.range_v,
            0x22DA: 16 if bits <= 16 else 32,
        }[attribute]

    get_chan_attribute_double = get_chan_attribute_double_array = get_chan_attribute_uint32 = (
        _get_channel_attribute
    )

    def cfg_samp_clk_timing(self, task, rate, source, active_edge, sample_mode, samps_per_chan):
        assert sample_mode == CONTINUOUS
        task.rate_hz = _TIMEBASE_HZ / max(int(_TIMEBASE_HZ / rate), 1)

    def get_timing_attribute_double(self, task, attribute):
        if attribute == 0x1848 and not self.card.convert_hz:
            raise DaqError("Specified property is not supported by the device.", -200452)
        return {0x1344: task.rate_hz, 0x1848: self.card.convert_hz}[attribute]

    def set_buffer_attribute_uint32(self, task, attribute, value):
        task.buffer = {0x186C: value}[attribute]

    def cfg_dig_edge_start_trig(self, task, trigger_source, trigger_edge):
        task.trigger = trigger_source, trigger_edge

    def cfg_anlg_edge_start_trig(self, task, trigger_source, trigger_slope, trigger_level):
        assert trigger_source in task.inputs
        task.trigger = trigger_source, trigger_slope, trigger_level

    def disable_start_trig(self, task):
        task.trigger = None

    def task_control(self, task, action):
        card = self.card
        if card.reserved:
            raise DaqError("The specified resource is reserved.", -50103)
        if not card.min_hz <= task.rate_hz <= card.max_hz:
            raise DaqError(f"Sample rate is too high.\n\nMaximum Value: {card.max_hz:g}", -200332)
        if not card.settles:
            warnings.warn(
                DaqWarning("Clock rate specified is so high that it violates settling time.", 200011),
                stacklevel=1,
            )
        task.committed = action == COMMIT
        for index, (name, analog_input) in enumerate(task.inputs.items()):
            steps = card.volts.get(name.partition("/")[2], [(0, 0.1)])
            volts = np.concatenate(
                [np.full(round(duration_s * task.rate_hz), float(level_v)) for level_v, duration_s in steps]
            )
            volts += np.random.default_rng(index).normal(0, card.noise_v, len(volts))
            volts -= volts.mean() * (analog_input.coupling == AC)
            codes = np.linspace(-(2 ** (card.bits - 1)), 2 ** (card.bits - 1) - 1, 4096)
            analog_input.table = np.rint(
                np.interp(
                    volts, np.polyval(analog_input.get_scale_coefficients(card.bits)[::-1], codes), codes
                )
            )
            analog_input.table = analog_input.table.astype(np.int16 if card.bits <= 16 else np.int32)

    def start_task(self, task):
        delay_s = self.card.trigger_after_s if task.trigger else 0
        task.started_s = time.perf_counter() + (np.inf if delay_s is None else delay_s)
        task.position = 0
        task.first_s = task.first_s or task.started_s

    def stop_task(self, task):
        task.started_s = None

    def clear_task(self, task):
        task.closed = True

    def get_read_attribute_uint32(self, task, attribute):
        return (
            len(task.inputs)
            if attribute == 0x217B
            else {0x1223: self._count_available_samples(task)}[attribute]
        )

    def _count_available_samples(self, task):
        card = self.card
        if stall_s := card.stall_s:
            card.stall_s = 0
            time.sleep(stall_s)
        now_s = time.perf_counter()
        if now_s - task.first_s > (card.unplugged_after_s or np.inf):
            raise DaqError("Device cannot be accessed.", -201003)
        running_s = max(min(now_s, task.first_s + (card.silent_after_s or np.inf)) - task.started_s, 0)
        return int(running_s * task.rate_hz * card.speed * (1 + card.drift_ppm * 1e-6)) - task.position

    def read_binary_i16(self, task, num_samps_per_chan, timeout, fill_mode, read_array):
        assert read_array.itemsize == next(iter(task.inputs.values())).table.itemsize
        assert fill_mode == 0
        available_count = self._count_available_samples(task)
        if available_count > (self.card.buffer_s * task.rate_hz if self.card.buffer_s else task.buffer):
            raise DaqReadError(
                "The application is not able to keep up with the hardware acquisition.", -200279, 0
            )
        if available_count < num_samps_per_chan:
            raise DaqReadError("Some or all of the samples requested have not yet been acquired.", -200284, 0)
        first_index = round((task.started_s - task.first_s) * task.rate_hz) + task.position
        for output, analog_input in zip(read_array, task.inputs.values(), strict=True):
            copied_count = 0
            while copied_count < len(output):
                part = analog_input.table[(first_index + copied_count) % len(analog_input.table) :][
                    : len(output) - copied_count
                ]
                output[copied_count : copied_count + len(part)] = part
                copied_count += len(part)
        task.position += num_samps_per_chan
        return read_array, num_samps_per_chan

    read_binary_i32 = read_binary_i16


def install_fake_card(card, monkeypatch=None):
    interpreter = Interpreter(card)
    set_attribute = monkeypatch.setattr if monkeypatch else setattr
    set_attribute(nidaqmx.utils, "_select_interpreter", lambda *_: interpreter)
    if monkeypatch:
        for name, value in card.variables().items():
            monkeypatch.setenv(name, value)
    return card
