"""Accounts: how one rail's measured energy is assigned to the pieces of time that caused it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from powermemo_gui.analysis.attribution.board_model import BoardModel, PiecePower
from powermemo_gui.analysis.attribution.events import EventWindow
from powermemo_gui.analysis.attribution.radio import RadioEstimate
from powermemo_gui.analysis.attribution.response import TAIL_TIME_CONSTANTS, MeterResponse, StepSignals
from powermemo_gui.analysis.attribution.shares import PieceEnergy
from powermemo_gui.analysis.waveform.quality import Clipping
from powermemo_gui.analysis.waveform.rails import ExclusiveRail
from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.time_range import TimeRange

# A long piece gets cell edges this many time constants after its start, which confine the previous tail.
_TAIL_EDGES = (1, 3, 8, TAIL_TIME_CONSTANTS)
# A log does not time a change of power more finely than this, so cells may cut shorter samples.
_MIN_WHOLE_SAMPLE_S = 4e-6


@dataclass(frozen=True, eq=False)
class Account:
    """Gives each piece the energy that `source` measured during it. With no `source`, it only counts time.

    `model` divides a piece's energy among the threads on the CPUs marked in `is_fed`.
    """

    source: ExclusiveRail | Clipping | None
    model: BoardModel
    cluster_of_cpu: Ints
    is_fed: Array

    def compute_power(self, window: EventWindow) -> PiecePower:
        return self.model.compute_power(window, self.cluster_of_cpu, self.is_fed)

    def get_activity_range(self, chunk: TimeRange) -> TimeRange:
        """Return the time whose activity can affect what the meter read in `chunk`."""
        return chunk

    def get_meter_range(self, activity: TimeRange) -> TimeRange:
        """Return the time in which the meter can reflect `activity`."""
        return activity

    def assign_energy(
        self, window: EventWindow, power: PiecePower, chunk: TimeRange, span: TimeRange
    ) -> PieceEnergy:
        """Return each piece's part of `span`, which lies in `chunk`.

        `window` covers the activity range of `chunk`. The results of spans that divide one `chunk` add up.
        """
        cuts_s = window.cuts_s.clip(span.start_s, span.end_s)
        duration_s = np.diff(cuts_s)
        if self.source is None:
            nothing = np.zeros(len(duration_s))
            return PieceEnergy(nothing, nothing, duration_s, nothing)
        energy_j, measured_s = map(np.ascontiguousarray, self.source.integrate(cuts_s))
        return PieceEnergy(energy_j, measured_s, duration_s, measured_s)

    def compute_remainder_j(self, span: TimeRange) -> float:
        """Return the layer's energy in `span` that `assign_energy` gives to no piece."""
        return 0.0

    def split_by_group(
        self, window: EventWindow, group_w: Floats, total_w: Floats, chunk: TimeRange, edges_s: Floats
    ) -> Floats:
        """Return the measured energy of groups of threads, indexed [bin, group].

        The groups draw `group_w[piece, group]` of `total_w[piece]`. The bins' `edges_s` lie in `chunk`.
        """
        cells_s, shares = self._compute_cell_shares(window, group_w, total_w, chunk)
        first, last = cells_s.searchsorted(edges_s[[0, -1]], "right")
        cuts_s = np.sort(np.r_[edges_s, cells_s[first:last]])
        cell = (cells_s.searchsorted(cuts_s[:-1], "right") - 1).clip(0, len(shares) - 1)
        energy_j = self._measure_energy(cuts_s)[0]
        return np.add.reduceat(shares[cell] * energy_j[:, None], cuts_s.searchsorted(edges_s[:-1]))

    def _compute_cell_shares(
        self, window: EventWindow, group_w: Floats, total_w: Floats, chunk: TimeRange
    ) -> tuple[Floats, Floats]:
        """Return the edges of the intervals in which the groups' shares are constant, and those shares."""
        return window.cuts_s, group_w / total_w[:, None]

    def _measure_energy(self, cuts_s: Floats) -> tuple[Floats, Floats]:
        assert self.source is not None
        return self.source.integrate(cuts_s)


