"""The energy of single slices, and of groups of threads over time."""

from collections.abc import Iterator, Sequence

import numpy as np

from powermemo_gui.analysis.activity.schedule import FIRST_TASK
from powermemo_gui.analysis.attribution.accounts import Account
from powermemo_gui.analysis.attribution.board_model import BUSY
from powermemo_gui.analysis.attribution.checkpoints import Chunks
from powermemo_gui.analysis.attribution.events import EventWindow
from powermemo_gui.analysis.attribution.shares import ENERGY, FIELD_COUNT, MEASURED, TIME, add_shares
from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.jit import LazyJitFunction
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.time_range import TimeRange

# `owner` is counted from the first task. The energy is that of its measured part, and NaN if there is none.
SLICE = np.dtype(
    [
        ("start_s", "<f8"),
        ("end_s", "<f8"),
        ("cpu", "<i4"),
        ("owner", "<i8"),
        ("energy_j", "<f8"),
        ("measured_s", "<f8"),
    ]
)


def iterate_slices(
    chunks: Chunks, accounts: Sequence[Account], span: TimeRange, is_selected: Array, progress: Progress
) -> Iterator[tuple[Array, float]]:
    """Yield the slices in `span` of the owners marked in `is_selected`, a chunk at a time with its end.

    A slice has all the energy that it caused, also what the meter showed outside `span`.
    """
    is_selected = np.r_[np.zeros(FIRST_TASK, bool), is_selected]
    cpus = np.arange(chunks.events.schedule.cpu_count)
    for _, part in chunks.find_overlaps(span):
        progress("Finding slices", (part.start_s - span.start_s) / span.length_s)
        ranges = [part, *(account.get_meter_range(part) for account in accounts)]
        metered = TimeRange(min(reach.start_s for reach in ranges), max(reach.end_s for reach in ranges))
        window = chunks.get_window(metered)
        if not is_selected[window.owner].any():
            continue
        window = window.split_at(np.repeat(part.cuts_s, len(cpus)), np.tile(cpus, 2))
        start_s = window.cuts_s[:-1]
        end_s = window.cuts_s[window.next_event]
        kept = (
            is_selected[window.owner] & (start_s >= part.start_s) & (end_s <= part.end_s) & (end_s > start_s)
        )
        if not kept.any():
            continue
        totals = compute_event_totals(accounts, window, metered, metered)[kept]
        coverage = np.divide(
            totals[:, MEASURED], totals[:, TIME], np.zeros(len(totals)), where=totals[:, TIME] > 0
        )
        slices = np.empty(len(totals), SLICE)
        slices["start_s"] = start_s[kept]
        slices["end_s"] = end_s[kept]
        slices["cpu"] = window.cpu[kept]
        slices["owner"] = window.owner[kept] - FIRST_TASK
        slices["energy_j"] = np.where(coverage > 1e-6, totals[:, ENERGY], np.nan)
        slices["measured_s"] = (end_s - start_s)[kept] * coverage
        yield slices, part.end_s


def compute_event_totals(
    accounts: Sequence[Account], window: EventWindow, chunk: TimeRange, span: TimeRange
) -> Floats:
    """Return the totals in `span` of the slice that each event starts, summed over `accounts`.

    They are indexed [event, field], and 0 for an event that starts no thread.
    """
    own_row = FIRST_TASK + np.arange(len(window.owner), dtype=np.int32)
    row = np.where(window.owner >= FIRST_TASK, own_row, window.owner)
    totals = np.zeros((FIRST_TASK + len(row), FIELD_COUNT))
    for account in accounts:
        power = account.compute_power(window)
        add_shares(window, row, power, account.assign_energy(window, power, chunk, span), totals)
    return totals[FIRST_TASK:]


def compute_group_energy(
    chunks: Chunks, accounts: Sequence[Account], group_of_owner: Ints, edges_s: Floats, progress: Progress
) -> Floats:
    """Return each group's part of the energy measured between `edges_s`, indexed [bin, group].

    `group_of_owner` is indexed from the first task.
    """
    group_count = int(group_of_owner.max(initial=0)) + 1
    group_of_owner = np.r_[np.full(FIRST_TASK, group_count), group_of_owner]
    span = TimeRange(edges_s[0], edges_s[-1])
    energy_j = np.zeros((len(edges_s) - 1, group_count))
    for index, part in chunks.find_overlaps(span):
        progress("Finding slices", (part.start_s - span.start_s) / span.length_s)
        chunk = chunks.get_range(index)
        window = chunks.get_window(chunk)
        first = int(edges_s.searchsorted(part.start_s, "right")) - 1
        last = int(edges_s.searchsorted(part.end_s))
        part_edges_s = edges_s[first : last + 1].clip(part.start_s, part.end_s)
        for account in accounts:
            power = account.compute_power(window)
            group = np.where(power.is_fed[window.cpu], group_of_owner[window.owner], group_count)
            group_w = np.empty((len(group), group_count))
            loop = _sum_group_power.select_implementation(group_w.size)
            loop(window.cpu, group, power.cluster_of_cpu, power.state, power.own_w, power.shared_w, group_w)
            energy_j[first:last] += account.split_by_group(
                window, group_w, power.total_w, chunk, part_edges_s
            )
    return energy_j


@LazyJitFunction
def _sum_group_power(
    event_cpu: Ints,
    event_group: Ints,
    cluster_of_cpu: Ints,
    state: Ints,
    own_w: Floats,
    shared_w: Floats,
    group_w: Floats,
) -> None:
    """Fill `group_w[piece, group]`. An event that starts no thread has the group after the last."""
    group_count = group_w.shape[1]
    cpu_group = np.full(len(cluster_of_cpu), group_count, np.int64)
    cpu_own_w = np.zeros(len(cluster_of_cpu))
    own_sum_w = np.zeros(group_count + 1)
    thread_count = np.zeros((group_count + 1, shared_w.shape[1]))
    for event in range(len(event_cpu)):
        cpu = event_cpu[event]
        own_sum_w[cpu_group[cpu]] -= cpu_own_w[cpu]
        thread_count[cpu_group[cpu], cluster_of_cpu[cpu]] -= 1
        cpu_group[cpu] = event_group[event]
        cpu_own_w[cpu] = own_w[event]
        own_sum_w[cpu_group[cpu]] += cpu_own_w[cpu]
        thread_count[cpu_group[cpu], cluster_of_cpu[cpu]] += 1
        for group in range(group_count):
            power_w = own_sum_w[group]
            running_count = 0.0
            for cluster in range(shared_w.shape[1]):
                power_w += thread_count[group, cluster] * shared_w[event, cluster]
                running_count += thread_count[group, cluster]
            group_w[event, group] = power_w * ((state[event] == BUSY) & (running_count > 0))
