"""The daemon's counters in a QEMU guest, which has software events only."""

import numpy as np
import pytest

from powermemo_gui.core.errors import DeviceError
from tests.support.boards import record_run
from tests.vm.guest import ON_ONE_KERNEL

PAGE_COUNT = 5000
# Each prints the kernel's own count of its page faults.
TOUCH_COMMAND = f"workload touch {PAGE_COUNT}"


def list_process_counts(run, event):
    log = run.context.log
    shares = run.context.counters.count_by_task(event, np.array(run.file.extent_s), log.process, len(log.tid))
    return [
        (log.get_task_name(row), count)
        for row, count in zip(shares.row, shares.counts.count, strict=True)
        if row < len(log.tid)
    ]


def get_total(run, event, range_s=None):
    return run.context.counters.count_in_bins(
        event, np.array(run.file.extent_s if range_s is None else range_s)
    )


@pytest.mark.parametrize("recorder", ["module", "perf", "tracefs"])
def test_per_process_counts_match_kernel_counts(guest, tmp_path, recorder, timing_tolerance):
    settings = guest.settings(
        recorder, counters="minor-faults cpu-clock cycles r17 none/event/", interval="50 ms"
    )
    run = record_run(tmp_path, settings, f"{TOUCH_COMMAND} & workload touch {2 * PAGE_COUNT}; wait")
    process_counts = sorted(
        count for name, count in list_process_counts(run, "minor-faults") if name == "workload"
    )
    # It faults a few more times as it prints and exits.
    assert process_counts == pytest.approx(sorted(map(int, run.file.read_output().split())), abs=30)
    counters = run.context.counters
    assert counters.missing == ("cycles", "r17", "none/event/")
    assert np.isnan(get_total(run, "cycles").count)
    with timing_tolerance():
        assert np.median(np.diff(counters.periods_s)) == pytest.approx(0.05, rel=0.3)
        assert get_total(run, "cpu-clock", run.span_s).count == pytest.approx(
            2e9 * np.diff(run.span_s), rel=0.02
        )


def test_count_kernel_false_excludes_kernel_events(guest, tmp_path):
    counts = []
    for count_kernel in (True, False):
        settings = guest.settings("module", counters="page-faults cs", count_kernel=count_kernel)
        run = record_run(tmp_path, settings, "dd if=/dev/zero of=/dev/null bs=20M count=1")
        counts.append(dict(list_process_counts(run, "page-faults"))["dd"])
        assert get_total(run, "context-switches").count > 0
    assert counts[1] < 200
    assert counts[0] > counts[1] + 8  # the kernel touches the buffer, in huge pages or not


@ON_ONE_KERNEL
def test_events_beyond_one_set_are_counted(guest, tmp_path):
    events = [f"e{n}=page-faults" for n in range(20)]
    run = record_run(tmp_path, guest.settings("module", counters=events), TOUCH_COMMAND)
    assert get_total(run, "e0").count == pytest.approx(get_total(run, "e19").count, abs=50)
    assert dict(list_process_counts(run, "e19"))["workload"] == pytest.approx(
        int(run.file.read_output()), abs=30
    )


@ON_ONE_KERNEL
def test_count_based_intervals_toggle_gpio(guest, tmp_path, chip, timing_tolerance):
    settings = guest.settings("module", interval="1000 page-faults", interval_gpio=f"{chip}:1")
    run = record_run(tmp_path, settings, f"workload touch {2 * PAGE_COUNT} slowly")
    periods_s = run.context.counters.periods_s
    counts = [get_total(run, "page-faults", period_s).count[0] for period_s in periods_s]
    with timing_tolerance():
        assert len(counts) in (10, 11)
        assert np.median(np.abs(np.cumsum(counts)[:9] - np.arange(1, 10) * 1000)) < 100
    gpio_edges = np.array(
        [line.split()[-3:] for line in guest.run_ssh("dmesg | grep witness").splitlines()], int
    )
    starts_ns = run.file.read_activity()[0].periods["start_ns"]
    assert gpio_edges[: len(counts), 1].tolist() == [1 - n % 2 for n in range(len(counts))]
    with timing_tolerance():
        assert np.median(np.abs(gpio_edges[: len(counts), 2] - starts_ns)) < 5e6  # under emulation


@ON_ONE_KERNEL
def test_interval_accepts_list_of_counts(guest, tmp_path, timing_tolerance):
    run = record_run(tmp_path, guest.settings("perf", interval="1k, 3k faults"), f"{TOUCH_COMMAND} slowly")
    counts = [get_total(run, "page-faults", period_s).count[0] for period_s in run.context.counters.periods_s]
    assert len(counts) == 3
    with timing_tolerance():
        assert np.cumsum(counts)[:2] == pytest.approx([1000, 4000], abs=400)


@ON_ONE_KERNEL
def test_interval_on_unavailable_event_is_rejected(guest, tmp_path):
    with pytest.raises(DeviceError, match="cannot count the event that the intervals"):
        record_run(tmp_path, guest.settings("module", interval="10M instructions"), "true")


@pytest.mark.parametrize("recorder", ["module", "perf"])
def test_pause_marker_pauses_counters(guest, tmp_path, recorder, timing_tolerance):
    script = (
        f"{TOUCH_COMMAND}; pmemo-mark pause; sleep 0.2; {TOUCH_COMMAND}; sleep 1; "
        f"pmemo-mark resume; sleep 0.2; {TOUCH_COMMAND}"
    )
    run = record_run(tmp_path, guest.settings(recorder, counters="page-faults"), script)
    assert len([name for name, _ in list_process_counts(run, "page-faults") if name == "workload"]) == 2
    faults = get_total(run, "page-faults", run.span_s)
    periods_s = run.context.counters.periods_s
    assert 2 * PAGE_COUNT < faults.count < 3 * PAGE_COUNT
    with timing_tolerance():
        assert faults.coverage < 0.9
        assert (periods_s[1:, 0] - periods_s[:-1, 1]).max() > 1


def test_counters_resume_after_suspend(guest, tmp_path):
    script = "rtcwake -m mem -s 2 > /dev/null 2>&1; sleep 1; " + "; ".join(
        f"taskset {mask} {TOUCH_COMMAND}" for mask in (1, 2)
    )
    run = record_run(tmp_path, guest.settings("module", counters="minor-faults"), script)
    process_counts = [count for name, count in list_process_counts(run, "minor-faults") if name == "workload"]
    assert process_counts == pytest.approx(list(map(int, run.file.read_output().split())), abs=30)
