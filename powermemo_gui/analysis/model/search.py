"""Model selection: screening, cross-validation of forms, and averaging, on the given rows only."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pydantic import Field

from powermemo_gui.analysis.model.averaging import TIE_RATIO, Candidate, compute_shares
from powermemo_gui.analysis.model.forms import (
    PIECES,
    ModelDesign,
    ModelForm,
    build_full_forms,
    generate_paper_forms,
    generate_voltage_forms,
)
from powermemo_gui.analysis.model.screening import Screening, screen_counters
from powermemo_gui.analysis.model.training import TrainingSet
from powermemo_gui.core.arrays import Array, Floats, sum_by_group
from powermemo_gui.core.settings import Settings
from powermemo_gui.counters.power_model import PowerModel, Provenance, Term

_MAX_SELECTION_ROWS = 1500
MAX_FIT_ROWS = 20_000


class FitOptions(Settings):
    """`form` may limit the choice to one family, and `single` to one form. `uncore_w` fixes the constant."""

    form: Literal["best", "paper", "voltage"] = "best"
    single: bool = False
    cycles: str | None = None
    most_counters: int = Field(default=12, ge=1, le=16)
    uncore_w: float | None = Field(default=None, ge=0)


@dataclass(frozen=True, eq=False)
class SearchResult:
    """`model` is the mean of the candidates in `shares`, by these weights."""

    screening: Screening
    candidates: list[Candidate]
    shares: dict[Candidate, float]
    model: PowerModel


def screen_training_set(data: TrainingSet, options: FitOptions) -> Screening:
    return screen_counters(data.subsample(MAX_FIT_ROWS // 2), options.cycles, options.most_counters)


def search_models(data: TrainingSet, options: FitOptions) -> SearchResult:
    """Return the best model of `data`, which must be complete and have two workloads or more."""
    screening = screen_training_set(data, options)
    idle_c = float(data.conditions["temperature_c"].min()) if "temperature_c" in data.conditions else None
    selection_design, fit_design = (
        ModelDesign(data.subsample(rows), screening.cycles, idle_c, options.uncore_w)
        for rows in (_MAX_SELECTION_ROWS, MAX_FIT_ROWS)
    )
    forms: list[ModelForm] = []
    if options.form != "voltage":
        forms += generate_paper_forms(selection_design, screening)
    if options.form != "paper":
        forms += generate_voltage_forms(selection_design, screening)
        forms += build_full_forms(selection_design, screening)
    candidates = [_cross_validate(selection_design, form) for form in forms]
    shares = compute_shares(candidates, options.single, options.most_counters, screening.cycles)
    return SearchResult(screening, candidates, shares, _build_model(fit_design, shares, data))


def fit_blended_coefficients(
    design: ModelDesign, shares: dict[Candidate, float], included: Array
) -> dict[Term, Floats]:
    """Return each term's coefficient for each row mask in `included`, which is fits by rows."""
    coefficients: dict[Term, Floats] = defaultdict(lambda: np.zeros(len(included)))
    for candidate, share in shares.items():
        matrix, scales = design.build_matrix(candidate.form)
        ridges = np.full(len(included), candidate.ridge)
        fits = design.fit_coefficients(candidate.form, matrix, included, ridges) / scales
        for term, term_fits in zip(candidate.form.terms, fits.T, strict=True):
            coefficients[term] += share * term_fits
    for term in [term for term in coefficients if not term.piece]:
        pieces = [term.model_copy(update={"piece": piece}) for piece in PIECES]
        if all(piece in coefficients for piece in pieces):
            shared_coefficient = coefficients.pop(term)
            for piece in pieces:
                coefficients[piece] += shared_coefficient
    return dict(coefficients)


def _cross_validate(design: ModelDesign, form: ModelForm) -> Candidate:
    """Return `form` with the penalty that has the lowest error over folds of complete workloads."""
    ridges = np.array(form.ridges)
    data = design.data
    fold = design.fold
    breaks = form.fold_breaks or (None,) * (int(fold.max()) + 1)
    held_out = np.empty((len(ridges), len(data)))
    for piece_break in dict.fromkeys(breaks):
        folds = np.flatnonzero([fold_break == piece_break for fold_break in breaks])
        matrix = design.build_matrix(replace(form, piece_break=piece_break))[0]
        included = np.repeat(fold != folds[:, None], len(ridges), axis=0)
        fits = design.fit_coefficients(form, matrix, included, np.tile(ridges, len(folds)))
        for fold_index, fold_fits in zip(folds, np.split(fits, len(folds)), strict=True):
            held_out[:, fold == fold_index] = fold_fits @ matrix[fold == fold_index].T
    errors = [
        sum_by_group(data.group, design.weights * np.abs(predicted - design.target), 0)
        for predicted in held_out
    ]
    # A penalty wins a tie with none, since it limits the error for a workload with many rare events.
    best = int(np.argmin(np.mean(errors, axis=1) * np.where(ridges == 0, TIE_RATIO, 1)))
    return Candidate(form, float(ridges[best]), errors[best])


def _build_model(design: ModelDesign, shares: dict[Candidate, float], data: TrainingSet) -> PowerModel:
    coefficients = fit_blended_coefficients(design, shares, np.ones((1, len(design.data)), bool))
    terms = [
        term.model_copy(update={"coefficient": float(f"{values[0]:.9g}")})
        for term, values in coefficients.items()
    ]
    if design.uncore_w is not None:
        terms.append(Term(coefficient=design.uncore_w))
    forms = [candidate.form for candidate in shares]
    piece_break = next((form.piece_break for form in forms if form.piece_break), None)
    name = (
        forms[0].name if len(forms) == 1 else f"{forms[0].name.partition(',')[0]}, mean of {len(forms)} forms"
    )
    used = {design.inputs.cycles, piece_break and piece_break.counter, *(term.counter for term in terms)}
    return PowerModel(
        training=Provenance(
            data=data.name,
            source=data.source,
            form=name,
            rows=len(data),
            workloads=tuple(data.workloads),
        ),
        cycles=design.inputs.cycles,
        idle_temperature_c=design.inputs.idle_temperature_c,
        piece_break=piece_break,
        terms=tuple(terms),
        rate_ranges={name: _compute_range(values) for name, values in data.rates.items() if name in used},
        condition_ranges={name: _compute_range(values) for name, values in data.conditions.items()},
    )


def _compute_range(values: Floats) -> tuple[float, float]:
    return float(f"{values.min():.6g}"), float(f"{values.max():.6g}")
