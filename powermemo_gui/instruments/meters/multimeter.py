"""A Keysight 34465A-class multimeter that digitizes on its own timer, while its memory is emptied."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from powermemo_gui.core.clocks import Probe
from powermemo_gui.core.errors import DeviceError, InputError
from powermemo_gui.core.streams import Block, Channel, Stream
from powermemo_gui.core.units import format_si
from powermemo_gui.devices.driver_settings import MeterSettings
from powermemo_gui.devices.meter import Meter
from powermemo_gui.instruments.link import ADDRESS_HELP, VisaConnectionSettings, VisaLink, build_resource_name
from powermemo_gui.instruments.meters.threaded import ThreadedMeter

_INPUT = "input"
# Fractions of the sample period. The meter's overhead per reading depends on its settings.
_APERTURE_FRACTIONS = (0.99, 0.95, 0.9, 0.8, 0.5)
_MAX_READINGS = 1_000_000_000
_OVERRANGE = 1.2
_OVERLOAD = 9e37
_OVERFLOW_BIT = 1 << 14
_POLL_S = 0.03


class MultimeterSettings(MeterSettings):
    title = "34465A-class multimeter"
    usual_inputs = (_INPUT,)

    address: str = Field(title="Address", description=ADDRESS_HELP)
    function: Literal["voltage", "current"] = Field(
        default="voltage", title="Measures", description="The voltage across a shunt, or the current itself"
    )
    range: float = Field(
        default=1, gt=0, title="Range (V or A)", description="Fixed: changing it would lose readings"
    )
    rate_hz: float = Field(default=1000, ge=1, le=50_000, title="Rate (S/s)")
    latency_s: float = Field(
        default=0.005,
        gt=0,
        le=1,
        title="Latency (s)",
        description="How late the promptest samples may arrive",
    )

    def build(self, name: str, inputs: Sequence[str]) -> Meter:
        return Multimeter(name, self)


class Multimeter(ThreadedMeter):
    def __init__(self, name: str, settings: MultimeterSettings) -> None:
        self._link = VisaLink(
            "The multimeter", build_resource_name(settings.address, 5025), VisaConnectionSettings()
        )
        super().__init__("Multimeter", self._link.name)
        self._name = name
        self._settings = settings
        self.latency_s = settings.latency_s

    def connect(self) -> Stream:
        link = self._link
        settings = self._settings
        self.label = link.query_model()
        function, unit = ("VOLT:DC", "V") if settings.function == "voltage" else ("CURR:DC", "A")
        link.write("FORM:BORD NORM")  # before *CLS, which clears the error of a meter with one byte order
        link.write("ABOR", "*CLS", f"CONF:{function} {settings.range:g}", f"{function}:ZERO:AUTO OFF")
        link.write("TRIG:SOUR IMM", "TRIG:DEL 0", "FORM:DATA REAL,64", "SAMP:SOUR TIM")
        link.check_errors()
        period_s = round(1 / settings.rate_hz, 6)
        # The longest aperture that fits, so that as little as possible passes unseen between readings.
        # A load that repeats in step with them, such as a kernel's tick, would be missed every time.
        min_aperture_s = link.query_number(f"{function}:APER? MIN")
        for fraction in (*_APERTURE_FRACTIONS, 0):
            link.write(f"{function}:APER {max(fraction * period_s, min_aperture_s):g}")
            min_period_s = link.query_number("SAMP:TIM? MIN")
            if min_period_s <= period_s:
                break
        else:
            raise InputError(
                f"{self.label} gives at most {format_si(1 / min_period_s, 'S/s')}. Lower its rate_hz."
            )
        link.write(f"SAMP:TIM {period_s:g}", f"SAMP:COUN {_MAX_READINGS}")
        link.check_errors()
        limit = _OVERRANGE * link.query_number(f"{function}:RANG?")
        channel = Channel(_INPUT, unit, limits=(-limit, limit))
        return Stream(
            self._name, f"meter {self._name}", "measured", (channel,), 1 / link.query_number("SAMP:TIM?")
        )

    def begin(self) -> None:
        before_ns = self.now_ns()
        self._link.query_number("INIT;:DATA:POIN?")
        self.probes.append(Probe(before_ns, 0, self.now_ns() + round(self.latency_s * 1e9)))

    def acquire(self) -> Iterator[Block]:
        with self._link.transcript.omit_polling():
            yield from self._read_until_stopped()

    def _read_until_stopped(self) -> Iterator[Block]:
        link = self._link
        read_count = 0
        is_last_poll = False
        while not is_last_poll:
            is_last_poll = self.stopping.wait(_POLL_S)
            available_count = int(link.query_number("DATA:POIN?"))
            if not available_count:
                continue
            self.has_sampled(read_count + available_count)
            readings = link.query_binary(f"DATA:REM? {available_count}", "d", big_endian=True).astype(float)
            # It overwrites its oldest readings silently, so how many are missing cannot be known.
            if int(link.query_number("STAT:QUES:COND?")) & _OVERFLOW_BIT:
                raise DeviceError(
                    f"{self.label} overran its memory, so the run ended there. Lower its rate_hz."
                )
            readings[np.abs(readings) > _OVERLOAD] *= np.inf  # clipped, with an unknown magnitude
            yield Block([readings], read_count)
            read_count += len(readings)
            if read_count >= _MAX_READINGS:
                raise DeviceError(f"{self.label} stops after 1,000,000,000 readings. Lower its rate_hz.")

    def disconnect(self) -> None:
        if self._link.is_open:
            self._link.write("ABOR")
        self._link.close()
