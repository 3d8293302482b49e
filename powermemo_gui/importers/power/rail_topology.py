"""Checks that the rails of one import count no energy twice, and the question to ask if that is unclear."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import IntEnum

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.units import format_si
from powermemo_gui.importers.power.rail_names import Component, are_sibling_names, find_components, infer_role
from powermemo_gui.importers.power.rail_selection import SelectedRail
from powermemo_gui.importers.request import ALL_CPUS, NO_PARENT, ImportRequest

# Separate sensors have separate gain errors, so children may exceed their parent by this factor.
_MAX_CHILD_POWER_RATIO = 1.1
_SUM_TOLERANCE = 0.01
_PACKAGE_PARTS = {Component.CPU, Component.GPU}


class _Rank(IntEnum):
    """How much of the board a rail's name, role or power suggests that it contains."""

    PART = 0
    ALL_CPUS = 1
    PACKAGE = 2
    SYSTEM = 3
    TOTAL = 4


class AmbiguousRailsError(InputError):
    """`question` says what is unclear. `proposal` is the request with one valid set of answers."""

    def __init__(self, question: str, proposal: ImportRequest) -> None:
        arguments = ", ".join(
            f"{name}={getattr(proposal, name)!r}"
            for name in ("role", "cpus", "parent")
            if getattr(proposal, name)
        )
        super().__init__(f"{question} Check these arguments against the board, and pass them: {arguments}")
        self.question = question
        self.proposal = proposal


def check_topology(
    rails: Sequence[SelectedRail], mean_power_w: Mapping[str, float], request: ImportRequest
) -> None:
    """Raise AmbiguousRailsError, with all open questions, unless the rails' relations are known.

    `mean_power_w` is by rail name, from the file's first rows. A rail without power has no entry.
    """
    totals = _find_total_rails(rails, mean_power_w)
    containers = {rail.name: _find_possible_containers(rail, rails, totals) for rail in rails}
    unplaced = [rail for rail in rails if containers[rail.name]]
    cpu_rails = _find_rails_without_cpus(rails) if request.activity else []
    # One --role after one of several --column options may have been meant for that column alone.
    mismatched = [
        rail
        for rail in rails
        if isinstance(request.role, str) and infer_role(rail.source.stem) not in (None, rail.role)
    ]
    questions = []
    if unplaced:
        questions.append(
            f"Does another of these rails already contain {_quote_names(unplaced)}? That energy would "
            f"count twice. Set --parent to the rail that contains it, or to {NO_PARENT}."
        )
    unnamed = [rail for rail in rails if rail.role == "system" and not _has_known_role(rail)]
    if mismatched or (unplaced and unnamed):
        questions.append(
            f"What is the role of {_quote_names(mismatched or unnamed)}? Set --role to system, cpu, wifi "
            "or other."
        )
    if cpu_rails:
        questions.append(
            f"Which CPUs are fed by {_quote_names(cpu_rails)}? Set --cpus to a list such as 0-3, or to "
            f"{ALL_CPUS}."
        )
    if not questions:
        return

    parents = _propose_parents(rails, containers, totals, mean_power_w)
    roles = {rail.key: rail.role for rail in rails}
    roles |= {rail.key: infer_role(rail.source.stem) or rail.role for rail in mismatched}
    if mismatched:  # the corrected roles may raise further questions, which the proposal must answer too
        corrected = [replace(rail, role=roles[rail.key]) for rail in rails]
        containers = {rail.name: _find_possible_containers(rail, corrected, totals) for rail in corrected}
        parents = _propose_parents(corrected, containers, totals, mean_power_w)
        cpu_rails = _find_rails_without_cpus(corrected) if request.activity else []
    cpus = {
        rail.key: ",".join(map(str, rail.cpus)) if rail.cpus else ALL_CPUS
        for rail in rails
        if rail.has_stated_cpus or rail.name in {cpu_rail.name for cpu_rail in cpu_rails}
    }
    raise AmbiguousRailsError(" ".join(questions), replace(request, role=roles, cpus=cpus, parent=parents))


def check_parent_power(rails: Sequence[SelectedRail], mean_power_w: Mapping[str, float]) -> None:
    """Raise InputError if a rail's children draw more than it does, which would give negative energy."""
    for parent in rails:
        children = [rail for rail in rails if rail.parent == parent.name and rail.name in mean_power_w]
        child_power_w = sum(mean_power_w[child.name] for child in children)
        parent_power_w = abs(mean_power_w.get(parent.name, math.inf))
        if child_power_w > _MAX_CHILD_POWER_RATIO * parent_power_w:
            raise InputError(
                f"'{parent.name}' draws {format_si(parent_power_w, 'W')} on average, so it cannot contain "
                f"{_quote_names(children)}, with {format_si(child_power_w, 'W')}. Correct --parent, or the "
                "rails' units, voltages and shunts."
            )


