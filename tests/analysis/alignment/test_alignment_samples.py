"""Alignment of the public sample files, against offsets that were found without scheduler data."""

import numpy as np
import pytest

from powermemo_gui import InputError, import_run
from tests.support import dvfs_boards
from tests.support.alignment_cases import (
    BATTOR_OFFSET_S,
    BATTOR_POWER,
    BATTOR_TRACE,
    convert_recording,
    measure_alignment,
    read_battor_case,
)

RELATED = {
    "power cropped": lambda case: case.crop_power(9, 11),
    "power cropped to where a CPU is unknown": lambda case: case.crop_power(0, 6.5),
    "log cropped": lambda case: case.crop_log(7, 14),
    "log cropped to one second": lambda case: case.crop_log(10, 11),
    "both cropped": lambda case: case.crop_log(8, 14).crop_power(3, 10),
    "power cropped around an idle period": lambda case: case.crop_power(3.9, 7.9),
    "averaged to 200 S/s": lambda case: case.resample(10, is_averaging=True),
    "decimated to 500 S/s": lambda case: case.resample(4, is_averaging=False),
    "drift of 450 ppm": lambda case: case.add_drift(450e-6),
    "drift of -200 ppm": lambda case: case.add_drift(-200e-6),
}
UNRELATED = {
    "reversed": lambda case: case.reverse_part(0, 1),
    "shuffled": lambda case: case.shuffle_blocks(30, seed=0),
    "partly reversed": lambda case: case.crop_power(7, 13.4).reverse_part(0.7, 1),
    "50 ms skipped": lambda case: case.crop_power(7, 13.4).skip_samples(0.5, 100),
    "50 ms skipped at 500 S/s": lambda case: case.crop_power(7, 13.4).resample(4, True).skip_samples(0.5, 25),
    "no overlap": lambda case: case.crop_log(9.5, 14).crop_power(0, 9),
}


@pytest.fixture(scope="module")
def battor(samples, tmp_path_factory):
    return read_battor_case(samples, tmp_path_factory.mktemp("battor"))


@pytest.mark.parametrize(
    ("power", "activity", "expected_offset_s"),
    [
        (BATTOR_POWER, BATTOR_TRACE, BATTOR_OFFSET_S),
        ("faults/slow-cpu-sharp-bursts.csv", "faults/slow-cpu-sharp-bursts.trace.txt", -99.6),
    ],
)
def test_sample_pair_aligns_by_default(tmp_path, samples, power, activity, expected_offset_s):
    (clock_map,) = import_run(tmp_path / "run.h5", samples / power, samples / activity).file.clock_maps
    offsets_s = np.subtract(clock_map.target_ns, clock_map.source_ns) / 1e9
    assert np.abs(offsets_s - expected_offset_s).max() < clock_map.error_s < 0.003
    assert offsets_s == pytest.approx(expected_offset_s, abs=0.002)


@pytest.mark.parametrize("name", RELATED)
def test_modified_battor_pair_aligns_within_2_ms_and_its_bound(tmp_path, battor, name):
    error_s, bound_s = measure_alignment(RELATED[name](battor), tmp_path)
    assert error_s < min(0.002, bound_s)


@pytest.mark.parametrize("is_averaging", [True, False])
@pytest.mark.parametrize("factor", [20, 40, 100])
def test_bound_holds_for_battor_pair_at_low_rates(tmp_path, battor, factor, is_averaging):
    case = battor.resample(factor, is_averaging)
    error_s, bound_s = measure_alignment(case, tmp_path)
    assert error_s < bound_s < 6 / case.rate_hz


@pytest.mark.parametrize("name", UNRELATED)
def test_battor_power_that_does_not_match_throughout_is_refused(tmp_path, battor, name):
    assert measure_alignment(UNRELATED[name](battor), tmp_path) is None


def test_trace_of_another_device_is_refused(tmp_path, samples):
    trace = samples / "activity/lisa-rtapp-cpufreq.trace-cmd-report.txt"
    with pytest.raises(InputError, match="cannot be aligned from the data"):
        import_run(tmp_path / "run.h5", samples / BATTOR_POWER, trace)


def test_real_schedule_with_few_bursts_aligns_at_10_samples_per_second(tmp_path, samples):
    run = import_run(tmp_path / "trace.h5", activity=samples / "perfetto/pixel6pro-rails.perfetto-trace")
    meter = dvfs_boards.METERS["10 S/s, averaging"]
    recording = dvfs_boards.simulate_board(
        dvfs_boards.BoardConfig(), meter, 1, dvfs_boards.read_schedule(run)
    )
    error_s, bound_s = measure_alignment(convert_recording(recording, tmp_path), tmp_path)
    assert error_s < min(bound_s, 0.05)
