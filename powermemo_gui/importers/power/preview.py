"""What an import would make of a power file's first rows."""

from dataclasses import dataclass, replace

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.units import parse_unit
from powermemo_gui.importers.power.columns import (
    CHARGE,
    CURRENT,
    ENERGY,
    POWER,
    TIME,
    VOLTAGE,
    detect_quantity,
    list_rail_keys,
)
from powermemo_gui.importers.power.head import RailHead, read_head
from powermemo_gui.importers.power.opening import open_power_file
from powermemo_gui.importers.power.rail_selection import SelectedRail, select_rails
from powermemo_gui.importers.power.rail_topology import AmbiguousRailsError, check_topology
from powermemo_gui.importers.request import ImportRequest
from powermemo_gui.tabular.reader import TextTable
from powermemo_gui.tabular.values import has_dates, has_dates_without_time

_MAX_COLUMNS = 100
_UNIT_CHOICES = {
    unit: [prefix + unit for prefix in ("", "m", "µ", "n")]
    for unit in (TIME, POWER, CURRENT, VOLTAGE, ENERGY, CHARGE)
}
_UNIT_CHOICES[TIME] += ["min", "h", "days"]
_UNIT_CHOICES[ENERGY] += ["Wh", "mWh", "µWh"]
_UNIT_CHOICES[CHARGE] += ["Ah", "mAh", "µAh"]


@dataclass(frozen=True)
class ColumnPreview:
    """`unit_choices` are the units to choose from, if the file states none."""

    name: str
    unit: str
    unit_choices: list[str]
    examples: list[str]


@dataclass(frozen=True, eq=False)
class Preview:
    """`rail_keys` select each rail of the file. `used_columns` names the columns that `rails` are made from.

    `heads` has the first samples of each of `rails`. With a `problem`, both may be empty.
    """

    columns: list[ColumnPreview]
    problem: str = ""
    rail_keys: tuple[str, ...] = ()
    used_columns: tuple[str, ...] = ()
    rails: tuple[SelectedRail, ...] = ()
    heads: tuple[RailHead, ...] = ()


def preview_power_file(request: ImportRequest) -> Preview:
    """Return what `request` makes of its power file's first rows. Raises InputError if it has no table."""
    assert request.power
    file = open_power_file(request.power, {}, request.sheet)
    head = file.head
    result = Preview(
        [
            _preview_column(head, index)
            for index, heading in enumerate(head.headings[:_MAX_COLUMNS])
            if heading.text
        ]
    )
    try:
        file = file.with_named_units(request.units)
        result = replace(result, rail_keys=tuple(list_rail_keys(file.head)))
        rails = select_rails(file.head, request)
        power_head = read_head(file, rails, request)
        result = replace(
            result, used_columns=power_head.channel_names, rails=tuple(rails), heads=power_head.rails
        )
        if len(rails) > 1:
            check_topology(rails, power_head.mean_power_w, request)
    except AmbiguousRailsError as error:
        return replace(result, problem=error.question)
    except InputError as error:
        return replace(result, problem=str(error))
    return result


def _preview_column(head: TextTable, index: int) -> ColumnPreview:
    heading = head.headings[index]
    examples = [_format_example(cell) for cell in head.get_column(index)[:3]]
    if has_dates(head, index) or has_dates_without_time(head, index):
        return ColumnPreview(heading.text, "date or time", [], examples)
    all_symbols = [symbol for symbols in _UNIT_CHOICES.values() for symbol in symbols]
    unit = heading.unit
    if unit:
        matching = (symbol for symbol in all_symbols if parse_unit(symbol) == unit)
        return ColumnPreview(heading.text, next(matching, f"{unit.factor:g} {unit.base}"), [], examples)
    return ColumnPreview(
        heading.text, "", _UNIT_CHOICES.get(detect_quantity(heading) or "", all_symbols), examples
    )


def _format_example(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.7g}"
    return "" if cell is None else str(cell)[:30]
