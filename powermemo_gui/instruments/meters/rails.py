"""A rail's settings: the meter inputs that it uses, and its shunt, clamp, gain and divider."""

import re
from contextlib import suppress
from typing import Annotated, Any, Self

import numpy as np
from numpy.polynomial.polynomial import polyval
from pydantic import Field, ValidationInfo, field_validator, model_validator

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.records import MAX_CPUS, parse_cpus
from powermemo_gui.core.settings import Settings, equal_ignoring_case_and_separators
from powermemo_gui.core.streams import Channel, Formula, Rail, Role, Stream, Tap
from powermemo_gui.core.units import parse_number

NO_PARENT = "none"


class RailSettings(Settings):
    role: Role = Field(
        title="Role", description="What it feeds. CPU and system energy is shared among processes"
    )
    meter: str | None = Field(default=None, title="Meter", description="Needed if there are several")
    current: str | None = Field(
        default=None, title="Current input", description="Across the shunt, or the clamp's"
    )
    shunt_ohms: float | None = Field(default=None, gt=0, title="Shunt (Ω)")
    clamp_v_per_a: float | None = Field(
        default=None, gt=0, title="Current clamp (V/A)", description="0.1 for a Fluke i30s"
    )
    turns: int = Field(default=1, ge=1, title="Turns", description="Of the wire through the clamp")
    gain: float = Field(
        default=1, title="Gain", description="Of an amplifier. A negative one swaps the leads"
    )
    voltage: float | str | None = Field(
        default=None, title="Voltage", description="An input, or a fixed number of volts"
    )
    divider: float = Field(
        default=1, title="Divider", description="10 if the input sees a tenth of the voltage"
    )
    power: str | None = Field(
        default=None, title="Or power input", description="One that gives watts or joules"
    )
    parent: str | None = Field(
        default=None, title="Parent rail", description="A rail that contains this one, or none"
    )
    cpus: tuple[Annotated[int, Field(ge=0, lt=MAX_CPUS)], ...] | None = Field(
        default=None, min_length=1, title="CPUs", description="Those that it feeds, such as 4-7. Default: all"
    )
    zero: float = Field(
        default=0, title="Zero (V or A)", description="The current input's reading with no current"
    )
    noise: float | None = Field(
        default=None, ge=0, title="Noise (V or A)", description="That reading's RMS noise"
    )

    zeroed_on: str | None = Field(
        default=None, title="Zeroed on", description="The input and range that Zero saw"
    )

    @field_validator("voltage", mode="before")
    @classmethod
    def _parse_fixed_voltage(cls, voltage: Any, info: ValidationInfo) -> Any:
        if str(voltage).strip().isdecimal() and (info.data.get("current") or "").isdecimal():
            raise ValueError(
                f"Beside input {info.data['current']} it could be an input or volts. Write the input's whole "
                f"name, such as ai{int(voltage)} or CHAN{int(voltage)}, or {int(voltage)} V"
            )
        with suppress(InputError):  # text that is not a number names an input
            if isinstance(voltage, str):
                return parse_number(re.sub(r"(?<=\d) ?[vV]$", "", voltage.strip()), "voltage")
        return voltage

    @field_validator("cpus", mode="before")
    @classmethod
    def _parse_cpu_list(cls, cpus: Any) -> Any:
        return parse_cpus(str(cpus)) if isinstance(cpus, str | int) else cpus

    @model_validator(mode="after")
    def _validate_wiring(self) -> Self:
        if not self.power and not (self.current and self.voltage is not None):
            raise ValueError("Give it a current input and a voltage, or a power input")
        if not self.current and (
            self.shunt_ohms or self.clamp_v_per_a or self.zero or self.gain * self.turns != 1
        ):
            raise ValueError("A shunt, clamp, gain or zero applies to a current input only. Remove it")
        if self.shunt_ohms and (self.clamp_v_per_a or self.turns > 1):
            raise ValueError("It has either a shunt or a clamp with turns. Remove one")
        if not (self.gain and self.divider) or (isinstance(self.voltage, float) and self.voltage <= 0):
            raise ValueError("Its gain and divider cannot be 0, and a fixed voltage must be above 0")
        if self.divider != 1 and not isinstance(self.voltage, str):
            raise ValueError("A divider needs a voltage input. Give a fixed voltage as it is at the rail")
        if self.current and self.current == self.voltage:
            raise ValueError("Its current and its voltage are on one input. Choose another for one of them")
        return self

    @property
    def inputs(self) -> dict[str, str]:
        """The meter inputs that the rail uses, by the name of the setting."""
        values = {"power": self.power, "current": self.current, "voltage": self.voltage}
        return {key: value for key, value in values.items() if isinstance(value, str)}

    def build_rail(self, name: str, stream: Stream) -> Rail:
        """Build the rail `name` from the channels of `stream`. Raises `InputError` if they do not suit it."""
        current = noise_a = None
        if self.current:
            current = self._build_current_tap(name, _find_channel(name, stream, self.current, "V", "A"))
            noise_a = self.noise and self.noise * abs(current.gain)
        if self.power:
            power = Formula(Tap(_find_channel(name, stream, self.power, "W", "J").name))
        elif current and isinstance(self.voltage, str):
            power = Formula(
                current, times=Tap(_find_channel(name, stream, self.voltage, "V").name, self.divider)
            )
        else:
            assert current and isinstance(self.voltage, float)
            power = Formula(Tap(current.channel, current.gain * self.voltage, current.offset))
        parent = parse_parent_name(self.parent)
        return Rail(
            name,
            self.role,
            stream.name,
            power,
            Formula(current) if current else None,
            parent,
            self.cpus,
            noise_a,
        )

    def _build_current_tap(self, name: str, channel: Channel) -> Tap:
        if self.zeroed_on and not f"{self.zeroed_on},".startswith(f"{describe_channel_setting(channel)},"):
            raise InputError(
                f"Rail '{name}' was zeroed on {self.zeroed_on}, but now uses "
                f"{describe_channel_setting(channel)}. Zero it "
                "again."
            )
        volts_per_amp = self.shunt_ohms or self.clamp_v_per_a
        if (channel.unit == "V") != bool(volts_per_amp):
            raise InputError(
                f"Rail '{name}': {channel.name} gives amperes already. Remove the shunt or clamp."
                if volts_per_amp
                else f"Rail '{name}': {channel.name} gives volts. Set shunt_ohms or clamp_v_per_a."
            )
        return Tap(channel.name, 1 / ((volts_per_amp or 1) * self.turns * self.gain), self.zero)


