"""Changes that the floor plan makes to a script. Each keeps all but its own statement as written."""

import logging
import re
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from powermemo_gui.core.files import expand_home
from powermemo_gui.mobility.site import SETUP_KINDS
from powermemo_gui.mobility.syntax import CLAUSES, Statement, parse_line, parse_script
from powermemo_gui.mobility.tokens import ScenarioError
from powermemo_gui.mobility.walk import WALKING_SPEED_M_S

logger = logging.getLogger(__name__)

_EXCLUSIVE_CLAUSES = {"speed": "in", "in": "speed"}


def format_number(value: float) -> str:
    return f"{round(value, 3) + 0.0:.10g}"


def quote_text(text: str) -> str:
    return f"'{text}'" if '"' in text else f'"{text}"'


def set_values(text: str, line: int, values: Mapping[str, float]) -> str:
    """Set the `values` on `line`, each in the unit in which it was written. A missing clause is added."""
    lines = text.split("\n")
    for name, value in values.items():
        old_line = lines[line - 1]
        statement = parse_line(lines[line - 1])
        assert statement
        current = statement.values.get(name)
        if current:
            if abs(current.value - value) > 1e-9:
                digits = format_number(value / current.factor)
                lines[line - 1] = old_line[: current.start] + digits + old_line[current.end :]
            continue
        quantity = CLAUSES[statement.kind][name]
        clause = (
            f"{name} {format_number(value)} {next(iter(quantity.units if quantity else ()), '')}".rstrip()
        )
        if statement.kind == "move" and (other := _EXCLUSIVE_CLAUSES[name]) in statement.values:
            lines[line - 1] = (
                old_line[: statement.clauses[other]] + clause + old_line[statement.values[other].unit_end :]
            )
        else:
            lines[line - 1] = f"{old_line[: statement.end]} {clause}{old_line[statement.end :]}"
    return "\n".join(lines)


def replace_statement(text: str, line: int, new: str) -> str:
    """Replace the statement on `line`. If `new` is empty the line is deleted, except for its comment."""
    lines = text.split("\n")
    old_line = lines[line - 1]
    statement = parse_line(lines[line - 1])
    assert statement
    rest = old_line[statement.end :]
    rest = rest if new else "".join(rest.partition("#")[1:])
    lines[line - 1 : line] = [old_line[: statement.start] + new + rest] if new or rest else []
    return "\n".join(lines)


def insert_after(text: str, line: int, new: str) -> tuple[str, int]:
    """Return the text and the new statement's line. It is indented as the one before it."""
    lines = text.split("\n")
    indent = re.match(r"[ \t]*", lines[line - 1] if line else "")
    lines.insert(line, f"{indent[0] if indent else ''}{new}")
    return "\n".join(lines), line + 1


def add_setup_statement(text: str, new: str) -> tuple[str, int]:
    """Insert `new` after the last statement of its kind, else of any setup kind, else at the top."""
    statements = parse_script(text)
    for kinds in ((new.split()[0],), SETUP_KINDS):
        matching_lines = [line for line, statement in statements.items() if statement.kind in kinds]
        if matching_lines:
            return insert_after(text, matching_lines[-1], new)
    return insert_after(text, min(statements, default=_count_lines(text) + 1) - 1, new)


def set_setup_statement(text: str, new: str) -> str:
    """Replace or add a statement of a kind that a script may have only once."""
    matching_lines = [
        line for line, statement in parse_script(text).items() if statement.kind == new.split()[0]
    ]
    return (
        replace_statement(text, matching_lines[0], new)
        if matching_lines
        else add_setup_statement(text, new)[0]
    )


def add_ap(text: str, x_m: float, y_m: float) -> tuple[str, int]:
    used_names = {
        (statement.get_text("name") or "").lower()
        for statement in parse_script(text).values()
        if statement.kind == "ap"
    }
    name = next(f"ap{number}" for number in count(1) if f"ap{number}" not in used_names)
    return add_setup_statement(
        text, f"ap {name} at {format_number(x_m)} {format_number(y_m)} power 20 dBm frequency 2400 MHz"
    )


