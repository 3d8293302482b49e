"""Creates the NI driver from its options. It is imported on first use, because nidaqmx loads slowly."""

from collections.abc import Sequence

from powermemo_gui.devices.driver_settings import Found
from powermemo_gui.devices.meter import Meter
from powermemo_gui.instruments.meters.nidaq_options import NiOptions


class NiSettings(NiOptions):
    def build(self, name: str, inputs: Sequence[str]) -> Meter:
        from powermemo_gui.instruments.meters.nidaq import NiMeter

        return NiMeter(name, self, inputs)

    @classmethod
    def find(cls) -> Sequence[Found]:
        from powermemo_gui.instruments.meters.nidaq import find_cards

        return find_cards()
