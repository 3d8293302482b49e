"""Results go to standard output; progress and warnings to standard error."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Iterable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from powermemo_gui.core.text import strip_control_characters

if TYPE_CHECKING:
    from powermemo_gui.core.table import Table

logger = logging.getLogger(__name__)


class OutputFormat(StrEnum):
    text = "text"
    csv = "csv"
    json = "json"


FormatOption = Annotated[
    OutputFormat, typer.Option("--format", case_sensitive=False, help="How to print the table.")
]
StartOption = Annotated[
    float | None, typer.Option("--from", metavar="S", help="Seconds from the first sample.")
]
EndOption = Annotated[float | None, typer.Option("--to", metavar="S", help="Seconds from the first sample.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace the output file if it exists.")]


class StatusLine:
    """A line that rewrites itself on a terminal, and is silent elsewhere. A closed terminal is harmless."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._width = 0
        self._next_update_s = time.monotonic() + 0.2

    def __enter__(self) -> StatusLine:
        return self

    def __exit__(self, *_: object) -> None:
        self.write_text("")

    def show_status(self, text: str, at_once: bool = False) -> None:
        """Replace the line with `text`. Updates are rate-limited unless `at_once`."""
        if self._is_terminal and (at_once or time.monotonic() >= self._next_update_s):
            text = " ".join(strip_control_characters(text).splitlines())[:79]
            self._write_stderr(f"\r{text:{self._width}}")
            self._width = len(text)
            self._next_update_s = time.monotonic() + 0.1

    def show_progress(self, stage: str, fraction: float) -> None:
        self.show_status(f"{stage}: {fraction:.0%}")

    def write_text(self, text: str) -> None:
        """Erase the status line, and print `text` permanently."""
        erasure = f"\r{'':{self._width}}\r" if self._width else ""
        self._width = 0
        self._write_stderr(erasure + strip_control_characters(text))

    def write_notes(self, notes: Iterable[str]) -> None:
        for note in notes:
            self.write_text(f"note: {note}\n")

    def _write_stderr(self, text: str) -> None:
        try:
            print(text, end="", file=sys.stderr, flush=True)
        except OSError as error:
            logger.debug("Cannot write to standard error: %s", error)


def print_notes(table: Table) -> None:
    """Print the table's notes on standard error."""
    StatusLine().write_notes(table.notes)


def print_table(table: Table, output_format: OutputFormat) -> None:
    """Print the table on standard output, and its notes on standard error."""
    from powermemo_gui.export.plain import FORMATS

    print(FORMATS[output_format](table), end="", flush=True)
    print_notes(table)
