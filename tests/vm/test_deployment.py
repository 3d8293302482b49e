"""The module, sudo, passwords and CPU frequency, on QEMU guests with Dropbear."""

import errno
import re
from pathlib import Path

import pytest

from powermemo_gui import InputError
from powermemo_gui.core.errors import DeviceError
from powermemo_gui.target.checklist import check_target
from powermemo_gui.target.settings import TargetSettings
from tests.support.boards import ScriptedObserver, record_run
from tests.support.runs import index_by_name
from tests.vm.debian import fetch_checkpatch, run_command
from tests.vm.guest import ON_ONE_KERNEL
from tests.vm.image import PASSWORD

SOURCES = sorted((Path(__file__).parents[2] / "kernel_module").glob("*.[ch]"))


def build_unprivileged_settings(guest, recorder="auto", **overrides):
    return guest.settings(recorder, host=f"engineer@127.0.0.1:{guest.port}", **overrides)


def test_module_builds_without_warnings(guest_kernel, tmp_path):
    _, output = guest_kernel.build_module(tmp_path / "module")
    assert not re.search(r"module/.*warning", output), output


@ON_ONE_KERNEL
def test_module_passes_checkpatch(guest_kernel):
    options = "--no-tree", "--strict", "--terse"
    assert run_command("perl", fetch_checkpatch(), *options, "--no-summary", "--file", *SOURCES) == ""


def test_fifty_module_reloads_leave_kernel_log_clean(guest):
    from powermemo_gui.target.deploy.compiler import ARCHITECTURES, build_daemon

    guest.run_ssh("mkdir /tmp/cycles; touch /tmp/cycles/run.sh; dmesg -c > /dev/null")
    for path, name in (
        (guest.module, "m.ko"),
        (build_daemon(ARCHITECTURES["x86_64"], print), "pmemo_client"),
    ):
        with path.open("rb") as file:
            guest.run_ssh(f"cat > /tmp/cycles/{name}; chmod +x /tmp/cycles/{name}", stdin=file)
    output = guest.run_ssh(
        """cd /tmp/cycles; workload marks 100000000 > /dev/null & marking=$!
        for n in $(seq 50); do
            insmod m.ko; ./pmemo_client start $PWD recorder=module
            killall -9 pmemo_client
            until rmmod powermemo 2>/dev/null; do sleep 0.01; done
        done
        kill $marking; rm -r /tmp/cycles;
        dmesg | grep -v -e taint -e 'RT throttling' -e hrtimer -e clocksource; true"""
    )
    assert output == "module: ok\n" * 50


def test_sudo_elevates_daemon_but_not_script(guest, tmp_path):
    observer = ScriptedObserver(secrets=["wrong", PASSWORD])
    script = "id -u; id -G; echo $HOME; workload intrude; ls $PMEMO_RUN/log 2>&1 | grep -c denied"
    run = record_run(
        tmp_path, build_unprivileged_settings(guest, "module"), f"{script}; workload marks 3", observer
    )
    assert observer.questions == [f"Password for engineer@127.0.0.1:{guest.port}"] * 2
    expected_errors = f"1 {errno.EPERM} {errno.EPERM} {errno.EPERM}"
    assert run.file.read_output().splitlines()[:5] == [
        "1000",
        "1000 20",
        "/home/engineer",
        expected_errors,
        "1",
    ]
    assert index_by_name(run.blocks())["brief"]["calls"] == 3
    assert PASSWORD.encode() not in run.file.path.read_bytes()


def test_unprivileged_run_is_unattributed_and_suggests_fixes(guest, tmp_path):
    guest.run_ssh(
        "mkdir -p -m 1777 /dev/shm"
    )  # a guest that has just booted lacks it, and only root can make it
    run = record_run(
        tmp_path,
        build_unprivileged_settings(guest, sudo=False),
        "workload threads",
        ScriptedObserver(secrets=[PASSWORD]),
    )
    assert (run.details.status, run.file.boots[0].recorder) == ("complete", "none")
    assert run.processes().column("name") == ["[unattributed]"]
    assert any("perf_event_paranoid" in note for note in run.processes().notes)
    left = index_by_name(run.blocks())["left"]
    assert (left["method"], left["energy_j"]) == ("interval", pytest.approx(left["wall_time_s"]))


