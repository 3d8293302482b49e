"""The scenario's current time, set by scrubbing, by a preview or by a recording."""

import math
import time
from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QComboBox, QSlider

from powermemo_gui.core.units import format_elapsed_time
from powermemo_gui.devices.protocols import Calibration
from powermemo_gui.experiment.events import (
    LivePlotUpdate,
    RailsResolved,
    RunEvent,
    RunProgress,
    ScenarioProgress,
    SignalReport,
)
from powermemo_gui.mobility.scenario import Scenario, ScenarioSamples
from powermemo_gui.ui.pages.scenario.signal_plot import SignalPlot
from powermemo_gui.ui.widgets.controls import Label, SourceBadge, create_button
from powermemo_gui.ui.widgets.layout import Card, create_column, create_row

_SLIDER_STEPS = 1000


class PlaybackPanel(Card):
    """`moved` carries x and y in metres and the current statement's line; NaN and None before the start."""

    moved = Signal(float, float, object)

    def __init__(self) -> None:
        super().__init__()
        self.time_s = 0.0
        self._running = False
        self._scenario: Scenario | None = None
        self._elapsed_s = 0.0
        self._start_s = math.nan
        self.plot = SignalPlot()
        self.clock = Label(role="heading")
        self.badge = SourceBadge()
        self.clock.setMinimumWidth(
            self.clock.fontMetrics().horizontalAdvance("00:00.0 / 00:00.0   -100.0 dBm  ")
        )
        self.play = create_button("Play", self.toggle_playback, "Preview it. No instrument is touched")
        self.speed = QComboBox()
        for speed in (1, 5, 20, 100):
            self.speed.addItem(f"{speed}×", speed)
        self.speed.setAccessibleName("Speed of the preview")
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setMaximum(_SLIDER_STEPS)
        self.slider.setPageStep(_SLIDER_STEPS // 20)
        self.slider.setAccessibleName("Time in the scenario")
        self.slider.setFixedWidth(150)
        self.slider.actionTriggered.connect(
            lambda _: self.seek_to(self.slider.sliderPosition() / _SLIDER_STEPS * self._duration_s)
        )
        self.plot.scrubbed.connect(self.seek_to)
        legend = self.plot.legend
        heading = create_row(self.play, self.speed, self.slider, self.clock, legend, self.badge, grow=legend)
        self.set_content(create_column(heading, self.plot, spacing=0, grow=self.plot), margin=8)
        self._playback_timer = QTimer(self, interval=25)
        self._last_tick_s = 0.0
        self._playback_timer.timeout.connect(self._advance_playback)

    def show_scenario(
        self,
        scenario: Scenario | None,
        moments: ScenarioSamples | None,
        calibrations: Sequence[Calibration | None],
    ) -> None:
        if not (scenario and self._scenario and scenario.text == self._scenario.text):
            self.plot.clear_run()
            self.badge.hide()
        self._scenario = scenario
        plot_arguments = (scenario.names, calibrations, scenario.walk.marks) if scenario else ((), (), ())
        self.plot.show_planned(moments, *plot_arguments)
        self._update_enabled()
        self._show_time(self.time_s)

    def set_running(self, running: bool) -> None:
        self._running = running
        self._start_s = math.nan
        self._pause_playback()
        self._update_enabled()
        if running:
            self.plot.clear_run()
            self._show_time(0)

    def handle_event(self, event: RunEvent) -> None:
        if not self._scenario:
            return
        match event:
            case RunProgress(_, elapsed_s, _):
                self._elapsed_s = elapsed_s
            case RailsResolved(_, source):
                self.badge.show_source(source)
            case ScenarioProgress(time_s):
                self._start_s = np.fmax(self._start_s, self._elapsed_s - time_s)  # a status may be a poll old
                self._show_time(time_s)
            case SignalReport():
                self.plot.add_reported(event)
            case LivePlotUpdate() if not math.isnan(self._start_s):
                self.plot.add_power(event, self._start_s)

    def seek_to(self, time_s: float) -> None:
        if not self._running:
            self._show_time(time_s)

    def toggle_playback(self) -> None:
        if self._playback_timer.isActive():
            self._pause_playback()
            return
        self.time_s = self.time_s % (self._duration_s or 1)
        self._last_tick_s = time.monotonic()
        self.play.setText("Pause")
        self._playback_timer.start()

    @property
    def _duration_s(self) -> float:
        return self._scenario.duration_s if self._scenario else 0.0

    def _update_enabled(self) -> None:
        for part in (self.play, self.speed, self.slider):
            part.setEnabled(self._duration_s > 0 and not self._running)

    def _pause_playback(self) -> None:
        self._playback_timer.stop()
        self.play.setText("Play")

    def _advance_playback(self) -> None:
        previous_tick_s = self._last_tick_s
        self._last_tick_s = time.monotonic()
        self._show_time(self.time_s + (self._last_tick_s - previous_tick_s) * self.speed.currentData())
        if self.time_s >= self._duration_s:
            self._pause_playback()

    def _show_time(self, time_s: float) -> None:
        self.time_s = min(max(time_s, 0), self._duration_s)
        self.plot.show_time(self.time_s)
        self.slider.setValue(round(_SLIDER_STEPS * self.time_s / (self._duration_s or 1)))
        if not self._scenario:
            self.clock.setText("")
            self.moved.emit(math.nan, math.nan, None)
            return
        moment = self._scenario.sample_at(np.array([self.time_s]))
        signal_dbm = np.fmax.reduce(moment.signal_dbm[:, 0])
        level = "" if math.isnan(signal_dbm) else f"   {signal_dbm:.1f} dBm"
        self.clock.setText(
            f"{format_elapsed_time(self.time_s)} / {format_elapsed_time(self._duration_s)}{level}"
        )
        has_started = self.time_s > 0 or self._running
        self.moved.emit(
            *(
                (moment.x_m[0], moment.y_m[0], int(moment.line[0]))
                if has_started
                else (math.nan, math.nan, None)
            )
        )
