"""`bench.toml`: the instruments, the target and their wiring."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

import tomlkit
from pydantic import Field, SerializeAsAny, field_validator, model_validator

from powermemo_gui.core.clocks import RealClock
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.files import get_resource_path
from powermemo_gui.core.settings import Settings, read_toml
from powermemo_gui.core.streams import Source
from powermemo_gui.counters.perf_events import parse_interval
from powermemo_gui.devices.driver_settings import MeterSettings
from powermemo_gui.devices.protocols import (
    Attenuator,
    BenchDevices,
    Calibration,
    Hook,
    SupplyConfig,
    Target,
    get_meter_rails,
)
from powermemo_gui.experiment.config.drivers import (
    ATTENUATOR_DRIVERS,
    get_meter_drivers,
    parse_driver_settings,
)
from powermemo_gui.experiment.config.wiring import Wiring
from powermemo_gui.instruments.attenuators.base import AttenuatorSettings
from powermemo_gui.instruments.meters.rails import RailSettings, parse_parent_name
from powermemo_gui.instruments.supplies.scpi import SupplySettings
from powermemo_gui.mobility.reach import get_calibrations
from powermemo_gui.mobility.scenario import Scenario
from powermemo_gui.runfile.layout import MODEL
from powermemo_gui.target.linux import LinuxTarget
from powermemo_gui.target.null_target import NullTarget
from powermemo_gui.target.sensors.meter import FIRST_CLOCK, SensorMeter
from powermemo_gui.target.sensors.model_meter import ModelMeter
from powermemo_gui.target.settings import TargetSettings
from powermemo_gui.virtual.attenuator import CALIBRATION
from powermemo_gui.virtual.bench import build_virtual_devices
from powermemo_gui.virtual.meter import MeterConfig
from powermemo_gui.virtual.processor import ProcessorConfig
from powermemo_gui.virtual.tracer import VIRTUAL_CLOCK, ProfilingConfig

Name = Annotated[str, Field(min_length=1, max_length=60)]


class VirtualSettings(Settings):
    seed: int = Field(default=1, ge=0, title="Seed")
    cpus: int = Field(default=4, ge=1, le=64, title="CPUs")
    little_cpus: int = Field(
        default=0, ge=0, le=64, title="Little CPUs", description="Up to this many are little cores"
    )
    frequency_scaling: bool = Field(
        default=False, title="Frequency scaling", description="A governor follows each cluster's load"
    )
    filter_s: float = Field(
        default=0, ge=0, le=1, title="Supply filter (s)", description="The time constant of the CPUs' rail"
    )
    rate_hz: float = Field(default=100_000, ge=1, le=10_000_000, title="Rate (S/s)")
    averaging: bool = Field(
        default=False, title="Averaging", description="A sample is the mean of its period"
    )
    one_rail: bool = Field(default=False, title="One rail", description="For both the CPU and the radio")
    meter: bool = Field(default=True, title="Meter", description="Without it, a power model can stand in")
    sync_pin: bool = Field(default=False, title="Sync pin", description="A GPIO wired to a spare input")


class HookSettings(Settings):
    prepare: str | None = Field(
        default=None, title="Prepare", description="Before each run: flash the board, set up the access point"
    )
    boot: str | None = Field(
        default=None, title="Boot", description="Started as the supply is switched on: boot-loader steps"
    )
    restore: str | None = Field(default=None, title="Restore", description="After each run, however it ended")
    timeout_s: float = Field(
        default=600, gt=0, le=86_400, title="Time limit (s)", description="For each of them"
    )


class Bench(Settings):
    """A virtual or real bench. Its hooks run in the directory of its file."""

    name: str = Field(default="Bench", title="Name")
    resting_attenuation_db: float | None = Field(
        default=None,
        ge=0,
        title="Attenuation (dB)",
        description="Set before and after every run. Default: unchanged",
    )
    virtual: VirtualSettings | None = None
    target: TargetSettings = TargetSettings()
    meters: dict[Name, SerializeAsAny[MeterSettings]] = Field(default={}, max_length=16)
    rails: dict[Name, RailSettings] = Field(default={}, max_length=64)
    attenuators: dict[Name, SerializeAsAny[AttenuatorSettings]] = Field(default={}, max_length=16)
    supply: SupplySettings | None = None
    hooks: HookSettings = HookSettings()
    _directory: Path = Path()

    @field_validator("meters", "attenuators", mode="before")
    @classmethod
    def _validate_with_drivers(cls, tables: Any, info: Any) -> Any:
        if not isinstance(tables, dict) or "driver" in tables:
            raise InputError(
                f"Give each of the {info.field_name} a table with its name, like [{info.field_name}.one]."
            )
        drivers: Any = get_meter_drivers() if info.field_name == "meters" else ATTENUATOR_DRIVERS
        return {
            name: parse_driver_settings(table, drivers, f"[{info.field_name}.{name}]")
            for name, table in tables.items()
        }

    @model_validator(mode="after")
    def _check_real_or_virtual(self) -> Self:
        if self.virtual and (
            self.meters or self.rails or self.attenuators or self.supply or self._build_hooks()
        ):
            raise ValueError(
                "A bench is either virtual or real. Remove [virtual], or the instruments and hooks"
            )
        return self

    @classmethod
    def from_fields(
        cls, fields: dict[str, Any], path: Path | None, target: TargetSettings | None = None
    ) -> Self:
        """Validate the `fields` of the file at `path`. An experiment's `target` overrides the bench's."""
        bench = cls.validate_fields(
            {"name": path.stem if path else "New bench"} | fields, path.name if path else "The bench"
        )
        bench._directory = path.resolve().parent if path else Path.cwd()
        bench_target = bench.target.resolve_paths(bench._directory)
        return bench.model_copy(
            update={
                "target": bench_target.copy_with_changes(**target.get_explicit_settings())
                if target
                else bench_target
            }
        )

    @property
    def source(self) -> Source | None:
        """ "simulated" for the virtual bench. For any other it is known only once the meters are open."""
        return "simulated" if self.virtual else None

    @property
    def wiring(self) -> Wiring:
        return Wiring(self.meters, self.rails)

    def to_stored_toml(self) -> str:
        """Return the TOML that a run stores. It has no passwords, and no hooks, which may hold some."""
        excluded = {"hooks", "target"} if self.virtual else {"hooks"}
        fields = self.model_dump(mode="json", exclude_none=True, exclude=excluded)
        return tomlkit.dumps({key: value for key, value in fields.items() if value != {}})

    def get_calibrations(self, scenario: Scenario) -> list[Calibration | None]:
        """Return the calibration for each of the scenario's access points."""
        if self.virtual:
            return [CALIBRATION] * len(scenario.names)
        return get_calibrations(
            scenario, {name: attenuator.calibration for name, attenuator in self.attenuators.items()}
        )

    def with_model_read(self) -> Self:
        """Return a copy that holds its power model, so that later changes to the model's file have no
        effect.
        """
        return self.model_copy(update={"target": self.target.copy_with_loaded_model()})

    def build_devices(self, fast: bool = False, scenario: Scenario | None = None) -> BenchDevices:
        """Construct the devices without accessing them. Raise `InputError` if the settings conflict.

        A power model is stored with the run, and acts as the meter of a bench that has none.
        """
        bench = self.with_model_read()  # the counters must be those of the stored model
        if bench.virtual:
            devices = bench._build_virtual_devices(bench.virtual, fast, scenario)
        else:
            devices = bench._build_real_devices(fast)
        if self.virtual and not self.virtual.meter:
            devices = replace(devices, meters=())
        model = bench.target.power_model
        if not model:
            return devices
        if not (self.virtual or self.target.host):
            raise InputError(
                "A power model reads a target's counters. Name a target, or leave the model out."
            )
        devices = replace(devices, documents={MODEL: model.to_json()})
        if devices.meters:
            return devices
        is_simulated = self.virtual or model.training.source == "simulated"
        meter = ModelMeter(
            model,
            VIRTUAL_CLOCK if self.virtual else FIRST_CLOCK,
            "simulated" if is_simulated else "estimated",
            lambda: devices.target.get_metadata()["cpus"],
        )
        return replace(devices, meters=[meter], resolve_rails=get_meter_rails)

    def _build_virtual_devices(
        self, virtual: VirtualSettings, fast: bool, scenario: Scenario | None
    ) -> BenchDevices:
        """The virtual bench has one attenuator for each of the scenario's access points."""
        if self.target.host:
            raise InputError(
                f"The bench '{self.name}' is simulated, so it cannot measure {self.target.host}. "
                "Leave out the bench or the target."
            )
        access_points = [ap.attenuator or ap.name for ap in scenario.site.aps] if scenario else []
        little_cpus = min(virtual.little_cpus, virtual.cpus)
        return build_virtual_devices(
            seed=virtual.seed,
            processor=ProcessorConfig(virtual.cpus, little_cpus, virtual.frequency_scaling),
            meter_config=MeterConfig(virtual.rate_hz, virtual.one_rail, virtual.filter_s, virtual.averaging),
            resting_db=self.resting_attenuation_db,
            fast=fast,
            access_points=access_points or ["virtual"],
            sync_pin=virtual.sync_pin,
            profiling=ProfilingConfig(
                self.target.stacks_hz, self.target.events, parse_interval(self.target.interval)
            ),
        )

    def _build_real_devices(self, fast: bool) -> BenchDevices:
        if not (self.target.host or self.meters):
            raise InputError(f"The bench '{self.name}' has no meter and no target. Add one.")
        if fast:
            raise InputError("Only the virtual bench can run faster than real time. Leave out --fast.")
        wiring = self.wiring
        meters = wiring.build_meters()
        sensors = [meter for meter in meters if isinstance(meter, SensorMeter)]
        return BenchDevices(
            clock=RealClock(),
            target=self._build_target(sensors, wiring.may_measure_radio),
            meters=meters,
            resolve_rails=wiring.resolve_rails,
            attenuators=self.build_attenuators(),
            default_attenuation_db=self.resting_attenuation_db,
            supply_config=self.build_supply_config(),
            hooks=self._build_hooks(),
        )

    def build_attenuators(self) -> dict[str, Attenuator]:
        """Return the real attenuators by name. Raise `InputError` if two use the same channel."""
        shared_links: dict[str, Any] = {}
        attenuators = {name: settings.build(shared_links) for name, settings in self.attenuators.items()}
        used_channels = [
            (attenuator.address, channel)
            for attenuator in attenuators.values()
            for channel in set(attenuator.channels)
        ]
        for address, channel in used_channels:
            if used_channels.count((address, channel)) > 1:
                raise InputError(
                    f"Two attenuators are channel {channel} of {address}. Give each its own channels."
                )
        return dict(attenuators)

    def build_supply_config(self) -> SupplyConfig | None:
        """Return the supply's configuration, with the fixed voltage of a sole top-level system rail."""
        if not self.supply:
            return None
        system_rails = {
            name: rail
            for name, rail in self.rails.items()
            if rail.role == "system" and not parse_parent_name(rail.parent)
        }
        fixed_v = {
            name: rail.voltage for name, rail in system_rails.items() if isinstance(rail.voltage, float)
        }
        return replace(self.supply.build_supply_config(), assumed_v=fixed_v if len(system_rails) == 1 else {})

    def _build_target(self, sensors: list[SensorMeter], measures_radio: bool) -> Target:
        if len(sensors) > 1:
            raise InputError("The bench lists the target's sensors twice. Remove one of the two meters.")
        if self.target.host:
            return LinuxTarget(self.target, measures_radio, sensors[0] if sensors else None)
        if sensors:
            raise InputError(
                "The bench reads the target's own sensors. Name a target: local is this computer."
            )
        return NullTarget()

    def _build_hooks(self) -> dict[str, Hook]:
        commands = {
            name: command for name, command in self.hooks if isinstance(command, str) and command.strip()
        }
        return {
            name: Hook(command, self._directory, self.hooks.timeout_s) for name, command in commands.items()
        }


def get_sensors_bench_path() -> Path:
    """Return the path of the built-in bench that needs no instrument."""
    return get_resource_path("examples/sensors-bench.toml")


def load_bench(path: Path | None, target: TargetSettings | None = None) -> Bench:
    """Load a bench file. With no `path`, return `target` alone, or the virtual bench if it has no host."""
    if target and target.host and not path:
        return Bench(name="Power model" if target.model else "No meter: activity only", target=target)
    path = path or get_resource_path("examples/virtual-bench.toml")
    return Bench.from_fields(read_toml(path).unwrap(), path, target)
