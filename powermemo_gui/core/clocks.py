"""Clocks, and the piecewise linear maps between them."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple, Protocol

import numpy as np

from powermemo_gui.core.arrays import Floats, Ints

# A clock that deviates this far from a constant drift has stepped, as in a suspend.
_STEP_NS = 5_000_000
HOST = "host"


class HostClock(Protocol):
    """The run sequence's monotonic clock. Wall-clock steps do not affect it."""

    def now_ns(self) -> int: ...

    def sleep_until(self, host_ns: int) -> None: ...


class RealClock:
    """The `HostClock` of the operating system."""

    def now_ns(self) -> int:
        return time.perf_counter_ns()

    def sleep_until(self, host_ns: int) -> None:
        time.sleep(max(host_ns - self.now_ns(), 0) / 1e9)


class Probe(NamedTuple):
    """One reading of a device's clock, taken between two readings of the host's."""

    before_host_ns: int
    device_ns: int
    after_host_ns: int


PROBE = np.dtype([(field, "<i8") for field in Probe._fields])


@dataclass(frozen=True)
class ClockMap:
    """Corresponding times on two clocks: linear between knots, with a constant offset beyond them."""

    source: str
    target: str
    source_ns: tuple[int, ...]
    target_ns: tuple[int, ...]
    method: str
    error_s: float | None = None

    def describe_alignment(self) -> str:
        """Return the alignment method, with the offset and drift that it found."""
        offsets_ns = [target - source for source, target in zip(self.source_ns, self.target_ns, strict=True)]
        if self.target == HOST or not any(offsets_ns):
            return self.method
        drift = (offsets_ns[-1] - offsets_ns[0]) / max(self.source_ns[-1] - self.source_ns[0], 1)
        first, last = (f"{Decimal(offsets_ns[index]).scaleb(-9):.6f} s" for index in (0, -1))
        is_linear = all(
            abs(offset_ns - offsets_ns[0] - drift * (time_ns - self.source_ns[0])) < _STEP_NS
            for time_ns, offset_ns in zip(self.source_ns, offsets_ns, strict=True)
        )
        trend = f"drift {drift * 1e6:+.1f} ppm" if is_linear else f"and {last} at the end"
        return f"{self.method}: offset {first}, {trend}"

    def invert(self) -> ClockMap:
        """Return the map from `target` to `source`."""
        return ClockMap(self.target, self.source, self.target_ns, self.source_ns, self.method, self.error_s)


@dataclass(frozen=True, eq=False)
class TimeTransform:
    """Seconds since `origin_ns` on some clock, against seconds of run time.

    Whole nanoseconds are subtracted before anything becomes a float, so epoch times keep every digit.
    """

    origin_ns: int
    local_s: Floats
    run_s: Floats

    def to_run_time(self, local_s: Floats) -> Floats:
        """Convert seconds since `origin_ns` to run time."""
        return _map_piecewise_linear(local_s, self.local_s, self.run_s)

    def to_local_time(self, run_s: Floats) -> Floats:
        """Convert run time to seconds since `origin_ns`."""
        return _map_piecewise_linear(run_s, self.run_s, self.local_s)

    def timestamps_to_run_time(self, time_ns: Ints) -> Floats:
        """Convert integer timestamps of the local clock to run time in seconds."""
        if len(self.local_s) == 1:
            shift_ns = round((self.run_s[0] - self.local_s[0]) * 1e9)
            return np.divide(time_ns - (self.origin_ns - shift_ns), 1e9)
        return self.to_run_time(np.divide(time_ns - self.origin_ns, 1e9))


def _map_piecewise_linear(values: Floats, knots: Floats, images: Floats) -> Floats:
    """Map `values` piecewise linearly from `knots` to `images`, with a constant offset beyond them."""
    if len(knots) == 1:
        return values + (images[0] - knots[0])
    shifted = np.interp(values, knots, images - knots)
    shifted += values
    return shifted


class ClockGraph:
    """Puts any clock that a chain of maps reaches onto run time, which is zero at `zero_ns` of `clock`.

    Where there are several chains, earlier maps win.
    """

    def __init__(self, clock: str, zero_ns: int, maps: Sequence[ClockMap]) -> None:
        self._transforms = {clock: TimeTransform(zero_ns, np.zeros(1), np.zeros(1))}
        edges = [edge for clock_map in maps for edge in (clock_map, clock_map.invert())]
        while edge := self._find_frontier_edge(edges):
            self._transforms[edge.source] = _compose_transform(edge, self._transforms[edge.target])

    def is_connected(self, clock: str) -> bool:
        """Return whether a chain of maps connects `clock` to run time."""
        return clock in self._transforms

    def _find_frontier_edge(self, edges: Sequence[ClockMap]) -> ClockMap | None:
        """Return the first map from an unconnected clock to a connected one."""
        return next(
            (edge for edge in edges if self.is_connected(edge.target) and not self.is_connected(edge.source)),
            None,
        )

    def get_transform(self, clock: str, origin_ns: int | None = None) -> TimeTransform:
        """Return the transform from `clock` to run time, optionally rebased to `origin_ns`.

        Raises KeyError if no chain of maps connects `clock`.
        """
        transform = self._transforms[clock]
        if origin_ns is None:
            return transform
        return TimeTransform(
            origin_ns, transform.local_s + (transform.origin_ns - origin_ns) / 1e9, transform.run_s
        )


def _compose_transform(clock_map: ClockMap, transform: TimeTransform) -> TimeTransform:
    """Return the transform that applies `clock_map` and afterwards `transform`."""
    # The origin lies near the run, however far away the map's own knots are.
    origin_ns = clock_map.source_ns[0] + transform.origin_ns - clock_map.target_ns[0]
    if len(clock_map.source_ns) == 1:
        return TimeTransform(origin_ns, transform.local_s, transform.run_s)
    source_s = np.array([(ns - origin_ns) / 1e9 for ns in clock_map.source_ns])
    target_s = np.array([(ns - transform.origin_ns) / 1e9 for ns in clock_map.target_ns])
    knots_s = np.union1d(target_s, transform.local_s)
    return TimeTransform(
        origin_ns, _map_piecewise_linear(knots_s, target_s, source_s), transform.to_run_time(knots_s)
    )
