"""Recording, stopping, resuming and replacing campaigns."""

import os
import signal
import subprocess
import time
from pathlib import Path
from unittest.mock import patch

import pytest

from powermemo_gui import InputError, open_run
from powermemo_gui.analysis.campaign.directory import PlannedRunOutcome
from powermemo_gui.analysis.campaign.status import CampaignStatus
from powermemo_gui.analysis.comparison.comparing import compare_runs, compare_variants
from powermemo_gui.core.errors import DeviceError
from powermemo_gui.core.files import get_resource_path
from powermemo_gui.experiment.campaign.runner import (
    Campaign,
    CampaignRunStarted,
    CoolDownProgress,
    load_campaign,
)
from powermemo_gui.experiment.config.experiment import Experiment, load_experiment
from powermemo_gui.experiment.config.variants import apply_sweeps
from powermemo_gui.experiment.events import Note, RunObserver, RunProgress
from powermemo_gui.runfile.recovery import reopen_run
from tests.support.campaigns import import_csv_run, run_virtual_campaign, write_low_rate_bench
from tests.support.command import POWERMEMO, csv_rows, powermemo

TWO_VARIANTS = {"a": {"script": "camera 0.3"}, "b": {"script": "encoder 0.3"}}


class CampaignObserver(RunObserver):
    """Collects updates and notes, and requests a stop during the workload of the run `stop_in_file`."""

    def __init__(self, stop_in_file=None):
        self.updates = []
        self.notes = []
        self._stop_in_file = stop_in_file
        self._is_stop_requested = False

    def get_started_files(self):
        return [update.slot.file for update in self.updates if isinstance(update, CampaignRunStarted)]

    def emit_event(self, event):
        if isinstance(event, Note):
            self.notes.append(event.text)
        if isinstance(event, RunProgress) and event.phase == "workload":
            self._is_stop_requested |= self.get_started_files()[-1] == self._stop_in_file

    def is_stop_requested(self):
        return self._is_stop_requested


def run_observed_campaign(directory, stop_in_file=None, **fields):
    observer = CampaignObserver(stop_in_file)
    return run_virtual_campaign(
        directory, watcher=observer, report=observer.updates.append, **fields
    ), observer


def test_variants_interleave_after_uncounted_warm_ups(tmp_path):
    status, observer = run_observed_campaign(tmp_path, variants=TWO_VARIANTS, repeat=2, warm_up=1)
    counted = ["a-001.h5", "b-001.h5", "a-002.h5", "b-002.h5"]
    assert observer.get_started_files() == ["warm-up/a-001.h5", "warm-up/b-001.h5", *counted]
    assert sorted(status.directory.glob("*.h5")) == sorted(status.paths())
    completed_counts = [
        len(update.paths()) for update in observer.updates if isinstance(update, CampaignStatus)
    ]
    assert completed_counts == [0, 0, 0, 1, 2, 3, 4]
    energies_j = [open_run(path).table("summary").total_j for path in status.paths("b")]
    assert status.variants().column("energy_j")[1] == pytest.approx(sum(energies_j) / 2)
    assert "encoder" in open_run(status.paths("b")[0]).processes().column("name")


def test_virtual_runs_are_distinct_and_reproducible(tmp_path):
    identical_variants = {"script": "camera 0.3", "variants": {"a": {}, "b": {}}, "repeat": 3}
    first, second = (
        run_virtual_campaign(tmp_path, name, **identical_variants).runs().column("energy_j") for name in "xy"
    )
    assert len(set(first)) == 6
    assert first == second


def test_cool_down_separates_runs(tmp_path):
    observer = CampaignObserver()
    times_s = []

    def report(update):
        observer.updates.append(update)
        if isinstance(update, CampaignRunStarted | PlannedRunOutcome):
            times_s.append(time.monotonic())

    run_virtual_campaign(
        tmp_path, report=report, how={"fast": False}, duration_s=0.05, repeat=2, cool_down_s=0.5
    )
    assert times_s[2] - times_s[1] >= 0.5
    kinds = [type(update) for update in observer.updates if not isinstance(update, CampaignStatus)]
    assert (kinds[:3], kinds[-3:]) == (
        [CampaignRunStarted, PlannedRunOutcome, CoolDownProgress],
        [CoolDownProgress, CampaignRunStarted, PlannedRunOutcome],
    )


