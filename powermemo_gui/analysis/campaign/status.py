"""A campaign's status: its runs and its variants' totals, read without analysing any run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from powermemo_gui.analysis.campaign.directory import CampaignPlan, PlannedRunOutcome, is_finished
from powermemo_gui.analysis.comparison.columns import (
    PERCENT_COLUMNS,
    VERDICT_COLUMN,
    build_percent_cells,
    build_table_from_dicts,
)
from powermemo_gui.analysis.comparison.welch import (
    compute_changes,
    compute_interval_half_width,
    compute_moments,
)
from powermemo_gui.analysis.tables.common_columns import FLAGS, SOURCE, convert_to_cells
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.streams import combine_sources
from powermemo_gui.core.table import Cell, Column, Table

_VARIANT = Column("variant", "Variant", str)
_RUN_COLUMNS = (
    _VARIANT,
    Column("repeat", "Run", int),
    Column("status", "Status", str, meaning="Only complete runs count, and no warm-up does"),
    Column("energy_j", "Energy", unit="J"),
    Column("duration_s", "Duration", unit="s"),
    FLAGS,
    SOURCE,
    Column("file", "File", str),
    Column("problem", "Problem", str),
)
_VARIANT_COLUMNS = (
    _VARIANT,
    Column("runs", "Runs", int, meaning="Those that count"),
    Column("failed", "Failed", int),
    Column("energy_j", "Mean energy", unit="J"),
    Column("ci_j", "±", unit="J", meaning="Half the 95% interval of the mean"),
    Column("sd_j", "Deviation", unit="J", meaning="The standard deviation of the runs"),
    Column("duration_s", "Duration", unit="s"),
    *PERCENT_COLUMNS,
    VERDICT_COLUMN,
    SOURCE,
)
_GAPS_NOTE = (
    "Runs flagged gaps lack samples, so their energy is too low and no change is worked out from it. "
    "Compare their mean power, or record again."
)


@dataclass(frozen=True)
class CampaignStatus:
    """`read_outcomes` has one for each planned run. `problem` says why the campaign gave up, if it did."""

    directory: Path
    plan: CampaignPlan
    outcomes: Sequence[PlannedRunOutcome]
    earlier_attempts: Sequence[PlannedRunOutcome] = ()
    problem: str = ""

    @classmethod
    def read(cls, directory: Path) -> Self:
        plan = CampaignPlan.read(directory)
        return cls(directory, plan, plan.read_outcomes(directory), plan.read_earlier_attempts(directory))

    @property
    def finished(self) -> bool:
        return is_finished(list(self.outcomes))

    @property
    def failed(self) -> list[PlannedRunOutcome]:
        return [
            outcome for outcome in self.outcomes if outcome.status == "failed" and not outcome.slot.warm_up
        ]

    @property
    def source(self) -> str | None:
        return combine_sources(
            [
                outcome.details.source
                for outcome in self.outcomes
                if outcome.details and outcome.details.source
            ]
        )

    @property
    def comparable(self) -> bool:
        return len({outcome.slot.variant for outcome in self.outcomes if outcome.is_counted}) > 1

    def paths(self, variant: str | None = None) -> list[Path]:
        """Return the files of the counted runs of `variant`, or of all variants."""
        return [self.directory / outcome.slot.file for outcome in self._list_counted_outcomes(variant)]

    def describe_progress(self) -> str:
        counted_count = len(self._list_counted_outcomes(None))
        planned_count = self.plan.repeat * len(self.plan.variants)
        return f"{counted_count} of {planned_count} runs" + (
            f", {len(self.failed)} failed" if self.failed else ""
        )

    def get_figures(self, variant: str, name: str = "energy_j") -> Floats:
        """Return the attribute `name` of the details of each counted run of `variant`."""
        return np.array(
            [getattr(outcome.details, name) for outcome in self._list_counted_outcomes(variant)], float
        )

    def runs(self) -> Table:
        """Return a row for each planned run and each earlier attempt."""
        rows = [
            self._build_run_row(outcome, "warm-up" if outcome.slot.warm_up else "")
            for outcome in self.outcomes
        ]
        rows += [self._build_run_row(outcome, "repeated") for outcome in self.earlier_attempts]
        return build_table_from_dicts("runs", _RUN_COLUMNS, rows, self.source)

    def variants(self) -> Table:
        """Return a row for each variant, compared with the first."""
        first, *others = self.plan.variants
        comparison_count = max(sum(bool(self._list_counted_outcomes(variant)) for variant in others), 1)
        gapped_variants = {
            outcome.slot.variant
            for outcome in self._list_counted_outcomes(None)
            if outcome.details and outcome.details.gapped
        }
        rows = []
        for variant in self.plan.variants:
            energy_j = self.get_figures(variant)[None]
            count, mean_j, variance = compute_moments(energy_j)
            mean_s = compute_moments(self.get_figures(variant, "duration_s")[None])[1]
            figures = convert_to_cells(
                np.r_[mean_j, compute_interval_half_width(count, variance), np.sqrt(variance), mean_s]
            )
            row: dict[str, Cell] = dict(zip(("energy_j", "ci_j", "sd_j", "duration_s"), figures, strict=True))
            if variant != first and not gapped_variants & {first, variant}:
                (change,) = compute_changes(self.get_figures(first)[None], energy_j, comparison_count)
                row |= build_percent_cells(change)
            failed = sum(outcome.slot.variant == variant for outcome in self.failed)
            rows.append(row | {"variant": variant or None, "runs": energy_j.size, "failed": failed or None})
        notes = []
        if any(outcome.details and outcome.details.clipped for outcome in self._list_counted_outcomes(None)):
            notes.append(
                "A rail clipped, so some energies are wrong. Choose a wider range, and record again."
            )
        if gapped_variants:
            notes.append(_GAPS_NOTE)
        return build_table_from_dicts("variants", _VARIANT_COLUMNS, rows, self.source, notes)

    def _list_counted_outcomes(self, variant: str | None) -> list[PlannedRunOutcome]:
        return [
            outcome
            for outcome in self.outcomes
            if outcome.is_counted and variant in (None, outcome.slot.variant)
        ]

    def _build_run_row(self, outcome: PlannedRunOutcome, qualifier: str) -> dict[str, Cell]:
        slot = outcome.slot
        details = outcome.details
        status = [qualifier] if qualifier and outcome.status == "complete" else [outcome.status, qualifier]
        return {
            "variant": slot.variant or None,
            "repeat": slot.repeat,
            "status": ", ".join(filter(None, status)),
            "energy_j": details.energy_j if details else None,
            "duration_s": details.duration_s if details else None,
            "flags": details.flags if details else None,
            "source": details.source if details else None,
            "file": str(self.directory / slot.file) if details else None,
            "problem": outcome.problem or None,
        }
