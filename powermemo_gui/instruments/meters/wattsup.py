"""A Watts Up? PRO mains meter on its USB serial port: one record a second."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from powermemo_gui.core.clocks import HOST
from powermemo_gui.core.errors import DeviceError
from powermemo_gui.core.streams import Block, Channel, Formula, Rail, Stream, Tap
from powermemo_gui.devices.driver_settings import Found, RailedMeterSettings
from powermemo_gui.devices.meter import Meter
from powermemo_gui.instruments.meters.threaded import ThreadedMeter

_FTDI_VENDOR_ID = 0x0403
_CHANNELS = (
    Channel("power", "W", scale=(0, 0.1)),
    Channel("mains voltage", "V RMS", scale=(0, 0.1)),
    Channel("mains current", "A RMS", scale=(0, 0.001)),
)
_FIELD_COUNT = 21
_STEP_S = 1.0
_MAX_STEP_S = 1.5
_REPLY_TIMEOUT_S = 3.0


class WattsUpSettings(RailedMeterSettings):
    title = "Watts Up? PRO"
    usual_inputs = ("power",)

    port: str = Field(min_length=1, title="Serial port", description="Such as COM3 or /dev/ttyUSB0")

    def build(self, name: str, inputs: Sequence[str]) -> Meter:
        return WattsUp(name, self.port)

    @classmethod
    def find(cls) -> Sequence[Found]:
        from serial.tools.list_ports import comports

        ports = (port_info.device for port_info in comports() if port_info.vid == _FTDI_VENDOR_ID)
        return [Found(f"Perhaps a Watts Up? PRO on {port}", "port", port) for port in ports]


class WattsUp(ThreadedMeter):
    """A record has no time. It is taken to describe the second before it arrives."""

    def __init__(self, name: str, port: str) -> None:
        super().__init__(
            "Watts Up? PRO", f"the serial port {Path(port).resolve() if '/' in port else port.upper()}"
        )
        self._name = name
        self._port_name = port
        self._port: Any = None
        self._remainder = b""
        self.rails = [Rail(name, "system", name, Formula(Tap("power")))]

    def explain(self, error: Exception) -> str:
        return (
            f"The Watts Up? PRO on {self._port_name} cannot be reached ({error}). Check its cable, the "
            "port's name and your permission to use it."
        )

    def connect(self) -> Stream:
        import serial

        self._port = serial.Serial(self._port_name, 115_200, timeout=0.1, write_timeout=_REPLY_TIMEOUT_S)
        self._send_command("#V,R,0;")
        deadline_ns = self.now_ns() + _REPLY_TIMEOUT_S * 1e9
        with self._transcript.log_exchange("read") as exchange:
            while not (versions := [packet for packet in self._read_packets() if packet[0] == "v"]):
                if self.now_ns() > deadline_ns:
                    raise DeviceError(
                        f"No Watts Up? PRO answers on {self._port_name}. Check its power and the port."
                    )
            exchange.reply = ",".join(versions[0])
        return Stream(self._name, HOST, "measured", _CHANNELS, step_s=_STEP_S, origin_ns=self.now_ns())

    def begin(self) -> None:
        self._port.reset_input_buffer()
        self._remainder = b""
        self._send_command("#L,W,3,E,,1;")

    def acquire(self) -> Iterator[Block]:
        previous_s = -np.inf
        while not self.closing.is_set():
            is_last_record = self.stopping.is_set()  # one more record covers the run's end
            records = [
                packet for packet in self._read_packets() if packet[0] == "d" and len(packet) == _FIELD_COUNT
            ]
            if not records:
                continue
            now_s = (self.now_ns() - self.stream.origin_ns) / 1e9
            # Records that were delayed arrive together.
            start_s = max(previous_s, now_s - len(records) * _STEP_S)
            if now_s - previous_s < len(records) * _MAX_STEP_S:
                start_s = previous_s
            edges_s = np.linspace(start_s, now_s, len(records) + 1)
            previous_s = now_s
            values = np.array(
                [[float(field) if field.isdigit() else np.nan for field in row[3:6]] for row in records]
            )
            yield Block(list(values.T), time_s=edges_s[:-1], hold_s=np.diff(edges_s))
            if is_last_record:
                return

    def disconnect(self) -> None:
        if self._port:
            self._port.close()

    def _send_command(self, command: str) -> None:
        with self._transcript.log_exchange("write", command):
            self._port.write(command.encode())

    def _read_packets(self) -> list[list[str]]:
        data = self._remainder + self._port.read(1) + self._port.read(self._port.in_waiting)
        complete, _, remainder = re.sub(rb"[\0\r\n ]", b"", data).rpartition(b";")
        self._remainder = remainder[-1000:]
        return [
            packet.decode("ascii", "replace").split(",")
            for packet in re.findall(rb"#([^#;]*);", complete + b";")
        ]
