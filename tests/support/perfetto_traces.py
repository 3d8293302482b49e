"""Small Perfetto traces, built with Perfetto's own protobuf classes."""

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

from powermemo_gui import import_run

IDLE = ("swapper", 0)
SLEEPING = 1
DEAD = 16
FTRACE_SEQUENCE = 2
BOOT_NS = 1000 * 10**9


def to_ns(time_s):
    """Return the boot time of `time_s` after the trace's nominal start."""
    return BOOT_NS + round(time_s * 1e9)


class TraceBuilder:
    """A thread is (name, tid). With `compact`, switches are written as compact_sched."""

    def __init__(self, compact=True):
        self.trace = Trace()
        self._compact = compact

    def add_packet(self, time_s=None, **fields):
        if time_s is not None:
            fields["timestamp"] = to_ns(time_s)
        return self.trace.packet.add(**{"trusted_packet_sequence_id": 1} | fields)

    def add_bundle(self, cpu, switches=(), events=(), dropped=False, **fields):
        """A switch is (time_s, previous, next[, state]). An event is (time_s, tid, field, payload)."""
        packet = self.add_packet(trusted_packet_sequence_id=FTRACE_SEQUENCE, ftrace_events=fields)
        if dropped:
            packet.previous_packet_dropped = 1
        bundle = packet.ftrace_events
        bundle.cpu = cpu
        events = list(events)
        last_ns = 0
        for time_s, previous, following, *states in switches:
            state = states[0] if states else SLEEPING
            if not self._compact:
                payload = {"prev_comm": previous[0], "prev_pid": previous[1], "prev_state": state}
                payload |= {"next_comm": following[0], "next_pid": following[1], "next_prio": 120}
                events.append((time_s, previous[1], "sched_switch", payload))
                continue
            compact = bundle.compact_sched
            if following[0] not in compact.intern_table:
                compact.intern_table.append(following[0])
            compact.switch_timestamp.append(to_ns(time_s) - last_ns)
            compact.switch_prev_state.append(state)
            compact.switch_next_pid.append(following[1])
            compact.switch_next_prio.append(120)
            compact.switch_next_comm_index.append(list(compact.intern_table).index(following[0]))
            last_ns = to_ns(time_s)
        for time_s, tid, field, payload in sorted(events, key=lambda event: event[0]):
            bundle.event.add(timestamp=to_ns(time_s), pid=tid, **{field: payload})
        return packet

    def add_rails(self, power_w, times_s):
        """`power_w` maps (rail name, subsystem) to a constant power."""
        descriptors = [
            {"index": index, "rail_name": name, "subsys_name": subsystem}
            for index, (name, subsystem) in enumerate(power_w)
        ]
        self.add_packet(times_s[0], power_rails={"rail_descriptor": descriptors})
        for time_s in times_s:
            readings = [
                {
                    "index": index,
                    "timestamp_ms": to_ns(time_s) // 10**6,
                    "energy": round(watts * to_ns(time_s) / 1000),
                }
                for index, watts in enumerate(power_w.values())
            ]
            self.add_packet(time_s, power_rails={"energy_data": readings})

    def serialize(self):
        return self.trace.SerializeToString()

    def import_run(self, directory, **options):
        return import_bytes(directory, self.serialize(), **options)


def import_bytes(directory, data, name="test.perfetto-trace", **options):
    path = directory / name
    path.write_bytes(data)
    return import_run(directory / "run.h5", activity=path, overwrite=True, **options)


def get_cpu_times(table):
    """Return the CPU time of each row that is a process or a thread, by name."""
    return {row["name"]: row["cpu_time_s"] for row in table if row["pid"]}
