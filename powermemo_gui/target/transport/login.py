"""Authenticates to an SSH server with the agent, a key file or a password."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm

from powermemo_gui.core.errors import DeviceError, InputError
from powermemo_gui.devices.protocols import UserPrompt
from powermemo_gui.target.transport.ssh_config import Hop

logger = logging.getLogger(__name__)


PASSWORD_VARIABLE = "POWERMEMO_PASSWORD"
_MAX_ATTEMPTS = 3
_KEY_ERRORS = (ValueError, UnsupportedAlgorithm, paramiko.SSHException, paramiko.pkey.UnknownKeyType)


class Login:
    """Caches the password and decrypted keys in memory, so that reconnecting needs no prompt."""

    def __init__(self, hop: Hop, identity: Path | None, password: str | None) -> None:
        if identity and not identity.is_file():
            raise InputError(f"The key file {identity} does not exist. Correct its path.")
        self.password = password
        self._hop = hop
        self._identity = identity
        self._decrypted_keys: dict[Path, paramiko.PKey] = {}

    def log_in(self, transport: paramiko.Transport, prompt: UserPrompt) -> None:
        """Try no credentials, then keys, then passwords. Raises `DeviceError` if all are rejected."""
        user = self._hop.user
        allowed_methods = ["publickey", "password"]
        try:
            transport.auth_none(user)  # development images often let root in like this
        except paramiko.BadAuthenticationType as error:
            allowed_methods = error.allowed_types
        except paramiko.AuthenticationException:
            logger.debug("%s requires credentials", self._hop)

        def is_pending() -> bool:
            return transport.is_active() and not transport.is_authenticated()

        if is_pending() and "publickey" in allowed_methods:
            with ExitStack() as exit_stack:
                for key in self._iterate_keys(exit_stack, prompt):
                    try:
                        transport.auth_publickey(user, key)
                    except paramiko.AuthenticationException:
                        logger.debug("%s rejected the key %s", self._hop, key.fingerprint)
                    if not is_pending():
                        break
        if is_pending() and {"password", "keyboard-interactive"} & set(allowed_methods):
            for password in self._iterate_passwords(prompt):
                try:
                    transport.auth_password(user, password)
                    self.password = password
                except paramiko.AuthenticationException:
                    logger.debug("%s rejected a password", self._hop)
                if not is_pending():
                    break
        if not transport.is_authenticated():
            password_hint = ""
            if "password" in allowed_methods:
                password_hint = f"type its password when asked (or set {PASSWORD_VARIABLE}), or "
            raise DeviceError(
                f"{self._hop} did not accept the login; it takes: {', '.join(allowed_methods)}. "
                f"Check the user name, and {password_hint}install your key with ssh-copy-id."
            )

    def _iterate_keys(self, exit_stack: ExitStack, prompt: UserPrompt) -> Iterator[paramiko.PKey]:
        """Yield unencrypted key files, then the agent's keys, then key files that need a passphrase."""
        encrypted_paths = []
        for path in [self._identity] if self._identity else filter(Path.is_file, self._hop.identities):
            try:
                yield self._decrypted_keys.get(path) or paramiko.PKey.from_path(path)
            except TypeError:  # paramiko raises this for an encrypted key
                encrypted_paths.append(path)
            except _KEY_ERRORS as error:
                if self._identity:
                    raise InputError(f"{path} is not a private key. Give the file without '.pub'.") from None
                logger.debug("Skipped the unreadable key %s: %s", path, type(error).__name__)

        identities_only = self._hop.identities_only or self._identity
        public_paths = (Path(f"{path}.pub") for path in encrypted_paths)
        public_keys = "".join(path.read_text() for path in public_paths if path.is_file())
        try:
            agent = exit_stack.enter_context(closing(paramiko.Agent()))
            yield from (
                key for key in agent.get_keys() if not identities_only or key.get_base64() in public_keys
            )
        except OSError as error:  # an unreachable agent must not be reported as an unreachable board
            logger.debug("The SSH agent is unreachable: %s", error)

        for path in encrypted_paths:
            if path not in self._decrypted_keys:
                self._decrypt_key(path, prompt)
            if path in self._decrypted_keys:
                yield self._decrypted_keys[path]

    def _decrypt_key(self, path: Path, prompt: UserPrompt) -> None:
        for _ in range(_MAX_ATTEMPTS):
            passphrase = prompt.request_password(f"Passphrase for {path}")
            if not passphrase:
                return
            try:
                self._decrypted_keys[path] = paramiko.PKey.from_path(path, passphrase.encode())  # type: ignore[arg-type]
                return
            except _KEY_ERRORS as error:
                logger.debug("Could not decrypt %s: %s", path, type(error).__name__)

    def _iterate_passwords(self, prompt: UserPrompt) -> Iterator[str]:
        if self.password is not None:
            yield self.password
        for _ in range(_MAX_ATTEMPTS):
            password = prompt.request_password(f"Password for {self._hop}")
            if password is None:
                return
            yield password


def get_environment_password() -> str | None:
    return os.environ.get(PASSWORD_VARIABLE)