@dataclass(frozen=True, eq=False)
class FittedAccount(Account):
    """Gives each sample's energy to the pieces that caused it, by their modelled contributions to it.

    A *cell* is one or more whole samples that are divided alike. Each sample with an event in it, or with
    one of `detail_s`, is a cell of its own, so the cost follows the events and not the samples. `radio` is a
    load on the same rail whose energy has an account of its own.
    """

    source: ExclusiveRail
    response: MeterResponse
    detail_s: Floats
    radio: RadioEstimate | None

    def get_activity_range(self, chunk: TimeRange) -> TimeRange:
        start_s, end_s = self._find_sample_edges(chunk.cuts_s)[[0, -1]] - self.response.delay_s
        return TimeRange(min(start_s - self.response.tail_s, chunk.start_s), max(end_s, chunk.end_s))

    def get_meter_range(self, activity: TimeRange) -> TimeRange:
        reflected_s = activity.cuts_s + self.response.delay_s + [0, self.response.tail_s]
        start_s, end_s = self._find_sample_edges(reflected_s)[[0, -1]]
        return TimeRange(min(start_s, activity.start_s), max(end_s, activity.end_s))

    def assign_energy(
        self, window: EventWindow, power: PiecePower, chunk: TimeRange, span: TimeRange
    ) -> PieceEnergy:
        cells_s = self._choose_cell_edges(window, chunk)
        cell_j, cell_measured_s = self._measure_energy(cells_s.clip(span.start_s, span.end_s))
        signal = StepSignals.from_levels(window.cuts_s[:-1], power.total_w)
        predicted_j = self.response.integrate_signals(signal, cells_s)[:, 0]
        scale_s = self.response.back_project(cells_s, cell_j / predicted_j, window.cuts_s)
        # The measured fraction is nearly always 1 or 0, so most cells can be merged.
        fraction = (cell_measured_s / np.diff(cells_s)).round(9)
        changes = np.flatnonzero(np.diff(fraction, prepend=np.inf))
        exposure_s = self.response.back_project(
            np.r_[cells_s[changes], cells_s[-1]], fraction[changes], window.cuts_s
        )

        cuts_s = window.cuts_s.clip(span.start_s, span.end_s)
        measured_s = duration_s = np.diff(cuts_s)
        if cell_measured_s.sum() < span.length_s * (1 - 1e-9):
            measured_s = np.ascontiguousarray(self.source.integrate(cuts_s)[1])
        return PieceEnergy(power.total_w * scale_s, measured_s, duration_s, exposure_s)

    def compute_remainder_j(self, span: TimeRange) -> float:
        """The radio's account has its energy when it was drawn, but the meter shows it a little later."""
        if self.radio is None:
            return 0.0
        return float(self._predict_radio_j(span.cuts_s)[0] - self.radio.compute_energy_j(span.cuts_s)[0])

    def predict_energy_j(
        self, window: EventWindow, power: PiecePower, edges_s: Floats, response: MeterResponse
    ) -> Floats:
        """Return the energy that the model and `response` expect the meter to show between `edges_s`."""
        signal = StepSignals.from_levels(window.cuts_s[:-1], power.total_w)
        energy_j = self._predict_held_j(signal, edges_s, response)
        return energy_j + self._predict_radio_j(edges_s) if self.radio else energy_j

    def _compute_cell_shares(
        self, window: EventWindow, group_w: Floats, total_w: Floats, chunk: TimeRange
    ) -> tuple[Floats, Floats]:
        cells_s = self._choose_cell_edges(window, chunk)
        signals = StepSignals.from_levels(window.cuts_s[:-1], np.column_stack([group_w, total_w]))
        predicted_j = self.response.integrate_signals(signals, cells_s)
        return cells_s, predicted_j[:, :-1] / predicted_j[:, -1:]

    def _measure_energy(self, cuts_s: Floats) -> tuple[Floats, Floats]:
        energy_j, measured_s = self.source.integrate(cuts_s)
        return (energy_j - self._predict_radio_j(cuts_s) if self.radio else energy_j), measured_s

    def _predict_radio_j(self, cuts_s: Floats) -> Floats:
        assert self.radio is not None
        activity = self.get_activity_range(TimeRange(cuts_s[0], cuts_s[-1]))
        # Twice the tail, so that the result does not depend on where `cuts_s` start.
        signal = self.radio.get_signal(activity.start_s - self.response.tail_s, activity.end_s)
        return self._predict_held_j(signal, cuts_s, self.response)

    def _predict_held_j(self, signal: StepSignals, cuts_s: Floats, response: MeterResponse) -> Floats:
        """Return the integral between `cuts_s` of the samples that `signal` would give."""
        edges_s = self._find_sample_edges(cuts_s)
        length_s = np.diff(edges_s)
        energy_j = self.response.integrate_signals(signal, edges_s)[:, 0]
        if response.aperture < 1:
            gated_j = response.predict_samples(signal, edges_s)[:, 0] * length_s
            energy_j = np.where(length_s < 1.5 * self.source.period_s, gated_j, energy_j)
        return np.diff(np.interp(cuts_s, edges_s, np.r_[0, np.cumsum(energy_j)]))

    def _choose_cell_edges(self, window: EventWindow, chunk: TimeRange) -> Floats:
        event_s = window.event_s + self.response.delay_s
        detail = slice(*self.detail_s.searchsorted(window.event_s[[0, -1]]))
        times_s = [event_s, self.detail_s[detail] + self.response.delay_s]
        length_s = np.diff(event_s)
        for multiple in _TAIL_EDGES:
            age_s = multiple * self.response.time_constant_s
            if age_s > self.source.period_s / TAIL_TIME_CONSTANTS:
                times_s.append(event_s[:-1][length_s > age_s + self.source.period_s] + age_s)
        time_s = np.concatenate(times_s)
        time_s = time_s[(time_s > chunk.start_s) & (time_s < chunk.end_s)]
        time_s = np.concatenate([[chunk.start_s], time_s, [chunk.end_s]])
        time_s.sort(kind="stable")
        return self._find_sample_edges(time_s)

    def _find_sample_edges(self, time_s: Floats) -> Floats:
        """Return the distinct starts and ends of the samples that hold at the ascending `time_s`.

        A time in a gap stands for itself, and so does any time on a very fast meter.
        """
        signal = self.source.slowest_signal
        period_s = signal.samples.stream.period_s
        edges_s = time_s
        if period_s >= _MIN_WHOLE_SAMPLE_S:
            rows = np.minimum(signal.find_rows(time_s).astype(np.int64), signal.samples.row_count - 1)
            start_s, end_s = signal.get_row_bounds_s(rows)
            in_gap = (time_s < start_s) | (time_s > end_s)
            start_s[in_gap] = end_s[in_gap] = time_s[in_gap]
            edges_s = np.sort(np.concatenate([start_s, end_s]), kind="stable")
        last_s = edges_s[-1]
        tolerance_s = 1e-4 * period_s + 1e-14 * abs(last_s)
        edges_s = edges_s[np.diff(edges_s, prepend=-np.inf) > tolerance_s]
        return np.r_[edges_s[: max(len(edges_s) - 1, 1)], max(last_s, edges_s[0] + tolerance_s)]
