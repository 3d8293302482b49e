"""The manual's commands for `root@board`, which an SSH alias maps to the guest."""

import os
from pathlib import Path

import pytest

from tests.support.command import powermemo
from tests.support.manual import BOARD, list_commands
from tests.vm.guest import ON_ONE_KERNEL


@ON_ONE_KERNEL
@pytest.mark.parametrize(
    "page", ["targets.md", "profiles.md", pytest.param("README.md", marks=pytest.mark.thorough)]
)
def test_documented_target_commands_succeed(guest, tmp_path, page):
    ssh_directory = Path(os.environ["HOME"], ".ssh")
    ssh_directory.mkdir()
    (ssh_directory / "config").write_text(
        f"Host board\n  HostName 127.0.0.1\n  Port {guest.port}\n  IdentityFile {guest.key}\n"
    )
    for name in ("run.sh", "app.sh"):
        (tmp_path / name).write_text("workload spin 0.3")
    (tmp_path / "build/staging").mkdir(parents=True)
    board_commands = [arguments for arguments in list_commands(page) if BOARD in arguments]
    assert board_commands
    for arguments in board_commands:
        output = powermemo(*arguments, "--host-key", guest.fingerprint, cwd=tmp_path).stdout
        assert ("Tracefs" if arguments[0] == "doctor" else "pmemo_client") in output
