"""The daemon of every architecture, under qemu-user, which has no perf: markers, output and the protocol."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from powermemo_gui.core.errors import DeviceError
from powermemo_gui.target.deploy import compiler, remote_directory
from powermemo_gui.target.deploy.compiler import ARCHITECTURES, build_daemon, detect_architecture
from tests.support.architectures import ON_EACH_ARCHITECTURE
from tests.support.boards import record_run
from tests.support.runs import index_by_name

EMULATORS = {"x86": "i386", "armv7": "arm", "armv6": "arm -cpu arm1176", "ppc": "ppc -cpu e500mc"}
MACHINES = {"armv7": "armv7l", "armv6": "armv6l", "mipsel": "mips"}


@pytest.fixture
def only_zig(monkeypatch):
    monkeypatch.setattr(compiler.shutil, "which", lambda _: None)


@pytest.mark.timeout(900)
@ON_EACH_ARCHITECTURE
@pytest.mark.usefixtures("local_target")
def test_daemon_log_decodes_on_each_architecture(name, tmp_path, monkeypatch, only_zig):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    program = build_daemon(ARCHITECTURES[name], print)
    assert program.stat().st_size < 250_000
    assert detect_architecture(MACHINES.get(name, name), program.read_bytes()[:20]).name == name
    emulator, *options = EMULATORS.get(name, name).split()
    command = f"qemu-{emulator}-static {' '.join(options)} {program}"
    (wrapper := tmp_path / "wrapper").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    monkeypatch.setattr(remote_directory, "build_daemon", lambda *_: wrapper)
    mark = f"{command} mark"
    script = f"{mark} begin outer; {mark} begin 'très long name'; sleep 0.3; {mark} end; {mark} end"
    run = record_run(tmp_path, {"host": "local", "recorder": "none"}, f"{script}; echo µ; exit 7")
    blocks = index_by_name(run.blocks())
    assert (run.file.read_output(), "exit status 7" in run.details.message) == ("µ\n", True)
    assert 0.3 < blocks["très long name"]["wall_time_s"] < blocks["outer"]["wall_time_s"] < run.span_s[1]
    assert blocks["outer"]["process"] == "sh"
    assert run.file.read_log("target")[:4] == (b"PML1" if name in ("mips", "ppc") else b"1LMP")


@pytest.mark.slow
def test_build_is_cached(tmp_path, monkeypatch, only_zig):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    states = []
    assert build_daemon(ARCHITECTURES["x86_64"], states.append) == build_daemon(
        ARCHITECTURES["x86_64"], states.append
    )
    assert len(states) == 1


def test_missing_compiler_error_names_packages(tmp_path, monkeypatch, only_zig):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(DeviceError, match=r"pip install ziglang.*mips-linux-gnu-gcc"):
        build_daemon(ARCHITECTURES["mips"], print)


def test_daemon_compiles_without_warnings(tmp_path):
    files = sorted((Path(__file__).parents[3] / "target_daemon").glob("*.c"))
    warnings = "-Wall", "-Wextra", "-Wno-unused-parameter", "-Werror"
    assert subprocess.run(["gcc", "-O2", *warnings, "-o", tmp_path / "daemon", *files]).returncode == 0


@pytest.mark.slow
def test_prebuilt_daemon_is_used_until_sources_change(tmp_path, monkeypatch, only_zig):
    built = build_daemon(x86_64 := ARCHITECTURES["x86_64"], print)
    for name in ("target_daemon", "kernel_module"):
        shutil.copytree(Path(__file__).parents[3] / name, tmp_path / name)
    monkeypatch.setattr(compiler, "get_resource_path", lambda name, directory: tmp_path / directory / name)
    (prebuilt := tmp_path / "target_daemon/prebuilt").mkdir()
    shutil.copy(built, prebuilt)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    monkeypatch.setitem(sys.modules, "ziglang", None)
    assert build_daemon(x86_64, print) == prebuilt / built.name
    assert [name for name, architecture in ARCHITECTURES.items() if compiler.can_build(architecture)] == [
        "x86_64"
    ]
    (tmp_path / "target_daemon/link.c").write_text("changed")
    with pytest.raises(DeviceError, match="pip install ziglang"):
        build_daemon(x86_64, print)
