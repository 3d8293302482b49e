"""Attenuator calibration."""

import pytest

from powermemo_gui.core.files import get_resource_path
from powermemo_gui.core.table import Column, Table
from powermemo_gui.experiment.bench_tools.calibration import _analyze_sweep
from tests.support.command import powermemo


@pytest.mark.parametrize(("floor_dbm", "weakest_dbm"), [(-82, -82), (-200, -93)])
def test_calibration_detects_leakage_in_last_steps(floor_dbm, weakest_dbm):
    rows = tuple((db, max(-30 - db, floor_dbm)) for db in range(0, 63, 5))
    steps = Table("sweep", (Column("attenuation_db", ""), Column("signal_dbm", "")), rows)
    actual = _analyze_sweep("box", steps, 63)
    assert (actual.settings, actual.leaks) == (
        {"unattenuated_dbm": -30, "weakest_dbm": weakest_dbm},
        floor_dbm == -82,
    )


def test_virtual_bench_calibrates_without_leakage():
    result = powermemo("bench", "calibrate", get_resource_path("examples/virtual-bench.toml"))
    assert "hears -30 dBm" in result.stderr and "leaks" not in result.stderr
