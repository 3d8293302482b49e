"""A call tree as folded stacks, the text that flame graph tools share."""

import re
from collections.abc import Iterator

import numpy as np

from powermemo_gui.analysis.profiles.reshaping import format_paths
from powermemo_gui.core.calltree import CallTree, Frame

# Some readers accept only integers.
_NANO_UNITS = {"J": "nJ", "s": "ns"}


def format_folded_lines(tree: CallTree) -> Iterator[str]:
    """Yield a line for each call path with a self weight. Energy is in nJ, and time in ns.

    The first line states the unit. Some readers take it for a comment, and others for a stack of weight 0.
    """
    weights = np.rint(tree.self_weight * 1e9) if tree.unit in _NANO_UNITS else tree.self_weight
    if tree.unit:
        source = f" source={tree.source}" if tree.source else ""
        yield f"# unit={_NANO_UNITS.get(tree.unit, tree.unit)}{source} 0\n"
    for node, path in format_paths(tree, np.flatnonzero(weights), list(map(_format_frame_name, tree.frames))):
        weight = float(weights[node])
        yield f"{path} {int(weight) if weight.is_integer() else np.format_float_positional(weight)}\n"


def _format_frame_name(frame: Frame) -> str:
    name = re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", "\ufffd", frame.name).replace(";", ":").strip()
    name = re.sub("^# ", "#_", name or "[unknown]")
    return f"{name}_[k]" if frame.kind == "kernel" else name
