"""A battery's rating, parsed from the text on its label."""

import re
from dataclasses import dataclass

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.units import parse_number, parse_unit

_SEPARATOR = re.compile(r"\bat\b|[@;]|,\s")
_QUANTITY = re.compile(r"(\S*?\d[\d.,]*|\S+)\s*([^\W\d]*)")


@dataclass(frozen=True)
class Battery:
    """A battery's rating. A value that is neither given nor derivable is None."""

    energy_j: float | None = None
    charge_c: float | None = None
    voltage_v: float | None = None


def parse_battery(text: str) -> Battery:
    """Parse a rating such as `3000 mAh 3.7 V`, `11.1 Wh` or `3000 mAh`. Empty text gives no values.

    Raises InputError for an unknown or repeated unit, or a value that is not positive.
    """
    value_by_unit: dict[str, float] = {}
    for number, symbol in _QUANTITY.findall(_SEPARATOR.sub(" ", text)):
        unit = parse_unit(symbol)
        if not unit or unit.base not in ("J", "C", "V") or unit.base in value_by_unit:
            raise _make_syntax_error(text)
        value = parse_number(number, "Battery") or 0
        if not value > 0:
            raise _make_syntax_error(text)
        value_by_unit[unit.base] = value * unit.factor

    energy_j = value_by_unit.get("J")
    charge_c = value_by_unit.get("C")
    voltage_v = value_by_unit.get("V")
    if charge_c and voltage_v and not energy_j:
        energy_j = charge_c * voltage_v
    if energy_j and charge_c and not voltage_v:
        voltage_v = energy_j / charge_c
    return Battery(energy_j, charge_c, voltage_v)


def _make_syntax_error(text: str) -> InputError:
    return InputError(f"The battery '{text[:40]}' is not understood. Write it like 3000 mAh 3.7 V, or 11 Wh.")
