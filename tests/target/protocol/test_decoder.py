from random import Random

import numpy as np
import pytest

from powermemo_gui import open_run
from powermemo_gui.core.records import SpanKind
from powermemo_gui.devices.protocols import merge_updates
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.writer import RunWriter
from powermemo_gui.target.protocol.decoder import LogDecoder
from powermemo_gui.target.protocol.slots import RecordKind
from tests.support.logs import END, SLOTS, START, SYNC, encode_chunk, encode_slot, generate_random_log

NS_PER_S = 10**9


def decode_log(log, random=None):
    decoder = LogDecoder("board")
    updates = []
    offset = 0
    while offset < len(log):
        size = random.choice([1, 7, 100, 3000]) if random else len(log)
        updates.append(decoder.decode_segment(log[offset : offset + size]))
        offset += size
    return merge_updates(updates)


def concatenate_records(update, field):
    return np.concatenate([getattr(batch, field) for batch in update.activity])


def select_spans(update, kind):
    rows = concatenate_records(update, "spans")
    return rows[rows["kind"] == kind][["start_ns", "end_ns", "cpu"]].tolist()


@pytest.mark.parametrize("seed", range(30))
def test_reused_tids_resolve_for_any_segmentation(seed):
    log, switches, markers = generate_random_log(seed, order="<>"[seed % 2])
    update = decode_log(log, Random(seed) if seed > 5 else None)
    names = [name for batch in update.activity for name in batch.names]
    task_names = {
        task: names[name] for task, name in concatenate_records(update, "tasks")[["task", "name"]].tolist()
    }
    assert update.error is None
    assert [
        (ns, cpu, task_names.get(previous), task_names.get(following))
        for ns, cpu, previous, following in concatenate_records(update, "switches").tolist()
    ] == switches
    decoded_markers = [
        (ns, task_names[task], names[name] if name >= 0 else None)
        for ns, task, name in concatenate_records(update, "markers")
    ]
    assert decoded_markers == markers


def test_trailing_zeros_preserve_earlier_records():
    log, switches, _ = generate_random_log(1, events=300)
    update = decode_log(log + bytes(4096), None)
    assert "damaged" in update.error and len(concatenate_records(update, "switches")) == len(switches)


def test_fuzzed_log_decodes_or_reports_damage(tmp_path):
    random = Random(1)
    rejected_count = 0
    for trial in range(600):
        log = bytearray(generate_random_log(trial % 7, events=40)[0])
        for _ in range(random.choice([1, 2, 30])):
            offset = random.randrange(len(log))
            if trial % 10 == 0:
                del log[offset : offset + random.randrange(40)]
            else:
                offset = offset | 15 if random.random() < 0.3 else offset  # a record's kind
                log[offset] = random.choice([random.randrange(20), random.randrange(256), 255])
        update = decode_log(bytes(log), random if trial % 3 else None)
        rejected_count += bool(update.error)
        assert update.error is None or "damaged" in update.error
        if trial % 8 == 1:
            with RunWriter(path := tmp_path / f"{trial}.h5", RunDetails("fuzz")) as writer:
                writer.append_update(update)
                writer.finish()
            with open_run(path) as run:
                assert all(row["cpu_time_s"] is None or row["cpu_time_s"] > 0 for row in run.threads())
                assert all(row["wall_time_s"] >= 0 for row in run.blocks())
    assert 100 < rejected_count < 550


def test_lost_spans_cover_overflows_and_cpus_without_switches():
    decoder = LogDecoder("board")
    first = encode_chunk(START, 10, b"perf 2") + encode_chunk(
        SLOTS, 0, encode_slot(11, RecordKind.SWITCH) + encode_slot(15, RecordKind.LOST), 0
    )
    assert sorted(select_spans(decoder.decode_segment(first + encode_chunk(SYNC, 20)), SpanKind.LOST)) == [
        (10, 20, 1),
        (15, 20, 0),
    ]
    second = encode_chunk(SLOTS, 0, encode_slot(25, RecordKind.REGAINED, 0, 1234), 0) + encode_chunk(
        SLOTS, 0, encode_slot(22, RecordKind.SWITCH), 1
    )
    update = decoder.decode_segment(second + encode_chunk(END, 30))
    assert select_spans(update, SpanKind.LOST) == [(20, 25, 0)] and "1,234 records" in update.notes[0]


@pytest.mark.parametrize(
    ("switched_s", "slept_s", "expected_s"),
    [([1, 20, 21, 31, 32], 9, [(21, 31)]), ([1, 2, 12, 13, 33, 34], 29, [(2, 12), (13, 33)])],
)
def test_unlogged_suspend_is_placed_in_switch_gaps(switched_s, slept_s, expected_s):
    slots = b"".join(
        encode_slot(time_s * NS_PER_S, RecordKind.SWITCH) for time_s in switched_s
    ) + encode_slot(35 * NS_PER_S, RecordKind.SLEPT, slept_s)
    update = decode_log(
        encode_chunk(START, 0, b"perf 1")
        + encode_chunk(SLOTS, 0, slots, 0)
        + encode_chunk(END, 35 * NS_PER_S)
    )
    assert sorted(select_spans(update, SpanKind.SUSPENDED)) == [
        (start * NS_PER_S, end * NS_PER_S, -1) for start, end in expected_s
    ]
