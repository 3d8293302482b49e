"""A run's details as labelled text, the same in the window and in every export."""

from collections.abc import Iterator

import numpy as np

from powermemo_gui.core.counter_records import NO_SET
from powermemo_gui.core.streams import Formula, Tap
from powermemo_gui.core.units import format_si
from powermemo_gui.runfile.reader import RunFile

_METADATA_LABELS = {
    "cpus": "CPUs",
    "wifi": "Wi-Fi interface",
    "daemon_cpu_s": "the daemon's CPU time, with its start (s)",
    "frequency_mhz": "frequency (MHz)",
    "voltage_v": "voltage (V)",
    "current_limit_a": "current limit (A)",
    **{f"not_{name}": f"why {name} was not used" for name in ("module", "perf", "tracefs")},
}


def _format_value(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _describe_wifi(run: RunFile) -> Iterator[tuple[str, str]]:
    """Yield every value that the target reported, since roaming may change them."""
    links = run.read_links()

    def list_distinct(field: str) -> list[int]:
        return list(dict.fromkeys(links[field][~np.isnan(links[field])].astype(int).tolist()))

    values_by_label = {
        "channel": [_format_channel(frequency_mhz) for frequency_mhz in list_distinct("frequency_mhz")],
        "width": [f"{width_mhz} MHz" for width_mhz in list_distinct("width_mhz")],
        "power save": ["on" if is_on else "off" for is_on in list_distinct("power_save")],
        "packets from": list(dict.fromkeys(boot.packets for boot in run.boots if boot.packets)),
    }
    yield from ((f"Wi-Fi: {name}", "; ".join(values)) for name, values in values_by_label.items() if values)


def _describe_profiling(run: RunFile) -> Iterator[tuple[str, str]]:
    """Yield whether counters and call stacks were recorded. Both cost the target energy."""
    event_counts = [
        int((run.get_activity_array(boot, "events").read()["set"] == NO_SET).sum()) for boot in run.boots
    ]
    events = max(event_counts, default=0)
    if events:
        yield "Activity: events counted", str(events)
    if any(run.get_activity_array(boot, "samples").row_count for boot in run.boots):
        yield "Activity: call stacks", "sampled"


def _format_formula(formula: Formula) -> str:
    def format_tap(tap: Tap) -> str:
        zeroed = f"({tap.channel} − {tap.offset:g})" if tap.offset else tap.channel
        return zeroed if tap.gain == 1 else f"{zeroed} × {tap.gain:.6g}"

    return "watts = " + (" / " if formula.over else " × ").join(map(format_tap, formula.taps))


def _format_channel(frequency_mhz: int) -> str:
    if frequency_mhz < 3000:
        band = "2.4"
        base_mhz = 2407
    elif frequency_mhz < 5925:
        band = "5"
        base_mhz = 5000
    else:
        band = "6"
        base_mhz = 5950
    number = {2484: 14, 5935: 2}.get(frequency_mhz, (frequency_mhz - base_mhz) // 5)
    return f"{number} in the {band} GHz band ({frequency_mhz} MHz)"


def describe_run(run: RunFile) -> list[tuple[str, str]]:
    """Return the label and text of each detail of the run, its meters, clocks and target."""
    details = run.details
    lines = [
        ("Name", details.name),
        ("File", run.path.name),
        ("Created", details.created),
        ("Status", f"{details.status}. {details.message}" if details.message else details.status),
        ("Power source", details.source or "no meter"),
        ("Recorded", format_si(run.extent_s[1], "s", 6)),
    ]
    span_s = details.span_s
    if span_s:
        lines.append(
            ("The run itself", "from {:.6g} s to {:.6g} s; the rest is setting up and ending".format(*span_s))
        )
    for stream in run.streams:
        rate_text = (
            format_si(stream.rate_hz, "S/s")
            if stream.rate_hz
            else f"a sample every {format_si(stream.period_s, 's')}"
        )
        parts = (
            details.facts.get("meter", {}).get(stream.name),
            rate_text,
            ", ".join(channel.name for channel in stream.channels),
        )
        lines.append((f"Meter: {stream.name}", "; ".join(filter(None, parts))))
    lines += [
        ("Activity", f"{boot.recorder}, {boot.cpus} CPUs" if boot.cpus else boot.recorder)
        for boot in run.boots
    ]
    lines += _describe_profiling(run)
    lines += [(f"Rail: {rail.name}", _format_formula(rail.power)) for rail in run.rails if rail.power]
    lines += _describe_wifi(run)
    steps = run.read_attenuation()
    for index, name in enumerate(run.contents["attenuators"]):
        applied_db = steps["attenuation_db"][steps["attenuator"] == index]
        if len(applied_db):
            extremes_db = dict.fromkeys((applied_db.min(), applied_db.max()))
            lines.append(
                (f"Attenuator: {name}", " to ".join(f"{level_db:g}" for level_db in extremes_db) + " dB")
            )
    for clock_map in run.clock_maps:
        error = (
            "error not known"
            if clock_map.error_s is None
            else f"within {format_si(clock_map.error_s, 's', 3)}"
        )
        lines.append(
            (
                f"Clock: {clock_map.source}",
                f"tied to {clock_map.target} by {clock_map.describe_alignment()}; {error}",
            )
        )
    for group, facts in details.facts.items():
        lines += [
            (
                f"{group.capitalize()}: {_METADATA_LABELS.get(name) or name.replace('_', ' ')}",
                _format_value(value),
            )
            for name, value in facts.items()
            if not isinstance(value, list | dict) and value != "" and group != "meter"
        ]
    return [*lines, ("Written by", f"PowerMemo {details.product_version}")]
