"""Ranges that are looked up: a phase, and the peak. The samples are the virtual bench's."""

import h5py
import pytest
from pytest import approx

from powermemo_gui import InputError, run_experiment
from tests.support.command import csv_rows, powermemo
from tests.support.runs import import_texts


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return run_experiment(tmp_path_factory.mktemp("demo") / "run.h5", fast=True)


@pytest.mark.parametrize("range_s", [(1, 10), (1, 3), (5, 5.5), (6, 10)])
def test_peak_is_of_the_summed_rails(demo, range_s):
    (stream,) = demo.file.streams
    with h5py.File(demo.file.path) as hdf:
        a, b, c, d = (hdf[f"streams/0/channel{n}"][()] * stream.channels[n].scale[1] for n in range(4))
    low, high = (round(time_s * stream.rate_hz) for time_s in range_s)
    for rail, watts in ((None, a * b + c * d), ("Wi-Fi", c * d)):
        start_s, end_s = demo.around_peak(*range_s, rail)
        middle = round((start_s + end_s) / 2 * stream.rate_hz)
        assert watts[middle - 2 : middle + 2].max() == watts[low:high].max()
        assert end_s - start_s == approx(0.004)


def test_range_in_a_gap_has_no_peak(tmp_path):
    run = import_texts(tmp_path, "t (s),P (W)\n0,1\n1,9\n2,1\n50,1\n51,1\n")
    assert run.around_peak() == approx((0, 3), abs=0.5)
    with pytest.raises(InputError, match="no peak"):
        run.around_peak(10, 40)


def test_report_command_selects_a_phase_or_the_peak(demo):
    def report_summary(*options):
        (row,) = csv_rows(
            powermemo("report", demo.file.path, "--table=summary", "--format=csv", *options).stdout
        )
        return float(row["duration_s"]), float(row["mean_power_w"])

    (phase_s, mean_w) = report_summary("--range", "Script")
    (spike_s, spike_w) = report_summary("--peak")
    assert (phase_s, spike_s) == approx((10, 0.004), rel=0.01) and spike_w > 2 * mean_w


def test_range_overlapping_a_sync_pattern_has_a_note(demo):
    assert "900 ms of this range is among the sync patterns" in " ".join(demo.rails(0, 9).notes)
    assert "sync" not in " ".join(demo.rails(1, 9).notes + demo.rails().notes)
