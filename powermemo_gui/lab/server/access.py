"""Authentication, authorization and CSRF checks. No request body is read before they pass."""

import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import IO, Annotated

from fastapi import Depends, Path, Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import FormData

from powermemo_gui.core.errors import InputError
from powermemo_gui.lab import archive
from powermemo_gui.lab.link import RequestRefusedError
from powermemo_gui.lab.records import LabJob
from powermemo_gui.lab.server.accounts import LabAccount, hash_secret
from powermemo_gui.lab.server.site import Site

PathNumber = Annotated[int, Path(ge=1, lt=1 << 62)]
_MAX_FIELDS_BYTES = 2 << 20
_MAX_SMALL_FORM_BYTES = 4096
_CSRF_MESSAGE = "This form did not come from the lab's own page, or that page is out of date. Load it again."


def get_site(request: Request) -> Site:
    return request.app.state.site


CurrentSite = Annotated[Site, Depends(get_site)]


def get_http_status(error: InputError) -> int:
    return error.status if isinstance(error, RequestRefusedError) else 400


def get_origin(request: Request) -> str:
    return get_site(request).public_url or f"{request.url.scheme}://{request.headers.get('host', '')}"


def get_cookie_name(request: Request) -> str:
    """Return this lab's own cookie name, since browsers share cookies between a host's ports."""
    prefix = "__Host-" if get_origin(request).startswith("https:") else ""
    return f"{prefix}powermemo-{get_site(request).database.id}"


def get_session_secret(request: Request) -> str:
    return request.cookies.get(get_cookie_name(request), "")


def compute_csrf_token(request: Request) -> str:
    """Return the CSRF token of every form. Another site cannot know it, nor derive the session from it."""
    return hash_secret(f"form {get_session_secret(request)}")


def check_origin(request: Request) -> None:
    """Raise Refused if the request's Origin header names another site."""
    expected_origin = get_origin(request)
    if request.headers.get("origin", expected_origin).lower() != expected_origin.lower():
        raise RequestRefusedError(f"{_CSRF_MESSAGE} Behind a proxy, the server needs --proxy-url.", 403)


def authenticate_token(request: Request) -> LabAccount:
    """Return the account of the request's bearer token. Raises Refused if there is none."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise RequestRefusedError("This needs a token. Send it as 'Authorization: Bearer TOKEN'.", 401)
    account = get_site(request).accounts.find_by_token(token)
    if not account:
        raise RequestRefusedError(
            "The token is not known, or has been revoked. Ask the lab's admin for a new one.", 401
        )
    return account


def authenticate_session(request: Request) -> LabAccount:
    """Return the account of the session cookie. Raises Refused if there is none."""
    account = get_site(request).accounts.find_by_session(get_session_secret(request))
    if not account:
        raise RequestRefusedError("Log in first.", 401)
    request.state.account = account
    if request.method != "GET":
        check_origin(request)
    return account


def authenticate_api_user(request: Request) -> LabAccount:
    """Return the API's user. A cookie authorizes only GET, so that pages can link to files."""
    if request.method == "GET" and "authorization" not in request.headers and get_session_secret(request):
        return authenticate_session(request)
    account = authenticate_token(request)
    if account.role == "bench":
        raise RequestRefusedError("That is a bench's token, which serves only its worker. Use your own.", 403)
    return account


SessionAccount = Annotated[LabAccount, Depends(authenticate_session)]
ApiAccount = Annotated[LabAccount, Depends(authenticate_api_user)]


def get_content_length(request: Request) -> int:
    """Return the body's length in bytes, past which the HTTP server does not read."""
    if "transfer-encoding" in request.headers:
        raise RequestRefusedError("Send the request with a Content-Length.", 411)
    return int(request.headers.get("content-length", 0))


@asynccontextmanager
async def parse_form(
    request: Request, verify_csrf: bool, with_files: bool = False
) -> AsyncIterator[FormData]:
    """Yield the form. Raises RequestRefusedError if it is too large, or fails `verify_csrf`."""
    if not with_files and get_content_length(request) > _MAX_SMALL_FORM_BYTES:
        raise RequestRefusedError("The form holds too much.", 413)
    async with request.form(
        max_files=3 if with_files else 0, max_fields=50, max_part_size=_MAX_FIELDS_BYTES
    ) as form:
        if verify_csrf and not hmac.compare_digest(
            hash_secret(str(form.get("key"))), hash_secret(compute_csrf_token(request))
        ):
            raise RequestRefusedError(_CSRF_MESSAGE, 403)
        yield form


async def read_verified_fields(request: Request, _: SessionAccount) -> dict[str, str]:
    async with parse_form(request, verify_csrf=True) as form:
        return {key: str(value) for key, value in form.items()}


VerifiedFields = Annotated[dict[str, str], Depends(read_verified_fields)]


async def submit_form(request: Request, account: LabAccount, verify_csrf: bool) -> LabJob:
    """Queue the job in the request's multipart form, and return it. Raises InputError if it is invalid."""
    site = get_site(request)
    size_bytes = get_content_length(request)
    if size_bytes > archive.MAX_ARCHIVE_BYTES + _MAX_FIELDS_BYTES:
        raise RequestRefusedError(archive.TOO_LARGE_MESSAGE, 413)
    await run_in_threadpool(site.jobs.check_quota, account.name, size_bytes)
    async with parse_form(request, verify_csrf, with_files=True) as form:
        fields: dict[str, str] = {}
        files: dict[str, tuple[str, IO[bytes]]] = {}
        for key, value in form.multi_items():
            if key in fields or key in files:
                raise RequestRefusedError(f"{key!r:.60} is given twice. Give it once.")
            if not isinstance(value, str):
                if value.filename or value.size:
                    files[key] = value.filename or "", value.file
            elif value.strip() and not (verify_csrf and key == "key"):
                fields[key] = value if key == "scenario" else value.strip()
        return await run_in_threadpool(site.submit_job, account, fields, files)
