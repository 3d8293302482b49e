"""SCPI instruments, each with only the commands that public drivers and manuals show."""

import re
import time

import numpy as np

from tests.fakes.wires import FakeInstrument


class ScpiCommandError(Exception):
    """Raised by a command handler, and appended to the instrument's error queue."""


def encode_binary_block(data):
    return b"#8%08d" % len(data) + data


class FakeScpiInstrument(FakeInstrument):
    """`commands` maps a pattern to its handler, which receives the pattern's groups as arguments."""

    line_end = b"\n"

    def __init__(self, model):
        super().__init__()
        self.errors = []
        self.late_s = {}
        self.commands = {
            r"\*IDN\?": lambda: f"Keysight Technologies,{model},MY000,A.03",
            r"\*CLS": self.errors.clear,
            r"SYST:ERR\?": lambda: self.errors.pop(0) if self.errors else '+0,"No error"',
        }

    def reply(self, line):
        results = [self._execute_command(command.lstrip(":")) for command in line.split(";")]
        responses = [result for result in results if result is not None]
        time.sleep(self.late_s.pop(line, 0))
        if responses:
            encoded = [part if isinstance(part, bytes) else str(part).encode() for part in responses]
            return b";".join(encoded) + self.line_end

    def _execute_command(self, command):
        for pattern, action in self.commands.items():
            if match := re.fullmatch(pattern, command):
                try:
                    return action(*match.groups())
                except ScpiCommandError as error:
                    return self.errors.append(str(error))
        self.unknown.append(command)

    def add_setting_command(self, name, pattern, convert=str):
        """Add a command that stores its argument in the attribute `name`."""
        self.commands[pattern] = lambda value: setattr(self, name, convert(value))


class FakeMultimeter(FakeScpiInstrument):
    """A 34465A. `volts` is a function of the reading's time. It needs 1 µs between long apertures."""

    def __init__(self, volts, memory=50_000, digitizes=True):
        super().__init__("34465A")
        self.volts = volts
        self.memory = memory
        self.min_aperture_s = 20e-6 if digitizes else 200e-6
        self.aperture_s = 0.1
        self.period_s = 1
        self.started_s = None
        self.removed_count = 0
        self.overflowed = False
        self.add_setting_command("range", r"CONF:(?:VOLT|CURR):DC (\S+)", float)
        self.order = "SWAP"  # as an earlier user may have left it
        self.add_setting_command("order", "FORM:BORD (NORM|SWAP)")
        self.add_setting_command("period_s", r"SAMP:TIM (\S+)", float)
        self.commands |= {
            r"(?:VOLT|CURR):DC:APER (\S+)": self._set_aperture,
            r"(?:VOLT|CURR):DC:APER\? MIN": lambda: f"{self.min_aperture_s:+.8E}",
            r"(?:VOLT|CURR):DC:ZERO:AUTO OFF|TRIG:SOUR IMM|TRIG:DEL 0|FORM:DATA REAL,64": lambda: None,
            r"SAMP:SOUR TIM|SAMP:COUN 1000000000": lambda: None,
            r"(?:VOLT|CURR):DC:RANG\?": lambda: f"{self.range:+.8E}",
            r"SAMP:TIM\? MIN": lambda: f"{self.aperture_s + 1e-6 * (self.aperture_s > 21e-6):+.8E}",
            r"SAMP:TIM\?": lambda: f"{self.period_s:+.8E}",
            "INIT": self._start,
            "ABOR": lambda: None,
            r"DATA:POIN\?": lambda: f"{self._count_available_readings():+d}",
            r"DATA:REM\? (\d+)": self._remove_readings,
            r"STAT:QUES:COND\?": lambda: f"{self.overflowed << 14:+d}",
        }

    def _set_aperture(self, seconds):
        if not self.min_aperture_s <= float(seconds) <= 1:
            raise ScpiCommandError('-222,"Data out of range"')
        self.aperture_s = round(float(seconds) / 2e-6) * 2e-6

    def _start(self):
        self.started_s = time.perf_counter()
        self.removed_count = 0

    def _count_available_readings(self):
        acquired_count = int((time.perf_counter() - self.started_s) / self.period_s)
        if acquired_count - self.removed_count > self.memory:
            self.removed_count = acquired_count - self.memory
            self.overflowed = True
        return acquired_count - self.removed_count

    def _remove_readings(self, count):
        self._count_available_readings()
        volts = self.volts((self.removed_count + np.arange(int(count))) * self.period_s)
        self.removed_count += int(count)
        volts = np.where(np.abs(volts) > 1.2 * self.range, 9.9e37 * np.sign(volts), volts)
        return encode_binary_block(volts.astype(">f8" if self.order == "NORM" else "<f8").tobytes())


