"""The rails' energy between arbitrary cuts, with every joule in exactly one layer.

A *layer* is a rail minus the rails nested in it, so the layers add up to the outermost rails. *Cuts* are
ascending times; n + 1 cuts give arrays of n segments.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from powermemo_gui.analysis.waveform.quality import compute_noise_floor_w
from powermemo_gui.core.arrays import Floats, divide_or_nan, sum_by_group
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.spans import merge_spans
from powermemo_gui.core.streams import Rail
from powermemo_gui.core.time_range import TimeRange
from powermemo_gui.runfile.reader import RunFile
from powermemo_gui.runfile.signal import Signal


@dataclass(frozen=True, eq=False)
class MaskedSignal:
    """A rail's power, excluded while an enclosing rail has a gap, because the total is unknown then."""

    signal: Signal
    excluded_s: Floats

    def integrate(self, cuts_s: Floats) -> tuple[Floats, Floats]:
        """Return each segment's energy and measured time."""
        if not len(self.excluded_s):
            return self.signal.integrate(cuts_s)
        segment_count = len(cuts_s) - 1
        mask_edges_s = self.excluded_s.ravel()
        start, stop = np.searchsorted(mask_edges_s, cuts_s[[0, -1]], side="right")
        fine_cuts_s = np.sort(np.r_[cuts_s, mask_edges_s[start:stop]])
        is_included = np.searchsorted(mask_edges_s, fine_cuts_s[:-1], side="right") % 2 == 0
        segment = np.minimum(np.searchsorted(cuts_s, fine_cuts_s[:-1], side="right") - 1, segment_count - 1)
        energy_j, measured_s = self.signal.integrate(fine_cuts_s)
        return (
            sum_by_group(segment, energy_j * is_included, segment_count),
            sum_by_group(segment, measured_s * is_included, segment_count),
        )


@dataclass(frozen=True, eq=False)
class ExclusiveRail:
    """A layer: one rail's power minus that of the rails directly nested in it."""

    rail: Rail
    inclusive: MaskedSignal
    nested: tuple[MaskedSignal, ...]
    noise_floor_w: float

    @cached_property
    def clipped_s(self) -> Floats:
        """The spans in which this rail or a nested one clipped."""
        return merge_spans([part.signal.find_clipped_s() for part in (self.inclusive, *self.nested)])

    @property
    def follows_cpus(self) -> bool:
        """Whether its energy is attributed to the threads on the CPUs."""
        return self.rail.role in ("cpu", "system")

    @property
    def period_s(self) -> float:
        """The time resolution of its slowest signal."""
        return self.slowest_signal.samples.resolution_s

    @property
    def slowest_signal(self) -> Signal:
        signals = (part.signal for part in (self.inclusive, *self.nested))
        return max(signals, key=lambda signal: signal.samples.resolution_s)

    def integrate(self, cuts_s: Floats) -> tuple[Floats, Floats]:
        """Return each segment's energy and measured time."""
        energy_j, measured_s = self.inclusive.integrate(cuts_s)
        for part in self.nested:
            energy_j = energy_j - part.integrate(cuts_s)[0]
        return energy_j, measured_s


def build_layers(run: RunFile, rail_name: str | None) -> list[ExclusiveRail]:
    """Return a layer for each rail with a power signal, or one for all of the rail `rail_name`.

    Raises InputError if the run has no rail of that name.
    """
    rails = {rail.name: rail for rail in run.rails}
    if rail_name is not None and rail_name not in rails:
        raise InputError(f"This run has no rail '{rail_name}'. Its rails are: {', '.join(rails) or 'none'}.")
    signals = {
        name: signal for name in rails if rail_name in (None, name) and (signal := run.get_signal(name))
    }

    def list_ancestors(name: str) -> list[str]:
        """Return the enclosing rails that are in `signals`, the nearest first."""
        parent = rails[name].parent
        if parent is None:
            return []
        return [parent, *list_ancestors(parent)] if parent in signals else list_ancestors(parent)

    ancestors = {name: list_ancestors(name) for name in signals}
    enclosing_names = {ancestor for names in ancestors.values() for ancestor in names}
    gaps_s = {name: signals[name].find_gaps_s() for name in enclosing_names}
    masked_signals = {
        name: MaskedSignal(signal, merge_spans([gaps_s[ancestor] for ancestor in ancestors[name]]))
        for name, signal in signals.items()
    }
    return [
        ExclusiveRail(
            rails[name],
            masked_signals[name],
            tuple(masked_signals[child] for child in signals if ancestors[child][:1] == [name]),
            compute_noise_floor_w(run, rails[name]),
        )
        for name in signals
    ]


def integrate_layers(layers: list[ExclusiveRail], cuts_s: Floats) -> tuple[Floats, Floats]:
    """Return each segment's energy summed over `layers`, and its mean measured time. Zeros with no layer."""
    if not layers:
        return np.zeros(len(cuts_s) - 1), np.zeros(len(cuts_s) - 1)
    energies_j, measured_times_s = zip(*(layer.integrate(cuts_s) for layer in layers), strict=True)
    return np.sum(energies_j, 0), np.mean(measured_times_s, 0)


def get_min_resolved_duration_s(layers: list[ExclusiveRail]) -> float:
    """Return two periods of the slowest meter, which cannot separate a shorter slice from its neighbours."""
    return 2 * max((layer.period_s for layer in layers), default=0.0) * (1 - 1e-9)


def get_outer_signals(layers: list[ExclusiveRail]) -> list[MaskedSignal]:
    """Return the signals of the rails that are nested in no other."""
    nested_ids = {id(part) for layer in layers for part in layer.nested}
    return [layer.inclusive for layer in layers if id(layer.inclusive) not in nested_ids]


def integrate_outer_rails(
    layers: list[ExclusiveRail], cuts_s: Floats, span: TimeRange
) -> tuple[Floats, Floats, Floats]:
    """Return each segment's energy, mean power and mean measured time, over the outermost rails.

    Each rail's mean power is over its own measured time. Unmeasured energy and power are NaN.
    """
    integrals = [rail.integrate(cuts_s) for rail in get_outer_signals(layers)]
    # Both have the shape (rails, segments).
    energy_j, measured_s = np.array(integrals or np.zeros((1, 2, len(cuts_s) - 1))).swapaxes(0, 1)
    mean_w = divide_or_nan(energy_j, span.mask_unmeasured(measured_s, measured_s)).sum(0)
    mean_measured_s = measured_s.mean(0)
    return span.mask_unmeasured(energy_j.sum(0), mean_measured_s), mean_w, mean_measured_s


def merge_clipped_spans(layers: list[ExclusiveRail]) -> Floats:
    """Return the spans, shape (n, 2), in which any of `layers` clipped."""
    return merge_spans([layer.clipped_s for layer in layers])


def get_noise_floor_w(layers: list[ExclusiveRail]) -> float:
    """Return the highest noise floor of `layers`."""
    return max((layer.noise_floor_w for layer in layers), default=0.0)
