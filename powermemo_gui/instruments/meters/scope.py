"""A Keysight or Agilent oscilloscope, InfiniiVision or 546xx: one capture, fetched when it is complete."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import Field

from powermemo_gui.core.clocks import Probe
from powermemo_gui.core.errors import DeviceError, InputError
from powermemo_gui.core.streams import Block, Channel, Stream
from powermemo_gui.devices.driver_settings import MeterSettings
from powermemo_gui.devices.meter import Meter
from powermemo_gui.instruments.link import ADDRESS_HELP, VisaConnectionSettings, VisaLink, build_resource_name
from powermemo_gui.instruments.meters.threaded import ThreadedMeter

_RUNNING_BIT = 1 << 3
_MISSING_CODE = 0
# Models with 8 bits mark clipping in the upper byte alone.
_LIMITS = (0x0100, 0xFF00)
_TIMEOUT_MARGIN_S = 10
_DOWNLOAD_TIMEOUT_S = 60


class ScopeSettings(MeterSettings):
    title = "Keysight or Agilent oscilloscope"
    usual_inputs = ("CHAN1", "CHAN2", "CHAN3", "CHAN4")

    address: str = Field(title="Address", description=ADDRESS_HELP)
    capture_s: float | None = Field(
        default=None, gt=0, le=500, title="Capture (s)", description="The whole screen. Default: as it is set"
    )
    trigger: Literal["at once", "scope"] = Field(
        default="at once", title="Trigger", description="scope: the trigger that is set on its front panel"
    )
    baud: int = Field(default=57_600, gt=0, title="Baud rate", description="On a serial port")

    def build(self, name: str, inputs: Sequence[str]) -> Meter:
        if unknown := set(inputs) - set(self.usual_inputs):
            raise InputError(f"An oscilloscope has no input '{unknown.pop()}'. Choose from CHAN1 to CHAN4.")
        return Scope(name, self, inputs)

    def normalize_input_name(self, typed: str) -> str:
        return re.sub(r"^(ch|chan|channel)? ?(?=\d$)", "CHAN", typed.strip(), flags=re.IGNORECASE)

    def copy_without_trigger(self) -> Self:
        return self.model_copy(update={"trigger": "at once"})


class Scope(ThreadedMeter):
    """Its clock reads zero at the trigger. Probes, ranges and offsets stay as the front panel has them."""

    acquisition_mode = "one-shot"

    def __init__(self, name: str, settings: ScopeSettings, inputs: Sequence[str]) -> None:
        connection = VisaConnectionSettings(baud=settings.baud, dtr_dsr=True)
        self._link = VisaLink("The oscilloscope", build_resource_name(settings.address, 5025), connection)
        super().__init__("Oscilloscope", self._link.name)
        self._name = name
        self._settings = settings
        self._inputs = inputs
        self._triggered = False

    def connect(self) -> Stream:
        link = self._link
        settings = self._settings
        self.label = link.query_model()
        self._is_546xx = self.label.startswith("546")
        if self._is_546xx and settings.trigger == "scope":
            raise InputError(f"A {self.label} cannot tell when it triggered. Set its trigger to 'at once'.")
        if link.query(":ACQ:TYPE?").upper().startswith(("PEAK", "AVER")):
            raise InputError(
                f"{self.label} is in peak or average mode, which gives no energy. Set it to normal."
            )
        link.write("*CLS", ":STOP", ":TIM:MODE MAIN", ":TIM:REF LEFT", ":TIM:POS 0")
        link.write(
            f":TRIG:SWE {'AUTO' if self._is_546xx else 'NORM'}",
            *(f":{input_name}:DISP 1" for input_name in self._inputs),
        )
        if settings.capture_s:
            link.write(f":TIM:RANG {settings.capture_s:g}")
        link.check_errors()
        for input_name in self._inputs:
            if not link.query(f":{input_name}:COUP?").upper().startswith("DC"):
                raise InputError(
                    f"{input_name} is not DC-coupled, which hides the steady current. "
                    "Change that on the scope."
                )
        self._capture_s = link.query_number(":TIM:RANG?")
        channels = tuple(
            Channel(input_name, self._query_unit(input_name), "<u2", (0.0, 0.0))
            for input_name in self._inputs
        )
        return Stream(self._name, f"meter {self._name}", "measured", channels, 1 / self._capture_s)

    def begin(self) -> None:
        link = self._link
        if self._is_546xx:
            self._untriggered_ns = self.now_ns()
            link.write(f":DIG {','.join(self._inputs)};*OPC?")
            return
        link.query(":AER?")  # reading these two clears them
        link.query(":TER?")
        self._untriggered_ns = self.now_ns()
        link.write(":SING")
        deadline_ns = self.now_ns() + (self._capture_s + _TIMEOUT_MARGIN_S) * 1e9
        with link.transcript.log_exchange("arm and trigger"), link.transcript.omit_polling():
            while not link.query_number(":AER?"):
                self._wait_before_poll(deadline_ns, "did not arm")
            while self._settings.trigger == "at once" and not (
                self._has_triggered("") or self._has_triggered(":TRIG:FORC;")
            ):
                self._wait_before_poll(deadline_ns, "did not trigger")

    def acquire(self) -> Iterator[Block]:
        link = self._link
        if self._is_546xx:
            link.read(2 * self._capture_s + _TIMEOUT_MARGIN_S)
        else:
            with link.transcript.log_exchange("wait for the capture"), link.transcript.omit_polling():
                while not self._has_triggered(""):
                    if self.stopping.wait(0.001):
                        return
                deadline_ns = self.now_ns() + (self._capture_s + _TIMEOUT_MARGIN_S) * 1e9
                while int(link.query_number(":OPER:COND?")) & _RUNNING_BIT and not self.closing.is_set():
                    self._wait_before_poll(deadline_ns, "did not finish its capture")
        if self.closing.is_set():
            return
        done_ns = self.now_ns()
        stream, codes = self._download_capture()
        if self._is_546xx:  # the capture lies somewhere between the command and its answer
            latest_ns = done_ns - round(len(codes[0]) * stream.period_s * 1e9)
            self.probes.append(
                Probe(self._untriggered_ns, stream.origin_ns, max(latest_ns, self._untriggered_ns))
            )
        is_valid = np.all([channel_codes != _MISSING_CODE for channel_codes in codes], axis=0)
        edges = np.flatnonzero(np.diff(is_valid, prepend=False, append=False)).reshape(-1, 2)
        for index, (start, end) in enumerate(edges.tolist()):
            yield Block(
                [channel_codes[start:end] for channel_codes in codes],
                start,
                final_stream=None if index else stream,
            )

    def disconnect(self) -> None:
        self._link.close()

    @property
    def is_sampling(self) -> bool:
        return True

    def _query_unit(self, name: str) -> str:
        """With a current probe, the scope has divided by its volts per ampere already."""
        return (
            "A"
            if not self._is_546xx and self._link.query(f":{name}:UNIT?").upper().startswith("AMP")
            else "V"
        )

    def _has_triggered(self, command_prefix: str) -> bool:
        before_ns = self.now_ns()
        if not self._triggered and self._link.query_number(f"{command_prefix}:TER?"):
            self._triggered = True
            self.probes.append(Probe(self._untriggered_ns, 0, self.now_ns()))
        self._untriggered_ns = before_ns
        return self._triggered

    def _wait_before_poll(self, deadline_ns: float, problem: str) -> None:
        if self.now_ns() > deadline_ns:
            raise DeviceError(f"{self.label} {problem}. Check its timebase and trigger settings.")
        self.closing.wait(0.005)

    def _download_capture(self) -> tuple[Stream, list[np.ndarray]]:
        link = self._link
        channels = []
        codes = []
        timings = set()
        normal = link.query(":ACQ:TYPE?").upper().startswith("NORM")
        points = (
            [":WAV:POIN ALL"]
            if self._is_546xx
            else [":WAV:POIN MAX", f":WAV:POIN:MODE {'RAW' if normal else 'NORM'}"]
        )
        for channel in self.stream.channels:
            link.write(f":WAV:SOUR {channel.name}", ":WAV:FORM WORD", ":WAV:BYT LSBF", ":WAV:UNS 1", *points)
            link.check_errors()
            *_, step_s, start_s, start_index, step_v, zero_v, zero_code = map(
                float, link.query(":WAV:PRE?").split(",")
            )
            channels.append(replace(channel, scale=(zero_v - zero_code * step_v, step_v), limits=_LIMITS))
            codes.append(
                link.query_binary(":WAV:DATA?", "H", big_endian=False, timeout_s=_DOWNLOAD_TIMEOUT_S)
            )
            timings.add((1 / step_s, round((start_s - start_index * step_s) * 1e9), len(codes[-1])))
        if len(timings) > 1:
            raise DeviceError(f"{self.label} sampled its inputs at different times. Use inputs of one pair.")
        ((rate_hz, origin_ns, _),) = timings
        return replace(self.stream, channels=tuple(channels), rate_hz=rate_hz, origin_ns=origin_ns), codes
