"""A run's clock maps: from its data, from its probes, or as the user gives them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from powermemo_gui.analysis.alignment.load import Load, build_cpu_load, build_pin_load
from powermemo_gui.analysis.alignment.matching import Undecided, match_by_search, match_near_guess
from powermemo_gui.analysis.alignment.refinement import Match
from powermemo_gui.analysis.alignment.search import Guess
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.clocks import HOST, ClockGraph, ClockMap, TimeTransform
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.records import Activity
from powermemo_gui.core.streams import Rail, Stream
from powermemo_gui.core.units import format_si
from powermemo_gui.devices.clock_probes import find_awake_intervals
from powermemo_gui.runfile.reader import RunFile
from powermemo_gui.runfile.signal import Signal

_MAX_AWAKE_SPANS = 32
# With more samples than this, or with probes, the first rail that matches is used.
_MAX_ROWS_TO_COMPARE_RAILS = 2_000_000


def list_clock_pairs(run: RunFile) -> Iterator[tuple[Activity, Stream]]:
    """Yield each log with each meter that has another clock. Of the log there are only its spans."""
    for boot in run.boots:
        log = Activity(boot, spans=run.spans[boot.clock])
        for stream in run.streams:
            if log.get_logged_range_ns() and stream.clock != boot.clock and list_cpu_signals(run, stream):
                yield log, stream


def get_first_clock_pair(run: RunFile) -> tuple[Activity, Stream]:
    """Return the first of `list_clock_pairs`. Raise `InputError` if there is none."""
    pair = next(list_clock_pairs(run), None)
    if not pair:
        raise InputError(
            "This run has no meter and activity log with two clocks, so there is nothing to align."
        )
    return pair


def describe_alignment(run: RunFile, maps: Sequence[ClockMap]) -> str:
    """Return a sentence on how `maps` align the first log with the first meter."""
    log, stream = get_first_clock_pair(run)
    direct = find_direct_map(maps, log.boot.clock, stream.clock)
    error_s = _get_bound_s(maps, log.boot.clock, stream.clock)
    bound = "error not known" if error_s is None else f"within {format_si(error_s, 's', 3)}"
    return f"Aligned by {direct.describe_alignment() if direct else 'two-way probes'}; {bound}."


def list_cpu_signals(run: RunFile, stream: Stream) -> list[tuple[Rail, Signal]]:
    """Return the meter's rails that may follow the CPUs, likeliest first, each on its own clock."""
    rails = [rail for rail in run.rails if rail.stream == stream.name]
    rails = [rail for role in ("cpu", "system") for rail in rails if rail.role == role] or rails
    signals = []
    for rail in rails:
        signal = run.local_signals.get((rail.name, "power")) or run.local_signals.get((rail.name, "current"))
        if signal and signal.samples.row_count:
            signals.append((rail, signal))
    return signals


def compute_maps_from_data(run: RunFile) -> tuple[list[ClockMap], list[Undecided]]:
    """Return the maps that the data give more exactly than the probes, then the probes'; and the failures."""
    probed_maps = run.fit_clock_maps()
    data_maps: dict[tuple[str, str], ClockMap] = {}
    failures: dict[tuple[str, str], Undecided] = {}
    matched_clocks = set()
    # Streams that share a clock share a map, so one that follows the CPUs is enough.
    for log, stream in list_clock_pairs(run):
        clocks = log.boot.clock, stream.clock
        result = _find_best_map(run, run.read_boot_activity(log.boot), stream, probed_maps)
        if isinstance(result, Undecided):
            failures.setdefault(clocks, result)
            continue
        matched_clocks.add(clocks)
        bound_s = (
            _get_bound_s([*data_maps.values()], *clocks)
            if clocks in data_maps
            else _get_bound_s(probed_maps, *clocks)
        )
        if bound_s is None or (result.error_s or 0) < bound_s:
            data_maps[clocks] = result
    unmatched = [failure for clocks, failure in failures.items() if clocks not in matched_clocks]
    return [*data_maps.values(), *probed_maps], unmatched


