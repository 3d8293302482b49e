"""Authentication, authorization and validation. No worker runs here, so every job stays queued."""

import json
import os
import re
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from powermemo_gui import InputError
from powermemo_gui.core.logs import get_log_directory
from powermemo_gui.lab.client import Lab
from powermemo_gui.lab.server import api, pages, worker_api
from powermemo_gui.lab.server.process import Server
from tests.support.command import csv_rows, powermemo
from tests.support.lab import (
    TestLab,
    build_script_archive,
    build_tar_gz,
    create_self_signed_certificate,
    send_raw_request,
    wait_until,
)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with TestLab(tmp_path_factory.mktemp("lab"), "--most-queued", 3, "--storage", 0.001) as lab:
        lab.bench_token = lab.accounts.issue("pi", "bench")
        lab.log_directory = get_log_directory()
        yield lab


@pytest.fixture
def user(lab, request):
    user = lab.user(f"user{abs(hash(request.node.name))}")
    yield user
    for job in lab.connect_as_admin().jobs():
        lab.connect_as_admin().cancel(job.id)


def create_session(lab, token):
    """Return a new session's cookies and CSRF token."""
    cookies = send_raw_request("POST", f"{lab.url}/login", data={"token": token}).cookies
    return cookies, re.search(
        r'name="key" value="(\w+)"', send_raw_request("GET", lab.url, cookies=cookies).text
    )[1]


def test_all_routes_except_login_require_authentication(lab, user):
    number = user.send("exit")
    routes = [route for module in (api, pages, worker_api) for route in module.router.routes]
    assert len(routes) > 25
    for route in routes:
        (method,) = route.methods
        path = route.path.format(number=number, name="output.txt")
        for headers in ({}, {"Authorization": "Bearer pm_wrong"}):
            response = send_raw_request(method, lab.url + path, headers=headers)
            assert response.status_code == 401 or response.headers["Location"].startswith("/login"), path
        if path.startswith(("/api", "/worker")):
            other = user.login.token if path.startswith("/worker") else lab.bench_token
            assert (
                send_raw_request(
                    method, lab.url + path, headers={"Authorization": f"Bearer {other}"}
                ).status_code
                == 403
            )
    for path in ("/docs", "/redoc", "/openapi.json"):
        assert send_raw_request("GET", lab.url + path).status_code == 404
    assert send_raw_request("POST", f"{lab.url}/login", data={"token": lab.bench_token}).status_code == 401
    assert user.job(number).state == "queued"
    assert "/api/jobs/{number}/cancel" in user.send_http("GET", "/api/openapi.json").json()["paths"]


def test_default_listener_is_loopback_only(lab):
    listening = [
        connection
        for connection in lab.server.process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}


def test_server_log_contains_no_token(lab, user):
    user.send("exit")
    create_session(lab, user.login.token)
    log = (lab.log_directory / "powermemo.log").read_text()
    assert "Queued job" in log
    for token in (lab.admin_token, lab.bench_token, user.login.token):
        assert token not in log


def test_jobs_are_visible_only_to_owner_and_admin(lab, user):
    other = lab.user("other")
    number = user.send("exit")
    other_number = other.send("exit")
    assert ([job.id for job in other.jobs()], other.job(other_number).place) == ([other_number], 2)
    for method, path in (("GET", ""), ("GET", "/output"), ("POST", "/cancel"), ("DELETE", "")):
        assert other.send_http(method, f"/api/jobs/{number}{path}").status_code == 404
    cookies, _ = create_session(lab, other.login.token)
    assert send_raw_request("GET", f"{lab.url}/jobs/{number}", cookies=cookies).status_code == 404
    assert send_raw_request("GET", f"{lab.url}/tokens", cookies=cookies).status_code == 403
    assert lab.connect_as_admin().cancel(number).message == "Cancelled by admin."
    assert other.job(other_number).status == "Next in the queue; the bench is offline"


def test_tokens_are_stored_hashed_and_revoking_one_ends_its_sessions(lab):
    token = powermemo("lab", "add-user", "leaver", "--folder", lab.data).stdout.strip()
    cookies, _ = create_session(lab, token)
    stored = b"".join(path.read_bytes() for path in lab.data.rglob("*") if path.is_file())
    assert not any(secret.encode() in stored for secret in (token, lab.admin_token, *cookies.values()))
    assert Lab(lab.url, token).me()["name"] == "leaver"
    listed = csv_rows(powermemo("lab", "tokens", "--folder", lab.data, "--format", "csv").stdout)
    (number,) = (row["token"] for row in listed if row["name"] == "leaver")
    powermemo("lab", "revoke", number, "--folder", lab.data)
    with pytest.raises(InputError, match="revoked"):
        Lab(lab.url, token).me()
    assert send_raw_request("GET", lab.url, cookies=cookies).headers["Location"] == "/login"


