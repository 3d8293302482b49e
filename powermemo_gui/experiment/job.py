"""A single run: an experiment, a bench and an output path."""

from dataclasses import dataclass, replace
from pathlib import Path

from powermemo_gui.core.errors import InputError
from powermemo_gui.experiment.config.bench import Bench, load_bench
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.experiment.config.unused_settings import check_counter_settings, describe_unused_settings
from powermemo_gui.experiment.events import RunObserver
from powermemo_gui.experiment.sequence.runner import run_sequence
from powermemo_gui.runfile.details import RunDetails


@dataclass(frozen=True)
class Job:
    """`fast` runs the virtual bench in simulated time. A `bench` replaces the experiment's."""

    experiment: Experiment
    path: Path
    fast: bool = False
    overwrite: bool = False
    bench: Bench | None = None

    def run(self, observer: RunObserver) -> RunDetails:
        """Record the run and return its details. Errors are handled as in `run_sequence`."""
        if self.experiment.is_campaign:
            raise InputError("This experiment has repeats or variants. Run it as a campaign, into a folder.")
        bench = self.bench or load_bench(self.experiment.bench, self.experiment.target)
        devices = bench.build_devices(self.fast, self.experiment.compile_scenario())
        check_counter_settings(self.experiment.target, bench.target)
        unused_notes = describe_unused_settings(bench.target, is_virtual=bool(bench.virtual))
        return run_sequence(
            self.experiment,
            replace(devices, notes=(*devices.notes, *unused_notes)),
            self.path,
            observer,
            {"bench.toml": bench.to_stored_toml()},
            self.overwrite,
        )
