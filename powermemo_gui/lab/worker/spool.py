"""A job's files on the bench's computer. They stay until the server has acknowledged all of them."""

import hashlib
import logging
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from powermemo_gui.core.files import save_text
from powermemo_gui.lab.link import HttpSession, RequestRefusedError
from powermemo_gui.lab.records import OUTPUT_FILE_NAME, RESULT_NAME_PATTERN, JobOutcome

logger = logging.getLogger(__name__)


HTTP_GONE = 410


@dataclass(frozen=True)
class SpooledJob:
    """The spool directory of one job, which is named after the job's number."""

    directory: Path

    @property
    def number(self) -> int:
        return int(self.directory.name)

    @property
    def route(self) -> str:
        return f"/worker/jobs/{self.number}"

    @property
    def upload_path(self) -> Path:
        return self.directory / "upload.tar.gz"

    @property
    def results_directory(self) -> Path:
        return self.directory / "results"

    @property
    def output_path(self) -> Path:
        return self.directory / OUTPUT_FILE_NAME

    def read_outcome(self) -> JobOutcome:
        """Return the stored outcome, or an empty one."""
        try:
            return JobOutcome.model_validate_json((self.directory / "outcome.json").read_bytes())
        except FileNotFoundError:
            return JobOutcome()
        except ValueError:  # a power cut may leave the file empty
            logger.warning("Ignoring the invalid outcome.json of job %d", self.number)
            return JobOutcome()

    def update_outcome(self, **changes: Any) -> None:
        save_text(
            self.directory / "outcome.json", self.read_outcome().model_copy(update=changes).model_dump_json()
        )

    def upload_results(self, session: HttpSession, is_final: bool = True) -> str:
        """Upload the finished runs and the outcome, and return a message if the user's storage is full.

        If `is_final`, upload every file, and remove the directory once the server has the job or rejects it
        as gone. Raises Unreachable or RequestRefusedError if the upload fails.
        """
        outcome = self.read_outcome()
        storage_error = ""
        outcome = outcome if is_final else outcome.model_copy(update={"state": None})
        finished_prefixes = tuple(f"run-{run.number:03}" for run in outcome.runs)
        try:
            for path in (*sorted(self.results_directory.glob("*")), self.output_path):
                is_ready = is_final or path.name.startswith(finished_prefixes)
                if is_ready and re.fullmatch(RESULT_NAME_PATTERN, path.name) and path.is_file():
                    self._upload_file(session, path)
            response = session.send_request(
                "PUT", f"{self.route}/outcome", data=outcome.model_dump_json().encode()
            )
            storage_error = response.json()["lack_of_storage"]
        except RequestRefusedError as refusal:
            if refusal.status != HTTP_GONE:
                raise
            logger.warning("The server no longer accepts the results of job %d", self.number)
        if is_final:
            self.remove_directory()
        return storage_error

    def remove_directory(self) -> None:
        """Rename and then delete it, since a partial directory would pass for an interrupted job."""
        trash = self.directory.with_name("trash")
        shutil.rmtree(trash, ignore_errors=True)
        shutil.rmtree(self.directory.rename(trash), ignore_errors=True)

    def _upload_file(self, session: HttpSession, path: Path) -> None:
        file_stat = path.stat()
        receipt = self.directory / f"{path.name}.{file_stat.st_size}.{file_stat.st_mtime_ns}.sent"
        if receipt.exists():
            return
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            file.seek(0)
            content = file if file_stat.st_size else b""
            session.send_request(
                "PUT", f"{self.route}/files/{path.name}", params={"sha256": digest}, data=content
            )
        receipt.touch()


def list_spooled_jobs(spool: Path) -> list[SpooledJob]:
    """Return the jobs in the `spool` directory, oldest first."""
    jobs = [SpooledJob(path) for path in spool.iterdir() if path.name.isdecimal()]
    return sorted(jobs, key=lambda job: job.number)
