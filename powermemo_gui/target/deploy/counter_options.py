"""Builds the daemon's counter options: events in the kernel's encoding, and the board's gauges."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from shlex import quote

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.records import parse_cpus
from powermemo_gui.counters.bandwidth import CONTROLLERS, detect_preset, select_preset
from powermemo_gui.counters.perf_events import (
    BANDWIDTH,
    GENERIC,
    RAW,
    PerfEvent,
    apply_preset,
    parse_event,
    parse_interval,
)
from powermemo_gui.target.board import Board

_MAX_GAUGES = 32
_MAX_COUNTERS = 96
# No PMU has this type, so the daemon reports the event as missing.
_NO_SUCH_TYPE = 2**31 - 1
_CONFIGS = "config", "config1", "config2"
_PMU_FILES = "*/type */cpumask */format/* */events/*"
_GAUGE_FILES = (
    "class/thermal/thermal_zone*/type devices/system/cpu/cpufreq/policy*/related_cpus "
    "class/regulator/*/name class/hwmon/*/in*_label class/hwmon/*/name"
)
_CORE_NAME = re.compile(r"cpu|core|arm|a\d\d?\b|big|little", re.IGNORECASE)
_NON_CPU_NAME = re.compile(r"gpu|npu|mem|ddr|pll|wifi|wlan|battery|charger", re.IGNORECASE)


def build_counter_options(board: Board, sysfs: str = "/sys", cpuinfo: str = "/proc/cpuinfo") -> list[str]:
    """Return the options for the board's configured events. Raises `InputError` if they do not fit."""
    settings = board.settings
    events = settings.events
    if not events:
        return []
    names = [event.name for event in events]
    needs_bandwidth = BANDWIDTH in names or select_preset(names)
    needs_pmus = needs_bandwidth or any("/" in event.code for event in events)
    pmus = _read_first_lines(board, f"{sysfs}/bus/event_source/devices", _PMU_FILES) if needs_pmus else {}
    if BANDWIDTH in names and not select_preset(names):
        events = apply_preset(events, detect_preset(board.run_script(f"cat {quote(cpuinfo)}").text))
    events = tuple(event for event in events if event.code != BANDWIDTH)
    if needs_bandwidth:
        events += tuple(event for event in _find_controller_events(pmus) if event.name not in names)
    counters = [(event.name, encoding) for event in events for encoding in _encode_event(event, pmus)]
    if len(counters) > _MAX_COUNTERS:
        raise InputError(f"Those events make {len(counters)} counters. Choose up to {_MAX_COUNTERS}.")
    interval = parse_interval(settings.interval)
    interval_options = [f"interval_ns={interval.period_s * 1e9:.0f}"]
    if interval.event:
        interval_options += [f"interval_event={[name for name, _ in counters].index(interval.event)}"]
        interval_options += [f"interval_counts={','.join(map(str, interval.lengths))}"]
    options = [
        *(f"counter={':'.join(map(str, encoding))}:{name}" for name, encoding in counters),
        *(f"gauge={gauge}" for gauge in list(_find_gauges(board, sysfs))[:_MAX_GAUGES]),
        *interval_options,
        f"count_kernel={settings.count_kernel:d}",
    ]
    if settings.interval_gpio:
        options.append(f"interval_gpio={settings.interval_gpio}")
    return options


def _read_first_lines(board: Board, directory: str, patterns: str) -> dict[str, str]:
    """Return the first line of each file in `directory` that matches `patterns`, by relative path."""
    script = (
        f'cd {quote(directory)} && for f in {patterns}; do read -r v 2>&- < "$f" && echo "$f $v"; done 2>&-'
    )
    return {
        path: value
        for path, _, value in (line.partition(" ") for line in board.run_script(script).text.splitlines())
    }