def add_waypoint(text: str, x_m: float, y_m: float, after: int | None = None) -> tuple[str, int]:
    """Insert a waypoint after the line `after` and its pause, or at the end. Return the text and line."""
    statements = parse_script(text)
    position = f"{format_number(x_m)} {format_number(y_m)}"
    line = (find_pause_line(statements, after) or after) if after else _count_lines(text)
    earlier = [
        statement
        for line_number, statement in statements.items()
        if line_number <= line and statement.kind in ("start", "move")
    ]
    if not earlier:
        return insert_after(text, line, f"start at {position}")
    speed_m_s = next(
        (statement.get_number("speed") for statement in reversed(earlier) if "speed" in statement.values),
        WALKING_SPEED_M_S,
    )
    return insert_after(text, line, f"move to {position} speed {format_number(speed_m_s)} m/s")


def split_leg(text: str, line: int, x_m: float, y_m: float) -> tuple[str, int]:
    """Insert a waypoint before the one on `line`. A leg's duration, if given, is halved between the two."""
    leg = parse_script(text)[line]
    lines = text.split("\n")
    lines.insert(line - 1, lines[line - 1][: leg.end])
    text = set_values("\n".join(lines), line, {"x": x_m, "y": y_m})
    for half_line in (line, line + 1) if "in" in leg.values else ():
        text = set_values(text, half_line, {"in": leg.get_number("in") / 2})
    return text, line


def rebase_file_paths(text: str, old_directory: Path | None, new_directory: Path | None) -> str:
    """Return `text` with its file paths rewritten so that they resolve from `new_directory`."""
    lines = text.split("\n")
    for index, line in enumerate(lines if old_directory != new_directory else ()):
        try:
            statement = parse_line(line)
        except ScenarioError as error:
            logger.debug("Line %d is left unchanged: %s", index + 1, error.problem)
            continue
        file = statement.texts.get("file") if statement else None
        if file:
            path = ((old_directory or Path()) / expand_home(file.text)).absolute()
            if new_directory and path.is_relative_to(new_directory):
                path = path.relative_to(new_directory)
            lines[index] = line[: file.start] + quote_text(path.as_posix()) + line[file.end :]
    return "\n".join(lines)


def remove_statement(text: str, line: int) -> str:
    """Delete the statement on `line`, with its pause. If it was the start, the next waypoint becomes that."""
    statements = parse_script(text)
    later = [
        line_number
        for line_number, statement in statements.items()
        if line_number > line and statement.kind in ("start", "move")
    ]
    is_first_start = not any(
        line_number < line and statement.kind == "start" for line_number, statement in statements.items()
    )
    if (
        statements[line].kind == "start"
        and is_first_start
        and later
        and (successor := statements[later[0]]).kind == "move"
    ):
        text = replace_statement(
            text,
            later[0],
            f"start at {format_number(successor.get_number('x'))} {format_number(successor.get_number('y'))}",
        )
    if statements[line].kind in ("start", "move") and (pause := find_pause_line(statements, line)):
        text = replace_statement(text, pause, "")
    return replace_statement(text, line, "")


def find_pause_line(statements: Mapping[int, Statement], line: int) -> int | None:
    """Return the line of the `wait` that directly follows `line`, if any."""
    following = next((line_number for line_number in statements if line_number > line), None)
    return following if following and statements[following].kind == "wait" else None


def set_pause(text: str, line: int, seconds: float) -> str:
    pause = find_pause_line(parse_script(text), line)
    if pause:
        return set_values(text, pause, {"time": seconds}) if seconds else replace_statement(text, pause, "")
    return insert_after(text, line, f"wait {format_number(seconds)} s")[0] if seconds else text


def _count_lines(text: str) -> int:
    return len(text.rstrip().split("\n")) if text.strip() else 0