def find_direct_map(maps: Sequence[ClockMap], source: str, target: str) -> ClockMap | None:
    """Return the first of `maps` from the clock `source` to the clock `target`, if there is one."""
    matching = (clock_map for clock_map in maps if (clock_map.source, clock_map.target) == (source, target))
    return next(matching, None)


def build_transform(
    maps: Sequence[ClockMap], source: str, origin_ns: int, target: str, zero_ns: int
) -> TimeTransform | None:
    """Return the map from seconds since `origin_ns` on `source` to seconds since `zero_ns` on `target`."""
    timeline = ClockGraph(target, zero_ns, maps)
    return timeline.get_transform(source, origin_ns) if timeline.is_connected(source) else None


def nudge_maps(run: RunFile, maps: Sequence[ClockMap], later_s: float, drift: float) -> list[ClockMap]:
    """Return `maps` with all activity `later_s` later, and by `drift` more as its log goes on."""
    nudged_maps = []
    for log, stream in list_clock_pairs(run):
        start_ns, end_ns = log.get_logged_range_ns() or (0, 0)
        warp = build_transform(maps, log.boot.clock, start_ns, stream.clock, stream.origin_ns)
        if warp:
            length_s = (end_ns - start_ns) / 1e9
            knots_s = np.unique(np.r_[0, warp.local_s.clip(0, length_s), length_s].round(6))
            source_ns = _convert_to_ns(start_ns, knots_s)
            target_ns = _convert_to_ns(
                stream.origin_ns, warp.to_run_time(knots_s) + later_s + drift * knots_s
            )
            nudged_maps.append(
                ClockMap(log.boot.clock, stream.clock, source_ns, target_ns, "a nudge by hand")
            )
    return nudged_maps + run.fit_clock_maps()


def _get_bound_s(maps: Sequence[ClockMap], source: str, target: str) -> float | None:
    """Return the error bound between two clocks, which are tied directly or through the host's."""
    direct = find_direct_map(maps, source, target)
    if direct:
        return direct.error_s
    errors_s = [
        clock_map.error_s
        for clock_map in maps
        if clock_map.source in (source, target) and clock_map.target == HOST
    ]
    if len(errors_s) != len({source, target} - {HOST}) or None in errors_s:
        return None
    return sum(filter(None, errors_s))


def _find_best_map(
    run: RunFile, activity: Activity, stream: Stream, probed_maps: list[ClockMap]
) -> ClockMap | Undecided:
    """Return the map with the smallest bound among those from the meter's sync pin and its rails."""
    spans_ns = find_awake_intervals(np.array(activity.get_logged_range_ns()), activity.spans)
    spans_ns = [(start, end) for start, end in spans_ns if start < end] or spans_ns  # a log may end asleep
    if len(spans_ns) > _MAX_AWAKE_SPANS:
        return Undecided(f"the board slept over {_MAX_AWAKE_SPANS} times, and each sleep may move its clock")
    maps: list[ClockMap] = []
    failures = []
    for rail, signal in list_cpu_signals(run, stream):
        if maps and (probed_maps or signal.samples.row_count > _MAX_ROWS_TO_COMPARE_RAILS):
            break
        loads = [build_cpu_load(activity, span_ns, rail.cpus) for span_ns in spans_ns]
        matches = _match_loads(loads, signal, activity.boot.clock, maps[:1] or probed_maps, searches=not maps)
        if isinstance(matches, Undecided):
            failures.append(matches)
        else:
            maps.append(_build_map(activity, signal, matches, f"matching activity to rail {rail.name}"))
    pins = [channel.name for channel in stream.channels if channel.pin == "sync"]
    if pins and len(activity.pins):
        signal = run.open_channel_signal(
            stream, pins[0]
        )  # it has no summaries, so a search would read all of it
        loads = [build_pin_load(activity, span_ns) for span_ns in spans_ns]
        matches = _match_loads(loads, signal, activity.boot.clock, probed_maps, searches=False)
        if not isinstance(matches, Undecided):
            maps.insert(0, _build_map(activity, signal, matches, f"the pulses on pin {pins[0]}"))
    return min(maps, key=lambda clock_map: clock_map.error_s or 0) if maps else failures[0]


