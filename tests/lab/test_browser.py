"""The pages, in headless Chromium."""

import openpyxl
import pytest
from playwright.sync_api import expect

from powermemo_gui import open_run
from tests.support.command import csv_rows
from tests.support.lab import TestLab, build_script_archive, build_tar_gz, launch_chromium, log_in, open_page

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with TestLab(tmp_path_factory.mktemp("lab"), virtual=True) as lab:
        yield lab


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(lab, browser):
    """No page may fetch from elsewhere, break its own policy, or have a script fail."""
    page = open_page(browser)
    errors = []
    page.on("request", lambda request: request.url.startswith(lab.url) or errors.append(request.url))
    page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.context.close()
    assert errors == []


def select_file(page, label, name, content):
    page.get_by_label(label).set_input_files(
        {"name": name, "mimeType": "application/gzip", "buffer": content}
    )


def submit_job(page, text, **fields):
    page.get_by_role("link", name="New job").click()
    select_file(page, "Archive", "camera.tar.gz", build_script_archive(text))
    for label, value in fields.items():
        page.get_by_label(label, exact=True).fill(value)
    page.get_by_role("button", name="Submit").click()
    page.wait_for_url(lambda url: url[-1].isdigit())


def download_file(page, name, directory):
    with page.expect_download() as download:
        page.get_by_role("link", name=name, exact=True).first.click()
    path = directory / download.value.suggested_filename
    download.value.save_as(path)
    return path


def fits_viewport(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_log_in_submit_watch_cancel_and_download(lab, page, tmp_path):
    log_in(page, lab.url, "pm_wrong")
    expect(page.get_by_role("alert")).to_contain_text("not a user's token")
    log_in(page, lab.url, lab.user("user").login.token)
    expect(page.get_by_text("does not execute uploads")).to_be_visible()

    submit_job(page, f'sleep 1; echo "{MARKUP}"; sleep 999', Name=MARKUP + "x" * 150)
    first = page.url
    expect(page.locator("#output")).to_have_text(MARKUP)
    expect(page.locator("#status")).to_contain_text("Recording, 0:")
    assert (
        MARKUP in page.locator("h1").inner_text() and not page.locator("img").count() and fits_viewport(page)
    )

    submit_job(page, "compress 0.2", Repeats="2")
    second = page.url
    expect(page.locator("#status")).to_have_text("Next in the queue")
    submit_job(page, "exit")
    expect(page.locator("#status")).to_have_text("Place 2 in the queue")
    page.get_by_role("button", name="Cancel the job").click()
    expect(page.locator("h1 .badge")).to_have_text("cancelled")

    page.goto(first)
    page.get_by_role("button", name="Cancel the job").click()
    expect(page.locator("h1 .badge")).to_have_text("cancelled")
    with open_run(download_file(page, "run-001.h5", tmp_path)) as run:
        assert run.details.status == "stopped" and MARKUP in run.file.read_output()

    page.goto(second)
    expect(page.locator("h1 .badge")).to_have_text("complete")
    expect(page.locator("#results")).to_contain_text("Mean of 2 runs")
    rows = csv_rows(download_file(page, "processes.csv", tmp_path).read_text())
    with open_run(download_file(page, "run-001.h5", tmp_path)) as run:
        assert sum(float(row["total_energy_j"]) for row in rows) == pytest.approx(run.details.energy_j)
    assert "Processes" in map(
        str.title, openpyxl.load_workbook(download_file(page, "all.xlsx", tmp_path)).sheetnames
    )
    page.set_viewport_size({"width": 400, "height": 800})
    assert fits_viewport(page)
    page.get_by_role("link", name="Read the report").first.click()
    expect(page.get_by_role("cell", name="compress", exact=True).first).to_be_visible()
    assert page.evaluate("origin") == "null"

    page.goto(second)
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#jobs .badge")).to_have_text(["cancelled", "cancelled"])
    page.get_by_role("button", name="Log out").click()
    page.wait_for_url("**/login")
    page.goto(first)
    expect(page.get_by_role("heading", name="Log in")).to_be_visible()


def test_rejected_form_keeps_its_values(lab, page):
    log_in(page, f"{lab.url}/jobs/new", lab.user("careless").login.token)
    page.get_by_label("Repeats").fill("3")
    select_file(page, "Archive", "job.tar.gz", build_tar_gz(("job/start.sh", b"")))
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_role("alert")).to_contain_text("It has job/start.sh")
    expect(page.get_by_label("Repeats")).to_have_value("3")
    select_file(page, "Archive", "job.tar.gz", build_script_archive("camera"))
    select_file(
        page, "own scenario", "dip.scenario", "# A dip\r\nsignal -80 dBm\r\nwait 0.2".encode("utf-16")
    )
    page.get_by_label("Repeats").fill("1")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("h1 .badge")).to_have_text("complete")
    expect(page.locator("#details")).to_contain_text("A dip")


def test_issued_token_works_without_javascript_until_revoked(lab, page, browser):
    log_in(page, f"{lab.url}/tokens", lab.admin_token)
    page.get_by_label("Name").fill("visitor")
    page.get_by_role("button", name="Make a token").click()
    other = open_page(browser, java_script_enabled=False)
    log_in(other, lab.url, page.locator("#token").inner_text())
    submit_job(other, "exit")
    assert "camera" in other.locator("h1").inner_text()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("row", name="visitor").get_by_role("button", name="Revoke").click()
    expect(page.get_by_role("row", name="visitor")).to_have_count(0)
    other.reload()
    assert "/login" in other.url


def test_form_disables_unsupported_fields(lab, page):
    log_in(page, lab.url, lab.user("user").login.token)
    page.get_by_role("link", name="New job").click()
    for label in ("CPU frequency", "Power-cycle"):
        expect(page.get_by_label(label)).to_be_disabled()
    expect(page.get_by_label("Or your own scenario")).to_be_enabled()
