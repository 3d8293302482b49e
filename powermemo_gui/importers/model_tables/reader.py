"""A table of power and counters as a training set, and a list of workloads to hold out."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from powermemo_gui.analysis.model.training import MAX_COUNTERS, TrainingSet
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.errors import InputError
from powermemo_gui.counters.power_model import CONDITIONS, TableLayout
from powermemo_gui.importers.model_tables.columns import (
    find_column,
    find_counter_columns,
    group_columns_by_counter,
    guess_column,
)
from powermemo_gui.tabular.dialect import TableDialect, split_cells
from powermemo_gui.tabular.headings import ColumnHeading, parse_heading
from powermemo_gui.tabular.reader import TableFile, TextTable, read_table
from powermemo_gui.tabular.values import parse_numbers

_MAX_SPLIT_BYTES = 100_000
_HERTZ = {"GHz": 1e9, "MHz": 1e6, "kHz": 1e3, "Hz": 1.0}
_MIN_CLOCK_HZ = 1e7  # with no unit, the largest one that leaves the clock under a thousand times this


def open_table(path: Path) -> TextTable:
    """Read a table of at least three named columns. Raises InputError if there is none."""

    def is_header(headings: Sequence[ColumnHeading]) -> bool:
        return sum(bool(heading.text) for heading in headings) >= 3

    return read_table(path, is_header, "columns for the workload, the power and at least one counter")


def detect_layout(table: TextTable, counters: Sequence[str] | None = None, **fields: Any) -> TableLayout:
    """Return the layout of `table`, detecting the power, workload and counter columns unless given.

    `fields` are fields of the layout. Raises InputError if a column is missing, ambiguous or used twice.
    """
    fields = {key: value for key, value in fields.items() if value is not None}
    for role in ("power", "workload"):
        if role not in fields:
            candidates = guess_column(table, role)
            if len(candidates) != 1:
                listed = ", ".join(f"'{value}'" for value in candidates) or table.format_headings()
                raise InputError(f"{table.name}: name the {role}'s column with --{role}, among {listed}.")
            fields[role] = candidates[0]

    def resolve_heading(name: str) -> str:
        return table.headings[find_column(table, name)].text

    named = {key: resolve_heading(value) for key, value in fields.items() if isinstance(value, str)}
    columns = (
        find_counter_columns(table, list(named.values()))
        if counters is None
        else [*map(resolve_heading, counters)]
    )
    if not columns:
        raise InputError(
            f"{table.name}: no column is chosen as a counter. Name some of {table.format_headings()}."
        )
    roles = [*named.values(), *dict.fromkeys(columns)]
    duplicates = [name for name in named.values() if roles.count(name) > 1]
    if duplicates:
        raise InputError(f"'{duplicates[0]}' is chosen for two purposes. Use each column once.")
    return TableLayout.validate_fields(
        fields | named | {"counters": group_columns_by_counter(columns)}, table.name
    )


def build_training_set(table: TextTable, layout: TableLayout) -> TrainingSet:
    """Return the rows of `table` as a training set in SI units. Raises InputError for an invalid cell."""
    if len(layout.counters) > MAX_COUNTERS:
        raise InputError(f"{table.name} has over {MAX_COUNTERS} counters, which is the limit. Name fewer.")
    notes = ["The last line is cut short, and is left out."] if table.is_truncated else []
    workload = table.get_column(find_column(table, layout.workload or ""))
    unnamed_rows = workload.is_null().arg_true()
    if len(unnamed_rows):
        raise table.make_error(
            unnamed_rows[0], f"'{layout.workload}' is empty. Name the workload in every row."
        )
    power_w = _parse_quantity(table, layout.power or "", "W")
    seconds = _parse_intervals_s(table, layout.interval) / layout.averaged_over
    rates = {
        name: np.sum([_parse_counts(table, column) for column in columns], axis=0) / seconds
        for name, columns in layout.counters.items()
    }
    conditions = {
        key: _parse_condition(table, role, name, notes)
        for role, key in CONDITIONS.items()
        if (name := getattr(layout, role))
    }
    names = workload.to_numpy()
    data = TrainingSet(
        names, power_w, rates, conditions, table.name, _detect_source(table), layout, tuple(notes)
    )
    if (
        len(data) > 3
        and names[-1] not in names[:-1]
        and np.isclose(power_w[-1], np.nansum(power_w[:-1]), 1e-3)
    ):
        notes.append(f"The last row, '{names[-1]}', is the sum of the others, and is left out.")
        return replace(data, notes=tuple(notes)).select_rows(np.arange(len(data) - 1))
    return data


def describe_assumptions(table: TextTable, layout: TableLayout) -> tuple[str, ...]:
    """Return notes on the units that a fit assumes, and on usable columns that `layout` omits."""
    notes = []
    if not table.headings[find_column(table, layout.power or "")].unit:
        notes.append(f"'{layout.power}' has no unit, and is taken as watts.")
    if layout.interval is None:
        notes.append(
            "Counts are taken as per second. If they are not, give their interval before using the model on "
            "other data."
        )
    for role in CONDITIONS:
        if not getattr(layout, role) and len(candidates := guess_column(table, role, layout.power)) == 1:
            notes.append(f"'{candidates[0]}' is not used. As the {role}, it may improve the model.")
    return tuple(notes)


def read_split(path: Path) -> tuple[list[str], list[str]]:
    """Return the training and the test workloads of a file with one column for each.

    Raises InputError if a column is empty or a workload is in both.
    """

    def find_split_columns(headings: Sequence[ColumnHeading]) -> list[list[int]]:
        return [
            [index for index, heading in enumerate(headings) if {word, f"{word}ing"} & set(heading.words)]
            for word in ("train", "test")
        ]

    def detect_split_dialect(lines: list[str]) -> TableDialect | None:
        """Find the header. The general detection needs numbers below it, so it does not apply."""
        for (line_index, line), separator in product(enumerate(lines), "\t;,"):
            headings = tuple(map(parse_heading, split_cells(line.lstrip("# ")[:1000], separator)))
            train, test = find_split_columns(headings)
            if len(train) == len(test) == 1 and train != test:
                return TableDialect(headings, separator, line_index + 1)
        return None

    table = TableFile(
        path, detect_split_dialect, "the columns Train and Test, of workloads", None, _MAX_SPLIT_BYTES
    ).head
    if table.is_truncated:
        raise InputError(f"{path.name} may be cut short. If it is whole, end its last line.")
    train, test = (
        table.get_column(index).drop_nulls().to_list() for (index,) in find_split_columns(table.headings)
    )
    both = {name.casefold() for name in train} & {name.casefold() for name in test}
    if both:
        raise InputError(f"{path.name} has '{min(both)}' in both columns. Keep it in one.")
    if not (train and test):
        raise InputError(f"{path.name} has an empty column. Name workloads under both Train and Test.")
    return train, test


def _parse_quantity(table: TextTable, name: str, base: str) -> Floats:
    index = find_column(table, name)
    unit = table.headings[index].unit
    if unit and unit.base != base:
        raise InputError(f"{table.name}: '{name}' is in {unit.base}, not {base}. Choose another column.")
    return parse_numbers(table, index) * (unit.factor if unit else 1)


def _parse_counts(table: TextTable, name: str) -> Floats:
    values = parse_numbers(table, find_column(table, name))
    invalid_rows = np.flatnonzero(values < 0)
    if len(invalid_rows):
        raise table.make_error(
            invalid_rows[0], f"'{name}' is negative, so it is no count. Empty the cell, or leave it out."
        )
    return values


def _parse_intervals_s(table: TextTable, interval: float | str | None) -> Floats:
    if not isinstance(interval, str):
        return np.array(interval or 1.0)
    seconds = _parse_quantity(table, interval, "s")
    invalid_rows = np.flatnonzero(seconds <= 0)
    if len(invalid_rows):
        raise table.make_error(
            invalid_rows[0], f"'{interval}' is not above zero. Correct or remove that line."
        )
    return seconds


def _parse_condition(table: TextTable, role: str, name: str, notes: list[str]) -> Floats:
    """Return a condition in SI units. Linux uses kHz, µV and millidegrees, and logs often omit the unit."""
    index = find_column(table, name)
    heading = table.headings[index]
    values = _parse_quantity(table, name, "V") if role == "voltage" else parse_numbers(table, index)
    if np.isnan(values).all():
        raise InputError(f"{table.name}: '{name}' is empty throughout. Choose another column, or none.")
    invalid_rows = np.flatnonzero(values <= 0)
    if role != "temperature" and len(invalid_rows):
        raise table.make_error(
            invalid_rows[0], f"'{name}' is not above zero. Empty the cell if it is not known."
        )
    median = float(np.nanmedian(values))
    unit = ""
    factor = 1.0
    if role == "frequency":
        stated = re.search(r"(?<![a-z])[kmg]?hz\b", heading.text.lower())
        if stated:
            return values * next(hertz for key, hertz in _HERTZ.items() if key.lower() == stated[0])
        unit = next((key for key, hertz in _HERTZ.items() if median * hertz < 1000 * _MIN_CLOCK_HZ), "Hz")
        factor = _HERTZ[unit]
    elif role == "voltage" and not heading.unit and median > 100:
        unit, factor = ("mV", 1e-3) if median < 1e5 else ("µV", 1e-6)
    elif role == "temperature" and median > 1000:
        unit = "thousandths of a °C"
        factor = 1e-3
    elif role == "temperature" and {"f", "k"} & set(heading.words):
        return (values - 32) / 1.8 if "f" in heading.words else values - 273.15
    if unit:
        notes.append(f"'{name}' has no unit, and is taken as {unit}.")
    return values * factor


def _detect_source(table: TextTable) -> Any:
    """Return the source of the power, which PowerMemo's own tables state in a column."""
    sources = {
        word
        for index, heading in enumerate(table.headings)
        if heading.words == ("source",)
        for word in table.get_column(index).drop_nulls().unique().str.to_lowercase()
    }
    return next((source for source in ("simulated", "estimated") if source in sources), "measured")