class FakeOscilloscope(FakeScpiInstrument):
    """`volts` has a function of the time since the trigger for each channel. The screen shows ±4 V."""

    def __init__(self, volts, model="DSO-X 3024A", points=20_000, trigger_after_s=None):
        super().__init__(model)
        self.volts = volts
        self.points = points
        self.trigger_after_s = trigger_after_s
        self.type = "NORM"
        self.coupling = "DC"
        self.range_s = 0.5
        self.holes = slice(0)
        self.armed_s = self.triggered_s = self.format = self.order = self.unsigned = None
        self.trigger_reported = False
        self.in_amperes = ()
        self.add_setting_command("range_s", r"TIM:RANG (\S+)", float)
        for name, word in (("source", "SOUR"), ("format", "FORM"), ("order", "BYT"), ("unsigned", "UNS")):
            self.add_setting_command(name, rf"WAV:{word} (\S+)")
        self.commands |= {
            r"STOP|TIM:MODE MAIN|TIM:REF LEFT|TIM:POS 0|TRIG:SWE (?:NORM|AUTO)|CHAN\d:DISP 1": lambda: None,
            r"ACQ:TYPE\?": lambda: self.type,
            r"CHAN\d:COUP\?": lambda: self.coupling,
            r"TIM:RANG\?": lambda: f"{self.range_s:+.5E}",
            r"WAV:PRE\?": self._format_preamble,
            r"WAV:DATA\?": self._encode_waveform,
        }
        if model.startswith("546"):
            self.commands |= {
                r"DIG CHAN\d(?:,CHAN\d)?": self._digitize,
                r"\*OPC\?": lambda: 1,
                "WAV:POIN ALL": lambda: None,
            }
        else:
            self.commands |= {
                "WAV:POIN MAX|WAV:POIN:MODE (?:RAW|NORM)": lambda: None,
                r"(CHAN\d):UNIT\?": lambda name: "AMP" if name in self.in_amperes else "VOLT",
                "SING": self._arm_single,
                r"AER\?": lambda: int(bool(self.armed_s) and time.perf_counter() > self.armed_s),
                "TRIG:FORC": lambda: setattr(self, "triggered_s", time.perf_counter()),
                r"TER\?": self._was_triggered,
                r"OPER:COND\?": lambda: 8 * self._is_running(),
            }

    def _format_preamble(self):
        step_s = self.range_s / self.points
        start_s = -self.range_s / 10
        return f"+1,+0,+{self.points},+1,{step_s:E},{start_s:E},+0,{8 / 65536:.12E},+1.0E0,+40960"

    def _arm_single(self):
        self.armed_s = time.perf_counter() + self.range_s / 10
        self.trigger_reported = False
        self.triggered_s = self.trigger_after_s and self.armed_s + self.trigger_after_s

    def _digitize(self):
        time.sleep(0.01 + self.range_s / 10)
        self.triggered_s = time.perf_counter()
        time.sleep(0.9 * self.range_s + 0.01)

    def _was_triggered(self):
        is_new = (
            not self.trigger_reported and bool(self.triggered_s) and time.perf_counter() >= self.triggered_s
        )
        self.trigger_reported |= is_new
        return int(is_new)

    def _is_running(self):
        return not self.triggered_s or time.perf_counter() < self.triggered_s + 0.9 * self.range_s

    def _encode_waveform(self):
        assert (self.format, self.order, self.unsigned, self._is_running()) == ("WORD", "LSBF", "1", False)
        volts = self.volts[self.source](
            np.arange(self.points) * self.range_s / self.points - self.range_s / 10
        )
        codes = np.rint(volts * 65536 / 8 + 32768).clip(0x0100, 0xFF00).astype("<u2")
        codes[self.holes] = 0
        return encode_binary_block(codes.tobytes())


class FakeSupply(FakeScpiInstrument):
    """An E3648A with a resistor on it. `switched` is called with each change of the output."""

    def __init__(self, on=True, volts=5.0, load_ohms=20.0, switched=lambda on: None):
        super().__init__("E3648A")
        self.on = on
        self.load_ohms = load_ohms
        self.on_output_change = switched
        self.selected = "2"
        self.outputs = {output_number: {"VOLT": volts, "CURR": 1.0, "range": "P8V"} for output_number in "12"}
        self.add_setting_command("selected", r"INST:NSEL ([12])")
        self.commands |= {
            r"SYST:REM|SYST:LOC": lambda: None,
            r"OUTP\?": lambda: int(self.on),
            r"OUTP (ON|OFF)": self._switch_output,
            r"(VOLT|CURR)\?": lambda name: f"{self.output[name]:+.8E}",
            r"(VOLT|CURR) (\S+)": self._set_level,
            r"VOLT:RANG\?": lambda: self.output["range"],
            r"VOLT:RANG (P8V|P20V)": lambda name: self.output.update(range=name),
            r"MEAS:VOLT\?": lambda: f"{self._compute_current_a() * self.load_ohms:+.8E}",
            r"MEAS:CURR\?": lambda: f"{self._compute_current_a():+.8E}",
            r"STAT:QUES:INST:ISUM[12]:COND\?": lambda: (
                (1 if self._compute_current_a() == self.output["CURR"] else 2) * self.on
            ),
        }

    @property
    def output(self):
        return self.outputs[self.selected]

    def _compute_current_a(self):
        return min(self.output["VOLT"] / self.load_ohms, self.output["CURR"]) * self.on

    def _switch_output(self, word):
        self.on = word == "ON"
        self.on_output_change(self.on)

    def _set_level(self, name, level):
        max_levels = {"P8V": {"VOLT": 8.24, "CURR": 5.15}, "P20V": {"VOLT": 20.6, "CURR": 2.575}}[
            self.output["range"]
        ]
        if float(level) > max_levels[name]:
            raise ScpiCommandError('-222,"Data out of range"')
        self.output[name] = float(level)
