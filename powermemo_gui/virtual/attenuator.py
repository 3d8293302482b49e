"""A simulated attenuator between the virtual board and one of its access points."""

from dataclasses import dataclass

from powermemo_gui.core.clocks import HostClock
from powermemo_gui.core.errors import InputError
from powermemo_gui.devices.protocols import AttenuatorLimits, Calibration
from powermemo_gui.virtual.board import SimulatedBoard
from powermemo_gui.virtual.radio import UNATTENUATED_DBM

_LIMITS = AttenuatorLimits(0.0, 90.0, 0.25)
CALIBRATION = Calibration(UNATTENUATED_DBM, UNATTENUATED_DBM - _LIMITS.max_db)


@dataclass
class VirtualAttenuator:
    board: SimulatedBoard
    clock: HostClock
    ap: str
    label: str = "Virtual attenuator"
    address: str | None = None
    calibration: Calibration = CALIBRATION

    def get_limits(self) -> AttenuatorLimits:
        return _LIMITS

    def read_attenuation_db(self) -> float:
        return self.board.radio.attenuation_db.setdefault(self.ap, 0.0)

    def set_attenuation(self, attenuation_db: float) -> float:
        if not 0 <= attenuation_db <= _LIMITS.max_db:
            raise InputError(
                f"The attenuator cannot apply {attenuation_db:g} dB. Choose from 0 to {_LIMITS.max_db:g} dB."
            )
        self.board.advance(self.clock.now_ns())
        self.board.radio.attenuation_db[self.ap] = round(attenuation_db / _LIMITS.step_db) * _LIMITS.step_db
        return self.read_attenuation_db()

    def close(self) -> None:
        """There is no connection to close."""
