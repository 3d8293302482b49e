"""A table of time and power, current, voltage, energy or charge, as streams and rails."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.prefetch import prefetch_items
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.streams import Block, Channel, Formula, Rail, Stream, Tap
from powermemo_gui.core.units import format_si
from powermemo_gui.importers.power import columns as power_columns
from powermemo_gui.importers.power.columns import CHARGE, CURRENT, ENERGY, POWER, VOLTAGE
from powermemo_gui.importers.power.file import PowerFile
from powermemo_gui.importers.power.rail_selection import SelectedRail
from powermemo_gui.importers.power.rows import PowerRowReader
from powermemo_gui.importers.power.running_totals import RunningTotalCheck
from powermemo_gui.importers.power.sampling import HoldTimes
from powermemo_gui.importers.power.spool import Spool
from powermemo_gui.importers.request import ImportRequest
from powermemo_gui.runfile.writer import RunWriter
from powermemo_gui.tabular.reader import TextTable

CLOCK = "power file"
# Power samples miss what a running total accumulates between them, so a small difference is expected.
_NOTE_TOLERANCE = 0.02
_ERROR_TOLERANCE = 0.2


@dataclass(frozen=True, eq=False)
class PowerTrace:
    """`notes` are complete once `blocks` have been taken. `time_factor` is its unit of time, in seconds."""

    stream: Stream
    rails: list[Rail]
    blocks: Callable[[Progress], Iterator[Block]]
    row_count: int
    end_s: float
    time_factor: float | None
    notes: list[str]


@contextmanager
def read_power(
    file: PowerFile,
    rails: Sequence[SelectedRail],
    request: ImportRequest,
    spool_directory: Path | None,
    progress: Progress,
    head_only: bool = False,
) -> Iterator[list[PowerTrace]]:
    """Read the columns of `rails` into temporary files in `spool_directory`, and yield their traces.

    Rails that are sampled together share a trace and one pass over the file. Only a binary file, whose
    channels are read separately, can give several traces. Raises InputError if the file is unusable.
    """
    groups: dict[object, dict[str, dict[str, int]]] = {}
    for rail in rails:
        columns = _select_columns(file.head, rail)
        timing = file.timings.get(next(iter(columns.values())))
        columns = {unit: index for unit, index in columns.items() if file.timings.get(index) == timing}
        row_count = min(file.row_counts.get(index, 0) for index in columns.values())
        groups.setdefault((timing, row_count), {})[rail.name] = columns
    with ExitStack() as stack:
        traces = []
        for group in groups.values():
            members = [(rail, group[rail.name]) for rail in rails if rail.name in group]
            name = file.head.name if len(groups) == 1 else f"{file.head.name} ({members[0][0].name})"
            spool = stack.enter_context(closing(Spool(spool_directory)))
            traces.append(_read_trace(file, name, members, request, spool, progress, head_only))
        yield traces


def write_samples(writer: RunWriter, traces: Sequence[PowerTrace], progress: Progress) -> None:
    """Append all samples of `traces` to their streams in `writer`."""
    for trace in traces:
        for block in prefetch_items(trace.blocks(progress)):
            writer.append_samples(trace.stream.name, block)


def _read_trace(
    file: PowerFile,
    stream_name: str,
    members: Sequence[tuple[SelectedRail, dict[str, int]]],
    request: ImportRequest,
    spool: Spool,
    progress: Progress,
    head_only: bool,
) -> PowerTrace:
    """`members` are rails with their column indexes by unit. The blocks come from `spool`."""
    table = file.head
    rows = PowerRowReader(file, [index for _, columns in members for index in columns.values()], request)
    factors = {index: power_columns.get_unit_factor(table, index) for index in rows.columns}
    rows.read(spool, progress, head_only)
    sampling = HoldTimes(spool, request.max_gap_s)
    notes = list(dict.fromkeys(rows.notes))

    channels_by_index: dict[int, Channel] = {}
    rails = []
    has_sampled_rail = False
    for rail, columns in members:
        filled = _drop_empty_columns(table, rail, columns, rows.nonempty_columns)
        used = _check_totals(table, rail, filled, factors, spool, sampling, notes)
        if rail.voltage_v and not rail.shunt_ohms and VOLTAGE in rail.source.columns:
            ignored = table.format_headings([rail.source.columns[VOLTAGE]])
            notes.append(f"The given {rail.voltage_v:g} V was used in place of the column {ignored}.")
        texts = [table.headings[index].text for index in used.values()]
        for unit, index in used.items():
            text = table.headings[index].text
            channels_by_index[index] = Channel(
                text if len(set(texts)) == len(texts) else f"{text} ({unit})",
                unit,
                spool.types[str(index)].str,
                (0.0, factors[index]),
                cumulative=unit in (ENERGY, CHARGE),
            )
        has_sampled_rail |= not {ENERGY, CHARGE} & set(used)
        names = {unit: channels_by_index[index].name for unit, index in used.items()}
        power, current = _build_formulas(names, rail)
        rails.append(Rail(rail.name, rail.role, stream_name, power, current, rail.parent, rail.cpus))

    channels = tuple(channels_by_index.values())
    spool_names = [str(index) for index in channels_by_index]
    is_cumulative = any(channel.cumulative for channel in channels)
    stream = Stream(
        stream_name, CLOCK, "measured", channels, origin_ns=rows.origin_ns, step_s=sampling.step_s
    )
    if spool.is_uniform and not is_cumulative and (request.max_gap_s or sampling.step_s) >= sampling.step_s:
        stream = replace(
            stream,
            step_s=None,
            rate_hz=rows.timing.rate_hz if rows.timing else float(f"{1 / sampling.step_s:.15g}"),
        )

    def generate_blocks(progress: Progress) -> Iterator[Block]:
        if stream.rate_hz:
            for low, high in spool.iterate_windows():
                progress("Storing samples", low / spool.rows)
                yield Block([spool.read(name, low, high) for name in spool_names], low)
            return
        for low, time_s, hold_s in sampling.iterate_windows(is_cumulative):
            progress("Storing samples", low / spool.rows)
            yield Block([spool.read(name, low, low + len(time_s)) for name in spool_names], 0, time_s, hold_s)
        if request.max_gap_s is None and has_sampled_rail and sampling.gap_count:
            notes.append(
                f"Steps over five times the usual {sampling.step_s:g} s count as gaps ({sampling.gap_count} "
                "here). If the logger only slowed down, import again and set the longest step (--max-gap)."
            )

    end_s = float(spool.read_time_s(spool.rows - 1, spool.rows)[0]) + sampling.step_s
    return PowerTrace(stream, rails, generate_blocks, spool.rows, end_s, rows.time_factor, notes)


def _drop_empty_columns(
    table: TextTable, rail: SelectedRail, columns: dict[str, int], filled_indexes: set[int]
) -> dict[str, int]:
    """Return the `columns` that have values. Raises InputError if the rail's signal has none."""
    filled = {unit: index for unit, index in columns.items() if index in filled_indexes}
    empty = {unit: index for unit, index in columns.items() if unit not in filled}
    if empty and (rail.source.chosen in empty or not set(filled) - {VOLTAGE}):
        raise InputError(f"{table.name} has no values under {table.format_headings(list(empty.values()))}.")
    return filled


