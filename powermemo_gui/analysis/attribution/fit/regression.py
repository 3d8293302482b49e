"""Bayesian least squares with noise at many time scales, and prior variances estimated from the data."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.jit import LazyJitFunction

# A residual counts for less beyond this many standard deviations of its scale, as a backlight's step does.
_OUTLIER_THRESHOLD = 4.0
# So many of the largest residuals are left out of that standard deviation.
_MAX_TRIMMED = 8
# An initial guess of a variance counts as this many observations of it, and less where there are many.
_GUESS_WEIGHT = 2.0
# A scale with fewer coefficients is taken to be at least as noisy as the next finer one.
_MIN_INDEPENDENT_COUNT = 64
# The bounds of the factor by which the data may change a prior variance.
_MIN_VARIANCE_FACTOR = 1e-3
_MAX_VARIANCE_FACTOR = 9.0


@dataclass(frozen=True, eq=False)
class ScaleMoments:
    """`gram[scale]` is AᵀA of the `count[scale]` Haar coefficients of A = [design, residual] at one scale."""

    gram: Floats
    count: Floats

    @classmethod
    def from_rows(cls, matrix: Floats, row_indexes: Ints, columns: Ints, scale_count: int) -> ScaleMoments:
        """Return the moments of those rows of `matrix`, whose other columns are 0.

        The last scale takes in all coarser ones, and the mean.
        """
        rows = np.empty((len(row_indexes), len(columns)))
        _transform_haar.select_implementation(rows.size // 4)(matrix, row_indexes, columns, rows)
        gram = np.zeros((scale_count, matrix.shape[1], matrix.shape[1]))
        count = np.empty(scale_count)
        for scale in range(scale_count):
            stride = 2**scale
            coefficients = rows[stride :: 2 * stride] if scale < scale_count - 1 else rows[::stride]
            magnitude = np.abs(coefficients[:, -1])
            ordinary = np.sort(magnitude)[: len(magnitude) - min(_MAX_TRIMMED, len(magnitude) // 4)]
            limit = _OUTLIER_THRESHOLD * math.sqrt(ordinary @ ordinary / max(len(ordinary), 1))
            outliers = np.flatnonzero(magnitude > limit)
            coefficients[outliers] *= (limit / magnitude[outliers])[:, None]
            gram[scale][np.ix_(columns, columns)] = coefficients.T @ coefficients
            count[scale] = len(coefficients)
        return cls(gram, count)

    def __add__(self, other: ScaleMoments) -> ScaleMoments:
        return ScaleMoments(self.gram + other.gram, self.count + other.count)

    def build_normal_equations(self, noise_variance: Floats) -> tuple[Floats, Floats]:
        """Return the normal matrix and its right-hand side, for that variance at each scale."""
        weighted = np.tensordot(1 / noise_variance, self.gram, 1)
        return weighted[:-1, :-1], weighted[:-1, -1]


@dataclass(frozen=True, eq=False)
class Prior:
    """Parameters are normal with `mean` and covariance `fixed` + Σ factor[i] * `components[i]`.

    Each factor is expected to be 1, as firmly as if `confidence[i]` observations had shown that. The
    parameters lie between `lower` and `upper`.
    """

    mean: Floats
    fixed: Floats
    components: Floats
    confidence: Floats
    lower: Floats
    upper: Floats

    def compute_precision(self, factors: Floats) -> Floats:
        return invert_covariance(self.fixed + np.tensordot(factors, self.components, 1))


@dataclass(frozen=True, eq=False)
class Posterior:
    """The most probable `parameters`, with the variances under which they were found."""

    parameters: Floats
    covariance: Floats
    prior_precision: Floats
    prior_factors: Floats
    noise_variance: Floats


def solve_posterior(
    moments: ScaleMoments, origin: Floats, prior: Prior, prior_factors: Floats, noise_guess: float
) -> Posterior:
    """Return the posterior of a model that is linearized at the parameters `origin`.

    The noise variance of each scale, and the prior's factors from `prior_factors` on, are raised toward the
    maximum of the marginal likelihood by MacKay's fixed-point updates. `noise_guess` is a first variance.
    """
    noise_variance = _estimate_noise(moments.gram[:, -1, -1], moments.count, noise_guess)
    for _ in range(2):
        prior_precision = prior.compute_precision(prior_factors)
        normal_matrix, gradient = moments.build_normal_equations(noise_variance)
        covariance = invert_covariance(normal_matrix + prior_precision)
        step = covariance @ (gradient + prior_precision @ (prior.mean - origin))

        augmented_step = np.r_[-step, 1]
        squares = np.maximum(moments.gram @ augmented_step @ augmented_step, 0)
        leverage = np.einsum("sij,ij->s", moments.gram[:, :-1, :-1], covariance) / noise_variance
        noise_variance = _estimate_noise(squares, np.maximum(moments.count - leverage, 0), noise_guess)

        score = prior_precision @ (origin + step - prior.mean)
        information = prior_precision - prior_precision @ covariance @ prior_precision
        explained = prior_factors**2 * (prior.components @ score @ score)
        determined_count = prior_factors * np.einsum("cij,ij->c", prior.components, information)
        prior_factors = (explained + prior.confidence) / (np.maximum(determined_count, 0) + prior.confidence)
        prior_factors = prior_factors.clip(_MIN_VARIANCE_FACTOR, _MAX_VARIANCE_FACTOR)
    prior_precision = prior.compute_precision(prior_factors)
    parameters, covariance = solve_parameters(moments, origin, prior, prior_precision, noise_variance)
    return Posterior(parameters, covariance, prior_precision, prior_factors, noise_variance)


def solve_parameters(
    moments: ScaleMoments, origin: Floats, prior: Prior, prior_precision: Floats, noise_variance: Floats
) -> tuple[Floats, Floats]:
    """Return the most probable parameters within the prior's bounds, and their covariance without bounds."""
    normal_matrix, gradient = moments.build_normal_equations(noise_variance)
    covariance = invert_covariance(normal_matrix + prior_precision)
    unbounded = origin + covariance @ (gradient + prior_precision @ (prior.mean - origin))
    return _project_onto_bounds(unbounded, covariance, prior.lower, prior.upper), covariance


