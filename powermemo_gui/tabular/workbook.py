"""A spreadsheet's sheets, as the text that saving each as CSV would give."""

import csv
import io
import zipfile
from collections.abc import Iterator
from datetime import date, datetime
from pathlib import Path
from typing import Any

from powermemo_gui.core.errors import InputError

SUFFIXES = (".xlsx", ".xlsm")
_MAX_UNPACKED_BYTES = 1_000_000_000
_MAX_CELLS = 50_000_000


def read_sheets(path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield each sheet's name and its cells as semicolon-separated UTF-8.

    Raises InputError if the workbook is unreadable or too large.
    """
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()) <= _MAX_UNPACKED_BYTES)
        with CalamineWorkbook.from_path(path) as book:
            for name in book.sheet_names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                text = io.StringIO()
                _check_size(path, (sheet.total_height + 1) * (sheet.total_width + 1) <= _MAX_CELLS)
                csv.writer(text, delimiter=";", lineterminator="\n").writerows(
                    _restore_midnight_times(sheet.to_python(skip_empty_area=False))
                )
                yield name, text.getvalue().encode()
    except (zipfile.BadZipFile, CalamineError) as error:
        raise InputError(
            f"{path.name} is not a workbook that can be read ({error}). Save it as CSV."
        ) from None


def _restore_midnight_times(rows: list[list[Any]]) -> list[list[Any]]:
    """Restore the time of midnight timestamps, which calamine returns as dates."""
    for index in {
        index for row in rows[:1000] for index, cell in enumerate(row) if isinstance(cell, datetime)
    }:
        for row in rows:
            if type(row[index]) is date:
                row[index] = f"{row[index]} 00:00:00"
    return rows


def _check_size(path: Path, is_within_limit: bool) -> None:
    if not is_within_limit:
        raise InputError(
            f"{path.name} is over the limit of 1 GB unpacked or {_MAX_CELLS:,} cells. Save it as CSV."
        )
