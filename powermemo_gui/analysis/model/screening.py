"""Which counters are worth fitting: their ranking, their categories and their redundancy."""

import re
from dataclasses import dataclass

import numpy as np

from powermemo_gui.analysis.model.regression import select_columns_greedily
from powermemo_gui.analysis.model.training import TrainingSet
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.errors import InputError
from powermemo_gui.counters.power_model import ModelInputs

# The first that matches a name is its category.
_CATEGORY_PATTERNS = {
    "stalls": r"stall",
    "cycles": r"^(?!.*(bus|ref|idle)).*(cycle|clk_unhalted|\bccnt)",
    "floating point": r"(?<![a-z])(v?fp|sse|avx|ase|sve)(?![a-z])|flop|float|neon|simd|x87",
    "branches": r"branch|(?<![a-z])br_|baclear",
    "memory": r"cache|mem|tlb|load|store|llc|bus|dram|(?<![a-z])(l[123][di]?|ld|st)(?![a-z0-9])",
    "instructions": r"inst|uops",
}
_PAPER_CATEGORIES = ("instructions", "memory", "floating point", "stalls")
_DUPLICATE_CORRELATION = 0.99999
_REDUNDANT_CORRELATION = 0.99
_SIMILAR_CORRELATION = 0.9


@dataclass(frozen=True, eq=False)
class Screening:
    """`ranked` are the counters that vary, by the size of their Spearman correlation `rho` with power.

    `matrix` holds theirs with each other, per cycle where cycles are counted. `dropped` gives reasons.
    `picked` is the paper's choice, `kept` a wider one, and `full` is `kept` plus the `redundant` counters,
    which closely follow another. All three begin with the cycles.
    """

    ranked: list[str]
    rho: dict[str, float]
    matrix: Floats
    dropped: dict[str, str]
    cycles: str | None
    picked: list[str]
    kept: list[str]
    full: list[str]
    redundant: dict[str, str]


def classify_counter(counter: str) -> str:
    return next(
        (name for name, pattern in _CATEGORY_PATTERNS.items() if re.search(pattern, counter.lower())), "other"
    )


def has_variation(values: Floats, min_relative_range: float = 1e-9) -> bool:
    """Return whether the range of `values` exceeds `min_relative_range` times their largest magnitude."""
    return bool(np.ptp(values) > min_relative_range * np.abs(values).max())


def screen_counters(data: TrainingSet, cycles: str | None, max_counters: int) -> Screening:
    """Rank the counters and keep at most `max_counters`. Raises InputError if none varies.

    The cycle counter is found by its name unless `cycles` gives it.
    """
    constant = [name for name, values in data.rates.items() if not has_variation(values)]
    varying = [name for name in data.rates if name not in constant]
    if not varying:
        raise InputError(f"{data.name} has no counter that varies. Name others, or add different workloads.")
    rates = np.array([data.rates[name] for name in varying])
    spearman_with_power = _compute_spearman_matrix(np.vstack([data.power_w, rates]))[0, 1:]
    rho = dict(zip(varying, spearman_with_power.tolist(), strict=True))
    ranked = sorted(varying, key=lambda name: -abs(rho[name]))
    pearson = _Correlations(varying, _compute_pearson_matrix(rates))
    dropped = dict.fromkeys(constant, "it is constant") | _find_duplicates(varying, pearson, cycles)
    # Where every core is always busy at one frequency, the cycles are constant but still divide the rest.
    cycles = cycles or _find_cycle_counter(data, [name for name in ranked if name not in dropped] + constant)
    dropped.pop(cycles or "", None)

    # Per cycle, since otherwise all counters rise together with the clock and the number of busy cores.
    inputs = ModelInputs(data.rates, {}, cycles, None)
    compared = [
        inputs.compute_per_cycle(name) if cycles and name != cycles else data.rates[name] for name in ranked
    ]
    matrix = _compute_spearman_matrix(np.array(compared))
    spearman = _Correlations(ranked, matrix)

    cycle_counters = [cycles] if cycles else []
    events = [name for name in ranked if name not in dropped and name != cycles]
    full = cycle_counters + events
    if len(full) > max_counters:
        full = _select_most_predictive(data, cycle_counters, events, max_counters)
    redundant = _find_redundant([name for name in events if name in full], spearman, pearson)
    kept = [name for name in full if name not in redundant]
    redundant_events = _find_redundant(events, spearman, pearson)
    dropped |= {name: reason for name, reason in redundant_events.items() if name not in full}
    independent = [name for name in events if name not in redundant_events and name not in redundant]
    picked = (cycle_counters + _pick_by_category(independent, spearman))[:max_counters]
    return Screening(ranked, rho, matrix, dropped, cycles, picked, kept, full, redundant)


