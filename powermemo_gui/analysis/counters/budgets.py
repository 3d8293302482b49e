"""Budgets: the memory bandwidth that a process may use in an interval."""

import re
from collections.abc import Sequence

import numpy as np

from powermemo_gui.analysis.activity.log import ActivityLog
from powermemo_gui.analysis.activity.task_filter import TaskFilter
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.units import parse_number

MAX_BUDGETS = 100
_RATE = re.compile(r"([\d.,]{1,30}(?:e\d\d?)?) *([kKmMgG]i?)?(B|b)(?:/s|ps)?")


def parse_budget(text: str) -> tuple[int | str | None, float]:
    """Parse `[PROCESS=]RATE` into a PID, a name or None for every process, and bytes per second.

    Raises InputError if the rate is malformed, zero or in bits.
    """
    process, _, rate = (part.strip() for part in text.rpartition("="))
    match = _RATE.fullmatch(rate)
    number = parse_number(match[1], "The budget") if match else None
    if not (match and number):
        raise InputError(f"The budget '{text[:60]}' is not understood. Write it like encoder=200 MB/s.")
    if match[3] == "b":
        raise InputError(f"The budget '{text[:60]}' could be bits or bytes. Write bytes, as in 200 MB/s.")
    prefix = match[2] or ""
    base = 1024 if prefix.endswith("i") else 1000
    bytes_per_s = number * base ** " kmg".index(prefix[:1].lower())
    if process.isdecimal() and len(process) < 10:
        return int(process), bytes_per_s
    return process or None, bytes_per_s


def resolve_budgets(log: ActivityLog, texts: Sequence[str]) -> Floats:
    """Return each task's budget, or NaN. A PID's overrides a name's, which overrides the general one.

    Raises InputError for too many budgets, a malformed one, or an unknown process.
    """
    if len(texts) > MAX_BUDGETS:
        raise InputError(f"That is {len(texts)} budgets, and the limit is {MAX_BUDGETS}. Leave some out.")
    task_budgets = np.full(len(log.tid), np.nan)
    budgets = sorted(
        map(parse_budget, texts), key=lambda budget: (budget[0] is not None, isinstance(budget[0], int))
    )
    for process, bytes_per_s in budgets:
        task_budgets[TaskFilter(process).select_tasks(log)] = bytes_per_s
    return task_budgets