def _check_totals(
    table: TextTable,
    rail: SelectedRail,
    columns: dict[str, int],
    factors: dict[int, float],
    spool: Spool,
    sampling: HoldTimes,
    notes: list[str],
) -> dict[str, int]:
    """Return `columns` without unusable running totals. Negates the factor of a total that counts down."""
    names = {unit: table.headings[index].text for unit, index in columns.items()}
    for unit in (ENERGY, CHARGE):
        if unit not in names:
            continue
        check = RunningTotalCheck(unit, sampling.step_s, rail.voltage_v)
        for low, time_s, hold_s in sampling.iterate_windows(cumulative=True):
            si_values = {
                quantity: spool.read(str(index), low, low + len(time_s)) * abs(factors[index])
                for quantity, index in columns.items()
                if quantity in names
            }
            check.add(si_values, time_s, hold_s)
        defect = _find_defect(table.name, check, unit, names, rail.source.chosen)
        if defect:
            notes.append(f"'{names.pop(unit)}' was not used: it {defect}.")
            continue
        if check.is_remaining_capacity:
            factors[columns[unit]] *= -1
        notes += _describe_total(check, unit, names)
    return {unit: columns[unit] for unit in names}


def _find_defect(
    file: str, check: RunningTotalCheck, unit: str, names: dict[str, str], chosen: str | None
) -> str | None:
    """Return why a running total is ignored in favour of the other columns, or None.

    Raises InputError if no other column can replace it, or the user must choose between them.
    """
    if check.defect and (chosen == unit or not {POWER, CURRENT} & set(names)):
        raise InputError(f"{file}: '{names[unit]}' {check.defect}. Import a power or current column instead.")
    if check.defect or chosen == unit or not check.exceeds_tolerance(_ERROR_TOLERANCE):
        return check.defect
    if chosen:
        return _describe_disagreement(check, unit, names)
    raise InputError(
        f"{file}: '{names[unit]}' {_describe_disagreement(check, unit, names)}. Choose the one to trust "
        "with --column."
    )


