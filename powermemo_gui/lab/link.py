"""Authenticated HTTP to a lab's server, for its clients and its workers."""

import io
import ipaddress
import logging
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import requests
import tomlkit
from platformdirs import user_config_path

from powermemo_gui.core.errors import InputError, PowerMemoError
from powermemo_gui.core.files import atomic_write
from powermemo_gui.core.logs import register_secret
from powermemo_gui.core.progress import Progress, ignore_progress
from powermemo_gui.core.settings import read_toml

logger = logging.getLogger(__name__)


DEFAULT_PORT = 8640
DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"
# The connect timeout also applies to each chunk of an upload.
_CONNECT_TIMEOUT_S = 15
_READ_TIMEOUT_S = 60
_ADDRESS_HINT = "Check the address, and that 'powermemo serve' runs there."


class ServerUnreachableError(PowerMemoError):
    """The server did not respond. A retry may succeed."""


class RequestRefusedError(InputError):
    """The server rejected the request, with an HTTP `status`."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def is_loopback(host: str) -> bool:
    """Return whether `host` is a loopback address or `localhost`, without resolving it."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _get_login_path() -> Path:
    return user_config_path("powermemo", appauthor=False) / "lab.toml"


@dataclass(frozen=True)
class LabLogin:
    """`authority` is the certificate to trust, where the server's is not signed by a public one."""

    url: str
    token: str = field(repr=False)
    authority: str | None = None

    @classmethod
    def resolve_login(
        cls, url: str | None = None, token: str | None = None, authority: Path | None = None
    ) -> Self:
        """Return a login whose omitted parts come from the environment, or else the saved login.

        The saved token is used only for its own URL. Raises InputError for an invalid or unencrypted URL.
        """
        saved = read_toml(_get_login_path()).unwrap() if _get_login_path().is_file() else {}
        url = url or os.environ.get("POWERMEMO_LAB_URL") or saved.get("url")
        url = _normalize_url(str(url or DEFAULT_URL))
        saved = saved if saved.get("url") == url else {}
        token = token or os.environ.get("POWERMEMO_LAB_TOKEN") or saved.get("token")
        certificate = authority or os.environ.get("POWERMEMO_LAB_CA") or saved.get("authority")
        return cls(url, str(token or "").strip(), str(Path(certificate).absolute()) if certificate else None)

    def save(self) -> Path:
        """Store the login in a file that only this user can read, and return its path."""
        with atomic_write(_get_login_path(), overwrite=True) as temporary_path:
            temporary_path.touch(0o600)
            temporary_path.write_text(
                tomlkit.dumps({key: value for key, value in vars(self).items() if value}), "utf-8"
            )
        return _get_login_path()


def _normalize_url(url: str) -> str:
    url = url.strip().rstrip("/")
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
        host = parts.hostname
        _ = parts.port
    except ValueError:
        host = None
    if not host or parts.scheme not in ("", "http", "https") or parts.username:
        raise InputError(f"{url!r:.80} is not a server's address. Write it like https://lab.example.org.")
    if parts.scheme == "http" and not is_loopback(host):
        raise InputError(f"{url} would carry the token unencrypted. Use https://, or an SSH tunnel.")
    return f"{parts.scheme or ('http' if is_loopback(host) else 'https')}://{parts.netloc}"


def _is_certificate_error(error: BaseException | None) -> bool:
    """Search the exception chain, since requests and urllib3 each wrap the error."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__context__
    return error is not None


class _ProgressReader(io.BytesIO):
    def __init__(self, body: bytes, progress: Progress) -> None:
        super().__init__(body)
        self._size = len(body)
        self._progress = progress

    def read(self, size: int | None = -1, /) -> bytes:
        self._progress("Uploading", self.tell() / self._size)
        return super().read(size)


class HttpSession:
    """An authenticated HTTP session. It is not thread-safe."""

    def __init__(self, login: LabLogin, headers: dict[str, str] | None = None) -> None:
        if not (login.token.isascii() and login.token.isprintable() and login.token):
            raise InputError(
                f"There is no token for {login.url}. Run 'powermemo lab login', or set POWERMEMO_LAB_TOKEN."
            )
        if login.authority and not Path(login.authority).is_file():
            raise InputError(f"The certificate {login.authority} is not a file. Check its path.")
        register_secret(login.token)
        self.login = login
        self._session = requests.Session()
        self._session.headers.update(headers or {})
        self._session.auth = (
            self._add_authorization
        )  # unlike a header, this is not replaced by what ~/.netrc holds
        self._session.trust_env = not is_loopback(urlsplit(login.url).hostname or "")

    def send_request(self, method: str, path: str, **options: Any) -> requests.Response:
        """Return the response. Raises Refused for a 4xx status, and Unreachable for 5xx or no response."""
        with self._translate_connection_errors():
            response = self._session.request(
                method,
                self.login.url + path,
                timeout=(_CONNECT_TIMEOUT_S, _READ_TIMEOUT_S),
                allow_redirects=False,
                verify=self.login.authority or True,
                **options,
            )
            product, _, _version = response.headers.get("Server-Product", "").partition("/")
            if product != "PowerMemo":  # most likely a proxy
                hint = "Raise the proxy's limit on uploads." if response.status_code == 413 else _ADDRESS_HINT
                raise ServerUnreachableError(
                    f"{self.login.url} answered {response.status_code}, and not as a lab. {hint}"
                )
            if response.status_code >= 500:
                raise ServerUnreachableError(f"The lab's server failed: {response.json()['error']}")
            if response.status_code >= 400:
                raise RequestRefusedError(response.json()["error"], response.status_code)
        return response

    def post_form(self, path: str, progress: Progress, **form: Any) -> requests.Response:
        """Post a multipart form in chunks, so that the timeout applies to each and not to the total."""
        request: Any = requests.Request("POST", self.login.url, **form).prepare()
        headers = {"Content-Type": request.headers["Content-Type"]}
        return self.send_request("POST", path, data=_ProgressReader(request.body, progress), headers=headers)

    def download_file(
        self, path: str, output_path: Path, overwrite: bool = False, progress: Progress = ignore_progress
    ) -> None:
        """Download the URL `path` to the file `output_path`, atomically."""
        with (
            atomic_write(output_path, overwrite) as temporary_path,
            self.send_request("GET", path, stream=True) as response,
            temporary_path.open("wb") as file,
            self._translate_connection_errors(),
        ):
            size = int(response.headers.get("Content-Length", 0))
            for data in response.iter_content(1 << 20):
                file.write(data)
                progress(f"Downloading {output_path.name}", file.tell() / size if size else 0.0)

    def _add_authorization(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self.login.token}"
        return request

    @contextmanager
    def _translate_connection_errors(self) -> Iterator[None]:
        try:
            yield
        except requests.RequestException as error:
            logger.debug("A request to %s failed: %s", self.login.url, error)
            if _is_certificate_error(error):
                raise InputError(
                    f"The certificate of {self.login.url} is not trusted, or is for another name. If the "
                    "lab signed it itself, name its certificate with --ca or POWERMEMO_LAB_CA."
                ) from None
            raise ServerUnreachableError(f"{self.login.url} does not answer. {_ADDRESS_HINT}") from None
