"""The flags that qualify a table row, and their text form in the `flags` column."""

from collections.abc import Iterable, Mapping
from enum import StrEnum

import numpy as np

from powermemo_gui.core.arrays import Array
from powermemo_gui.core.table import Cell


class Flag(StrEnum):
    """A reason to distrust a row. The value is the word in the `flags` cell."""

    CLIPPED = "clipped"
    NEAR_NOISE = "near-noise"
    UNRESOLVED = "unresolved"
    AMBIGUOUS = "ambiguous"
    OPEN = "open"
    LOST_RECORDS = "lost-records"
    WIFI_ESTIMATED = "wifi-estimated"
    AIRTIME_ESTIMATED = "airtime-estimated"
    DISCONNECTED = "disconnected"
    PARTIAL = "partial"
    NEGATIVE = "negative"
    OVER_BUDGET = "over-budget"


def parse_flags(cell: Cell) -> list[Flag]:
    """Return the flags in a `flags` cell of a run's table, in order. An empty cell has none.

    Raises ValueError for a word that is not a `Flag`.
    """
    return [Flag(word) for word in str(cell or "").split()]


def has_flag(row: Mapping[str, Cell], flag: Flag) -> bool:
    """Return whether `flag` is one of the words in the row's `flags` cell, which may be missing."""
    return flag in str(row.get("flags") or "").split()


def format_flags(flags: Iterable[Flag]) -> str:
    """Return the `flags` cell for `flags`, in their order and without duplicates."""
    return " ".join(dict.fromkeys(flags))


def format_flag_column(masks: Mapping[Flag, Array]) -> list[Cell]:
    """Return each row's `flags` cell, given one boolean mask over the rows for each flag."""
    # Each distinct combination is formatted once, since a table may have millions of rows.
    bit_sets = np.sum([np.asarray(mask, bool) * (1 << bit) for bit, mask in enumerate(masks.values())], 0)
    cell_by_bit_set = {
        bit_set: format_flags(flag for bit, flag in enumerate(masks) if bit_set >> bit & 1)
        for bit_set in np.unique(bit_sets).tolist()
    }
    return [cell_by_bit_set[bit_set] for bit_set in bit_sets.tolist()]
