"""A line-oriented connection to an instrument, through PyVISA."""

from __future__ import annotations

import logging
import re
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from powermemo_gui.core.arrays import Array
from powermemo_gui.core.errors import DeviceError, InputError
from powermemo_gui.instruments.transcript import Transcript

logger = logging.getLogger(__name__)


ADDRESS_HELP = "HOST[:PORT], COM3 or GPIB0::5::INSTR"
_MAX_ERROR_COUNT = 30


@dataclass(frozen=True)
class VisaConnectionSettings:
    """The line settings of an instrument type. `port` is used if the address has only a host."""

    port: int = 5025
    terminator: str = "\n"
    baud: int = 9600
    two_stop_bits: bool = False
    dtr_dsr: bool = False
    rts_off: bool = False
    timeout_s: float = 3.0


def build_resource_name(address: str, port: int) -> str:
    """Return the VISA resource name for `address`, with `port` as the default. Raises `InputError`."""
    address = address.strip()
    if "::" in address:
        return re.sub(
            r"^(tcpip|gpib|usb)0?::", lambda bus: f"{bus[1].upper()}0::", address, flags=re.IGNORECASE
        )
    if serial := re.fullmatch(r"com(\d+)|(/.+)", address, re.IGNORECASE):
        return f"ASRL{serial[1] or serial[2]}::INSTR"
    network = re.fullmatch(r"([\w.-]+)(?::(\d{1,5}))?", address)
    if not network:
        raise InputError(f"'{address}' is not an instrument's address. Write {ADDRESS_HELP}.")
    return f"TCPIP0::{network[1].lower()}::{network[2] or port}::SOCKET"


def find_visa_library() -> str | None:
    """Return the path of the vendor's VISA library, or None if PyVISA will use pyvisa-py."""
    from pyvisa.ctwrapper.highlevel import IVIVisaLibrary

    return next((library.path for library in IVIVisaLibrary.get_library_paths()), None)


