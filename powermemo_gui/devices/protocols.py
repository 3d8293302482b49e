"""What the run sequence needs from a target, an attenuator and a supply, real or simulated.

Every method may raise `DeviceError`. No polling method blocks.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from powermemo_gui.core.arrays import Ints
from powermemo_gui.core.clocks import HostClock, Probe
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.locks import acquire_lock
from powermemo_gui.core.records import Activity
from powermemo_gui.core.streams import Rail, Stream
from powermemo_gui.devices.meter import Meter

logger = logging.getLogger(__name__)

# The largest fraction of a supply's voltage that is lost in leads and shunts.
_MAX_VOLTAGE_DROP = 0.05
SYNC_PATTERN_S = 0.4  # the duration of a sync pattern
SYNC_SETTLING_S = 0.5  # the settling time after the opening pattern
SYNC_PAUSE_S = 0.25  # the delay before the closing pattern


class Device(Protocol):
    @property
    def label(self) -> str:
        """The name that is shown to the user."""

    @property
    def address(self) -> str | None:
        """The key that a run locks for exclusive access; None if no other run can reach the device."""

    def close(self) -> None:
        """Release the device. Idempotent, and safe in any state."""


@contextmanager
def lock_devices(devices: Sequence[Device]) -> Iterator[None]:
    """Lock `devices` for exclusive access, and close them on exit."""
    with ExitStack() as stack:
        for address in dict.fromkeys(device.address for device in devices if device.address):
            stack.enter_context(acquire_lock(address))
            logger.debug("Locked %s", address)
        for device in devices:
            stack.callback(device.close)
        yield


class UserPrompt:
    """A device's interface to the user. This base class declines every question and never requests a stop."""

    def report_state(self, state: str) -> None:
        """Report what the device is doing, in a few words."""

    def confirm(self, question: str) -> bool:
        """Return whether the user agrees. Called only before recording starts."""
        return False

    def request_password(self, prompt: str) -> str | None:
        """Return a password, or None if the user gives none. Called only before recording starts."""
        return None

    def is_stop_requested(self) -> bool:
        """Return whether the user has requested a stop."""
        return False


@dataclass(frozen=True)
class Workload:
    """The run script and its timing, which a target follows even while it is unreachable."""

    script: str
    files: Sequence[Path] = ()
    duration_s: float | None = None
    pre_roll_s: float = 0.0
    post_roll_s: float = 0.0
    plays_scenario: bool = False
    sync: bool = False


class LogSegment(NamedTuple):
    """Raw bytes of a target's log, starting at `offset`."""

    clock: str
    offset: int
    data: bytes


@dataclass(frozen=True)
class TargetUpdate:
    """What a target has reported since the previous poll.

    `exit_status` is set only if the script exited by itself; `exit_time` then holds a clock's name and the
    exit time on it. A `error` fails the run and means that the script has ended, but a run of fixed
    duration continues to record. `readings` come from the target's own sensors.
    """

    activity: Sequence[Activity] = ()
    output: bytes = b""
    probes: Sequence[tuple[str, Probe]] = ()
    exit_status: int | None = None
    notes: Sequence[str] = ()
    log: Sequence[LogSegment] = ()
    error: str | None = None
    state: str | None = None
    exit_time: tuple[str, int] | None = None
    readings: Sequence[Ints] = ()


def merge_updates(updates: Sequence[TargetUpdate]) -> TargetUpdate:
    """Return one update that is equivalent to `updates` in order."""
    return TargetUpdate(
        activity=[batch for update in updates for batch in update.activity],
        output=b"".join(update.output for update in updates),
        probes=[probe for update in updates for probe in update.probes],
        exit_status=next((update.exit_status for update in updates if update.exit_status is not None), None),
        notes=[note for update in updates for note in update.notes],
        log=[segment for update in updates for segment in update.log],
        error=" ".join(update.error for update in updates if update.error) or None,
        state=next((update.state for update in reversed(updates) if update.state), None),
        exit_time=next((update.exit_time for update in updates if update.exit_time), None),
        readings=[reading for update in updates for reading in update.readings],
    )


