from collections import Counter
from random import Random

import pytest

from powermemo_gui import InputError, PowerMemoError, import_run
from tests.support.runs import (
    IDLE,
    assert_energy_conserved,
    format_event,
    format_marker,
    format_power_csv,
    format_switch,
    import_texts,
    index_by_name,
)

A = ("a", 10)
B = ("b", 11)
NAMES = [
    "sh",
    "kworker/0:1",
    "bg thread-1",
    "a-12 [003]",
    "x:7 [120]",
    "prev_pid=3",
    "größe",
    "=1+1",
    "a ==> b",
]


def format_short_switch(time_s, cpu, old, new):
    body = f"{old[0]}:{old[1]} [120] S ==> {new[0]}:{new[1]} [120]"
    return f"{old[0]:>16}-{old[1]:<5} [{cpu:03}] {time_s:.9f}: sched_switch:         {body}"


def format_raw_switch(time_s, cpu, old, new):
    return format_switch(time_s, cpu, old, new, state="1").replace(" ==> next_comm", " next_comm")


@pytest.mark.parametrize("syntax", [format_switch, format_short_switch, format_raw_switch])
@pytest.mark.parametrize("seed", range(5))
def test_cpu_time_of_random_schedules_with_ambiguous_task_names(tmp_path, syntax, seed):
    random = Random(seed)
    tasks = [(name, 100 + index) for index, name in enumerate(NAMES)]
    running = [IDLE] * 3
    expected = Counter()
    log = []
    for step in range(300):
        for task in running:
            expected[task] += 0.001
        cpu = step % 3 if step < 3 else random.randrange(3)
        new = random.choice([task for task in [IDLE, *tasks] if task not in running])
        log.append(syntax(5000 + step / 1000, cpu, running[cpu], new))
        running[cpu] = new
    del expected[IDLE]
    rows = import_texts(tmp_path, log=log).processes()
    assert {(row["name"], row["pid"]): row["cpu_time_s"] for row in rows if row["pid"]} == pytest.approx(
        expected
    )


def test_a_rename_keeps_one_row_and_a_reused_pid_gets_two(tmp_path):
    log = [
        format_switch(0, 0, IDLE, ("sh", 10)),
        format_event(1, 0, ("<...>", 10), "task_rename: pid=10 oldcomm=sh newcomm=gzip oom_score_adj=0"),
        format_switch(2, 0, ("gzip", 10), B, state="Z"),
        format_event(3, 0, B, "sched_process_fork: comm=b pid=11 child_comm=b child_pid=10"),
        format_switch(3, 0, B, ("b", 10)),
        format_event(3.5, 0, ("<...>", 10), "sched_process_exec: filename=/bin/ls pid=10 old_pid=10"),
        format_event(4, 0, ("<...>", 10), "irq_handler_entry: irq=1"),
    ]
    rows = import_texts(tmp_path, format_power_csv([1, 2, 4, 8]), log).processes()
    actual = [(row["name"], row["pid"], row["cpu_energy_j"]) for row in rows if row["pid"]]
    assert actual == [("ls", 10, 8), ("b", 11, 4), ("gzip", 10, 3)]


def test_a_cloned_thread_joins_its_process(tmp_path):
    log = [
        format_switch(0, 0, IDLE, A),
        format_event(0.5, 0, A, "task_newtask: pid=11 comm=a clone_flags=3d0f00 oom_score_adj=0"),
        format_switch(1, 0, A, B),
        format_switch(2, 0, B, IDLE),
    ]
    run = import_texts(tmp_path, format_power_csv([1, 2]), log)
    assert [(row["pid"], row["tid"]) for row in run.threads() if row["pid"]] == [(10, 11), (10, 10)]
    assert index_by_name(run.processes())["a"]["cpu_energy_j"] == 3


def test_lost_events_are_unattributed(tmp_path):
    log = [
        format_switch(0, 0, IDLE, A),
        format_switch(1, 0, A, B),
        "CPU:0 [LOST 9 EVENTS]",
        format_switch(3, 0, B, A),
        format_marker(4, 0, A),
    ]
    rows = index_by_name(import_texts(tmp_path, format_power_csv([1, 2, 4, 8]), log).processes())
    assert {name: row["total_energy_j"] for name, row in rows.items()} == {
        "a": 9,
        "[idle]": 0,
        "[unattributed]": 6,
    }


