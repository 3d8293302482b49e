"""Wi-Fi attribution against a sample-by-sample reference."""

from collections import Counter
from random import Random

import numpy as np
import pytest

from powermemo_gui import open_run, run_experiment
from powermemo_gui.core import radio_records as radio
from powermemo_gui.core import records
from powermemo_gui.core.clocks import ClockMap
from powermemo_gui.core.files import get_resource_path
from powermemo_gui.core.streams import Block, Channel, Formula, Rail, Stream, Tap
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.writer import RunWriter
from tests.support.benches import write_bench
from tests.support.runs import assert_energy_conserved, index_by_name

# A frame of 1,226 bytes at 1 Mbit/s lasts for one sample.
TICK_S = 0.01
TICK_NS = 10**7
FRAME_BYTES = 1226
QUIET_W = 0.125
CAP_TICKS = 50
NAMES = ["A", "B", "[unattributed]"]


def make_records(dtype, count, **fields):
    rows = np.zeros(count, dtype)
    for name, values in fields.items():
        rows[name] = values
    return rows


def write_wifi_run(path, watts, frames, lost=()):
    """`frames` maps a tick to 0 for A, 1 for B, 2 for an unowned port, or 3 for a beacon."""
    ticks = np.array(list(frames))
    sender = np.array(list(frames.values()))
    data = sender < 3
    flows = {"protocol": radio.TCP, "remote_port": 80}
    spans = [(0, len(watts) * TICK_NS, records.SpanKind.LOGGED, -1)]
    spans += [(tick * TICK_NS, (tick + 1) * TICK_NS, records.SpanKind.PACKETS_LOST, -1) for tick in lost]
    sent = {
        "time_ns": ticks[data] * TICK_NS,
        "id": ticks[data] + 1,
        "sent": 1,
        "local_port": sender[data] + 1,
    }
    on_air = {"time_ns": (ticks + 1) * TICK_NS, "id": ticks + 1, "sent": data, "kind": 2 * ~data, "tries": 1}
    activity = records.Activity(
        records.Boot("board", 1, "module", "module"),
        ("A", "B"),
        np.array([(n, 10 + n, n, -1, n, records.NEVER_NS) for n in (0, 1)], records.TASK),
        np.array([(0, 0, -1, -1)], records.SWITCH),
        spans=np.array(spans, records.SPAN),
        packets=make_records(radio.PACKET, data.sum(), bytes=1172, header_bytes=52, **sent, **flows),
        frames=make_records(
            radio.FRAME, len(sender), bytes=FRAME_BYTES, phy=radio.Phy.B, rate=10, delivered=1, **on_air
        ),
        sockets=make_records(radio.SOCKET, 2, task=[0, 1], local_port=[1, 2], **flows),
    )
    stream = Stream("meter", "meter", "simulated", (Channel("power", "W"),), 1 / TICK_S)
    rail = Rail("radio", "wifi", "meter", Formula(Tap("power")))
    with RunWriter(path, RunDetails("case"), [stream], [rail], overwrite=True) as writer:
        writer.append_samples("meter", Block([np.array(watts, float)], 0))
        writer.append_activity(activity)
        writer.put_clock_maps([ClockMap("board", "meter", (0,), (0,), "test")])
        writer.finish(status="complete")
    return open_run(path)


def compute_reference_energy(watts, frames, lost, first, last):
    energy_j = Counter()
    tail_j = Counter()
    owner = None
    last_frame_tick = 0
    for tick, power_w in enumerate(watts):
        sender = frames.get(tick, 3)
        weight_s = TICK_S * (first <= tick < last)
        if sender < 2:
            owner = NAMES[sender]
            last_frame_tick = tick
        elif power_w <= QUIET_W or tick - last_frame_tick > CAP_TICKS:
            owner = None
        if tick in lost or sender < 3:
            energy_j["[unattributed]" if tick in lost else NAMES[sender]] += power_w * weight_s
            continue
        above_w = power_w - QUIET_W if owner else 0
        energy_j[owner] += above_w * weight_s
        tail_j[owner] += above_w * weight_s
        energy_j["[idle]"] += (power_w - above_w) * weight_s
    return energy_j, tail_j


