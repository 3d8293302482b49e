"""The rows that a model is fitted to or checked on, wherever they came from."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Literal, Self

import numpy as np

from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.errors import InputError
from powermemo_gui.counters.power_model import CONDITIONS, PowerEstimate, PowerModel, TableLayout

MAX_COUNTERS = 200
MAX_ROWS = 1_000_000
MAX_WORKLOADS = 1000


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Each array has a value a row, and NaN where it is not known.

    `rates` are events a second, summed over the rail's cores. `conditions` may hold voltage_v, frequency_hz
    and temperature_c. `workload` is an array of names. `cpus` and `codes` pass on to the model.
    """

    workload: Array
    power_w: Floats
    rates: Mapping[str, Floats]
    conditions: Mapping[str, Floats] = field(default_factory=dict)
    name: str = "The training set"
    source: Literal["measured", "estimated", "simulated"] = "measured"
    layout: TableLayout | None = None
    notes: tuple[str, ...] = ()
    cpus: tuple[int, ...] | None = None
    codes: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        arrays = self.workload, *self.rates.values(), *self.conditions.values()
        if any(np.shape(array) != (len(self),) for array in arrays):
            raise InputError(f"{self.name} has columns of different lengths. Give each one value a row.")
        if not set(self.conditions) <= set(CONDITIONS.values()):
            raise InputError(f"{self.name}: the conditions can be only {', '.join(CONDITIONS.values())}.")
        if len(self) > MAX_ROWS or len(self.rates) > MAX_COUNTERS:
            raise InputError(
                f"{self.name} has {len(self):,} rows of {len(self.rates)} counters; the limits are "
                f"{MAX_ROWS:,} and {MAX_COUNTERS}. Use longer intervals, or name fewer counters."
            )

    def __len__(self) -> int:
        return len(self.power_w)

    @cached_property
    def workloads(self) -> list[str]:
        """In the order in which they first appear."""
        return list(dict.fromkeys(self.workload.tolist()))

    @cached_property
    def group(self) -> Ints:
        """Each row's index in `workloads`."""
        index_of = {name: index for index, name in enumerate(self.workloads)}
        return np.array([index_of[name] for name in self.workload.tolist()], int)

    def assign_folds(self, max_folds: int) -> Ints:
        """Return each row's fold. Workloads go round-robin by name, so the order of rows does not matter."""
        return np.argsort(np.argsort(self.workloads))[self.group] % max_folds

    def select_rows(self, chosen: Array) -> Self:
        return replace(
            self,
            workload=self.workload[chosen],
            power_w=self.power_w[chosen],
            rates={name: values[chosen] for name, values in self.rates.items()},
            conditions={name: values[chosen] for name, values in self.conditions.items()},
        )

    def mark_workloads(self, names: Collection[str]) -> Array:
        """Return a mask of these workloads' rows, ignoring case. Raises InputError for an unknown name."""
        requested = {name.casefold() for name in names}
        known = {name.casefold() for name in self.workloads}
        for name in names:
            if name.casefold() not in known:
                suggestions = get_close_matches(name, self.workloads[:1000], 5, 0.4) or self.workloads[:10]
                raise InputError(
                    f"{self.name} has no workload '{name}'. It has, say: {', '.join(suggestions)}."
                )
        return np.array([name.casefold() in requested for name in self.workloads])[self.group]

    def subsample(self, max_rows: int) -> Self:
        """Return at most `max_rows` rows, stratified evenly by workload. The choice is deterministic."""
        if len(self) <= max_rows:
            return self
        order = np.lexsort((np.random.default_rng(0).random(len(self)), self.group))
        rank_in_workload = np.arange(len(self)) - np.searchsorted(self.group[order], self.group[order])
        return self.select_rows(np.sort(order[np.argsort(rank_in_workload, kind="stable")[:max_rows]]))

    def estimate(self, model: PowerModel) -> PowerEstimate:
        return model.estimate(self.rates, **self.conditions)

    def drop_incomplete(self) -> Self:
        """Return the set without mostly empty counters and then without incomplete rows, with notes.

        Raises InputError if a rate is negative or no row remains.
        """
        notes = list(self.notes)
        rates = {}
        for name, values in self.rates.items():
            if (values < 0).any():
                raise InputError(f"{self.name}: '{name}' is negative in places, so it is no count of events.")
            if np.isfinite(values).mean() > 0.5:
                rates[name] = values
            else:
                notes.append(f"'{name}' is dropped: it is empty in half of the rows or more.")
        is_complete = np.all([np.isfinite(values) for values in (self.power_w, *rates.values())], axis=0)
        for condition in self.conditions.values():
            is_complete &= np.isfinite(condition)
        is_usable = is_complete & (self.power_w > 0)
        if not is_usable.any():
            raise InputError(
                f"{self.name} has no row with a positive power and every input. Check the choice of "
                "columns, and the power's sign."
            )
        for is_excluded, reason in (
            (~is_complete, "an empty cell"),
            (is_complete & ~is_usable, "a power of zero or less"),
        ):
            if is_excluded.any():
                notes.append(f"{is_excluded.sum():,} of {len(self):,} rows are left out for {reason}.")
        return replace(self, rates=rates, notes=tuple(notes)).select_rows(is_usable)
