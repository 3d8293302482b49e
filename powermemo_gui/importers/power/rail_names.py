"""What a rail's name states about the component that it feeds."""

import re
from enum import Enum

from powermemo_gui.core.streams import Role
from powermemo_gui.importers.power.columns import Stem

_CLUSTER_PATTERN = r"a7|a15|a17|a[357]\d{1,2}|big|little|mid"


class Component(Enum):
    """A value is the pattern of the words, less a numeric suffix, that name the component."""

    TOTAL = "total|sum|all|overall|system|sys|psys|platform|board|device|main|battery|batt?|vbatt?|vin|in"
    PACKAGE = "package|pkg|soc|socket"
    CPU = f"cpus?|cores?|cluster|arm|pp0|{_CLUSTER_PATTERN}"
    GPU = "gpu|g3d|mali|pp1"
    MEMORY = "ram|dram|sdram|ddr|lpddr|mem|memory"
    DISPLAY = "display|lcd|backlight|screen"
    STORAGE = "emmc|ssd|nvme|disk|ufs"
    WIFI = "wifi|wlan"


_ROLES: dict[Component, Role] = {
    Component.TOTAL: "system",
    Component.PACKAGE: "cpu",
    Component.CPU: "cpu",
    Component.WIFI: "wifi",
}


def find_components(stem: Stem) -> set[Component]:
    """Return every component that a word of `stem` names."""
    words = " ".join(stem).replace("wi fi", "wifi").split()
    return {
        component
        for component in Component
        if any(re.fullmatch(rf"(?:{component.value})\d*", word) for word in words)
    }


def infer_role(stem: Stem) -> Role | None:
    """Return the role that the name states, or None if it states none or conflicting ones."""
    components = find_components(stem)
    parts = components - {Component.TOTAL}  # "GPU total" feeds a GPU
    roles = {_ROLES.get(component, "other") for component in parts or components}
    return roles.pop() if len(roles) == 1 else None


def are_sibling_names(first: Stem, second: Stem) -> bool:
    """Return whether the names differ only by an index or a CPU cluster, as `Core 0` and `Core 1` do."""
    pattern = rf"\b(?:{_CLUSTER_PATTERN})\b|(?<=\D)\d+\b"
    return re.sub(pattern, "#", " ".join(first)) == re.sub(pattern, "#", " ".join(second))
