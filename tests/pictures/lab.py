"""The lab's pages in Chromium, with a guest behind a fake card, and the window's dialog."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tomlkit

from tests.fakes.ni import FakeNiCard
from tests.support.benches import ONE_WATT_INPUTS, make_ni_bench
from tests.support.lab import TestLab, launch_chromium, log_in, open_page

SCRIPT = 'echo "starting the camera pipeline"\ncamera 2 &\nencoder 2 &\nwait\necho done\n'


def take_screenshots(window, output_directory, wait_until, guest=None):
    """With a `guest`, the form shows a real board beside the virtual one."""
    from powermemo_gui.ui.dialogs.lab import LabDialog

    variables = FakeNiCard(ONE_WATT_INPUTS, simulated=True).variables()
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        TestLab(Path(temporary_directory), virtual=True, quiet=True, **variables) as lab,
    ):
        if guest:
            target = {key: str(value) for key, value in guest.settings().items()}
            lab.start_worker(
                "qemu-guest", tomlkit.dumps(make_ni_bench() | {"name": "Fake card", "target": target})
            )
        user = lab.user("camera-team")
        job = user.wait(user.send(SCRIPT, bench="virtual", name="Camera pipeline", repeats=3, sync="true"))
        with ThreadPoolExecutor(1) as pool:  # Playwright wants a thread that has no other event loop
            pool.submit(show_pages, lab, user, job.id, output_directory).result()
        dialog = LabDialog(window, window.state)
        dialog.show_experiment()
        dialog.server.setText(lab.url)
        dialog.token.setText(user.login.token)
        dialog.log_in()
        wait_until(dialog.submit_button.isEnabled)
        dialog.bench.setCurrentIndex(dialog.bench.count() - 1)
        dialog.submit_job()
        wait_until(lambda: "0:02" in dialog.status.text() or dialog.problem.isVisible())
        dialog.grab().save(str(output_directory / "lab-dialog.png"))
        wait_until(lambda: not (dialog.cancel_button.isEnabled() or window.tasks.is_busy))
        window.banner.hide()
        dialog.deleteLater()


def show_pages(lab, user, job_id, output_directory):
    with launch_chromium() as browser:
        page = open_page(browser)
        log_in(page, f"{lab.url}/jobs/new", user.login.token)
        page.get_by_label("Repeats").fill("3")
        page.screenshot(path=output_directory / "lab-new.png")
        page.emulate_media(color_scheme="dark")
        page.goto(f"{lab.url}/jobs/{job_id}")
        page.screenshot(path=output_directory / "lab-job.png")
