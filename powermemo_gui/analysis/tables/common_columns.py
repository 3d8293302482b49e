"""The columns that many tables share, and the conversion of arrays to cells."""

from collections.abc import Mapping, Sequence
from typing import Any

from powermemo_gui.core.arrays import Array
from powermemo_gui.core.table import FRACTION, Cell, Column

# Each column's cells, by column name.
CellColumns = dict[str, list[Cell]]
COVERAGE = Column(
    "coverage", "Coverage", unit=FRACTION, meaning="The part of this row's time that has an energy"
)
METHOD = Column(
    "method",
    "Method",
    str,
    meaning="fitted: each sample goes to the threads that caused it, by a model of board and meter\n"
    "model: the running threads share each moment by the power that the run's model gives their counters\n"
    "equal: the running threads share each moment equally\n"
    "interval: the whole energy while it lasted",
)
UNCERTAINTY = Column(
    "uncertainty_j",
    "Uncertainty",
    unit="J",
    meaning="How far the split may have moved its CPU energy or its energy above idle, either way",
)
FLAGS = Column(
    "flags",
    "Flags",
    str,
    meaning="clipped: an input was at the end of its range, so the energy is wrong\n"
    "near-noise: the mean is under three times the meter's noise floor\n"
    "unresolved: mostly shorter than two samples, so the meter alone cannot tell its energy\n"
    "ambiguous: the run cannot tell its power from that of those it ran with\n"
    "open: a call has no end marker\nlost-records: markers may be missing\n"
    "wifi-estimated: its Wi-Fi energy was fitted from a rail that feeds the whole board\n"
    "airtime-estimated: from the link's rate\ndisconnected: nothing was heard from the access point\n"
    "partial: the run or the range holds only a part of this step\n"
    "negative: the mean is below zero, so the polarity is probably wrong",
)
SOURCE = Column(
    "source", "Source", str, meaning="Whether the power signal was measured, estimated or simulated"
)


def convert_to_cells(values: Array) -> list[Cell]:
    """Return `values` as Python objects, with None for NaN."""
    return [None if value != value else value for value in values.tolist()]


def zip_rows(columns: Mapping[str, Sequence[Cell]]) -> list[dict[str, Any]]:
    """Return a dict for each row of `columns`, which must be equally long."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
