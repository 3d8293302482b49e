"""Android's power rails: cumulative energy counters, with their names, roles and CPUs."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from powermemo_gui.core.arrays import Ints
from powermemo_gui.core.streams import Channel, Formula, Rail, Role, Tap
from powermemo_gui.importers.perfetto import schema
from powermemo_gui.importers.perfetto.clocks import TraceClocks
from powermemo_gui.importers.perfetto.clusters import Clusters
from powermemo_gui.importers.perfetto.limits import MAX_TIME_NS, check_range
from powermemo_gui.importers.perfetto.meters import ReadingStore, TraceMeter, build_stream, check_rail_count
from powermemo_gui.importers.perfetto.wire import Fields

# The names that Perfetto's viewer shows, by how a Pixel's schematic name ends.
_DISPLAY_NAMES = {
    "VDD_CPUCL0": "cpu.little",
    "VDD_CPUCL0_M": "cpu.little.mem",
    "VDD_CPUCL1": "cpu.mid",
    "VDD_CPUCL1_M": "cpu.mid.mem",
    "VDD_CPUCL2": "cpu.big",
    "S2S_VDD_G3D": "gpu",
    "VDD_TPU": "tpu",
    "VDD_INT": "system.fabric",
    "VDD_MIF": "memory.interface",
    "VDDQ_MEM": "ddr.a",
    "VDD2L": "ddr.b",
    "VDD2H_MEM": "ddr.c",
    "VDD_AOC": "aoc.logic",
    "VDD_AOC_RET": "aoc.memory",
    "PWR_DISP": "display",
    "PWR_DISPLAY": "display",
    "PWR_MODEM": "modem",
    "PWR_RFFE": "radio.frontend",
    "PWR_MMWAVE": "mmwave",
    "PWR_WLAN_BT": "wifi.bt",
    "GNSS_CORE": "gps",
}
# Each session describes the same rails again, under indexes of its own.
_MAX_SESSIONS = 16
_CLUSTER_SIZES = ("LITTLE", "MID", "BIG", "PRIME")
_SUPPLY = re.compile(r"(PPVAR_)?(V?SYS|V?BATT?|BATTERY|VPH)(_PWR)?", re.IGNORECASE)


class RailCollector:
    """Call `add_packets` for each batch, then `build_meters`."""

    def __init__(self, clocks: TraceClocks) -> None:
        self._clocks = clocks
        self._readings = ReadingStore()
        self._name_of_index: dict[tuple[int, int], str] = {}
        self._subsystems: dict[str, str] = {}
        self._has_unnamed_readings = False

    def add_packets(self, packets: Fields) -> None:
        messages = packets.repeated["power_rails"]
        if not len(messages):
            return
        fields = schema.POWER_RAILS.decode(messages)
        self._add_descriptors(fields)
        readings = fields.repeated["energy_data"]
        numbers = schema.ENERGY_DATA.decode(readings).numbers
        time_ns = check_range("rail timestamp_ms", numbers["timestamp_ms"], MAX_TIME_NS // 10**6) * 10**6
        unstamped = np.flatnonzero(time_ns == 0)
        time_ns[unstamped] = self._clocks.convert_packet_times(
            packets, messages.parent[readings.parent[unstamped]]
        )
        rows = np.column_stack([time_ns, check_range("rail energy", numbers["energy"], 2**62)])
        sessions, session_index = np.unique(fields.numbers["session_uuid"], return_inverse=True)
        keys = session_index[readings.parent] << 32 | check_range("rail index", numbers["index"], 2**32 - 1)
        distinct_keys = np.unique(keys)
        check_rail_count(len(distinct_keys) // _MAX_SESSIONS)
        for key in distinct_keys.tolist():
            name = self._name_of_index.get((int(sessions[key >> 32]), key & 0xFFFFFFFF))
            if name is None:
                self._has_unnamed_readings = True
            else:
                self._readings.add_rows(name, rows[keys == key])

    def build_meters(
        self, find_clusters: Callable[[int], Clusters | None], notes: list[str]
    ) -> list[TraceMeter]:
        """Return a meter for each set of rails that were read at the same times, and add to `notes`.

        `find_clusters` takes the number of clusters that the rails' names imply.
        """
        if self._has_unnamed_readings:
            notes.append(
                "Some rail readings were left out, because the trace lacks their descriptors. A ring buffer "
                "may have overwritten them: give android.power a buffer of its own."
            )
        readings = {name: self._readings.get_rows(name) for name in self._readings.get_keys()}
        unusable = [name for name, rows in readings.items() if len(rows) < 2]
        if unusable:
            notes.append(f"Rails with a single reading were left out: {', '.join(unusable)}.")
        energy_uj = {name: rows[:, 1] for name, rows in readings.items() if len(rows) >= 2}
        rails = self._build_rails(energy_uj, find_clusters, notes)
        groups = defaultdict(list)
        for name in rails:
            groups[readings[name][:, 0].tobytes()].append(name)
        meters = []
        for index, names in enumerate(groups.values()):
            columns = {
                Channel(name, "J", "<i8", (0.0, 1e-6), cumulative=True): energy_uj[name] for name in names
            }
            stream_name = f"Power rails {index + 1}" if len(groups) > 1 else "Power rails"
            stream, block = build_stream(stream_name, readings[names[0]][:, 0], columns, None)
            meters.append(
                TraceMeter(stream, block, [replace(rails[name], stream=stream_name) for name in names])
            )
        return meters

    def _add_descriptors(self, fields: Fields) -> None:
        descriptors = fields.repeated["rail_descriptor"]
        described = schema.RAIL_DESCRIPTOR.decode(descriptors)
        for session, index, name, subsystem in zip(
            fields.numbers["session_uuid"][descriptors.parent].tolist(),
            described.numbers["index"].tolist(),
            described.nested["rail_name"].decode_strings(),
            described.nested["subsys_name"].decode_strings(),
            strict=True,
        ):
            self._name_of_index[session, index] = name or f"rail {index}"
            self._subsystems[name or f"rail {index}"] = subsystem
        check_rail_count(max(len(self._subsystems), len(self._name_of_index) // _MAX_SESSIONS))

    def _build_rails(
        self, energy_uj: dict[str, Ints], find_clusters: Callable[[int], Clusters | None], notes: list[str]
    ) -> dict[str, Rail]:
        """Return the rails by schematic name, those of the CPUs first."""
        labels = {name: f"{name} {self._subsystems[name]}".upper() for name in energy_uj}
        roles = {name: _choose_role(name, label) for name, label in labels.items()}
        cpu_labels = {name: label for name, label in labels.items() if roles[name] == "cpu"}
        display_names = _choose_display_names(list(energy_uj))
        cpus = _assign_clusters(cpu_labels, display_names, find_clusters, notes)
        return {
            name: Rail(display_names[name], roles[name], "", Formula(Tap(name)), cpus=cpus.get(name))
            for name in sorted(energy_uj, key=lambda name: (roles[name] != "cpu", cpus.get(name, ())))
        }


def _choose_display_names(schematic_names: list[str]) -> dict[str, str]:
    """Return the viewer's name for each rail that has one, unless two rails would share it."""
    chosen = {
        name: next((display for suffix, display in _DISPLAY_NAMES.items() if name.endswith(suffix)), name)
        for name in schematic_names
    }
    all_names = list(chosen.values())
    return {name: display if all_names.count(display) == 1 else name for name, display in chosen.items()}


