"""Scheduling, tasks, markers, loss and clocks of Perfetto traces."""

import gzip
import zlib
from collections import Counter
from random import Random

import pytest
from perfetto.protos.perfetto.trace import perfetto_trace_pb2

from powermemo_gui import InputError
from powermemo_gui.importers.perfetto import container, schema
from powermemo_gui.importers.perfetto.wire import Schema
from tests.support.perfetto_traces import DEAD, IDLE, TraceBuilder, get_cpu_times, import_bytes, to_ns
from tests.support.runs import format_event, format_switch, import_texts, index_by_name
from tests.support.trace_processor import CPU_TIME_BY_TID

A = ("a", 10)
B = ("b", 11)
C = ("c", 12)
IDLE_EXIT = 2**32 - 1
both_encodings = pytest.mark.parametrize("compact", [True, False], ids=["compact", "plain"])


@pytest.fixture(params=[container.BATCH_BYTES, 64], ids=["one-batch", "many-batches"])
def batch_bytes(request, monkeypatch):
    monkeypatch.setattr(container, "BATCH_BYTES", request.param)


def marker(time_s, thread, text):
    return time_s, thread[1], "print", {"buf": text}


def build_random_schedule(random, compact):
    """Return a trace of 3 CPUs whose bundles are out of step, its ftrace text, and each lifetime's time."""
    live = [(f"t{tid}", tid) for tid in range(100, 106)]
    running = [IDLE] * 3
    switches = [[], [], []]
    events = [[], [], []]
    lines = []
    for cpu in range(3):  # the trace processor drops each CPU's first compact switch
        switches[cpu].append((-0.01, IDLE, IDLE))
    expected_s = Counter()
    step_count = 150
    for step in range(step_count + 3):
        time_s = step / 100
        cpu = step % 3 if step < 3 or step >= step_count else random.randrange(3)
        previous = running[cpu]
        candidates = [thread for thread in [IDLE, *live] if thread not in running or thread == IDLE]
        running[cpu] = random.choice(candidates) if step < step_count else IDLE
        dies = previous != IDLE and random.random() < 0.15
        switches[cpu].append((time_s, previous, running[cpu], DEAD if dies else 1))
        lines.append(format_switch(time_s, cpu, previous, running[cpu], "X" if dies else "S"))
        if dies:
            child = (f"t{previous[1]}-{step}", previous[1])
            live[live.index(previous)] = child
            if random.random() < 0.5:
                payload = {"pid": child[1], "comm": child[0]}
                events[cpu].append((time_s + 0.001, running[cpu][1], "task_newtask", payload))
                body = f"task_newtask: pid={child[1]} comm={child[0]} clone_flags=0"
                lines.append(format_event(time_s + 0.001, cpu, running[cpu], body))
        expected_s.update({name: 0.01 for name, tid in running if tid})
    builder = TraceBuilder(compact)
    while cpus := [cpu for cpu in range(3) if switches[cpu]]:
        cpu = random.choice(cpus)
        count = random.randint(1, 20)
        end_s = switches[cpu][:count][-1][0] + 0.005
        builder.add_bundle(cpu, switches[cpu][:count], [item for item in events[cpu] if item[0] < end_s])
        del switches[cpu][:count]
        events[cpu] = [item for item in events[cpu] if item[0] >= end_s]
    return builder, lines, expected_s


@both_encodings
@pytest.mark.parametrize("seed", range(3))
def test_random_schedule_with_reused_tids_matches_truth_and_ftrace_text(tmp_path, batch_bytes, compact, seed):
    builder, lines, expected_s = build_random_schedule(Random(seed), compact)
    with builder.import_run(tmp_path) as run:
        assert get_cpu_times(run.threads()) == pytest.approx(expected_s)
    assert get_cpu_times(import_texts(tmp_path, log=lines).threads()) == pytest.approx(expected_s)


@both_encodings
def test_random_schedule_matches_trace_processor(tmp_path, trace_processor, compact):
    builder, _, _ = build_random_schedule(Random(7), compact)
    actual_ns = Counter()
    for row in builder.import_run(tmp_path).threads():
        if row["tid"]:
            actual_ns[row["tid"]] += round(row["cpu_time_s"] * 1e9)
    trace_processor.load(tmp_path / "test.perfetto-trace")
    assert actual_ns == {tid: time_ns for tid, time_ns in trace_processor.query(CPU_TIME_BY_TID) if tid}


