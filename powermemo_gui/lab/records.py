"""The JSON messages between the server, its workers and its clients. Field names are the HTTP API."""

from datetime import datetime
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from powermemo_gui.core.table import Column, Table
from powermemo_gui.core.units import format_si
from powermemo_gui.lab.spec import JobSpec

FinalState = Literal["complete", "failed", "cancelled", "timed-out", "interrupted"]
State = Literal["queued", "running", FinalState]
FINAL_STATES = get_args(FinalState)
OUTPUT_FILE_NAME = "output.txt"
MAX_OUTPUT_BYTES = 1 << 20
RESULT_NAME_PATTERN = r"output\.txt|campaign\.json|run-[0-9]{3}(-[a-z]{1,20})?\.(h5|html|xlsx|csv)"
NOT_EXECUTED = "The virtual bench does not execute uploads."


class LabRecord(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class BoardInfo(LabRecord):
    """`frequencies` is empty for a board whose CPU frequency cannot be set."""

    name: str
    kernel: str
    architecture: str
    cpus: int
    frequencies: str = ""
    compilers: list[str] = []


class BenchInfo(LabRecord):
    """`board` is None until the worker has reached it."""

    title: str = ""
    virtual: bool = False
    meters: list[str] = []
    has_supply: bool = False
    has_attenuator: bool = False
    board: BoardInfo | None = None

    @property
    def summary(self) -> str:
        if self.virtual:
            return f"A simulated board. {NOT_EXECUTED}"
        board = self.board
        if not board:
            return "Its board has not been reached yet."
        return f"{board.name}: Linux {board.kernel} on {board.architecture}, {board.cpus} CPUs."

    @property
    def unsupported_settings(self) -> list[str]:
        """The job settings that the bench is known to reject. Without a title, nothing is known yet."""
        unsupported = {
            "power_cycle": not self.has_supply,
            "scenario": not self.has_attenuator,
            "frequency_mhz": self.virtual or (self.board and not self.board.frequencies),
        }
        return [name for name, is_unsupported in unsupported.items() if is_unsupported and self.title]

    @property
    def compiler(self) -> str | None:
        return " or ".join(f"{compiler} -static" for compiler in self.board.compilers) if self.board else None


class LabBench(BenchInfo):
    name: str
    online: bool
    running: bool
    queued: int

    @property
    def load(self) -> str:
        state = "offline"
        if self.online:
            state = "busy" if self.running else "idle"
        return f"{state}, {self.queued} queued" if self.queued else state


class JobRunSummary(LabRecord):
    """`source` is measured, estimated or simulated; with no meter there is none, and no energy."""

    number: int
    status: str
    duration_s: float | None = None
    energy_j: float | None = None
    source: str | None = None
    flags: str | None = None


class JobOutcome(LabRecord):
    """A worker's report on a job so far. It has a `state` once the job has finished."""

    state: FinalState | None = None
    message: str = ""
    notes: list[str] = []
    runs: list[JobRunSummary] = []
    mean_energy_j: float | None = None
    ci_j: float | None = None


class ResultFile(LabRecord):
    name: str = Field(pattern=f"^({RESULT_NAME_PATTERN})$")
    size_bytes: int


class LabJob(LabRecord):
    """A job. `place` is its position in the queue, from 1, and `status` describes its current activity."""

    id: int
    user: str
    bench: str
    name: str
    state: State
    place: int | None
    status: str
    message: str
    created: str
    started: str | None
    ended: str | None
    settings: JobSpec
    notes: list[str]
    runs: list[JobRunSummary]
    mean_energy_j: float | None = Field(description="Of the complete runs, where there are several")
    ci_j: float | None = Field(description="Half the 95% interval of that mean")
    files: list[ResultFile]

    @property
    def is_over(self) -> bool:
        return self.state in FINAL_STATES

    @property
    def mean(self) -> str:
        """The mean energy and its confidence interval as a sentence, or an empty string."""
        if self.mean_energy_j is None or self.ci_j is None:
            return ""
        sources = [run.source for run in self.runs if run.status == "complete"]
        return (
            f"Mean of {len(sources)} runs: {format_si(self.mean_energy_j, 'J')} ± "
            f"{format_si(self.ci_j, 'J', 2)} (95% interval, {sources[0]})."
        )

    def build_runs_table(self) -> Table:
        rows = tuple(
            (run.number, run.status, run.duration_s, run.energy_j, run.source, run.flags) for run in self.runs
        )
        return Table("runs", _RUN_COLUMNS, rows)


class Welcome(LabRecord):
    """The server's configuration for a worker. Without a `queue_file`, the queue is on Redis."""

    lab: str = Field(pattern=r"^[0-9a-f]+$")
    bench: str = Field(pattern=r"^\w[\w.-]*$")
    queue_file: str | None
    boot_id: str | None
    patience_s: float


_RUN_COLUMNS = (
    Column("run", "Run", int),
    Column("status", "Status", str),
    Column("duration_s", "Duration", unit="s"),
    Column("energy_j", "Energy", unit="J"),
    Column("source", "Source", str),
    Column("flags", "Flags", str),
)


def build_jobs_table(jobs: list[LabJob]) -> Table:
    names = ("name", "user", "bench", "state", "status", "created")
    rows = tuple(
        (
            job.id,
            job.name,
            job.user,
            job.bench,
            job.state,
            job.status or job.message,
            _format_local_time(job.created),
        )
        for job in jobs
    )
    return Table("jobs", (Column("job", "Job", int), *_build_text_columns(*names)), rows)


def build_benches_table(benches: list[LabBench]) -> Table:
    rows = tuple(
        (
            bench.name,
            bench.load,
            bench.summary,
            bench.board.frequencies if bench.board else None,
            bench.compiler,
        )
        for bench in benches
    )
    return Table("benches", _build_text_columns("bench", "state", "board", "frequencies", "compiler"), rows)


def _format_local_time(timestamp: str) -> str:
    """Format an ISO timestamp in local time, as the list of runs does."""
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M:%S}"


def _build_text_columns(*names: str) -> tuple[Column, ...]:
    return tuple(Column(name, name.capitalize(), str) for name in names)
