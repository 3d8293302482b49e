"""The forms that a model may take, as lists of terms over one training set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from powermemo_gui.analysis.model.regression import compute_residual_sums, fit_ridge
from powermemo_gui.analysis.model.screening import Screening, has_variation
from powermemo_gui.analysis.model.training import TrainingSet
from powermemo_gui.core.arrays import Array, Floats
from powermemo_gui.counters.power_model import ModelInputs, PieceBreak, Term

Family = Literal["paper", "voltage"]
PIECES = ("low", "high")
# A regulator's ripple and a sensor's last digit are no operating points.
_MIN_CONDITION_SPREAD = 0.03
# A rare event is penalised more, by the root of its rarity up to this many cycles an event, and then in
# proportion. Otherwise a counter that barely moved in training could be given any energy, and would ruin the
# estimate for a program that does move it.
_RARE_CYCLES_PER_EVENT = 10_000
_MIN_PIECE_FRACTION = 0.1
_BREAKPOINT_GRID_SIZE = 11
_MAX_LOGARITHM_ERROR_RATIO = 0.96
_FOLD_COUNT = 8
_RIDGES = (1e-7, 1e-5, 1e-4, 1e-3)
# The paper's is plain regression: its penalty only keeps the equations solvable.
_PER_CYCLE_RIDGES = (1e-9,)
_FULL_RIDGES = (1e-5, 1e-4, 1e-3, 1e-2)
# The first restrains only very rare events. Zero is ordinary least squares.
_LEAST_SQUARES_RIDGES = (1e-7, 0.0)


@dataclass(frozen=True)
class ModelForm:
    """Its terms have no coefficients yet.

    `fold_breaks` were each found without one fold. Tested with the break that all rows gave, two pieces would
    seem better than they are. `ridges` are the penalties to try. A `robust` form is fitted with Huber's loss
    and equal weight for each workload, and any other with squared error and equal weight for each row.
    """

    family: Family
    name: str
    terms: tuple[Term, ...]
    piece_break: PieceBreak | None = None
    fold_breaks: tuple[PieceBreak, ...] = ()
    ridges: tuple[float, ...] = _RIDGES
    robust: bool = True

    @property
    def counters(self) -> set[str]:
        return {term.counter for term in self.terms if term.counter}


def _build_term(counter: str | None = None, /, **fields: Any) -> Term:
    return Term(coefficient=0, counter=counter, **fields)


class ModelDesign:
    """Terms as columns. Each is divided by the measured power, so that errors are relative."""

    def __init__(self, data: TrainingSet, cycles: str | None, idle_c: float | None, uncore_w: float | None):
        self.data = data
        self.uncore_w = uncore_w
        self.inputs = ModelInputs(data.rates, data.conditions, cycles, idle_c)
        self.target = 1 - (uncore_w or 0) / data.power_w
        self.weights = 1 / np.bincount(data.group)[data.group]  # a long workload counts no more
        self.fold = data.assign_folds(_FOLD_COUNT)
        self._column_cache: dict[Term, tuple[Floats, float]] = {}

    def build_matrix(self, form: ModelForm) -> tuple[Floats, Floats]:
        """Return the design matrix (rows by terms) with normalized columns, and each column's divisor."""
        columns, scales = zip(*map(self._get_column, form.terms), strict=True)
        matrix = np.array(columns)
        piece_break = form.piece_break
        if piece_break:
            is_high = self.inputs.compute_per_cycle(piece_break.counter) >= piece_break.per_cycle
            for piece, is_in_piece in zip(PIECES, (~is_high, is_high), strict=True):
                matrix[[term.piece == piece for term in form.terms]] *= is_in_piece
        return matrix.T, np.array(scales)

    def fit_coefficients(self, form: ModelForm, matrix: Floats, included: Array, ridges: Floats) -> Floats:
        """Return coefficients of the form's `matrix` for each of `ridges` and each row mask in `included`."""
        weights = included * (self.weights if form.robust else 1.0)
        return fit_ridge(matrix, self.target, weights, ridges, form.robust)

    def _get_column(self, term: Term) -> tuple[Floats, float]:
        if term not in self._column_cache:
            column = self.inputs.compute_regressor(term) / self.data.power_w
            scale = float(np.sqrt(np.mean(column**2)))
            if term.counter and self.inputs.cycles:
                rate, cycles = (self.data.rates[name].mean() for name in (term.counter, self.inputs.cycles))
                rarity = max(cycles / rate, 1) if rate else 1
                scale *= max(np.sqrt(rarity), rarity / np.sqrt(_RARE_CYCLES_PER_EVENT))
            self._column_cache[term] = column / (scale or 1), scale or 1
        return self._column_cache[term]

    def compute_residual_sums(self, form: ModelForm) -> Floats:
        return compute_residual_sums(self.build_matrix(form)[0], self.target, self.fold)


