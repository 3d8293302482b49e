"""A Debian kernel under QEMU's software emulation, reachable on loopback and nowhere else."""

import re
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.ssh import find_free_port, generate_key
from tests.vm.debian import KERNELS, Kernel, build_qemu_command, run_command
from tests.vm.image import Extras, build_image

MARKERS_DIRECTORY = Path(__file__).parents[2] / "target_daemon" / "markers"
# For a test that does not depend on the kernel.
ON_ONE_KERNEL = pytest.mark.parametrize("guest_kernel", KERNELS[:1], indirect=True, scope="session")


def build_workload(directory, source="workload.c"):
    program = directory / Path(source).stem
    source_path = Path(__file__).with_name(source)
    run_command("gcc", "-O1", "-static", "-pthread", "-I", MARKERS_DIRECTORY, "-o", program, source_path)
    return program


@dataclass
class Guest:
    kernel: Kernel
    directory: Path
    port: int
    key: Path
    fingerprint: str
    module: Path
    console_offset: int = 0

    def settings(self, recorder="auto", **overrides):
        """Return the contents of an experiment's [target] table for this guest."""
        access = {"host": f"root@127.0.0.1:{self.port}", "identity": self.key, "host_key": self.fingerprint}
        settings = access | {"recorder": recorder}
        if recorder == "module":
            settings["module"] = self.module
        return settings | overrides

    def build_ssh_command(self, command):
        """Return a command line for OpenSSH's client, which checks the guest independently of the product."""
        ssh_options = (
            "StrictHostKeyChecking=no",
            "UserKnownHostsFile=/dev/null",
            "LogLevel=ERROR",
            "ConnectTimeout=30",
        )
        arguments = ["ssh", "-F", "/dev/null", "-i", self.key, "-p", self.port]
        arguments += [f"-o{option}" for option in ssh_options]
        return [*map(str, arguments), "-oBatchMode=yes", "root@127.0.0.1", command]

    def run_ssh(self, command, **options):
        return run_command(*self.build_ssh_command(command), **{"stdin": subprocess.DEVNULL} | options)

    def becomes_reachable(self, timeout_s):
        """Return whether an SSH login succeeds within `timeout_s`."""
        deadline_s = time.monotonic() + timeout_s
        while subprocess.run(
            self.build_ssh_command("true"), stdin=subprocess.DEVNULL, capture_output=True
        ).returncode:
            if time.monotonic() > deadline_s:
                return False
            time.sleep(0.3)
        return True

    def wait_until_up(self):
        assert self.becomes_reachable(480), self.read_console()

    def reset(self):
        for command in ("system_reset", "cont"):
            self.send_monitor_command(command)
        self.wait_until_up()

    def read_console(self):
        return (self.directory / "console").read_text(errors="replace")

    def read_kernel_errors(self):
        """Return the console's new oopses and panics. Unlike dmesg, the console outlasts a reboot."""
        console = self.read_console()
        new_output = console[self.console_offset :]
        self.console_offset = len(console)
        return new_output if re.search(r"BUG:|Oops|Kernel panic", new_output) else ""

    def send_monitor_command(self, command):
        """Send `command` to QEMU's monitor and wait for the next prompt."""
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.directory / "monitor"))
            connection.sendall(f"{command}\n".encode())
            response = b""
            while response.count(b"(qemu)") < 2:
                response += connection.recv(4096)

    def list_leftovers(self):
        """Return the files, processes and kernel messages that a run must not leave behind."""
        return self.run_ssh(
            "ls -d /tmp/powermemo* /dev/shm/* /sys/module/powermemo /sys/kernel/tracing/instances "
            "2>/dev/null;"
            "ps -o stat,comm | grep -v ^Z | grep -e pmemo -e workload -e run.sh; "
            "dmesg | grep -i -e BUG: -e WARNING: -e Oops -e 'call trace'; true"
        ).split()


@contextmanager
def boot_guest(kernel, directory, programs=(), extras=None):
    """Boot a guest with `programs` in its /bin, yield it, and kill the emulator afterwards."""
    key = generate_key(directory / "key")
    port = find_free_port()
    initrd, fingerprint = build_image(
        kernel,
        directory,
        key.with_suffix(".pub").read_text(),
        [build_workload(directory), *programs],
        extras or Extras(),
    )
    shares = {"usr": "/usr", "kernel": kernel.root}  # a compiler and headers, for the tests that mount them
    command = [
        *(*build_qemu_command(), "-accel", "tcg,thread=multi", "-cpu", "max", "-smp", "2", "-m", "768"),
        *("-nodefaults", "-display", "none", "-kernel", kernel.image, "-initrd", initrd),
        *("-append", "console=ttyS0 quiet panic=-1 mitigations=off", "-serial", f"file:{directory}/console"),
        *("-netdev", f"user,id=n0,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"),
        *("-device", "virtio-net-pci,netdev=n0,romfile="),
        *("-monitor", f"unix:{directory}/monitor,server,nowait"),
    ]
    for tag, path in shares.items():
        command += ["-virtfs", f"local,path={path},mount_tag={tag},security_model=none,readonly=on"]
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL) as emulator:
        try:
            module, _ = kernel.build_module(directory / "module")
            guest = Guest(kernel, directory, port, key, fingerprint, module)
            guest.wait_until_up()
            yield guest
            assert guest.read_kernel_errors() == ""
        finally:
            emulator.kill()
