"""The recorder's scans of /proc: thread groups, parents and full process names."""

from typing import NamedTuple

import numpy as np

from powermemo_gui.core.arrays import Ints
from powermemo_gui.core.records import StringTable
from powermemo_gui.importers.ftrace.syntax import UNKNOWN
from powermemo_gui.importers.perfetto import schema
from powermemo_gui.importers.perfetto.events import concatenate_columns, intern_names
from powermemo_gui.importers.perfetto.limits import check_tids
from powermemo_gui.importers.perfetto.wire import Messages


class TreeEntries(NamedTuple):
    """Threads and processes as scanned at a boot time. A thread has `UNKNOWN` as `ppid`."""

    time_ns: Ints
    tid: Ints
    tgid: Ints
    ppid: Ints
    name: Ints


def decode_process_trees(trees: Messages, time_ns: Ints, names: StringTable) -> TreeEntries:
    """Return the entries of `trees`, which were scanned at `time_ns`."""
    fields = schema.PROCESS_TREE.decode(trees)
    threads = fields.repeated["threads"]
    thread_fields = schema.THREAD.decode(threads)
    thread_entries = TreeEntries(
        time_ns[threads.parent],
        check_tids(thread_fields.numbers["tid"]),
        check_tids(thread_fields.numbers["tgid"]),
        np.full(len(threads), UNKNOWN),
        intern_names(thread_fields.nested["name"], names),
    )
    processes = fields.repeated["processes"]
    process_fields = schema.PROCESS.decode(processes)
    arguments = process_fields.repeated["cmdline"]
    named, first_argument = np.unique(arguments.parent, return_index=True)
    name = np.full(len(processes), UNKNOWN, np.int32)
    name[named] = intern_names(arguments.select_ranges(first_argument), names, _strip_directory)
    pid = check_tids(process_fields.numbers["pid"])
    ppid = process_fields.numbers["ppid"].clip(min=0)
    process_entries = TreeEntries(time_ns[processes.parent], pid, pid, check_tids(ppid), name)
    return concatenate_columns([thread_entries, process_entries])


def _strip_directory(command: str) -> str:
    """Return a program's file name. A kernel thread's name, such as kworker/0:1, is no path."""
    if command.startswith(("/", "./", "../")):
        return command.partition(" ")[0].rpartition("/")[2]
    return command
