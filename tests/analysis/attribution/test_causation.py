"""Energy goes to the block, call or wake-up that caused it, although the meter shows it later."""

import numpy as np
import pytest
from scipy.signal import lfilter

from tests.support.runs import (
    IDLE,
    format_marker,
    format_power_csv,
    format_switch,
    import_texts,
    index_by_name,
)

TICK_S = 1e-4
IDLE_W = 0.05
BLOCK_W = {"cheap": 0.2, "costly": 1.5}
APP = ("app", 10)


@pytest.fixture(params=[(5e-3, 10), (0, 500)], ids=["1 kS/s behind 5 ms", "20 S/s"])
def run(request, tmp_path):
    """A thread wakes about 15 times a second, and runs two blocks of a few milliseconds each."""
    time_constant_s, period_ticks = request.param
    random = np.random.default_rng(5)
    power_w = np.full(100_000, IDLE_W)
    log = [format_switch(0, 0, APP, IDLE)]
    tick = 500
    while tick < 98_000:
        log.append(format_switch(tick * TICK_S, 0, IDLE, APP))
        for name, block_w in BLOCK_W.items():
            end = tick + random.integers(5, 60)
            log += [format_marker(tick * TICK_S, 0, APP, name), format_marker(end * TICK_S, 0, APP)]
            power_w[tick:end] += block_w
            tick = end
        log.append(format_switch(tick * TICK_S, 0, APP, IDLE))
        tick += random.integers(100, 1000)
    decay = np.exp(-TICK_S / time_constant_s) if time_constant_s else 0
    samples_w = (
        (lfilter([1 - decay], [1, -decay], power_w - IDLE_W) + IDLE_W).reshape(-1, period_ticks).mean(1)
    )
    log.append(format_switch(10, 0, IDLE, APP))
    return import_texts(tmp_path, format_power_csv(samples_w, period_ticks * TICK_S), log)


def test_blocks_of_one_thread_get_their_own_power(run):
    rows = index_by_name(run.blocks())
    for name, block_w in BLOCK_W.items():
        assert rows[name]["energy_j"] == pytest.approx(
            (block_w + IDLE_W) * rows[name]["cpu_time_s"], rel=0.02
        )
    assert index_by_name(run.blocks(split="equal"))["costly"]["energy_j"] < 0.6 * rows["costly"]["energy_j"]


def test_each_call_gets_its_tail(run):
    calls = run.table("calls", block="costly")
    expected_j = np.array(calls.column("duration_s")) * (BLOCK_W["costly"] + IDLE_W)
    assert calls.column("energy_j") == pytest.approx(expected_j, rel=0.03)


def test_wakeups_get_their_tail(run):
    expected_j = sum(BLOCK_W[row["name"]] * row["cpu_time_s"] for row in run.blocks())
    rows = {row["process"]: row for row in run.table("wakeups")}
    assert rows["app"]["above_idle_j"] == pytest.approx(expected_j, rel=0.02)


def test_idle_time_keeps_only_the_idle_level(run):
    assert index_by_name(run.processes())["[idle]"]["cpu_power_w"] == pytest.approx(IDLE_W, rel=0.02)
