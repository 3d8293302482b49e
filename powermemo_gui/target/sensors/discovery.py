"""Finds a board's power sensors and derives rails from them, so that no energy is counted twice."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from shlex import quote

from powermemo_gui.core.streams import Channel, Formula, Rail, Role, Tap
from powermemo_gui.target.board import Board

_FILES = {
    "class/powercap/intel-rapl:*": "name energy_uj max_energy_range_uj",
    "class/power_supply/*": "type scope status power_now current_now voltage_now",
    "class/hwmon/*": "name update_interval in*_label in*_input curr*_input power[1-9]_[ail]* energy*",
    "devices/system/cpu/cpu*/topology": "physical_package_id die_id",
}
_BATTERY_UPDATE_S = 1.0
# A Jetson's input, which feeds its other rails; and an AGX Orin's or Xavier's rails, with their parents.
_JETSON_INPUTS = ("VDD_IN", "POM_5V_IN")
_JETSON_PARENTS = {"VDDQ_VDD2_1V8AO": "VIN_SYS_5V0"} | dict.fromkeys(
    ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0", "GPU", "CPU", "SOC", "CV", "VDDRQ", "SYS5V")
)

Files = Mapping[str, str]


@dataclass(frozen=True)
class Sensor:
    """One sysfs file. A battery's values are valid only while the file `status` says "Discharging"."""

    channel: Channel
    path: str
    status: str | None = None


@dataclass
class Inventory:
    """The sensors of a board. `rails` have no stream yet. `unplaced` rails may overlap others."""

    sensors: list[Sensor] = field(default_factory=list)
    rails: list[Rail] = field(default_factory=list)
    unplaced: list[Rail] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_sensor(
        self,
        name: str,
        unit: str,
        path: str,
        scale: float,
        status: str | None = None,
        **channel_fields: object,
    ) -> Tap:
        self.sensors.append(Sensor(Channel(name, unit, scale=(0.0, scale), **channel_fields), path, status))  # type: ignore[arg-type]
        return Tap(name)


def discover_sensors(board: Board, root: str) -> Inventory:
    """Return the RAPL, battery and hwmon sensors under the sysfs mount point `root`."""
    patterns = " ".join(
        f"{directory}/{name}" for directory, names in _FILES.items() for name in names.split()
    )
    script = (
        f'cd {quote(root)} && for f in {patterns}; do v=; [ -e "$f" ] || continue; '
        'read -r v 2>/dev/null < "$f"; printf "%s\\t%s\\n" "$f" "$v"; done; '
        'for f in class/hwmon/*; do printf "%s\\t%s\\n" "$f/device" "$(readlink "$f/device")"; done'
    )
    directories: dict[str, dict[str, str]] = {}
    for line in board.run_as_root(f"sh -c {quote(script)}").text.splitlines():
        path, _, value = line.partition("\t")
        directory, _, name = path.rpartition("/")
        directories.setdefault(f"{root.rstrip('/')}/{directory}", {})[name] = value.strip()

    def select_directories(part: str) -> dict[str, Files]:
        return {
            directory: files
            for directory, files in directories.items()
            if part in directory.removeprefix(root)
        }

    inventory = Inventory()
    fast_rails = list(
        _add_rapl_zones(inventory, select_directories("powercap/"), select_directories("/topology"))
    )
    batteries = list(_add_batteries(inventory, select_directories("power_supply/")))
    hwmon_rails = _nest_rails(
        inventory,
        list(_add_hwmon_chips(inventory, select_directories("hwmon/"))),
        is_only_source=not (fast_rails or batteries),
    )
    fast_rails = fast_rails or hwmon_rails
    if len(batteries) == 1 and fast_rails:
        # The slow battery adds only what no faster sensor sees, such as the screen.
        (battery,) = batteries
        children = [replace(rail, parent=rail.parent or battery.name) for rail in fast_rails]
        inventory.rails = [replace(battery, role="other"), *children]
    else:
        inventory.rails = fast_rails or batteries
        inventory.unplaced += batteries if fast_rails else []
    return inventory


def _is_number(text: str | None) -> bool:
    return bool(re.fullmatch(r"-?\d+", text or ""))


def _add_rapl_zones(
    inventory: Inventory, zones: Mapping[str, Files], cpus: Mapping[str, Files]
) -> Iterator[Rail]:
    names = {directory: files.get("name", "zone") for directory, files in zones.items()}
    readable = {directory: files for directory, files in zones.items() if _is_number(files.get("energy_uj"))}
    if len(readable) < len(zones):
        inventory.notes.append("Only root can read the RAPL counters. Log in as root, or turn sudo on.")
    platform = "psys" if "psys" in map(names.get, readable) else None
    packages = sum(name.startswith("package") for name in names.values())
    for directory, files in readable.items():
        zone_name = names[directory]
        package = names.get(directory.rpartition(":")[0])
        name = f"{package}/{zone_name}" if package else zone_name
        limit = files.get("max_energy_range_uj", "")
        wrap = int(limit) if _is_number(limit) else None
        tap = inventory.add_sensor(name, "J", f"{directory}/energy_uj", 1e-6, cumulative=True, wrap=wrap)
        role: Role = "cpu" if zone_name == "core" or zone_name.startswith("package") else "other"
        if package and zone_name != "dram":
            parent: str | None = package
        else:
            parent = None if zone_name == platform else platform
        supplied_cpus = (
            _find_package_cpus(package or zone_name, cpus) if packages > 1 and role == "cpu" else None
        )
        yield Rail(name, role, "", Formula(tap), parent=parent, cpus=supplied_cpus)