class Target(Device, Protocol):
    def check_workload(self, workload: Workload) -> None:
        """Raise `InputError` if the target can never run `workload`. Does not access the device."""

    def is_reachable(self, prompt: UserPrompt) -> bool | None:
        """Return within seconds whether the target has booted; None if the supply cannot be powering it."""

    def deploy(self, workload: Workload, prompt: UserPrompt) -> None:
        """Connect, and copy the run script and its files to the target."""

    def start_log(self) -> None: ...

    @property
    def sync_signal(self) -> Literal["load", "pin"] | None:
        """The signal that it can pulse to align its clock with a meter's. "pin" includes load."""

    def emit_sync_pattern(self, closing: bool) -> None:
        """Emit a sync pattern for `SYNC_PATTERN_S`: immediately, or after `SYNC_PAUSE_S` if `closing`."""

    def schedule_workload(self) -> float:
        """Schedule the script's start if the link may be lost. Return the seconds until the pre-roll."""

    def start_workload(self) -> None: ...

    def poll(self) -> TargetUpdate: ...

    def acknowledge_update(self, update: TargetUpdate) -> None:
        """Acknowledge that the run file holds `update`, so the target may discard it."""

    def stop_workload(self) -> None:
        """Request termination of the run script and all its descendants."""

    def stop_log(self, prompt: UserPrompt) -> TargetUpdate:
        """Stop logging, and return everything not yet polled. May block until the link returns."""

    def get_metadata(self) -> dict[str, Any]:
        """Return the kernel, processors and other metadata for the run file. Never a password or key."""


class AttenuatorLimits(NamedTuple):
    """An attenuator's range and resolution."""

    min_db: float
    max_db: float
    step_db: float


class Calibration(NamedTuple):
    """The signal at the target with no attenuation, and the weakest attainable signal, if known."""

    unattenuated_dbm: float
    weakest_dbm: float | None


class Attenuator(Device, Protocol):
    """Connects on first use, without changing any setting."""

    @property
    def calibration(self) -> Calibration | None: ...

    def get_limits(self) -> AttenuatorLimits: ...

    def read_attenuation_db(self) -> float:
        """Query the instrument's current setting."""

    def set_attenuation(self, attenuation_db: float) -> float:
        """Block until the instrument has applied the setting, and return the applied value."""


class SupplyState(NamedTuple):
    """`limited` is true while the current limit holds the voltage down."""

    on: bool
    set_v: float
    limit_a: float
    measured_v: float
    measured_a: float
    limited: bool


class Supply(Device, Protocol):
    """Connects on first use, without changing any setting."""

    def read_state(self) -> SupplyState: ...

    def set_levels(self, voltage_v: float | None, current_limit_a: float | None) -> None:
        """Set the output levels. None leaves a level unchanged."""

    def switch_output(self, on: bool) -> None: ...


@dataclass(frozen=True)
class SupplyConfig:
    """How a supply powers the target.

    A power cycle keeps it off for `off_s`, and `boot_s` is the boot timeout. `assumed_v` holds the fixed
    voltages of the rails that power the entire target.
    """

    supply: Supply
    voltage_v: float | None
    current_limit_a: float | None
    off_s: float
    boot_s: float
    assumed_v: Mapping[str, float] = field(default_factory=dict)

    def check_rails(self, supply_v: float) -> None:
        """Raise `InputError` if a rail's fixed voltage contradicts `supply_v`."""
        for rail, rail_v in self.assumed_v.items():
            if abs(rail_v - supply_v) > _MAX_VOLTAGE_DROP * rail_v:
                raise InputError(
                    f"The system rail '{rail}' has a fixed {rail_v:g} V, but the supply gives {supply_v:g} "
                    "V. Correct one of them; or if a regulator lies between, measure the rail's voltage."
                )


@dataclass(frozen=True)
class Hook:
    """A command for this computer's shell."""

    command: str = field(repr=False)  # it may hold passwords
    directory: Path
    timeout_s: float


OpenMeters = Mapping[Meter, Stream]


def get_meter_rails(meters: Iterable[Meter]) -> list[Rail]:
    """Return the rails that `meters` define themselves."""
    return [rail for meter in meters for rail in meter.rails]


@dataclass(frozen=True)
class BenchDevices:
    """A bench's devices, constructed but not yet accessed.

    `resolve_rails` returns the rails of the open meters. With no `default_attenuation_db`, the attenuators
    keep their settings.
    """

    clock: HostClock
    target: Target
    meters: Sequence[Meter] = ()
    resolve_rails: Callable[[OpenMeters], Sequence[Rail]] = get_meter_rails
    attenuators: Mapping[str, Attenuator] = field(default_factory=dict)
    default_attenuation_db: float | None = None
    supply_config: SupplyConfig | None = None
    hooks: Mapping[str, Hook] = field(default_factory=dict)
    seeds: dict[str, int] = field(default_factory=dict)
    poll_s: float = 0.025
    simulated: bool = False
    notes: Sequence[str] = ()
    documents: Mapping[str, str] = field(default_factory=dict)

    @property
    def devices(self) -> list[Device]:
        supplies = [self.supply_config.supply] if self.supply_config else []
        return [*self.meters, self.target, *self.attenuators.values(), *supplies]
