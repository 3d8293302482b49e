"""Selection of the columns that make up a rail. An ambiguous table is an error, never a guess."""

from dataclasses import dataclass

from powermemo_gui.core.errors import InputError
from powermemo_gui.importers.column_names import find_columns_by_name
from powermemo_gui.tabular.headings import ColumnHeading
from powermemo_gui.tabular.reader import TextTable
from powermemo_gui.tabular.values import has_dates, has_dates_without_time

TIME = "s"
POWER = "W"
CURRENT = "A"
VOLTAGE = "V"
ENERGY = "J"
CHARGE = "C"
_WORDS = {
    TIME: {"time", "timestamp", "t", "ts", "elapsed", "date", "datetime", "epoch"},
    POWER: {"power", "pwr", "p"},
    CURRENT: {"current", "curr", "i"},
    VOLTAGE: {"voltage", "volt", "v", "u"},
    ENERGY: {"energy", "e"},
    CHARGE: {"charge", "q"},
}
_GENERIC_WORDS = {"avg", "average", "mean", "now", "input", "cumulative", "accumulated"}.union(
    *_WORDS.values()
)
_STATISTIC_WORDS = {
    "max",
    "maximum",
    "min",
    "minimum",
    "peak",
    "std",
    "stddev",
    "limit",
    "factor",
    "range",
    "full",
}
_DURATION_WORDS = {"delta", "dt", "duration", "interval", "period", "step", "fractional"}

# The words that the headings of one rail's columns have in common.
Stem = tuple[str, ...]


@dataclass(frozen=True)
class RailColumns:
    """Column numbers by SI unit. `chosen` is the unit of the column that the user named, if any."""

    name: str
    columns: dict[str, int]
    chosen: str | None
    stem: Stem


def detect_quantity(heading: ColumnHeading) -> str | None:
    """Return the SI unit of the quantity that `heading` names, by its unit or its words, or None."""
    if heading.unit:
        return heading.unit.base
    return next((unit for unit, words in _WORDS.items() if words & set(heading.words)), None)


def get_unit_factor(table: TextTable, index: int) -> float:
    """Return the factor that converts a column to SI units. Raises InputError if it has no unit."""
    heading = table.headings[index]
    if heading.unit is None:
        raise make_missing_unit_error(table, index)
    return heading.unit.factor


def make_missing_unit_error(table: TextTable, index: int) -> InputError:
    """Return the InputError for a column whose unit is not stated."""
    heading = table.headings[index]
    example = detect_quantity(heading) or TIME
    days = " A spreadsheet's dates as numbers are in days." if example == TIME else ""
    return InputError(
        f"{table.name} does not give the unit of '{heading.text}'. Say which it is, as in "
        f'--unit "{heading.text}={example}" or "{heading.text}=m{example}", or add it to the header.{days}'
    )


def find_time_columns(table: TextTable) -> list[int]:
    """Return the indexes of the columns that could hold the sample times."""
    return [
        index
        for index, heading in enumerate(table.headings)
        if not _DURATION_WORDS & set(heading.words)
        and (detect_quantity(heading) == TIME or has_dates(table, index))
        and not has_dates_without_time(table, index)
    ]


def find_time_column(table: TextTable, name: str | None) -> int:
    """Return the index of the time column `name`, or of the only one. Raises InputError otherwise."""
    if name is not None:
        index = find_named_column(table, name)
        if index is None:
            raise InputError(
                f"{table.name} has no column '{name}'. Its columns are {table.format_headings()}."
            )
        return index
    candidates = [index for index in find_time_columns(table) if table.get_column(index).count()]
    if not candidates:
        raise InputError(
            f"{table.name} has no time column among {table.format_headings()}. Name it with --time-column, "
            "or give the sample rate with --rate."
        )
    if len(candidates) > 1:
        raise InputError(
            f"{table.name} has several time columns: {table.format_headings(candidates)}. Choose one with "
            "--time-column."
        )
    return candidates[0]


def find_signal_columns(table: TextTable) -> list[int]:
    """Return the indexes of the columns that hold an electrical quantity."""
    return [
        index for index, heading in enumerate(table.headings) if detect_quantity(heading) not in (None, TIME)
    ]


def _group_columns(table: TextTable) -> dict[Stem, list[int]]:
    groups: dict[Stem, list[int]] = {}
    for index in find_signal_columns(table):
        if not _STATISTIC_WORDS & set(table.headings[index].words):
            groups.setdefault(_get_stem(table.headings[index]), []).append(index)
    return groups


def list_rail_keys(table: TextTable) -> list[str]:
    """Return for each rail the heading of its power, else its energy, current or charge.

    A table with none of those has voltages across shunts, if it has any rail.
    """
    for units in ((POWER, ENERGY, CURRENT, CHARGE), (VOLTAGE,)):
        keys = []
        for indexes in _group_columns(table).values():
            ranked = [
                index for unit in units for index in indexes if _get_column_quantity(table, index) == unit
            ]
            keys += [table.headings[index].text for index in ranked[:1]]
        if keys:
            break
    return keys


