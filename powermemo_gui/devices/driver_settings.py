"""A meter driver, as a bench file sees it: a group of settings that builds a `Meter`."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

from pydantic import Field

from powermemo_gui.core.settings import Settings
from powermemo_gui.devices.meter import Meter


class Found(NamedTuple):
    """A connected device, and the setting and value that select it."""

    label: str
    setting: str
    value: str


class MeterSettings(Settings):
    """The settings of one meter driver.

    The window builds a form from each field's `title`, `description` and default, and offers
    `usual_inputs` for the bench's rails.
    """

    title: ClassVar[str]
    usual_inputs: ClassVar[tuple[str, ...]] = ()

    driver: str

    @abstractmethod
    def build(self, name: str, inputs: Sequence[str]) -> Meter:
        """Return the meter without accessing the device.

        Its stream is called `name`. `inputs` are those that the bench's rails use.
        """

    def normalize_input_name(self, typed: str) -> str:
        """Return the canonical channel name for an input as the user typed it."""
        return typed

    def copy_without_trigger(self) -> Self:
        """Return a copy with no trigger, for a check or a preview."""
        return self

    @classmethod
    def find(cls) -> Sequence[Found]:
        """Return the devices on this computer's local buses. Never search the network."""
        return ()


class RailedMeterSettings(MeterSettings):
    """The settings of a meter that defines its own rails."""

    parent: str | None = Field(default=None, title="Parent rail", description="Another meter's rail, or none")
