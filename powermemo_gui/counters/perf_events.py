"""What to count and how often, as users write it. Events have the names that `perf list` gives them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import product

from powermemo_gui.core.errors import InputError
from powermemo_gui.counters.bandwidth import PRESETS, Preset, parse_preset

HARDWARE = 0
SOFTWARE = 1
_CACHE = 3
RAW = 4
MAX_EVENTS = 64
MAX_INTERVAL_LENGTHS = 500
_HARDWARE = (
    "cycles instructions cache-references cache-misses branches branch-misses bus-cycles "
    "stalled-cycles-frontend stalled-cycles-backend ref-cycles"
)
_SOFTWARE = (
    "cpu-clock task-clock page-faults context-switches cpu-migrations minor-faults major-faults "
    "alignment-faults emulation-faults"
)
_CACHES = "L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"
_ACCESSES = ("loads", "load-misses"), ("stores", "store-misses"), ("prefetches", "prefetch-misses")
# The kernel's type and config of each.
GENERIC = {
    **{name: (HARDWARE, config) for config, name in enumerate(_HARDWARE.split())},
    **{name: (SOFTWARE, config) for config, name in enumerate(_SOFTWARE.split())},
    **{
        f"{_CACHES[cache]}-{_ACCESSES[access][missed]}": (_CACHE, cache | access << 8 | missed << 16)
        for cache, access, missed in product(range(len(_CACHES)), range(len(_ACCESSES)), (0, 1))
    },
}
_SPELLINGS = {name.lower(): name for name in GENERIC} | {
    "cpu-cycles": "cycles",
    "branch-instructions": "branches",
    "faults": "page-faults",
    "cs": "context-switches",
    "migrations": "cpu-migrations",
}
# Each stands for several events.
GROUPS = {
    "basic": "cycles instructions cache-references cache-misses branches branch-misses",
    "tlb": "dTLB-loads dTLB-load-misses iTLB-loads iTLB-load-misses",
    "software": "page-faults context-switches cpu-migrations",
}
# Its events depend on the target's processor, unless a preset is named as in bandwidth:armv8.
BANDWIDTH = "bandwidth"
_RAW = re.compile(r"(?:r|0x|r0x)([0-9a-f]{1,16})", re.IGNORECASE)
_PMU_EVENT = re.compile(r"[\w.*-]+/[\w.=,-]+/", re.ASCII)
_LABELLED = re.compile(r"(?:([\w.-]{1,60}) *= *)?(.*)", re.DOTALL | re.ASCII)
_NUMBER = r"(\d+(?:\.\d*)?(?:e\d\d?)?|\.\d+) *"
_SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "min": 60}
_MULTIPLIERS = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}


@dataclass(frozen=True)
class PerfEvent:
    """`code` is a generic name, r and a hexadecimal code, `pmu/terms/`, or `BANDWIDTH`."""

    name: str
    code: str

    def __str__(self) -> str:
        return self.code if self.name == self.code else f"{self.name}={self.code}"


@dataclass(frozen=True)
class CounterInterval:
    """A time, or else `lengths` in counts of the `event`. One length repeats."""

    period_s: float = 0
    event: str = ""
    lengths: tuple[int, ...] = ()


def parse_event(text: str) -> PerfEvent:
    """Parse `[label=]event`. Like the other parsers here it raises ValueError, which pydantic reports."""
    parts = _LABELLED.fullmatch(text.strip())
    assert parts
    label, code = parts.groups()
    raw = _RAW.fullmatch(code)
    if raw:
        code = f"r{int(raw[1], 16):x}"
    elif not _PMU_EVENT.fullmatch(code):
        spelling = code.lower().replace("_", "-")
        if spelling not in (*_SPELLINGS, BANDWIDTH):
            suggestions = get_close_matches(spelling, [*_SPELLINGS, *GROUPS, BANDWIDTH], 1)
            hint = f"Did you mean {suggestions[0]}? " if suggestions else ""
            raise ValueError(
                f"There is no event '{code[:60]}'. {hint}Give one of "
                f"perf's generic names, a raw code like r17, pmu/event/, {', '.join(GROUPS)} or {BANDWIDTH}"
            )
        code = _SPELLINGS.get(spelling, spelling)
    return PerfEvent(label if label and code != BANDWIDTH else code, code)


def parse_events(texts: str | Iterable[str]) -> tuple[PerfEvent, ...]:
    """Parse a list of events and group names, without duplicates. Raises ValueError if it is invalid."""
    joined = re.sub(" *= *", "=", texts if isinstance(texts, str) else " ".join(map(str, texts)))
    words = re.findall(r"[^\s,;/]+(?:/[^/\s]*/?)?", joined)
    events = tuple(dict.fromkeys(parse_event(event) for word in words for event in _expand_group(word)))
    if len(events) > MAX_EVENTS:
        raise ValueError(f"That is {len(events)} events, and the limit is {MAX_EVENTS}")
    if len({event.name for event in events}) < len(events):
        raise ValueError("Two events have the same name. Rename one")
    return events


def apply_preset(events: Iterable[PerfEvent], preset: Preset) -> tuple[PerfEvent, ...]:
    """Return `events` with `BANDWIDTH` replaced by the preset's. On a name clash the user's event wins."""
    events_by_name = {event.name: event for event in events}
    if not events_by_name.pop(BANDWIDTH, None):
        return tuple(events_by_name.values())
    # They come first, so that they share a set and are counted at the same moments.
    return tuple(({event.name: event for event in map(parse_event, preset.events)} | events_by_name).values())


def _expand_group(word: str) -> Iterable[str]:
    group, _, name = word.lower().partition(":")
    if not (group == BANDWIDTH and name):
        return GROUPS.get(word.lower(), word).split()
    with suppress(InputError):
        preset = parse_preset(name)
        if preset.name != "own":
            return preset.events
    raise ValueError(
        f"There is no preset '{name[:60]}'. Choose from {', '.join(list(PRESETS)[1:])}, or name your own "
        "events as in memory-reads=r17,memory-writes=r18"
    )


def parse_interval(text: str) -> CounterInterval:
    """Parse a duration such as `10 ms`, or counts such as `1M, 2M cycles`. Raises ValueError if invalid."""
    normalized = re.sub(r"(?<=\d),(?!\d{3}\D)", ".", text.strip().lower())
    duration = re.fullmatch(rf"{_NUMBER}({'|'.join(_SECONDS)})", normalized)
    if duration:
        period_s = float(duration[1]) * _SECONDS[duration[2]]
        if not 0.001 <= period_s <= 3600:
            raise ValueError("An interval lasts from 1 ms to an hour")
        return CounterInterval(period_s)
    count_list, _, event = text.strip().rpartition(" ")
    counts = [
        re.fullmatch(f"{_NUMBER}([kmg]?)", item.strip().lower()) for item in re.split("[,;]", count_list)
    ]
    # "10,000" and "1,5M" would be one number to some, and a list to others.
    ambiguous = re.search(r"\d,(\d{3}\b|\d+ *[kmg])", count_list.lower())
    if not all(counts) or ambiguous or event.lower() in _SECONDS:
        raise ValueError("Write a time like 10 ms, a count like 1.5M instructions, or 1M, 2M, 5M cycles")
    lengths = tuple(round(float(count[1]) * _MULTIPLIERS[count[2]]) for count in counts if count)
    if len(lengths) > MAX_INTERVAL_LENGTHS or not all(1 <= length < 2**53 for length in lengths):
        raise ValueError(f"Give up to {MAX_INTERVAL_LENGTHS} counts, each from 1 to 9e15")
    raw = _RAW.fullmatch(event)
    return CounterInterval(
        0, f"r{int(raw[1], 16):x}" if raw else _SPELLINGS.get(event.lower(), event), lengths
    )
