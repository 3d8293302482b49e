"""The debug transcript of shell commands: timed, with exit statuses, and free of secrets."""

import logging
import os
import re
from contextlib import closing

import paramiko
import pytest

from powermemo_gui.target.board import Board
from powermemo_gui.target.settings import TargetSettings
from powermemo_gui.target.transport.local import LocalShell
from powermemo_gui.target.transport.login import PASSWORD_VARIABLE
from powermemo_gui.target.transport.shell import LinkLost, run_command
from powermemo_gui.target.transport.ssh import SshShell
from tests.support.boards import ScriptedObserver, record_run
from tests.support.ssh import generate_key, read_fingerprint, run_openssh_server

SECRET = "hunter2-secret"


@pytest.fixture(autouse=True)
def enable_debug_logging(caplog):
    caplog.set_level(logging.DEBUG, logger="powermemo_gui")


@pytest.fixture
def server(tmp_path):
    with run_openssh_server(tmp_path / "server") as running_server:
        yield running_server


def make_settings(server, **settings):
    return TargetSettings(
        host=f"127.0.0.1:{server.port}", host_key=read_fingerprint(server.host_key), **settings
    )


def test_command_is_logged_with_exit_status_and_duration(caplog):
    with closing(LocalShell()) as shell:
        run_command(shell, "exit 3")
    assert re.fullmatch(r"'exit 3': exit status 3, 0 bytes of output \(\d+\.\d ms\)", caplog.messages[-1])
    assert caplog.records[-1].levelno == logging.DEBUG


def test_timeout_is_logged(caplog):
    with closing(LocalShell()) as shell, pytest.raises(LinkLost):
        run_command(shell, "sleep 1", timeout_s=0.1)
    assert "'sleep 1': failed with LinkLost" in caplog.text


def test_long_command_is_shortened(caplog):
    with closing(LocalShell()) as shell:
        run_command(shell, ": " + "x" * 5000)
    assert len(caplog.messages[-1]) < 700


def test_key_passphrases_are_not_logged(server, tmp_path, caplog):
    key = server.authorize_key(generate_key(tmp_path / "key", SECRET))
    prompt = ScriptedObserver(secrets=[f"wrong {SECRET}", SECRET])
    with closing(SshShell(make_settings(server, identity=key), prompt)) as shell:
        assert run_command(shell, "true").ok
    assert "Could not decrypt" in caplog.text
    assert "Logged in to" in caplog.text
    assert "'true': exit status 0" in caplog.text
    assert SECRET not in caplog.text


def test_login_passwords_are_not_logged(server, tmp_path, monkeypatch, caplog):
    """The test server takes only keys, so the client's password method is replaced by one that uses a key."""
    key = paramiko.PKey.from_path(server.authorize_key(generate_key(tmp_path / "key")))

    def offer_password_method(transport, user):
        raise paramiko.BadAuthenticationType("none", ["password"])

    def check_password(transport, user, password):
        if password != SECRET:
            raise paramiko.AuthenticationException
        transport.auth_publickey(user, key)

    monkeypatch.setattr(paramiko.Transport, "auth_none", offer_password_method)
    monkeypatch.setattr(paramiko.Transport, "auth_password", check_password)
    monkeypatch.setenv(PASSWORD_VARIABLE, f"wrong {SECRET}")
    with closing(SshShell(make_settings(server), ScriptedObserver(secrets=[SECRET]))) as shell:
        assert run_command(shell, "true").ok
        assert shell.login_password == SECRET
    assert "rejected a password" in caplog.text
    assert SECRET not in caplog.text


def test_sudo_password_is_not_logged(tmp_path, monkeypatch, caplog):
    """Stubs of `id` and `sudo` make the login unprivileged. This sudo echoes the password that it reads."""
    stubs = {
        "id": "echo 1000",
        "sudo": f'[ "$2" = -S ] && read password && echo "$password" && [ "$password" = {SECRET} ]',
    }
    for name, script in stubs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    board = Board(
        TargetSettings(host="local", sudo=True), ScriptedObserver(secrets=[f"wrong-{SECRET}", SECRET])
    )
    board.shell.close()
    assert "sudo -k -S -p '' true\": exit status 1" in caplog.text
    assert "sudo -k -S -p '' true\": exit status 0" in caplog.text
    assert SECRET not in caplog.text


@pytest.mark.usefixtures("local_target")
def test_run_logs_daemon_commands_but_not_polls_or_script_text(tmp_path, caplog):
    run = record_run(tmp_path, {"host": "local", "recorder": "none"}, f"set -x; echo {SECRET}; sleep 0.3")
    assert SECRET in run.file.read_output()
    assert re.search(r"pmemo_client start .*: exit status 0", caplog.text)
    assert re.search(r"'run \d+ \d+ \d+ \d+': ", caplog.text)
    assert "'stop': " in caplog.text
    assert not re.search(r"'(probe|read \d+ \d+|wait)': ", caplog.text)
    assert SECRET not in caplog.text
