"""The alignments that a user can ask for, at an import or later. No raw data changes."""

from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

from powermemo_gui.analysis.alignment.maps import (
    compute_maps_from_data,
    get_first_clock_pair,
    list_clock_pairs,
    nudge_maps,
)
from powermemo_gui.core.clocks import ClockMap
from powermemo_gui.core.errors import InputError
from powermemo_gui.devices.clock_probes import MAX_DRIFT
from powermemo_gui.runfile.reader import RunFile
from powermemo_gui.runfile.recovery import reopen_run
from powermemo_gui.runfile.time_mapping import map_to_run_time

AUTO = "auto"
SAME_CLOCK = "same-clock"
PROBES = "probes"
_MAX_NUDGE_S = 1e6
_MAX_NUDGE_PPM = 100e6 * MAX_DRIFT


def parse_offset(align: object) -> int:
    """Return the offset in ns, which is 0 for `SAME_CLOCK`. Raise `InputError` if `align` is no offset."""
    text = str(align).strip().lower()
    if text == SAME_CLOCK:
        return 0
    try:
        offset_s = Decimal(text if "." in text else text.replace(",", "."))
        offset_ns = int(offset_s.scaleb(9).to_integral_value())
        if abs(offset_ns) < 2**62:
            return offset_ns
    except (ValueError, ArithmeticError):
        pass
    raise InputError(
        f"The alignment cannot be '{str(align)[:40]}'. Use {AUTO}, {SAME_CLOCK}, or the seconds that must be "
        "added to activity times to get the power file's."
    )


def format_seconds(time_ns: int) -> str:
    """Return `time_ns` as seconds, with every digit."""
    return f"{Decimal(time_ns).scaleb(-9).normalize():f}"


def select_maps(
    run: RunFile, align: object = None, later_s: float = 0, drift_ppm: float = 0
) -> list[ClockMap]:
    """Return the maps for `align`, or with None the run's own, with the activity nudged.

    It moves by `later_s`, and by `drift_ppm` as it goes on. Raise `InputError` if `align` does not apply to
    the run or the data do not decide.
    """
    if not (abs(later_s) <= _MAX_NUDGE_S and abs(drift_ppm) <= _MAX_NUDGE_PPM):
        raise InputError(
            f"A nudge can be up to {_MAX_NUDGE_S:g} s and {_MAX_NUDGE_PPM:g} ppm. Give a smaller one."
        )
    get_first_clock_pair(run)
    maps = run.clock_maps if align is None else _compute_maps(run, str(align).strip().lower())
    return nudge_maps(run, maps, later_s, drift_ppm / 1e6) if later_s or drift_ppm else list(maps)


def store_maps(path: Path, maps: Sequence[ClockMap]) -> None:
    """Store `maps` in the run file `path`. Raise `InputError` if no log would overlap the power."""
    with reopen_run(path) as (run, writer):
        placed = map_to_run_time(run.local_signals, run.spans, maps)
        logs_s = [
            [
                placed.to_run_time_s(log.boot.clock, time_ns) or 0
                for time_ns in log.get_logged_range_ns() or ()
            ]
            for log, _ in list_clock_pairs(run)
        ]
        if not any(start_s < placed.extent_s[1] and end_s > 0 for start_s, end_s in logs_s):
            raise InputError(
                "That would put all the activity outside the power's recording. Choose another alignment."
            )
        writer.put_clock_maps(maps)
        writer.commit()


def _compute_maps(run: RunFile, align: str) -> list[ClockMap]:
    if align == AUTO:
        return _require_maps_from_data(run)
    probed_maps = run.fit_clock_maps()
    if probed_maps:
        if align != PROBES:
            raise InputError(f"This run was recorded, so choose {AUTO} or {PROBES}, or nudge it.")
        return probed_maps
    if align == PROBES:
        raise InputError(f"This run was imported, so choose {AUTO}, {SAME_CLOCK} or an offset, or nudge it.")
    method = "being the same clock" if align == SAME_CLOCK else "a given offset"
    error_s = 0.0 if align == SAME_CLOCK else None
    return [
        ClockMap(log.boot.clock, stream.clock, (0,), (parse_offset(align),), method, error_s)
        for log, stream in list_clock_pairs(run)
    ]


def _require_maps_from_data(run: RunFile) -> list[ClockMap]:
    maps, failures = compute_maps_from_data(run)
    if not failures:
        return maps
    if run.fit_clock_maps():
        advice = f"Keep the alignment, or choose {PROBES}"
    else:
        advice = (
            f"Use --align {SAME_CLOCK} if one clock stamped both, or --align SECONDS with what must be added "
            "to activity times to get the power file's"
        )
        if failures[0].offsets_ns:
            advice += f", such as {' or '.join(map(format_seconds, failures[0].offsets_ns))}"
    raise InputError(f"The clocks cannot be aligned from the data: {failures[0].reason}. {advice}.")
