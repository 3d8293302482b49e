"""Lookup of a table's columns by name."""

import re
from collections.abc import Sequence

from powermemo_gui.core.settings import equal_ignoring_case_and_separators
from powermemo_gui.tabular.headings import ColumnHeading

_BRACKETED_END = re.compile(r"\s*[(\[][^()\[\]]*[)\]]$")


def find_columns_by_name(headings: Sequence[ColumnHeading], name: str) -> list[int]:
    """Return the indexes of the columns called `name`.

    An exact match comes first, then one in any letter case and spacing, then one without the unit.
    """
    texts = [heading.text for heading in headings]
    name = name.strip()
    if name in texts:
        return [index for index, text in enumerate(texts) if text == name]
    without_units = [_BRACKETED_END.sub("", text) for text in texts]
    for spellings in (texts, [" ".join(heading.words) for heading in headings], without_units):
        matches = [
            index
            for index, text in enumerate(spellings)
            if equal_ignoring_case_and_separators(text, name.lstrip("#"))
        ]
        if matches:
            return matches
    return []


def find_columns_by_words(headings: Sequence[ColumnHeading], words: set[str]) -> list[int]:
    """Return the indexes of the columns whose heading has any of `words`."""
    return [index for index, heading in enumerate(headings) if words & set(heading.words)]
