"""Recovery from workers and servers that are killed, suspended or unreachable, on a virtual bench."""

import pytest

from powermemo_gui import open_run
from tests.support.lab import SMALL_BENCH, TestLab, wait_until

pytestmark = pytest.mark.slow

ENDLESS_SCRIPT = "sleep 1.5; echo begun; sleep 999"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with TestLab(tmp_path_factory.mktemp("lab"), "--patience", 8) as lab:
        lab.only_worker = lab.start_worker("desk")
        yield lab


@pytest.fixture
def user(lab):
    return lab.user("user")


@pytest.fixture
def running_job(user):
    number = user.send(ENDLESS_SCRIPT, bench="desk")
    user.wait_for_output(number, "begun")
    return number


def assert_job_ended_with_data(lab, user, number, directory, state="interrupted", worker=None):
    job = wait_until(lambda: (job := user.job(number)).is_over and job.runs and job)
    user.download(number, directory)
    with open_run(directory / "run-001.h5") as run:
        assert run.processes().total_j == pytest.approx(job.runs[0].energy_j) and job.runs[0].duration_s > 0.4
    assert job.state == state and (directory / "run-001.html").exists()
    assert user.wait(user.send("echo next", bench=job.bench)).state == "complete"
    assert (
        user.job(number).state == state
        and (worker or lab.only_worker).output.count(f"Job {number} starts") == 1
    )
    return job


def test_killed_worker_tree_uploads_data_after_restart(lab, user, running_job, tmp_path):
    lab.only_worker.kill()
    assert (user.wait(running_job).state, user.output(running_job)) == ("interrupted", b"begun\n")
    assert not user.benches()[0].running
    lab.only_worker.start()
    assert assert_job_ended_with_data(lab, user, running_job, tmp_path).runs[0].status == "interrupted"


def test_orphaned_runner_stops_and_uploads_results(lab, user, running_job, tmp_path):
    lab.only_worker.kill(alone=True)
    assert wait_until(lambda: user.job(running_job).runs)[0].status == "stopped"
    lab.only_worker.start()
    assert_job_ended_with_data(lab, user, running_job, tmp_path)


def test_timed_out_worker_stops_its_job_on_resume(lab, user, running_job, tmp_path):
    lab.only_worker.process.suspend()
    try:
        assert user.wait(running_job).state == "interrupted"
    finally:
        lab.only_worker.process.resume()
    assert_job_ended_with_data(lab, user, running_job, tmp_path)


def test_hung_runner_is_killed_after_time_limit(lab, user, tmp_path):
    worker = lab.start_worker("impatient", SMALL_BENCH, "--grace", 6)
    runner = worker.get_runner_process()
    number = user.send(ENDLESS_SCRIPT, bench="impatient", time_limit_s=8)
    user.wait_for_output(number, "begun")
    runner.suspend()
    job = assert_job_ended_with_data(lab, user, number, tmp_path, "timed-out", worker)
    assert "was killed" in job.message and worker.stop() == 0


def test_results_are_spooled_while_server_is_down(lab, user):
    number = user.send("echo begun; sleep 4; echo ended", bench="desk")
    user.wait_for_output(number, "begun")
    lab.server.kill()
    (job_directory,) = lab.only_worker.directory.glob(f"*/{number}")
    wait_until((job_directory / "results/run-001.xlsx").exists)
    lab.server.start()
    assert (user.wait(number).state, user.output(number)) == ("complete", b"begun\nended\n")
    wait_until(lambda: not job_directory.exists())


def test_second_worker_is_rejected_and_revoked_worker_exits(lab, user, running_job):
    second = lab.start_worker("desk", ready=False)
    assert second.process.wait(120) == 2 and "Another worker serves the bench" in second.output
    assert user.job(running_job).state == "running"
    for row in lab.accounts.list_tokens():
        if row["name"] == "desk":
            lab.accounts.revoke_token(row["token"])
    assert lab.only_worker.process.wait(120) == 2 and "revoked" in lab.only_worker.output
    assert list(lab.only_worker.directory.glob(f"*/{running_job}/results/run-001.h5"))
