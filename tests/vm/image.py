"""A guest's root file system: BusyBox, Dropbear and sudo, in an initramfs."""

import lzma
import re
import shutil
import subprocess
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tests.vm.debian import fetch_packages, run_command

PASSWORD = "correct horse"
_PACKAGES = ["busybox-static", "dropbear-bin", "libtomcrypt1", "libtommath1", "libgmp10", "sudo"]
_LIBRARIES = "usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu", "usr/libexec/sudo"
_FILES = {
    "init": """#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t tmpfs -o size=64m tmpfs /tmp
for driver in /drivers/*; do insmod $driver; done
dmesg -c > /dev/null
hostname guest
ip link set lo up
ip link set eth0 up
ip addr add 10.0.2.15/24 dev eth0
chmod 755 / /etc
chmod 4755 /bin/sudo
chown 1000:1000 /home/engineer
[ ! -e /bin/set-up ] || set-up || poweroff -f
/bin/dropbear -P /run/dropbear.pid -r /etc/host_key
while :; do sleep 100000; done
""",
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nengineer:x:1000:1000::/home/engineer:/bin/sh\n",
    "etc/group": "root:x:0:\nengineer:x:1000:\ndialout:x:20:engineer\n",
    "etc/hosts": "127.0.0.1 localhost guest\n",
    "etc/sudoers": "engineer ALL=(ALL) ALL\n",
    "etc/pam.d/sudo": "auth required pam_unix.so nodelay\n"
    "account required pam_permit.so\nsession required pam_permit.so\n",
}


class Extras(NamedTuple):
    """More Debian packages with the programs to take from them, drivers to load at boot, and files.

    The file `bin/set-up` runs at each boot.
    """

    packages: Sequence[str] = ()
    programs: Sequence[str] = ()
    drivers: Sequence[str] = ()
    files: Mapping[str, str] = {}


def build_image(kernel, directory, public_key, programs, extras):
    """Return the initramfs and its host key's fingerprint. `programs` go into /bin, with their libraries."""
    packages = [*_PACKAGES, *extras.packages]
    root = directory / "root"
    userland = fetch_packages(f"userland-{zlib.crc32(' '.join(packages).encode()):x}", lambda: packages)
    environment = {
        "LD_LIBRARY_PATH": ":".join(str(userland / library_directory) for library_directory in _LIBRARIES),
        "PATH": "/usr/bin:/bin",
    }

    def write_file(name, data, mode=0o755):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
        (root / name).chmod(mode)

    def install_binary(path, name):
        write_file(name, path.read_bytes())
        ldd_output = subprocess.run(["ldd", path], capture_output=True, text=True, env=environment).stdout
        for library in map(Path, re.findall(r"(/\S+) \(0x", ldd_output)):
            write_file(
                f"{'lib64' if 'ld-linux' in library.name else 'lib'}/{library.name}", library.read_bytes()
            )

    base_programs = [
        userland / "bin/busybox",
        userland / "usr/sbin/dropbear",
        userland / "usr/bin/sudo",
        Path("/sbin/rtcwake"),
        *(next(userland.glob(f"**/*bin/{name}")) for name in extras.programs),
    ]
    for program in [*base_programs, *programs]:
        install_binary(program, f"bin/{program.name}")
    install_binary(userland / "usr/libexec/sudo/sudoers.so", "lib/sudoers.so")
    for name in ("pam_unix.so", "pam_permit.so"):
        install_binary(Path("/lib/x86_64-linux-gnu/security", name), f"lib/x86_64-linux-gnu/security/{name}")
    boot_drivers = kernel.find_drivers("virtio_pci", "virtio_net", *extras.drivers)
    # 9p does not outlive a suspend, so it is loaded when needed.
    for index, driver in enumerate(
        dict.fromkeys([*boot_drivers, *kernel.find_drivers("9pnet_virtio", "9p")])
    ):
        data = driver.read_bytes()
        write_file(
            f"{'drivers' if driver in boot_drivers else '9p'}/{index:02}.ko",
            lzma.decompress(data) if driver.suffix == ".xz" else data,
        )

    password_hash = run_command(userland / "bin/busybox", "mkpasswd", "-m", "sha256", PASSWORD).strip()
    files = (
        _FILES
        | extras.files
        | {
            "etc/shadow": f"root:*:1::::::\nengineer:{password_hash}:1::::::\n",
            "etc/sudo.conf": "".join(
                f"Plugin sudoers_{part} /lib/sudoers.so\n" for part in ("policy", "io", "audit")
            ),
            "root/.ssh/authorized_keys": public_key,
        }
    )
    for name, text in files.items():
        write_file(
            name, text.encode(), 0o755 if text.startswith("#!") else 0o440 if "sudoers" in name else 0o644
        )
    for name in ("proc", "sys", "dev", "tmp", "usr", "run", "home/engineer"):
        (root / name).mkdir(parents=True)
    key_output = run_command(
        userland / "usr/bin/dropbearkey", "-t", "ed25519", "-f", root / "etc/host_key", env=environment
    )
    run_command(
        "sh", "-c", "chmod -R go-w . && find . | cpio --quiet -o -H newc -R 0:0 > ../initrd", cwd=root
    )
    shutil.rmtree(root)
    return directory / "initrd", re.search(r"SHA256:\S+", key_output)[0]
