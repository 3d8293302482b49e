"""A run's progress and prompts on the terminal."""

import math
import signal
import sys
import threading
from collections.abc import Callable
from itertools import islice
from typing import Any

import typer

from powermemo_gui.cli.terminal import StatusLine
from powermemo_gui.core.logs import register_secret
from powermemo_gui.core.units import format_elapsed_time, format_si
from powermemo_gui.experiment.events import (
    PHASE_TITLES,
    BandwidthUpdate,
    DeviceState,
    LivePlotUpdate,
    Note,
    OutputReceived,
    RunEvent,
    RunObserver,
    RunProgress,
    TopProcessesUpdate,
)


class TerminalObserver(RunObserver):
    """Shows a run's events on a status line. `notes` collects the notes that it has printed."""

    needs_live_tables = True

    def __init__(self, line: StatusLine, stop: threading.Event | None = None) -> None:
        self._status_line = line
        self._stop = stop or threading.Event()
        self._mid_line = False
        self._detail = ""
        self._readings: dict[str, str] = {}
        self._clipped_rails: set[str] = set()
        self._previous_prompts: set[str] = set()
        self.notes: set[str] = set()
        self.needs_live_plots = sys.stderr.isatty()

    def emit_event(self, event: RunEvent) -> None:
        match event:
            case RunProgress(phase, elapsed_s, total_s) if not self._mid_line:
                total = f" of {format_elapsed_time(total_s)}" if total_s else ""
                progress = f"{PHASE_TITLES[phase]}: {format_elapsed_time(elapsed_s)}{total}"
                self._status_line.show_status("  ".join([progress, *self._readings.values(), self._detail]))
            case LivePlotUpdate(rail=rail, mean_w=mean_w) if not math.isnan(mean_w[-1]):
                if event.clipped.any():
                    self._clipped_rails.add(rail)
                clipped_label = " CLIPPED" if rail in self._clipped_rails else ""
                self._readings[rail] = f"{rail} {format_si(mean_w[-1], 'W', 3)}{clipped_label}"
            case DeviceState("meter", "waiting for the trigger" as state):
                self._detail = state
            case TopProcessesUpdate(table):
                self._detail = ", ".join(f"{row['name']} {row['load']:.0f}%" for row in islice(table, 3))
            case BandwidthUpdate():
                self._readings[""] = event.format_summary()
            case OutputReceived(text):
                self._status_line.write_text(text)
                self._mid_line = not text.endswith("\n")
            case Note(text):
                self.notes.add(text)
                self._status_line.write_text(f"note: {text}\n")

    def report_state(self, state: str) -> None:
        self._detail = state
        self._status_line.show_status(f"target: {state}", at_once=True)

    def confirm(self, question: str) -> bool:
        return bool(self._prompt_user(lambda: typer.confirm(question, err=True)))

    def request_password(self, prompt: str) -> str | None:
        retry_notice = "That did not work. " if prompt in self._previous_prompts else ""
        self._previous_prompts.add(prompt)
        password = self._prompt_user(
            lambda: typer.prompt(retry_notice + prompt, "", hide_input=True, show_default=False, err=True)
        )
        register_secret(password)
        return password

    def is_stop_requested(self) -> bool:
        return self._stop.is_set()

    def _prompt_user(self, read_answer: Callable[[], Any]) -> Any:
        """Return None without a terminal. Ctrl-C interrupts a prompt, and does not only request a stop."""
        if not sys.stdin.isatty():
            return None
        self._status_line.write_text("")
        previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            return read_answer()
        finally:
            signal.signal(signal.SIGINT, previous_handler)
