"""Resolves a bench's meters and rails into a run's rails, so that no energy is counted twice."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.settings import equal_ignoring_case_and_separators
from powermemo_gui.core.streams import Rail, check_rails
from powermemo_gui.devices.driver_settings import MeterSettings, RailedMeterSettings
from powermemo_gui.devices.meter import Meter
from powermemo_gui.devices.protocols import OpenMeters
from powermemo_gui.instruments.meters.rails import NO_PARENT, RailSettings, parse_parent_name


class _DeclaredRail(NamedTuple):
    """`independent_by` is what declares that the rail does not overlap others.

    That is `NO_PARENT` for the user's explicit choice, the stream's name for a meter's own rails, or None.
    """

    rail: Rail
    independent_by: str | None


class Wiring:
    """`by_meter` holds each meter's rails from the bench, with canonical input names."""

    def __init__(self, meters: Mapping[str, MeterSettings], rails: Mapping[str, RailSettings]) -> None:
        self._meters = meters
        self.by_meter: dict[str, dict[str, RailSettings]] = {name: {} for name in meters}
        for name, rail in rails.items():
            matches = [
                meter for meter in meters if equal_ignoring_case_and_separators(meter, rail.meter or meter)
            ]
            if len(matches) != 1:
                raise InputError(
                    f"Rail '{name}' must name its meter. Choose from: {', '.join(meters) or 'none yet'}."
                )
            meter_name = matches[0]
            inputs = {
                key: meters[meter_name].normalize_input_name(value) for key, value in rail.inputs.items()
            }
            self.by_meter[meter_name][name] = rail.model_copy(update=inputs)

    @property
    def may_measure_radio(self) -> bool:
        """True if a rail includes the radio, or if a meter's rails are not known yet."""
        return any(
            not rails or any(rail.role in ("wifi", "system") for rail in rails.values())
            for rails in self.by_meter.values()
        )

    def build_meters(self) -> list[Meter]:
        """Construct the meters. Raise `InputError` if one is unused, or a current input is used twice."""
        meters = []
        for name, settings in self._meters.items():
            rails = self.by_meter[name].values()
            if not (rails or isinstance(settings, RailedMeterSettings)):
                raise InputError(
                    f"No rail uses the meter '{name}'. Add a rail that says what its inputs measure."
                )
            sense_inputs = list(filter(None, (rail.power or rail.current for rail in rails)))
            voltage_inputs = list(filter(None, (rail.inputs.get("voltage") for rail in rails)))
            for sense_input in sense_inputs:
                if (sense_inputs + voltage_inputs).count(sense_input) > 1:
                    raise InputError(
                        f"The input {sense_input} of '{name}' is used twice. Give each current its own."
                    )
            inputs = dict.fromkeys(input_name for rail in rails for input_name in rail.inputs.values())
            meters.append(settings.build(name, list(inputs)))
        return meters

    def resolve_rails(self, meters: OpenMeters) -> list[Rail]:
        """Return the rails of the open `meters`. Raise `InputError` if their hierarchy is ambiguous."""
        declared: list[_DeclaredRail] = []
        for meter, stream in meters.items():
            for name, settings in self.by_meter[stream.name].items():
                declared.append(
                    _DeclaredRail(settings.build_rail(name, stream), NO_PARENT if settings.parent else None)
                )
            if not self.by_meter[stream.name]:
                parent = getattr(self._meters[stream.name], "parent", None)
                for rail in meter.rails:
                    nested_rail = replace(rail, parent=rail.parent or parse_parent_name(parent))
                    declared.append(_DeclaredRail(nested_rail, NO_PARENT if parent else stream.name))
        names = [rail.name for rail, _ in declared]
        rails = []
        for rail, _ in declared:
            parent = next(
                (name for name in names if equal_ignoring_case_and_separators(name, rail.parent or "")),
                rail.parent,
            )
            rails.append(replace(rail, parent=parent))
        check_rails(rails)
        _check_overlap([entry for entry in declared if entry.rail.parent is None])
        return rails


def _check_overlap(top_level: list[_DeclaredRail]) -> None:
    """A system rail usually feeds the others, and summing them would count their energy twice."""
    for system_rail, system_independent_by in top_level:
        if system_rail.role != "system":
            continue
        for rail, independent_by in top_level:
            is_same_meter = independent_by is not None and independent_by == system_independent_by
            if rail is not system_rail and independent_by != NO_PARENT and not is_same_meter:
                raise InputError(
                    f"Does one of the rails '{system_rail.name}' and '{rail.name}' feed the other? If so, "
                    "make it the other's parent, or their energy would count twice. If not, set the parent "
                    f"of '{rail.name}' to '{NO_PARENT}'."
                )
