"""PowerMemo's Python API. docs/python-api.md has examples.

>>> from powermemo_gui import open_run
>>> open_run("run.h5").processes().to_polars()  # doctest: +SKIP
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from powermemo_gui.core import VERSION as __version__
from powermemo_gui.core.errors import InputError, PowerMemoError
from powermemo_gui.core.progress import Progress, ignore_progress

if TYPE_CHECKING:  # the command line imports this file too, and must start quickly
    from powermemo_gui.analysis.campaign.status import CampaignStatus
    from powermemo_gui.analysis.comparison.comparison import Comparison
    from powermemo_gui.analysis.model.checking import ModelCheck
    from powermemo_gui.analysis.model.fitting import PowerModelFit
    from powermemo_gui.analysis.profiles.difference import Difference
    from powermemo_gui.analysis.run import Run
    from powermemo_gui.core.calltree import CallTree
    from powermemo_gui.core.table import Table
    from powermemo_gui.experiment.config.experiment import Experiment
    from powermemo_gui.lab.client import Lab

__all__ = [
    "InputError",
    "PowerMemoError",
    "__version__",
    "align_run",
    "check_model",
    "compare_runs",
    "compare_variants",
    "diff_profiles",
    "export_comparison",
    "export_profile",
    "export_run",
    "fit_model",
    "import_run",
    "open_lab",
    "open_profile",
    "open_run",
    "profile_table",
    "run_campaign",
    "run_experiment",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())

StrPath = str | PathLike[str]


def open_run(path: StrPath) -> Run:
    """Open a run file, finished or not. Raises InputError if it is not a valid run file."""
    from powermemo_gui.analysis.run import Run

    return Run(path)


def run_experiment(
    output: StrPath,
    experiment: StrPath | None = None,
    *,
    fast: bool = False,
    overwrite: bool = False,
    **changes: Any,
) -> Run:
    """Record an experiment file, or the demo, to `output`, and return the open run.

    `changes` override its settings, as in `duration_s=5`.
    """
    from powermemo_gui.experiment.events import RunObserver
    from powermemo_gui.experiment.job import Job

    Job(_load_experiment(experiment, changes), Path(output), fast, overwrite).run(RunObserver())
    return open_run(output)


def run_campaign(
    folder: StrPath,
    experiment: StrPath | None = None,
    *,
    fast: bool = False,
    overwrite: bool = False,
    resume: bool = False,
    **changes: Any,
) -> CampaignStatus:
    """As `run_experiment`, with repeats or variants. An unfinished campaign in `folder` is resumed."""
    from powermemo_gui.experiment.campaign.runner import Campaign
    from powermemo_gui.experiment.events import RunObserver

    campaign = Campaign(_load_experiment(experiment, changes), Path(folder), fast, overwrite, resume=resume)
    return campaign.run(RunObserver())


def import_run(
    output: StrPath,
    power: StrPath | None = None,
    activity: StrPath | None = None,
    blocks: StrPath | None = None,
    *,
    counters: StrPath | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Run:
    """Make a run file from other tools' files. `options` are the fields of `ImportRequest`.

    For several rails, `column` is a list, and `role`, `cpus`, `parent`, `voltage_v` and `shunt_ohms` are each
    one value, a list in that order, or a dict by rail name. Raises InputError for what the files leave open.
    """
    from powermemo_gui.importers import importing
    from powermemo_gui.importers.request import ImportRequest

    importing.import_run(
        ImportRequest(
            _to_optional_path(power),
            _to_optional_path(activity),
            _to_optional_path(blocks),
            counters=_to_optional_path(counters),
            **options,
        ),
        Path(output),
        overwrite,
    )
    return open_run(output)


def align_run(
    path: StrPath, align: str | float | None = None, nudge_s: float = 0, drift_ppm: float = 0
) -> Run:
    """Realign a run's activity with its power, or shift it, and return the run. No raw data changes."""
    from powermemo_gui.analysis.alignment.choices import select_maps, store_maps

    with open_run(path) as run:
        maps = select_maps(run.file, align, nudge_s, drift_ppm)
        if maps != run.file.clock_maps:
            store_maps(run.file.path, maps)
    return open_run(path)


