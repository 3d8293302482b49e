"""A QEMU guest on a bench: a fake supply switches it, and its daemon reads a real sysfs file."""

import time

import pytest

from powermemo_gui import PowerMemoError
from tests.fakes.scpi import FakeSupply
from tests.support.benches import get_only_rail, make_ni_bench, record_on_bench
from tests.support.boards import ScriptedObserver
from tests.support.runs import assert_energy_conserved, index_by_name
from tests.vm.guest import ON_ONE_KERNEL

pytestmark = ON_ONE_KERNEL


@pytest.fixture
def event_times_s():
    return []


@pytest.fixture
def bench(guest, serve, card, event_times_s):
    """The card reads 1 W, so a joule is a second."""

    def on_output_change(on):
        event_times_s.append(time.monotonic())
        for command in ("system_reset", "cont") if on else ("stop",):
            guest.send_monitor_command(command)

    card()
    address = serve(FakeSupply(switched=on_output_change)).address
    yield make_ni_bench() | {
        "supply": {"address": address, "max_voltage_v": 5, "max_current_a": 1, "off_s": 0.3}
    }
    guest.send_monitor_command("cont")


def test_power_cycle_during_run_measures_boot_energy(guest, tmp_path, bench, event_times_s, timing_tolerance):
    script = "cut -d' ' -f1 /proc/uptime; workload spin 0.5"
    observer = ScriptedObserver(workload=lambda: event_times_s.append(time.monotonic()))
    run = record_on_bench(
        tmp_path,
        bench,
        observer,
        target=guest.settings("perf"),
        script=script,
        pre_roll_s=0.3,
        power_cycle="during",
    )
    phases = {row["phase"]: row for row in run.table("phases")}
    assert (run.details.status, list(phases)) == ("complete", ["pre-roll", "boot", "deployment", "script"])
    until_script_j = phases["boot"]["energy_j"] + phases["deployment"]["energy_j"]
    with timing_tolerance():
        assert until_script_j == pytest.approx(event_times_s[-1] - event_times_s[-2], abs=1)
    # The guest's own uptime lacks the firmware's time, and the kernel's before its clock runs.
    assert until_script_j > float(run.file.read_output())
    assert phases["boot"]["energy_j"] > 1
    rows = index_by_name(run.processes())
    assert rows["[unattributed]"]["total_energy_j"] > phases["boot"]["energy_j"]
    with timing_tolerance():
        assert rows["workload"]["cpu_time_s"] == pytest.approx(0.53, abs=0.06)
    assert get_only_rail(run)["coverage"] == 1
    assert_energy_conserved(run)


def test_power_cycle_before_run_reboots_target(guest, tmp_path, bench):
    read_boot_id = "cat /proc/sys/kernel/random/boot_id"
    previous_boot_id = guest.run_ssh(read_boot_id)
    run = record_on_bench(tmp_path, bench, target=guest.settings(), script=read_boot_id, power_cycle="before")
    assert previous_boot_id != run.file.read_output() == guest.run_ssh(read_boot_id)


def test_power_cycle_fails_if_target_has_another_supply(guest, tmp_path, bench, serve):
    other_supply = serve(FakeSupply())
    bench["supply"]["address"] = other_supply.address
    with pytest.raises(PowerMemoError, match="still answers with the supply off"):
        record_on_bench(tmp_path, bench, target=guest.settings(), script="true", power_cycle="during")
    assert other_supply.on


def test_sysfs_counter_is_reread_and_not_integrated_across_suspend(guest, tmp_path):
    # The loopback interface's byte count stands in for microjoules. Each ping adds 2 x (60,000 + 28).
    zone = "/tmp/fake/class/powercap/intel-rapl:0"
    guest.run_ssh(
        f"mkdir -p {zone}; cd {zone}; echo package-0 > name; ln -sf /sys/class/net/lo/statistics/tx_bytes "
        "energy_uj"
    )
    ping = "sleep 0.3; ping -c 1 -s 60000 127.0.0.1 > /dev/null; sleep 0.3"
    bench = {"meters": {"board": {"driver": "sensors", "sysfs": "/tmp/fake"}}}
    run = record_on_bench(
        tmp_path, bench, target=guest.settings("perf"), script=f"{ping}; rtcwake -m mem -s 3; {ping}"
    )
    guest.run_ssh("rm -r /tmp/fake")
    assert get_only_rail(run)["energy_j"] == pytest.approx(4 * 60_028e-6)
    assert index_by_name(run.processes())["[suspended]"]["total_energy_j"] is None