class VisaLink:
    """Connects on first use and then sends `initial_commands`. It is not thread-safe.

    Methods raise `DeviceError`. Any failure closes the connection, since a late reply would otherwise be
    read as the reply to the next query. `password` is redacted in the transcript and in error messages.
    """

    def __init__(
        self,
        label: str,
        name: str,
        connection: VisaConnectionSettings,
        initial_commands: Sequence[str] = (),
        password: str = "",
    ) -> None:
        self.label = label
        self.name = name
        self.connection = connection
        self._initial_commands = initial_commands
        self.is_serial = name.upper().startswith("ASRL")
        self.transcript = Transcript(name, [password])
        self._resource: Any = None

    @property
    def is_open(self) -> bool:
        return self._resource is not None

    def write(self, *commands: str) -> None:
        with self._use_resource() as resource:
            for command in commands:
                with self.transcript.log_exchange("write", command):
                    resource.write(command)

    def read(self, timeout_s: float | None = None) -> str:
        with self._use_resource(timeout_s) as resource, self.transcript.log_exchange("read") as exchange:
            line = resource.read_raw().decode("latin-1").strip(" \t\r\n\0")
            exchange.reply = line
            return line

    def query(self, command: str) -> str:
        self.write(command)
        return self.read()

    def query_number(self, command: str) -> float:
        """Return the reply as a finite number, or raise `DeviceError`."""
        reply = self.query(command)
        try:
            value = float(reply)
        except ValueError:
            value = np.nan
        if not np.isfinite(value):
            raise self.abort_with_error(f"answers {command} with '{reply[:60]}'")
        return value

    def read_matching_line(self, pattern: str) -> re.Match[str]:
        """Return the match in the first line that matches `pattern`, skipping banners, prompts and echoes."""
        deadline_s = time.monotonic() + self.connection.timeout_s
        last_line = ""
        try:
            while time.monotonic() < deadline_s:
                line = self.read()
                if match := re.search(pattern, line):
                    return match
                last_line = line or last_line
        except DeviceError:
            if not last_line:
                raise
        raise self.abort_with_error(f"answers '{self.transcript.redact_secrets(last_line)[:60]}'")

    def query_binary(
        self, command: str, datatype: str, big_endian: bool, timeout_s: float | None = None
    ) -> Array:
        """Return the values of an IEEE 488.2 binary block. `datatype` is a `struct` format character."""
        with (
            self._use_resource(timeout_s) as resource,
            self.transcript.log_exchange("query", command) as exchange,
        ):
            values = resource.query_binary_values(
                command, datatype, big_endian, container=np.array, chunk_size=1 << 20
            )
            exchange.reply = f"{len(values)} values"
            return values

    def drain_errors(self) -> list[str]:
        """Empty a SCPI instrument's error queue, and return its entries."""
        errors: list[str] = []
        while len(errors) < _MAX_ERROR_COUNT:
            entry = self.query("SYST:ERR?")
            if re.match(r"\+?0\b", entry):
                break
            errors.append(entry)
        return errors

    def check_errors(self) -> None:
        """Raise `DeviceError` if the SCPI error queue is not empty."""
        if errors := self.drain_errors():
            raise DeviceError(f"{self.label} refused a command ({errors[0]}). Check its settings and model.")

    def query_model(self) -> str:
        """Return the model field of the reply to *IDN?."""
        reply = self.query("*IDN?")
        fields = reply.split(",")
        if len(fields) < 2:
            raise self.abort_with_error(f"calls itself '{reply[:60]}'")
        return fields[1].strip()

    def abort_with_error(self, problem: str) -> DeviceError:
        """Close the connection after an unexpected reply, and return the error for the caller to raise."""
        self.close()
        return DeviceError(
            f"{self.label} at {self.name} {problem}. Check that it is that kind of instrument."
        )

    def close(self) -> None:
        resource = self._resource
        self._resource = None
        if resource is not None:
            try:
                resource.close()  # never the manager, which all instruments share
            except Exception as error:  # noqa: BLE001
                logger.debug("Closing %s failed: %r", self.name, error)

    @contextmanager
    def _use_resource(self, timeout_s: float | None = None) -> Iterator[Any]:
        import pyvisa

        try:
            if self._resource is None:
                with self.transcript.log_exchange("open", self.connection):
                    self._open_resource()
            self._resource.timeout = 1000 * (timeout_s or self.connection.timeout_s)
            yield self._resource
        except (OSError, ValueError, pyvisa.errors.Error) as error:
            self.close()
            if getattr(error, "error_code", None) == pyvisa.constants.StatusCode.error_timeout:
                problem = f"did not answer within {timeout_s or self.connection.timeout_s:g} s"
            else:
                problem = f"cannot be reached ({getattr(error, 'strerror', None) or error})"
            raise DeviceError(
                f"{self.label} at {self.name} {problem}. Check its cable, power and address."
            ) from None

    def _open_resource(self) -> None:
        import pyvisa
        from pyvisa import constants

        connection = self.connection
        try:
            pyvisa.rname.parse_resource_name(self.name)
        except ValueError:
            raise InputError(f"'{self.name}' is not an instrument's address. Write {ADDRESS_HELP}.") from None
        try:
            resource: Any = pyvisa.ResourceManager().open_resource(
                self.name, open_timeout=round(1000 * connection.timeout_s)
            )
        except Exception as error:  # pyvisa-py raises the base class
            if "install" not in str(error):
                raise OSError(" ".join(str(error).split())) from error
            raise DeviceError(
                f"This computer has no VISA library for {self.name}. Install NI-VISA or Keysight's IO "
                "Libraries; or pyusb for USB, or linux-gpib for GPIB."
            ) from None
        self._resource = resource
        resource.write_termination = connection.terminator
        resource.read_termination = connection.terminator[-1:] or "\n"
        port = _get_underlying_port(resource)
        if isinstance(port, socket.socket):
            port.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a second command waits 40 ms
        if self.is_serial:
            resource.baud_rate = connection.baud
            resource.stop_bits = (
                constants.StopBits.two if connection.two_stop_bits else constants.StopBits.one
            )
            resource.flow_control = (
                constants.ControlFlow.dtr_dsr if connection.dtr_dsr else constants.ControlFlow.none
            )
            if connection.rts_off:
                _deassert_rts(resource)
        for command in self._initial_commands:
            with self.transcript.log_exchange("write", command):
                resource.write(command)


def _get_underlying_port(resource: Any) -> Any:
    """Return pyvisa-py's socket or serial port, for options that it cannot set, or else None."""
    return getattr(getattr(resource.visalib, "sessions", {}).get(resource.session), "interface", None)


def _deassert_rts(resource: Any) -> None:
    from pyvisa import constants

    port = _get_underlying_port(resource)
    if port is None:
        resource.set_visa_attribute(
            constants.ResourceAttribute.asrl_rts_state, constants.LineState.unasserted
        )
    else:
        try:
            port.rts = False
        except OSError as error:  # not every port has an RTS line
            logger.debug("Could not deassert RTS: %s", error)
