"""A lab on loopback with the virtual bench: from submitting a job to its start, and to its results."""

import os
import subprocess
import time
from datetime import datetime

from powermemo_gui.lab.client import Lab
from powermemo_gui.runfile.index import read_details
from tests.benchmarks.timing import Timing, print_result, print_verdict, time_calls
from tests.support.command import POWERMEMO
from tests.support.lab import TestLab, build_script_archive, build_tar_gz, start_redis_server


def time_job_starts(lab, user, submit, count=7):
    """Return the times from submission until the job is claimed, its script starts, and it ends."""
    claimed = Timing([])
    started = Timing([])
    finished = Timing([])
    for _ in range(count):
        time.sleep(1.5)  # so that the consumer has backed off as far as it will
        wall_s = time.time()
        monotonic_ns = time.perf_counter_ns()
        job = user.wait(submit())
        claimed.times_s.append(datetime.fromisoformat(job.started).timestamp() - wall_s)
        finished.times_s.append(datetime.fromisoformat(job.ended).timestamp() - wall_s)
        _, _, started_ns = read_details(lab.data / f"jobs/{job.id}/results/run-001.h5").phases[0]
        started.times_s.append((started_ns - monotonic_ns) / 1e9)
    return claimed, started, finished


def measure_queue(title, directory, redis=None):
    directory.mkdir()
    # With no sync pattern, which is a planned 0.9 s of recording before the script.
    experiment = directory / "short.toml"
    experiment.write_text('script = "compress 0.2"\nsync = false')
    with TestLab(directory, virtual=True, redis=redis, quiet=True) as lab:
        lab.server.wait_for_log_text("Ready for jobs")
        user = lab.user("user")
        claimed, started, finished = time_job_starts(lab, user, lambda: user.send("compress 0.2"))
        print_result(f"{title}: POST until the job is claimed", claimed)
        print_result(f"{title}: POST until its script runs, first job too", started)
        print_result(f"{title}: POST until a 0.2 s job's results are in", finished)
        print_verdict(f"{title}: slowest start on an idle bench", max(started.times_s), 1, " s", at_most=True)
        if redis:
            return

        def submit_with_command():
            command = [*POWERMEMO, "submit", directory / "short.tar.gz", "--name", "short"]
            return int(subprocess.run(command, env=user.variables, capture_output=True, check=True).stdout)

        (directory / "short.tar.gz").write_bytes(build_script_archive("compress 0.2"))
        print_result(
            "Python, an experiment: until its script runs",
            time_job_starts(lab, user, lambda: user.submit(experiment).id, 3)[1],
        )
        print_result(
            "powermemo submit, from its launch: until the claim",
            time_job_starts(lab, user, submit_with_command, 3)[0],
        )
        files = [(f"data/{index}", os.urandom(19_000)) for index in range(4999)]
        large_archive = directory / "large.tar.gz"
        large_archive.write_bytes(build_tar_gz(("start.sh", b"exit"), *files))
        client = Lab(lab.url, user.login.token)
        print_result(
            "Checking and uploading 95 MB in 5,000 files",
            time_calls(client.submit, large_archive, repeats=1, warm=False),
        )


def main(directory):
    measure_queue("SQLite", directory / "sqlite")
    with start_redis_server(directory) as url:
        measure_queue("Redis", directory / "redis", url)
