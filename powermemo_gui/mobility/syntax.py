"""The statements of the scenario language. docs/scenarios.md describes them."""

import difflib
import re
from dataclasses import dataclass, field
from functools import lru_cache

from powermemo_gui.core.settings import equal_ignoring_case_and_separators
from powermemo_gui.mobility.models import PATH_LOSS_MODELS
from powermemo_gui.mobility.tokens import (
    ParsedValue,
    QuantitySpec,
    ScenarioError,
    Token,
    TokenReader,
    format_alternatives,
)

MAX_DURATION_S = 366 * 86_400
_MAX_LINE_LENGTH = 2000
_METRES = {"m": 1, "cm": 0.01, "km": 1000, "ft": 0.3048, "feet": 0.3048}
_SECONDS = {"s": 1, "ms": 0.001, "min": 60, "h": 3600, "sec": 1, "seconds": 1, "minutes": 60, "hours": 3600}
_COORDINATE = QuantitySpec("a coordinate", _METRES, -1e6, 1e6)
_LENGTH = QuantitySpec("a length", _METRES, 0.01, 1e6)
_TIME = QuantitySpec("a time", _SECONDS, 0.001, MAX_DURATION_S)
_PAUSE = QuantitySpec("a time", _SECONDS, 0, MAX_DURATION_S)
_SPEED = QuantitySpec(
    "a speed", {"m/s": 1, "km/h": 1 / 3.6, "kph": 1 / 3.6, "mph": 0.44704, "ft/s": 0.3048}, 0.001, 1000
)
_SIGNAL = QuantitySpec("a signal", {"dBm": 1}, -200, 0)
_LOSS = QuantitySpec("a loss", {"dB": 1}, 0, 200)
_LEVEL = QuantitySpec("a signal or an attenuation", {"dB": 1, "dBm": 1}, -200, 200)
_NAME = None

# Each statement's coordinates, and the clauses that may follow in any order, with what each takes.
_POINT = ("x", "y")
_LINE = ("x", "y", "x2", "y2")
CLAUSES: dict[str, dict[str, QuantitySpec | None]] = {
    "ap": {
        "power": QuantitySpec("a power", {"dBm": 1}, -50, 60),
        "frequency": QuantitySpec("a frequency", {"MHz": 1, "GHz": 1000}, 100, 100_000),
        "floors": QuantitySpec("a number of floors", {}, 0, 20),
        "attenuator": _NAME,
    },
    "model": {"exponent": QuantitySpec("an exponent", {}, 1, 10)},
    "wall": {"loss": _LOSS},
    "shadowing": {"seed": QuantitySpec("a seed", {}, 0, 2**32), "distance": _LENGTH},
    "plan": {"width": _LENGTH},
    "start": {},
    "move": {"speed": _SPEED, "in": _TIME},
    "wait": {},
    "repeat": {},
    "end": {},
    "mark": {},
    "signal": {"on": _NAME},
    "attenuation": {"on": _NAME},
    "ramp": {"in": _TIME, "on": _NAME},
    "replay": {"on": _NAME},
    "sweep": {
        "step": QuantitySpec("a step", {"dB": 1}, 0.01, 200),
        "settle": _PAUSE,
        "dwell": _TIME,
        "on": _NAME,
    },
}
_REQUIRED = {"plan": ("width",), "ramp": ("in",), "sweep": ("step", "dwell")}
_INTEGER_VALUES = ("count", "seed", "floors")
# What follows each first word.
JOINERS = {"start": "at", "move": "to", "ramp": "to", "sweep": "from"}


@dataclass(frozen=True)
class Statement:
    """`clauses` has where each one's keyword starts. The statement ends at `end`, before any comment."""

    kind: str
    start: int
    end: int
    values: dict[str, ParsedValue] = field(default_factory=dict)
    texts: dict[str, Token] = field(default_factory=dict)
    clauses: dict[str, int] = field(default_factory=dict)

    def get_number(self, name: str, default: float = 0.0) -> float:
        return self.values[name].value if name in self.values else default

    def get_text(self, name: str) -> str | None:
        return self.texts[name].text if name in self.texts else None

    def build_error(self, line: int, problem: str, text: str = "") -> ScenarioError:
        """Return an error that points at the whole statement, or at its entry `text` of `texts`."""
        start, end = self.texts[text][2:] if text in self.texts else (self.start, self.end)
        return ScenarioError(problem, start + 1, end - start, line)


def parse_script(text: str) -> dict[int, Statement]:
    """Return the statements by line number, from 1. Raises ScenarioError at the first syntax error."""
    statements = {}
    for line_number, line in enumerate(text.split("\n"), 1):
        try:
            statement = parse_line(line)
            if statement:
                statements[line_number] = statement
        except ScenarioError as error:
            raise error.with_location(line_number) from None
    return statements