class _Correlations:
    """The magnitudes of a correlation matrix, by the names of its counters."""

    def __init__(self, names: list[str], matrix: Floats) -> None:
        self._index_of = {name: index for index, name in enumerate(names)}
        self._magnitudes = np.abs(matrix)

    def get_magnitude(self, name: str, other: str) -> float:
        return float(self._magnitudes[self._index_of[name], self._index_of[other]])

    def find_strongest(self, name: str, others: list[str]) -> tuple[float, str]:
        """Return the largest magnitude between `name` and one of `others`, and that one."""
        return max(((self.get_magnitude(name, other), other) for other in others), default=(0.0, ""))


def _find_duplicates(names: list[str], pearson: _Correlations, cycles: str | None) -> dict[str, str]:
    """Return the reason to drop each counter, except `cycles`, that is linear in an earlier one."""
    reasons: dict[str, str] = {}
    for index, name in enumerate(names):
        if name == cycles:
            continue
        for earlier in names[:index]:
            if earlier not in reasons and pearson.get_magnitude(name, earlier) > _DUPLICATE_CORRELATION:
                reasons[name] = f"it duplicates '{earlier}'"
                break
    return reasons


def _find_cycle_counter(data: TrainingSet, names: list[str]) -> str | None:
    for name in names:
        if classify_counter(name) == "cycles" and data.rates[name].any():
            return name
    return None


def _find_redundant(names: list[str], spearman: _Correlations, pearson: _Correlations) -> dict[str, str]:
    """Return the reason for each counter that closely follows an earlier, independent one."""
    independent: list[str] = []
    reasons = {}
    for name in names:
        correlation, other = spearman.find_strongest(name, independent)
        # Two events that grow together in rank, but not in proportion, each carry information.
        if (
            correlation > _REDUNDANT_CORRELATION
            and pearson.get_magnitude(name, other) > _REDUNDANT_CORRELATION
        ):
            reasons[name] = f"it is redundant beside '{other}' (correlation {correlation:.3f})"
        else:
            independent.append(name)
    return reasons


def _pick_by_category(names: list[str], spearman: _Correlations) -> list[str]:
    """Return the first counter of each of the paper's categories, filled up from any, and no two similar."""
    picked: list[str] = []
    for category in (*_PAPER_CATEGORIES, *[None] * len(_PAPER_CATEGORIES)):
        if len(picked) == len(_PAPER_CATEGORIES):
            break
        for name in names:
            is_eligible = name not in picked and category in (None, classify_counter(name))
            if is_eligible and spearman.find_strongest(name, picked)[0] < _SIMILAR_CORRELATION:
                picked.append(name)
                break
    return picked


def _select_most_predictive(
    data: TrainingSet, cycle_counters: list[str], others: list[str], max_counters: int
) -> list[str]:
    voltage_squared = data.conditions.get("voltage_v", np.ones(len(data))) ** 2
    clock = voltage_squared * data.conditions.get("frequency_hz", 1.0)
    leakage = np.sqrt(voltage_squared) * data.conditions.get("temperature_c", 1.0)
    shared = [np.ones(len(data)), voltage_squared, clock, leakage]
    fixed = np.column_stack([*shared, *(data.rates[name] * voltage_squared for name in cycle_counters)])
    candidates = np.column_stack([data.rates[name] * voltage_squared for name in others])
    order = select_columns_greedily(
        fixed / data.power_w[:, None], candidates / data.power_w[:, None], max_counters - len(cycle_counters)
    )
    return cycle_counters + [others[index] for index in order]


def _compute_spearman_matrix(rows: Floats) -> Floats:
    ranks = np.empty(rows.shape)
    for rank, row in zip(ranks, rows, strict=True):
        _, inverse, counts = np.unique(row.astype(np.float32), return_inverse=True, return_counts=True)
        rank[:] = (np.cumsum(counts) - counts / 2)[inverse]
    return _compute_pearson_matrix(ranks)


def _compute_pearson_matrix(rows: Floats) -> Floats:
    """Return the correlation of each row with each, and zero for a constant row."""
    centred = rows - rows.mean(1, keepdims=True)
    norms = np.linalg.norm(centred, axis=1, keepdims=True)
    normalized = centred / np.where(norms > 0, norms, np.inf)
    return np.clip(normalized @ normalized.T, -1, 1)
