"""Stacks and counts in the daemon's log, written from the protocol's and perf's descriptions."""

import struct
from random import Random

import numpy as np
import pytest

from powermemo_gui import InputError, open_run
from powermemo_gui.core.stack_records import SiteKind
from powermemo_gui.counters.perf_events import GENERIC, parse_interval
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.writer import RunWriter
from powermemo_gui.target.protocol.slots import RecordKind
from powermemo_gui.target.settings import TargetSettings
from tests.support.logs import END, SLOTS, START, SYNC, encode_chunk, encode_slot
from tests.target.protocol.test_decoder import concatenate_records, decode_log

STACKS, MAP, COUNTER, SET, COUNTS = range(11, 16)
KERNEL = 2**64 - 128
USER = 2**64 - 512


def build_log(order):
    def pack_values(layout, *values):
        return struct.pack(order + layout, *values)

    def record(kind, flags, body):
        return pack_values("IHH", kind, flags, len(body) + 8) + body

    def sample(time_ns, pid, *chain):
        return record(9, 0, pack_values(f"IIQQ{len(chain)}Q", pid, pid, time_ns, len(chain), *chain))

    def row(kind, tid, time_ns, enabled_ns, running_ns, switches, value):
        return pack_values("QIIQQQQQQ", kind, tid, tid, time_ns, 2, enabled_ns, running_ns, switches, value)

    def part(kind, payload, cpu=0xFFFF, time_ns=0):
        return encode_chunk(kind, time_ns, payload, cpu, order)

    fork = record(7, 0, pack_values("IIIIQIIQ", 8, 7, 8, 7, 20, 7, 7, 20))
    mapped = record(10, 0, pack_values("IIQQQ32x8sIIQ", 8, 8, 0x1000, 0x800, 0x5000, b"/lib/b", 8, 8, 40))
    first = sample(30, 8, KERNEL, 0xC000, USER, 0x1010, 0x1900, 0x9999, 0x1020) + sample(
        50, 8, USER, 0x1010, 0x1900
    )
    big = 2**63 + 5
    switches = encode_slot(10, RecordKind.SWITCH, 0, 7, order=order) + encode_slot(
        40, RecordKind.SWITCH, 7, 8, order=order
    )
    return b"".join(
        [
            part(COUNTER, b"0:0:0:0:-1:cycles") + part(COUNTER, b"4:9:0:0:-1:r9"),
            part(SET, pack_values("II", 0, 0), 3) + part(COUNTS, row(2, 0, 10, 0, 0, 0, big), 3),
            part(MAP, b"7 1000-2000 r-xp 3000 00:01 12  /bin/a\n", time_ns=5)
            + part(START, b"perf 1", time_ns=9),
            part(SLOTS, switches, 0) + part(STACKS, first, 0) + part(STACKS, fork + mapped, 1),
            part(COUNTS, row(1, 0, 60, 50, 40, 1, big + 400) + row(0, 7, 40, 30, 30, 1, big + 300), 3),
            part(SYNC, b"", time_ns=35)
            + part(STACKS, sample(55, 7, USER, 0x1010, 2**64 - 1, 0x1234), 0)
            + part(END, b"", time_ns=70),
        ]
    )


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("seed", range(4))
def test_stacks_and_counter_deltas_decode_in_both_byte_orders(order, seed):
    update = decode_log(build_log(order), Random(seed) if seed else None)
    names = [name for batch in update.activity for name in batch.names]
    sites = [(names[module], offset) for offset, module, _ in concatenate_records(update, "sites").tolist()]
    stacks = np.split(
        concatenate_records(update, "stack_sites"), np.cumsum(concatenate_records(update, "stack_depths"))
    )
    assert [
        [sites[index] for index in stacks[stack]] for stack in concatenate_records(update, "samples")["stack"]
    ] == [
        [("[kernel]", 0xC000), ("/bin/a", 0x3010), ("/bin/a", 0x38FF)],
        [("/lib/b", 0x5010), ("/bin/a", 0x38FF)],
        [("/bin/a", 0x3010)],
    ]
    intervals = concatenate_records(update, "stretches")[["start_ns", "end_ns", "on", "mixed"]].tolist()
    assert intervals == [(10, 40, 1, 0), (40, 60, 0.5, 1)] and concatenate_records(
        update, "counts"
    ).tolist() == [300, 100]


