"""Files written by the released commit abf14b3 still open, with the values that it reported.

`files.tar.xz` holds a bench with an experiment and a scenario, a campaign recorded on `virtual.toml`, and a
lab directory with one finished job. `expected.json` holds what that commit read from them; its token is valid
only for that lab directory. Never regenerate either file with newer code.
"""

import json
import subprocess
import tarfile
from pathlib import Path

import pytest
import requests

from powermemo_gui import InputError, open_run
from powermemo_gui.experiment.campaign.runner import Campaign, load_campaign
from powermemo_gui.experiment.config.bench import load_bench
from powermemo_gui.experiment.config.bench_draft import BenchDraft
from powermemo_gui.experiment.config.experiment import load_experiment, save_experiment
from powermemo_gui.experiment.events import RunObserver
from tests.support.command import POWERMEMO, csv_rows, powermemo
from tests.support.ssh import find_free_port

FIXTURE_DIRECTORY = Path(__file__).parent
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text())


@pytest.fixture
def directory(tmp_path):
    with tarfile.open(FIXTURE_DIRECTORY / "files.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path.resolve()


@pytest.fixture
def get_from_lab(directory):
    """Serve the released lab directory on loopback. Yield a function that GETs a path as the job's owner."""
    port = find_free_port()
    command = [*POWERMEMO, "serve", "--folder", directory / "lab", "--port", str(port), "--no-virtual"]
    server = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    with server, requests.Session() as session:
        session.trust_env = False
        session.headers["Authorization"] = f"Bearer {EXPECTED['lab']['token']}"

        def get_path(path):
            response = session.get(f"http://127.0.0.1:{port}{path}", timeout=60)
            response.raise_for_status()
            return response

        try:
            assert any(f":{port}" in line for line in server.stdout), "the server exited before listening"
            yield get_path
        finally:
            server.terminate()


def assert_contains(actual, expected, location="value"):
    """Compare recursively. `actual` may have more keys than `expected`, since formats may grow."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value, f"{location}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), location
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{location}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-6), location
    else:
        assert actual == expected, location


def dump_settings(settings, directory):
    return json.loads(settings.model_dump_json().replace(str(directory), "$DIRECTORY"))


def assert_run_matches(path, expected):
    with open_run(path) as run:
        actual = {
            "name": run.details.name,
            "status": run.details.status,
            "energy_j": run.details.energy_j,
            "rails": list(run.rails()),
            # The order of processes follows the energy split, which may be refined.
            "processes": sorted(run.processes(), key=lambda row: row["name"]),
        }
    expected_processes = sorted(expected["processes"], key=lambda row: row["name"])
    assert_contains(actual, expected | {"processes": expected_processes}, path.name)


def test_bench_loads_with_every_setting(directory):
    bench = load_bench(directory / "bench/bench.toml")
    assert_contains(dump_settings(bench, directory / "bench"), EXPECTED["bench"])


def test_experiment_loads_with_scenario_and_variants(directory):
    experiment = load_experiment(directory / "bench/experiment.toml")
    assert_contains(dump_settings(experiment, directory / "bench"), EXPECTED["experiment"])
    assert experiment.compile_scenario().duration_s == pytest.approx(EXPECTED["scenario_duration_s"])


def test_saving_unchanged_bench_and_experiment_keeps_their_text(directory):
    bench_path = directory / "bench/bench.toml"
    experiment_path = directory / "bench/experiment.toml"
    original_texts = [bench_path.read_text(), experiment_path.read_text()]
    BenchDraft(bench_path).save(bench_path)
    save_experiment(load_experiment(experiment_path), experiment_path, keep_comments=True)
    assert [bench_path.read_text(), experiment_path.read_text()] == original_texts


@pytest.mark.parametrize("file_name", EXPECTED["campaign_runs"])
def test_campaign_run_has_released_values(directory, file_name):
    assert_run_matches(directory / "campaign" / file_name, EXPECTED["campaign_runs"][file_name])


def test_campaign_comparison_has_released_total(directory):
    actual_rows = csv_rows(powermemo("compare", directory / "campaign", "--format", "csv").stdout)
    expected_rows = csv_rows(EXPECTED["campaign_comparison_csv"])
    assert {row["name"] for row in actual_rows} >= {row["name"] for row in expected_rows}
    actual_total = actual_rows[0]
    expected_total = expected_rows[0]
    for column in ("name", "verdict", "source", "runs_before", "runs_after", "group_before", "group_after"):
        assert actual_total[column] == expected_total[column], column
    for column in ("before_j", "after_j", "change_percent", "ci_low_j", "ci_high_j", "p_value"):
        assert float(actual_total[column]) == pytest.approx(float(expected_total[column]), rel=1e-6), column


def test_campaign_resumes_with_more_repeats(directory):
    """This fails if the fingerprint of unchanged settings differs from the released one."""
    campaign_directory = directory / "campaign"
    original_runs = {path: path.read_bytes() for path in campaign_directory.glob("*.h5")}
    experiment = load_campaign(campaign_directory).experiment.changed(repeat=3)
    bench = load_bench(directory / "virtual.toml")
    status = Campaign(experiment, campaign_directory, fast=True, bench=bench).run(RunObserver())
    assert status.describe_progress() == "6 of 6 runs"
    assert {path: path.read_bytes() for path in original_runs} == original_runs


def test_campaign_does_not_resume_with_a_newer_virtual_setting(directory):
    bench_path = directory / "virtual.toml"
    bench_path.write_text(bench_path.read_text() + "averaging = true\n")
    experiment = load_campaign(directory / "campaign").experiment.changed(repeat=3)
    with pytest.raises(InputError, match="another script, file, setting or bench"):
        Campaign(experiment, directory / "campaign", fast=True, bench=load_bench(bench_path)).run(
            RunObserver()
        )


def test_lab_serves_finished_job_and_its_files(directory, get_from_lab):
    expected = EXPECTED["lab"]
    assert_contains(get_from_lab("/api/jobs/1").json(), expected["job"])
    assert get_from_lab("/api/jobs/1/output").text == expected["output"]
    for file in expected["job"]["files"]:
        content = get_from_lab(f"/api/jobs/1/files/{file['name']}").content
        assert len(content) == file["size_bytes"], file["name"]
        (directory / file["name"]).write_bytes(content)
    assert_run_matches(directory / "run-001.h5", expected["runs"]["run-001.h5"])
