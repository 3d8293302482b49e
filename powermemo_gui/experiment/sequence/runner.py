"""The one run sequence: prepare, arm, pre-roll, workload, post-roll, collect, restore."""

import logging
import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from powermemo_gui.core.errors import InputError, PowerMemoError
from powermemo_gui.core.files import prepare_output
from powermemo_gui.core.streams import Stream
from powermemo_gui.core.text import read_text
from powermemo_gui.devices.protocols import BenchDevices, lock_devices
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.experiment.events import DeviceState, Note, RailsResolved, RunObserver, RunProgress
from powermemo_gui.experiment.sequence import disk
from powermemo_gui.experiment.sequence.attenuation import AttenuationController
from powermemo_gui.experiment.sequence.hooks import Hooks
from powermemo_gui.experiment.sequence.power_up import PowerSequencer
from powermemo_gui.experiment.sequence.recording import Recording
from powermemo_gui.mobility.scenario import Scenario
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.writer import RunWriter

logger = logging.getLogger(__name__)

_MAX_REPLAY_BYTES = 64 << 20


def run_sequence(
    experiment: Experiment,
    devices: BenchDevices,
    path: Path,
    observer: RunObserver,
    documents: Mapping[str, str],
    overwrite: bool = False,
) -> RunDetails:
    """Record one run into `path`, and return its details. `documents` are stored with the data.

    An error during preparation is raised, and leaves no file. A later error ends the run as failed, with
    everything recorded until then.
    """
    observer.emit_event(RunProgress("prepare", 0.0, None))
    logger.info("Preparing '%s' on %s, to record into %s", experiment.name, devices.target.label, path)
    scenario = experiment.compile_scenario()
    if scenario and experiment.duration_s is None:
        experiment = experiment.changed(duration_s=scenario.duration_s or None)
    _check_experiment(experiment)
    _check_power_cycle(experiment, devices)
    devices.target.check_workload(experiment.workload)
    prepare_output(path, overwrite)
    with lock_devices(devices.devices), ExitStack() as stack:
        # The instruments come first: their errors should be reported before a board is flashed.
        meters = {meter: meter.open() for meter in devices.meters if meter.acquisition_mode != "on target"}
        if len(meters) == len(devices.meters):
            devices.resolve_rails(meters)
        attenuators = AttenuationController(devices, scenario, observer)
        stack.callback(_restore_or_log, attenuators.restore_default_attenuation)
        continuous_streams = [
            stream for meter, stream in meters.items() if meter.acquisition_mode != "one-shot"
        ]
        _check_disk_capacity(path, continuous_streams, experiment.planned_s, observer)
        observer.emit_event(DeviceState("meter", "ready"))

        hooks = Hooks(devices.hooks, observer, devices.target.label, path)
        power = PowerSequencer(devices, hooks, observer)
        for restore in (hooks.restore, power.restore):
            stack.callback(_restore_or_log, restore)
        power.prepare(experiment.power_cycle)
        if experiment.power_cycle != "during":
            devices.target.deploy(experiment.workload, observer)
            observer.emit_event(DeviceState("target", "ready"))
        meters = {meter: meters.get(meter) or meter.open() for meter in devices.meters}
        rails = devices.resolve_rails(meters)
        labels = {stream.name: meter.label for meter, stream in meters.items()}
        metadata = {
            "seed": devices.seeds,
            "meter": labels,
            "target": devices.target.get_metadata(),
            "supply": power.read_metadata(),
            "bench": {"hooks": ", ".join(devices.hooks)},
        }

        details = RunDetails(experiment.name, facts=metadata)
        writer = stack.enter_context(RunWriter(path, details, list(meters.values()), rails, overwrite))
        observer.emit_event(RailsResolved([rail.name for rail in rails if rail.power], writer.details.source))
        all_documents = {
            **documents,
            **devices.documents,
            "experiment.toml": experiment.to_toml(),
            "run.sh": experiment.script,
        }
        for name, text in all_documents.items():
            writer.put_document(name, text)
        for name, text in _collect_scenario_documents(scenario).items():
            writer.put_document(name, text)
        writer.update_details()
        for signal in writer.signals.values():
            signal.warm_up()
        return Recording(experiment, devices, meters, writer, path, observer, power, hooks, attenuators).run()


def _collect_scenario_documents(scenario: Scenario | None) -> dict[str, str]:
    """Return the scenario's text and the logs that it replays, by document name."""
    if not scenario:
        return {}
    documents = {"scenario.txt": scenario.text}
    for number, log_path in enumerate(scenario.walk.files.values(), 1):
        documents[f"replay{number}.txt"] = read_text(log_path, _MAX_REPLAY_BYTES)
    return documents


def _restore_or_log(restore: Callable[[], None]) -> None:
    """Call `restore` without letting its error mask the one that ended the run."""
    try:
        restore()
    except (PowerMemoError, OSError) as error:
        logger.warning("Cannot restore the bench: %s", error)


def _check_power_cycle(experiment: Experiment, devices: BenchDevices) -> None:
    if experiment.power_cycle != "no" and not devices.supply_config:
        raise InputError("A power cycle needs a supply. Add one to the bench, or leave the power cycle out.")
    if experiment.power_cycle == "during" and any(
        meter.acquisition_mode == "on target" for meter in devices.meters
    ):
        raise InputError(
            "The target's own sensors cannot measure its boot. Use a meter, or cycle before the run."
        )


def _check_experiment(experiment: Experiment) -> None:
    if not experiment.script.strip() and experiment.duration_s is None:
        raise InputError("There is nothing to measure. Write a run script, or set a duration.")
    for file in experiment.files:
        if not file.is_file():
            raise InputError(
                f"The experiment lists {file}, which is not a file. Correct it or remove it from the list."
            )
    if len({file.name for file in experiment.files}) < len(experiment.files):
        raise InputError(
            "Two of the experiment's files have the same name, and go to one folder. Rename one."
        )


def _check_disk_capacity(
    path: Path, streams: list[Stream], planned_s: float | None, observer: RunObserver
) -> None:
    """Raise `InputError` if the disk is full, or if the run does not fit and the user declines to start."""
    capacity_s = disk.estimate_capacity_s(path.parent, streams)
    if disk.get_available_bytes(path.parent) <= 0:
        raise InputError(f"The disk that holds {path.parent} is full. Free some space, or record elsewhere.")
    if not math.isfinite(capacity_s):
        return
    capacity = f"{capacity_s / 3600:.0f} hours" if capacity_s > 7200 else f"{capacity_s:.0f} s"
    if planned_s is None:
        observer.emit_event(Note(f"The disk has room for {capacity} of recording."))
    elif capacity_s < planned_s:
        warning = f"The disk has room for {capacity} of this {planned_s:g} s run."
        if not observer.confirm(f"{warning} Record until it is full?"):
            raise InputError(f"{warning} Free some space, shorten it or record elsewhere.")
