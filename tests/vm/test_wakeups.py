"""Wake-up causes in a QEMU guest. The meter reads 1 W, so a joule is a second."""

import pytest

from tests.support.boards import record_run


@pytest.mark.parametrize("recorder", ["module", "perf", "tracefs"])
def test_timer_and_interrupt_wakeups_are_named_and_counted(guest, tmp_path, recorder, timing_tolerance):
    interrupts = "awk '/rtc0/ { print $2 + $3 }' /proc/interrupts"
    alarm = "echo +2 > /sys/class/rtc/rtc0/wakealarm"
    script = f"{interrupts}; {alarm}; workload tick 300 >&-; sleep 2; {interrupts}"
    run = record_run(tmp_path, guest.settings(recorder), script)
    table = run.table("wakeups")
    counts = {(row["cause"], row["process"]): row["count"] for row in table}
    with timing_tolerance():
        # A few ticks come while the board is awake for something else.
        assert 150 <= counts["timer hrtimer_wakeup", "workload"] <= 301
    before, after = map(int, run.file.read_output().split())
    rtc_count = sum(count for (cause, _), count in counts.items() if "rtc" in cause)
    with timing_tolerance():
        # An RTC that the HPET emulates interrupts 64 times a second until its alarm.
        assert 0.5 <= rtc_count / (after - before) <= 1
    assert any(cause.startswith("interrupt virtio") for cause, _ in counts)
    assert sum(table.column("energy_j")) == pytest.approx(table.total_j, rel=1e-9)
    idle = [row for row in run.table("idle") if row["state"] != "[awake]"]
    assert [row["cpu"] for row in idle] == [0, 1]
    with timing_tolerance():
        assert all(row["part"] > 0.5 for row in idle)


def test_resume_from_suspend_counts_as_wakeup(guest, tmp_path):
    run = record_run(tmp_path, guest.settings("module"), "sleep 0.3; rtcwake -m mem -s 3; sleep 0.3")
    rows = {row["cause"]: row for row in run.table("wakeups")}
    assert rows["[suspended]"]["time_s"] > 0.5
    assert [row["count"] for cause, row in rows.items() if cause.startswith("resume")] == [1]
