"""A parsed scenario, which gives the device's position and the signal levels at any time."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.table import Column, Table
from powermemo_gui.core.text import normalize_newlines, read_text
from powermemo_gui.mobility.site import build_site
from powermemo_gui.mobility.syntax import parse_script
from powermemo_gui.mobility.tokens import ScenarioError
from powermemo_gui.mobility.walk import FIRST_MODE_COLUMN, LevelMode, Walk, require_signal

MAX_SCRIPT_BYTES = 1 << 20
SCENARIO_EXTENSION = ".scenario"
_MAX_ROWS = 2_000_000
_EPSILON_S = 1e-9
COLUMNS = (
    Column("time_s", "Time (s)"),
    Column("x_m", "x (m)"),
    Column("y_m", "y (m)"),
    Column("ap", "Access point", str),
    Column("distance_m", "Distance (m)"),
    Column("path_loss_db", "Path loss", unit="dB"),
    Column("signal_dbm", "Signal", unit="dBm"),
    Column("attenuation_db", "Attenuation", unit="dB", meaning="Where the script sets it directly"),
    Column("line", "Line", int),
    Column("mark", "Mark", str),
)


@dataclass(frozen=True, eq=False)
class ScenarioSamples:
    """The last three have a row for each access point. NaN is not set, and an `away` one is out of range."""

    time_s: Floats
    line: Ints
    x_m: Floats
    y_m: Floats
    signal_dbm: Floats
    attenuation_db: Floats
    away: Array


class Scenario:
    """With no `ap` statement it has one nameless access point. `directory` is where its files are sought."""

    def __init__(self, text: str, directory: Path | None = None) -> None:
        if len(text) > MAX_SCRIPT_BYTES:
            raise ScenarioError(
                "expected a script of at most 1 MB. Put a long walk in a log, and replay it.", line=1
            )
        self.text = normalize_newlines(text)
        self.directory = directory or Path()
        self.statements = parse_script(self.text)
        self.site = build_site(self.statements)
        self.names = [ap.name for ap in self.site.aps] or [""]
        self.walk = Walk(self.statements, self.site, self.names, self.directory)
        self.duration_s = self.walk.time_s

    def sample_at(self, time_s: Floats) -> ScenarioSamples:
        """Return the state at each of `time_s`. Where two segments meet, the later one counts."""
        segments = self.walk.segments
        ap_count = len(self.names)
        rows = segments[np.maximum(np.searchsorted(segments[:, 0], time_s + _EPSILON_S, "right") - 1, 0)].T
        start_s, length_s, line, x_m, y_m, x2_m, y2_m = rows[:FIRST_MODE_COLUMN]
        modes, first, last = rows[FIRST_MODE_COLUMN:].reshape(3, ap_count, -1)
        fraction = np.clip((time_s - start_s) / np.where(length_s > 0, length_s, np.inf), 0, 1)
        x_m = x_m + fraction * (x2_m - x_m)
        y_m = y_m + fraction * (y2_m - y_m)
        level = first + fraction * (last - first)
        signal_dbm = np.where(modes == LevelMode.SIGNAL, level, np.nan)
        is_walking = (modes == LevelMode.PATH).any(0)
        if is_walking.any():
            path_signal_dbm = self.site.compute_signal_dbm(x_m[is_walking], y_m[is_walking])
            signal_dbm[:, is_walking] = np.where(
                modes[:, is_walking] == LevelMode.PATH, path_signal_dbm, signal_dbm[:, is_walking]
            )
        attenuation_db = np.where(modes == LevelMode.ATTENUATION, level, np.nan)
        return ScenarioSamples(
            time_s, line.astype(int), x_m, y_m, signal_dbm, attenuation_db, modes == LevelMode.AWAY
        )

    def needs_calibration(self) -> list[bool]:
        """Return for each access point whether the script ever gives it a signal, not an attenuation."""
        return [
            bool(modes.min() <= LevelMode.SIGNAL)
            for modes in self.walk.segments.T[FIRST_MODE_COLUMN : FIRST_MODE_COLUMN + len(self.names)]
        ]

    def sample_overview(self, points: int) -> ScenarioSamples:
        """Return `points` evenly spaced samples, plus both sides of each change if those are fewer."""
        starts_s = self.walk.segments[1:, 0] if len(self.walk.segments) < points else np.empty(0)
        sides_s = np.r_[starts_s, starts_s - 1e-6]
        return self.sample_at(np.unique(np.r_[np.linspace(0, self.duration_s, points), sides_s]))

    def build_table(self, step_s: float = 1.0) -> Table:
        """Return a row per access point at each step and at the end. Raises InputError for a bad step."""
        if not step_s >= 1e-6:
            raise InputError(f"The step cannot be {step_s:g} s. Give one of at least a microsecond.")
        step_count = int(self.duration_s / step_s + _EPSILON_S) + 1
        if step_count * len(self.names) > _MAX_ROWS:
            raise InputError(
                f"That makes over {_MAX_ROWS:,} rows of {self.duration_s:g} s. Give a longer step."
            )
        time_s = np.round(np.arange(step_count) * step_s, 9)
        moments = self.sample_at(
            np.r_[time_s, self.duration_s] if self.duration_s - time_s[-1] > 1e-6 else time_s
        )
        marks: list[str | None] = [None] * len(moments.time_s)
        for mark_s, name in self.walk.marks:
            row_index = int(np.searchsorted(moments.time_s, mark_s + 1e-6)) - 1
            marks[row_index] = f"{marks[row_index]}; {name}" if marks[row_index] else name
        by_ap = []
        for ap_index, name in enumerate(self.names):
            distance_m = loss_db = np.full(len(marks), np.nan)
            if self.site.aps:
                ap = self.site.aps[ap_index]
                distance_m = np.hypot(moments.x_m - ap.x_m, moments.y_m - ap.y_m)
                loss_db = ap.power_dbm - moments.signal_dbm[ap_index]
            position = map(_to_cells, (moments.time_s, moments.x_m, moments.y_m))
            levels = map(
                _to_cells,
                (distance_m, loss_db, moments.signal_dbm[ap_index], moments.attenuation_db[ap_index]),
            )
            by_ap.append(
                zip(
                    *position, [name or None] * len(marks), *levels, moments.line.tolist(), marks, strict=True
                )
            )
        return Table("scenario", COLUMNS, tuple(row for rows in zip(*by_ap, strict=True) for row in rows))


def _to_cells(values: Floats) -> list[float | None]:
    return np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]


def parse_playable_scenario(text: str, directory: Path | None, name: str = "The scenario") -> Scenario:
    """Return the scenario of `text`. Raises ScenarioError, with `name`, if invalid or without a signal."""
    try:
        scenario = Scenario(text, directory)
        require_signal(scenario.walk)
    except ScenarioError as error:
        raise error.with_location(error.line, name) from None
    return scenario


def load_scenario(path: Path) -> Scenario:
    return parse_playable_scenario(read_text(path, MAX_SCRIPT_BYTES), path.resolve().parent, path.name)
