"""Logging in to a real OpenSSH server on loopback."""

import getpass
import os
import subprocess
import time
from pathlib import Path

import pytest

from powermemo_gui.core.errors import DeviceError
from powermemo_gui.target.settings import TargetSettings
from powermemo_gui.target.transport.shell import run_command
from powermemo_gui.target.transport.ssh import SshShell
from tests.support.boards import ScriptedObserver
from tests.support.command import csv_rows, powermemo
from tests.support.ssh import find_free_port, generate_key, read_fingerprint, run_openssh_server

pytestmark = pytest.mark.usefixtures("local_target")


@pytest.fixture
def server(tmp_path):
    with run_openssh_server(tmp_path / "server") as running:
        yield running


@pytest.fixture
def dot_ssh():
    (directory := Path.home() / ".ssh").mkdir()
    return directory


@pytest.fixture
def known_host(server, dot_ssh):
    (dot_ssh / "known_hosts").write_text(server.format_known_hosts_line())
    return f"127.0.0.1:{server.port}"


def log_in(host, prompt=None, **settings):
    shell = SshShell(TargetSettings(host=host, **settings), prompt or ScriptedObserver())
    try:
        return run_command(shell, "echo $SSH_CONNECTION").text.split()
    finally:
        shell.close()


def test_complete_run_with_default_key(server, dot_ssh, known_host, tmp_path, privileged):
    server.authorize_key(generate_key(dot_ssh / "id_ed25519"))
    (tmp_path / "data").write_text("carried over\n")
    (tmp_path / "run.sh").write_text("sleep 0.2; cat data; sleep 0.2")
    options = "--script", tmp_path / "run.sh", "--file", tmp_path / "data", "--format", "csv"
    result = powermemo("run", "--target", f"{getpass.getuser()}@{known_host}", *options)
    assert result.stderr.startswith("carried over\n")
    assert {"cat", "sleep", "pmemo_client"} <= {row["name"] for row in csv_rows(result.stdout)}


def test_unknown_host_key_requires_confirmation(server, dot_ssh):
    server.authorize_key(generate_key(dot_ssh / "id_rsa", kind="rsa"))
    host = f"127.0.0.1:{server.port}"
    host_fingerprint = read_fingerprint(server.host_key)
    (dot_ssh / "config").write_text("StrictHostKeyChecking no\n")
    assert f"--host-key {host_fingerprint}" in powermemo("run", "--target", host, status=1).stderr
    assert powermemo("doctor", "--target", host, "--host-key", host_fingerprint).stdout.startswith(
        "Connection      ok"
    )
    assert not (dot_ssh / "known_hosts").exists()

    (dot_ssh / "known_hosts").write_text(earlier := "# mine\n@cert-authority * ssh-rsa AAAA\nnonsense")
    log_in(host, prompt := ScriptedObserver(trusts=True))
    assert host_fingerprint in prompt.questions[0]
    assert (
        dot_ssh / "known_hosts"
    ).read_text() == f"{earlier}\n{server.format_known_hosts_line().rpartition(' ')[0]}\n"


def test_changed_or_revoked_host_key_is_rejected_without_prompt(server, dot_ssh, tmp_path):
    server.authorize_key(generate_key(dot_ssh / "id_ed25519"))
    host = f"127.0.0.1:{server.port}"
    other = generate_key(tmp_path / "other")
    prompt = ScriptedObserver(trusts=True)
    for line, message in (
        (server.format_known_hosts_line(other), "has changed"),
        (f"@revoked {server.format_known_hosts_line()}", "revoked"),
    ):
        (dot_ssh / "known_hosts").write_text(line)
        with pytest.raises(DeviceError, match=message):
            log_in(host, prompt)
    (dot_ssh / "known_hosts").unlink()
    with pytest.raises(DeviceError, match="not the expected"):
        log_in(host, prompt, host_key=read_fingerprint(other))
    assert prompt.questions == []


def test_hashed_entry_for_another_key_type_is_accepted(server, dot_ssh):
    server.authorize_key(generate_key(dot_ssh / "id_ecdsa", kind="ecdsa"))
    (dot_ssh / "known_hosts").write_text(
        server.format_known_hosts_line(server.host_key.with_name("host_ecdsa"))
    )
    subprocess.run(["ssh-keygen", "-H", "-f", dot_ssh / "known_hosts"], check=True, capture_output=True)
    assert log_in(f"127.0.0.1:{server.port}")[-1] == str(server.port)


def test_included_alias_connects_through_jump_host(server, dot_ssh, tmp_path):
    with run_openssh_server(tmp_path / "gateway") as gateway:
        keys = (
            server.authorize_key(generate_key(tmp_path / "board key")),
            gateway.authorize_key(generate_key(tmp_path / "gate")),
        )
        (dot_ssh / "config").write_text(
            f"Include lab/*.conf\nHost gate\n Port {gateway.port}\n IdentityFile {keys[1]}\nHost *\n "
            "HostName 127.0.0.1\n"
        )
        (dot_ssh / "lab").mkdir()
        (dot_ssh / "lab/a.conf").write_text(
            f'Host board\n Port {server.port}\n IdentityFile "{keys[0]}"\n ProxyJump gate'
        )
        assert log_in("board", prompt := ScriptedObserver(trusts=True))[-1] == str(server.port)
        assert [
            read_fingerprint(sshd.host_key) in question
            for sshd, question in zip((gateway, server), prompt.questions, strict=True)
        ] == [True] * 2


def test_passphrase_is_not_requested_on_reconnect(server, dot_ssh, known_host):
    key = server.authorize_key(generate_key(dot_ssh / "id_ed25519", "open sesame"))
    shell = SshShell(
        TargetSettings(host=known_host), prompt := ScriptedObserver(secrets=["wrong", "open sesame"])
    )
    for _ in range(2):
        assert run_command(shell, "true").ok
        shell.close()
    assert prompt.questions == [f"Passphrase for {key}"] * 2


def test_agent_key_needs_no_passphrase(server, dot_ssh, known_host, tmp_path, monkeypatch):
    key = server.authorize_key(generate_key(tmp_path / "in agent"))
    generate_key(dot_ssh / "id_ed25519", "locked")
    monkeypatch.setenv("SSH_AUTH_SOCK", str(dot_ssh / "agent"))
    with subprocess.Popen(
        ["ssh-agent", "-D", "-a", os.environ["SSH_AUTH_SOCK"]], stdout=subprocess.DEVNULL
    ) as agent:
        try:
            while not (dot_ssh / "agent").exists():
                time.sleep(0.01)
            subprocess.run(["ssh-add", "-q", key], check=True)
            assert log_in(known_host, prompt := ScriptedObserver()) and prompt.questions == []
        finally:
            agent.terminate()


def test_login_errors_state_their_cause(server, known_host):
    assert "ssh-copy-id" in powermemo("run", "--target", known_host, status=1).stderr
    assert (
        "without '.pub'"
        in powermemo("run", "--target", known_host, "-i", f"{server.host_key}.pub", status=2).stderr
    )
    assert (
        "Connection refused"
        in powermemo("doctor", "--target", f"127.0.0.1:{find_free_port()}", status=1).stdout
    )
