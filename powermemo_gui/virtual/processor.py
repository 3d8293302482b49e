"""The virtual board's clusters and their governor. Every figure here is invented."""

from dataclasses import dataclass

GOVERNOR_PERIOD_NS = 20_000_000
# The governor picks the slowest operating point that leaves this much headroom.
_HEADROOM = 1.25


@dataclass(frozen=True)
class CoreType:
    """`power_factor` and `work_factor` are relative to a big core at the same voltage and frequency."""

    frequencies_khz: tuple[int, ...]
    voltages_v: tuple[float, ...]
    power_factor: float
    work_factor: float


# A program's power and work are stated for a big core at its highest operating point.
_BIG = CoreType((500_000, 700_000, 950_000, 1_200_000), (0.82, 0.88, 0.96, 1.05), 1.0, 1.0)
_LITTLE = CoreType((600_000, 800_000, 1_000_000, 1_300_000), (0.80, 0.86, 0.93, 1.02), 0.35, 0.7)


@dataclass(eq=False)
class Cluster:
    """CPUs of one type that share a clock. `point` indexes the type's operating points."""

    cpus: range
    core: CoreType
    point: int = -1

    @property
    def frequency_khz(self) -> int:
        return self.core.frequencies_khz[self.point]

    @property
    def speed(self) -> float:
        """Seconds of a program's work in one second."""
        return self.core.work_factor * self.frequency_khz / _BIG.frequencies_khz[-1]

    @property
    def power_gain(self) -> float:
        """The factor on a program's power, which follows V² f."""
        voltage_ratio = self.core.voltages_v[self.point] / _BIG.voltages_v[-1]
        return self.core.power_factor * voltage_ratio**2 * self.frequency_khz / _BIG.frequencies_khz[-1]

    def select_operating_point(self, utilization: float) -> None:
        """Choose the next operating point, given the busiest CPU's `utilization` at the current one."""
        required_khz = _HEADROOM * utilization * self.frequency_khz
        frequencies_khz = self.core.frequencies_khz
        adequate = (point for point, frequency in enumerate(frequencies_khz) if frequency >= required_khz)
        self.point = next(adequate, len(frequencies_khz) - 1)


@dataclass(frozen=True)
class ProcessorConfig:
    """The first `little_cpus` are little cores. Without `has_governor` all run at their highest frequency."""

    cpus: int
    little_cpus: int = 0
    has_governor: bool = False

    def create_clusters(self) -> list[Cluster]:
        """Return the clusters in the order of their CPUs."""
        clusters = (
            Cluster(range(self.little_cpus), _LITTLE),
            Cluster(range(self.little_cpus, self.cpus), _BIG),
        )
        return [cluster for cluster in clusters if cluster.cpus]
