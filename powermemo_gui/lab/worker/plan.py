"""Building the campaign that records a job, from its settings and archive."""

import logging

from powermemo_gui.core.errors import InputError
from powermemo_gui.devices.protocols import UserPrompt, Workload
from powermemo_gui.experiment.campaign.runner import Campaign
from powermemo_gui.experiment.config.experiment import Experiment, select_demo
from powermemo_gui.lab import archive, scenarios
from powermemo_gui.lab.records import NOT_EXECUTED
from powermemo_gui.lab.spec import EXPERIMENT_FIELDS, JobSpec
from powermemo_gui.lab.worker.bench import JobUpload, SharedBench
from powermemo_gui.lab.worker.spool import SpooledJob

logger = logging.getLogger(__name__)


# start.sh runs as its own file, so it can locate the upload through $0. The run file stores its text.
_LAUNCHER = f"#!/bin/sh\nexec ./{archive.START_SCRIPT}\n\n# {archive.START_SCRIPT} follows, for the record.\n"
_SIMULATED_NOTE = (
    f"{NOT_EXECUTED} It simulated the commands of {archive.START_SCRIPT}, and read no other file."
)
_REPLACED_NOTE = f"{NOT_EXECUTED} These figures are for its built-in demo, and say nothing about the upload."


def plan_campaign(
    job: SpooledJob, spec: JobSpec, bench: SharedBench, forbidden_boot_ids: frozenset[str]
) -> tuple[Campaign, str]:
    """Return the job's campaign, and a note for the user or an empty string.

    Raises InputError for an invalid archive or scenario: the server's checks are repeated where they matter.
    """
    replay_directory = job.directory / "logs"
    replay_directory.mkdir()
    copies = {name: replay_directory / name for name in scenarios.list_replayed_logs(spec.scenario)}
    tar_path = job.directory / "upload.tar"
    script = archive.repack_archive(job.upload_path, tar_path, copies)
    experiment = Experiment().changed(
        **spec.model_dump(include=EXPERIMENT_FIELDS) | {"name": spec.name or f"Job {job.number}"},
        repeat=spec.repeats,
        target=spec.target,
        scenario_folder=replay_directory if spec.scenario else None,
    )
    scenario_s = scenario.duration_s if (scenario := experiment.compile_scenario()) else None
    planned_s = spec.duration_s or scenario_s
    spec.check_duration(planned_s)
    note = ""
    if not bench.virtual:
        experiment = experiment.changed(script=_LAUNCHER + script)
        bench = bench.with_upload(JobUpload(tar_path, forbidden_boot_ids))
    elif _can_simulate(bench, script):
        experiment = experiment.changed(script=script if script.strip() else "exit")
        note = _SIMULATED_NOTE
    else:
        demo = select_demo(bench)
        note = _REPLACED_NOTE
        bench = bench.with_note(note)
        experiment = experiment.changed(
            name=f"{demo.name}, in place of {experiment.name}"[:200],
            script=f'echo "{note}"\n{demo.script}',
            duration_s=planned_s or min(filter(None, (demo.duration_s, spec.time_limit_s))),
        )
    return Campaign(experiment, job.results_directory, bench=bench), note


def _can_simulate(bench: SharedBench, script: str) -> bool:
    try:
        bench.build_devices().target.deploy(Workload(script), UserPrompt())
    except InputError as error:
        logger.info("The virtual bench cannot simulate the script: %s", error)
        return False
    return True
