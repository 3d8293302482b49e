"""The CPU clusters of a trace's machine, from the trace's own data."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from powermemo_gui.core.arrays import Ints
from powermemo_gui.core.records import MAX_CPUS


@dataclass(frozen=True)
class Clusters:
    """`cpus` of each cluster, from the least to the most powerful. `evidence` names the data used."""

    cpus: list[tuple[int, ...]]
    evidence: str


class FrequencySignatures:
    """A checksum of each CPU's frequency changes. The CPUs of a cluster change together."""

    def __init__(self) -> None:
        self._sums = np.zeros((3, MAX_CPUS), np.int64)

    def add_frequencies(self, cpu: Ints, frequency_khz: Ints) -> None:
        for power, sums in enumerate(self._sums):
            np.add.at(sums, cpu, frequency_khz.astype(np.int64) ** power)

    def get_signatures(self, cpu_count: int) -> list[tuple[int, ...] | None]:
        """Return each CPU's checksum, or None if it has no frequency event."""
        return [tuple(sums) if sums[0] else None for sums in self._sums.T[:cpu_count].tolist()]


def find_clusters(
    cluster_count: int,
    cpu_types: Sequence[tuple[int, tuple[int, ...]]],
    frequency_signatures: Sequence[Hashable | None],
) -> Clusters | None:
    """Return the clusters if the data gives exactly `cluster_count` of them, else None.

    `cpu_types` has each CPU's capacity and ascending frequencies. Without them, clusters are in the order
    of their CPU numbers, as Arm systems list them.
    """
    if len(cpu_types) == len(frequency_signatures):
        groups = _group_cpus(cpu_types)
        if len(groups) == cluster_count:
            groups.sort(key=lambda cpus: (cpu_types[cpus[0]][0], cpu_types[cpus[0]][1][-1:]))
            return Clusters(groups, "the frequency tables and capacities in cpu_info")
    groups = _group_cpus(frequency_signatures)
    if None not in frequency_signatures and len(groups) == cluster_count:
        return Clusters(groups, "identical frequency changes, in the order of the CPU numbers")
    return None


def _group_cpus(keys: Sequence[Hashable]) -> list[tuple[int, ...]]:
    groups = defaultdict(list)
    for cpu, key in enumerate(keys):
        groups[key].append(cpu)
    return [tuple(cpus) for cpus in groups.values()]
