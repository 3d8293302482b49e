"""The per-rail options of `powermemo import`, and the command line that expresses an import request."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from powermemo_gui.cli.terminal import OutputFormat
from powermemo_gui.core.errors import InputError
from powermemo_gui.importers.request import OTHER_RAILS, ImportRequest, PerRail

T = TypeVar("T")
_OPTIONS_BY_FIELD = {
    "power": "--power",
    "activity": "--activity",
    "blocks": "--blocks",
    "counters": "--counters",
    "counters_start": "--counters-start",
    "align": "--align",
    "sheet": "--sheet",
    "time_column": "--time-column",
    "units": "--unit",
    "rate_hz": "--rate",
    "max_gap_s": "--max-gap",
    "column": "--column",
    "voltage_v": "--voltage",
    "shunt_ohms": "--shunt",
    "role": "--role",
    "cpus": "--cpus",
    "parent": "--parent",
}


def parse_per_rail(option: str, texts: Sequence[str] | None, convert: Callable[[str], T]) -> PerRail[T]:
    """Parse the occurrences of `option`, each `VALUE` or `RAIL=VALUE`.

    One `VALUE` applies to every rail that is not named. Several apply to the rails in order. Raises
    InputError if a rail would get two values.
    """
    if not texts:
        return None
    if not any("=" in text for text in texts):
        return convert(texts[0]) if len(texts) == 1 else [convert(text) for text in texts]
    values: dict[str, T] = {}
    for text in texts:
        rail, _, value = text.rpartition("=")
        key = rail or OTHER_RAILS
        if key in values:
            subject = f"the rail '{rail}'" if rail else "the rails that it does not name"
            raise InputError(
                f"{option} has two values for {subject}. Give each rail one {option} RAIL=VALUE."
            )
        values[key] = convert(value)
    return values


def parse_per_rail_number(option: str, texts: Sequence[str] | None) -> PerRail[float]:
    """As `parse_per_rail`, for numbers. Raises InputError for a value that is not a number."""

    def parse_float(text: str) -> float:
        try:
            return float(text)
        except ValueError:
            raise InputError(f"{option} cannot be '{text[:40]}'. Give a number such as 3.3.") from None

    return parse_per_rail(option, texts, parse_float)


def format_command(
    request: ImportRequest, output: Path | None, force: bool, output_format: OutputFormat
) -> str:
    """Return the command that imports `request`, quoted for a POSIX shell."""
    arguments = ["powermemo", "import"]
    for field, option in _OPTIONS_BY_FIELD.items():
        field_value = getattr(request, field)
        if isinstance(field_value, Mapping):
            values = [value if key == OTHER_RAILS else f"{key}={value}" for key, value in field_value.items()]
        else:
            values = field_value if isinstance(field_value, list) else [field_value]
        for value in values:
            if value is not None:
                arguments += [option, str(value)]
    if output:
        arguments += ["-o", str(output)]
    if force:
        arguments.append("--force")
    if output_format != OutputFormat.text:
        arguments += ["--format", output_format.value]
    return shlex.join(arguments)
