"""The diagnostics file that a user attaches to a bug report."""

import logging
import platform
import sys
from datetime import datetime
from importlib import metadata
from pathlib import Path

from pydantic import SecretStr

from powermemo_gui.core import VERSION
from powermemo_gui.core.files import save_text
from powermemo_gui.core.logs import read_recent_logs, redact_secrets
from powermemo_gui.experiment.config.bench import Bench

logger = logging.getLogger(__name__)

MAX_LOG_BYTES = 2_000_000


def write_diagnostics(path: Path, bench: Bench | None) -> None:
    """Write versions, the bench and recent logs to the text file `path`, replacing it atomically.

    The file holds no passwords, tokens or hook text. Raises OSError if it cannot be written, and InputError
    if `path` is a directory.
    """
    sections = {
        "Versions": _format_versions(),
        "Bench": bench.to_stored_toml() if bench else "No bench is loaded.",
        "Recent logs": _format_logs(bench),
    }
    text = "\n".join(f"== {title} ==\n{body.rstrip()}\n" for title, body in sections.items())
    save_text(path, text)
    logger.info("Wrote diagnostics to %s", path)


def _format_versions() -> str:
    packages = {f"{package.name} {package.version}" for package in metadata.distributions()}
    lines = [
        f"PowerMemo {VERSION}",
        f"Python {sys.version}",
        platform.platform(),
        f"Written {datetime.now().astimezone().isoformat(timespec='seconds')}",
        "",
        *sorted(packages, key=str.lower),  # all of them, since any package may provide a meter's driver
    ]
    return "\n".join(lines)


def _format_logs(bench: Bench | None) -> str:
    try:
        logs = read_recent_logs(MAX_LOG_BYTES)
    except OSError as error:
        logger.warning("Cannot read the log: %s", error)
        return f"Cannot read the log: {error}"
    return redact_secrets(logs, _list_bench_secrets(bench) if bench else ()) or "The log is empty."


def _list_bench_secrets(bench: Bench) -> list[str]:
    secrets = [command for _, command in bench.hooks if isinstance(command, str)]
    for settings in (*bench.meters.values(), *bench.attenuators.values()):
        secrets += [value.get_secret_value() for _, value in settings if isinstance(value, SecretStr)]
    return secrets
