"""Fitting a model, and finding how well the whole procedure does on workloads that it never saw."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from powermemo_gui.analysis.model.checking import ModelCheck, evaluate_model
from powermemo_gui.analysis.model.forms import find_varying_conditions
from powermemo_gui.analysis.model.screening import has_variation
from powermemo_gui.analysis.model.search import MAX_FIT_ROWS, FitOptions, SearchResult, search_models
from powermemo_gui.analysis.model.training import MAX_WORKLOADS, TrainingSet
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress, ignore_progress
from powermemo_gui.counters.power_model import CONDITIONS, PowerModel

logger = logging.getLogger(__name__)

_FOLD_COUNT = 10
_POOR_ERROR_PERCENT = 10
_MIN_WORKLOADS = 3
_MIN_ROWS = 10
_RECOMMENDED_WORKLOADS = 10


@dataclass(frozen=True, eq=False)
class PowerModelFit:
    """`model` was trained on `data`. No estimate in `held_out` comes from a fit that saw its workload."""

    model: PowerModel
    data: TrainingSet
    options: FitOptions
    search: SearchResult
    held_out: ModelCheck

    @property
    def notes(self) -> tuple[str, ...]:
        return self.model.training.notes


def select_training_rows(
    data: TrainingSet, options: FitOptions, hold_out: Collection[str] = ()
) -> TrainingSet:
    """Return the complete rows of the workloads not in `hold_out`.

    Raises InputError if they cannot train a model, or `options` contradict them.
    """
    is_held_out = data.mark_workloads(hold_out)
    if is_held_out.all():
        raise InputError(f"{data.name} has no workload left to train on. Hold fewer out.")
    training_set = data.select_rows(~is_held_out).drop_incomplete()
    workload_count = len(training_set.workloads)
    if workload_count < _MIN_WORKLOADS or len(training_set) < _MIN_ROWS:
        raise InputError(
            f"{data.name} has {len(training_set)} usable rows of {workload_count} workloads to train on. "
            f"Testing on workloads held out whole takes at least {_MIN_ROWS} rows of "
            f"{_MIN_WORKLOADS}. Record more, or check the choice of the workload's column."
        )
    if workload_count > MAX_WORKLOADS:
        raise InputError(
            f"{data.name} has {workload_count:,} workloads; the limit is {MAX_WORKLOADS:,}. Choose the "
            "column that names the program, and not the sample."
        )
    if not has_variation(training_set.power_w):
        raise InputError(f"{data.name} has the same power in every row. Check the choice of its column.")
    if options.cycles and not np.any(training_set.rates.get(options.cycles, 0)):
        raise InputError(f"'{options.cycles}' is no counter with values here. Name the one of cycles.")
    median_w = np.median(training_set.power_w)
    if options.uncore_w is not None and options.uncore_w > median_w:
        raise InputError(
            f"An uncore power of {options.uncore_w:g} W is above the median power, {median_w:.4g} W. Give in "
            "watts what the rail draws apart from its cores."
        )
    return training_set


def fit_power_model(
    data: TrainingSet,
    options: FitOptions | None = None,
    hold_out: Collection[str] = (),
    progress: Progress = ignore_progress,
) -> PowerModelFit:
    """Return a model of `data`, tested on the workloads of `hold_out`, which it never sees.

    With no `hold_out`, the model is trained on all, and tested by nested cross-validation: the search is
    repeated without each fold. Raises InputError for unusable data.
    """
    options = options or FitOptions()
    training_set = select_training_rows(data, options, hold_out)
    with threadpool_limits(1):  # these matrices are small, and threads that wait for each other cost more
        progress("Choosing a model", 0)
        logger.info("Fitting %d rows of %d workloads", len(training_set), len(training_set.workloads))
        result = search_models(training_set, options)
        if hold_out:
            held_out = evaluate_model(
                result.model, replace(data, notes=()).select_rows(data.mark_workloads(hold_out))
            )
        else:
            held_out = _cross_validate_search(training_set, options, progress)
    notes = (*training_set.notes, *_list_notes(training_set, options, result), *held_out.notes)
    if (held_out.mean_error_percent or 0) > _POOR_ERROR_PERCENT:
        warning = (
            f"This model is poor: on workloads held out it is off by {held_out.mean_error_percent:.0f}%."
        )
        notes = (f"{warning} Add counters for the work that it gets wrong, such as floating point.", *notes)
    model = result.model
    layout = data.layout
    error_percent = held_out.mean_error_percent
    error_fields = {"held_out_error_percent": error_percent and round(error_percent, 3)}
    if layout:
        layout = layout.model_copy(
            update={"counters": {name: layout.counters[name] for name in model.counters}}
        )
    codes = {name: code for name, code in data.codes.items() if name in model.counters}
    training = model.training.model_copy(update=error_fields | {"notes": notes})
    model = model.model_copy(
        update={"training": training, "table": layout, "cpus": data.cpus, "codes": codes}
    )
    return PowerModelFit(model, training_set, options, result, replace(held_out, notes=notes))


def _cross_validate_search(data: TrainingSet, options: FitOptions, progress: Progress) -> ModelCheck:
    predicted_w = np.full(len(data), np.nan)
    outside = np.zeros(len(data), bool)
    fold = data.assign_folds(_FOLD_COUNT)
    notes = []
    sample = data.subsample(MAX_FIT_ROWS)
    fold_count = int(fold.max()) + 1
    for fold_index in range(fold_count):
        progress("Testing on workloads held out", (fold_index + 1) / (fold_count + 1))
        is_held_out = fold == fold_index
        tested = data.select_rows(is_held_out)
        try:
            estimate = tested.estimate(
                search_models(
                    sample.select_rows(sample.assign_folds(_FOLD_COUNT) != fold_index), options
                ).model
            )
        except InputError as error:
            logger.debug("Skipping fold %d: %s", fold_index, error)
            notes.append(f"'{tested.workloads[0]}' is not tested: without it, no counter varies.")
        else:
            predicted_w[is_held_out] = estimate.total_w
            outside[is_held_out] = estimate.outside
    return ModelCheck(data, predicted_w, outside, notes=tuple(notes))


def _list_notes(data: TrainingSet, options: FitOptions, result: SearchResult) -> list[str]:
    screening = result.screening
    varying = find_varying_conditions(data)
    notes = [f"'{name}' is dropped: {reason}." for name, reason in screening.dropped.items()]
    notes += [
        f"The {name} hardly varies, so the model holds only at this one."
        for name, key in CONDITIONS.items()
        if key in data.conditions and key not in varying
    ]
    if not screening.cycles:
        notes.append(
            "No counter is named like cycles, so logarithms and pieces were not tried. If there is one, "
            "name it as the cycle counter."
        )
    elif options.uncore_w is None:
        busy = data.rates[screening.cycles] / data.conditions.get("frequency_hz", np.ones(1)).clip(1e-9)
        if not has_variation(busy, 0.2):
            notes.append(
                "The cores are equally busy in every row, so their power cannot be told from the uncore's. "
                "Add an idle workload, or give the uncore's power."
            )
    if len(data.workloads) < _RECOMMENDED_WORKLOADS:
        notes.append(
            f"With only {len(data.workloads)} workloads to train on, both the model and its error are "
            f"uncertain. Use {_RECOMMENDED_WORKLOADS} or more that differ."
        )
    return notes