@pytest.mark.parametrize("seed", range(25))
def test_airtime_tail_and_idle_energy_match_the_reference(tmp_path, seed):
    random = Random(seed)
    watts = [QUIET_W] * 700
    frames = {
        tick: random.randrange(4) for tick in sorted(random.sample(range(200, 600), random.randint(2, 30)))
    }
    for tick in frames:
        for later in range(tick, tick + random.choice([1, 2, 9, 70])):
            watts[later] = random.randint(2, 16) / 8
    lost = random.sample(range(200, 600), random.choice([0, 3]))
    run = write_wifi_run(tmp_path / "run.h5", watts, frames, lost)
    for first, last in ((0, 700), sorted(random.sample(range(700), 2))):
        energy_j, tail_j = compute_reference_energy(watts, frames, lost, first, last)
        rows = index_by_name(run.processes(first * TICK_S, last * TICK_S))
        for name in (*NAMES, "[idle]"):
            row = rows.get(name, {})
            actual = row.get("wifi_energy_j") or 0, row.get("wifi_tail_j") or 0
            assert actual == pytest.approx((energy_j[name], tail_j[name]), abs=1e-9)
        assert_energy_conserved(run, first * TICK_S, last * TICK_S)
    assert index_by_name(run.processes()).get("A", {}).get("tx_bytes", 0) == 1172 * list(
        frames.values()
    ).count(0)


def test_packets_table_has_airtime_and_tail_energy(tmp_path):
    watts = [QUIET_W] * 100 + [1, 0.625, 0.625, 2, 1.125] + [QUIET_W] * 100
    rows = write_wifi_run(tmp_path / "run.h5", watts, {100: 0, 103: 1}).table("packets")
    assert rows.column("name") == ["A", "B"] and rows.column("airtime_s") == pytest.approx([0.01, 0.01])
    assert rows.column("energy_j") + rows.column("tail_j") == pytest.approx([0.02, 0.03, 0.01, 0.01])


SCRIPT = "camera 14 &\nencoder 14 &\nuploader 14 &\nsleep 3\nmail 6\nwait"


@pytest.mark.parametrize(
    ("one_rail", "rate_hz", "tolerance"), [(False, 100_000, 0.01), (True, 100_000, 0.03), (True, 1000, 0.1)]
)
def test_wifi_energy_matches_simulator_truth(tmp_path, one_rail, rate_hz, tolerance):
    bench = write_bench(tmp_path, {"virtual": {"one_rail": one_rail, "rate_hz": rate_hz, "seed": 5}})
    settings = {"script": SCRIPT, "scenario": "signal -60\nramp to -86 in 15", "duration_s": None}
    run = run_experiment(tmp_path / "run.h5", fast=True, bench=bench, **settings)
    rows = index_by_name(run.processes())
    truth = index_by_name(run.table("truth"))
    for name in ("uploader", "mail"):
        expected_j = truth[name]["wifi_above_quiet_j" if one_rail else "wifi_energy_j"]
        assert rows[name]["wifi_energy_j"] == pytest.approx(expected_j, rel=tolerance)
        assert ("wifi-estimated" in rows[name]["flags"].split()) == one_rail
    assert rows["camera"]["wifi_energy_j"] == 0
    assert_energy_conserved(run)
    assert_energy_conserved(run, 3.3337, 7.1)


def test_signal_aware_mail_client_uses_less_energy(tmp_path):
    naive, aware = (
        index_by_name(
            run_experiment(tmp_path / name, get_resource_path(f"examples/{name}.toml"), fast=True).processes()
        )[program]
        for name, program in (("mail-naive", "mail"), ("mail-aware", "mail-aware"))
    )
    assert naive["rx_bytes"] == aware["rx_bytes"] == pytest.approx(10e6 * 1500 / 1448, rel=0.002)
    assert aware["total_energy_j"] < naive["total_energy_j"]
