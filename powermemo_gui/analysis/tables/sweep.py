"""The table `sweep`: rate and energy against attenuation, for each step of a scenario's sweeps."""

import json
from typing import Any

import numpy as np

from powermemo_gui.analysis.flags import Flag, format_flags
from powermemo_gui.analysis.tables.common_columns import COVERAGE, FLAGS, SOURCE, convert_to_cells
from powermemo_gui.analysis.tables.definition import DefaultExport, ResultsTab, TableDefinition
from powermemo_gui.analysis.tables.query import Row, TableData, TableQuery
from powermemo_gui.analysis.waveform.rails import integrate_outer_rails, merge_clipped_spans
from powermemo_gui.core.arrays import Array, Floats
from powermemo_gui.core.clocks import HOST
from powermemo_gui.core.spans import compute_overlap_s, contains_times
from powermemo_gui.core.table import Column
from powermemo_gui.runfile import layout
from powermemo_gui.runfile.reader import RunFile

COLUMNS = (
    Column("step", "Step", int),
    Column("start_s", "Start", unit="s", meaning="After it had settled"),
    Column("attenuation_db", "Attenuation", unit="dB", meaning="As applied"),
    Column("planned_dbm", "Planned", unit="dBm"),
    Column("signal_dbm", "Reported", unit="dBm", meaning="The median of what the target reported"),
    Column("goodput_bit_s", "Goodput", unit="bit/s", meaning="TCP and UDP payload, both ways"),
    Column("phy_rate_bit_s", "PHY rate", unit="bit/s", meaning="The mean over the bytes of data frames"),
    Column("retries_per_frame", "Retries", meaning="For each data frame"),
    Column("mean_power_w", "Mean power", unit="W", meaning="Of all rails, over measured time"),
    Column("energy_per_mb_j", "Energy a megabyte", unit="J", meaning="Mean power over goodput"),
    COVERAGE,
    FLAGS,
    SOURCE,
)
# The columns that share a plot against attenuation.
PLOTS = (
    ("signal_dbm", "planned_dbm"),
    ("goodput_bit_s", "phy_rate_bit_s"),
    ("retries_per_frame",),
    ("mean_power_w",),
    ("energy_per_mb_j",),
)


def read_played_scenario(run: RunFile) -> dict[str, Any]:
    """Return what the run's scenario did, in seconds from its `start_ns` on the host's clock; or {}."""
    return json.loads(run.documents.get(layout.PLAYED, "{}"))


