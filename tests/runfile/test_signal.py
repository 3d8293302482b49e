from itertools import pairwise

import numpy as np
import pytest

from powermemo_gui import open_run
from powermemo_gui.core.streams import Block, Channel, Formula, Rail, Stream, Tap
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.writer import RunWriter

RATE_HZ = 2**20
CHANNELS = Channel("i", "A", "<i2", (0.01, 1e-3, 1e-9, 1e-13)), Channel("v", "V", "<i2", (0.0, 2e-3))
STREAM = Stream("daq", "daq", "simulated", CHANNELS, RATE_HZ)
RAIL = Rail("rail", "system", "daq", Formula(Tap("i"), times=Tap("v")), Formula(Tap("i")))


def write_and_open_run(path, blocks):
    with RunWriter(path, RunDetails("test"), [STREAM], [RAIL]) as writer:
        for block in blocks:
            writer.append_samples("daq", block)
        writer.finish(status="complete")
    return open_run(path)


def test_any_range_equals_the_raw_samples(tmp_path):
    random = np.random.default_rng(1)
    amps = random.integers(0, 2000, 5_000_000, np.int16)
    volts = (2500 - amps // 2).astype(np.int16)  # a mean of V times a mean of I would be far off
    edges = np.r_[0, np.sort(random.integers(0, len(amps), 40)), len(amps)]
    run = write_and_open_run(
        tmp_path / "run.h5", (Block([amps[a:b], volts[a:b]], a) for a, b in pairwise(edges))
    )
    x = amps.astype(float)
    watts = (0.01 + 1e-3 * x + 1e-9 * x**2 + 1e-13 * x**3) * volts * 2e-3
    for length in (10 ** random.uniform(0, 6.6, 150)).astype(int):
        low = int(random.integers(0, len(amps) - length))
        (row,) = run.rails(low / RATE_HZ, (low + length) / RATE_HZ)
        assert row["energy_j"] == pytest.approx(watts[low : low + length].sum() / RATE_HZ, rel=1e-10)
        assert row["peak_power_w"] == pytest.approx(watts[low : low + length].max(), rel=1e-12)
    (row,) = run.rails(7.25 / RATE_HZ, 8.5 / RATE_HZ)
    assert row["energy_j"] == pytest.approx((0.75 * watts[7] + 0.5 * watts[8]) / RATE_HZ)


def test_sample_indexes_exceed_32_bits(tmp_path):
    codes = [np.zeros(1024, np.int16), np.full(1024, 500, np.int16)]  # 10 mA at 1 V
    firsts = (0, 2**31 - 512, 2**32 - 512)
    run = write_and_open_run(tmp_path / "run.h5", [Block(codes, first) for first in firsts])
    assert run.span_s == (0, (2**32 + 512) / RATE_HZ)
    assert run.rails().column("energy_j") == [pytest.approx(0.01 * 3 * 1024 / RATE_HZ)]
    assert run.rails(4096, 4097).column("energy_j") == [pytest.approx(0.01 * 512 / RATE_HZ)]
    assert run.rails(10, 20).column("energy_j") == [None]