def _find_package_cpus(package: str, cpus: Mapping[str, Files]) -> tuple[int, ...] | None:
    def get_zone_names(files: Files) -> tuple[str, str]:
        package_name = f"package-{files.get('physical_package_id')}"
        return package_name, f"{package_name}-die-{files.get('die_id')}"

    matching = (directory for directory, files in cpus.items() if package in get_zone_names(files))
    return tuple(sorted(int(re.findall(r"\d+", directory)[-1]) for directory in matching)) or None


def _add_batteries(inventory: Inventory, supplies: Mapping[str, Files]) -> Iterator[Rail]:
    for directory, files in supplies.items():
        if files.get("type") != "Battery" or files.get("scope") == "Device":  # skip peripherals' batteries
            continue
        name = directory.rpartition("/")[2]
        taps = {
            quantity: inventory.add_sensor(
                f"{name} {quantity}",
                unit,
                f"{directory}/{quantity}_now",
                1e-6,
                f"{directory}/status",
                update_s=_BATTERY_UPDATE_S,
            )
            for quantity, unit in (("power", "W"), ("current", "A"), ("voltage", "V"))
            if _is_number(files.get(f"{quantity}_now"))
        }
        if rail := _build_rail(name, **taps):
            if files.get("status") == "Discharging":
                yield rail
            else:
                inventory.notes.append(
                    f"The battery {name} is not discharging, so it is left out. Unplug the charger."
                )


def _add_hwmon_chips(inventory: Inventory, chips: Mapping[str, Files]) -> Iterator[Rail]:
    for directory, files in chips.items():
        chip = files.get("name", "")
        device = files.get("device", "").rpartition("/")[2]
        if any(sensor.status and sensor.status.endswith(f"/{device}/status") for sensor in inventory.sensors):
            continue  # the hwmon view of a battery that is already listed
        update_s = int(files["update_interval"]) / 1000 if _is_number(files.get("update_interval")) else 0.0
        for channel_number in range(1, 4 if chip == "ina3221" else 9):
            kinds = {
                "power": (f"power{channel_number}_input", "W", 1e-6),
                "current": (f"curr{channel_number}_input", "A", 1e-3),
                "voltage": (f"in{channel_number}_input", "V", 1e-3),
            }
            if not chip.startswith("ina"):  # elsewhere the numbers of currents and voltages need not pair up
                kinds = {
                    "power": kinds["power"]
                    if kinds["power"][0] in files
                    else (f"power{channel_number}_average", "W", 1e-6)
                }
                kinds["energy"] = f"energy{channel_number}_input", "J", 1e-6
            kinds = {quantity: kind for quantity, kind in kinds.items() if _is_number(files.get(kind[0]))}
            label = next(
                filter(
                    None,
                    (files.get(f"{prefix}{channel_number}_label") for prefix in ("power", "energy", "in")),
                ),
                "",
            )
            if not set(kinds) - {"voltage"} or label == "NC":
                continue
            suffix = f" {channel_number}" if channel_number > 1 or chip == "ina3221" else ""
            name = label or f"{chip} {device}".strip() + suffix
            if any(sensor.channel.name.rpartition(" ")[0] == name for sensor in inventory.sensors):
                name += f" {device}"
            taps = {
                quantity: inventory.add_sensor(
                    f"{name} {quantity}",
                    unit,
                    f"{directory}/{file}",
                    scale,
                    cumulative=unit == "J",
                    update_s=update_s,
                )
                for quantity, (file, unit, scale) in kinds.items()
            }
            if rail := _build_rail(
                name, taps.get("energy") or taps.get("power"), taps.get("current"), taps.get("voltage")
            ):
                yield rail


def _build_rail(
    name: str, power: Tap | None = None, current: Tap | None = None, voltage: Tap | None = None
) -> Rail | None:
    if power:
        formula = Formula(power)
    elif current and voltage:
        formula = Formula(current, times=voltage)
    else:
        return None
    return Rail(name, "system", "", formula, Formula(current) if current else None)


def _nest_rails(inventory: Inventory, rails: list[Rail], is_only_source: bool) -> list[Rail]:
    """Return the hwmon rails whose hierarchy is known by name, since sysfs does not describe it."""

    def make_child(rail: Rail, parent: str | None) -> Rail:
        return replace(rail, role="cpu" if "CPU" in rail.name else "other", parent=parent)

    names = [candidate.name for candidate in rails]
    if input_rail := next((candidate for candidate in rails if candidate.name in _JETSON_INPUTS), None):
        prefix = input_rail.name[:3]
        return [
            input_rail,
            *(
                make_child(candidate, input_rail.name)
                for candidate in rails
                if candidate != input_rail and candidate.name.startswith(prefix)
            ),
        ]
    if len(rails) > 1 and set(names) <= set(_JETSON_PARENTS):
        return [
            make_child(
                candidate,
                _JETSON_PARENTS[candidate.name] if _JETSON_PARENTS[candidate.name] in names else None,
            )
            for candidate in rails
        ]
    if (
        is_only_source and len(rails) == 1 and rails[0].current
    ):  # a single power-only sensor is a graphics card's
        return rails
    inventory.unplaced = rails
    return []
