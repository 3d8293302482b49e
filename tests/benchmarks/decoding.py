"""Decoding: a target's log of 10 M records on 4 CPUs, fed in the segments that the link delivers."""

import numpy as np

from powermemo_gui.target.protocol.decoder import LogDecoder
from powermemo_gui.target.protocol.slots import RecordKind
from tests.benchmarks.timing import print_result, print_verdict, time_calls
from tests.support.logs import END, SLOTS, START, SYNC, encode_chunk, encode_slot

RECORD_COUNT = 10_000_000
RECORDS_PER_CHUNK = 4000
CPU_COUNT = 4
SLOT = np.dtype([("time_ns", "<u8"), ("arg", "<u4"), ("kind_tid", "<u4")])


def generate_log(marker_count, fork_count):
    """Each chunk has `marker_count` markers and `fork_count` forks. Its other records are switches."""
    random = np.random.default_rng(1)
    parts = [encode_chunk(START, 1, b"module 4")]
    for drain in range(RECORD_COUNT // RECORDS_PER_CHUNK // CPU_COUNT):
        for cpu in range(CPU_COUNT):
            slots = np.zeros(RECORDS_PER_CHUNK - marker_count - fork_count, SLOT)
            slots["time_ns"] = drain * 10**9 + np.sort(random.integers(2, 10**9, len(slots)))
            slots["arg"] = random.integers(0, 300, len(slots))
            slots["kind_tid"] = np.roll(slots["arg"], 1) | RecordKind.SWITCH << 24
            times = slots["time_ns"].tolist()
            extra_slots = [
                encode_slot(
                    times[n],
                    RecordKind.END if n % 2 else RecordKind.BEGIN,
                    7,
                    0,
                    "" if n % 2 else f"block number {n % 40}",
                )
                for n in range(marker_count)
            ]
            extra_slots += [
                encode_slot(
                    times[n], RecordKind.FORK, 300 + (drain * fork_count + n) % 8000 * CPU_COUNT + cpu, 7
                )
                for n in range(fork_count)
            ]
            parts.append(encode_chunk(SLOTS, 0, slots.tobytes() + b"".join(extra_slots), cpu))
        parts.append(encode_chunk(SYNC, (drain + 1) * 10**9))
    return b"".join([*parts, encode_chunk(END, 10**12)])


def decode_log(log):
    decoder = LogDecoder("board")
    segment_size = 256 << 10
    updates = (
        decoder.decode_segment(log[offset : offset + segment_size])
        for offset in range(0, len(log), segment_size)
    )
    return sum(
        len(activity.switches) + len(activity.markers) for update in updates for activity in update.activity
    )


def main(directory):
    for label, marker_count, fork_count in (("switches", 0, 0), ("with 10% markers and 0.1% forks", 400, 4)):
        timing = time_calls(decode_log, generate_log(marker_count, fork_count), repeats=3)
        assert timing.result == RECORD_COUNT - RECORD_COUNT // RECORDS_PER_CHUNK * fork_count
        print_result(label, timing)
        print_verdict("  rate", RECORD_COUNT / timing.median_s / 1e6, 10, " M records a second")
