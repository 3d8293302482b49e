"""Batched linear least squares on relative errors."""

import numpy as np

from powermemo_gui.core.arrays import Floats, Ints

_IRLS_ITERATIONS = 5
_MIN_HUBER_THRESHOLD = 1e-6
# Relative to the diagonal of the normal equations. It keeps collinear terms solvable without a ridge.
_JITTER = 1e-12


def fit_ridge(design: Floats, target: Floats, weights: Floats, ridges: Floats, robust: bool) -> Floats:
    """Return a row of coefficients for each row of `weights` and its ridge penalty, which may be zero.

    `design` is rows by terms, and `weights` fits by rows. The loss is squared error, or with `robust`
    Huber's: squared up to the mean error, and absolute beyond. A phase that the counters cannot explain then
    has little influence on the fit.
    """
    term_count = design.shape[1]
    weights = weights / weights.sum(1, keepdims=True)
    left, right = np.triu_indices(term_count)
    # With many fits, it pays to multiply out each row's terms once.
    products = design[:, left] * design[:, right] if 4 * len(weights) > term_count else None
    jitter = _JITTER * np.mean(design**2, axis=0).clip(1e-100)
    penalty = ridges[:, None, None] * np.eye(term_count) + np.diag(jitter)
    irls_weights = weights
    gram = np.empty((len(weights), term_count, term_count))
    for _ in range(_IRLS_ITERATIONS):
        if products is None:
            gram[:] = [(design.T * row_weights) @ design for row_weights in irls_weights]
        else:
            gram[:, left, right] = gram[:, right, left] = irls_weights @ products
        coefficients = np.linalg.solve(gram + penalty, ((irls_weights * target) @ design)[..., None])[..., 0]
        if not robust:
            break
        errors = np.abs(coefficients @ design.T - target)
        huber_threshold = np.maximum((weights * errors).sum(1, keepdims=True), _MIN_HUBER_THRESHOLD)
        irls_weights = weights / np.maximum(errors, huber_threshold)
        irls_weights /= irls_weights.sum(1, keepdims=True)
    return coefficients


def compute_residual_sums(design: Floats, target: Floats, fold: Ints) -> Floats:
    """Return the least-squares residual sum of squares without each fold, and lastly with all.

    It is a quick way to compare designs of one size.
    """
    augmented = np.column_stack([design, target])
    fold_rows = (augmented[fold == index] for index in range(fold.max() + 1))
    fold_grams = np.array([rows.T @ rows for rows in fold_rows])
    grams = fold_grams.sum(0) - np.concatenate([fold_grams, 0 * fold_grams[:1]])
    moments = grams[:, :-1, -1:]
    coefficients = np.linalg.solve(grams[:, :-1, :-1] + 1e-9 * len(design) * np.eye(design.shape[1]), moments)
    return grams[:, -1, -1] - (coefficients * moments).sum((1, 2))


def select_columns_greedily(fixed: Floats, candidates: Floats, count: int) -> list[int]:
    """Return `count` columns of `candidates` by forward selection (orthogonal least squares).

    Each most reduces the residual of a target of ones, given `fixed` and the earlier choices.
    """
    fixed = fixed / np.linalg.norm(fixed, axis=0).clip(1e-300)
    residuals = np.column_stack([candidates / np.linalg.norm(candidates, axis=0), np.ones(len(candidates))])
    residuals -= fixed @ np.linalg.lstsq(fixed, residuals)[0]
    order: list[int] = []
    for _ in range(count):
        squared_norms = (residuals[:, :-1] ** 2).sum(0) + 1e-12
        gains = (residuals[:, -1] @ residuals[:, :-1]) ** 2 / squared_norms
        gains[order] = -1
        best = int(gains.argmax())
        order.append(best)
        residuals -= np.outer(residuals[:, best], residuals[:, best] @ residuals / squared_norms[best])
    return order


def compute_variance_inflation(design: Floats) -> Floats:
    """Return each column's variance inflation factor, up to about 1e12; NaN for a constant one."""
    factors = np.full(design.shape[1], np.nan)
    is_varying = np.ptp(design, axis=0) > 1e-9 * np.abs(design).max(0)
    count = int(is_varying.sum())
    if count:
        correlation = np.corrcoef(design[:, is_varying].T).reshape(count, count)
        factors[is_varying] = np.diag(np.linalg.inv(correlation + 1e-12 * np.eye(count)))
    return factors