def test_an_overwritten_buffer_is_unknown_before_its_first_record(tmp_path):
    log = [
        "# entries-in-buffer/entries-written: 3/900   #P:2",
        format_switch(0, 0, IDLE, A),
        "##### CPU 1 buffer started ####",
        format_switch(2, 1, B, IDLE),
        format_switch(3, 0, A, IDLE),
    ]
    rows = index_by_name(import_texts(tmp_path, format_power_csv([1, 2, 4]), log).processes())
    assert (rows["a"]["cpu_energy_j"], rows["[unattributed]"]["cpu_energy_j"]) == (4, 3)


def test_suspend_energy_has_a_separate_row(tmp_path):
    suspend_events = [
        format_event(time_s, 0, A, f"suspend_resume: machine_suspend[3] {edge}")
        for time_s, edge in ((1, "begin"), (2, "end"))
    ]
    log = [format_switch(0, 0, IDLE, A), *suspend_events, format_switch(3, 0, A, IDLE)]
    rows = index_by_name(import_texts(tmp_path, format_power_csv([1, 2, 4]), log).processes())
    assert (rows["a"]["cpu_energy_j"], rows["[suspended]"]["cpu_energy_j"]) == (5, 2)


@pytest.mark.parametrize(
    "steps",
    [
        [(1, "machine_suspend: state=3"), (2, "machine_suspend: state=4294967295")],
        [
            (1, "suspend_resume: machine_suspend[3] begin"),
            (1, "suspend_resume: machine_suspend[3] end"),
            (1.001, "suspend_resume: syscore_resume[0] begin"),
            (2, "suspend_resume: syscore_resume[0] end"),
        ],
    ],
    ids=["older-event", "boot-clock"],
)
def test_suspend_is_found_in_other_event_forms(tmp_path, steps):
    events = [format_event(time_s, 0, A, body) for time_s, body in steps]
    log = [format_switch(0, 0, IDLE, A), *events, format_switch(3, 0, A, IDLE)]
    rows = index_by_name(import_texts(tmp_path, format_power_csv([1, 2, 4]), log, align=0).processes())
    assert (rows["a"]["cpu_energy_j"], rows["[suspended]"]["cpu_energy_j"]) == (5, 2)


def test_an_offset_is_added_to_activity_times_and_no_overlap_is_an_error(tmp_path):
    log = [format_switch(101, 0, IDLE, A), format_switch(102, 0, A, IDLE)]
    power = format_power_csv([1, 2, 4])
    assert (
        index_by_name(import_texts(tmp_path, power, log, align=-99.5).processes())["a"]["cpu_energy_j"] == 3
    )
    with pytest.raises(InputError, match=r"do not overlap.*--align -101$"):
        import_texts(tmp_path, power, log)


def test_corrupt_log_conserves_energy_or_is_rejected(tmp_path):
    random = Random(3)
    lines = [
        format_switch(n / 10, n % 2, A if n % 4 > 1 else IDLE, IDLE if n % 4 > 1 else A) for n in range(12)
    ]
    lines += [format_marker(1.3, 0, A, "block"), "CPU:1 [LOST 2 EVENTS]", format_marker(1.4, 0, A)]
    accepted_count = 0
    for _ in range(60):
        text = list("\n".join(lines))
        for _ in range(random.randint(1, 12)):
            offset = random.randrange(len(text))
            text[offset : offset + random.choice([0, 1, 30])] = random.choice(
                ["", "9", "\n", ":", "\0", " ", "-", "é"]
            )
        try:
            run = import_texts(tmp_path, format_power_csv([1, 2]), ["".join(text)])
        except PowerMemoError:
            continue
        assert_energy_conserved(run)
        run.blocks()
        accepted_count += 1
    assert accepted_count > 40


def test_a_binary_trace_is_read_through_trace_cmd_and_never_as_text(tmp_path, monkeypatch):
    lines = [format_switch(1, 0, IDLE, A), format_switch(1.25, 0, A, B), format_switch(2, 0, B, IDLE)]
    program = tmp_path / "trace-cmd"
    program.write_text("#!/bin/sh\necho '{}'\n".format("\n".join(lines)))
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    path = tmp_path / "trace.dat"
    path.write_bytes(b"\x17\x08\x44tracing6\0" + Random(0).randbytes(4001))
    with import_run(tmp_path / "run.h5", activity=path) as run:
        rows = index_by_name(run.processes())
    assert (rows["a"]["cpu_time_s"], rows["b"]["cpu_time_s"]) == pytest.approx((0.25, 0.75))
