"""The live power plot and readouts of each rail."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea

from powermemo_gui.core.units import format_si
from powermemo_gui.experiment.events import LivePlotUpdate
from powermemo_gui.experiment.live.plots import BIN_S, WINDOW_BINS
from powermemo_gui.ui.widgets.controls import ClippedBadge, ElidedLabel, Label, Readout, SourceBadge
from powermemo_gui.ui.widgets.layout import STRETCH, Card, create_column, create_row, wrap_layout
from powermemo_gui.ui.widgets.plots.envelope import PowerBins

if TYPE_CHECKING:
    from powermemo_gui.ui.widgets.plots.rail_plot import RailPlot

_WINDOW_S = WINDOW_BINS * BIN_S
_READOUT_PERIOD_S = 0.2  # digits that change faster cannot be read


class LiveRail(Card):
    def __init__(self, name: str, colour_index: int, source: str | None, quantities: Sequence[str]) -> None:
        super().__init__()
        self._name = name
        self._colour_index = colour_index
        self.badge = SourceBadge()
        self.clipped = ClippedBadge()
        self._hint = Label("Its power is drawn here while it is measured.", "muted")
        self._hint.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.readouts = {caption: Readout(caption) for caption in quantities}
        heading = create_row(
            ElidedLabel(name, "title"), self.badge, self.clipped, STRETCH, *self.readouts.values()
        )
        self._layout = create_column(heading, self._hint, spacing=0, grow=self._hint)
        self.set_content(self._layout, margin=8)
        self.badge.show_source(source)
        self._bins = np.empty((5, 0))
        self._latest: LivePlotUpdate | None = None
        self._next_readout_s = 0.0
        self._stale = False

    @cached_property
    def plot(self) -> RailPlot:
        """The plot, built on first use so that the window starts without importing pyqtgraph."""
        from powermemo_gui.ui.widgets.plots.rail_plot import RailPlot

        plot = RailPlot(self._colour_index, "W")
        plot.setAccessibleName(f"Power of {self._name}")
        self._hint.hide()
        self._layout.addWidget(plot, 1)
        return plot

    def append_data(self, live: LivePlotUpdate) -> None:
        bins = np.hstack([self._bins, [live.time_s, live.min_w, live.mean_w, live.max_w, live.clipped]])
        if live.clipped.any():
            self.clipped.show()
        self._bins = bins[:, -WINDOW_BINS:]
        self._latest = live
        self._stale = True

    def redraw(self, last: bool) -> None:
        live = self._latest
        if not live:
            return
        time_s, lowest_w, mean_w, highest_w, clipped = self._bins
        if self._stale:
            end_s = time_s[-1] + BIN_S
            self._stale = False
            envelope = PowerBins(
                np.r_[time_s, end_s], lowest_w, mean_w, highest_w, ~np.isnan(mean_w), clipped > 0
            )
            self.plot.show_envelope(envelope, at_least=np.nan_to_num(live.peak_w))
            self.plot.view.setXRange(max(end_s - _WINDOW_S, 0), max(end_s, _WINDOW_S), padding=0)
        if last or time.monotonic() >= self._next_readout_s:
            self._next_readout_s = time.monotonic() + _READOUT_PERIOD_S
            recent_w = mean_w[-round(_READOUT_PERIOD_S / BIN_S) :]
            recent_w = recent_w[~np.isnan(recent_w)]
            quantities = {
                "Power": (recent_w.mean() if len(recent_w) and not last else math.nan, "W"),
                "Mean": (live.energy_j / live.measured_s if live.measured_s else math.nan, "W"),
                "Peak": (live.peak_w, "W"),
                "Energy": (live.energy_j if live.measured_s else math.nan, "J"),
            }
            for name, readout in self.readouts.items():
                value, unit = quantities[name]
                readout.show_text("" if math.isnan(value) else format_si(value, unit))


class LiveView(QScrollArea):
    def __init__(self, quantities: Sequence[str] = ("Power", "Mean", "Peak", "Energy")) -> None:
        super().__init__(widgetResizable=True)
        self._quantities = quantities
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.rails: dict[str, LiveRail] = {}

    def show_rails(self, names: Sequence[str], source: str | None) -> None:
        """Replace the plots with an empty one for each rail in `names`."""
        self.rails = {
            name: LiveRail(name, colour_index, source, self._quantities)
            for colour_index, name in enumerate(names)
        }
        self.setWidget(wrap_layout(create_column(*self.rails.values())))

    def build_plots(self) -> None:
        """Build the plots now, so that the first data is not delayed."""
        for rail in self.rails.values():
            rail.plot.show()

    def append_data(self, live: LivePlotUpdate) -> None:
        self.rails[live.rail].badge.show_source(live.source)
        self.rails[live.rail].append_data(live)

    def redraw(self, last: bool = False) -> None:
        for rail in self.rails.values():
            rail.redraw(last)