@pytest.mark.parametrize("compression", ["deflate", "zstd", "gzip"])
def test_compressed_trace_equals_uncompressed(tmp_path, batch_bytes, compression):
    builder, _, expected_s = build_random_schedule(Random(1), compact=True)
    outer = TraceBuilder()
    packets = builder.trace.packet
    for index in range(0, len(packets), 3):
        outer.trace.packet.append(packets[index])
        inner = perfetto_trace_pb2.Trace(packet=packets[index + 1 : index + 3]).SerializeToString()
        if compression == "zstd":
            outer.add_packet(zstd_compressed_packets=container.zstd.compress(inner))
        else:
            outer.add_packet(compressed_packets=zlib.compress(inner))
    data = gzip.compress(builder.serialize()) if compression == "gzip" else outer.serialize()
    assert get_cpu_times(import_bytes(tmp_path, data, "no-extension").threads()) == pytest.approx(expected_s)


@both_encodings
def test_process_tree_gives_groups_parents_and_full_names(tmp_path, compact):
    builder = TraceBuilder(compact)
    processes = [
        {"pid": 1, "ppid": 0, "cmdline": ["/sbin/init", "splash"]},
        {"pid": 20, "ppid": 1, "cmdline": ["com.example.long.application"]},
        {"pid": 30, "ppid": 1, "cmdline": ["/bin/sh"]},
    ]
    builder.add_packet(0, process_tree={"processes": processes, "threads": [{"tid": 21, "tgid": 20}]})
    worker = ("worker", 21)
    clone = ("worker", 22)
    switches = [(0, IDLE, worker), (1, worker, clone), (3, clone, ("sh", 30)), (7, ("gzip", 30), IDLE, DEAD)]
    events = [
        (0.5, 21, "task_newtask", {"pid": 22, "comm": "worker", "clone_flags": 0x10000}),
        (4, 30, "sched_process_exec", {"filename": "/usr/bin/gzip", "pid": 30}),
    ]
    builder.add_bundle(0, switches, events)
    run = builder.import_run(tmp_path)
    assert get_cpu_times(run.processes()) == {"com.example.long.application": 3, "gzip": 4}
    tree = [(row["name"], row["parent_pid"]) for row in run.table("tree") if row["pid"]]
    assert tree == [("init", None), ("gzip", 1), ("com.example.long.application", 1)]


@pytest.mark.parametrize(
    ("kernel_name", "cmdline", "expected_name"),
    [
        ("ndroid.systemui", ["com.android.systemui"], "com.android.systemui"),
        ("binder:10_2", ["/system/bin/netd"], "netd"),
        ("backup.sh", ["/bin/sh", "./backup.sh"], "backup.sh"),
        ("kworker/0:1", ["kworker/0:1-events"], "kworker/0:1"),
    ],
)
def test_command_replaces_only_a_truncated_or_generic_name(tmp_path, kernel_name, cmdline, expected_name):
    builder = TraceBuilder()
    builder.add_packet(0, process_tree={"processes": [{"pid": 10, "ppid": 1, "cmdline": cmdline}]})
    builder.add_bundle(0, [(0, IDLE, (kernel_name, 10)), (1, A, IDLE)])
    assert get_cpu_times(builder.import_run(tmp_path).processes()) == {expected_name: 1}


@both_encodings
def test_markers_nest_and_counters_are_ignored(tmp_path, batch_bytes, compact):
    builder = TraceBuilder(compact)
    events = [marker(1, A, "B|10|outer\n"), marker(2, A, "B|10|a|b\n"), marker(2.5, A, "C|10|count|4\n")]
    builder.add_bundle(
        1, [(0, IDLE, IDLE), (3, IDLE, A), (9, A, IDLE)], [marker(4, A, "E|10\n"), marker(8, A, "E")]
    )
    builder.add_bundle(0, [(0, IDLE, A), (3, A, IDLE)], [*events, marker(2.6, A, "Error: text\n")])
    blocks = builder.import_run(tmp_path).blocks()
    assert {row["name"]: row["cpu_time_s"] for row in blocks} == {"outer": 7, "a|b": 2}


