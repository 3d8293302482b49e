"""How vendors' table formats differ from a plain table. A plain format needs no entry."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from powermemo_gui.core.units import Unit, parse_unit
from powermemo_gui.tabular.dialect import (
    IsHeader,
    TableDialect,
    detect_dialect,
    detect_headerless_dialect,
    split_cells,
)
from powermemo_gui.tabular.headings import ColumnHeading, parse_heading

_CELL = r"""["']?[,;\t]["']?"""
_NUMBER = r"([-+]?[\d.]+(?:[eE][-+]?\d+)?)"


@dataclass(frozen=True)
class VendorLayout:
    """All texts but `columns` and `remark` are patterns, in any letter case.

    `signature` is found in the file's first lines. `header` is one of the header's cells; a file with none
    has its `columns` here. `units` go by heading, or stand in the line that starts with `units_line`,
    `units_shift` cells to the left of their columns. `skip` rows under the header are no data, nor is any
    line that `rows` does not start. `step` and `start` find seconds, for a file with no `times` column; they
    see commas between cells, and decimal points.
    """

    vendor: str
    signature: str
    header: str = ""
    columns: Sequence[str] = ()
    units: Mapping[str, Unit] = field(default_factory=dict)
    units_line: str = ""
    units_shift: int = 0
    skip: int = 0
    rows: str = ""
    step: str | float = ""
    start: str = ""
    times: Sequence[str] = ()
    remark: str = ""


_S, _W, _A, _V, _J, _C = (Unit(base, 1.0) for base in "sWAVJC")
LAYOUTS = (
    VendorLayout(
        "Joulescope",
        _CELL.join(["^#?time", "current", "voltage", "power", "charge", "energy$"]),
        units={"time": _S, "current": _A, "voltage": _V, "power": _W, "charge": _C, "energy": _J},
    ),
    VendorLayout("BattOr", r"^# BattOr", columns=("Time (ms)", "Current (mA)", "Voltage (mV)")),
    VendorLayout(
        "Watts Up",
        r"^#d,-,\d+,",
        columns=("", "", "", "Power", "Voltage", "Current", "Energy", *[""] * 14),
        units={
            "Power": Unit("W", 0.1),
            "Voltage": Unit("V", 0.1),
            "Current": Unit("A", 1e-3),
            "Energy": Unit("J", 360),
        },
        rows=r"#d,-,\d+(,[^,]*){18};",
        step=1.0,
        remark="The log has no times, so one record a second was assumed. For another, give its rate.",
    ),
    VendorLayout(
        "Keithley",
        rf"(^|{_CELL})Reading{_CELL}Unit\b",
        header="Reading",
        units={"(Relative Time|Seconds)": _S},
        times=("Relative Time", "Seconds", "Time"),
    ),
    VendorLayout(
        "Keysight",
        r"^\W?Sample interval:",
        header=r"Reading|Sample",
        units={r"Volt (avg|min|max) \d": _V, r"Curr (avg|min|max) \d": _A},
        step=rf"^\W?Sample interval:[ ,]*{_NUMBER}",
    ),
    VendorLayout(
        "Rigol",
        rf"^X{_CELL}.*Start{_CELL}Increment",
        header="Increment",
        units_line="Sequence",
        skip=1,
        step=rf"^Sequence.*,{_NUMBER},*$",
        start=rf"^Sequence.*,{_NUMBER},[^,\n]+,*$",
    ),
    VendorLayout(
        "Tektronix",
        rf"^\W?Record Length{_CELL}[^,;\t\n]*{_CELL}[^,;\t\n]*{_CELL} *-?\d",
        columns=("", "", "", "Time (s)", "Reading"),
        units_line="Vertical Units",
        units_shift=3,
    ),
    VendorLayout(
        "Tektronix", r"^\W?Vertical Units", header="TIME", units={"TIME": _S}, units_line="Vertical Units"
    ),
    VendorLayout(
        "LabVIEW",
        r"^LabVIEW Measurement",
        header="X_Value",
        units={"X_Value": _S},
        units_line="Y_Unit_Label",
        rows=r"[\t,]*([-+.\d]|NaN|Inf)",
        # Segments that each have a header may lie any time apart.
        step=rf"^Multi_Headings\WNo(?s:.*?)^Delta_X,{_NUMBER}(?:,+\1)*,*$",
        times=("X_Value",),
    ),
)
PLAIN = VendorLayout("", "")


def detect_vendor_layout(lines: Sequence[str]) -> VendorLayout:
    """Return the vendor layout whose signature is in `lines`, or `PLAIN`."""
    return next((layout for layout in LAYOUTS if _search_lines(layout.signature, lines)), PLAIN)


def detect_vendor_dialect(layout: VendorLayout, lines: list[str], is_header: IsHeader) -> TableDialect | None:
    """Return the dialect of a file in `layout` that starts with `lines`, or None if it has no table."""
    if layout.columns:
        first = next(index for index, line in enumerate(lines) if _search_lines(layout.signature, [line]))
        separator = max(",;\t", key=lines[first].count)
        dialect = (
            TableDialect((), separator, first)
            if separator in lines[first]
            else detect_headerless_dialect([""] * first + lines[first:])
        )
        dialect = dialect and replace(dialect, headings=tuple(map(parse_heading, layout.columns)))
    elif layout.header:
        dialect = detect_dialect(
            lines, lambda headings: any(_matches_heading(layout.header, heading) for heading in headings)
        )
    else:
        dialect = (
            detect_dialect(lines, is_header)
            or detect_dialect(lines, lambda headings: len(headings) > 1)
            or detect_headerless_dialect(lines)
        )
    if not dialect:
        return None
    headings = _add_units(layout, dialect, lines)
    row_filter = ((rf"(?i)^(?:((?:{layout.rows}).*)|.*)$", "${1}"),) if layout.rows else ()
    return TableDialect(
        tuple(headings),
        dialect.separator,
        dialect.first_data_line + layout.skip,
        dialect.edits + row_filter,
        dialect.header,
    )


def _add_units(layout: VendorLayout, dialect: TableDialect, lines: list[str]) -> Iterator[ColumnHeading]:
    """Yield the headings, each with its own unit, else the layout's, else the one in the units line."""
    units_lines = (
        line for line in lines if layout.units_line and _search_lines(rf"^\W?{layout.units_line}", [line])
    )
    units_line = next(units_lines, "")
    cells = [""] * layout.units_shift
    if units_line:
        cells += split_cells(units_line, dialect.separator)
    cells += [""] * len(dialect.headings)
    for heading, cell in zip(dialect.headings, cells, strict=False):
        layout_units = (unit for pattern, unit in layout.units.items() if _matches_heading(pattern, heading))
        yield replace(heading, unit=heading.unit or next(layout_units, parse_unit(cell)))


def parse_stated_seconds(pattern: str | float, lines: Sequence[str], separator: str) -> float | None:
    """Return the seconds that `pattern` captures in `lines`, or None. A number is returned unchanged."""
    if not isinstance(pattern, str):
        return pattern
    if separator != ",":
        lines = [line.replace(",", ".").replace(separator, ",") for line in lines]
    try:
        return float(match[1]) if pattern and (match := _search_lines(pattern, lines)) else None
    except ValueError:
        return None


def _search_lines(pattern: str, lines: Sequence[str]) -> re.Match[str] | None:
    return re.search(pattern, "\n".join(line[:2000] for line in lines), re.IGNORECASE | re.MULTILINE)


def _matches_heading(pattern: str, heading: ColumnHeading) -> bool:
    return bool(re.fullmatch(pattern, heading.text, re.IGNORECASE))
