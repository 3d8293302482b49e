"""The daemon's sync patterns in a QEMU guest, checked with a GPIO chip that logs its edges."""

import numpy as np
import pytest

from powermemo_gui.core.errors import DeviceError
from tests.support.boards import record_run
from tests.vm.guest import ON_ONE_KERNEL

pytestmark = ON_ONE_KERNEL


@pytest.mark.parametrize(
    ("target", "timing"),
    [
        ({}, {}),
        ({}, {"duration_s": 1, "post_roll_s": 0.3}),
        ({"quiet": True}, {"duration_s": 1}),
        ({"link": "radio"}, {}),
    ],
    ids=["live", "timed", "quiet", "deferred"],
)
def test_gpio_and_load_patterns_precede_and_follow_run(
    guest, tmp_path, chip, target, timing, timing_tolerance
):
    run = record_run(
        tmp_path, guest.settings("module", sync_gpio=f"{chip}:1", **target), "sleep 0.5", sync=True, **timing
    )
    gpio_edges = np.array(
        [line.split()[-3:] for line in guest.run_ssh("dmesg | grep witness").splitlines()], int
    )
    pins = run.file.read_activity()[0].pins
    assert (gpio_edges[:, 0] == 1).all()
    assert gpio_edges[:, 1].tolist() == pins["level"].tolist()
    with timing_tolerance():
        assert (
            np.median(np.abs(gpio_edges[:, 2] - pins["time_ns"])) < 200_000
        )  # under emulation, with a printk
    edges_s = run.file.clock_graph.get_transform("target").timestamps_to_run_time(pins["time_ns"])
    before = edges_s[edges_s < run.span_s[0] - 0.4]
    after = edges_s[edges_s > run.span_s[1] + 0.1]
    with timing_tolerance():
        assert len(before) + len(after) == len(edges_s)
        assert min(len(before), len(after)) > 30
        assert before[0] > 0
        assert after[-20] < run.file.extent_s[1]
    busy_s = next(
        row["cpu_time_s"] for row in run.processes(before[0], before[-1]) if row["name"] == "pmemo_client"
    )
    with timing_tolerance():
        assert busy_s == pytest.approx(np.diff(before)[::2].sum(), rel=0.2)
    assert {clock_map.method for clock_map in run.file.clock_maps} == {
        "two-way probes"
    }  # the meter reads a flat 1 W


def test_missing_gpio_line_is_named_in_error(guest, tmp_path, chip):
    with pytest.raises(DeviceError, match="GPIO gpiochip0:5 cannot be used"):
        record_run(tmp_path, guest.settings("perf", sync_gpio=f"{chip}:5"), "true")