def compute_full_scale(channel: Channel) -> float | None:
    """Return half the channel's span in its unit, or None if its limits are unknown."""
    return float(np.ptp(polyval(channel.limits, channel.scale)) / 2) if channel.limits else None


def describe_channel_setting(channel: Channel) -> str:
    """Describe the configuration that a zero offset is valid for, such as `ai0 in V, range 0.2`.

    Some meters report their range only with their samples.
    """
    half_span = compute_full_scale(channel)
    return f"{channel.name} in {channel.unit}" + (
        f", range {float(f'{half_span:.2g}'):g}" if half_span else ""
    )


def parse_parent_name(parent: str | None) -> str | None:
    """Return the parent rail's name, or None for "none"."""
    return None if parent is None or equal_ignoring_case_and_separators(parent, NO_PARENT) else parent


def _find_channel(rail: str, stream: Stream, input_name: str, *units: str) -> Channel:
    candidates = [channel for channel in stream.channels if channel.unit in units]
    if match := next(
        (channel for channel in candidates if equal_ignoring_case_and_separators(channel.name, input_name)),
        None,
    ):
        return match
    raise InputError(
        f"Rail '{rail}': the meter '{stream.name}' has no input '{input_name}' that gives "
        f"{' or '.join(units)}. "
        f"Choose from: {', '.join(channel.name for channel in candidates) or 'another meter'}."
    )
