"""Jobs on virtual benches, through the command line and Python, with real servers and workers."""

import os
import signal
import subprocess
from datetime import datetime, timedelta, timezone

import pytest
import tomlkit

from powermemo_gui import open_lab, open_run
from tests.support.command import POWERMEMO, csv_rows, powermemo
from tests.support.lab import TestLab, build_tar_gz
from tests.support.ssh import generate_key, read_fingerprint, run_openssh_server

ENDLESS_SCRIPT = "echo begun; camera"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with TestLab(tmp_path_factory.mktemp("lab"), virtual=True) as lab:
        yield lab


@pytest.fixture
def user(lab):
    return lab.user("user")


@pytest.fixture
def logged_in(user, monkeypatch):
    monkeypatch.setenv("POWERMEMO_LAB_URL", user.login.url)
    monkeypatch.setenv("POWERMEMO_LAB_TOKEN", user.login.token)


def test_submit_downloads_results_that_match_report(user, tmp_path, logged_in):
    (tmp_path / "start.sh").write_text("echo héllo; compress 0.3")
    output_directory = tmp_path / "out"
    arguments = "submit", tmp_path, "--repeat", 2, "--wait", "-o", output_directory, "--format", "csv"
    result = powermemo(*arguments)
    assert result.stderr.count("héllo") == 2 and "does not execute uploads" in result.stderr
    rows = csv_rows(result.stdout)
    energies_j = []
    for row, path in zip(rows, sorted(output_directory.glob("*.h5")), strict=True):
        with open_run(path) as run:
            energies_j.append(run.processes().total_j)
        assert (float(row["energy_j"]), row["source"]) == (pytest.approx(energies_j[-1]), "simulated")
    assert (output_directory / "run-002-processes.csv").read_text() == powermemo(
        "report", path, "--format", "csv"
    ).stdout
    # Student's t for one degree of freedom is 12.706, and two values' standard error is half their distance.
    (job,) = user.jobs(1)
    assert job.mean_energy_j == pytest.approx(sum(energies_j) / 2)
    assert 0 < job.ci_j == pytest.approx(12.706 * abs(energies_j[0] - energies_j[1]) / 2, rel=1e-3)
    assert "--force" in powermemo(*arguments, status=2).stderr
    assert user.jobs(1) == [job]


def test_script_failure_or_timeout_exits_1_and_skips_repeats(user, tmp_path, logged_in):
    for text, options, message, status in (
        ("exit 3", [], "ended as failed. The run script ended with exit status 3", "failed"),
        ("camera", ["--time-limit", 0.3], "ended as timed-out. The script did not end within", "stopped"),
    ):
        path = tmp_path / "job.sh"
        path.write_text(text)
        arguments = "submit", path, "--wait", "--repeat", 3, "--format", "csv", *options
        result = powermemo(*arguments, status=1)
        assert message in result.stderr and [row["status"] for row in csv_rows(result.stdout)] == [status]


def test_signal_during_submit_wait_cancels_the_job(user, tmp_path):
    (tmp_path / "job.sh").write_text(ENDLESS_SCRIPT)
    command = [*POWERMEMO, "submit", tmp_path / "job.sh", "--wait"]
    with subprocess.Popen(command, env=user.variables, stderr=subprocess.PIPE, text=True) as process:
        assert "begun\n" in process.stderr
        process.send_signal(signal.SIGTERM)
        assert "ended as cancelled" in process.stderr.read()
    (job,) = user.jobs(1)
    assert (process.returncode, job.state, job.runs[0].status) == (1, "cancelled", "stopped")


def test_saved_login_applies_only_to_its_url(lab, user, tmp_path):
    command = [*POWERMEMO, "lab", "login", lab.url]
    subprocess.run(command, input=user.login.token, text=True, check=True, capture_output=True)
    assert (tmp_path / "config/powermemo/lab.toml").stat().st_mode & 0o077 == 0
    assert "does not execute uploads" in powermemo("lab", "benches").stdout
    number = user.send("exit")
    assert open_lab().wait(number).state == "complete"
    listing = powermemo("lab", "jobs", "--format", "csv", env=os.environ | {"TZ": "EAST-5"}).stdout
    created = datetime.fromisoformat(user.job(number).created).astimezone(timezone(timedelta(hours=5)))
    assert f"{created:%Y-%m-%d %H:%M:%S}\n" in listing
    other_url = lab.url.replace("127.0.0.1", "localhost")
    assert "There is no token" in powermemo("lab", "jobs", "--server", other_url, status=2).stderr


