"""The JSON API under /api. docs/lab.md describes it."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import FileResponse

from powermemo_gui.lab.link import RequestRefusedError
from powermemo_gui.lab.records import LabBench, LabJob
from powermemo_gui.lab.server.access import (
    ApiAccount,
    CurrentSite,
    PathNumber,
    authenticate_api_user,
    submit_form,
)
from powermemo_gui.lab.spec import JobSpec

# Each route's `name` fixes its operation ID in the OpenAPI description.
router = APIRouter(prefix="/api", dependencies=[Depends(authenticate_api_user)])
NonNegativeQuery = Annotated[int, Query(ge=0, lt=1 << 62)]
# A report contains a job's output and names, so it is served without scripts and in an opaque origin.
_SANDBOX_HEADERS = {"Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'"}
_FIELDS = JobSpec.model_json_schema()["properties"] | {
    "archive": {"type": "string", "format": "binary"},
    "counters": {"type": "string", "description": "Separated by commas"},
    "example": {"type": "string", "description": "A built-in scenario"},
}
_FORM = {
    "multipart/form-data": {"schema": {"type": "object", "required": ["archive"], "properties": _FIELDS}}
}


@router.get("/openapi.json", include_in_schema=False)
def get_openapi_description(request: Request) -> dict[str, Any]:
    return request.app.openapi()


@router.get("/me", name="me")
def get_current_user(site: CurrentSite, account: ApiAccount) -> dict[str, str | int | float]:
    """The caller, their limits, and how much of those they use."""
    queued, used_bytes = site.jobs.get_usage(account.name)
    return {
        "name": account.name,
        "role": account.role,
        "queued": queued,
        "used_bytes": used_bytes,
        "most_queued": site.limits.most_queued,
        "storage_bytes": site.limits.storage_bytes,
        "longest_s": site.limits.longest_s,
    }


@router.get("/benches", name="benches")
def list_benches(site: CurrentSite) -> list[LabBench]:
    return site.benches.list_benches()


@router.post(
    "/jobs",
    name="submit",
    status_code=201,
    openapi_extra={"requestBody": {"required": True, "content": _FORM}},
)
async def submit_job(request: Request, response: Response, account: ApiAccount) -> LabJob:
    job = await submit_form(request, account, verify_csrf=False)
    response.headers["Location"] = f"/api/jobs/{job.id}"
    return job


@router.get("/jobs", name="jobs")
def list_jobs(
    site: CurrentSite,
    account: ApiAccount,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    before: NonNegativeQuery = 0,
) -> list[LabJob]:
    """The caller's own, or for an admin everyone's, newest first."""
    return site.jobs.list_jobs(account, limit, before)


@router.get("/jobs/{number}", name="job")
def get_job(site: CurrentSite, account: ApiAccount, number: PathNumber) -> LabJob:
    return site.jobs.get_job(account, number)


@router.post("/jobs/{number}/cancel", name="cancel")
def cancel_job(site: CurrentSite, account: ApiAccount, number: PathNumber) -> LabJob:
    site.jobs.cancel_job(account, number)
    return site.jobs.get_job(account, number)


@router.delete("/jobs/{number}", name="delete", status_code=204)
def delete_job(site: CurrentSite, account: ApiAccount, number: PathNumber) -> None:
    site.jobs.delete_job(account, number)


@router.get("/jobs/{number}/output", name="output", response_class=Response)
def get_job_output(
    site: CurrentSite, account: ApiAccount, number: PathNumber, offset: NonNegativeQuery = 0
) -> Response:
    """What the job has printed, from a byte offset on."""
    site.jobs.get_job(account, number)
    return Response(site.jobs.read_output(number, offset), media_type="text/plain")


@router.get("/jobs/{number}/files/{name}", name="file", response_class=FileResponse)
def get_job_file(site: CurrentSite, account: ApiAccount, number: PathNumber, name: str) -> FileResponse:
    if name not in (file.name for file in site.jobs.get_job(account, number).files):
        raise RequestRefusedError(f"Job {number} has no file {name!r:.60}.", 404)
    return FileResponse(
        site.jobs.get_results_directory(number) / name,
        headers=_SANDBOX_HEADERS,
        filename=f"job-{number}-{name}",
        content_disposition_type="inline" if name.endswith(".html") else "attachment",
    )