def test_cross_site_requests_are_rejected(lab, user):
    number = user.send("exit")
    cookies, key = create_session(lab, user.login.token)
    _, others_key = create_session(lab, lab.admin_token)
    cancel = f"{lab.url}/jobs/{number}/cancel"
    foreign = {"Origin": "http://127.0.0.1:1"}
    upload = {"archive": ("job.tar.gz", build_script_archive("exit"))}
    for url, options in (
        (cancel, {}),
        (cancel, {"data": {"key": others_key}}),
        (cancel, {"data": {"key": key}, "headers": foreign}),
        (f"{lab.url}/jobs", {"files": upload}),
        (f"{lab.url}/login", {"data": {"token": lab.admin_token}, "headers": foreign}),
    ):
        assert send_raw_request("POST", url, cookies=cookies, **options).status_code == 403
    assert send_raw_request("POST", f"{lab.url}/api/jobs/{number}/cancel", cookies=cookies).status_code == 401
    assert [job.state for job in user.jobs()] == ["queued"]
    assert send_raw_request("POST", cancel, cookies=cookies, data={"key": key}).status_code == 303
    assert user.job(number).state == "cancelled"
    redirect = send_raw_request(
        "POST", f"{lab.url}/login?then=//elsewhere.example", data={"token": user.login.token}
    )
    assert redirect.headers["Location"] == "/"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"target": "local"}, "'target' is not a setting"),
        ({"host": "local"}, "'host' is not a setting"),
        ({"hooks": "touch x"}, "'hooks' is not a setting"),
        ({"files": "/tmp/x"}, "'files' is not a setting"),
        ({"scenario_folder": "/tmp"}, "'scenario_folder' is not a setting"),
        ({"bench": "../bench.toml"}, "There is no bench"),
        ({"example": "../demo"}, "There is no example"),
        ({"scenario": 'replay "/tmp/walk.csv"'}, "cannot name a path"),
        ({"scenario": 'REPLAY "../walk.csv"'}, "cannot name a path"),
        ({"scenario": 'replay "~"'}, "cannot name a path"),
        ({"scenario": 'replay "walk.csv"'}, "not at the archive's root"),
        ({"scenario": "wiat 3"}, "perhaps 'wait'"),
        ({"example": "lift", "time_limit_s": 10}, "takes 35 s"),
        ({"duration_s": 5, "time_limit_s": 4}, "takes 5 s"),
        ({"time_limit_s": 3601}, "allows 3600 s"),
        ({"time_limit_s": "nan"}, "'time_limit_s' cannot be"),
        ({"repeats": 51}, "'repeats' cannot be"),
        ({"frequency_mhz": -1}, "'frequency_mhz' cannot be"),
        ({"governor": "a; b"}, "'governor' cannot be"),
        ({"counters": "cycels"}, "Did you mean cycles"),
        ({"interval": "often"}, "'interval' cannot be"),
    ],
    ids=str,
)
def test_invalid_job_settings_are_rejected(lab, user, fields, message):
    response = user.post(build_script_archive("exit"), **fields)
    assert (response.status_code, user.jobs()) == (400, []) and message in response.json()["error"]
    assert not list((lab.data / "incoming").iterdir())


def test_empty_scenario_file_is_rejected(user):
    files = {"archive": ("job.tar.gz", build_script_archive("exit")), "scenario": ("walk.scenario", b"\n")}
    assert "file is empty" in user.send_http("POST", "/api/jobs", files=files).json()["error"]


def test_invalid_upload_is_rejected(user):
    assert "leads out" in user.post(build_tar_gz(("start.sh", b""), ("../x", b""))).json()["error"]
    assert "no archive" in user.send_http("POST", "/api/jobs", json={"bench": "pi"}).json()["error"]


def test_oversized_upload_is_rejected_before_its_body(lab, user):
    with socket.create_connection(("127.0.0.1", int(lab.url.rpartition(":")[2])), 60) as connection:
        connection.sendall(
            f"POST /api/jobs HTTP/1.1\r\nHost: lab\r\nAuthorization: Bearer {user.login.token}\r\n"
            f"Content-Length: {10**9}\r\n\r\n".encode()
        )
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_queue_and_storage_quotas_are_per_user(lab, user):
    numbers = [user.send("exit") for _ in range(3)]
    assert user.post(build_script_archive("exit")).status_code == 429
    lab.user("unaffected").send("exit")
    assert user.send_http("DELETE", f"/api/jobs/{numbers[0]}").status_code == 409
    for number in numbers:
        user.cancel(number)
    large = build_tar_gz(("start.sh", b""), ("data", os.urandom(600_000)))
    number = user.post(large).json()["id"]
    assert "the limit is 1.00 MB" in user.post(large).json()["error"]
    user.cancel(number)
    user.delete(number)
    assert not (lab.data / "jobs" / str(number)).exists() and user.post(large).status_code == 201