@both_encodings
@pytest.mark.parametrize("loss", [{"lost_events": True}, {"dropped": True}], ids=["kernel", "packets"])
def test_time_around_a_loss_is_unknown(tmp_path, batch_bytes, compact, loss):
    builder = TraceBuilder(compact)
    builder.add_bundle(0, [(0, IDLE, A), (1, A, B)], dropped=True)  # as on every sequence's first packet
    builder.add_bundle(1, [(0, IDLE, C), (2, C, C)])
    builder.add_bundle(0, [(5, ("lost", 99), A, DEAD), (6, A, B), (10, B, IDLE)], **loss)
    builder.add_bundle(1, [(8, C, IDLE)])
    run = builder.import_run(tmp_path)
    # Dropped packets may be of any CPU.
    assert get_cpu_times(run.threads()) == {"a": 2, "b": 4, "c": 2 if "dropped" in loss else 8}
    assert "lost or overwritten" in run.details.notes[0]


@pytest.mark.parametrize(
    ("buffer_stats", "expected_s"),
    [
        ({}, {"a": 10, "b": 4, "c": 4}),
        ({"chunks_overwritten": 1}, {"a": 10, "c": 4}),
        ({"chunks_discarded": 1}, {"a": 10, "b": 4}),
    ],
)
def test_full_buffer_makes_the_start_or_end_unknown(tmp_path, buffer_stats, expected_s):
    builder = TraceBuilder(compact=False)
    builder.add_bundle(0, [(0, IDLE, A), (10, A, IDLE)])
    builder.add_bundle(1, [(4, B, IDLE), (6, IDLE, C)])
    builder.add_packet(trace_stats={"buffer_stats": [buffer_stats]})
    assert get_cpu_times(builder.import_run(tmp_path).threads()) == expected_s


def test_first_compact_slice_needs_an_event_of_its_thread(tmp_path, batch_bytes):
    builder = TraceBuilder()
    builder.add_rails({("VDD_CPU", "CPU"): 1}, [0, 10])
    builder.add_bundle(0, events=[marker(0, A, "C|1|x|1")])
    builder.add_bundle(0, [(3, A, IDLE), (10, IDLE, IDLE)])
    builder.add_bundle(1, [(2, B, IDLE)])
    builder.add_bundle(2, events=[marker(5, C, "C|1|x|1")])
    builder.add_bundle(3)
    run = builder.import_run(tmp_path)
    assert get_cpu_times(run.threads()) == {"thread 10": 3, "thread 12": 10}
    assert index_by_name(run.threads())["[unattributed]"]["total_energy_j"] == pytest.approx(2)
    assert "no event from CPU 3" in run.details.notes[0]


def test_events_from_before_tracing_started_are_dropped(tmp_path):
    builder = TraceBuilder()
    builder.add_packet(0, service_event={"tracing_started": True})
    builder.add_bundle(0, [(-50, IDLE, B), (1, IDLE, A), (3, A, IDLE)], [marker(-49, B, "B|11|stale")])
    run = builder.import_run(tmp_path)
    assert get_cpu_times(run.threads()) == {"a": 2}
    assert run.details.duration_s == 2


def test_suspend_lasts_until_syscore_resume_ends(tmp_path):
    steps = [
        (2, "machine_suspend", 1),
        (2, "machine_suspend", 0),
        (2.001, "syscore_resume", 1),
        (7, "syscore_resume", 0),
        (7.5, "dpm_resume", 1),
    ]
    builder = TraceBuilder()
    builder.add_rails({("VDD_CPU", "CPU"): 1}, [0, 10])
    events = [
        (time_s, 10, "suspend_resume", {"action": name, "start": start}) for time_s, name, start in steps
    ]
    builder.add_bundle(0, [(0, IDLE, A), (10, A, IDLE)], events)
    rows = index_by_name(builder.import_run(tmp_path).processes())
    assert rows["[suspended]"]["total_energy_j"] == pytest.approx(5)
    assert rows["a"]["cpu_time_s"] == pytest.approx(5)