def test_stopped_campaign_resumes_and_keeps_completed_runs(tmp_path):
    fields = {"variants": TWO_VARIANTS, "repeat": 2, "warm_up": 1}
    status, _ = run_observed_campaign(tmp_path, "a-002.h5", **fields)
    assert status.runs().column("status")[2:] == ["complete", "complete", "stopped", "waiting"]
    saved_bytes = {path: path.read_bytes() for path in status.paths()}
    assert compare_runs(list(status.directory.glob("a-*")), status.paths("b")).total().runs == (1, 1)
    with pytest.raises(InputError, match="runs of 'b' with another script"):
        run_virtual_campaign(tmp_path, **fields | {"variants": TWO_VARIANTS | {"b": {"script": "logger 1"}}})

    status, observer = run_observed_campaign(tmp_path, **fields)
    assert observer.get_started_files() == ["warm-up/a-001.h5", "warm-up/b-001.h5", "a-002.h5", "b-002.h5"]
    assert {path: path.read_bytes() for path in saved_bytes} == saved_bytes
    assert status.runs().column("status")[2:] == ["complete"] * 4 + ["stopped, repeated"]
    with pytest.raises(InputError, match="finished campaign"):
        run_virtual_campaign(tmp_path, **fields)
    assert run_observed_campaign(tmp_path, **fields | {"repeat": 3})[1].get_started_files()[2:] == [
        "a-003.h5",
        "b-003.h5",
    ]


def test_killed_campaign_resumes_from_its_directory(tmp_path):
    script = tmp_path / "run.sh"
    script.write_text("camera 1")
    output_directory = tmp_path / "out"
    options = ["--script", script, "--bench", write_low_rate_bench(tmp_path), "--no-sync"]
    with subprocess.Popen(
        [*POWERMEMO, "run", "--repeat", "2", "--cool-down", "0.1", "-o", output_directory, *options]
    ) as process:
        while not (output_directory / "run-002.h5").exists() and process.poll() is None:
            time.sleep(0.005)
        os.kill(process.pid, signal.SIGKILL)
    script.unlink()
    rows = csv_rows(powermemo("run", output_directory, "--fast", "--format", "csv").stdout)
    assert [row["status"] for row in rows[:2]] == ["complete"] * 2
    assert [row["status"].partition(", ")[2] for row in rows[2:]] in ([], ["repeated"])


def test_failed_runs_are_reported_and_excluded(tmp_path):
    variants = TWO_VARIANTS | {"broken": {"script": "camera 0.1; exit 3"}}
    status = run_virtual_campaign(tmp_path, variants=variants, repeat=2)
    assert status.describe_progress() == "4 of 6 runs, 2 failed"
    assert "exit status 3" in status.runs().column("problem")[2]
    assert status.variants().column("energy_j")[2] is None
    (comparison,) = compare_variants(status.directory).values()
    assert "Variant 'broken' has no run that ended well." in comparison.notes
    assert "cannot be checked" in powermemo("compare", status.directory, "--fail-above", 900, status=1).stderr
    mixed = compare_runs([*status.paths("a"), status.directory / "broken-001.h5"], status.paths("b"))
    assert mixed.total() == comparison.total()
    assert "exit status 3" in mixed.table("runs").column("left_out")[2]


