"""Simulated time."""

from dataclasses import dataclass
from random import Random

from powermemo_gui.core.clocks import Probe


class FastClock:
    """A host clock whose sleeps return immediately and advance its time."""

    def __init__(self) -> None:
        self._now_ns = 1_000_000_000

    def now_ns(self) -> int:
        return self._now_ns

    def sleep_until(self, host_ns: int) -> None:
        self._now_ns = max(self._now_ns, host_ns)


@dataclass(frozen=True)
class DriftingClock:
    """A device clock that read `start_ns` at `start_host_ns`, and runs fast by `drift_ppm`."""

    start_host_ns: int
    start_ns: int
    drift_ppm: float

    def read_ns(self, host_ns: int) -> int:
        return self.start_ns + round((host_ns - self.start_host_ns) * (1 + self.drift_ppm * 1e-6))

    def probe(self, host_ns: int, latency_s: float, random: Random) -> Probe:
        """Return a two-way probe. Each direction takes `latency_s` plus an exponentially distributed
        delay.
        """
        out_ns, back_ns = (round(latency_s * (1 + random.expovariate(1)) * 1e9) for _ in range(2))
        return Probe(host_ns - out_ns, self.read_ns(host_ns), host_ns + back_ns)
