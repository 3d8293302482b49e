"""Selects the transport for a target's `host`. No other module names a `Shell` implementation."""

from collections.abc import Callable
from dataclasses import dataclass

from powermemo_gui.devices.protocols import UserPrompt
from powermemo_gui.target.settings import LOCAL, TargetSettings
from powermemo_gui.target.transport.local import LocalShell
from powermemo_gui.target.transport.shell import Shell


@dataclass(frozen=True)
class Transport:
    """One way to reach a target.

    `is_remote` is false if the target is this computer. A remote target is probed while it boots, uses
    sudo by default, and may be connected through the radio that is being measured.
    """

    accepts_host: Callable[[str], bool]
    create_shell: Callable[[TargetSettings, UserPrompt], Shell]
    is_remote: bool


def _create_local_shell(settings: TargetSettings, prompt: UserPrompt) -> Shell:
    return LocalShell()


def _create_ssh_shell(settings: TargetSettings, prompt: UserPrompt) -> Shell:
    from powermemo_gui.target.transport.ssh import SshShell  # paramiko is slow to import

    return SshShell(settings, prompt)


# The first match wins. SSH is last because any name may be a host name or an alias.
TRANSPORTS = (
    Transport(lambda host: host == LOCAL, _create_local_shell, is_remote=False),
    Transport(lambda host: True, _create_ssh_shell, is_remote=True),
)


def select_transport(host: str) -> Transport:
    """Return the first entry of `TRANSPORTS` that accepts `host`."""
    return next(transport for transport in TRANSPORTS if transport.accepts_host(host))
