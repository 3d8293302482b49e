"""Nests a trace's rails in the battery or supply that feeds them, so that no joule counts twice."""

from dataclasses import replace

import numpy as np

from powermemo_gui.core.streams import Rail
from powermemo_gui.importers.perfetto.meters import TraceMeter
from powermemo_gui.runfile.time_mapping import LOW_COVERAGE


def nest_rails(meters: list[TraceMeter], notes: list[str]) -> list[TraceMeter]:
    """Return `meters`, in which each rail of role `system` is the others' parent or has no power signal.

    The parent's role is `other` if there are CPU rails, because what remains of it does not follow the
    CPUs. Batteries with no other rail beside them add up, and are left as they are.
    """
    powered = [(meter, rail) for meter in meters for rail in meter.rails if rail.power]
    supplies = [rail.name for _, rail in powered if rail.role == "system"]
    has_energy_counters = any(meter.stream.channels[0].cumulative for meter, _ in powered)
    if not supplies or not has_energy_counters or len(powered) == 1:
        return meters
    parent = _choose_parent(powered)
    has_cpu_rails = any(rail.role == "cpu" for _, rail in powered)

    def nest_rail(rail: Rail) -> Rail:
        if rail.name == parent:
            return replace(rail, role="other" if has_cpu_rails else "system")
        if rail.name in supplies:
            return replace(rail, power=None)
        return replace(rail, parent=parent) if rail.power else rail

    if parent:
        notes.append(f"The other rails lie inside {parent}, so they are taken out of it and count once.")
    notes += [
        f"The energy of {name} was left out, so that no joule counts twice: it overlaps the other rails, but "
        "has gaps or measures less than they do."
        for name in supplies
        if name != parent
    ]
    nested = []
    for meter in meters:
        rails = [rail for rail in map(nest_rail, meter.rails) if rail.power or rail.current]
        if rails:
            nested.append(replace(meter, rails=rails))
    return nested


def _choose_parent(powered: list[tuple[TraceMeter, Rail]]) -> str | None:
    """Return the largest supply that measures at least as much as the other rails, throughout their time.

    A rail does not count during its parent's gaps, so a supply with gaps would hide energy.
    """
    start_ns = min(meter.stream.origin_ns for meter, _ in powered)
    end_ns = max(meter.get_end_ns() for meter, _ in powered if meter.stream.channels[0].cumulative)
    load_w = sum(_compute_mean_power_w(meter, rail) for meter, rail in powered if rail.role != "system")
    candidates = {}
    for meter, rail in powered:
        covered_ns = min(meter.get_end_ns(), end_ns) - meter.stream.origin_ns
        if rail.role == "system" and covered_ns >= LOW_COVERAGE * (end_ns - start_ns):
            candidates[rail.name] = _compute_mean_power_w(meter, rail)
    sufficient = [name for name, power_w in candidates.items() if power_w >= load_w]
    return max(sufficient, key=candidates.__getitem__, default=None)


def _compute_mean_power_w(meter: TraceMeter, rail: Rail) -> float:
    """Return the rail's mean power, or NaN if its samples have a gap."""
    assert rail.power and meter.block.time_s is not None and meter.block.hold_s is not None
    index = meter.stream.index(rail.power.value.channel)
    channel = meter.stream.channels[index]
    samples = meter.block.samples[index] * channel.scale[1]
    if channel.cumulative:
        return float(np.diff(samples).clip(min=0).sum() / meter.block.time_s[-1])
    if (meter.block.hold_s[:-1] < np.diff(meter.block.time_s)).any():
        return np.nan
    return float(np.average(samples, weights=meter.block.hold_s))