@lru_cache(maxsize=4096)  # dragging changes one line of hundreds
def parse_line(line: str) -> Statement | None:
    """Return the statement on `line`, or None if it has none. Raises ScenarioError with the column."""
    if len(line) > _MAX_LINE_LENGTH:
        raise ScenarioError(f"expected a line of at most {_MAX_LINE_LENGTH} characters.", _MAX_LINE_LENGTH)
    reader = TokenReader(line)
    first = reader.next_token
    if first.kind == "end":
        return None
    kind = reader.accept_word(CLAUSES)
    if not kind:
        suggestions = difflib.get_close_matches(first.text.lower(), CLAUSES, 1)
        raise reader.build_error(
            f"a statement, perhaps '{suggestions[0]}'"
            if suggestions
            else f"a statement: {format_alternatives(CLAUSES)}"
        )
    statement = Statement(kind, first.start, reader.end)
    if kind in JOINERS:
        reader.expect_word(JOINERS[kind])
    _read_head(reader, statement)
    _read_clauses(reader, statement)
    for name in set(_INTEGER_VALUES) & set(statement.values):
        value = statement.values[name]
        if value.value % 1:
            raise ScenarioError("expected a whole number.", value.start + 1, value.end - value.start)
    return statement


def _read_head(reader: TokenReader, statement: Statement) -> None:
    kind = statement.kind
    values = statement.values
    texts = statement.texts
    if kind == "ap":
        if reader.next_token.text.lower() == "at":
            raise reader.build_error("the access point's name")
        texts["name"] = reader.read_text("the access point's name")
    elif kind in ("plan", "replay"):
        texts["file"] = reader.read_text("a file's name in quotes", quoted=True)
        if not texts["file"].text.strip():
            raise ScenarioError("expected a file's name between the quotes.", texts["file"].start + 1, 2)
    elif kind == "mark":
        texts["name"] = reader.read_text("a name in quotes")
    elif kind == "model":
        token = reader.next_token
        typed = re.sub(r"^itu-?r?(-?p\.?1238)?", "itu", token.text.lower())
        model = next(
            (
                name
                for name in PATH_LOSS_MODELS
                if equal_ignoring_case_and_separators(name, {"itu": "itu-office"}.get(typed, typed))
            ),
            None,
        )
        if not (model):
            raise reader.build_error(f"a model: {format_alternatives(PATH_LOSS_MODELS)}")
        texts["name"] = reader.read_text("a model")._replace(text=model)
    if kind in ("ap", "plan"):
        reader.expect_word("at")
    if kind in ("ap", "plan", "wall", "start", "move"):
        names = _LINE if kind == "wall" else _POINT
        values.update(zip(names, reader.read_coordinates(len(names), _COORDINATE), strict=True))
    elif kind in ("signal", "ramp"):
        values["level"] = reader.read_number(_SIGNAL)
    elif kind in ("attenuation", "shadowing"):
        values["level"] = reader.read_number(_LOSS)
    elif kind == "wait":
        values["time"] = reader.read_number(_PAUSE)
    elif kind == "repeat":
        values["count"] = reader.read_number(QuantitySpec("a number of rounds", {}, 1, 1e15))
        reader.accept_word(("times",))
    elif kind == "sweep":
        values["from"] = _read_level(reader)
        reader.expect_word("to")
        values["to"] = last = _read_level(reader)
        if min(last.value, values["from"].value) < 0 <= max(last.value, values["from"].value):
            raise ScenarioError("expected two signals below 0 dBm, or two attenuations.", last.start + 1)


def _read_level(reader: TokenReader) -> ParsedValue:
    """Read a signal (negative) or an attenuation. A unit must agree with the sign."""
    level = reader.read_number(_LEVEL)
    if level.unit and (level.unit.lower() == "dbm") != (level.value < 0):
        problem = "expected a signal below 0 dBm, or an attenuation of 0 dB or more."
        raise ScenarioError(problem, level.start + 1, level.unit_end - level.start)
    return level


def _read_clauses(reader: TokenReader, statement: Statement) -> None:
    unused_clauses = dict(CLAUSES[statement.kind])
    if statement.kind == "model" and statement.get_text("name") != "log-distance":
        unused_clauses.clear()
    while (token := reader.next_token).kind != "end":
        word = reader.accept_word(unused_clauses)
        if not word:
            raise reader.build_error(format_alternatives([*unused_clauses, "the end of the line"]))
        statement.clauses[word] = token.start
        quantity = unused_clauses.pop(word)
        if quantity:
            statement.values[word] = reader.read_number(quantity)
        else:
            statement.texts[word] = reader.read_text("a name")
        if statement.kind == "move":  # its speed and its time exclude each other
            unused_clauses.clear()
    missing = [clause for clause in _REQUIRED.get(statement.kind, ()) if clause in unused_clauses]
    if missing:
        raise reader.build_error(f"'{missing[0]}'")
