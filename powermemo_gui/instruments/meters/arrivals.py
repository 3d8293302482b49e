"""Relates a meter's clock to the host's by the arrival times of its samples."""

from powermemo_gui.core.clocks import Probe

_FIRST_WINDOW_NS = 200_000_000
_WINDOW_NS = 1_000_000_000


class ArrivalTracker:
    """Makes one clock probe a second, from the arrival with the lowest delay.

    A sample never arrives before it is taken, and that arrival is at most `latency_s` late.
    """

    def __init__(self, latency_s: float) -> None:
        self._latency_ns = round(latency_s * 1e9)
        self._best_probe: Probe | None = None
        self._window_end_ns: int | None = None
        self.lead_ns: int | None = None

    def record_arrival(self, device_ns: int, host_ns: int) -> list[Probe]:
        """Record that the meter had reached `device_ns` by `host_ns`.

        Return the window's probe at its end.
        """
        best = self._best_probe
        if best is None or host_ns - device_ns < best.after_host_ns - best.device_ns:
            self._best_probe = Probe(host_ns - self._latency_ns, device_ns, host_ns)
        if self._window_end_ns is None:
            self._window_end_ns = host_ns + _FIRST_WINDOW_NS
        if host_ns < self._window_end_ns:
            return []
        self._window_end_ns = host_ns + _WINDOW_NS
        return self.flush()

    def flush(self) -> list[Probe]:
        """End the window and return its probe. `lead_ns` becomes the host clock's offset from the meter's."""
        best = self._best_probe
        self._best_probe = None
        if best is None:
            return []
        self.lead_ns = best.after_host_ns - best.device_ns
        return [best]
