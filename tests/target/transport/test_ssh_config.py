"""`~/.ssh/config` must name the same board as it does to OpenSSH's own client."""

import subprocess
from pathlib import Path

import pytest

from powermemo_gui import InputError
from powermemo_gui.target.transport.ssh_config import resolve_address

BOARD = "Host board\n  HostName 192.0.2.2\n"


def write_config(text):
    (ssh_directory := Path.home() / ".ssh").mkdir()
    (ssh_directory / "more").write_text("Host board\n  HostName 192.0.2.9\n  Port 29\n")
    (ssh_directory / "config").write_text(text.replace("MORE", str(ssh_directory / "more")))
    return ssh_directory / "config"


@pytest.mark.parametrize(
    "text",
    [
        f"Host pi # the old board\n  HostName 192.0.2.1\n{BOARD}",
        "Host board\t# it's new\n  HostName 192.0.2.2 # lab\n  User a#b # c\n  Port 23 #24\n",
        "Host board\n  ProxyCommand nc 192.0.2.3 23 # for the shell\n",
        f"Host other\n  Include MORE\n{BOARD}",
        f"Host b*\n  Include MORE # all\n  User lab\n{BOARD}",
        f"Include MORE ~nobody-here/config\nUser lab\n{BOARD}",
        f"Match originalhost other tagged far\n  Port 23\n{BOARD}",
        f"{BOARD}Match localnetwork 192.0.2.0/24\n  HostName 192.0.2.7\n",
    ],
)
def test_resolved_address_matches_openssh(text):
    # Debian 12's client predates these conditions, and neither section changes the answer.
    path = write_config(text.replace(" tagged far", "").replace("localnetwork 192.0.2.0/24", "all"))
    result = subprocess.run(["ssh", "-G", "-F", path, "board"], capture_output=True, text=True, check=True)
    expected = dict(line.split(" ", 1) for line in result.stdout.splitlines())
    path.write_text(text.replace("MORE", str(path.with_name("more"))))
    hop = resolve_address("board")
    assert (hop.host, str(hop.port), hop.user, hop.proxy_command) == tuple(
        map(expected.get, ("hostname", "port", "user", "proxycommand"))
    )


@pytest.mark.parametrize("setting", ["HostName 192.0.2.7", "Include MORE"])
def test_unsupported_match_is_rejected_only_if_it_changes_the_result(setting):
    write_config(f"Match originalhost board !localnetwork 192.0.2.0/24\n  {setting}\n{BOARD}")
    with pytest.raises(InputError, match="depends on 'Match localnetwork'"):
        resolve_address("board")
    assert resolve_address("other").host == "other"
