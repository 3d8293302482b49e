"""Dates and times of day, in the spellings that loggers and spreadsheets use."""

import numpy as np
import polars as pl

from powermemo_gui.core.arrays import Ints

DATE_PATTERN = r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)"
# Minutes and seconds alone could be hours and minutes, so a time with no date needs all three.
TIME_OF_DAY_PATTERN = r"\d\d?:\d\d:\d\d"
DATE_TIME_PATTERN = rf"^({DATE_PATTERN},?[ T]+\d\d?:\d\d|{TIME_OF_DAY_PATTERN})"
_DAY_NS = 86_400 * 10**9


def parse_datetime_candidates(text: pl.Series) -> list[pl.Series]:
    """Return `text` as epoch nanoseconds, once for each day and month order that its first cell allows.

    A cell that does not parse is null.
    """
    if not text.head(1).str.contains(f"^{DATE_PATTERN}").any():
        return [_unwrap_midnight(parse_datetime_candidates("1970-01-01 " + text)[0])]
    parts = text.str.extract_groups(rf"^{DATE_PATTERN},?[ T]+(.*)$").struct.unnest()
    day = parts["1"].str.replace_all(r"[/.]", "-")
    clock = parts["2"].str.to_uppercase()
    clock = clock.str.replace(",", ".").str.replace(r" ?(Z|UTC)$", "+00:00").str.replace(r" ([AP]M)", "$1")
    clock = clock.str.replace(r"^(\d\d?:\d\d)($|[-+AP])", "$1:00$2")

    def first_cell_matches(column: pl.Series, pattern: str) -> bool:
        return bool(column.head(1).str.contains(pattern).any())

    time_format = "%I:%M:%S%.f%p" if first_cell_matches(clock, "[AP]M") else "%H:%M:%S%.f"
    zone_format = "%#z" if first_cell_matches(clock, r"[-+]\d\d:?\d\d$") else ""
    year_format = "%Y" if first_cell_matches(day, r"\d{4}") else "%y"
    date_formats = (
        ["%Y-%m-%d"]
        if first_cell_matches(day, r"^\d{4}")
        else [f"%d-%m-{year_format}", f"%m-%d-{year_format}"]
    )
    return [
        (day + "T" + clock)
        .str.to_datetime(f"{date_format}T{time_format}{zone_format}", time_unit="ns", strict=False)
        .to_physical()
        for date_format in date_formats
    ]


def _unwrap_midnight(time_ns: pl.Series) -> pl.Series:
    """Add a day at each point where times of day wrap around midnight."""
    if time_ns.null_count():
        return time_ns
    values_ns: Ints = time_ns.to_numpy()
    return pl.Series(
        values_ns + _DAY_NS * np.cumsum(np.diff(values_ns, prepend=values_ns[0]) < -_DAY_NS // 2)
    )
