"""Parsing of units and numbers, and formatting of quantities for display."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass

from powermemo_gui.core.errors import InputError

# "M" is left out: no rail is in megawatts, so "MW" and "MA" are upper-cased headers that mean milli.
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e-3, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "n": 1e-9, "p": 1e-12}
_PREFIX_WORDS = {"": 1.0, "kilo": 1e3, "milli": 1e-3, "micro": 1e-6, "nano": 1e-9}
_SYMBOLS = {"s": ("s", 1), "sec": ("s", 1), "secs": ("s", 1), "w": ("W", 1), "a": ("A", 1), "v": ("V", 1)}
_SYMBOLS |= {"j": ("J", 1), "ws": ("J", 1), "wh": ("J", 3600), "c": ("C", 1), "ah": ("C", 3600)}
_WORDS = {"second": "s", "watt": "W", "amp": "A", "ampere": "A", "volt": "V", "joule": "J", "coulomb": "C"}
_SHOWN_PREFIXES = {-12: "p", -9: "n", -6: "µ", -3: "m", 0: "", 3: "k", 6: "M", 9: "G", 12: "T"}


@dataclass(frozen=True)
class Unit:
    """A value in this unit, times `factor`, is in the SI unit `base`."""

    base: str
    factor: float


_UNITS = {
    prefix + symbol: Unit(base, scale * factor)
    for prefix, scale in _PREFIXES.items()
    for symbol, (base, factor) in _SYMBOLS.items()
} | {
    prefix + word + plural: Unit(base, scale)
    for prefix, scale in _PREFIX_WORDS.items()
    for word, base in _WORDS.items()
    for plural in ("", "s")
}
_UNITS |= dict.fromkeys(("min", "minutes"), Unit("s", 60)) | dict.fromkeys(("h", "hours"), Unit("s", 3600))
_UNITS["days"] = Unit("s", 86_400)


def parse_unit(text: str) -> Unit | None:
    """Return the unit of time, power, current, voltage, energy or charge that `text` spells, or None.

    Letter case is ignored.
    """
    return _UNITS.get(text.strip().lower())


def parse_number(text: str, label: str) -> float | None:
    """Parse a number with a point or a comma as its decimal mark. Empty text gives None.

    Raises InputError, prefixed with `label`, if it is ambiguous or not a finite number.
    """
    text = text.strip()
    if not text:
        return None
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
        raise InputError(f"{label}: '{text}' could be a fraction or thousands. Use a point, or no mark.")
    with suppress(ValueError):
        value = float(text.replace(",", "."))
        if math.isfinite(value):
            return value
    raise InputError(f"{label}: '{text[:40]}' is not a number. Write it like 2.5, with no unit.")


def format_si(value: float, unit: str, digits: int = 4) -> str:
    """Format `0.01234, "W"` as `12.34 mW`. Seconds take no prefix above one."""
    if value == 0 or not math.isfinite(value):
        return f"{value + 0.0:g} {unit}"
    magnitude = int(f"{value:.{digits - 1}e}".partition("e")[2])  # after rounding, so 999.96 becomes 1 k
    exponent = min(max(magnitude // 3 * 3, -12), 0 if unit == "s" else 12)
    decimals = min(max(digits - 1 - (magnitude - exponent), 0), digits)
    return f"{value / 10.0**exponent:.{decimals}f} {_SHOWN_PREFIXES[exponent]}{unit}"


def format_tick(value: float, step: float, unit: str) -> str:
    """Format an axis label with its own SI prefix, and no more digits than the tick `step` needs."""
    if step and unit in ("s", "dB", "dBm", "%", ""):
        return f"{round(value, 12) + 0.0:.{max(-math.floor(math.log10(step) + 1e-9), 0)}f} {unit}".strip()
    if unit == "mAh":
        value /= 1000
        unit = "Ah"
    elif not abs(value) > step / 1e3:
        value = 0
    number, _, prefixed = format_si(value, unit, 7).partition(" ")
    return f"{float(number):.7g} {prefixed}"


def format_elapsed_time(seconds: float) -> str:
    """Format `75.26` seconds as `1:15.2`, with hours if there are any."""
    minutes, tenths = divmod(int(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{tenths / 10:04.1f}"
