"""The drivers that a bench file can name: PowerMemo's own, and meters that other packages add."""

import logging
from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import Any, TypeVar

from powermemo_gui.core.errors import InputError, PowerMemoError
from powermemo_gui.core.settings import Settings, equal_ignoring_case_and_separators
from powermemo_gui.core.table import Cell, Column, Table
from powermemo_gui.devices.driver_settings import MeterSettings
from powermemo_gui.instruments.attenuators.base import AttenuatorSettings
from powermemo_gui.instruments.attenuators.minicircuits import MiniCircuitsSettings
from powermemo_gui.instruments.attenuators.visa import VisaAttenuatorSettings
from powermemo_gui.instruments.meters.joulescope import JoulescopeSettings
from powermemo_gui.instruments.meters.multimeter import MultimeterSettings
from powermemo_gui.instruments.meters.nidaq_settings import NiSettings
from powermemo_gui.instruments.meters.scope import ScopeSettings
from powermemo_gui.instruments.meters.wattsup import WattsUpSettings
from powermemo_gui.target.sensors.meter import SensorSettings

logger = logging.getLogger(__name__)

SettingsT = TypeVar("SettingsT", bound=Settings)
ENTRY_POINTS = "powermemo.meters"
_BUILT_IN_METERS: dict[str, type[MeterSettings]] = {
    "nidaq": NiSettings,
    "sensors": SensorSettings,
    "joulescope": JoulescopeSettings,
    "multimeter": MultimeterSettings,
    "scope": ScopeSettings,
    "wattsup": WattsUpSettings,
}
ATTENUATOR_DRIVERS: dict[str, type[AttenuatorSettings]] = {
    "visa": VisaAttenuatorSettings,
    "mini-circuits": MiniCircuitsSettings,
}
_DEVICE_COLUMNS = tuple(
    Column(name, name.capitalize(), str) for name in ("device", "kind", "driver", "setting", "value")
)


@cache
def _load_plugins() -> tuple[dict[str, type[MeterSettings]], dict[str, str]]:
    """Return other packages' meter drivers, and the error message for each that fails to load."""
    plugins = {}
    errors = {}
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            driver = entry.load()
            if not (issubclass(driver, MeterSettings) and driver.title):
                raise TypeError("it is not a MeterSettings subclass with a title")
            plugins[entry.name] = driver
        except Exception as error:
            logger.info("Cannot load the driver '%s'", entry.name, exc_info=error)
            errors[entry.name] = (
                f"The driver '{entry.name}' cannot be loaded: {error!r}. Upgrade or remove it."
            )
    return plugins, errors


def get_meter_drivers() -> dict[str, type[MeterSettings]]:
    """Return the meter drivers by name. A plug-in cannot replace a built-in one."""
    return _BUILT_IN_METERS | {
        name: driver for name, driver in _load_plugins()[0].items() if name not in _BUILT_IN_METERS
    }


def get_driver_errors() -> dict[str, str]:
    """Return the error message for each plug-in that failed to load."""
    return _load_plugins()[1]


def find_driver_name(requested: object, drivers: Mapping[str, type[SettingsT]]) -> str | None:
    return next((name for name in drivers if equal_ignoring_case_and_separators(name, str(requested))), None)


def parse_driver_settings(fields: Any, drivers: Mapping[str, type[SettingsT]], location: str) -> SettingsT:
    """Validate a bench file's table with the driver that it names. `location` prefixes error messages."""
    if isinstance(fields, Settings):
        return fields  # type: ignore[return-value]
    requested = fields.get("driver") if isinstance(fields, dict) else None
    name = find_driver_name(requested, drivers)
    if not name:
        problem = f"there is no driver '{requested}'" if requested else "it names no driver"
        raise InputError(
            get_driver_errors().get(str(requested))
            or f"{location}: {problem}. Choose from: {', '.join(drivers)}."
        )
    return drivers[name].validate_fields(fields | {"driver": name}, location)


def find_devices() -> Table:
    """Return the locally connected devices, with the setting that selects each. Never uses the network."""
    rows: list[tuple[Cell, ...]] = []
    notes = list(get_driver_errors().values())
    for kind, drivers in (("meters", get_meter_drivers()), ("attenuators", ATTENUATOR_DRIVERS)):
        for name, driver in drivers.items():
            try:
                rows += [(device.label, kind, name, device.setting, device.value) for device in driver.find()]
            except PowerMemoError as error:
                logger.info("Device discovery failed for the driver '%s': %s", name, error)
                notes.append(str(error))
    return Table("devices", _DEVICE_COLUMNS, tuple(rows), notes=tuple(notes))
