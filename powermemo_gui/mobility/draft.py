"""A script that is being written: the part that parses, and its first error."""

import logging
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from powermemo_gui.core.arrays import Floats
from powermemo_gui.mobility.models import PATH_LOSS_MODELS
from powermemo_gui.mobility.scenario import Scenario
from powermemo_gui.mobility.site import build_site
from powermemo_gui.mobility.syntax import CLAUSES, JOINERS, Statement, parse_line, parse_script
from powermemo_gui.mobility.tokens import ScenarioError

logger = logging.getLogger(__name__)

_UNITS = ["m", "ft", "s", "ms", "min", "h", "m/s", "km/h", "mph", "dBm", "dB", "MHz", "GHz"]
_WORDS = list(dict.fromkeys(chain(CLAUSES, JOINERS.values(), PATH_LOSS_MODELS, _UNITS, *CLAUSES.values())))


class DragHandle(NamedTuple):
    """A point that the statement on `line` places. `keys` name its two coordinates there."""

    line: int
    kind: str
    keys: tuple[str, str]
    x_m: float
    y_m: float


class ScenarioDraft:
    """With an error there is no `scenario`. It is `drawable` if only the order of its steps is wrong."""

    def __init__(self, text: str = "", directory: Path | None = None) -> None:
        self.text = text
        self.directory = directory or Path()
        self.scenario: Scenario | None = None
        self.error: ScenarioError | None = None
        self.statements: dict[int, Statement] = {}
        self.site = build_site({})
        self.drawable = False
        try:
            self.scenario = Scenario(text, directory)
            self.statements = self.scenario.statements
            self.site = self.scenario.site
            self.drawable = True
        except ScenarioError as error:
            self.error = error
            try:
                statements = parse_script(text)
                self.site = build_site(statements)
            except ScenarioError as site_error:
                logger.debug("The draft cannot be drawn: %s", site_error)
            else:
                self.statements = statements
                self.drawable = True
        self.handles = list(self._generate_handles())

    def find_statement(self, kind: str) -> tuple[int, Statement] | None:
        """Return the line and the first statement of this `kind`, if any."""
        return next(
            ((line, statement) for line, statement in self.statements.items() if statement.kind == kind), None
        )

    def list_legs(self) -> Floats:
        """Return a row of line, x, y, x2 and y2 for each leg. In a repeat, one line may have two."""
        if self.scenario:
            rows = np.unique(self.scenario.walk.segments[:, 2:7], axis=0)
            return rows[np.hypot(*(rows[:, 1:3] - rows[:, 3:]).T) > 0]
        path = [handle for handle in self.handles if handle.kind in ("start", "move")]
        pairs = pairwise(path)
        return np.array(
            [
                (destination.line, *origin[3:], *destination[3:])
                for origin, destination in pairs
                if destination.kind == "move"
            ]
        ).reshape(-1, 5)

    def _generate_handles(self) -> Iterator[DragHandle]:
        for line, statement in self.statements.items():
            for keys in (("x", "y"), ("x2", "y2")):
                if keys[0] in statement.values:
                    yield DragHandle(line, statement.kind, keys, *map(statement.get_number, keys))


def list_completions(before: str, typed: str, aps: list[str]) -> list[str]:
    """Return the words that start with `typed` and may follow the line's text `before`."""

    def is_valid_prefix(word: str) -> bool:
        try:
            parse_line(before + word)
        except ScenarioError as error:
            return error.column > len(before + word)
        return True

    if is_valid_prefix("anything"):  # a name, or a comment
        words = [ap for ap in aps if ap.isidentifier()] if before.lower().split()[-1] == "on" else []
    else:
        words = list(filter(is_valid_prefix, _WORDS))
    return [word for word in words if word.lower().startswith(typed.lower())]
