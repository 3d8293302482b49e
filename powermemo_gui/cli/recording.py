"""Recording one run, with its progress on the terminal."""

import logging
from pathlib import Path

from powermemo_gui.cli.terminal import StatusLine
from powermemo_gui.cli.watcher import TerminalObserver
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.experiment.job import Job
from powermemo_gui.experiment.library import generate_run_path
from powermemo_gui.experiment.stopping import stop_on_signals
from powermemo_gui.runfile.details import RunDetails

logger = logging.getLogger(__name__)


def record_run(
    experiment: Experiment, output: Path | None, fast: bool, force: bool
) -> tuple[Path, RunDetails, set[str]]:
    """Record until the end or Ctrl-C. Return the file's path, its details and the notes already printed."""
    job = Job(experiment, output or generate_run_path(experiment.name), fast, force)
    with StatusLine() as status_line:
        with stop_on_signals() as stop:
            observer = TerminalObserver(status_line, stop)
            details = job.run(observer)
        status_line.write_text(f"Saved {job.path} ({details.status}).\n")
    logger.info("Run %s ended as %s. %s", job.path, details.status, details.message)
    return job.path, details, observer.notes
