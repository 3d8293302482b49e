"""Turns a target's activity and output into live events."""

import codecs

from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.records import Activity
from powermemo_gui.experiment.events import Note, OutputReceived, RunObserver, TopProcessesUpdate
from powermemo_gui.experiment.live.bandwidth import LiveBandwidth
from powermemo_gui.experiment.live.top_processes import TopProcesses


class LiveTargetView:
    """Emits the script's output, and the process and bandwidth tables if `observer` requests them."""

    def __init__(self, observer: RunObserver) -> None:
        self._observer = observer
        self._output_decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._top_processes = TopProcesses()
        self._bandwidth = LiveBandwidth()
        self._emits_tables = observer.needs_live_tables

    def add_activity(self, activity: Activity, task_energy_j: Floats | None) -> None:
        """Process one batch. `task_energy_j` is a power model's estimate per task index, if any."""
        if not self._emits_tables:
            return
        if table := self._top_processes.add_activity(activity, task_energy_j):
            self._observer.emit_event(TopProcessesUpdate(table))
        if bandwidth := self._bandwidth.add_activity(activity):
            self._observer.emit_event(bandwidth)
        if missing_events := self._bandwidth.take_missing_events():
            self._observer.emit_event(Note(f"The target could not count {', '.join(missing_events)}."))

    def add_output(self, output: bytes) -> None:
        self._observer.emit_event(OutputReceived(self._output_decoder.decode(output)))
