"""The commands and examples of docs/lab.md. Every address is loopback here, and pi4 a virtual bench."""

import re
import subprocess
from contextlib import ExitStack

import pytest

from powermemo_gui import open_lab
from tests.support.command import POWERMEMO, csv_rows, powermemo
from tests.support.lab import ServiceProcess, create_self_signed_certificate, start_redis_server
from tests.support.manual import list_commands, list_examples, read_page
from tests.support.ssh import find_free_port


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    (tmp_path / "pi4.toml").write_text("[virtual]\ncpus = 1\nrate_hz = 100")  # too slow for a sync pattern


@pytest.fixture
def service_factory(tmp_path):
    def start_service(arguments, ready_message):
        service = ServiceProcess(tmp_path / f"{arguments[0]}.log", *arguments)
        stack.callback(service.stop)
        return service.wait_for_log_text(ready_message)

    with ExitStack() as stack:
        yield start_service


@pytest.mark.parametrize(("command_index", "benches"), [(0, {"virtual"}), (1, {"virtual", "pi4"})])
def test_single_host_commands_start_a_lab(service_factory, command_index, benches):
    server = service_factory([*list_commands("lab.md")[command_index], "--port", 0], "The lab is at")
    lab = open_lab(*(re.search(pattern, server.output)[0] for pattern in (r"http://[\d.:]+", r"pm_\S+")))
    assert {bench.name for bench in lab.benches()} == benches


@pytest.mark.slow
def test_multi_host_commands_and_examples_run(tmp_path, service_factory, monkeypatch, capsys):
    url = f"https://127.0.0.1:{(port := find_free_port())}"
    remaining_commands = list_commands("lab.md")[2:]

    def pop_command(*prefix, **values):
        """Return the next documented command that starts with `prefix`, with `values` substituted."""
        arguments = next(example for example in remaining_commands if example[: len(prefix)] == list(prefix))
        remaining_commands.remove(arguments)
        values |= {"0.0.0.0": "127.0.0.1"}
        return [
            url if "example.org" in argument else values.get(argument, argument) for argument in arguments
        ]

    certificate, _ = create_self_signed_certificate(tmp_path)
    for name in ("POWERMEMO_LAB_CA", "CURL_CA_BUNDLE"):
        monkeypatch.setenv(name, str(certificate))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "FOLDER").mkdir()
    (tmp_path / "FOLDER/start.sh").write_text("sleep 0.1")
    subprocess.run(re.search(r"`(tar .*?)`", read_page("lab.md"))[1].split(), check=True)

    with start_redis_server(tmp_path) as redis:
        monkeypatch.setenv("POWERMEMO_LAB_REDIS", redis)
        server = service_factory([*pop_command("serve"), "--port", port], "The lab is at")
        *arguments, _, token_file = pop_command("lab", "add-bench", "pi4")
        (tmp_path / token_file).write_text(powermemo(*arguments).stdout)
        worker = service_factory(pop_command("worker"), "Ready for jobs")
        token = powermemo(*pop_command("lab", "add-user", NAME="user")).stdout

        subprocess.run([*POWERMEMO, *pop_command("lab", "login")], input=token, text=True, check=True)
        powermemo(*pop_command("submit"))
        assert len(list(tmp_path.glob("results/*.h5"))) == 5

        (tmp_path / "results").rename(tmp_path / "earlier")
        exec(list_examples("lab.md", "python")[0], {})
        assert "complete" in capsys.readouterr().out and len(list(tmp_path.glob("results/*.h5"))) == 2

        worker.stop()
        (curl,) = (example for example in list_examples("lab.md", "sh") if example.startswith("curl"))
        monkeypatch.setenv("POWERMEMO_LAB_URL", url)
        monkeypatch.setenv("POWERMEMO_LAB_TOKEN", token.strip())
        subprocess.run(curl, shell=True, check=True)
        assert [job.settings.repeats for job in open_lab().jobs()] == [3, 2, 5]
        server.stop()

    powermemo(*pop_command("lab", "add-bench", NAME="pi5"))
    listed = csv_rows(powermemo(*pop_command("lab", "tokens"), "--format", "csv").stdout)
    numbers = {row["name"]: row["token"] for row in listed}
    assert "is revoked" in powermemo(*pop_command("lab", "revoke", NUMBER=numbers["pi5"])).stderr
    assert not remaining_commands
