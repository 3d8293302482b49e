"""The rails that an import request selects from a power file, each with its own options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.records import parse_cpus
from powermemo_gui.core.settings import equal_ignoring_case_and_separators
from powermemo_gui.core.streams import Rail, Role, check_rails
from powermemo_gui.importers.power.columns import RailColumns, Stem, find_rail, find_stem
from powermemo_gui.importers.power.rail_names import infer_role
from powermemo_gui.importers.request import (
    ALL_CPUS,
    NO_PARENT,
    OTHER_RAILS,
    ImportRequest,
    PerRail,
    list_values,
    parse_role,
)
from powermemo_gui.tabular.reader import TextTable

T = TypeVar("T")


@dataclass(frozen=True)
class SelectedRail:
    """One rail to import.

    `key` is the text that selected it. `stated_role` is None if the request gives no role. `has_stated_cpus`
    and `has_stated_parent` tell an explicit `all` or `none` from an option that was omitted.
    """

    key: str
    source: RailColumns
    role: Role
    stated_role: Role | None
    cpus: tuple[int, ...] | None
    has_stated_cpus: bool
    parent: str | None
    has_stated_parent: bool
    voltage_v: float | None
    shunt_ohms: float | None

    @property
    def name(self) -> str:
        return self.source.name


def select_rails(table: TextTable, request: ImportRequest) -> list[SelectedRail]:
    """Return the rails of `table` that `request.column` names, in that order, or else the only rail.

    Raises InputError if a rail is missing or selected twice, or if an option does not match the selection.
    """
    keys = request.column_names
    sources = _find_sources(table, request)
    stems = [source.stem for source in sources]
    names = [source.name for source in sources]
    roles = _distribute_option(table, stems, "--role", request.role)
    cpu_lists = _distribute_option(table, stems, "--cpus", request.cpus)
    parents = _distribute_option(table, stems, "--parent", request.parent)
    voltages_v = _distribute_option(table, stems, "--voltage", request.voltage_v)
    shunts_ohms = _distribute_option(table, stems, "--shunt", request.shunt_ohms)
    if (
        len(sources) > 1
        and isinstance(request.cpus, str)
        and not equal_ignoring_case_and_separators(request.cpus, ALL_CPUS)
    ):
        cpu_lists = _assign_to_cpu_rail(request.cpus, sources, roles)

    rails = []
    for index, source in enumerate(sources):
        role_text = roles[index]
        cpu_list = cpu_lists[index]
        parent_text = parents[index]
        stated_role = parse_role(role_text) if role_text else None
        cpus = (
            parse_cpus(cpu_list)
            if cpu_list and not equal_ignoring_case_and_separators(cpu_list, ALL_CPUS)
            else None
        )
        default_role: Role = "system"
        if len(sources) > 1:
            default_role = infer_role(source.stem) or ("cpu" if cpus else "system")
        parent = None
        if parent_text and not equal_ignoring_case_and_separators(parent_text, NO_PARENT):
            parent = names[_find_rail_index(table, stems, "--parent", parent_text)]
        # A parent that is given for all rails does not apply to that rail itself.
        if parent == source.name and parent_text == _get_default(request.parent):
            parent = None
        rails.append(
            SelectedRail(
                key=keys[index] if keys else source.name,
                source=source,
                role=stated_role or default_role,
                stated_role=stated_role,
                cpus=cpus,
                has_stated_cpus=bool(cpu_list),
                parent=parent,
                has_stated_parent=bool(parent_text),
                voltage_v=voltages_v[index],
                shunt_ohms=shunts_ohms[index],
            )
        )
    check_rails([Rail(rail.name, rail.role, "", None, parent=rail.parent) for rail in rails])
    return rails


def _find_sources(table: TextTable, request: ImportRequest) -> list[RailColumns]:
    keys = request.column_names
    if not keys:
        return [find_rail(table, None, across_shunt=bool(list_values(request.shunt_ohms)))]
    stems = [find_stem(table, key) for key in keys]
    for index, stem in enumerate(stems):
        if stem in stems[:index]:
            raise InputError(
                f"'{keys[stems.index(stem)]}' and '{keys[index]}' are the same rail, whose energy would "
                "count twice. Select only one with --column, or rename the columns if they are two rails."
            )
    shunts_ohms = _distribute_option(table, stems, "--shunt", request.shunt_ohms)
    return [
        find_rail(table, key, across_shunt=shunt_ohms is not None)
        for key, shunt_ohms in zip(keys, shunts_ohms, strict=True)
    ]


def _distribute_option(
    table: TextTable, stems: Sequence[Stem], option: str, given: PerRail[T]
) -> list[T | None]:
    """Return the value of `option` for each rail in `stems`."""
    if isinstance(given, list | tuple):
        if len(given) != len(stems):
            raise InputError(
                f"{option} has {len(given)} values, but the number of rails is {len(stems)}. Give one value "
                f"for all rails, one for each --column, or name the rail, as in {option} RAIL=VALUE."
            )
        return list(given)
    values_by_index: dict[int, T] = {}
    if isinstance(given, Mapping):
        for key, value in given.items():
            if key == OTHER_RAILS:
                continue
            index = _find_rail_index(table, stems, option, key)
            if values_by_index.setdefault(index, value) != value:
                raise InputError(f"{option} has two values for the rail '{key}'. Remove one of them.")
    return [values_by_index.get(index, _get_default(given)) for index in range(len(stems))]


def _get_default(given: PerRail[T]) -> T | None:
    """Return the value for rails that `given` does not name."""
    if isinstance(given, Mapping):
        return given.get(OTHER_RAILS)
    return None if isinstance(given, list | tuple) else given


def _find_rail_index(table: TextTable, stems: Sequence[Stem], option: str, key: str) -> int:
    stem = find_stem(table, key)
    if stem not in stems:
        raise InputError(
            f"{option} names '{key}', which is not among the selected rails. Correct the name, or add the "
            "rail with --column."
        )
    return stems.index(stem)


def _assign_to_cpu_rail(
    cpu_list: str, sources: Sequence[RailColumns], roles: Sequence[str | None]
) -> list[str | None]:
    """Give a CPU list without a rail name to the only rail of role `cpu`."""
    is_cpu_rail = [
        (parse_role(role) if role else infer_role(source.stem)) == "cpu"
        for source, role in zip(sources, roles, strict=True)
    ]
    if sum(is_cpu_rail) != 1:
        raise InputError(
            f"--cpus {cpu_list} does not say which rail feeds those CPUs. Name the rail, as in "
            f'--cpus "{sources[0].name}={cpu_list}".'
        )
    return [cpu_list if is_cpu else None for is_cpu in is_cpu_rail]
