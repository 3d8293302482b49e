"""The web pages. They are rendered on the server, and load nothing from other origins."""

import base64
import hashlib
import re
from datetime import datetime
from typing import Annotated, Any

import jinja2
from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.files import get_resource_path
from powermemo_gui.core.text import strip_control_characters
from powermemo_gui.core.units import format_si
from powermemo_gui.lab import archive, scenarios
from powermemo_gui.lab.link import RequestRefusedError
from powermemo_gui.lab.records import LabJob
from powermemo_gui.lab.server import access
from powermemo_gui.lab.server.access import CurrentSite, PathNumber, SessionAccount, VerifiedFields
from powermemo_gui.lab.server.accounts import SESSION_LIFETIME_S, Role
from powermemo_gui.lab.server.api import NonNegativeQuery
from powermemo_gui.lab.server.site import DEFAULT_TIME_LIMIT_S
from powermemo_gui.lab.spec import MAX_REPEATS
from powermemo_gui.virtual.shell import USAGE

_JOBS_PER_PAGE = 50
_MAX_OUTPUT_SHOWN_BYTES = 50_000
_ROLES: dict[str, Role] = {"user": "user", "admin": "admin", "bench": "bench"}
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("powermemo_gui.lab.server"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_templates.filters |= {
    "si": lambda value, unit, digits=4: "" if value is None else format_si(value, unit, digits),
    "plain": lambda value: f"{value:.10g}",
    "utc": lambda timestamp: f"{datetime.fromisoformat(timestamp):%Y-%m-%d %H:%M:%S} UTC",
}


def _build_content_security_policy() -> str:
    """The style and script are inlined in every page, so that only the login route is unauthenticated."""
    policy = (
        "default-src 'none'; connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    )
    for kind, template in (("style", "lab.css"), ("script", "lab.js")):
        digest = hashlib.sha256(_templates.get_template(template).render().encode()).digest()
        policy += f"; {kind}-src 'sha256-{base64.b64encode(digest).decode()}'"
    return policy


_CONTENT_SECURITY_POLICY = _build_content_security_policy()
public_router = APIRouter(include_in_schema=False)
router = APIRouter(include_in_schema=False, dependencies=[Depends(access.authenticate_session)])


def render_page(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    """Render `template` with `values` and those that every page needs."""
    common = {"key": access.compute_csrf_token(request), "problem": "", "current_page": template}
    account = getattr(request.state, "account", None)
    text = _templates.get_template(f"{template}.html").render(common | values, account=account)
    return HTMLResponse(
        text.encode(errors="replace"), status, {"Content-Security-Policy": _CONTENT_SECURITY_POLICY}
    )


def redirect_to(path: str) -> RedirectResponse:
    return RedirectResponse(path, 303)


@public_router.get("/login")
def show_login_form(request: Request) -> Response:
    return render_page(request, "login")


@public_router.post("/login")
async def log_in(request: Request, site: CurrentSite, then: str = "/") -> Response:
    access.check_origin(request)
    async with access.parse_form(request, verify_csrf=False) as form:
        session = await run_in_threadpool(site.accounts.log_in, str(form.get("token", "")))
    if not session:
        return render_page(
            request, "login", 401, problem="That is not a user's token, or it has been revoked."
        )
    response = redirect_to(then if re.fullmatch(r"(/\w[\w.-]*)+", then, re.ASCII) else "/")
    secure = access.get_origin(request).startswith("https:")
    response.set_cookie(
        access.get_cookie_name(request), session, SESSION_LIFETIME_S, secure=secure, httponly=True
    )
    return response


@router.post("/logout")
def log_out(request: Request, site: CurrentSite, _: VerifiedFields) -> Response:
    site.accounts.log_out(access.get_session_secret(request))
    return redirect_to("/login")


@router.get("/")
def show_jobs(
    request: Request, site: CurrentSite, account: SessionAccount, before: NonNegativeQuery = 0
) -> Response:
    jobs = site.jobs.list_jobs(account, _JOBS_PER_PAGE + 1, before)
    return render_page(
        request,
        "jobs",
        jobs=jobs[:_JOBS_PER_PAGE],
        has_older=len(jobs) > _JOBS_PER_PAGE,
        benches=site.benches.list_benches(),
        usage=site.jobs.get_usage(account.name),
        limits=site.limits,
    )


@router.get("/jobs/new")
def show_job_form(request: Request, site: CurrentSite) -> Response:
    return _render_job_form(request, 200, "")


@router.post("/jobs")
async def submit_job(request: Request, account: SessionAccount) -> Response:
    try:
        job = await access.submit_form(request, account, verify_csrf=True)
        return redirect_to(f"/jobs/{job.id}")
    except InputError as error:
        return await run_in_threadpool(_render_job_form, request, access.get_http_status(error), str(error))


@router.get("/jobs/{number}")
def show_job(request: Request, site: CurrentSite, account: SessionAccount, number: PathNumber) -> Response:
    job = site.jobs.get_job(account, number)
    output = site.jobs.read_output(number)
    text = strip_control_characters(output[-_MAX_OUTPUT_SHOWN_BYTES:].decode(errors="replace"))
    is_truncated = len(output) > _MAX_OUTPUT_SHOWN_BYTES
    return render_page(
        request, "job", job=job, results=_group_files_by_run(job), output=text, output_is_cut=is_truncated
    )


@router.post("/jobs/{number}/cancel")
def cancel_job(site: CurrentSite, account: SessionAccount, number: PathNumber, _: VerifiedFields) -> Response:
    site.jobs.cancel_job(account, number)
    return redirect_to(f"/jobs/{number}")


@router.post("/jobs/{number}/delete")
def delete_job(site: CurrentSite, account: SessionAccount, number: PathNumber, _: VerifiedFields) -> Response:
    site.jobs.delete_job(account, number)
    return redirect_to("/")


@router.get("/pmemo.h")
def get_marker_header() -> Response:
    return FileResponse(get_resource_path("markers/pmemo.h", "target_daemon"), filename="pmemo.h")


def _require_admin(account: SessionAccount) -> None:
    if account.role != "admin":
        raise RequestRefusedError("Only an admin can see and change tokens.", 403)


Admin = Annotated[None, Depends(_require_admin)]


@router.get("/tokens")
def show_tokens(request: Request, site: CurrentSite, _: Admin) -> Response:
    return render_page(request, "tokens", tokens=site.accounts.list_tokens(), issued=None)


@router.post("/tokens")
def issue_token(request: Request, site: CurrentSite, _: Admin, form: VerifiedFields) -> Response:
    name = form.get("name", "").strip()
    role = _ROLES.get(form.get("role", ""), "user")
    try:
        issued = {"name": name, "role": role, "token": site.accounts.issue(name, role)}
    except RequestRefusedError as error:
        return render_page(
            request, "tokens", 400, tokens=site.accounts.list_tokens(), issued=None, problem=str(error)
        )
    return render_page(
        request, "tokens", tokens=site.accounts.list_tokens(), issued=issued, url=access.get_origin(request)
    )


@router.post("/tokens/{number}/revoke")
def revoke_token(site: CurrentSite, _: Admin, number: PathNumber, __: VerifiedFields) -> Response:
    site.accounts.revoke_token(number)
    return redirect_to("/tokens")


def _render_job_form(request: Request, status: int, problem: str) -> Response:
    site = access.get_site(request)
    return render_page(
        request,
        "new",
        status,
        problem=problem,
        benches=site.benches.list_benches(),
        examples=scenarios.list_examples(),
        archive=archive,
        virtual_usage=USAGE,
        max_repeats=MAX_REPEATS,
        longest_s=site.limits.longest_s,
        default_limit_s=min(DEFAULT_TIME_LIMIT_S, site.limits.longest_s),
    )


def _group_files_by_run(job: LabJob) -> list[dict[str, Any]]:
    """Return each run's number, its summary or None, and its files by what follows `run-N`."""
    runs: dict[int, dict[str, Any]] = {}
    for file in job.files:
        if match := re.fullmatch(r"run-(\d+)[-.](.*)", file.name):
            summary = next((run for run in job.runs if run.number == int(match[1])), None)
            run = runs.setdefault(int(match[1]), {"number": int(match[1]), "summary": summary, "files": {}})
            run["files"][match[2]] = file
    return [runs[number] for number in sorted(runs)]