def _match_loads(
    loads: list[Load], signal: Signal, log_clock: str, known_maps: list[ClockMap], searches: bool
) -> list[tuple[Load, Match]] | Undecided:
    """Match the load of each span awake by itself, since a board may count a sleep to a second only.

    Unless it `searches`, it looks only where `known_maps` put the load, if they tie the two clocks.
    """
    matches = []
    for load in loads:
        guess = _convert_to_guess(known_maps, log_clock, load, signal)
        if guess and not searches:
            match = match_near_guess(load, signal, guess)
        else:
            match = match_by_search(load, signal, guess)
        if isinstance(match, Undecided):
            if len(loads) == 1:
                return match
            return Undecided(f"the board slept, and in one span awake {match.reason}")
        matches.append((load, match))
    return matches


def _convert_to_guess(maps: list[ClockMap], clock: str, load: Load, signal: Signal) -> Guess | None:
    """Return the relation that `maps` give between the log's `clock` and the meter's, as a line."""
    meter_clock = signal.samples.stream.clock
    warp = build_transform(maps, clock, load.origin_ns, meter_clock, signal.samples.origin_ns)
    bound_s = _get_bound_s(maps, clock, meter_clock)
    if not warp or bound_s is None:
        return None
    time_s = np.linspace(0, load.length_s, 9)
    shift_s = warp.to_run_time(time_s) - time_s
    drift = (shift_s[-1] - shift_s[0]) / load.length_s
    return Guess(0, shift_s[0], drift, bound_s + np.abs(shift_s - shift_s[0] - drift * time_s).max())


def _build_map(
    activity: Activity, signal: Signal, matches: list[tuple[Load, Match]], method: str
) -> ClockMap:
    if len(activity.pins):
        load, match = matches[0]
        triggered = _anchor_at_trigger(int(activity.pins["time_ns"][0]), signal, load, match)
        if triggered:
            matches = [(load, triggered), *matches[1:]]
            method = f"the start trigger, and {method}"
    knots: list[tuple[int, int]] = []
    for load, match in matches:
        source_ns = _convert_to_ns(load.origin_ns, match.shift.knots_s)
        target_ns = _convert_to_ns(signal.samples.origin_ns, match.shift.to_meter(match.shift.knots_s))
        for knot in zip(source_ns, target_ns, strict=True):
            if not knots or (knot[0] > knots[-1][0] and knot[1] > knots[-1][1]):
                knots.append(knot)
    lag_s = max(match.lag_s for _, match in matches)
    if lag_s:
        method += f", less a supply filter of {format_si(lag_s, 's', 2)}"
    source_ns, target_ns = zip(*knots, strict=True)
    error_s = max(match.error_s for _, match in matches)
    return ClockMap(activity.boot.clock, signal.samples.stream.clock, source_ns, target_ns, method, error_s)


def _anchor_at_trigger(edge_ns: int, signal: Signal, load: Load, match: Match) -> Match | None:
    """Return `match` moved to put `edge_ns` at the meter's start, if that edge started the meter.

    No supply filter delays a trigger.
    """
    edge_s = match.shift.to_meter(np.array([(edge_ns - load.origin_ns) / 1e9]))[0]
    difference_s = float(edge_s - signal.get_local_extent_s()[0])
    period_s = signal.samples.stream.period_s
    if abs(difference_s) > match.error_s + period_s or match.lag_s < 2 * period_s:
        return None
    error_s = 2 * (match.error_s - match.delay_bound_s) + period_s
    return replace(match, shift=match.shift.add_offset(-difference_s), error_s=error_s)


def _convert_to_ns(origin_ns: int, times_s: Floats) -> tuple[int, ...]:
    return tuple(origin_ns + round(time_s * 1e9) for time_s in times_s.tolist())
