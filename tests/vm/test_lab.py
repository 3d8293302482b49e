"""Lab jobs on a QEMU guest. A fake card reads 1 W, so a joule is a second, and a fake supply switches it."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import tomlkit

from powermemo_gui import PowerMemoError, open_run
from powermemo_gui.experiment.events import RunObserver, RunProgress
from tests.fakes.ni import FakeNiCard
from tests.fakes.scpi import FakeSupply
from tests.support.benches import ONE_WATT_INPUTS, make_ni_bench, record_on_bench
from tests.support.command import csv_rows, powermemo
from tests.support.lab import TestLab, send_raw_request, wait_until
from tests.vm.guest import ON_ONE_KERNEL

pytestmark = ON_ONE_KERNEL
PROGRAM = """#include <stdio.h>
#include <time.h>
#include "pmemo.h"
int main(int count, char **words) {
    char line[99];
    fputs(fgets(line, sizeof(line), fopen(words[1], "r")), stdout);
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 2;) {}
    return 0;
}
"""


@pytest.fixture
def supply_states():
    return []


@pytest.fixture
def bench(guest, serve, supply_states):
    add_port_forward = f"hostfwd_add n0 tcp:127.0.0.1:{guest.port}-:22"

    def on_output_change(on):
        supply_states.append(on)
        for command in (add_port_forward, "system_reset", "cont") if on else ("stop",):
            guest.send_monitor_command(command)

    address = serve(FakeSupply(switched=on_output_change)).address
    yield make_ni_bench() | {
        "target": {key: str(value) for key, value in guest.settings("perf").items()},
        "supply": {"address": address, "max_voltage_v": 5, "max_current_a": 1, "off_s": 0.3},
        "hooks": {"prepare": "echo hook-secret", "restore": "echo hook-secret"},
    }
    guest.send_monitor_command(add_port_forward)
    guest.send_monitor_command("cont")


@pytest.fixture
def lab(tmp_path, bench):
    with TestLab(tmp_path, **FakeNiCard(ONE_WATT_INPUTS).variables()) as lab:
        lab.only_worker = lab.start_worker("guest", tomlkit.dumps(bench))
        yield lab


class LocalUserObserver(RunObserver):
    """Observes a local run, and stops it when `done` is set."""

    recording = done = False

    def emit_event(self, event):
        self.recording |= isinstance(event, RunProgress) and event.phase == "workload"

    def is_stop_requested(self):
        return self.done


def test_cross_compiled_job_waits_for_local_run_and_is_measured(
    guest, lab, bench, card, supply_states, tmp_path, timing_tolerance
):
    user = lab.user("user")
    (board,) = (info.board for info in user.benches())
    assert (board.kernel, board.architecture, board.cpus) == (guest.run_ssh("uname -r").strip(), "x86_64", 2)
    for subdirectory in ("bin", "data"):
        (tmp_path / "job" / subdirectory).mkdir(parents=True)
    cookies = send_raw_request("POST", f"{lab.url}/login", data={"token": user.login.token}).cookies
    assert (
        f"{board.compilers[0]} -O2 -static"
        in send_raw_request("GET", f"{lab.url}/jobs/new", cookies=cookies).text
    )
    (tmp_path / "pmemo.h").write_bytes(send_raw_request("GET", f"{lab.url}/pmemo.h", cookies=cookies).content)
    (tmp_path / "app.c").write_text(PROGRAM)
    subprocess.run(
        [board.compilers[0], "-O2", "-static", "-o", "job/bin/app", "app.c"], cwd=tmp_path, check=True
    )
    (tmp_path / "job/data/in put").write_text("read on the board\n")
    (tmp_path / "job/start.sh").write_bytes(b'cd "$(dirname "$0")"\r\nuname -r\r\nbin/app "data/in put"\r\n')
    subprocess.run(["tar", "-czf", "job.tar.gz", "-C", "job", "."], cwd=tmp_path, check=True)

    card()
    local_bench = {key: bench[key] for key in ("meters", "rails", "target")}
    with ThreadPoolExecutor(1) as pool:
        observer = LocalUserObserver()
        local_run = pool.submit(record_on_bench, tmp_path, local_bench, observer, script="sleep 999")
        try:
            wait_until(lambda: observer.recording or local_run.done())
            arguments = "submit", tmp_path / "job.tar.gz", "--repeat", 2, "--counters", "page-faults"
            job_id = int(powermemo(*arguments, env=user.variables).stdout)
            wait_until(lambda: "Waiting for someone" in user.job(job_id).status or user.job(job_id).is_over)
        finally:
            observer.done = True
    assert local_run.result().details.status == "stopped"
    user.wait_for_output(job_id, "[run 1]")
    with pytest.raises(PowerMemoError, match="Another PowerMemo run"):
        record_on_bench(tmp_path, local_bench, script="true")

    result = powermemo("lab", "wait", job_id, "-o", tmp_path / "out", env=user.variables)
    assert result.stderr.count(f"{board.kernel}\nread on the board\n") == 2
    assert supply_states == []
    assert "hook-secret" in lab.only_worker.output
    assert "hook-secret" not in result.stderr
    rows = {row["name"]: row for row in csv_rows((tmp_path / "out/run-002-processes.csv").read_text())}
    with timing_tolerance():
        assert 0.48 < float(rows["app"]["cpu_time_s"]) < 0.8
    assert "tar" not in rows
    with open_run(tmp_path / "out/run-002.h5") as run:
        assert run.details.energy_j == pytest.approx(run.details.duration_s, rel=1e-3)
        assert "bin/app" in run.file.documents["run.sh"]


@pytest.mark.timeout(600)
def test_hung_board_times_out_and_is_power_cycled(guest, lab, supply_states):
    user = lab.user("user")
    read_boot_id = "cat /proc/sys/kernel/random/boot_id"
    previous_boot_id = guest.run_ssh(read_boot_id)
    hung_job_id = user.send("echo begun; sleep 999", time_limit_s=5)
    next_job_id = user.send(read_boot_id)
    user.wait_for_output(hung_job_id, "begun")
    guest.send_monitor_command("stop")
    # QEMU would go on accepting connections for it, which no dead board does.
    guest.send_monitor_command(f"hostfwd_remove n0 tcp:127.0.0.1:{guest.port}")
    job = user.wait(hung_job_id)
    assert (job.state, supply_states) == ("timed-out", [False, True])
    assert "was power-cycled" in job.message
    assert job.runs[0].energy_j >= 5
    assert user.wait(next_job_id).state == "complete"
    assert previous_boot_id != user.output(next_job_id).decode() == guest.run_ssh(read_boot_id)