@pytest.mark.usefixtures("local_target")
def test_campaign_aborts_only_after_three_consecutive_failures(tmp_path):
    """On this computer, with no meter."""
    (tmp_path / "real.toml").write_text('target = "local"\n[hooks]\nprepare = "test ! -e away"\n')
    failure_marker = tmp_path / "away"
    experiment = Experiment(bench=tmp_path / "real.toml", script="true", repeat=7)
    experiment = experiment.changed(target={"recorder": "none"})

    def report(update):
        if isinstance(update, CampaignRunStarted):
            failure_marker.touch() if update.number in (2, 4, 5, 6) else failure_marker.unlink(
                missing_ok=True
            )

    status = Campaign(experiment, tmp_path / "out").run(RunObserver(), report)
    statuses = ["complete", "failed", "complete", "failed", "failed", "failed", "waiting"]
    assert CampaignStatus.read(status.directory).runs().column("status") == statuses
    assert "gave up after 3 failed runs" in status.problem
    with pytest.raises(DeviceError, match="prepare hook"):
        Campaign(experiment, tmp_path / "never").run(RunObserver())
    assert not (tmp_path / "never").exists()
    failure_marker.unlink()
    assert load_campaign(status.directory).run(RunObserver()).describe_progress() == "7 of 7 runs"


def test_overwrite_is_required_and_replaces_only_campaign_files(tmp_path):
    output_directory = tmp_path / "campaign"
    output_directory.mkdir()
    for name in ("run-002.h5", "mine.h5"):
        (output_directory / name).write_text("mine")
    with pytest.raises(InputError, match=r"run-002\.h5 already exists"):
        run_virtual_campaign(tmp_path, duration_s=0.1, repeat=2)
    run_virtual_campaign(tmp_path, how={"overwrite": True}, duration_s=0.1, repeat=3)
    run_virtual_campaign(tmp_path, how={"overwrite": True}, duration_s=0.2, repeat=1)
    assert sorted(path.name for path in output_directory.glob("*.h5")) == ["mine.h5", "run-001.h5"]


def test_overwrite_rolls_back_unless_a_new_run_has_data(tmp_path):
    output_directory = run_virtual_campaign(tmp_path, duration_s=0.1, repeat=2, warm_up=1).directory

    def read_files():
        return {path: path.read_bytes() for path in output_directory.rglob("*.*")}

    original_files = read_files()
    with pytest.raises(InputError, match="supply"):
        run_virtual_campaign(
            tmp_path, how={"overwrite": True}, duration_s=0.1, repeat=3, power_cycle="before"
        )
    assert read_files() == original_files
    replace = Path.replace
    moved = []

    def fail_on_second_run(path, to):
        if path.suffix == ".h5":
            moved.append(path)
            if len(moved) == 2:
                raise PermissionError("The file is open in another process.")
        return replace(path, to)

    with patch.object(Path, "replace", fail_on_second_run), pytest.raises(PermissionError):
        run_virtual_campaign(tmp_path, how={"overwrite": True}, duration_s=0.1, repeat=3)
    assert read_files() == original_files
    with patch(
        "powermemo_gui.experiment.sequence.metering.Metering.start", side_effect=DeviceError("It is dead.")
    ):
        assert (
            len(run_virtual_campaign(tmp_path, how={"overwrite": True}, duration_s=0.1, repeat=3).failed) == 3
        )
    assert read_files() == original_files
    run_virtual_campaign(tmp_path, how={"overwrite": True}, duration_s=0.2, repeat=1)
    assert sorted(path.name for path in read_files()) == ["campaign.json", "campaign.toml", "run-001.h5"]


def test_run_with_gaps_gives_no_change_percent(tmp_path):
    folder = run_virtual_campaign(tmp_path, variants=TWO_VARIANTS).directory
    rows = (f"{index / 10},1\n" for index in range(100) if not 30 <= index < 40)
    (folder / "b-001.h5").unlink()
    with reopen_run(import_csv_run(folder / "b-001.h5", "Time (s),W\n" + "".join(rows))) as (_, writer):
        writer.seal(status="complete")
    status = CampaignStatus.read(folder)
    assert status.runs().column("flags") == [None, "gaps"]
    table = status.variants()
    assert table.column("change_percent") == [None, None] and "lack samples" in table.notes[0]