def test_lost_queue_message_is_restored_in_order(lab, user):
    numbers = [user.send("exit") for _ in range(3)]
    with closing(sqlite3.connect(lab.data / "queue.sqlite", timeout=60, isolation_level=None)) as queue:

        def read_queue():
            rows = queue.execute("SELECT id, data FROM task ORDER BY id").fetchall()
            return {json.loads(data)["value"]["args"][0]: key for key, data in rows}

        assert list(read_queue())[-3:] == numbers
        queue.execute("DELETE FROM task WHERE id = ?", [read_queue()[numbers[0]]])
        wait_until(lambda: list(read_queue()) == numbers)


def test_claims_are_exclusive_per_job_and_bench(lab, user):
    def send_worker_request(method, path, token=lab.bench_token, **options):
        headers = {"Authorization": f"Bearer {token}", "Worker": "one"}
        return send_raw_request(
            method, f"{lab.url}/worker/jobs/{path}", headers=headers, **options
        ).status_code

    first = user.send("exit")
    second = user.send("exit")
    other_bench_token = lab.accounts.issue("zero", "bench")
    assert send_worker_request("POST", f"{first}/claim?claim=a", other_bench_token) == 410
    assert [send_worker_request("POST", f"{first}/claim?claim={claim}") for claim in "aab"] == [200, 200, 410]
    assert send_worker_request("POST", f"{second}/claim?claim=c") == 409
    assert send_worker_request("GET", f"{first}/upload", other_bench_token) == 410
    assert send_worker_request("PUT", f"{first}/files/run-001.h5?sha256=0", data=b"damaged") == 409
    assert send_worker_request("PUT", f"{first}/files/lab.sqlite?sha256=0", data=b"") == 400
    for state in ("failed", "complete"):
        assert send_worker_request("PUT", f"{first}/outcome", json={"state": state}) == 200
    assert (user.job(first).state, user.job(first).files) == ("failed", [])
    lab.accounts.revoke_token(
        next(row["token"] for row in lab.accounts.list_tokens() if row["name"] == "zero")
    )


def test_non_loopback_address_requires_tls_or_proxy(tmp_path):
    # Only the settings are looked at, so nothing here could listen or connect.
    for host in ("0.0.0.0", "::", "", "192.0.2.7", "lab.example"):
        with pytest.raises(InputError, match="--tls-cert"):
            Server(tmp_path, host).validate_settings()
        Server(tmp_path, host, proxy_url="https://lab.example").validate_settings()
    with pytest.raises(InputError, match="like https://"):
        Server(tmp_path, proxy_url="http://lab.example").validate_settings()
    with pytest.raises(InputError, match="unencrypted"):
        Lab("http://lab.example", "token")


@pytest.mark.slow
def test_job_completes_over_tls(tmp_path):
    certificate, key = create_self_signed_certificate(tmp_path)
    with TestLab(tmp_path, "--tls-cert", certificate, "--tls-key", key, virtual=True) as lab:
        url = lab.url.replace("http", "https")
        with pytest.raises(InputError, match="not trusted"):
            Lab(url, lab.admin_token).me()
        (tmp_path / "short.sh").write_text("echo hello")
        client = Lab(url, lab.admin_token, certificate)
        assert client.wait(client.submit(tmp_path / "short.sh", sync=False).id).state == "complete"
        login = send_raw_request("POST", f"{url}/login", data={"token": lab.admin_token}, verify=certificate)
        assert {"Secure", "HttpOnly", "SameSite=lax"} <= set(login.headers["Set-Cookie"].split("; "))


def test_proxy_url_is_the_only_accepted_origin(tmp_path):
    with TestLab(tmp_path, "--proxy-url", "https://lab.example") as lab:
        responses = [
            send_raw_request(
                "POST", f"{lab.url}/login", data={"token": lab.admin_token}, headers={"Origin": origin}
            )
            for origin in ("https://lab.example", lab.url)
        ]
    assert [response.status_code for response in responses] == [303, 403]
    assert "Secure" in responses[0].headers["Set-Cookie"]


def test_only_server_and_worker_require_the_lab_extra(lab, user, tmp_path):
    hidden = ["fastapi", "starlette", "uvicorn", "huey", "redis", "python_multipart"]
    launcher = f"import sys; sys.modules.update(dict.fromkeys({hidden}))\n"
    launcher += "from powermemo_gui.cli.main import main; main()"
    (tmp_path / "short.sh").write_text("exit")

    def run_command(*arguments):
        command = [sys.executable, "-c", launcher, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, env=user.variables)

    for command in (["serve", "--port", 0], ["worker"]):
        result = run_command(*command)
        assert result.returncode == 2 and "pip install '.[lab]'" in result.stderr
    assert user.job(int(run_command("submit", tmp_path / "short.sh").stdout)).name == "short"
