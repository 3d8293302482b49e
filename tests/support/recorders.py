"""Starts a recording in a forked child for each line of stdin. Forking avoids the start-up time."""

import os
import sys
from pathlib import Path

from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.experiment.events import RunObserver, RunProgress
from powermemo_gui.experiment.job import Job


class PidReporter(RunObserver):
    """Prints the process ID once, when the run reaches the arm phase."""

    has_reported = False

    def emit_event(self, event):
        if isinstance(event, RunProgress) and event.phase == "arm" and not self.has_reported:
            self.has_reported = os.write(1, b"%d\n" % os.getpid())


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    Job(Experiment(bench=directory / "bench.toml", duration_s=0.1), directory / "first.h5").run(RunObserver())
    for index, _ in enumerate(sys.stdin):
        if not os.fork():
            Job(Experiment(bench=directory / "bench.toml", duration_s=30), directory / f"{index}.h5").run(
                PidReporter()
            )
            os._exit(0)
        os.wait()
