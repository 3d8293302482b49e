"""The choice of a transport for a target's host."""

import sys

import pytest

from powermemo_gui.core.errors import InputError
from powermemo_gui.devices.protocols import UserPrompt
from powermemo_gui.target.settings import TargetSettings
from powermemo_gui.target.transport.factory import select_transport
from powermemo_gui.target.transport.local import LocalShell
from powermemo_gui.target.transport.ssh import SshShell


@pytest.mark.parametrize(
    ("host", "shell_type", "is_remote"), [("local", LocalShell, False), ("root@127.0.0.1", SshShell, True)]
)
def test_host_selects_transport(host, shell_type, is_remote):
    transport = select_transport(host)
    assert transport.is_remote == is_remote
    assert isinstance(transport.create_shell(TargetSettings(host=host), UserPrompt()), shell_type)


def test_local_transport_requires_linux(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        with pytest.raises(InputError, match="Only a Linux computer"):
            LocalShell()
