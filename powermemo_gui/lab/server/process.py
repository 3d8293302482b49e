"""`powermemo serve`: the listeners, the attached workers, and the periodic check of jobs and queues."""

import logging
import socket
import sqlite3
import ssl
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import uvicorn

from powermemo_gui.core.errors import DeviceError, InputError
from powermemo_gui.core.locks import acquire_lock, is_locked
from powermemo_gui.lab.link import DEFAULT_PORT, LabLogin, is_loopback
from powermemo_gui.lab.queues import QUEUE_ERRORS, check_redis
from powermemo_gui.lab.records import BenchInfo
from powermemo_gui.lab.server.app import HEADERS, build_app
from powermemo_gui.lab.server.jobs import LabLimits
from powermemo_gui.lab.server.site import Site
from powermemo_gui.lab.worker.attached import AttachedWorker

logger = logging.getLogger(__name__)


_SWEEP_INTERVAL_S = 1.0


@dataclass(frozen=True)
class Server:
    """The server's settings. It starts a worker for each of `benches`; the virtual one's path is None."""

    directory: Path
    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    certificate: Path | None = None
    key: Path | None = None
    proxy_url: str | None = None
    redis: str | None = None
    benches: Mapping[str, Path | None] = field(default_factory=lambda: {"virtual": None})
    limits: LabLimits = field(default_factory=LabLimits)

    def run(self, stop: threading.Event, print_message: Callable[[str], object]) -> None:
        """Serve until `stop` is set."""
        self.validate_settings()
        benches = {name: _load_bench_info(path) for name, path in self.benches.items()}
        resource = f"the lab in {self.directory.resolve()}"
        if is_locked(resource):
            raise DeviceError(f"A server already uses {self.directory}. Stop it, or name another --folder.")
        with (
            acquire_lock(resource),
            _create_listener(self.host, self.port) as public_listener,
            ExitStack() as stack,
        ):
            site = Site(self.directory, self.limits, self.redis, self._get_public_url())
            tokens = {name: site.accounts.issue_ephemeral_token(name) for name in self.benches}
            for name, info in benches.items():
                site.benches.update_info(name, info)
            tls = {"ssl_certfile": self.certificate, "ssl_keyfile": self.key}
            stack.enter_context(_serve_in_thread(build_app(site), public_listener, **tls))
            if token := site.accounts.issue_first_admin_token():
                print_message(f"The admin's token, which is shown only this once: {token}")
            workers = []
            if self.benches:  # they need no certificate, whatever name the public one is for
                worker_listener = stack.enter_context(_create_listener("127.0.0.1", 0))
                stack.enter_context(_serve_in_thread(build_app(site, workers_only=True), worker_listener))
                for name, path in self.benches.items():
                    login = LabLogin(f"http://127.0.0.1:{worker_listener.getsockname()[1]}", tokens[name])
                    workers.append(
                        AttachedWorker(login, path, site.database.directory / "workers", self.redis)
                    )
                    stack.callback(workers[-1].close)
            url = site.public_url or self._get_listener_url(public_listener)
            logger.info("Serving %s from %s", url, self.directory)
            print_message(f"The lab is at {url}, with its files in {self.directory}.")
            _supervise_lab(site, workers, stop, print_message)

    def validate_settings(self) -> None:
        """Raise InputError for settings that are unsafe or cannot work, before anything listens."""
        self._get_public_url()
        if self.key and not self.certificate:
            raise InputError("A key needs its certificate. Give --tls-cert too.")
        if self.certificate:
            try:
                ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(
                    self.certificate, self.key
                )
            except OSError as error:
                raise InputError(
                    f"{self.certificate} and its key cannot be used ({error.strerror}). Give a certificate "
                    "and its key as PEM files, with --tls-cert and --tls-key."
                ) from None
        elif not (is_loopback(self.host) or self.proxy_url):
            raise InputError(
                f"On {self.host or 'every address'}, tokens would cross the network unencrypted. Give "
                "--tls-cert and --tls-key, or --proxy-url if a proxy in front provides TLS."
            )
        if self.redis:
            check_redis(self.redis)

    def _get_public_url(self) -> str | None:
        if not self.proxy_url:
            return None
        parts = urlsplit(self.proxy_url)
        if parts.scheme != "https" or not parts.netloc or parts.path.strip("/"):
            raise InputError("--proxy-url is what people type, with no path, like https://lab.example.org.")
        return f"https://{parts.netloc.removesuffix(':443')}"

    def _get_listener_url(self, listener: socket.socket) -> str:
        host = socket.gethostname() if self.host in ("", "0.0.0.0", "::") else self.host
        host = f"[{host}]" if ":" in host else host
        return f"{'https' if self.certificate else 'http'}://{host}:{listener.getsockname()[1]}"


def _load_bench_info(path: Path | None) -> BenchInfo:
    from powermemo_gui.lab.worker.bench import load_shared_bench  # a server with no bench needs no drivers

    return load_shared_bench(path).get_info()


def _supervise_lab(
    site: Site, workers: list[AttachedWorker], stop: threading.Event, print_message: Callable[[str], object]
) -> None:
    is_failing = False
    while not stop.wait(_SWEEP_INTERVAL_S):
        for worker in workers:
            worker.restart_if_killed()
        try:
            site.sweep_jobs()
            is_failing = False
        except (*QUEUE_ERRORS, sqlite3.OperationalError) as error:
            if not is_failing:
                logger.warning("The queue cannot be used: %s", error)
                print_message(f"The queue cannot be used ({error}). Jobs are kept, and wait for it.")
            is_failing = True


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(f"Cannot listen on {host}, port {port}: {cause}. Check --host and --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # otherwise each body waits 40 ms
    return listener


@contextmanager
def _serve_in_thread(app: Any, listener: socket.socket, **tls: Any) -> Iterator[None]:
    log_options: dict[str, Any] = {"log_level": "error", "access_log": False, "server_header": False}
    config = uvicorn.Config(
        app,
        headers=HEADERS,
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=3,
        **log_options,
        **tls,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
