"""The user's formulas over a table's columns. They are parsed here, and never run as Python."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, NoReturn

import numpy as np

from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.errors import InputError

MAX_FORMULAS = 32
MAX_LENGTH = 500
MAX_DEPTH = 20
Values = Mapping[str, Floats]
Expression = Callable[[Values], Any]
_FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "log": np.log,
    "log10": np.log10,
    "min": np.minimum,
    "max": np.maximum,
}
_ADDITIVE_OPERATORS: dict[str, np.ufunc] = {"+": np.add, "-": np.subtract, "−": np.subtract}
_MULTIPLICATIVE_OPERATORS: dict[str, np.ufunc] = {"*": np.multiply, "×": np.multiply, "/": np.divide}
_DEFINITION = re.compile(r"\s*([^\W\d][\w .%-]{0,59}?)\s*=(.*)", re.DOTALL)
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?(?!\w)", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class CounterFormula:
    """A parsed formula. `text` is its right-hand side."""

    name: str
    text: str
    _expression: Expression

    def evaluate(self, values: Values, row_count: int) -> Floats:
        """Return its value in each row: NaN where an input is NaN or the result is not finite."""
        with np.errstate(all="ignore"):
            return np.zeros(row_count) + self._expression(values)


def parse_formulas(
    texts: Sequence[str], columns: Sequence[str], reserved_names: Sequence[str] = ()
) -> list[CounterFormula]:
    """Parse each `name = expression`, which may use `columns` and the formulas before it.

    Raises InputError for a syntax error, an exceeded limit, or a name in `columns` or `reserved_names`.
    """
    if len(texts) > MAX_FORMULAS:
        raise InputError(f"That is {len(texts)} formulas, and the limit is {MAX_FORMULAS}. Leave some out.")
    formulas: list[CounterFormula] = []
    for text in texts:
        if len(text) > MAX_LENGTH:
            raise InputError(
                f"A formula has up to {MAX_LENGTH} characters. Split '{text[:30]}…' into several."
            )
        definition = _DEFINITION.fullmatch(text)
        known_names = [*columns, *(formula.name for formula in formulas)]
        name, body = (part.strip() for part in (definition.groups() if definition else (text, text)))
        expression = _FormulaParser(body, known_names).parse()
        if _normalize_name(name) in map(_normalize_name, (*known_names, *reserved_names)):
            raise InputError(f"There is a column '{name}' already. Name the formula, as in mine = {body}.")
        formulas.append(CounterFormula(name, body, expression))
    return formulas


def _normalize_name(name: str) -> str:
    """Fold case and underscores without changing the length, so that positions in both agree."""
    return "".join(character.lower()[0] for character in name).replace("_", "-")


def _compose_function(function: np.ufunc, *operands: Expression) -> Expression:
    def evaluate_function(values: Values) -> Any:
        arguments = [operand(values) for operand in operands]
        result = function(*arguments)
        # 1 / (1 / 0) and NaN ^ 0 would otherwise turn an unknown value into a number.
        return np.where(np.isfinite(result) & ~np.isnan(arguments[0] + arguments[-1]), result, np.nan)

    return evaluate_function


class _FormulaParser:
    """A recursive-descent parser. Event names contain dashes and slashes, so the longest match wins."""

    def __init__(self, text: str, names: Sequence[str]) -> None:
        self._text = text
        self._normalized_text = _normalize_name(text)
        self._position = 0
        self._names = sorted(names, key=len, reverse=True)

    def parse(self) -> Expression:
        expression = self._parse_sum(0)
        if self._remaining_text:
            self._raise_syntax_error("Put one of + - * / ^ there; a decimal mark is a point")
        return expression

    @property
    def _remaining_text(self) -> str:
        self._position = len(self._text) - len(self._text[self._position :].lstrip())
        return self._text[self._position :]

    def _accept_token(self, *tokens: str) -> str:
        """Consume and return the first of `tokens` that comes next, or return an empty string."""
        token = next((candidate for candidate in tokens if self._remaining_text.startswith(candidate)), "")
        self._position += len(token)
        return token

    def _raise_syntax_error(self, advice: str) -> NoReturn:
        where = f"at '{self._remaining_text[:30]}'" if self._remaining_text else "at its end"
        raise InputError(f"The formula '{self._text[:80]}' cannot be read {where}. {advice}.")

    def _parse_sum(self, depth: int) -> Expression:
        expression = self._parse_product(depth)
        while operator := self._accept_token(*_ADDITIVE_OPERATORS):
            expression = _compose_function(
                _ADDITIVE_OPERATORS[operator], expression, self._parse_product(depth)
            )
        return expression

    def _parse_product(self, depth: int) -> Expression:
        expression = self._parse_power(depth)
        while operator := self._accept_token(*_MULTIPLICATIVE_OPERATORS):
            expression = _compose_function(
                _MULTIPLICATIVE_OPERATORS[operator], expression, self._parse_power(depth)
            )
        return expression

    def _parse_power(self, depth: int) -> Expression:
        if depth > MAX_DEPTH:
            self._raise_syntax_error(f"It nests over {MAX_DEPTH} deep: split it into several")
        if self._accept_token("-", "−"):
            return _compose_function(np.negative, self._parse_power(depth + 1))
        expression = self._parse_atom(depth)
        return (
            _compose_function(np.power, expression, self._parse_power(depth + 1))
            if self._accept_token("^", "**")
            else expression
        )

    def _parse_atom(self, depth: int) -> Expression:
        if self._accept_token("("):
            return self._parse_arguments(depth, 1)[0]
        call = re.match(r"(\w+)\s*\(", self._remaining_text)
        if call and (function := _FUNCTIONS.get(call[1].lower())):
            self._position += call.end()
            return _compose_function(function, *self._parse_arguments(depth, function.nin))
        if number := _NUMBER.match(self._remaining_text):
            self._position += number.end()
            value = float(number[0])
            return _compose_function(np.positive, lambda _: value)
        for name in self._names:
            end = self._position + len(name)
            if self._normalized_text[self._position : end] == _normalize_name(name) and not re.match(
                r"[\w.]", self._text[end:]
            ):
                self._position = end
                return lambda values: values[name]
        word = re.match(r"[\w.:-]*", self._remaining_text)
        suggestions = get_close_matches(word[0] if word else "", self._names, 1)
        known_names = ", ".join(sorted(self._names)[:40])
        hint = f"Did you mean {suggestions[0]}? " if suggestions else ""
        self._raise_syntax_error(f"{hint}This run has {known_names}")

    def _parse_arguments(self, depth: int, count: int) -> list[Expression]:
        operands = []
        for closing in (*[","] * (count - 1), ")"):
            operands.append(self._parse_sum(depth + 1))
            if not self._accept_token(closing):
                self._raise_syntax_error(f"Put '{closing}' there")
        return operands
