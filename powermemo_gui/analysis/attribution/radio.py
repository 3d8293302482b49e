"""The radio's part of a rail that feeds the whole board: its states, and a layer for their energy."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from powermemo_gui.analysis.attribution.response import StepSignals
from powermemo_gui.analysis.waveform.rails import ExclusiveRail, MaskedSignal
from powermemo_gui.analysis.wifi.energy import TAIL_CAP_S
from powermemo_gui.analysis.wifi.traffic import Traffic
from powermemo_gui.core.arrays import Floats, Ints
from powermemo_gui.core.spans import contains_times, merge_spans
from powermemo_gui.core.streams import Rail

# The radio has one level while it receives, one while it sends, and one in each of these times after a frame.
_TAIL_EDGES_S = np.array([0, 0.002, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, TAIL_CAP_S])
RADIO_STATE_COUNT = 2 + len(_TAIL_EDGES_S) - 1
# A meter with longer samples cannot see single frames.
MAX_RESOLVED_PERIOD_S = 0.002


@dataclass(frozen=True, eq=False)
class RadioStates:
    """The radio is in `state[i]` from `time_s[i]` to `time_s[i + 1]`. `observed_s` is when that is known.

    The state is `RADIO_STATE_COUNT` while the radio is quiet or its rail has a gap.
    """

    time_s: Floats
    state: Ints
    watched_s: Floats

    @classmethod
    def from_traffic(
        cls, traffic: Traffic, layer: ExclusiveRail, extent_s: tuple[float, float]
    ) -> RadioStates:
        """Return the states over `extent_s`, for the rail of `layer`."""
        air = traffic.frames
        gaps_s = merge_spans([layer.inclusive.signal.find_gaps_s(), layer.inclusive.excluded_s])
        data_end_s = air["end_s"][air["is_data"]]
        next_data_s = np.r_[air["start_s"][air["is_data"]][1:], np.inf]
        tail_edges_s = data_end_s[:, None] + _TAIL_EDGES_S[1:]
        tail_edges_s = tail_edges_s[tail_edges_s < next_data_s[:, None]]
        edges_s = np.concatenate([air["start_s"], air["end_s"], tail_edges_s, gaps_s.ravel(), extent_s])
        time_s = np.unique(edges_s.clip(*extent_s))
        midpoint_s = (time_s[:-1] + time_s[1:]) / 2
        frame = air["start_s"].searchsorted(midpoint_s, "right") - 1
        is_on_air = midpoint_s < np.r_[air["end_s"], -np.inf][frame]
        since_data_s = (
            midpoint_s - np.r_[data_end_s, -np.inf][data_end_s.searchsorted(midpoint_s, "right") - 1]
        )
        state = np.where(is_on_air, air["sent"][frame], 1 + _TAIL_EDGES_S.searchsorted(since_data_s, "right"))
        state[contains_times(gaps_s, midpoint_s)] = RADIO_STATE_COUNT
        return cls(time_s, state, traffic.observed_s)

    def get_indicators(self) -> StepSignals:
        """Return a signal for each active state that is 1 while the radio is in it."""
        column = (self.state % RADIO_STATE_COUNT).astype(np.int32)[:, None]
        level = (self.state < RADIO_STATE_COUNT).astype(float)[:, None]
        return StepSignals(self.time_s[:-1], np.zeros(len(level), np.int32), column, level, RADIO_STATE_COUNT)


@dataclass(frozen=True, eq=False)
class RadioEstimate(MaskedSignal):
    """The radio draws `power_w[i]` above its quiet level from `time_s[i]` on, and `energy_j[i]` before it."""

    time_s: Floats
    power_w: Floats
    energy_j: Floats

    @classmethod
    def from_levels(cls, layer: ExclusiveRail, states: RadioStates, state_w: Floats) -> RadioEstimate:
        """Return the estimate for the rail of `layer`, given the power of each active state."""
        power_w = np.r_[np.r_[state_w, 0.0][states.state], 0.0]
        energy_j = np.r_[0, np.cumsum(power_w[:-1] * np.diff(states.time_s))]
        return cls(layer.inclusive.signal, layer.inclusive.excluded_s, states.time_s, power_w, energy_j)

    def integrate(self, cuts_s: Floats) -> tuple[Floats, Floats]:
        return self.compute_energy_j(cuts_s), super().integrate(cuts_s)[1]

    def compute_energy_j(self, cuts_s: Floats) -> Floats:
        """Return the energy drawn between each two of `cuts_s`."""
        return np.diff(np.interp(cuts_s, self.time_s, self.energy_j))

    def get_signal(self, start_s: float, end_s: float) -> StepSignals:
        """Return the power, from the step that is in force at `start_s` until `end_s`."""
        first, last = self.time_s.searchsorted([start_s, end_s], "right")
        steps = slice(max(first - 1, 0), max(last, 1))
        return StepSignals.from_levels(self.time_s[steps], self.power_w[steps])


def find_radio_host(layers: list[ExclusiveRail], traffic: Traffic) -> ExclusiveRail | None:
    """Return the one system layer, which must feed the radio, if `traffic` has frames with an owner."""
    systems = [layer for layer in layers if layer.rail.role == "system"]
    return systems[0] if len(systems) == 1 and (traffic.frames["task"] >= 0).any() else None


def separate_radio(
    layers: list[ExclusiveRail], host: ExclusiveRail, estimate: RadioEstimate
) -> list[ExclusiveRail]:
    """Return `layers` with `estimate` taken out of `host`, followed by a layer for it."""
    rail = Rail("radio", "wifi", host.rail.stream, None, parent=host.rail.name)
    remainder = replace(host, nested=(*host.nested, estimate))
    return [
        *(remainder if layer is host else layer for layer in layers),
        ExclusiveRail(rail, estimate, (), 0.0),
    ]
