"""The Perfetto export, in Perfetto's own engine and viewer, and imported again."""

import threading
from collections import Counter
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

from powermemo_gui import export_run, import_run, open_run
from tests.support.lab import launch_chromium, open_page
from tests.support.runs import (
    IDLE,
    format_event,
    format_power_csv,
    format_switch,
    import_texts,
    index_by_name,
)
from tests.support.trace_processor import CPU_TIME_BY_TID, ERRORS, get_viewer_directory

A = ("a", 10)
B = ("b", 11)
PIXEL = "perfetto/pixel6pro-rails.perfetto-trace"


def export_and_import(run, directory, **options):
    export_run(run, directory / "export.pftrace", **options)
    return import_run(directory / "again.h5", activity=directory / "export.pftrace")


def get_column(table, column):
    return {(row["pid"], row["tid"], row["name"]): row[column] for row in table if row[column]}


def get_rail_energy(table):
    return {(row["rail"], row["role"], row["parent"], row["source"]): row["energy_j"] for row in table}


@pytest.fixture
def irregular_run(tmp_path):
    """A run with a gap in power, a reused PID, a suspend, a loss, and power before and after its log."""
    log = [
        format_switch(0.5, 0, IDLE, A),
        format_switch(0.5, 1, IDLE, B),
        format_switch(1.5, 0, A, IDLE, "X"),
        format_event(2, 1, B, "suspend_resume: machine_suspend[3] begin"),
        format_event(3, 1, B, "suspend_resume: machine_suspend[3] end"),
        format_switch(3.5, 0, IDLE, ("reuser", 10)),
        format_switch(5.5, 0, ("reuser", 10), IDLE),
        format_switch(6, 1, B, IDLE),
        "CPU:1 [LOST 5 EVENTS]",
        format_switch(7, 1, IDLE, B),
        format_switch(7.5, 1, B, IDLE),
        format_event(8.5, 0, IDLE, "cpu_idle: state=1 cpu_id=0"),
    ]
    return import_texts(tmp_path, format_power_csv([1, 2, 3, 4, "", 6, 7, 8, 9]), log)


def test_trace_processor_finds_the_tables_values(demo_path, tmp_path, trace_processor):
    run = open_run(demo_path)
    export_run(run, tmp_path / "export.pftrace", start_s=2, end_s=3)
    trace_processor.load(tmp_path / "export.pftrace")
    assert trace_processor.query(ERRORS) == []
    assert trace_processor.query("select distinct priority from sched") == [(120,)]
    expected_s = Counter()
    for row in run.threads(2, 3):
        if row["tid"]:
            expected_s[row["tid"]] += row["cpu_time_s"]
    actual_s = {tid: time_ns / 1e9 for tid, time_ns in trace_processor.query(CPU_TIME_BY_TID) if tid}
    assert actual_s == pytest.approx(+expected_s, abs=1e-6)
    energy_j = trace_processor.query(
        "select name, sum(value * duration) / 1e9 as energy from (select track_id, value, "
        "lead(ts) over (partition by track_id order by ts) - ts as duration from counter) "
        "join counter_track on track_id = counter_track.id where unit = 'W' group by name"
    )
    expected_j = {f"{row['rail']} power (simulated)": row["energy_j"] for row in run.rails(2, 3)}
    expected_j["(All rails) power (simulated)"] = run.rails(2, 3).total_j
    assert dict(energy_j) == pytest.approx(expected_j, rel=1e-6)
    frame_count = index_by_name(run.blocks(2, 3))["frame"]["calls"]
    assert trace_processor.query("select count(*) as value from slice where name = 'frame'") == [
        (frame_count,)
    ]


def test_trace_processor_distinguishes_reused_pids(irregular_run, tmp_path, trace_processor):
    export_run(irregular_run, tmp_path / "export.pftrace")
    trace_processor.load(tmp_path / "export.pftrace")
    assert trace_processor.query(ERRORS) == []
    assert trace_processor.query(
        "select process.name, sum(dur) / 1e9 as value from sched join thread using (utid) "
        "join process using (upid) where pid = 10 group by upid"
    ) == [("a", 1), ("reuser", 2)]


def test_round_trip_keeps_gaps_losses_suspends_and_lifetimes(irregular_run, tmp_path):
    reimported = export_and_import(irregular_run, tmp_path)
    assert len(get_column(irregular_run.threads(), "total_energy_j")) == 6
    for column in ("cpu_time_s", "total_energy_j"):
        assert get_column(reimported.threads(), column) == pytest.approx(
            get_column(irregular_run.threads(), column)
        )


