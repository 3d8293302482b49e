"""Path loss in dB over a distance, without walls. Under a metre it is that of one metre."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from powermemo_gui.core.arrays import Floats

_SPEED_OF_LIGHT_M_S = 299_792_458


def _compute_free_space_db(distance_m: Floats | float, frequency_mhz: float) -> Floats:
    return 20 * np.log10(4 * np.pi * distance_m * frequency_mhz * 1e6 / _SPEED_OF_LIGHT_M_S)


def _compute_log_distance_db(distance_m: Floats, frequency_mhz: float, exponent: float) -> Floats:
    return _compute_free_space_db(1.0, frequency_mhz) + 10 * exponent * np.log10(distance_m)


def _compute_breakpoint_excess_db(distance_m: Floats, breakpoint_m: float) -> Floats:
    """Return what an exponent of 3.5 beyond `breakpoint_m` adds to an exponent of 2."""
    return 15 * np.log10(np.maximum(distance_m / breakpoint_m, 1))


def _compute_tgn_db(breakpoint_m: float, distance_m: Floats, frequency_mhz: float, _: float) -> Floats:
    return _compute_free_space_db(distance_m, frequency_mhz) + _compute_breakpoint_excess_db(
        distance_m, breakpoint_m
    )


def _compute_tgax_db(breakpoint_m: float, distance_m: Floats, frequency_mhz: float, _: float) -> Floats:
    return (
        40.05
        + 20 * np.log10(distance_m * frequency_mhz / 2400)
        + _compute_breakpoint_excess_db(distance_m, breakpoint_m)
    )


def _compute_itu_db(per_decade_db: float, distance_m: Floats, frequency_mhz: float, _: float) -> Floats:
    return 20 * np.log10(frequency_mhz) + per_decade_db * np.log10(distance_m) - 28


def _compute_tgax_floors_db(floors: float) -> float:
    return 18.3 * floors ** ((floors + 2) / (floors + 1) - 0.46)


@dataclass(frozen=True)
class PathLossModel:
    """`loss_db` takes distance, frequency and exponent. `wall_db` is for a wall that names no loss."""

    loss_db: Callable[[Floats, float, float], Floats]
    wall_db: float = 5
    floors_db: Callable[[float], float] = _compute_tgax_floors_db


PATH_LOSS_MODELS = {
    "free-space": PathLossModel(
        lambda distance_m, frequency_mhz, _: _compute_free_space_db(distance_m, frequency_mhz)
    ),
    "log-distance": PathLossModel(_compute_log_distance_db),
    **{
        f"tgn-{name}": PathLossModel(partial(_compute_tgn_db, breakpoint_m))
        for name, breakpoint_m in zip("abcdef", (5, 5, 5, 10, 20, 30), strict=True)
    },
    "tgax-residential": PathLossModel(partial(_compute_tgax_db, 5)),
    "tgax-enterprise": PathLossModel(partial(_compute_tgax_db, 10), 7),
    "itu-home": PathLossModel(partial(_compute_itu_db, 28), floors_db=lambda floors: 4 * floors),
    "itu-office": PathLossModel(partial(_compute_itu_db, 30), floors_db=lambda floors: 15 + 4 * (floors - 1)),
    "itu-commercial": PathLossModel(
        partial(_compute_itu_db, 22), floors_db=lambda floors: 6 + 3 * (floors - 1)
    ),
}
