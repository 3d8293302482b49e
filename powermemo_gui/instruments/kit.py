"""What a meter driver in another package imports. docs/drivers.md has an example."""

from powermemo_gui.core.errors import DeviceError
from powermemo_gui.core.streams import Block, Channel, Formula, Rail, Stream, Tap
from powermemo_gui.devices.driver_settings import Found, MeterSettings, RailedMeterSettings
from powermemo_gui.instruments.meters.threaded import ThreadedMeter

__all__ = [
    "Block",
    "Channel",
    "DeviceError",
    "Formula",
    "Found",
    "MeterSettings",
    "Rail",
    "RailedMeterSettings",
    "Stream",
    "Tap",
    "ThreadedMeter",
]
