"""The routes that a worker calls with its bench's token. Each is idempotent."""

import hashlib
import os
import sqlite3
import uuid
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Depends, Header, Query, Request
from fastapi import Path as PathParameter
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from powermemo_gui.lab.link import RequestRefusedError
from powermemo_gui.lab.machine import read_boot_id
from powermemo_gui.lab.records import RESULT_NAME_PATTERN, BenchInfo, JobOutcome, Welcome
from powermemo_gui.lab.server.access import CurrentSite, PathNumber, authenticate_token, get_content_length
from powermemo_gui.lab.spec import JobSpec

_MAX_BODY_BYTES = 4 << 20


def _authenticate_bench(request: Request) -> str:
    account = authenticate_token(request)
    if account.role != "bench":
        raise RequestRefusedError(
            "A worker needs its bench's token. Make one with 'powermemo lab add-bench NAME'.", 403
        )
    return account.name


async def _read_body(request: Request) -> bytes:
    """FastAPI would read a declared body before it has checked the token."""
    if get_content_length(request) > _MAX_BODY_BYTES:
        raise RequestRefusedError("The request holds too much.", 413)
    return await request.body()


class _WorkerIdentity(NamedTuple):
    bench: str
    id: str


BenchName = Annotated[str, Depends(_authenticate_bench)]
Body = Annotated[bytes, Depends(_read_body)]
ShortQuery = Annotated[str, Query(max_length=300)]


def _identify_worker(bench: BenchName, worker: Annotated[str, Header(max_length=64)]) -> _WorkerIdentity:
    return _WorkerIdentity(bench, worker)


CurrentWorker = Annotated[_WorkerIdentity, Depends(_identify_worker)]


def _get_claimed_job(site: CurrentSite, worker: CurrentWorker, number: PathNumber) -> sqlite3.Row:
    return site.jobs.get_claimed_row(*worker, number)


ClaimedJob = Annotated[sqlite3.Row, Depends(_get_claimed_job)]
router = APIRouter(prefix="/worker", dependencies=[Depends(_authenticate_bench)], include_in_schema=False)


@router.get("/welcome")
def get_welcome(site: CurrentSite, bench: BenchName) -> Welcome:
    return Welcome(
        lab=site.database.id,
        bench=bench,
        queue_file=str(site.broker) if isinstance(site.broker, Path) else None,
        boot_id=read_boot_id(),
        patience_s=site.limits.heartbeat_timeout_s,
    )


@router.put("/bench")
def register_worker(site: CurrentSite, worker: CurrentWorker, body: Body) -> None:
    site.benches.record_heartbeat(*worker)
    site.benches.update_info(worker.bench, BenchInfo.model_validate_json(body))


@router.delete("/bench")
def unregister_worker(site: CurrentSite, worker: CurrentWorker) -> None:
    site.benches.unregister_worker(*worker)


@router.post("/jobs/{number}/claim")
def claim_job(site: CurrentSite, worker: CurrentWorker, number: PathNumber, claim: ShortQuery) -> JobSpec:
    site.benches.record_heartbeat(*worker)
    return site.jobs.claim_job(*worker, number, claim)


@router.get("/jobs/{number}/upload")
def get_upload(site: CurrentSite, job: ClaimedJob) -> FileResponse:
    path = site.jobs.get_upload_path(job["id"])
    if not path.is_file():
        raise RequestRefusedError("The server has lost the job's archive. Submit it again.", 404)
    return FileResponse(path)


@router.post("/jobs/{number}/beat")
def receive_heartbeat(
    site: CurrentSite, job: ClaimedJob, status: ShortQuery, offset: Annotated[int, Query(ge=0)], output: Body
) -> Any:
    stop, size_bytes = site.jobs.record_heartbeat(job, status, offset, output)
    return {"stop": stop, "offset": size_bytes}


@router.put("/jobs/{number}/files/{name}")
async def put_file(
    request: Request,
    site: CurrentSite,
    job: ClaimedJob,
    name: Annotated[str, PathParameter(pattern=f"^({RESULT_NAME_PATTERN})$")],
    sha256: ShortQuery,
) -> None:
    """Store a result file. Success means that its checksum matches and it is flushed to disk."""
    temporary_path = site.incoming_directory / uuid.uuid4().hex
    digest = hashlib.sha256()
    try:
        with temporary_path.open("wb") as file:
            async for data in request.stream():
                file.write(data)
                digest.update(data)
            file.flush()
            await run_in_threadpool(os.fsync, file.fileno())
        if digest.hexdigest() != sha256:
            raise RequestRefusedError(f"{name} was damaged on its way.", 409)
        temporary_path.replace(site.jobs.get_results_directory(job["id"]) / name)
    finally:
        temporary_path.unlink(missing_ok=True)


@router.put("/jobs/{number}/outcome")
def put_outcome(site: CurrentSite, job: ClaimedJob, body: Body) -> Any:
    site.jobs.store_outcome(job["id"], JobOutcome.model_validate_json(body))
    return {"lack_of_storage": site.jobs.describe_storage_excess(job["user"])}
