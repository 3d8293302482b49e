"""A bench that is being edited: the fields of its file, which need not be valid yet."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import chain, count
from pathlib import Path
from typing import Any

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.settings import Settings, read_toml
from powermemo_gui.experiment.bench_tools.checks import TablePath
from powermemo_gui.experiment.config.bench import Bench, HookSettings, VirtualSettings
from powermemo_gui.experiment.config.bench_file import Fields, save_bench
from powermemo_gui.experiment.config.drivers import ATTENUATOR_DRIVERS, find_driver_name, get_meter_drivers
from powermemo_gui.instruments.meters.nidaq_options import NiInput
from powermemo_gui.instruments.meters.nidaq_settings import NiSettings
from powermemo_gui.instruments.meters.rails import NO_PARENT, RailSettings
from powermemo_gui.instruments.supplies.scpi import SupplySettings
from powermemo_gui.target.settings import TargetSettings

_SINGLETON_TABLES: dict[str, type[Settings]] = {
    "virtual": VirtualSettings,
    "supply": SupplySettings,
    "hooks": HookSettings,
}
ZERO_KEYS = ("zero", "noise", "zeroed_on")
# The keys whose value may be the name of a meter, and of a rail.
_REFERENCE_KEYS = {"meters": ("meter", "parent"), "rails": ("parent",)}
_INPUT_KEYS = ("current", "voltage", "power")


class BenchDraft:
    """A part is the key path of a table, such as `("rails", "CPU")`. The empty path is the bench itself."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.saved: Fields = read_toml(path).unwrap() if path else {}
        self.fields = deepcopy(self.saved)

    @property
    def is_modified(self) -> bool:
        return self.fields != self.saved

    def build_bench(self, target: TargetSettings | None = None) -> Bench:
        """Return the validated bench, or raise `InputError`."""
        bench = Bench.from_fields(self.fields, self.path, target)
        if not bench.virtual:
            bench.wiring.build_meters()
            bench.build_attenuators()
        return bench

    def save(self, path: Path) -> None:
        """Validate the draft and write it to `path`, keeping the original file's comments."""
        self.build_bench()
        save_bench(path, self.saved, self.fields, self.path)
        self.path = path
        self.saved = read_toml(path).unwrap()
        self.fields = deepcopy(self.saved)

    def list_parts(self) -> list[TablePath]:
        """Return every part, in display order."""
        parts: list[TablePath] = [()]
        for name in self.list_names("meters"):
            parts += [
                ("meters", name),
                *(("meters", name, "inputs", input_name) for input_name in self._list_ni_inputs(name)),
            ]
        parts += [(kind, name) for kind in ("rails", "attenuators") for name in self.list_names(kind)]
        return parts + [(kind,) for kind in _SINGLETON_TABLES if kind in self.fields]

    def list_names(self, kind: str) -> list[str]:
        """Return the names of the "meters", "rails" or "attenuators"."""
        return list(self.get_table((kind,)))

    def get_table(self, part: TablePath) -> Fields:
        """Return the fields of `part`, or an empty dict if it is absent. Use `set_field` to change them."""
        table: Any = self.fields
        for key in part:
            table = table.get(key) if isinstance(table.get(key), dict) else {}
        return table

    def get_settings_class(self, part: TablePath) -> type[Settings] | None:
        """Return the settings class of `part`, or None for an unknown driver."""
        if not part:
            return Bench
        if len(part) == 1:
            return _SINGLETON_TABLES[part[0]]
        if len(part) > 2:
            return NiInput
        if part[0] == "rails":
            return RailSettings
        drivers: Any = get_meter_drivers() if part[0] == "meters" else ATTENUATOR_DRIVERS
        return drivers.get(find_driver_name(self.get_table(part).get("driver"), drivers))

    def get_choices(self, part: TablePath) -> dict[str, Sequence[str]]:
        """Return the values to offer, by key, for the fields of `part` that refer to something else."""
        meters = self.list_names("meters")
        candidates = [*self.list_names("rails"), *filter(self._defines_rails, meters)]
        parents = [NO_PARENT, *(name for name in candidates if (name,) != part[1:])]
        if part[:1] != ("rails",):
            return {"parent": parents}
        default_meter = meters[0] if meters else ""
        meter_class = self.get_settings_class(("meters", self.get_table(part).get("meter") or default_meter))
        inputs = getattr(meter_class, "usual_inputs", ())
        return {"parent": parents, "meter": meters} | dict.fromkeys(_INPUT_KEYS, inputs)

    def set_field(self, part: TablePath, key: str, value: Any) -> None:
        """Set a field, or remove it if `value` is None."""
        if value is None:
            self.get_table(part).pop(key, None)
        else:
            table = self.fields
            for table_key in part:
                table = table.setdefault(table_key, {})
            table[key] = value
        if part[:1] == ("rails",) and key in ("meter", "current"):  # a zero offset belongs to one input
            for zero_key in ZERO_KEYS:
                self.set_field(part, zero_key, None)

    def add_part(self, kind: str, fields: Fields) -> TablePath:
        """Add a table under the top-level key `kind`. A meter that defines no rails also gets a rail."""
        if kind in _SINGLETON_TABLES:
            self.fields.setdefault(kind, fields)
            return (kind,)
        stem = {"meters": fields.get("driver", ""), "rails": "Main", "attenuators": "AP"}[kind]
        candidates = chain([stem], (f"{stem} {number}" for number in count(2)))
        name = next(candidate for candidate in candidates if candidate not in self.list_names(kind))
        meters = self.list_names("meters")
        if kind == "meters" and len(meters) == 1:  # with a second meter, each rail must name its own
            for rail in self.list_names("rails"):
                self.get_table(("rails", rail)).setdefault("meter", meters[0])
        self.set_field((kind,), name, fields)
        if kind == "meters" and not self._defines_rails(name):
            self.add_part("rails", {"meter": name})
        return kind, name

    def add_pin(self, meter: str) -> TablePath:
        """Configure the first unused input of an NI card as a sync pin."""
        used_inputs = self._list_ni_inputs(meter)
        name = next(f"ai{index}" for index in count() if f"ai{index}" not in used_inputs)
        part = ("meters", meter, "inputs", name)
        self.set_field(part, "pin", "sync")
        return part

    def remove_part(self, part: TablePath) -> None:
        """Remove `part`, and its parent table if that is then empty."""
        self.get_table(part[:-1]).pop(part[-1], None)
        if len(part) > 1 and not self.get_table(part[:-1]):
            self.get_table(part[:-2]).pop(part[-2], None)

    def rename_part(self, part: TablePath, name: str) -> TablePath:
        """Rename `part` and update references to it. Raise `InputError` if `name` is empty or in use."""
        siblings = self.get_table(part[:-1])
        old_name = part[-1]
        if not name or name in siblings:
            raise InputError(f"The name '{name}' is {'taken' if name else 'empty'}. Choose another.")
        renamed = {name if key == old_name else key: value for key, value in siblings.items()}
        siblings.clear()
        siblings.update(renamed)
        reference_keys = _REFERENCE_KEYS.get(part[0], ()) if len(part) == 2 else ()
        for kind in ("rails", "meters"):
            for table_name in self.list_names(kind):
                table = self.get_table((kind, table_name))
                table.update({key: name for key in reference_keys if table.get(key) == old_name})
        return (*part[:-1], name)

    def _defines_rails(self, meter: str) -> bool:
        return "parent" in getattr(self.get_settings_class(("meters", meter)), "model_fields", ())

    def _list_ni_inputs(self, meter: str) -> list[str]:
        """Return the inputs that have settings of their own or that a rail uses."""
        if self.get_settings_class(("meters", meter)) is not NiSettings:
            return []
        normalize = NiSettings(driver="nidaq").normalize_input_name
        rails = [self.get_table(("rails", name)) for name in self.list_names("rails")]
        values = [rail.get(key) for rail in rails if rail.get("meter", meter) == meter for key in _INPUT_KEYS]
        used = [normalize(value) for value in values if isinstance(value, str) and "ai" in value.lower()]
        # An input with settings keeps the spelling of its table's key.
        spellings = {name: name for name in used}
        spellings |= {normalize(key): key for key in self.get_table(("meters", meter, "inputs"))}
        return [spellings[name] for name in sorted(spellings)]
