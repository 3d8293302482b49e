"""Builders of small run files and ftrace logs."""

import numpy as np
import pytest

from powermemo_gui import import_run


def index_by_name(table):
    return {row["name"]: row for row in table}


def assert_energy_conserved(run, *range_s):
    """Assert rule 9: the process and thread tables each sum to the root rails' energy."""
    root_energies_j = [row["energy_j"] for row in run.rails(*range_s) if row["parent"] is None]
    measured_j = sum(energy or 0 for energy in root_energies_j)
    for table in (run.processes(*range_s), run.threads(*range_s)):
        assert sum(energy or 0 for energy in table.column("total_energy_j")) == pytest.approx(
            measured_j, rel=1e-9, abs=1e-12
        )


def format_switch(time_s, cpu, previous_task, next_task, state="S"):
    """Return an ftrace `sched_switch` line. A task is (name, tid)."""
    body = (
        f"prev_comm={previous_task[0]} prev_pid={previous_task[1]} prev_prio=120 prev_state={state} ==> "
        f"next_comm={next_task[0]} next_pid={next_task[1]} next_prio=120"
    )
    return format_event(time_s, cpu, previous_task, f"sched_switch: {body}")


def format_event(time_s, cpu, task, body):
    name = "<idle>" if task[1] == 0 else task[0]
    return f"{name:>16}-{task[1]:<7} [{cpu:03}] d..2. {time_s:12.6f}: {body}"


def format_marker(time_s, cpu, task, name=None):
    """Return an ftrace line that begins block `name`, or ends the current block if `name` is None."""
    return format_event(time_s, cpu, task, f"tracing_mark_write: {f'B|{task[1]}|{name}' if name else 'E'}")


IDLE = ("swapper", 0)


def format_power_csv(watts, step_s=1.0):
    return "Time (s),Power (W)\n" + "".join(f"{n * step_s!r},{value}\n" for n, value in enumerate(watts))


def import_texts(directory, power=None, log=None, blocks=None, **options):
    """Write the given texts to files, import them and return the run. `log` is a list of lines."""
    paths = {}
    texts = {"power": power, "activity": log and "\n".join([*log, ""]), "blocks": blocks}
    for kind, text in texts.items():
        if text is not None:
            paths[kind] = directory / f"{kind}.txt"
            paths[kind].write_bytes(text if isinstance(text, bytes) else text.encode())
    if power and log:
        options.setdefault("align", "same-clock")
    return import_run(directory / "run.h5", **paths, overwrite=True, **options)


def import_design_example(directory, names=("A", "B")):
    """Import a run in which A uses 6.75 J, B 1.25 J, idle 1.5 J, and 0.5 J is unattributed."""
    task_a = (names[0], 10)
    task_b = (names[1], 11)
    log = [
        format_event(0.5, 0, IDLE, "cpu_idle: state=1 cpu_id=0"),
        format_switch(1, 0, IDLE, task_a),
        format_switch(2, 1, IDLE, task_b),
        format_switch(2.5, 1, task_b, IDLE),
        format_switch(3, 0, task_a, IDLE),
        format_event(4, 0, IDLE, "cpu_idle: state=1 cpu_id=0"),
    ]
    return import_texts(directory, format_power_csv(np.array([1, 3, 5, 1])), log)
