"""An Agilent E3648A-class SCPI supply. It is never reset, since that would switch the target off."""

import logging
from typing import Literal, Self

from pydantic import Field, model_validator

from powermemo_gui.core.errors import DeviceError, InputError
from powermemo_gui.core.settings import Settings
from powermemo_gui.devices.protocols import SupplyConfig, SupplyState
from powermemo_gui.instruments.link import ADDRESS_HELP, VisaConnectionSettings, VisaLink, build_resource_name

logger = logging.getLogger(__name__)


# Each range's highest voltage and current, on the E3648A.
_RANGES = {"P8V": (8.24, 5.15), "P20V": (20.6, 2.575)}
_LIMITED_BIT = 1
_UNKNOWN_COMMAND = "-113"
_READ_BACK_TOLERANCE = 0.011


class SupplySettings(Settings):
    address: str = Field(title="Address", description=ADDRESS_HELP)
    max_voltage_v: float = Field(gt=0, title="Never over (V)", description="What the target can stand")
    max_current_a: float = Field(
        gt=0, title="Never over (A)", description="The highest current limit allowed"
    )
    voltage_v: float | None = Field(
        default=None, ge=0, title="Voltage (V)", description="Set at START. Default: as it is"
    )
    current_limit_a: float | None = Field(
        default=None, gt=0, title="Current limit (A)", description="Set at START. Default: as it is"
    )
    output: Literal[1, 2] = Field(default=1, title="Output", description="One switch serves both")
    off_s: float = Field(default=3, ge=0.1, le=600, title="Off time (s)", description="Of a power cycle")
    boot_s: float = Field(
        default=120,
        ge=1,
        le=3600,
        title="Boot limit (s)",
        description="How long the target may take to answer",
    )
    baud: int = Field(default=9600, gt=0, title="Baud rate", description="On a serial port")

    @model_validator(mode="after")
    def _validate_levels(self) -> Self:
        if (self.voltage_v or 0) > self.max_voltage_v or (self.current_limit_a or 0) > self.max_current_a:
            raise ValueError("voltage_v and current_limit_a may not exceed max_voltage_v and max_current_a")
        return self

    def build_supply_config(self) -> SupplyConfig:
        """Return the driver with the levels and timings that a run applies."""
        return SupplyConfig(ScpiSupply(self), self.voltage_v, self.current_limit_a, self.off_s, self.boot_s)


class ScpiSupply:
    label = "Supply"

    def __init__(self, settings: SupplySettings) -> None:
        self._settings = settings
        self.address = build_resource_name(settings.address, 5025)
        remote = ["SYST:REM"] if self.address.startswith("ASRL") else []
        connection = VisaConnectionSettings(baud=settings.baud, two_stop_bits=True, dtr_dsr=True)
        self._link = VisaLink("The supply", self.address, connection, remote)
        self._model = ""
        self._has_one_output = False

    def read_state(self) -> SupplyState:
        link = self._select_output()
        on, *levels = map(link.query_number, ("OUTP?", "VOLT?", "CURR?", "MEAS:VOLT?", "MEAS:CURR?"))
        register_suffix = "" if self._has_one_output else f":INST:ISUM{self._settings.output}"
        condition = int(link.query_number(f"STAT:QUES{register_suffix}:COND?"))
        set_v, limit_a, measured_v, measured_a = levels
        return SupplyState(
            bool(on), set_v, limit_a, measured_v, measured_a, bool(on and condition & _LIMITED_BIT)
        )

    def set_levels(self, voltage_v: float | None, current_limit_a: float | None) -> None:
        """Set and verify the levels that are not None. Raises `InputError` above the bench's maximum."""
        self._check_levels(voltage_v, current_limit_a, "cannot be set to")
        link = self._select_output()
        requested = {"CURR": current_limit_a, "VOLT": voltage_v}
        present = {name: link.query_number(f"{name}?") for name in requested}
        levels = {name: present[name] if level is None else level for name, level in requested.items()}
        if levels == present:
            return
        if self._model == "E3648A":
            self._choose_range(levels["VOLT"], levels["CURR"])
        for name, level in levels.items():
            link.write(f"{name} {level:g}")
            link.check_errors()
            read_back = link.query_number(f"{name}?")
            if abs(read_back - level) > _READ_BACK_TOLERANCE:
                raise DeviceError(
                    f"The supply was set to {level:g} but stands at {read_back:g}. Check its range."
                )

    def switch_output(self, on: bool) -> None:
        link = self._select_output()
        if on:  # the levels may have been changed on the front panel
            self._check_levels(
                link.query_number("VOLT?"), link.query_number("CURR?"), "is not switched on at"
            )
        link.write(f"OUTP {'ON' if on else 'OFF'}")
        if bool(link.query_number("OUTP?")) != on:
            raise DeviceError(f"The supply did not switch {'on' if on else 'off'}. Check its front panel.")

    def close(self) -> None:
        if self._link.is_open and self._link.is_serial:
            try:
                self._link.write("SYST:LOC")
            except DeviceError as error:
                logger.warning("Could not return the supply to local control: %s", error)
        self._link.close()

    def _select_output(self) -> VisaLink:
        link = self._link
        if not link.is_open:
            self._model = self.label = link.query_model()
            link.drain_errors()  # discard errors left by other programs
        link.write(f"INST:NSEL {self._settings.output}")
        if self._settings.output == 1:
            self._has_one_output = any(entry.startswith(_UNKNOWN_COMMAND) for entry in link.drain_errors())
        else:
            link.check_errors()
        return link

    def _check_levels(self, voltage_v: float | None, current_a: float | None, refusal: str) -> None:
        limits = (
            (voltage_v, self._settings.max_voltage_v, "V"),
            (current_a, self._settings.max_current_a, "A"),
        )
        for level, maximum, unit in limits:
            if level is not None and not 0 <= level <= maximum:
                raise InputError(
                    f"The supply {refusal} {level:g} {unit}: this bench allows 0 to {maximum:g} {unit}. "
                    "Set it lower."
                )

    def _choose_range(self, voltage_v: float, current_a: float) -> None:
        suitable_ranges = [
            name for name, (max_v, max_a) in _RANGES.items() if voltage_v <= max_v and current_a <= max_a
        ]
        if not suitable_ranges:
            raise InputError(
                f"An E3648A cannot give {voltage_v:g} V with {current_a:g} A. Lower one of them."
            )
        if self._link.query("VOLT:RANG?") not in suitable_ranges:
            self._link.write(f"VOLT:RANG {suitable_ranges[0]}")
