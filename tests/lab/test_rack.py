"""200 jobs on three virtual benches with Redis, while a worker, the server and Redis's data are lost."""

import json
import pickle
import re
from collections import Counter
from itertools import pairwise

import pytest
import redis

from powermemo_gui.runfile.index import read_details
from tests.support.lab import TestLab, start_redis_server, wait_until

JOB_COUNT = 200
BENCHES = ("rack-1", "rack_1", "rack.1")


class UnpicklingProbe:
    """Unpickling it creates a directory."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.mkdir, ()


@pytest.mark.timeout(1200)
@pytest.mark.slow
def test_jobs_finish_once_and_never_overlap_on_a_bench(tmp_path):
    with (
        start_redis_server(tmp_path) as url,
        TestLab(tmp_path, "--most-queued", JOB_COUNT + 1, redis=url) as lab,
    ):
        user = lab.user("user")
        broker = redis.Redis.from_url(url)
        final_states = {}
        for name in BENCHES:
            lab.accounts.issue(name, "bench")
        # The first bench is in the middle of this one when its worker is killed.
        interrupted_number = 1 + 3 * 12
        for number in range(1, JOB_COUNT + 1):
            text = f"echo job {number}" + ("; sleep 999" if number == interrupted_number else "")
            assert user.send(text, bench=BENCHES[(number - 1) % 3]) == number
        queues = broker.keys("huey.redis.*")
        enqueued = [
            json.loads(message)["value"]["args"] for key in queues for message in broker.lrange(key, 0, -1)
        ]
        assert (len(queues), sorted(enqueued)) == (3, [[number] for number in range(1, JOB_COUNT + 1)])
        broker.rpush(queues[0], pickle.dumps(UnpicklingProbe(tmp_path / "unpickled")))
        workers = [lab.start_worker(name, ready=False) for name in BENCHES]

        def wait_for_finished_jobs(count):
            def check_progress():
                jobs = user.jobs(JOB_COUNT)
                assert (
                    max(Counter(job.bench for job in jobs if job.state == "running").values(), default=0) < 2
                )
                for job in jobs:
                    if job.is_over or job.id in final_states:
                        assert final_states.setdefault(job.id, (job.state, job.ended)) == (
                            job.state,
                            job.ended,
                        )
                return len(final_states) >= count

            wait_until(check_progress, 900, pause_s=2)

        wait_for_finished_jobs(20)
        user.wait_for_output(interrupted_number, "job")
        workers[0].kill()
        workers[0].start()
        wait_for_finished_jobs(80)
        lab.server.kill()
        lab.server.start().wait_for_log_text("The lab is at")
        wait_for_finished_jobs(130)
        broker.flushall()
        wait_for_finished_jobs(JOB_COUNT)
        jobs = user.jobs(JOB_COUNT)[::-1]
        assert {job.id: job.state for job in jobs if job.state != "complete"} == {
            interrupted_number: "interrupted"
        }
        assert all(user.output(job.id) == f"job {job.id}\n".encode() for job in jobs)

    assert not (tmp_path / "unpickled").exists()
    for name, worker in zip(BENCHES, workers, strict=True):
        bench_job_numbers = [job.id for job in jobs if job.bench == name]
        assert sorted(map(int, re.findall(r"Job (\d+) starts", worker.output))) == bench_job_numbers
        # The run files say when each bench was recording, by this computer's clock.
        runs = [read_details(lab.data / f"jobs/{number}/results/run-001.h5") for number in bench_job_numbers]
        spans_s = sorted((run.phases[0][2] / 1e9, run.duration_s) for run in runs)
        assert all(start_s + length_s < next_s for (start_s, length_s), (next_s, _) in pairwise(spans_s))
