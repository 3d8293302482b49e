"""Colours that carry a meaning stay apart for readers with any of the three dichromacies."""

from itertools import combinations

import numpy as np
import pytest

from powermemo_gui.charts.colours import DARK, LIGHT
from powermemo_gui.charts.flame import _BLUE, _GREY, _KINDS, _RED

# Machado, Oliveira and Fernandes (2009), at severity 1, for linear RGB.
VISIONS = {
    "normal": np.eye(3),
    "protanopia": [
        [0.152286, 1.052583, -0.204868],
        [0.114503, 0.786281, 0.099216],
        [-0.003882, -0.048116, 1.051998],
    ],
    "deuteranopia": [
        [0.367322, 0.860646, -0.227968],
        [0.280085, 0.672501, 0.047413],
        [-0.01182, 0.04294, 0.968881],
    ],
    "tritanopia": [
        [1.255528, -0.076749, -0.178779],
        [-0.078411, 0.930809, 0.147602],
        [0.004733, 0.691367, 0.3039],
    ],
}
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
# In CIE76 units. Okabe and Ito's own closest pair here is 16 apart, and 2.3 is just noticeable.
MIN_DISTANCE = 15


def simulate_cielab(colour, vision):
    """As CIELAB."""
    rgb = np.array(list(bytes.fromhex(colour[1:]))) / 255
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = TO_XYZ @ np.dot(VISIONS[vision], linear).clip(0, 1) / TO_XYZ.sum(1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def find_confused_pairs(colours, vision):
    return [
        (a, b)
        for a, b in combinations(colours, 2)
        if np.linalg.norm(simulate_cielab(a, vision) - simulate_cielab(b, vision)) < MIN_DISTANCE
    ]


def test_dichromacy_simulation_confuses_red_and_green():
    red_and_green = "#d62728", "#2ca02c"
    assert find_confused_pairs(red_and_green, "deuteranopia") and not find_confused_pairs(
        red_and_green, "normal"
    )


@pytest.mark.parametrize("vision", VISIONS)
@pytest.mark.parametrize("theme", [LIGHT, DARK], ids=["light", "dark"])
def test_palettes_stay_distinguishable(theme, vision):
    for palette in (
        theme.series,
        (*theme.groups, theme.line),
        (theme.good, theme.bad),
        [theme.blend_with_panel(colour, 0.62) for colour, _ in _KINDS.values()],
        (
            theme.blend_with_panel(_RED, 0.75),
            theme.blend_with_panel(_GREY),
            theme.blend_with_panel(_BLUE, 0.75),
        ),
    ):
        assert not find_confused_pairs(palette, vision)
