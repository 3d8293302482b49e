"""A scenario's statements, unrolled into segments of time in which everything is linear."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.errors import InputError, format_error
from powermemo_gui.core.files import expand_home
from powermemo_gui.mobility.replay import read_signal_log
from powermemo_gui.mobility.site import SETUP_KINDS, ScenarioSite
from powermemo_gui.mobility.syntax import MAX_DURATION_S, Statement
from powermemo_gui.mobility.tokens import ScenarioError

MAX_STEPS = 200_000
MAX_REPEAT_DEPTH = 16
WALKING_SPEED_M_S = 1.4
# In a segment's row, the columns of the access points follow those of time, line and position.
FIRST_MODE_COLUMN = 7


class LevelMode(IntEnum):
    """What sets an access point's level: the path, a signal in dBm, an attenuation in dB, or nothing."""

    PATH = 0
    SIGNAL = 1
    ATTENUATION = 2
    AWAY = 3


class SweepStep(NamedTuple):
    """The time in which it dwells. `level` is a signal if it is negative, and else an attenuation."""

    start_s: float
    end_s: float
    level: float
    ap: int


@dataclass
class _Loop:
    line: int
    statement: Statement | None
    body: list["tuple[int, Statement] | _Loop"] = field(default_factory=list)
    steps: float = 0


