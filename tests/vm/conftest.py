import platform
import shutil
from pathlib import Path

import pytest

from tests.vm.debian import KERNELS, fetch_kernel, run_command
from tests.vm.guest import boot_guest


def is_redundant_on_this_kernel(item):
    """Only the module depends on the kernel version. Other recorders and on-target builds do not."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    is_kernel_independent = (
        parameters.get("recorder", "module") != "module" or "module_is_built_once" in item.name
    )
    return parameters.get("guest_kernel") in KERNELS[1:] and is_kernel_independent


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            if item.path.name != "test_smoke.py":
                item.add_marker(pytest.mark.slow)
            if is_redundant_on_this_kernel(item):
                item.add_marker(pytest.mark.thorough)


@pytest.fixture(scope="session", params=KERNELS, ids=lambda series: Path(series).name)
def guest_kernel(request):
    if platform.machine() != "x86_64" or not all(map(shutil.which, ("apt-get", "qemu-system-x86_64"))):
        pytest.skip("guests need Debian 12 on x86-64, and QEMU")
    return fetch_kernel(request.param)


@pytest.fixture(scope="session")
def running_guest(guest_kernel, tmp_path_factory):
    with boot_guest(guest_kernel, tmp_path_factory.mktemp("guest")) as guest:
        yield guest


@pytest.fixture
def guest(running_guest):
    """The session's guest. A test fails if it leaves files, processes or kernel errors behind."""
    yield running_guest
    running_guest.send_monitor_command("set_link n0 on")
    if not running_guest.becomes_reachable(60):
        running_guest.reset()
    # Dropbear keeps a session whose link was cut.
    running_guest.run_ssh(
        "for pid in $(pidof dropbear); do "
        "[ $pid = $PPID -o $pid = $(cat /run/dropbear.pid) ] || kill $pid; done; true"
    )
    leftovers = running_guest.list_leftovers()
    kernel_errors = running_guest.read_kernel_errors()
    if leftovers or kernel_errors:
        running_guest.reset()
    assert not kernel_errors, kernel_errors
    assert leftovers == []


@pytest.fixture
def chip(guest, tmp_path):
    """A GPIO chip that logs its edges."""
    shutil.copy(Path(__file__).with_name("gpio_witness.c"), tmp_path)
    (tmp_path / "Kbuild").write_text("obj-m := gpio_witness.o\n")
    run_command(
        "make",
        "-C",
        guest.kernel.headers,
        f"M={tmp_path}",
        "CC=gcc",
        "CONFIG_DEBUG_INFO_BTF_MODULES=",
        "modules",
    )
    with (tmp_path / "gpio_witness.ko").open("rb") as module:
        guest.run_ssh("cat > /tmp/w.ko; insmod /tmp/w.ko; rm /tmp/w.ko; dmesg -c > /dev/null", stdin=module)
    yield "gpiochip0"
    guest.run_ssh("rmmod gpio_witness")
