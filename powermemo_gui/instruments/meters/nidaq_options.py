"""The keys of an NI card in a bench file, and their validation."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator

from powermemo_gui.core.settings import Settings
from powermemo_gui.core.streams import Pin
from powermemo_gui.devices.driver_settings import MeterSettings

Terminal = Literal["differential", "pseudo-differential", "rse", "nrse"]


def normalize_input_name(text: str) -> str:
    """`Dev1/AI0` and `0` are both `ai0`."""
    match = re.fullmatch(r"(?:.*/)?(?:ai)? ?(\d+)", text.strip(), re.IGNORECASE)
    return f"ai{int(match[1])}" if match else text


class NiInput(Settings):
    range_v: float | None = Field(default=None, gt=0, title="Range (±V)")
    terminal: Terminal | None = Field(default=None, title="Terminals")
    coupling: Literal["dc", "ac"] = Field(default="dc", title="Coupling")
    pin: Pin | None = Field(default=None, title="Spare pin", description="For an input that no rail uses")


class NiOptions(MeterSettings):
    title = "NI-DAQmx card"
    usual_inputs = tuple(f"ai{index}" for index in range(8))

    device: str = Field(default="Dev1", pattern=r"^[\w-]+$", title="Device", description="Its name in NI MAX")
    rate_hz: float = Field(default=100_000, gt=0, le=1e8, title="Rate (S/s)", description="For each input")
    range_v: float = Field(
        default=10, gt=0, title="Range (±V)", description="Of inputs with none of their own"
    )
    terminal: Terminal | None = Field(default=None, title="Terminals", description="Default: the card's own")
    trigger: str | None = Field(
        default=None, title="Start trigger", description="A digital pin such as PFI0, or an analog input"
    )
    trigger_edge: Literal["rising", "falling"] = Field(default="rising", title="Trigger edge")
    trigger_level_v: float = Field(default=1.5, title="Trigger level (V)", description="Of an analog trigger")
    script_waits: bool = Field(
        default=False,
        title="Script waits",
        description="Hold the run script until the trigger. Otherwise the script may give it",
    )
    latency_s: float | None = Field(
        default=None,
        gt=0,
        le=1,
        title="Latency (s)",
        description="How late the promptest samples may arrive. Default: 0.0005 on PCI and PXI, else 0.004",
    )
    inputs: dict[Annotated[str, AfterValidator(normalize_input_name)], NiInput] = Field(
        default={},
        max_length=64,
        title="Inputs",
        description="Those that differ from the above, and spare ones",
    )

    @field_validator("trigger")
    @classmethod
    def _normalize_trigger(cls, trigger: str | None) -> str | None:
        return normalize_input_name(trigger) if trigger and "ai" in trigger.lower() else trigger

    def normalize_input_name(self, typed: str) -> str:
        return normalize_input_name(typed)

    def copy_without_trigger(self) -> Self:
        return self.model_copy(update={"trigger": None})
