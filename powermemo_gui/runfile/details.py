"""A run's metadata and outcome."""

from __future__ import annotations

import uuid
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from powermemo_gui.core import VERSION
from powermemo_gui.core.streams import Source

Status = Literal["recording", "complete", "stopped", "failed", "interrupted", "imported"]


@dataclass(frozen=True)
class RunDetails:
    """`span_s` is the run time that tables cover by default; None stands for the whole recording.

    Each of the `phases` is a name, a clock and its start on that clock, and lasts until the next.
    `clipped` and `gapped` name rails. `notes` are warnings that belong with every table. `facts` holds
    whatever else the run's maker knew: the target's kernel, seeds, the files of an import. A run
    `after_pattern` begins with its first phase, and not with its first sample.
    """

    name: str
    status: Status = "recording"
    message: str = ""
    source: Source | None = None
    span_s: tuple[float, float] | None = None
    duration_s: float | None = None
    energy_j: float | None = None
    phases: tuple[tuple[str, str, int], ...] = ()
    clipped: tuple[str, ...] = ()
    gapped: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    facts: dict[str, Any] = field(default_factory=dict)
    after_pattern: bool = False
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    created: str = field(default_factory=lambda: datetime.now().astimezone().isoformat(timespec="seconds"))
    product_version: str = VERSION

    @property
    def flags(self) -> str | None:
        rails_by_flag = {"clipped": self.clipped, "gaps": self.gapped}
        return " ".join(flag for flag, rails in rails_by_flag.items() if rails) or None

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> RunDetails:
        span_s = fields["span_s"] and tuple(fields["span_s"])
        lists: dict[str, Any] = {key: tuple(fields.get(key, ())) for key in ("clipped", "gapped", "notes")}
        lists |= {"span_s": span_s, "phases": tuple(map(tuple, fields["phases"]))}
        return cls(**fields | lists)
