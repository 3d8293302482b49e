"""The events that the run sequence emits, and the observer that receives them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from powermemo_gui.core.arrays import Array, Floats
from powermemo_gui.core.streams import Source
from powermemo_gui.core.table import Table
from powermemo_gui.core.units import format_si
from powermemo_gui.devices.protocols import UserPrompt

Phase = Literal["prepare", "arm", "pre-roll", "boot", "workload", "post-roll", "sync", "collect", "restore"]
DeviceKind = Literal["meter", "target", "attenuator"]
PHASE_TITLES: dict[Phase, str] = {
    "prepare": "Preparing",
    "arm": "Starting",
    "pre-roll": "Pre-roll",
    "boot": "Booting",
    "workload": "Recording",
    "post-roll": "Post-roll",
    "sync": "Sync pattern",
    "collect": "Collecting",
    "restore": "Finishing",
}


class KnownState(StrEnum):
    """The values of `DeviceState.state` that observers act on. Any other value is only for display."""

    WAITING_FOR_TRIGGER = "waiting for the trigger"
    RUNNING_SCRIPT = "running the script"
    IDLE = "idle"


@dataclass(frozen=True)
class RunProgress:
    """`total_s` is None for a run that lasts as long as its script."""

    phase: Phase
    elapsed_s: float
    total_s: float | None


@dataclass(frozen=True)
class DeviceState:
    kind: DeviceKind
    state: str
    active: bool = False


@dataclass(frozen=True)
class OutputReceived:
    text: str


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class RailsResolved:
    """The rails that will be plotted. Some meters define them only once they are open."""

    names: Sequence[str]
    source: Source | None


@dataclass(frozen=True)
class Attenuation:
    """As an event, a setting that was applied; as a command from the observer, a requested one."""

    attenuator: str
    attenuation_db: float


@dataclass(frozen=True)
class ScenarioProgress:
    """The current position in the scenario."""

    time_s: float


@dataclass(frozen=True, eq=False)
class SignalReport:
    """The signal strength that the target reports, in scenario time. NaN means no link."""

    time_s: Floats
    signal_dbm: Floats


@dataclass(frozen=True, eq=False)
class LivePlotUpdate:
    """A rail's newest bins, which start at `time_s`, and its totals since the run began."""

    rail: str
    source: Source
    time_s: Floats
    min_w: Floats
    mean_w: Floats
    max_w: Floats
    clipped: Array
    energy_j: float
    measured_s: float
    peak_w: float


@dataclass(frozen=True)
class TopProcessesUpdate:
    """The processes with the highest current CPU load."""

    table: Table


@dataclass(frozen=True)
class BandwidthUpdate:
    """Memory bandwidth at `time_s` after the log began: in total, per CPU and per process."""

    time_s: float
    table: Table

    def format_summary(self) -> str:
        """Return a line with the first total and the process with the highest bandwidth."""
        process_rows = [row for row in self.table.rows if row[0] == "process"]
        return ", ".join(
            f"{name if pid else 'memory'} {format_si(float(rate), 'B/s', 3)}"
            for _, pid, name, rate in [*self.table.rows[:1], *process_rows[:1]]
            if rate is not None
        )


RunEvent = (
    RunProgress
    | DeviceState
    | OutputReceived
    | Note
    | RailsResolved
    | Attenuation
    | ScenarioProgress
    | SignalReport
    | LivePlotUpdate
    | TopProcessesUpdate
    | BandwidthUpdate
)


class RunObserver(UserPrompt):
    """Receives a run's events. This base class ignores them, and never stops a run."""

    needs_live_plots = False
    needs_live_tables = False

    def emit_event(self, event: RunEvent) -> None:
        """Receive one event. Must never block."""

    def take_commands(self) -> Sequence[Attenuation]:
        """Return the attenuations that the user has requested since the last call."""
        return ()

    def report_state(self, state: str) -> None:
        self.emit_event(DeviceState("target", state, active=True))
