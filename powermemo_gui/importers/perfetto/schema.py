"""The fields of Perfetto's messages that the importer reads, under their names in Perfetto's schema."""

from powermemo_gui.importers.perfetto.wire import Schema

ABSENT = -(2**63)

TRACE = Schema("Trace", repeated={"packet": 1})
PACKET = Schema(
    "TracePacket",
    numbers={
        "timestamp": 8,
        "trusted_packet_sequence_id": 10,
        "previous_packet_dropped": 42,
        "timestamp_clock_id": 58,
        "machine_id": 98,
    },
    repeated={
        "ftrace_events": 1,
        "process_tree": 2,
        "clock_snapshot": 6,
        "sys_stats": 7,
        "track_event": 11,
        "interned_data": 12,
        "trace_config": 33,
        "ftrace_stats": 34,
        "trace_stats": 35,
        "battery": 38,
        "power_rails": 40,
        "compressed_packets": 50,
        "track_descriptor": 60,
        "cpu_info": 67,
        "service_event": 69,
        "zstd_compressed_packets": 133,
    },
)

BUNDLE = Schema(
    "FtraceEventBundle",
    numbers={
        "cpu": 1,
        "lost_events": 3,
        "ftrace_clock": 5,
        "ftrace_timestamp": 6,
        "boot_timestamp": 7,
        "previous_bundle_end_timestamp": 10,
    },
    nested={"compact_sched": 4},
    repeated={"event": 2, "error": 8},
)
COMPACT_SCHED = Schema(
    "FtraceEventBundle.CompactSched",
    nested={"switch_timestamp": 1, "switch_prev_state": 2, "switch_next_pid": 3, "switch_next_comm_index": 6},
    repeated={"intern_table": 5},
)
EVENT = Schema(
    "FtraceEvent",
    numbers={"timestamp": 1, "pid": 2},
    repeated={
        "print": 3,
        "sched_switch": 4,
        "cpu_frequency": 11,
        "cpu_idle": 13,
        "irq_handler_entry": 36,
        "suspend_resume": 113,
        "task_newtask": 235,
        "task_rename": 236,
        "sched_process_exec": 237,
        "sched_process_exit": 238,
        "sched_process_fork": 239,
        "wakeup_source_activate": 404,
        "suspend_resume_minimal": 481,
        "hrtimer_expire_entry": 553,
        "timer_expire_entry": 557,
    },
)
SWITCH = Schema(
    "SchedSwitchFtraceEvent",
    numbers={"prev_pid": 2, "prev_state": 4, "next_pid": 6},
    nested={"prev_comm": 1, "next_comm": 5},
)
PRINT = Schema("PrintFtraceEvent", nested={"buf": 2})
CPU_FREQUENCY = Schema("CpuFrequencyFtraceEvent", numbers={"state": 1, "cpu_id": 2})
CPU_IDLE = Schema("CpuIdleFtraceEvent", numbers={"state": 1, "cpu_id": 2})
IRQ = Schema("IrqHandlerEntryFtraceEvent", nested={"name": 2})
WAKEUP_SOURCE = Schema("WakeupSourceActivateFtraceEvent", nested={"name": 1})
HRTIMER = Schema("HrtimerExpireEntryFtraceEvent", numbers={"function": 3})
TIMER = Schema("TimerExpireEntryFtraceEvent", numbers={"function": 3})
SUSPEND = Schema("SuspendResumeFtraceEvent", numbers={"start": 3}, nested={"action": 1})
MINIMAL_SUSPEND = Schema("SuspendResumeMinimalFtraceEvent", numbers={"start": 1})
NEW_TASK = Schema("TaskNewtaskFtraceEvent", numbers={"pid": 1, "clone_flags": 3}, nested={"comm": 2})
RENAME = Schema("TaskRenameFtraceEvent", numbers={"pid": 1}, nested={"newcomm": 3})
EXEC = Schema("SchedProcessExecFtraceEvent", numbers={"pid": 2}, nested={"filename": 1})
EXIT = Schema("SchedProcessExitFtraceEvent", numbers={"pid": 2}, nested={"comm": 1})
FORK = Schema("SchedProcessForkFtraceEvent", numbers={"child_pid": 4}, nested={"child_comm": 3})
INTERNED_DATA = Schema("InternedData", repeated={"kernel_symbols": 26})
INTERNED_STRING = Schema("InternedString", numbers={"iid": 1}, nested={"str": 2})

PROCESS_TREE = Schema("ProcessTree", repeated={"processes": 1, "threads": 2})
PROCESS = Schema("ProcessTree.Process", numbers={"pid": 1, "ppid": 2}, repeated={"cmdline": 3})
THREAD = Schema("ProcessTree.Thread", numbers={"tid": 1, "tgid": 3}, nested={"name": 2})

CLOCK_SNAPSHOT = Schema("ClockSnapshot", repeated={"clocks": 1})
CLOCK = Schema("ClockSnapshot.Clock", numbers={"clock_id": 1, "timestamp": 2})
SERVICE_EVENT = Schema("TracingServiceEvent", numbers={"tracing_started": 2})
TRACE_CONFIG = Schema("TraceConfig", repeated={"data_sources": 2})
DATA_SOURCE = Schema("TraceConfig.DataSource", nested={"config": 1})
DATA_SOURCE_CONFIG = Schema("DataSourceConfig", nested={"ftrace_config": 100})
FTRACE_CONFIG = Schema("FtraceConfig", numbers={"preserve_ftrace_buffer": 23})
TRACE_STATS = Schema("TraceStats", repeated={"buffer_stats": 1})
BUFFER_STATS = Schema("TraceStats.BufferStats", numbers={"chunks_overwritten": 3, "chunks_discarded": 18})
FTRACE_STATS = Schema("FtraceStats", numbers={"phase": 1}, repeated={"cpu_stats": 2})
FTRACE_CPU_STATS = Schema("FtraceCpuStats", numbers={"cpu": 1, "now_ts": 7})
CPU_INFO = Schema("CpuInfo", repeated={"cpus": 1})
CPU = Schema("CpuInfo.Cpu", numbers={"capacity": 3}, repeated_numbers={"frequencies": 2})
SYS_STATS = Schema("SysStats", repeated_numbers={"cpufreq_khz": 11})

POWER_RAILS = Schema(
    "PowerRails", numbers={"session_uuid": 3}, repeated={"rail_descriptor": 1, "energy_data": 2}
)
RAIL_DESCRIPTOR = Schema(
    "PowerRails.RailDescriptor", numbers={"index": 1}, nested={"rail_name": 2, "subsys_name": 3}
)
ENERGY_DATA = Schema("PowerRails.EnergyData", numbers={"index": 1, "timestamp_ms": 2, "energy": 3})
BATTERY = Schema(
    "BatteryCounters",
    numbers={"charge_counter_uah": 1, "current_ua": 3, "energy_counter_uwh": 6, "voltage_uv": 7},
    nested={"name": 5},
    default=ABSENT,
)
TRACK_DESCRIPTOR = Schema("TrackDescriptor", numbers={"uuid": 1}, nested={"description": 14})
TRACK_EVENT = Schema("TrackEvent", numbers={"type": 9, "track_uuid": 11, "double_counter_value": 44})