class Walk:
    """Each row of `segments` is a start, a length, a line, x and y from and to; then every access
    point's mode, every first level, and every last level. The last row is the final state.
    """

    def __init__(
        self, statements: dict[int, Statement], site: ScenarioSite, names: list[str], directory: Path
    ) -> None:
        self._site = site
        self._names = [name.lower() for name in names]
        self._directory = directory
        self.time_s = 0.0
        self.marks: list[tuple[float, str]] = []
        self.sweep: list[SweepStep] = []
        self.files: dict[str, Path] = {}
        self._logs: dict[str, tuple[Floats, Floats]] = {}
        self._rows: list[tuple[float, ...]] = []
        self._position = math.nan, math.nan
        self._modes = [LevelMode.AWAY] * len(names)
        self._levels = [math.nan] * len(names)
        last_line = 0
        for last_line, statement in _unroll(self._build_loop_tree(statements)):
            self._execute(last_line, statement)
            if self.time_s > MAX_DURATION_S:
                raise statement.build_error(
                    last_line, "expected a scenario of at most 366 days, but it is longer by here."
                )
        self._rows.append((self.time_s, 0, last_line, *self._position * 2, *self._modes, *self._levels * 2))
        self.segments = np.array(self._rows)
        modes = self.segments[:, FIRST_MODE_COLUMN : FIRST_MODE_COLUMN + len(names)]
        self.sets_signal = bool((modes != LevelMode.AWAY).any())

    def _build_loop_tree(self, statements: dict[int, Statement]) -> _Loop:
        """Nest the statements by `repeat`, counting steps so that a huge script is refused early."""
        open_loops = [_Loop(0, None)]
        for line, statement in statements.items():
            inner = open_loops[-1]
            if statement.kind in SETUP_KINDS:
                if inner.statement:
                    raise statement.build_error(
                        line, f"expected '{statement.kind}' outside the 'repeat' of line {inner.line}."
                    )
            elif statement.kind == "repeat":
                if len(open_loops) > MAX_REPEAT_DEPTH:
                    raise statement.build_error(
                        line, f"expected repeats to nest at most {MAX_REPEAT_DEPTH} deep."
                    )
                open_loops.append(_Loop(line, statement))
            elif statement.kind == "end":
                if not inner.statement:
                    raise statement.build_error(line, "expected a 'repeat' before this 'end'.")
                open_loops.pop()
                open_loops[-1].body.append(inner)
                open_loops[-1].steps += inner.statement.get_number("count") * max(inner.steps, 1)
                line = inner.line
                statement = inner.statement
            else:
                inner.body.append((line, statement))
                inner.steps += self._count_steps(line, statement)
            if open_loops[-1].steps > MAX_STEPS:
                problem = f"expected at most {MAX_STEPS:,} steps, but this makes {open_loops[-1].steps:,.0f}."
                raise statement.build_error(line, problem)
        unclosed = open_loops[-1].statement
        if unclosed:
            raise unclosed.build_error(open_loops[-1].line, "expected an 'end' for this 'repeat'.")
        return open_loops[0]

    def _count_steps(self, line: int, statement: Statement) -> int:
        if statement.kind == "sweep":
            return len(_list_sweep_levels(statement))
        if statement.kind != "replay":
            return 1
        name = statement.texts["file"].text
        try:
            self.files[name] = self._directory / expand_home(name)
            self._logs[name] = read_signal_log(self.files[name])
        except (InputError, OSError) as error:
            raise statement.build_error(line, format_error(error), "file") from None
        return len(self._logs[name][0])

    def _execute(self, line: int, statement: Statement) -> None:
        aps = self._select_aps(line, statement)
        if statement.kind in ("start", "move"):
            self._move(line, statement)
        elif statement.kind == "mark":
            self.marks.append((self.time_s, statement.get_text("name") or ""))
        elif statement.kind == "wait":
            if not (self._rows or set(self._modes) != {LevelMode.AWAY}):
                raise statement.build_error(line, "expected 'start at' or 'signal' before the first 'wait'.")
            self._advance(line, statement.get_number("time"))
        elif statement.kind in ("signal", "attenuation"):
            self._set_level(
                aps,
                LevelMode.SIGNAL if statement.kind == "signal" else LevelMode.ATTENUATION,
                statement.get_number("level"),
            )
        elif statement.kind == "ramp":
            for ap in aps:
                self._set_level([ap], LevelMode.SIGNAL, self._get_current_signal_dbm(line, statement, ap))
            levels = [
                statement.get_number("level") if ap in aps else level for ap, level in enumerate(self._levels)
            ]
            self._advance(line, statement.get_number("in"), levels=levels)
        elif statement.kind == "replay":
            for hold_s, signal_dbm in zip(
                *(part.tolist() for part in self._logs[statement.texts["file"].text]), strict=True
            ):
                self._set_level(
                    aps, LevelMode.AWAY if math.isnan(signal_dbm) else LevelMode.SIGNAL, signal_dbm
                )
                self._advance(line, hold_s)
        else:
            for level in _list_sweep_levels(statement).tolist():
                self._set_level(aps, LevelMode.SIGNAL if level < 0 else LevelMode.ATTENUATION, level)
                self._advance(line, statement.get_number("settle", 2) + statement.get_number("dwell"))
                self.sweep.append(
                    SweepStep(self.time_s - statement.get_number("dwell"), self.time_s, level, aps[0])
                )

    def _select_aps(self, line: int, statement: Statement) -> list[int]:
        name = statement.get_text("on")
        if name is None:
            return list(range(len(self._names)))
        if name.lower() not in self._names:
            known = ", ".join(self._names) or "name one in an 'ap' statement"
            raise statement.build_error(line, f"expected an access point: {known}.", "on")
        return [self._names.index(name.lower())]

    def _move(self, line: int, statement: Statement) -> None:
        if not self._site.aps:
            raise statement.build_error(
                line, "expected an 'ap' statement somewhere, to say where the signal comes from."
            )
        destination = (statement.get_number("x"), statement.get_number("y"))
        self._modes = [LevelMode.PATH] * len(self._modes)
        if statement.kind == "move":
            if math.isnan(self._position[0]):
                raise statement.build_error(line, "expected 'start at' before the first 'move'.")
            self._advance(
                line,
                statement.get_number("in")
                or math.dist(self._position, destination) / statement.get_number("speed", WALKING_SPEED_M_S),
                destination,
            )
        self._position = destination

    def _get_current_signal_dbm(self, line: int, statement: Statement, ap: int) -> float:
        if self._modes[ap] == LevelMode.PATH:
            return float(self._site.compute_signal_dbm(*np.array([self._position]).T)[ap, 0])
        if self._modes[ap] != LevelMode.SIGNAL:
            raise statement.build_error(
                line, "expected 'signal' or 'start at' first, to say where this ramp begins."
            )
        return self._levels[ap]

    def _set_level(self, aps: list[int], mode: LevelMode, level: float) -> None:
        for ap in aps:
            self._modes[ap] = mode
            self._levels[ap] = level

    def _advance(
        self,
        line: int,
        length_s: float,
        destination: tuple[float, float] | None = None,
        levels: list[float] | None = None,
    ) -> None:
        """Add a segment of `length_s` that ends at `destination` and `levels`."""
        levels = levels or self._levels
        if length_s:
            row = (
                self.time_s,
                length_s,
                line,
                *self._position,
                *(destination or self._position),
                *self._modes,
                *self._levels,
                *levels,
            )
            self._rows.append(row)
        self.time_s = self.time_s + length_s
        self._levels = levels


def _unroll(loop: _Loop) -> Iterator[tuple[int, Statement]]:
    for _ in range(int(loop.statement.get_number("count")) if loop.statement else 1):
        for item in loop.body:
            yield from _unroll(item) if isinstance(item, _Loop) else (item,)


def _list_sweep_levels(sweep: Statement) -> Floats:
    first, last, step = map(sweep.get_number, ("from", "to", "step"))
    steps = np.arange(int(abs(last - first) / step + 1e-9) + 1, dtype=np.float64)
    return np.round(first + math.copysign(step, last - first) * steps, 6)


def require_signal(walk: Walk) -> None:
    if not walk.sets_signal:
        raise ScenarioError(
            "expected 'start at', 'signal', 'replay' or 'sweep': nothing sets a signal.", line=1
        )
