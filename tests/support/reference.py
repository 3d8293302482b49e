"""A reference implementation of the accounting rules, which evaluates one tick at a time.

It shares no code with the product. Every time in a `Case` is an integer tick.
"""

from collections import defaultdict
from dataclasses import dataclass

TICK_S = 0.125
IDLE = -1


@dataclass
class RailCase:
    name: str
    role: str
    parent: str | None
    cpus: tuple | None
    ticks_per_sample: int
    watts: list  # None is a gap
    stamped: bool

    def get_power_w(self, tick):
        sample = tick // self.ticks_per_sample
        return self.watts[sample] if sample < len(self.watts) else None


@dataclass
class Case:
    cpus: int
    process_of: list
    logged: tuple
    switches: list  # tick, cpu, outgoing, incoming
    losses: list  # start, end, cpu
    sleeps: list  # start, end
    markers: list  # tick, task, name or None
    rails: list

    @property
    def ticks(self):
        ends = [(n + 1) * rail.ticks_per_sample for rail in self.rails for n in range(len(rail.watts))]
        return max(ends)


def get_cpu_owner(case, cpu, tick):
    """Return the task that runs on `cpu` at `tick`, or IDLE, "unknown" or "asleep"."""
    if not case.logged[0] <= tick < case.logged[1]:
        return "unknown"
    if any(start <= tick < end for start, end in case.sleeps):
        return "asleep"
    losses = [(start, end) for start, end, loss_cpu in case.losses if loss_cpu == cpu]
    if any(start <= tick < end for start, end in losses):
        return "unknown"
    switches = [switch for switch in case.switches if switch[1] == cpu]
    previous_loss_end = max((end for _, end in losses if end <= tick), default=-1e9)
    next_loss_start = min((start for start, _ in losses if start > tick), default=1e9)
    if losses and not any(previous_loss_end <= switch[0] <= next_loss_start for switch in switches):
        return "unknown"
    before = [incoming for switch_tick, _, _, incoming in switches if switch_tick <= tick][-1:]
    after = [outgoing for switch_tick, _, outgoing, _ in switches if switch_tick > tick][:1]
    candidates = set(before + after) or {IDLE}
    return candidates.pop() if len(candidates) == 1 else "unknown"


def insert_lost_end_markers(case):
    """Return the markers plus the END markers that losses are assumed to have dropped.

    In a thread with an unterminated call, a call whose block begins again after a loss ends with that loss.
    """
    lost = {tick for start, end, _ in case.losses for tick in range(start, end)}
    markers = [marker for marker in case.markers if marker[0] <= case.logged[1]]
    ends = []
    for task in range(len(case.process_of)):
        stack = []
        repeats = {}  # by outer call: the tick at which its block begins again, and the calls open within it
        for index, (marker_tick, marker_task, name) in enumerate(markers):
            if marker_task == task:
                depths = [depth for depth, call in enumerate(stack) if markers[call][2] == name]
                if depths:
                    repeats.setdefault(stack[depths[-1]], (marker_tick, stack[depths[-1] :]))
                stack = [*stack, index] if name else stack[:-1]
        end_ticks = {}
        for index, (repeat_tick, open_calls) in repeats.items() if stack else ():
            if lost_in_call := sorted(lost & set(range(markers[index][0], repeat_tick))):
                end_tick = min({*range(lost_in_call[0], repeat_tick)} - lost | {repeat_tick})
                for call in open_calls:
                    if markers[call][0] < end_tick:
                        end_ticks[call] = min(end_ticks.get(call, end_tick), end_tick)
        ends += [(end_tick, task, None) for end_tick in end_ticks.values()]
    return sorted(ends + markers, key=lambda marker: marker[0])


def get_open_blocks(markers, task, tick):
    stack = []
    for marker_tick, marker_task, name in markers:
        if marker_task == task and marker_tick <= tick:
            stack = [*stack, name] if name else stack[:-1]
    return stack


def get_counted_power_w(case, rail, tick):
    """Return the rail's power, or None while it or any ancestor rail has a gap."""
    parent = next((other for other in case.rails if other.name == rail.parent), None)
    return None if parent and get_counted_power_w(case, parent, tick) is None else rail.get_power_w(tick)


def compute_reference_accounts(case, first_tick, last_tick):
    """Return energy by task or state, CPU time by task, and inclusive and self energy by (process, block)."""
    energy, cpu_time, inclusive, self_energy = (defaultdict(float) for _ in range(4))
    markers = insert_lost_end_markers(case)
    for tick in range(first_tick, last_tick):
        owners = [get_cpu_owner(case, cpu, tick) for cpu in range(case.cpus)]
        for cpu_owner in owners:
            cpu_time[cpu_owner] += TICK_S
        for rail in case.rails:
            watts = get_counted_power_w(case, rail, tick)
            if watts is None:
                continue
            children_w = [
                get_counted_power_w(case, child, tick) or 0
                for child in case.rails
                if child.parent == rail.name
            ]
            joules = (watts - sum(children_w)) * TICK_S
            rail_owners = [owners[cpu] for cpu in rail.cpus or range(case.cpus)]
            running = [task for task in rail_owners if task != IDLE]
            if rail.role in ("wifi", "other") or "unknown" in rail_owners:
                energy["[unattributed]"] += joules
            elif "asleep" in rail_owners:
                energy["[suspended]"] += joules
            elif not running:
                energy["[idle]"] += joules
            else:
                for task in running:
                    energy[task] += joules / len(running)
                    stack = get_open_blocks(markers, task, tick)
                    for name in set(stack):
                        inclusive[case.process_of[task], name] += joules / len(running)
                    if stack:
                        self_energy[case.process_of[task], stack[-1]] += joules / len(running)
    return energy, cpu_time, inclusive, self_energy
