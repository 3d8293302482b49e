"""One lab on the server: its accounts, benches, jobs and queues, and the validation of new jobs."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.text import read_text, strip_control_characters
from powermemo_gui.lab import archive, scenarios
from powermemo_gui.lab.queues import Broker
from powermemo_gui.lab.records import LabBench, LabJob
from powermemo_gui.lab.server.accounts import Accounts, LabAccount
from powermemo_gui.lab.server.benches import BenchRegistry
from powermemo_gui.lab.server.database import Database
from powermemo_gui.lab.server.dispatch import JobDispatcher
from powermemo_gui.lab.server.jobs import JobStore, LabLimits
from powermemo_gui.lab.spec import JobSpec
from powermemo_gui.mobility.scenario import MAX_SCRIPT_BYTES, parse_playable_scenario

DEFAULT_TIME_LIMIT_S = 600


class Site:
    """The state that all requests share. `public_url` is the address of a proxy in front, if any."""

    def __init__(self, directory: Path, limits: LabLimits, redis: str | None, public_url: str | None) -> None:
        self.database = Database(directory)
        self.limits = limits
        self.public_url = public_url
        self.broker: Broker = redis or self.database.directory / "queue.sqlite"
        self.accounts = Accounts(self.database)
        self.benches = BenchRegistry(self.database, self.accounts, limits.heartbeat_timeout_s)
        self.jobs = JobStore(self.database, self.benches, limits)
        self._dispatcher = JobDispatcher(self.broker, self.database.id)
        self.incoming_directory = self.database.directory / "incoming"
        shutil.rmtree(self.incoming_directory, ignore_errors=True)
        self.incoming_directory.mkdir(0o700, exist_ok=True)
        if isinstance(self.broker, Path):
            self.broker.touch(0o600)

    def sweep_jobs(self) -> None:
        """End jobs whose worker has timed out, and repair the queues."""
        self.jobs.interrupt_timed_out_jobs()
        with self._dispatcher.lock:
            self._dispatcher.repair_queues(self.jobs.list_queued_numbers())

    def submit_job(
        self, account: LabAccount, fields: Mapping[str, str], files: Mapping[str, tuple[str, IO[bytes]]]
    ) -> LabJob:
        """Queue a job from a form's non-empty `fields` and named `files`. Raises InputError if invalid."""
        if "archive" not in files:
            raise InputError(
                f"The job has no archive. Upload a .tar.gz with {archive.START_SCRIPT} at its root."
            )
        if unknown := set(files) - {"archive", "scenario"}:
            raise InputError(f"{min(unknown)!r:.60} cannot be a file. Only archive and scenario can.")
        with tempfile.TemporaryDirectory(dir=self.incoming_directory) as temporary_directory:
            for key, (_, content) in files.items():
                with Path(temporary_directory, key).open("wb") as file:
                    shutil.copyfileobj(content, file)
                    file.flush()
                    os.fsync(file.fileno())
            name = re.sub(r"(?i)(\.tar)?\.t?gz$", "", strip_control_characters(files["archive"][0])).strip()[
                :200
            ]
            settings = {"name": name or "Job", **fields}
            if scenario := _select_scenario_file(settings, Path(temporary_directory, "scenario")):
                settings["scenario"] = read_text(scenario, MAX_SCRIPT_BYTES)
                if not settings["scenario"].strip():
                    raise InputError("The scenario's file is empty. Choose another, or none.")
            spec = self._apply_defaults(JobSpec.validate_fields(settings, "The job"))
            upload = Path(temporary_directory, "archive")
            _check_scenario(spec, archive.validate_archive(upload))
            with self._dispatcher.lock:  # so that the queue's order is the database's
                number = self.jobs.add_job(account.name, spec, upload)
                job = self.jobs.get_job(account, number)
                self._dispatcher.enqueue_job(spec.bench, number)
        return job

    def _apply_defaults(self, spec: JobSpec) -> JobSpec:
        bench = self.benches.select_bench(spec.bench)
        _check_bench(spec, bench)
        longest_s = self.limits.longest_s
        limit_s = spec.time_limit_s or min(max(DEFAULT_TIME_LIMIT_S, spec.duration_s or 0), longest_s)
        idle_s = spec.pre_roll_s + spec.post_roll_s + spec.cool_down_s
        if max(limit_s, spec.duration_s or 0, idle_s) > longest_s:
            raise InputError(
                f"This lab allows {longest_s:g} s for a run's script, and as much for its pre-roll, "
                "post-roll and cool-down together. Ask for less, or have the server's --longest raised."
            )
        return spec.model_copy(update={"bench": bench.name, "time_limit_s": limit_s})


def _select_scenario_file(fields: dict[str, str], uploaded: Path) -> Path | None:
    example = fields.pop("example", None)
    if bool(example) + uploaded.exists() + ("scenario" in fields) > 1:
        raise InputError("The job has two scenarios. Choose an example or give your own, not both.")
    if example and example not in scenarios.list_examples():
        raise InputError(
            f"There is no example {example!r:.60}. Choose from: {', '.join(scenarios.list_examples())}."
        )
    if example:
        return scenarios.list_examples()[example]
    return uploaded if uploaded.exists() else None


def _check_bench(spec: JobSpec, bench: LabBench) -> None:
    """Reject what is known to fail now, instead of after the wait in the queue."""
    if spec.power_cycle != "no" and "power_cycle" in bench.unsupported_settings:
        raise InputError(f"The bench '{bench.name}' has no supply to switch. Leave the power cycle out.")
    if spec.scenario and "scenario" in bench.unsupported_settings:
        raise InputError(f"The bench '{bench.name}' has no attenuator. Leave the scenario out.")
    if (spec.frequency_mhz or spec.governor) and "frequency_mhz" in bench.unsupported_settings:
        raise InputError(f"The board of '{bench.name}' has no frequency scaling. Leave the frequency out.")


def _check_scenario(spec: JobSpec, files: set[str]) -> None:
    spec.check_duration(spec.duration_s)
    replay_names = scenarios.list_replayed_logs(spec.scenario)
    if missing := replay_names - files:
        raise InputError(f"The scenario replays {min(missing)}, which is not at the archive's root. Add it.")
    if spec.scenario and not replay_names:  # logs are read by the worker alone
        planned_s = parse_playable_scenario(spec.scenario, None).duration_s
        spec.check_duration(spec.duration_s or planned_s)
