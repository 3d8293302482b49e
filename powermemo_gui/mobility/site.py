"""The site of a scenario: access points, walls, and the signal at any point."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from powermemo_gui.core.arrays import Floats
from powermemo_gui.mobility.models import PATH_LOSS_MODELS
from powermemo_gui.mobility.syntax import Statement

SETUP_KINDS = ("ap", "model", "wall", "shadowing", "plan")
MAX_APS = 16
MAX_WALLS = 2000
_WAVE_COUNT = 96
_CELLS_PER_BATCH = 1 << 18


class AccessPoint(NamedTuple):
    name: str
    x_m: float
    y_m: float
    power_dbm: float
    frequency_mhz: float
    floors: float
    attenuator: str | None


class Wall(NamedTuple):
    x_m: float
    y_m: float
    x2_m: float
    y2_m: float
    loss_db: float


class Shadowing(NamedTuple):
    """A fixed random field for each access point, whose correlation falls to 1/e over `distance_m`."""

    sigma_db: float
    seed: int
    distance_m: float

    def compute_loss_db(self, ap: str, x_m: Floats, y_m: Floats) -> Floats:
        wave_x, wave_y, phase = _generate_waves(self.seed, ap)
        angles = np.multiply.outer(x_m, wave_x / self.distance_m) + np.multiply.outer(
            y_m, wave_y / self.distance_m
        )
        return (
            self.sigma_db
            * np.sqrt(2 / _WAVE_COUNT)
            * np.cos((angles + phase).astype(np.float32)).sum(-1, float)
        )


@lru_cache(maxsize=64)
def _generate_waves(seed: int, ap: str) -> tuple[Floats, Floats, Floats]:
    """Return wave vectors and phases, stratified over the spectrum of a 2-D exponential correlation."""
    strata, turns, phase = np.random.default_rng([seed, zlib.crc32(ap.lower().encode())]).random(
        (3, _WAVE_COUNT)
    )
    wave_number = np.sqrt((1 - (np.arange(_WAVE_COUNT) + strata) / _WAVE_COUNT) ** -2 - 1)
    return wave_number * np.cos(2 * np.pi * turns), wave_number * np.sin(2 * np.pi * turns), 2 * np.pi * phase


@dataclass(frozen=True)
class ScenarioSite:
    """Two sites are equal if their signal is. `lines` has each access point's line, then each wall's."""

    aps: tuple[AccessPoint, ...]
    walls: tuple[Wall, ...]
    model: str
    exponent: float
    shadowing: Shadowing | None
    lines: tuple[int, ...] = field(compare=False)

    def compute_path_loss_db(self, ap: AccessPoint, x_m: Floats, y_m: Floats) -> Floats:
        """Return the loss from `ap` to each point of the one-dimensional arrays `x_m` and `y_m`."""
        model = PATH_LOSS_MODELS[self.model]
        east_m = x_m - ap.x_m
        north_m = y_m - ap.y_m
        loss_db = model.loss_db(np.maximum(np.hypot(east_m, north_m), 1), ap.frequency_mhz, self.exponent)
        loss_db += model.floors_db(ap.floors) if ap.floors else 0
        batch_size = _CELLS_PER_BATCH // max(len(self.walls), _WAVE_COUNT)
        for batch in (slice(start, start + batch_size) for start in range(0, len(x_m), batch_size)):
            if self.walls:
                loss_db[batch] += self._compute_wall_loss_db(ap, east_m[batch], north_m[batch])
            if self.shadowing:
                loss_db[batch] += self.shadowing.compute_loss_db(ap.name, x_m[batch], y_m[batch])
        return loss_db

    def compute_signal_dbm(self, x_m: Floats, y_m: Floats) -> Floats:
        """Return the signal as a matrix of access points by points."""
        return np.array([ap.power_dbm - self.compute_path_loss_db(ap, x_m, y_m) for ap in self.aps]).reshape(
            -1, len(x_m)
        )

    def _compute_wall_loss_db(self, ap: AccessPoint, east_m: Floats, north_m: Floats) -> Floats:
        """Return the loss of the walls between `ap` and each point, given relative to `ap`.

        Walls are half-open segments, so a line through the joint of two crosses just one.
        """
        x, y, x2, y2, loss_db = (np.array(self.walls) - (ap.x_m, ap.y_m, ap.x_m, ap.y_m, 0)).T
        points = np.column_stack([east_m, north_m])
        # The cross product of each point with each end: its sign is the side of the ray that the end is on.
        start_cross = points @ np.array([y, -x])
        end_cross = points @ np.array([y2, -x2])
        # The access point and the point lie on different sides of the wall's line.
        wall_cross = x * y2 - y * x2
        is_behind_wall = (end_cross - start_cross - wall_cross) * wall_cross > 0
        return (((start_cross > 0) != (end_cross > 0)) & is_behind_wall) @ loss_db


def build_site(statements: dict[int, Statement]) -> ScenarioSite:
    """Return the site that the setup statements describe. Raises ScenarioError for too many or duplicates."""
    by_kind: dict[str, dict[int, Statement]] = {kind: {} for kind in SETUP_KINDS}
    for line, statement in statements.items():
        same_kind = by_kind.get(statement.kind)
        if same_kind is None:
            continue
        max_count = {"ap": MAX_APS, "wall": MAX_WALLS}.get(statement.kind, 1)
        if len(same_kind) == max_count:
            limit = (
                f"at most {max_count} '{statement.kind}' statements"
                if max_count > 1
                else f"only one '{statement.kind}' statement"
            )
            raise statement.build_error(
                line, f"expected {limit}; the first is on line {next(iter(same_kind))}."
            )
        if statement.kind == "ap" and any(
            _get_name(other).lower() == _get_name(statement).lower() for other in same_kind.values()
        ):
            raise statement.build_error(line, "expected a name that no other access point has.", "name")
        same_kind[line] = statement
    model, shadowing_statement = (next(iter(by_kind[kind].values()), None) for kind in ("model", "shadowing"))
    name = _get_name(model) if model else "free-space"
    aps = (
        AccessPoint(
            _get_name(statement),
            statement.get_number("x"),
            statement.get_number("y"),
            statement.get_number("power", 20),
            statement.get_number("frequency", 2400),
            statement.get_number("floors"),
            statement.get_text("attenuator"),
        )
        for statement in by_kind["ap"].values()
    )
    walls = (
        Wall(
            *map(statement.get_number, ("x", "y", "x2", "y2")),
            statement.get_number("loss", PATH_LOSS_MODELS[name].wall_db),
        )  # type: ignore[call-arg]
        for statement in by_kind["wall"].values()
    )
    shadowing = None
    if shadowing_statement:
        shadowing = Shadowing(
            shadowing_statement.get_number("level"),
            int(shadowing_statement.get_number("seed", 1)),
            shadowing_statement.get_number("distance", 6),
        )
    exponent = model.get_number("exponent", 3) if model else 3
    return ScenarioSite(
        tuple(aps), tuple(walls), name, exponent, shadowing, (*by_kind["ap"], *by_kind["wall"])
    )


def _get_name(statement: Statement) -> str:
    return statement.get_text("name") or ""