def _describe_disagreement(check: RunningTotalCheck, unit: str, names: dict[str, str]) -> str:
    other = names.get(POWER if unit == ENERGY else CURRENT) or names[CURRENT if unit == ENERGY else POWER]
    counted, summed = (format_si(total, unit) for total in check.totals)
    return f"changes by {counted} where '{other}' gives {summed}"


def _describe_total(check: RunningTotalCheck, unit: str, names: dict[str, str]) -> Iterator[str]:
    if check.is_remaining_capacity:
        yield f"'{names[unit]}' falls, so it was read as what remains in a battery."
    elif {unit} == set(names):
        yield f"'{names[unit]}' was read as a running total."
    if check.exceeds_tolerance(_NOTE_TOLERANCE):
        yield f"'{names[unit]}' was used. It {_describe_disagreement(check, unit, names)}."


def _select_columns(table: TextTable, rail: SelectedRail) -> dict[str, int]:
    """Return the rail's columns, without those that an option or a better column makes redundant."""
    source = rail.source
    columns = source.columns
    if rail.shunt_ohms:
        power_columns.check_shunt(table, source)
        return {VOLTAGE: columns[VOLTAGE]}
    redundant = {POWER: {ENERGY, CHARGE}, CURRENT: {ENERGY, CHARGE, POWER}, CHARGE: {ENERGY, POWER}}.get(
        source.chosen or "", set()
    )
    if rail.voltage_v:
        redundant |= {VOLTAGE}
    columns = {unit: index for unit, index in columns.items() if unit not in redundant}
    with_units = {unit: index for unit, index in columns.items() if table.headings[index].unit}
    return with_units if {POWER, ENERGY} & set(with_units) else columns


def _build_formulas(names: dict[str, str], rail: SelectedRail) -> tuple[Formula | None, Formula | None]:
    """Return the power and current formulas. Each prefers a running total, then power, then current."""
    taps = {unit: Tap(name) for unit, name in names.items()}
    if rail.shunt_ohms:
        taps = {CURRENT: Tap(names[VOLTAGE], 1 / rail.shunt_ohms)}
    volts = rail.voltage_v
    measured_v = taps.get(VOLTAGE)

    def multiply_by_voltage(tap: Tap | None) -> Formula | None:
        if tap and volts:
            return Formula(replace(tap, gain=tap.gain * volts))
        return Formula(tap, times=measured_v) if tap and measured_v else None

    def make_formula(tap: Tap | None) -> Formula | None:
        return Formula(tap) if tap else None

    watts = taps.get(ENERGY) or taps.get(POWER)
    power = (
        make_formula(taps.get(ENERGY))
        or multiply_by_voltage(taps.get(CHARGE))
        or make_formula(watts)
        or multiply_by_voltage(taps.get(CURRENT))
    )
    current = make_formula(taps.get(CHARGE) or taps.get(CURRENT))
    if watts and not current and volts:
        current = Formula(replace(watts, gain=1 / volts))
    elif watts and not current and measured_v:
        current = Formula(watts, over=measured_v)
    return power, current
