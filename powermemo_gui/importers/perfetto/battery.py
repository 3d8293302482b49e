"""Battery counters, as a rail that measures only while the battery discharges."""

import numpy as np

from powermemo_gui.core.arrays import Array, Floats
from powermemo_gui.core.streams import Channel, Formula, Rail, Tap
from powermemo_gui.importers.perfetto import schema
from powermemo_gui.importers.perfetto.clocks import TraceClocks
from powermemo_gui.importers.perfetto.meters import ReadingStore, TraceMeter, build_stream
from powermemo_gui.importers.perfetto.wire import Fields

_FIELDS = ("current_ua", "voltage_uv", "charge_counter_uah", "energy_counter_uwh")
# On a charger the net current wanders about zero, so a few readings in a row prove no discharge.
MIN_DISCHARGE_READINGS = 10
_GAP_IN_STEPS = 5
# Some phones report mA as µA. A current that is this many times off the charge counter is not used.
_MAX_CURRENT_MISMATCH = 10


class BatteryCollector:
    """Call `add_packets` for each batch, then `build_meters`."""

    def __init__(self, clocks: TraceClocks) -> None:
        self._clocks = clocks
        self._readings = ReadingStore()

    def add_packets(self, packets: Fields) -> None:
        messages = packets.repeated["battery"]
        if not len(messages):
            return
        fields = schema.BATTERY.decode(messages)
        time_ns = self._clocks.convert_packet_times(packets, messages.parent)
        rows = np.column_stack([time_ns, *(fields.numbers[field] for field in _FIELDS)])
        names, name_index = fields.nested["name"].intern_strings()
        for index, name in enumerate(names):
            self._readings.add_rows(f"battery {name}".strip(), rows[name_index == index])

    def build_meters(self, notes: list[str]) -> list[TraceMeter]:
        """Return a meter for each battery that shows consumption. `notes` gets what was left out."""
        meters = (self._build_meter(name, notes) for name in self._readings.get_keys())
        return [meter for meter in meters if meter]

    def _build_meter(self, name: str, notes: list[str]) -> TraceMeter | None:
        rows = self._readings.get_rows(name)
        time_s = (rows[:, 0] - rows[0, 0]) / 1e9
        values = np.where(rows[:, 1:] == schema.ABSENT, np.nan, rows[:, 1:] / 1e6)
        reported_a, voltage_v, charge_ah, energy_wh = values.T
        voltage_v[voltage_v <= 0] = np.nan
        counted_a = _compute_drain_rate(time_s, charge_ah * 3600)
        counted_w = _compute_drain_rate(time_s, energy_wh * 3600)
        current_a = _choose_current(name, reported_a, counted_a, notes)
        power_w = current_a * voltage_v
        if np.isnan(power_w).all():
            power_w = counted_w
        if len(rows) < 2 or np.isnan([current_a, power_w]).all():
            notes.append(f"The {name} was left out: the trace has too few readings of its current or energy.")
            return None

        is_charging = (current_a < 0) | (power_w < 0) | (counted_a < 0) | (counted_w < 0)
        is_valid = _find_discharge_runs(is_charging)
        if not is_valid.any():
            notes.append(
                f"The {name} was left out: on a charger, its current is not the device's consumption."
            )
            return None
        if not is_valid.all():
            notes.append(f"The {name} was on a charger for part of the time, which counts as a gap.")
        columns = {
            channel: np.where(is_valid, samples, np.nan)
            for channel, samples in ((Channel("power", "W"), power_w), (Channel("current", "A"), current_a))
            if not np.isnan(samples).all()
        }
        formulas = {channel.name: Formula(Tap(channel.name)) for channel in columns}
        if "power" not in formulas:
            notes.append(
                f"The {name} gives charge but no energy, because the trace has no voltage. Record "
                "BATTERY_COUNTER_VOLTAGE too."
            )
        steps_s = np.diff(time_s, append=np.inf)
        step_s = np.median(steps_s[:-1])
        hold_s = np.where(steps_s > _GAP_IN_STEPS * step_s, step_s, steps_s)
        stream, block = build_stream(name.capitalize(), rows[:, 0], columns, hold_s)
        rail = Rail(name, "system", stream.name, formulas.get("power"), formulas.get("current"))
        return TraceMeter(stream, block, [rail])


def _compute_drain_rate(time_s: Floats, remaining: Floats) -> Floats:
    """Return how fast a coarse counter falls after each reading: the mean between the changes around it.

    It is NaN before the first change and after the last, where the part of a step is unknown.
    """
    known = np.flatnonzero(~np.isnan(remaining))
    changes = known[1:][np.diff(remaining[known]) != 0]
    rate = np.full(len(time_s), np.nan)
    if len(changes) >= 2:
        mean_rates = -np.diff(remaining[changes]) / np.diff(time_s[changes])
        rate[changes[0] : changes[-1]] = np.repeat(mean_rates, np.diff(changes))
    return rate


def _choose_current(name: str, reported_a: Floats, counted_a: Floats, notes: list[str]) -> Floats:
    """Return the discharge current: the reported one, checked against the charge counter where it falls."""
    if not np.nan_to_num(reported_a).any():
        return counted_a
    is_comparable = (counted_a > 0) & ~np.isnan(reported_a)
    if not is_comparable.any():
        return -reported_a
    ratio = reported_a[is_comparable].sum() / counted_a[is_comparable].sum()
    if not 1 / _MAX_CURRENT_MISMATCH < abs(ratio) < _MAX_CURRENT_MISMATCH:
        notes.append(
            f"The current of the {name} is {abs(ratio):.3g} times what its charge counter gives, so the "
            "counter was used."
        )
        return counted_a
    # Android specifies a negative current in discharge, but many drivers report a positive one.
    return reported_a * np.sign(ratio)


def _find_discharge_runs(is_charging: Array) -> Array:
    """Return which readings lie in a run of discharge that is long enough to rule out a charger."""
    if not is_charging.any():
        return ~is_charging
    run = np.cumsum(is_charging)
    run_lengths = np.bincount(run, ~is_charging)
    return ~is_charging & (run_lengths[run] >= MIN_DISCHARGE_READINGS)
