"""A Mini-Circuits RCDAT or RC4DAT attenuator, over Ethernet or USB HID."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import Field, SecretStr

from powermemo_gui.core.errors import DeviceError, InputError
from powermemo_gui.devices.driver_settings import Found
from powermemo_gui.devices.protocols import AttenuatorLimits
from powermemo_gui.instruments.attenuators.base import AttenuatorSettings, GangedAttenuator
from powermemo_gui.instruments.link import VisaConnectionSettings, VisaLink, build_resource_name
from powermemo_gui.instruments.transcript import Transcript

_VENDOR = 0x20CE
_PRODUCT = 0x23
_READ = 18
_SET = 19
_MODEL = 40
_SERIAL = 41
_REPORT_BYTES = 64
_TIMEOUT_MS = 2000


class MiniCircuitsSettings(AttenuatorSettings):
    title = "Mini-Circuits attenuator"

    address: str = Field(title="Address", description="HOST[:PORT], usb or usb:SERIAL")
    step_db: float = Field(default=0.25, ge=0.001, title="Step (dB)")
    password: SecretStr | None = Field(default=None, title="Password", exclude=True)

    def build(self, shared: dict[str, Any]) -> GangedAttenuator:
        if usb := re.fullmatch(r"usb(?::(\w+))?", self.address.strip(), re.IGNORECASE):
            interface: _UsbInterface | _EthernetInterface = _UsbInterface(usb[1])
        else:
            login = [f"PWD={self.password.get_secret_value()};"] if self.password else []
            interface = _EthernetInterface(
                VisaLink(
                    "The attenuator",
                    build_resource_name(self.address, 23),
                    VisaConnectionSettings(23, "\r\n"),
                    login,
                    password=self.password.get_secret_value() if self.password else "",
                )
            )
        return MiniCircuits(shared.setdefault(interface.address, interface), self)

    @classmethod
    def find(cls) -> Sequence[Found]:
        return [
            Found(f"{model} {serial} on USB", "address", f"usb:{serial}")
            for _, model, serial in _list_usb_devices()
        ]


class _EthernetInterface:
    def __init__(self, link: VisaLink) -> None:
        self._link = link
        self.address = link.name
        self.close = link.close

    def query_model(self) -> str:
        self._link.write(":MN?")
        return self._link.read_matching_line(r"MN=(\S+)")[1]

    def write_channel(self, channel: int | None, attenuation_db: float) -> None:
        self._link.write(
            f":CHAN:{channel}:SETATT:{attenuation_db:g}" if channel else f":SETATT={attenuation_db:g}"
        )
        self._link.read_matching_line(
            r"^[012]$"
        )  # the status is ignored, since the read-back verifies the setting

    def read_channel(self, channel: int | None) -> float:
        self._link.write(f":CHAN:{channel}:ATT?" if channel else ":ATT?")
        return float(self._link.read_matching_line(r"^\d+(\.\d*)?$")[0])


class _UsbInterface:
    def __init__(self, serial: str | None, path: bytes | None = None) -> None:
        self._serial = serial
        self._path = path
        self.address = f"the Mini-Circuits attenuator on USB {serial or ''}".strip()
        self._device: Any = None
        self._transcript = Transcript(self.address)

    def query_model(self) -> str:
        return self.query_text(_MODEL)

    def query_text(self, code: int) -> str:
        return bytes(self._exchange_report(code)[1:]).partition(b"\0")[0].decode("ascii", "replace")

    def write_channel(self, channel: int | None, attenuation_db: float) -> None:
        self._exchange_report(_SET, *divmod(round(4 * attenuation_db), 4), channel or 1)

    def read_channel(self, channel: int | None) -> float:
        integer_db, quarters = self._exchange_report(_READ)[2 * (channel or 1) - 1 :][:2]
        return integer_db + quarters / 4

    def close(self) -> None:
        device = self._device
        self._device = None
        if device:
            device.close()

    def _exchange_report(self, *request: int) -> list[int]:
        import hid

        try:
            if not self._device:
                device = hid.device()
                device.open_path(self._path or self._select_device_path())
                self._device = device
            padding = [0] * (_REPORT_BYTES - len(request))
            with self._transcript.log_exchange("HID report", bytes(request).hex(" ")) as exchange:
                self._device.write([0, *request, *padding])  # 0: no report number
                reply = self._device.read(_REPORT_BYTES, _TIMEOUT_MS)
                exchange.reply = bytes(reply).rstrip(b"\0").hex(" ")
        except (OSError, ValueError) as error:
            reply = []
            problem = f"cannot be used ({error})"
        else:
            problem = "does not answer"
        if reply[:1] != [request[0]]:
            self.close()
            raise DeviceError(
                f"The Mini-Circuits attenuator on USB {problem}. Check its cable; on Linux, add a udev rule "
                "that lets you open vendor 20ce."
            )
        return reply

    def _select_device_path(self) -> bytes:
        present = _list_usb_devices()
        paths = [path for path, _, serial in present if self._serial in (None, serial)]
        if len(paths) == 1:
            return paths[0]
        if not present:
            raise DeviceError("No Mini-Circuits attenuator is on USB. Plug it in.")
        addresses = ", ".join(f"usb:{serial}" for _, _, serial in present)
        raise DeviceError(f"Set the attenuator's address to one of: {addresses}.")


def _list_usb_devices() -> list[tuple[bytes, str, str]]:
    """Return the path, model and serial number of each attenuator on USB."""
    import hid

    devices = []
    for descriptor in hid.enumerate(_VENDOR, _PRODUCT):
        interface = _UsbInterface(None, descriptor["path"])
        devices.append((descriptor["path"], interface.query_model(), interface.query_text(_SERIAL)))
        interface.close()
    return devices


class MiniCircuits(GangedAttenuator):
    def __init__(self, interface: _UsbInterface | _EthernetInterface, settings: MiniCircuitsSettings) -> None:
        super().__init__("Mini-Circuits attenuator", interface.address, settings)
        self._interface = interface
        self._step_db = settings.step_db
        self._max_db = self._channel_count = 0

    def get_limits(self) -> AttenuatorLimits:
        """Derive the limits from the model name: an RC4DAT-6G-95 has four channels of 95 dB."""
        if not self._max_db:
            name = self._interface.query_model()
            model = re.fullmatch(r"[A-Z]+?(\d*)DAT-.*-(\d+)\w*", name)
            if not model:
                raise DeviceError(f"'{name[:40]}' is not a Mini-Circuits attenuator that this driver knows.")
            self.label = name
            self._channel_count = int(model[1] or 1)
            if max(self.channels) > self._channel_count:
                raise InputError(f"{name} has no channel {max(self.channels)}. It has {self._channel_count}.")
            self._max_db = int(model[2])
        return AttenuatorLimits(0, self._max_db, self._step_db)

    def write_channel(self, channel: int, attenuation_db: float) -> None:
        self._interface.write_channel(channel if self._channel_count > 1 else None, attenuation_db)

    def read_channel(self, channel: int) -> float:
        return self._interface.read_channel(channel if self._channel_count > 1 else None)

    def close(self) -> None:
        self._interface.close()
