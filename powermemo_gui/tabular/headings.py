"""Parsing of a column heading into a label and an optional unit."""

import re
import unicodedata
from dataclasses import dataclass

from powermemo_gui.core.units import Unit, parse_unit

_BRACKETED = re.compile(r"(.*)[(\[]([^()\[\]]*)[)\]]")
_SUFFIXED = re.compile(r"(.*?)(?:\s+in\s+|\s*/\s*|[_\s]+)([^\W\d_]+)")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_QUANTITY_WORDS = {
    "t",
    "time",
    "timestamp",
    "start",
    "end",
    "power",
    "current",
    "voltage",
    "energy",
    "charge",
}


@dataclass(frozen=True)
class ColumnHeading:
    """`text` is as the file has it. `words` are the label's, in lower case and without the unit."""

    text: str
    words: tuple[str, ...]
    unit: Unit | None

    @property
    def factor(self) -> float | None:
        return self.unit.factor if self.unit else None


def parse_heading(text: str) -> ColumnHeading:
    """Read `Power (mW)`, `power [mW]`, `power_mw`, `Power/mW`, `Power in mW` or just `mW`."""
    text = text.strip()
    label = text
    unit = None
    if match := _BRACKETED.fullmatch(unicodedata.normalize("NFKC", text)):
        unit = parse_unit(match[2])
        if unit:
            label = match[1]
    elif match := _SUFFIXED.fullmatch(text):
        # The A of "Channel A" is no ampere, though that of "current A" and "cpu_a" is.
        if len(match[2]) > 1 or "_" in text or "/" in text or _QUANTITY_WORDS & set(_split_words(match[1])):
            unit = parse_unit(match[2])
            label = match[1] if unit else text
    elif unit := parse_unit(text):
        label = ""
    words = _split_words(label)
    if unit and unit.base == "C" and unit.factor == 1 and not {"charge", "q"} & set(words):
        return ColumnHeading(text, _split_words(text), None)  # degrees Celsius
    return ColumnHeading(text, words, unit)


def _split_words(label: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", _CAMEL_CASE_BOUNDARY.sub(" ", label).lower()))
