"""The true energy of each process on the virtual board, accumulated without a meter."""

from typing import Any

_QUANTITIES = ("cpu_time_s", "cpu_energy_j", "above_idle_j", "wifi_energy_j", "wifi_above_quiet_j")


class GroundTruth:
    """A process is charged its own power, and 1/n of the idle level while n threads run."""

    def __init__(self, idle_w: float) -> None:
        self.is_enabled = False
        self._idle_w = idle_w
        self._idle_j = 0.0
        self._rows: dict[int, dict[str, Any]] = {}

    def add_cpu_interval(self, duration_s: float, running: list[tuple[int, str, float]]) -> None:
        """`running` holds the pid, process name and power of each thread that was on a CPU."""
        if not (self.is_enabled and duration_s):
            return
        if not running:
            self._idle_j += self._idle_w * duration_s
        for pid, name, power_w in running:
            row = self._get_or_create_row(pid, name)
            row["cpu_time_s"] += duration_s
            row["above_idle_j"] += power_w * duration_s
            row["cpu_energy_j"] += (power_w + self._idle_w / len(running)) * duration_s

    def add_radio_interval(
        self, owner: tuple[int, str], duration_s: float, above_quiet_w: float, quiet_w: float
    ) -> None:
        if self.is_enabled:
            row = self._get_or_create_row(*owner)
            row["wifi_above_quiet_j"] += above_quiet_w * duration_s
            row["wifi_energy_j"] += (above_quiet_w + quiet_w) * duration_s

    def _get_or_create_row(self, pid: int, name: str) -> dict[str, Any]:
        if pid not in self._rows:
            self._rows[pid] = {"pid": pid, "name": name} | dict.fromkeys(_QUANTITIES, 0.0)
        return self._rows[pid]

    def get_rows(self) -> list[dict[str, Any]]:
        """Return a row per process, highest CPU energy first, and then the idle row."""
        processes = sorted(self._rows.values(), key=lambda row: -row["cpu_energy_j"])
        return [*processes, {"name": "[idle]", "cpu_energy_j": self._idle_j}]
