"""The settings that runs were made with, and those in which two sides differ."""

from collections import Counter
from collections.abc import Sequence

from powermemo_gui.analysis.description import describe_run
from powermemo_gui.core.table import Cell, Column
from powermemo_gui.runfile.reader import RunFile

COLUMNS = (Column("setting", "Setting", str), Column("before", "Before", str), Column("after", "After", str))
_ITEM_PREFIXES = ("Wi-Fi: ", "Meter: ", "Rail: ", "Attenuator: ", "Supply: ", "Bench: ", "Activity")
_TARGET_ITEMS = (
    "host",
    "name",
    "kernel",
    "architecture",
    "CPUs",
    "governor",
    "frequency (MHz)",
    "mode",
    "Wi-Fi interface",
)
_DOCUMENTS = {"Run script": "run.sh", "Scenario": "scenario.txt"}
_MAX_TEXT_LENGTH = 200


def read_setup(run: RunFile) -> dict[str, str]:
    """Return the run's comparable settings and scripts, by their titles."""
    target_items = {f"Target: {item}" for item in _TARGET_ITEMS}
    lines = {
        item: value
        for item, value in describe_run(run)
        if item in target_items or item.startswith(_ITEM_PREFIXES)
    }
    if run.details.status == "imported":  # its meter has its file's name
        lines = {"Meter" if item.startswith("Meter: ") else item: value for item, value in lines.items()}
    return lines | {
        item: text for item, name in _DOCUMENTS.items() if (text := run.documents.get(name, "").strip())
    }


def list_differences(
    before: Sequence[dict[str, str]], after: Sequence[dict[str, str]]
) -> list[dict[str, Cell]]:
    """Return a row per setting that is not the same in all runs. Scripts show differing lines only."""
    rows: list[dict[str, Cell]] = []
    setups = [*before, *after]
    for item in sorted(
        dict.fromkeys(key for setup in setups for key in setup), key=lambda key: key in _DOCUMENTS
    ):
        values = {setup.get(item) for setup in setups}
        if len(values) > 1:
            shared_lines = set.intersection(*(set((value or "").splitlines()) for value in values))
            sides = (
                _format_values([setup.get(item) for setup in side], shared_lines) for side in (before, after)
            )
            rows.append(dict(zip(("setting", "before", "after"), (item, *sides), strict=True)))
    return rows


def _format_values(values: list[str | None], shared_lines: set[str]) -> str:
    def format_value(value: str | None) -> str:
        if value is None:
            return "none recorded"
        lines = [line.strip() for line in value.splitlines() if line not in shared_lines and line.strip()]
        text = "; ".join(lines) or "(no line of its own)"
        return text[:_MAX_TEXT_LENGTH] + ("…" if len(text) > _MAX_TEXT_LENGTH else "")

    counts = Counter(values).most_common()
    is_mixed = len(counts) > 1
    return " | ".join(
        format_value(value) + (f" ({count} of {len(values)})" if is_mixed else "")
        for value, count in counts[:5]
    )