def test_unused_variant_file_emits_note(tmp_path):
    for name in ("app", "app-old", "app-new"):
        (tmp_path / name).write_text(name)
    variants = apply_sweeps({}, [f"file={tmp_path}/app-old,{tmp_path}/app-new"])
    _, observer = run_observed_campaign(
        tmp_path, script="cat app; sleep 0.1", files=[tmp_path / "app"], variants=variants
    )
    assert sum("replaces none" in note for note in observer.notes) == 2


def test_governor_sweep_at_fixed_frequency_emits_note(tmp_path):
    variants = apply_sweeps({}, ["governor=powersave,performance"])
    target = {"frequency_mhz": 600}
    _, observer = run_observed_campaign(
        tmp_path, name="held", duration_s=0.1, target=target, variants=variants
    )
    assert any("nothing to choose" in note for note in observer.notes)


def test_swept_scenario_sets_duration_and_output_option_expands_home(tmp_path):
    path = tmp_path / "long.scenario"
    path.write_text("signal -50\nwait 12")
    bench = write_low_rate_bench(tmp_path)
    powermemo("run", "--fast", "--bench", bench, "--vary", f"scenario={path}", "--output=~/out", cwd=tmp_path)
    assert CampaignStatus.read(Path.home() / "out").runs().column("duration_s") == pytest.approx(
        [12], abs=0.05
    )


def test_resume_is_rejected_after_file_change(tmp_path):
    file = tmp_path / "app"
    file.write_text("old")
    run_virtual_campaign(tmp_path, script="cat app; sleep 0.1", files=[file], repeat=1)
    file.write_text("new")
    with pytest.raises(InputError, match="another script, file"):
        run_virtual_campaign(tmp_path, script="cat app; sleep 0.1", files=[file], repeat=2)


def test_file_change_during_campaign_aborts_it(tmp_path):
    def rebuild(update):
        if isinstance(update, PlannedRunOutcome):
            file.write_text("new")

    file = tmp_path / "app"
    file.write_text("old")
    fields = {"duration_s": 0.1, "files": [file], "repeat": 2}
    status = run_virtual_campaign(tmp_path, report=rebuild, **fields)
    assert len(status.paths()) == 1 and "has changed" in status.problem
    file.write_text("old")
    assert len(run_virtual_campaign(tmp_path, **fields).paths()) == 2


def test_ignored_frequency_emits_one_note(tmp_path):
    _, observer = run_observed_campaign(
        tmp_path, duration_s=0.1, variants=apply_sweeps({}, ["frequency=600,1200"])
    )
    assert observer.notes.count("This target has no CPU frequency to set, so it runs alike with each.") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("repeat = 0", "'repeat' cannot be 0"),
        ("repeats = 3", "Did you mean 'repeat'"),
        ("[variants.a]\nskript = 'x'", "Did you mean 'script'"),
        ("variants = ['a', 'b']", "'variants' cannot be"),
        ("[variants.a]\nvariables = {N = 1}", "N would change nothing"),
        ("script = '{{N}}'\n[variants.a]\nvariables = {N = 1}\n[variants.b]", "'b' gives no value for {{N}}"),
        ("[variants.a]\n[variants.b]\nscenario = 'fly away'", "Variant 'b'"),
        ("[variants.a]\n[variants.b]\nfiles = ['gone']", "gone, which is not a file"),
        ("[variants.a]\nscript = 'no-such-program'", "Variant 'a': Line 1"),
    ],
)
def test_invalid_campaign_is_rejected_before_recording(tmp_path, text, message):
    path = tmp_path / "e.toml"
    path.write_text(f"duration_s = 0.1\n{text}")
    with pytest.raises(InputError) as raised:
        Campaign(load_experiment(path), tmp_path / "out", fast=True).run(RunObserver())
    assert message in str(raised.value)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_mail_example_reports_lower_energy(tmp_path):
    example = load_experiment(get_resource_path("examples/mail-campaign.toml")).changed(
        bench=write_low_rate_bench(tmp_path)
    )
    status = Campaign(example, tmp_path / "out", fast=True).run(RunObserver())
    assert status.variants().column("verdict") == [None, "lower"]
