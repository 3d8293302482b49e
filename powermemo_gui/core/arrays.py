"""Array types for signatures, and sums over groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]


def sum_by_group(group_index: Ints, values: Array, group_count: int) -> Floats:
    """Return the sum of `values` in each of `group_count` groups.

    `group_index` holds each value's group index.
    """
    return np.bincount(group_index, values, group_count).astype(np.float64, copy=False)


def divide_or_nan(numerator: Floats, denominator: Floats) -> Floats:
    """Return the element-wise quotient, with NaN where `denominator` is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)
