"""Resolves an SSH address through `~/.ssh/config`."""

import getpass
import glob
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import paramiko

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.files import expand_home
from powermemo_gui.target.settings import ADDRESS

_MAX_INCLUDE_DEPTH = 8
_DEFAULT_KEY_FILES = ("id_ed25519", "id_ecdsa", "id_rsa")
# A comment may end any line except a ProxyCommand, which the shell parses.
_COMMENT = re.compile(r"""^(?!\s*proxycommand)((?:[^"']|"[^"]*"|'[^']*')*?)\s#.*""", re.IGNORECASE)
# Match conditions that paramiko does not evaluate and treats as true.
_UNSUPPORTED_MATCH = re.compile(
    r'\s*match\b(?:[^"]|"[^"]*")*?[\s=!](localnetwork|tagged|version|sessiontype|command)\b', re.IGNORECASE
)


@dataclass(frozen=True)
class Hop:
    """One SSH server. `key_name` is its name in known_hosts."""

    user: str
    host: str
    port: int
    key_name: str
    known_hosts: tuple[Path, ...]
    identities: tuple[Path, ...]
    identities_only: bool
    jumps: tuple[str, ...]
    proxy_command: str | None

    def __str__(self) -> str:
        return f"{self.user}@{self.host}" + (f":{self.port}" if self.port != 22 else "")


def resolve_address(address: str) -> Hop:
    """Return the server for `address`. Raises `InputError` if it or the configuration is unusable."""
    parts = ADDRESS.fullmatch(address)
    if not parts:
        raise InputError(f"'{address}' is not an SSH address. Write [USER@]HOST[:PORT].")
    ssh_directory = Path.home() / ".ssh"
    # The address's user and port come first, so they take precedence, also in ProxyCommand's %r and %p.
    overrides = [f"{key} {parts[key]}" for key in ("user", "port") if parts[key]]
    name = parts["name"] or parts["bracketed"] or parts["ipv6"]
    try:
        config = _SshConfig(ssh_directory, name, overrides, assume_match=False)
        hop = config.build_hop()
        if (
            config.unsupported_condition
            and hop != _SshConfig(ssh_directory, name, overrides, assume_match=True).build_hop()
        ):
            raise InputError(
                f"How to reach {name} depends on 'Match {config.unsupported_condition}' in "
                f"{ssh_directory / 'config'}, which PowerMemo cannot evaluate. "
                "Give the board a Host section of its own, above that one."
            )
    except (paramiko.SSHException, ValueError) as error:
        raise InputError(f"{ssh_directory / 'config'} cannot be used: {error}. Correct it.") from None
    return hop


class _SshConfig:
    """The configuration that paramiko needs for `name`: comments removed, applicable Includes expanded."""

    def __init__(self, ssh_directory: Path, name: str, overrides: list[str], assume_match: bool) -> None:
        self._ssh_directory = ssh_directory
        self._name = name
        self._lines = list(overrides)
        self._assume_match = assume_match
        self.unsupported_condition = ""
        self._read_file(ssh_directory / "config", 0)

    def build_hop(self) -> Hop:
        options = self._look_up_options()
        port = int(options.get("port", 22))
        host = options["hostname"]
        jumps = options.get("proxyjump", "none")
        known_hosts = options.get("userknownhostsfile", "~/.ssh/known_hosts").split()
        return Hop(
            options.get("user") or getpass.getuser(),
            host,
            port,
            options.get("hostkeyalias") or (host if port == 22 else f"[{host}]:{port}").lower(),
            (*map(expand_home, known_hosts), Path("/etc/ssh/ssh_known_hosts")),
            tuple(map(expand_home, options.get("identityfile", ())))
            or tuple(self._ssh_directory / name for name in _DEFAULT_KEY_FILES),
            options.get("identitiesonly", "").lower() == "yes",
            () if jumps.lower() == "none" else tuple(jump.strip() for jump in jumps.split(",")),
            options.get("proxycommand"),
        )

    def _look_up_options(self, *extra_lines: str) -> paramiko.SSHConfigDict:
        return paramiko.SSHConfig.from_text("\n".join([*self._lines, *extra_lines])).lookup(self._name)

    def _read_file(self, path: Path, depth: int) -> None:
        if not path.is_file() or depth > _MAX_INCLUDE_DEPTH:
            return
        section = "Host *"
        for raw_line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines():
            line = _COMMENT.sub(r"\1", raw_line)
            if condition := _UNSUPPORTED_MATCH.match(line):
                self.unsupported_condition = condition[1]
                if not self._assume_match:
                    line = "Host !*"
            include = re.match(r"\s*include[\s=]+(.*)", line, re.IGNORECASE)
            if not include:
                self._lines.append(line)
                if re.match(r"\s*(host|match)[\s=]", line, re.IGNORECASE):
                    section = line
            elif "applies" in self._look_up_options(
                "applies yes"
            ):  # a dummy option tests whether the section matches
                for pattern in shlex.split(include[1]):
                    for name in sorted(glob.glob(str(self._ssh_directory / expand_home(pattern)))):  # noqa: PTH207
                        self._read_file(Path(name), depth + 1)
                        self._lines.append(section)
