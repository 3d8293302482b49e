"""Building a job's archive and settings from the user's files."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.settings import MAX_TOML_BYTES
from powermemo_gui.core.text import read_text
from powermemo_gui.lab import archive
from powermemo_gui.lab.spec import EXPERIMENT_FIELDS, TARGET_FIELDS, JobSpec

if TYPE_CHECKING:
    from powermemo_gui.experiment.config.experiment import Experiment

Sources = dict[str, Path | bytes]


def pack_job(
    work: Path | Experiment, settings: dict[str, Any], temporary_directory: Path
) -> tuple[Path, JobSpec]:
    """Return the job's archive, built in the directory `temporary_directory` if necessary, and its settings.

    `work` is an archive, a directory with `start.sh`, a script, or an experiment or its file. `settings`
    override an experiment's; their `scenario` is a script, or the Path of one. Raises InputError if invalid.
    """
    fields: dict[str, Any] = {}
    sources: Sources = {}
    replay_directory = None
    if isinstance(work, Path) and work.suffix.lower() == ".toml":
        from powermemo_gui.experiment.config.experiment import load_experiment

        work = load_experiment(work)
    if not isinstance(work, Path):
        fields = work.model_dump(include=EXPERIMENT_FIELDS) | {"repeats": work.repeat or 1}
        fields |= work.target.model_dump(include=set(TARGET_FIELDS), exclude_defaults=True)
        sources = _list_experiment_sources(work)
        replay_directory = work.scenario_folder
    elif work.is_dir():
        fields = {"name": work.resolve().name}
        sources = _list_directory_sources(work)
    elif work.suffix.lower() == ".sh":
        fields = {"name": work.stem}
        sources = {archive.START_SCRIPT: read_text(work, MAX_TOML_BYTES).encode()}
    fields |= {key: value for key, value in settings.items() if value is not None}
    file = fields.get("scenario")
    if isinstance(file, os.PathLike):
        fields["scenario"] = read_text(Path(file), MAX_TOML_BYTES)
        replay_directory = Path(file).parent
    spec = JobSpec.validate_fields(fields, "The job")
    if isinstance(work, Path) and not sources:
        archive.validate_archive(work)
        return work, spec
    if spec.scenario and replay_directory:
        from powermemo_gui.lab.scenarios import make_scenario_portable

        scenario, replay_paths = make_scenario_portable(spec.scenario, replay_directory)
        spec = spec.model_copy(update={"scenario": scenario})
        _add_sources(sources, list(replay_paths.items()))
    path = temporary_directory / "job.tar.gz"
    archive.pack_archive(path, sources)
    archive.validate_archive(path)
    return path, spec


def _list_experiment_sources(experiment: Experiment) -> Sources:
    if experiment.variants:
        raise InputError(
            "A lab job has no variants. Submit each as a job of its own, and compare the results."
        )
    if not (experiment.script.strip() or experiment.duration_s or experiment.scenario.strip()):
        raise InputError("There is nothing to measure. Write a run script, or set a duration.")
    sources: Sources = {archive.START_SCRIPT: experiment.script.encode()}
    _add_sources(sources, [(path.name, path) for path in experiment.files])
    return sources


def _add_sources(sources: Sources, files: list[tuple[str, Path]]) -> None:
    for name, path in files:
        if not path.is_file():
            raise InputError(f"The job needs {path}, which is not a file. Correct its path.")
        if sources.setdefault(name, path) != path:
            raise InputError(f"The job would have two files named {name}. Rename {path}.")


def _list_directory_sources(directory: Path) -> Sources:
    if not (directory / archive.START_SCRIPT).is_file():
        raise InputError(f"{directory} has no {archive.START_SCRIPT}. Write one that starts the program.")
    sources: Sources = {}
    for parent, subdirectories, files in os.walk(directory):
        subdirectories[:] = sorted(set(subdirectories) - {".git"})
        for path in (Path(parent, name) for name in (*subdirectories, *sorted(files))):
            if path.is_symlink() or not (path.is_file() or path.is_dir()):
                raise InputError(f"{path} is a link or a device. Put a copy in its place, or remove it.")
            sources[path.relative_to(directory).as_posix()] = path
        if len(sources) > archive.MAX_ENTRIES:
            break
    return sources
