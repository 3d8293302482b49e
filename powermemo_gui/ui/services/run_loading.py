"""Loading a run for display."""

from pathlib import Path

from powermemo_gui.analysis.run import Run
from powermemo_gui.charts.timeline import RunTimeline
from powermemo_gui.core.time_range import TimeRange


def load_run(path: Path) -> Run:
    """Open the run at `path`. Call this on a task's thread.

    It draws the timeline once to load the JIT-compiled loops, which would otherwise block the GUI thread.
    """
    run = Run(path)
    if run.file.extent_s[1]:
        RunTimeline(run).render_scene(TimeRange(*run.file.extent_s), "")
    return run
