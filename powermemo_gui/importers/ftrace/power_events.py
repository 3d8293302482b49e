"""A kernel trace's idle states, frequencies, interrupts, timers and wake-up sources."""

import re

import numpy as np

from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.records import AWAKE, LABEL, MAX_CPUS, POWER, PowerKind, StringTable
from powermemo_gui.importers.ftrace.lines import TraceColumns

_STATE = re.compile(r"cpu_(idle|frequency): +state=(-?\d{1,10}) cpu_id=(\d{1,4})")
_CAUSES = {
    PowerKind.INTERRUPT: re.compile(r"irq_handler_entry: +irq=\d+ name=(.+)"),
    PowerKind.FINE_TIMER: re.compile(r"hrtimer_expire_entry: .*function=([\w.]+)"),
    PowerKind.TIMER: re.compile(r"timer_expire_entry: .*function=([\w.]+)"),
    PowerKind.SOURCE: re.compile(r"wakeup_source_activate: +(?:name=)?(.+?) state="),
}
_NONE = -1


def build_power_records(lines: TraceColumns, cpu: Ints, names: StringTable) -> dict[str, Array]:
    """Return the `power` and `labels` arrays of an `Activity`. `cpu` is each event's CPU."""
    parsed = np.array([_parse_power_event(text or "", names) for text in lines.first_half.distinct])
    events = np.flatnonzero(parsed[:, 0][lines.first_half.codes] != _NONE)
    kind, subject_cpu, value = parsed[lines.first_half.codes[events]].T
    columns = [lines.time_ns[events], np.where(subject_cpu == _NONE, cpu[events], subject_cpu), kind, value]
    power = np.asarray(np.rec.fromarrays(columns, dtype=POWER))
    power["value"] = normalize_values(kind, value)
    return {"power": power, "labels": build_labels(parsed[:, 0], parsed[:, 2])}


def normalize_values(kind: Ints, value: Ints) -> Ints:
    """Return the values of power events as records store them: an exit from idle is `AWAKE`."""
    is_idle_exit = (kind == PowerKind.IDLE) & ((value < 0) | (value > 255))
    return np.where(is_idle_exit, AWAKE, np.minimum(value, 2**31 - 1))


def build_labels(kind: Ints, value: Ints) -> Array:
    """Return a label for each distinct wake-up cause among power events. Its value is its name's index."""
    is_cause = kind > PowerKind.FREQUENCY
    keys = np.unique(kind[is_cause].astype(np.int64) << 32 | value[is_cause])
    name = keys & 0xFFFFFFFF
    return np.asarray(np.rec.fromarrays([keys >> 32, name, name], dtype=LABEL))


def _parse_power_event(text: str, names: StringTable) -> tuple[int, int, int]:
    """Return (kind, CPU if the event names one, value). A wake-up cause's value is its name's index."""
    state = _STATE.match(text)
    if state and int(state[3]) < MAX_CPUS:
        return PowerKind[state[1].upper()], int(state[3]), int(state[2])
    for kind, pattern in _CAUSES.items():
        if match := pattern.match(text):
            return kind, _NONE, names.intern(match[1].strip())
    return _NONE, _NONE, 0