def test_wakeup_causes_idle_states_and_frequencies(tmp_path, batch_bytes):
    causes = [
        ("irq_handler_entry", {"irq": 7, "name": "eth0"}, None),
        ("hrtimer_expire_entry", {"function": 1}, "hrtimer_wakeup"),
        ("timer_expire_entry", {"function": 1}, "process_timeout"),  # the id is defined again
        ("wakeup_source_activate", {"name": "alarm"}, None),
    ]
    builder = TraceBuilder()
    builder.add_packet(0, sys_stats={"cpufreq_khz": [300_000]})
    builder.add_bundle(0, [(0, IDLE, IDLE)], [(0, 0, "cpu_idle", {"state": 2, "cpu_id": 0})])
    for time_s, (field, payload, symbol) in enumerate(causes, 1):
        events = [
            (time_s, 0, "cpu_idle", {"state": IDLE_EXIT, "cpu_id": 0}),
            (time_s + 0.0001, 0, field, payload),
            (time_s + 0.2, 10, "cpu_frequency", {"state": time_s * 500_000, "cpu_id": 0}),
            (time_s + 0.5, 0, "cpu_idle", {"state": 2, "cpu_id": 0}),
        ]
        packet = builder.add_bundle(0, [(time_s + 0.0002, IDLE, A), (time_s + 0.4999, A, IDLE)], events)
        if symbol:
            packet.interned_data.kernel_symbols.add(iid=1, str=symbol.encode())
    run = builder.import_run(tmp_path)
    assert {row["cause"] for row in run.table("wakeups") if row["process"] == "a"} == {
        "interrupt eth0",
        "timer hrtimer_wakeup",
        "timer process_timeout",
        "wake-up source alarm",
    }
    assert {row["state"]: row["time_s"] for row in run.table("idle")} == pytest.approx(
        {"[awake]": 2, "state 2": 2.5}
    )
    power = run.file.read_boot_activity(run.file.boots[0]).power
    assert sorted(power["value"][power["kind"] == 1]) == [300_000, 500_000, 1_000_000, 1_500_000, 2_000_000]


def add_snapshot(builder, boot_s, raw_s):
    clocks = [{"clock_id": 6, "timestamp": to_ns(boot_s)}, {"clock_id": 5, "timestamp": to_ns(raw_s)}]
    builder.add_packet(clock_snapshot={"clocks": clocks})


@pytest.mark.parametrize("clock", ["FTRACE_CLOCK_MONO_RAW", "FTRACE_CLOCK_GLOBAL"])
def test_other_ftrace_clock_is_converted_as_trace_processor_does(tmp_path, trace_processor, clock):
    builder = TraceBuilder(compact=False)
    add_snapshot(builder, 100, 0)
    pair = {"ftrace_timestamp": to_ns(9), "boot_timestamp": to_ns(109)} if "GLOBAL" in clock else {}
    builder.add_bundle(0, [(1, IDLE, A), (3, A, IDLE)], ftrace_clock=clock, **pair)
    run = builder.import_run(tmp_path)
    trace_processor.load(tmp_path / "test.perfetto-trace")
    times_ns = run.file.read_boot_activity(run.file.boots[0]).switches["time_ns"].tolist()
    assert (
        times_ns
        == [to_ns(101), to_ns(103)]
        == [row[0] for row in trace_processor.query("select ts from sched")]
    )


def test_suspend_on_a_stopped_clock_is_not_charged_to_a_thread(tmp_path):
    builder = TraceBuilder()
    for boot_s, raw_s in ((0, 0), (2, 2), (103, 3)):
        add_snapshot(builder, boot_s, raw_s)
    builder.add_bundle(0, [(0, IDLE, A), (5, A, IDLE)], ftrace_clock="FTRACE_CLOCK_MONO_RAW")
    run = builder.import_run(tmp_path)
    assert get_cpu_times(run.threads()) == {"a": 4}
    assert "clock stopped" in run.details.notes[0]


def test_clock_without_snapshot_is_refused(tmp_path):
    builder = TraceBuilder()
    builder.add_bundle(0, [(0, IDLE, A)], ftrace_clock="FTRACE_CLOCK_MONO_RAW")
    with pytest.raises(InputError, match="no snapshot that relates its ftrace clock"):
        builder.import_run(tmp_path)


def test_packets_of_other_machines_are_left_out(tmp_path):
    builder = TraceBuilder()
    builder.add_bundle(0, [(0, IDLE, A), (3, A, IDLE)])
    builder.add_bundle(0, [(1, IDLE, B), (2, B, IDLE)]).machine_id = 5
    run = builder.import_run(tmp_path)
    assert get_cpu_times(run.threads()) == {"a": 3}
    assert "other machines" in run.details.notes[0]


def test_field_numbers_match_perfettos_schema():
    pool = perfetto_trace_pb2.DESCRIPTOR.pool
    schemas = [value for value in vars(schema).values() if isinstance(value, Schema)]
    assert len(schemas) > 30
    for message in schemas:
        fields = pool.FindMessageTypeByName(f"perfetto.protos.{message.name}").fields_by_name
        assert message.field_numbers == {name: fields[name].number for name in message.field_numbers}
