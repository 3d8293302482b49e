"""Finding an event among a run's, however perf or the user spelt it."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

_NAME = re.compile(r"(?:([^/]+)/)?(.*?)(?:[:/]([ukhpPGHIDSWe]*))?/?", re.DOTALL)


class EventName(NamedTuple):
    pmu: str
    base_name: str
    modifiers: str


@lru_cache(maxsize=4096)
def parse_event_name(name: str) -> EventName:
    """Split an event name. `armv8_pmuv3/CPU_CYCLES/u` has all three parts, and normalizes to `cpu-cycles`."""
    parts = _NAME.fullmatch(name)
    assert parts
    plain = re.sub(r"^(?:r0x|r|0x)0*([0-9a-f]+)$", r"r\1", parts[2].lower()).replace("_", "-")
    return EventName(parts[1] or "", plain, parts[3] or "")


def find_events(events: Sequence[str], *requested: str) -> list[tuple[str, ...]] | None:
    """Return, for each requested event, the `events` that sum to it: one, or one from each of several PMUs.

    Each of `requested` is a space-separated list of aliases. All matches must have the same modifiers,
    such as user space only. Returns None if any is missing.
    """
    for modifiers in sorted({parse_event_name(event).modifiers for event in events}):
        candidates = [event for event in events if parse_event_name(event).modifiers == modifiers]
        matches = [
            next(filter(None, (_match_event_name(candidates, alias) for alias in aliases.split())), ())
            for aliases in requested
        ]
        if all(matches):
            return matches
    return None


def _match_event_name(events: Sequence[str], name: str) -> tuple[str, ...]:
    requested = parse_event_name(name)
    by_pmu = {
        parsed.pmu: event
        for event in reversed(events)
        if (parsed := parse_event_name(event)).base_name == requested.base_name
        and requested.pmu in ("", parsed.pmu)
    }
    return (by_pmu[""],) if "" in by_pmu else tuple(sorted(by_pmu.values()))
