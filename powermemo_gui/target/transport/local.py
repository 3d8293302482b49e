"""The transport for `host = "local"`: commands run on this computer."""

import socket
import subprocess
import sys

from powermemo_gui.core.errors import InputError
from powermemo_gui.target.transport.shell import ShellChannel


class LocalShell:
    """Runs each command as a child process. Raises `InputError` unless this computer runs Linux."""

    login_password: str | None = None

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise InputError("Only a Linux computer can profile itself. Give a board's [USER@]HOST instead.")
        self._processes: list[subprocess.Popen[bytes]] = []

    def open_channel(self, command: str) -> ShellChannel:
        parent_socket, child_socket = socket.socketpair()
        with child_socket:
            descriptor = child_socket.fileno()
            # A new session keeps the terminal's Ctrl-C from reaching the command.
            process = subprocess.Popen(
                command, shell=True, stdin=descriptor, stdout=descriptor, start_new_session=True
            )
            self._processes.append(process)
        return parent_socket

    def probe_server(self) -> bool:
        return True

    def close(self) -> None:
        """Reap the processes that have exited."""
        self._processes = [process for process in self._processes if process.poll() is None]