def test_round_trip_keeps_cpu_time_energy_and_the_simulated_label(demo_path, tmp_path):
    run = open_run(demo_path)
    reimported = export_and_import(run, tmp_path, start_s=2, end_s=3)
    assert get_rail_energy(reimported.rails()) == pytest.approx(get_rail_energy(run.rails(2, 3)), rel=1e-6)
    for column in ("cpu_time_s", "cpu_energy_j"):
        expected = get_column(run.threads(2, 3, split="equal"), column)
        assert get_column(reimported.threads(split="equal"), column) == pytest.approx(expected, abs=1e-6)


def test_round_trip_keeps_a_phones_clusters_and_idle_states(samples, tmp_path):
    run = import_run(tmp_path / "run.h5", activity=samples / PIXEL)
    reimported = export_and_import(run, tmp_path)
    assert get_rail_energy(reimported.rails()) == pytest.approx(get_rail_energy(run.rails()))
    for column in ("cpu_time_s", "total_energy_j"):
        expected = get_column(run.threads(split="equal"), column)
        assert get_column(reimported.threads(split="equal"), column) == pytest.approx(expected, abs=1e-8)
    assert reimported.table("idle").column("time_s") == pytest.approx(run.table("idle").column("time_s"))


@contextmanager
def serve_viewer():
    handler = partial(SimpleHTTPRequestHandler, directory=get_viewer_directory())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


@pytest.mark.slow
def test_viewer_shows_power_tracks_without_scrolling(demo_path, tmp_path):
    export_run(open_run(demo_path), tmp_path / "export.pftrace", start_s=2, end_s=3)
    with serve_viewer() as url, launch_chromium() as browser:
        page = open_page(browser, service_workers="block")
        # The viewer also asks other hosts, and port 9001, for a trace.
        page.context.route(lambda request_url: not request_url.startswith(url), lambda route: route.abort())
        page.context.route_web_socket("**/*", lambda socket: socket.close())
        page.goto(url)
        page.set_input_files("input.trace_file", tmp_path / "export.pftrace")
        for name in ("(All rails) power", "CPU power"):
            title = page.locator(".pf-track__title", has_text=name).first
            title.wait_for()
            box = title.bounding_box()
            assert box["y"] + box["height"] < 700


def test_overlapping_calls_keep_their_end_times(tmp_path):
    run = import_texts(
        tmp_path, format_power_csv([1] * 8), blocks="name,start,end\nreq,1,3\nreq,2,5\nreq,3,4\n"
    )
    export_run(run, tmp_path / "t.pftrace")
    start_times = {}
    calls = []
    for packet in Trace.FromString((tmp_path / "t.pftrace").read_bytes()).packet:
        track_event = packet.track_event
        stack = start_times.setdefault(packet.track_event.track_uuid, [])
        if track_event.type == track_event.TYPE_SLICE_BEGIN and track_event.name == "req":
            stack.append(packet.timestamp / 1e9)
        elif track_event.type == track_event.TYPE_SLICE_END and stack:
            calls.append((stack.pop(), packet.timestamp / 1e9))
    assert sorted(calls) == [(1, 3), (2, 5), (3, 4)]


def test_trace_matches_table_times_and_energy(demo_path, tmp_path):
    run = open_run(demo_path)
    export_run(run, tmp_path / "t.pftrace", start_s=2, end_s=3)
    packets = Trace.FromString((tmp_path / "t.pftrace").read_bytes()).packet
    cpu_time_ns = Counter()
    for ftrace_event in (item for packet in packets for item in packet.ftrace_events.event):
        cpu_time_ns[ftrace_event.sched_switch.next_pid] -= ftrace_event.timestamp
        cpu_time_ns[ftrace_event.sched_switch.prev_pid] += ftrace_event.timestamp
    for row in (row for row in run.threads(2, 3) if row["tid"]):
        assert cpu_time_ns[row["tid"]] / 1e9 == pytest.approx(row["cpu_time_s"], abs=1e-6)
    (uuid,) = (
        packet.track_descriptor.uuid
        for packet in packets
        if packet.track_descriptor.name == "CPU power (simulated)"
    )
    time_ns, power_w = np.array(
        [
            (packet.timestamp, packet.track_event.double_counter_value)
            for packet in packets
            if packet.track_event.track_uuid == uuid
        ]
    ).T
    assert np.diff(time_ns, append=3e9) @ power_w / 1e9 == pytest.approx(
        run.rails(2, 3, "CPU").total_j, rel=1e-6
    )
    assert (
        sum(packet.track_event.name == "frame" for packet in packets)
        == index_by_name(run.blocks(2, 3))["frame"]["calls"]
    )
