"""A run's report and tables. The worker exports them, so that the server never opens a run file."""

from pathlib import Path

from powermemo_gui.analysis.campaign.directory import is_campaign
from powermemo_gui.analysis.campaign.status import CampaignStatus
from powermemo_gui.analysis.run import Run
from powermemo_gui.export.save import RunExport
from powermemo_gui.lab.records import JobRunSummary
from powermemo_gui.lab.worker.connection import report_error
from powermemo_gui.lab.worker.spool import SpooledJob

_CSV_TABLES = ("processes", "blocks", "rails", "sweep", "counts", "intervals")


def list_unpublished_runs(job: SpooledJob) -> list[Path]:
    """Return the job's run files that its outcome does not list yet."""
    published_numbers = {summary.number for summary in job.read_outcome().runs}
    return [
        path
        for path in sorted(job.results_directory.glob("run-*.h5"))
        if _parse_run_number(path) not in published_numbers
    ]


def publish_run(job: SpooledJob, path: Path) -> None:
    """Export the run at `path` and add it to the outcome. After an error the run file is still uploaded."""
    number = _parse_run_number(path)
    outcome = job.read_outcome()
    notes = list[str]()
    summary = JobRunSummary(number=number, status="unreadable")
    try:
        with Run(path) as run:
            details = run.details
            summary = JobRunSummary(
                number=number,
                status=details.status,
                duration_s=details.duration_s,
                energy_j=details.energy_j,
                source=details.source,
                flags=details.flags,
            )
            notes += details.notes
            _export_run(run, path)
    except Exception as error:  # noqa: BLE001
        notes.append(f"Run {number} lacks some of its report and tables. {report_error(error)}")
    mean_fields = {}
    if outcome.runs and is_campaign(job.results_directory):
        (row,) = CampaignStatus.read(job.results_directory).variants()
        mean_fields = {"mean_energy_j": row["energy_j"], "ci_j": row["ci_j"]}
    job.update_outcome(
        runs=[*outcome.runs, summary], notes=list(dict.fromkeys([*outcome.notes, *notes])), **mean_fields
    )


def _export_run(run: Run, path: Path) -> None:
    for suffix in (".html", ".xlsx"):
        RunExport(run, run.main_table).save(path.with_suffix(suffix), overwrite=True)
    for name in _CSV_TABLES:
        if name in run.table_names and len(run.table(name)):
            RunExport(run, name).save(path.with_name(f"{path.stem}-{name}.csv"), overwrite=True)


def _parse_run_number(path: Path) -> int:
    return int(path.stem.removeprefix("run-"))
