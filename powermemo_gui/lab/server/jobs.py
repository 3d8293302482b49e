"""Every job's state and files. A job is queued, runs at most once, and reaches one final state."""

import logging
import os
import shutil
import sqlite3
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from powermemo_gui.core.units import format_si
from powermemo_gui.lab.link import RequestRefusedError
from powermemo_gui.lab.records import (
    FINAL_STATES,
    MAX_OUTPUT_BYTES,
    OUTPUT_FILE_NAME,
    FinalState,
    JobOutcome,
    LabJob,
    ResultFile,
)
from powermemo_gui.lab.server.accounts import LabAccount
from powermemo_gui.lab.server.benches import BenchRegistry
from powermemo_gui.lab.server.database import Database, get_utc_timestamp
from powermemo_gui.lab.spec import JobSpec

logger = logging.getLogger(__name__)


_HEARTBEAT_TIMEOUT_MESSAGE = "Its worker fell silent. What that had recorded is added here when it is back."


@dataclass(frozen=True)
class LabLimits:
    """The lab's limits. `most_queued` and `storage_bytes` are per user, and `longest_s` per run."""

    most_queued: int = 20
    storage_bytes: int = 10 * 10**9
    longest_s: float = 3600
    heartbeat_timeout_s: float = 30


class JobStore:
    def __init__(self, database: Database, benches: BenchRegistry, limits: LabLimits) -> None:
        self._database = database
        self._benches = benches
        self._limits = limits
        # Each running job's last heartbeat time and status. A restart gives all a new lease.
        self._last_heartbeats: dict[int, tuple[float, str]] = {}

    def get_upload_path(self, number: int) -> Path:
        return self._get_job_directory(number) / "upload.tar.gz"

    def get_results_directory(self, number: int) -> Path:
        return self._get_job_directory(number) / "results"

    def get_usage(self, user: str) -> tuple[int, int]:
        """Return the user's number of queued jobs, and the bytes that all their jobs occupy."""
        queued = self._database.query_scalar(
            "SELECT count(*) FROM jobs WHERE state = 'queued' AND user = ?", user
        )
        return queued, int(
            self._database.query_scalar("SELECT total(size_bytes) FROM jobs WHERE user = ?", user)
        )

    def check_quota(self, user: str, size_bytes: int) -> None:
        """Raise Refused if a new job of `size_bytes` would exceed the user's limits."""
        queued = self.get_usage(user)[0]
        if queued >= self._limits.most_queued:
            raise RequestRefusedError(
                f"You have {queued} jobs queued, which is the limit. Wait, or cancel one.", 429
            )
        if problem := self.describe_storage_excess(user, size_bytes):
            raise RequestRefusedError(problem, 413)

    def describe_storage_excess(self, user: str, size_bytes: int = 0) -> str:
        """Return a message if `size_bytes` more would exceed the user's storage, or else ""."""
        required_bytes = self.get_usage(user)[1] + size_bytes
        if required_bytes <= self._limits.storage_bytes:
            return ""
        return (
            f"Your jobs need {format_si(required_bytes, 'B', 3)}, and the limit is "
            f"{format_si(self._limits.storage_bytes, 'B', 3)}. Download some, and delete them."
        )

    def add_job(self, user: str, spec: JobSpec, archive: Path) -> int:
        """Insert a job, move `archive` into its directory, and return its number."""
        size_bytes = archive.stat().st_size
        spec_json = spec.model_dump_json()
        with self._database.transaction():
            self.check_quota(user, size_bytes)
            number = self._database.insert_row(
                "INSERT INTO jobs (user, bench, spec, size_bytes, created) VALUES (?, ?, ?, ?, ?)",
                *(user, spec.bench, spec_json, size_bytes + len(spec_json), get_utc_timestamp()),
            )
            self.get_results_directory(number).mkdir(parents=True, exist_ok=True)
            self._get_job_directory(number).chmod(0o700)
            archive.replace(self.get_upload_path(number))
        logger.info("Queued job %d of %s for %s", number, user, spec.bench)
        return number

    def list_jobs(self, account: LabAccount, limit: int, before: int | None = None) -> list[LabJob]:
        """Return up to `limit` of the account's jobs with numbers below `before`, newest first."""
        rows = self._database.execute_query(
            "SELECT * FROM jobs WHERE (? OR user = ?) AND id < ? ORDER BY id DESC LIMIT ?",
            *(account.role == "admin", account.name, before or 1 << 62, limit),
        )
        return [self._build_job(row) for row in rows]

    def get_job(self, account: LabAccount, number: int) -> LabJob:
        """Return the job. Raises Refused with 404 if it is missing or another user's, which hides those."""
        row = self._find_row(number)
        if not row or not (account.role == "admin" or row["user"] == account.name):
            raise RequestRefusedError(f"You have no job {number}. It may have been deleted.", 404)
        return self._build_job(row)

    def cancel_job(self, account: LabAccount, number: int) -> None:
        with self._database.transaction():
            message = f"Cancelled by {account.name}."
            state = self.get_job(account, number).state
            if state == "queued":
                self._end_job(number, "cancelled", message)
            elif state == "running":
                self._database.execute_query(
                    "UPDATE jobs SET cancelling = 1, message = ? WHERE id = ?", message, number
                )

    def delete_job(self, account: LabAccount, number: int) -> None:
        with self._database.transaction():
            if not self.get_job(account, number).is_over:
                raise RequestRefusedError(f"Job {number} is not over. Cancel it first.", 409)
            self._database.execute_query("DELETE FROM jobs WHERE id = ?", number)
        shutil.rmtree(self._get_job_directory(number), ignore_errors=True)

    def read_output(self, number: int, offset: int = 0) -> bytes:
        with suppress(FileNotFoundError):
            return (self.get_results_directory(number) / OUTPUT_FILE_NAME).read_bytes()[offset:]
        return b""

    def list_queued_numbers(self) -> dict[str, list[int]]:
        by_bench: dict[str, list[int]] = {}
        for bench, number in self._database.execute_query(
            "SELECT bench, id FROM jobs WHERE state = 'queued' ORDER BY id"
        ):
            by_bench.setdefault(bench, []).append(number)
        return by_bench

    def claim_job(self, bench: str, worker_id: str, number: int, claim: str) -> JobSpec:
        """Mark the job as running, and return its settings. Raises Refused if this worker cannot have it.

        A retry with the same `claim_job` succeeds, in case the first response was lost.
        """
        with self._database.transaction():
            row = self._find_row(number)
            if row and row["bench"] == bench and row["state"] == "queued":
                if self._database.execute_query(
                    "SELECT id FROM jobs WHERE state = 'running' AND bench = ?", bench
                ):
                    raise RequestRefusedError(f"The bench '{bench}' still has a job running.", 409)
                if problem := self.describe_storage_excess(row["user"]):
                    self._end_job(number, "failed", problem)
                else:
                    self._database.execute_query(
                        "UPDATE jobs SET state = 'running', started = ?, worker = ?, claim = ? WHERE id = ?",
                        *(get_utc_timestamp(), worker_id, claim, number),
                    )
            row = self._find_row(number)
        if not (row and (row["bench"], row["state"], row["claim"]) == (bench, "running", claim)):
            raise RequestRefusedError(f"Job {number} is not waiting for this bench.", 410)
        self._last_heartbeats[number] = time.monotonic(), "Starting"
        return JobSpec.model_validate_json(row["spec"])

    def get_claimed_row(self, bench: str, worker_id: str, number: int) -> sqlite3.Row:
        """Return the job's row. Raises Refused unless `worker_id` has claimed it."""
        row = self._find_row(number)
        if not row or (row["bench"], row["worker"]) != (bench, worker_id):
            raise RequestRefusedError(f"Job {number} is not this worker's.", 410)
        return row

    def record_heartbeat(
        self, row: sqlite3.Row, status: str, offset: int, output: bytes
    ) -> tuple[FinalState | None, int]:
        """Record a heartbeat. Return the state to stop the job with, if any, and its stored output's size."""
        self._last_heartbeats[row["id"]] = time.monotonic(), status
        path = self.get_results_directory(row["id"]) / OUTPUT_FILE_NAME
        stored_bytes = path.stat().st_size if path.exists() else 0
        if output and offset <= stored_bytes and offset + len(output) <= 2 * MAX_OUTPUT_BYTES:
            path.touch()
            with path.open("r+b") as file:  # a repeated chunk overwrites itself
                file.seek(offset)
                file.write(output)
            stored_bytes = max(stored_bytes, offset + len(output))
        if row["state"] in FINAL_STATES:
            return "interrupted", stored_bytes
        return ("cancelled" if row["cancelling"] else None), stored_bytes

    def store_outcome(self, number: int, outcome: JobOutcome) -> None:
        """Store a worker's outcome. After its timeout it may add data, but cannot change the final state."""
        with self._database.transaction():
            row = self._find_row(number)
            if not row:
                return
            size_bytes = self.get_upload_path(number).stat().st_size + len(row["spec"])
            size_bytes += sum(file.size_bytes for file in self._list_files(number))
            self._database.execute_query(
                "UPDATE jobs SET outcome = ?, size_bytes = ? WHERE id = ?",
                *(outcome.model_dump_json(), size_bytes, number),
            )
            if outcome.state and row["state"] == "running":
                cancellation_message = row["message"] if outcome.state == "cancelled" else ""
                self._end_job(number, outcome.state, f"{cancellation_message} {outcome.message}".strip())
            elif outcome.state and row["message"] == _HEARTBEAT_TIMEOUT_MESSAGE:
                message = "Its worker fell silent. It has come back since, with what it had recorded."
                self._database.execute_query("UPDATE jobs SET message = ? WHERE id = ?", message, number)

    def interrupt_timed_out_jobs(self) -> None:
        """End the running jobs that have had no heartbeat within the timeout."""
        with self._database.transaction():
            running = [
                row["id"]
                for row in self._database.execute_query("SELECT id FROM jobs WHERE state = 'running'")
            ]
            for number in running:
                last_heartbeat_s, _ = self._last_heartbeats.setdefault(
                    number, (time.monotonic(), "Waiting for its worker")
                )
                if time.monotonic() - last_heartbeat_s > self._limits.heartbeat_timeout_s:
                    self._end_job(number, "interrupted", _HEARTBEAT_TIMEOUT_MESSAGE)
            for number in set(self._last_heartbeats) - set(running):
                del self._last_heartbeats[number]

    def _end_job(self, number: int, state: FinalState, message: str) -> None:
        logger.info("Job %d ended as %s", number, state)
        self._database.execute_query(
            "UPDATE jobs SET state = ?, message = ?, ended = ? WHERE id = ?",
            state,
            message,
            get_utc_timestamp(),
            number,
        )

    def _get_job_directory(self, number: int) -> Path:
        return self._database.directory / "jobs" / str(number)

    def _find_row(self, number: int) -> sqlite3.Row | None:
        return next(iter(self._database.execute_query("SELECT * FROM jobs WHERE id = ?", number)), None)

    def _list_files(self, number: int) -> list[ResultFile]:
        with suppress(FileNotFoundError), os.scandir(self.get_results_directory(number)) as entries:
            files = [ResultFile(name=file.name, size_bytes=file.stat().st_size) for file in entries]
            return sorted(files, key=lambda file: file.name)
        return []

    def _build_job(self, row: sqlite3.Row) -> LabJob:
        spec = JobSpec.model_validate_json(row["spec"])
        outcome = JobOutcome.model_validate_json(row["outcome"])
        queue_position = None
        status = ""
        if row["state"] == "queued":
            queue_position = self._database.query_scalar(
                "SELECT count(*) FROM jobs WHERE state = 'queued' AND bench = ? AND id <= ?",
                row["bench"],
                row["id"],
            )
            status = "Next in the queue" if queue_position == 1 else f"Place {queue_position} in the queue"
            if not self._benches.is_online(row["bench"]):
                status += "; the bench is offline"
        elif row["state"] == "running":
            status = (
                "Cancelling"
                if row["cancelling"]
                else self._last_heartbeats.get(row["id"], (0, "Starting"))[1]
            )
        return LabJob(
            **{key: row[key] for key in ("id", "user", "bench", "state", "created", "started", "ended")},
            name=spec.name,
            place=queue_position,
            status=status,
            message=row["message"] if row["state"] in FINAL_STATES else "",
            settings=spec,
            **outcome.model_dump(exclude={"state", "message"}),
            files=self._list_files(row["id"]),
        )
