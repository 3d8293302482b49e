"""Which cross-validated forms make up the model, and the weight of each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from powermemo_gui.analysis.model.forms import ModelForm
from powermemo_gui.core.arrays import Floats

# Errors within this ratio are a tie.
TIE_RATIO = 1.02
_EXACT_ERROR = 1e-5
# A per-cycle form is never averaged, so it must be clearly better than every form that can be.
_PER_CYCLE_MAX_ERROR_RATIO = 0.85
_MAX_ERROR_RATIO = 1.5
# With n workloads the limit is at least 1 + this / n, since a few cannot rule a form out.
_ERROR_RATIO_MARGIN = 8
_T_STATISTIC_SCALE = 2
_SHARPNESS_DIVISOR = 200
_MIN_WEIGHT = 0.1


@dataclass(frozen=True, eq=False)
class Candidate:
    """`errors` are the mean relative errors of the workloads, each from a fit that excluded it."""

    form: ModelForm
    ridge: float
    errors: Floats

    @property
    def error(self) -> float:
        return float(self.errors.mean())


def compute_shares(
    candidates: Sequence[Candidate], single: bool, max_counters: int, cycles: str | None
) -> dict[Candidate, float]:
    """Return the candidates to average, with weights that sum to 1.

    The lowest cross-validated error among many forms is partly luck, so each voltage-aware form that the
    workloads cannot tell from the best one gets a weight. Together with `cycles` they use at most
    `max_counters` counters. With `single`, or an exact fit, the result is the simplest of the best forms.
    """
    min_error = min(candidate.error for candidate in candidates)
    tied = [candidate for candidate in candidates if candidate.error <= TIE_RATIO * min_error + _EXACT_ERROR]
    simplest = min(tied, key=lambda candidate: (len(candidate.form.terms), candidate.error))
    ranked = sorted(
        (candidate for candidate in candidates if candidate.form.family == "voltage"),
        key=lambda candidate: candidate.error,
    )
    if single or min_error < _EXACT_ERROR or not ranked:
        return {simplest: 1.0}
    if min_error < _PER_CYCLE_MAX_ERROR_RATIO * ranked[0].error:
        return {simplest: 1.0}

    weights = {ranked[0]: 1.0}
    counters = ranked[0].form.counters | ({cycles} if cycles else set())
    for candidate in ranked[1:]:
        weight = _compute_weight(candidate, ranked[0])
        if weight >= _MIN_WEIGHT and len(counters | candidate.form.counters) <= max_counters:
            weights[candidate] = weight
            counters |= candidate.form.counters
    return {candidate: weight / sum(weights.values()) for candidate, weight in weights.items()}


def _compute_weight(candidate: Candidate, best: Candidate) -> float:
    """Return exp(-(t / 2)² / 2) * (best error / error) ** (n² / 200), for n workloads.

    t is the paired t statistic of the forms' errors by workload. A few outlying workloads keep it small even
    for a clearly worse form, so the second factor takes over as n grows.
    """
    max_error_ratio = max(_MAX_ERROR_RATIO, 1 + _ERROR_RATIO_MARGIN / len(best.errors))
    if candidate.error > max_error_ratio * best.error:
        return 0.0
    differences = candidate.errors - best.errors
    standard_error = differences.std(ddof=1) / np.sqrt(len(differences))
    t_statistic = differences.mean() / max(standard_error, 1e-12)
    similarity = np.exp(-0.5 * (t_statistic / _T_STATISTIC_SCALE) ** 2)
    sharpness = len(differences) ** 2 / _SHARPNESS_DIVISOR
    return float(similarity * (best.error / candidate.error) ** sharpness)
