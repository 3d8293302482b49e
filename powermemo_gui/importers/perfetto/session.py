"""What a trace says about its own recording: its start, its buffers and the machine's CPUs."""

import numpy as np

from powermemo_gui.importers.perfetto import schema
from powermemo_gui.importers.perfetto.clocks import TraceClocks
from powermemo_gui.importers.perfetto.limits import MAX_TIME_NS, check_cpus
from powermemo_gui.importers.perfetto.wire import Fields, Messages

_START_OF_TRACE = 1


class SessionInfo:
    """`lacks_start` and `lacks_end` say that a full buffer overwrote or discarded packets.

    `cpu_types` has the capacity and the ascending frequencies in kHz of each CPU, if the trace gives them.
    """

    def __init__(self, clocks: TraceClocks) -> None:
        self.lacks_start = False
        self.lacks_end = False
        self.cpu_count = 0
        self.cpu_types: list[tuple[int, tuple[int, ...]]] = []
        self._clocks = clocks
        self._preserves_kernel_buffer = False
        self._tracing_started_ns: list[int] = []
        self._ftrace_started_ns: list[int] = []

    def add_packets(self, packets: Fields) -> None:
        service_events = packets.repeated["service_event"]
        is_start = schema.SERVICE_EVENT.decode(service_events).numbers["tracing_started"] != 0
        start_ns = self._clocks.convert_packet_times(packets, service_events.parent[is_start])
        self._tracing_started_ns += start_ns.tolist()
        buffers = schema.TRACE_STATS.decode(packets.repeated["trace_stats"]).repeated["buffer_stats"]
        buffer_stats = schema.BUFFER_STATS.decode(buffers).numbers
        self.lacks_start |= bool(buffer_stats["chunks_overwritten"].any())
        self.lacks_end |= bool(buffer_stats["chunks_discarded"].any())
        self._add_configs(packets.repeated["trace_config"])
        self._add_ftrace_stats(packets.repeated["ftrace_stats"])
        self._add_cpu_info(packets.repeated["cpu_info"])

    def get_start_ns(self) -> int:
        """Return the boot time at which tracing started, or 0 if the trace does not say.

        Earlier ftrace events were left in the kernel's buffers by another session.
        """
        return 0 if self._preserves_kernel_buffer else min(self._tracing_started_ns, default=0)

    def estimate_start_ns(self) -> int:
        """As `get_start_ns`, but for an older recorder return a time at or shortly before the start."""
        is_stated = self._tracing_started_ns or self._preserves_kernel_buffer
        if is_stated or not self._ftrace_started_ns or self._clocks.first_snapshot_ns is None:
            return self.get_start_ns()
        # Either of these two may follow the session's first events, but not both.
        return min(*self._ftrace_started_ns, self._clocks.first_snapshot_ns)

    def _add_configs(self, configs: Messages) -> None:
        sources = schema.TRACE_CONFIG.decode(configs).repeated["data_sources"]
        source_configs = schema.DATA_SOURCE.decode(sources).nested["config"]
        ftrace_configs = schema.DATA_SOURCE_CONFIG.decode(source_configs).nested["ftrace_config"]
        if schema.FTRACE_CONFIG.decode(ftrace_configs).numbers["preserve_ftrace_buffer"].any():
            self._preserves_kernel_buffer = True
            self.lacks_start = True  # each CPU's ring buffer reaches back to a different time

    def _add_ftrace_stats(self, messages: Messages) -> None:
        stats = schema.FTRACE_STATS.decode(messages)
        cpu_stats = stats.repeated["cpu_stats"]
        numbers = schema.FTRACE_CPU_STATS.decode(cpu_stats).numbers
        self.cpu_count = max(self.cpu_count, int(check_cpus(numbers["cpu"]).max(initial=-1)) + 1)
        now_s = numbers["now_ts"].view(np.float64)
        is_start = stats.numbers["phase"][cpu_stats.parent] == _START_OF_TRACE
        start_s = now_s[is_start & (now_s > 0) & (now_s < MAX_TIME_NS / 1e9)]
        if len(start_s):
            self._ftrace_started_ns.append(int(start_s.min() * 1e9))

    def _add_cpu_info(self, messages: Messages) -> None:
        if not len(messages):
            return
        cpus = schema.CPU_INFO.decode(messages.select_ranges(np.array([-1]))).repeated["cpus"]
        check_cpus(np.arange(len(cpus)))
        fields = schema.CPU.decode(cpus)
        frequencies = fields.repeated["frequencies"]
        bounds = np.searchsorted(frequencies.parent, np.arange(len(cpus) + 1))
        self.cpu_types = [
            (capacity, tuple(sorted(frequencies.start[bounds[cpu] : bounds[cpu + 1]].tolist())))
            for cpu, capacity in enumerate(fields.numbers["capacity"].tolist())
        ]
        self.cpu_count = max(self.cpu_count, len(cpus))
