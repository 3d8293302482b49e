"""The settings that a job may request. None names a host, a hook or a path."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.settings import Settings
from powermemo_gui.core.text import normalize_newlines, strip_control_characters
from powermemo_gui.counters.perf_events import parse_events
from powermemo_gui.target.settings import TargetSettings

MAX_REPEATS = 50
TARGET_FIELDS = ("frequency_mhz", "governor", "counters", "interval", "count_kernel")
EXPERIMENT_FIELDS = {
    *("name", "duration_s", "pre_roll_s", "post_roll_s", "sync", "power_cycle", "scenario"),
    *("warm_up", "cool_down_s"),
}
_POWER_CYCLE_BY_BOOLEAN = dict.fromkeys(("true", "yes", "on", "1"), "before") | dict.fromkeys(
    ("false", "off", "0"), "no"
)
ShortText = Annotated[str, Field(max_length=200)]


class JobSpec(Settings):
    """`time_limit_s` is for each repeat's script. None leaves a setting as the bench has it."""

    bench: ShortText = ""
    name: ShortText = ""
    repeats: int = Field(default=1, ge=1, le=MAX_REPEATS)
    warm_up: int = Field(default=0, ge=0, le=5)
    cool_down_s: float = Field(default=0, ge=0)
    time_limit_s: float | None = Field(default=None, gt=0)
    duration_s: float | None = Field(default=None, gt=0)
    pre_roll_s: float = Field(default=0, ge=0)
    post_roll_s: float = Field(default=0, ge=0)
    sync: bool = True
    power_cycle: Literal["no", "before", "during"] = "no"
    scenario: str = Field(default="", max_length=1 << 20)
    frequency_mhz: float | None = None
    governor: ShortText | None = None
    counters: tuple[ShortText, ...] | None = Field(default=None, max_length=64)
    interval: str | None = Field(default=None, max_length=10_000)
    count_kernel: bool | None = None

    @field_validator("name")
    @classmethod
    def _normalize_name(cls, name: str) -> str:
        return " ".join(strip_control_characters(name).split())

    @field_validator("scenario")
    @classmethod
    def _normalize_scenario(cls, scenario: str) -> str:
        return normalize_newlines(scenario) if scenario.strip() else ""

    @field_validator("power_cycle", mode="before")
    @classmethod
    def _parse_power_cycle(cls, cycle: Any) -> Any:
        return _POWER_CYCLE_BY_BOOLEAN.get(str(cycle).lower(), cycle)

    @field_validator("counters", mode="before")
    @classmethod
    def _parse_counters(cls, counters: Any) -> Any:
        return tuple(map(str, parse_events(counters))) if isinstance(counters, str) else counters

    @model_validator(mode="after")
    def _validate_target_fields(self) -> Self:
        TargetSettings.model_validate(self._get_target_fields())
        return self

    @property
    def target(self) -> TargetSettings:
        """The overrides for the bench's target settings."""
        return TargetSettings(**self._get_target_fields())

    def check_duration(self, planned_s: float | None) -> None:
        """Raise InputError if `planned_s`, the job's or its scenario's duration, exceeds the limit."""
        if planned_s and self.time_limit_s and planned_s > self.time_limit_s:
            raise InputError(
                f"The {'duration' if self.duration_s else 'scenario'} takes {planned_s:g} s, and the time "
                f"limit is {self.time_limit_s:g} s. Raise the limit, or shorten the run."
            )

    def _get_target_fields(self) -> dict[str, Any]:
        return self.model_dump(include=set(TARGET_FIELDS), exclude_none=True)
