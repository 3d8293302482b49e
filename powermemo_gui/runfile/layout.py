"""The paths and record types in a run file. docs/run-file.md describes the same for readers."""

from pathlib import Path

import numpy as np

from powermemo_gui.core import counter_records as counters
from powermemo_gui.core import radio_records as radio
from powermemo_gui.core import records
from powermemo_gui.core import stack_records as stacks

FORMAT = "powermemo run"
FORMAT_VERSION = 1

SEGMENTS = "segments"
DETAILS = "details"
CONTENTS = "contents"
CLOCK_MAPS = "clock_maps"
DOCUMENTS = "documents"
PLAYED = "played.json"
MODEL = "model.json"
OUTPUT = "output"
ATTENUATION = "attenuation"
# The lists in `contents`.
LISTS = ("streams", "rails", "boots", "probed_clocks", "logged_clocks", "attenuators")

# `missing` samples were lost just before `row`.
GAP = np.dtype([("row", "<i8"), ("missing", "<i8")])
# The rows from `start` up to `end` begin and end with a clipped sample of that channel.
CLIPPED = np.dtype([("start", "<i8"), ("end", "<i8"), ("channel", "<i8")])
ATTENUATION_STEP = np.dtype([("host_ns", "<i8"), ("attenuation_db", "<f8"), ("attenuator", "<i8")])
# In the order of writing: nothing refers to what comes after it, and a span implies all before it.
ACTIVITY = {
    "names": np.dtype(np.uint8),
    "tasks": records.TASK,
    "switches": records.SWITCH,
    "markers": records.MARKER,
    "inherited": records.INHERITED,
    "intervals": records.INTERVAL,
    "sockets": radio.SOCKET,
    "packets": radio.PACKET,
    "frames": radio.FRAME,
    "links": radio.LINK,
    "labels": records.LABEL,
    "power": records.POWER,
    "pins": records.PIN,
    "events": counters.EVENT,
    "counts": counters.COUNT,
    "stretches": counters.COUNTER_READING,
    "periods": counters.PERIOD,
    "gauges": counters.GAUGE,
    "sites": stacks.SITE,
    "symbols": stacks.SYMBOL,
    "stack_sites": stacks.STACK_INDEX,
    "stack_depths": stacks.STACK_INDEX,
    "samples": stacks.SAMPLE,
    "spans": records.SPAN,
}


def make_counter_path(path: str) -> str:
    return f"{SEGMENTS}/{path}/rows"


def make_segment_path(path: str, index: int) -> str:
    return f"{SEGMENTS}/{path}/{index}"


def make_stream_path(index: int, part: str) -> str:
    return f"streams/{index}/{part}"


def make_channel_path(stream_index: int, index: int) -> str:
    return make_stream_path(stream_index, f"channel{index}")


def make_summary_path(rail_index: int, quantity: str, level: int) -> str:
    return f"summaries/{rail_index}/{quantity}/{level}"


def make_activity_path(boot_index: int, part: str) -> str:
    return f"activity/{boot_index}/{part}"


def make_probes_path(clock_index: int) -> str:
    return f"probes/{clock_index}"


def make_log_path(index: int) -> str:
    return f"logs/{index}"


def get_lock_name(path: Path) -> str:
    """Return the name of the lock that the writer of `path` holds."""
    return str(path.resolve())