def test_wrong_password_raises_and_leaves_no_run_file(guest, tmp_path):
    with pytest.raises(DeviceError, match="did not accept the login"):
        record_run(tmp_path, build_unprivileged_settings(guest), "true", ScriptedObserver(secrets=["a"]))
    assert not list(tmp_path.glob("*.h5"))


def test_unloadable_module_falls_back_to_perf_with_note(guest, tmp_path):
    invalid_module = tmp_path / "powermemo.ko"
    invalid_module.write_bytes(b"junk" * 100)
    run = record_run(tmp_path, guest.settings(module=invalid_module), "true")
    assert run.file.boots[0].recorder == "perf"
    assert "given module was not used" in run.details.notes[0]
    with pytest.raises(DeviceError, match="build it for this very kernel"):
        record_run(tmp_path, guest.settings("module", module=invalid_module), "true")


@pytest.fixture
def guest_with_headers(guest):
    """The guest with this computer's compiler and the kernel's headers mounted. A reboot removes them."""
    kernel = guest.kernel
    mount = "mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000"
    guest.run_ssh("for driver in /9p/*; do insmod $driver; done")
    guest.run_ssh(
        f"mkdir -p {kernel.root} /lib/modules/{kernel.release} && "
        f"{mount} kernel {kernel.root} && {mount} usr /usr && "
        f"ln -s {kernel.headers} /lib/modules/{kernel.release}/build && ln -s /usr/bin/bash /bin/bash"
    )
    yield guest
    leftovers = guest.list_leftovers()
    guest.reset()
    assert leftovers == []


@pytest.mark.timeout(1500)  # gcc needs minutes under emulation, and the product allows it 900 s of silence
def test_module_is_built_once_on_target_with_headers(guest_with_headers, tmp_path):
    for expects_build in (True, False):
        observer = ScriptedObserver()
        run = record_run(tmp_path, guest_with_headers.settings(), "true", observer)
        assert run.file.boots[0].recorder == "module", run.details.facts
        states = [getattr(event, "state", "") for event in observer.events]
        assert ("building the kernel module" in states) == expects_build


def test_governor_and_frequency_are_set_and_restored(guest, tmp_path):
    """QEMU has no frequency scaling, so plain files stand in for the driver's."""
    cpufreq_directory = "/sys/devices/system/cpu/cpufreq"
    files = {
        "scaling_governor": "schedutil",
        "scaling_min_freq": 600000,
        "scaling_max_freq": 1500000,
        "scaling_available_governors": "performance schedutil",
        "scaling_available_frequencies": "1500000 400000 998400",
        "cpuinfo_min_freq": 400000,
        "cpuinfo_max_freq": 1500000,
    }
    write_files = "; ".join(f"echo {value} > {name}" for name, value in files.items())
    print_policy = (
        f"cd {cpufreq_directory}/policy0; "
        "echo $(cat scaling_governor) $(cat scaling_min_freq) $(cat scaling_max_freq)"
    )
    with pytest.raises(InputError, match="CONFIG_CPU_FREQ"):
        record_run(tmp_path, guest.settings(governor="performance"), print_policy)
    guest.run_ssh(
        f"mount -t tmpfs none {cpufreq_directory}; mkdir {cpufreq_directory}/policy0; "
        f"cd {cpufreq_directory}/policy0; {write_files}"
    )
    try:
        for script_suffix in ("", "; sleep 1; kill -9 $PPID"):
            run = record_run(
                tmp_path,
                guest.settings(governor="performance", frequency_mhz=998),
                print_policy + script_suffix,
            )
            assert run.file.read_output() == "performance 998400 998400\n"
            assert guest.run_ssh(print_policy) == "schedutil 600000 1500000\n"
        with pytest.raises(InputError, match=r"Choose from 400, 998\.4, 1500 MHz"):
            record_run(tmp_path, guest.settings(frequency_mhz=1200), print_policy)
    finally:
        guest.run_ssh(f"umount {cpufreq_directory}")


def test_checklist_probes_each_recorder(guest):
    table = check_target(TargetSettings(**guest.settings()), ScriptedObserver())
    rows = {row["check"]: row for row in table}
    assert [rows[name]["status"] for name in ("Kernel module", "Perf events", "Tracefs")] == [
        "missing",
        "ok",
        "ok",
    ]
    assert f"linux-headers-{guest.kernel.release}" in rows["Kernel module"]["detail"]
    assert rows["Control link"]["detail"] == "Over eth0, so it does not disturb the radio"
    assert "failed" not in table.column("status")
