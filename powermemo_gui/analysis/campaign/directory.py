"""A campaign's directory: its plan, and the status of each run. The run files are the only record."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import Field, ValidationError

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.files import save_text
from powermemo_gui.core.settings import MAX_TOML_BYTES, Settings
from powermemo_gui.core.text import read_text
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.index import read_details

logger = logging.getLogger(__name__)

PLAN_FILE = "campaign.json"
EXPERIMENT_FILE = "campaign.toml"
WARM_UP_DIRECTORY = "warm-up"
EXCLUDED_DIRECTORY = "left-out"
MAX_REPEATS = 1000
MAX_WARM_UPS = 100
MAX_VARIANTS = 64


@dataclass(frozen=True)
class PlannedRun:
    """One planned run. `variant` is empty in a campaign that has none, and `file` is a relative path."""

    variant: str
    repeat: int
    warm_up: bool
    file: str

    @property
    def title(self) -> str:
        run = f"{'warm-up' if self.warm_up else 'run'} {self.repeat}"
        return f"{self.variant}, {run}" if self.variant else run


@dataclass(frozen=True)
class PlannedRunOutcome:
    """`status` is a run's own, or `waiting`. A run that failed before it began has no `details`."""

    slot: PlannedRun
    status: str
    problem: str = ""
    details: RunDetails | None = None

    @property
    def is_counted(self) -> bool:
        return self.status == "complete" and not self.slot.warm_up


class CampaignPlan(Settings):
    """`variants` has a fingerprint of all that each one runs, and `problems` why some runs left no file."""

    name: str
    created: str
    repeat: int = Field(ge=1, le=MAX_REPEATS)
    warm_up: int = Field(ge=0, le=MAX_WARM_UPS)
    variants: dict[str, str] = Field(min_length=1, max_length=MAX_VARIANTS)
    problems: dict[str, str] = Field(default={})

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read a campaign's plan. Raises InputError if it is missing or damaged."""
        if not is_campaign(directory):
            raise InputError(f"{directory} holds no campaign. Name the folder that one was recorded into.")
        try:
            return cls.model_validate_json(read_text(directory / PLAN_FILE, 16 * MAX_TOML_BYTES))
        except ValidationError as error:
            logger.warning("%s has %d validation errors", directory / PLAN_FILE, error.error_count())
            raise InputError(
                f"{directory / PLAN_FILE} is damaged. The runs beside it can still be compared, by "
                "their files."
            ) from None

    def write(self, directory: Path) -> None:
        save_text(directory / PLAN_FILE, self.model_dump_json(indent=1) + "\n")

    def list_planned_runs(self) -> list[PlannedRun]:
        """Return the runs in recording order. Variants alternate, so that drift affects all equally."""
        stems = dict(zip(self.variants, self._generate_file_stems(), strict=True))
        return [
            PlannedRun(variant, repeat, bool(prefix), f"{prefix}{stem}-{repeat:03}.h5")
            for prefix, repeat_count in ((f"{WARM_UP_DIRECTORY}/", self.warm_up), ("", self.repeat))
            for repeat in range(1, repeat_count + 1)
            for variant, stem in stems.items()
        ]

    def read_outcome(self, directory: Path, slot: PlannedRun) -> PlannedRunOutcome:
        path = directory / slot.file
        if not path.exists():
            problem = self.problems.get(slot.file, "")
            return PlannedRunOutcome(slot, "failed" if problem else "waiting", problem)
        try:
            details = read_details(path)
        except InputError as error:
            logger.debug("Cannot read %s: %s", path, error)
            return PlannedRunOutcome(slot, "unreadable", str(error))
        return PlannedRunOutcome(slot, details.status, details.message, details)

    def read_outcomes(self, directory: Path) -> list[PlannedRunOutcome]:
        return [self.read_outcome(directory, slot) for slot in self.list_planned_runs()]

    def read_earlier_attempts(self, directory: Path) -> list[PlannedRunOutcome]:
        """Return the outcomes of runs that did not complete and were recorded again."""
        slot_of_file = {slot.file: slot for slot in self.list_planned_runs()}
        outcomes = []
        for path in sorted((directory / EXCLUDED_DIRECTORY).glob("*.h5")):
            slot = slot_of_file.get(f"{path.name.partition('.')[0]}.h5")
            if slot:
                moved = PlannedRun(slot.variant, slot.repeat, False, f"{EXCLUDED_DIRECTORY}/{path.name}")
                outcomes.append(self.read_outcome(directory, moved))
        return outcomes

    def _generate_file_stems(self) -> Iterator[str]:
        used_stems: set[str] = set()
        for variant in self.variants:
            stem = "-".join(re.findall(r"[^\W_]+", variant.casefold()[:40])) or "run"
            while stem in used_stems:
                stem += "_"
            used_stems.add(stem)
            yield stem


def is_campaign(path: Path) -> bool:
    return (path / PLAN_FILE).is_file()


def is_finished(outcomes: list[PlannedRunOutcome]) -> bool:
    """Return whether every run but the warm-ups has completed or failed."""
    return all(outcome.status in ("complete", "failed") for outcome in outcomes if not outcome.slot.warm_up)
