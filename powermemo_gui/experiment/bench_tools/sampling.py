"""Sampling a bench's meters alone. It uses the run sequence, so it shows what a run would record."""

import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from powermemo_gui.analysis.run import Run
from powermemo_gui.core.errors import Cancelled, DeviceError, InputError
from powermemo_gui.devices.protocols import UserPrompt
from powermemo_gui.experiment.config.bench import Bench, HookSettings
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.experiment.events import Attenuation, RunEvent, RunObserver
from powermemo_gui.experiment.job import Job
from powermemo_gui.instruments.meters.rails import NO_PARENT
from powermemo_gui.target.sensors.meter import SensorSettings
from powermemo_gui.target.settings import TargetSettings

_MAX_PREVIEW_S = 600
_MAX_PREVIEW_SAMPLES = 100_000_000


def isolate_meters(bench: Bench, only: str | None = None) -> Bench:
    """Return `bench` with no hook, supply, attenuator or trigger. `only` selects one meter."""
    if not (bench.meters or bench.virtual):
        raise InputError("The bench has no meter yet. Add one.")
    meters = {
        name: meter.copy_without_trigger() for name, meter in bench.meters.items() if only in (None, name)
    }
    rails = dict(bench.rails)
    if only and len(bench.meters) > 1:
        meters = {only: meters[only].model_copy(update={"parent": NO_PARENT})}
        rails = {
            name: rail.model_copy(update={"parent": NO_PARENT})
            for name, rail in bench.wiring.by_meter[only].items()
        }
    target = TargetSettings()
    if any(isinstance(meter, SensorSettings) for meter in meters.values()):
        target = bench.target.copy_with_changes(
            recorder="none", link="wired", quiet=False, flush_s=0.1, governor=None, frequency_mhz=None
        )
    overrides: dict[str, object] = {
        "attenuators": {},
        "supply": None,
        "hooks": HookSettings(),
        "target": target,
    }
    return bench.model_copy(update={"meters": meters, "rails": rails} | overrides)


def create_preview_job(bench: Bench, duration_s: float | None = None) -> Job:
    """Return a job that records only the meters. The caller must delete its file."""
    max_rate_hz = max((getattr(meter, "rate_hz", 1) for meter in bench.meters.values()), default=1)
    duration_s = duration_s or min(_MAX_PREVIEW_SAMPLES / max_rate_hz, _MAX_PREVIEW_S)
    path = user_cache_path("powermemo", appauthor=False) / "preview.h5"
    experiment = Experiment().changed(name="Preview", duration_s=duration_s)
    return Job(experiment, path, overwrite=True, bench=isolate_meters(bench))


class _PromptObserver(RunObserver):
    """Adapts a `UserPrompt` to the run sequence. Attenuation steps are reported as progress."""

    def __init__(self, prompt: UserPrompt, description: str) -> None:
        self._prompt = prompt
        self._description = description

    def emit_event(self, event: RunEvent) -> None:
        if isinstance(event, Attenuation):
            self._prompt.report_state(f"{self._description}: {event.attenuation_db:g} dB")

    def confirm(self, question: str) -> bool:
        return self._prompt.confirm(question)

    def request_password(self, prompt: str) -> str | None:
        return self._prompt.request_password(prompt)

    def is_stop_requested(self) -> bool:
        return self._prompt.is_stop_requested()


@contextmanager
def record_temporary_run(
    experiment: Experiment, bench: Bench, prompt: UserPrompt, description: str
) -> Iterator[Run]:
    """Record a run and yield it open; its file is deleted on exit.

    Raises `DeviceError` if it failed, and `Cancelled` if it was stopped.
    """
    prompt.report_state(description)
    with tempfile.TemporaryDirectory(prefix="powermemo-", ignore_cleanup_errors=True) as directory:
        job = Job(experiment, Path(directory) / "run.h5", fast=bool(bench.virtual), bench=bench)
        details = job.run(_PromptObserver(prompt, description))
        if details.status != "complete":
            raise DeviceError(details.message) if details.message else Cancelled()
        with Run(job.path) as run:
            yield run


def sample_meters(bench: Bench, prompt: UserPrompt, only: str | None = None) -> AbstractContextManager[Run]:
    """Record the meters for one second, as a temporary run."""
    return record_temporary_run(
        Experiment(duration_s=1), isolate_meters(bench, only), prompt, "reading the meters"
    )