def find_varying_conditions(data: TrainingSet) -> set[str]:
    return {name for name, values in data.conditions.items() if has_variation(values, _MIN_CONDITION_SPREAD)}


def generate_paper_forms(design: ModelDesign, screening: Screening) -> Iterator[ModelForm]:
    """Yield Goel's forms: a busy core's power is linear in its events per cycle, or their logarithms.

    It may have two pieces. Here it is multiplied by the core's cycles, so that a halted core draws nothing.
    """
    has_temperature = "temperature_c" in find_varying_conditions(design.data)
    shared = [_build_term()] if design.uncore_w is None else []
    if has_temperature:
        shared.append(_build_term(temperature=1))
    plain = ModelForm(
        "paper",
        "Per cycle",
        (*shared, *_build_event_terms(design, screening.picked, {})),
        ridges=_PER_CYCLE_RIDGES,
    )
    yield plain
    if screening.cycles:
        logarithmic = _substitute_logarithms(design, plain)
        if logarithmic != plain:
            yield logarithmic
        piece_terms = [_build_term(screening.cycles, temperature=1)] if has_temperature else []
        piecewise = _split_into_pieces(design, replace(plain, terms=(*plain.terms, *piece_terms)), screening)
        if piecewise:
            yield piecewise
            logarithmic = _substitute_logarithms(design, piecewise)
            if logarithmic != piecewise:
                yield logarithmic


def generate_voltage_forms(design: ModelDesign, screening: Screening) -> Iterator[ModelForm]:
    """Yield forms with an energy per event proportional to V², plus leakage and clock-tree power.

    With no voltage, frequency stands in for it. With neither, these still try the wider choice of counters.
    """
    varying = find_varying_conditions(design.data)
    cycles = screening.cycles
    has_voltage = "voltage_v" in varying
    has_frequency = "frequency_hz" in varying
    has_temperature = "temperature_c" in varying
    level = "voltage" if has_voltage else "frequency"
    scaled = {level: 2} if has_voltage or has_frequency else {}
    shared = [_build_term()] if design.uncore_w is None else []
    if scaled:
        shared += [_build_term(**{level: 1}), _build_term(**{level: 3})]
    if has_voltage and has_frequency:
        shared += [_build_term(frequency=1), _build_term(frequency=1, voltage=2)]
    if has_temperature:
        shared += [_build_term(temperature=power, **({level: 1} if scaled else {})) for power in (1, 2)]
        shared += [_build_term(temperature=1, **{level: 3})] if scaled else []
    base = {"voltage": 2} if has_voltage else {}
    name = "V²" if has_voltage else "Linear"

    def build_form(title: str, *terms: Term) -> ModelForm:
        return ModelForm("voltage", f"{name}, {title}", (*shared, *terms))

    kept = _build_event_terms(design, screening.kept, base)
    if set(screening.picked) != set(screening.kept):
        yield build_form("picked counters", *_build_event_terms(design, screening.picked, base))
    wide = build_form("kept counters", *kept)
    yield wide
    # Memory is on a rail and a clock of its own, so its events need not follow V².
    extra_exponents: list[dict[str, int]] = [{}] if has_voltage else []
    if has_frequency:
        extra_exponents += [base | {"frequency": 1}] + ([] if has_voltage else [scaled])
    scalings = [
        term
        for exponents in extra_exponents
        for term in _build_event_terms(design, screening.kept, exponents)
    ]
    if cycles and has_temperature and scalings:
        scalings.append(_build_term(cycles, temperature=1, **base))
    logarithms = [
        _build_term(counter, log_knee=knee, **base)
        for counter in screening.kept
        if cycles and counter != cycles and (knee := _compute_median_per_cycle(design, counter))
    ]
    if scalings:
        yield build_form("own scalings", *kept, *scalings)
    if logarithms:
        yield build_form("logarithms", *kept, *logarithms)
    if scalings and logarithms:
        yield build_form("own scalings, logarithms", *kept, *scalings, *logarithms)
    if cycles and (piecewise := _split_into_pieces(design, wide, screening)):
        yield piecewise


def build_full_forms(design: ModelDesign, screening: Screening) -> list[ModelForm]:
    """Return the form P = V² Σ aᵢ rateᵢ + b V² f + c V + d V ΔT + e, with three estimators.

    It has every counter in `screening.full`, and no term for a condition that does not vary.
    """
    varying = find_varying_conditions(design.data)
    has_voltage = "voltage_v" in varying
    linear = {"voltage": 1} if has_voltage else {}
    squared = {"voltage": 2} if has_voltage else {}
    terms = []
    if design.uncore_w is None:
        terms.append(_build_term())
    if has_voltage:
        terms.append(_build_term(**linear))
    if "frequency_hz" in varying:
        terms.append(_build_term(frequency=1, **squared))
    if "temperature_c" in varying:
        terms.append(_build_term(temperature=1, **linear))
    terms += _build_event_terms(design, screening.full, squared)
    name = "V², full" if has_voltage else "Linear, full"
    return [
        ModelForm(
            "voltage", f"{name}, least squares", tuple(terms), ridges=_LEAST_SQUARES_RIDGES, robust=False
        ),
        ModelForm("voltage", f"{name}, ridge", tuple(terms), ridges=_FULL_RIDGES, robust=False),
        ModelForm("voltage", f"{name}, robust ridge", tuple(terms), ridges=_FULL_RIDGES),
    ]


