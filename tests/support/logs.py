"""An encoder of the daemon's log, written from docs/target-protocol.md alone, and random logs."""

import struct
from random import Random

from powermemo_gui.target.protocol.slots import RecordKind

START, SLOTS, SYNC, OUTPUT, EXIT, NOTE, END = range(1, 8)


def encode_chunk(kind, time_ns=0, payload=b"", cpu=0xFFFF, order="<"):
    checksum = ~(len(payload) + kind + cpu + time_ns) % 2**32
    header = struct.pack(f"{order}IHHIIQ8x", 0x504D4C31, kind, cpu, len(payload), checksum, time_ns)
    return header + payload + bytes(-len(payload) % 16)


def encode_slot(time_ns, kind, tid=0, arg=0, text="", order="<"):
    data = text.encode()
    parts = (
        struct.pack(f"{order}12sI", data[offset : offset + 12], RecordKind.TEXT << 24)
        for offset in range(0, len(data), 12)
    )
    return struct.pack(f"{order}QII", time_ns, arg, kind << 24 | tid) + b"".join(parts)


def generate_random_log(seed, order="<", events=300):
    """Return a log and its true switches and markers. Threads are given by name; four TIDs are reused."""
    random = Random(seed)
    cpu_count = 3
    names_by_tid = {1: "init"}
    running = [0] * cpu_count
    pending = [b""] * cpu_count
    log = encode_chunk(SLOTS, 0, encode_slot(1, RecordKind.FOUND, 1, 1, "init", order), order=order)
    log += encode_chunk(START, 5, b"module 3", order=order)
    switches = []
    markers = []
    synced_ns = 5
    for time_ns in range(10, 10 * events, 10):
        cpu = random.randrange(cpu_count)
        action = random.random()
        free_tids = [tid for tid in (2, 3, 4, 5) if tid not in names_by_tid]
        waiting_tids = [tid for tid in names_by_tid if tid not in running]
        if action < 0.15 and free_tids:
            tid = random.choice(free_tids)
            names_by_tid[tid] = f"born at {time_ns}"
            pending[cpu] += encode_slot(time_ns, RecordKind.FORK, tid, 1, order=order)
            pending[cpu] += encode_slot(time_ns + 1, RecordKind.EXEC, tid, tid, names_by_tid[tid], order)
        elif action < 0.3 and waiting_tids[1:]:
            tid = random.choice(waiting_tids[1:])
            pending[cpu] += encode_slot(time_ns, RecordKind.EXIT, tid, order=order)
            del names_by_tid[tid]
        elif action < 0.45 and running[cpu]:
            name = random.choice([None, "a", "twelve bytes", "é" * 52])
            pending[cpu] += encode_slot(
                time_ns, RecordKind.BEGIN if name else RecordKind.END, running[cpu], 0, name or "", order
            )
            markers.append((time_ns, names_by_tid[running[cpu]], name))
        elif action < 0.9:
            previous_tid = running[cpu]
            running[cpu] = random.choice([0, *waiting_tids])
            pending[cpu] += encode_slot(time_ns, RecordKind.SWITCH, previous_tid, running[cpu], order=order)
            switches.append((time_ns, cpu, names_by_tid.get(previous_tid), names_by_tid.get(running[cpu])))
        else:  # a drain takes time, so it holds records from after its SYNC
            log += b"".join(encode_chunk(SLOTS, 0, data, cpu, order) for cpu, data in enumerate(pending))
            synced_ns = random.randint(synced_ns, time_ns)
            log = log + encode_chunk(SYNC, synced_ns, order=order)
            pending = [b""] * cpu_count
    log += b"".join(encode_chunk(SLOTS, 0, data, cpu, order) for cpu, data in enumerate(pending))
    return log + encode_chunk(END, 10 * events, order=order), switches, markers