def test_virtual_bench_does_not_execute_uploads(user, tmp_path):
    marker_path = tmp_path / "executed"
    job = user.wait(user.send(f"touch {marker_path}", duration_s=0.3))
    assert (
        job.state == "complete"
        and "say nothing about the upload" in job.notes[0]
        and not marker_path.exists()
    )
    assert "does not execute uploads" in user.send_http("GET", f"/api/jobs/{job.id}/files/run-001.html").text


def test_unsupported_settings_are_rejected_at_submission(user):
    for fields, message in (({"power_cycle": "true"}, "no supply"), ({"frequency_mhz": 600}, "no frequency")):
        assert message in user.post(build_tar_gz(("start.sh", b"")), **fields).json()["error"]


def test_scenario_replay_and_counters_are_applied(user, tmp_path, timing_tolerance):
    archive = build_tar_gz(("start.sh", b"camera"), ("walk.csv", b"Time;Signal\r\n0;-50\r\n0,25;-80\r\n"))
    fields = {"scenario": 'replay "walk.csv"', "counters": "cycles, instructions", "interval": "20 ms"}
    job = user.wait(user.post(archive, **fields).json()["id"])
    assert job.state == "complete"
    with timing_tolerance():
        assert job.runs[0].duration_s == pytest.approx(0.75, abs=0.3)
    user.download(job.id, tmp_path)
    with open_run(tmp_path / "run-001.h5") as run:
        applied_db = run.file.read_attenuation()["attenuation_db"]
        requested = tomlkit.loads(run.file.documents["experiment.toml"])["target"]
    intervals = csv_rows((tmp_path / "run-001-intervals.csv").read_text())
    assert len(intervals) > 20 and (tmp_path / "run-001-counts.csv").exists()
    assert 30 in applied_db[1:] - applied_db[:-1]
    assert requested == {"counters": ["cycles", "instructions"], "interval": "20 ms"}


@pytest.mark.slow
def test_jobs_and_tokens_survive_server_restart(lab, user):
    running = user.send(ENDLESS_SCRIPT)
    queued = user.send("echo later")
    user.wait_for_output(running, "begun")
    lab.server.kill(alone=True)
    lab.server.start().wait_for_log_text("The lab is at")
    assert user.wait(queued).state == "complete" and lab.server.output.count("pm_") == 1
    job = user.job(running)
    assert job.state == "interrupted" and job.runs[0].energy_j > 0


@pytest.mark.slow
def test_worker_rejects_its_own_host_as_target(lab, tmp_path):
    with run_openssh_server(tmp_path / "sshd") as server:
        key = server.authorize_key(generate_key(tmp_path / "key"))
        access = {"identity": str(key), "host_key": read_fingerprint(server.host_key)}
        for target, message in (
            ({"host": "Local"}, "has a local target"),
            ({"host": f"127.0.0.1:{server.port}"} | access, "is the worker's or the server's computer"),
        ):
            worker = lab.start_worker("own", tomlkit.dumps({"target": target}), ready=False)
            assert worker.process.wait(120) == 2 and message in worker.output
    (tmp_path / "here.toml").write_text('target = "local"')
    assert (
        "local target" in powermemo("serve", "--port", 0, "--bench", tmp_path / "here.toml", status=2).stderr
    )


@pytest.mark.slow
def test_runs_upload_incrementally_until_storage_quota(tmp_path):
    with TestLab(tmp_path, "--storage", 0.0001) as lab:
        user = lab.user("user")
        lab.accounts.issue("desk", "bench")
        first = user.send("exit", repeats=3, cool_down_s=600)
        second = user.send("exit")
        lab.start_worker("desk")
        jobs = user.wait(first), user.wait(second)
    assert [(job.state, len(job.runs)) for job in jobs] == [("failed", 1), ("failed", 0)]
    assert all("the limit is 100 kB" in job.message for job in jobs)
