"""Zeroing: measures the offset and noise of a rail's current input while no current flows."""

import math
from dataclasses import dataclass

from powermemo_gui.core.errors import DeviceError, InputError
from powermemo_gui.core.units import format_si
from powermemo_gui.devices.protocols import UserPrompt
from powermemo_gui.experiment.bench_tools.manual_control import control_supply
from powermemo_gui.experiment.bench_tools.sampling import sample_meters
from powermemo_gui.experiment.config.bench import Bench
from powermemo_gui.instruments.meters.rails import compute_full_scale, describe_channel_setting

# Fractions of an input's range. A larger reading is current that still flows, not an offset.
_MAX_SHUNT_OFFSET = 0.005
_MAX_AMPLIFIER_OFFSET = 0.1  # behind an amplifier or a current clamp
_MAX_OFF_CURRENT_A = 0.002


@dataclass(frozen=True)
class ZeroResult:
    """`settings` are keys for the rail's table in the bench file."""

    settings: dict[str, float | str]
    summary: str


def zero_rail(bench: Bench, name: str, prompt: UserPrompt, confirmed: bool = False) -> ZeroResult:
    """Measure the rail `name` for one second. Unless `confirmed`, first ask whether its current is off.

    Raises `InputError` if the rail cannot be zeroed, the user declines, or current still flows.
    """
    meter = next((meter_name for meter_name, rails in bench.wiring.by_meter.items() if name in rails), None)
    if meter is None:
        raise InputError(
            f"The bench has no rail '{name}'. Choose from: {', '.join(bench.rails) or 'none yet'}."
        )
    if bench.rails[name].power:
        raise InputError(f"Rail '{name}' takes its power from the meter, so it cannot be zeroed here.")
    if not (confirmed or prompt.confirm(_build_confirmation(bench, name))):
        raise InputError(
            "Nothing was zeroed. Switch the current off, and confirm that it is (--yes in a script)."
        )
    settings = bench.rails[name]
    unzeroed_bench = bench.model_copy(
        update={"rails": bench.rails | {name: settings.model_copy(update={"zeroed_on": None})}}
    )
    with sample_meters(unzeroed_bench, prompt, meter) as run:
        rail = next(candidate for candidate in run.file.rails if candidate.name == name)
        (stream,) = run.file.streams
        assert rail.current
        tap = rail.current.value
        values = run.file.read_channel(stream, rail.current.value.channel)
        clipped = run.rails(rail=name).clipped
    if len(values) < 2:
        raise DeviceError("The meter gave too few samples in a second to find its noise. Raise its rate.")
    channel = stream.channels[stream.index(tap.channel)]
    zero = float(values.mean())
    noise = float(values.std())
    offset = format_si(zero * tap.gain, "A", 3)
    is_bare_shunt = abs(settings.gain) == 1 and not settings.clamp_v_per_a
    max_fraction = _MAX_SHUNT_OFFSET if is_bare_shunt else _MAX_AMPLIFIER_OFFSET
    if clipped or abs(zero) > max_fraction * (compute_full_scale(channel) or math.inf):
        raise InputError(
            f"Rail '{name}' reads {offset}, which is too much for an offset. Switch its current off first."
        )
    return ZeroResult(
        {
            "zero": float(f"{zero:.6g}"),
            "noise": float(f"{noise:.3g}"),
            "zeroed_on": describe_channel_setting(channel),
        },
        f"Rail '{name}' is zeroed: an offset of {offset}, with {format_si(noise * abs(tap.gain), 'A', 2)} of "
        "noise.",
    )


def _build_confirmation(bench: Bench, name: str) -> str:
    current_a = control_supply(bench).measured_a if bench.supply else 0
    warning = (
        f"The supply is giving {format_si(current_a, 'A', 3)}. " if current_a > _MAX_OFF_CURRENT_A else ""
    )
    return f"{warning}Whatever flows through '{name}' now will be missing from every run. Is its current off?"
