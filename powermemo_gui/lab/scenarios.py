"""A job's scenario, which may read no file but those of its own archive."""

import re
from collections.abc import Iterator
from pathlib import Path

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.files import expand_home, get_resource_path
from powermemo_gui.mobility.scenario import SCENARIO_EXTENSION
from powermemo_gui.mobility.syntax import parse_script
from powermemo_gui.mobility.tokens import ScenarioError, Token

_PLAIN_NAME = re.compile(r"\w[\w ()+,.-]{0,99}")


def list_examples() -> dict[str, Path]:
    """Return the built-in scenarios by name."""
    return {path.stem: path for path in sorted(get_resource_path("examples").glob(f"*{SCENARIO_EXTENSION}"))}


def list_replayed_logs(scenario: str) -> set[str]:
    """Return the names of the logs that `scenario` replays. Raises InputError if one is a path.

    Call this before building the scenario, which opens them.
    """
    names = set()
    for line_number, file_token in _find_replay_tokens(scenario):
        if not _PLAIN_NAME.fullmatch(file_token.text):
            raise InputError(
                f"Line {line_number} of the scenario replays {file_token.text!r:.80}, but a job cannot "
                "name a path. Put the log at the archive's root, and give its name alone."
            )
        names.add(file_token.text)
    return names


def make_scenario_portable(scenario: str, directory: Path) -> tuple[str, dict[str, Path]]:
    """Return `scenario` with a bare name for each replayed log, and the logs' paths by name.

    Relative paths are resolved against `directory`.
    """
    lines = scenario.split("\n")
    names = dict[Path, str]()
    for line_number, file_token in _find_replay_tokens(scenario):
        path = directory / expand_home(file_token.text)
        name = names.setdefault(path, f"replay-{len(names) + 1}{path.suffix}")
        lines[line_number - 1] = (
            f'{lines[line_number - 1][: file_token.start]}"{name}"{lines[line_number - 1][file_token.end :]}'
        )
    return "\n".join(lines), {name: path for path, name in names.items()}


def _find_replay_tokens(scenario: str) -> Iterator[tuple[int, Token]]:
    try:
        statements = parse_script(scenario)
    except ScenarioError as error:
        raise error.with_location(error.line, "The scenario") from None
    return (
        (line_number, statement.texts["file"])
        for line_number, statement in statements.items()
        if statement.kind == "replay"
    )
