"""What a trace that PowerMemo exported adds to Perfetto's conventions, so that it can be imported again."""

import numpy as np
from pydantic import BaseModel, Field

from powermemo_gui.core.arrays import Array
from powermemo_gui.core.records import EVERY_CPU, MAX_CPUS, SpanKind
from powermemo_gui.core.streams import Role, Source
from powermemo_gui.importers.ftrace.losses import Span
from powermemo_gui.importers.perfetto.events import Switches

# Plus the CPU number. These are above any real thread id: unknown or suspended time must not look idle.
UNKNOWN_TID = 5_000_000
SUSPENDED_TID = 5_100_000
DESCRIPTION_PREFIX = "PowerMemo "
POWER = "power"
TOTAL_POWER = "total power"
MEASURED = "measured"
NOT_MEASURED = "not measured"
CLIPPED = "clipped"


class TrackDescription(BaseModel):
    """Stored as JSON in a track's description. `content` is a power, in W, or its slices' name."""

    content: str
    rail: str = Field(min_length=1)
    role: Role
    source: Source
    parent: str | None = None
    cpus: tuple[int, ...] | None = Field(default=None, max_length=MAX_CPUS)

    def format_description(self) -> str:
        return DESCRIPTION_PREFIX + self.model_dump_json(exclude_none=True)


class PseudoThreads:
    """Turns the slices of the pseudo threads back into spans."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self._start_ns: dict[int, int] = {}

    def extract_spans(self, switches: Switches) -> None:
        """Record the pseudo threads' slices in `switches`, and replace those threads with idle."""
        highest_tid: Array = np.maximum(switches.prev_tid, switches.next_tid)
        for index in np.flatnonzero(highest_tid >= UNKNOWN_TID).tolist():
            cpu = int(switches.cpu[index])
            time_ns = int(switches.time_ns[index])
            start_ns = self._start_ns.get(cpu, time_ns)
            if switches.prev_tid[index] == UNKNOWN_TID + cpu:
                self.spans.append((start_ns, time_ns, SpanKind.LOST, cpu))
            elif switches.prev_tid[index] == SUSPENDED_TID:
                self.spans.append((start_ns, time_ns, SpanKind.SUSPENDED, EVERY_CPU))
            self._start_ns[cpu] = time_ns
            for tid in (switches.prev_tid, switches.next_tid):
                if tid[index] >= UNKNOWN_TID:
                    tid[index] = 0
