"""The tokenizer for one line of a scenario: words, numbers and quoted text."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.units import parse_number

TOKEN_PATTERN = re.compile(
    r"""(?P<comment>\#.*)
    |(?P<text>"[^"]*"|'[^']*'|[“„][^“”]*[“”])
    |(?P<number>[-+−–]?(?:\d+(?:\.\d*|,\d+(?![\d.]))?|\.\d+)(?:[eE][-+]?\d+)?(?:[-+.]\d+)*)
    |(?P<word>[^\W\d][\w./-]*)
    |(?P<skipped>[\s,()\ufeff]+)
    |(?P<stray>.)""",
    re.VERBOSE,
)


class ScenarioError(InputError):
    """Lines and columns count from 1."""

    def __init__(self, problem: str, column: int = 1, length: int = 1, line: int = 0, name: str = "") -> None:
        location = f"{name}, line" if name else "Line"
        super().__init__(f"{location} {line}, column {column}: {problem}")
        self.problem = problem
        self.column = column
        self.length = length
        self.line = line
        self._name = name

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return ScenarioError, (self.problem, self.column, self.length, self.line, self._name)

    def with_location(self, line: int, name: str = "") -> "ScenarioError":
        return ScenarioError(self.problem, self.column, self.length, line, name)


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


@dataclass(frozen=True)
class QuantitySpec:
    """`units` has the size of each, and the first is the one meant if none is written."""

    name: str
    units: Mapping[str, float]
    minimum: float
    maximum: float

    def get_factor(self, unit: str) -> float | None:
        return next((size for name, size in self.units.items() if name.lower() == unit.lower()), None)


@dataclass(frozen=True)
class ParsedValue:
    """A number in its quantity's first unit, whose digits lie from `start` to `end` of the line.

    As written, it is `value` / `factor`. Its `unit`, if it has one, ends at `unit_end`.
    """

    value: float
    start: int
    end: int
    factor: float
    unit_end: int
    unit: str = ""


class TokenReader:
    """A cursor over one line's tokens. `expect_word` and the `read_` methods raise ScenarioError."""

    def __init__(self, line: str) -> None:
        tokens = (
            Token(str(match.lastgroup), match[0], *match.span()) for match in TOKEN_PATTERN.finditer(line)
        )
        self._tokens = [token for token in tokens if token.kind not in ("skipped", "comment")]
        self.end = self._tokens[-1].end if self._tokens else 0
        self._index = 0
        self._line = line

    @property
    def next_token(self) -> Token:
        return self._peek(0)

    def build_error(self, expectation: str) -> ScenarioError:
        token = self.next_token
        actual = "the line ends" if token.kind == "end" else f"found {token.text[:30]!r}"
        if token.text in ('"', "'", "“"):
            actual = "this quote is never closed"
        return ScenarioError(
            f"expected {expectation}, but {actual}.", token.start + 1, max(len(token.text), 1)
        )

    def accept_word(self, words: Collection[str]) -> str | None:
        """Consume and return the next word, in lower case, if it is one of `words`."""
        if self.next_token.kind == "word" and (word := self.next_token.text.lower()) in words:
            self._index += 1
            return word
        return None

    def expect_word(self, *words: str) -> str:
        word = self.accept_word(words)
        if word:
            return word
        raise self.build_error(format_alternatives(words))

    def read_text(self, what: str, quoted: bool = False) -> Token:
        token = self.next_token
        if token.kind != "text" and (quoted or token.kind != "word"):
            raise self.build_error(what)
        self._index += 1
        return token._replace(text=token.text[1:-1]) if token.kind == "text" else token

    def read_number(self, quantity: QuantitySpec) -> ParsedValue:
        token = self.next_token
        if token.kind == "number" and self._line[: token.start].endswith(" ,"):
            raise ScenarioError(f"expected 0.{token.text} or {token.text}, but found a comma.", token.start)
        return self._check_range(self._read_with_unit(quantity), quantity)

    def read_coordinates(self, count: int, quantity: QuantitySpec) -> list[ParsedValue]:
        """Read `count` numbers. A unit after only the last one applies to all."""
        self._split_pairs(count, quantity)
        values = [self._read_with_unit(quantity) for _ in range(count)]
        if all(value.unit_end == value.end for value in values[:-1]):
            factor = values[-1].factor
            values[:-1] = [replace(value, value=value.value * factor, factor=factor) for value in values[:-1]]
        return [self._check_range(value, quantity) for value in values]

    def _peek(self, offset: int) -> Token:
        index = self._index + offset
        return self._tokens[index] if index < len(self._tokens) else Token("end", "", self.end, self.end)

    def _split_pairs(self, count: int, quantity: QuantitySpec) -> None:
        """Split `1,5` into two coordinates, unless there are enough numbers with it as a decimal."""
        length = 0
        while self._peek(length).kind == "number" or quantity.get_factor(self._peek(length).text):
            length += 1
        lookahead = self._tokens[self._index : self._index + length]
        if sum(token.kind == "number" for token in lookahead) >= count:
            return
        parts = [
            Token(token.kind, part[0], token.start + part.start(), token.start + part.end())
            for token in lookahead
            for part in re.finditer(r"[^,]+", token.text)
        ]
        if sum(part.kind == "number" for part in parts) == count:
            self._tokens[self._index : self._index + length] = parts

    def _read_with_unit(self, quantity: QuantitySpec) -> ParsedValue:
        token = self.next_token
        if token.kind != "number":
            raise self.build_error(quantity.name)
        try:
            number = parse_number(re.sub("[−–]", "-", token.text), "the number") or 0.0
        except InputError as error:
            raise ScenarioError(str(error), token.start + 1, len(token.text)) from None
        self._index += 1
        unit = self.next_token
        factor = quantity.get_factor(unit.text)
        if not factor:
            return ParsedValue(number, token.start, token.end, 1, token.end)
        self._index += 1
        return ParsedValue(number * factor, token.start, token.end, factor, unit.end, unit.text)

    def _check_range(self, value: ParsedValue, quantity: QuantitySpec) -> ParsedValue:
        if not quantity.minimum <= value.value <= quantity.maximum:
            unit = next(iter(quantity.units), "")
            problem = (
                f"expected {quantity.name} from {quantity.minimum:g} to {quantity.maximum:g} {unit}".strip()
            )
            raise ScenarioError(
                f"{problem}, but found {value.value:g}.", value.start + 1, value.end - value.start
            )
        return value


def format_alternatives(words: Collection[str]) -> str:
    *others, last = (f"'{word}'" if " " not in word else word for word in words)
    return f"{', '.join(others)} or {last}" if others else last