def _find_controller_events(pmus: dict[str, str]) -> list[PerfEvent]:
    """Return the events of the first known memory controller that the kernel offers."""
    for controller in CONTROLLERS:
        events = [parse_event(term) for term in controller.events]
        pmu_type = _encode_event(events[0], pmus)[0][0]
        if pmu_type != _NO_SUCH_TYPE:
            return events
    return []


def _encode_event(event: PerfEvent, pmus: dict[str, str]) -> list[tuple[int, ...]]:
    """Return (type, config, config1, config2, CPU or -1) for each counter of `event`.

    A pattern such as `imc_*/read/` gives several counters, which are summed.
    """
    if event.code in GENERIC:
        return [(*GENERIC[event.code], 0, 0, -1)]
    if "/" not in event.code:
        return [(RAW, int(event.code[1:], 16), 0, 0, -1)]
    pattern, terms, _ = event.code.split("/")
    encodings: list[tuple[int, ...]] = []
    for path in pmus:
        if not fnmatchcase(path, f"{pattern}/type"):
            continue
        pmu = path.removesuffix("/type")
        if configs := _encode_terms(terms, pmu, pmus):
            cpu_mask = pmus.get(f"{pmu}/cpumask")
            cpus = parse_cpus(cpu_mask) if cpu_mask else (-1,)
            encodings += [(int(pmus[path]), *configs, cpu) for cpu in cpus]
    return encodings or [(_NO_SUCH_TYPE, 0, 0, 0, -1)]


def _encode_terms(terms: str, pmu: str, pmus: dict[str, str]) -> list[int] | None:
    """Return the three config words, or None if a term is unknown.

    A term is one of the PMU's events, or a field whose bits the PMU's `format` directory gives.
    """
    configs = [0] * len(_CONFIGS)
    expanded_terms = ",".join(pmus.get(f"{pmu}/events/{alias}", alias) for alias in terms.split(","))
    for term in expanded_terms.split(","):
        name, _, text = term.partition("=")
        field, _, bits = pmus.get(f"{pmu}/format/{name}", f"{name}:0-63").partition(":")
        if field not in _CONFIGS or not re.fullmatch(r"0x[0-9a-fA-F]{1,16}|[1-9]\d{0,18}|0|", text):
            return None
        value = int(text or "1", 0)
        bit_positions = parse_cpus(bits)
        if value >> len(bit_positions):
            raise InputError(
                f"{term} does not fit the {len(bit_positions)} bits that {pmu} has for it. Correct it."
            )
        configs[_CONFIGS.index(field)] |= sum(
            (value >> index & 1) << bit for index, bit in enumerate(bit_positions)
        )
    return configs


def _find_gauges(board: Board, sysfs: str) -> Iterator[str]:
    """Yield "path, unit, name" with tabs between. Core temperatures, if any, replace the other ones."""
    temperatures: list[tuple[str, str]] = []
    for path, name in _read_first_lines(board, sysfs, _GAUGE_FILES).items():
        directory, _, file = f"{sysfs}/{path}".rpartition("/")
        name = " ".join(name.split())
        if file == "related_cpus":
            yield f"{directory}/scaling_cur_freq\tkHz\t{name.replace(' ', ',')}"
        elif file == "type" or name in ("coretemp", "k10temp"):
            temperatures.append((f"{directory}/{'temp' if file == 'type' else 'temp1_input'}", name))
        elif _is_core_name(name) and file.endswith("_label"):
            yield f"{directory}/{file.removesuffix('label')}input\tmV\t{name}"
        elif _is_core_name(name) and "regulator" in path:
            yield f"{directory}/microvolts\tuV\t{name}"
    selected = [
        (path, name) for path, name in temperatures if _is_core_name(name) or "pkg" in name
    ] or temperatures
    for index, (path, name) in enumerate(selected):
        is_duplicate = [other for _, other in selected].count(name) > 1
        unique_name = f"{name} {index}" if is_duplicate else name
        yield f"{path}\tmC\t{unique_name}"


def _is_core_name(name: str) -> bool:
    return bool(_CORE_NAME.search(name) and not _NON_CPU_NAME.search(name))