def _build_event_terms(design: ModelDesign, counters: Sequence[str], exponents: dict[str, int]) -> list[Term]:
    """Return a term per counter. Constant cycles are collinear with the uncore, unless that is given."""
    keeps_constant = len(counters) == 1 or design.uncore_w is not None
    return [
        _build_term(name, **exponents)
        for name in counters
        if keeps_constant or has_variation(design.data.rates[name])
    ]


def _compute_median_per_cycle(design: ModelDesign, counter: str) -> float:
    per_cycle = design.inputs.compute_per_cycle(counter)
    return float(f"{np.median(per_cycle[per_cycle > 0]):.3g}") if (per_cycle > 0).any() else 0.0


def _substitute_logarithms(design: ModelDesign, form: ModelForm) -> ModelForm:
    """Replace each rate in turn by its logarithm, with a high or low knee, if that fits better."""
    best = form
    min_error = design.compute_residual_sums(form)[-1]
    for index, term in enumerate(form.terms):
        if term.counter is None or term.counter == design.inputs.cycles:
            continue
        knee = _compute_median_per_cycle(design, term.counter)
        if not knee:
            continue
        for candidate_knee in (knee, knee / 100):
            terms = (
                *best.terms[:index],
                term.model_copy(update={"log_knee": candidate_knee}),
                *best.terms[index + 1 :],
            )
            candidate = replace(form, name=f"{form.name}, logarithms", terms=terms)
            error = design.compute_residual_sums(candidate)[-1]
            if error < _MAX_LOGARITHM_ERROR_RATIO * min_error:
                best = candidate
                min_error = error
    return best


def _split_into_pieces(design: ModelDesign, form: ModelForm, screening: Screening) -> ModelForm | None:
    """Return the two-piece form with the best break among the picked counters, if there is one.

    Each piece needs two workloads. A coarse grid of quantiles is refined around its best point.
    """
    terms = [term for term in form.terms if not term.counter]
    counter_terms = [term for term in form.terms if term.counter]
    terms += [term.model_copy(update={"piece": piece}) for piece in PIECES for term in counter_terms]
    if not has_variation(design.data.rates[screening.cycles or ""]) and design.uncore_w is None:
        terms.append(_build_term(screening.cycles, piece="high"))  # the step between the pieces
    piecewise = replace(form, name=f"{form.name}, two pieces", terms=tuple(terms))
    group = design.data.group

    errors_of_break: dict[PieceBreak, Floats] = {}
    quantile_of_break: dict[PieceBreak, float] = {}

    def evaluate_breaks(counter: str, quantiles: Floats) -> None:
        per_cycle = design.inputs.compute_per_cycle(counter)
        for quantile, threshold in zip(
            quantiles.tolist(), np.quantile(per_cycle, quantiles).tolist(), strict=True
        ):
            piece_break = PieceBreak(counter=counter, per_cycle=float(f"{threshold:.4g}"))
            is_high = per_cycle >= piece_break.per_cycle
            if all(
                side.mean() >= _MIN_PIECE_FRACTION / 2 and np.ptp(group[side]) for side in (is_high, ~is_high)
            ):
                errors_of_break[piece_break] = design.compute_residual_sums(
                    replace(piecewise, piece_break=piece_break)
                )
                quantile_of_break[piece_break] = quantile

    def list_best_breaks() -> list[PieceBreak]:
        breaks = list(errors_of_break)
        return [breaks[index] for index in np.argmin(list(errors_of_break.values()), axis=0)]

    coarse, step = np.linspace(
        _MIN_PIECE_FRACTION, 1 - _MIN_PIECE_FRACTION, _BREAKPOINT_GRID_SIZE, retstep=True
    )
    for name in screening.picked[1:]:
        if name in form.counters:  # another counter could exceed the limit on their number
            evaluate_breaks(name, coarse)
    if not errors_of_break:
        return None
    best = list_best_breaks()[-1]
    evaluate_breaks(
        best.counter, quantile_of_break[best] + step * np.linspace(-0.95, 0.95, 2 * _BREAKPOINT_GRID_SIZE)
    )
    *fold_breaks, best = list_best_breaks()
    return replace(piecewise, piece_break=best, fold_breaks=tuple(fold_breaks))
