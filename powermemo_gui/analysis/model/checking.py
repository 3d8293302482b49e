"""A model's estimates beside the measured power."""

from dataclasses import dataclass

import numpy as np

from powermemo_gui.analysis.model.training import TrainingSet
from powermemo_gui.core.arrays import Array, Floats
from powermemo_gui.core.table import Cell, Column, Table
from powermemo_gui.counters.power_model import PowerModel

ALL_WORKLOADS = "[all]"
_WORKLOAD = Column("workload", "Workload", str)
_SOURCE = Column("source", "Source", str, meaning="Where the estimates come from")
_ERROR_COLUMNS = (
    _WORKLOAD,
    Column("samples", "Samples", int, meaning="Rows with both a measured and an estimated power"),
    Column("mean_error_percent", "Mean error", unit="%", meaning="Absolute, as a part of the measured power"),
    Column("median_error_percent", "Median", unit="%"),
    Column("worst_error_percent", "Worst", unit="%"),
    Column("bias_percent", "Bias", unit="%", meaning="The error of the mean power; positive is too high"),
    Column("outside_percent", "Outside", unit="%", meaning="Rows with an input outside the training range"),
    Column("held_out", "Held out", str, meaning="Whether the fit saw no workload of this name"),
    _SOURCE,
)
_PREDICTION_COLUMNS = (
    _WORKLOAD,
    Column("measured_w", "Measured", unit="W"),
    Column("predicted_w", "Predicted", unit="W"),
    Column("flags", "Flags", str),
    _SOURCE,
)


@dataclass(frozen=True, eq=False)
class ModelCheck:
    """For each row of `data`. `seen` are the workloads that the estimates' own fit was trained on."""

    data: TrainingSet
    predicted_w: Floats
    outside: Array
    seen: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()

    @property
    def scored(self) -> Array:
        """A mask of the rows with both a prediction and a positive measured power."""
        return np.isfinite(self.predicted_w) & (self.data.power_w > 0)

    @property
    def mean_error_percent(self) -> float | None:
        return self._compute_error_statistics(np.flatnonzero(self.scored))[1]

    @property
    def r_squared(self) -> float | None:
        measured_w = self.data.power_w[self.scored]
        predicted_w = self.predicted_w[self.scored]
        if not len(measured_w) or not np.ptp(measured_w):
            return None
        return float(1 - np.mean((predicted_w - measured_w) ** 2) / measured_w.var())

    @property
    def source(self) -> str:
        return "estimated" if self.data.source == "measured" else f"estimated, {self.data.source}"

    def errors(self) -> Table:
        """Return a table with a row per workload, and one for all rows."""
        scored = np.flatnonzero(self.scored)
        names = self.data.workloads
        scored = scored[np.argsort(self.data.group[scored], kind="stable")]
        rows_by_workload = np.split(
            scored, np.searchsorted(self.data.group[scored], np.arange(1, len(names)))
        )
        held_out = ["no" if name in self.seen else "yes" for name in names]
        held_out.append(held_out[0] if len(set(held_out)) == 1 else "partly")
        rows = tuple(
            (name, *self._compute_error_statistics(row_indices), held_out_text, self.source)
            for name, row_indices, held_out_text in zip(
                [*names, ALL_WORKLOADS], [*rows_by_workload, scored], held_out, strict=True
            )
        )
        return Table("errors", _ERROR_COLUMNS, rows, source="estimated", notes=self.notes)

    def predictions(self) -> Table:
        """Return a table of the measured and predicted power of each row."""

        def to_cells(values: Floats) -> list[Cell]:
            return np.where(np.isfinite(values), values.astype(object), np.array(None)).tolist()

        flags = np.where(self.outside, "outside", "").tolist()
        columns = self.data.workload.tolist(), to_cells(self.data.power_w), to_cells(self.predicted_w), flags
        rows = tuple((*row, self.source) for row in zip(*columns, strict=True))
        return Table("predictions", _PREDICTION_COLUMNS, rows, source="estimated", notes=self.notes)

    def _compute_error_statistics(self, rows: Array) -> tuple[float | None, ...]:
        if not len(rows):
            return 0, None, None, None, None, None
        measured_w = self.data.power_w[rows]
        predicted_w = self.predicted_w[rows]
        errors = np.abs(predicted_w / measured_w - 1)
        bias = predicted_w.sum() / measured_w.sum() - 1
        fractions = errors.mean(), np.median(errors), errors.max(), bias, self.outside[rows].mean()
        return len(rows), *(100 * float(fraction) for fraction in fractions)


def evaluate_model(model: PowerModel, data: TrainingSet) -> ModelCheck:
    """Return the predictions of `model` for `data`, with notes on overlap with training and on range."""
    estimate = data.estimate(model)
    notes = list(data.notes)
    seen = frozenset(model.training.workloads) & set(data.workloads)
    if seen:
        notes.append(
            f"The model was trained on {len(seen)} of these {len(data.workloads)} workloads. Only those "
            "held out show how it does on new ones."
        )
    outside = estimate.outside
    if outside.any():
        names = [name for name, rows in estimate.out_of_range.items() if rows.any()] or ["the estimate"]
        notes.append(f"{outside.sum():,} rows are outside the training range, in {', '.join(names)}.")
    unscored_count = int((~ModelCheck(data, estimate.total_w, outside).scored).sum())
    if unscored_count:
        notes.append(
            f"{unscored_count:,} of {len(data):,} rows lack an input or a positive power, and are left out."
        )
    return ModelCheck(data, estimate.total_w, outside, seen, tuple(notes))
