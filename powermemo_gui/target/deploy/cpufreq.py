"""Plans the sysfs writes that set a CPU governor and frequency. The daemon applies and reverts them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from powermemo_gui.core.errors import InputError

POLICIES = "/sys/devices/system/cpu/cpufreq"
_FREQUENCY_TOLERANCE_KHZ = 999


@dataclass(frozen=True)
class Policy:
    """CPUs that share a clock. If `steps_khz` is empty, any frequency within the limits is valid."""

    FILES: ClassVar = (
        "scaling_governor",
        "scaling_available_governors",
        "cpuinfo_min_freq",
        "cpuinfo_max_freq",
        "scaling_available_frequencies",
    )
    directory: str
    governor: str
    governors: tuple[str, ...]
    min_khz: int
    max_khz: int
    steps_khz: tuple[int, ...]

    @classmethod
    def parse(cls, text: str) -> Policy:
        """Parse the policy's directory and the contents of `FILES`, separated by commas."""
        directory, governor, governors, minimum, maximum, steps = (field.strip() for field in text.split(","))
        limits = int(minimum or 0), int(maximum or 0)
        return cls(
            directory, governor, tuple(governors.split()), *limits, tuple(sorted(map(int, steps.split())))
        )

    @property
    def frequencies(self) -> str:
        if self.steps_khz:
            return ", ".join(f"{khz / 1000:g}" for khz in self.steps_khz) + " MHz"
        return f"{self.min_khz / 1000:g} to {self.max_khz / 1000:g} MHz"


def plan_writes(policies: Sequence[Policy], governor: str | None, frequency_mhz: float | None) -> list[str]:
    """Return PATH=VALUE for every policy. Raises `InputError` for an unsupported governor or frequency."""
    if (governor or frequency_mhz) and not policies:
        raise InputError(
            "The target has no CPU frequency scaling, so no governor or frequency can be set. "
            "Leave them out, or build its kernel with CONFIG_CPU_FREQ and a driver."
        )
    changes = []
    for policy in policies:
        values: list[tuple[str, object]] = []
        if governor:
            if governor.lower() not in policy.governors:
                raise InputError(
                    f"The target has no governor '{governor}'. Use: {', '.join(policy.governors)}."
                )
            values.append(("governor", governor.lower()))
        if frequency_mhz:
            khz = _select_frequency_khz(policy, round(frequency_mhz * 1000))
            # In this order the minimum never exceeds the maximum, also when the daemon reverts in reverse.
            values += [("min_freq", policy.min_khz), ("max_freq", khz), ("min_freq", khz)]
        changes += [f"{policy.directory}/scaling_{name}={value}" for name, value in values]
    return changes


def _select_frequency_khz(policy: Policy, khz: int) -> int:
    nearest = min(policy.steps_khz, key=lambda step: abs(step - khz), default=khz)
    if abs(nearest - khz) > _FREQUENCY_TOLERANCE_KHZ or not policy.min_khz <= nearest <= policy.max_khz:
        raise InputError(
            f"The target's {policy.directory.rpartition('/')[2]} cannot run at {khz / 1000:g} MHz. "
            f"Choose from {policy.frequencies}."
        )
    return nearest
