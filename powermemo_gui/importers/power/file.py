"""Any power file as a table: its first rows, and then all of them in batches."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.units import Unit, parse_unit
from powermemo_gui.importers.power.columns import detect_quantity, find_named_column
from powermemo_gui.importers.power.layouts import (
    PLAIN,
    VendorLayout,
    detect_vendor_dialect,
    detect_vendor_layout,
    parse_stated_seconds,
)
from powermemo_gui.tabular.dialect import TableDialect
from powermemo_gui.tabular.headings import ColumnHeading
from powermemo_gui.tabular.reader import ColumnSelection, TableFile, TextTable

logger = logging.getLogger(__name__)


_EXPECTED_COLUMNS = "columns such as 'Time (s)' and 'Power (W)', or 'Current (mA)' and 'Voltage (V)'"


class SampleTiming(NamedTuple):
    """The sample rate and start time that a file states for a column, instead of timestamps."""

    rate_hz: float
    origin_ns: int = 0


@dataclass(frozen=True, eq=False)
class PowerFile:
    """`timings` go by column. `unit_columns` has the column in which every row repeats another's unit.

    `row_counts` go by column too, in a format whose columns can differ in length.
    """

    head: TextTable
    batches: Callable[[ColumnSelection, Progress], Iterator[TextTable]]
    timings: Mapping[int, SampleTiming] = field(default_factory=dict)
    layout: VendorLayout = PLAIN
    unit_columns: Mapping[int, int] = field(default_factory=dict)
    row_counts: Mapping[int, int] = field(default_factory=dict)

    def with_units(self, units: Mapping[int, Unit | None]) -> "PowerFile":
        """Return a copy whose headings have `units`, by column index."""
        headings = (
            replace(heading, unit=units.get(index) or heading.unit)
            for index, heading in enumerate(self.head.headings)
        )
        return replace(self, head=replace(self.head, headings=tuple(headings)))

    def with_named_units(self, units: Mapping[str, str]) -> "PowerFile":
        """Return a copy with `units`, by column name. Raises InputError for an unknown column or unit."""
        units_by_index = {}
        for name, symbol in units.items():
            unit = parse_unit(symbol)
            if unit is None:
                raise InputError(
                    f"'{symbol}' is not a unit that PowerMemo knows. Use one such as s, ms, mW, uA, V, J "
                    "or mAh."
                )
            index = find_named_column(self.head, name)
            if index is None:
                raise InputError(
                    f"{self.head.name} has no column '{name}'. Its columns are {self.head.format_headings()}."
                )
            units_by_index[index] = unit
        return self.with_units(units_by_index)


def open_text(path: Path, named_columns: set[str], sheet: str | None) -> PowerFile:
    """Open a text table or a workbook. A row with one of the lowercase `named_columns` is a header."""
    first_lines: list[str] = []

    def is_header(headings: Sequence[ColumnHeading]) -> bool:
        return any(detect_quantity(heading) or heading.text.lower() in named_columns for heading in headings)

    def detect_file_dialect(lines: list[str]) -> TableDialect | None:
        first_lines[:] = lines
        return detect_vendor_dialect(detect_vendor_layout(lines), lines, is_header)

    text = TableFile(path, detect_file_dialect, _EXPECTED_COLUMNS, sheet)
    layout = detect_vendor_layout(first_lines)
    head = text.head
    logger.debug("%s has the %s layout", path.name, layout.vendor or "plain")
    step_s, start_s = (
        parse_stated_seconds(pattern, first_lines, head.separator) or 0
        for pattern in (layout.step, layout.start)
    )
    paces = {
        index: SampleTiming(1 / step_s, round(start_s * 1e9))
        for index in range(len(head.headings))
        if 1e-15 < step_s < 1e9 and abs(start_s) < 1e9
    }
    unit_columns = {
        index - 1: index
        for index, heading in enumerate(head.headings)
        if index and len(head.cells) and heading.words in (("unit",), ("units",))
    }
    units = {
        index: parse_unit((head.get_column(unit_index)[0] or "").partition(" ")[0])
        for index, unit_index in unit_columns.items()
    }
    return PowerFile(head, text.read_batches, paces, layout, unit_columns).with_units(units)
