"""Fitting a model to a table file, and checking one against it."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from powermemo_gui.analysis.model.checking import ModelCheck, evaluate_model
from powermemo_gui.analysis.model.fitting import PowerModelFit, fit_power_model
from powermemo_gui.analysis.model.recorded import is_run_source, read_training_set
from powermemo_gui.analysis.model.search import FitOptions
from powermemo_gui.analysis.model.training import TrainingSet
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress, ignore_progress
from powermemo_gui.core.settings import equal_ignoring_case_and_separators
from powermemo_gui.counters.power_model import CONDITIONS, PowerModel, TableLayout, load_model
from powermemo_gui.importers.model_tables.reader import (
    build_training_set,
    describe_assumptions,
    detect_layout,
    open_table,
    read_split,
)
from powermemo_gui.tabular.reader import TextTable

StrPath = str | PathLike[str]


def prepare_training_set(
    table: TextTable, counters: Sequence[str] | None = None, **columns: Any
) -> TrainingSet:
    """Return the training set in `table`, with notes on its assumptions. `columns` are layout fields."""
    layout = detect_layout(table, counters, **columns)
    data = build_training_set(table, layout)
    return replace(data, notes=(*data.notes, *describe_assumptions(table, layout)))


def apply_split(
    data: TrainingSet, split: StrPath | None, names: Sequence[str]
) -> tuple[TrainingSet, list[str]]:
    """Return the rows that the file `split` uses, and the test workloads: the file's, and `names`."""
    if split is None:
        return data, list(names)
    train, test = read_split(Path(split))
    return data.select_rows(data.mark_workloads([*train, *test, *names])), [*test, *names]


def fit_model(
    table: StrPath,
    *,
    counters: Sequence[str] | None = None,
    hold_out: Sequence[str] = (),
    split: StrPath | None = None,
    progress: Progress = ignore_progress,
    **settings: Any,
) -> PowerModelFit:
    """Fit a power model to a table or to runs.

    `settings` are the fields of `TableLayout` and of `FitOptions`.
    """
    option_values = {
        key: value for key in FitOptions.model_fields if (value := settings.pop(key, None)) is not None
    }
    options = FitOptions.validate_fields(option_values, "The fit's options")
    path = Path(table)
    rows = (
        _read_recorded_runs(path, counters, settings)
        if is_run_source(path)
        else prepare_training_set(open_table(path), counters, **settings)
    )
    data, hold_out = apply_split(rows, split, hold_out)
    cycles = options.cycles
    if cycles:
        cycles = next(
            (name for name in data.rates if equal_ignoring_case_and_separators(name, cycles)), cycles
        )
    return fit_power_model(data, options.model_copy(update={"cycles": cycles}), hold_out, progress)


def check_model(
    model: PowerModel | StrPath,
    table: StrPath,
    *,
    workloads: Sequence[str] = (),
    split: StrPath | None = None,
    **columns: Any,
) -> ModelCheck:
    """Compare a model with a table's power.

    `columns`, fields of `TableLayout`, replace those of its training.
    """
    model = model if isinstance(model, PowerModel) else load_model(Path(model))
    path = Path(table)
    data = (
        _read_recorded_runs(path, None, columns)
        if is_run_source(path)
        else _read_with_model_layout(model, path, columns)
    )
    data, workloads = apply_split(data, split, workloads)
    return evaluate_model(model, data.select_rows(data.mark_workloads(workloads)) if workloads else data)


def _read_recorded_runs(path: Path, counters: Sequence[str] | None, columns: dict[str, Any]) -> TrainingSet:
    """Return the training set of recorded runs. Of `columns`, only `power` applies: it names the rail."""
    inapplicable = [key for key, value in columns.items() if value is not None and key != "power"]
    if inapplicable:
        raise InputError(
            f"{path.name} is no table, and knows its own {inapplicable[0]}. Leave that option out."
        )
    return read_training_set(path, columns.get("power"), counters)


def _read_with_model_layout(model: PowerModel, path: Path, columns: dict[str, Any]) -> TrainingSet:
    """Read the table `path` with the layout that `model` was trained on, overridden by `columns`."""
    table = open_table(path)
    stored = model.table or TableLayout()
    fields = stored.model_dump(exclude={"counters"}) | {
        field: value for field, value in columns.items() if value is not None
    }
    headings = [heading.text for heading in table.headings]
    for role, key in CONDITIONS.items():
        if key in model.conditions and not fields[role]:
            raise InputError(f"The model needs the {role}. Name its column with --{role}.")
        if key not in model.conditions and not columns.get(role) and fields[role] not in headings:
            fields[role] = None
    counters = {name: stored.counters.get(name, (name,)) for name in model.counters}
    layout = detect_layout(table, [column for group in counters.values() for column in group], **fields)
    return build_training_set(table, layout.model_copy(update={"counters": counters}))
