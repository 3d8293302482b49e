"""Damaged and oversized Perfetto traces."""

import gzip
import zlib
from random import Random

import pytest

from powermemo_gui import InputError
from powermemo_gui.importers.perfetto import container
from powermemo_gui.importers.sniffing import detect_file_kind
from tests.support.perfetto_traces import DEAD, IDLE, TraceBuilder, get_cpu_times, import_bytes
from tests.support.runs import assert_energy_conserved, format_power_csv

A = ("a", 10)
B = ("b", 11)


def build_valid_trace(compact=True):
    builder = TraceBuilder(compact)
    builder.add_bundle(0, [(0, IDLE, A), (2, A, B), (3, B, IDLE)])
    return builder


def wrap(**fields):
    builder = build_valid_trace()
    builder.add_packet(**fields)
    return builder.serialize()


def build_bundle(**fields):
    return wrap(ftrace_events=fields)


def build_compact(**changes):
    fields = {"switch_timestamp": [5], "switch_prev_state": [1], "switch_next_pid": [1]}
    fields |= {"switch_next_comm_index": [0], "intern_table": ["x"]}
    return build_bundle(cpu=1, compact_sched=fields | changes)


VALID = build_valid_trace().serialize()
# A valid packet of 1 MB, in a field that the importer skips.
PADDING = wrap(synchronization_marker=bytes(10**6))[len(VALID) :]
REFUSED = {
    "CPU number 4000000000": lambda: build_bundle(cpu=4_000_000_000),
    "CPU number 5000": lambda: build_bundle(event=[{"cpu_idle": {"cpu_id": 5000}}]),
    "thread id 2000000000": lambda: build_compact(switch_next_pid=[2_000_000_000]),
    "timestamp -1": lambda: build_compact(switch_timestamp=[2**64 - 1]),
    r"span [\d,]+ days": lambda: build_compact(switch_timestamp=[2**60]),
    "differ in length": lambda: build_compact(switch_next_pid=[1, 2]),
    "outside its intern_table": lambda: build_compact(switch_next_comm_index=[1]),
    "jumps back": lambda: VALID + VALID,
    "the limit is 64.* MB": lambda: VALID + b"\x0a\x80\x80\x80\x80\x04" + VALID,
    "invalid field tag or length": lambda: VALID + b"\x0a" + b"\xff" * 8 + b"\x7f",
    "invalid length": lambda: VALID + b"\x0a" + b"\x80" * 20,
    "not a packet": lambda: VALID + b"\x12\x01\x00" + VALID,
    "past the end of the message": lambda: VALID + b"\x0a\x02\x0a\x05",
    "nesting limit": lambda: wrap(
        compressed_packets=zlib.compress(wrap(compressed_packets=zlib.compress(VALID)))
    ),
    "compressed data is invalid": lambda: wrap(zstd_compressed_packets=b"not zstd"),
    "one complete stream": lambda: wrap(compressed_packets=zlib.compress(VALID)[:-6]),
    "packet expands past": lambda: wrap(zstd_compressed_packets=container.zstd.compress(PADDING * 70)),
    "100 times its size": lambda: wrap(compressed_packets=zlib.compress(PADDING))[len(VALID) :] * 5000,
    "limit of 100 times": lambda: gzip.compress(PADDING) * 5000,
    "over 256 rails": lambda: wrap(
        power_rails={"rail_descriptor": [{"index": index} for index in range(300)]}
    ),
    "no ftrace events": lambda: PADDING,
}


@pytest.mark.parametrize("message", REFUSED)
def test_invalid_trace_is_refused_and_leaves_no_file(tmp_path, message):
    with pytest.raises(InputError, match=message):
        import_bytes(tmp_path, REFUSED[message]())
    assert [path.name for path in tmp_path.iterdir()] == ["test.perfetto-trace"]


def test_oversized_file_is_refused_before_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(container, "MAX_TRACE_BYTES", 1000)
    with pytest.raises(InputError, match=r"holds 1\.000 MB or more"):
        import_bytes(tmp_path, PADDING)


