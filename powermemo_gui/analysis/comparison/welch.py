"""Welch's t-test and confidence interval for a difference of means, with Holm-corrected verdicts."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from powermemo_gui.core.arrays import Floats, divide_or_nan

SIGNIFICANCE_LEVEL = 0.05
# A change whose whole interval lies within this part of the mean is not worth more runs.
EQUIVALENCE_MARGIN = 0.01
_STATISTICAL_POWER = 0.8
_MAX_ADDITIONAL_RUNS = 1000
_RELATIVE_EPSILON = 1e-9
Direction = Literal["higher", "lower", ""]


@dataclass(frozen=True)
class Change:
    """After minus before. NaN is unknown, as is all but the means with under two runs on a side."""

    before: float
    after: float
    low: float
    high: float
    p_value: float
    direction: Direction
    verdict: str
    runs: tuple[int, int]
    more_runs: int | None

    @property
    def difference(self) -> float:
        return self.after - self.before

    @property
    def percents(self) -> Floats:
        """The difference and its interval, in percent. A figure that fell to zero has no interval."""
        figures = [self.difference, *([self.low, self.high] if self.after else [math.nan] * 2)]
        return 100 * np.array(figures) / (abs(self.before) or math.nan)


def compute_moments(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the count, mean and sample variance of each row, ignoring NaN."""
    count = (~np.isnan(values)).sum(1).astype(float)
    mean = divide_or_nan(np.nansum(values, 1), count)
    return count, mean, divide_or_nan(np.nansum((values - mean[:, None]) ** 2, 1), count - 1)


def compute_interval_half_width(count: Floats, variance: Floats) -> Floats:
    """Return half the width of Student's 95% confidence interval of a mean."""
    from scipy.special import stdtrit

    return stdtrit(count - 1, 1 - SIGNIFICANCE_LEVEL / 2) * np.sqrt(divide_or_nan(variance, count))


def compute_changes(before: Floats, after: Floats, family: int = 1) -> list[Change]:
    """Return the change of each row. `before` and `after` are figures by runs, with NaN for unknown.

    Intervals are uncorrected. Verdicts use Holm's correction over the rows and Bonferroni's over a `family`
    of such comparisons, so that the family-wise error rate is at most 5%.
    """
    from scipy.special import stdtr, stdtrit

    count_before, mean_before, variance_before = compute_moments(before)
    count_after, mean_after, variance_after = compute_moments(after)
    mean_variance_before = divide_or_nan(variance_before, count_before)
    mean_variance_after = divide_or_nan(variance_after, count_after)
    difference = mean_after - mean_before
    standard_error = np.sqrt(mean_variance_before + mean_variance_after)
    epsilon = _RELATIVE_EPSILON * np.fmax(abs(mean_before), abs(mean_after))
    is_exact = standard_error <= epsilon
    # The Welch-Satterthwaite equation.
    degrees_of_freedom = divide_or_nan(
        standard_error**4,
        divide_or_nan(mean_variance_before**2, count_before - 1)
        + divide_or_nan(mean_variance_after**2, count_after - 1),
    )
    critical_t = stdtrit(degrees_of_freedom, 1 - SIGNIFICANCE_LEVEL / 2)
    half_width = np.where(is_exact, 0, critical_t * standard_error)
    t_statistic = divide_or_nan(abs(difference), standard_error)
    p_value = np.where(is_exact, abs(difference) <= epsilon, 2 * stdtr(degrees_of_freedom, -t_statistic))
    is_significant = _adjust_by_holm(p_value) * family < SIGNIFICANCE_LEVEL
    margin = EQUIVALENCE_MARGIN * abs(mean_before)
    is_equivalent = abs(difference) + half_width <= margin
    test_count = max(int((~np.isnan(p_value)).sum()), 1) * family
    sample_size = _estimate_sample_size(
        variance_before + variance_after, np.fmax(abs(difference), margin), SIGNIFICANCE_LEVEL / test_count
    )

    results = []
    for row in range(len(difference)):
        run_counts = int(count_before[row]), int(count_after[row])
        direction: Direction = ""
        if is_significant[row]:
            direction = "higher" if difference[row] > 0 else "lower"
        verdict, more_runs = _choose_verdict(min(run_counts), direction, is_equivalent[row], sample_size[row])
        results.append(
            Change(
                before=float(mean_before[row]),
                after=float(mean_after[row]),
                low=float(difference[row] - half_width[row]),
                high=float(difference[row] + half_width[row]),
                p_value=float(p_value[row]),
                direction=direction,
                verdict=verdict,
                runs=run_counts,
                more_runs=more_runs,
            )
        )
    return results


def _choose_verdict(
    run_count: int, direction: Direction, is_equivalent: bool, sample_size: float
) -> tuple[str, int | None]:
    """Return the verdict, and the number of additional runs per side if it names one."""
    if not run_count:
        return "not known", None
    if run_count == 1:
        return "cannot tell from one run", None
    if direction:
        return direction, None
    if is_equivalent:
        return f"same within {EQUIVALENCE_MARGIN:.0%}", None
    if sample_size - run_count > _MAX_ADDITIONAL_RUNS:
        return f"cannot tell; over {_MAX_ADDITIONAL_RUNS} more runs needed", None
    more_runs = _round_to_two_digits(max(math.ceil(sample_size) - run_count, 1))
    return f"cannot tell; about {more_runs} more {'runs' if more_runs > 1 else 'run'} needed", more_runs


def _adjust_by_holm(p_value: Floats) -> Floats:
    """Return the Holm step-down adjusted p-values. NaN is no test."""
    order = np.argsort(p_value)[: (~np.isnan(p_value)).sum()]
    corrected = np.full(len(p_value), np.nan)
    corrected[order] = np.maximum.accumulate(p_value[order] * np.arange(len(order), 0, -1))
    return corrected


def _estimate_sample_size(variances: Floats, effect: Floats, alpha: float) -> Floats:
    """Return the runs per side that detect a true change of `effect` with a power of 80%.

    The last term makes up for Student's t being wider than the normal distribution.
    """
    from scipy.special import ndtri

    z = ndtri(1 - alpha / 2)
    return (
        np.nan_to_num((z + ndtri(_STATISTICAL_POWER)) ** 2 * divide_or_nan(variances, effect**2), nan=np.inf)
        + z**2 / 4
    )


def _round_to_two_digits(count: int) -> int:
    return int(float(f"{count:.2g}"))
