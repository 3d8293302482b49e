"""Verifies an SSH server's host key against known_hosts or a pinned fingerprint."""

import hmac
import logging
from fnmatch import fnmatchcase
from pathlib import Path

import paramiko
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from powermemo_gui.core.errors import DeviceError
from powermemo_gui.devices.protocols import UserPrompt
from powermemo_gui.target.transport.ssh_config import Hop

logger = logging.getLogger(__name__)


class HostKeys:
    """The known_hosts entries of one server. A `pinned_fingerprint` takes precedence over them."""

    def __init__(self, hop: Hop, pinned_fingerprint: str | None) -> None:
        self._hop = hop
        self._pinned_fingerprint = pinned_fingerprint and pinned_fingerprint.rstrip("=")
        self._known_keys: list[paramiko.PKey] = []
        self._revoked_keys: list[paramiko.PKey] = []
        for path in filter(Path.is_file, hop.known_hosts):
            for line in path.read_text(errors="replace").splitlines():
                try:
                    self._add_entry(line.split())
                except (InvalidHostKey, paramiko.SSHException, ValueError) as error:
                    logger.debug("Skipped an invalid line of %s, as ssh does: %s", path, type(error).__name__)

    def sort_algorithms(self, algorithms: tuple[str, ...]) -> list[str]:
        """Put algorithms with a known key first, since a server has several keys and presents only one."""
        known_types = {key.get_name() for key in self._known_keys}
        return sorted(algorithms, key=lambda name: ("ssh-rsa" if "rsa" in name else name) not in known_types)

    def verify_key(self, key: paramiko.PKey, prompt: UserPrompt) -> None:
        """Raise `DeviceError` unless `key` is pinned, known, or confirmed by the user, which stores it."""
        name = self._hop.key_name
        description = f"{key.get_name()} {key.fingerprint}"
        if key in self._revoked_keys:
            raise DeviceError(
                f"The host key of {name} ({description}) is revoked. Give the target a new one."
            )
        if self._pinned_fingerprint:
            if self._pinned_fingerprint != key.fingerprint:
                raise DeviceError(
                    f"{name} shows the host key {description}, not the expected {self._pinned_fingerprint}. "
                    "Check that it is the right target, and then correct host_key."
                )
        elif not self._known_keys:
            if not prompt.confirm(
                f"{name} is not a known host. Its {key.get_name()} key is\n\n{key.fingerprint}\n\n"
                "Trust it from now on?"
            ):
                raise DeviceError(
                    f"{name} is not a known host, so PowerMemo did not log in. Its key is {description}. "
                    f"If that is right, try again and trust it, or give --host-key {key.fingerprint}"
                )
            self._store_key(key)
        elif key not in self._known_keys:
            raise DeviceError(
                f"The host key of {name} has changed: it is now {description}. "
                "Another machine may be answering. "
                f"If the target was reflashed, forget the old key with: ssh-keygen -R '{name}'"
            )

    def _add_entry(self, fields: list[str]) -> None:
        """Add the key of one known_hosts line, if the line applies to this server."""
        keys = self._known_keys
        if fields[:1] == ["@revoked"]:
            keys = self._revoked_keys
            fields = fields[1:]
        if fields and self._matches_host(fields[0]):
            entry = HostKeyEntry.from_line(" ".join(fields))
            if entry:
                keys.append(entry.key)

    def _store_key(self, key: paramiko.PKey) -> None:
        self._known_keys.append(key)
        path = self._hop.known_hosts[0]
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lacks_final_newline = path.is_file() and path.read_bytes()[-1:] not in (b"", b"\n")
        with path.open("a") as file:
            if lacks_final_newline:
                file.write("\n")
            file.write(f"{self._hop.key_name} {key.get_name()} {key.get_base64()}\n")
        logger.info("Added the host key of %s to %s", self._hop.key_name, path)

    def _matches_host(self, host_field: str) -> bool:
        name = self._hop.key_name
        if host_field.startswith("|1|"):
            return hmac.compare_digest(
                paramiko.HostKeys.hash_host(name, host_field).encode(), host_field.encode()
            )
        patterns = host_field.lower().replace("[", "[[]").split(",")
        matches = [pattern for pattern in patterns if fnmatchcase(name.lower(), pattern.lstrip("!"))]
        return bool(matches) and not any(pattern.startswith("!") for pattern in matches)
