"""Real lab servers, workers, Redis and Chromium, all on loopback."""

import io
import os
import re
import shutil
import subprocess
import tarfile
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil
import requests

from powermemo_gui.lab.client import Lab
from powermemo_gui.lab.server.accounts import Accounts
from powermemo_gui.lab.server.database import Database
from tests.support.command import POWERMEMO
from tests.support.ssh import find_free_port

# The default bench samples 100 times faster, which these tests do not need.
SMALL_BENCH = 'name = "Small"\n[virtual]\ncpus = 1\nrate_hz = 1000\n'
_OFFLINE_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


def wait_until(condition, timeout_s=120, pause_s=0.05):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, f"{condition} was still false after {timeout_s} s"
        time.sleep(pause_s)
    return result


def build_tar_gz(*entries):
    """Return a .tar.gz of `entries`, each of which is a TarInfo, or a name and its content."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for entry in entries:
            if isinstance(entry, tarfile.TarInfo):
                archive.addfile(entry)
            else:
                member = tarfile.TarInfo(entry[0])
                member.size = len(entry[1])
                archive.addfile(member, io.BytesIO(entry[1]))
    return buffer.getvalue()


def build_script_archive(text):
    return build_tar_gz(("start.sh", text.encode()))


def create_self_signed_certificate(directory):
    """Create a certificate for 127.0.0.1, and return its path and its key's."""
    certificate = directory / "lab.pem"
    key = directory / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=lab -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return certificate, key


class ServiceProcess:
    """A long-running `powermemo` process. Its log persists across restarts."""

    def __init__(self, log, *arguments, **variables):
        self._log = log
        self._command = [*POWERMEMO, *map(str, arguments)]
        self._variables = os.environ | variables
        self._known_processes = set()
        self.start()

    @property
    def output(self):
        return self._log.read_text()

    def start(self):
        with self._log.open("a") as log:
            self._start_offset = len(self.output)
            self.process = psutil.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self._variables
            )
        return self

    def wait_for_log_text(self, text):
        wait_until(lambda: text in self.output[self._start_offset :] or self.process.poll() is not None)
        assert text in self.output[self._start_offset :], self.output
        return self

    def list_process_tree(self):
        """Return the process and its descendants, oldest first."""
        with suppress(psutil.NoSuchProcess):
            processes = [self.process, *self.process.children(recursive=True)]
            self._known_processes |= set(processes)
            return processes
        return []

    def get_runner_process(self):
        """Return the recording process, which is the last that multiprocessing spawned."""
        return [
            process for process in self.list_process_tree() if "--multiprocessing-fork" in process.cmdline()
        ][-1]

    def kill(self, alone=False):
        """Kill the process and, unless `alone`, its descendants, as a power cut would."""
        processes = self.list_process_tree()[: 1 if alone else None]
        for process in processes:
            process.suspend()
        for process in processes:
            process.kill()
        self.process.wait()

    def stop(self):
        self.list_process_tree()
        if self.process.poll() is None:
            self.process.terminate()
        try:
            return self.process.wait(90)
        finally:
            for process in self._known_processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


class TestLab(ExitStack):
    __test__ = False

    def __init__(self, directory, *options, virtual=False, redis=None, quiet=False, **variables):
        super().__init__()
        self.directory = directory
        self.data = directory / "data"
        port = find_free_port()
        self._quiet = quiet
        self.url = f"http://127.0.0.1:{port}"
        self._services = []
        self._variables = variables | ({"POWERMEMO_LAB_REDIS": redis} if redis else {})
        options = (*options, *([] if virtual else ["--no-virtual"]))
        self.server = self._start_service("server", "serve", "--folder", self.data, "--port", port, *options)
        self.server.wait_for_log_text("The lab is at")
        self.admin_token = re.search(r"pm_\S+", self.server.output)[0]
        self.accounts = Accounts(Database(self.data))

    def __exit__(self, *exception_info):
        super().__exit__(*exception_info)
        if not self._quiet:
            print(*(service.output[-3000:] for service in self._services))
        assert not any("Traceback" in service.output for service in self._services)

    def user(self, name, **options):
        return LabTestClient(self.url, self.accounts.issue(name, "user"), **options)

    def connect_as_admin(self):
        return LabTestClient(self.url, self.admin_token)

    def start_worker(self, name, bench=SMALL_BENCH, *options, ready=True):
        directory = self.directory / f"{name}-{len(self._services)}"
        directory.mkdir()
        (directory / "bench.toml").write_text(bench)
        worker = self._start_service(
            directory.name,
            *(
                "worker",
                "--server",
                self.url,
                "--bench",
                directory / "bench.toml",
                "--folder",
                directory,
                *options,
            ),
            POWERMEMO_WORKER_TOKEN=self.accounts.issue(name, "bench"),
        )
        worker.directory = directory
        if ready:
            worker.wait_for_log_text("Ready for jobs")
            wait_until(
                lambda: any(
                    bench.online and bench.name == name for bench in self.connect_as_admin().benches()
                )
            )
        return worker

    def _start_service(self, name, *arguments, **variables):
        service = ServiceProcess(self.directory / f"{name}.log", *arguments, **self._variables, **variables)
        self._services.append(service)
        self.callback(service.stop)
        return service


class LabTestClient(Lab):
    """The product's client, plus raw HTTP requests that check the API independently."""

    def send_http(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.login.token}"}
        return send_raw_request(method, self.login.url + path, headers=headers, **options)

    def post(self, archive, **fields):
        return self.send_http("POST", "/api/jobs", data=fields, files={"archive": ("job.tar.gz", archive)})

    def send(self, text, **fields):
        response = self.post(build_script_archive(text), **{"sync": "false"} | fields)
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def wait_for_output(self, number, text):
        wait_until(lambda: text.encode() in self.output(number) or self.job(number).is_over)
        assert text.encode() in self.output(number), self.job(number)

    @property
    def variables(self):
        return os.environ | {"POWERMEMO_LAB_URL": self.login.url, "POWERMEMO_LAB_TOKEN": self.login.token}


def send_raw_request(method, url, **options):
    with requests.Session() as session:
        session.trust_env = False
        return session.request(method, url, allow_redirects=False, timeout=60, **options)


@contextmanager
def start_redis_server(directory):
    import redis

    port = find_free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL) as process:

        def is_ready():
            with suppress(redis.ConnectionError):
                return redis.Redis("127.0.0.1", port).ping()

        try:
            wait_until(is_ready)
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            process.terminate()


@contextmanager
def launch_chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "These tests need Chromium on PATH: sh packaging/system-packages.sh test"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_OFFLINE_FLAGS.split())
        yield browser
        browser.close()


def open_page(browser, **options):
    page = browser.new_context(**{"viewport": {"width": 1366, "height": 768}} | options).new_page()
    page.set_default_timeout(120_000)
    return page


def log_in(page, url, token):
    page.goto(url)
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Log in").click()
