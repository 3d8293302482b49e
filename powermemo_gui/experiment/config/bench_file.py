"""Edits a bench file in place, preserving its comments and manual edits."""

from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import tomlkit

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.files import get_resource_path, save_text
from powermemo_gui.core.settings import read_toml

Fields = dict[str, Any]


def is_built_in(path: Path) -> bool:
    """Return whether `path` is one of PowerMemo's own resources."""
    return path.resolve().is_relative_to(get_resource_path("").resolve())


def save_bench(path: Path, before: Fields, after: Fields, origin: Path | None) -> None:
    """Apply the changes from `before` to `after` to the current contents of `origin`, and write `path`.

    Comments and concurrent manual edits are preserved. Raises `InputError` if `path` is built in.
    """
    if is_built_in(path):
        raise InputError(f"{path.name} is part of PowerMemo. Save the bench under a name of your own.")
    document = tomlkit.document()
    if origin and origin.exists():
        document = read_toml(origin)
    else:
        before = {}
    _apply_changes(document, before, after)
    save_text(path, tomlkit.dumps(document))


def _apply_changes(table: MutableMapping[str, Any], before: Fields, after: Fields) -> None:
    removed = [key for key in before if key not in after]
    added = [key for key in after if key not in before]
    if (
        len(removed) == len(added) == 1
        and _is_renamed(before, after, removed[0], added[0])
        and removed[0] in table
    ):
        table[added[0]] = table.pop(removed[0])
        before = {added[0] if key == removed[0] else key: value for key, value in before.items()}
    for key in removed:
        table.pop(key, None)
    for key, value in after.items():
        if key in before and before[key] == value:
            continue
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            _apply_changes(table[key], before[key] if isinstance(before.get(key), dict) else {}, value)
        else:
            table[key] = value


def _is_renamed(before: Fields, after: Fields, old: str, new: str) -> bool:
    """Return whether table `new` has the position, and the driver or role, that table `old` had."""
    old_table = before[old]
    new_table = after[new]
    has_same_position = list(before).index(old) == list(after).index(new)
    if not (isinstance(old_table, dict) and isinstance(new_table, dict) and has_same_position):
        return False
    return any(key in old_table and old_table[key] == new_table.get(key) for key in ("driver", "role"))