def describe_defaults(rails: Sequence[SelectedRail]) -> list[str]:
    """Return a note on the roles that the request did not state, if there are several rails."""
    roles = [f"'{rail.name}' is {rail.role}" for rail in rails if not rail.stated_role]
    if len(rails) == 1 or not roles:
        return []
    return [f"No role was given, so {', '.join(roles)}. To change that, import again with roles (--role)."]


def _has_known_role(rail: SelectedRail) -> bool:
    return bool(rail.stated_role or infer_role(rail.source.stem))


def _find_total_rails(rails: Sequence[SelectedRail], mean_power_w: Mapping[str, float]) -> set[str]:
    """Return the names of the rails that are totals: by name, or as the sum of the other rails' power."""
    totals = {rail.name for rail in rails if find_components(rail.source.stem) == {Component.TOTAL}}
    for name, power_w in mean_power_w.items():
        others_w = sum(mean_power_w.values()) - power_w
        if len(mean_power_w) > 2 and abs(power_w - others_w) < _SUM_TOLERANCE * abs(power_w):
            totals.add(name)
    return totals


def _get_rank(rail: SelectedRail, totals: set[str]) -> _Rank:
    if rail.name in totals:
        return _Rank.TOTAL
    if rail.stated_role == "system":
        return _Rank.SYSTEM
    if find_components(rail.source.stem) & {Component.PACKAGE, Component.TOTAL}:
        return _Rank.PACKAGE
    return _Rank.ALL_CPUS if rail.source.stem == ("cpu",) else _Rank.PART


def _list_ancestors(name: str, parents: Mapping[str, str | None]) -> list[str]:
    ancestors = []
    parent = parents.get(name)
    while parent:
        ancestors.append(parent)
        parent = parents.get(parent)
    return ancestors


def _find_possible_containers(
    inner: SelectedRail, rails: Sequence[SelectedRail], totals: set[str]
) -> list[SelectedRail]:
    """Return the rails that may contain `inner`; none if the request states its parent."""
    if inner.has_stated_parent:
        return []
    parents = {rail.name: rail.parent for rail in rails}
    return [
        outer
        for outer in rails
        if outer is not inner
        and inner.name not in _list_ancestors(outer.name, parents)
        and _may_contain(outer, inner, totals)
    ]


def _may_contain(outer: SelectedRail, inner: SelectedRail, totals: set[str]) -> bool:
    if inner.name in totals and outer.name not in totals:
        return False
    if outer.name in totals or outer.role == "system":
        return True
    if outer.cpus and inner.cpus and not set(inner.cpus) <= set(outer.cpus):
        return False
    outer_components = find_components(outer.source.stem)
    inner_components = find_components(inner.source.stem)
    if outer_components and are_sibling_names(outer.source.stem, inner.source.stem):
        return False
    if Component.PACKAGE in outer_components:
        return inner.role != "system"
    if Component.PACKAGE in inner_components:
        return False
    if outer_components and inner_components:
        return bool(outer_components & inner_components)
    return outer.role == inner.role


def _find_rails_without_cpus(rails: Sequence[SelectedRail]) -> list[SelectedRail]:
    """Return the CPU rails with no CPU list that lie beside another CPU rail. They cannot all feed all."""
    cpu_rails = [rail for rail in rails if rail.role == "cpu"]
    parent_names = {rail.parent for rail in cpu_rails}
    leaves = [rail for rail in cpu_rails if rail.name not in parent_names]
    return [rail for rail in leaves if not rail.has_stated_cpus] if len(leaves) > 1 else []


def _propose_parents(
    rails: Sequence[SelectedRail],
    containers: Mapping[str, Sequence[SelectedRail]],
    totals: set[str],
    mean_power_w: Mapping[str, float],
) -> dict[str, str]:
    """Return, by rail key, each stated parent and the most plausible one for each rail in question."""
    parents = {rail.name: rail.parent for rail in rails}

    def is_plausible(outer: SelectedRail, inner: SelectedRail) -> bool:
        outer_rank = _get_rank(outer, totals)
        if outer_rank <= _get_rank(inner, totals):
            return False
        if outer_rank == _Rank.PACKAGE and not find_components(inner.source.stem) & _PACKAGE_PARTS:
            return False
        children = [inner.name, *(name for name, parent in parents.items() if parent == outer.name)]
        child_power_w = sum(mean_power_w.get(name, 0.0) for name in children)
        fits = child_power_w <= _MAX_CHILD_POWER_RATIO * mean_power_w.get(outer.name, math.inf)
        return fits and inner.name not in _list_ancestors(outer.name, parents)

    for rail in rails:
        candidates = [outer for outer in containers[rail.name] if is_plausible(outer, rail)]
        if candidates:
            parents[rail.name] = min(candidates, key=lambda outer: _get_rank(outer, totals)).name
    keys = {rail.name: rail.key for rail in rails}
    return {
        rail.key: keys.get(parents[rail.name] or "", NO_PARENT)
        for rail in rails
        if rail.has_stated_parent or containers[rail.name]
    }


def _quote_names(rails: Sequence[SelectedRail]) -> str:
    return ", ".join(f"'{rail.name}'" for rail in rails)
