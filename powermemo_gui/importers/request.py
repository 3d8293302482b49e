"""The files to import, and the options that resolve what they leave ambiguous."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias, TypeVar

from powermemo_gui.analysis.alignment.choices import AUTO, SAME_CLOCK, parse_offset
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.streams import ROLES, Role

T = TypeVar("T")
# One value for all rails, a list in the order of `column`, or a mapping from rail name to value.
PerRail: TypeAlias = T | list[T | None] | tuple[T | None, ...] | Mapping[str, T] | None
OTHER_RAILS = "*"  # the key, in such a mapping, of the rails that it does not name
NO_PARENT = "none"
ALL_CPUS = "all"
MAX_RAILS = 64


def list_values(option: PerRail[T]) -> list[T]:
    """Return the values of a per-rail option, without None."""
    if isinstance(option, Mapping):
        return [value for value in option.values() if value is not None]
    if isinstance(option, list | tuple):
        return [value for value in option if value is not None]
    return [] if option is None else [option]


def parse_role(text: str) -> Role:
    """Return the role that `text` names, in any letter case. Raises InputError if it names none."""
    for role in ROLES:
        if role == text.lower().replace("-", ""):
            return role
    raise InputError(f"A rail's role cannot be '{text}'. Choose from: {', '.join(ROLES)}.")


@dataclass(frozen=True)
class ImportRequest:
    """`align` is `auto`, `same-clock`, or the seconds to add to activity times to get the power file's.

    `counters` is a log of perf stat, which began at `counters_start` seconds of activity time.
    `column` selects one rail or several, to which the `PerRail` options apply.
    """

    power: Path | None = None
    activity: Path | None = None
    blocks: Path | None = None
    align: str | float | None = None
    column: str | Sequence[str] | None = None
    time_column: str | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    voltage_v: PerRail[float] = None
    shunt_ohms: PerRail[float] = None
    rate_hz: float | None = None
    max_gap_s: float | None = None
    role: PerRail[str] = None
    cpus: PerRail[str] = None
    sheet: str | None = None
    counters: Path | None = None
    counters_start: str | float | None = None
    parent: PerRail[str] = None

    def __post_init__(self) -> None:
        if not (self.power or self.activity or self.counters):
            raise InputError(
                "There is nothing to import. Give a power file (--power), an activity log (--activity), or "
                "both, or a counter log (--counters)."
            )
        if self.counters and self.alignment == AUTO and not (self.activity or self.blocks):
            raise InputError(
                f"Counters cannot be aligned from the data. Use --align {SAME_CLOCK} or --align SECONDS."
            )
        if len(self.column_names) > MAX_RAILS:
            raise InputError(f"{len(self.column_names)} rails are selected. Select at most {MAX_RAILS}.")
        positive: dict[str, PerRail[float]] = {
            "voltage": self.voltage_v,
            "shunt": self.shunt_ohms,
            "rate": self.rate_hz,
            "longest gap": self.max_gap_s,
        }
        for name, option in positive.items():
            for value in list_values(option):
                if not 0 < value < math.inf:
                    raise InputError(f"The {name} cannot be {value:g}. Give a number above zero.")

    @property
    def name(self) -> str:
        return next(path.stem for path in (self.power, self.activity, self.counters) if path)

    @property
    def column_names(self) -> list[str]:
        return [self.column] if isinstance(self.column, str) else list(self.column or ())

    @property
    def alignment(self) -> str:
        """The normalized `align`. Without an activity log, the default is the power file's clock."""
        if self.align is None:
            return AUTO if self.activity else SAME_CLOCK
        return str(self.align).strip().lower()

    @property
    def counters_start_ns(self) -> int | None:
        try:
            return None if self.counters_start is None else parse_offset(self.counters_start)
        except InputError:
            raise InputError(
                f"--counters-start cannot be '{str(self.counters_start)[:40]}'. Give a time in seconds."
            ) from None

    @property
    def offset_ns(self) -> int | None:
        """The offset to add to activity times, or None if it is to be found automatically."""
        return None if self.alignment == AUTO else parse_offset(self.alignment)
