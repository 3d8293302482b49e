"""Import: a Perfetto trace of 100 MB, from the file to a finished run file."""

import subprocess
import sys
from collections import Counter

import numpy as np
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

from tests.benchmarks.timing import print_result, print_verdict, time_calls, time_in_subprocess

CPU_COUNT = 8
THREAD_COUNT = 400
SWITCHES_PER_BUNDLE = 400
BUNDLE_NS = 250_000_000
TEMPLATE_COUNT = 5
FIRST_NS = 20_000 * 10**9
TRACE_BYTES = 100_000_000


def build_bundle(cpu, is_compact, random):
    """Return a packet with switches and, as on a phone, a waking for every second and idle events."""
    trace = Trace()
    bundle = trace.packet.add(trusted_packet_sequence_id=2).ftrace_events
    bundle.cpu = cpu
    times_ns = np.sort(random.integers(0, BUNDLE_NS, SWITCHES_PER_BUNDLE)).tolist()
    tids = 1000 + cpu + CPU_COUNT * random.integers(0, THREAD_COUNT // CPU_COUNT, SWITCHES_PER_BUNDLE)
    tids[3::4] = 0
    tids = tids.tolist()
    names = {tid: f"worker-{tid}" if tid else f"swapper/{cpu}" for tid in tids}
    for index, (time_ns, tid) in enumerate(zip(times_ns, tids, strict=True)):
        previous_tid = tids[index - 1]
        if not is_compact:
            if index % 2 == 0:
                waking = {"comm": names[tid], "pid": tid, "prio": 120, "target_cpu": cpu}
                bundle.event.add(timestamp=time_ns, pid=previous_tid, sched_waking=waking)
            switch = {"prev_comm": names[previous_tid], "prev_pid": previous_tid, "prev_prio": 120}
            switch |= {"prev_state": 1, "next_comm": names[tid], "next_pid": tid, "next_prio": 120}
            bundle.event.add(timestamp=time_ns, pid=previous_tid, sched_switch=switch)
        if index % 8 == 7:
            bundle.event.add(timestamp=time_ns, cpu_idle={"state": 1, "cpu_id": cpu})
        elif index % 8 == 0:
            bundle.event.add(timestamp=time_ns, cpu_idle={"state": 2**32 - 1, "cpu_id": cpu})
    if is_compact:
        compact = bundle.compact_sched
        name_indexes = [list(names).index(tid) for tid in tids]
        compact.intern_table.extend(names.values())
        compact.switch_timestamp.extend(np.diff(times_ns, prepend=0).tolist())
        compact.switch_prev_state.extend([1] * len(tids))
        compact.switch_next_pid.extend(tids)
        compact.switch_next_prio.extend([120] * len(tids))
        compact.switch_next_comm_index.extend(name_indexes)
        compact.waking_timestamp.extend(np.diff(times_ns[::2], prepend=0).tolist())
        compact.waking_pid.extend(tids[::2])
        compact.waking_target_cpu.extend([cpu] * len(tids[::2]))
        compact.waking_prio.extend([120] * len(tids[::2]))
        compact.waking_comm_index.extend(name_indexes[::2])
    return trace


def write_trace(path, is_compact, byte_count):
    random = np.random.default_rng(0)
    templates = [
        build_bundle(index % CPU_COUNT, is_compact, random) for index in range(TEMPLATE_COUNT * CPU_COUNT)
    ]
    with path.open("wb") as file:
        index = 0
        while file.tell() < byte_count:
            trace = Trace()
            trace.CopyFrom(templates[index % len(templates)])
            bundle = trace.packet[0].ftrace_events
            offset_ns = FIRST_NS + index // CPU_COUNT * BUNDLE_NS
            for event in bundle.event:
                event.timestamp += offset_ns
            if is_compact:
                bundle.compact_sched.switch_timestamp[0] += offset_ns
                bundle.compact_sched.waking_timestamp[0] += offset_ns
            file.write(trace.SerializeToString())
            index += 1


def walk_with_protobuf(path):
    """Parse the file and sum each thread's time. It reads no name, keeps no record and writes no file."""
    cpu_time_ns = Counter()
    running = {}
    switch_count = 0
    for packet in Trace.FromString(path.read_bytes()).packet:
        bundle = packet.ftrace_events
        since_ns, running_tid = running.get(bundle.cpu, (0, 0))
        for event in bundle.event:
            if event.HasField("sched_switch"):
                time_ns = event.timestamp
                cpu_time_ns[running_tid] += time_ns - since_ns
                since_ns = time_ns
                running_tid = event.sched_switch.next_pid
                switch_count += 1
        compact = bundle.compact_sched
        time_ns = 0
        for step_ns, tid in zip(compact.switch_timestamp, compact.switch_next_pid, strict=True):
            time_ns += step_ns
            cpu_time_ns[running_tid] += time_ns - since_ns
            since_ns = time_ns
            running_tid = tid
        switch_count += len(compact.switch_timestamp)
        running[bundle.cpu] = since_ns, running_tid
    return switch_count


def import_with_api(path):
    from powermemo_gui import import_run

    with import_run(path.with_suffix(".h5"), activity=path, overwrite=True) as run:
        return run.file.arrays["activity/0/switches"].row_count


def import_with_command(path):
    arguments = ["import", "--activity", path, "-o", path.with_suffix(".h5"), "--force"]
    subprocess.run([sys.executable, "-m", "powermemo_gui", *arguments], check=True, capture_output=True)


def main(directory):
    path = directory / "trace.perfetto-trace"
    for label, is_compact in (("compact", True), ("plain", False)):
        write_trace(path, is_compact, TRACE_BYTES)
        peer = time_in_subprocess(walk_with_protobuf, path, repeats=3)
        ours = time_in_subprocess(import_with_api, path, repeats=3)
        assert peer.result == ours.result
        print_result(f"{label}: switches", f"{ours.result:,}")
        print_result(f"{label}: a walk with Python's protobuf", peer)
        print_result(f"{label}: Python API", ours)
        print_verdict(f"{label}: speed against the peer", peer.median_s / ours.median_s, 2)
        print_result(
            f"{label}: powermemo import, with its table", time_calls(import_with_command, path, repeats=3)
        )
        write_trace(path, is_compact, 4 * TRACE_BYTES)
        large = time_in_subprocess(import_with_api, path, repeats=1)
        print_result(f"{label}, 400 MB: Python API", large)
        print_verdict(
            f"{label}: peak memory, 400 MB over 100 MB", large.peak_mb / ours.peak_mb, 1.2, at_most=True
        )
