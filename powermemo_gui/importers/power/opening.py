"""Opens a power file with the reader for its format."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from powermemo_gui.core.errors import InputError
from powermemo_gui.importers.power.binary_files import open_binary
from powermemo_gui.importers.power.file import PowerFile, open_text
from powermemo_gui.importers.sniffing import detect_file_kind


def open_power_file(path: Path, units: Mapping[str, str], sheet: str | None = None) -> PowerFile:
    """Open a text or binary power file, with `units` by column name. Raises InputError if it has no table."""
    try:
        file = open_binary(path) or open_text(path, {name.strip().lower() for name in units}, sheet)
    except InputError as error:
        if _is_activity_log(path):
            raise InputError(
                f"{path.name} is an activity log, not a power file. Give it with --activity."
            ) from error
        raise
    return file.with_named_units(units)


def _is_activity_log(path: Path) -> bool:
    # The caller reports why an unreadable file cannot be read.
    with suppress(InputError, OSError):
        return detect_file_kind(path) == "activity"
    return False
