"""The base of attenuator drivers: ganged channels, rounding to a step, and read-back verification."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

from pydantic import Field, field_validator

from powermemo_gui.core.errors import DeviceError, InputError
from powermemo_gui.core.settings import Settings
from powermemo_gui.devices.driver_settings import Found
from powermemo_gui.devices.protocols import AttenuatorLimits, Calibration

# Fine steps may be coarser in a part of the range. The run stores the value that was read back.
_READ_BACK_TOLERANCE_DB = 0.25


class GangedAttenuator(ABC):
    """Channels that all get the same setting, as those of one access point's antennas do."""

    def __init__(self, label: str, address: str, settings: "AttenuatorSettings") -> None:
        self.label = label
        self.address = address
        self.channels = settings.channels
        self.calibration = settings.calibration
        self._last_setting: tuple[float, float] | None = None  # the last requested and applied dB

    @abstractmethod
    def get_limits(self) -> AttenuatorLimits: ...

    @abstractmethod
    def write_channel(self, channel: int, attenuation_db: float) -> None: ...

    @abstractmethod
    def read_channel(self, channel: int) -> float: ...

    @abstractmethod
    def close(self) -> None: ...

    def read_attenuation_db(self) -> float:
        """Return the channels' common setting. Raises `DeviceError` if they differ."""
        self.get_limits()
        settings_db = [self.read_channel(channel) for channel in self.channels]
        if len(set(settings_db)) > 1:
            listed = ", ".join(f"{setting_db:g}" for setting_db in settings_db)
            raise DeviceError(f"The channels of {self.label} stand at {listed} dB. Set them to one value.")
        return settings_db[0]

    def set_attenuation(self, attenuation_db: float) -> float:
        """Apply the nearest step, and return the value read back.

        Raises `InputError` outside the range, and `DeviceError` if the read-back disagrees.
        """
        min_db, max_db, step_db = self.get_limits()
        if not min_db <= attenuation_db <= max_db:  # written this way round so that NaN fails too
            raise InputError(
                f"{self.label} cannot apply {attenuation_db:g} dB. Choose from {min_db:g} to {max_db:g} dB."
            )
        steps = min(round((attenuation_db - min_db) / step_db), int((max_db - min_db) / step_db + 1e-9))
        requested_db = round(min_db + steps * step_db, 6)
        if (
            self._last_setting is None or self._last_setting[0] != requested_db
        ):  # a repeated setting would wear the relays
            self._last_setting = None
            for channel in self.channels:
                self.write_channel(channel, requested_db)
            applied_db = self.read_attenuation_db()
            if abs(applied_db - requested_db) > max(step_db - 1e-9, _READ_BACK_TOLERANCE_DB):
                raise DeviceError(
                    f"{self.label} was set to {requested_db:g} dB but stands at {applied_db:g} dB. "
                    "Check its range and step in the bench."
                )
            self._last_setting = requested_db, applied_db
        return self._last_setting[1]


class AttenuatorSettings(Settings):
    title: ClassVar[str]

    driver: str
    address: str
    channels: tuple[Annotated[int, Field(ge=1, le=255)], ...] = Field(
        default=(1,), min_length=1, title="Channels", description="Counted from 1. All get the same setting"
    )

    unattenuated_dbm: float | None = Field(
        default=None,
        ge=-150,
        le=60,
        title="At 0 dB (dBm)",
        description="The signal at the device. Default: from Calibrate",
    )
    weakest_dbm: float | None = Field(
        default=None,
        le=0,
        title="Weakest (dBm)",
        description="That the rig can give. Default: from Calibrate",
    )

    @property
    def calibration(self) -> Calibration | None:
        return None if self.unattenuated_dbm is None else Calibration(self.unattenuated_dbm, self.weakest_dbm)

    @field_validator("channels", mode="before")
    @classmethod
    def _wrap_single_channel(cls, channels: Any) -> Any:
        return [channels] if isinstance(channels, int) else channels

    @abstractmethod
    def build(self, shared: dict[str, Any]) -> GangedAttenuator:
        """Create the driver. Channels of one instrument share its connection through `shared`."""

    @classmethod
    def find(cls) -> Sequence[Found]:
        return ()
