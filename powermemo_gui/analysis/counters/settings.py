"""How a run's counters were configured, from the documents stored in it."""

import logging
import tomllib
from typing import Any, NamedTuple

from powermemo_gui.counters.perf_events import parse_interval
from powermemo_gui.runfile.reader import RunFile

logger = logging.getLogger(__name__)


class CounterSetup(NamedTuple):
    """`is_event_triggered` means that an interval ends after a number of events, and not after a time."""

    is_event_triggered: bool = False
    counts_kernel: bool = True


def read_counter_setup(run: RunFile) -> CounterSetup:
    """Return the run's setup. An import has no documents and gets the defaults, which suit perf stat."""
    target: dict[str, Any] = {}
    try:
        for name in ("bench.toml", "experiment.toml"):
            section = tomllib.loads(run.documents.get(name, "")).get("target")
            if isinstance(section, dict):
                target |= section
        interval = parse_interval(str(target.get("interval", "1 s")))
    except (ValueError, RecursionError) as error:
        # The message could quote the document, which may hold hook text.
        logger.warning(
            "Cannot parse the settings in %s (%s); assuming defaults", run.path.name, type(error).__name__
        )
        return CounterSetup()
    is_simulated = any(boot.recorder == "simulated" for boot in run.boots)  # it always counts the kernel
    return CounterSetup(bool(interval.event), is_simulated or bool(target.get("count_kernel", True)))