@pytest.mark.parametrize("encode", [bytes, lambda data: gzip.compress(data, 0)[:-8]], ids=["raw", "gzip"])
def test_truncated_last_packet_is_left_out_with_a_note(tmp_path, encode):
    builder = build_valid_trace()
    builder.add_bundle(1, [(0, IDLE, ("c", 12))])
    complete_length = len(builder.serialize())
    builder.add_bundle(1, [(1, ("c", 12), IDLE)])
    data = builder.serialize()
    for length in (complete_length + 1, complete_length + 2, len(data) - 1):
        with import_bytes(tmp_path, encode(data[:length])) as run:
            # Nothing shows for how long c ran.
            assert get_cpu_times(run.threads()) == {"a": 2, "b": 1}
            assert "incomplete packet" in run.details.notes[0]


@pytest.mark.parametrize(
    ("data", "expected_kind"),
    [
        (VALID, "activity"),
        (gzip.compress(PADDING), "activity"),
        (("\n" + format_power_csv(range(50))).encode(), "power"),
        (("\n" + format_power_csv(range(50))).encode("utf-16"), "power"),
        (("\n\x01" + format_power_csv(range(50))).encode(), "power"),
    ],
    ids=["trace", "gzip", "text", "utf-16", "text-with-noise"],
)
def test_trace_is_recognized_by_its_content(tmp_path, data, expected_kind):
    (tmp_path / "file").write_bytes(data)
    assert detect_file_kind(tmp_path / "file") == expected_kind


def build_fuzz_seed(compact):
    builder = TraceBuilder(compact)
    builder.add_packet(
        clock_snapshot={"clocks": [{"clock_id": 6, "timestamp": 5}, {"clock_id": 5, "timestamp": 4}]}
    )
    builder.add_packet(0, service_event={"tracing_started": True})
    builder.add_packet(cpu_info={"cpus": [{"frequencies": [1, 2]}, {"frequencies": [3]}]})
    tree = {"processes": [{"pid": 10, "ppid": 1, "cmdline": ["a"]}], "threads": [{"tid": 11, "tgid": 10}]}
    builder.add_packet(0, process_tree=tree)
    builder.add_rails({("CPUCL0", "CPU"): 1, ("CPUCL1", "CPU"): 2}, [0, 2, 4])
    for time_s in range(4):
        builder.add_packet(time_s, battery={"current_ua": -(10**6), "voltage_uv": 4 * 10**6})
    events = [
        (0.5, 10, "print", {"buf": "B|10|x"}),
        (0.6, 10, "task_newtask", {"pid": 11, "comm": "b", "clone_flags": 0x10000}),
        (0.7, 10, "print", {"buf": "E"}),
        (0.8, 10, "cpu_frequency", {"state": 2, "cpu_id": 0}),
        (0.9, 10, "suspend_resume", {"action": "machine_suspend", "start": 1}),
        (1.1, 10, "suspend_resume", {"action": "machine_suspend", "start": 0}),
        (3.1, 0, "cpu_idle", {"state": 1, "cpu_id": 0}),
        (3.2, 0, "hrtimer_expire_entry", {"function": 1}),
    ]
    builder.add_bundle(0, [(0, IDLE, A), (2, A, B), (3, B, IDLE, DEAD)], events)
    builder.add_bundle(1, [(1, IDLE, B), (1.5, B, IDLE), (4, IDLE, A)], lost_events=True)
    return builder.serialize()


def mutate(data, random):
    data = bytearray(data)
    for _ in range(random.randint(1, 3)):
        index = random.randrange(len(data))
        choice = random.random()
        if choice < 0.7:
            data[index] ^= 1 << random.randrange(7)
        elif choice < 0.9:
            data[index] = random.choice([0, 0x7F, 0x80, 0xFF])
        else:
            data[index : index + random.randrange(9)] = random.randbytes(random.randrange(9))
    return bytes(data)


@pytest.mark.parametrize("seed", range(4))
def test_mutated_trace_is_refused_or_gives_consistent_tables(tmp_path, seed):
    random = Random(seed)
    data = build_fuzz_seed(compact=seed % 2 == 0)
    imported_count = 0
    for _ in range(25):
        try:
            run = import_bytes(tmp_path, mutate(data, random))
        except InputError:
            continue
        with run:
            imported_count += 1
            if "tree" in run.table_names:
                assert all((row["cpu_time_s"] or 0) >= 0 for row in run.table("tree"))
                if "rails" in run.table_names:
                    assert_energy_conserved(run)
    assert 0 < imported_count < 25
