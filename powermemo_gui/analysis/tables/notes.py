"""The notes that several tables share: caveats about the run, the range, the rails and the flags."""

import math
from collections.abc import Iterator

from powermemo_gui.analysis.activity.power_states import PowerStates
from powermemo_gui.analysis.flags import Flag, has_flag
from powermemo_gui.analysis.tables.query import Row, TableQuery
from powermemo_gui.core.spans import compute_overlap_s
from powermemo_gui.core.time_range import TimeRange
from powermemo_gui.core.units import format_si
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.signal import Signal

# A smaller fraction of a range's time or energy gets no note.
NOTABLE_FRACTION = 0.01
_MIN_FULL_COVERAGE = 0.999
# The relative difference between two meters that is put down to their calibration.
_METER_TOLERANCE = 0.02


def describe_run_status(details: RunDetails) -> Iterator[str]:
    """Yield a note if the run is incomplete, and the notes stored in it."""
    if details.status == "recording":
        yield "This run is still being recorded. The table covers what has been written so far."
    elif details.status == "interrupted":
        yield "The recording was interrupted. The table covers what was saved or recovered."
    elif details.status == "failed":
        yield f"The run failed: {details.message}"
    yield from details.notes


def describe_range(details: RunDetails, span: TimeRange) -> Iterator[str]:
    """Yield a note if `span` overlaps the sync patterns."""
    start_s, end_s = details.span_s or (span.start_s, span.end_s)
    overlap_s = max(min(end_s, span.end_s) - max(start_s, span.start_s), 0)
    outside_s = span.length_s - overlap_s
    if details.after_pattern and outside_s > NOTABLE_FRACTION * span.length_s:
        yield (
            f"{format_si(outside_s, 's', 3)} of this range is among the sync patterns. The run itself lasts "
            f"from {start_s:.7g} s to {end_s:.7g} s."
        )


def describe_model_range(outside_training_range: Signal | None, span: TimeRange) -> Iterator[str]:
    """Yield a note if the power model that replaced a meter had to extrapolate."""
    if not outside_training_range:
        return
    (outside_s,), (known_s,) = outside_training_range.integrate(span.cuts_s)
    if outside_s > NOTABLE_FRACTION * known_s:
        yield (
            f"For {outside_s / known_s:.0%} of this range the model was outside its training range, "
            "so do not trust it. Train it on such work too."
        )


def describe_rails(rail_rows: list[Row], powered_rails: set[str]) -> Iterator[str]:
    """Yield the measurement problems in `rail_rows`. `powered_rails` names those with a power signal."""
    if not rail_rows:
        yield "No meter was recorded, so energy is not known. A bench or the target's sensors give it."
    for row in rail_rows:
        name = f"Rail '{row['rail']}'"
        if row["rail"] not in powered_rails:
            yield f"{name} has no voltage, so it gives charge and no energy. Import it with a voltage."
        if row["coverage"] is not None and row["coverage"] < _MIN_FULL_COVERAGE:
            yield f"{name} was measured for only {row['coverage']:.1%} of this range. Gaps are left out."
        if row["clipped_s"]:
            yield (
                f"{name} clipped for {format_si(row['clipped_s'], 's', 3)}, so its energy is wrong. "
                "Choose a wider range or a smaller shunt, and record again."
            )
        if has_flag(row, Flag.NEAR_NOISE):
            yield (
                f"{name} is near its noise floor of {format_si(row['noise_floor_a'], 'A', 2)}. "
                "Choose a narrower range or a larger shunt."
            )
        nested_w = sum(
            child.get("mean_power_w") or 0 for child in rail_rows if child["parent"] == row["rail"]
        )
        if 0 < (row.get("mean_power_w") or 0) * (1 + _METER_TOLERANCE) < nested_w:
            yield f"The rails inside '{row['rail']}' add up to more than it does. Check that they lie in it."
        if has_flag(row, Flag.NEGATIVE):
            yield f"{name} has a negative mean. Its leads are probably swapped: check the polarity."


def describe_power_states(states: PowerStates) -> Iterator[str]:
    """Yield a note for each kind of power event that the log lacks."""
    if not states.has_causes:
        yield (
            "Interrupts and timers were not recorded, so a wake-up is told by its first process alone. "
            "They need root and tracefs on the target."
        )
    if not states.idle:
        yield "The log has no idle states, so an interrupt that ran no process is not counted."


def describe_wifi(query: TableQuery) -> Iterator[str]:
    """Yield the limits of the Wi-Fi attribution for `query`."""
    traffic = query.context.traffic
    wifi_rails = query.context.get_wifi_rails(query.rail)
    roles = {layer.rail.role for layer in query.layers}
    (lost_s,) = compute_overlap_s(traffic.lost_s, query.span.cuts_s)
    if lost_s > query.span.epsilon_s:
        yield (
            f"Packet records were lost for {format_si(lost_s, 's', 3)}, so bytes and packets are missing. "
            "Raise buffer_kb."
        )
    if not traffic.is_recorded and "wifi" in roles:
        yield "There are no packet records, so all Wi-Fi energy is unattributed."
    if query.context.is_wifi_estimated(query.rail):
        yield "Wi-Fi energy is estimated by a fit to the one rail. The quiet radio's counts as the CPU's."
    if not wifi_rails and (traffic.frames["task"] >= 0).any() and "system" in roles:
        yield (
            "The radio could not be told apart on this rail, so its energy counts as the CPU's. "
            "That takes a pre-roll in which it is quiet, and 100 samples a second or more."
        )
    if wifi_rails and traffic.frames["estimated"].sum() > traffic.frames["is_data"].sum() / 10:
        yield "Airtime is estimated from packets and the link's rate, since their frames were not seen."
    if any(math.isnan(rail.quiet_w) for rail in wifi_rails) and len(traffic.frames):
        yield "The radio was never quiet, so its energy between frames is unattributed. Add a pre-roll."


def describe_flags(rows: list[Row]) -> Iterator[str]:
    """Yield an explanation of the flags `unresolved` and `ambiguous`, if `rows` have them."""
    unresolved_count = sum(has_flag(row, Flag.UNRESOLVED) for row in rows)
    if unresolved_count:
        subject = "1 row is" if unresolved_count == 1 else f"{unresolved_count} rows are"
        is_fitted = all(row.get("method") == "fitted" for row in rows)
        effect = "the energy rests on the model" if is_fitted else "neighbours blur the energy"
        yield f"{subject} flagged unresolved: mostly shorter than two samples, so {effect}."
    if any(has_flag(row, Flag.AMBIGUOUS) for row in rows):
        yield "Rows flagged ambiguous cannot be told from those they ran with: run them apart, or for longer."
