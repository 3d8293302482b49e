"""The checks of `powermemo doctor` and the window's Bench page. None runs a hook or changes an output."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from powermemo_gui.analysis.run import Run
from powermemo_gui.core.errors import Cancelled, PowerMemoError, format_error
from powermemo_gui.core.table import Table
from powermemo_gui.core.units import format_si
from powermemo_gui.devices.protocols import UserPrompt
from powermemo_gui.experiment.bench_tools.manual_control import (
    control_attenuators,
    control_supply,
    describe_supply,
)
from powermemo_gui.experiment.bench_tools.sampling import sample_meters
from powermemo_gui.experiment.config.bench import Bench
from powermemo_gui.experiment.config.drivers import get_driver_errors
from powermemo_gui.instruments.link import find_visa_library
from powermemo_gui.instruments.meters.nidaq_settings import NiSettings
from powermemo_gui.target.checklist import COLUMNS, FAILED, MISSING, OK, WARNING, CheckRow, check_target
from powermemo_gui.target.deploy.compiler import ARCHITECTURES, can_build

logger = logging.getLogger(__name__)

# The key path of a table in the bench file, such as ("rails", "CPU").
TablePath = tuple[str, ...]


def check_bench(bench: Bench, prompt: UserPrompt) -> Table:
    """Check the instruments and then the target. A bench with no instruments gets `check_connection`."""
    if bench.virtual or not (bench.meters or bench.attenuators or bench.supply):
        return check_connection(bench, prompt)
    rows = check_instruments(bench, prompt).rows
    if bench.target.host:
        rows += check_target(bench.target, prompt).rows
    return Table("checks", COLUMNS, rows)


def check_connection(bench: Bench, prompt: UserPrompt) -> Table:
    """Check the target, or this computer's compilers and drivers if there is no real target."""
    if bench.virtual or not bench.target.host:
        bench.build_devices()
        return Table("checks", COLUMNS, tuple(_check_host(bench)))
    return check_target(bench.target, prompt)


def check_instruments(bench: Bench, prompt: UserPrompt, only: TablePath = ()) -> Table:
    """Check every instrument, or the one at the key path `only`."""
    rows: list[CheckRow] = []
    if (bench.meters or bench.virtual) and only[:1] in ((), ("meters",)):
        rows += _check_meters(bench, prompt, only[1] if only else None)
    for name in bench.attenuators:
        if only in ((), ("attenuators", name)):
            prompt.report_state("asking the attenuator")
            rows += _run_check(f"Attenuator {name}", partial(_check_attenuator, bench, name))
    if bench.supply and only in ((), ("supply",)):
        prompt.report_state("asking the supply")
        rows += _run_check("Supply", partial(_check_supply, bench))
    hooks = [name for name, value in bench.hooks if isinstance(value, str)]
    if hooks and not only:
        rows.append(("Hooks", OK, f"Not tried, since only a run starts them: {', '.join(hooks)}"))
    return Table("checks", COLUMNS, tuple(rows))


def _run_check(
    check_name: str, check: Callable[[], Iterable[CheckRow]], error_status: str = FAILED
) -> list[CheckRow]:
    """Return the rows of `check`, or one row with its error."""
    try:
        return list(check())
    except Cancelled:
        raise
    except (PowerMemoError, OSError) as error:
        logger.info("The check '%s' failed: %s", check_name, error)
        return [(check_name, error_status, format_error(error))]


def _check_meters(bench: Bench, prompt: UserPrompt, only: str | None) -> list[CheckRow]:
    """Sample the meters together. If that fails, sample each separately to find the cause."""

    def check_samples(name: str | None) -> list[CheckRow]:
        with sample_meters(bench, prompt, name) as run:
            return list(_check_readings(run))

    names = [only] if only else list(bench.meters)
    combined_rows = _run_check(
        f"Meter {names[0]}" if len(names) == 1 else "Meters", partial(check_samples, only)
    )
    if len(names) < 2 or len(combined_rows) > 1:
        return combined_rows
    separate_rows = [
        row for name in names for row in _run_check(f"Meter {name}", partial(check_samples, name))
    ]
    is_error_reproduced = combined_rows[0][1:] in [row[1:] for row in separate_rows]
    return separate_rows if is_error_reproduced else separate_rows + combined_rows


