"""Light and dark colours. Series extend Okabe and Ito's, and stay apart for colour-blind readers."""

from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class Theme:
    """`groups` are for the costliest processes, and its last for all others."""

    window: str
    panel: str
    stripe: str
    line: str
    text: str
    muted: str
    accent: str
    selected: str
    good: str
    caution: str
    caution_fill: str
    bad: str
    bad_fill: str
    path: str
    series: tuple[str, ...]
    groups: tuple[str, ...]

    def get_series_colour(self, number: int) -> str:
        """Return the colour of the series with this index, cyclically."""
        return self.series[number % len(self.series)]

    def blend_with_panel(self, colour: str, part: float = 0.3) -> str:
        """Return the opaque blend of `colour` over the panel, so that overlapping boxes do not darken."""
        return _blend_colours(colour, self.panel, part)


LIGHT = Theme(
    window="#eef1f5",
    panel="#ffffff",
    stripe="#f6f8fa",
    line="#cfd6df",
    text="#1b2430",
    muted="#5b6776",
    accent="#0072b2",
    selected="#d5e8f6",
    good="#007a59",
    caution="#7a4f00",
    caution_fill="#fdf0cf",
    bad="#b3261e",
    bad_fill="#fde4e1",
    path="#b8320a",
    series=("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    groups=(
        "#0072b2",
        "#e69f00",
        "#009e73",
        "#cc79a7",
        "#56b4e9",
        "#d55e00",
        "#332288",
        "#f6de3a",
        "#4d5560",
    ),
)
DARK = Theme(
    window="#14181e",
    panel="#1d232b",
    stripe="#222932",
    line="#38424f",
    text="#e6eaf0",
    muted="#9aa6b5",
    accent="#56b4e9",
    selected="#27455c",
    good="#4fd8c8",
    caution="#f3c766",
    caution_fill="#3d3215",
    bad="#ff9c92",
    bad_fill="#48201e",
    path="#ffb27a",
    series=("#56b4e9", "#e69f00", "#2bdd92", "#cc79a7", "#f0e442", "#f07b3a"),
    groups=(
        "#3d94d1",
        "#e69f00",
        "#2bbf92",
        "#cc7cae",
        "#9bd4f5",
        "#f07b3a",
        "#6a4fe0",
        "#f0e442",
        "#69727e",
    ),
)


@cache
def _blend_colours(foreground: str, background: str, opacity: float) -> str:
    pairs = zip(bytes.fromhex(foreground[1:]), bytes.fromhex(background[1:]), strict=True)
    return (
        "#"
        + bytes(
            round(front_channel * opacity + back_channel * (1 - opacity))
            for front_channel, back_channel in pairs
        ).hex()
    )


@cache
def choose_text_colour(colour: str) -> str:
    """Return the text colour that contrasts with a fill of `colour`, by its luma."""
    red, green, blue = bytes.fromhex(colour[1:])
    return "#10151c" if 0.3 * red + 0.59 * green + 0.11 * blue > 135 else "#ffffff"