def find_stem(table: TextTable, name: str) -> Stem:
    """Return the stem of the rail that `name` refers to, by one of its columns or by their common words."""
    index = find_named_column(table, name)
    if index is not None:
        return _get_stem(table.headings[index])
    return tuple(word for word in name.lower().replace("_", " ").split() if word not in _GENERIC_WORDS)


def find_rail(table: TextTable, name: str | None, across_shunt: bool) -> RailColumns:
    """Return the rail that `name` selects, by one of its columns or their common words, or the only rail.

    Raises InputError if there is none, or several match.
    """
    groups = _group_columns(table)
    signal_units = {VOLTAGE} if across_shunt else {POWER, CURRENT, ENERGY, CHARGE}
    rails = {
        stem: indexes
        for stem, indexes in groups.items()
        if signal_units & {_get_column_quantity(table, index) for index in indexes}
    }

    named_index = None if name is None else find_named_column(table, name)
    if named_index is not None:
        if _get_column_quantity(table, named_index) not in signal_units:
            raise _make_not_a_rail_error(table, named_index, across_shunt)
        stem = _get_stem(table.headings[named_index])
    elif name is not None:
        stem = find_stem(table, name)
        if stem not in rails:
            raise InputError(
                f"{table.name} has no column '{name}'. Choose from "
                f"{table.format_headings(find_signal_columns(table) or None)}."
            )
    elif len(rails) == 1:
        (stem,) = rails
    elif rails:
        options = [
            index
            for indexes in rails.values()
            for index in indexes
            if _get_column_quantity(table, index) in signal_units
        ]
        raise InputError(
            f"{table.name} has several rails. Choose one or more with --column: "
            f"{table.format_headings(options)}."
        )
    elif groups and not across_shunt:
        raise _make_not_a_rail_error(table, next(iter(groups.values()))[0], across_shunt)
    else:
        expected = "volts" if across_shunt else "power, current, energy or charge"
        raise InputError(
            f"{table.name} has no column of {expected} among {table.format_headings()}. Give a "
            "column's unit with "
            "--unit."
        )

    columns = {} if named_index is None else {_get_column_quantity(table, named_index): named_index}
    chosen = next(iter(columns), None)
    for index in groups.get(stem, ()):
        unit = _get_column_quantity(table, index)
        if unit != chosen and columns.setdefault(unit, index) != index:
            raise InputError(
                f"{table.name} has both {table.format_headings([columns[unit], index])}. Choose one "
                "with --column."
            )
    # "Current" beside "Bus voltage" is one rail, as long as the file has no other.
    supplies = [
        index
        for indexes in groups.values()
        for index in indexes
        if _get_column_quantity(table, index) == VOLTAGE
    ]
    supplies = [index for index in supplies if "shunt" not in table.headings[index].words]
    if len(rails) == len(supplies) == 1 and not across_shunt:
        columns.setdefault(VOLTAGE, supplies[0])
    first = table.headings[next(iter(columns.values()))].text
    return RailColumns(_restore_letter_case(stem, first) or "Power", columns, chosen, stem)


def check_shunt(table: TextTable, rail: RailColumns) -> None:
    """Raise InputError if the table has a computed current or power: its voltage is then the supply's."""
    volts = table.headings[rail.columns[VOLTAGE]]
    computed_columns = [
        index
        for index in find_signal_columns(table)
        if _get_column_quantity(table, index) in (POWER, CURRENT)
    ]
    if computed_columns and not rail.chosen and "shunt" not in volts.words:
        raise InputError(
            f"{table.name} already has {table.format_headings(computed_columns)}, so leave --shunt out. If "
            f"'{volts.text}' really is across the shunt, choose it with --column."
        )


def _make_not_a_rail_error(table: TextTable, index: int, across_shunt: bool) -> InputError:
    text = table.headings[index].text
    unit = detect_quantity(table.headings[index])
    if across_shunt:
        return InputError(f"'{text}' is not in volts, so a shunt does not apply. Leave --shunt out.")
    if unit == VOLTAGE:
        return InputError(
            f"'{text}' holds volts. If they are across a shunt, give its resistance with --shunt."
        )
    return InputError(
        f"'{text}' is not known to hold power or current. Give its unit, as in --unit \"{text}=mW\"."
    )


def _get_column_quantity(table: TextTable, index: int) -> str:
    return detect_quantity(table.headings[index]) or ""


def _get_stem(heading: ColumnHeading) -> tuple[str, ...]:
    return tuple(word for word in heading.words if word not in _GENERIC_WORDS)


def _restore_letter_case(stem: tuple[str, ...], text: str) -> str:
    return " ".join(text[text.lower().find(word) :][: len(word)] for word in stem)


def find_named_column(table: TextTable, name: str) -> int | None:
    """Return the index of the column `name`, or None. Raises InputError if several match."""
    matches = find_columns_by_name(table.headings, name)
    if len(matches) > 1:
        raise InputError(f"{table.name} has more than one column '{name}'. Rename or remove all but one.")
    return matches[0] if matches else None
