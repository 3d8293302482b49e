"""A function gets its correct name or none, whichever files remain. Uses gcc and binutils."""

import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from powermemo_gui.core.stack_records import SiteKind
from powermemo_gui.target.protocol.stacks import CodeModule
from powermemo_gui.target.symbols.symbolizer import resolve_function_names
from powermemo_gui.target.transport.local import LocalShell
from powermemo_gui.target.transport.shell import run_command
from tests.support.boards import ScriptedObserver

FUNCTIONS = [f"int f{number}(int x) {{ return x * {number + 1000}; }}\n" for number in range(600)]


@pytest.fixture
def shell(tmp_path):
    def shell(command):
        return subprocess.run(
            command, shell=True, cwd=tmp_path, check=True, capture_output=True, text=True
        ).stdout

    (tmp_path / "a.c").write_text("".join(FUNCTIONS) + "int main(void) { return 0; }")
    (tmp_path / "reordered.c").write_text("".join(FUNCTIONS[::-1]) + "int main(void) { return 0; }")
    (tmp_path / "sysroot").mkdir()
    return shell


@pytest.fixture
def name_of_f50(shell, tmp_path):
    """Resolves f50 in `app`, by its address in `full`. These programs' addresses equal their offsets."""

    def name():
        build_id = shell("readelf -n full | sed -n 's/.*Build ID: //p'").strip()
        address = int(shell("nm full | grep ' f50$'").split()[0], 16)
        board = SimpleNamespace(
            settings=SimpleNamespace(sysroot=tmp_path / "sysroot"),
            prompt=ScriptedObserver(),
            run_as_root=lambda command: run_command(LocalShell(), command),
        )
        module = CodeModule(str(tmp_path / "app"), SiteKind.PROGRAM, build_id)
        names, notes = resolve_function_names(board, {(module, address + 4): 0})
        return names.get(0), " ".join(notes)

    return name


def test_debug_only_file_requires_the_program(shell, name_of_f50):
    shell("gcc -pie a.c -o full; strip full -o app; objcopy --only-keep-debug full sysroot/app.debug")
    assert name_of_f50() == ("f50", "")
    shell("rm app")
    name, note = name_of_f50()
    assert name is None and "put an unstripped copy" in note
    shell("cp full sysroot/app")
    assert name_of_f50() == ("f50", "")


def test_build_id_is_read_without_section_headers(shell, name_of_f50, tmp_path):
    shell("gcc -pie a.c -o full; objcopy --only-keep-debug full sysroot/app.debug")
    program = bytearray((tmp_path / "full").read_bytes())
    program[0x28:0x30], program[0x3C:0x40] = bytes(8), bytes(4)  # as sstrip leaves it
    (tmp_path / "app").write_bytes(program)
    assert name_of_f50() == ("f50", "")


def test_copy_without_build_id_must_have_identical_code(shell, name_of_f50):
    gcc = "gcc -pie -Wl,--build-id=none"
    shell(f"{gcc} a.c -o full; strip full -o app; {gcc} reordered.c -o sysroot/app")
    assert name_of_f50()[0] is None
    shell("cp full sysroot/app")
    assert name_of_f50()[0] == "f50"


def test_unreadable_sysroot_file_adds_a_note(shell, name_of_f50, monkeypatch):
    def deny_access(path):
        raise PermissionError(13, "Permission denied", str(path))

    shell("gcc -pie a.c -o full; cp full app; cp full sysroot/app")
    monkeypatch.setattr(Path, "read_bytes", deny_access)  # file modes do not restrict root
    name, note = name_of_f50()
    assert name == "f50" and "sysroot/app: Permission denied" in note
