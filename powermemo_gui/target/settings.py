"""The `[target]` table of a bench or an experiment."""

import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.files import expand_home
from powermemo_gui.core.settings import Settings
from powermemo_gui.counters.perf_events import PerfEvent, parse_event, parse_events, parse_interval
from powermemo_gui.counters.power_model import PowerModel, load_model

LOCAL = "local"
Recorder = Literal["auto", "module", "perf", "tracefs", "none"]
Link = Literal["auto", "wired", "radio"]
ADDRESS = re.compile(
    r"(?:(?P<user>\w[\w.@$\\-]*)@)?"
    r"(?:(?P<name>\w[\w.-]*)|\[(?P<bracketed>[\w:.%-]+)\]|(?P<ipv6>\w*:\w*:[\w:.%-]*$))"
    r"(?::(?P<port>\d{1,5}))?"
)


class TargetSettings(Settings):
    """See docs/targets.md. None leaves the choice to PowerMemo, or the board's setting unchanged."""

    host: str = ""
    identity: Path | None = None
    host_key: str | None = Field(default=None, pattern=r"^SHA256:[A-Za-z0-9+/]{43}=?$")
    sudo: bool | None = None
    recorder: Recorder = "auto"
    module: Path | None = None
    folder: str | None = Field(default=None, pattern=r"^/[^\n\x00]*$", max_length=200)
    link: Link = "auto"
    wifi: str | None = Field(default=None, pattern=r"^[\w.-]{1,15}$")
    packets: bool = True
    wakeups: bool = True
    stacks_hz: int | None = Field(default=None, ge=1, le=20_000)
    sysroot: Path | None = None
    counters: tuple[str, ...] = ()
    model: Path | None = None
    interval: str = "100 ms"
    count_kernel: bool = True
    interval_gpio: str | None = None
    sync_gpio: str | None = None
    quiet: bool = False
    flush_s: float = Field(default=0.5, ge=0.01, le=3600)
    buffer_kb: int | None = Field(default=None, ge=4, le=65_536)
    log_mb: int = Field(default=256, ge=1, le=1_000_000)
    patience_s: float = Field(default=600, ge=3, le=30 * 86_400)
    governor: str | None = Field(default=None, pattern=r"^[\w-]+$")
    frequency_mhz: float | None = Field(default=None, gt=0)
    _cached_model: PowerModel | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_host_shorthand(cls, fields: Any) -> Any:
        return {"host": fields} if isinstance(fields, str) else fields

    @field_validator("host")
    @classmethod
    def _validate_host(cls, host: str) -> str:
        host = re.sub(r"^ssh(://| +)", "", host.strip())
        match = ADDRESS.fullmatch(host)
        if host and not (match and 0 < int(match["port"] or 22) < 65_536):
            raise ValueError("Write [USER@]HOST[:PORT], an alias from ~/.ssh/config, or local")
        return LOCAL if host.lower() == LOCAL else host

    @field_validator("counters", mode="before")
    @classmethod
    def _normalize_counters(cls, counters: Any) -> Any:
        return (
            tuple(map(str, parse_events(counters))) if isinstance(counters, str | list | tuple) else counters
        )

    @field_validator("interval")
    @classmethod
    def _validate_interval(cls, interval: str) -> str:
        parse_interval(interval)
        return interval

    @field_validator("sync_gpio", "interval_gpio")
    @classmethod
    def _validate_gpio_line(cls, line: str | None) -> str | None:
        if line is not None and not re.fullmatch(r"gpiochip\d{1,3}:\d{1,4}", line):
            raise ValueError("Write the chip and its line, as in gpiochip0:17")
        return line

    @model_validator(mode="after")
    def _validate_distinct_gpios(self) -> Self:
        if self.interval_gpio and self.interval_gpio == self.sync_gpio:
            raise ValueError("The sync pattern and the intervals need a GPIO each. Choose another for one")
        return self

    @property
    def events(self) -> tuple[PerfEvent, ...]:
        """The events to count. Those that the model and the interval need come first, to share a set."""
        configured = {event.name: event for event in parse_events(self.counters)}
        model = self.power_model
        codes = model.codes if model else {}
        required_by = dict.fromkeys(model.counters if model else (), "model")
        if interval_event := parse_interval(self.interval).event:
            required_by[interval_event] = "interval"
        required = {}
        unknown = []
        for name in required_by:
            try:
                required[name] = configured.get(name) or PerfEvent(
                    name, parse_event(codes.get(name, name)).code
                )
            except ValueError:
                unknown.append(name)
        if unknown:
            raise InputError(
                f"The {required_by[unknown[0]]} needs {', '.join(unknown)}, which perf does not know. "
                f"Correct that, or add each to the counters as {unknown[0]}=rNN, with the "
                "processor's code for it."
            )
        return tuple((required | configured).values())

    @property
    def power_model(self) -> PowerModel | None:
        return self._cached_model or (load_model(self.model) if self.model else None)

    def copy_with_loaded_model(self) -> Self:
        """Return a copy that caches the power model, so later changes to its file have no effect."""
        settings = self.model_copy()
        settings._cached_model = self.power_model
        return settings

    def get_explicit_settings(self) -> dict[str, Any]:
        """Return the settings that were set explicitly."""
        return self.model_dump(exclude_unset=True, exclude_none=True)

    def copy_with_changes(self, **changes: Any) -> Self:
        """Return a validated copy with `changes` applied."""
        return self.validate_fields(self.get_explicit_settings() | changes, "The target")

    def resolve_paths(self, directory: Path) -> Self:
        """Return a copy whose relative paths are resolved against `directory`."""
        paths = {key: directory / expand_home(value) for key, value in self if isinstance(value, Path)}
        return self.copy_with_changes(**paths)
