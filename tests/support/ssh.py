"""A real OpenSSH server on loopback that accepts the current user."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def generate_key(path, passphrase="", kind="ed25519"):
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-C", "test", "-f", path], check=True)
    return path


def read_fingerprint(key):
    return subprocess.check_output(["ssh-keygen", "-lf", f"{key}.pub"], text=True).split()[1]


@dataclass
class SshServer:
    port: int
    host_key: Path
    authorized_keys: Path

    def authorize_key(self, key):
        with self.authorized_keys.open("a") as file:
            file.write(Path(f"{key}.pub").read_text())
        return key

    def format_known_hosts_line(self, key=None):
        return f"[127.0.0.1]:{self.port} {Path(f'{key or self.host_key}.pub').read_text()}"


@contextmanager
def run_openssh_server(directory):
    """Yield a server that has no SFTP and prints a banner before every command, as some login scripts do."""
    directory.mkdir()
    server = SshServer(find_free_port(), generate_key(directory / "host"), directory / "authorized_keys")
    settings = {
        "ListenAddress": f"127.0.0.1:{server.port}",
        "AuthorizedKeysFile": server.authorized_keys,
        "PasswordAuthentication": "no",
        "KbdInteractiveAuthentication": "no",
        "StrictModes": "no",
        "PidFile": "none",
        "PermitOpen": "127.0.0.1:*",
        "ForceCommand": 'printf "Welcome!"; eval "$SSH_ORIGINAL_COMMAND"',
    }
    (directory / "config").write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
    host_key_options = "-h", server.host_key, "-h", generate_key(directory / "host_ecdsa", kind="ecdsa")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    with subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", directory / "config", *host_key_options]) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", server.port)):
                        break
                time.sleep(0.02)
            yield server
        finally:
            process.terminate()