def invert_covariance(matrix: Floats) -> Floats:
    """Return the inverse of a positive definite `matrix` whose diagonal spans many orders of magnitude."""
    scale = 1 / np.sqrt(np.diag(matrix))
    scales = np.outer(scale, scale)
    # With no noise at all, rounding would decide what the data cannot.
    inverse = np.linalg.inv(matrix * scales + 1e-12 * np.eye(len(matrix)))
    return (inverse + inverse.T) / 2 * scales


def _estimate_noise(squares: Floats, degrees_of_freedom: Floats, guess: float) -> Floats:
    """Return each scale's variance. That of one scale is the guess for the next."""
    variance = np.empty(len(squares))
    for scale in range(len(squares)):
        guess_weight = _GUESS_WEIGHT / (1 + degrees_of_freedom[scale] / 8) ** 2
        estimate = (squares[scale] + guess_weight * guess) / (degrees_of_freedom[scale] + guess_weight)
        is_scarce = scale > 0 and degrees_of_freedom[scale] < _MIN_INDEPENDENT_COUNT
        variance[scale] = guess = max(estimate, guess) if is_scarce else estimate
    return variance


def _project_onto_bounds(mean: Floats, covariance: Floats, lower: Floats, upper: Floats) -> Floats:
    """Return the most probable point of a normal distribution within bounds, by an active set."""
    side: Array = np.zeros(len(mean), int)
    point = mean
    for _ in range(20):
        side = np.select([side != 0, point < lower, point > upper], [side, -1, 1])
        active = np.flatnonzero(side)
        bound = np.where(side < 0, lower, upper)[active]
        force = invert_covariance(covariance[np.ix_(active, active)]) @ (bound - mean[active])
        point = mean + covariance[:, active] @ force
        point[active] = bound
        released = active[force * side[active] > 0]
        side[released] = 0
        if not len(released) and ((point >= lower) & (point <= upper)).all():
            break
    return point.clip(lower, upper)


@LazyJitFunction
def _transform_haar(matrix: Floats, row_indexes: Ints, columns: Ints, rows: Floats) -> None:
    """Copy part of `matrix` to `rows`, and apply an orthonormal Haar transform of any length to each column.

    Afterwards the odd multiples of 2**scale index that scale's coefficients, and row 0 is the scaled mean.
    """
    for row in range(len(rows)):
        for column in range(len(columns)):
            rows[row, column] = matrix[row_indexes[row], columns[column]]
    stride = 1
    while stride < len(rows):
        for first in range(0, len(rows) - stride, 2 * stride):
            second = first + stride
            second_count = min(stride, len(rows) - second)
            cosine = math.sqrt(stride / (stride + second_count))
            sine = math.sqrt(second_count / (stride + second_count))
            for column in range(rows.shape[1]):
                first_value = rows[first, column]
                second_value = rows[second, column]
                rows[first, column] = cosine * first_value + sine * second_value
                rows[second, column] = sine * first_value - cosine * second_value
        stride *= 2
