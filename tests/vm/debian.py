"""Debian's packages, downloaded and unpacked under build/. Nothing is installed."""

import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

CACHE = Path(__file__).parents[2] / "build" / "guests"
# Held for every write to CACHE, which parallel workers share. It is reentrant.
CACHE_LOCK = FileLock(CACHE / "lock")
# What to test: a series of this Debian release, or a directory of unpacked image, headers and kbuild.
KERNELS = os.environ.get("POWERMEMO_TEST_KERNELS", "6.1 6.12").split()


def run_command(*command, **options):
    """Run `command`, assert that it succeeds, and return its stdout."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def list_dependencies(package, pattern):
    output = run_command("apt-cache", "depends", package)
    return re.findall(rf"Depends: ({pattern}\S*)", output)


def configure_system_suites(temporary_directory):
    if os.geteuid() == 0:  # a kernel's package is withdrawn when the next one comes
        subprocess.run(["apt-get", "update", "-qq"], capture_output=True)
    return []


def configure_backports(temporary_directory):
    """Return apt options that select only the backports suite. The system's package lists are unchanged."""
    mirrors = run_command("apt-get", "indextargets", "--format", "$(REPO_URI)", "Release: bookworm").split()
    assert mirrors, "apt lists no mirror of Debian 12. Run apt-get update."
    (temporary_directory / "lists/partial").mkdir(parents=True)
    (temporary_directory / "backports.list").write_text(f"deb {mirrors[0]} bookworm-backports main\n")
    options = [f"-oDir::{option}={temporary_directory}" for option in ("Etc::SourceParts", "Cache")]
    options += ["-oDir::Etc::SourceList=/dev/null", f"-oDir::State::Lists={temporary_directory}/lists"]
    run_command("apt-get", *options, "update", "--error-on=any")
    return options


def fetch_packages(name, list_packages, configure_suites=configure_system_suites):
    """Return a cached directory with the unpacked files of the packages that `list_packages()` names."""
    directory = CACHE / name
    with CACHE_LOCK:
        if not directory.exists():
            with (
                tempfile.TemporaryDirectory(dir=CACHE) as temporary_directory,
                tempfile.TemporaryDirectory() as lists_directory,
            ):
                run_command(
                    "apt-get",
                    *configure_suites(Path(lists_directory)),
                    "download",
                    *list_packages(),
                    cwd=temporary_directory,
                )
                for package in Path(temporary_directory).glob("*.deb"):
                    run_command("dpkg", "-x", package, f"{temporary_directory}/root")
                Path(temporary_directory, "root").rename(directory)
    return directory


def build_qemu_command():
    """Return the start of the emulator's command line. Debian 12's QEMU 7.2 only supplies libraries.

    7.2 may keep executing a breakpoint that the other CPU has patched out, which no processor does. That
    freezes a guest when its kernel toggles a tracepoint.
    """
    names = "qemu-system-x86", "qemu-system-data", "seabios"
    packages = [f"{name}/bookworm-backports" for name in names]
    root = fetch_packages("qemu", lambda: packages, configure_backports) / "usr"
    return [root / "bin/qemu-system-x86_64", "-L", root / "share/qemu", "-L", root / "share/seabios"]


@dataclass(frozen=True)
class Kernel:
    root: Path
    release: str

    @property
    def image(self):
        return next(self.root.rglob("vmlinuz*"))

    @property
    def headers(self):
        return self.root / "usr/src" / f"linux-headers-{self.release}"

    def find_drivers(self, *names):
        """Return the files of these modules and their dependencies, in load order."""
        module_root = (
            self.root / "usr"
            if (self.root / "usr/lib/modules" / self.release / "kernel").exists()
            else self.root
        )
        with CACHE_LOCK:
            if not (module_root / "lib/modules" / self.release / "modules.dep").exists():
                run_command("/sbin/depmod", "-b", module_root, self.release)
        output = run_command(
            "/sbin/modprobe", "-d", module_root, "-S", self.release, "--show-depends", "-a", *names
        )
        return [Path(path) for path in dict.fromkeys(re.findall(r"^insmod (\S+)", output, re.MULTILINE))]

    def build_module(self, directory):
        """Build the module with its own Makefile. Return the path of powermemo.ko and the build's output."""
        shutil.copytree(Path(__file__).parents[2] / "kernel_module", directory)
        build_output = run_command("sh", "-c", f"make KDIR='{self.headers}' W=1 CC=gcc 2>&1", cwd=directory)
        return directory / "powermemo.ko", build_output


def fetch_kernel(series):
    """Return the `Kernel` of a Debian series or of a directory of unpacked packages."""

    def list_packages():
        flavour = "amd64" if series == "6.1" else f"{series}-amd64"
        (image,) = list_dependencies(f"linux-image-{flavour}", "linux-image")
        (headers,) = list_dependencies(f"linux-headers-{flavour}", "linux-headers")
        return [image, headers, *list_dependencies(headers, "linux-(?:headers|kbuild)")]

    root = Path(series) if "/" in series else fetch_packages(f"linux-{series}", list_packages)
    guest_kernel = Kernel(root, next((root / "usr/src").glob("*-amd64")).name.removeprefix("linux-headers-"))
    makefile = guest_kernel.headers / "Makefile"
    with CACHE_LOCK:
        relocated = re.sub(r"[^\s=]*/usr/src/", f"{root}/usr/src/", makefile.read_text())
        if relocated != makefile.read_text():  # another worker may be building with it
            makefile.write_text(relocated)
    return guest_kernel


def fetch_checkpatch():
    """Return the path of checkpatch.pl, which only the kernel's source package contains."""
    directory = CACHE / "checkpatch"
    if not directory.exists():
        source = fetch_packages("source", lambda: ["linux-source-6.12"])
        patterns = (
            f"*/scripts/{name}" for name in ("checkpatch.pl", "spelling.txt", "const_structs.checkpatch")
        )
        archive = next(source.glob("usr/src/linux-source-*.tar.xz"))
        options = "-I", "xz -T0", "-xf", archive, "--strip-components=1", "--wildcards"
        run_command("tar", *options, *patterns, cwd=source)
        (source / "scripts").rename(directory)
        shutil.rmtree(source)
    return directory / "checkpatch.pl"
