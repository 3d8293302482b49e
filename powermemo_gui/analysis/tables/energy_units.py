"""Conversion of a table's energy columns and notes from joules to Wh or mAh."""

import re
from dataclasses import replace

from powermemo_gui.analysis.battery import Battery
from powermemo_gui.analysis.tables.query import Row
from powermemo_gui.analysis.tables.rails import select_outermost_rows
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.table import Cell, Column, Table

UNITS = ("J", "Wh", "mAh")
_SI_PREFIXES = {"p": 1e-12, "n": 1e-9, "µ": 1e-6, "m": 1e-3, "": 1, "k": 1e3}
_JOULES_IN_TEXT = re.compile(r"(-?[\d.]+) ([pnµmk]?)J\b")


def parse_energy_unit(text: str) -> str:
    """Return the member of `UNITS` that equals `text`, ignoring case. Raises InputError if none does."""
    for unit in UNITS:
        if unit.lower() == text.lower():
            return unit
    raise InputError(f"Energy cannot be shown in '{text}'. Choose from: {', '.join(UNITS)}.")


def convert_energy_unit(table: Table, unit: str, battery: Battery, run_rail_rows: list[Row]) -> Table:
    """Return `table` with its energies in `unit`, which is Wh or mAh, and the `_j` columns renamed.

    `run_rail_rows` are the rows of the table `rails` for the whole run. mAh are at the battery's voltage,
    or else at the mean voltage of the only outermost rail. Raises InputError if neither is known.
    """
    notes = list(table.notes)
    per_joule = 1 / 3600
    if unit == "mAh":
        voltage_v = battery.voltage_v or _compute_mean_voltage_v(run_rail_rows)
        if not voltage_v:
            raise InputError("Energy in mAh needs one voltage. Give the battery's, as in 3000 mAh 3.7 V.")
        per_joule = 1 / 3.6 / voltage_v
        if run_rail_rows:
            notes.append(f"Energy is shown as charge at {voltage_v:.4g} V.")

    def rename_column(name: str) -> str:
        return re.sub("_j$", f"_{unit.lower()}", name)

    def convert_quantity(match: re.Match[str]) -> str:
        energy_j = float(match[1]) * _SI_PREFIXES[match[2]]
        return Column("", "", unit=unit).format_cell(energy_j * per_joule)

    def convert_cell(column: Column, cell: Cell) -> Cell:
        return float(cell or 0) * per_joule if column.unit == "J" and cell is not None else cell

    # A converted column replaces one that already has its new name, such as `energy_wh` in `rails`.
    new_names = {rename_column(column.name) for column in table.columns if column.unit == "J"}
    retained = {
        index: column
        for index, column in enumerate(table.columns)
        if column.unit == "J" or column.name not in new_names
    }
    return replace(
        table,
        columns=tuple(
            replace(column, name=rename_column(column.name), unit=unit) if column.unit == "J" else column
            for column in retained.values()
        ),
        rows=tuple(
            tuple(convert_cell(column, row[index]) for index, column in retained.items())
            for row in table.rows
        ),
        share_column=table.share_column and rename_column(table.share_column),
        notes=tuple(_JOULES_IN_TEXT.sub(convert_quantity, note) for note in notes),
        unit=unit,
        per_joule=per_joule,
    )


def _compute_mean_voltage_v(rail_rows: list[Row]) -> float | None:
    """Return energy over charge of the outermost rail, or None unless there is exactly one with both."""
    outer_rows = select_outermost_rows(rail_rows)
    if len(outer_rows) != 1:
        return None
    (row,) = outer_rows
    return row["energy_j"] / row["charge_c"] if row.get("energy_j") and row.get("charge_c") else None
