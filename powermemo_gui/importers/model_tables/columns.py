"""Which columns of a table hold a power model's inputs."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from powermemo_gui.core.errors import InputError
from powermemo_gui.importers.column_names import find_columns_by_name
from powermemo_gui.tabular.reader import TextTable

ROLES = {
    "power": {"power", "pow", "pwr", "watts"},
    "workload": {"workload", "benchmark", "bench", "program", "application", "app", "test"},
    "voltage": {"voltage", "volt", "volts", "vdd", "vcore"},
    "frequency": {"frequency", "freq", "mhz", "ghz", "khz", "hz"},
    "temperature": {"temperature", "temp"},
}
_UNITS = {"power": "W", "voltage": "V"}
# A column with one of these words is no counter. Current and energy would give the answer away.
_NON_COUNTER_WORDS = {
    "current",
    "energy",
    "charge",
    "time",
    "timestamp",
    "duration",
    "interval",
    "date",
    "id",
}
_NON_COUNTER_WORDS |= {
    "utilisation",
    "utilization",
    "mask",
    "status",
    "iterations",
    "samples",
    "unnamed",
    "error",
}
_NON_COUNTER_WORDS |= {"predicted", "estimated", "coverage"}.union(*ROLES.values()) - ROLES["workload"]
_LABEL_WORDS = {
    "run",
    "cores",
    "core",
    "cpu",
    "threads",
    "index",
    "row",
    "sample",
    "iteration",
    "repeat",
    "pid",
}
_LABEL_WORDS |= {"number", "of", "n", "no", "t", "start", "end", *ROLES["workload"]}
_PER_CORE_HEADING = re.compile(r"(?:core|cpu)[ _]?(\d{1,4})[ _:./-]+(.+)", re.IGNORECASE)


def find_column(table: TextTable, name: str) -> int:
    """Return the index of the column `name`. Raises InputError if there is none, or several that differ."""
    matches = find_columns_by_name(table.headings, name)
    name = name.strip()
    if len(matches) > 1 and not all(
        table.get_column(index).equals(table.get_column(matches[0])) for index in matches
    ):
        raise InputError(f"{table.name} has {len(matches)} columns named '{name}'. Rename all but one.")
    if matches:
        return matches[0]
    suggestions = get_close_matches(name, [heading.text for heading in table.headings], 1)
    advice = f"Did you mean '{suggestions[0]}'?" if suggestions else f"It has: {table.format_headings()}."
    raise InputError(f"{table.name} has no column '{name}'. {advice}")


def guess_column(table: TextTable, role: str, power: str | None = None) -> list[str]:
    """Return the likeliest headings for `role`. Beside `Power A15`, `Voltage A15` beats `Voltage GPU`."""
    rail = set(table.headings[find_column(table, power)].words) - ROLES["power"] if power else set()
    scores = {
        heading.text: len(rail & set(heading.words)) if role != "workload" else not _is_numeric(table, index)
        for index, heading in enumerate(table.headings)
        if (ROLES[role] & set(heading.words) or (heading.unit and heading.unit.base == _UNITS.get(role)))
        and (role == "workload" or heading.unit or _is_numeric(table, index))
    }
    return [text for text, score in scores.items() if score == max(scores.values())]


def find_counter_columns(table: TextTable, excluded: Sequence[str | None]) -> list[str]:
    """Return the headings of the numeric columns that are not `excluded`, physical quantities or labels."""
    used = {find_column(table, name) for name in excluded if name}
    return [
        heading.text
        for index, heading in enumerate(table.headings)
        if index not in used
        and not heading.unit
        and not _NON_COUNTER_WORDS & set(heading.words)
        and not set(heading.words) <= _LABEL_WORDS
        and _is_numeric(table, index)
    ]


def group_columns_by_counter(columns: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Return each counter's columns. `Core 0 X` and `Core 1 X` merge if the cores have the same events."""
    parts = {
        text: (int(match[1]), match[2]) for text in columns if (match := _PER_CORE_HEADING.fullmatch(text))
    }
    events: dict[int, set[str]] = {}
    for core, event in parts.values():
        events.setdefault(core, set()).add(event)
    counters: dict[str, tuple[str, ...]] = {}
    for text in dict.fromkeys(columns):
        name = text
        if text in parts:
            core, event = parts[text]
            cluster = sorted(other_core for other_core in events if events[other_core] == events[core])
            if len(cluster) == len(events) > 1 and event not in columns:
                name = event
            elif len(cluster) > 1:
                name = f"{event} (cores {' '.join(map(str, cluster))})"
        counters[name] = (*counters.get(name, ()), text)
    return counters


def _is_numeric(table: TextTable, index: int) -> bool:
    """Return whether most cells are numbers, so that one bad cell is reported and hides no column."""
    cells = table.get_column(index).drop_nulls().head(1000)
    number = r"^[-+−]?[.,]?\d[\d.,' \u00a0\u202f]*([eE][-+]?\d+)?$"
    return bool(cells.str.contains(number).sum() > len(cells) / 2)
