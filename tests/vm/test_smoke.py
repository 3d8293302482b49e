"""The one guest run in `make test`. It asserts no duration, so the host's load cannot fail it."""

import json

import pytest

from powermemo_gui import open_run
from tests.support.boards import get_marker_times_s, get_switch_in_times_s
from tests.support.command import powermemo
from tests.vm.guest import ON_ONE_KERNEL


@pytest.mark.timeout(1500)  # on a new machine it includes the download and the boot
@ON_ONE_KERNEL
def test_command_line_records_the_context_switches_that_schedstat_counts(guest, tmp_path):
    script_path = tmp_path / "run.sh"
    script_path.write_text("workload count")
    run_path = tmp_path / "run.h5"
    result = powermemo(
        *("run", "--script", script_path, "-o", run_path, "--format", "json", "--module", guest.module),
        *("--target", guest.settings()["host"], "-i", guest.key, "--host-key", guest.fingerprint),
    )
    reported_pids = {row["name"]: row["pid"] for row in json.loads(result.stdout)}
    run = open_run(run_path)
    assert (run.details.status, run.file.boots[0].recorder) == ("complete", "module")
    (counted_s,) = get_marker_times_s(run, "counted")
    schedstat_lines = run.file.read_output().splitlines()
    assert len(schedstat_lines) == 4
    for line in schedstat_lines:
        name, fields = line.split("|")
        pid, _, _, switch_count = fields.split()
        assert reported_pids[name] == int(pid)
        assert (get_switch_in_times_s(run, int(pid)) < counted_s).sum() == int(switch_count)
