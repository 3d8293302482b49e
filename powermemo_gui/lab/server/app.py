"""The web application: its routes, common headers and error responses."""

import logging
import sqlite3
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from powermemo_gui.core import VERSION
from powermemo_gui.core.errors import InputError
from powermemo_gui.lab.server import access, api, pages, worker_api
from powermemo_gui.lab.server.site import Site

logger = logging.getLogger(__name__)


HEADERS = [
    ("Server-Product", f"PowerMemo/{VERSION}"),
    ("Cache-Control", "no-store"),
    ("Referrer-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
]
_CLIENT_ERRORS = (InputError, HTTPException, RequestValidationError, ValidationError, ClientDisconnect)


def build_app(site: Site, workers_only: bool = False) -> FastAPI:
    """Return the application. With `workers_only` it has only the routes under /worker."""
    # FastAPI's own documentation pages load scripts from elsewhere, and ask for no login.
    app = FastAPI(title="PowerMemo lab", version=VERSION, openapi_url=None, redirect_slashes=False)
    app.state.site = site
    app.include_router(worker_api.router)
    if not workers_only:
        for router in (api.router, pages.public_router, pages.router):
            app.include_router(router)
    for error_type in (*_CLIENT_ERRORS, OSError, sqlite3.OperationalError, Exception):
        app.add_exception_handler(error_type, _build_error_response)
    return app


def _build_error_response(request: Request, error: Exception) -> Response:
    status, message = _describe_error(error)
    if status >= 500:
        logger.error("%s %r failed", request.method, request.url.path, exc_info=error)
    else:
        logger.debug("%s %r was rejected with status %d", request.method, request.url.path, status)
    is_page = not request.url.path.startswith(("/api/", "/worker/"))
    if status == 401 and (is_page or "text/html" in request.headers.get("accept", "")):
        if request.method == "GET" and request.url.path != "/":
            return pages.redirect_to(f"/login?{urlencode({'then': request.url.path})}")
        return pages.redirect_to("/login")
    if is_page:
        return pages.render_page(request, "problem", status, problem=message)
    return JSONResponse({"error": message}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


def _describe_error(error: Exception) -> tuple[int, str]:
    match error:
        case InputError():
            return access.get_http_status(error), str(error).encode(errors="replace").decode()
        case HTTPException():
            return error.status_code, f"{error.detail.rstrip('.')}."
        case RequestValidationError() | ValidationError():
            messages = (f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}." for detail in error.errors())
            return 400, " ".join(messages)
        case ClientDisconnect():
            return 400, "The request was cut short."
        case OSError() | sqlite3.OperationalError():
            cause = getattr(error, "strerror", None) or error
            return 507, f"The server cannot use its disk ({cause}). Tell the lab's admin."
    return 500, "PowerMemo hit a fault in itself, which the server's log shows. Please report it."
