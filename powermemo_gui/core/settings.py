"""Reading and saving the TOML files that people edit."""

import difflib
import re
from pathlib import Path
from typing import Any, Literal, Self, get_args, get_origin

import tomlkit
from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator
from pydantic_core import ErrorDetails
from tomlkit.exceptions import TOMLKitError

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.text import read_text

MAX_TOML_BYTES = 1 << 20


class Settings(BaseModel):
    """A frozen group of settings. A misspelt key is an error, never a silent default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _normalize_choice(cls, value: Any, info: ValidationInfo) -> Any:
        choices = get_literal_choices(cls.model_fields[info.field_name or ""].annotation)
        return next(
            (
                choice
                for choice in choices
                if isinstance(value, str) and equal_ignoring_case_and_separators(str(choice), value)
            ),
            value,
        )

    @classmethod
    def validate_fields(cls, fields: dict[str, Any], context: str) -> Self:
        """Return the settings for `fields`. Raises InputError, prefixed with `context`, if any is invalid."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            messages = [_format_validation_error(cls, details) for details in error.errors()]
            raise InputError(f"{context}: {' '.join(messages)}") from None
        except InputError as error:  # from a table inside, which chooses its own kind of settings
            raise InputError(f"{context}: {error}") from None


def get_literal_choices(annotation: Any) -> tuple[Any, ...]:
    """Return the values of a `Literal` annotation, which may be optional; otherwise an empty tuple."""
    candidates = (annotation, *get_args(annotation))
    return next((get_args(candidate) for candidate in candidates if get_origin(candidate) is Literal), ())


def equal_ignoring_case_and_separators(first: str, second: str) -> bool:
    """Return whether two words differ only in case and separators, like `Wi-Fi` and `wifi`."""
    return re.sub(r"[-_ ]", "", first).casefold() == re.sub(r"[-_ ]", "", second).casefold()


def _format_validation_error(model: type[BaseModel], error: ErrorDetails) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "missing":
        return f"'{key}' is missing. Add it."
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] in ("float_parsing", "int_parsing"):
        message = "Write a plain number like 0.1 or 1000, with no unit or prefix"
    if error["type"] == "value_error" and isinstance(error["input"], dict):  # about a whole table
        return f"[{key}]: {message}." if key else f"{message}."
    if error["type"] != "extra_forbidden":
        return f"'{key}' cannot be {error['input']!r:.60}. {message}."
    valid_keys = list(_find_nested_model(model, error["loc"][:-1]).model_fields)
    suggestions = difflib.get_close_matches(str(error["loc"][-1]).lower(), valid_keys, 1)
    if suggestions:
        return f"'{key}' is not a setting. Did you mean '{suggestions[0]}'?"
    return f"'{key}' is not a setting. Use: {', '.join(valid_keys)}."


def _find_nested_model(model: type[BaseModel], location: tuple[int | str, ...]) -> type[BaseModel]:
    """Return the model of the table at pydantic's error `location` below `model`."""
    parts = iter(location)
    for part in parts:
        if isinstance(part, str):
            annotation: Any = model.model_fields[part].annotation
            if get_origin(annotation) is dict:
                next(parts)  # the name that the user gave the table
            candidates = (*get_args(annotation), annotation)
            model = next(candidate for candidate in candidates if hasattr(candidate, "model_fields"))
    return model


def read_toml(path: Path) -> tomlkit.TOMLDocument:
    """Parse a TOML file, preserving its comments. Raises InputError if it is invalid or too large."""
    try:
        return tomlkit.parse(read_text(path, MAX_TOML_BYTES))
    except (TOMLKitError, RecursionError) as error:
        raise InputError(
            f"{path.name} is not valid TOML: {error}. Put Windows paths in 'single quotes', and decimals "
            "after a point."
        ) from None
