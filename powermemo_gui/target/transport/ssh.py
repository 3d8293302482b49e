"""The SSH transport, with jump hosts. It needs no SFTP."""

import logging
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

import paramiko

from powermemo_gui.core.errors import DeviceError
from powermemo_gui.devices.protocols import UserPrompt
from powermemo_gui.target.settings import TargetSettings
from powermemo_gui.target.transport.host_keys import HostKeys
from powermemo_gui.target.transport.login import Login, get_environment_password
from powermemo_gui.target.transport.shell import LinkLost, ShellChannel
from powermemo_gui.target.transport.ssh_config import Hop, resolve_address

logger = logging.getLogger(__name__)


_CONNECT_TIMEOUT_S = 4
_PROBE_TIMEOUT_S = 0.3
_REPLY_TIMEOUT_S = 15
_MAX_EXEC_ATTEMPTS = 2
_CONNECTION_ERRORS = (OSError, EOFError, paramiko.SSHException)

# Without a handler, paramiko prints a traceback for every dropped connection.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


@contextmanager
def _ignore_connection_errors(action: str) -> Iterator[None]:
    try:
        yield
    except _CONNECTION_ERRORS as error:
        logger.debug("Ignored while %s: %r", action, error)


class _SshChannel:
    """Adapts a paramiko channel to `ShellChannel`."""

    def __init__(self, channel: paramiko.Channel) -> None:
        self._channel = channel
        self.sendall = channel.sendall
        self.recv = channel.recv
        self.settimeout = channel.settimeout

    def shutdown(self, how: int) -> None:
        with _ignore_connection_errors("shutting down a channel"):
            self._channel.shutdown(how)

    def close(self) -> None:
        # Dropbear drops the connection if one command ends just as the next one's channel opens.
        if self._channel.eof_received:
            self._channel.status_event.wait(1)
        with _ignore_connection_errors("closing a channel"):
            self._channel.close()


class SshShell:
    """A `Shell` over SSH. Only the first connection may use `prompt`."""

    def __init__(self, settings: TargetSettings, prompt: UserPrompt) -> None:
        target = resolve_address(settings.host)
        self._prompt = prompt
        self._route = [
            (hop, HostKeys(hop, None), Login(hop, None, None)) for hop in map(resolve_address, target.jumps)
        ]
        self._login = Login(target, settings.identity, get_environment_password())
        self._route.append((target, HostKeys(target, settings.host_key), self._login))
        self._transports: list[paramiko.Transport] = []

    @property
    def login_password(self) -> str | None:
        return self._login.password

    def open_channel(self, command: str) -> ShellChannel:
        for _ in range(_MAX_EXEC_ATTEMPTS):
            if not (self._transports and self._transports[-1].is_active()):
                self._connect_route(self._route)
            # paramiko has no timeout for the reply to a channel request.
            watchdog = threading.Timer(_REPLY_TIMEOUT_S, self._transports[-1].close)
            watchdog.start()
            try:
                channel = self._transports[-1].open_session()
                channel.exec_command(command)
                return _SshChannel(channel)
            except _CONNECTION_ERRORS as error:
                logger.debug("Opening a channel failed: %r", error)
                self.close()
            finally:
                watchdog.cancel()
        raise LinkLost("The link to the target broke.")

    def probe_server(self) -> bool:
        """Return whether the server sends its banner. Skipping the login times the end of a boot closely."""
        *jumps, (target, _, _) = self._route
        if jumps and not (len(self._transports) == len(jumps) and self._transports[-1].is_active()):
            self._connect_route(jumps)
        # A refused connection is the expected result while the target boots.
        with (
            suppress(*_CONNECTION_ERRORS),
            closing(self._open_socket(target, _PROBE_TIMEOUT_S)) as connection,
        ):
            connection.settimeout(_CONNECT_TIMEOUT_S)
            return bool(connection.recv(1))
        return False

    def close(self) -> None:
        while self._transports:
            with _ignore_connection_errors("disconnecting"):
                self._transports.pop().close()

    def _connect_route(self, route: Sequence[tuple[Hop, HostKeys, Login]]) -> None:
        self.close()
        for hop, host_keys, login in route:
            start_s = time.monotonic()
            try:
                transport = paramiko.Transport(self._open_socket(hop, _CONNECT_TIMEOUT_S))
                self._transports.append(transport)
                transport.banner_timeout = transport.handshake_timeout = transport.auth_timeout = (
                    _REPLY_TIMEOUT_S
                )
                options = transport.get_security_options()
                options.key_types = host_keys.sort_algorithms(tuple(options.key_types))
                transport.start_client(timeout=2 * _REPLY_TIMEOUT_S)
                host_keys.verify_key(transport.get_remote_server_key(), self._prompt)
                login.log_in(transport, self._prompt)
            except _CONNECTION_ERRORS as error:
                logger.debug(
                    "Connecting to %s failed after %.3f s: %r", hop, time.monotonic() - start_s, error
                )
                self.close()
                raise _translate_error(error, hop) from None
            except BaseException:
                self.close()
                raise
            logger.debug(
                "Logged in to %s (%s) in %.3f s", hop, transport.remote_version, time.monotonic() - start_s
            )
        self._prompt = UserPrompt()

    def _open_socket(self, hop: Hop, timeout_s: float) -> Any:
        if self._transports:
            return self._transports[-1].open_channel(
                "direct-tcpip", (hop.host, hop.port), ("127.0.0.1", 0), timeout=_REPLY_TIMEOUT_S
            )
        if hop.proxy_command:
            return paramiko.ProxyCommand(hop.proxy_command)
        connection = socket.create_connection((hop.host, hop.port), timeout_s)
        connection.setsockopt(
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )  # clock probes must not wait for an ACK
        return connection


def _translate_error(error: Exception, hop: Hop) -> DeviceError:
    if isinstance(error, paramiko.ssh_exception.IncompatiblePeer):
        return DeviceError(
            f"{hop.host} offers only SSH algorithms that are no longer safe. Give it an ECDSA or Ed25519 "
            "host key, or run: pip install 'paramiko<5'"
        )
    if isinstance(error, socket.gaierror):
        return LinkLost(f"No host is called '{hop.host}'. Check the spelling, or use its IP address.")
    cause = getattr(error, "strerror", None) or str(error) or "it hung up"
    return LinkLost(
        f"{hop} cannot be reached ({cause}). Check that it is on, connected, and runs an SSH server."
    )