def build_sweep(query: TableQuery) -> TableData:
    """Return a row for each step, clipped to the range. A step in which the link was down keeps its row."""
    run = query.context.file
    if not run.clock_graph.is_connected(HOST):
        return TableData([])
    span = query.span
    traffic = query.context.traffic
    scenario = read_played_scenario(run)
    attenuation_log = run.read_attenuation()
    host_transform = run.clock_graph.get_transform(HOST)
    clipped_spans_s = merge_clipped_spans(query.layers)
    connected_reports = _select_connected_reports(traffic.link_reports)
    rows = []
    for step, (start_s, end_s, level, attenuator) in enumerate(scenario["sweep"], 1):
        host_ns = scenario["start_ns"] + np.rint(np.array([start_s, end_s]) * 1e9).astype(np.int64)
        cuts_s = host_transform.timestamps_to_run_time(host_ns).clip(span.start_s, span.end_s)
        duration_s = cuts_s[1] - cuts_s[0]
        if duration_s <= span.epsilon_s:
            continue
        settings = attenuation_log[
            attenuation_log["attenuator"] == run.contents["attenuators"].index(attenuator)
        ]
        reports = _select_in_range(connected_reports, "time_s", cuts_s)
        packets = _select_in_range(traffic.packets, "time_s", cuts_s)
        (observed_s,) = compute_overlap_s(traffic.observed_s, cuts_s)
        goodput_bytes = packets["goodput_bytes"][contains_times(traffic.observed_s, packets["time_s"])].sum()
        goodput_bit_s = 8 * goodput_bytes / observed_s if observed_s > span.epsilon_s else np.nan
        _, (mean_w,), measured_s = integrate_outer_rails(query.layers, cuts_s, span)
        signals_dbm = reports["signal_dbm"][~np.isnan(reports["signal_dbm"])]
        values = {
            "start_s": cuts_s[0],
            "attenuation_db": settings["attenuation_db"][settings["host_ns"] < host_ns.mean()][-1],
            # A negative level is a signal; any other is an attenuation.
            "planned_dbm": level if level < 0 else np.nan,
            "signal_dbm": np.median(signals_dbm) if len(signals_dbm) else np.nan,
            "goodput_bit_s": goodput_bit_s,
            "mean_power_w": mean_w,
            "energy_per_mb_j": mean_w * 8e6 / goodput_bit_s if goodput_bit_s else np.nan,
            "coverage": span.compute_coverage(measured_s, np.diff(cuts_s))[0],
            **_compute_frame_statistics(_select_in_range(traffic.frames, "end_s", cuts_s), reports),
        }
        has_any_report = len(_select_in_range(traffic.link_reports, "time_s", cuts_s)) > 0
        conditions = {
            Flag.DISCONNECTED: has_any_report and not len(reports) and packets["sent"].all(),
            Flag.PARTIAL: duration_s < 0.99 * (end_s - start_s),
            Flag.LOST_RECORDS: compute_overlap_s(traffic.lost_s, cuts_s)[0] > span.epsilon_s,
            Flag.CLIPPED: compute_overlap_s(clipped_spans_s, cuts_s)[0] > span.epsilon_s,
        }
        row: Row = dict(zip(values, convert_to_cells(np.array(list(values.values()))), strict=True))
        row["step"] = step
        row["flags"] = format_flags(flag for flag, is_set in conditions.items() if is_set)
        rows.append(row)
    return TableData(rows)


def _select_connected_reports(reports: Array) -> Array:
    """Return the link reports made while the access point was heard.

    A driver repeats its last signal for seconds after the link is lost, so a report must also show newly
    received frames, unless the driver does not count beacons.
    """
    has_received = np.diff(reports["heard"], prepend=np.nan) > 0
    counts_beacons = has_received.sum() * 5 > reports["associated"].sum()
    return reports[(reports["associated"] > 0) & (has_received | (not counts_beacons))]


def _select_in_range(records: Array, time_field: str, cuts_s: Floats) -> Array:
    start, stop = np.searchsorted(records[time_field], cuts_s)
    return records[start:stop]


def _compute_frame_statistics(frames: Array, reports: Array) -> dict[str, float]:
    """Return the PHY rate and retries. Retries come from the driver's counts if the frames lack them."""
    data_frames = frames[frames["is_data"]]
    rate_mbit_s = np.nan
    if data_frames["bytes"].any():
        rate_mbit_s = np.average(data_frames["mbit_s"], weights=data_frames["bytes"])
    tries = data_frames["tries"][~np.isnan(data_frames["tries"])]
    retries = np.nan
    if len(tries):
        retries = float(np.mean(tries - 1))
    elif len(reports) > 1:
        sent_count = reports["tx_frames"][-1] - reports["tx_frames"][0]
        if sent_count > 0:
            retries = (reports["tx_retries"][-1] - reports["tx_retries"][0]) / sent_count
    return {"phy_rate_bit_s": float(rate_mbit_s) * 1e6, "retries_per_frame": retries}


TABLE = TableDefinition(
    name="sweep",
    title="Sweep",
    columns=COLUMNS,
    build=build_sweep,
    order=170,
    applies_to=lambda context: bool(read_played_scenario(context.file).get("sweep")),
    tab=ResultsTab(order=90),
    export=DefaultExport(order=90),
)