def export_run(
    run: Run,
    path: StrPath,
    table: str = "processes",
    start_s: float | None = None,
    end_s: float | None = None,
    *,
    overwrite: bool = False,
    logarithmic: bool = False,
    progress: Progress = ignore_progress,
    **options: Any,
) -> Sequence[str]:
    """Write `path` in the format of its extension, and return notes for the file's reader.

    `options` are those of `Run.table`. Raises InputError if `path` exists and `overwrite` is false.
    """
    from powermemo_gui.export.save import RunExport

    png_renderer: Any = None
    if Path(path).suffix.lower() == ".png":
        from powermemo_gui.ui.scene_view import to_png

        png_renderer = to_png
    return RunExport(run, table, start_s, end_s, options, logarithmic, to_png=png_renderer).save(
        Path(path), overwrite, progress
    )


def compare_runs(
    before: StrPath | Sequence[StrPath], after: StrPath | Sequence[StrPath], **scope: Any
) -> Comparison:
    """Compare two sides, each of which is a run, a directory of runs, or a list of either."""
    from powermemo_gui.analysis.comparison import comparing

    return comparing.compare_runs(before, after, **scope)


def compare_variants(folder: StrPath, before: str | None = None, **scope: Any) -> dict[str, Comparison]:
    """Compare each variant of a campaign with the one named `before`, or else with its first."""
    from powermemo_gui.analysis.comparison import comparing

    return comparing.compare_variants(folder, before, **scope)


def export_comparison(
    comparison: Comparison, path: StrPath, table: str = "processes", *, overwrite: bool = False
) -> None:
    """Write `path` in the format of its extension. `table` is the one in a CSV or JSON file."""
    from powermemo_gui.export.comparison import ComparisonExport

    ComparisonExport([comparison], table).save(Path(path), overwrite)


def open_profile(
    path: StrPath, start_s: float | None = None, end_s: float | None = None, **options: Any
) -> CallTree:
    """Return the call tree of a run (`options`: rail, split) or of a text file (event, unit)."""
    from powermemo_gui.importers.stacks.profiles import read_profile

    return read_profile(Path(path), start_s, end_s, **options)


def profile_table(tree: CallTree, name: str = "bottom-up") -> Table:
    """Return the profile's table `name`. Raises InputError for an unknown name."""
    from powermemo_gui.analysis.profiles.tables import TABLES

    if name not in TABLES:
        raise InputError(f"A profile has no table '{name}'. Choose from: {', '.join(TABLES)}.")
    return TABLES[name](tree, None)


def diff_profiles(a: CallTree, b: CallTree, **options: Any) -> Difference:
    """Match and rank the tasks of two profiles.

    `options` are `alpha`, `framework`, `own`, `collapsing`, `processes` and `shares`.
    """
    from powermemo_gui.analysis.profiles.diff import compute_difference

    return compute_difference(a, b, **options)


def export_profile(profile: CallTree | Difference, path: StrPath, *, overwrite: bool = False) -> None:
    """Write a profile or a difference to `path`, in the format of its extension."""
    from powermemo_gui.core.calltree import CallTree
    from powermemo_gui.export.profiles import save_difference, save_profile

    if isinstance(profile, CallTree):
        save_profile(profile, Path(path), overwrite=overwrite)
    else:
        save_difference(profile, Path(path), overwrite=overwrite)


def fit_model(data: StrPath, **options: Any) -> PowerModelFit:
    """Fit a power model to a run, a directory of runs or a table."""
    from powermemo_gui.importers.model_tables import jobs as model_jobs

    return model_jobs.fit_model(data, **options)


def check_model(model: StrPath, data: StrPath, **options: Any) -> ModelCheck:
    """Compare the estimates of the model file `model` with the measured power in `data`."""
    from powermemo_gui.importers.model_tables import jobs as model_jobs

    return model_jobs.check_model(model, data, **options)


def open_lab(url: str | None = None, token: str | None = None, ca: StrPath | None = None) -> Lab:
    """Return a lab's client. Omitted arguments come from the environment or `powermemo lab login`."""
    from powermemo_gui.lab.client import Lab

    return Lab(url, token, ca)


def _load_experiment(path: StrPath | None, changes: dict[str, Any]) -> Experiment:
    from powermemo_gui.experiment.config.bench import load_bench
    from powermemo_gui.experiment.config.experiment import load_experiment, select_demo

    experiment = load_experiment(_to_optional_path(path)).changed(**changes)
    if path:
        return experiment
    return select_demo(load_bench(experiment.bench, experiment.target)).changed(**changes)


def _to_optional_path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)