def test_fuzzed_profile_reports_damage_or_gives_readable_run(tmp_path):
    random = Random(2)
    rejected_count = 0
    for trial in range(500):
        log = bytearray(build_log("<"))
        for _ in range(random.choice([1, 3])):
            log[random.randrange(len(log))] = random.choice([0, 1, 255, random.randrange(256)])
        update = decode_log(bytes(log))
        rejected_count += bool(update.error)
        if trial % 5 == 0 and not update.error:
            with RunWriter(path := tmp_path / f"{trial}.h5", RunDetails("fuzz")) as writer:
                writer.append_update(update)
                writer.finish()
            with open_run(path) as run:
                assert not run.has_records("samples") or run.call_tree().total[0] >= 0
    assert 50 < rejected_count < 450


def test_generic_event_codes_match_perf():
    # From 'perf stat -vv'.
    assert GENERIC["LLC-store-misses"] == (3, 0x10102) and GENERIC["dTLB-loads"] == (3, 3)
    assert GENERIC["ref-cycles"] == (0, 9) and GENERIC["minor-faults"] == (1, 5)


def test_program_is_distinguished_from_libraries_in_any_mapping_order():
    files = ["[stack]", "/lib/libc.so.6", "/bin/node", "/lib/plugin.node", "/bin/node", "[vdso]"]
    lines = [
        f"7 {index}000-{index}800 r-xp {index}000 00:01 12 {file}\n" for index, file in enumerate(files, 1)
    ]
    chain = [USER, *range(0x2010, 0x7000, 0x1000)]
    sample = struct.pack("<IHHIIQQ6Q", 9, 0, 80, 7, 7, 30, len(chain), *chain)
    log = [encode_chunk(MAP, 5, line.encode()) for line in lines]
    log += [encode_chunk(START, 9, b"perf 1"), encode_chunk(STACKS, 0, sample, 0), encode_chunk(END, 70, b"")]
    kinds = concatenate_records(decode_log(b"".join(log), None), "sites")["kind"]
    assert [SiteKind(kind).name for kind in kinds] == ["LIBRARY", "PROGRAM", "LIBRARY", "PROGRAM", "LIBRARY"]


def test_counter_names_are_normalized():
    settings = TargetSettings().copy_with_changes(
        counters="CPU_Cycles; l2 = 0x017, cpu/event=0x2e,umask=1/ cs,cycles"
    )
    assert settings.counters == ("cycles", "l2=r17", "cpu/event=0x2e,umask=1/", "context-switches")
    assert TargetSettings().copy_with_changes(**settings.get_explicit_settings()) == settings


def test_intervals_accept_unit_and_decimal_variants():
    assert parse_interval("2.5MS").period_s == parse_interval("2,5 ms").period_s == 0.0025
    assert parse_interval("1k, 2.5 M,1e9 Instructions").lengths == (1000, 2_500_000, 10**9)


def test_invalid_counters_and_intervals_are_rejected():
    for changes, message in (
        ({"counters": "instrucions"}, "Did you mean instructions"),
        ({"interval": "10"}, "a time like 10 ms"),
        ({"interval": "10,000 cycles"}, "a count like 1.5M"),
        ({"interval": "1,5M instructions"}, "a count like 1.5M"),
        ({"interval": "1, 2 ms"}, "a time like 10 ms"),
        ({"interval": "1,000ms"}, "a time like 10 ms"),
        ({"interval": "1,500 ms"}, "a time like 10 ms"),
        ({"interval": "10 us"}, "from 1 ms"),
    ):
        with pytest.raises(InputError, match=message):
            TargetSettings().copy_with_changes(**changes)
