"""The module's packaging, against Debian's headers. Nothing is installed or loaded on this computer."""

import lzma
import shutil
from pathlib import Path

import pytest

from powermemo_gui import __version__
from tests.support.boards import record_run
from tests.vm.debian import KERNELS, fetch_kernel, run_command
from tests.vm.guest import boot_guest

ROOT = Path(__file__).parents[2]


def assert_installed_module_records(guest_kernel, module, directory, is_compressed):
    """The guest has no compiler, and the run is given no module."""
    data = module.read_bytes() if module.suffix == ".ko" else lzma.decompress(module.read_bytes())
    upload_path = directory / "own"
    upload_path.write_bytes(lzma.compress(data, check=lzma.CHECK_CRC32) if is_compressed else data)
    install_directory = f"/lib/modules/{guest_kernel.release}/updates"
    suffix = ".xz" if is_compressed else ""
    (directory / "guest").mkdir()
    with boot_guest(guest_kernel, directory / "guest") as guest, upload_path.open("rb") as file:
        guest.run_ssh(
            f"mkdir -p {install_directory}; cat > {install_directory}/powermemo.ko{suffix}; depmod",
            stdin=file,
        )
        run = record_run(directory, guest.settings(), "workload threads")
    assert run.file.boots[0].recorder == "module"
    assert "worker" in run.processes().column("name")


@pytest.mark.parametrize("series", KERNELS)
def test_dkms_module_records_in_guest(series, tmp_path):
    guest_kernel = fetch_kernel(series)
    run_command("dpkg", "-x", ROOT / f"dist/powermemo-dkms_{__version__}_all.deb", tmp_path / "deb")
    tree = tmp_path / "dkms"
    tree.mkdir()
    directory_options = (
        "--sourcetree",
        tmp_path / "deb/usr/src",
        "--dkmstree",
        tree,
        "--kernelsourcedir",
        guest_kernel.headers,
    )
    run_command(
        "/usr/sbin/dkms", "build", f"powermemo/{__version__}", "-k", guest_kernel.release, *directory_options
    )
    (module,) = tree.glob(f"powermemo/{__version__}/{guest_kernel.release}/*/module/powermemo.ko*")
    assert_installed_module_records(guest_kernel, module, tmp_path, is_compressed=series != KERNELS[0])


def test_yocto_style_build_without_wifi_records_in_guest(tmp_path):
    guest_kernel = fetch_kernel(KERNELS[0])
    directory = shutil.copytree(ROOT / "kernel_module", tmp_path / "module")
    make = "make", "-C", directory, f"KERNEL_SRC={guest_kernel.headers}", "CC=gcc", "PMEMO_NO_WIFI=y"
    run_command(*make)
    run_command(*make, "DEPMOD=echo", f"MODLIB={tmp_path}/image", "modules_install")
    (module,) = (tmp_path / "image").rglob("powermemo.ko*")
    symbols = run_command("nm", module)
    assert "pmemo_ring" in symbols
    assert "pmemo_frames_attach" not in symbols
    assert_installed_module_records(guest_kernel, module, tmp_path, is_compressed=False)
