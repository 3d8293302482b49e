"""Just-in-time compilation of the loops that numpy cannot vectorize."""

import logging
from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, TypeVar

logger = logging.getLogger(__name__)


Loop = TypeVar("Loop", bound=Callable[..., Any])

# Loading numba and a cached function takes about as long as interpreting this many steps.
COMPILE_FROM_STEPS = 30_000


class LazyJitFunction(Generic[Loop]):
    """A Python function that numba compiles once the workload outweighs the compiler's start-up time.

    Without `fastmath`, results are bit-identical either way, so the steps of all calls accumulate. With it
    the last digits differ, so only the size of the current job decides, and a run's results are reproducible.
    """

    def __init__(self, loop: Loop, fastmath: bool = False) -> None:
        self._loop = loop
        self._fastmath = fastmath
        self._accumulated_steps = 0.0

    def select_implementation(self, steps: float) -> Loop:
        """Return the compiled function for a job of `steps` iterations, or the Python one for a small job."""
        if not self._fastmath:
            self._accumulated_steps += min(steps, COMPILE_FROM_STEPS)
            steps = self._accumulated_steps
        return self._compiled if steps >= COMPILE_FROM_STEPS else self._loop

    @cached_property
    def _compiled(self) -> Loop:
        import numba

        options: dict[str, Any] = {"nogil": True, "fastmath": self._fastmath, "error_model": "numpy"}
        compiled: Loop
        try:
            # In a read-only installation, numba falls back to the user's cache directory.
            compiled = numba.njit(self._loop, cache=True, **options)
        except RuntimeError as error:
            logger.warning("No writable numba cache, so each process compiles again: %s", error)
            compiled = numba.njit(self._loop, **options)
        return compiled