def _choose_role(name: str, label: str) -> Role:
    if _SUPPLY.fullmatch(name):
        return "system"
    if "CPU" in label:
        return "cpu"
    return "wifi" if re.search(r"WLAN|WI-?FI", label) else "other"


def _assign_clusters(
    labels: dict[str, str],
    display_names: dict[str, str],
    find_clusters: Callable[[int], Clusters | None],
    notes: list[str],
) -> dict[str, tuple[int, ...]]:
    """Return the CPUs of each CPU rail whose cluster is known. A note says what was decided, and why."""
    ranks = _rank_clusters(labels)
    distinct_ranks = sorted(set(ranks.values()))
    clusters = find_clusters(len(distinct_ranks)) if distinct_ranks else None
    cpus = {}
    if clusters:
        cpus = {name: clusters.cpus[distinct_ranks.index(rank)] for name, rank in ranks.items()}
        ties = "; ".join(
            f"{display_names[name]} to CPU {', '.join(map(str, cpus[name]))}"
            for name in sorted(cpus, key=cpus.__getitem__)
        )
        notes.append(f"Rails were tied to clusters by {clusters.evidence}: {ties}.")
    untied = [display_names[name] for name in labels if name not in cpus]
    if untied:
        notes.append(
            f"The trace does not show which CPUs these rails feed, so each is split among the threads of all "
            f"CPUs: {', '.join(untied)}. To tie rails to clusters, record the data source linux.system_info."
        )
    return cpus


def _rank_clusters(labels: dict[str, str]) -> dict[str, int]:
    """Return a number that orders the clusters, for each rail whose label gives a cluster number or size."""
    numbers = {name: re.search(r"(?:CL|CLUSTER)_?(\d)", label) for name, label in labels.items()}
    ranks = {name: int(match[1]) for name, match in numbers.items() if match}
    return ranks or {
        name: rank
        for rank, size in enumerate(_CLUSTER_SIZES)
        for name, label in labels.items()
        if size in label
    }