def _check_readings(run: Run) -> Iterator[CheckRow]:
    table = run.rails()
    for stream in run.file.streams:
        label = run.details.facts["meter"][stream.name]
        inputs = ", ".join(channel.name for channel in stream.channels)
        rate = format_si(1 / stream.period_s, "S/s", 3)
        yield f"Meter {stream.name}", OK, f"{label}: {inputs} at {rate} ({stream.source})"
        for pin in (channel for channel in stream.channels if channel.pin):
            volts = run.file.read_channel(stream, pin.name)
            yield f"Pin {pin.name}", OK, f"The {pin.pin} pin reads {volts.min():.2f} to {volts.max():.2f} V"
    notes = list(table.notes)
    for row in table:
        means = {"W": row["mean_power_w"], "A": row["mean_current_a"]}
        reading = ", ".join(format_si(value, unit) for unit, value in means.items() if value is not None)
        rail_notes = [note for note in notes if note.startswith(f"Rail '{row['rail']}'")]
        notes = [note for note in notes if note not in rail_notes]
        flags = set(re.findall(r"[\w-]+", row["flags"]))
        if not reading or flags & {"clipped", "negative"}:
            status = FAILED
        elif rail_notes:
            status = WARNING
        else:
            status = OK
        summary = reading or "No reading"
        if row["parent"]:
            summary += f", inside {row['parent']}"
        yield f"Rail {row['rail']}", status, ". ".join([summary, *(note.rstrip(".") for note in rail_notes)])
    yield from (("Meters", WARNING, note) for note in notes)


def _check_attenuator(bench: Bench, name: str) -> Iterator[CheckRow]:
    yield f"Attenuator {name}", OK, f"It stands at {control_attenuators(bench, only=name)[name]:g} dB"


def _check_supply(bench: Bench) -> Iterator[CheckRow]:
    state = control_supply(bench)
    settings = bench.supply
    config = bench.build_supply_config()
    assert settings and config
    config.check_rails(state.set_v if config.voltage_v is None else config.voltage_v)
    too_high = state.set_v > settings.max_voltage_v or state.limit_a > settings.max_current_a
    advice = ". That is over this bench's maximum: set it lower" if too_high else ""
    yield "Supply", WARNING if too_high or state.limited else OK, describe_supply(state) + advice


def _check_host(bench: Bench) -> Iterator[CheckRow]:
    if bench.virtual:
        yield "Virtual bench", OK, "Needs nothing. Name a target or a bench to check real ones"
    else:
        yield "Target", MISSING, "None is named, so runs record power alone"
    buildable = [name for name, architecture in ARCHITECTURES.items() if can_build(architecture)]
    advice = "" if len(buildable) == len(ARCHITECTURES) else ". For the rest: pip install ziglang"
    yield (
        "Compilers",
        MISSING if advice else OK,
        f"The daemon can be built for {', '.join(buildable) or 'no board'}{advice}",
    )

    def find_ni_cards() -> Iterator[CheckRow]:
        yield "NI-DAQmx", OK, ", ".join(card.label for card in NiSettings.find()) or "Installed, with no card"

    yield from _run_check("NI-DAQmx", find_ni_cards, MISSING)
    library = find_visa_library()
    if library:
        yield "VISA", OK, library
    else:
        yield (
            "VISA",
            MISSING,
            "LAN and serial instruments work. For GPIB or USB, install NI-VISA or Keysight's IO Libraries",
        )
    yield from ((f"Driver {name}", MISSING, problem) for name, problem in get_driver_errors().items())
